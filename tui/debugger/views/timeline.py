"""The list of steps, and the model's size over time."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial

from ...draw.labels import VERDICT_SIGNS
from ...draw.names import TellingNames
from ...draw.text import (
    Line,
    Span,
    bars,
    cells,
    count,
    fit,
    length,
    linked,
    magnitude,
    on,
    shorten_name,
    spread,
)
from ...outline import SEVERITY, StepGroup, StepRow
from ..command import Action
from ..session import Session
from .changes import Compared, show_pass
from .page import Page, page_of, remark

_PEERS = 64  # names among which one is told apart: more than a screen has rows


def _rows(session: Session) -> tuple[Sequence[StepRow], int | None]:
    """The rows, and which of them stands for the place where the user is."""
    cursor, options = session.cursor, session.options
    outline = session.run.outline
    rows = outline.matches(options.filter) if options.filter else outline.rows(cursor.number)
    for row in (options.group, cursor.number, *reversed(outline.folds_of(cursor.number))):
        if row is not None and row in rows:
            return rows, rows.index(row)
    return rows, None


def timeline_view(session: Session, width: int, height: int) -> Page:
    rows, at = _rows(session)
    if not rows:
        return page_of(remark(f"No step mentions {session.options.filter!r}.", width))

    def lines(top: int, bottom: int) -> list[Line]:
        drawn: list[Line] = []
        names = _Names(session)
        for index, row in enumerate(rows[top:bottom], top):
            draw = (
                _step(session, row, names, width - 1)
                if isinstance(row, int)
                else _group(session, row, names, width - 1)
            )
            line = fit([Span("▸" if index == at else " ", "accent"), *draw], width)
            drawn.append(linked(on("cursor", line) if index == at else line, ("row", index)))
        return drawn

    def move(by: int) -> None:
        stand_on(session, rows[0 if at is None else min(max(at + by, 0), len(rows) - 1)])

    actions: dict[str, Action] = {}
    if (group := session.options.group) and not group.depth:
        actions["9"] = Action(partial(show_pass, session, group.first - 1, group.last), "changes")
    return Page(len(rows), lines, at, move, actions=actions)


def stand_on(session: Session, row: StepRow) -> None:
    if isinstance(row, int):
        session.go(row)
    else:
        session.options.group = row


def click_row(session: Session, index: int) -> None:
    row = _rows(session)[0][index]
    if isinstance(row, int):
        session.go(row)
    else:
        row.opened = not row.is_open(session.cursor.number)


def fold_group(session: Session, close: bool) -> None:
    """Open the group under the cursor, or close the innermost open one around it."""
    group = session.options.group
    around = session.run.outline.folds_of(group.first if group else session.cursor.number)
    around = [each for each in around if group is None or each.depth <= group.depth]
    candidates = [each for each in around if each.is_open(session.cursor.number) == close]
    if candidates:
        session.options.group = candidates[-1 if close else 0]
        session.options.group.opened = not close


@lru_cache(maxsize=64)
def _telling(names: tuple[str, ...]) -> Callable[[str, int], str]:
    return cache(TellingNames(names))


class _Names:
    """Shortens the names in one drawing of the list, each so that it differs from its peers."""

    def __init__(self, session: Session) -> None:
        self._run = session.run
        self._shorten: dict[tuple[StepGroup, int], Callable[[str, int], str]] = {}

    def of_step(self, number: int, width: int) -> str:
        *_, rule, rewrite = self._run.outline.groups_of(number)
        if len(rewrite.steps) == 1:
            return self.of_rewrite(rule, rewrite, width)
        name = self._run.steps[number - 1].subject
        scopes = zip(name.split("/"), str(rewrite.subjects).split("/"), strict=True)
        own = [scope for scope, shared in scopes if scope != shared]
        if len(own) > 1 and cells(name) > width:  # it takes the number of each to tell it apart
            whole = "/".join(own)
            cut = (shorten_name(scope, (width + 1) // len(own) - 1) for scope in own)
            return whole if cells(whole) <= width else "/".join(cut)
        return self._among(rewrite, bisect_left(rewrite.steps, number))(name, width)

    def of_rewrite(self, rule: StepGroup, rewrite: StepGroup, width: int) -> str:
        return self._among(rule, rewrite.place)(str(rewrite.subjects), width)

    def _among(self, group: StepGroup, place: int) -> Callable[[str, int], str]:
        start = max(min(place - place % _PEERS, len(group.parts or group.steps) - _PEERS), 0)
        if (group, start) not in self._shorten:
            peers, steps = slice(start, start + _PEERS), self._run.steps
            names = [str(part.subjects) for part in group.parts[peers]]
            names = names or [steps[number - 1].subject for number in group.steps[peers]]
            self._shorten[group, start] = _telling(tuple(names))
        return self._shorten[group, start]


def _group(session: Session, group: StepGroup, names: _Names, width: int) -> Line:
    arrow = "▾" if group.is_open(session.cursor.number) else "▹"
    line = [Span(f"{' ' * group.depth}{arrow} ", "muted")]
    verdicts = [v for v in SEVERITY if v in group.verdicts]
    tally = [Span(f" {group.verdicts[v]:,} {VERDICT_SIGNS[v]}", v) for v in verdicts]
    total, worst = len(group.steps), group.verdicts[group.verdict]
    if width < 60:
        share = f"{worst:,}/" if worst < total and group.verdict != "close" else ""
        sign = Span(VERDICT_SIGNS[group.verdict], group.verdict)
        tally = [Span(f"{share}{total:,} ", "muted"), sign]
    if not group.depth:
        return spread([*line, Span(group.name, "strong")], tally, width)
    _, rule, rewrite = session.run.outline.groups_of(group.first)
    if group is rule or width >= 60:
        line.append(Span(f"{rule.name} "))
    if len(rewrite.steps) == total:
        line += [Span(f"×{total:,} ", "muted")] * (width >= 60)
        if (room := width - length(line + tally) - 1) > 5:
            line.append(
                Span(names.of_rewrite(rule, rewrite, room), "muted" if group is rule else "plain")
            )
    return spread(line, tally, width)


def _step(session: Session, number: int, names: _Names, width: int) -> Line:
    marked = Span("◆" if number == session.options.of(Compared).mark else " ", "accent")
    if number == 0:
        return [Span(" "), marked, Span("the model as loaded", "muted")]
    step, folds = session.run.steps[number - 1], session.run.outline.folds_of(number)
    headed = len(folds) > 1 and all(each.is_open(session.cursor.number) for each in folds[:2])
    alone = not headed or bool(session.options.filter)
    stops = any(point.hits(session.cursor.history, number) for point in session.stops.breakpoints)
    digits = len(str(session.cursor.last)) + (len(folds) if headed and not alone else 1)
    line = [Span("●" if stops else " ", "broken"), marked, Span(f"{number:>{digits}} ", "muted")]
    if alone:
        line.append(Span(step.rule + " "))
    cost = f"{step.loss.at_outputs.text} " if step.loss and step.finding.verdict == "lossy" else ""
    room = width // 2 if width > 100 else width - len(cost) - (2 if width < 60 else 12)
    room -= length(line)
    if len(step.changes) > 1:
        line.append(Span(f"×{len(step.changes):,}", "muted"))
    elif room > 5:
        line.append(Span(names.of_step(number, room), "muted" if alone else "plain"))
    if width > 100:
        line = [*fit(line, width // 2), Span(f"  {step.explanation}", "muted")]
    verdict = step.finding.verdict
    sign = VERDICT_SIGNS[verdict] if width < 60 else f"{verdict} {VERDICT_SIGNS[verdict]}"
    return spread(line, [Span(cost, "muted"), Span(sign, verdict)], width)


def charts(session: Session, width: int, rows: int) -> list[Line]:
    """The number of nodes and of arithmetic operations, from the first step to the last."""
    run = session.run
    if run.loaded is None:
        return []
    numbers = [round(column * session.cursor.last / max(width - 1, 1)) for column in range(width)]
    points = [run.steps[number - 1] if number else run.loaded for number in numbers]
    now = session.cursor.step or run.loaded
    here = sum(number <= session.cursor.number for number in numbers)
    lines: list[Line] = []
    for label, heights in (
        (count(now.nodes, "node"), [point.nodes for point in points]),
        (f"{magnitude(now.operations)} operations", [point.operations for point in points]),
    ):
        trend = Span(f"{magnitude(heights[0])} → {magnitude(heights[-1])}", "muted")
        lines.append(spread([Span(label)], [trend], width))
        low = min(heights)
        span = max(max(heights) - low, max(heights) / 4)  # so that a small change looks small
        drawn = bars([height - low + span / 16 for height in heights], rows, span * 17 / 16)
        lines += [[Span(row[:here], "wire"), Span(row[here:], "faint")] for row in drawn]
    return lines
