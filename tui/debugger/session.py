"""Where the user stands in a run, and the moves that they can make. No drawing, no terminal."""

from itertools import islice
from pathlib import Path

from ..draw.labels import mark_of
from ..draw.lanes import Folds
from ..lesson import LessonError, lesson_of
from ..plan import Plan
from ..trace.history import History, Snapshot, shunts
from ..trace.records import Change, NodeRecord, StepRecord, WireId
from .breakpoints import Breakpoint
from .outline import Group
from .run import Run
from .tutor import Tutor

MOST_HOPS = 6
_WAITING = "The engine is working on the next step."
_LARGEST_SHIFT = 200  # steps by which a rerun may put off the current step and still be waited for


class Session:
    def __init__(self, plan: Plan | None) -> None:
        self.plan = plan
        self.run = Run()
        self.next_run: Run | None = None  # takes over once it gets to the user's place
        self.number = 0  # of the current step; 0 is the model as loaded
        self.part = 0  # which of the step's patches
        self.side = 1  # 0 before, 1 after
        self.selected: WireId | None = None
        self.notice = ""  # shown until the next key
        self.playing = 0  # the direction of autoplay

        self.view = "patch"
        self.scroll = 0
        self.pan = 0
        self.overflows = False  # whether the view is wider than the screen
        self.follow = True  # whether to scroll to the selection
        self.paired = False  # whether both sides are on the screen
        self.abridged = False  # whether the heading has had to cut its sentences
        self.asks_why_not = False
        self.hops = 1
        self.folds = Folds()
        self.group: Group | None = None  # the row of the step list, if that is no step
        self.filter = ""
        self.sample = 0
        self.grid_axes: tuple[int, ...] = ()
        self.grid_sizes: tuple[tuple[str, int], ...] = ()

        self.tutor: Tutor | None = None
        self.shows_lesson = True
        self.pauses = False  # whether a lesson's question comes between two steps
        self.paused = False

        self.breakpoints: list[Breakpoint] = []
        self.watches: dict[WireId, str] = {}
        self._forks: list[WireId] = []  # the other ways that the last move along a wire had

    @property
    def title(self) -> str:
        return "patchstep" if self.plan is None else Path(self.plan.model).absolute().name

    @property
    def history(self) -> History:
        return self.run.history

    @property
    def last(self) -> int:
        return len(self.run.steps)

    @property
    def step(self) -> StepRecord | None:
        return self.run.steps[self.number - 1] if self.number else None

    @property
    def patch(self) -> tuple[Snapshot, Snapshot, Change]:
        return self.history.around(self.number, self.part)

    @property
    def sides(self) -> tuple[Snapshot, Snapshot]:
        """The graph before and after the whole step."""
        return self.history.after(max(self.number - 1, 0)), self.history.after(self.number)

    @property
    def one_sided(self) -> bool:
        """Whether the view shows either the graph before the step or the one after it."""
        shows_graph = self.view == "graph" or (self.view == "patch" and not self.paired)
        return shows_graph and bool(self.step and self.step.changes)

    @property
    def graph_step(self) -> int:
        """The step after which the graph is the one that is shown and has the selected node."""
        missing = self.selected and self.sides[self.side].get(self.selected[0]) is None
        side = 1 - self.side if missing else self.side
        return max(self.number - 1 + side, 0)

    @property
    def graph(self) -> Snapshot:
        return self.history.after(self.graph_step)

    @property
    def node(self) -> NodeRecord | None:
        return self.graph[self.selected[0]] if self.selected else None

    @property
    def wire(self) -> WireId | None:
        """The selected wire: for an output of the model, the one that it reads."""
        node = self.node
        return self.selected if node is None or node.outputs else next(iter(node.inputs), None)

    def place_in(self, run: Run) -> int | None:
        """The step of a rerun that is the current one, or None if it may be yet to come."""
        if self.step is None:
            return 0
        earlier = self.run.numbers[self.step.identity].index(self.number)
        same = run.numbers.get(self.step.identity, [])
        if earlier < len(same):
            return same[earlier]
        if run.state == "running" and len(run.steps) < self.number + _LARGEST_SHIFT:
            return None
        return min(self.number, len(run.steps))

    def adopt(self, plan: Plan, run: Run, number: int) -> None:
        """Change to a new run. Wires are known by their names there."""
        selected = self.wire and self.graph.wire(self.wire).name
        if self.plan and self.plan.model != plan.model:
            selected, self.watches, self.view = None, {}, "patch"
            self.folds, self.filter, self.grid_axes, self.grid_sizes = Folds(), "", (), ()
        self.plan, self.run, self.next_run, self.notice = plan, run, None, ""
        self.go(number)
        try:
            lesson = lesson_of(plan)
        except LessonError as error:
            lesson, self.notice = None, str(error)
        self.tutor = lesson and Tutor(lesson, run)
        watched = ((self.history.wires_named(name), name) for name in self.watches.values())
        self.watches = {wire: name for wires, name in watched for wire in islice(wires, 1)}
        again = self.history.wires_named(selected) if selected else ()
        graph = self.sides[self.side]
        self.selected = next((wire for wire in again if graph.get(wire[0])), self.selected)

    def go(self, number: int, part: int = 0) -> None:
        self.number, self.part = min(max(number, 0), self.last), part
        self.group, self.sample, self.paused = None, 0, False
        self.selected, self._forks = self._focus(), []
        if self.view not in ("graph", "steps"):
            self.scroll = self.pan = 0

    def _focus(self) -> WireId | None:
        """What the patch is about: its result, or else the first node that it touches."""
        before, after, change = self.patch
        heirs = (pair[self.side] for pair in shunts(before, after, change).items())
        touched = ((id, 0) for id in change if mark_of(before, after, id))
        first = ((life.id, 0) for life in self.history.lives if after.get(life.id))
        return next(iter(heirs), None) or next(touched, None) or next(first, None)

    def advance(self, direction: int) -> None:
        asks = self.pauses and self.tutor and self.tutor.question(self.number)
        if asks and direction > 0 and not self.paused:
            self.paused, self.playing, self.notice = True, 0, "n shows the answer."
            return
        if 0 <= self.number + direction <= self.last:
            self.go(self.number + direction)
            return
        self.playing *= direction > 0 and self.run.state == "running"
        waiting = self.run.state in ("loading", "running")
        end = _WAITING if waiting else "This is the last step."
        self.notice = end if direction > 0 else "This is the model as loaded."

    def stop_waiting(self) -> None:
        """Take back the notice that there is no next step yet, once that is no longer so."""
        if self.notice == _WAITING and (self.number < self.last or self.run.state == "finished"):
            self.notice = ""

    def over_pass(self, direction: int) -> None:
        """To the end of this pass or the next, or back to just before it."""
        groups = self.run.outline.groups_of(min(self.number + (direction > 0), self.last))
        if groups:
            self.go(groups[0].last if direction > 0 else groups[0].first - 1)

    def to_broken(self, which: int) -> None:
        if self.run.broken:
            self.go(self.run.broken[which])
            return
        so_far = "" if self.run.state == "finished" else " so far"
        self.notice = f"No step is broken{so_far}."
        if failed := [n for n, step in enumerate(self.run.steps, 1) if step.finding.traceback]:
            self.go(failed[which])
            self.notice += " But at this one a rule failed."

    def play(self, direction: int) -> None:
        self.playing = 0 if self.playing == direction else direction

    def play_on(self) -> None:
        start = self.number
        self.advance(self.playing)
        if self.number != start and (reason := self._stop_at(self.number)):
            self.playing, self.notice = 0, reason

    def resume(self, direction: int) -> None:
        """Continue to the next breakpoint, or change of a watched wire."""
        for number in range(
            self.number + direction, self.last + 1 if direction > 0 else 0, direction
        ):
            if reason := self._stop_at(number):
                self.go(number)
                self.notice = reason
                return
        self.go(self.last if direction > 0 else 0)
        self.notice = "No breakpoint was hit." + ("" if self.breakpoints else " b sets one.")

    def _stop_at(self, number: int) -> str:
        for point in self.breakpoints if number else ():
            if point.hits(self.history, number):
                return f"Stopped at the breakpoint on {point}."
        for wire, name in self.watches.items() if number else ():
            if self.watched(wire, number - 1) != self.watched(wire, number):
                return f"Stopped because {name} changed."
        return ""

    def toggle_breakpoint(self, point: Breakpoint) -> None:
        if point in self.breakpoints:
            self.breakpoints.remove(point)
            self.notice = f"Removed the breakpoint on {point}."
        else:
            self.breakpoints.append(point)
            self.notice = f"Breakpoint on {point}: c continues to it, C goes back to it."

    def watched(self, wire: WireId, number: int) -> tuple[WireId, object] | None:
        """What stands for a wire after a step, and what is known of it."""
        graph = self.history.after(number)
        heir = self.history.successor(wire, graph.tick)
        return heir and (heir, graph.wire(heir))

    def toggle_watch(self) -> None:
        if self.wire is None:
            return
        tick = self.graph.tick
        same = [wire for wire in self.watches if self.history.successor(wire, tick) == self.wire]
        if same:
            del self.watches[same[0]]
        else:
            self.watches[self.wire] = self.graph.wire(self.wire).name

    def turn_part(self, direction: int) -> None:
        if self.view == "values":
            self.sample += direction
        elif self.step and self.step.changes:
            self.go(self.number, (self.part + direction) % len(self.step.changes))

    def flip(self) -> None:
        self.side = 1 - self.side
        before, after, change = self.patch
        if self.selected and (before, after)[self.side].get(self.selected[0]) is None:
            pairs = shunts(before, after, change).items()
            twins = (pair[self.side] for pair in pairs if pair[1 - self.side] == self.selected)
            self.selected = next(twins, self.selected)

    def show(self, view: str) -> None:
        self.view, self.scroll, self.pan, self.group = view, 0, 0, None
        self.asks_why_not = False

    def widen(self, hops: int) -> None:
        self.hops = min(max(self.hops + hops, 0), MOST_HOPS)
        self.notice = f"Neighbours within {self.hops} of the patch."

    def select(self, id: int) -> None:
        self.selected, self._forks = (id, 0), []

    def reveal(self, id: int) -> None:
        """Select a node, at the nearest step that has it."""
        if not any(side.get(id) for side in self.sides):
            ticks = [tick for tick, _ in self.history.biography(id)]
            self.go(*self.history.moment(ticks[0] if ticks[0] > self.graph.tick else ticks[-1]))
        self.select(id)

    def along_wire(self, direction: int) -> None:
        """To a producer (-1) or a consumer (1) of the selected node."""
        node, graph = self.node, self.graph
        if node is None:
            return
        if direction < 0:
            ways = sorted(dict.fromkeys(node.inputs), key=lambda wire: graph[wire[0]].minor)
        else:
            ways = [(reader.id, 0) for reader in islice(graph.consumers(node.id), 1000)]
        if not ways:
            self.notice = f"{node.name} has no {'producer' if direction < 0 else 'consumer'}."
            return
        self.selected, self._forks = ways[0], ways
        if len(ways) > 1:
            self.notice = f"The first of {len(ways)}; tab takes the next."

    def next_fork(self) -> None:
        """The next producer or consumer of the last move, or else the node's next output."""
        node = self.node
        ways = self._forks
        if node is not None and len(ways) < 2:
            ways = [(node.id, slot) for slot in range(len(node.outputs))]
        if self.selected in ways:
            self.selected = ways[(ways.index(self.selected) + 1) % len(ways)]
