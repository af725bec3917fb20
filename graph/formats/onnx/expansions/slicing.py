"""Ops that take parts of tensors and put them together."""

from collections.abc import Sequence

from ....builder import Builder
from ....errors import FactError
from ....facts import positive_axis
from ....node import Wire
from ....ops import Concat, Gather, Identity, Slice, Stride
from ....symbolic import LARGEST_SIZE, Dim, clamp, dim_max, dim_min, if_equal, provably_lt
from ..op import OnnxOp, expansion
from .rule_sets import same_dtype, same_rank


def _from_start(index: Dim, length: Dim) -> Dim:
    """A negative index counts from the end."""
    if isinstance(index, int) and abs(index) >= LARGEST_SIZE:
        return length if index > 0 else -1
    if provably_lt(index, 0):
        return index + length
    return if_equal(dim_min(index, 0), 0, index, index + length)


def slice_axis(b: Builder, x: Wire, axis: int, start: Dim, end: Dim, step: int = 1) -> Wire:
    """`start:end:step`, with the bounds clamped as ONNX does."""
    if step == 0:
        raise FactError("a step of 0 takes nothing")
    length = x.fact.shape[axis]
    start, end = _from_start(start, length), _from_start(end, length)
    if step < 0:
        start, end = end + 1, dim_max(start, 0) + 1
    low = clamp(start, 0, length)
    high = clamp(end, low, length)
    if step == 1 or (low, high) != (0, length):
        x = b.add(Slice(axis, low, high), x)
    return x if step == 1 else b.add(Stride(axis, step), x)


@expansion("Slice", rules=same_rank, reads=(1, 2, 3, 4))
def slice_(b: Builder, op: OnnxOp, x: Wire, *arguments: Wire | None) -> Wire:
    given = dict(zip(("starts", "ends", "axes", "steps"), arguments, strict=False))

    def listed(name: str) -> Sequence[Dim]:
        wire = given.get(name)
        return wire.fact.dims() if wire else op.get(name, ())

    starts, ends = listed("starts"), listed("ends")
    axes = wire.fact.ints() if (wire := given.get("axes")) else op.get("axes", range(len(starts)))
    steps = wire.fact.ints() if (wire := given.get("steps")) else [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        x = slice_axis(b, x, positive_axis(axis, x.fact.rank), start, end, step)
    return x if starts else b.add(Identity(), x)


@expansion("Concat", rules=same_rank)
def concat(b: Builder, op: OnnxOp, *inputs: Wire) -> Wire:
    return b.add(Concat(positive_axis(op["axis"], inputs[0].fact.rank)), *inputs)


@expansion("Gather", rules=same_dtype)
def gather(b: Builder, op: OnnxOp, table: Wire, indices: Wire) -> Wire:
    return b.add(Gather(positive_axis(op["axis"], table.fact.rank)), table, indices)
