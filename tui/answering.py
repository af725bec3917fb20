"""Answering questions while the engine works.

The engine may spend a minute on one step, in code that knows nothing of questions. So a thread
takes each question, and a signal makes the engine fork wherever it happens to be. The copy takes
back the patches that the screen has not heard of, and answers; the engine goes on at once. What an
answer computes, caches or spoils stays in the copy, so no question can change a step or a verdict.

Say that the engine has reported step 7, and applied 40 patches of a shared step 8. A question
about step 3 makes a copy, which undoes the 40. That copy keeps its caches and answers all further
questions up to step 7. One about step 8 gets a new copy, as does any after a verdict is revised.
"""

import contextvars
import gc
import os
import signal
import threading
import traceback
import warnings
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from time import monotonic, sleep
from types import FrameType
from typing import NamedTuple, NoReturn, Protocol

from ..graph import Graph, apply
from ..passes import Step
from .trace.messages import Answered, Question, Reply, SaveGraph, SaveReproducer

_FORK = signal.SIGURG  # which no library has a use for
_POLL = 0.005  # seconds
# Seconds that a stale question may have run. A quick one is left to end, to keep the copy's caches.
_PATIENCE = 1.0
_ORDERS = SaveGraph, SaveReproducer  # never stale


class Subject(Protocol):
    """What is asked of the engine."""

    reported: int  # steps
    revisions: int

    def report(self, step: Step) -> None: ...

    def rewind(self) -> None: ...

    def reply(self, question: Question) -> Reply: ...


class _Copy(NamedTuple):
    pid: int
    pipe: Connection
    steps: int
    revisions: int


class Answerer:
    def __init__(
        self, engine: Subject, screen: Connection, send: Callable[[Answered], None]
    ) -> None:
        """Must be made on the thread that runs the engine, which is the main one."""
        self._engine, self._screen, self._send = engine, screen, send
        self._waiting: list[Question] = []
        self._arrival = threading.Condition()
        self._copy: _Copy | OSError | None = None
        self._wants_copy = False
        # Inside these the graph, or the record of it, is half changed.
        changing = apply, Graph.undo, Graph.redo, engine.report, self._fork
        self._unsafe = {each.__code__ for each in changing}
        signal.signal(_FORK, self._fork)
        threading.Thread(target=self._work, daemon=True).start()

    def put(self, question: Question) -> None:
        """It takes the place of the questions that wait: the user has moved on from them."""
        with self._arrival:
            if not isinstance(question, _ORDERS):
                self._waiting = [each for each in self._waiting if isinstance(each, _ORDERS)]
            self._waiting.append(question)
            self._arrival.notify()

    def _work(self) -> NoReturn:
        while True:
            with self._arrival:
                self._arrival.wait_for(lambda: self._waiting)
                question = self._waiting.pop(0)
            try:
                reply = self._ask(self._copy_for(question), question)
            except (EOFError, OSError) as error:
                self._end_copy()
                reply = f"There is no answer: {str(error) or 'the process that gives it died'}."
            if reply is not None:
                with suppress(OSError):  # the screen is gone
                    self._send(Answered(question, reply))

    def _ask(self, copy: _Copy, question: Question) -> Reply | None:
        copy.pipe.send(question)
        deadline = monotonic() + _PATIENCE
        while not copy.pipe.poll(10 * _POLL):
            if monotonic() > deadline and self._is_stale(question):
                self._end_copy()
                return None
        return copy.pipe.recv()

    def _is_stale(self, question: Question) -> bool:
        with self._arrival:
            newer = [each for each in self._waiting if not isinstance(each, _ORDERS)]
        return not isinstance(question, _ORDERS) and any(each != question for each in newer)

    def _copy_for(self, question: Question) -> _Copy:
        copy = self._copy
        if (
            isinstance(copy, _Copy)
            and copy.steps >= question.step
            and copy.revisions == self._engine.revisions
        ):
            return copy
        self._end_copy()
        self._wants_copy = True
        while (copy := self._copy) is None:
            signal.pthread_kill(threading.main_thread().ident or 0, _FORK)
            sleep(_POLL)
        if isinstance(copy, OSError):
            raise copy
        return copy

    def _end_copy(self) -> None:
        copy, self._copy = self._copy, None
        if isinstance(copy, _Copy):
            copy.pipe.close()
            os.kill(copy.pid, signal.SIGKILL)
            os.waitpid(copy.pid, 0)

    def _fork(self, _: int, frame: FrameType | None) -> None:
        """The signal's handler. At a bad moment it does nothing, and the signal comes again."""
        if not self._wants_copy or any(
            each.f_code in self._unsafe or each.f_code.co_filename.startswith("<frozen importlib")
            for each, _ in traceback.walk_stack(frame)
        ):
            return
        try:
            ours, theirs = Pipe()
            with theirs:
                # Newer Pythons warn of other threads. The copy touches none of their locks.
                with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                    pid = os.fork()
                if not pid:
                    ours.close()
                    contextvars.Context().run(self._serve, theirs)  # without numpy's error state
            copy = _Copy(pid, ours, self._engine.reported, self._engine.revisions)
        except OSError as error:  # it must not reach the code that was interrupted
            copy = error
        self._wants_copy, self._copy = False, copy

    def _serve(self, pipe: Connection) -> NoReturn:
        """The life of the copy, which must never return into the engine's work."""
        try:
            gc.freeze()  # a collection would write to every page, which then is no longer shared
            self._screen.close()  # or the screen would not notice the engine's death
            self._engine.rewind()
            while True:
                pipe.send(self._engine.reply(pipe.recv()))
        finally:
            os._exit(0)
