"""Finding the formula that a constant follows. Every guess is compared with the whole array.

In each row of a mask, the first and the last true column are fitted by a staircase, whose run and
rise are guessed from the first few jumps. For blocks of 3 on the diagonal, the rows start at 0, 0,
0, 3, 3, 3, 6, …, which is `3*floor(i0/3)`, and end 3 later. The mask is what lies between the two:
`floor(i0/3) == floor(i1/3)`. Failing that, it is tried as diagonals, then as boxes, then by its
hull.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from .dtypes import Array
from .symbolic import (
    ALWAYS,
    LONGEST,
    NEVER,
    Dim,
    Predicate,
    any_of,
    at_most,
    below,
    between,
    coordinate,
    within,
)


class Staircase(NamedTuple):
    """`base + rise * floor((i + shift) / run)`"""

    base: int
    rise: int = 0
    run: int = 1
    shift: int = 0

    def at(self, position: Dim) -> Dim:
        return self.base + self.rise * ((position + self.shift) // self.run)

    def heights(self, positions: Array) -> Array:
        return self.base + self.rise * ((positions + self.shift) // self.run)


def varying_axes(array: Array) -> tuple[Array, list[int]]:
    """The array without the axes along which nothing changes, and the axes that are left."""
    for axis in range(array.ndim):
        first = array.take([0], axis)
        array = first if (array == first).all() else array
    return array.squeeze(), [axis for axis, length in enumerate(array.shape) if length > 1]


def fit_staircase(positions: Array, heights: Array, top: int | None = None) -> Staircase | None:
    """With `top`, the staircase may be cut off at 0 and there."""
    jumps = np.flatnonzero(np.diff(heights))
    if not len(jumps):
        return Staircase(int(heights[0]))
    for stairs in _staircases(positions, heights, jumps[:3].tolist()):
        guess = stairs.heights(positions)
        if np.array_equal(guess if top is None else guess.clip(0, top), heights):
            return stairs
    return None


def _staircases(positions: Array, heights: Array, jumps: list[int]) -> Iterator[Staircase]:
    places = [int(positions[k + 1]) for k in jumps]
    rises = [int(heights[k + 1] - heights[k]) for k in jumps]
    runs = [*(b - a for a, b in pairwise(places)), *(places[:1] if len(jumps) == 1 else ())]
    for run in dict.fromkeys([*runs, *map(abs, rises), len(positions)]):
        square = run if rises[0] > 0 else -run
        for rise, side in product(dict.fromkeys([square, *rises]), (0, 1)):
            shift, anchor = -places[0] % run, jumps[0] + side
            steps = (int(positions[anchor]) + shift) // run
            yield Staircase(int(heights[anchor]) - rise * steps, rise, run, shift)


def where_true(mask: Array) -> Predicate:
    """Exact for triangles, bands, blocks, strides and a few boxes; otherwise it holds more."""
    core, axes = varying_axes(mask)
    found = _pattern(core, axes, gaps=0)
    if found is None and (opposite := _pattern(~core, axes, gaps=0)) is not None:
        found = ~opposite
    if found is None:
        found = _pattern(core, axes)
    if found is None:
        found = _boxes(core, axes, LONGEST)
    if found is None:
        found = ALWAYS
        for place, axis in enumerate(axes):
            others = tuple(k for k in range(core.ndim) if k != place)
            found &= among(np.flatnonzero(core.any(others)), coordinate(axis))
    return within(found, mask.shape)


def among(numbers: Array, position: Dim) -> Predicate:
    """The position is one of these ascending numbers, or between them if they have no order."""
    return _exactly_among(numbers, position) or _hull(numbers, position)


def _hull(numbers: Array, position: Dim) -> Predicate:
    return between(int(numbers[0]), position, int(numbers[-1]) + 1)


def _exactly_among(numbers: Array, position: Dim) -> Predicate | None:
    if not len(numbers):
        return NEVER
    starts, ends = _runs(numbers)
    if len(starts) > 2 and (stripes := _stripes(starts, ends, position)):
        return _hull(numbers, position) & stripes
    if len(starts) > LONGEST:
        return None
    return any_of(between(start, position, end) for start, end in zip(starts, ends, strict=True))


def _runs(numbers: Array) -> tuple[list[int], list[int]]:
    breaks = np.diff(numbers) > 1
    return numbers[np.r_[True, breaks]].tolist(), (numbers[np.r_[breaks, True]] + 1).tolist()


def _stripes(starts: list[int], ends: list[int], position: Dim) -> Predicate | None:
    """Runs of one width at even distances. The first and the last may be cut short."""
    period, width = starts[2] - starts[1], ends[1] - starts[1]
    even = {b - a for edges in (starts[1:], ends[:-1]) for a, b in pairwise(edges)} == {period}
    if not even or max(ends[0] - starts[0], ends[-1] - starts[-1]) > width:
        return None
    offset = starts[1] % period
    if offset + width <= period:
        return between(offset, position % period, offset + width)
    return below((position - offset) % period, width)


def _pattern(mask: Array, axes: Sequence[int], gaps: int = 2) -> Predicate | None:
    """A matrix that is true between two staircases, but for gaps of that kind, or on diagonals."""
    if mask.ndim != 2:
        return None
    (height, width), (row, column) = mask.shape, map(coordinate, axes)
    rows = np.flatnonzero(mask.any(1))
    starts, ends = mask.argmax(1)[rows], width - mask[:, ::-1].argmax(1)[rows]
    solid = np.array_equal(mask.sum(1)[rows], ends - starts)
    if not solid and np.array_equal(mask[1:, 1:], mask[:-1, :-1]):
        offsets = np.flatnonzero(np.r_[mask[0, :0:-1], mask[:, 0]]) - (width - 1)
        if (diagonals := _exactly_among(offsets, row - column)) is not None:
            return diagonals
    if rows[-1] - rows[0] >= len(rows):
        return None
    first, last = fit_staircase(rows, starts, width), fit_staircase(rows, ends, width)
    if first is None or last is None:
        return None
    outline = among(rows, row) & _from(first, row, column) & ~_from(last, row, column)
    if solid:
        return outline
    holes = np.zeros((height, width), bool)
    holes[rows] = (starts[:, None] <= np.arange(width)) & (np.arange(width) < ends[:, None])
    gap = _pattern(holes & ~mask, axes, gaps - 1) if gaps else None
    return None if gap is None else outline & ~gap


def _from(stairs: Staircase, row: Dim, column: Dim) -> Predicate:
    """The column is at the staircase or past it, counted in whole blocks if there are blocks."""
    block = abs(stairs.rise) if stairs.rise and stairs.run > 1 else 1
    shift = -stairs.base % block
    return at_most((stairs.at(row) + shift) // block, (column + shift) // block)


def _boxes(mask: Array, axes: Sequence[int], budget: int) -> Predicate | None:
    """Cut along the first axis wherever the rest changes."""
    if not mask.ndim:
        return ALWAYS if mask else NEVER
    if mask.ndim == 1:
        return among(np.flatnonzero(mask), coordinate(axes[0]))
    changes = (mask[1:] != mask[:-1]).reshape(len(mask) - 1, -1).any(1)
    cuts: list[int] = [0, *(np.flatnonzero(changes) + 1).tolist(), len(mask)]
    if len(cuts) - 1 > budget:
        return None
    found = NEVER
    for start, end in pairwise(cuts):
        rest = _pattern(mask[start], axes[1:]) if mask[start].any() else NEVER
        rest = rest or _boxes(mask[start], axes[1:], budget // (len(cuts) - 1))
        if rest is None:
            return None
        found |= between(start, coordinate(axes[0]), end) & rest
    return found
