"""The report of a run as plain data, for scripts."""

from itertools import zip_longest
from typing import Any

from ...passes import Step, Timeline, Witness
from ..notes import idle_passes, limiting_notes, notes_of
from ..plan import Plan
from ..trace.difference import Totals
from ..trace.near_misses import NearMissRecord
from . import accuracy
from .outcome import idle_rule_names, near_misses_of, net_difference, savings, unknown_masks


def _totals_data(side: str, totals: Totals | None) -> dict[str, Any]:
    return {
        f"ops_{side}": totals and dict(sorted(totals.ops.items())),
        f"operations_{side}": totals and totals.operations,
        f"bytes_{side}": totals and totals.bytes,
    }


def as_data(plan: Plan, timeline: Timeline) -> dict[str, Any]:
    wires = [wire for node in timeline.graph.nodes for wire in node.outputs]
    net = net_difference(plan, timeline)
    return {
        "idle_passes": idle_passes(plan, timeline),
        "idle_rules": idle_rule_names(plan, timeline),
        "near_misses": list(map(_miss_data, near_misses_of(plan, timeline))),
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
            for each in unknown_masks(plan, timeline)
        ],
        "outputs": accuracy.outputs_data(timeline.outputs),
        "measured_on": timeline.yardstick.description if timeline.checker else None,
        "tolerance": timeline.tolerance,
        "within_tolerance": timeline.within_tolerance,
        "remedy": timeline.remedy and accuracy.remedy_data(timeline.remedy),
        "notes": notes_of(plan, timeline),
        "findings": _findings_data(timeline),
        "steps": [step_data(*each) for each in zip_longest(timeline.steps, savings(net))],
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


def _witness_data(witness: Witness) -> dict[str, Any]:
    shown = ("sample", "sizes", "seed", "wire", "position", "before", "after", "outputs")
    return {name: getattr(witness, name) for name in (*shown, "values", "agreeing", "edge")}
