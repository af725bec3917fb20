"""The report of a run: one screen for people, or plain data for scripts."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from ...passes import Step, Timeline, Verdict, Witness
from ..draw.text import Line, Span, count, paragraph, stack, table, wrap
from ..notes import idle_notes, idle_passes, limiting_notes, notes_of
from ..plan import Plan

_LISTED = 5  # findings beyond the first get a line each, up to this many


def as_data(plan: Plan, timeline: Timeline) -> dict[str, Any]:
    wires = [wire for node in timeline.graph.nodes for wire in node.outputs]
    return {
        "idle_passes": idle_passes(plan, timeline),
        "verdict": timeline.verdict,
        "interrupted": False,
        "nodes_before": timeline.nodes_before,
        "nodes_after": timeline.graph.operation_count,
        "regions": {
            wire.name: wire.region.sympy_text() for wire in wires if wire.region is not None
        },
        "notes": notes_of(plan, timeline),
        "steps": [_step_data(step) for step in timeline.steps],
    }


def interrupted_data(timeline: Timeline | None) -> dict[str, Any]:
    """The graph may stand in the middle of a patch, so only the finished steps are read."""
    return {
        "idle_passes": [],
        "verdict": "broken" if timeline and timeline.first_broken else "unchecked",
        "interrupted": True,
        "nodes_before": timeline and timeline.nodes_before,
        "nodes_after": None,
        "regions": {},
        "notes": limiting_notes(timeline) if timeline else [],
        "steps": [_step_data(step) for step in timeline.steps] if timeline else [],
    }


def _step_data(step: Step) -> dict[str, Any]:
    judgement = step.judgement
    return {
        "index": step.index,
        "pass": step.origin.pass_name,
        "rule": step.origin.rule,
        "removed": step.removed_names,
        "added": step.added_names,
        "verdict": step.verdict,
        "explanation": step.explanation,
        "reconstructed": step.origin.reconstructed,
        "reason": judgement.reason,
        "samples": judgement.samples,
        "sizes": judgement.sizes,
        "error": judgement.error if math.isfinite(judgement.error) else None,
        "witness": judgement.witness and _witness_data(judgement.witness),
        "failure": step.failure or None,
    }


def _witness_data(witness: Witness) -> dict[str, Any]:
    shown = ("sample", "sizes", "seed", "wire", "position", "before", "after", "outputs")
    return {name: getattr(witness, name) for name in shown}


def draw_summary(
    plan: Plan, timeline: Timeline, seconds: float, width: int, height: int
) -> list[Line]:
    """To fit `height`, the table gives way first, and then the drawing of a faulty step."""
    nodes = f"{timeline.nodes_before:,} → {count(timeline.graph.operation_count, 'node')}"
    title = [
        Span(plan.path.name, "strong"),
        Span(f"  {nodes} in {count(len(timeline.steps), 'step')}, {seconds:.1f} s", "muted"),
    ]
    idle = paragraph("\n".join(idle_notes(plan, timeline)), width, "unchecked")
    steps, top = timeline.steps, stack(idle, wrap(title, width))
    notes = paragraph("\n".join(limiting_notes(timeline)), width, "unchecked")
    ending = stack(notes, wrap(_conclusion(timeline), width))
    room = height - len(top) - len(ending) - 2
    findings = _findings(timeline, width, room - 1)
    tally = _by_rule(steps, width)
    if findings and len(tally) + len(findings) > room:
        tally = wrap(_verdicts(Counter(step.verdict for step in steps)), width)
    return stack(top + tally, findings, ending)


def draw_interrupted(timeline: Timeline, width: int) -> list[Line]:
    """As `interrupted_data`, this reads only the finished steps."""
    serious, unchecked = _steps_to_look_at(timeline)
    text = f": the run was interrupted after {count(len(timeline.steps), 'step')}"
    verdict = "unchecked"
    if first := timeline.first_broken:
        verdict = "broken"
        text += f"; step {first.index} ({first.origin.rule}) changes the outputs"
    return stack(
        _by_rule(timeline.steps, width),
        _listed(serious + unchecked, width),
        paragraph("\n".join(limiting_notes(timeline)), width, "unchecked"),
        wrap([Span(verdict, f"{verdict} strong"), Span(text)], width),
    )


def _by_rule(steps: Sequence[Step], width: int) -> list[Line]:
    tallies: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for step in steps:
        tallies[step.origin.pass_name][step.origin.rule][step.verdict] += 1
    rows = [
        ([Span("" if place else name, "accent")], [Span(rule)], _verdicts(tally))
        for name, rules in tallies.items()
        for place, (rule, tally) in enumerate(rules.items())
    ]
    return table(rows, width) if rows else []


def _verdicts(tally: Counter[str]) -> Line:
    return [Span(f"{tally[each]:,} {each}  ", each) for each in reversed(Verdict) if tally[each]]


def _steps_to_look_at(timeline: Timeline) -> tuple[list[Step], list[Step]]:
    """The broken and the failed ones; and the others that could not be checked."""
    serious = [step for step in timeline.steps if step.verdict == Verdict.BROKEN]
    serious += [step for step in timeline.steps if step.failure]
    unchecked = [s for s in timeline.steps if s.verdict == Verdict.UNCHECKED and not s.failure]
    return serious, unchecked if timeline.checker else []


def _listed(steps: Sequence[Step], width: int) -> list[Line]:
    listed: list[Line] = []
    for step in steps[:_LISTED]:
        start = Span(f"step {step.index} {step.verdict}", step.verdict)
        listed += wrap([start, Span(f"  {step.origin.rule}: {step.judgement.reason}")], width, 2)
    if len(steps) > _LISTED:
        listed += paragraph(f"and {len(steps) - _LISTED:,} more; --json lists all", width, "muted")
    return listed


def _findings(timeline: Timeline, width: int, height: int) -> list[Line]:
    """The first broken or failed step in full, and a line for each other that needs a look."""
    serious, unchecked = _steps_to_look_at(timeline)
    listed = _listed(serious[1:] + unchecked, width)
    if not serious:
        return listed
    from ..render import render_fault

    room = height - len(listed) - bool(listed)
    return stack(render_fault(timeline, serious[0].index, width, room).lines, listed)


def _conclusion(timeline: Timeline) -> Line:
    steps = timeline.steps
    if first := timeline.first_broken:
        broken = sum(step.verdict == Verdict.BROKEN for step in steps)
        later = f", and {count(broken - 1, 'later step')} too" if broken > 1 else ""
        text = f"step {first.index} ({first.origin.rule}) changes the outputs{later}"
    elif failed := sum(bool(step.failure) for step in steps):
        text = f"{count(failed, 'step')} failed"
    elif not timeline.checker:
        text = "checking was switched off"
    elif unchecked := sum(step.verdict == Verdict.UNCHECKED for step in steps):
        text = f"nothing is broken, but {count(unchecked, 'step')} could not be checked"
    else:
        text = "no step changes the outputs on any sample" if steps else "nothing was changed"
    return [Span(timeline.verdict, f"{timeline.verdict} strong"), Span(f": {text}")]
