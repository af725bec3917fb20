"""Ops that take parts of tensors and put them together."""

from collections.abc import Sequence

from ....builder import Builder
from ....errors import FactError
from ....facts import Fact, positive_axis, show_dims
from ....lowering import spans
from ....node import Wire
from ....ops import Identity
from ....solver import Solver
from ....symbolic import LARGEST_SIZE, Dim, ceil_div, dim_min
from ....traits import Purpose, Traits, Use, moving
from ..op import OnnxOp, expansion
from ..unsettled import OPEN_ENDS
from .rule_sets import Tensors, same_but_for, same_fact, same_rank


@expansion("Slice", rules=same_rank, reads=(1, 2, 3, 4), traits=moving())
def slice_(b: Builder, op: OnnxOp, x: Wire, *arguments: Wire | None) -> Wire:
    names: Sequence[str] = ("starts", "ends", "axes", "steps")
    given = dict[str, Wire | None](zip(names, arguments, strict=False))
    for name, wire in given.items():
        if wire and wire.fact.rank != 1:
            raise FactError(f"its {name} are {show_dims(wire.fact.shape)}, and must be a vector")

    def listed(name: str) -> Sequence[Dim]:
        wire = given.get(name)
        return wire.fact.dims() if wire else op.get(name, ())

    starts, ends = listed("starts"), listed("ends")
    axes = wire.fact.ints() if (wire := given.get("axes")) else op.get("axes", range(len(starts)))
    steps = wire.fact.ints() if (wire := given.get("steps")) else [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        end = -LARGEST_SIZE if step < 0 and end in OPEN_ENDS else end
        x = spans.slice_axis(b, x, positive_axis(axis, x.fact.rank), start, end, step)
    return x if starts else b.add(Identity(), x)


def _concat_rules(s: Solver, op: OnnxOp, inputs: Tensors, outputs: Tensors) -> None:
    for piece in inputs:
        same_but_for(s, outputs[0], piece, op["axis"])


def _concat_traits(op: OnnxOp, *inputs: Fact) -> Traits:
    return moving(inputs=len(inputs))


@expansion("Concat", rules=_concat_rules, traits=_concat_traits)
def concat(b: Builder, op: OnnxOp, *inputs: Wire) -> Wire:
    return spans.concat(b, inputs, positive_axis(op["axis"], inputs[0].fact.rank))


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
    return spans.split_axis(b, x, axis, sizes)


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
    widths = [pads.get(axis, (0, 0)) for axis in range(rank)]
    if not fill or fill.fact.size == 0:
        fill = b.const("" if dtype.kind == "O" else op.get("value", 0), dtype)
    if mode != "constant":
        cuts = [(dim_min(before, 0), dim_min(after, 0)) for before, after in widths]
        x, widths = spans.crop(b, x, cuts, x.fact.shape), spans.outward(widths)
    return spans.pad(b, x, widths, fill, mode)


@expansion("Trilu", rules=same_fact)
def trilu(b: Builder, op: OnnxOp, x: Wire, diagonal: Wire | None = None) -> Wire:
    return spans.triangle(b, x, bool(op["upper"]), diagonal)
