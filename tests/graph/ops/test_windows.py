"""Convolutions and pools of any geometry, in the evaluator and in its oracle."""

import itertools
import tracemalloc

import numpy as np
import pytest

from patchstep.graph import Context
from patchstep.graph.formats.onnx.op import onnx_op
from patchstep.graph.formats.onnx.reference import windows as oracle
from patchstep.graph.ops import conv

both_ways = pytest.mark.parametrize("way", ["run", "reference"])
HUGE = 100_000_000
ROW = np.array([[[1, -2, 5, 3, -4]]], np.float32)


def computed(way, op, *inputs):
    with np.errstate(all="ignore"):
        return getattr(op, way)(inputs, Context())[0]


def measured(way, op, *inputs):
    """The result, and the most memory that it took."""
    computed(way, op, *inputs)  # imports and wirings are not counted
    tracemalloc.start()
    try:
        return computed(way, op, *inputs), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def random_geometry(rng, longest):
    """An input and attributes, with windows that are often far longer than the input."""
    rank = int(rng.integers(1, 3))
    sizes, strides, dilations = (rng.choice([1, 2, 3, most], rank) for most in (longest, 25, 30))
    lengths, extents = rng.choice([1, 4, 9, 45 // rank], rank), (sizes - 1) * dilations + 1
    total = np.maximum(extents - lengths, 0) + rng.integers(0, 3, rank) * strides
    before = rng.integers(0, total + 1)
    attributes = {
        "kernel_shape": sizes,
        "strides": strides,
        "dilations": dilations,
        "pads": np.concatenate([before, total - before]),
    }
    x = rng.integers(-9, 9, (2, 2, *lengths)).astype(np.float32)
    return x, {name: tuple(values.tolist()) for name, values in attributes.items()}


def reads(lengths, kernel_shape, strides, dilations, pads):
    """The output's lengths, and each (position, offset in the window, place in the input)."""
    counts, per_axis = [], []
    for axis, (n, size, stride, dilation) in enumerate(
        zip(lengths, kernel_shape, strides, dilations, strict=True)
    ):
        before, after = pads[axis :: len(lengths)]
        counts.append((n + before + after - (size - 1) * dilation - 1) // stride + 1)
        every = itertools.product(range(counts[-1]), range(size))
        triples = [(i, k, i * stride - before + k * dilation) for i, k in every]
        per_axis.append([triple for triple in triples if 0 <= triple[2] < n])
    met = [zip(*each, strict=True) for each in itertools.product(*per_axis)]
    return counts, [tuple((..., *index) for index in each) for each in met]


@both_ways
@pytest.mark.parametrize("seed", range(60))
def test_pools_by_their_formulas(way, seed):
    x, geometry = random_geometry(np.random.default_rng(seed), 19)
    counts, met = reads(x.shape[2:], **geometry)
    total, squares, size = np.zeros((3, 2, 2, *counts))
    best = np.full(total.shape, -np.inf)
    for position, _, place in met:
        total[position] += x[place]
        squares[position] += x[place] ** 2
        size[position] += 1
        best[position] = np.maximum(best[position], x[place])
    for op, expected in [
        (onnx_op("MaxPool", **geometry), best),
        (onnx_op("LpPool", **geometry), np.sqrt(squares)),
        (onnx_op("AveragePool", **geometry), total / np.where(size, size, np.nan)),
        (
            onnx_op("AveragePool", count_include_pad=1, **geometry),
            total / np.prod(geometry["kernel_shape"]),
        ),
    ]:
        np.testing.assert_allclose(
            computed(way, op, x), expected.astype(x.dtype), 1e-5, strict=True
        )


@both_ways
@pytest.mark.parametrize("seed", range(60))
def test_convolutions_by_their_formulas(monkeypatch, way, seed):
    rng = np.random.default_rng(seed)
    for module, name in (conv, "_COLUMN_BYTES"), (conv, "_SCATTER_BYTES"), (oracle, "_BAND_BYTES"):
        monkeypatch.setattr(module, name, (100, 1000, 1 << 20)[seed % 3])
    x, geometry = random_geometry(rng, 4)
    counts, met = reads(x.shape[2:], **geometry)
    w = rng.integers(-9, 9, (3, 2, *geometry["kernel_shape"])).astype(np.float32)
    y, back = np.zeros((2, 3, *counts), np.float32), np.zeros_like(x)
    for position, offset, place in met:
        y[position] += x[place] @ w[offset].T
    for position, offset, place in met:
        back[place] += y[position] @ w[offset]
    np.testing.assert_array_equal(computed(way, onnx_op("Conv", **geometry), x, w), y, strict=True)
    sizes, strides, dilations, pads = map(np.array, geometry.values())
    room = x.shape[2:] + pads.reshape(2, -1).sum(0) - (sizes - 1) * dilations - 1
    op = onnx_op("ConvTranspose", output_padding=tuple((room % strides).tolist()), **geometry)
    np.testing.assert_array_equal(computed(way, op, y, w), back, strict=True)


@both_ways
@pytest.mark.parametrize(
    ("op_type", "attributes", "expected"),
    [
        ("MaxPool", {"auto_pad": "SAME_UPPER"}, [5] * 5),
        ("MaxPool", {"pads": (HUGE - 1, 0)}, [1, 1, 5, 5, 5]),
        ("MaxPool", {"strides": (HUGE,), "ceil_mode": 1}, [5]),
        ("MaxPool", {"pads": (0, 2 * HUGE - 2), "dilations": (2,)}, [5, 3, 5, 3, -4]),
        ("AveragePool", {"pads": (HUGE - 1, 0)}, [1, -1 / 2, 4 / 3, 7 / 4, 3 / 5]),
        ("AveragePool", {"auto_pad": "SAME_LOWER", "count_include_pad": 1}, [3 / HUGE] * 5),
        (
            "AveragePool",
            {"pads": (1, 0), "strides": (HUGE,), "ceil_mode": 1, "count_include_pad": 1},
            [3 / 6],
        ),
        ("LpPool", {"pads": (0, HUGE - 1), "p": 1}, [15, 14, 12, 7, 4]),
    ],
)
def test_a_huge_window_costs_what_the_input_does(way, op_type, attributes, expected):
    y, peak = measured(way, onnx_op(op_type, kernel_shape=(HUGE,), **attributes), ROW)
    np.testing.assert_allclose(y, [[expected]], 1e-6)
    assert peak < 100_000


def test_the_places_of_the_maxima_in_a_huge_window():
    op = onnx_op("MaxPool", outputs=2, kernel_shape=(HUGE,), pads=(0, HUGE - 1))
    assert op.run([ROW], Context())[1].tolist() == [[[2, 2, 2, 3, 4]]]


@both_ways
@pytest.mark.parametrize("op_type", ["Conv", "ConvTranspose", "MaxPool", "AveragePool"])
def test_pads_that_a_dilation_skips_are_not_made(way, op_type):
    op = onnx_op(op_type, kernel_shape=(3, 3), dilations=(HUGE,) * 2, pads=(HUGE,) * 4)
    weights = [np.ones((1, 1, 3, 3), np.float32)] * op_type.startswith("Conv")
    y, peak = measured(way, op, ROW[None], *weights)
    np.testing.assert_array_equal(y, ROW[None])
    assert peak < 100_000


@both_ways
@pytest.mark.parametrize("op_type", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize("shape", [(1, 4, 200, 200), (1, 4, 1, 200, 200)])
def test_a_convolution_takes_little_more_memory_than_its_tensors(monkeypatch, way, op_type, shape):
    for module, name in (conv, "_COLUMN_BYTES"), (conv, "_SCATTER_BYTES"), (oracle, "_BAND_BYTES"):
        monkeypatch.setattr(module, name, 1 << 17)
    sizes = (1, 5, 5)[2 - len(shape) :]
    x, w = np.ones(shape, np.float32), np.ones((4, 4, *sizes), np.float32)
    op = onnx_op(op_type, auto_pad="SAME_UPPER")
    y, peak = measured(way, op, x, w, np.ones(4, np.float32))
    assert y[0, 0, ..., 100, 100] == 101
    assert peak < (1.6 if way == "run" else 3.3) * x.nbytes


@both_ways
@pytest.mark.parametrize("size", [3, 21])
@pytest.mark.parametrize("op_type", ["Conv", "ConvTranspose", "MaxPool", "AveragePool"])
def test_an_empty_batch(way, op_type, size):
    op = onnx_op(op_type, kernel_shape=(size,), auto_pad="SAME_UPPER")
    weights = [np.ones((1, 1, size), np.float32)] * op_type.startswith("Conv")
    assert computed(way, op, ROW[:0], *weights).shape == (0, 1, 5)
