"""The report of a run: one screen for people, or plain data for scripts."""

import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain, pairwise, zip_longest
from typing import Any

from ...passes import Sampling, Step, Timeline, Verdict, Witness
from ...passes.near_misses import idle_rules
from ...passes.pipeline import DEFAULT
from ...passes.regions import PROPAGATE_ROI, UnknownMask, unknown_mask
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
from ..near_misses import near_miss_records
from ..notes import idle_notes, idle_passes, limiting_notes, notes_of
from ..plan import Plan
from ..stated import fixed_sizes
from ..trace.difference import Ledger, NetChange, Totals
from ..trace.findings import harm_of, repeats_in
from ..trace.near_misses import NearMissRecord
from ..trace.recorder import Recorder, subject_of
from . import accuracy
from .console import descriptor_to_stderr

_LISTED = 5  # findings beyond the first get a line each, up to this many
_FIRST_SCREEN = 24  # rows; a conversion's table does not push the verdict beyond them


def _net_difference(plan: Plan, timeline: Timeline) -> NetChange:
    """Up to the graph that the timeline has, and so without the writer's steps."""
    sizes = fixed_sizes(plan.dims, [symbol.name for symbol in timeline.graph.symbols])
    recorder = Recorder(timeline.view_at(0), sizes, worded=False)
    ledger = Ledger(recorder.whole_graph())
    ledger.counted_at = recorder.counted_at
    for step in timeline.steps[: timeline.position]:
        ledger.append(step.origin.pass_name, step.origin.rule, map(recorder.cross, step.deltas))
    return NetChange(ledger, 0, timeline.position)


def _savings(net: NetChange) -> list[int]:
    """The operations that each step saves, up to the writer's. Negative if it adds some."""
    return [before.operations - after.operations for before, after in pairwise(net.ledger.totals)]


def _draw_savings(steps: Sequence[Step], net: NetChange, width: int) -> list[Line]:
    """One line, with the rules that save most."""
    by_rule = Counter[str]()
    for step, saved in zip(steps, _savings(net), strict=False):
        by_rule[step.origin.rule] += saved
    line = [Span("operations saved by", "muted")]
    for rule, saved in (+by_rule).most_common():
        if cells(plain(line) + (entry := f"  {rule} {magnitude(saved)}")) > width:
            break
        line.append(Span(entry))
    return [line] if line[1:] else []


def _totals_data(side: str, totals: Totals | None) -> dict[str, Any]:
    return {
        f"ops_{side}": totals and dict(sorted(totals.ops.items())),
        f"operations_{side}": totals and totals.operations,
        f"bytes_{side}": totals and totals.bytes,
    }


def as_data(plan: Plan, timeline: Timeline) -> dict[str, Any]:
    wires = [wire for node in timeline.graph.nodes for wire in node.outputs]
    net = _net_difference(plan, timeline)
    return {
        "idle_passes": idle_passes(plan, timeline),
        "idle_rules": _idle_rules(plan, timeline),
        "near_misses": list(map(_miss_data, _near_misses(plan, timeline))),
        "verdict": timeline.verdict,
        "interrupted": False,
        "nodes_before": timeline.nodes_before,
        "nodes_after": timeline.graph.operation_count,
        **_totals_data("before", net.before),
        **_totals_data("after", net.after),
        "regions": {
            wire.name: wire.region.sympy_text() for wire in wires if wire.region is not None
        },
        "unknown_masks": [
            {
                "wire": each.masked.name,
                "ends_at": each.end.name,
                "reason": each.why,
                "partly": each.partly,
            }
            for each in _unknown_masks(plan, timeline)
        ],
        "outputs": accuracy.outputs_data(timeline.outputs),
        "measured_on": timeline.yardstick.description if timeline.checker else None,
        "tolerance": timeline.tolerance,
        "within_tolerance": timeline.within_tolerance,
        "remedy": timeline.remedy and accuracy.remedy_data(timeline.remedy),
        "notes": notes_of(plan, timeline),
        "findings": _findings_data(timeline),
        "steps": [step_data(*each) for each in zip_longest(timeline.steps, _savings(net))],
    }


def interrupted_data(timeline: Timeline | None) -> dict[str, Any]:
    """The graph may stand in the middle of a patch, so only the finished steps are read."""
    return {
        "idle_passes": [],
        "idle_rules": [],
        "near_misses": [],
        "verdict": "broken" if timeline and timeline.first_broken else "unchecked",
        "interrupted": True,
        "nodes_before": timeline and timeline.nodes_before,
        "nodes_after": None,
        **_totals_data("before", None),
        **_totals_data("after", None),
        "regions": {},
        "unknown_masks": [],
        "outputs": {},
        "measured_on": None,
        "tolerance": timeline and timeline.tolerance,
        "within_tolerance": None,
        "remedy": None,
        "notes": limiting_notes(timeline) if timeline else [],
        "findings": _findings_data(timeline) if timeline else [],
        "steps": [step_data(step) for step in timeline.steps] if timeline else [],
    }


def _findings_data(timeline: Timeline) -> list[list[int]]:
    return [[step.index for step in steps] for steps in timeline.faults]


def _near_misses(plan: Plan, timeline: Timeline) -> Sequence[NearMissRecord]:
    with descriptor_to_stderr():  # the rules run again
        return near_miss_records(timeline, plan.passes_to_run())


def _idle_rules(plan: Plan, timeline: Timeline) -> list[str]:
    return [rule.name for each in plan.passes_to_offer() for rule in idle_rules(timeline, each)]


def _miss_data(miss: NearMissRecord) -> dict[str, Any]:
    return {
        "pass": miss.pass_name,
        "rule": miss.rule,
        "reason": miss.reason,
        "nodes": miss.nodes,
        "matched": [node.name for node in miss.example if not node.mismatch],
        "failed": [node.name for node in miss.example if node.mismatch],
    }


def step_data(step: Step, saved: int | None = None) -> dict[str, Any]:
    judgement = step.judgement
    return {
        "index": step.index,
        "pass": step.origin.pass_name,
        "rule": step.origin.rule,
        "removed": step.removed_names,
        "added": step.added_names,
        "operations_saved": saved,
        "verdict": step.verdict,
        "proof": judgement.proof,
        "explanation": step.explanation,
        "reconstructed": step.origin.reconstructed,
        "reason": judgement.reason,
        "samples": judgement.samples,
        "sizes": judgement.sizes,
        "error": accuracy.finite(step.loss.error if step.loss else judgement.error),
        "output_error": accuracy.finite(step.output_error),
        "loss": step.loss and accuracy.loss_data(step.loss),
        "witness": judgement.witness and _witness_data(judgement.witness),
        "failure": step.failure or None,
    }


def _unknown_masks(plan: Plan, timeline: Timeline) -> list[UnknownMask]:
    """Those of the last graph, if the run looked for regions."""
    if plan.replays or timeline.halted or PROPAGATE_ROI.name in plan.skip:
        return []
    if not {DEFAULT.name, PROPAGATE_ROI.name} & {each.name for each in plan.passes_to_run()}:
        return []
    return list(filter(None, (unknown_mask(timeline.graph, node) for node in timeline.graph.nodes)))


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


def _witness_data(witness: Witness) -> dict[str, Any]:
    shown = ("sample", "sizes", "seed", "wire", "position", "before", "after", "outputs")
    return {name: getattr(witness, name) for name in (*shown, "values", "agreeing", "edge")}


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
    misses = _near_misses(plan, timeline)
    missed = [] if timeline.faults else draw_near_misses(misses, width, _idle_rules(plan, timeline))
    conclusion = _conclusion(timeline, idle_passes(plan, timeline))
    masks = [] if timeline.faults else _draw_unknown_masks(_unknown_masks(plan, timeline), width)
    ending = stack(missed, masks, notes, proofs + wrap(conclusion, width))
    if accuracy.narrows(timeline):
        return _conversion(timeline, top, ending, width, height)
    room = height - len(top) - len(ending) - 2
    findings = _findings(timeline, width, room - 1)
    tally = _by_rule(steps, width)
    net = _net_difference(plan, timeline)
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
        return f"step {step.index} ({step.loss.op}) overflows or makes a NaN"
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
