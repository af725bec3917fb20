"""What a conversion to narrower types costs, and where."""

from dataclasses import dataclass
from functools import lru_cache

from ...draw.costs import CostChart, CostTable, fitting, linked_overflows
from ...draw.text import Line, Span, clip, cut, linked, stack
from ...trace.costs import Costs
from ..command import Action
from ..session import Session
from .page import Page, page_of, remark

_NO_CONVERSION = (
    "No step narrows a type. With --against a float16 or int8 model, this view tells what each "
    "layer costs."
)
_LEAST_ROWS = 3  # of the table, and of the chart's bars
_MOST_BAR_ROWS = 9
_CHART_FRAME = 3  # rows: its title, its pointer and its axis

_chart = lru_cache(maxsize=4)(CostChart)  # a key only moves the mark
_table = lru_cache(maxsize=4)(CostTable)


@dataclass
class Measured:
    measure: int = 0  # that the chart shows, and by which the table is sorted


def _story(session: Session, costs: Costs, width: int, roomy: bool) -> list[Line]:
    run, cost = session.run, session.run.cost
    if cost is None:
        return []
    overflows = linked_overflows(cost, costs, width)
    faults: list[Line] = []
    if others := [n for n in run.faults if n not in costs.losses]:
        first, verdict = min(others), run.faults[min(others)]
        text = f"step {first} is {verdict}" + f" (1 of {len(others)})" * (len(others) > 1)
        why = Span(f"  {run.steps[first - 1].explanation}")
        faults = [linked(clip([Span(text, verdict), why], width), ("step", first))]
    remedy = fitting(cost.remedy, width)
    for text in cost.remedies[: None if roomy else 1]:
        remedy = [*remedy, clip([Span("  Y copies ", "muted"), Span(text)], width)]
    parts = faults + overflows, remedy or fitting(cost.conclusion, width)
    return stack(*parts) if roomy else [line for part in parts for line in part]


def cost_view(session: Session, width: int, height: int) -> Page:
    run, costs, roomy = session.run, session.costs, height > 26
    story = _story(session, costs, width, roomy)
    if not costs.rounding:
        waiting = "No step has narrowed a type so far." if run.state == "running" else ""
        return page_of(story or remark(waiting or _NO_CONVERSION, width))
    chosen, number = session.options.of(Measured), session.cursor.number
    measure = chosen.measure % len(costs.measures)
    table = _table(costs, measure, width)
    gap: list[Line] = [[]] * roomy
    story = cut(story, max(height - _LEAST_ROWS - 1, 1), width)
    top = story + gap if story else []
    spare = height - len(top) - len(gap) - _CHART_FRAME - 1
    rows = min(max(spare // 3, spare - len(table.steps), _LEAST_ROWS), _MOST_BAR_ROWS)
    if (rows := min(rows, spare - _LEAST_ROWS + 1)) > 1:
        chart = _chart(costs, measure, width, rows, run.cost and run.cost.tolerance)
        top += [chart.title(), *chart.marked(number), *gap]
    top.append(table.header())
    at = table.steps.index(number) if number in table.steps else None

    def lines(start: int, end: int) -> list[Line]:
        """Only the table's rows scroll."""
        return top + [table.row(n, n == number) for n in table.steps[start : end - len(top)]]

    def move(by: int) -> None:
        session.go(table.steps[0 if at is None else min(max(at + by, 0), len(table.steps) - 1)])

    def click(step: int, clicks: int) -> None:
        session.go(step)
        if clicks > 1:
            session.show("patch")

    def turn(by: int) -> None:
        chosen.measure = (measure + by) % len(costs.measures)
        session.go(costs.ranked(chosen.measure)[0])

    def open_step() -> None:
        click(table.steps[at or 0], 2)

    page = max(height - len(top), 1)
    actions = {
        "j": Action(lambda: move(1), "select"),
        "enter": Action(open_step, "open"),
        "]": Action(lambda: turn(1), "other measure"),
        "[": Action(lambda: turn(-1)),
        "pagedown": Action(lambda: move(page)),
        "pageup": Action(lambda: move(-page)),
    }
    size = len(top) + len(table.steps)
    return Page(size, lines, at, move, actions=actions, click=click, pinned=len(top))
