"""Merges equal nodes. It is wrong on purpose."""

from patchstep.graph import FileOp, Graph, Node, Patch
from patchstep.passes import Declined, rule


@rule(on=FileOp)
def merge_twins(graph: Graph, node: Node[FileOp]) -> Patch | Declined:
    """Two nodes with the same op, settings and inputs are one."""
    for twin in node.inputs[0].consumers:
        same_op = (twin.op.label, twin.op.settings()) == (node.op.label, node.op.settings())
        if twin.id < node.id and same_op and twin.inputs == node.inputs:
            return Patch.bypass(node, *twin.outputs)
    return Declined("it has no older twin")
