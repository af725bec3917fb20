"""Ops that take parts of tensors and put them together."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise

from ....builder import Builder
from ....dtypes import BOOL
from ....errors import FactError
from ....facts import Fact, positive_axis, show_dims
from ....node import Wire
from ....ops import AddAxes, Concat, Identity, Iff, Pad, Range, Slice, Stride
from ....solver import Solver
from ....symbolic import (
    LARGEST_SIZE,
    Dim,
    Shape,
    ceil_div,
    clamp,
    dim_max,
    dim_min,
    if_equal,
    provably_differ,
    provably_le,
    provably_lt,
)
from ....traits import Purpose, Traits, Use, moving
from ..op import OnnxOp, expansion
from ..unsettled import OPEN_ENDS
from .rule_sets import Tensors, same_but_for, same_fact, same_rank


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


@expansion("Slice", rules=same_rank, reads=(1, 2, 3, 4), traits=moving())
def slice_(b: Builder, op: OnnxOp, x: Wire, *arguments: Wire | None) -> Wire:
    names: Sequence[str] = ("starts", "ends", "axes", "steps")
    given = dict[str, Wire | None](zip(names, arguments, strict=False))

    def listed(name: str) -> Sequence[Dim]:
        wire = given.get(name)
        return wire.fact.dims() if wire else op.get(name, ())

    starts, ends = listed("starts"), listed("ends")
    axes = wire.fact.ints() if (wire := given.get("axes")) else op.get("axes", range(len(starts)))
    steps = wire.fact.ints() if (wire := given.get("steps")) else [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        end = -LARGEST_SIZE if step < 0 and end in OPEN_ENDS else end
        x = slice_axis(b, x, positive_axis(axis, x.fact.rank), start, end, step)
    return x if starts else b.add(Identity(), x)


def _concat_rules(s: Solver, op: OnnxOp, inputs: Tensors, outputs: Tensors) -> None:
    for piece in inputs:
        same_but_for(s, outputs[0], piece, op["axis"])


def _concat_traits(op: OnnxOp, *inputs: Fact) -> Traits:
    return moving(inputs=len(inputs))


@expansion("Concat", rules=_concat_rules, traits=_concat_traits)
def concat(b: Builder, op: OnnxOp, *inputs: Wire) -> Wire:
    join, most = Concat(positive_axis(op["axis"], inputs[0].fact.rank)), Concat.WIDEST
    while len(inputs) > most:
        inputs = tuple(b.add(join, *inputs[k : k + most]) for k in range(0, len(inputs), most))
    return b.add(join, *inputs)


def split_axis(b: Builder, x: Wire, axis: int, sizes: Sequence[Dim]) -> list[Wire]:
    edges = [0, *accumulate(sizes)]
    if provably_differ(edges[-1], x.fact.shape[axis]):
        raise FactError(f"pieces of {show_dims(sizes)} do not make up axis {axis} of {x.fact}")
    return [b.add(Slice(axis, start, end), x) for start, end in pairwise(edges)]


def _split_rules(s: Solver, op: OnnxOp, inputs: Tensors, outputs: Tensors) -> None:
    _concat_rules(s, op, outputs, inputs)


@expansion("Split", rules=_split_rules, reads=(1,), traits=moving())
def split(b: Builder, op: OnnxOp, x: Wire, given: Wire | None = None) -> list[Wire]:
    """Pieces are equal unless their sizes are given. From opset 18 on the last may be shorter."""
    axis = positive_axis(op["axis"], x.fact.rank)
    sizes: Sequence[Dim] = given.fact.dims() if given else op.get("split", ())
    if op.get("num_outputs", op.outputs) != op.outputs:
        raise FactError(f"it has {op.outputs} outputs, but num_outputs is {op['num_outputs']}")
    if not sizes:
        length, count = x.fact.shape[axis], op.outputs
        size = ceil_div(length, count) if op.opset >= 18 else length // count
        sizes = [size] * (count - 1) + [length - size * (count - 1) if op.opset >= 18 else size]
    return split_axis(b, x, axis, sizes)


def _crop(b: Builder, x: Wire, pads: Mapping[int, tuple[Dim, Dim]], shape: Shape) -> Wire:
    """To `shape` and the pads together, on each axis with a pad that may be negative."""
    for axis, (before, after) in pads.items():
        if not provably_le(0, before) or not provably_le(0, after):
            start = dim_max(-before, 0)
            x = b.add(Slice(axis, start, start + shape[axis] + before + after), x)
    return x


@expansion("Pad", rules=same_rank, reads=(1, 3), traits=moving(Use(2, Purpose.CARRIED)))
def pad(
    b: Builder,
    op: OnnxOp,
    x: Wire,
    amounts: Wire | None = None,
    fill: Wire | None = None,
    axes: Wire | None = None,
) -> Wire:
    """A negative pad crops, and the other modes copy only from what is left."""
    rank, dtype, mode = x.fact.rank, x.fact.dtype, op["mode"]
    listed: Sequence[Dim] = amounts.fact.dims() if amounts else op["pads"]
    chosen = [positive_axis(axis, rank) for axis in axes.fact.ints()] if axes else range(rank)
    if len(listed) != 2 * len(chosen):
        raise FactError(f"{show_dims(listed)} are not two pads for each of {len(chosen)} axes")
    pads = {axis: (listed[k], listed[len(chosen) + k]) for k, axis in enumerate(chosen)}
    pairs = (pads.get(axis, (0, 0)) for axis in range(rank))
    core = Pad(tuple((dim_max(before, 0), dim_max(after, 0)) for before, after in pairs), mode)
    if not fill or fill.fact.size == 0:
        fill = b.const("" if dtype.kind == "O" else op.get("value", 0), dtype)
    if mode == "constant":
        return _crop(b, b.add(core, x, fill), pads, x.fact.shape)
    cuts = {axis: (dim_min(before, 0), dim_min(after, 0)) for axis, (before, after) in pads.items()}
    return b.add(core, _crop(b, x, cuts, x.fact.shape), fill)


@expansion("Trilu", rules=same_fact)
def trilu(b: Builder, op: OnnxOp, x: Wire, diagonal: Wire | None = None) -> Wire:
    *_, height, width = x.fact.shape
    rows = b.add(AddAxes((1,)), b.add(Range(0, height), name="rows"))
    columns = b.add(Range(0, width), name="columns")
    kind = "greater_or_equal" if op["upper"] else "less_or_equal"
    if diagonal:
        kept = b.binary(kind, b.binary("sub", columns, rows), diagonal, name="triangle")
    else:
        kept = b.binary(kind, columns, rows, name="triangle")
    if x.fact.dtype == BOOL:
        return b.binary("and", kept, x)
    return b.add(Iff(), kept, x, b.const("" if x.fact.dtype.kind == "O" else 0, x.fact.dtype))
