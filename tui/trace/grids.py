"""A region as a small grid of the positions that it demands."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import prod

import numpy as np

from ...graph import Region
from ...graph.dtypes import Array
from ...graph.symbolic import Shape, symbols_of, value_of
from ...passes.check.sampling import Sample
from ...passes.wording import listed
from .records import Grid

ROWS, COLUMNS = 12, 16
MOST_POSITIONS = 1 << 22
_TELLING_SIZES = (8, 12, 16, 48, 192, 768)  # for a symbol; the first that shows an edge is taken


class NoGrid(Exception):
    """The message says why."""


@lru_cache(maxsize=256)
def grid_of(
    region: Region,
    shape: Shape,
    axes: tuple[int, ...] = (),
    sizes: tuple[tuple[str, int], ...] = (),
) -> Grid:
    """`axes` and `sizes` are the user's wishes; those that do not apply here are passed over."""
    if region.inputs:
        raise NoGrid(f"It depends on what {listed(region.inputs)} holds.")
    chosen = _axes_to_draw(region, shape, axes)
    grid = _at_size(region, shape, chosen, dict(sizes), _TELLING_SIZES[0])
    for size in _TELLING_SIZES[1:]:
        if 0 < grid.share < 1:
            break
        try:
            grid = _at_size(region, shape, chosen, dict(sizes), size)
        except NoGrid:
            break
    return grid


def sample_grid(region: Region, shape: Shape, axes: tuple[int, ...], sample: Sample) -> Grid:
    """A region that depends on inputs, for the contents and the sizes of one sample."""
    chosen = _axes_to_draw(region, shape, axes)
    return _at_size(region, shape, chosen, sample.sizes, _TELLING_SIZES[0], sample.inputs)


def _axes_to_draw(region: Region, shape: Shape, wishes: Sequence[int]) -> list[int]:
    chosen = [axis for axis in wishes if axis < len(shape)]
    others = [axis for axis in reversed(range(len(shape))) if shape[axis] != 1]
    if len(chosen) >= 2:
        return chosen
    extra = [a for a in dict.fromkeys((*reversed(region.axes), *others)) if a not in chosen]
    return chosen + extra[:1] if chosen else sorted(extra[:2])


def _at_size(
    region: Region,
    shape: Shape,
    axes: Sequence[int],
    wishes: Mapping[str, int],
    default: int,
    inputs: Mapping[str, Array] | None = None,
) -> Grid:
    dims = {axis: shape[axis] for axis in (*axes, *region.axes)}
    symbols = (*symbols_of(dims.values()), *region.symbols)
    sizes = {
        each.name: min(max(wishes.get(each.name, default), each.low), each.high) for each in symbols
    }
    try:
        lengths = [value_of(dims[axis], sizes) if axis in dims else 1 for axis in range(len(shape))]
    except ZeroDivisionError:
        raise NoGrid("The wire has no shape at these sizes.") from None
    if min(lengths, default=1) < 1:
        raise NoGrid("The wire is empty at these sizes.")
    if prod(lengths) > MOST_POSITIONS:
        raise NoGrid("The wire is too large to draw at these sizes.")
    mask = np.broadcast_to(region.mask(lengths, sizes, inputs), lengths)
    plane = np.moveaxis(mask, axes, range(len(axes))).mean(axis=tuple(range(len(axes), mask.ndim)))
    plane = np.atleast_2d(plane)
    for axis, most in enumerate((ROWS, COLUMNS)):
        parts = np.array_split(plane, min(plane.shape[axis], most), axis)
        plane = np.stack([part.mean(axis) for part in parts], axis)
    down, across = (None, None, *axes)[-2:]
    cells = tuple(tuple(map(float, row)) for row in plane)
    return Grid((down, across), tuple(lengths), tuple(sizes.items()), cells, float(mask.mean()))
