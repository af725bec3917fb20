"""Another tool's steps at nodes whose meaning is not settled. Our reading is no measure there."""

from __future__ import annotations

from contextlib import suppress

from ...graph import Delta, EvaluationError, Fact, Graph, Wire
from ...graph.evaluator import schedule
from ...graph.node import unsettled_among
from .cut import Cut
from .examination import Examination
from .findings import Finding
from .trace import Trace
from .verdict import Verdict


class ForeignExamination(Examination):
    """A sample that meets an unsettled node neither clears the patch nor marks it broken."""

    def __init__(self, graph: Graph, delta: Delta, cut: Cut) -> None:
        super().__init__(graph, delta, cut)
        old = dict(unsettled_among(cut.old, [wire for wire, _ in cut.pairs]))
        new = dict(unsettled_among(cut.new, [wire for _, wire in cut.pairs]))
        self._inside = old | new
        # If both sides leave the same questions to the runtime, their agreement counts.
        self._alike = sorted(map(str, old.values())) == sorted(map(str, new.values()))

    def on(self, trace: Trace) -> Finding:
        finding = super().on(trace)
        nodes = {} if self._alike else self._inside
        if finding.verdict == Verdict.BROKEN:  # a tool may rely on its reading of a shape above
            above = unsettled_among(schedule(self._cut.taps), self._cut.taps)
            nodes = self._inside | {node: why for node, why in above if why.axes or why.rank}
        for node in nodes:
            if why := node.op.unsettled([_on_sample(wire, finding) for wire in node.inputs]):
                reason = f"the meaning of {node} is not settled: {why}"
                return Finding(trace, Verdict.UNCHECKED, reason, unsettled=True)
        return finding


def _on_sample(wire: Wire, finding: Finding) -> Fact:
    with suppress(EvaluationError):
        value = finding.new[wire] if wire in finding.new else finding.trace.get(wire)
        if hasattr(value, "dtype"):
            return Fact.of(value)
    return wire.fact
