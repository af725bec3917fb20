"""The elements of a constant as terms. Weights stay unknown functions."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ...graph.dtypes import Array, is_float, is_integer
from ...graph.op import content_key
from .arithmetic import ScalarTerms
from .terms import Term

Reader = Callable[[Sequence[Term]], Term]

_FEW_FLOATS = 8  # elements that are each spelled out
_FEW_OTHERS = 64
_ROUNDING = 1e-5  # a weight that moves less, against its tensor's largest, may have been rounded


def constant_reader(terms: ScalarTerms, array: Array) -> Reader:
    dtype = array.dtype
    few = array.size <= (_FEW_FLOATS if is_float(dtype) else _FEW_OTHERS)
    uniform = array.size and _is_uniform(array)
    step = _step_of(array)

    def read(at: Sequence[Term]) -> Term:
        if uniform:
            return terms.constant(array.flat[0], dtype)
        place = terms.number(0)
        for position, length in zip(at, array.shape, strict=True):
            place = terms.add(terms.mul(place, terms.number(length)), position)
        if place.head == "number" and 0 <= place.data < array.size:
            return terms.constant(array.flat[place.data], dtype)
        if step is not None:
            return terms.add(
                terms.constant(array.flat[0], dtype), terms.mul(terms.number(step), place)
            )
        if not few or not array.size:
            return terms.unknown(content_key(array), dtype, *at)
        found = terms.constant(array.flat[-1], dtype)
        for k in reversed(range(array.size - 1)):
            here = terms.equal(place, terms.number(k))
            found = terms.choose(here, terms.constant(array.flat[k], dtype), found)
        return found

    return read


def _is_uniform(array: Array) -> bool:
    first = np.broadcast_to(array.flat[:1].reshape(()), array.shape)
    return content_key(array) == content_key(first)


def _step_of(array: Array) -> int | None:
    """For evenly spaced integers, such as stored positions."""
    if not is_integer(array.dtype) or array.size < 3:
        return None
    step = int(array.flat[1]) - int(array.flat[0])
    if int(array.flat[-1]) != int(array.flat[0]) + step * (array.size - 1) or abs(step) >= 2**31:
        return None
    return step if (np.diff(array.ravel().astype(np.int64)) == step).all() else None


def changed_positions(old: Array, new: Array) -> list[tuple[int, ...]]:
    """A few places where two constants of one shape differ beyond rounding, for a sample to aim at.

    They are the one that the smallest sizes reach, the first and the last.
    """
    differs = np.asarray(old != new)
    if is_float(old.dtype) and differs.any():
        was, now = old[differs].astype(np.float64), new[differs].astype(np.float64)
        with np.errstate(all="ignore"):
            differs[differs.copy()] = ~(np.abs(was - now) <= _ROUNDING * np.abs(was))
    places = np.flatnonzero(differs)
    if not places.size or not old.ndim:
        return []
    spread = places[:: math.ceil(places.size / 100_000)]
    nearest = spread[np.max(np.unravel_index(spread, old.shape), axis=0).argmin()]
    chosen = dict.fromkeys((nearest, places[0], places[-1]))
    return [tuple(map(int, np.unravel_index(place, old.shape))) for place in chosen]
