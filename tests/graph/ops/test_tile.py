import numpy as np

from patchstep.graph import load
from patchstep.graph.formats.onnx.write import to_proto
from patchstep.graph.ops import Tile
from patchstep.passes import optimize
from support.op_cases import case_model
from support.oracle import session


def test_a_tile_is_lowered_and_written_back():
    timeline = optimize(load(case_model("13 | x[N,M] | y = Tile(x, c(1,2))")))
    node = timeline.graph.outputs["y"].node
    assert (timeline.verdict, node.op) == ("preserved", Tile((1, 2)))
    assert node.op.axes(node.input_facts, node.output.fact).output == (0, None)
    (y,) = session(to_proto(timeline.graph)).run(None, {"x": np.float32([[1, 2]])})
    assert y.tolist() == [[1, 2, 1, 2]]
