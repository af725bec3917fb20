"""Copying to the clipboard."""

from collections.abc import Callable

from ..draw.text import Span, printable
from .command import Command, MenuItem, Prompt
from .session import Session
from .views.values import value_under_cursor

COMMANDS = [
    Command(
        "Y",
        "Copy a name, a fact, a value, a remedy, or the command for this step",
        "app.copy",
        "copy",
        lambda session: session.view in ("node", "values", "check", "cost"),
    )
]


def _kind(remedy: str, place: int) -> str:
    return "skip" if remedy.startswith("--") else f"remedy {place + 1}" if place else "remedy"


def _texts(session: Session) -> dict[str, str]:
    """What there is to copy, by kind, the likeliest first."""
    cursor, texts = session.cursor, dict[str, str]()
    if session.view == "values":
        texts["value"] = value_under_cursor(session) or ""
    lists = session.run.cost.remedies if session.run.cost else ()
    remedies = {_kind(text, at): text for at, text in enumerate(lists)}
    if session.view == "cost":
        texts |= remedies
    if cursor.node:
        texts["node"] = cursor.node.name
    if cursor.wire:
        wire = cursor.graph.wire(cursor.wire)
        texts |= {"wire": wire.name, "fact": wire.fact}
    if session.plan:
        texts["command"] = session.plan.command_line(cursor.number)
    return {kind: printable(text) for kind, text in (texts | remedies).items() if text}


def copy_prompt(session: Session, copy: Callable[[str], object]) -> Prompt:
    texts = _texts(session)

    def choices(typed: str) -> list[MenuItem]:
        return [
            MenuItem([Span(kind.ljust(9), "accent"), Span(text)], kind, text)
            for kind, text in texts.items()
            if kind.startswith(typed.lower())
        ]

    def accept(kind: str) -> None:
        if kind not in texts:
            raise ValueError(f"Choose one of: {', '.join(texts)}.")
        copy(texts[kind])

    return Prompt("Copy", "Choose one, or type its first letter.", accept, choices)
