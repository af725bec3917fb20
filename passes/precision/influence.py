"""How far the outputs move if one step alone is applied.

That takes a run of all that lies below the step, and so quadratic time for a whole conversion.
Where that is too long, a run may stop at a *neck*: a wire that is the only changed one left, such
as the sum at the end of a residual block. An earlier run has passed the same neck, and tells its
gain. If that run was off by 2e-3 there and by 1e-3 at the outputs, the gain is 0.5, and a step that
is off by 4e-4 at the neck is *estimated* to move the outputs by 2e-4. The worst steps are then run
to the end, as many as the budget allows.
"""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from ...graph import Graph, Node, Op, Wire
from ...graph.node import in_order
from ..check.deviation import deviation, largest
from ..check.trace import Trace
from ..check.values import Value, holds_floats, identical

_BUDGET = 4.0  # estimated seconds, in which every step of a small model is run to the end
_LEAST_RUNS = 12  # of the whole model; enough to measure the steps that a screen lists
_FRESH_GAINS = 6  # runs that are spread along the model, since an old error has another gain

Changes = Mapping[Wire, Value]


class OutputError(NamedTuple):
    error: float | None
    estimated: bool = False


class Influence:
    """`trace` gives the precise values of the graph's wires."""

    def __init__(self, graph: Graph, trace: Trace) -> None:
        self._graph, self._trace = graph, trace
        self._gains: dict[Wire, float] = {}

    def of_each(
        self, starts: Sequence[Node[Op]], changes: Callable[[int], Changes], seconds: float
    ) -> list[OutputError]:
        """`starts` has a node that each step replaces, and `seconds` is the cost of a whole run."""
        nodes = [node for node in self._graph.nodes if node.inputs]
        below = {node: 1 - place / len(nodes) for place, node in enumerate(nodes)}
        budget = max(_BUDGET, _LEAST_RUNS * seconds)
        if seconds * sum(below.get(node, 1) for node in starts) <= budget:
            return [self.follow(changes(k)) for k in range(len(starts))]
        stride, limit = len(starts) // _FRESH_GAINS + 1, self._trace.spent + budget
        found = [self.follow(changes(k), estimate=k % stride > 0) for k in range(len(starts))]
        limit = max(limit, self._trace.spent + _LEAST_RUNS * seconds / 2)
        for k in sorted(range(len(starts)), key=lambda k: -(found[k].error or 0)):
            if found[k].estimated and self._trace.spent < limit:
                found[k] = self.follow(changes(k))
        return found

    def follow(self, changes: Changes, estimate: bool = False) -> OutputError:
        """Run what reads changed wires, producers first. A value goes after its last use."""
        trace = self._trace
        changed: dict[Wire, Value] = {}
        unread: Counter[Wire] = Counter()
        queue: list[tuple[tuple[float, int], Node[Op]]] = []
        queued: set[Node[Op]] = set()
        errors: list[float | None] = []  # of the outputs so far
        necks: list[tuple[Wire, float, int]] = []

        def change(wire: Wire, value: Value) -> None:
            if not holds_floats(value) and identical(trace.attempt([wire])[0], value):
                return  # such as a shape
            if self._graph.is_output(wire):
                errors.append(deviation(trace.attempt([wire])[0], value).error)
            if wire.readers:
                changed[wire], unread[wire] = value, len(wire.readers)
            for reader in wire.readers.keys() - queued:
                queued.add(reader)
                heapq.heappush(queue, (in_order(reader), reader))

        for wire, value in changes.items():
            change(wire, value)
        while queue:
            (wire, value), *others = changed.items()
            if not others and unread[wire] == len(wire.readers) > 1:
                error = deviation(trace.attempt([wire])[0], value).error
                if error and math.isfinite(error):
                    if estimate and wire in self._gains:
                        return OutputError(largest([*errors, error * self._gains[wire]]), True)
                    necks.append((wire, error, len(errors)))
            node = heapq.heappop(queue)[1]
            inputs = [changed[x] if x in changed else trace.attempt([x])[0] for x in node.inputs]
            for wire in changed.keys() & node.inputs:
                unread[wire] -= 1
                if not unread[wire]:
                    del changed[wire]
            for wire, value in zip(node.outputs, trace.results(node, inputs), strict=True):
                if wire not in changes:
                    change(wire, value)
        for wire, error, passed in necks:
            if (reached := largest(errors[passed:])) is not None and math.isfinite(reached):
                self._gains[wire] = reached / error
        return OutputError(largest(errors))
