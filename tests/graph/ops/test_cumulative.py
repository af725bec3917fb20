import numpy as np

from patchstep.graph import load
from patchstep.graph.formats.onnx.write import to_proto
from patchstep.graph.ops import Cumulative
from patchstep.passes import optimize
from support.op_cases import case_model
from support.oracle import session


def test_a_running_sum_is_lowered_and_written_back():
    case = "14 | x[N,M] | y = CumSum <exclusive=1, reverse=1> (x, #-1)"
    timeline = optimize(load(case_model(case)))
    node = timeline.graph.outputs["y"].node
    assert (timeline.verdict, node.op) == ("preserved", Cumulative("sum", 1, True, True))
    assert node.op.axes(node.input_facts, node.output.fact).output == (0, None)
    (y,) = session(to_proto(timeline.graph)).run(None, {"x": np.float32([[1, 2, 4]])})
    assert y.tolist() == [[6, 4, 0]]
