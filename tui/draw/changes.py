"""What a span of steps changed, net: totals, op counts, passes, rewrites and findings."""

from collections.abc import Callable, Sequence
from math import ceil
from typing import NamedTuple

from ..trace.blocks import Blocks, Marks
from ..trace.difference import NetChange
from ..trace.grouping import Block
from ..trace.history import History
from .block_names import block_name
from .labels import VERDICT_SIGNS, badge
from .names import TellingNames
from .overview import signs, times
from .rewrites import draw_fates, draw_rewrite
from .tally import FAULTS, grounds_within, tally_text
from .text import (
    Line,
    Span,
    at_sizes,
    cells,
    clip,
    count,
    filled,
    fit,
    heading,
    length,
    linked,
    magnitude,
    on,
    shares,
    shorten,
    spread,
    wrap,
)

_ROOMY = 24  # rows, from which sections stand apart
_TWO_COLUMNS = 70
_WIDE = 110  # columns, from which the op counts get a column to themselves
_GAP = 3
_MOST_PARTS = 16  # of a block; a longer list would crowd out the other blocks


class Section(NamedTuple):
    """A list, of which only the rows in sight are drawn."""

    title: str
    size: int
    rows: Callable[[slice, int], list[Line]]  # which ones, and how wide
    legend: Callable[[int], str] | str = ""


class Changes:
    """The lists of a span. Their rows are numbered through, in the order of `sections`."""

    def __init__(self, history: History, net: NetChange) -> None:
        self.net, self._steps = net, history.steps
        self.grounds = grounds_within(history, net.start, net.end)
        faulty = (
            (FAULTS.index(verdict), number)
            for verdict, _, numbers in history.judged_within(net.start, net.end)
            if verdict in FAULTS
            for number in numbers
        )
        self.findings = [number for _, number in sorted(faulty)]
        self.passes = net.passes
        self.sections = [
            Section("Findings", len(self.findings), self._findings),
            Section("Passes", len(self.passes), self._passes, _pass_legend),
            Section("Rewrites", len(net.rewrites), self._rewrites),
            Section("Ops", len(net.ops), self._ops),
        ]

    def first_row(self, at: int) -> int:
        return sum(section.size for section in self.sections[:at])

    def next_list(self, row: int, direction: int) -> int:
        """The nearest row in that direction at which a list starts."""
        firsts = [self.first_row(at) for at, section in enumerate(self.sections) if section.size]
        return next((each for each in firsts[::direction] if (each - row) * direction > 0), row)

    def locate(self, row: int) -> tuple[str, int]:
        """The title of a row's section, and its place there."""
        for section in self.sections:
            if row < section.size:
                return section.title, row
            row -= section.size
        return "", 0

    def _findings(self, shown: slice, width: int) -> list[Line]:
        steps = {number: self._steps[number - 1] for number in self.findings[shown]}
        names = TellingNames(step.subject for step in steps.values())
        return [
            [
                Span(f"{VERDICT_SIGNS[verdict]} step {number} {verdict}", verdict),
                Span(f"  {step.rule} {names(step.subject, width // 3)}"),
                Span(f"  {step.explanation}", "muted"),
            ]
            for number, step in steps.items()
            for verdict in [step.finding.verdict]
        ]

    def _passes(self, shown: slice, width: int) -> list[Line]:
        lines: list[Line] = []
        for name, net in self.passes[shown]:
            figures = [Span(f"{net.end - net.start:>6,}", "muted")]
            for (label, spell), old, new in zip(
                _pass_figures(width), net.before.figures, net.after.figures, strict=False
            ):
                figures.append(_signed(old, new, spell, max(len(label) + 1, 7)))
            lines.append(spread([Span(name)], figures, width))
        return lines

    def _rewrites(self, shown: slice, width: int) -> list[Line]:
        rows = self.net.rewrites[shown]
        titles = [
            [Span(shorten(each.rule, width // 3)), Span(f" ×{each.times:,}", "muted")]
            for each in rows
        ]
        column = max(map(length, titles), default=0) + 2
        return [
            [*fit(title, column), *draw_rewrite(each, width - column)]
            for title, each in zip(titles, rows, strict=True)
        ]

    def _ops(self, shown: slice, width: int) -> list[Line]:
        ops, constants = self.net.ops, self.net.ledger.constant_ops
        digits = len(f"{max(max(row[1:]) for row in ops):,}")
        most = max((max(old, new) for op, old, new in ops if op not in constants), default=1)
        column = min(max(cells(op) for op, *_ in ops), max(width - 2 * digits - 11, 8))
        room = width - column - 2 * digits - 5
        return [
            [
                *fit([Span(op, "muted" if old == new else "plain")], column),
                Span(f" {old:>{digits},} → ", "muted"),
                Span(f"{new:<{digits},} ", _trend(old, new)),
                *([] if op in constants else _bar(old, new, most, room)),
            ]
            for op, old, new in ops[shown]
        ]


def _trend(old: int, new: int) -> str:
    return "muted" if old == new else "added" if new > old else "removed"


def _signed(old: int, new: int, spell: Callable[[int], str], width: int = 0) -> Span:
    text = "·" if old == new else f"{'+' if new > old else '−'}{spell(abs(new - old))}"
    return Span(text.rjust(width), _trend(old, new))


def _bar(old: int, new: int, most: int, width: int) -> Line:
    """What stays, and then what went or came: a cell at least, however little that is."""
    kept = min(ceil(min(old, new) / most * width), width - (old != new))
    moved = max(ceil(max(old, new) / most * width) - kept, old != new)
    return [Span("■" * kept, "wire"), Span(("+" if new > old else "−") * moved, _trend(old, new))]


def _bytes(number: int) -> str:
    return f"{magnitude(number)}B"


_FIGURES: list[tuple[str, Callable[[int], str]]] = [  # as in `Totals.figures`
    ("nodes", "{:,}".format),
    ("operations", magnitude),
    ("weights", _bytes),
]


def _pass_figures(width: int) -> list[tuple[str, Callable[[int], str]]]:
    return _FIGURES if width >= 56 else _FIGURES[:1]


def _pass_legend(width: int) -> str:
    return " steps" + "".join(f" {label:>6}" for label, _ in _pass_figures(width))


def _figure(label: str, spell: Callable[[int], str], old: int, new: int) -> Line:
    figure = [Span(f"{label} ", "muted"), Span(spell(old), "strong")]
    if old == new:
        return figure
    if spell(old) != spell(new):
        figure += [Span(" → ", "muted"), Span(spell(new), "strong")]
    share = round(100 * (new - old) / old) if old else 0
    change = _signed(0, share, "{}%".format) if share else _signed(old, new, spell)
    return [*figure, Span(" "), change]


def draw_totals(net: NetChange, width: int, shown: slice = slice(None)) -> list[Line]:
    """The `shown` ones of nodes, operations and weights, in as few lines as hold them."""
    sides = zip(_FIGURES, net.before.figures, net.after.figures, strict=True)
    figures = [_figure(*kind, old, new) for kind, old, new in sides]
    figures[1].append(Span(at_sizes(net.ledger.counted_at), "muted"))
    excess = sum(length(figure) + _GAP for figure in figures[shown]) - _GAP - width
    if 0 < excess <= len("operations") - len("ops"):
        figures[1][0] = Span("ops ", "muted")
    lines: list[Line] = []
    for figure in figures[shown]:
        if lines and length(lines[-1] + figure) + _GAP <= width:
            lines[-1] += [Span(" " * _GAP), *figure]
        else:
            lines.append(clip(figure, width))
    return lines


def where_in(blocks: Blocks, marks: Marks, net: NetChange) -> Section:
    """The model's blocks that have marks, each with its marked parts if there is room."""
    graph = blocks.history.after(net.start)

    def marked(block: Block) -> list[Block]:
        return [part for part in block.parts if part.node is None and marks.get(part)]

    tops = [(0, top) for top in marked(blocks.root)]
    listed: list[tuple[int, Block]] = []
    for _, top in tops:
        parts = marked(top) if 1 < len(top.parts) <= _MOST_PARTS else []
        listed += [(0, top), *((1, part) for part in parts if part.name and len(parts) > 1)]

    def rows(shown: slice, width: int) -> list[Line]:
        return [
            spread(
                [Span("  " * depth + block_name(blocks, block, graph) + times(block))],
                signs(marks.get(block)),
                width,
            )
            for depth, block in (listed if len(listed) <= shown.stop else tops)[shown]
        ]

    return Section("Where", len(listed), rows, " + added − removed ~ changed")


def draw_brief(net: NetChange, width: int) -> list[Line]:
    """Two lines: operations and weights, and the ops whose counts changed most."""
    moved = [
        [
            Span(f"{op} ", "muted"),
            Span(f"{old:,} → "),
            Span(f"{new:,}", _trend(old, new)),
            Span("  "),
        ]
        for op, old, new in net.ops
        if old != new
    ]
    line: Line = []
    for shown, entry in enumerate(moved):
        rest = Span(f"and {len(moved) - shown} more", "muted")
        if length(line + entry) + (shown + 1 < len(moved)) * len(rest.text) > width:
            line.append(rest)
            break
        line += entry
    return [*draw_totals(net, width, slice(1, None)), *filter(None, [line])]


def draw_changes(
    changes: Changes,
    title: str,
    verdict: str,
    width: int,
    height: int | None = None,
    selected: int | None = None,
    where: Section | None = None,
) -> list[Line]:
    """Within `height`, each list scrolls to its selected row. Without one, all rows are drawn."""
    net = changes.net
    gap: list[Line] = [[]] * (height is None or height >= _ROOMY)
    state = [Span("  "), badge(verdict)] if verdict else []
    tally = tally_text(changes.grounds, width - cells(title) - length(state) - 2)
    top = [
        clip([Span(title, "accent"), Span(f"  {tally}", "muted")], width - length(state)) + state
    ]
    top += draw_totals(net, width)
    told = draw_fates(net, width, height and max(height // 5, 1))
    if gap and (lowered := net.after.lowered - net.before.lowered):
        text = f"Counted as unchanged: {count(lowered, 'node')} only lowered to a core op."
        told += wrap([Span(text, "muted")], width)
    top += (gap + told) * bool(told)
    findings, passes, rewrites, ops = changes.sections
    firsts = {each.title: changes.first_row(at) for at, each in enumerate(changes.sections)}

    def drawn(sections: Sequence[Section | None], width: int, room: int | None) -> list[Line]:
        listed = [section for section in sections if section and section.size]
        sizes = [section.size + 1 + len(gap) for section in listed]
        return [
            line
            for section, size in zip(
                listed, sizes if room is None else shares(sizes, room), strict=True
            )
            for line in gap
            + _section(section, width, size - len(gap), firsts.get(section.title), selected)
        ]

    def left(lines: list[Line]) -> int | None:
        return height and height - len(lines)

    top += drawn([findings], width, height and max(height // 4, 2))
    if width < _TWO_COLUMNS:
        return top + drawn([passes, rewrites, ops], width, left(top))
    if width >= _WIDE:
        first = width * 5 // 8
        columns: tuple[list[Section | None], ...] = [passes, rewrites], [ops]
        columns[ops.size < passes.size + rewrites.size].append(where)
        room = left(top)
    else:
        first = (width - _GAP) // 2
        columns = [passes], [ops]
        wanted = [max(passes.size, ops.size), rewrites.size]
        room = left(top)
        room = room and shares([size + 1 + len(gap) for size in wanted], room)[0]
    one, other = drawn(columns[0], first, room), drawn(columns[1], width - first - _GAP, room)
    rows = max(len(one), len(other))
    pairs = zip(filled(one, rows), filled(other, rows), strict=True)
    top += [[*fit(a, first + _GAP), *b] for a, b in pairs]
    return (
        top if width >= _WIDE else top + drawn([rewrites, where if gap else None], width, left(top))
    )


def _section(
    section: Section, width: int, height: int, first: int | None, selected: int | None
) -> list[Line]:
    """`first` is the number of its first row, if rows can be selected."""
    room = max(height - 1, 1)
    at = -1 if first is None or selected is None else selected - first
    top = max(at - room + 1, 0) if at < section.size else 0
    rows = section.rows(slice(top, top + room), width - 1)
    start = "" if first is None else f"{top + 1}–"
    part = f" {start}{top + len(rows)} of {section.size:,}" * (len(rows) < section.size)
    words = section.legend
    legend = [Span(words if isinstance(words, str) else words(width - 1), "muted")]
    lines = [clip(heading(section.title + part, width - length(legend)) + legend, width)]
    for place, row in enumerate(rows, top):
        line = fit([Span("▸" if place == at else " ", "accent"), *row], width)
        line = on("cursor", line) if place == at else line
        lines.append(line if first is None else linked(line, ("item", first + place)))
    return lines
