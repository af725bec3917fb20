"""What one sample says about one patch."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ...graph import Delta, EvaluationError, Graph, Node, Op, Wire
from ...graph.dtypes import Array
from ...graph.errors import TooLarge, Unsupported
from ...graph.evaluator import schedule
from .cut import Cut, Outside
from .findings import Difference, Finding, difference_at, outputs_below
from .rounding import Truth, by_reference, relative_error, slack, slight_error
from .spread import Arrival, Spread, is_nothing, way_to_brittle
from .trace import Trace
from .traits import is_steep
from .values import Value, computable, holds_floats, identical, same_layout, tells_nothing
from .verdict import Verdict

Change = tuple[Wire, Wire, Value, Value]

HORIZON = 40
"""How many nodes below a patch are searched for one that rounding could flip."""


@dataclass
class Sides:
    """Both sides of a cut, run on one trace. Raises what keeps the old side from running."""

    cut: Cut
    trace: Trace
    refusal: EvaluationError | None = None  # by the new side
    unreferenced: set[str] = field(default_factory=set[str])
    error: float = 0.0

    def __post_init__(self) -> None:
        self._units = 1.0
        self._taps = {wire: self.trace.get(wire) for wire in self.cut.taps}
        self.old = self._run(self.cut.old, dict(self._taps), referenced=True)
        self.new = dict(self._taps)
        try:
            self._run(self.cut.new, self.new, referenced=False)
        except (Unsupported, TooLarge):
            raise
        except EvaluationError as error:
            self.refusal = error

    def _run(
        self, nodes: Iterable[Node[Op]], values: dict[Wire, Value], referenced: bool
    ) -> dict[Wire, Value]:
        for node in nodes:
            inputs = [values[wire] for wire in node.inputs]
            results = None
            if referenced and node in self.cut.lowered:
                results = by_reference(node, inputs, self.trace.context)
                if results is None:
                    self.unreferenced.add(node.op.label)
            results = results or self.trace.run(node, inputs)
            values.update(zip(node.outputs, results, strict=True))
            if inputs:
                self._units = max(self._units, slack(node, inputs, results[0]))
        return values

    @cached_property
    def changes(self) -> list[Change]:
        """The pairs that are not bit-equal."""
        values = ((old, new, self.old[old], self.new[new]) for old, new in self.cut.pairs)
        return [change for change in values if not identical(change[2], change[3])]

    @cached_property
    def truth(self) -> Truth:
        wanted = [wire for wire, *_ in self.changes]
        return truth_of(wanted, self.cut.old, self.trace, self.cut.lowered)

    def difference(self) -> Difference | None:
        """The first difference that is more than rounding."""
        for wire, _, old, new in self.changes:
            if not same_layout(old, new):
                return difference_at(wire.name, old, new, None)
            error = slight_error(old, new, self._units)
            self.error = max(self.error, relative_error(old, new) if error is None else error)
            if error is None and (excess := self.truth.excess(wire, old, new)):
                return difference_at(wire.name, old, new, excess)
        return None

    @property
    def silence(self) -> str:
        """Why agreement here is no evidence, or an empty string."""
        reasons = [
            tells_nothing(self.old[wire])
            for wire, _ in self.cut.pairs
            if 0 not in (wire.fact.known_shape or ())
        ]
        return reasons[0] if reasons and all(reasons) and self.cut.varies else ""


def truth_of(
    wanted: Sequence[Wire],
    inside: Iterable[Node[Op]],
    trace: Trace,
    lowered: frozenset[Node[Op]] = frozenset(),
) -> Truth:
    outside = Outside(set(inside))
    nodes = schedule(wanted, outside)
    read = (*wanted, *(wire for node in nodes for wire in node.inputs))
    given = {wire: trace.get(wire) for wire in read if wire in outside}
    return Truth(nodes, given, wanted, trace.context, lowered, trace.sample.given)


def real_differences(
    arrivals: Sequence[Arrival],
    inside: Iterable[Node[Op]],
    trace: Trace,
    lowered: frozenset[Node[Op]] = frozenset(),
    units: float = 1,
) -> dict[str, Difference]:
    """The outputs that differ by more than the rounding of the nodes inside explains."""
    doubtful = [each for each in arrivals if slight_error(each.old, each.new, units) is None]
    comparable = [each.wire for each in doubtful if same_layout(each.old, each.new)]
    truth = truth_of(comparable, inside, trace, lowered)
    found: dict[str, Difference] = {}
    for each in doubtful:
        if not same_layout(each.old, each.new):
            found[each.name] = difference_at(each.name, each.old, each.new, None)
        elif excess := truth.excess(each.wire, each.old, each.new):
            found[each.name] = difference_at(each.name, each.old, each.new, excess)
    return found


@dataclass
class Examination:
    """One committed patch. It must be used inside `as_before(delta)`."""

    graph: Graph
    delta: Delta
    cut: Cut
    horizon: float = HORIZON
    _ways: dict[bool, set[Node[Op]]] = field(default_factory=dict[bool, set[Node[Op]]])

    def on(self, trace: Trace) -> Finding:
        try:
            sides = Sides(self.cut, trace)
            finding = self._judge(sides, trace)
        except EvaluationError as error:
            return Finding(trace, Verdict.UNCHECKED, str(error), obstacle=error)
        finding.error, finding.unreferenced, finding.new = (
            sides.error,
            sides.unreferenced,
            sides.new,
        )
        return finding

    def _judge(self, sides: Sides, trace: Trace) -> Finding:
        if sides.refusal:
            return self._refused(trace, self.cut.pairs[0][0], sides.refusal)
        difference = sides.difference()
        if difference is None:
            if silence := sides.silence:
                return Finding(trace, Verdict.UNCHECKED, silence=silence)
            return self._rounded(sides, trace) if sides.changes else Finding(trace, Verdict.EXACT)
        spread = Spread(self.graph, self.delta, trace).follow(sides.changes)
        if spread.refusal:
            return self._refused(trace, self.cut.pairs[0][0], spread.refusal, difference)
        if outputs := self._harm(spread):
            reason = f"{difference}, and that changes {', '.join(outputs)}"
            if difference.wire in outputs:
                reason = str(difference)
            if lost := [node for node in self.delta.removed if _draws(node)]:
                if sum(map(_draws, self.delta.added)) < len(lost):
                    reason = f"the random draw of {lost[0]} is lost: {reason}"
            return Finding(trace, Verdict.BROKEN, reason, difference, tuple(outputs))
        stale = [wire for node in spread.visited for wire in node.outputs]
        return Finding(trace, Verdict.MASKED, f"{difference}, but no output changes", stale=stale)

    def _harm(self, spread: Spread) -> dict[str, Difference]:
        inside = (*self.cut.old, *spread.visited)
        return real_differences(spread.arrivals, inside, spread.trace, self.cut.lowered)

    def _refused(
        self, trace: Trace, wire: Wire, error: EvaluationError, start: Difference | None = None
    ) -> Finding:
        start = start or Difference(wire.name, None, "a value", "an error")
        outputs = outputs_below(self.graph, [new for _, new in self.cut.pairs])
        reason = f"the model now rejects an input that it accepted: {error}"
        return Finding(trace, Verdict.BROKEN, reason, start, outputs)

    def _rounded(self, sides: Sides, trace: Trace) -> Finding:
        """Rounding is harmless, unless an op below makes much of it."""
        way = self._way(True)
        if way and way != self._way(False) and not any(map(_near_a_pole, sides.changes)):
            way = self._way(False)
        close = Finding(trace, Verdict.CLOSE)
        if not way:
            return close
        try:
            return self._flipped(sides, trace, way) or close
        except (Unsupported, TooLarge):
            return close

    def _way(self, steep: bool) -> set[Node[Op]]:
        if steep not in self._ways:
            self._ways[steep] = way_to_brittle(self.delta, self.horizon, steep)
        return self._ways[steep]

    def _flipped(self, sides: Sides, trace: Trace, way: set[Node[Op]]) -> Finding | None:
        """A flip is a fault only where the old side owed nothing to luck."""
        nearby = Spread(self.graph, self.delta, trace, is_nothing, way).follow(sides.changes)
        brittle = nearby.jumped or nearby.refuser
        if brittle is None:
            return None
        flip = f"rounding flips {brittle} at a threshold"
        excuse = f"{flip}, where the old side was rounded too"
        lucky = None if is_steep(brittle) else Finding(trace, Verdict.CLOSE, excuse, flip=True)
        blamed = [
            (before, after, old, _where_sure(old, new, sides.truth.values.get(before)))
            for before, after, old, new in sides.changes
        ]
        blamed = [change for change in blamed if not identical(change[2], change[3])]
        outputs: Iterable[str] = ()
        for changes in (blamed, sides.changes):
            spread = Spread(self.graph, self.delta, trace, is_nothing).follow(changes)
            if spread.refusal:
                outputs = outputs_below(self.graph, [new for _, new in self.cut.pairs])
            elif not (outputs := self._harm(spread)):
                return lucky
        wire, _, old, new = blamed[0]
        start = difference_at(wire.name, old, new, (0, _unlike(old, new)))
        reason = f"{flip}: {start}, and that changes {', '.join(outputs)}"
        return Finding(trace, Verdict.BROKEN, reason, start, tuple(outputs), flip=True)


def _draws(node: Node[Op]) -> bool:
    return node.is_operation and not node.op.pure


def _unlike(old: Array, new: Array) -> Array:
    return np.asarray((old != new) | (np.signbit(old) != np.signbit(new))) & ~np.isnan(old)


def _near_a_pole(change: Change) -> bool:
    """Whether an element changed wholly, as tiny ones can within rounding, or left a bound of 1."""
    _, _, old, new = change
    if not holds_floats(old):
        return False
    if old.size > 1 << 16:
        return False  # among so many, some sum always cancels; the pass boundary looks at these
    old, new = computable(old), computable(new)
    wholly = (np.abs(new - old) * 64 >= np.abs(old)) | (np.abs(old) == 1)
    return bool((wholly & _unlike(old, new)).any())


def _where_sure(old: Value, new: Value, truth: Value) -> Value:
    """The new values where the old ones were exact or far better, and the old ones elsewhere."""
    if not holds_floats(old) or not holds_floats(truth) or truth.shape != old.shape:
        return old
    far_better = np.abs(new - truth) > np.abs(truth) / 64 + 1000 * np.abs(old - truth)
    return np.where((old == truth) | far_better, new, old)
