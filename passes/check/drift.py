"""Comparing end to end, for errors that add up over steps or that act far below one."""

from __future__ import annotations

import bisect
from collections.abc import Sequence
from functools import cached_property

from ...graph import Delta, EvaluationError, Graph
from ...graph.errors import TooLarge, Unsupported
from ...graph.history import GraphView, rewound, site_of
from .examination import Examination
from .findings import Difference, SampleFinding, difference_at
from .reference import Float64Reference
from .rounding import relative_error, slight_error
from .trace import Trace
from .values import Value, same_layout
from .verdict import Verdict

_UNITS = 48  # in the last place, that a whole model's outputs may move without a closer look


class Drift:
    """One sample's outputs now, against what they were before `history`."""

    def __init__(
        self, graph: Graph, history: Sequence[Delta], trace: Trace, baseline: Sequence[Value]
    ) -> None:
        self._graph, self._history, self._trace, self._baseline = graph, history, trace, baseline
        self._error = 0.0

    def culprit(self) -> tuple[Delta, SampleFinding] | None:
        """The first patch after which an output is off by more than rounding."""
        self._trace.clear()
        if not self._differences(self._graph, self._trace):
            return None
        first = bisect.bisect_left(
            range(len(self._history)), True, 1, key=lambda k: bool(self._after(k))
        )
        view = GraphView(self._graph)
        view.undo(self._history[first - 1 :])
        site = site_of(view, self._history[first - 1])
        found = Examination(site, float("inf")).on(self._trace.fresh())
        if not found.flip and found.verdict != Verdict.BROKEN:
            outputs = self._after(first)
            start = next(iter(outputs.values()))
            reason = f"errors that are each within rounding add up to more by this step: {start}"
            found = SampleFinding(
                self._trace, Verdict.BROKEN, reason, start, tuple(outputs), error=self._error
            )
        return self._history[first - 1], found

    def _after(self, count: int) -> dict[str, Difference]:
        return self._differences(
            rewound(self._graph, self._history[count:])[0], self._trace.fresh()
        )

    def _differences(self, graph: Graph, trace: Trace) -> dict[str, Difference]:
        results = trace.attempt(list(graph.outputs.values()))
        found: dict[str, Difference] = {}
        for name, old, new in zip(graph.outputs, self._baseline, results, strict=True):
            if isinstance(old, EvaluationError) or isinstance(new, Unsupported | TooLarge):
                continue
            if isinstance(new, EvaluationError):
                found[name] = Difference(name, None, "a value", f"an error ({new})")
            elif not same_layout(old, new):
                found[name] = difference_at(name, old, new, None)
            elif slight_error(old, new, _UNITS) is None and (
                excess := self._reference.excess(self._original.outputs[name], old, new)
            ):
                found[name] = difference_at(name, old, new, excess)
                self._error = relative_error(old, new)
        return found

    @cached_property
    def _original(self) -> Graph:
        return rewound(self._graph, self._history)[0]

    @cached_property
    def _reference(self) -> Float64Reference:
        pairs = zip(self._original.outputs.values(), self._baseline, strict=True)
        wanted = [wire for wire, value in pairs if not isinstance(value, EvaluationError)]
        inside, trace = (
            (node for node in self._original.nodes if node.is_operation),
            self._trace.fresh(),
        )
        return Float64Reference(wanted, inside, trace.get, trace)
