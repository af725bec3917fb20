"""Following a difference down the graph, for as far as it lasts."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field

from ...graph import Delta, EvaluationError, Graph, Node, Op, Wire
from ...graph.errors import TooLarge, Unsupported
from ...graph.evaluator import run_node
from ...graph.node import in_order
from .rounding import slack, slight_error
from .trace import Trace
from .traits import MEASURING, bodies, is_steep, jumps, kind
from .values import Value, identical

Harmless = Callable[[Wire, Value, Value, float], bool]
"""Whether a wire's old and new values need no following. The number is the slack for rounding."""


def is_rounding(wire: Wire, old: Value, new: Value, units: float) -> bool:
    return slight_error(old, new, units) is not None


def is_nothing(wire: Wire, old: Value, new: Value, units: float) -> bool:
    return False


@dataclass(frozen=True)
class Arrival:
    """A difference at one of the model's outputs."""

    name: str
    wire: Wire  # the one that gave the output before the patch
    old: Value
    new: Value


@dataclass
class Spread:
    """Runs the nodes below a patch twice, on the old values and on the new.

    It must be used inside `as_before(delta)`. An EvaluationError from the old values is left to
    the caller, since the sample is then no evidence.
    """

    graph: Graph
    delta: Delta
    trace: Trace
    harmless: Harmless = is_rounding
    within: Container[Node[Op]] | None = None
    alter: Callable[[Wire, Value], Value] | None = None  # applied to each new value on the way
    arrivals: list[Arrival] = field(default_factory=list[Arrival])
    visited: list[Node[Op]] = field(default_factory=list[Node[Op]])
    jumped: Node[Op] | None = None  # the first brittle node that made much of a difference
    refusal: EvaluationError | None = None  # of the new values
    refuser: Node[Op] | None = None

    def follow(self, changes: Iterable[tuple[Wire, Wire, Value, Value]]) -> Spread:
        """Each change is an old wire, the wire that stands for it, and their two values."""
        self._old: dict[Wire, Value] = {}
        self._new: dict[Wire, Value] = {}
        self._unread: dict[Wire, int] = {}
        self._queue: list[tuple[tuple[float, int], Node[Op]]] = []
        self._queued: set[Node[Op]] = set()
        changed = {before: (after, old, new) for before, after, old, new in changes}
        for before, (after, old, new) in changed.items():
            self._old[before], self._new[after] = old, new
            self._arrive(before, after, old, new)
            if before is after:
                self._enqueue(after.readers)
        self._enqueue(n for n in self.delta.rewired if any(w in changed for w in n.inputs))
        while self._queue and not self.refusal:
            self._visit(heapq.heappop(self._queue)[1])
        self._old.clear()
        self._new.clear()
        return self

    def _enqueue(self, nodes: Iterable[Node[Op]]) -> None:
        for node in nodes:
            if node not in self._queued and (self.within is None or node in self.within):
                self._queued.add(node)
                heapq.heappush(self._queue, (in_order(node), node))

    def _value(self, wire: Wire, *sources: Mapping[Wire, Value]) -> Value:
        for source in sources:
            if wire in source:
                return source[wire]
        return self.trace.get(wire)

    def _visit(self, node: Node[Op]) -> None:
        rewired = self.delta.rewired.get(node)
        reads = rewired.after if rewired else node.inputs
        before = [self._value(wire, self._old) for wire in node.inputs]
        after = [self._value(wire, self._new, self._old) for wire in reads]
        olds = self.trace.run(node, before)
        self.visited.append(node)
        try:
            news = run_node(node, after, self.trace.context)
        except (Unsupported, TooLarge):
            raise
        except EvaluationError as error:
            self.refusal, self.refuser = error, node
            return
        units = slack(node, before, olds[0])
        for wire, old, new in zip(node.outputs, olds, news, strict=True):
            new = self.alter(wire, new) if self.alter else new
            if identical(old, new) or self.harmless(wire, old, new, units):
                continue
            if not self.jumped and is_brittle(node) and not is_rounding(wire, old, new, 16 * units):
                self.jumped = node
            self._old[wire], self._new[wire] = old, new
            self._unread[wire] = len(wire.readers)
            self._arrive(wire, wire, old, new)
            self._enqueue(wire.readers)
        for wire in set(reads) & self._unread.keys():
            self._unread[wire] -= 1
            if not self._unread[wire]:
                del self._old[wire], self._new[wire], self._unread[wire]

    def _arrive(self, before: Wire, after: Wire, old: Value, new: Value) -> None:
        for name in self.graph.output_names(after):
            if self.delta.outputs:
                former = self.delta.outputs.before[name]
            else:
                former = self.delta.moved_outputs.get(name, (after,))[0]
            if former is before:
                self.arrivals.append(Arrival(name, former, old, new))
            elif before is after and self._new.get(after) is new and before in self._unread:
                self.arrivals.append(Arrival(name, former, self._value(former, self._old), new))


def is_brittle(node: Node[Op]) -> bool:
    return jumps(node) or is_steep(node) or bool(bodies(node))


def way_to_brittle(delta: Delta, horizon: float, steep: bool) -> set[Node[Op]]:
    """The nodes that lead from the patch to a nearby op that can make much of a rounding."""
    reached = list(delta.rewired)[: int(min(horizon, len(delta.rewired)))]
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
