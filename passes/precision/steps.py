"""The steps from the exact model to the second one."""

from dataclasses import replace

from ..check import Judgement, Verdict
from ..step import Origin
from ..timeline import Timeline
from .groups import Converter

_LOSSY = Judgement(Verdict.LOSSY, "the same computation in a narrower type")


def play_groups(timeline: Timeline, origin: Origin, converter: Converter) -> None:
    """The timeline's graph equals the exact model, and becomes the second."""
    for group in converter.conversion.groups:
        timeline.commit_judged(replace(origin, rule="convert"), converter.patch(group), _LOSSY)
    for kind, patch in converter.closing():
        timeline.commit_judged(replace(origin, rule=kind), patch, _LOSSY)
