"""An expanded op is put together again for writing, unless something reads its parts."""

import numpy as np
import pytest

from patchstep.graph import Context, load
from patchstep.graph.evaluator import run_node
from patchstep.graph.formats.onnx.idioms import with_whole_ops
from patchstep.graph.formats.onnx.write import to_proto
from patchstep.passes import optimize
from support.op_cases import case_model
from support.oracle import session


@pytest.mark.parametrize(
    ("opset", "nodes", "labels"),
    [
        (13, "y = Clip(x, #0.0, #6.0)", ["Clip"]),
        (9, "y = Clip <min=-1.0, max=1.0> (x)", ["Clip"]),
        (14, "y = HardSwish(x)", ["HardSigmoid", "Mul"]),
        (13, "y = LeakyRelu <alpha=0.25> (x)", ["LeakyRelu"]),
        (13, "y = PRelu(x, f(0.5,2,3))", ["PRelu"]),
        (13, "y = Clip(x, #1.0, #0.0)", ["Max", "Min"]),
        (13, "y2 = Max(x, #0.0) y = Min(y2, #6.0)", ["Max", "Min"]),
        (13, "t = Mul(x, #2.0) y = Max(x, t)", ["Mul", "Max"]),
    ],
)
def test_stand_ins_compute_the_same(opset, nodes, labels):
    loaded = load(case_model(f"{opset} | x[N,3] | {nodes}"))
    graph = optimize(loaded, check=False, passes=["expand"]).graph
    stand_ins = with_whole_ops(graph, graph.nodes, opset)
    assert [node.op.label for node in stand_ins if node.is_operation] == labels

    def result(nodes):
        values = {graph.inputs[0]: np.linspace(-8, 8, 12, dtype=np.float32).reshape(4, 3)}
        for node in nodes:
            if node.output not in values:
                (values[node.output],) = run_node(node, [values[w] for w in node.inputs], Context())
        return values[graph.outputs["y"]]

    np.testing.assert_array_equal(result(stand_ins), result(graph.nodes))


@pytest.mark.parametrize(
    ("nodes", "whole"),
    [
        ("y = InstanceNormalization <epsilon=0.5> (x, f(0.5,2,3), f(1,0,-1))", True),
        ("y = InstanceNormalization(x, f(1,1,1), f(1,0,-1))", True),
        ("y = InstanceNormalization(x, f(1,1,1), f(0,0,0))", True),
        ("y = LayerNormalization(x, f(0.5,2,3), f(1,0,-1))", False),
    ],
)
def test_an_instance_normalization_is_written_whole(nodes, whole):
    original = case_model(f"17 | x[N,3,3] | {nodes}")
    written = to_proto(optimize(load(original), check=False).graph)
    assert ([node.op_type for node in written.graph.node] == ["InstanceNormalization"]) == whole
    inputs = {"x": np.random.default_rng(0).normal(size=(2, 3, 3)).astype(np.float32)}
    found, expected = (session(each).run(None, inputs) for each in (written, original))
    np.testing.assert_allclose(found, expected, atol=1e-5)
