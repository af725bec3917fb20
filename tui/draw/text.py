"""Lines of styled text, and the few ways in which drawings are put together.

Text is never parsed as markup, so a name from a model cannot be anything but text.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, zip_longest
from math import ceil
from typing import NamedTuple

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.segment import Segment

from .palette import Look, same_ground, style_of

ClickTarget = tuple[str, int]  # what a click on a span means, such as ("node", 7)


class Span(NamedTuple):
    text: str
    role: str = "plain"
    link: ClickTarget | None = None


Line = list[Span]


@dataclass(frozen=True)
class Drawing:
    """Lines as a Rich renderable; `str` gives them as plain text."""

    lines: Sequence[Line]
    look: Look = "terminal"

    def __rich_console__(self, console: object, options: object) -> Iterator[Segment]:
        for line in self.lines:
            yield from segments(line, self.look)
            yield Segment.line()

    def __str__(self) -> str:
        return "\n".join(plain(line).rstrip() for line in self.lines)


_BARS = " ▁▂▃▄▅▆▇█"
_PERHAPS_WIDE = re.compile("[^ -\xac\xae-\u02ff…•‹›←-⋿─-◼✓✗]")
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text with a stand-in for each character that a terminal would obey."""
    return text if text.isprintable() else _UNPRINTABLE.sub("\ufffd", text)


def joined(line: Line) -> list[tuple[str, str]]:
    """As few texts, with their roles, as can be: each costs an escape sequence or a tag."""
    runs: list[list[str]] = []
    for text, role, _ in line:
        joins = runs and (
            role == runs[-1][0] or (text.isspace() and same_ground(role, runs[-1][0]))
        )
        if joins:
            runs[-1][1] += text
        elif text:
            runs.append([role, text])
    return [(printable(text), role) for role, text in runs]


def merged(line: Line) -> Line:
    """With one span for each run of spans that have the same role and link."""
    runs = groupby(line, lambda span: span[1:])
    return [Span("".join(span.text for span in run), *look) for look, run in runs]


def segments(line: Line, look: Look) -> list[Segment]:
    return [Segment(text, style_of(role, look)) for text, role in joined(line)]


@lru_cache(maxsize=4096)  # most lines of a frame were in the one before
def cells(text: str) -> int:
    narrow = text.isascii() or not _PERHAPS_WIDE.search(text)
    return len(text) if narrow else cell_len(printable(text))


def plain(line: Line) -> str:
    return printable("".join(span.text for span in line))


def length(line: Line) -> int:
    return cells("".join([span.text for span in line]))


def widest(lines: Iterable[Line]) -> int:
    return max(map(length, lines), default=0)


def shorten(text: str, width: int) -> str:
    if cells(text) <= width:
        return text
    return set_cell_size(printable(text), width - 1) + "…" if width > 0 else ""


def shorten_name(name: str, width: int) -> str:
    """Scoped names differ at their ends, so the start goes."""
    if cells(name) <= width:
        return name
    return shorten(name[::-1], width)[::-1]


def clip(line: Line, width: int) -> Line:
    if length(line) <= width:
        return line
    kept: Line = []
    for span in line:
        size = cells(span.text)
        if size >= width:
            return [*kept, span._replace(text=shorten(span.text + "  ", width))]
        kept.append(span)
        width -= size
    return kept


def skip(line: Line, columns: int) -> Line:
    """The line without its first columns."""
    for index, span in enumerate(line):
        size = cells(span.text)
        if size > columns:
            rest = set_cell_size(span.text[::-1], size - columns)[::-1]
            return [span._replace(text=rest), *line[index + 1 :]]
        columns -= size
    return []


def fit(line: Line, width: int) -> Line:
    spare = width - length(line)
    return [*line, Span(" " * spare)] if spare >= 0 else clip(line, width)


def spread(left: Line, right: Line, width: int) -> Line:
    """One line with `right` at its right edge; `left` gives way."""
    return clip([*fit(left, max(width - length(right) - 1, 0)), Span(" "), *right], width)


def on(ground: str, line: Line) -> Line:
    return [Span(text, f"{role} {ground}", link) for text, role, link in line]


def linked(line: Line, link: ClickTarget) -> Line:
    return [Span(text, role, own or link) for text, role, own in line]


def indent(lines: Iterable[Line], columns: int) -> list[Line]:
    margin = Span(" " * columns)
    return [[margin, *line] for line in lines]


def wrap(line: Line, width: int, hang: int = 0) -> list[Line]:
    """Break at spaces; lines after the first start `hang` columns in."""
    if length(line) <= width:
        return [line]
    room = max(width - hang, 2)
    lines: list[Line] = [[]]
    used = 0
    for text, role, link in line:
        for word in re.findall(r"[^ ]+ *| +", text):
            for piece in chop_cells(word, room) if cells(word) > room else [word]:
                if used + cells(piece.rstrip()) > width:
                    lines.append([Span(" " * hang)])
                    used = hang
                piece = piece if used + cells(piece) <= width else piece.rstrip()
                lines[-1].append(Span(piece, role, link))
                used += cells(piece)
    return lines


def paragraph(text: str, width: int, role: str = "plain") -> list[Line]:
    return [line for part in text.splitlines() for line in wrap([Span(part, role)], width)]


def filled(lines: Sequence[Line], height: int) -> list[Line]:
    return [*lines[:height], *([] for _ in range(height - len(lines)))]


def cut(lines: list[Line], most: int, width: int) -> list[Line]:
    if len(lines) <= most:
        return lines
    return [*lines[: most - 1], clip([*lines[most - 1], Span("…", "muted")], width)]


def heading(title: str, width: int, role: str = "strong") -> Line:
    title = shorten(title, width - 1)
    return [Span(title, role), Span(" " + "─" * (width - cells(title) - 1), "faint")]


def beside(blocks: Sequence[Sequence[Line]], gap: int = 3) -> list[Line]:
    widths = [widest(block) + gap for block in blocks[:-1]]
    return [
        [span for line, width in zip(row, widths, strict=False) for span in fit(line or [], width)]
        + (row[-1] or [])
        for row in zip_longest(*blocks)
    ]


def stack(*blocks: Sequence[Line]) -> list[Line]:
    """The blocks that have lines, with an empty line between them."""
    return [line for block in blocks if block for line in ([], *block)][1:]


def flow(blocks: Sequence[Sequence[Line]], width: int, gap: int = 4) -> list[Line]:
    """Blocks side by side while they fit, and then below."""
    rows: list[list[Sequence[Line]]] = []
    used = 0
    for block in filter(None, blocks):
        size = widest(block)
        if not rows or used + size > width:
            rows.append([])
            used = 0
        rows[-1].append(block)
        used += size + gap
    return stack(*(beside(row, gap) for row in rows))


def table(rows: Sequence[Sequence[Line]], width: int) -> list[Line]:
    """Aligned columns, of which the last wraps and the others take at most two thirds."""
    columns = list(zip(*rows, strict=True))[:-1]
    sizes = [widest(column) for column in columns]
    while sizes and sum(sizes) + 2 * len(sizes) > max(width * 2 // 3, 4 * len(sizes)):
        sizes[sizes.index(max(sizes))] -= 1
    lines: list[Line] = []
    for row in rows:
        start = [s for c, n in zip(row, sizes, strict=False) for s in (*fit(c, n), Span("  "))]
        first, *rest = wrap(row[-1], width - length(start))
        lines += [start + first, *indent(rest, length(start))]
    return lines


def shares(wanted: Sequence[int], room: int) -> list[int]:
    """Equal shares, but no more than is wanted: what one leaves goes to the others."""
    given = [0] * len(wanted)
    for served, at in enumerate(sorted(range(len(wanted)), key=wanted.__getitem__)):
        given[at] = min(wanted[at], max(room, 0) // (len(wanted) - served))
        room -= given[at]
    return given


def bars(heights: Sequence[float], rows: int = 1, ceiling: float = 0) -> list[str]:
    """A bar chart in which nothing but zero has no bar."""
    tallest = max([ceiling, *heights]) or 1
    eighths = [ceil(height / tallest * rows * 8) for height in heights]
    return [
        "".join(_BARS[min(max(eighth - 8 * row, 0), 8)] for eighth in eighths)
        for row in reversed(range(rows))
    ]


def fields(pairs: Iterable[tuple[str, str]], width: int) -> list[Line]:
    return table([([Span(key, "muted")], [Span(value)]) for key, value in pairs], width)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def magnitude(number: float) -> str:
    """A large count in three digits, such as 21.4M."""
    for suffix in ("", "k", "M", "G"):
        if number < 999.5:
            return f"{number:.3g}{suffix}"
        number /= 1000
    return f"{number:.3g}T"


def at_sizes(counted_at: str) -> str:
    """What follows a number of operations, if that depends on sizes."""
    return f" at {counted_at}" if counted_at else ""


def operations_text(number: int, counted_at: str) -> str:
    return f"{magnitude(number)} operation{'s' * (number != 1)}{at_sizes(counted_at)}"
