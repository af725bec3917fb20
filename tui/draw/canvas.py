"""A grid of cells to draw boxes and wires on."""

from itertools import groupby

from .text import ClickTarget, Line, Span, cells, printable

UP, DOWN, LEFT, RIGHT = 1, 2, 4, 8
STROKES = " │││─╯╮┤─╰╭├─┴┬┼"  # by the sum of the directions that leave the cell

_Ink = tuple[str, ClickTarget | None]


class Canvas:
    def __init__(self, width: int, height: int) -> None:
        self._glyphs = [[" "] * width for _ in range(height)]
        self._inks: list[list[_Ink]] = [[("plain", None)] * width for _ in range(height)]

    def write(self, x: int, y: int, line: Line) -> None:
        for text, role, link in line:
            glyphs = _by_cell(text)
            end = x + len(glyphs)
            self._glyphs[y][x:end] = glyphs
            self._inks[y][x:end] = [(role, link)] * len(glyphs)
            x = end

    def drop(self, x: int, top: int, bottom: int, role: str) -> None:
        """An upright wire over the rows from `top` up to `bottom`."""
        for y in range(top, bottom):
            self._glyphs[y][x] = "│"
            self._inks[y][x] = (role, None)

    def lines(self) -> list[Line]:
        lines: list[Line] = []
        for glyphs, inks in zip(self._glyphs, self._inks, strict=True):
            end = len(glyphs) - (len(text := "".join(glyphs)) - len(text.rstrip(" ")))
            line: Line = []
            x = 0
            for ink, run in groupby(inks[:end]):
                start, x = x, x + len(list(run))
                line.append(Span("".join(glyphs[start:x]), *ink))
            lines.append(line)
        return lines


def _by_cell(text: str) -> list[str]:
    """One string per cell: a wide character is followed by an empty one."""
    text = printable(text)
    if cells(text) == len(text):
        return list(text)
    return [text, *[""] * (cells(text) - 1)] if cells(text) else []
