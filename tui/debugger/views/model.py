"""The model as blocks."""

from ..command import Command
from ..session import Session
from .graph import graph_view
from .page import Page

COMMANDS: list[Command] = []


def model_view(session: Session, width: int, height: int) -> Page:
    return graph_view(session, width, height)
