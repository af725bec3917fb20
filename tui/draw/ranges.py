"""A wire's values against the range that its narrow type holds."""

from math import ceil, floor

from ..trace.records import RangeRecord, RangesPicture
from .text import Line, Span, bars, cells, flow, merged, shorten_name, wrap

_FEWEST_ROWS, _MOST_ROWS = 3, 12  # of bars
_CAPTION_ROWS = 6
_NARROWEST, _WIDEST = 44, 72  # columns of one histogram
_MARGIN = 0.04  # of the axis, beyond each limit
_MOST = 6  # histograms; a group of nodes may have many results


def draw_ranges(picture: RangesPicture, width: int, height: int = 0) -> list[Line]:
    shown = picture.ranges[:_MOST]
    abreast = max(min(len(shown), (width + 4) // (_NARROWEST + 4)), 1)
    room = min((width + 4) // abreast - 4, _WIDEST)
    rows = height // max(ceil(len(shown) / abreast), 1) - _CAPTION_ROWS
    rows = min(max(rows, _FEWEST_ROWS), _MOST_ROWS)
    rest = len(picture.ranges) - len(shown)
    more = [[Span(f"… {rest} more", "muted")]] if rest else []
    return flow([_range(each, room, rows) for each in shown], width) + more


def _range(found: RangeRecord, width: int, rows: int) -> list[Line]:
    title = [Span(f"{found.role} ", "strong")]
    title.append(Span(shorten_name(found.wire, width - cells(found.role) - 1)))
    told = [Span(found.reach)]
    for text, role in (found.beyond, "broken"), (found.flushed, "rewired"):
        told += [Span(" · ", "muted"), Span(text, role)] if text else []
    if not (found.beyond or found.flushed):
        told.append(Span(" · all of it fits", "muted"))
    holds = wrap([Span(found.holds, "fact")], width)
    return [title, *holds, *_histogram(found, width, rows), *wrap(told, width)]


def _histogram(found: RangeRecord, width: int, rows: int) -> list[Line]:
    """The limits stand in columns of their own, so that each bar is on one side of them.

    A bar's height is the root of its count, which keeps a few outliers in sight.
    """
    (first, last), (low, high) = found.span, found.limits
    start, end = (min(first, low), max(last, high)) if found.counts else (low, high)
    margin = (end - start) * _MARGIN or 1
    start, scale = start - margin, (width - 2) / (end - start + 2 * margin)
    left, right = floor((low - start) * scale), ceil((high - start) * scale)
    right = min(max(right, left + 1), width - 3)
    heights, size = [0.0] * (width - 2), (last - first) / max(len(found.counts), 1)
    for at, count in enumerate(found.counts):
        a, b = first + at * size, first + (at + 1) * size
        least, most = (0, left - 1) if b <= low else (left, right - 1)
        if (a + b) / 2 >= high:
            least, most = right, width - 3
        ends = (min(max(floor((x - start) * scale), least), most) for x in (a, b - size / 64))
        columns = range(next(ends), next(ends) + 1)
        for column in columns:
            heights[column] = max(heights[column], count**0.5)
    under = "rewired" if found.is_logarithmic else "broken"
    lines: list[Line] = [
        [
            Span(row[:left], under),
            Span("┊", "muted"),
            Span(row[left:right], "lossy"),
            Span("┊", "muted"),
            Span(row[right:], "broken"),
        ]
        for row in bars(heights, rows)
    ]
    return [*lines, _axis(found, left, right + 1, width)]


def _axis(found: RangeRecord, left: int, right: int, width: int) -> Line:
    """Each limit's number stands beside its tick, on whichever side has room."""
    axis = [Span("─", "faint")] * width

    def write(text: str, places: tuple[int, ...]) -> None:
        for at in places:
            if at >= 0 and axis[at : at + len(text)] == [Span("─", "faint")] * len(text):
                axis[at : at + len(text)] = [Span(each, "muted") for each in text]
                return

    axis[left] = axis[right] = Span("┴", "muted")
    low, high = (f" {label} " for label in found.labels)
    write(high, (right - len(high), right + 1))
    write(low, (left + 1, left - len(low)))
    if found.is_logarithmic:
        write(scale := " magnitude, log ", ((left + right - len(scale)) // 2,))
    return merged(axis)
