"""Ops that ONNX does not define, or defines more strictly, against onnxruntime itself."""

import numpy as np
import pytest

from support.contrib import as_float, assert_agrees, one_node

rng = np.random.default_rng(0)


def levels(*shape, dtype=np.uint8):
    return rng.integers(0, 120, shape).astype(dtype)


def reals(*shape):
    return rng.normal(size=shape).astype(np.float32)


def steps(*shape):
    return rng.uniform(0.005, 0.01, shape).astype(np.float32)


IN = np.array(0.03, np.float32), np.array(60, np.uint8)
OUT = np.array(0.02, np.float32), np.array(100, np.uint8)
FINE = np.array(1 / 256, np.float32), np.array(0, np.uint8)
X, IMAGE, MATRIX = levels(3, 4), levels(1, 4, 5, 3), levels(4, 5)
BLOCKS = {"K": 40, "N": 5, "block_size": 16}
FLAGS, IDS = np.array([[1, 1, 1], [1, 1, 0]], np.int32), levels(2, 3, dtype=np.int32) % 5
CASES = [
    ("EmbedLayerNormalization", [IDS, FLAGS, *reals(3, 5, 8), *reals(2, 8), FLAGS], {}),
    ("EmbedLayerNormalization", [IDS, None, *reals(2, 5, 8), None, *reals(2, 8), None, IDS], {}),
    ("QuantizeLinear", [reals(3, 4), *OUT], {}),
    ("DequantizeLinear", [X, steps(3), levels(3)], {"axis": 0}),
    ("QLinearSigmoid", [X, *IN, *FINE], {}),
    ("QLinearLeakyRelu", [X, IN[0], None, *OUT], {"alpha": 0.3}),
    ("QLinearSoftmax", [IMAGE, *IN, *FINE], {"axis": 2, "opset": 13}),
    ("QLinearSoftmax", [IMAGE, *IN, *FINE], {"axis": 2, "opset": 11}),
    ("QLinearSoftmax", [IMAGE, *IN, *FINE], {"opset": 11}),
    ("QLinearLeakyRelu", [X, *IN, *OUT], {}),
    ("QLinearGlobalAveragePool", [IMAGE, *IN, *OUT], {}),
    ("QLinearAveragePool", [IMAGE, *IN, *OUT], {"kernel_shape": [2, 2], "pads": [1, 0, 0, 1]}),
    ("QLinearGlobalAveragePool", [IMAGE, *IN, *OUT], {"channels_last": 1}),
    ("QLinearAdd", [X, *IN, levels(4), *OUT, *OUT], {}),
    ("QLinearMul", [X, *IN, levels(3, 1), *OUT, *OUT], {}),
    ("QLinearWhere", [X > 60, X, *IN, levels(3, 4), *OUT, *OUT], {}),
    ("QLinearConcat", [*OUT, X, *IN, levels(3, 2), *OUT], {"axis": -1}),
    ("QGemm", [X, *IN, MATRIX, *OUT], {}),
    (
        "QGemm",
        [X, *IN, levels(5, 4), steps(5), levels(5), levels(5, dtype=np.int32) * 50, *OUT],
        {"transB": 1, "alpha": 0.5},
    ),
    ("MatMulIntegerToFloat", [X, MATRIX, IN[0], steps(5), None, levels(5), reals(5)], {}),
    ("DynamicQuantizeMatMul", [reals(2, 3, 4), MATRIX, *OUT, reals(5)], {}),
    ("MatMulNBits", [reals(3, 40), levels(5, 3, 8), steps(15)], BLOCKS),
    ("MatMulNBits", [reals(3, 40), levels(5, 3, 8), steps(5, 3), levels(5, 2)], BLOCKS),
    ("MatMulNBits", [reals(3, 40), levels(5, 3, 8), steps(15), None, None, reals(5)], BLOCKS),
    (
        "DynamicQuantizeLSTM",
        [
            *(reals(9, 2, 3), levels(2, 3, 8), levels(2, 2, 8), reals(2, 16), *[None] * 4),
            *(steps(2), levels(2), steps(2, 8), np.full((2, 8), 60, np.uint8)),
        ],
        {"direction": "bidirectional", "hidden_size": 2},
    ),
    ("STFT", [reals(2, 30), np.array(5), reals(8)], {}),
    ("STFT", [reals(2, 30, 2), np.array(3), None, np.array(6)], {"onesided": 0}),
]


@pytest.mark.parametrize(("op_type", "arrays", "attributes"), CASES)
def test_it_agrees_with_onnxruntime(tmp_path, op_type, arrays, attributes):
    domain = "" if op_type == "STFT" else "com.microsoft"
    outputs = 3 if op_type in ("EmbedLayerNormalization", "DynamicQuantizeLSTM") else 1
    model, inputs = one_node(op_type, arrays, attributes, outputs, domain)
    assert_agrees(model, inputs, tmp_path, slack=0.02 if "LSTM" in op_type else 1e-4)


@pytest.mark.parametrize(
    ("op_type", "arrays", "attributes"),
    [case for case in CASES if case[0] in ("EmbedLayerNormalization", "MatMulNBits")],
)
def test_it_agrees_in_float16(tmp_path, op_type, arrays, attributes):
    outputs = 2 if op_type == "EmbedLayerNormalization" else 1
    assert_agrees(*one_node(op_type, as_float(arrays, np.float16), attributes, outputs), tmp_path)
