"""Tensors: statistics, histograms and heat maps."""

from collections.abc import Sequence
from math import ceil, isfinite, isnan

from ..trace.records import Comparison, Values
from .text import Line, Span, fields, fit, flow, paragraph, spread, stack

_BARS = " ▁▂▃▄▅▆▇█"
_NUMBER = 12  # columns for a shade and a value, which a narrow tensor has room for
_SHADES = "·░▒▓█"


def bars(heights: Sequence[float], rows: int = 1, ceiling: float = 0) -> list[str]:
    """A bar chart in which nothing but zero has no bar."""
    tallest = max([ceiling, *heights]) or 1
    eighths = [ceil(height / tallest * rows * 8) for height in heights]
    return [
        "".join(_BARS[min(max(eighth - 8 * row, 0), 8)] for eighth in eighths)
        for row in reversed(range(rows))
    ]


def draw_comparison(comparison: Comparison, width: int) -> list[Line]:
    """Before, after and their difference, side by side. The first two share one scale."""
    sides = [side for side in (comparison.before, comparison.after) if side]
    scale = _range(sides)
    panels = [(side, scale, "fact") for side in sides]
    if error := comparison.error:
        panels.append((error, (0.0, _range([error])[1]), "rewired"))
    room = max(min((width + 2) // len(panels) - 3, 36), 16)
    blocks = [_panel(values, scale, role, room) for values, scale, role in panels]
    about = paragraph(" · ".join(filter(None, comparison[:2])), width, "muted")
    return [*about, *flow(blocks, width, gap=2)]


def _range(tensors: Sequence[Values]) -> tuple[float, float]:
    shown = [v for tensor in tensors for row in tensor.cells for v in row if isfinite(v)]
    return min(shown, default=0.0), max(shown, default=0.0)


def _panel(values: Values, scale: tuple[float, float], role: str, width: int) -> list[Line]:
    low, high = scale
    across = max(map(len, values.cells), default=0)
    pitch = next(each for each in (_NUMBER, 2, 1) if across * each <= width + 1 or each == 1)
    heat = [[_cell(value, low, high, role, pitch) for value in row] for row in values.cells]
    legend = [Span(f"{low:.3g} ", "muted"), Span(_SHADES, role), Span(f" {high:.3g}", "muted")]
    ends = [Span(f"{values.low:.3g}", "muted")], [Span(f"{values.high:.3g}", "muted")]
    histogram = [[Span(row, role)] for row in bars(values.histogram, 2)]
    histogram.append(spread(*ends, len(values.histogram)))
    lines = stack(
        [[Span(values.title, "strong")], *heat, legend if heat and high > low else []],
        [*(histogram if values.histogram else []), *fields(values.statistics, width)],
    )
    return [fit(line, width + 1) for line in lines]


def _cell(value: float, low: float, high: float, role: str, pitch: int) -> Span:
    if isfinite(value):
        share = (value / 2 - low / 2) / (high / 2 - low / 2) if high / 2 > low / 2 else 0.0
        level = round(share * 4) if low else ceil(share * 4)  # from zero, only zero has no shade
        shade = Span(_SHADES[level], role if level else "muted")
    else:
        level, shade = 0, Span("N" if isnan(value) else "∞", "broken")
    text = f"{shade.text} {value:.4g}" if pitch == _NUMBER else shade.text * (pitch if level else 1)
    return shade._replace(text=text.ljust(pitch))
