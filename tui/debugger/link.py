"""The screen's end of the engine's process.

The engine is a process, not a thread, so that its work never delays a key and a pass that hangs
or crashes takes nothing with it.
"""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
import warnings
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import BinaryIO, Self

from ..commands.status import Status
from ..lending import LENDER, Borrower, open_lender
from ..plan import Plan
from ..trace.messages import Failed, Message, Printed, Question
from ..transcript import Transcript

_LAST_WORDS = 2000  # characters


class _Fork:
    """An engine that has all that this process has in memory. It is waited for as a Popen is."""

    def __init__(self, life: Callable[[], object]) -> None:
        self.returncode: int | None = None
        self._waiting = threading.Lock()
        sys.stdout.flush()
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of threads
            self.pid = os.fork()
        if not self.pid:
            try:
                os.setsid()
                life()
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)

    def wait(self) -> int:
        with self._waiting:
            if self.returncode is None:
                self.returncode = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
            return self.returncode


_Process = subprocess.Popen[bytes] | _Fork


class Link:
    def __init__(self) -> None:
        self.on_arrival: Callable[[], object] = lambda: None  # is called on another thread
        self._inbox: deque[bytes] = deque()
        self._stopping = threading.Lock()
        self._engine: tuple[_Process, Connection, tempfile.TemporaryDirectory[str]] | None = None
        self.borrowers: deque[Borrower] = deque()  # who wait at a breakpoint for the terminal

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self, plan: Plan) -> None:
        self.stop()
        ours, theirs = Pipe()
        # The engine is ended by a kill, so it cannot remove its own copies of a model.
        scratch = tempfile.TemporaryDirectory(prefix="patchstep-", ignore_cleanup_errors=True)
        path = Path(scratch.name, "engine.log")
        with theirs, path.open("ab") as sink, open_lender(self._on_breakpoint) as lender:
            log = path.open("rb", buffering=0)  # the listening thread closes it
            environment = {"TMPDIR": scratch.name, LENDER: str(lender.fileno())}
            if plan.code_files():  # bytecode would hide an edit made within the same second
                environment["PYTHONDONTWRITEBYTECODE"] = "1"

            def serve_in_fork() -> None:
                from ..engine import serve

                ours.close()
                os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
                for number in (1, 2):
                    os.dup2(sink.fileno(), number)
                sys.stdout = sys.stderr = os.fdopen(1, "w", buffering=1, closefd=False)
                os.environ.update(environment)
                tempfile.tempdir = scratch.name
                serve(theirs, plan, log.fileno())

            if plan.in_memory:
                process = _Fork(serve_in_fork)
            else:
                passed = theirs.fileno(), log.fileno()
                process = subprocess.Popen(
                    # -P keeps the working folder, which may be a stranger's, off the import path.
                    [sys.executable, "-Pu", "-m", "patchstep.tui.engine", *map(str, passed)],
                    stdin=subprocess.DEVNULL,
                    stdout=sink,
                    stderr=sink,
                    pass_fds=[*passed, lender.fileno()],
                    env=os.environ | environment,
                    start_new_session=True,
                )
        self._engine = process, ours, scratch
        self._inbox = deque()
        if not plan.in_memory:
            self.send(plan)
        listening = process, ours, log, scratch.name, self._inbox
        threading.Thread(target=self._listen, args=listening, daemon=True).start()

    def _on_breakpoint(self, borrower: Borrower) -> None:
        self.borrowers.append(borrower)
        self.on_arrival()

    def stop(self) -> None:
        """End the engine, with any optimizer that it has started. Any thread may call this."""
        with self._stopping:
            if self._engine is not None:
                process, _, scratch = self._engine
                self._engine, self._inbox = None, deque()
                if process.returncode is None:  # else its number may be another process's by now
                    with suppress(ProcessLookupError):  # a new fork may have no group yet
                        os.kill(process.pid, signal.SIGKILL)
                    _end_group(process)
                    process.wait()
                scratch.cleanup()

    def send(self, request: Plan | Question) -> None:
        if self._engine is not None:
            with suppress(OSError):  # its end is reported by the listening thread
                self._engine[1].send(request)

    def receive(self) -> Message | None:
        return pickle.loads(self._inbox.popleft()) if self._inbox else None

    def _listen(
        self,
        process: _Process,
        pipe: Connection,
        log: BinaryIO,
        scratch: str,
        inbox: deque[bytes],
    ) -> None:
        with pipe, log:
            with suppress(EOFError, OSError):
                while True:
                    inbox.append(pipe.recv_bytes())
                    self.on_arrival()
            code = process.wait()
            _end_group(process)
            printed = ""
            with suppress(OSError):  # the folder is gone if the engine was stopped
                printed = Transcript(log, scratch).take()
        cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        reason = f"The engine died ({cause}).\n{printed.strip()[-_LAST_WORDS:]}".strip()
        inbox.append(pickle.dumps(Printed(printed)))
        inbox.append(pickle.dumps(Failed(reason, Status.OUR_FAULT)))
        self.on_arrival()


def _end_group(process: _Process) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS says the latter of a dead group
        os.killpg(process.pid, signal.SIGKILL)
