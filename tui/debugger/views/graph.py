"""The whole graph in lanes, and the folding of its name scopes."""

from collections.abc import Sequence
from dataclasses import replace

from ...draw.lanes import Group, Lanes, Row, row_of, rows_of
from ...draw.text import Line
from ..session import Session
from .page import Page


def _rows(session: Session) -> tuple[Sequence[Row], int | None]:
    """The rows, and which of them is selected."""
    selected = session.selected[0] if session.selected else None
    rows = rows_of(*session.sides, session.folds, keep=() if selected is None else (selected,))
    return rows, None if selected is None else row_of(rows, session.sides[1][selected])


def graph_view(session: Session, width: int, height: int) -> Page:
    rows, at = _rows(session)

    def lines(top: int, bottom: int) -> list[Line]:
        return Lanes(session.sides[session.side], rows, top, bottom).draw(width, session.sides, at)

    def move(by: int) -> None:
        session.select(rows[min(max((at or 0) + by, 0), len(rows) - 1)].id)

    return Page(len(rows), lines, at, move if rows else None)


def fold_scope(session: Session, close: bool) -> None:
    """Fold the scope around the selected row, or open the row if it is a folded scope."""
    rows, at = _rows(session)
    if at is None:
        return
    row, scopes = rows[at], session.folds.scopes
    around = row.scope.rpartition("/")[0] if isinstance(row, Group) else row.scope
    if not close:
        scopes -= {row.scope}
    elif around:
        scopes |= {around}
    else:
        session.notice = "There is no name scope around this row."
    session.folds = replace(session.folds, scopes=scopes)


def fold_level(session: Session, by: int) -> None:
    """Show one level of scopes more or fewer, everywhere."""
    scopes = {life.scope for life in session.history.lives if life.kind == "op"} - {""}
    parts = [scope.split("/") for scope in scopes]
    every = {"/".join(each[:size]) for each in parts for size in range(1, len(each) + 1)} - {""}
    if not every:
        session.notice = "The names in this model have no scopes."
        return
    depths = [scope.count("/") for scope in every]
    folded = min((scope.count("/") for scope in session.folds.scopes), default=max(depths) + 1)
    depth = max(folded + by, min(depths))
    closed = frozenset(scope for scope in every if scope.count("/") >= depth)
    session.folds = replace(session.folds, scopes=closed)


def fold_minor(session: Session) -> None:
    session.folds = replace(session.folds, minor=not session.folds.minor)
    state = "folded into labels" if session.folds.minor else "shown"
    session.notice = f"Constants and shape arithmetic are {state}."
