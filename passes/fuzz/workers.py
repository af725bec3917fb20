"""The processes that try models, so that a crash or a hang costs one case.

They are forks, which inherit the subject as it is loaded: a new one is ready at once. A worker
limits its own time with `faulthandler`, which also stops compiled code and tells where it stood.
"""

from __future__ import annotations

import faulthandler
import gc
import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, cast

from ...graph import InputError
from ...graph.formats import save
from ..instances.choices import Record
from ..instances.generator import Generator as GraphGenerator
from ..step import Step
from ..timeline import Timeline
from .outcome import CaseResult, Cause, Fault, FaultKind, message_of
from .subjects import FuzzSubject, Trial

_OUR_SECONDS = 60  # for drawing and checking a small model, which takes a thousandth of that
OUR_HANG = Cause(FaultKind.OURS, "", message="hang")
_TIMED_OUT = "Timeout ("  # how faulthandler begins its report
_LAST_LINES = 40


class Job(NamedTuple):
    """A model to try, or else how to draw one."""

    seconds: float  # that the subject may take
    model: bytes = b""
    seed: int = 0
    like: Record | None = None
    pictured: bool = False


@dataclass(frozen=True)
class Bench:
    subject: FuzzSubject
    generator: GraphGenerator
    draw: Callable[[Timeline, Step], Any]


class Worker:
    def __init__(self, bench: Bench, folder: Path) -> None:
        self._bench, self._folder = bench, folder
        self._model, self._log = folder / "model.onnx", folder / "log"
        self._in_subject = multiprocessing.RawValue("b", False)
        self._pid, self._seconds = 0, 0.0
        folder.mkdir()

    def start(self, job: Job, others: list[Connection]) -> Connection:
        """`others` are the lines to other workers, which a fork must not keep open."""
        if not self._pid:
            self._line, far = multiprocessing.Pipe()
            self._pid = os.fork()
            if not self._pid:
                self._serve(far, [*others, self._line])
            far.close()
        self._seconds = job.seconds
        with suppress(OSError):  # it has died, which `outcome` will tell
            self._line.send(job)
        return self._line

    @property
    def lines(self) -> list[Connection]:
        return [self._line] if self._pid else []

    def outcome(self) -> CaseResult:
        """Raises InputError if the subject cannot be run at all."""
        try:
            answer: CaseResult | InputError = self._line.recv()
        except (EOFError, OSError):
            answer = CaseResult(fault=self._death(self.stop()))
        if isinstance(answer, InputError):
            raise answer
        wanted = answer.fault and self._model.exists()
        return replace(answer, model=self._model.read_bytes()) if wanted else answer

    def stop(self) -> int:
        """Ends it with all that it has started, and returns its status."""
        pid, self._pid = self._pid, 0
        if not pid:
            return 0
        self._line.close()
        for kill in (os.killpg, os.kill):  # it may not have its own group yet
            with suppress(ProcessLookupError, PermissionError):
                kill(pid, signal.SIGKILL)
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

    def _death(self, status: int) -> Fault:
        printed = self._log.read_text(errors="replace").partition("\nExtension modules:")[0]
        before, *stack = printed.rpartition(_TIMED_OUT)
        lines = "".join(stack).splitlines() if stack[0] else (before + stack[1]).splitlines()
        output = "\n".join(x for x in lines if str(Path(__file__).parents[2]) not in x)
        if not self._in_subject.value:
            sentence = "Patchstep " + ("hung." if stack[0] else f"ended with status {status}.")
            cause = OUR_HANG if stack[0] else Cause(FaultKind.OURS, "")
            return Fault(cause, sentence, failure="\n".join(lines))
        name, output = self._bench.subject.name, "\n".join(output.splitlines()[-_LAST_LINES:])
        if stack[0]:
            sentence = f"{name} did not return within {self._seconds:g} s."
            return Fault(Cause(FaultKind.HANG, name), sentence, failure=output)
        how = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
        cause = Cause(FaultKind.CRASH, name, message=f"{how} {message_of(output)}")
        return Fault(cause, f"{name} {how}.", failure=output)

    def _serve(self, line: Connection, unwanted: list[Connection]) -> NoReturn:
        try:
            self._detach(unwanted)
            while True:
                line.send(self._answer(line.recv()))
        finally:
            os._exit(0)

    def _detach(self, unwanted: list[Connection]) -> None:
        os.setsid()
        gc.freeze()  # or each collection would go through all that was inherited
        for each in unwanted:
            each.close()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        sys.stdin = open(os.devnull)  # noqa: SIM115
        sys.stdout = sys.stderr = self._log.open("a", buffering=1, errors="replace")
        for descriptor in (1, 2):
            os.dup2(sys.stderr.fileno(), descriptor)
        faulthandler.enable(2)
        # A killed tool removes no file of its own.
        os.environ["TMPDIR"] = tempfile.tempdir = str(self._folder / "scratch")

    def _answer(self, job: Job) -> CaseResult | InputError:
        scratch, bench, record = self._folder / "scratch", self._bench, None
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(exist_ok=True)
        os.truncate(self._log, 0)
        self._model.unlink(missing_ok=True)
        self._limit(_OUR_SECONDS, in_subject=False)
        try:
            if job.model:
                self._model.write_bytes(job.model)
            else:
                instance = bench.generator.draw(job.seed, job.like)
                save(instance.graph, self._model)
                record = instance.record
            draw = bench.draw if job.pictured else None
            trial = Trial(self._model, scratch, lambda: self._running(job.seconds), draw)
            return replace(bench.subject.examine(trial), record=record)
        except Exception as error:
            if isinstance(error, InputError) and self._in_subject.value:
                return InputError(str(error))
            failure = traceback.format_exc()
            cause = Cause(FaultKind.OURS, "", message=message_of(failure))
            return CaseResult(
                fault=Fault(cause, f"{type(error).__name__}: {error}", failure=failure)
            )
        finally:
            faulthandler.cancel_dump_traceback_later()

    @contextmanager
    def _running(self, seconds: float) -> Generator[None]:
        self._limit(seconds, in_subject=True)
        yield
        self._limit(_OUR_SECONDS, in_subject=False)

    def _limit(self, seconds: float, in_subject: bool) -> None:
        self._in_subject.value = in_subject
        faulthandler.dump_traceback_later(seconds, exit=True, file=2)


class WorkerPool:
    """Each job has a ticket, which comes back with its outcome."""

    def __init__(self, bench: Bench, size: int, folder: Path) -> None:
        self._all = [Worker(bench, folder / str(number)) for number in range(size)]
        self.idle = self._all[::-1]
        self.busy: dict[Connection, tuple[Worker, int]] = {}

    def submit(self, ticket: int, job: Job) -> None:
        worker = self.idle.pop()
        lines = [line for each in self._all for line in each.lines]
        self.busy[worker.start(job, lines)] = worker, ticket

    def receive(self) -> tuple[int, CaseResult]:
        worker, ticket = self.busy.pop(cast("Connection", wait(list(self.busy))[0]))
        self.idle.append(worker)
        return ticket, worker.outcome()

    def close(self) -> None:
        for worker in self._all:
            worker.stop()
