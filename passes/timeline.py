"""The history of one graph. Passes, users' rules and replayed differences all end up here."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Literal

from ..graph import Delta, Graph, InputError, Patch, Wire, apply
from ..graph.history import GraphView
from ..graph.open_host import OpenHost
from .accuracy import Loss, Remedy, valid_tolerance
from .check import Checker, Judgement, Sampling, Verdict
from .check.deviation import Deviation, Yardstick, largest_error
from .check.verdict import worst
from .faults import faults_among
from .loops import LoopWatch
from .progress import Progress
from .skips import Skips
from .step import Origin, Step

NOT_CHECKED = Judgement(Verdict.UNCHECKED, "checking is switched off")


class Halt(Exception):
    """The timeline takes no more steps."""


class Timeline:
    """Owns the graph, which stands after step `position`; 0 is the model as loaded.

    Listeners hear of each new step, and again of an earlier one whose judgement is revised.
    """

    def __init__(
        self,
        graph: Graph,
        sampling: Sampling | None,
        stop_after: int | None = None,
        *,
        fail_fast: bool = False,
        tolerance: float | None = None,
    ) -> None:
        """With no `sampling`, nothing is checked. `fail_fast` takes no step after a broken one.

        `tolerance` is the relative L2 error that lossy steps may cause in each output.
        """
        self.tolerance = valid_tolerance(tolerance)
        if tolerance is not None and sampling is None:
            raise InputError("a tolerance needs measuring, but checking is switched off")
        self.remedy: Remedy | None = None  # if a conversion overflows or exceeds the tolerance
        self._outputs: dict[int, dict[str, Deviation]] = {}  # by position
        self.graph = graph
        self.original = graph.copy()
        self.notes: list[str] = []  # what the user should hear once, whatever the verdict
        self.steps: list[Step] = []
        self.position = 0
        self.nodes_before = graph.operation_count
        self.stop_after = stop_after
        self.fail_fast = fail_fast
        self.halted = False  # `stop_after` or `fail_fast` left steps untaken
        self.progress = Progress()
        self.sampling = sampling
        self.checker = None if sampling is None else Checker(graph, sampling)
        self.skips = Skips()
        # Why a user's rule last declined a node, by pass, rule and qualified name.
        self.refusals: dict[tuple[str, str, str], str | None] = {}
        self.loops = LoopWatch(graph)
        self.listeners: list[Callable[[Step], None]] = []
        self.bodies: dict[OpenHost, list[Timeline]] = {}  # those that passes have entered
        self.inner_steps: dict[
            int, tuple[Timeline, Step]
        ] = {}  # as their bodies saw them, by index

    @property
    def outermost(self) -> "Timeline":
        """That of the model, if this is a body's."""
        return self

    @property
    def next_index(self) -> int:
        """The number that the user will see on the next step."""
        return len(self.outermost.steps) + 1

    def qualified(self, name: str) -> str:
        """A node's name, told apart from the same name in another body."""
        return name

    @property
    def verdict(self) -> Literal["preserved", "lossy", "broken", "unchecked"]:
        verdicts = {step.verdict for step in self.steps}
        if Verdict.BROKEN in verdicts:
            return "broken"
        if not self.checker or verdicts & {Verdict.UNCHECKED, Verdict.DOUBTFUL}:
            return "unchecked"
        return "lossy" if Verdict.LOSSY in verdicts else "preserved"

    @cached_property
    def yardstick(self) -> Yardstick:
        """The samples on which errors are measured, with the first graph's outputs."""
        return Yardstick(self.original, self.sampling or Sampling())

    @property
    def outputs(self) -> dict[str, Deviation]:
        """Each output's `error` and `cosine`, between the first graph and the current one."""
        if self.checker and self.position not in self._outputs:
            self._outputs[self.position] = self.yardstick.measure(self.graph)
        return self._outputs.get(self.position, {})

    @property
    def within_tolerance(self) -> bool | None:
        """None unless the run is lossy, a tolerance is given, and the outputs can be measured."""
        return self.is_within(self.tolerance)

    def is_within(self, tolerance: float | None) -> bool | None:
        if self.verdict != "lossy" or tolerance is None:
            return None
        error = largest_error(self.outputs)
        return None if error is None else bool(error <= tolerance)

    @property
    def first_broken(self) -> Step | None:
        return next((step for step in self.steps if step.verdict == Verdict.BROKEN), None)

    @property
    def faults(self) -> list[list[Step]]:
        """The broken and doubtful steps, a list for each distinct fault, the gravest first."""
        return faults_among(self.steps)

    def commit(self, origin: Origin, patch: Patch) -> Step:
        """Apply, judge and record a patch. A PatchError leaves everything as it was."""
        self.make_room()
        delta, judgement = self._apply(patch)
        return self._record(origin, patch.explanation, judgement, [delta], patch.detail)

    def commit_judged(
        self, origin: Origin, patch: Patch, judgement: Judgement, loss: Loss | None = None
    ) -> Step:
        """Apply and record a patch that the caller has judged. Nothing is proved or searched."""
        self.make_room()
        self.end_pass()  # afterwards, what earlier steps add up to could not be told from this one
        judgement = judgement if self.checker else NOT_CHECKED
        delta = self._accept(patch, judgement)
        return self._record(origin, patch.explanation, judgement, [delta], patch.detail, loss=loss)

    def attempt(self, origin: Origin, patch: Patch) -> Step | None:
        """Commit the patch unless it is broken or doubtful, for a caller with another to try."""
        if not self.checker:
            return self.commit(origin, patch)
        self.make_room()
        delta, judgement = self.checker.apply(patch, unless_faulty=True)
        if delta is None:
            return None
        return self._record(origin, patch.explanation, judgement, [delta], patch.detail)

    def commit_together(self, origin: Origin, patches: Iterable[Patch], sentence: str) -> None:
        """Patches that share a step, each made after the one before it is applied.

        `sentence` has `{}` for their number. A broken patch gets a step of its own.
        """
        batch: list[tuple[Patch, Delta, Judgement]] = []

        def record(results: Sequence[tuple[Patch, Delta, Judgement]]) -> None:
            if results:
                (first, *others), deltas, judgements = zip(*results, strict=True)
                explanation = sentence.format(len(results)) if others else first.explanation
                gravest = max(range(len(results)), key=lambda at: results[at][2].gravity)
                self._record(origin, explanation, worst(judgements), list(deltas), gravest=gravest)

        try:
            for patch in patches:
                self.make_room()
                delta, judgement = self._apply(patch)
                if judgement.verdict == Verdict.BROKEN and batch:
                    self.graph.undo(delta)  # listeners expect the graph as each step leaves it
                    record(batch)
                    self.graph.redo(delta)
                    batch = []
                batch.append((patch, delta, judgement))
                if judgement.verdict == Verdict.BROKEN:
                    record(batch)
                    batch = []
        finally:
            record(batch)

    def adopt(self, step: Step, patch: Patch | None, explanation: str) -> Step:
        """Record a step of a body, which was judged there. The patch replaces the body's host."""
        deltas = [self._accept(patch, step.judgement)] if patch else []
        told = step.judgement, deltas, step.detail, step.failure
        return self._record(step.origin, explanation, *told, endless=step.endless)

    def conclude(self, origin: Origin, explanation: str, judgement: Judgement) -> Step:
        """Record a check that changes nothing."""
        return self._record(origin, explanation, judgement, [])

    def revise(self, step: Step, judgement: Judgement) -> None:
        step.judgement = judgement
        for listener in self.listeners:
            listener(step)

    def fail(
        self, origin: Origin, explanation: str, failure: str = "", *, endless: bool = False
    ) -> Step:
        """Record that a rule raised, looped or gave an invalid patch, or met a dead end."""
        self.make_room()
        judgement = Judgement(Verdict.UNCHECKED, explanation)
        return self._record(origin, explanation, judgement, [], failure=failure, endless=endless)

    def end_pass(self) -> None:
        """A boundary, where errors that add up over several steps are looked for."""
        for delta, judgement in self._late_findings():
            step = next(s for s in reversed(self.steps) if any(d is delta for d in s.deltas))
            self.revise(step, worst([judgement, step.judgement]))

    def _late_findings(self) -> Sequence[tuple[Delta, Judgement]]:
        return self.checker.end_pass() if self.checker else ()

    def view_at(self, position: int) -> GraphView:
        view = GraphView(self.graph)
        view.undo([delta for step in self.steps[position : self.position] for delta in step.deltas])
        view.redo([delta for step in self.steps[self.position : position] for delta in step.deltas])
        return view

    def graph_at(self, position: int) -> tuple[Graph, dict[Wire, Wire]]:
        """A copy of the graph after that step, and the copy's wire for each of the timeline's."""
        return self.view_at(position).copy()

    def seek(self, position: int) -> None:
        if not 0 <= position <= len(self.steps):
            raise IndexError(f"there is no step {position}; the last is {len(self.steps)}")
        for step in reversed(self.steps[position : self.position]):
            for delta in reversed(step.deltas):
                self.graph.undo(delta)
        for step in self.steps[self.position : position]:
            for delta in step.deltas:
                self.graph.redo(delta)
        self.position = position

    def make_room(self) -> None:
        """Raises Halt if no more steps are wanted."""
        if len(self.steps) == self.stop_after or (self.fail_fast and self.first_broken):
            self.end_pass()
            self.halted = True
            raise Halt
        if self.position != len(self.steps):
            raise RuntimeError("seek to the last step before adding one")

    def _apply(self, patch: Patch) -> tuple[Delta, Judgement]:
        if self.checker:
            delta, judgement = self.checker.apply(patch)
            assert delta
            return delta, judgement
        return apply(self.graph, patch), NOT_CHECKED

    def _accept(self, patch: Patch, judgement: Judgement) -> Delta:
        return self.checker.accept(patch, judgement) if self.checker else apply(self.graph, patch)

    def _record(
        self,
        origin: Origin,
        explanation: str,
        judgement: Judgement,
        deltas: list[Delta],
        detail: object = None,
        failure: str = "",
        gravest: int = 0,
        loss: Loss | None = None,
        endless: bool = False,
    ) -> Step:
        self.position += 1
        self.progress.settle(*(node for delta in deltas for node in delta.removed))
        step = Step(self.position, origin, explanation, judgement, deltas, detail, failure, gravest)
        step.loss, step.endless = loss, endless
        self.steps.append(step)
        for listener in self.listeners:
            listener(step)
        return step
