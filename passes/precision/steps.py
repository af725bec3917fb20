"""The steps from the exact model to the second one."""

from dataclasses import replace

from ..check import Judgement, Verdict
from ..step import Origin
from ..timeline import NOT_CHECKED, Timeline
from .groups import Converter, Group
from .judging import Assessment
from .remedy import find_remedy

_RETYPED = Judgement(Verdict.LOSSY, "callers now give or get the narrower type")


def play_groups(timeline: Timeline, origin: Origin, converter: Converter) -> None:
    """The timeline's graph equals the exact model, and becomes the second.

    If any group is skipped, the inputs and the outputs keep their precise types.
    """
    conversion, converting = converter.conversion, replace(origin, rule="convert")
    first_step, skipped = timeline.next_index + timeline.skips.passed_over, set[Group]()
    for place, group in enumerate(conversion.groups):
        index = timeline.next_index + place - len(skipped)
        if timeline.skips.passes_over(converting, f"{first_step + place}", index):
            skipped.add(group)
    timeline.progress.expect(f"measuring {len(conversion.groups):,} narrowed groups", ())
    assessment = None
    if timeline.checker:
        timeline.end_pass()
        timeline.checker.close_pool()  # measuring needs the room
        assessment = Assessment(conversion, timeline.yardstick, skipped)
        timeline.remedy = find_remedy(assessment, timeline.tolerance, first_step)
    for group in (each for each in conversion.groups if each not in skipped):
        judgement, loss = NOT_CHECKED, None
        if assessment:
            measurement = assessment.measurements[group]
            judgement, loss = assessment.judgement(measurement), measurement.loss
        timeline.commit_judged(converting, converter.patch(group), judgement, loss)
    for kind, patch in () if skipped else converter.closing():
        timeline.commit_judged(replace(origin, rule=kind), patch, _RETYPED)
