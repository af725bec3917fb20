"""What a key does: everywhere, or in one view; at once, or after asking something."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ..draw.text import Line
from .session import Session

Trait = Literal["one side", "too wide"]  # of a view as it has been drawn


class MenuItem(NamedTuple):
    line: Line
    value: str
    note: str = ""  # shown in full while it is highlighted


class Prompt(NamedTuple):
    """Returned by a command that has to ask first.

    `accept` gets the highlighted choice, or else the text, and may raise ValueError.
    """

    title: str
    about: str
    accept: Callable[[str], object]
    choices: Callable[[str], Sequence[MenuItem]] = lambda _: ()
    text: str = ""


class Action(NamedTuple):
    """What a command does on one page, in the place of what it does elsewhere."""

    run: Callable[[], object]
    hint: str = ""  # its label in the footer


@dataclass(frozen=True)
class Command:
    keys: str  # as textual names them
    help: str
    run: Callable[[Session], object] | str  # a move in the session, or an action of the screen
    hint: str = ""  # its label in the footer
    applies: Callable[[Session], object] | Trait = lambda _: True  # whether the footer offers it
    urgent: bool = False  # offered before the others, for which a narrow footer may lack room

    def is_offered(self, session: Session, traits: set[Trait]) -> object:
        applies = self.applies
        return self.hint and (applies(session) if callable(applies) else applies in traits)

    @property
    def key(self) -> str:
        """The first one, by which a page's actions name the command."""
        return self.keys.partition(",")[0]

    @property
    def shown_keys(self) -> list[str]:
        return [_KEY_NAMES.get(key, key) for key in self.keys.split(",")]


_KEY_NAMES = {
    "right": "→",
    "left": "←",
    "up": "↑",
    "down": "↓",
    "shift+left": "shift+←",
    "shift+right": "shift+→",
    "escape": "esc",
    "pagedown": "pgdn",
    "pageup": "pgup",
}
