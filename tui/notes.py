"""What a verdict does not cover. The debugger and every report say the same sentences."""

from ..passes import Timeline
from ..passes.near_misses import idle_rules
from ..passes.pipeline import BUILT_IN
from ..passes.write import WRITE
from .draw.text import count
from .plan import Plan


def idle_passes(plan: Plan, timeline: Timeline) -> list[str]:
    """The user's passes that took no step, and would otherwise look as if they were checked."""
    excused = {step.origin.pass_name for step in timeline.steps} | set(plan.skip)
    own = (each for each in plan.passes_to_offer() if each not in (*BUILT_IN.values(), WRITE))
    return [each.name for each in own if each.name not in excused]


def idle_rules_of(plan: Plan, timeline: Timeline) -> list[str]:
    """The user's rules that took no step, in the passes that did take some."""
    idle = idle_passes(plan, timeline)
    active = (each for each in plan.passes_to_offer() if each.name not in idle)
    return [rule.name for each in active for rule in idle_rules(timeline, each)]


def idle_notes(plan: Plan, timeline: Timeline) -> list[str]:
    where = "before the run was stopped" if timeline.halted else "anywhere"
    return [
        f"{name} did not apply {where}, so it was not checked"
        for name in idle_passes(plan, timeline) + idle_rules_of(plan, timeline)
    ]


def limiting_notes(timeline: Timeline) -> list[str]:
    notes = timeline.notes
    if timeline.halted:
        option = "--stop-after" if len(timeline.steps) == timeline.stop_after else "--fail-fast"
        taken = count(len(timeline.steps), "step")
        return [f"{option} cut the run after {taken}; the rest was not checked", *notes]
    return notes


def notes_of(plan: Plan, timeline: Timeline) -> list[str]:
    return idle_notes(plan, timeline) + limiting_notes(timeline)
