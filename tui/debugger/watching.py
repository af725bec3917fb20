"""Noticing that a file of the run has been saved, and that its writer is done."""

import signal
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ..plan import Plan
from ..with_option import Program

_Stamp = tuple[int, int, int] | None


class FileWatch:
    """Watches the user's code, and the second model. Ask it a few times a second."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._source = plan, plan.optimizer_if_valid
        self._named = [*plan.code_files(), *filter(None, [plan.against])]
        self._listed = self._list()
        self._read = self._last = self._stamps()
        self._was_running = True

    def add(self, files: Iterable[str]) -> None:
        """Files that only the engine can find, such as external data."""
        new = {path: _stamp(path) for path in map(Path, files) if path not in self._read}
        self._listed += new
        self._read, self._last = self._read | new, self._last | new

    def is_due(self, running: bool) -> bool:
        """Whether a file has changed since the run began, and not since the last call."""
        now, last = self._stamps(), self._last
        if isinstance(self._source, Program) and self._was_running:  # or its log would rerun it
            own = {path: now[path] for path in self._listed if self._source.may_write(path)}
            self._read = self._read | own
        self._last, self._was_running = now, running
        changed = [path for path in now | self._read if now.get(path) != self._read.get(path)]
        if not changed or now != last:
            return False
        # Some editors remove, then write.
        return all(map(now.get, self._named)) and not any(map(_is_being_written, changed))

    def _list(self) -> list[Path]:
        return [*self._named, *self._plan.code_files(imported=True)]

    def _stamps(self) -> dict[Path, _Stamp]:
        paths = list(self._listed)
        if folder := self._plan.against:
            with suppress(OSError):
                inside = *folder.glob("[!.]*"), *folder.glob("*/graph.nnef")
                paths += inside
        return {path: _stamp(path) for path in paths}


def _stamp(path: Path) -> _Stamp:
    try:
        status = path.stat()
    except OSError:
        return None
    # A folder's own time also changes with an editor's hidden files.
    return (0, 0, 0) if path.is_dir() else (status.st_mtime_ns, status.st_size, status.st_ino)


def _is_being_written(path: Path) -> bool:
    """Linux refuses a read lease on a file that is open for writing. Elsewhere we cannot tell."""
    if sys.platform != "linux" or not path.is_file():
        return False
    import fcntl

    try:
        with path.open("rb") as file:
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # the default would end this process
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
