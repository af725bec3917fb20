"""The whole graph in lanes, and the folding of its name scopes."""

from collections.abc import Sequence
from dataclasses import replace

from ...draw.lanes import FoldedScope, Lanes, Row, breadcrumb, row_of, rows_of
from ...draw.text import Line
from ..command import Action
from ..session import Session
from .page import Page


def _rows(session: Session) -> tuple[Sequence[Row], int | None]:
    """The rows, and which of them is selected."""
    cursor, options = session.cursor, session.options
    selected = cursor.selected_id
    rows = rows_of(
        *cursor.sides, options.folds, () if selected is None else (selected,), cursor.body
    )
    return rows, None if selected is None else row_of(rows, cursor.sides[1][selected])


def graph_view(session: Session, width: int, height: int) -> Page:
    cursor = session.cursor
    rows, at = _rows(session)
    way = [breadcrumb(cursor.graph.path(cursor.body), width)] if cursor.body else []

    def lines(top: int, bottom: int) -> list[Line]:
        """The breadcrumb stays in the top row."""
        lanes = Lanes(cursor.shown, rows, top, bottom - len(way))
        return way + lanes.draw(width, cursor.sides, at)

    def move(by: int) -> None:
        cursor.select(rows[min(max((at or 0) + by, 0), len(rows) - 1)].id)

    above = len(way)
    focus = None if at is None else at + above
    actions = body_actions(session)
    return Page(
        len(rows) + above, lines, focus, move if rows else None, one_sided=True, actions=actions
    )


def body_actions(session: Session) -> dict[str, Action]:
    """The keys that go into the selected node's bodies, on to the next body, and out."""
    cursor, actions = session.cursor, dict[str, Action]()
    if (node := cursor.node) and node.bodies:
        actions["enter"] = Action(lambda: cursor.enter((node.id, node.bodies[0])), "go in")
    if cursor.body:
        id, name = cursor.body
        names = cursor.graph[id].bodies
        actions["escape"] = Action(lambda: cursor.select(id), "go out")
        if len(names) > 1:
            later, earlier = (names[(names.index(name) + by) % len(names)] for by in (1, -1))
            actions["]"] = Action(lambda: cursor.enter((id, later)), later)
            actions["["] = Action(lambda: cursor.enter((id, earlier)))
    return actions


def fold_scope(session: Session, close: bool) -> None:
    """Fold the scope around the selected row, or open the row if it is a folded scope."""
    rows, at = _rows(session)
    if at is None:
        return
    row, scopes = rows[at], session.options.folds.scopes
    around = row.scope.rpartition("/")[0] if isinstance(row, FoldedScope) else row.scope
    if not close:
        scopes -= {row.scope}
    elif around:
        scopes |= {around}
    else:
        session.notice = "There is no name scope around this row."
    session.options.folds = replace(session.options.folds, scopes=scopes)


def fold_level(session: Session, by: int) -> None:
    """Show one level of scopes more or fewer, everywhere."""
    options = session.options
    lives = session.cursor.history.lives_in(session.cursor.body)
    scopes = {life.scope for life in lives if life.kind == "op"} - {""}
    parts = [scope.split("/") for scope in scopes]
    every = {"/".join(each[:size]) for each in parts for size in range(1, len(each) + 1)} - {""}
    if not every:
        session.notice = "The names in this model have no scopes."
        return
    depths = [scope.count("/") for scope in every]
    folded = min((scope.count("/") for scope in options.folds.scopes), default=max(depths) + 1)
    depth = max(folded + by, min(depths))
    closed = frozenset(scope for scope in every if scope.count("/") >= depth)
    options.folds = replace(options.folds, scopes=closed)


def fold_minor(session: Session) -> None:
    session.options.folds = replace(session.options.folds, minor=not session.options.folds.minor)
    state = "folded into labels" if session.options.folds.minor else "shown"
    session.notice = f"Constants and shape arithmetic are {state}."
