"""A few hundred elements of a tensor, to tell cheaply whether two wires hold the same value.

To find a value among thousands, each is reduced to a key: a weighted sum of the arcsinh of its
elements, so that large ones do not drown the rest. With weights of 1, [1, 2] and [1.00001, 2] have
keys near 2.325 that differ by 7e-6, and [1, 3] has 2.700. A binary search of the sorted keys gives
a few candidates, which are then compared element by element.

Fingerprints only propose where to cut. The checker judges what comes of it.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterable
from functools import cache

import numpy as np

from ...graph import Wire
from ...graph.dtypes import Array, is_float
from ..check.rounding import precision
from ..check.values import Value, is_array, subsample

_LARGEST = 1e150
_MAX_NEIGHBOURS = 12
_ROUGHLY = 0.02  # what rounding can grow to where large terms cancel
_GOOD_PART = 1 / 4  # a rewrite that is wrong for one sign still gets about half right


@cache
def _weights(count: int) -> Array:
    return np.random.default_rng(0).uniform(0.5, 1.5, count)


def _ordinary_size(points: Array) -> float:
    """The median, unless a mask fills most of the tensor with the likes of -1e9."""
    sizes = np.sort(np.abs(points[points != 0]))
    return min(sizes[sizes.size // 2], 300 * sizes[sizes.size // 8]) if sizes.size else 1e-300


class Fingerprint:
    """Values that are close have `keys` within `radius` of each other."""

    __slots__ = ("dtype", "key", "layout", "points", "radius", "scale", "tolerance")

    def __init__(self, array: Array) -> None:
        self.dtype = array.dtype
        self.layout: Hashable = array.dtype, array.shape
        points = subsample(array).astype(np.float64)
        if not np.isfinite(points.sum()):
            points = np.nan_to_num(points, nan=_LARGEST / 3).clip(-_LARGEST, _LARGEST)
        self.points = points
        exact = not is_float(array.dtype)
        self.tolerance = 0.0 if exact else max(5e-5, 8 * precision(array.dtype).epsilon)
        self.scale = np.abs(points) + _ordinary_size(points)
        weights = _weights(points.size)
        self.key = float(weights @ np.arcsinh(points))
        slope = float(weights @ (self.scale / np.hypot(1, points)))
        self.radius = 2 * self.tolerance * slope

    @property
    def is_distinctive(self) -> bool:
        """Whether equal values are unlikely to be chance, as they are for masks."""
        return self.points.size > 1 and bool(np.ptp(self.points) > (0 if self.tolerance else 1))

    def is_close(self, other: "Fingerprint") -> bool:
        if self.layout != other.layout or abs(self.key - other.key) > self.radius:
            return False
        return bool((np.abs(self.points - other.points) <= self.tolerance * self.scale).all())

    def fits(self, other: "Fingerprint | None") -> bool:
        return other is not None and self.layout == other.layout

    def overlaps(self, other: "Fingerprint | None", *, roughly: bool = False) -> bool:
        """Whether a good part of the elements is the same. Zeros say nothing."""
        if other is None or not self.fits(other):
            return False
        tolerance = max(self.tolerance, _ROUGHLY * roughly)
        close = np.abs(self.points - other.points) <= tolerance * self.scale
        telling = close[(self.points != 0) | (other.points != 0)]
        return bool(telling.sum() >= _GOOD_PART * telling.size)


def fingerprint(value: Value) -> Fingerprint | None:
    """None for what is no array of real numbers."""
    return Fingerprint(value) if is_array(value) and value.dtype.kind not in "OUSc" else None


def error(old: Value, new: Value) -> float:
    """The largest relative difference beyond rounding, over all elements and not just a few."""
    found = fingerprint(old)
    if not found or not found.fits(fingerprint(new)):
        return np.inf if found or is_array(old) != is_array(new) else 0.0
    was, now = (array[(old != new) & ((old == old) | (new == new))] for array in (old, new))
    errors = np.abs(was.astype(np.float64) - now) / (np.abs(was) + _ordinary_size(found.points))
    worst = float(np.nan_to_num(errors, nan=np.inf).max(initial=0))
    return worst if worst > found.tolerance else 0.0


class ValueIndex:
    """Finds the wires that hold a value, in logarithmic time."""

    def __init__(self, entries: Iterable[tuple[Fingerprint, Wire]]) -> None:
        self._rows: dict[Hashable, list[tuple[Fingerprint, Wire]]] = defaultdict(list)
        for entry in sorted(entries, key=lambda entry: entry[0].key):
            self._rows[entry[0].layout].append(entry)

    def find(self, wanted: Fingerprint) -> Wire | None:
        row = self._rows.get(wanted.layout, [])
        place = bisect_left(row, wanted.key, key=lambda entry: entry[0].key)
        around = row[max(0, place - _MAX_NEIGHBOURS) : place + _MAX_NEIGHBOURS]
        around.sort(key=lambda entry: abs(entry[0].key - wanted.key))
        return next((wire for found, wire in around if wanted.is_close(found)), None)
