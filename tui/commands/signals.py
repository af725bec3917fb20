"""SIGTERM and SIGHUP end a command as Ctrl-C does, so that it cleans up and reports."""

import signal
import sys
import threading
from collections.abc import Callable, Generator
from contextlib import ExitStack, contextmanager

_STOPPING = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]


class Stopped(KeyboardInterrupt):
    """A KeyboardInterrupt, since all code lets that pass."""

    def __init__(self, number: int) -> None:
        super().__init__()
        self.number = number


def interrupt(number: int) -> None:
    # `timeout` and a closing terminal signal twice, and the second must not cut the cleaning short.
    if number == signal.SIGINT or not isinstance(sys.exception(), KeyboardInterrupt):
        raise Stopped(number)


@contextmanager
def on_stopping_signals(handle: Callable[[int], None]) -> Generator[None]:
    """A signal that is ignored, as under `nohup`, stays so."""
    with ExitStack() as stack:
        for each in _STOPPING if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(each) != signal.SIG_IGN:
                before = signal.signal(each, lambda number, _: handle(number))
                stack.callback(signal.signal, each, before)
        yield


def status_after(number: int) -> int:
    """What a shell reports for a process that the signal has ended."""
    return 128 + number
