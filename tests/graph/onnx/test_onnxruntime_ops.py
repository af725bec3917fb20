import numpy as np
import pytest
from onnx import TensorProto, helper

from patchstep.graph import evaluate, load

runtime = pytest.importorskip("onnxruntime")

IMAGE, FILTERS, ROWS = (1, 2, 5, 5), (3, 2, 3, 3), (2, 3, 4)
CASES = [
    ("FusedMatMul", [(2, 4, 3), (2, 5, 4)], {"transA": 1, "transB": 1, "alpha": 0.3}),
    (
        "FusedMatMul",
        [(3, 2, 6, 4), (5, 2, 6, 4)],
        {"transBatchA": 1, "transBatchB": 1, "transB": 1},
    ),
    ("FusedMatMul", [(4,), (4, 5)], {"transA": 1}),
    ("FusedConv", [IMAGE, FILTERS, (3,)], {"activation": "Relu", "pads": [1, 1, 1, 1]}),
    ("FusedConv", [IMAGE, FILTERS], {"activation": "Clip", "activation_params": [-1.0, 2.0]}),
    ("FusedConv", [IMAGE, FILTERS], {"activation": "LeakyRelu", "activation_params": [0.2]}),
    ("FusedConv", [IMAGE, FILTERS], {"activation": "HardSigmoid", "activation_params": [0.1, 0.4]}),
    ("FusedConv", [IMAGE, FILTERS, (3,), (1, 3, 3, 3)], {"activation": "Tanh"}),
    ("FusedGemm", [(2, 4), (3, 4), (3,)], {"activation": "Sigmoid", "transB": 1, "beta": 0.5}),
    ("FusedGemm", [(2, 4), (4, 3)], {"activation": "LeakyRelu", "activation_alpha": 0.3}),
    (
        "FusedGemm",
        [(2, 4), (4, 3)],
        {"activation": "Selu", "activation_alpha": 1.2, "activation_gamma": 0.7},
    ),
    ("Gelu", [ROWS], {}),
    ("BiasGelu", [ROWS, (4,)], {}),
    ("FastGelu", [ROWS], {}),
    ("FastGelu", [ROWS, (4,)], {}),
    ("QuickGelu", [ROWS], {}),
    ("QuickGelu", [ROWS], {"alpha": 1.0}),
    ("SimplifiedLayerNormalization", [ROWS, (4,)], {}),
    ("SimplifiedLayerNormalization", [ROWS, (3, 4)], {"axis": 1, "epsilon": 0.5}),
    ("SkipLayerNormalization", [ROWS, ROWS, (4,)], {}),
    ("SkipLayerNormalization", [ROWS, (3, 4), (4,), (4,), (4,)], {"epsilon": 0.5}),
    ("SkipSimplifiedLayerNormalization", [ROWS, ROWS, (4,), (4,)], {"epsilon": 0.5}),
]


@pytest.mark.parametrize(("op_type", "shapes", "attributes"), CASES)
def test_a_fused_op_agrees_with_onnxruntime(op_type, shapes, attributes):
    rng = np.random.default_rng(0)
    inputs = {f"x{k}": rng.normal(size=shape).astype(np.float32) for k, shape in enumerate(shapes)}
    outputs = ["y", "", "", "sum"] if op_type.startswith("Skip") else ["y"]
    domain = "" if op_type.startswith("Simplified") else "com.microsoft"
    graph = helper.make_graph(
        [helper.make_node(op_type, list(inputs), outputs, domain=domain, **attributes)],
        "g",
        [helper.make_tensor_value_info(k, TensorProto.FLOAT, x.shape) for k, x in inputs.items()],
        [helper.make_tensor_value_info(k, TensorProto.FLOAT, None) for k in outputs if k],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    expected = runtime.InferenceSession(model.SerializeToString()).run(None, inputs)
    for found, wanted in zip(evaluate(load(model), inputs).values(), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-5, strict=True)
