"""Which cells of a comparison a pane shows, and how large.

The panels lie side by side or one below the other, whichever shows more cells. A tensor with one
long axis is wrapped into rows, like text. Rows and columns here are those of the screen's grid:
with 20 cells to a row, cell 47 of a vector is in row 2, column 7.
"""

from math import prod
from typing import NamedTuple

from ..trace.values import (
    Axes,
    CellWindow,
    Comparison,
    Crop,
    Index,
    along,
    default_axes,
    plane_through,
    range_around,
)

GAP = 2  # columns between panels
_PANEL_HEAD = 2  # lines: the title and the ruler
_NARROWEST, _WIDEST = 2, 8  # columns of a cell in a heat map; two make a square
_FLOAT_WIDTH = len(" -1.234e-05")
_FEW = 12  # elements, which read better as numbers than as colours
_ROW_LENGTHS = 100, 50, 40, 20, 16, 10, 8, 5, 4, 2, 1  # of a wrapped vector: easy to add


class Viewpoint(NamedTuple):
    """What the user has chosen. None leaves the choice to the drawing."""

    position: Index | None = None  # of the cursor
    axes: Axes | None = None
    zoom: int = 0  # a cell has up to 2 ** zoom elements each way
    numbers: bool | None = None
    corner: tuple[int, int] | None = None  # the first row and column in sight


def _cells(size: int, stride: int) -> int:
    return -(-size // stride)


class Viewport:
    def __init__(self, comparison: Comparison, point: Viewpoint, width: int, height: int) -> None:
        self._shape = shape = comparison.shape
        self.position = comparison.start if point.position is None else point.position
        axes = point.axes or default_axes(shape)
        self.sizes = tall, wide = along(axes, shape, 1)
        self.numbers = _reads_as_numbers(comparison) if point.numbers is None else point.numbers
        self.wrapped = axes[0] is None and axes[1] is not None
        self.margin = len(str(wide if self.wrapped else tall)) + 1  # for the numbers of rows
        pitch = _number_width(comparison) if self.numbers else _NARROWEST
        panels = len(comparison.tensors)

        def room(stacked: bool) -> tuple[int, int]:
            lines = height // panels if stacked else height
            columns = width if stacked else (width + GAP) // panels - GAP
            return lines - _PANEL_HEAD, columns - self.margin

        def shown(stacked: bool) -> int:
            rows, columns = max(room(stacked)[0], 0), max(room(stacked)[1] // pitch, 0)
            return (
                min(rows * columns, wide) if self.wrapped else min(rows, tall) * min(columns, wide)
            )

        self.stacked = shown(True) > shown(False)
        lines, space = room(self.stacked)
        self.panel_width = space + self.margin
        rows, columns = max(lines, 1), max(space // pitch, 1)
        if self.wrapped and wide > columns:
            columns = next(each for each in _ROW_LENGTHS if each <= columns)
        whole = (
            (1, _cells(wide, rows * columns))
            if self.wrapped
            else (_cells(tall, rows), _cells(wide, columns))
        )
        self.widest_zoom = (max(whole) - 1).bit_length()  # at which all of the plane is in sight
        self.zoom = min(point.zoom, self.widest_zoom)
        down, across = (max(min(2**self.zoom, each), 1) for each in whole)
        self.plane = plane_through(self.position, axes, (down, across))
        self._extent = _cells(tall, down), _cells(wide, across)  # of the plane, in cells
        self.grid = self._extent
        self.cursor = self._cell_of(self.position)
        if self.wrapped:
            self.grid = _cells(self._extent[1], columns), min(columns, self._extent[1])
            self.cursor = divmod(self.cursor[1], columns)
        corner = point.corner or (None, None)
        self.rows = _in_sight(corner[0], self.cursor[0], rows, self.grid[0])
        self.columns = _in_sight(corner[1], self.cursor[1], columns, self.grid[1])
        self.pitch, self.cell_height = pitch, 1
        if not self.numbers:
            self.pitch = max(min(space // max(len(self.columns), 1), _WIDEST), pitch)
            self.cell_height = max(min(rows // max(len(self.rows), 1), self.pitch // 2), 1)
        corner = self.rows.start, self.columns.start
        self.point = point._replace(position=self.position, zoom=self.zoom, corner=corner)

    def _cell_of(self, index: Index) -> tuple[int, int]:
        (row, column), (down, across) = along(self.plane.axes, index, 0), self.plane.strides
        return row // down, column // across

    def cell(self, row: int, column: int) -> tuple[int, int]:
        """The plane's cell at a place of the grid."""
        return (0, row * self.grid[1] + column) if self.wrapped else (row, column)

    def cells_in(self, row: int) -> tuple[int, range]:
        """The plane's row and columns that are in sight in a row of the grid."""
        own, first = self.cell(row, self.columns.start)
        return own, range(first, min(first + len(self.columns), self._extent[1]))

    def is_covered_by(self, window: CellWindow) -> bool:
        if not prod(self._shape):
            return True
        (top, first), (bottom, last) = map(self.cells_in, (self.rows[0], self.rows[-1]))
        corners = window.crop.offset(top, first[0]), window.crop.offset(bottom, last[-1])
        return window.crop.plane == self.plane and None not in corners

    @property
    def crop(self) -> Crop:
        """What is in sight, with at least a page on each side. It changes once in a page."""
        rows = _with_margin(self.rows, self.grid[0])
        if self.wrapped:
            stop = min(rows.stop * self.grid[1], self._extent[1])
            return Crop(self.plane, range(1), range(rows.start * self.grid[1], stop))
        return Crop(self.plane, rows, _with_margin(self.columns, self.grid[1]))

    def at(self, row: int, column: int) -> Viewpoint:
        """With the cursor in that place of the grid, or as near to it as can be."""
        row, column = self.cell(_within(row, self.grid[0]), _within(column, self.grid[1]))
        down, across = self.plane.strides
        place = row * down, _within(column, self._extent[1]) * across
        return self.point._replace(position=self.plane.element(*place))

    def moved(self, rows: int, columns: int) -> Viewpoint:
        row, column = self.cursor[0] + rows, self.cursor[1] + columns
        if self.wrapped and columns:
            row, column = divmod(max(row * self.grid[1] + column, 0), self.grid[1])
            row, column = min((row, column), (self.grid[0] - 1, self.grid[1] - 1))
        return self.at(row, column)


def _within(at: int, size: int) -> int:
    return max(min(at, size - 1), 0)


def _in_sight(start: int | None, cursor: int, length: int, size: int) -> range:
    """It stands still until the cursor leaves it, so that most keys repaint only a few lines."""
    stays = start is not None and start <= cursor < start + length
    return range_around(
        start + length // 2 if start is not None and stays else cursor, length, size
    )


def _with_margin(shown: range, size: int) -> range:
    page = max(len(shown), 1)
    start = shown.start // page * page
    return range(max(start - page, 0), min(start + 3 * page, size))


def _reads_as_numbers(comparison: Comparison) -> bool:
    """A few elements, or whole numbers that are no mask: token ids, indices and sizes."""
    tensors = comparison.tensors
    ids = not any(each.bits for each in tensors) and any(each.high > 1 for each in tensors)
    return ids or prod(comparison.shape) <= _FEW


def _number_width(comparison: Comparison) -> int:
    if any(tensor.bits for tensor in comparison.tensors):
        return _FLOAT_WIDTH
    ends = (end for tensor in comparison.tensors for end in (tensor.low, tensor.high))
    return max(2, *(len(str(int(end))) for end in ends)) + 1
