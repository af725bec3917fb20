import numpy as np
import pytest

from patchstep.graph import load
from patchstep.passes import optimize
from support.contrib import assert_agrees, one_node

IMAGE, FILTERS, ROWS = (1, 2, 5, 5), (3, 2, 3, 3), (2, 3, 4)
CASES = [
    ("FusedMatMul", [(2, 4, 3), (2, 5, 4)], {"transA": 1, "transB": 1, "alpha": 0.3}),
    (
        "FusedMatMul",
        [(3, 2, 6, 4), (5, 2, 6, 4)],
        {"transBatchA": 1, "transBatchB": 1, "transB": 1},
    ),
    ("FusedMatMul", [(3, 4), (4, 5)], {}),
    ("FusedConv", [IMAGE, FILTERS], {}),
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


def normal(shapes, dtype=np.float32):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape).astype(dtype) for shape in shapes]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(("op_type", "shapes", "attributes"), CASES)
def test_a_fused_op_agrees_with_onnxruntime(tmp_path, op_type, shapes, attributes, dtype):
    outputs = ["y", "", "", "sum"] if op_type.startswith("Skip") else ["y"]
    domain = "" if op_type.startswith("Simplified") else "com.microsoft"
    model, inputs = one_node(op_type, normal(shapes, dtype), attributes, outputs, domain)
    assert_agrees(model, inputs, tmp_path, slack=2e-5)


@pytest.mark.parametrize(
    ("op_type", "shapes", "outputs", "domain"),
    [
        ("LayerNormalization", [ROWS, (4,)], 1, ""),
        ("LayerNormalization", [ROWS, (4,), (4,)], 3, ""),
        ("SimplifiedLayerNormalization", [ROWS, (4,)], 2, ""),
        ("SkipLayerNormalization", [ROWS, ROWS, (4,)], 4, "com.microsoft"),
        ("SkipSimplifiedLayerNormalization", [ROWS, ROWS, (4,)], 4, "com.microsoft"),
    ],
)
def test_a_normalization_with_no_attributes_in_an_early_opset(
    tmp_path, op_type, shapes, outputs, domain
):
    model, inputs = one_node(op_type, normal(shapes), {}, outputs, domain, opset=13)
    assert_agrees(model, inputs, tmp_path)
    assert optimize(load(model)).verdict == "preserved"
