"""pdb in a process that does not have the terminal, or has to share it with a progress line.

Whoever owns the terminal (`tui/lending.py`) names a socket in the environment. At a stop, we send
it one end of a new socket, and get the terminal's descriptors back on that. Closing our end gives
the terminal back, so the owner also gets it back if this process dies.
"""

import os
import pdb
import signal
import socket
import sys
from collections.abc import Generator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from types import FrameType
from typing import Any

LENDER = "PATCHSTEP_TERMINAL"


def lender_descriptors() -> list[int]:
    """What a child process must inherit to stop at breakpoints too."""
    return [int(os.environ[LENDER])] if LENDER in os.environ else []


@contextmanager
def stopping_at_breakpoints() -> Generator[None]:
    """Meanwhile `pdb.set_trace`, which `breakpoint()` calls, borrows the terminal."""
    original = pdb.set_trace
    with ExitStack() as loan:

        def set_trace(*, header: str | None = None, **_: Any) -> None:
            sys.settrace(None)  # an earlier stop may still be stepping
            _BorrowingPdb(loan, header).set_trace(sys._getframe(1))  # pyright: ignore[reportPrivateUsage]

        if lender_descriptors():
            pdb.set_trace = set_trace
        try:
            yield
        finally:
            pdb.set_trace = original


class _BorrowingPdb(pdb.Pdb):
    """It keeps the terminal from a stop until `continue` or `quit`."""

    def __init__(self, loan: ExitStack, header: str | None) -> None:
        loan.close()
        super().__init__(stdout=sys.__stdout__, nosigint=True)
        self.use_rawinput = True  # for line editing
        self._loan, self._header, self._has_terminal = loan, header, False

    def interaction(self, frame: FrameType | None, *rest: Any) -> None:  # pyright: ignore[reportIncompatibleMethodOverride]
        if not self._has_terminal:
            self._loan.enter_context(_borrowed_terminal())
            self._has_terminal = True
            if self._header:
                self.message(self._header)
        super().interaction(frame, *rest)

    def set_continue(self) -> None:
        self._give_back()
        super().set_continue()

    def set_quit(self) -> None:
        self._give_back()
        super().set_quit()

    def _give_back(self) -> None:
        self._has_terminal = False
        self._loan.close()
        _, limit = signal.getitimer(signal.ITIMER_REAL)
        signal.setitimer(signal.ITIMER_REAL, limit, limit)  # a rule's time limit starts anew


@contextmanager
def _borrowed_terminal() -> Generator[None]:
    ours, theirs = socket.socketpair()
    with ours, ExitStack() as stack:
        with theirs, socket.socket(fileno=os.dup(*lender_descriptors())) as lender:
            socket.send_fds(lender, [str(os.getpid()).encode()], [theirs.fileno()])
        _, lent, _, _ = socket.recv_fds(ours, 1, 3)
        stack.callback(ours.recv, 1)  # until the owner has taken over
        stack.callback(ours.shutdown, socket.SHUT_WR)
        _flush()
        for number, descriptor in enumerate(lent):
            stack.callback(_move, os.dup(number), number)
            _move(descriptor, number)
        stack.callback(_flush)
        stack.enter_context(redirect_stdout(sys.__stdout__))
        stack.enter_context(redirect_stderr(sys.__stderr__))
        yield


def _move(descriptor: int, number: int) -> None:
    os.dup2(descriptor, number)
    os.close(descriptor)


def _flush() -> None:
    for stream in filter(None, (sys.__stdout__, sys.__stderr__)):
        with suppress(OSError):
            stream.flush()
