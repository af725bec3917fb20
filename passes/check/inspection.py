"""Sample values for people to look at."""

from collections.abc import Sequence

import numpy as np

from ...graph import Delta, Wire
from .cut import as_before
from .samples import Sample
from .trace import Shelf, Trace
from .values import Value
from .verdict import Witness


def values_on(sample: Sample | Witness, wires: Sequence[Wire]) -> list[Value]:
    """What the wires hold in the graph as it stands. Raises EvaluationError."""
    trace = _fresh_trace(sample)
    with np.errstate(all="ignore"):
        return [trace.get(wire) for wire in wires]


def before_and_after(sample: Sample | Witness, delta: Delta, wire: Wire) -> tuple[Value, Value]:
    """The values of a shunted wire and of its replacement, with the graph just after `delta`."""
    with as_before(delta):
        before, after = values_on(sample, [wire, delta.shunts[wire]])
    return before, after


def _fresh_trace(sample: Sample | Witness) -> Trace:
    return Trace(Sample(sample.inputs, sample.sizes, sample.seed, ""), 2 << 30, Shelf(), None)
