"""Tensors: heat maps, grids of numbers, statistics and histograms."""

from collections.abc import Sequence
from functools import lru_cache
from math import frexp, isfinite, ldexp, prod
from typing import NamedTuple

from ..trace.values import (
    ABSENT,
    BANDS,
    INFINITE,
    NAN,
    ZERO,
    Comparison,
    Index,
    TensorSummary,
    band_levels,
)
from .text import (
    Line,
    Span,
    bars,
    beside,
    cells,
    clip,
    fields,
    fit,
    length,
    shorten,
    shorten_name,
    spread,
)
from .viewport import GAP, Viewpoint, Viewport

# By level. In the themes a cell is a solid colour; without colour its sign tells the same.
_CELLS = [
    *(Span(sign, f"heat{level}") for level, sign in enumerate("#≡=-,·:░▒▓█")),
    Span("N", "nan"),
    Span("∞", "infinite"),
    Span(" "),
]
_FRAME = 3  # lines around the panels: the wire, the cursor and the scale
_INPUT_LINES = 2
_NARROWEST_INPUT = 44  # columns, for a name and a few numbers
_STATISTICS = 7  # lines
_ROOMY = 28  # lines, from which the statistics are worth their room


class Element(NamedTuple):
    position: Index
    numbers: dict[str, str]  # exact, by the name of each tensor that reaches so far


def viewport_of(comparison: Comparison, point: Viewpoint, width: int, height: int) -> Viewport:
    spare = _FRAME + bool(comparison.note) + _STATISTICS * (height >= _ROOMY)
    spare += len(_inputs(comparison, width, height))
    return Viewport(comparison, point, width, height - spare)


def draw_comparison(
    comparison: Comparison, width: int, height: int, point: Viewpoint | None = None
) -> list[Line]:
    """Before, after and their difference, on one scale. A cell's link is its place in the grid."""
    port = viewport_of(comparison, point or Viewpoint(), width, height)
    name = shorten_name(comparison.wire, max(width - len(comparison.sample) - 2, width * 3 // 4))
    lines = [[Span(name, "strong"), Span(f"  {comparison.sample}", "muted")]]
    lines += _inputs(comparison, width, height)
    lines += [[Span(comparison.note, "rewired")]] * bool(comparison.note)
    if prod(comparison.shape):
        panels = [_panel(comparison, number, port) for number in range(len(comparison.tensors))]
        lines.append(_cursor(comparison, port))
        lines += [line for each in panels for line in each] if port.stacked else beside(panels, GAP)
        lines.append(_legend(comparison, port, width))
    else:
        lines += [[*_title(each), Span("  empty", "muted")] for each in comparison.tensors[:2]]
    if height - len(lines) >= _STATISTICS and prod(comparison.shape) > 1:
        lines += [[], *_statistics(comparison.tensors, width, height - len(lines) - 1)]
    return [clip(line, width) for line in lines]


def element_at(comparison: Comparison, port: Viewport) -> Element | None:
    """The one under the cursor: of a cell's several, the worst."""
    window = comparison.window
    offset = window.crop.offset(*port.cell(*port.cursor))
    if offset is None or window.crop.plane != port.plane or not prod(comparison.shape):
        return None
    index = port.plane.element(window.worst[0][offset], window.worst[1][offset])
    pairs = zip(comparison.tensors, window.numbers, strict=True)
    numbers = {x.name: exact(own[offset], x) for x, own in pairs if x.has(index)}
    return Element(index, numbers)


def exact(number: float, tensor: TensorSummary) -> str:
    """In as few digits as tell it from its neighbours in the tensor's type."""
    if not tensor.bits:
        return str(bool(number) if tensor.fact.startswith("bool") else int(number))
    if not isfinite(number):
        return str(number)
    fraction, exponent = frexp(number)
    # Below a power of two, floats lie twice as close.
    slack = ldexp(0.25 if abs(fraction) == 0.5 else 0.5, exponent - tensor.bits)
    rounded = (float(f"{number:.{digits}g}") for digits in range(1, 17))
    return str(next((each for each in rounded if abs(each - number) < slack), number))


def index_text(index: Index) -> str:
    return f"[{', '.join(map(str, index))}]"


def _inputs(comparison: Comparison, width: int, height: int) -> list[Line]:
    """Each gets an equal share of the room, and more if others leave some."""
    most = _INPUT_LINES if height >= _ROOMY else 1
    lines = [[Span("inputs", "muted")]] if comparison.inputs else []
    for number, (name, brief) in enumerate(comparison.inputs):
        room = (most - len(lines) + 1) * width - length(lines[-1])
        share = min(max(room // (len(comparison.inputs) - number), _NARROWEST_INPUT), width - 6)
        name = shorten_name(name, share // 2)
        entry = [Span(f"  {name} "), Span(shorten(brief, share - cells(name) - 3), "fact")]
        if length(lines[-1] + entry) > width:
            if len(lines) == most:
                return [*lines[:-1], lines[-1] + entry]
            lines.append([Span(" " * len("inputs"))])
        lines[-1] += entry
    return lines


def _cursor(comparison: Comparison, port: Viewport) -> Line:
    element = element_at(comparison, port)
    if element is None:
        return [Span(index_text(port.position), "accent")]
    line = [Span(index_text(element.position), "accent")]
    for tensor in comparison.tensors:
        name = "Δ" if tensor.name == "difference" else tensor.name
        line += [
            Span(f"  {name} ", "muted"),
            Span(element.numbers.get(tensor.name, "none"), "strong"),
        ]
    return line


def _title(tensor: TensorSummary) -> Line:
    odd = [
        Span(f" {name}", "broken") for name, _ in tensor.statistics if name in ("NaN", "infinite")
    ]
    fact = tensor.fact
    if tensor.name == "difference" and not odd:
        largest = max(-tensor.low, tensor.high)
        fact = f"≤ {largest:.3g}  {fact}" if largest else f"none  {fact}"
    return [Span(tensor.name, "strong"), *odd, Span(f" {fact}", "fact")]


def _panel(comparison: Comparison, number: int, port: Viewport) -> list[Line]:
    lines = [fit(_title(comparison.tensors[number]), port.panel_width), _ruler(port)]
    strides = port.plane.strides
    for row in port.rows:
        label = port.cell(row, 0)[1] * strides[1] if port.wrapped else row * strides[0]
        role = "accent" if row == port.cursor[0] else "muted"
        text = "" if port.plane.axes == (None, None) else f"{label} "
        drawn = _row(comparison, number, port, row)
        lines.append([Span(text.rjust(port.margin), role), *drawn])
        lines += [[Span(" " * port.margin), *drawn]] * (port.cell_height - 1)
    return lines


def _ruler(port: Viewport) -> Line:
    """The first element of every few columns."""
    if port.plane.axes[1] is None:
        return []
    stride, pitch, columns = port.plane.strides[1], port.pitch, port.columns
    sign = "+" * (port.wrapped and port.grid[0] > 1)
    widest = len(f"{sign}{columns[-1] * stride} ")
    every = next(each for each in (1, 2, 5, 10, 20) if each * pitch >= widest)
    text = ""
    for place, column in enumerate(columns):
        label = f"{sign}{column * stride}".rjust(pitch * port.numbers)
        if column % every == 0 and port.margin + place * pitch + len(label) <= port.panel_width:
            text = text.ljust(place * pitch) + label
    return [Span(" " * port.margin + text, "muted")]


def _row(comparison: Comparison, number: int, port: Viewport, row: int) -> Line:
    window, (own, columns) = comparison.window, port.cells_in(row)
    start = window.crop.offset(own, columns.start)
    if start is None or window.crop.plane != port.plane:
        return []
    stop = start + min(len(columns), window.crop.columns.stop - columns.start)
    levels = window.levels[number][start:stop]
    first = row * port.grid[1] + port.columns.start
    if port.numbers:
        whole = not comparison.tensors[number].bits
        pairs = enumerate(zip(levels, window.numbers[number][start:stop], strict=True), first)
        line = [
            _number(None if level == ABSENT else value, whole, port.pitch, item)
            for item, (level, value) in pairs
        ]
    else:
        line = list(_heat(levels, port.pitch, first))
    place = port.cursor[1] - port.columns.start
    if row == port.cursor[0] and place < len(line):
        text, _, link = line[place]
        marked = Span(f"[{text[2:]}]", "marker", link)
        line[place] = Span(text, "strong cursor", link) if port.numbers else marked
    return line


def _number(value: float | None, whole: bool, pitch: int, item: int) -> Span:
    if value is None:
        return Span(" " * pitch, "plain", ("item", item))
    role = "fact" if value < 0 else "rewired" if value else "muted"
    text = str(int(value)) if whole else f"{value:.4g}"
    return Span(text.rjust(pitch), role if isfinite(value) else "broken", ("item", item))


@lru_cache(maxsize=512)
def _heat(levels: bytes, pitch: int, first: int) -> tuple[Span, ...]:
    return tuple(
        Span(_CELLS[level].text * pitch, _CELLS[level].role, ("item", item))
        for item, level in enumerate(levels, first)
    )


def _legend(comparison: Comparison, port: Viewport, width: int) -> Line:
    names = [
        f"{arrow}i{axis}"
        for arrow, axis in zip("↓→", port.plane.axes, strict=True)
        if axis is not None
    ]
    if port.zoom:
        names.append("worst of {}×{}".format(*port.plane.strides))
    axes = [Span(" ".join(names), "muted")]
    if port.numbers:
        return axes
    scales = (_scale(comparison, every) for every in (1, 2, 3))
    room = width - length(axes) - 2
    return spread(
        next((x for x in scales if length(x) <= room), _scale(comparison, BANDS)), axes, width
    )


def _scale(comparison: Comparison, every: int) -> Line:
    """The colours, with the numbers at which every few of their bands end."""
    tensors, edges = comparison.tensors, comparison.scale

    def swatch(level: int) -> Span:
        return _CELLS[level]._replace(text=_CELLS[level].text * 2)

    def half(sign: int, reach: float) -> Line:
        line: Line = []
        levels = band_levels(len(edges))
        for band, (start, edge) in enumerate(zip((0, *edges), edges, strict=False)):
            if start < reach:
                told = edge >= reach or (band + 1) % every == 0
                label = f" {sign * min(edge, reach):.3g} " * told
                line += [swatch(ZERO + sign * levels[band]), Span(label, "muted")]
        return line

    below = half(-1, -min(each.low for each in tensors))
    above = half(1, max(each.high for each in tensors))
    line = [*reversed(below), Span(" "), swatch(ZERO), Span(" 0 ", "muted"), *above]
    for level, name in (NAN, "NaN"), (INFINITE, "infinite"):
        if any(name in dict(each.statistics) for each in tensors):
            line += [Span(" "), swatch(level), Span(f" {name[:3]} ", "muted")]
    return line


def _statistics(tensors: Sequence[TensorSummary], width: int, height: int) -> list[Line]:
    room = (width + GAP) // len(tensors) - GAP
    tall = min(max(height - 1 - max(len(each.statistics) for each in tensors), 1), 3)
    blocks: list[list[Line]] = []
    for tensor in tensors:
        rows = fields(tensor.statistics, 2 * width)
        histogram = bars(tensor.histogram, tall) if tensor.histogram else []
        block = [[Span(tensor.name, "strong")], *([Span(row, "fact")] for row in histogram), *rows]
        blocks.append([fit(line, room) for line in block[:height]])
    return beside(blocks, GAP)
