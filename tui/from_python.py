"""Opening the debugger on a timeline that a program has made."""

import gc
from dataclasses import dataclass
from typing import ClassVar

from ..graph import InputError
from ..passes import Pass, Timeline
from ..passes.api import passes_of
from .plan import Plan


@dataclass(frozen=True, kw_only=True)
class TimelinePlan(Plan):
    """Its steps are taken already. It is carried out in a fork, which has a timeline of its own."""

    timeline: Timeline
    in_memory: ClassVar[bool] = True

    def command_line(self, step: int | None) -> str:
        return f"patchstep.debug(timeline, step={step})"

    def open(self) -> Timeline:
        self.timeline.listeners.clear()
        self.timeline.seek(0)
        return self.timeline

    def play(self, timeline: Timeline) -> None:
        for step in timeline.steps:
            timeline.seek(step.index)
            for listener in timeline.listeners:
                listener(step)

    def passes_to_run(self) -> list[Pass]:
        return passes_of(self.timeline)


def debug(timeline: Timeline, step: int | None = None) -> None:
    """Open the debugger, at the model or at a step, and return when it is closed.

    The timeline stays as it is. Raises InputError if there is no terminal.
    """
    from . import debugger

    if not isinstance(timeline, Timeline):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise InputError("debug takes a timeline, as from optimize, compare or step_through")
    if not debugger.has_terminal():
        raise InputError("the debugger needs a Unix terminal")
    skip = tuple(timeline.skips.names)
    try:
        debugger.debug(TimelinePlan("timeline", skip=skip, timeline=timeline), step)
    finally:
        gc.unfreeze()  # the debugger has exempted all of the program's objects from collection
