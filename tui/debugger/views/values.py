"""The numbers on a wire."""

from dataclasses import dataclass, field, replace
from functools import cache
from math import prod

from ...draw.text import Span, clip, paragraph
from ...draw.values import draw_comparison, element_at, index_text, viewport_of
from ...draw.viewport import Viewpoint, Viewport
from ...trace.history import shunts
from ...trace.messages import ValuesOf
from ...trace.values import Comparison
from ..command import Action, Command, Prompt
from ..run import Run
from ..session import Session
from .page import Page, page_of, remark
from .value_prompts import axes_prompt, expression_prompt, inputs_prompt


@dataclass
class ValuesOptions:
    expression: str = ""
    numbers: bool | None = None  # the user's choice, which holds for every tensor
    point: Viewpoint = field(default_factory=Viewpoint)
    subject: tuple[Run, ValuesOf] | None = None  # what the point is a place in
    wants_worst: bool = False
    # It stays on the screen until the engine has sent the cells that a move asks for.
    drawn: tuple[Comparison, Viewport] | None = None


def values_view(session: Session, width: int, height: int) -> Page:
    options, question = session.options.of(ValuesOptions), _question(session)
    if question is None:
        return page_of(remark("No wire is selected.", width))
    seen = replace(options)
    if seen.subject != (session.run, question):
        seen.subject, seen.point, seen.drawn = (session.run, question), Viewpoint(), None

    def keep() -> None:
        options.subject, options.point, options.drawn = seen.subject, seen.point, seen.drawn
        options.wants_worst = seen.wants_worst

    return replace(_page(session, seen, question, width, height), on_shown=keep)


def _page(
    session: Session, seen: ValuesOptions, question: ValuesOf, width: int, height: int
) -> Page:
    """It brings `seen`, a copy, up to date. Only its actions change the session's options."""
    options = session.options.of(ValuesOptions)
    first = seen.drawn[0] if seen.drawn else session.run.reply(question)
    if not isinstance(first, Comparison):
        title = [clip([Span(options.expression, "strong")], width)] * bool(options.expression)
        page = page_of([*title, *paragraph(str(first), width)], question)
        return replace(page, actions=_leaving(options))
    if seen.wants_worst:
        seen.point, seen.wants_worst = seen.point._replace(position=first.worst), False
    port = viewport_of(first, seen.point._replace(numbers=options.numbers), width, height)
    question = question._replace(crop=port.crop)
    reply = session.run.reply(question) if prod(first.shape) else first
    latest = reply if isinstance(reply, Comparison) else first
    if seen.drawn is None or port.is_covered_by(latest.window):
        seen.drawn = latest, port
    comparison, drawn = seen.drawn
    lines = draw_comparison(comparison, width, height, drawn.point)
    if drawn is not port and session.run.state == "failed":
        lines = remark(str(reply), width)

    def click(item: int, clicks: int) -> None:
        options.point = drawn.at(*divmod(item, drawn.grid[1]))

    inputs = _choosing_input(options, comparison)
    if not prod(comparison.shape):
        return replace(page_of(lines), actions=_leaving(options) | inputs)
    actions = _leaving(options) | _moves(session, comparison, port) | inputs
    return replace(page_of(lines, question), actions=actions, click=click)


def value_under_cursor(session: Session) -> str | None:
    """Such as `y[3]: before 0.5, after 2.0, difference 1.5`; of a single tensor, the number."""
    options = session.options.of(ValuesOptions)
    if options.drawn is None or options.subject != (session.run, _question(session)):
        return None
    if (element := element_at(*options.drawn)) is None:
        return None
    numbers = ", ".join(f"{name} {number}" for name, number in element.numbers.items())
    place = options.drawn[0].wire + index_text(element.position)
    return element.numbers.get("value") or f"{place}: {numbers}"


def _question(session: Session) -> ValuesOf | None:
    cursor, wire = session.cursor, session.cursor.wire
    rest = session.options.sample, session.options.of(ValuesOptions).expression
    if cursor.step and cursor.step.finding.wire and cursor.selected == cursor.untouched:
        return ValuesOf(cursor.number, None, None, *rest)
    if wire is None:
        return None
    before, after = cursor.sides
    pairs = shunts(*cursor.patch).items()
    old, new = next((p for p in pairs if wire in p), (wire, wire))
    was = old if cursor.number and before.get(old[0]) else None
    now = new if after.get(new[0]) or was is None else None
    return ValuesOf(cursor.number, was, now, *rest)


def _leaving(options: ValuesOptions) -> dict[str, Action]:
    def leave() -> None:
        options.expression = ""

    return {"escape": Action(leave, "wire")} if options.expression else {}


def _choosing_input(options: ValuesOptions, comparison: Comparison) -> dict[str, Action]:
    def show(expression: str) -> None:
        options.expression = expression

    if not comparison.inputs:
        return {}
    return {"enter": Action(lambda: inputs_prompt(comparison.inputs, show), "inputs")}


def _moves(session: Session, comparison: Comparison, port: Viewport) -> dict[str, Action]:
    options, shape = session.options.of(ValuesOptions), comparison.shape
    others = [axis for axis, size in enumerate(shape) if size > 1 and axis not in port.plane.axes]
    page = (len(port.rows), 0) if port.grid[0] > len(port.rows) else (0, len(port.columns))

    def go(point: Viewpoint) -> None:
        options.point = point

    def move(rows: int, columns: int, hint: str = "") -> Action:
        return Action(lambda: go(port.moved(rows, columns)), hint)

    def zoom(by: int) -> None:
        if not 0 <= port.zoom + by <= port.widest_zoom:
            session.notice = "All of it is in sight." if by > 0 else "A cell is one element."
            return
        element = element_at(comparison, port)  # going in follows the worst element
        index = element.position if element and by < 0 else port.position
        go(port.point._replace(position=index, zoom=port.zoom + by, corner=None))

    def turn(by: int) -> None:
        """To the next plane, in the order of the elements."""
        index = list(port.position)
        for axis in reversed(others):
            by, index[axis] = divmod(index[axis] + by, shape[axis])
        go(port.point._replace(position=tuple(index)))

    def switch() -> None:
        options.numbers = not port.numbers

    return {
        "j": move(1, 0, "k H L move"),
        "#": Action(switch, "heat map" if port.numbers else "numbers"),
        "W": Action(lambda: _to_worst(session), "worst"),
        "!": Action(lambda: _ask_expression(session), "numpy"),
        "k": move(-1, 0),
        "L": move(0, 1),
        "H": move(0, -1),
        "pagedown": move(*page),
        "pageup": move(-page[0], -page[1]),
        "+": Action(lambda: zoom(-1), "zoom in" * bool(port.zoom)),
        "-": Action(lambda: zoom(1), "zoom out" * (port.zoom < port.widest_zoom)),
        "z": Action(lambda: turn(1), "plane" * bool(others)),
        "Z": Action(lambda: turn(-1)),
        "x": Action(lambda: axes_prompt(port, shape, go), "axes" * bool(shape)),
    }


def _show_numbers(session: Session) -> None:
    session.options.of(ValuesOptions).numbers = True
    session.show("values")


def _to_worst(session: Session) -> None:
    session.options.of(ValuesOptions).wants_worst = True
    session.show("values")


def _ask_expression(session: Session) -> Prompt | None:
    options, cursor = session.options.of(ValuesOptions), session.cursor

    def show(expression: str) -> None:
        options.expression = expression
        session.show("values")

    @cache
    def names() -> list[str]:
        before, after = cursor.sides
        nodes = (after.get(life.id) or before.get(life.id) for life in cursor.history.lives)
        own = (node for node in nodes if node and node.body is None)
        return list(dict.fromkeys(wire.name for node in own for wire in node.outputs))

    return expression_prompt(names, options.expression, show) if session.run.loaded else None


def _is_open(session: Session) -> bool:
    return session.view == "values"


COMMANDS = [
    Command("#", "Switch between the heat map and a grid of numbers", _show_numbers),
    Command("W", "Go to the worst element of the wire", _to_worst),
    Command(
        "!",
        "Show a numpy expression over before, after and wires",
        _ask_expression,
        "numpy",
        _is_open,
    ),
]
