"""Tensors, cut down to what the Values view shows.

Before, after and their difference share one scale. Its bands of magnitude end at quantiles of the
values, so that neither an outlier nor a mask of -1e38 flattens the picture. The first band ends no
later than at half the largest difference, so that the worst errors stand out from rounding.
"""

from array import array
from math import prod
from typing import NamedTuple, TypeGuard

import numpy as np

from ...graph import Fact
from ...graph.dtypes import Array, accumulator, digits, is_float, is_integer
from ...passes.check.values import is_array, subsample
from .records import Fields
from .values import (
    ABSENT,
    INFINITE,
    NAN,
    ZERO,
    CellWindow,
    Comparison,
    Crop,
    Index,
    Plane,
    TensorSummary,
    along,
    band_levels,
    default_axes,
    plane_through,
    range_around,
)

BINS = 22
_QUANTILES = 0.15, 0.45, 0.75, 0.95  # most cells stay calm, and the largest twentieth is brightest
_FLOAT32_BITS = 24  # which hold any narrower float
_FIRST_CROP = 96, 128  # cells: more than a large terminal shows

Places = tuple[Array, Array]  # of one element for each cell, down and across


class TensorSource(NamedTuple):
    """Where tensors come from, in words."""

    wire: str = ""
    sample: str = ""
    inputs: Fields = ()
    note: str = ""


def is_drawable(value: object) -> TypeGuard[Array]:
    return is_array(value) and (
        value.dtype.kind == "b" or is_float(value.dtype) or is_integer(value.dtype)
    )


class Tensors:
    """The two sides of a wire, summed up once. A window then costs only its own size."""

    @np.errstate(all="ignore")
    def __init__(
        self,
        origin: TensorSource,
        before: Array | None,
        after: Array | None,
        start: Index | None = None,
    ) -> None:
        self.origin, self.before, self.after = origin, before, after
        named = {"value": after} if before is None or before is after else {"before": before}
        sides = {name: side for name, side in named.items() if side is not None}
        if "before" in sides and after is not None:
            sides["after"] = after
        rank = max(side.ndim for side in sides.values())
        self._arrays = [_plain(x).reshape((1,) * (rank - x.ndim) + x.shape) for x in sides.values()]
        self.shape = tuple(map(max, zip(*(each.shape for each in self._arrays), strict=True)))
        self._summaries = [
            _summary(name, fact_text(side), _bits(side), plain)
            for (name, side), plain in zip(sides.items(), self._arrays, strict=True)
        ]
        self._scale = self._bands(0.0)
        if len({side.ndim for side in sides.values()}) == 1 and len(sides) == 2:
            self._add_difference()
        ranked = _severity(self._arrays[-1])
        place = np.unravel_index(ranked.argmax(), ranked.shape) if ranked.size else (0,) * rank
        self.worst: Index = tuple(map(int, place))
        fits = start is not None and len(start) == rank and np.less(start, self.shape).all()
        self.start = start if start and fits else self.worst

    def _add_difference(self) -> None:
        before, after = self._arrays
        common = (*(slice(min(pair)) for pair in zip(before.shape, after.shape, strict=True)), ...)
        gap = _difference(before[common], after[common])
        fact = "after − before" + ", where both are" * (before.shape != after.shape)
        summary = _summary("difference", fact, max(x.bits for x in self._summaries), gap)
        self._scale = self._bands(max(-summary.low, summary.high))
        self._arrays.append(gap)
        self._summaries.append(summary)

    def _bands(self, largest_difference: float) -> tuple[float, ...]:
        top = max(largest_difference, *(max(-each.low, each.high) for each in self._summaries))
        some = np.abs(np.concatenate([subsample(each).astype(float) for each in self._arrays]))
        some = some[np.isfinite(some) & (some > 0)]
        edges = np.quantile(some, _QUANTILES, method="lower").tolist() if some.size else [top]
        edges[0] = min(edges[0], largest_difference / 2 or top)
        return tuple(sorted({*edges, top}))

    def comparison(self, crop: Crop | None = None) -> Comparison:
        """Without a crop, the window lies around the start."""
        window = self._window(crop or self._first_crop())
        places = self.start, self.worst
        summaries = tuple(self._summaries)
        return Comparison(*self.origin, summaries, self.shape, self._scale, *places, window)

    def _first_crop(self) -> Crop:
        axes = default_axes(self.shape)
        (height, width), (row, column) = along(axes, self.shape, 1), along(axes, self.start, 0)
        rows = range_around(row, _FIRST_CROP[0], height)
        columns = range_around(column, prod(_FIRST_CROP) // max(len(rows), 1), width)
        return Crop(plane_through(self.start, axes), rows, columns)

    @np.errstate(all="ignore")
    def _window(self, crop: Crop) -> CellWindow:
        planes = [_plane_of(each, crop.plane) for each in self._arrays]
        found = [_largest(plane, crop) for plane in planes]
        worst, _ = found[0]
        for number, (places, severity) in enumerate(found[1:], 1):
            better = severity > 0 if number == 2 else severity >= 0  # no difference says nothing
            worst = np.where(better, places[0], worst[0]), np.where(better, places[1], worst[1])
        levels = [
            np.where(severity < 0, ABSENT, self._levels(_elements(plane, places)))
            for plane, (places, severity) in zip(planes, found, strict=True)
        ]
        return CellWindow(
            crop,
            tuple(each.astype(np.uint8).tobytes() for each in levels),
            (_packed(worst[0]), _packed(worst[1])),
            tuple(_packed(_elements(plane, worst)) for plane in planes),
        )

    def _levels(self, values: Array) -> Array:
        values = values.astype(float)
        bands = np.searchsorted(self._scale[:-1], np.abs(values))
        levels = ZERO + np.sign(values) * np.take(band_levels(len(self._scale)), bands)
        return np.select([np.isnan(values), np.isinf(values)], [NAN, INFINITE], levels)


def fact_text(tensor: Array) -> str:
    return repr(Fact(tensor.dtype, tensor.shape)).replace(" ", "")


def _bits(tensor: Array) -> int:
    return (digits(tensor.dtype) or _FLOAT32_BITS) if is_float(tensor.dtype) else 0


def _plain(tensor: Array) -> Array:
    """In one of the types that numpy has all its functions for, with no loss."""
    if is_float(tensor.dtype):
        return tensor.astype(accumulator(tensor.dtype), copy=False)
    return tensor if tensor.dtype.kind in "iu" else tensor.astype(np.int8)


def _difference(before: Array, after: Array) -> Array:
    """A NaN or an infinity that both sides have is no difference."""
    if before.dtype.kind in "iu" and after.dtype.kind in "iu":
        # Floats would lose a small gap between large integers.
        old, new = before.astype(np.uint64), after.astype(np.uint64)
        return np.where(after >= before, (new - old).astype(float), -(old - new).astype(float))
    same = (before == after) | (np.isnan(before) & np.isnan(after))
    return np.where(same, 0.0, np.subtract(after, before, dtype=float))


def _severity(values: Array) -> Array:
    """Magnitudes, with NaN above infinity, and that above every other number."""
    sizes = np.abs(values if values.dtype.kind == "f" else values.astype(float))
    return np.asarray(sizes if np.isfinite(sizes).all() else np.nan_to_num(sizes, nan=np.inf))


def _plane_of(tensor: Array, plane: Plane) -> Array:
    """As a matrix, which is empty if the tensor does not reach that far."""
    others = [axis for axis in range(tensor.ndim) if axis not in plane.axes]
    if any(plane.position[axis] >= tensor.shape[axis] for axis in others):
        return np.empty((0, 0), tensor.dtype)
    ordered = tensor.transpose(*others, *(axis for axis in plane.axes if axis is not None))
    matrix = ordered[(*(plane.position[axis] for axis in others), ...)]
    return matrix.reshape(along(plane.axes, tensor.shape, 1))


def _largest(matrix: Array, crop: Crop) -> tuple[Places, Array]:
    """Each cell's largest element and its severity, which is -1 if the cell has none."""
    (tall, wide), rows, columns = crop.plane.strides, crop.rows, crop.columns
    part = matrix[rows.start * tall : rows.stop * tall, columns.start * wide : columns.stop * wide]
    severity = _severity(part)
    padded = np.full((len(rows) * tall, len(columns) * wide), -1, severity.dtype)
    padded[: part.shape[0], : part.shape[1]] = severity
    cells = padded.reshape(len(rows), tall, len(columns), wide).swapaxes(1, 2)
    cells = cells.reshape(len(rows), len(columns), tall * wide)
    down, across = np.divmod(cells.argmax(-1), wide)
    corners = np.array(rows, int)[:, None] * tall, np.array(columns, int) * wide
    return (corners[0] + down, corners[1] + across), cells.max(-1)


def _elements(matrix: Array, places: Places) -> Array:
    """Zero where the matrix has none."""
    inside = (places[0] < matrix.shape[0]) & (places[1] < matrix.shape[1])
    values = np.zeros(inside.shape, matrix.dtype)
    values[inside] = matrix[places[0][inside], places[1][inside]]
    return values


def _packed(values: Array) -> "array[int]":
    return array(values.dtype.char, values.tobytes())


def _summary(name: str, fact: str, bits: int, tensor: Array) -> TensorSummary:
    usable = np.isfinite(tensor)
    finite = tensor.ravel() if usable.all() else tensor[usable]
    nans = np.count_nonzero(np.isnan(tensor))
    counts = [("NaN", nans), ("infinite", tensor.size - finite.size - nans)]
    counts.append(
        ("differ", np.count_nonzero(tensor))
        if name == "difference"
        else ("zeros", tensor.size - np.count_nonzero(tensor))
    )
    shares = tuple((what, f"{number:,} of {tensor.size:,}") for what, number in counts if number)
    if not finite.size:
        return TensorSummary(name, fact, tensor.shape, bits, 0.0, 0.0, (), shares)
    low, high = float(finite.min()), float(finite.max())
    histogram: tuple[int, ...] = ()
    spread = (("range", f"all {low:.6g}"),)
    if high / 2 > low / 2:  # halves, since the whole span may overflow
        shifted = np.divide(finite, 2, dtype=float) - low / 2
        shifted /= high / 2 - low / 2
        histogram = tuple(np.histogram(shifted, BINS, (0, 1))[0].tolist())
        mean = f"{finite.mean(dtype=float):.3g} ± {shifted.std() * (high / 2 - low / 2) * 2:.3g}"
        told = 4 if bits else 9  # digits
        spread = ("range", f"{low:.{told}g} … {high:.{told}g}"), ("mean", mean)
    return TensorSummary(name, fact, tensor.shape, bits, low, high, histogram, spread + shares)
