"""`astype`, with quick paths between float16 and float32 that give the same bits.

numpy converts float16 one element at a time, and signals each inexact subnormal result, which
makes it 80 times slower on small values. So we widen by a table, and narrow by an addition.

Adding a float32 whose last digit is worth one float16 step makes the hardware round to that step.
For 1.5 the step is 2⁻¹⁰, so we add 2¹³. The sum is 1536 steps above 2¹³, and its bits are as far
above those of 2¹³. This is 0x600, the float16's significand, whose leading 1 adds to its exponent.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from .dtypes import FLOAT32, Array, DType, accumulator

_FLOAT16: DType = np.dtype(np.float16)

_FEW = 4096
"""Below this many elements, the calls cost more than they save."""

_CHUNK = 1 << 15
"""This many elements and their temporaries stay in the cache."""

_EXPONENT, _MAGNITUDE = 0x7F800000, 0x7FFFFFFF  # masks of a float32, of which the first is infinity
_LEAST_NORMAL, _OVERFLOW = (np.float32(2.0**power).view(np.uint32) for power in (-14, 16))
_EXTRA_DIGITS = 13  # of a float32


def converted(array: Array, dtype: DType) -> Array:
    """The array itself, if it has that dtype."""
    if array.dtype != dtype and array.size >= _FEW:
        if array.dtype == _FLOAT16 and dtype == FLOAT32:
            return _in_chunks(_widen, array, dtype)
        if array.dtype == FLOAT32 and dtype == _FLOAT16:
            return _in_chunks(_narrow, array, dtype)
    return array.astype(dtype, copy=False)


def in_accumulator(array: Array) -> Array:
    """In the type to compute in."""
    return converted(array, accumulator(array.dtype))


def _in_chunks(convert: Callable[[Array, Array], None], array: Array, dtype: DType) -> Array:
    result = np.empty_like(array, dtype)
    modes: Any = [["readonly"], ["writeonly"]]
    with np.nditer(
        [array, result], ["external_loop", "buffered"], modes, buffersize=_CHUNK
    ) as parts:
        for source, target in parts:
            convert(source, target)
    return result


@cache
def _every_half() -> Array:
    return np.arange(1 << 16, dtype=np.uint16).view(_FLOAT16).astype(FLOAT32)


def _widen(halves: Array, result: Array) -> None:
    _every_half().take(halves.view(np.uint16), out=result, mode="wrap")  # "raise" would buffer


def _narrow(singles: Array, result: Array) -> None:
    bits = singles.view(np.uint32)
    size = bits & _MAGNITUDE
    if (largest := size.max()) > _EXPONENT:  # a NaN
        result[...] = singles
        return
    if largest > _OVERFLOW:
        size[size > _OVERFLOW] = _OVERFLOW
    exponent = (size & _EXPONENT).clip(_LEAST_NORMAL, _OVERFLOW)
    addend = exponent + (_EXTRA_DIGITS << 23)
    steps = (size.view(FLOAT32) + addend.view(FLOAT32)).view(np.uint32)
    steps -= addend
    steps += (exponent - _LEAST_NORMAL) >> _EXTRA_DIGITS
    steps |= (bits >> 16) & 0x8000
    result.view(np.uint16)[...] = steps
