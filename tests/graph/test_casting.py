"""The quick paths for narrow types give the bits that numpy's own do."""

import ml_dtypes
import numpy as np
import pytest

from patchstep.graph import evaluate, load
from patchstep.graph.casting import converted
from patchstep.graph.dtypes import same_bits
from patchstep.graph.op import Context
from patchstep.graph.ops import Binary
from support.contrib import one_node

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

rng = np.random.default_rng(0)
HALVES = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
NUMBERS = HALVES[~np.isnan(HALVES)]


def assert_as_numpy(array, dtype):
    assert same_bits(converted(array, np.dtype(dtype)), array.astype(dtype))


def test_every_float16_widens():
    assert_as_numpy(HALVES, np.float32)


@pytest.mark.parametrize("beyond", [0, 1, 0xFFF, 0x1000, 0x1001, 0x1FFF])
def test_values_between_two_float16_round_to_the_nearest_or_the_even(beyond):
    finite = HALVES[np.isfinite(HALVES)].astype(np.float32)
    assert_as_numpy((finite.view(np.uint32) + beyond).view(np.float32), np.float16)


def test_subnormal_ties_overflows_and_nans():
    assert_as_numpy(np.arange(-5000, 5000, dtype=np.float32) * 2**-26, np.float16)
    anything = rng.integers(0, 2**32, 99_999, np.uint32).view(np.float32)
    assert_as_numpy(anything, np.float16)
    assert_as_numpy(np.where(np.isnan(anything), -np.inf, anything), np.float16)


@pytest.mark.parametrize(("source", "target"), [("f2", "f4"), ("f4", "f2")])
def test_any_layout(source, target):
    x = rng.normal(size=(30, 50, 70)).astype(source)
    for view in (x.T, x[::-1, 1::2, ::3], np.broadcast_to(x[:, :1], x.shape)):
        assert_as_numpy(view, target)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize(
    ("kind", "function"),
    [("add", np.add), ("sub", np.subtract), ("mul", np.multiply), ("div", np.divide)],
)
def test_arithmetic_rounds_and_overflows_as_in_the_narrow_type(kind, function, dtype):
    a, b = NUMBERS.astype(dtype), rng.permutation(NUMBERS).astype(dtype)
    (result,) = Binary(kind).run([a, b], Context())
    np.testing.assert_array_equal(result.astype("f4"), function(a, b).astype("f4"))
    assert result.dtype == dtype


@pytest.mark.parametrize("least", [0, 250])
@pytest.mark.parametrize("terms", [9, 255, 2997])
def test_integer_products_are_exact_on_both_sides_of_float32s_reach(least, terms):
    x, w = rng.integers(least, 256, (2, 4, terms), np.uint8)
    expected = x.astype(np.int32) @ w.T.astype(np.int32)
    windows = [each.reshape(4, -1, 3) for each in (x, w)]
    for op_type, arrays in (("MatMulInteger", [x, w.T]), ("ConvInteger", windows)):
        model, inputs = one_node(op_type, arrays, {}, domain="")
        np.testing.assert_array_equal(evaluate(load(model), inputs)["y0"].squeeze(), expected)
