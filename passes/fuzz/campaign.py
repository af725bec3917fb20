"""One run of the fuzzer: drawing cases, learning from them, and turning faults into findings.

Cases are numbered, and their outcomes are taken in by number, whichever worker ends first. Half of
the cases vary an earlier one that caused a rewrite, and rare rewrites are varied most. Case 500
may only vary those before case 500 - LAG, which have ended however many workers there are. So a
seed and a count always give the same cases.

Faults are taken in the same order, one at a time. One that a finding explains is only counted. Any
other is shrunk, and is a new finding unless it has shrunk into a known one.
"""

import math
import os
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any, Literal, cast

from ...graph import Graph, InputError
from ..external.playing import UNREADABLE
from ..instances.choices import Record
from ..rule import PATIENCE
from ..step import Step
from ..timeline import Timeline
from .outcome import CaseResult, Cause, Fault, FaultKind, op_labels
from .shrinking import graph_of, operations_in, smaller_models
from .subjects import FuzzSubject
from .workers import OUR_HANG, Bench, Job, WorkerPool

DEFAULT_SECONDS = 60
LAG = 64
_LONGEST = 30 * 24 * 3600  # seconds
_KEPT = 8  # cases for each rewrite, the latest
_MOST_WAITING = 8  # faults; drawing more would only prolong the run past its end
_MOST_TRIALS = 150  # in shrinking one fault
_MOST_HANGS = 6  # likewise, since each takes its whole time
_HASTE = 5  # a model that is being shrunk counts as hanging after this part of the time
_SHRINKING = -1  # the ticket of such a model


@dataclass
class Finding:
    fault: Fault
    model: bytes  # the smallest that was found to show it
    graph: Graph | None  # that model, unless the fault is that we cannot make or read it
    case: int  # the first that did
    seconds: float  # into the run
    cases: int = 1  # with this cause
    folder: Path | None = None

    @property
    def kind(self) -> FaultKind:
        return self.fault.cause.kind

    @property
    def nodes(self) -> int:
        return operations_in(self.graph) if self.graph else 0

    @property
    def culprit(self) -> str:
        """The rule, or else the pass and the ops that it rewrote."""
        cause = self.fault.cause
        if cause.rule and not self.fault.failure:
            return cause.rule
        ops = self.fault.ops or (op_labels(self.graph.nodes) if self.graph else ())
        name = cause.pass_name if cause.rule in ("", "crash", UNREADABLE) else cause.rule
        return f"{name or 'the check'} of {', '.join(sorted(ops))}" if ops else name


class Campaign:
    """It draws `count` cases, or for `seconds`, and then shrinks the faults that are waiting."""

    def __init__(
        self,
        subject: FuzzSubject,
        *,
        seconds: float | None = None,
        count: int | None = None,
        seed: int = 0,
        jobs: int = 1,
        timeout: float | None = None,
        fail_fast: bool = False,
        draw: Callable[[Timeline, Step], Any] = lambda timeline, step: None,
    ) -> None:
        """`timeout` is the seconds after which the subject counts as hanging on a model."""
        if not hasattr(os, "fork"):
            raise InputError("fuzzing needs a system that can fork, such as Linux or macOS")
        if seconds is not None and count is not None:
            raise InputError("give seconds or a count, not both")
        for name, number in ("count", count), ("jobs", jobs):
            if number is not None and not (isinstance(cast("object", number), int) and number > 0):
                raise InputError(f"{name} must be a positive whole number, not {number}")
        for name, span in ("seconds", seconds), ("timeout", timeout):
            if span is not None and not 0 < span <= _LONGEST:
                raise InputError(f"{name} must be positive and at most {_LONGEST:,}, not {span}")
        self.subject, self.seed, self.count = subject, seed, count
        self.limit = math.inf if count else seconds or DEFAULT_SECONDS
        self.findings: list[Finding] = []
        self.cases = 0
        self.rewritten = 0  # cases that the subject changed
        self.refused = 0  # cases that it is not meant for
        self.rewrites: Counter[str] = Counter()
        self.shrinking = False
        self.finished = False
        self._bench = Bench(subject, subject.generator(), draw)
        self._jobs, self._timeout, self._fail_fast = min(jobs, LAG), timeout or PATIENCE, fail_fast
        self._start, self._end = time.monotonic(), math.inf
        self._drawn = 0
        self._early: dict[int, CaseResult] = {}  # ended before a case with a lower number
        self._recent: deque[tuple[int, CaseResult]] = deque()  # not yet varied
        self._models: dict[str, deque[Record]] = {}  # by the rewrite that they caused
        self._caused: Counter[str] = Counter()
        self._waiting: deque[tuple[int, CaseResult]] = deque()
        self._known: dict[Cause, Finding] = {}  # causes as they were before shrinking

    @property
    def seconds(self) -> float:
        return min(time.monotonic(), self._end) - self._start

    @property
    def idle_rules(self) -> list[str]:
        blamed = {each.fault.rule for each in self.findings}
        return [x for x in self.subject.expected if not self.rewrites[x] and x not in blamed]

    @property
    def verdict(self) -> Literal["preserved", "broken", "unchecked"]:
        """Any other finding leaves it unchecked, and so does a user's rule that never fired."""
        if any(each.kind.breaks for each in self.findings):
            return "broken"
        untested = not self.rewritten or any(map(self.subject.expected.get, self.idle_rules))
        return "unchecked" if self.findings or untested or not self.finished else "preserved"

    def run(self) -> Iterator[Finding]:
        """Yields each finding as it is made. At an interrupt, those that wait come unshrunk."""
        self._start = time.monotonic()
        with (
            TemporaryDirectory(prefix="patchstep-", ignore_cleanup_errors=True) as scratch,
            closing(WorkerPool(self._bench, self._jobs, Path(scratch))) as pool,
        ):
            try:
                yield from self._findings(pool, Path(scratch))
                self.finished = True
            except KeyboardInterrupt:
                pool.close()
                self._waiting += (each for each in sorted(self._early.items()) if each[1].fault)
                for case, result in self._waiting:
                    assert result.fault
                    if finding := self._filed(case, result.fault, result.model, Path(scratch)):
                        yield finding
                raise
            finally:
                self._end = time.monotonic()

    def _findings(self, pool: WorkerPool, folder: Path) -> Iterator[Finding]:
        while self._waiting or self._keep_busy(pool):
            if not self._waiting:
                self._take(*pool.receive())
                continue
            finding = self._triage(*self._waiting[0], pool, folder)
            self._waiting.popleft()  # only now, so that an interrupt does not lose it
            if finding:
                yield finding
                if self._fail_fast and finding.kind.breaks:
                    return

    def _keep_busy(self, pool: WorkerPool) -> bool:
        """Whether any case is under way."""
        while pool.idle and self._may_draw():
            pool.submit(self._drawn, self._job(self._drawn))
            self._drawn += 1
        return bool(pool.busy)

    def _may_draw(self) -> bool:
        wanted = self._drawn != self.count and self.seconds < self.limit
        return wanted and self._drawn < self.cases + LAG and len(self._waiting) < _MOST_WAITING

    def _job(self, number: int) -> Job:
        while self._recent and self._recent[0][0] <= number - LAG:
            outcome = self._recent.popleft()[1]
            assert outcome.record is not None
            for rewrite in dict.fromkeys(outcome.rewrites):
                self._models.setdefault(rewrite, deque(maxlen=_KEPT)).append(outcome.record)
                self._caused[rewrite] += 1
        random, like = Random(f"{self.seed} {number}"), None
        if self._models and number % 2:
            weights = [1 / self._caused[rewrite] for rewrite in self._models]
            like = random.choice(random.choices(list(self._models.values()), weights)[0])
        return Job(self._timeout, seed=random.getrandbits(48), like=like)

    def _take(self, number: int, outcome: CaseResult) -> None:
        self._early[number] = outcome
        while ended := self._early.pop(self.cases, None):
            self.rewrites.update(ended.rewrites)
            self.rewritten += bool(ended.rewrites)
            self.refused += ended.refused
            # The variations of a broken model would mostly show its fault again.
            if ended.rewrites and not (ended.fault and ended.fault.cause.kind.breaks):
                self._recent.append((self.cases, ended))
            if ended.fault:
                self._waiting.append((self.cases, ended))
            self.cases += 1

    def _try(self, job: Job, pool: WorkerPool) -> CaseResult:
        """Meanwhile the other workers go on with new cases."""
        while not pool.idle:
            self._take(*pool.receive())
        pool.submit(_SHRINKING, job)
        while True:
            self._keep_busy(pool)
            ticket, outcome = pool.receive()
            if ticket == _SHRINKING:
                return outcome
            self._take(ticket, outcome)

    def _explaining(self, cause: Cause) -> Finding | None:
        explaining = (each for each in self.findings if each.fault.cause.explains(cause))
        return self._known.get(cause) or next(explaining, None)

    def _triage(
        self, case: int, first: CaseResult, pool: WorkerPool, folder: Path
    ) -> Finding | None:
        assert first.fault
        fault, model = first.fault, first.model
        # Each trial of a hang of ours would take a minute.
        if model and fault.cause != OUR_HANG and not self._explaining(fault.cause):
            self.shrinking = True
            fault, model = self._shrunk(fault, model, pool, folder)
            self.shrinking = False
        finding = self._filed(case, fault, model, folder)
        if known := self._explaining(fault.cause):
            self._known[first.fault.cause] = known
        return finding

    def _filed(self, case: int, fault: Fault, model: bytes, folder: Path) -> Finding | None:
        """A new finding, unless one explains the fault."""
        if known := self._explaining(fault.cause):
            known.cases += 1
            return None
        self.findings.append(Finding(fault, model, graph_of(model, folder), case, self.seconds))
        return self.findings[-1]

    def _shrunk(
        self, first: Fault, whole: bytes, pool: WorkerPool, folder: Path
    ) -> tuple[Fault, bytes]:
        hangs = first.cause.kind == FaultKind.HANG
        seconds = self._timeout / _HASTE if hangs else self._timeout
        fault, model, tried, gains = first, whole, {whole}, 0
        candidates = smaller_models(model, fault.inputs, folder)
        while len(tried) <= _MOST_TRIALS and (smaller := next(candidates, None)):
            if smaller in tried:
                continue
            tried.add(smaller)
            found = self._try(Job(seconds, smaller), pool).fault
            if found and found.cause.resembles(fault.cause):
                fault, model, gains = found, smaller, gains + 1
                if self._explaining(fault.cause):
                    return fault, model
                if hangs and gains == _MOST_HANGS:
                    break
                candidates = smaller_models(model, fault.inputs, folder)
        for each in dict.fromkeys((model, whole)):  # in haste, a slow model may have passed for one
            last = self._try(Job(self._timeout, each, pictured=True), pool).fault
            if last and last.cause.resembles(fault.cause):
                return last, each
        return first, whole
