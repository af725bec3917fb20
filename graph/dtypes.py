"""Element types. bfloat16 and the 8-bit floats come from ml_dtypes, which numpy calls "void"."""

from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]

BOOL: DType = np.dtype(np.bool_)
INT64: DType = np.dtype(np.int64)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)


@cache
def is_float(dtype: DType) -> bool:
    return "float" in dtype.name


@cache
def is_integer(dtype: DType) -> bool:
    return "int" in dtype.name


def accumulator(dtype: DType) -> DType:
    """The type to sum in: a float16 sum overflows long before a mean does."""
    return FLOAT32 if is_float(dtype) and dtype.itemsize < 4 else dtype


def widened(array: Array) -> Array:
    return array.astype(FLOAT64, copy=False) if is_float(array.dtype) else array


def read_only(array: Array) -> Array:
    """A rule that edited a constant in place would change both sides of its patch, unseen."""
    if array.flags.writeable:
        array = array.view()
        array.flags.writeable = False
    return array


def short_name(dtype: DType) -> str:
    if dtype.kind in "OUS":
        return "str"
    return dtype.name.replace("float", "f").replace("uint", "u").replace("int", "i")


def same_bits(left: Array, right: Array) -> bool:
    """Unlike `==`, this tells 0.0 from -0.0 and takes a NaN for itself."""
    if left is right:
        return True
    if left.dtype != right.dtype or left.shape != right.shape:
        return False
    if is_float(left.dtype):
        bits = f"u{left.dtype.itemsize}"
        left, right = left.view(bits), right.view(bits)
    return bool(np.array_equal(left, right))


_FLOAT_DIGITS = {"bfloat16": 8, "float16": 11, "float32": 24, "float64": 53}


def digits(dtype: DType) -> int | None:
    """The binary digits of an ordinary number type; the narrow ones saturate or lack infinity."""
    if dtype.kind in "biu":
        return 1 if dtype == BOOL else np.iinfo(dtype).max.bit_length()
    return _FLOAT_DIGITS.get(dtype.name)


def holds_all(wide: DType, narrow: DType) -> bool:
    have, need = digits(wide), digits(narrow)
    if have is None or need is None or have < need:
        return False
    if is_float(narrow):
        return is_float(wide) and wide.itemsize > narrow.itemsize
    return narrow.kind != "i" or wide.kind not in "bu"
