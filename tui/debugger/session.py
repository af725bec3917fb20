"""All that the user's moves change. Drawing only reads it."""

from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from ..draw.lanes import Folds
from ..lesson import LessonError, lesson_of
from ..outline import StepGroup
from ..plan import Plan
from ..trace.blocks import Blocks
from ..trace.costs import Costs
from .breakpoints import Stops
from .cursor import Cursor
from .run import Run
from .tutor import Teaching, Tutor

_State = TypeVar("_State")
MOST_HOPS = 6
SMALL_MODEL = 16  # nodes; up to here the model as loaded is drawn in boxes
_WAITING = "The engine is working on the next step."


@lru_cache(maxsize=1)
def _costs(blocks: Blocks, narrowing: int) -> Costs:
    """Made anew whenever more steps narrow a type."""
    return Costs(blocks)


@dataclass
class Scroll:
    top: int = 0
    left: int = 0
    follow: bool = True  # whether to keep the selection in sight

    def by(self, rows: int, columns: int = 0) -> None:
        self.top, self.left, self.follow = self.top + rows, self.left + columns, False


@dataclass
class ViewOptions:
    """What single views are set to show."""

    hops: int = 1  # Patch
    grid_axes: tuple[int, ...] = ()  # Picture
    grid_sizes: tuple[tuple[str, int], ...] = ()
    folds: Folds = field(default_factory=Folds)  # Graph
    asks_why_not: bool = False  # Node
    sample: int = 0  # Values
    group: StepGroup | None = None  # Steps: the current row, if that is no step
    filter: str = ""
    own: dict[type, Any] = field(default_factory=dict[type, Any])

    def of(self, kind: type[_State]) -> _State:
        """The settings that a view defines for itself."""
        if kind not in self.own:
            self.own[kind] = kind()
        return self.own[kind]


class Session:
    def __init__(self, plan: Plan | None) -> None:
        self.plan = plan
        self.next_run: Run | None = None  # takes over once it gets to the user's place
        self.cursor = Cursor()
        self.view = "patch"
        self.scroll = Scroll()
        self.options = ViewOptions()
        self.teaching = Teaching()
        self.stops = Stops()
        self.notice = ""  # shown until the next key
        self.playing = 0  # the direction of autoplay
        self.is_big = False  # the model is too big for boxes, and has no lesson that shows it
        self._has_chosen_view = False
        self._blocks: Blocks | None = None

    @property
    def blocks(self) -> Blocks:
        """The model must be loaded."""
        if self._blocks is None or self._blocks.history is not self.run.history:
            self._blocks = Blocks(self.run.history)
        self._blocks.follow()
        return self._blocks

    @property
    def costs(self) -> Costs:
        return _costs(self.blocks, self.run.narrowing)

    @property
    def run(self) -> Run:
        return self.cursor.run

    @property
    def title(self) -> str:
        return "patchstep" if self.plan is None else Path(self.plan.model).absolute().name

    def adopt(self, plan: Plan, run: Run, number: int) -> None:
        """Change to a new run. Wires are known by their names there."""
        cursor = self.cursor
        selected = cursor.wire and cursor.graph.wire(cursor.wire).name
        if self.plan and self.plan.model != plan.model:
            selected, self.stops.watches, self.view = None, {}, "patch"
            self.options, self._has_chosen_view = ViewOptions(self.options.hops), False
        self.plan, cursor.run, self.next_run, self.notice = plan, run, None, ""
        try:
            lesson = lesson_of(plan)
        except LessonError as error:
            lesson, self.notice = None, str(error)
        self.teaching.tutor = lesson and Tutor(lesson, run)
        if lesson and lesson.exercise and plan.model not in self.teaching.solved:
            run.withhold()
        self.is_big = len(self.blocks.leaves) > SMALL_MODEL and not lesson
        self.go(number)
        if self.view == "model" and not number:  # the largest block shows best what there is to see
            largest = max(self.blocks.root.parts, key=lambda part: part.size, default=None)
            if largest and (id := self.blocks.leaves[largest.first].node) is not None:
                cursor.select(id)
        watched = ((cursor.history.wires_named(name), name) for name in self.stops.watches.values())
        self.stops.watches = {wire: name for wires, name in watched for wire in islice(wires, 1)}
        again = cursor.history.wires_named(selected) if selected else ()
        graph = cursor.shown
        cursor.selected = next((wire for wire in again if graph.get(wire[0])), cursor.selected)

    def go(self, number: int, part: int = 0) -> None:
        self.cursor.go(number, part)
        if self.is_big and not self._has_chosen_view:
            self.view = "patch" if self.cursor.number else "model"
        self.options.group, self.options.sample, self.teaching.paused = None, 0, False
        if self.view not in ("graph", "steps", "cost"):
            self.scroll.top = self.scroll.left = 0

    def advance(self, direction: int) -> None:
        if direction > 0 and self.teaching.would_pause(self.cursor.number):
            self.teaching.paused, self.playing, self.notice = True, 0, "n shows the answer."
            return
        if 0 <= (number := self.cursor.number) + direction <= self.cursor.last:
            tutor = self.teaching.tutor
            self.go(tutor.placement.beyond(number, direction) if tutor else number + direction)
            return
        self.playing *= direction > 0 and self.run.state == "running"
        waiting = self.run.state in ("loading", "running")
        end = _WAITING if waiting else "This is the last step."
        self.notice = end if direction > 0 else "This is the model as loaded."

    def catch_up(self) -> None:
        """Take in new steps now, so that no key has to, and stop saying that there is none."""
        cursor = self.cursor
        if self._blocks:
            self._blocks.follow()
        if self.notice == _WAITING and (
            cursor.number < cursor.last or self.run.state == "finished"
        ):
            self.notice = ""

    def over_pass(self, direction: int) -> None:
        """To the end of this pass or the next, or back to just before it."""
        cursor = self.cursor
        groups = self.run.outline.groups_of(min(cursor.number + (direction > 0), cursor.last))
        if groups:
            self.go(groups[0].last if direction > 0 else groups[0].first - 1)

    def to_fault(self, last: bool = False) -> None:
        run = self.run
        if run.withheld is not None:
            self.notice = "That is for you to find: X guesses this step, and U gives up."
            return
        if not run.grounds["broken"]:
            self.notice = f"No step is broken{'' if run.state == 'finished' else ' so far'}."
        if first := run.first_finding:
            self.go(run.numbers_of(run.faults[first])[-1] if last else first)
            if run.faults[first] == "doubtful":
                self.notice += " But this one is doubtful."
        elif failed := [n for n, step in enumerate(run.steps, 1) if step.finding.traceback]:
            self.go(failed[-1 if last else 0])
            self.notice += " But at this one a rule failed."
        elif run.narrowing and (ranked := self.costs.ranked()):
            self.go(ranked[0])
            self.notice += " This one costs most; $ lists the others."

    def play(self, direction: int) -> None:
        self.playing = 0 if self.playing == direction else direction

    def play_on(self) -> None:
        cursor = self.cursor
        start = cursor.number
        self.advance(self.playing)
        if cursor.number != start and (reason := self.stops.reason(cursor.history, cursor.number)):
            self.playing, self.notice = 0, reason

    def resume(self, direction: int) -> None:
        """Continue to the next breakpoint, or change of a watched wire."""
        cursor = self.cursor
        for number in range(
            cursor.number + direction, cursor.last + 1 if direction > 0 else 0, direction
        ):
            if reason := self.stops.reason(cursor.history, number):
                self.go(number)
                self.notice = reason
                return
        self.go(cursor.last if direction > 0 else 0)
        self.notice = "No breakpoint was hit." + ("" if self.stops.breakpoints else " b sets one.")

    def turn_part(self, direction: int) -> None:
        cursor = self.cursor
        shared = cursor.step is not None and len(cursor.step.changes) > 1
        if self.view == "values" or (self.view == "picture" and not shared):
            self.options.sample += direction
        elif cursor.step and cursor.step.changes:
            self.go(cursor.number, (cursor.part + direction) % len(cursor.step.changes))

    def show(self, view: str) -> None:
        self.view, self.scroll, self._has_chosen_view = view, Scroll(), True
        self.options.group, self.options.asks_why_not = None, False

    def widen(self, hops: int) -> None:
        self.options.hops = min(max(self.options.hops + hops, 0), MOST_HOPS)
        self.notice = f"Neighbours within {self.options.hops} of the patch."

    def reveal(self, id: int) -> None:
        """Select a node, at the nearest step that has it."""
        cursor = self.cursor
        if not any(side.get(id) for side in cursor.sides):
            ticks = [tick for tick, _ in cursor.history.versions(id)]
            self.go(*cursor.history.moment(ticks[0] if ticks[0] > cursor.graph.tick else ticks[-1]))
        cursor.select(id)

    def along_wire(self, direction: int) -> None:
        self.notice = self.cursor.along_wire(direction)
