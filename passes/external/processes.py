"""A tool's process: what it prints is passed on to stderr, and its last lines explain a crash."""

import math
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Generator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, TextIO

_LAST_LINES = 40
_LAST_CHARACTERS = 8000
_RELAY_EVERY = 0.1  # seconds


class ToolProcess:
    def __init__(self, process: subprocess.Popen[bytes], log: TextIO) -> None:
        self.process = process
        self._log, self._lock, self._tail = log, threading.Lock(), ""

    def relay(self) -> None:
        with self._lock:
            while text := self._log.read(1 << 16):
                self._tail = (self._tail + text)[-_LAST_CHARACTERS:]
                with suppress(OSError):  # nobody reads it any more
                    sys.stderr.write(text)
                    sys.stderr.flush()

    def ending(self) -> tuple[str, str]:
        """How it has ended, to follow its name in a sentence, and its last output."""
        # With a timeout it polls, and so notices a signal that came just before or to a thread.
        status = self.process.wait(math.inf)
        self.relay()
        output = "".join(self._tail.splitlines(keepends=True)[-_LAST_LINES:])
        if status < 0:
            return f"was ended by signal {-status}", output or str(signal.strsignal(-status))
        return f"ended with exit status {status}", output or f"exit status {status}"


@contextmanager
def tool_process(
    command: Sequence[str | Path], folder: Path, **options: Any
) -> Generator[ToolProcess]:
    """Its output goes through a file, since a child that it leaves would hold a pipe open."""
    # A killed tool removes nothing itself, and flushes nothing.
    environment = os.environ | {"TMPDIR": str(folder), "PYTHONUNBUFFERED": "1"}
    path, done = folder / "patchstep.log", threading.Event()
    with path.open("ab") as sink, path.open(errors="replace", newline="") as log:
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": sink, "stderr": sink}
        process: subprocess.Popen[Any]
        with subprocess.Popen(
            command, env=environment, start_new_session=True, **(streams | options)
        ) as process:
            tool = ToolProcess(process, log)

            def follow() -> None:
                while not done.wait(_RELAY_EVERY):
                    tool.relay()

            follower = threading.Thread(target=follow, daemon=True)
            follower.start()
            try:
                with _ending_group(process.pid) if os.name == "posix" else nullcontext():
                    yield tool
            finally:
                process.kill()
                done.set()
                follower.join()
                tool.relay()


@contextmanager
def _ending_group(leader: int) -> Generator[None]:
    """Ends the tool's children with it. A shell that waits on a pipe does so if we are killed."""
    command = ["/bin/sh", "-c", 'read _; kill -s KILL -- "-$0"', str(leader)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
    ) as shell:
        try:
            yield
        finally:
            shell.communicate(b"\n")
