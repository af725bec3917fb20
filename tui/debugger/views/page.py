"""What a view hands to the frame."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from ...draw.text import Line, paragraph
from ...trace.messages import Question
from ..command import Action


@dataclass(frozen=True)
class Page:
    height: int
    lines: Callable[[int, int], Sequence[Line]]  # from a row up to another; no more is drawn
    focus: int | None = None  # the row to keep in sight
    move: Callable[[int], None] | None = None  # moves the selection; without it, keys scroll
    columns: range = range(0)  # to keep in sight, if lines are wider than the view
    one_sided: bool = False  # it shows either the graph before the step or the one after it
    question: Question | None = None  # for the engine, whose reply it shows
    actions: Mapping[str, Action] = field(default_factory=dict[str, Action])  # by key
    click: Callable[[int, int], object] | None = None  # of an "item" link's number, and the clicks
    pinned: int = 0  # rows that stand above those that scroll, from which `focus` counts
    on_shown: Callable[[], None] | None = None  # keeps what the next page should start from


def page_of(lines: Sequence[Line], question: Question | None = None) -> Page:
    return Page(len(lines), lambda top, bottom: lines[top:bottom], question=question)


def remark(text: str, width: int) -> list[Line]:
    return paragraph(text, width, "muted")
