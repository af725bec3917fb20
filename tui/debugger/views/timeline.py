"""The list of steps, and the model's size over time."""

from collections.abc import Sequence

from ...draw.labels import VERDICT_SIGNS
from ...draw.text import Line, Span, count, fit, linked, magnitude, on, shorten_name, spread
from ...draw.values import bars
from ..outline import SEVERITY, StepGroup, StepRow
from ..session import Session
from .page import Page, page_of, remark


def _rows(session: Session) -> tuple[Sequence[StepRow], int | None]:
    """The rows, and which of them stands for the place where the user is."""
    cursor, options = session.cursor, session.options
    outline = session.run.outline
    rows = outline.matches(options.filter) if options.filter else outline.rows(cursor.number)
    for row in (options.group, cursor.number, *reversed(outline.groups_of(cursor.number))):
        if row is not None and row in rows:
            return rows, rows.index(row)
    return rows, None


def timeline_view(session: Session, width: int, height: int) -> Page:
    rows, at = _rows(session)
    if not rows:
        return page_of(remark(f"No step mentions {session.options.filter!r}.", width))

    def lines(top: int, bottom: int) -> list[Line]:
        drawn: list[Line] = []
        for index, row in enumerate(rows[top:bottom], top):
            draw = (
                _step(session, row, width - 1)
                if isinstance(row, int)
                else _group(session, row, width - 1)
            )
            line = fit([Span("▸" if index == at else " ", "accent"), *draw], width)
            drawn.append(linked(on("cursor", line) if index == at else line, ("row", index)))
        return drawn

    def move(by: int) -> None:
        stand_on(session, rows[0 if at is None else min(max(at + by, 0), len(rows) - 1)])

    return Page(len(rows), lines, at, move)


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
    around = session.run.outline.groups_of(group.first if group else session.cursor.number)
    around = [
        g for g in around[: group.depth + 1 if group else 2] if not g.depth or g.last > g.first
    ]
    candidates = [each for each in around if each.is_open(session.cursor.number) == close]
    if candidates:
        session.options.group = candidates[-1 if close else 0]
        session.options.group.opened = not close


def _group(session: Session, group: StepGroup, width: int) -> Line:
    arrow = "▾" if group.is_open(session.cursor.number) else "▹"
    name = Span(group.name, "plain" if group.depth else "strong")
    verdicts = [v for v in SEVERITY if v in group.verdicts]
    tally = [Span(f" {group.verdicts[v]:,} {VERDICT_SIGNS[v]}", v) for v in verdicts]
    if width < 60:
        total, worst = group.last - group.first + 1, group.verdicts[group.verdict]
        share = f"{worst:,}/" if worst < total and group.verdict != "close" else ""
        sign = Span(VERDICT_SIGNS[group.verdict], group.verdict)
        tally = [Span(f"{share}{total:,} ", "muted"), sign]
    return spread([Span(f"{' ' * group.depth}{arrow} ", "muted"), name], tally, width)


def _step(session: Session, number: int, width: int) -> Line:
    if number == 0:
        return [Span("  the model as loaded", "muted")]
    step = session.run.steps[number - 1]
    digits = len(str(session.cursor.last))
    rule = session.run.outline.groups_of(number)[-1]
    alone = rule.first == rule.last or bool(session.options.filter)
    stops = any(point.hits(session.cursor.history, number) for point in session.stops.breakpoints)
    line = [Span("●" if stops else " ", "broken"), Span(f"  {number:>{digits}} ", "muted")]
    if alone:
        line.append(Span(step.rule + " "))
    room = width - digits - 6 - alone * (len(step.rule) + 1)
    if len(step.changes) > 1:
        line.append(Span(f"×{len(step.changes):,}", "muted"))
    elif room > 5:
        line.append(Span(shorten_name(step.subject, min(room, 48)), "muted" if alone else "plain"))
    if width > 100:
        line = [*fit(line, width * 2 // 5), Span(f"  {step.explanation}", "muted")]
    verdict = step.finding.verdict
    sign = VERDICT_SIGNS[verdict] if width < 60 else f"{verdict} {VERDICT_SIGNS[verdict]}"
    return spread(line, [Span(sign, verdict)], width)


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
