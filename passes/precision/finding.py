"""The exact model, with those clamped constants put back that made no difference."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ...graph import Context, EvaluationError, Graph, InputError
from ...graph.dtypes import Array, is_float
from ...graph.evaluator import compute
from ...graph.feeds import bind_inputs
from ..check import Sample
from ..check.deviation import deviation
from ..check.rounding import precision
from ..check.values import arrays_in, holds_floats
from .constants import Originals
from .exact import ExactModel
from .narrowing import Narrowing
from .restoration import Holder, Restoration


def exact_model(
    first: Graph, second: Graph, narrowing: Narrowing, samples: Callable[[], Sequence[Sample]]
) -> ExactModel:
    """A constant that was clamped to the type's range is put back only if that hardly matters.

    Any other stays as the second model has it, for the checker to judge at its node. So does one
    that became infinite, or that makes a NaN of inputs that are zero, as an epsilon of 0 does.
    """
    restoration = Restoration(first, narrowing, Originals(first))
    model = ExactModel(second, restoration)
    if not restoration.clamped or not narrowing.floats:
        return model
    given, limit = samples(), max(precision(dtype).epsilon for dtype in narrowing.floats)
    zeros = [*filter(None, map(_zeroed, given[:1]))]
    expected, at_zero = _outputs(model.graph, given), _finite(model.graph, zeros)

    def leaving(clamped: Sequence[Holder]) -> ExactModel:
        return ExactModel(second, replace(restoration, left_clamped=set(clamped)))

    def culprits(clamped: Sequence[Holder]) -> Sequence[Holder]:
        found = _outputs(graph := leaving(clamped).graph, given)
        if (
            expected
            and len(found) == len(expected)
            and max(map(_distance, expected, found)) <= limit
            and _finite(graph, zeros) >= at_zero
        ):
            return ()
        if not expected or not (half := len(clamped) // 2):
            return clamped
        return [*culprits(clamped[:half]), *culprits(clamped[half:])] or clamped

    guilty = [*restoration.infinite, *culprits(list(restoration.clamped))]
    return leaving(guilty) if guilty else model


def _zeroed(sample: Sample) -> Sample | None:
    floats = {name: np.zeros_like(x) for name, x in sample.inputs.items() if holds_floats(x)}
    return replace(sample, inputs=sample.inputs | floats) if floats else None


def _finite(graph: Graph, samples: Sequence[Sample]) -> int:
    return sum(int(np.isfinite(x).sum()) for x in _outputs(graph, samples) if holds_floats(x))


def _outputs(graph: Graph, samples: Sequence[Sample]) -> list[Array]:
    """None at all, if it does not run."""
    found: list[Array] = []
    for sample in samples:
        try:
            values, sizes = bind_inputs(graph, sample.inputs)
            context = Context(sample.sizes | sizes, sample.seed)
            results = compute([*graph.outputs.values()], values, context)
        except (EvaluationError, InputError):
            return []
        found += (array for result in results for array in arrays_in(result))
    return found


def _distance(old: Array, new: Array) -> float:
    """The relative L2 error of floats. Anything else must be equal."""
    if old.shape != new.shape or not is_float(old.dtype):
        return 0.0 if np.array_equal(old, new) else np.inf
    return deviation(old, new).error or 0.0
