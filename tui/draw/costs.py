"""What a conversion costs: a chart along the model, and a table of its steps."""

from collections.abc import Sequence
from itertools import groupby
from math import ceil, floor, inf, log10

from ..trace.costs import MEASURES, Costs
from ..trace.records import CostRecord, LossRecord, Passage
from .block_names import block_name
from .labels import VERDICT_SIGNS
from .minimap import short_label
from .names import TellingNames
from .text import Line, Span, bars, cells, clip, fit, heading, linked, merged, spread

_MOST_DECADES = 4  # of the chart; what is smaller still gets the lowest bar
_WIDEST_BAR = 6
_SHORTEST_NAME = 24  # columns, for which the table gives up other columns
_HEADINGS = "step", "at outputs", "own error", "dB", "of range", "clipped"
_SORTED_BY = 1, 2, 4  # the table's column for each measure


def fitting(passage: Passage, width: int) -> list[Line]:
    return passage[max((each for each in passage if each <= width), default=min(passage))]


def linked_overflows(cost: CostRecord, costs: Costs, width: int) -> list[Line]:
    """The line that names the first one leads to its step."""
    lines, ranked = fitting(cost.overflows, width), costs.ranked()
    if ranked and costs.losses[ranked[0]].overflows:
        return [linked(lines[0], ("step", ranked[0])), *lines[1:]]
    return lines


def tolerance_badge(cost: CostRecord) -> Line:
    """The outputs' error, against the tolerance if one is given."""
    if cost.is_within is not None:
        sign, role = ("≤", "exact") if cost.is_within else (">", "doubtful")
        return [Span(f"{cost.error} {sign} tolerance {cost.tolerance_text}", role)]
    if cost.tolerance_text:
        return [Span(f"tolerance {cost.tolerance_text}", "muted")]
    return [Span(f"off by {cost.error}", "muted")] if cost.error else []


class CostChart:
    """A bar for each step, on a logarithmic scale. Steps that share a column show their worst."""

    def __init__(
        self, costs: Costs, measure: int, width: int, rows: int, tolerance: float | None = None
    ) -> None:
        self._costs, self._measure, self._width, self._rows = costs, measure, width, rows
        self._line = (tolerance, None, 1.0)[measure]  # what a bar should stay below
        shares = [costs.value(n, measure).share for n in costs.along]
        known = [x for x in (*shares, self._line) if x and x < inf] or [1.0]
        self._top = ceil(log10(max(known)))
        self._bottom = min(max(floor(log10(min(known))), self._top - _MOST_DECADES), self._top - 1)
        if (decades := self._top - self._bottom) < rows:  # each then has its own label
            self._rows -= (rows - 1) % decades
        self._labels = self._scale()
        self._margin = max(map(len, self._labels)) + 1
        room, steps = max(width - self._margin, 1), costs.along
        self._thickness = min(max(room // max(len(steps), 1), 1), _WIDEST_BAR)
        slots = min(len(steps), room)
        self._slots = [
            steps[at * len(steps) // slots : (at + 1) * len(steps) // slots] for at in range(slots)
        ]
        order = {number: at for at, number in enumerate(costs.ranked(measure))}
        self._worst = [min(slot, key=order.__getitem__) for slot in self._slots]
        self._slot_of = {number: at for at, slot in enumerate(self._slots) for number in slot}
        self.lines = [*self._bars(), self._sections()] if steps else []

    def column(self, number: int) -> int | None:
        at = self._slot_of.get(number)
        return None if at is None else self._margin + at * self._thickness

    def title(self) -> Line:
        return heading(f"Each step's {MEASURES[self._measure]}", self._width, "muted")

    def marked(self, number: int) -> list[Line]:
        """With a row above that points to the step."""
        column = self.column(number)
        if column is None:
            return [[], *self.lines]
        text = f"step {number}"
        if column + len(text) + 2 <= self._width:
            pointer = " " * column + f"▼ {text}"
        else:
            pointer = f"{text} ▼".rjust(column + 1)
        own = "step", self._worst[self._slot_of[number]]
        lines = [
            [s._replace(role=f"{s.role} cursor") if s.link == own else s for s in line]
            for line in self.lines[:-1]
        ]
        return [[Span(pointer, "accent")], *lines, self.lines[-1]]

    def _level(self, share: float) -> float:
        """In rows above the middle of the lowest one, where a label or a line stands."""
        return (log10(share) - self._bottom) / (self._top - self._bottom) * (self._rows - 1)

    def _row(self, share: float) -> int:
        return self._rows - 1 - max(round(self._level(share)), 0)

    def _scale(self) -> list[str]:
        labels = [""] * self._rows
        for power in range(self._bottom, self._top + 1):
            if abs((level := self._level(10.0**power)) - round(level)) < 0.01:
                labels[self._row(10.0**power)] = f"{10.0 ** (power + 2):g}%"
        return labels

    def _bars(self) -> list[Line]:
        heights: list[float] = []
        for number in self._worst:
            share = self._costs.value(number, self._measure).share
            height = min(max(self._level(share) + 0.5, 0.01), self._rows) if share else 0
            heights.append(self._rows if self._costs.losses[number].overflows else height)
        limit = self._row(self._line) if self._line else None
        lines: list[Line] = []
        for row, (label, drawn) in enumerate(
            zip(self._labels, bars(heights, self._rows, self._rows), strict=True)
        ):
            line = [
                Span(label.rjust(self._margin - 1), "muted"),
                Span("┤" if label else "│", "faint"),
            ]
            blank = "┄" if row == limit else " "
            for number, sign in zip(self._worst, drawn, strict=True):
                role = "muted" if sign == " " else "lossy"
                if self._costs.losses[number].overflows:
                    role, sign = "broken", sign if row else VERDICT_SIGNS["broken"]
                text = (sign * max(self._thickness - 1, 1)).ljust(self._thickness)
                line.append(
                    Span(text.replace(" ", blank) if sign == " " else text, role, ("step", number))
                )
            lines.append(line)
        return lines

    def _sections(self) -> Line:
        blocks = self._costs.blocks
        loaded = blocks.history.after(0)
        line = [Span(" " * (self._margin - 1) + "╰", "faint")]
        for block, own in groupby(self._worst, self._costs.section):
            room = len(list(own)) * self._thickness
            name = short_label(block_name(blocks, block, loaded), block, room - 1)
            name = name if 1 < room > cells(name) and name.strip("…") else ""
            line += [Span(name, "muted", ("place", block.first))]
            line += [Span("─" * (room - cells(name) - 1) + "┴", "faint")]
        return clip(merged(line), self._width)


class CostTable:
    """The steps, the worst first. A row's link is ("item", its step)."""

    def __init__(self, costs: Costs, measure: int, width: int) -> None:
        self._costs, self._width, self._measure = costs, width, measure
        self.steps = costs.ranked(measure)
        rows = [_figures(number, costs.losses[number]) for number in self.steps]
        self._sizes = {
            at: max(len(title) + (at in _SORTED_BY), *(len(row[at]) for row in rows))
            for at, title in enumerate(_HEADINGS)
            if any(row[at] for row in rows)
        }
        for at in (5, 3, 4, 2):
            if self._room < _SHORTEST_NAME and at != _SORTED_BY[measure]:
                self._sizes.pop(at, None)
        history = costs.blocks.history
        self._names = TellingNames(history.steps[number - 1].subject for number in self.steps)

    @property
    def _room(self) -> int:
        return self._width - sum(self._sizes.values()) - 2 * len(self._sizes) - 3

    def _cells(self, texts: Sequence[str]) -> str:
        return "".join(f"{texts[at]:>{size}}  " for at, size in self._sizes.items())

    def header(self) -> Line:
        titles = ["↓" * (at == _SORTED_BY[self._measure]) + x for at, x in enumerate(_HEADINGS)]
        estimates = any(x.at_outputs.text.startswith("~") for x in self._costs.losses.values())
        note = [Span("~ estimated" * (estimates and self._room > 16), "muted")]
        return spread([Span(f"   {self._cells(titles)}node", "muted")], note, self._width)

    def row(self, number: int, is_current: bool = False) -> Line:
        step, link = self._costs.blocks.history.steps[number - 1], ("item", number)
        verdict, ground = step.finding.verdict, " cursor" * is_current
        line = [
            Span("▸" if is_current else " ", "accent"),
            Span(f"{VERDICT_SIGNS[verdict]} ", verdict),
            Span(self._cells(_figures(number, self._costs.losses[number]))),
            Span(self._names(step.subject, self._room), verdict),
        ]
        return [Span(text, role + ground, link) for text, role, _ in fit(line, self._width)]


def _figures(number: int, loss: LossRecord) -> tuple[str, ...]:
    errors = loss.at_outputs.text, loss.own.text
    return str(number), *errors, loss.decibels, loss.of_range.text, loss.clipped
