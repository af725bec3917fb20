"""What a model's lesson has to say where the user stands."""

from dataclasses import dataclass, field

from ..draw.text import Line, Span, wrap
from ..lesson import Lesson, Placement, draw_gain
from .run import Run


class Tutor:
    def __init__(self, lesson: Lesson, run: Run) -> None:
        self._lesson, self._run = lesson, run
        self.placement = Placement(lesson, run.history)

    def question(self, number: int) -> str:
        """About the step that follows."""
        notes = self.placement.notes_at(self.placement.beyond(number, 1))
        return " ".join(note.ask for note in notes if note.ask)

    def lines(self, number: int, width: int, notes: bool, question: bool) -> list[Line]:
        run = self._run
        is_told = number not in (run.withheld or ())
        is_over = number == len(run.steps) and run.state == "finished" and run.withheld is None
        texts = [note.text for note in self.placement.notes_at(number) if is_told]
        if number == 0:
            texts.append(self._lesson.intro)
        if is_over:
            texts.append(self._lesson.outro)
        paragraphs = [[Span(part)] for text in texts if notes for part in text.splitlines()]
        if number == 0 and paragraphs:
            paragraphs[0].insert(0, Span(f"{self._lesson.title}. ", "strong"))
        if question and (asked := self.question(number)):
            paragraphs.append([Span("What happens next? ", "rewired"), Span(asked)])
        wrapped = [line for each in paragraphs for line in wrap(each, width - 2)]
        if notes and is_over and number and not run.faults:
            wrapped += draw_gain(run.history, width - 2)
        return [[Span("▎ ", "rewired"), *line] for line in wrapped]


@dataclass
class Teaching:
    tutor: Tutor | None = None
    shows_lesson: bool = True
    pauses: bool = False  # whether a lesson's question comes between two steps
    paused: bool = False
    solved: set[str] = field(default_factory=set[str])  # the models whose exercises are over

    def would_pause(self, number: int) -> bool:
        return bool(self.pauses and not self.paused and self.tutor and self.tutor.question(number))
