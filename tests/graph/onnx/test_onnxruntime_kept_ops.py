"""Ops that ONNX does not define, or defines more strictly, against onnxruntime itself."""

import numpy as np
import pytest
from onnx import helper

from patchstep.graph import Fact, evaluate, load

runtime = pytest.importorskip("onnxruntime")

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
BLOCKS = {"K": 40, "N": 5, "block_size": 16, "bits": 4}
TOKENS, COUNTS = reals(2, 3, 8), np.array([3, 2], np.int32)
FLAGS, IDS = np.array([[1, 1, 1], [1, 1, 0]], np.int32), levels(2, 3, dtype=np.int32) % 5
PROJECTION, HEADS = (TOKENS, reals(8, 24), reals(24)), {"num_heads": 2}
TABLES, GROUPS = (reals(9, 8), reals(9, 8)), {"num_heads": 4, "kv_num_heads": 2}
CACHES = reals(2, 2, 4, 16), reals(2, 2, 4, 16)
CASES = [
    ("Attention", [*PROJECTION, COUNTS], HEADS),
    ("Attention", [*PROJECTION, FLAGS, None, reals(1, 2, 3, 3)], {**HEADS, "scale": 0.3}),
    ("Attention", [*PROJECTION], {**HEADS, "unidirectional": 1}),
    ("MultiHeadAttention", [TOKENS, reals(2, 3, 8), reals(2, 3, 8), reals(24), FLAGS], HEADS),
    (
        "MultiHeadAttention",
        [*reals(3, 2, 3, 32), None, None, None, *CACHES],
        {**HEADS, "unidirectional": 1},
    ),
    ("EmbedLayerNormalization", [IDS, FLAGS, *reals(3, 5, 8), *reals(2, 8), FLAGS], {}),
    ("EmbedLayerNormalization", [IDS, None, *reals(2, 5, 8), None, *reals(2, 8), None, IDS], {}),
    ("RotaryEmbedding", [reals(2, 3, 32), IDS.astype(np.int64), *TABLES], {"interleaved": 1}),
    ("RotaryEmbedding", [reals(2, 2, 3, 16), np.array([4]), *TABLES], {}),
    (
        "GroupQueryAttention",
        [reals(2, 1, 64), *reals(2, 2, 1, 32), *CACHES, COUNTS + 1, np.array(5, np.int32)],
        {**GROUPS, "local_window_size": 2, "softcap": 2.0},
    ),
    (
        "GroupQueryAttention",
        [reals(1, 3, 128), *[None] * 4, COUNTS[1:], np.array(3, np.int32), *TABLES],
        {**GROUPS, "do_rotary": 1},
    ),
    ("QuantizeLinear", [reals(3, 4), *OUT], {}),
    ("DequantizeLinear", [X, steps(3), levels(3)], {"axis": 0}),
    ("QLinearSigmoid", [X, *IN, *FINE], {}),
    ("QLinearLeakyRelu", [X, IN[0], None, *OUT], {"alpha": 0.3}),
    ("QLinearSoftmax", [IMAGE, *IN, *FINE], {"axis": 2, "opset": 13}),
    ("QLinearSoftmax", [IMAGE, *IN, *FINE], {"axis": 2, "opset": 11}),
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
def test_it_agrees_with_onnxruntime(op_type, arrays, attributes):
    names = ["" if x is None else f"x{k}" for k, x in enumerate(arrays)]
    inputs = {name: x for name, x in zip(names, arrays, strict=True) if name}
    domain = "" if op_type == "STFT" else "com.microsoft"
    count = {"Embed": 2, "Group": 3, "Multi": 3}.get(op_type[:5], 1)
    outputs = [f"y{k}" for k in range(count)]
    graph = helper.make_graph(
        [helper.make_node(op_type, names, outputs, domain=domain, **attributes)],
        "g",
        [
            helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for k, x in inputs.items()
        ],
        [*map(helper.make_empty_tensor_value_info, outputs)],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    results = runtime.InferenceSession(model.SerializeToString()).run(None, inputs)
    loaded = load(model)
    for (name, found), expected in zip(evaluate(loaded, inputs).items(), results, strict=True):
        assert not loaded.outputs[name].fact.contradicts(Fact.of(expected))
        assert found.dtype == expected.dtype
        slack = 1 if found.dtype == np.uint8 else 0.02 if "LSTM" in op_type else 1e-4
        np.testing.assert_allclose(found.astype(float), expected * 1.0, atol=slack)
