"""`fold-masks`: remove masks that are all true, all false or split along one axis."""

from ...graph import Graph, Node, Op, Patch, Region, Wire
from ...graph.dtypes import is_float
from ...graph.ops import Binary, Concat, Iff, Slice
from ...graph.ops.spans import with_dim
from ...graph.symbolic import (
    ALWAYS,
    NEVER,
    Predicate,
    Shape,
    below,
    coordinate,
    is_runtime,
    span,
    within,
)
from ...graph.traits import Trait
from ..declutter.lookahead import may_be_negative_zero, sign_of_zero_shows
from ..declutter.operands import broadcast_to, just
from ..driver import Pass
from ..rule import Declined, rule
from ..slices.ranges import bounds_text
from .closed_forms import fold_formula
from .masking import operand_formula


@rule(on=Iff)
def choose_branch(graph: Graph, node: Node[Iff]) -> Patch | Declined:
    """A choice whose mask is the same wherever the result matters is one of its branches."""
    mask, then, otherwise = node.inputs
    for truth, branch in ((True, then), (False, otherwise)):
        if where := _holds_only(graph, node, 0, int(truth)):
            return just(node, branch).because(
                f"{mask.name} is {str(truth).lower()} {where}, so {node.name} is {branch.name}."
            )
    return Declined("its mask is not proved to be all true or all false")


@rule(on=Binary)
def drop_neutral_mask(graph: Graph, node: Node[Binary]) -> Patch | Declined:
    """A product with a mask of ones, or a sum with a mask of zeros, is the other operand."""
    function = node.op.scalar(node.input_facts)
    if (neutral := function.neutral) is None or Trait.COMMUTES not in function.traits:
        return Declined(f"{node.op.label} applies no mask")
    for slot in (1, 0):
        mask, other = node.inputs[slot], node.inputs[1 - slot]
        if where := _holds_only(graph, node, slot, neutral):
            signed = neutral == 0 and is_float(other.fact.dtype) and may_be_negative_zero(other)
            if how := signed and sign_of_zero_shows(graph, node.output):
                return Declined(f"it may turn -0.0 into 0.0, and {how}")
            return just(node, other).because(
                f"{mask.name} is {neutral} {where}, so {node.name} is {other.name}."
            )
    return Declined(f"neither operand is proved to be {neutral} everywhere")


@rule(on=Binary)
def fold_decisive_mask(graph: Graph, node: Node[Binary]) -> Patch | Declined:
    """A mask that hides all of the other operand is the result by itself."""
    if (decisive := node.op.scalar(node.input_facts).absorbing) is None:
        return Declined(f"no mask decides the result of {node.op.label}")
    if is_float(dtype := node.output.fact.dtype):
        return Declined("a float times 0 is not always 0: it may be NaN")
    for slot, mask in enumerate(node.inputs):
        if where := _holds_only(graph, node, slot, decisive):
            patch = Patch(node.name)
            result = broadcast_to(patch, patch.const(decisive, dtype), node.output.fact.shape)
            return patch.shunt(node.output, result).because(
                f"{mask.name} is {decisive} {where}, and so is {node.name}."
            )
    return Declined(f"neither operand is proved to be {decisive} everywhere")


@rule(on=Iff)
def split_at_mask(graph: Graph, node: Node[Iff]) -> Patch | Declined:
    """A choice whose mask flips once, along one axis, joins a slice of each branch."""
    (mask, *branches), shape = node.inputs, node.output.fact.shape
    formula = operand_formula(graph, node, 0)
    chosen = [within(formula.unless(bit), shape) for bit in (0, 1)]  # where each branch may be
    axes = Region(chosen[0]).axes
    if len(axes) != 1 or Region(chosen[1]).axes != axes:
        return Declined("its mask is not proved to depend on one axis alone")
    (axis,) = axes
    if is_runtime(length := shape[axis]):
        return Declined(f"the length of axis {axis} depends on the data")
    for first, second in ((0, 1), (1, 0)):
        edge = span(chosen[first], axis, shape)[1]
        if within(chosen[second] & below(coordinate(axis), edge), shape) == NEVER:
            patch, head, tail = Patch(node.name), Slice(axis, 0, edge), Slice(axis, edge, length)
            parts = [
                _part(patch, branches[k], cut, shape) for k, cut in ((first, head), (second, tail))
            ]
            return patch.shunt(node.output, patch.add(Concat(axis), *parts)).because(
                f"{mask.name} flips once on axis {axis}, so {node.name} is {bounds_text(head)} of "
                f"{branches[first].name}, then {bounds_text(tail)} of {branches[second].name}."
            )
    return Declined(f"its mask is not proved to flip just once along axis {axis}")


def _holds_only(graph: Graph, node: Node[Op], slot: int, value: int) -> str:
    """Says where the operand is proved to be this value, if that is wherever the result matters."""
    other: Predicate = operand_formula(graph, node, slot).unless(value)
    region, shape = node.output.region, node.output.fact.shape
    if other == ALWAYS:
        return ""
    if within(other, shape) == NEVER:
        return "everywhere"
    if region and not region.if_finite and within(other & region.predicate, shape) == NEVER:
        return f"wherever the result matters ({region})"
    return ""


def _part(patch: Patch, branch: Wire, cut: Slice, shape: Shape) -> Wire:
    """The cut of a branch, as if it had been broadcast to the shape."""
    axis = cut.axis - len(shape) + branch.fact.rank
    length = branch.fact.shape[axis] if axis >= 0 else 1
    if length == shape[cut.axis]:
        branch = patch.add(Slice(axis, cut.start, cut.end), branch)
    elif length != 1:
        branch = patch.add(cut, broadcast_to(patch, branch, shape))
    return broadcast_to(patch, branch, with_dim(shape, cut.axis, cut.end - cut.start))


FOLD_MASKS = Pass(
    "fold-masks",
    "Remove masks that are all true, all false or split along one axis.",
    [choose_branch, drop_neutral_mask, fold_decisive_mask, split_at_mask, fold_formula],
)
