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
    made_of = _made_of(timeline)
    for group in (each for each in conversion.groups if each not in skipped):
        judgement, loss = NOT_CHECKED, None
        if assessment:
            measurement = assessment.measurements[group]
            originals = dict.fromkeys(x for name in group.names for x in made_of.get(name, ()))
            judgement = assessment.judgement(measurement)
            loss = replace(measurement.loss, originals=(*originals,))
        timeline.commit_judged(converting, converter.patch(group), judgement, loss)
    for kind, patch in () if skipped else converter.closing():
        timeline.commit_judged(replace(origin, rule=kind), patch, _RETYPED)


def _made_of(timeline: Timeline) -> dict[str, list[str]]:
    """For each node that the first model lacks, those of its operations that made way for it."""
    first = {node.name for node in timeline.original.nodes if node.is_operation}
    found: dict[str, list[str]] = {}
    for step in timeline.steps:
        gone = [name for name in step.removed_names if name in first]
        found.update((name, gone) for name in step.added_names if name not in first)
    return found
