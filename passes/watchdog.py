"""Interrupting a rule that does not return."""

import signal
import sys
import threading
from collections.abc import Generator
from contextlib import contextmanager


class Hung(BaseException):
    """Not an Exception, so that the rule's own `except Exception` cannot swallow it."""


@contextmanager
def time_limit(seconds: float) -> Generator[None]:
    """Alarms reach only the main thread, and only on Unix; elsewhere there is no limit."""
    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        yield
        return

    def ring(*_: object) -> None:
        if sys.gettrace() is None or "pdb" not in sys.modules:  # somebody is at a breakpoint
            raise Hung(f"it did not return within {seconds:g} s")

    handler = signal.signal(signal.SIGALRM, ring)
    timer = signal.setitimer(signal.ITIMER_REAL, seconds, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)
