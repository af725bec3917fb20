"""What is fuzzed: passes, or somebody else's optimizer. Each is tried on one model at a time."""

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple, Protocol

from ...graph import Graph, InputError, load
from ...graph.formats import save
from ..check import Sampling, ordinary_sample
from ..driver import Pass
from ..external.repeating import LoadedOptimizer
from ..instances.generator import Generator
from ..instances.steering import hints_in
from ..pipeline import run_passes
from ..rule import Rule
from ..selection import members
from ..skips import Skips
from ..step import Origin, Step
from ..timeline import Halt, Timeline
from .outcome import CaseResult, FaultKind, fault_of, gravest_step, rewritten_ops


class Trial(NamedTuple):
    model: Path
    folder: Path  # for scratch files
    running: Callable[[], AbstractContextManager[None]]  # meanwhile, a crash is the subject's
    draw: Callable[[Timeline, Step], Any] | None  # if set, a fault gets a picture and its result


class FuzzSubject(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def rules(self) -> Sequence[Rule]:
        """Those that are under test, as far as they are known."""
        ...

    def generator(self) -> Generator:
        """One that is steered toward what the subject looks for."""
        ...

    def examine(self, trial: Trial) -> CaseResult: ...


@dataclass(frozen=True)
class PassSubject:
    passes: Sequence[Pass]
    skip: Collection[str] = ()

    @property
    def name(self) -> str:
        own = [x for x in self.passes if not all(rule.built_in for rule in x.rules)]
        return ", ".join(dict.fromkeys(each.name for each in own or self.passes))

    @property
    def rules(self) -> list[Rule]:
        """The user's, if there are any: built-in ones beside them only prepare the graph."""
        running = (each for each in members(self.passes) if each.name not in self.skip)
        rules = dict.fromkeys(x for each in running for x in each.rules if x.name not in self.skip)
        return [rule for rule in rules if not rule.built_in] or list(rules)

    def generator(self) -> Generator:
        return Generator(self.rules)

    def examine(self, trial: Trial) -> CaseResult:
        graph, timeline = load(trial.model), None
        own = {rule.name for rule in self.rules if not rule.built_in}
        if own:  # most models leave them idle, and then nothing needs a check
            with trial.running():
                timeline = self.run(graph.copy(), None)
        if timeline is None or any(x.origin.rule in own and x.deltas for x in timeline.steps):
            timeline = self.run(graph, Sampling())
        steps = (step for step in timeline.steps if not own or step.origin.rule in own)
        rewrites = tuple(step.origin.rule for step in steps if step.deltas)
        return outcome_of(timeline, rewrites, trial, lambda step: _result(timeline, step, trial))

    def run(self, graph: Graph, sampling: Sampling | None) -> Timeline:
        timeline = Timeline(graph, sampling)
        timeline.skips = Skips(self.skip)
        run_passes(timeline, self.passes)
        return timeline


def _result(timeline: Timeline, step: Step, trial: Trial) -> Path:
    """A false region changes nothing by itself, so what later steps make of it is wanted too."""
    rewires = any(delta.shunts for delta in step.deltas)
    graph = timeline.graph_at(step.index if rewires else timeline.position)[0]
    save(graph, path := trial.folder / "after.onnx")
    return path


@dataclass(frozen=True)
class OptimizerSubject:
    optimizer: LoadedOptimizer
    tolerance: float | None = None
    rules: Sequence[Rule] = ()

    @property
    def name(self) -> str:
        return f"{self.optimizer.name} {self.optimizer.version}".strip()

    def generator(self) -> Generator:
        return Generator(hints=hints_in(self.optimizer.source))

    def examine(self, trial: Trial) -> CaseResult:
        """Only its result counts, and hooks are slow, so they are used only to blame a fault."""
        with trial.running():
            if not self.optimizer.takes(trial.model):
                return CaseResult(refused=True)
        outcome = self._examine(trial, watched=False)
        if not (outcome.fault and self.optimizer.has_hooks):
            return outcome
        blamed = self._examine(trial, watched=True).fault
        same = blamed and blamed.cause.kind == outcome.fault.cause.kind
        # The tool's own steps may be cleared where our cut of their sum is not.
        cleared = not blamed and outcome.fault.cause.kind == FaultKind.DOUBTFUL
        return replace(outcome, fault=blamed) if same or cleared else outcome

    def _examine(self, trial: Trial, watched: bool) -> CaseResult:
        with trial.running():
            recording = self.optimizer.run(trial.model, Path(mkdtemp(dir=trial.folder)), watched)
        timeline = Timeline(load(trial.model), Sampling(), tolerance=self.tolerance)
        if recording.ending:  # what it did until then is no result
            origin = Origin(recording.name, "crash")
            timeline.fail(origin, f"{recording.name} {recording.ending}.", recording.failure)
        else:
            with suppress(Halt):
                recording.play(timeline)
        rewrites = tuple(" ".join(sorted(rewritten_ops(x))) for x in timeline.steps if x.deltas)
        return outcome_of(
            timeline, rewrites, trial, lambda _: recording.folder / recording.events[-1].file
        )


def outcome_of(
    timeline: Timeline, rewrites: tuple[str, ...], trial: Trial, result: Callable[[Step], Path]
) -> CaseResult:
    if (step := gravest_step(timeline)) is None:
        return CaseResult(rewrites=rewrites)
    fault = fault_of(timeline, step)
    needs_meaning = fault.cause.kind in (FaultKind.UNCHECKED, FaultKind.INVALID, FaultKind.CRASH)
    if needs_meaning and not ordinary_sample(timeline.original):
        return CaseResult()  # it may have no meaning to preserve, and its rewrites are not tested
    if trial.draw:
        fault = replace(fault, picture=trial.draw(timeline, step))
    if trial.draw and fault.cause.kind.breaks:
        with suppress(InputError):  # a rule's result may be such that no file can hold it
            fault = replace(fault, after=_whole(result(step), trial.folder))
    return CaseResult(rewrites=rewrites, fault=fault)


def _whole(model: Path, folder: Path) -> bytes:
    """With its defects, and with any weights that lie beside it."""
    with suppress(InputError):
        if file := load(model, lenient=True).header.file:
            file.store(model := folder / "whole.onnx")
    return model.read_bytes()
