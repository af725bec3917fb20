"""The engine's process: it carries out a plan, reports each step, and answers questions.

It is started by `debugger.link`, with the numbers of a connection and of its log as arguments.
"""

import gc
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from multiprocessing.connection import Connection
from pathlib import Path
from time import monotonic
from typing import NoReturn

from ..graph import InputError
from ..passes import Step
from ..passes.breakpoints import stopping_at_breakpoints
from .answering import Answerer
from .answers import Answers
from .commands.cost import cost_record
from .commands.status import Status
from .garbage import collect_garbage_for_a_run
from .near_misses import near_miss_records
from .notes import idle_passes, notes_of
from .overwriting import files_against
from .plan import Plan
from .stated import fixed_sizes
from .trace.findings import finding_of, repeats_in
from .trace.messages import (
    Answered,
    Failed,
    FilesRead,
    Finished,
    Loaded,
    Message,
    Nodes,
    Opened,
    Printed,
    Question,
    Reply,
    Revised,
    Working,
)
from .trace.recorder import Recorder
from .transcript import Transcript

NODES_PER_MESSAGE = 200  # so that the screen never spends long on one
QUIET_SECONDS = 3  # seconds without a step, after which the screen is told where the engine is


class Engine:
    def __init__(self, send: Callable[[Message], None]) -> None:
        self.reported = self.revisions = 0
        self.last_report: float | None = monotonic()  # None once the run is over
        self._send = send
        self.transcript: Transcript | None = None
        self._relaying = threading.Lock()

    def run(self, plan: Plan) -> None:
        try:
            self._open(plan)
            plan.play(self._timeline)
            timeline = self._timeline
            for index, repeats in repeats_in(timeline).items():
                self._send(Revised(index, finding_of(timeline.steps[index - 1], repeats)))
            idle, notes = idle_passes(plan, timeline), notes_of(plan, timeline)
            misses = near_miss_records(timeline, plan.passes_to_run())
            cost = cost_record(timeline)
            ending = Finished(timeline.verdict, tuple(idle), tuple(notes), misses, cost)
        except Exception as error:
            ending = _failure(error)
        self.last_report = None
        self.relay_printed()
        self._send(ending)
        with suppress(InputError, OSError):
            if files := tuple(str(path) for _, path in files_against(plan)):
                self._send(FilesRead(files))

    def relay_printed(self) -> None:
        """Any thread may call this."""
        with self._relaying:
            if text := self.transcript and self.transcript.take():
                self._send(Printed(text))

    def _open(self, plan: Plan) -> None:
        timeline = self._timeline = plan.open()
        graph, passes = timeline.graph, plan.passes_to_offer()
        offered = tuple((each.name, tuple(rule.name for rule in each.rules)) for each in passes)
        symbols = tuple(symbol.name for symbol in graph.symbols)
        self._recorder = Recorder(timeline.view_at(0), fixed_sizes(plan.dims, symbols))
        graph.journal = []  # of the patches since the last step that was reported
        self._answers = Answers(plan, timeline, self._recorder)
        self._send(Opened(offered, symbols, self._recorder.spelling.legend))
        records = self._recorder.whole_graph()
        while batch := tuple(islice(records, NODES_PER_MESSAGE)):
            self._send(Nodes(batch))
        operations = self._recorder.operations
        self._send(Loaded(graph.operation_count, operations, self._recorder.counted_at))
        timeline.listeners.append(self.report)
        gc.freeze()

    def report(self, step: Step) -> None:
        if step.index <= self.reported:
            self.revisions += 1
            self._send(Revised(step.index, finding_of(step)))
            return
        self.reported, self._timeline.graph.journal = step.index, []
        record = self._recorder.step(step, self._timeline.view_at(step.index))
        self.relay_printed()
        progress = self._timeline.progress
        share = f"{progress.done / progress.total:.0%}" if progress.total else ""
        self._send(record._replace(progress=share))
        self.last_report = monotonic()

    def rewind(self) -> None:
        """Go back to the last step that was reported. The run cannot go on after this."""
        timeline = self._timeline
        while timeline.graph.journal:
            timeline.graph.undo(timeline.graph.journal[-1])
        del timeline.steps[self.reported :]
        timeline.position = self.reported

    def reply(self, question: Question) -> Reply:
        return self._answers.reply(question)

    def answer(self, question: Question) -> None:
        """In this process, so only once the run is over."""
        self._send(Answered(question, self.reply(question)))


def serve(pipe: Connection, plan: Plan, log: int) -> NoReturn:
    """`log` reads the file that stdout and stderr go to."""
    sending = threading.Lock()

    def send(message: Message) -> None:
        with sending:
            pipe.send(message)

    def listen() -> None:
        with suppress(EOFError, OSError):
            while True:
                if pipe.poll(1):
                    answerer.put(pipe.recv())
                    continue
                engine.relay_printed()  # of a rule that hangs, or that a question has run
                if (since := engine.last_report) and (
                    silence := monotonic() - since
                ) > QUIET_SECONDS:
                    send(Working(int(silence), _location()))
        os.killpg(os.getpid(), signal.SIGKILL)  # the screen is gone, and cannot end our group

    engine = Engine(send)
    engine.transcript = Transcript(os.fdopen(log, "rb", buffering=0))
    answerer = Answerer(engine, pipe, send)
    threading.Thread(target=listen, daemon=True).start()
    with stopping_at_breakpoints():
        engine.run(plan)
        while True:
            signal.pause()


def _failure(error: Exception) -> Failed:
    if isinstance(error, InputError):
        return Failed(str(error), Status.BAD_INPUT)
    trace = "".join(traceback.format_exception(error))
    reason = f"A fault in Patchstep: {type(error).__name__}: {error}\n{trace}"
    return Failed(reason, Status.OUR_FAULT)


def _location() -> str:
    """The innermost place in a user's file, or else what kind of work is going on."""
    frame = sys._current_frames()[threading.main_thread().ident or 0]  # pyright: ignore[reportPrivateUsage]
    stack = traceback.extract_stack(frame)
    root = Path(__file__).parents[1]
    ours = (f"{root / package}{os.sep}" for package in ("graph", "passes", "tui"))
    libraries = (sys.prefix, sys.base_prefix, "<", *ours)
    if place := next((f for f in reversed(stack) if not f.filename.startswith(libraries)), None):
        return f"in {place.name}, {Path(place.filename).name}:{place.lineno}"
    checks = any(Path(each.filename).parent == root / "passes" / "check" for each in stack)
    return "running the model, to check it" if checks else "working"


if __name__ == "__main__":
    os.nice(5)  # keys come first
    collect_garbage_for_a_run()
    connection, log = map(int, sys.argv[1:])
    for descriptor in (connection, log):
        os.set_inheritable(descriptor, False)
    screen = Connection(connection)
    serve(screen, screen.recv(), log)
