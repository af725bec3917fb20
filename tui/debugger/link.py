"""The screen's end of the engine's process.

The engine is a process, not a thread, so that its work never delays a key and a pass that hangs
or crashes takes nothing with it.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, Self

from ..commands.status import Status
from ..plan import Plan
from ..trace.messages import Failed, Message, Question


class Link:
    def __init__(self) -> None:
        self.on_arrival: Callable[[], object] = lambda: None  # is called on another thread
        self._inbox: deque[bytes] = deque()
        self._stopping = threading.Lock()
        self._engine: tuple[subprocess.Popen[bytes], Connection, TemporaryDirectory[str]] | None = (
            None
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self, plan: Plan) -> None:
        self.stop()
        ours, theirs = Pipe()
        log = TemporaryFile()  # noqa: SIM115 (the listening thread closes it)
        # The engine is ended by a kill, so it cannot remove its own copies of a model.
        scratch = TemporaryDirectory(prefix="patchstep-", ignore_cleanup_errors=True)
        with theirs:
            process = subprocess.Popen(
                # -P keeps the working folder, which may be a stranger's, off the import path.
                [sys.executable, "-P", "-m", "patchstep.tui.engine", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                env=os.environ | {"TMPDIR": scratch.name},
                start_new_session=True,
            )
        self._engine = process, ours, scratch
        self._inbox = deque()
        self.send(plan)
        listening = process, ours, log, self._inbox
        threading.Thread(target=self._listen, args=listening, daemon=True).start()

    def stop(self) -> None:
        """End the engine, with any optimizer that it has started. Any thread may call this."""
        with self._stopping:
            if self._engine is not None:
                process, _, scratch = self._engine
                self._engine, self._inbox = None, deque()
                if process.returncode is None:  # else its number may be another process's by now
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
        process: subprocess.Popen[bytes],
        pipe: Connection,
        log: IO[bytes],
        inbox: deque[bytes],
    ) -> None:
        with pipe, log:
            with suppress(EOFError, OSError):
                while True:
                    inbox.append(pipe.recv_bytes())
                    self.on_arrival()
            code = process.wait()
            _end_group(process)
            log.seek(max(log.seek(0, os.SEEK_END) - 2000, 0))
            last_words = log.read().decode(errors="replace").strip()
        cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        reason = f"The engine died ({cause}).\n{last_words}".strip()
        inbox.append(pickle.dumps(Failed(reason, Status.OUR_FAULT)))
        self.on_arrival()


def _end_group(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS says the latter of a dead group
        os.killpg(process.pid, signal.SIGKILL)
