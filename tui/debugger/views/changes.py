"""What the run, a pass or any span of steps changed."""

from dataclasses import dataclass

from ..command import Command
from ..session import Session
from .page import Page
from .timeline import timeline_view


@dataclass
class Compared:
    mark: int | None = None  # the step from which the comparison runs to where the user stands
    span: tuple[int, int] | None = None  # else a pass


def compared_span(session: Session) -> tuple[int, int] | None:
    """The two steps that the user has chosen to compare, the earlier first."""
    compared, cursor = session.options.of(Compared), session.cursor
    ends = compared.span if compared.mark is None else (compared.mark, cursor.number)
    return ends and (min(*ends, cursor.last), min(max(ends), cursor.last))


COMMANDS: list[Command] = []


def changes_view(session: Session, width: int, height: int) -> Page:
    return timeline_view(session, width, height)
