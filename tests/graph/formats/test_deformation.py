"""Our definition of DeformConv, against onnxruntime's kernel."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from patchstep import evaluate
from support.judge import outputs, session


@pytest.mark.parametrize(("group", "shifts"), [(1, 1), (2, 1), (1, 2), (2, 4)])
def test_it_agrees_with_onnxruntime(group, shifts):
    shapes = {
        "x": (2, 4, 7, 6),
        "w": (6, 4 // group, 2, 3),
        "offset": (2, shifts * 12, 3, 7),
        "bias": (6,),
        "mask": (2, shifts * 6, 3, 7),
    }
    geometry = {"strides": [2, 1], "dilations": [2, 1], "pads": [1, 2, 0, 1]}
    node = helper.make_node(
        "DeformConv", list(shapes), ["y"], group=group, offset_group=shifts, **geometry
    )
    *inputs, output = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
        for name, shape in (*shapes.items(), ("y", (2, 6, 3, 7)))
    )
    graph = helper.make_graph([node], "deformed", inputs, [output])
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 19)])
    rng = np.random.default_rng(0)
    feeds = {name: rng.normal(0, 2, shape).astype("f4") for name, shape in shapes.items()}
    expected = outputs(session(model.SerializeToString()), feeds)["y"]
    np.testing.assert_allclose(evaluate(model, feeds)["y"], expected, atol=1e-3, strict=True)
