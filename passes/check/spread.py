"""Following a difference down the graph, for as far as it lasts."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Container, Iterable
from typing import NamedTuple, Self

from ...graph import Delta, EvaluationError, Graph, Node, Op, Wire
from ...graph.errors import TooLarge, Unsupported
from ...graph.evaluator import run_node
from ...graph.node import in_order
from .rounding import slack, slight_error
from .sides import Change, outgrown
from .trace import Trace
from .traits import MEASURING, bodies, is_steep, jumps, kind
from .values import Value, identical

Harmless = Callable[[Wire, Value, Value, float], bool]
"""Whether a wire's old and new values need no following. The number is the slack for rounding."""


def is_rounding(wire: Wire, old: Value, new: Value, units: float) -> bool:
    return slight_error(old, new, units) is not None


def is_nothing(wire: Wire, old: Value, new: Value, units: float) -> bool:
    return False


class Arrival(NamedTuple):
    """A difference at one of the model's outputs."""

    name: str
    wire: Wire  # the one that gave the output before the patch
    old: Value
    new: Value


class Spread:
    """Runs the nodes below a patch twice, on the old values and on the new.

    It must be used inside `as_before(delta)`. An EvaluationError from the old values is left to
    the caller, since the sample is then no evidence.
    """

    def __init__(
        self,
        graph: Graph,
        delta: Delta,
        trace: Trace,
        harmless: Harmless,
        within: Container[Node[Op]] | None = None,
    ) -> None:
        self._graph, self._delta, self._trace = graph, delta, trace
        self._harmless, self._within = harmless, within
        self.arrivals: list[Arrival] = []
        self.visited: list[Node[Op]] = []
        self.jumped: Node[Op] | None = None  # the first node that made much of a small difference
        self.refusal: EvaluationError | None = None  # of the new values
        self.obstacle: Unsupported | None = None  # where the difference could not be followed
        self._old: dict[Wire, Value] = {}
        self._new: dict[Wire, Value] = {}
        self._unread: dict[Wire, int] = {}
        self._queue: list[tuple[tuple[float, int], Node[Op]]] = []
        self._queued: set[Node[Op]] = set()

    def follow(self, changes: Iterable[Change]) -> Self:
        for before, after, old, new in changes:
            self._old[before], self._new[after] = old, new
            names = self._graph.output_names(after)
            self.arrivals += (
                Arrival(n, before, old, new) for n in names if self._gave(n) is before
            )
            if before is after:
                self._enqueue(after.readers)
        self._enqueue(n for n in self._delta.rewired if any(w in self._old for w in n.inputs))
        while self._queue and not self.refusal:
            try:
                self._visit(heapq.heappop(self._queue)[1])
            except Unsupported as error:
                self.obstacle = error  # the other ways down may still show something
        return self

    def _gave(self, output: str) -> Wire:
        """The wire that gave an output before the patch."""
        if self._delta.outputs:
            return self._delta.outputs.before[output]
        moved = self._delta.moved_outputs.get(output)
        return moved.before if moved else self._graph.outputs[output]

    def _enqueue(self, nodes: Iterable[Node[Op]]) -> None:
        for node in nodes:
            if node not in self._queued and (self._within is None or node in self._within):
                self._queued.add(node)
                heapq.heappush(self._queue, (in_order(node), node))

    def _before(self, wire: Wire) -> Value:
        return self._old[wire] if wire in self._old else self._trace.get(wire)

    def _visit(self, node: Node[Op]) -> None:
        rewired = self._delta.rewired.get(node)
        reads = rewired.after if rewired else node.inputs
        before = list(map(self._before, node.inputs))
        after = [self._new[wire] if wire in self._new else self._before(wire) for wire in reads]
        olds = self._trace.run(node, before)
        self.visited.append(node)
        try:
            news = run_node(node, after, self._trace.context)
        except Unsupported:
            raise
        except TooLarge as error:
            raise outgrown(error) from error
        except EvaluationError as error:
            self.refusal, self.jumped = error, self.jumped or node
            return
        units = slack(node, before, olds[0])
        for wire, old, new in zip(node.outputs, olds, news, strict=True):
            if not identical(old, new) and not self._harmless(wire, old, new, units):
                self._record(wire, old, new, units)
        for wire in set(reads) & self._unread.keys():
            self._unread[wire] -= 1
            if not self._unread[wire]:
                del self._old[wire], self._new[wire], self._unread[wire]

    def _record(self, wire: Wire, old: Value, new: Value, units: float) -> None:
        if (
            not self.jumped
            and is_brittle(wire.node)
            and not is_rounding(wire, old, new, 16 * units)
        ):
            self.jumped = wire.node
        self._old[wire], self._new[wire] = old, new
        self._unread[wire] = len(wire.readers)
        for name in self._graph.output_names(wire):
            former = self._gave(name)
            self.arrivals.append(Arrival(name, former, self._before(former), new))
        self._enqueue(wire.readers)


def is_brittle(node: Node[Op]) -> bool:
    return jumps(node) or is_steep(node) or bool(bodies(node))


def way_to_brittle(delta: Delta, horizon: float, steep: bool) -> set[Node[Op]]:
    """The nodes that lead from the patch to a nearby op that can make much of a rounding."""
    reached = [node for place, node in enumerate(delta.rewired) if place < horizon]
    seen = set(reached)
    for node in reached:
        if kind(node) in MEASURING:
            continue
        for reader in (each for wire in node.outputs for each in wire.readers):
            if len(reached) >= horizon:
                break
            if reader not in seen:
                seen.add(reader)
                reached.append(reader)
    way = [node for node in reached if is_brittle(node) and (steep or not is_steep(node))]
    needed = set(way)
    for node in way:
        for wire in node.inputs:
            if wire.node in seen and wire.node not in needed:
                needed.add(wire.node)
                way.append(wire.node)
    return needed
