"""Lowers an L2 pool by hand. It is wrong on purpose."""

from patchstep.graph import FileOp, Graph, Node, Patch
from patchstep.graph.formats.onnx import onnx_op
from patchstep.passes import rule


@rule(on="GlobalLpPool")
def lower_l2_pool(graph: Graph, node: Node[FileOp]) -> Patch:
    """An L2 pool squares, pools, and takes the root."""
    (x,) = node.inputs
    patch = Patch(node.name)
    squares = patch.add(onnx_op("Mul"), x, x, name="square")
    pooled = patch.add(onnx_op("GlobalAveragePool"), squares, name="pool")
    return patch.shunt(node.output, patch.add(onnx_op("Sqrt"), pooled, name="root"))
