"""Printing drawings, and showing progress while the steps are made."""

from __future__ import annotations

import sys
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from typing import TYPE_CHECKING

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from ..draw.text import Drawing, Line, count, printable
from ..plan import Plan

if TYPE_CHECKING:
    from ...passes import Timeline

_PIPED_WIDTH, _PIPED_HEIGHT = 120, 60


def screen_height() -> int:
    """The rows that can be printed so that all of them, and the next prompt, stay in sight."""
    return Console().height - 1 if sys.stdout.isatty() else _PIPED_HEIGHT


def print_lines(draw: Callable[[int], Sequence[Line]]) -> None:
    """`draw` takes the width that there is."""
    console = Console(width=None if sys.stdout.isatty() else _PIPED_WIDTH)
    with console.capture() as captured:  # Rich itself exits with 1 on a closed pipe
        console.print(Drawing(draw(console.width)), crop=False)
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
    """Meanwhile, what a user's rule prints goes to stderr, and not into a report."""
    with redirect_stdout(sys.stderr):
        if not sys.stderr.isatty():
            yield
            return
        spinner = Spinner("dots", style="status.spinner")

        def drawn() -> Spinner:
            spinner.update(text=Text(printable(text())))
            return spinner

        live = Live(console=Console(stderr=True), get_renderable=drawn, transient=True)
        live.start(refresh=True)
        try:
            yield
        finally:
            with suppress(OSError):  # the terminal has hung up
                live.stop()
