"""Printing drawings, and showing progress while the steps are made."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from ..draw.text import Drawing, Line, printable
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


def played(plan: Plan) -> Timeline:
    """The plan's whole timeline. What a user's rule prints goes to stderr, not into a report."""
    progress = Console(stderr=True).status(Text(printable(f"loading {plan.model}")))
    with redirect_stdout(sys.stderr):
        if not sys.stderr.isatty():
            timeline = plan.open()
            plan.play(timeline)
            return timeline
        with progress:
            timeline = plan.open()
            timeline.listeners.append(
                lambda step: progress.update(
                    Text(
                        printable(f"step {step.index}  {step.origin.pass_name}  {step.origin.rule}")
                    )
                )
            )
            plan.play(timeline)
            return timeline
