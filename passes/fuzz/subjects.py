"""What is fuzzed: passes, or somebody else's optimizer. Each is tried on one model at a time."""

from collections import Counter
from collections.abc import Callable, Collection, Container, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, NamedTuple, Protocol

from ...graph import Graph, InputError, load
from ...graph.formats import save
from ..check import Sampling, Verdict, ordinary_sample
from ..check.checker import UNUSED
from ..driver import Pass
from ..external.repeating import LoadedOptimizer
from ..instances.generator import Generator
from ..instances.steering import hints_in
from ..pipeline import BUILT_IN, run_passes
from ..rule import Rule
from ..selection import members
from ..skips import Skips
from ..step import Step
from ..timeline import Halt, Timeline
from ..write import WRITE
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
    def expected(self) -> Mapping[str, bool]:
        """The rewrites that it is known to have, and whether a run needs each in order to pass."""
        ...

    def generator(self) -> Generator:
        """One that is steered toward what the subject looks for."""
        ...

    def examine(self, trial: Trial) -> CaseResult: ...


@dataclass(frozen=True)
class PassSubject:
    """The user's passes are under test, if there are any. Built-in ones only prepare the graph."""

    passes: Sequence[Pass]
    skip: Collection[str] = ()

    def __post_init__(self) -> None:
        names = Counter(rule.name for rule in self.rules)
        if twice := [name for name, count in names.items() if count > 1]:
            raise InputError(f"two rules are called {twice[0]}, so their steps would be mixed up")

    @cached_property
    def _own(self) -> list[Pass]:
        return [x for x in self._running if x not in (*BUILT_IN.values(), WRITE)]

    @cached_property
    def _running(self) -> list[Pass]:
        return [each for each in members(self.passes) if each.name not in self.skip]

    @property
    def name(self) -> str:
        return ", ".join(dict.fromkeys(each.name for each in self._own or self.passes))

    @cached_property
    def rules(self) -> list[Rule]:
        rules = (rule for each in self._own or self._running for rule in each.rules)
        return [rule for rule in dict.fromkeys(rules) if rule.name not in self.skip]

    @property
    def expected(self) -> dict[str, bool]:
        bare = [each.name for each in self._own if not each.rules]
        return dict.fromkeys([*(rule.name for rule in self.rules), *bare], bool(self._own))

    def generator(self) -> Generator:
        return Generator(self.rules)

    def examine(self, trial: Trial) -> CaseResult:
        graph = load(trial.model)
        if self._own:  # most models leave them idle, and then nothing needs a check
            with trial.running():
                timeline, made = self.run(graph.copy(), None)
            if not any(step.deltas for step, _ in made):
                return outcome_of(timeline, (), trial, lambda _: trial.model)
        timeline, made = self.run(graph, Sampling())
        rewrites = tuple(name for step, name in made if _is_tested(step))
        preparing = {step.index for step in timeline.steps} - {step.index for step, _ in made}
        return outcome_of(timeline, rewrites, trial, partial(_result, timeline, trial), preparing)

    def run(
        self, graph: Graph, sampling: Sampling | None
    ) -> tuple[Timeline, list[tuple[Step, str]]]:
        """With the steps of the passes under test, and the name under which each is expected."""
        timeline, made = Timeline(graph, sampling), list[tuple[Step, str]]()
        timeline.skips = Skips(self.skip)
        for each in self.passes:
            start = len(timeline.steps)
            run_passes(timeline, [each])
            bare = each in self._own and not each.rules
            steps = timeline.steps[start:] if each in self._own or not self._own else ()
            made += ((step, each.name if bare else step.origin.rule) for step in steps)
        return timeline, made


def _is_tested(step: Step) -> bool:
    """Where no output looks, any rewrite of values would pass. Only a region may rest on that."""
    if step.verdict == Verdict.MASKED:
        return any(wire.region for delta in step.patches for wire in delta.shunts)
    return bool(step.deltas) and (step.judgement is not UNUSED or not _rewires(step))


def _rewires(step: Step) -> bool:
    return any(delta.shunts for delta in step.deltas)


def _result(timeline: Timeline, trial: Trial, step: Step) -> Path:
    """A false region changes nothing by itself, so what later steps make of it is wanted too."""
    graph = timeline.graph_at(step.index if _rewires(step) else timeline.position)[0]
    save(graph, path := trial.folder / "after.onnx")
    return path


@dataclass(frozen=True)
class OptimizerSubject:
    optimizer: LoadedOptimizer
    tolerance: float | None = None

    @property
    def name(self) -> str:
        return f"{self.optimizer.name} {self.optimizer.version}".strip()

    @property
    def expected(self) -> dict[str, bool]:
        return {}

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
            failure = recording.failure or f"{recording.name} {recording.ending}."
            recording = recording._replace(events=(), failure=failure)
        with suppress(Halt):
            recording.play(timeline)
        rewrites = tuple(" ".join(sorted(rewritten_ops(x))) for x in timeline.steps if x.deltas)
        return outcome_of(
            timeline, rewrites, trial, lambda _: recording.folder / recording.events[-1].file
        )


def outcome_of(
    timeline: Timeline,
    rewrites: tuple[str, ...],
    trial: Trial,
    result: Callable[[Step], Path],
    preparing: Container[int] = (),
) -> CaseResult:
    if (step := gravest_step(timeline, preparing)) is None:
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
