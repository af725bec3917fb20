"""Differences that are plainly rounding: a few units in the last place."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple, cast

import ml_dtypes
import numpy as np

from ...graph import Node, Op
from ...graph.dtypes import FLOAT32, FLOAT64, Array, DType, is_float
from ...graph.traits import Trait
from .cost import sum_length
from .values import Value, arrays_in, computable, holds_floats, same_layout, size_of, subsample

_FILL = -1e4  # a tensor's least value may be a mask's fill from here on
_PLAIN = 1e-3  # of a tensor's scale: some 8,000 units in the last place


class Precision(NamedTuple):
    epsilon: float
    tiny: float  # results below this may be flushed to zero
    largest: float


@cache
def precision(dtype: DType) -> Precision:
    limits = cast("Any", ml_dtypes.finfo(dtype))
    # Library functions in float64 are not good to the last place.
    return Precision(max(float(limits.eps), 2.0**-46), float(limits.tiny), float(limits.max))


def slack(node: Node[Op], inputs: Sequence[Value], output: Value) -> float:
    """The units in the last place that another order of this node's sums may cost."""
    terms = sum_length(node.traits, list(map(size_of, inputs)), size_of(output))
    return math.sqrt(terms) if Trait.CONTRACTS in node.traits else math.log2(2 * terms)  # pairwise


def relative_floor(dtype: DType, units: float) -> float:
    """Types narrower than float32 are summed in float32, so long sums cost them nothing."""
    epsilon = precision(dtype).epsilon
    return epsilon * (3 + units) if dtype.itemsize >= 4 else min(2 * epsilon, 0.125)


def adds_exactly(array: Array, terms: int, dtype: DType) -> bool:
    """Whether any `terms` of its elements add up with no rounding, in whatever order."""
    values = array[np.isfinite(array)].astype(FLOAT64)
    _, exponent = math.frexp(terms * float(np.abs(values).max(initial=0)))
    in_last_places = np.ldexp(values, -exponent) / (precision(dtype).epsilon / 2)
    return bool((in_last_places == np.rint(in_last_places)).all())


def magnitudes(array: Array) -> tuple[float, float]:
    """The size of an ordinary element and of a large one. A mask's -1e9 counts as neither."""
    values = computable(subsample(array))
    values = values[np.isfinite(values) & (values != 0)]
    if (least := values.min(initial=0)) <= _FILL:
        values = values[values > 0.99 * least]
    sizes = np.sort(np.abs(values))
    if not sizes.size:
        return 0.0, 0.0
    ordinary = min(1.5 * float(sizes[sizes.size // 2]), 8 * float(sizes[sizes.size // 10]))
    return ordinary, float(sizes[sizes <= 64 * ordinary][-1])


def slight_error(old: Value, new: Value, units: float) -> float | None:
    """The error relative to the tensor's scale, if it is plainly rounding."""
    if not same_layout(old, new):
        return None
    worst = 0.0
    for before, after in zip(arrays_in(old), arrays_in(new), strict=True):
        if not is_float(before.dtype):
            if not np.array_equal(before, after):
                return None
            continue
        floor, (ordinary, large) = relative_floor(before.dtype, units), magnitudes(before)
        if before.size > 4096 and before.itemsize >= 4:
            ordinary = large  # among so many, some small element is a sum of large terms
        before, after = computable(before), computable(after)
        gap = np.asarray(after - before)
        largest = float(np.abs(gap, out=gap).max(initial=0))
        if not largest <= floor * ordinary:
            doubtful = ~(gap <= floor * ordinary)
            a, b, gap = before[doubtful], after[doubtful], gap[doubtful]
            near = (gap <= floor * np.abs(a) + floor * ordinary) & (gap < np.inf)
            if not (near | (a == b) | (np.isnan(a) & np.isnan(b))).all():
                return None
            largest = float(gap[near].max(initial=0))
        worst = max(worst, _relative(largest, before))
    return worst


def plain_excess(old: Value, new: Value) -> tuple[int, Array] | None:
    """Where two float32 tensors differ by far more than any sound model's rounding."""
    if not (holds_floats(old) and same_layout(old, new) and old.itemsize >= 4):
        return None
    with np.errstate(all="ignore"):
        gap = np.asarray(new - old)
        wrong = np.abs(gap, out=gap) > _PLAIN * magnitudes(old)[1]
    wrong = (wrong | np.isnan(gap)) & np.isfinite(old)
    return (0, np.asarray(wrong)) if wrong.any() else None


def relative_error(old: Value, new: Value) -> float:
    """The largest finite difference, relative to the tensor's scale."""
    worst = 0.0
    for before, after in zip(arrays_in(old), arrays_in(new), strict=False):
        if before.shape == after.shape and before.dtype.kind not in "OUSc":
            dtype = before.dtype if before.dtype == after.dtype == FLOAT32 else FLOAT64
            gap = np.asarray(after.astype(dtype, copy=False) - before.astype(dtype, copy=False))
            largest = np.abs(gap, out=gap).max(initial=0, where=np.isfinite(gap))
            worst = max(worst, _relative(float(largest), before))
    return worst


def _relative(gap: float, array: Array) -> float:
    sizes = np.abs(subsample(array).astype(FLOAT64))
    return gap and gap / max(gap, float(sizes[np.isfinite(sizes)].max(initial=0)))
