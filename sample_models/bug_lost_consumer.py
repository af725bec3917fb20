"""Works out which columns matter. It is wrong on purpose."""

from patchstep.graph import Graph, Node, Patch, Region
from patchstep.graph.ops import Slice, Unary
from patchstep.graph.symbolic import between, coordinate
from patchstep.passes import Declined, rule


@rule(on=Slice)
def start_region(graph: Graph, node: Node[Slice]) -> Patch | Declined:
    """A slice needs only its own range of its input."""
    if node.inputs[0].region is not None:
        return Declined("its input has a region already")
    patch = Patch()
    taken = between(node.op.start, coordinate(node.op.axis), node.op.end)
    patch.regions[node.inputs[0]] = Region(taken)
    return patch


@rule(on=Unary)
def carry_region(graph: Graph, node: Node[Unary]) -> Patch | Declined:
    """An element-wise op needs of its input what is needed of its output."""
    (source,) = node.inputs
    if node.output.region is None or source.region is not None or source in graph.inputs:
        return Declined("there is no region to carry")
    patch = Patch()
    patch.regions[source] = node.output.region
    return patch
