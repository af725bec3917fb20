"""Tensors as plain data: a summary of each, and the cells of one window on them."""

from collections.abc import Sequence
from typing import NamedTuple

from .records import Fields

Index = tuple[int, ...]
Axes = tuple[int | None, int | None]  # down and across; None stands for an axis of length 1

# A cell's level is ZERO plus or minus its band of magnitude, or one of the three that follow.
BANDS = 5
ZERO = BANDS
NAN, INFINITE, ABSENT = range(2 * BANDS + 1, 2 * BANDS + 4)


class TensorSummary(NamedTuple):
    name: str  # before, after, difference or value
    fact: str
    shape: Index  # with ones in front, if the other side has more axes
    bits: int  # of a float's mantissa; 0 for whole numbers
    low: float  # of the finite values
    high: float
    histogram: tuple[int, ...]
    statistics: Fields

    def has(self, index: Index) -> bool:
        return all(at < size for at, size in zip(index, self.shape, strict=True))


class Plane(NamedTuple):
    """Two axes of a tensor, cut into cells."""

    axes: Axes
    position: Index  # on the other axes; 0 on these two
    strides: tuple[int, int] = (1, 1)  # how many elements a cell has, down and across

    def element(self, down: int, across: int) -> Index:
        given = dict(zip(self.axes, (down, across), strict=True))
        return tuple(given.get(axis, at) for axis, at in enumerate(self.position))


class Crop(NamedTuple):
    """Some rows and columns of a plane's cells."""

    plane: Plane
    rows: range
    columns: range

    def offset(self, row: int, column: int) -> int | None:
        """Of a cell, in the sequences of a window."""
        if row not in self.rows or column not in self.columns:
            return None
        return (row - self.rows.start) * len(self.columns) + column - self.columns.start


class CellWindow(NamedTuple):
    """The cells of a crop, row by row. Of a cell's elements, the worst stands for it."""

    crop: Crop
    levels: tuple[bytes, ...]  # for each tensor, of its own largest element
    worst: tuple[Sequence[int], Sequence[int]]  # down and across: where the sides differ most
    numbers: tuple[Sequence[float], ...]  # for each tensor, at that place


class Comparison(NamedTuple):
    """A wire on one sample: before, after and their difference, or else a single value."""

    wire: str
    sample: str
    inputs: Fields  # of the model, each in brief
    note: str
    tensors: tuple[TensorSummary, ...]
    shape: Index  # that holds all of them
    scale: tuple[float, ...]  # the largest magnitude of each band
    start: Index  # the witness's position, or else the worst
    worst: Index
    window: CellWindow


def default_axes(shape: Index) -> Axes:
    """The last two that have more than one position."""
    *_, down, across = None, None, *(axis for axis, size in enumerate(shape) if size > 1)
    return down, across


def along(axes: Axes, numbers: Index, missing: int) -> tuple[int, int]:
    """Two of a shape's lengths, or of an index's positions."""
    down, across = (missing if axis is None else numbers[axis] for axis in axes)
    return down, across


def plane_through(index: Index, axes: Axes, strides: tuple[int, int] = (1, 1)) -> Plane:
    return Plane(axes, Plane(axes, index).element(0, 0), strides)


def range_around(centre: int, length: int, size: int) -> range:
    """As much of `length` as an axis of this size has room for."""
    start = max(min(centre - length // 2, size - length), 0)
    return range(start, min(start + length, size))


def band_levels(bands: int) -> list[int]:
    """How far from ZERO each band lies. The last is always the brightest."""
    return [1 + (BANDS - 1) * band // (bands - 1) for band in range(bands - 1)] + [BANDS]
