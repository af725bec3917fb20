"""The interactive debugger.

`session` is its state, `views` and `frame` draw that state, `keys` changes it, and `app` ties them
to a terminal. The run itself happens in another process: see `link`.
"""

import os
import signal
import sys
import threading
from collections.abc import Generator
from contextlib import contextmanager

from ..commands.signals import on_stopping_signals, status_after
from ..commands.status import Status, say
from ..plan import Plan
from .link import Link

_LOOK_EVERY = 0.25  # seconds


def has_terminal() -> bool:
    return os.name == "posix" and sys.stdin.isatty() and sys.stdout.isatty()


def debug(plan: Plan | None, step: int | None = None) -> int:
    """Open the debugger, or with no plan the sample picker. Returns the exit status."""
    if not has_terminal():
        say("the debugger needs a Unix terminal; try `patchstep run`")
        return Status.BAD_INPUT
    with Link() as link:
        if plan is not None:
            link.start(plan)  # it loads the model while this process loads textual
        from .app import Debugger

        app = Debugger(link, plan, step)
        with on_stopping_signals(app.stop_soon), _ending_with_the_terminal(link):
            app.run()
    for line in app.exit_output.splitlines():
        say(line.expandtabs(), prefix="")
    for place, line in enumerate(app.exit_message.splitlines()):
        say(line, prefix="" if place else "patchstep: ")
    crashed = app.return_code == 1  # textual's own status
    return Status.OUR_FAULT if crashed else app.return_code or 0


@contextmanager
def _ending_with_the_terminal(link: Link) -> Generator[None]:
    """Textual cannot be asked to exit once its terminal has closed.

    It reads the end of its input again and again, and waits for ever to write its last frame.
    """
    terminal, done = sys.stdin.fileno(), threading.Event()

    def end_if_closed() -> None:
        if not os.isatty(terminal):
            link.stop()
            os._exit(status_after(signal.SIGHUP))

    def watch() -> None:
        while not done.wait(_LOOK_EVERY):
            end_if_closed()

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()
        end_if_closed()
