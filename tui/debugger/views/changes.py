"""What the run, a pass or any span of steps changed."""

from ..command import Command
from ..session import Session
from .page import Page
from .timeline import timeline_view

COMMANDS: list[Command] = []


def changes_view(session: Session, width: int, height: int) -> Page:
    return timeline_view(session, width, height)
