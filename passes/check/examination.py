"""What one sample says about one patch."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence

import numpy as np

from ...graph import Delta, EvaluationError, Graph, Node, Op
from ...graph.dtypes import Array
from ...graph.errors import TooLarge, Unsupported
from ..wording import listed
from .cut import Cut
from .findings import Difference, Finding, difference_at, outputs_below
from .rounding import slight_error
from .sides import Change, Sides
from .spread import Arrival, Spread, is_nothing, is_rounding, way_to_brittle
from .trace import Trace
from .traits import is_steep
from .truth import Truth
from .values import Value, computable, holds_floats, identical, same_layout
from .verdict import Verdict

HORIZON = 40
"""How many nodes below a patch are searched for one that rounding could flip."""


def real_differences(
    arrivals: Sequence[Arrival],
    inside: Iterable[Node[Op]],
    trace: Trace,
    lowered: Container[Node[Op]] = (),
    rounded: Container[Node[Op]] | None = None,
) -> dict[str, Difference]:
    """The outputs that differ by more than the rounding of the nodes inside explains."""
    doubtful = [each for each in arrivals if slight_error(each.old, each.new, 1) is None]
    comparable = [each.wire for each in doubtful if same_layout(each.old, each.new)]
    truth = Truth(comparable, inside, trace, lowered, rounded=rounded)
    found: dict[str, Difference] = {}
    for name, wire, old, new in doubtful:
        if not same_layout(old, new):
            found[name] = difference_at(name, old, new, None)
        elif excess := truth.excess(wire, old, new):
            found[name] = difference_at(name, old, new, excess)
    return found


class Examination:
    """One committed patch. It must be used inside `as_before(delta)`."""

    def __init__(self, graph: Graph, delta: Delta, cut: Cut, horizon: float = HORIZON) -> None:
        self._graph, self._delta, self._cut, self._horizon = graph, delta, cut, horizon
        self._ways: dict[bool, set[Node[Op]]] = {}

    def on(self, trace: Trace) -> Finding:
        try:
            sides = Sides(self._cut, trace)
            finding = self._judge(sides, trace)
        except EvaluationError as error:
            return Finding(trace, Verdict.UNCHECKED, str(error), obstacle=error)
        finding.error, finding.unreferenced = sides.error, sides.unreferenced
        finding.new = sides.new
        return finding

    def _judge(self, sides: Sides, trace: Trace) -> Finding:
        if sides.refusal:
            start = Difference(self._cut.pairs[0][0].name, None, "a value", "an error")
            return self._refused(trace, sides.refusal, start)
        if difference := sides.difference():
            return self._followed(sides, trace, difference)
        if silence := sides.silence:
            return Finding(trace, Verdict.UNCHECKED, silence=silence)
        if not sides.changes:
            return Finding(trace, Verdict.EXACT)
        try:
            return self._flipped(sides, trace) or Finding(trace, Verdict.CLOSE)
        except (Unsupported, TooLarge):
            return Finding(trace, Verdict.CLOSE)

    def _followed(self, sides: Sides, trace: Trace, start: Difference) -> Finding:
        """An inner wire differs, which is a fault only if an output does."""
        coarse = all(holds_floats(each.old) and each.old.itemsize < 4 for each in sides.changes)
        spread = Spread(self._graph, self._delta, trace, is_nothing if coarse else is_rounding)
        spread.follow(sides.changes)
        if spread.refusal:
            return self._refused(trace, spread.refusal, start)
        outputs = self._harm(spread, trace)
        if coarse and not outputs:
            outputs = self._drowned_harm(spread, trace, sides.changes)
        if not outputs and spread.obstacle:
            raise spread.obstacle
        if not outputs:
            stale = [wire for node in spread.visited for wire in node.outputs]
            return Finding(trace, Verdict.MASKED, f"{start}, but no output changes", stale=stale)
        reason = str(start) if start.wire in outputs else _reaching(start, outputs)
        lost = list(filter(_draws, self._delta.removed))
        if len(lost) > sum(map(_draws, self._delta.added)):
            reason = f"the random draw of {lost[0]} is lost: {reason}"
        return Finding(trace, Verdict.BROKEN, reason, start, tuple(outputs))

    def _harm(self, spread: Spread, trace: Trace) -> dict[str, Difference]:
        inside = (*self._cut.old, *spread.visited)
        return real_differences(spread.arrivals, inside, trace, self._cut.lowered)

    def _drowned_harm(
        self, spread: Spread, trace: Trace, changes: Sequence[Change]
    ) -> dict[str, Difference]:
        """In float16 the rounding below a patch can drown a fault, so follow it in float64 too."""
        arrivals = [each for each in spread.arrivals if holds_floats(each.old)]
        wires = [each.wire for each in arrivals]
        old = Truth(wires, spread.visited, trace, given={c.before: c.old for c in changes}).values
        new = Truth(wires, spread.visited, trace, given={c.before: c.new for c in changes}).values
        calm = [
            Arrival(name, wire, old[wire].astype(native.dtype), new[wire].astype(native.dtype))
            for name, wire, native, _ in (arrivals if old and new else ())
        ]
        inside = (*self._cut.old, *spread.visited)
        return real_differences(calm, inside, trace, self._cut.lowered, set(self._cut.old))

    def _refused(self, trace: Trace, error: EvaluationError, start: Difference) -> Finding:
        outputs = outputs_below(self._graph, [new for _, new in self._cut.pairs])
        reason = f"the model now rejects an input that it accepted: {error}"
        return Finding(trace, Verdict.BROKEN, reason, start, outputs)

    def _flipped(self, sides: Sides, trace: Trace) -> Finding | None:
        """Rounding that flips an op below is a fault only if the old side owed nothing to luck."""
        way = self._way(steep=True)
        if way != self._way(steep=False) and not any(map(_near_a_pole, sides.changes)):
            way = self._way(steep=False)
        if not way:
            return None
        nearby = Spread(self._graph, self._delta, trace, is_nothing, way).follow(sides.changes)
        if nearby.jumped is None:
            return None
        flip = f"rounding flips {nearby.jumped} at a threshold"
        sure = [_where_sure(each, sides.truth.values.get(each.before)) for each in sides.changes]
        sure = [each for each in sure if not identical(each.old, each.new)]
        if self._outputs_hit(sure, trace) and (outputs := self._outputs_hit(sides.changes, trace)):
            wire, _, old, new = sure[0]
            start = difference_at(wire.name, old, new, (0, _unlike(old, new)))
            reason = f"{flip}: {_reaching(start, outputs)}"
            return Finding(trace, Verdict.BROKEN, reason, start, outputs, flip=True)
        if is_steep(nearby.jumped):
            return None
        return Finding(trace, Verdict.CLOSE, f"{flip}, as the old side's could have", flip=True)

    def _way(self, steep: bool) -> set[Node[Op]]:
        if steep not in self._ways:
            self._ways[steep] = way_to_brittle(self._delta, self._horizon, steep)
        return self._ways[steep]

    def _outputs_hit(self, changes: Sequence[Change], trace: Trace) -> tuple[str, ...]:
        spread = Spread(self._graph, self._delta, trace, is_nothing).follow(changes)
        if spread.refusal:
            return outputs_below(self._graph, [each.after for each in changes])
        return tuple(self._harm(spread, trace))


def _reaching(start: Difference, outputs: Iterable[str]) -> str:
    return f"{start}, and that changes {listed(list(outputs))}"


def _draws(node: Node[Op]) -> bool:
    return node.is_operation and not node.op.pure


def _unlike(old: Array, new: Array) -> Array:
    return np.asarray((old != new) | (np.signbit(old) != np.signbit(new))) & ~np.isnan(old)


def _near_a_pole(change: Change) -> bool:
    """Whether an element changed wholly, as tiny ones can within rounding, or left a bound of 1."""
    if not holds_floats(change.old) or change.old.size > 1 << 16:
        return False  # among so many, some sum always cancels; the pass boundary looks at these
    old, new = computable(change.old), computable(change.new)
    wholly = (np.abs(new - old) * 64 >= np.abs(old)) | (np.abs(old) == 1)
    return bool((wholly & _unlike(old, new)).any())


def _where_sure(change: Change, truth: Value) -> Change:
    """Only the part of a change where the old values were exact, or far better than the new."""
    _, _, old, new = change
    if not holds_floats(old) or not holds_floats(truth) or truth.shape != old.shape:
        return change._replace(new=old)
    far_better = np.abs(new - truth) > np.abs(truth) / 64 + 1000 * np.abs(old - truth)
    return change._replace(new=np.where((old == truth) | far_better, new, old))
