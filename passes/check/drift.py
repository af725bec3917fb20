"""Comparing end to end, for errors that add up over steps or that act far below one."""

from __future__ import annotations

import bisect
from collections.abc import Sequence
from dataclasses import replace

from ...graph import Delta, EvaluationError, Graph
from ...graph.errors import TooLarge, Unsupported
from .cut import Cut, as_before
from .examination import Examination
from .findings import Difference, Finding, difference_at
from .rounding import relative_error, slight_error
from .trace import Trace
from .truth import Excess, Truth
from .values import Value, same_layout
from .verdict import Verdict

_UNITS = 48  # in the last place, that a whole model's outputs may move without a closer look


class Drift:
    """One sample's outputs now, against what they were before `history`."""

    def __init__(
        self, graph: Graph, history: Sequence[Delta], trace: Trace, baseline: Sequence[Value]
    ) -> None:
        self._graph, self._history, self._trace = graph, history, trace
        self._baseline = baseline
        self._position = len(history)
        self._truth: Truth | None = None
        self._error = 0.0

    def culprit(self) -> tuple[Delta, Finding] | None:
        """The first patch after which an output is off by more than rounding."""
        last = len(self._history)
        try:
            if not self._differences(last):
                return None
            first = bisect.bisect_left(
                range(last), True, 1, key=lambda k: bool(self._differences(k))
            )
            return self._history[first - 1], self._explain(first)
        finally:
            if self._position != last or self._truth:
                self._seek(last)

    def _explain(self, position: int) -> Finding:
        outputs = self._differences(position)
        delta = self._history[position - 1]
        self._seek(position)
        with as_before(delta):
            alone = Examination(self._graph, delta, Cut.of(delta), float("inf")).on(self._trace)
        if alone.flip or alone.verdict == Verdict.BROKEN:
            return alone
        start = next(iter(outputs.values()))
        reason = f"errors that are each within rounding add up to more by this step: {start}"
        found = Finding(self._trace, Verdict.BROKEN, reason, start, tuple(outputs))
        return replace(found, error=self._error)

    def _seek(self, position: int) -> None:
        for delta in reversed(self._history[position : self._position]):
            self._graph.undo(delta)
        for delta in self._history[self._position : position]:
            self._graph.redo(delta)
        self._position = position
        self._trace.clear()

    def _differences(self, position: int) -> dict[str, Difference]:
        self._seek(position)
        names = list(self._graph.outputs)
        results = self._trace.attempt(list(self._graph.outputs.values()))
        found: dict[str, Difference] = {}
        for place, (name, old, new) in enumerate(zip(names, self._baseline, results, strict=True)):
            if isinstance(old, EvaluationError) or isinstance(new, Unsupported | TooLarge):
                continue
            if isinstance(new, EvaluationError):
                found[name] = Difference(name, None, "a value", f"an error ({new})")
            elif not same_layout(old, new):
                found[name] = difference_at(name, old, new, None)
            elif slight_error(old, new, _UNITS) is None and (at := self._excess(place, old, new)):
                found[name] = difference_at(name, old, new, at)
                self._error = relative_error(old, new)
        return found

    def _excess(self, place: int, old: Value, new: Value) -> Excess | None:
        self._seek(0)
        wires = list(self._graph.outputs.values())
        if self._truth is None:
            pairs = zip(wires, self._baseline, strict=True)
            wanted = [wire for wire, value in pairs if not isinstance(value, EvaluationError)]
            inside = (node for node in self._graph.nodes if node.is_operation)
            self._truth = Truth(wanted, inside, self._trace)
        return self._truth.excess(wires[place], old, new)
