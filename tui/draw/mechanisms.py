"""Each mechanism's picture: a region's grid, a slice's cone or ruler, a collapse, an expansion."""

from collections.abc import Sequence
from string import ascii_uppercase

from ..trace.records import (
    AxisCut,
    CollapsePicture,
    ConePicture,
    ExpansionPicture,
    Grid,
    Picture,
    RangesPicture,
    RegionPicture,
    RulerPicture,
    TallyPicture,
)
from .ranges import draw_ranges
from .text import (
    Line,
    Span,
    beside,
    cells,
    clip,
    fit,
    paragraph,
    shorten,
    shorten_name,
    stack,
    table,
    widest,
    wrap,
)

MOST_LISTED = 12
_MOST_CONES = 3


def draw_picture(picture: Picture, width: int) -> list[Line]:
    match picture:
        case RegionPicture():
            return _region(picture, width)
        case ConePicture():
            return _cones(picture, width)
        case RulerPicture():
            return _ruler(picture, width)
        case CollapsePicture():
            return _collapse(picture, width)
        case ExpansionPicture():
            return _expansion(picture, width)
        case TallyPicture():
            return _tally(picture, width)
        case RangesPicture():
            return draw_ranges(picture, width)


def _listed(lines: Sequence[Line]) -> list[Line]:
    if len(lines) <= MOST_LISTED:
        return list(lines)
    return [*lines[: MOST_LISTED - 1], [Span(f"… {len(lines) - MOST_LISTED + 1} more", "muted")]]


def _region(region: RegionPicture, width: int) -> list[Line]:
    """Beside the grid stands as much as there is room for; the rest is below it."""
    grid = draw_grid(region.grid) if region.grid else []
    room = width - widest(grid) - 3
    if grid and room >= 36:
        return beside([grid, stack(_extent(region, room), _reasons(region, room))])
    if grid and room >= max(cells(region.formula) + 2, 16):
        return stack(beside([grid, _extent(region, room)]), _reasons(region, width))
    return stack(grid, _extent(region, width), _reasons(region, width))


def _extent(region: RegionPicture, width: int) -> list[Line]:
    name = Span(shorten_name(region.wire, width), "strong")
    formula = f"◣ {region.formula}" if region.formula else "no region: any position may matter"
    lines = wrap([name, Span(f" {region.fact}", "fact")], width)
    lines += wrap([Span(formula, "region")], width, 2)
    if region.grid:
        filled = round(region.grid.share * 12)
        bar = [Span("━" * filled, "region"), Span("─" * (12 - filled) + " ", "faint")]
        share = Span(f"{region.grid.share:.0%} demanded")
        lines += [[*bar, share]] if width > 26 else [bar, [share]]
        if sizes := ", ".join(f"{name} = {size}" for name, size in region.grid.sizes):
            lines += paragraph(f"drawn for {sizes}", width, "muted")
    return lines + paragraph(region.note, width, "muted")


def _reasons(region: RegionPicture, width: int) -> list[Line]:
    """The demand on its way up: from the nodes that ask, to this one, to those that stop it."""

    def row(sign: Span, node: str, *text: Span) -> tuple[Line, Line]:
        return [sign, Span(shorten_name(node, 24))], list(text)

    stop, blame, up = Span("⊘ ", "rewired"), Span("├◂ ", "rewired"), Span("▲ ", "region")
    rows: list[tuple[Line, Line]] = []
    for node, readers in region.stops:
        rows.append(row(stop, node, Span("stops it", "rewired")))
        rows += [row(blame, who, Span(what, "rewired")) for who, what in readers]
    if region.producer:
        here = Span("◣ ", "region") if region.formula else stop
        rows.append(row(here, region.producer, Span("this wire", "muted")))
    last = region.formula
    for who, what in (*region.demands, *region.below):
        same = what == last and len(region.demands) == 1
        rows.append(
            row(up, who, Span("asks ", "muted"), Span("the same" if same else what, "region"))
        )
        last = what
    is_drawn = any(stop.readers for stop in region.stops)
    why = Span("Stops here: " if region.formula else "Because ", "rewired")
    return stack(
        _listed(table(rows, width)) if rows else [],
        wrap([why, Span(region.stop)], width) if region.stop and not is_drawn else [],
    )


def draw_grid(grid: Grid) -> list[Line]:
    down, across = grid.axes
    rows, columns = len(grid.cells), len(grid.cells[0]) if grid.cells else 0
    if not columns:
        return []
    height = 1 if down is None else grid.shape[down]
    margin = max(len(str(height)), 2) + 1
    lines: list[Line] = []
    if across is not None:
        last = str(grid.shape[across] - 1)
        scale = "0".ljust(2 * columns - 1 - len(last)) + last if columns > 1 else "0"
        lines.append([Span(" " * margin + scale, "muted"), Span(f" i{across}", "accent")])
    for index, row in enumerate(grid.cells):
        label = "" if down is None else str(index * height // rows)
        marks = [
            Span("· ", "faint") if not share else Span("■ " if share == 1 else "□ ", "region")
            for share in row
        ]
        lines.append([Span(label.rjust(margin - 1) + " ", "muted"), *marks])
    partly = any(0 < share < 1 for row in grid.cells for share in row)
    legend = Span("■ demanded" + "  □ in part" * partly, "muted")
    lines.append(
        [Span(("" if down is None else f"i{down}").rjust(margin - 1) + " ", "accent"), legend]
    )
    return lines


def _cones(cone: ConePicture, width: int) -> list[Line]:
    """Operands that are cut alike share a cone."""
    alike: dict[AxisCut, list[str]] = {}
    for cut in cone.operands:
        alike.setdefault(cut._replace(wire=""), []).append(cut.wire)
    cuts = [cut._replace(wire=", ".join(names)) for cut, names in alike.items()]
    more = [[Span(f"… {len(cuts) - _MOST_CONES} more", "muted")]] * (len(cuts) > _MOST_CONES)
    return stack(*(_cone(cut, cone, width) for cut in cuts[:_MOST_CONES]), more)


def _cone(operand: AxisCut, cone: ConePicture, width: int) -> list[Line]:
    """Two rulers on one scale, with a mark for each position if there is room."""
    cuts = operand, cone.result
    margin = min(max(cells(cone.op), *(cells(cut.wire) for cut in cuts)), width // 5) + 2
    room = max(width - margin - max(cells(cut.text) for cut in cuts) - 1, width // 3)
    longest = max(operand.length, cone.result.length, 1)
    marks = max(min(longest, room // 2), 1)

    def taken(cut: AxisCut) -> range:
        start, end = (min(max(bound, 0), longest) for bound in (cut.start, cut.end))
        return range(start * marks // longest, -(-end * marks // longest) * (start < end))

    def ruler(cut: AxisCut) -> Line:
        count = -(-cut.length * marks // longest)
        drawn = [
            Span("■ ", "added") if at in taken(cut) else Span("· ", "faint") for at in range(count)
        ]
        name = fit([Span(shorten_name(cut.wire, margin - 2))], margin)
        return clip([*name, *fit(drawn, 2 * marks + 1), Span(cut.text, "fact")], width)

    top, bottom = taken(operand), taken(cone.result)
    between: list[Line] = []
    if top and bottom:
        edges = [(2 * top[end], 2 * bottom[end]) for end in (0, -1)]
        signs = ["│" if above == below else "╲" if above < below else "╱" for above, below in edges]
        shares = (1 / 2,) if top == bottom else (1 / 4, 3 / 4)
        for label, share in zip((cone.op, ""), shares, strict=False):
            left, right = (round(above + share * (below - above)) for above, below in edges)
            span = signs[0] + ("░" * (right - left - 1) + signs[1]) * (right > left)
            name = fit([Span(shorten(label, margin - 2), "muted")], margin + left)
            between.append(clip([*name, Span(span, "accent")], width))
    return [ruler(operand), *between, ruler(cone.result)]


def _ruler(ruler: RulerPicture, width: int) -> list[Line]:
    pieces = len(ruler.boundaries) - 1
    margin = min(max([8, *(cells(taker.name) for taker in ruler.takers)]), width // 4) + 2
    last = shorten(ruler.boundaries[-1], 12)
    pitch = max(min((width - margin - cells(last)) // max(pieces, 1), 14), 2)
    taken = {piece for taker in ruler.takers for piece in range(taker.start, taker.end)}
    letters = {p: ascii_uppercase[n % 26] for n, p in enumerate(sorted(taken))}

    def row(label: str, role: str, spans: Line) -> Line:
        return clip([*fit([Span(shorten_name(label, margin - 2), role)], margin), *spans], width)

    marks = [s for b in ruler.boundaries[:-1] for s in fit([Span(shorten(b, pitch - 1))], pitch)]
    scale = "├" + "┼".join(["─" * (pitch - 1)] * pieces) + "┤"
    names: Line = [Span("│", "wire")]
    for piece in range(pieces):
        text = shorten(letters.get(piece, "unused"), pitch - 1).center(pitch - 1)
        names += [Span(text, "added" if piece in taken else "muted"), Span("│", "wire")]
    takers: list[Line] = []
    for name, start, end in ruler.takers:
        used = "+".join(letters[piece] for piece in range(start, end))
        size = (end - start) * pitch - 1
        bar = shorten(f" {used} ", size).center(size, "━") if used else "empty"
        takers.append(row(name, "plain", [Span(" " * (start * pitch + 1)), Span(bar, "accent")]))
    return [
        clip([Span(f"axis {ruler.axis} of ", "muted"), Span(ruler.wire, "strong")], width),
        row("", "muted", [*marks, Span(last)]),
        row("", "muted", [Span(scale, "wire")]),
        row("pieces", "muted", names),
        *_listed(takers),
    ]


def _brace(count: int, glyphs: str) -> list[Line]:
    """A bracket over `count` rows, from the glyphs for: the only row, the first, others, last."""
    only, first, middle, last = glyphs.split(",")
    rows = [only] if count == 1 else [first, *[middle] * (count - 2), last]
    return [[Span(row, "wire")] for row in rows]


def _collapse(collapse: CollapsePicture, width: int) -> list[Line]:
    room = max((width - 22) // 3, 8)
    merged = _listed(
        [
            [Span("  " + shorten_name(collapse.survivor, room))],
            *([Span("− " + shorten_name(name, room), "removed")] for name in collapse.merged),
        ]
    )
    moved = _listed([[Span("~ " + shorten_name(name, room), "rewired")] for name in collapse.moved])
    columns = [
        [[Span("  equal nodes", "muted")], *merged],
        [[], *_brace(len(merged), "───▶,─┬─▶,─┤,─╯")],
        [[Span("survivor", "muted")], [Span(shorten_name(collapse.survivor, room), "strong")]],
    ]
    if moved:
        columns.append([[], *_brace(len(moved), "───▶,─┬─▶, ├─▶, ╰─▶")])
        columns.append([[Span("moved to it", "muted")], *moved])
    top = clip([Span("each is ", "muted"), Span(collapse.op, "strong")], width)
    return stack([top], [clip(line, width) for line in beside(columns, 1)])


def _expansion(expansion: ExpansionPicture, width: int) -> list[Line]:
    def facts(texts: Sequence[str]) -> Line:
        return [Span("  ".join(texts[:MOST_LISTED]) or "nothing", "fact")]

    room = min(max((cells(op) for op, _ in expansion.nodes), default=0), width // 2) + 2
    nodes = [
        clip([Span("+ ", "added"), *fit([Span(op)], room), Span(fact, "fact")], width)
        for op, fact in expansion.nodes
    ]
    rows = [
        ([Span("takes", "muted")], facts(expansion.inputs)),
        ([Span("its rules give", "muted")], facts(expansion.outputs)),
    ]
    return stack(
        [clip([Span("− ", "removed"), Span(expansion.op, "strong")], width), *table(rows, width)],
        [[Span("It became", "muted")], *_listed(nodes or [[Span("its own input")]])],
    )


def _tally(tally: TallyPicture, width: int) -> list[Line]:
    rows = [
        (
            [Span(f"{times:>5} ×", "muted")],
            [Span(old, "removed")],
            [Span("→ ", "wire"), Span(new, "added")],
        )
        for old, new, times in tally.rows
        if old != new
    ]
    lines = table(rows, width) if rows else []
    if same := [row for row in tally.rows if row[0] == row[1]]:
        total = Span(f"{sum(times for *_, times in same):>5} ×  same name: ", "muted")
        lines += wrap([total, Span(", ".join(old for old, *_ in same))], width, 9)
    return lines
