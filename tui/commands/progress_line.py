"""A spinner on stderr that shares the terminal with whatever a user's code prints."""

import threading
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from typing import Any, TextIO, cast

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from ..draw.text import printable

_FRAME_SECONDS = 0.25


class ProgressLine:
    """It stands in for the stream. The spinner makes way for each write, which passes unchanged."""

    def __init__(self, stream: TextIO, text: Callable[[], str]) -> None:
        self._stream, self._text = stream, text
        self._spinner = Spinner("dots", style="status.spinner")
        self._live: Live | None = None
        self._lock, self._done = threading.RLock(), threading.Event()
        self._is_hidden = self._is_mid_line = False

    def __enter__(self) -> TextIO:
        if self._stream.isatty():
            self._draw()
            threading.Thread(target=self._spin, daemon=True).start()
        return cast(TextIO, self)

    def __exit__(self, *_: object) -> None:
        self._done.set()
        with suppress(OSError):
            self.write("\n" * self._is_mid_line)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._lock:
            self._erase()
            if text:
                self._is_mid_line = not text.endswith("\n")
            return self._stream.write(text)

    @contextmanager
    def hidden(self) -> Generator[None]:
        with self._lock:
            self._is_hidden = True
            self._erase()
        try:
            yield
        finally:
            self._is_hidden = False

    def _spin(self) -> None:
        while not self._done.wait(_FRAME_SECONDS):
            self._draw()

    def _draw(self) -> None:
        with self._lock, suppress(OSError):  # the terminal has hung up
            if self._is_hidden or self._is_mid_line or self._done.is_set():
                return
            self._spinner.update(text=Text(printable(self._text())))
            if self._live is None:
                self._live = Live(
                    self._spinner,
                    console=Console(file=self._stream),
                    auto_refresh=False,
                    transient=True,
                    redirect_stdout=False,
                    redirect_stderr=False,
                )
                self._live.start()
            self._live.refresh()

    def _erase(self) -> None:
        live, self._live = self._live, None
        if live:
            with suppress(OSError):
                live.stop()
