"""Lending the terminal to whoever stops at a breakpoint. `passes/breakpoints.py` borrows it."""

import socket
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

LENDER = "PATCHSTEP_TERMINAL"  # as in `passes`, which the screen's process does not import


class Borrower(NamedTuple):
    pid: int
    line: socket.socket

    def lend(self, descriptors: Sequence[int]) -> None:
        """Hand over stdin, stdout and stderr, and wait. The borrower goes on once `line` closes."""
        with suppress(OSError):  # it has died
            socket.send_fds(self.line, [b"."], descriptors)
            self.line.recv(1)


def open_lender(on_request: Callable[[Borrower], object]) -> socket.socket:
    """The socket for borrowers to inherit. Until its last copy closes, a thread takes requests."""
    ours, theirs = socket.socketpair()

    def listen() -> None:
        with ours, suppress(OSError):
            while (request := socket.recv_fds(ours, 32, 1))[1]:
                on_request(Borrower(int(request[0]), socket.socket(fileno=request[1][0])))

    threading.Thread(target=listen, daemon=True).start()
    return theirs
