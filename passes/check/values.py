"""What a wire holds: an array, a list of values for a sequence, or None for an empty optional."""

from typing import Any, TypeAlias, TypeGuard

import numpy as np

from ...graph import Fact
from ...graph.dtypes import Array, accumulator, is_float, same_bits

Value: TypeAlias = Any

_SUBSAMPLE = 509


def is_array(value: Value) -> TypeGuard[Array]:
    return isinstance(value, np.ndarray)


def is_sequence(value: Value) -> TypeGuard[list[Value]]:
    return isinstance(value, list)


def holds_floats(value: Value) -> TypeGuard[Array]:
    return is_array(value) and is_float(value.dtype)


def arrays_in(value: Value) -> list[Array]:
    if is_sequence(value):
        return [array for item in value for array in arrays_in(item)]
    return [value] if is_array(value) else []


def size_of(value: Value) -> int:
    return value.size if is_array(value) else sum(array.size for array in arrays_in(value))


def same_layout(old: Value, new: Value) -> bool:
    """Whether dtypes, shapes and the lengths of sequences agree."""
    if is_array(old) and is_array(new):
        texts = old.dtype.kind in "OUS" and new.dtype.kind in "OUS"
        return old.shape == new.shape and (texts or old.dtype == new.dtype)
    if is_sequence(old) and is_sequence(new):
        return len(old) == len(new) and all(map(same_layout, old, new))
    return type(old) is type(new) and not is_array(old)


def identical(old: Value, new: Value) -> bool:
    if old is new:
        return True
    if not same_layout(old, new):
        return False
    if is_sequence(old):
        return all(map(identical, old, new))
    if not is_array(old):
        return old == new
    if old.__array_interface__ == new.__array_interface__:
        return True  # two views of one weight
    return same_bits(old, new) if is_float(old.dtype) else bool(np.array_equal(old, new))


def computable(array: Array) -> Array:
    """The floats in a type that numpy calculates with quickly."""
    return array.astype(accumulator(array.dtype), copy=False)


def subsample(array: Array) -> Array:
    """A few hundred elements from all over the array."""
    if array.size <= 2 * _SUBSAMPLE:
        return array.ravel()
    return array.flat[np.arange(_SUBSAMPLE) * 2_654_435_761 % array.size]


def tells_nothing(value: Value) -> str:
    """Why agreement on this value is no evidence, or an empty string."""
    if not is_array(value):
        return ""
    if not value.size:
        return "empty"
    if is_float(value.dtype) and np.isnan(value.flat[0]) and np.isnan(value).all():
        return "all NaN"
    return ""


def layout_text(value: Value) -> str:
    if is_sequence(value):
        return f"a sequence of {len(value)}: {', '.join(map(layout_text, value[:4]))}"
    return str(Fact(value.dtype, value.shape)) if is_array(value) else "nothing"
