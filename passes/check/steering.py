"""Looking for inputs that give an inner wire one particular value, such as a threshold."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...graph import EvaluationError, Wire
from ...graph.dtypes import Array, widened
from .samples import Sample
from .trace import Trace
from .values import holds_floats

_HALVINGS = 48


def steered(wire: Wire, target: float, first: Trace, second: Trace) -> Sample | None:
    """A sample between two others, at which an element of the wire is as near as can be.

    An element that is below the target on one sample and above it on the other must pass it.
    """
    try:
        start, end = first.get(wire), second.get(wire)
        if not holds_floats(start) or not holds_floats(end) or start.shape != end.shape:
            return None
        crossing = np.flatnonzero((widened(start) < target) != (widened(end) < target))
        if not crossing.size:
            return None
        element = int(crossing[0])
        below, above = (0.0, 1.0) if start.flat[element] < target else (1.0, 0.0)
        best, least = None, np.inf
        for _ in range(_HALVINGS):
            share = (below + above) / 2
            sample = _blend(first.sample, second.sample, share)
            gap = float(Trace(sample).get(wire).flat[element]) - target
            if abs(gap) < least:
                best, least = sample, abs(gap)
            if not gap:
                break
            below, above = (share, above) if gap < 0 else (below, share)
    except (EvaluationError, IndexError):
        return None
    return best and replace(best, description=f"values that bring {wire.name} to {target:.7g}")


def _blend(first: Sample, second: Sample, share: float) -> Sample:
    def between(start: Array, end: Array | None) -> Array:
        if not holds_floats(start) or end is None:
            return start
        return np.asarray(widened(start) * (1 - share) + widened(end) * share, start.dtype)

    inputs = {name: between(x, second.inputs.get(name)) for name, x in first.inputs.items()}
    return replace(first, inputs=inputs)
