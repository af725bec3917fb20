"""What one sample of the model says about one patch."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np

from ...graph import EvaluationError, Fact, FileOp, Node, Op, Wire
from ...graph.dtypes import FLOAT32, Array
from ...graph.errors import TooLarge, Unsupported
from ...graph.evaluator import schedule
from ...graph.node import unsettled_among
from ...graph.rewrite import Rewrite, Site
from ..wording import listed
from .findings import Difference, SampleFinding, difference_at, outputs_below
from .propagation import (
    Arrival,
    DiffPropagation,
    is_nothing,
    is_rounding,
    only_poles,
    way_to_brittle,
)
from .reference import Float64Reference
from .rounding import plain_excess, precision, relative_error, slight_error
from .sides import Sides, WireChange
from .trace import Trace
from .values import Value, computable, holds_floats, identical, is_array, same_layout
from .verdict import Verdict

HORIZON = 40
"""How many nodes below a patch are searched for one that rounding could flip."""

_COSTLY = 0.02  # estimated seconds for a sample, past which a plain difference needs no float64 run


def real_differences(
    arrivals: Sequence[Arrival],
    inside: Sequence[Node[Op]],
    trace: Trace,
    lowered: Container[Node[Op]] = (),
    rounded: Container[Node[Op]] | None = None,
) -> dict[str, Difference]:
    """The outputs that differ by more than the rounding of the nodes inside explains."""
    unclear = [each for each in arrivals if slight_error(each.old, each.new, 1) is None]
    found = {
        name: difference_at(name, old, new, excess)
        for name, _, old, new in unclear
        for excess in [plain_excess(old, new) if trace.spent > _COSTLY else None]
        if excess or not same_layout(old, new)
    }
    # In a costly model, the nearest output may spare a run of all the rest.
    nearest = [unclear[:1]] * (trace.spent > _COSTLY and len(unclear) > 1)
    for group in (*nearest, unclear):
        if group and not found:
            wires = [each.wire for each in group]
            reference = Float64Reference(wires, inside, trace.get, trace, lowered, rounded)
            for name, wire, old, new in group:
                if excess := reference.excess(wire, old, new):
                    found[name] = difference_at(name, old, new, excess)
    return found


def lowered_nodes(site: Site, rewrite: Rewrite) -> frozenset[Node[Op]]:
    """Where a patch goes from a file's ops to core ops or back, the file's are judged apart."""
    changed = {node for node in (*site.replaced, *site.delta.added) if node.is_operation}
    in_format = {node for node in changed if isinstance(node.op, FileOp)}
    if in_format == changed and any(node.is_operation for node in site.delta.added):
        return frozenset()
    return frozenset(
        node
        for node in rewrite.nodes
        if node.op.pure and rewrite.originals[node.output].node in in_format
    )


class Examination:
    """One patch, before it is applied."""

    def __init__(self, site: Site, horizon: float = HORIZON, *, lowers_body: bool = False) -> None:
        """With `lowers_body`, the nodes of bodies run by their format's own definitions."""
        self._site, self._rewrite, self._horizon = site, site.rewrite, horizon
        self.lowered = lowered_nodes(site, site.rewrite)
        if lowers_body:
            self.lowered = frozenset(node for node in site.rewrite.nodes if node.op.bodies)
        self._ways: dict[bool, set[Node[Op]]] = {}

    def on(self, trace: Trace, least_harm: float = 0) -> SampleFinding:
        """A smaller error at the outputs than `least_harm` is not looked into."""
        originals = self._rewrite.originals
        try:
            taps = {wire: trace.get(originals[wire]) for wire in self._rewrite.taps}
            sides = Sides(self._rewrite, taps, trace, self.lowered)
            finding = self._judge(sides, trace, least_harm)
        except EvaluationError as error:
            return SampleFinding(trace, Verdict.UNCHECKED, str(error), obstacle=error)
        finding.error, finding.unreferenced = sides.error, sides.unreferenced
        if finding.verdict == Verdict.BROKEN:
            nodes = schedule([originals[wire] for wire in self._rewrite.taps])
            finding.above = {node.output.name for node in nodes if not node.inputs}
        finding.values = {originals[wire]: value for wire, value in sides.values.items()}
        return self._unless_unsettled(finding) if self._site.patch.forced else finding

    def _in_graph(self, changes: Iterable[WireChange]) -> list[WireChange]:
        originals = self._rewrite.originals
        return [WireChange(originals[a], originals[b], old, new) for a, b, old, new in changes]

    def _graph_nodes(self, nodes: Iterable[Node[Op]]) -> set[Node[Op]]:
        return {self._rewrite.originals[node.output].node for node in nodes}

    def _judge(self, sides: Sides, trace: Trace, least_harm: float) -> SampleFinding:
        if sides.refusal:
            start = Difference(self._rewrite.pairs[0][0].name, None, "a value", "an error")
            return self._refused(trace, sides.refusal, start)
        if difference := sides.difference():
            return self._followed(self._in_graph(sides.changes), trace, difference, least_harm)
        if silence := sides.silence:
            return SampleFinding(trace, Verdict.UNCHECKED, silence=silence)
        if not sides.changes:
            return SampleFinding(trace, Verdict.EXACT)
        with suppress(Unsupported, TooLarge):
            if flipped := self._flipped(sides, trace):
                return flipped
        return SampleFinding(trace, Verdict.CLOSE)

    def _followed(
        self, changes: Sequence[WireChange], trace: Trace, start: Difference, least_harm: float
    ) -> SampleFinding:
        """An inner wire differs, which is a fault only if an output does."""
        coarse = all(holds_floats(each.old) and each.old.itemsize < 4 for each in changes)
        below = DiffPropagation(self._site, trace, is_nothing if coarse else is_rounding).follow(
            changes
        )
        if below.refusal:
            return self._refused(trace, below.refusal, start)
        errors = (relative_error(a, b) if same_layout(a, b) else 1 for *_, a, b in below.arrivals)
        harm = max(errors, default=0)
        if harm < least_harm:
            return SampleFinding(trace, Verdict.UNCHECKED, "it has little effect")
        outputs = self._harm(below.arrivals, below, trace)
        if coarse and not outputs:
            outputs = self._harm_in_float64(below, trace, changes)
        if not outputs and below.obstacle:
            raise below.obstacle
        if not outputs:
            stale = [wire for node in below.visited for wire in node.outputs]
            return SampleFinding(
                trace, Verdict.MASKED, f"{start}, but no output changes", stale=stale
            )
        reason = str(start) if start.wire in outputs else _reaching(start, outputs)
        lost = list(filter(_draws, self._site.doomed))
        if len(lost) > sum(map(_draws, self._site.delta.added)):
            reason = f"the random draw of {lost[-1]} is lost: {reason}"
        return SampleFinding(trace, Verdict.BROKEN, reason, start, tuple(outputs), harm=harm or 1)

    def _harm(
        self,
        arrivals: Sequence[Arrival],
        below: DiffPropagation,
        trace: Trace,
        all_round: bool = True,
    ) -> dict[str, Difference]:
        old, lowered = self._graph_nodes(self._rewrite.old), self._graph_nodes(self.lowered)
        return real_differences(
            arrivals, (*old, *below.visited), trace, lowered, None if all_round else old
        )

    def _harm_in_float64(
        self, below: DiffPropagation, trace: Trace, changes: Sequence[WireChange]
    ) -> dict[str, Difference]:
        """In float16 the rounding below a patch can drown a fault, so follow it in float64 too."""
        arrivals = [each for each in below.arrivals if holds_floats(each.old)]

        def outputs(given: dict[Wire, Value]) -> dict[Wire, Value]:
            def read(wire: Wire) -> Value:
                return given[wire] if wire in given else trace.get(wire)

            return Float64Reference(
                [each.wire for each in arrivals], below.visited, read, trace
            ).values

        old, new = (
            outputs({c.before: c.old for c in changes}),
            outputs({c.before: c.new for c in changes}),
        )
        calm = [
            Arrival(name, wire, old[wire].astype(native.dtype), new[wire].astype(native.dtype))
            for name, wire, native, _ in (arrivals if old and new else ())
        ]
        return self._harm(calm, below, trace, all_round=False)

    def _refused(self, trace: Trace, error: EvaluationError, start: Difference) -> SampleFinding:
        outputs = outputs_below(self._site.graph, [old for old, _ in self._site.outputs])
        reason = f"the model now rejects an input that it accepted: {error}"
        return SampleFinding(trace, Verdict.BROKEN, reason, start, outputs)

    def _flipped(self, sides: Sides, trace: Trace) -> SampleFinding | None:
        """A flip is a fault only if the old value was computed without rounding."""
        way, changes = self._way(poles=True), self._in_graph(sides.changes)
        if way != self._way(poles=False) and not any(map(_near_a_pole, changes)):
            way = self._way(poles=False)
        jumped = DiffPropagation(self._site, trace, is_nothing, way).follow(changes).jumped
        if not jumped:
            return None
        flip = f"rounding flips {jumped} at a threshold"
        sure = [
            _where_sure(each, sides.reference.values.get(each.before)) for each in sides.changes
        ]
        sure = self._in_graph(each for each in sure if not identical(each.old, each.new))
        if self._outputs_hit(sure, trace) and (outputs := self._outputs_hit(changes, trace)):
            wire, _, old, new = sure[0]
            start = difference_at(wire.name, old, new, (0, _unlike(old, new)))
            reason = f"{flip}: {_reaching(start, outputs)}"
            return SampleFinding(trace, Verdict.BROKEN, reason, start, outputs, flip=True)
        if only_poles(jumped):
            return None
        return SampleFinding(
            trace, Verdict.CLOSE, f"{flip}, as the old side's could have", flip=True
        )

    def _way(self, poles: bool) -> set[Node[Op]]:
        if poles not in self._ways:
            self._ways[poles] = way_to_brittle(self._site, self._horizon, poles)
        return self._ways[poles]

    def _outputs_hit(self, changes: Sequence[WireChange], trace: Trace) -> tuple[str, ...]:
        below = DiffPropagation(self._site, trace, is_nothing).follow(changes)
        if below.refusal:
            return outputs_below(self._site.graph, [each.before for each in changes])
        return tuple(self._harm(below.arrivals, below, trace))

    @cached_property
    def _unsettled(self) -> tuple[set[Node[Op]], bool]:
        """Such nodes on either side, and whether both leave the same questions to the runtime."""
        rewrite = self._rewrite
        old = dict(unsettled_among(rewrite.old, [wire for wire, _ in rewrite.pairs]))
        new = dict(unsettled_among(rewrite.new, [wire for _, wire in rewrite.pairs]))
        alike = sorted(map(str, old.values())) == sorted(map(str, new.values()))
        return self._graph_nodes((*old, *new)), alike

    def _unless_unsettled(self, finding: SampleFinding) -> SampleFinding:
        """Where a node's meaning is not settled, our reading is no measure of another tool's."""
        inside, alike = self._unsettled
        nodes = [] if alike else list(inside)
        if finding.verdict == Verdict.BROKEN:  # a tool may rely on its reading of a shape above
            taps = [self._rewrite.originals[wire] for wire in self._rewrite.taps]
            above = unsettled_among(schedule(taps), taps)
            nodes = [*inside, *(node for node, why in above if why.axes or why.rank)]
            nodes += self._undefined_where_changed(finding)
        for node in sorted(nodes, key=lambda node: node.id):
            if why := node.op.unsettled([_on_sample(wire, finding) for wire in node.inputs]):
                reason = f"the meaning of {node} is not settled: {why}"
                return SampleFinding(finding.trace, Verdict.UNCHECKED, reason, unsettled=True)
        return finding

    def _undefined_where_changed(self, finding: SampleFinding) -> Iterator[Node[Op]]:
        """The old side's last node, if it has no defined result at any element that differs."""
        originals, values = self._rewrite.originals, finding.values
        if len(self._rewrite.pairs) != 1:
            return
        before, after = (originals[wire] for wire in self._rewrite.pairs[0])
        node, old, new = before.node, values.get(before), values.get(after)
        if len(node.inputs) != 1 or not (is_array(old) and same_layout(old, new)):
            return
        if is_array(operand := values.get(node.inputs[0])) and operand.shape == old.shape:
            elements = (Fact.of(np.asarray(each)) for each in operand[old != new])
            if all(node.op.unsettled([each]) for each in elements):
                yield node


def _on_sample(wire: Wire, finding: SampleFinding) -> Fact:
    with suppress(EvaluationError):
        value = finding.values[wire] if wire in finding.values else finding.trace.get(wire)
        if hasattr(value, "dtype"):
            return Fact.of(value)
    return wire.fact


def _reaching(start: Difference, outputs: Iterable[str]) -> str:
    return f"{start}, and that changes {listed(list(outputs))}"


def _draws(node: Node[Op]) -> bool:
    return node.is_operation and not node.op.pure


def _unlike(old: Array, new: Array) -> Array:
    return np.asarray((old != new) | (np.signbit(old) != np.signbit(new))) & ~np.isnan(old)


def _near_a_pole(change: WireChange) -> bool:
    """Whether an element changed wholly, as tiny ones can within rounding, or left a bound of 1."""
    if not holds_floats(change.old) or change.old.size > 1 << 16:
        return False  # among so many, some sum always cancels; the pass boundary looks at these
    old, new = computable(change.old), computable(change.new)
    wholly = (np.abs(new - old) * 64 >= np.abs(old)) | (np.abs(old) == 1)
    return bool((wholly & _unlike(old, new)).any())


def _where_sure(change: WireChange, truth: Value) -> WireChange:
    """Only the part of a change where the old values were exact, or far better than the new."""
    _, _, old, new = change
    if not holds_floats(old) or not holds_floats(truth) or truth.shape != old.shape:
        return change._replace(new=old)
    far_better = np.abs(new - truth) > np.abs(truth) / 64 + 1000 * np.abs(old - truth)
    far_better &= np.abs(truth) >= precision(old.dtype).tiny  # runtimes may flush the rest to zero
    # A float64 is its own truth, so only digits to spare tell that it was not rounded.
    exact = (old == truth) & (old == old.astype(FLOAT32))
    return change._replace(new=np.where(exact | far_better, new, old))
