"""Lessons: notes beside a model, tied to steps by rule and node so as to outlive renumbering."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, cast

from .draw.changes import draw_totals
from .draw.tally import UNCLEARED
from .draw.text import Line
from .plan import Plan
from .trace.difference import difference
from .trace.history import History


class LessonError(Exception):
    """The lesson file is at fault. The message is one line that names the cause."""


class Note(NamedTuple):
    """It belongs to the first step of its rule that is about its node, or removes it."""

    rule: str
    text: str
    node: str = ""
    ask: str = ""  # a question to put before the step is shown


@dataclass(frozen=True)
class Lesson:
    title: str
    intro: str = ""  # beside the graph as loaded
    outro: str = ""  # beside the last step
    notes: tuple[Note, ...] = ()
    exercise: bool = False  # verdicts and notes are withheld until the broken step is guessed
    pass_over: tuple[str, ...] = ()  # rules at whose steps it does not stop, but for a note


def lesson_path(model: Path) -> Path:
    return model.parent / f"{model.stem}.lesson.toml"


def read_lesson(model: Path) -> Lesson | None:
    """The lesson beside a model, if there is one."""
    path = lesson_path(model)
    if not path.is_file():
        return None
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        notes = tuple(Note(**_prose(note, Note._fields, 2)) for note in table.pop("note", ()))
        exercise, rules = _settings(table)
        head = _prose({"title": model.stem} | table, ("title", "intro", "outro"), 0)
    except (OSError, ValueError, TypeError) as error:
        raise LessonError(f"{path}: {error}") from error
    return Lesson(
        head["title"], head.get("intro", ""), head.get("outro", ""), notes, exercise, rules
    )


def lesson_of(plan: Plan) -> Lesson | None:
    """A lesson is about a model's own steps, so there is none with --against or --with."""
    return None if plan.against or plan.tool else read_lesson(plan.path)


def draw_gain(history: History, width: int) -> list[Line]:
    """What the whole run did to the numbers of nodes and of operations."""
    return draw_totals(difference(history, 0, len(history.steps)), width, slice(2))


def _settings(table: dict[str, Any]) -> tuple[bool, tuple[str, ...]]:
    """Take the keys that are no texts out of the table."""
    exercise, rules = table.pop("exercise", False), table.pop("pass_over", [])
    if not isinstance(exercise, bool):
        raise ValueError("'exercise' is true or false")
    names = cast("list[Any]", rules) if isinstance(rules, list) else None
    if names is None or not all(isinstance(name, str) for name in names):
        raise ValueError("'pass_over' is a list of the names of rules")
    return exercise, tuple(names)


def _prose(table: Any, keys: tuple[str, ...], required: int) -> dict[str, str]:
    """The table's texts, with each paragraph on one line, for the screen to wrap."""
    if not hasattr(table, "items"):
        raise ValueError("each note starts with [[note]]")
    for key in keys[:required]:
        if key not in table:
            raise ValueError(f"a note lacks its {key!r}")
    for key, text in table.items():
        if key not in keys or not isinstance(text, str):
            raise ValueError(f"{key!r} is not expected; the texts here are {', '.join(keys)}")
    return {
        key: "\n".join(" ".join(part.split()) for part in text.strip().split("\n\n"))
        for key, text in table.items()
    }


class Placement:
    """Finds each note's step, as the steps arrive."""

    def __init__(self, lesson: Lesson, history: History) -> None:
        self.lesson = lesson
        self.waiting = list(lesson.notes)
        self._history = history
        self._placed: dict[int, list[Note]] = {}
        self._seen = 0

    def notes_at(self, index: int) -> list[Note]:
        while self.waiting and self._seen < min(index, len(self._history.steps)):
            self._seen += 1
            for note in [note for note in self.waiting if self._meets(note, self._seen)]:
                self.waiting.remove(note)
                self._placed.setdefault(self._seen, []).append(note)
        return self._placed.get(index, [])

    def passes_over(self, index: int) -> bool:
        """Never the last step, nor one at which something is wrong."""
        steps = self._history.steps
        if not 0 < index < len(steps) or steps[index - 1].finding.verdict in UNCLEARED:
            return False
        return steps[index - 1].rule in self.lesson.pass_over and not self.notes_at(index)

    def beyond(self, index: int, direction: int) -> int:
        """The next or previous step at which the lesson stops."""
        index += direction
        while self.passes_over(index):
            index += direction
        return index

    def _meets(self, note: Note, index: int) -> bool:
        step = self._history.steps[index - 1]
        if note.rule != step.rule or note.node in ("", step.subject):
            return note.rule == step.rule
        before = self._history.after(index - 1)
        removed = (id for change in step.changes for id, node in change.items() if node is None)
        return any((node := before.get(id)) and node.name == note.node for id in removed)
