"""The elements of a constant as terms.

A constant that follows a formula is that formula: one value, evenly spaced integers, or a mask such
as a triangle. A small one is spelled out. Any other is an unknown function of the position, and one
that holds the same elements as an earlier one, transposed or reshaped, reads that one's function.
"""

from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import permutations

import numpy as np

from ...graph import Region
from ...graph.dtypes import BOOL, Array, is_float, is_integer, same_bits
from ...graph.element import coordinates
from ...graph.masks import where_true
from ...graph.op import content_key
from ...graph.ops import Const
from ...graph.symbolic import Predicate
from .arithmetic import ScalarTerms
from .reading import Reader, regrouped
from .terms import Term

_FEW_FLOATS = 8  # elements that are each spelled out
_FEW_OTHERS = 64
_PROBES = 61  # elements that are looked at first, so that weights are not read whole
_LARGEST_MASK = 1 << 22  # elements; fitting a formula to more would take too long
_HIGHEST_RANK = 4  # at which every order of the axes is tried


class Constants:
    """Those of one question."""

    def __init__(self, terms: ScalarTerms) -> None:
        self._terms = terms
        self._weights: list[Array] = []

    def reader(self, array: Array) -> Reader:
        terms = self._terms
        if array.size and _is_uniform(array):
            return lambda _: terms.constant(array.flat[0], array.dtype)
        anywhere = self._anywhere(array)

        def read(at: Sequence[Term]) -> Term:
            place = self._flat_place(array, at)
            if place.head == "number" and 0 <= place.data < array.size:
                return terms.constant(array.flat[place.data], array.dtype)
            return anywhere(at)

        return read

    def _flat_place(self, array: Array, at: Sequence[Term]) -> Term:
        terms = self._terms
        place = terms.number(0)
        for position, length in zip(at, array.shape, strict=True):
            place = terms.add(terms.mul(place, terms.number(length)), position)
        return place

    def _anywhere(self, array: Array) -> Reader:
        if (step := _step_of(array)) is not None:
            return partial(self._evenly_spaced, array, step)
        if 0 < array.size <= (_FEW_FLOATS if is_float(array.dtype) else _FEW_OTHERS):
            return partial(self._spelled_out, array)
        if _may_be_mask(array) and (mask := _as_mask(Const(array))):
            return partial(self._masked, array, *mask)
        for earlier in self._weights:
            if reader := self._rearranged(earlier, array):
                return reader
        self._weights.append(array)
        return partial(self._weight, array)

    def _evenly_spaced(self, array: Array, step: int, at: Sequence[Term]) -> Term:
        terms = self._terms
        offset = terms.mul(terms.number(step), self._flat_place(array, at))
        return terms.add(terms.constant(array.flat[0], array.dtype), offset)

    def _spelled_out(self, array: Array, at: Sequence[Term]) -> Term:
        """Among reals it is one factor, but for its zeros and ones, which a product should see."""
        terms, place = self._terms, self._flat_place(array, at)
        places: dict[Term, list[Term]] = {}
        for k, value in enumerate(array.flat):
            here = terms.equal(place, terms.number(k))
            places.setdefault(terms.constant(value, array.dtype), []).append(here)
        plain = [terms.constant(value, array.dtype) for value in (0, 1) if is_float(array.dtype)]
        found, *others = sorted(places, key=lambda value: value in plain)
        for value in others:
            choose = terms.choose if value in plain else terms.select
            found = choose(terms.any(places[value]), value, found)
        return found

    def _masked(self, array: Array, first: Predicate, other: int, at: Sequence[Term]) -> Term:
        terms = self._terms
        inside = terms.predicate(first, dict(zip(coordinates(len(at)), at, strict=True)))
        values = (terms.constant(array.flat[place], array.dtype) for place in (0, other))
        return terms.choose(inside, *values)

    def _weight(self, array: Array, at: Sequence[Term]) -> Term:
        return self._terms.unknown(content_key(array), array.dtype, *at)

    def _rearranged(self, earlier: Array, array: Array) -> Reader | None:
        if (earlier.size, earlier.dtype) != (array.size, array.dtype) or not array.size:
            return None
        axes = range(earlier.ndim)
        orders = permutations(axes) if earlier.ndim <= _HIGHEST_RANK else [tuple(axes)]
        order = next((x for x in orders if _same_elements(earlier.transpose(x), array)), None)
        if order is None:
            return None
        shape = earlier.transpose(order).shape

        def read(at: Sequence[Term]) -> Term:
            if shape != array.shape:
                at = regrouped(self._terms, at, shape, array.shape)
            return self._weight(earlier, [at[order.index(axis)] for axis in axes])

        return read


def _probes(array: Array) -> Array:
    return array.flat[_probed_places(array.size)]


@lru_cache(maxsize=1024)
def _probed_places(size: int) -> Array:
    return np.linspace(0, size - 1, min(size, _PROBES), dtype=np.intp)


def _same_elements(left: Array, right: Array) -> bool:
    """Bit for bit, in row-major order."""
    if not same_bits(_probes(left), _probes(right)):
        return False
    return left is right or same_bits(left.reshape(right.shape), right)


def _is_uniform(array: Array) -> bool:
    first = array.flat[:1].reshape(())
    return array.size == 1 or _same_elements(np.broadcast_to(first, array.shape), array)


def _step_of(array: Array) -> int | None:
    """For evenly spaced integers, such as stored positions."""
    if not is_integer(array.dtype) or array.size < 3:
        return None
    step = int(array.flat[1]) - int(array.flat[0])
    if int(array.flat[-1]) != int(array.flat[0]) + step * (array.size - 1) or abs(step) >= 2**31:
        return None
    return step if (np.diff(array.ravel().astype(np.int64)) == step).all() else None


def _bits(array: Array) -> Array:
    return array.view(f"u{array.itemsize}")


def _may_be_mask(array: Array) -> bool:
    numeric = array.dtype == BOOL or is_float(array.dtype) or is_integer(array.dtype)
    return numeric and 0 < array.size <= _LARGEST_MASK and len(set(_bits(_probes(array)))) <= 2


@lru_cache(maxsize=16)
def _as_mask(constant: Const) -> tuple[Predicate, int] | None:
    """For one with two values: where it holds its first, and one place that holds the other."""
    bits = _bits(constant.value)
    first = bits == bits.flat[0]
    other = int(first.argmin())
    if not (first | (bits == bits.flat[other])).all():
        return None
    predicate = where_true(first)
    return (predicate, other) if (Region(predicate).mask(first.shape, {}) == first).all() else None
