"""Nodes that compute nothing."""

from typing import Any

from ...graph import Graph, Node, Op, Patch
from ...graph.dtypes import is_float
from ...graph.ops import (
    AddAxes,
    Broadcast,
    Cast,
    Concat,
    Identity,
    Item,
    Pack,
    Pad,
    Reduce,
    RemoveAxes,
    Reshape,
    Slice,
    Source,
    Stride,
    Transpose,
)
from ..rule import Declined, rule
from ..slices.rewiring import empty_tensor

_SHAPING = (AddAxes, Broadcast, Pad, RemoveAxes, Reshape, Slice)


@rule(on=Op)
def drop_unused(graph: Graph, node: Node[Op]) -> Patch | Declined:
    """A node that nothing reads goes."""
    if isinstance(node.op, Source):
        return Declined("an input of the model stays, used or not")
    if graph.is_used(node):
        return Declined("it has a reader, or gives an output")
    return Patch().drop(node).because(f"Nothing reads {node.op.label} {node.name}.")


@rule(on=(Identity, Cast, Concat, Reduce, Stride, Transpose, *_SHAPING))
def drop_identity(graph: Graph, node: Node[Op]) -> Patch | Declined:
    """A node that gives back its input, for every size, is skipped."""
    x = node.inputs[0]
    if not _is_identity(node):
        return Declined(f"it is not proved to leave {x.name} as it is")
    return Patch.bypass(node, x).because(f"{node.op.label} {node.name} leaves {x.name} as it is.")


def _is_identity(node: Node[Any]) -> bool:
    before, after = node.inputs[0].fact, node.output.fact
    match node.op:
        case Identity():
            return True
        case Cast(to=dtype):
            return before.dtype == dtype
        case Concat():
            return len(node.inputs) == 1
        case Transpose(perm=perm):
            return list(perm) == sorted(perm)
        case Stride(axis=axis, step=step):
            return step == 1 or before.shape[axis] == 1
        case Reduce(kind=kind, over=over):
            from_zero = kind in ("sum", "mean") and is_float(before.dtype)  # 0.0 + -0.0 is 0.0
            return before.shape == after.shape and not (over and from_zero)
        case _:
            return before.shape == after.shape


@rule(on=Item)
def item_of_pack(graph: Graph, node: Node[Item]) -> Patch | Declined:
    """An item of a sequence that was just packed is the tensor that went in."""
    pack = graph.producer(node.inputs[0])
    if not isinstance(pack.op, Pack):
        return Declined("its sequence does not come straight from a Pack")
    item = pack.inputs[node.op.index]
    return Patch.bypass(node, item).because(f"Item {node.op.index} of {pack.name} is {item.name}.")


@rule(on=Op)
def empty_result(graph: Graph, node: Node[Op]) -> Patch | Declined:
    """A result with no elements needs no inputs."""
    fact = node.output.fact
    if len(node.outputs) > 1 or 0 not in (fact.known_shape or ()):
        return Declined("its result is not a single tensor that is empty for every size")
    if all(wire.fact.value is not None for wire in node.inputs):
        return Declined("it reads nothing but constants already")
    patch = Patch()
    patch.shunt(node.output, empty_tensor(patch, fact, node.name))
    return patch.because(f"{node.op.label} {node.name} gives {fact}, which has no elements.")
