"""Printing drawings, and showing progress while the steps are made."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import TYPE_CHECKING

from rich.console import Console

from ..draw.text import Drawing, Line, count
from ..lending import LENDER, Borrower, open_lender
from ..plan import Plan
from .progress_line import ProgressLine

if TYPE_CHECKING:
    from ...passes import Timeline

_PIPED_WIDTH, _PIPED_HEIGHT = 120, 60


def screen_height() -> int:
    """The rows that can be printed so that all of them, and the next prompt, stay in sight."""
    return Console().height - 1 if sys.stdout.isatty() else _PIPED_HEIGHT


def screen_width() -> int:
    return Console().width if sys.stdout.isatty() else _PIPED_WIDTH


def print_lines(draw: Callable[[int], Sequence[Line]]) -> None:
    """`draw` takes the width that there is."""
    console = Console(width=screen_width())
    with redirect_stdout(sys.stderr):  # drawing may run a user's code
        lines = draw(console.width)
    with console.capture() as captured:  # Rich itself exits with 1 on a closed pipe
        console.print(Drawing(lines), crop=False)
    sys.stdout.write(captured.get())


def opened(plan: Plan) -> Timeline:
    with _progress(lambda: f"loading {plan.model}"):
        return plan.open()


def play(plan: Plan, timeline: Timeline) -> None:
    def text() -> str:
        doing = str(timeline.progress) or f"running {plan.model}"
        return f"{doing}  ({count(len(timeline.steps), 'step')} so far)"

    with _progress(text):
        plan.play(timeline)


def played(plan: Plan) -> Timeline:
    timeline = opened(plan)
    play(plan, timeline)
    return timeline


@contextmanager
def _progress(text: Callable[[], str]) -> Generator[None]:
    """Meanwhile, what a user's code prints goes to stderr, and not into a report."""
    from ...passes.breakpoints import stopping_at_breakpoints

    with ExitStack() as stack:
        stack.enter_context(descriptor_to_stderr())
        line = ProgressLine(sys.stderr, text)
        stream = stack.enter_context(line)
        stack.enter_context(redirect_stdout(stream))
        stack.enter_context(redirect_stderr(stream))
        if os.name == "posix":

            def lend(borrower: Borrower) -> None:
                with borrower.line, line.hidden():
                    borrower.lend([0, 2, 2])

            os.environ[LENDER] = str(stack.enter_context(open_lender(lend)).fileno())
            stack.callback(os.environ.pop, LENDER)
            stack.enter_context(stopping_at_breakpoints())
        yield


@contextmanager
def descriptor_to_stderr() -> Generator[None]:
    """For compiled code and child processes, which know nothing of `sys.stdout`."""
    with ExitStack() as stack:
        with suppress(OSError):  # one of them is closed
            sys.stdout.flush()
            os.fstat(2)
            stack.callback(os.close, saved := os.dup(1))
            os.dup2(2, 1)
            stack.callback(os.dup2, saved, 1)
            stack.callback(sys.stdout.flush)
        yield
