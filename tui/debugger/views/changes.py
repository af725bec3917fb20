"""What the run, a pass or any span of steps changed."""

from dataclasses import dataclass

from ...draw.changes import Changes, draw_changes, where_in
from ...trace.difference import difference
from ..command import Action, Command
from ..landmarks import marks_of
from ..session import Session
from .page import Page


@dataclass
class Compared:
    mark: int | None = None  # the step from which the comparison runs to where the user stands
    span: tuple[int, int] | None = None  # else a pass
    row: int = 0  # the selected one


def compared_span(session: Session) -> tuple[int, int] | None:
    """The two steps that the user has chosen to compare, the earlier first."""
    compared, cursor = session.options.of(Compared), session.cursor
    ends = compared.span if compared.mark is None else (compared.mark, cursor.number)
    return ends and (min(*ends, cursor.last), min(max(ends), cursor.last))


def show_pass(session: Session, start: int, end: int) -> None:
    compared = session.options.of(Compared)
    compared.mark, compared.span, compared.row = None, (start, end), 0
    session.show("changes")


def _show_whole_run(session: Session) -> None:
    """The row of the pass that was shown stays selected."""
    compared, history = session.options.of(Compared), session.cursor.history
    whole = Changes(history, difference(history, 0, session.cursor.last))
    spans = [(net.start, net.end) for _, net in whole.passes]
    compared.row = len(whole.findings) + spans.index(compared.span) if compared.span in spans else 0
    compared.mark = compared.span = None


def _mark(session: Session) -> None:
    compared, number = session.options.of(Compared), session.cursor.number
    if compared.mark == number or (compared.mark is not None and session.view == "changes"):
        _show_whole_run(session)
        session.notice = "The mark is cleared."
    else:
        compared.mark, compared.span = number, None
        session.notice = f"Step {number} is marked. Go to another: 9 and 0 compare the two."


COMMANDS = [
    Command(
        "v",
        "Mark this step, to compare it with any other; clear the mark",
        _mark,
        "compare from here",
        lambda session: session.view in ("changes", "steps"),
    )
]


def _open(session: Session, changes: Changes, row: int) -> None:
    net = changes.net
    match changes.locate(row):
        case "Findings", at:
            session.go(changes.findings[at])
            session.show("patch")
        case "Passes", at if len(changes.passes) > 1:
            show_pass(session, changes.passes[at][1].start, changes.passes[at][1].end)
        case "Passes", _:
            _show_steps(session, net.start + 1)
        case "Rewrites", at:
            _show_steps(session, net.rewrites[at].first)
        case "Ops", at:
            op = net.ops[at][0]
            moved = {
                each.first: abs(each.new[op] - each.old[op])
                for each in net.rewrites
                if each.new[op] != each.old[op]
            }
            if moved:
                _show_steps(session, max(moved, key=moved.__getitem__))
            else:
                session.notice = f"No step here changes the number of {op} nodes."
        case _:
            pass


def _show_steps(session: Session, number: int) -> None:
    session.go(number)
    session.options.filter = ""
    session.show("steps")


def _title(session: Session, changes: Changes) -> str:
    compared, net = session.options.of(Compared), changes.net
    if compared.mark is not None:
        return f"From step {net.start} to step {net.end}"
    if compared.span and changes.passes:
        return f"Pass {changes.passes[0][0]}"
    return "The whole run" if session.run.state == "finished" else "The run so far"


def changes_view(session: Session, width: int, height: int) -> Page:
    compared, history = session.options.of(Compared), session.cursor.history
    span = compared_span(session)
    changes = Changes(history, difference(history, *span or (0, session.cursor.last)))
    last = max(sum(section.size for section in changes.sections) - 1, 0)
    row, verdict = min(compared.row, last), "" if span else session.run.verdict
    net = changes.net
    where = where_in(session.blocks, marks_of(session, (net.start, net.end), with_sizes=True), net)
    lines = draw_changes(changes, _title(session, changes), verdict, width, height, row, where)

    def move(by: int) -> None:
        compared.row = min(max(row + by, 0), last)

    def click(number: int, clicks: int) -> None:
        compared.row = number
        if clicks > 1:
            _open(session, changes, number)

    actions = {
        "j": Action(lambda: move(1), "select"),
        "enter": Action(lambda: _open(session, changes, row), "open"),
        "pagedown": Action(lambda: move(changes.next_list(row, 1) - row), "next list"),
        "pageup": Action(lambda: move(changes.next_list(row, -1) - row)),
    }
    if span:
        actions["escape"] = Action(lambda: _show_whole_run(session), "whole run")
    if compared.mark is not None:
        actions["v"] = Action(lambda: _mark(session), "clear the mark")
    return Page(
        len(lines), lambda top, bottom: lines[top:bottom], None, move, actions=actions, click=click
    )
