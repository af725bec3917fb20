"""The quantized forms of Gather, Attention and EmbedLayerNormalization, against onnxruntime."""

import ml_dtypes
import numpy as np
import pytest
from onnx import numpy_helper

from patchstep.graph import EvaluationError, evaluate, load
from support.contrib import assert_agrees, one_node

rng = np.random.default_rng(0)


def levels(*shape, dtype=np.uint8, most=120):
    limits = ml_dtypes.iinfo(dtype)
    return rng.integers(max(limits.min, -most), min(limits.max, most) + 1, shape).astype(dtype)


def steps(*shape, dtype=np.float32):
    return rng.uniform(0.005, 0.01, shape).astype(dtype)


def gathering(table, indices, *parameters, **attributes):
    """onnxruntime cannot be fed 4-bit arrays, so all but the indices are constants."""
    model, inputs = one_node("GatherBlockQuantized", [table, indices, *parameters], attributes)
    model.graph.initializer.extend(
        numpy_helper.from_array(x, name) for name, x in inputs.items() if name != "x1"
    )
    del model.graph.input[2:], model.graph.input[0]
    return model, {"x1": indices}


ROWS = np.array([[4, 0, -1], [2, 2, 0]])


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize("zeros", [False, True])
@pytest.mark.parametrize(("gather_axis", "quantize_axis"), [(0, 1), (1, 1), (-1, 0), (0, 0)])
def test_a_gather_of_4_bit_blocks(tmp_path, dtype, zeros, gather_axis, quantize_axis):
    blocks = (20, 3) if quantize_axis else (2, 40)
    parameters = [steps(*blocks), levels(*blocks, dtype=dtype)][: 1 + zeros]
    axes = {"gather_axis": gather_axis, "quantize_axis": quantize_axis}
    case = gathering(levels(20, 40, dtype=dtype), ROWS * 4, *parameters, block_size=16, **axes)
    assert_agrees(*case, tmp_path, slack=1e-7)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zeros", [False, True])
@pytest.mark.parametrize("indices", [ROWS, np.array(3, np.int32), ROWS[:0]])
def test_a_gather_of_blocks_in_bytes(tmp_path, bits, zeros, indices):
    parameters = [steps(5, 3), levels(5, -(-3 * bits // 8), most=255)][: 1 + zeros]
    case = gathering(levels(5, 6 * bits, most=255), indices, *parameters, block_size=16, bits=bits)
    assert_agrees(*case, tmp_path, slack=1e-7)


@pytest.mark.parametrize(("scales", "block"), [((5, 2), 16), ((5, 1), 0), ((1, 2), 16)])
def test_a_gather_of_8_bit_floats(tmp_path, scales, block):
    table = rng.normal(size=(5, 32)).astype(ml_dtypes.float8_e4m3fn)
    assert_agrees(*gathering(table, ROWS, steps(*scales), block_size=block), tmp_path, slack=1e-7)


def test_a_gather_into_float16(tmp_path):
    assert_agrees(*gathering(levels(5, 128), ROWS, steps(5, 2, dtype=np.float16) * 30), tmp_path)


def test_a_gather_refuses_an_index_out_of_range():
    model, inputs = gathering(levels(4, 64), ROWS, steps(4, 1))
    with pytest.raises(EvaluationError, match="out of bounds"):
        evaluate(load(model), inputs)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zeros", [False, True])
def test_products_of_any_width(tmp_path, bits, zeros):
    arrays = [steps(3, 40) * 100, levels(5, 3, 2 * bits, most=255), steps(5, 3)]
    arrays += [levels(5, -(-3 * bits // 8), most=255)] * zeros
    attributes = {"K": 40, "N": 5, "block_size": 16, "bits": bits}
    assert_agrees(*one_node("MatMulNBits", arrays, attributes), tmp_path)


def test_a_product_with_zero_points_between_the_levels(tmp_path):
    arrays = [steps(3, 40) * 100, levels(5, 3, 8), steps(5, 3), steps(5, 3) * 1000]
    assert_agrees(*one_node("MatMulNBits", arrays, {"K": 40, "N": 5, "block_size": 16}), tmp_path)


FLAGS = np.array([[1, 1, 1], [1, 1, 0]], np.int32)
ZERO = np.array(60, np.uint8)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize(
    ("columns", "mask", "past", "attributes"),
    [
        ((), None, None, {}),
        ((24,), FLAGS, None, {"scale": 0.7, "mask_filter_value": -2.0}),
        ((), FLAGS.sum(1, np.int32), None, {}),
        ((24,), None, steps(2, 2, 2, 5, 4) * 99, {"unidirectional": 1}),
    ],
)
def test_attention(tmp_path, dtype, columns, mask, past, attributes):
    arrays = [levels(2, 3, 6), levels(6, 24, dtype=dtype), steps(24) * 50, steps(), steps(*columns)]
    arrays += [mask, ZERO, levels(*columns, dtype=dtype), past]
    case = one_node("QAttention", arrays, {"num_heads": 2, **attributes}, 1 + (past is not None))
    assert_agrees(*case, tmp_path)


def test_attention_without_zero_points(tmp_path):
    arrays = [levels(2, 3, 6), levels(6, 24, dtype=np.int8), steps(24), steps(), steps()]
    assert_agrees(*one_node("QAttention", arrays, {"num_heads": 2}), tmp_path)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize(("segments", "mask"), [(FLAGS, FLAGS), (None, None)])
def test_embedding(tmp_path, dtype, segments, mask):
    tables = [levels(*shape, dtype=dtype) for shape in [(9, 8), (4, 8), (2, 8), (8,), (8,)]]
    scales, zeros = [steps() for _ in tables], [levels(dtype=dtype) for _ in tables]
    if segments is None:
        tables[2] = scales[2] = zeros[2] = None
    arrays = [levels(2, 3, dtype=np.int32) % 9, segments, *tables, mask, *scales, *zeros]
    assert_agrees(*one_node("QEmbedLayerNormalization", arrays, {"epsilon": 0.01}, 2), tmp_path)
