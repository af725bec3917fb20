"""Nodes that compute nothing."""

from ...graph import Graph, Node, Op, Patch
from ...graph.op import Rearrangement
from ...graph.ops import Cast, Identity, Item, Pack, Pad, Reduce, Source
from ..copies import is_copy
from ..rule import Declined, rule
from ..slices.rewiring import empty_tensor


@rule(on=Op)
def drop_unused(graph: Graph, node: Node[Op]) -> Patch | Declined:
    """A node that nothing reads goes."""
    if isinstance(node.op, Source):
        return Declined("an input of the model stays, used or not")
    if graph.is_used(node):
        return Declined("it has a reader, or gives an output")
    return Patch().drop(node).because(f"Nothing reads {node.op.label} {node.name}.")


@rule(on=(Identity, Cast, Rearrangement, Pad, Reduce))
def drop_identity(graph: Graph, node: Node[Op]) -> Patch | Declined:
    """A node that gives back its input, for every size, is skipped."""
    x = node.inputs[0]
    idle_cast = isinstance(node.op, Cast) and node.op.to == x.fact.dtype
    if not (isinstance(node.op, Identity) or idle_cast or is_copy(node)):
        return Declined(f"it is not proved to leave {x.name} as it is")
    return Patch.bypass(node, x).because(f"{node.op.label} {node.name} leaves {x.name} as it is.")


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
