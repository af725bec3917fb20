"""Moves slices up. It is wrong on purpose."""

from patchstep.graph import Graph, Node, Patch
from patchstep.graph.ops import Slice
from patchstep.passes import Declined, rule


@rule(on=Slice)
def hoist_slice(graph: Graph, node: Node[Slice]) -> Patch | Declined:
    """A slice trades places with an op that keeps its input's shape."""
    above = graph.producer(node.inputs[0])
    if len(above.inputs) != 1 or above.inputs[0].fact.shape != above.output.fact.shape:
        return Declined("its producer does not keep the shape of one input")
    patch = Patch()
    sliced = patch.add(node.op, *above.inputs, name=node.name)
    return patch.shunt(node.output, patch.add(above.op, sliced, name=above.name))
