"""The report of a run: one screen for people."""

import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain

from ...passes import Sampling, Step, Timeline, Verdict
from ...passes.regions import UnknownMask
from ...passes.write import WRITE
from ..draw.changes import draw_brief
from ..draw.names import TellingNames
from ..draw.near_misses import draw_near_misses
from ..draw.tally import ground_of, proofs_text, tally_text
from ..draw.text import (
    Line,
    Span,
    cells,
    count,
    fit,
    length,
    magnitude,
    paragraph,
    plain,
    stack,
    table,
    widest,
    wrap,
)
from ..notes import idle_notes, idle_passes, limiting_notes
from ..plan import Plan
from ..trace.difference import NetChange
from ..trace.findings import harm_of, repeats_in
from ..trace.recorder import subject_of
from . import accuracy
from .outcome import idle_rule_names, near_misses_of, net_difference, savings, unknown_masks

_LISTED = 5  # findings beyond the first get a line each, up to this many
_FIRST_SCREEN = 24  # rows; a conversion's table does not push the verdict beyond them


def _draw_savings(steps: Sequence[Step], net: NetChange, width: int) -> list[Line]:
    """One line, with the rules that save most."""
    by_rule = Counter[str]()
    for step, saved in zip(steps, savings(net), strict=False):
        by_rule[step.origin.rule] += saved
    line = [Span("operations saved by", "muted")]
    for rule, saved in (+by_rule).most_common():
        if cells(plain(line) + (entry := f"  {rule} {magnitude(saved)}")) > width:
            break
        line.append(Span(entry))
    return [line] if line[1:] else []


def _draw_unknown_masks(masks: Sequence[UnknownMask], width: int) -> list[Line]:
    """Layers share their mask, and get one sentence."""
    wires: dict[str, list[str]] = defaultdict(list)
    for mask in masks:
        wires[mask.clause].append(mask.masked.name)
    lines: list[Line] = []
    for clause, (first, *rest) in list(wires.items())[:_LISTED]:
        more = f" and {count(len(rest), 'other wire')}" * bool(rest)
        lines += paragraph(f"The mask on {first}{more} {clause}.", width, "muted")
    return lines


def draw_summary(
    plan: Plan, timeline: Timeline, seconds: float, width: int, height: int
) -> list[Line]:
    """To fit `height`, the net change gives way, then the table, then a faulty step's drawing."""
    nodes = f"{timeline.nodes_before:,} → {count(timeline.graph.operation_count, 'node')}"
    title = [
        Span(plan.path.name, "strong"),
        Span(f"  {nodes} in {count(len(timeline.steps), 'step')}, {seconds:.1f} s", "muted"),
    ]
    idle = _notes(idle_notes(plan, timeline), width)
    steps, top = timeline.steps, stack(idle, wrap(title, width))
    notes = _notes(limiting_notes(timeline), width)
    proofs = paragraph(tally_text(_grounds(steps), width) if timeline.checker else "", width)
    misses = near_misses_of(plan, timeline)
    missed = (
        [] if timeline.faults else draw_near_misses(misses, width, idle_rule_names(plan, timeline))
    )
    conclusion = _conclusion(timeline, idle_passes(plan, timeline))
    masks = [] if timeline.faults else _draw_unknown_masks(unknown_masks(plan, timeline), width)
    ending = stack(missed, masks, notes, proofs + wrap(conclusion, width))
    if accuracy.narrows(timeline):
        return _conversion(timeline, top, ending, width, height)
    room = height - len(top) - len(ending) - 2
    findings = _findings(timeline, width, room - 1)
    tally = _by_rule(steps, width)
    net = net_difference(plan, timeline)
    brief = draw_brief(net, width) + _draw_savings(steps, net, width) if steps else []
    if len(brief) + len(tally) + len(findings) <= room or not findings:
        top += brief
    elif len(tally) + len(findings) > room:
        tally = wrap(_verdicts(steps), width)
    return stack(top + tally, findings, ending)


def _conversion(
    timeline: Timeline, top: list[Line], ending: list[Line], width: int, height: int
) -> list[Line]:
    """The table takes the rows that are left. Lists that would scroll the rest away go above."""
    top = top + accuracy.draw_outputs(timeline, width)
    overflows = accuracy.draw_overflows(timeline, width)
    remedy = accuracy.draw_remedy(timeline, width)
    lists = [[Span(text)] for text in accuracy.remedy_lists(timeline)]
    rows = sum(-(-length(line) // width) if sys.stdout.isatty() else 1 for line in lists)

    def screen(findings: list[Line], remedy: list[Line], room: int) -> list[Line]:
        costliest = accuracy.draw_costliest(timeline, width, room)
        return stack(top, findings, overflows, costliest, remedy, ending)

    above: list[Line] = []
    findings = _findings(timeline, width, height - len(screen([], remedy, 0)) - 1)
    if lists and len(screen(findings, remedy, 0)) + rows > height and rows > len(lists):
        above, rows = lists, 1
        lists = paragraph("  the list for the converter, and the --skip, are above", width, "muted")
    least = len(accuracy.draw_costliest(timeline, width, 0))
    room = min(height, _FIRST_SCREEN) - len(screen(findings, remedy, 0)) - rows + least
    return stack(above, screen(findings, remedy + lists, room))


def draw_interrupted(timeline: Timeline, width: int) -> list[Line]:
    """As `interrupted_data`, this reads only the finished steps."""
    serious, unchecked = _steps_to_look_at(timeline)
    text = f": the run was interrupted after {count(len(timeline.steps), 'step')}"
    verdict = "unchecked"
    if timeline.first_broken:
        verdict = "broken"
        text += f"; {_accusation(serious[0])}"
    return stack(
        _by_rule(timeline.steps, width),
        _listed(timeline, serious + unchecked, width),
        _notes(limiting_notes(timeline), width),
        wrap([Span(verdict, f"{verdict} strong"), Span(text)], width),
    )


def _notes(notes: Sequence[str], width: int) -> list[Line]:
    return [line for note in notes for line in wrap([Span(note, "unchecked")], width)]


def _by_rule(steps: Sequence[Step], width: int) -> list[Line]:
    passes: dict[str, dict[str, list[Step]]] = defaultdict(lambda: defaultdict(list))
    for step in steps:
        passes[step.origin.pass_name][step.origin.rule].append(step)
    if len(written := passes.get(WRITE.name, {})) > 1:  # it has a rule for each kind of op
        passes[WRITE.name] = {count(len(written), "rule"): [*chain(*written.values())]}
    rows = [
        ([Span("" if place else name, "accent")], [Span(rule)], _verdicts(own), _grounds(own))
        for name, rules in passes.items()
        for place, (rule, own) in enumerate(rules.items())
    ]
    room = widest(verdicts for *_, verdicts, grounds in rows if proofs_text(grounds, width))
    spare = width - room - widest(row[0] for row in rows) - widest(row[1] for row in rows) - 4
    entries = [
        (name, rule, [*fit(verdicts, room), Span(proofs, "muted")] if proofs else verdicts)
        for name, rule, verdicts, grounds in rows
        for proofs in [proofs_text(grounds, spare, brief=True)]
    ]
    return table(entries, width) if entries else []


def _grounds(steps: Sequence[Step]) -> Counter[str]:
    return Counter(ground_of(step.verdict, step.judgement.proof) for step in steps)


def _verdicts(steps: Sequence[Step]) -> Line:
    tally = Counter(step.verdict for step in steps)
    return [Span(f"{tally[each]:,} {each}  ", each) for each in reversed(Verdict) if tally[each]]


def _steps_to_look_at(timeline: Timeline) -> tuple[list[Step], list[Step]]:
    """One step for each fault, and the failed ones; then the others that could not be checked."""
    serious = [steps[0] for steps in timeline.faults]
    unchecked = [step for step in timeline.steps if step.verdict == Verdict.UNCHECKED]
    serious += [step for step in unchecked if step.failure]
    return serious, [step for step in unchecked if not step.failure and timeline.checker]


def _listed(timeline: Timeline, steps: Sequence[Step], width: int) -> list[Line]:
    listed, repeats = list[Line](), repeats_in(timeline)
    subjects = [subject_of(step.deltas[0]) if step.deltas else "" for step in steps[:_LISTED]]
    names = TellingNames(subjects)
    for step, subject in zip(steps, subjects, strict=False):
        start, witness = (
            Span(f"step {step.index} {step.verdict}", step.verdict),
            step.judgement.witness,
        )
        edge = "only seen with an empty tensor" if witness and witness.edge else ""
        # `replace` says less than a rule's name does, and a wrong value less than what changed.
        unnamed = step.origin.reconstructed and witness and witness.position is not None
        cause = step.explanation.removesuffix(".") if unnamed else step.judgement.reason
        told = "; ".join(filter(None, [cause, edge, repeats.get(step.index)]))
        place = f" at {names(subject, width // 3)}" * (subject not in told)
        listed += wrap([start, Span(f"  {step.origin.rule}{place}: {told}")], width, 2)
    if len(steps) > _LISTED:
        listed += paragraph(f"and {len(steps) - _LISTED:,} more; --json lists all", width, "muted")
    return listed


def _findings(timeline: Timeline, width: int, height: int) -> list[Line]:
    """The gravest fault or failed step in full, and a line for each other that needs a look."""
    serious, unchecked = _steps_to_look_at(timeline)
    serious = [step for step in serious if not accuracy.overflows(step)]  # told apart
    listed = _listed(timeline, serious[1:] + unchecked, width)
    if not serious:
        return listed
    from ..render import render_fault

    room = height - len(listed) - bool(listed)
    return stack(render_fault(timeline, serious[0].index, width, room).lines, listed)


def _accusation(step: Step) -> str:
    if step.loss and step.loss.overflow:
        return f"at step {step.index}, {step.loss.node}, {step.loss.overflow}"
    witness = step.judgement.witness
    edge = " with an empty tensor" * bool(witness and witness.edge)
    return f"step {step.index} ({step.origin.rule}) {harm_of(step)}{edge}"


def _conclusion(timeline: Timeline, idle: Sequence[str]) -> Line:
    steps, grounds = timeline.steps, _grounds(timeline.steps)
    if broken := grounds["broken"]:
        leading = timeline.faults[0][0]
        others = count(
            broken - 1, "later step" if leading is timeline.first_broken else "other step"
        )
        verb = "is" if broken == 2 else "are"
        text = _accusation(leading) + f"; {others} {verb} broken too" * (broken > 1)
    elif failed := sum(bool(step.failure) for step in steps):
        text = f"{count(failed, 'step')} failed"
    elif not timeline.sampling:
        text = "checking was switched off"
    elif timeline.verdict == "unchecked":
        doubtful, unchecked = grounds["doubtful"], grounds["unchecked"]
        parts = [f"{count(doubtful, 'step')} {'is' if doubtful == 1 else 'are'} doubtful"] * bool(
            doubtful
        )
        parts += [f"{count(unchecked, 'step')} could not be checked"] * bool(unchecked)
        text = f"nothing is broken, but {' and '.join(parts)}"
    elif timeline.verdict == "lossy":
        text = accuracy.lossy_conclusion(timeline)
        role = {None: "lossy", True: "preserved", False: "broken"}[timeline.within_tolerance]
        return [Span("lossy", f"{role} strong"), Span(f": {text}")]
    elif idle:
        others = f"; of the other passes, {_assurance(grounds, timeline.sampling)}" * bool(steps)
        text = f": {', '.join(idle)} changed nothing{others}"
        return [Span("not applied", "unchecked strong"), Span(text)]
    else:
        text = _assurance(grounds, timeline.sampling) if steps else "nothing was changed"
    return [Span(timeline.verdict, f"{timeline.verdict} strong"), Span(f": {text}")]


def _assurance(grounds: Counter[str], sampling: Sampling) -> str:
    tried = "on your inputs" if sampling.only_inputs else "on any sample"
    within = ", within what you stated" if sampling.dims or sampling.ranges else ""
    if not grounds["sampled"]:
        return f"every step is proved to keep the outputs{within}"
    if grounds["sampled"] == grounds.total():
        return f"no step changes the outputs {tried}{within}"
    return f"each step is proved, or changes no output {tried}{within}"
