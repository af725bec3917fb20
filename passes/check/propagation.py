"""Following a difference down the graph, for as far as it lasts."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Container, Iterable
from typing import NamedTuple, Self

from ...graph import EvaluationError, Node, Op, Wire
from ...graph.errors import TooLarge, Unsupported
from ...graph.evaluator import run_node
from ...graph.node import in_order
from ...graph.rewrite import Site
from ...graph.traits import Purpose, Trait
from .rounding import slack, slight_error
from .sides import WireChange, outgrown
from .trace import Trace
from .values import Value, identical

_AMPLIFIED = 16  # times its own rounding: an op has then made much of a small difference

Harmless = Callable[[Wire, Value, Value, float], bool]
"""Whether a wire's old and new values need no following. The number is the slack for rounding."""


def is_rounding(wire: Wire, old: Value, new: Value, units: float) -> bool:
    return slight_error(old, new, units) is not None


def is_nothing(wire: Wire, old: Value, new: Value, units: float) -> bool:
    return False


class Arrival(NamedTuple):
    """A difference at one of the model's outputs."""

    name: str
    wire: Wire
    old: Value
    new: Value


class DiffPropagation:
    """Runs the nodes below a patch that is not yet applied, on the old values and on the new.

    An EvaluationError from the old values is left to the caller, since the sample is then no
    evidence.
    """

    def __init__(
        self,
        site: Site,
        trace: Trace,
        harmless: Harmless,
        within: Container[Node[Op]] | None = None,
    ) -> None:
        self._site, self._trace, self._harmless, self._within = site, trace, harmless, within
        self.arrivals: list[Arrival] = []
        self.visited: list[Node[Op]] = []
        self.jumped: Node[Op] | None = None  # the first node that made much of a small difference
        self.refusal: EvaluationError | None = None  # of the new values
        self.obstacle: Unsupported | None = None  # where the difference could not be followed
        self._values: dict[Wire, tuple[Value, Value]] = {}
        self._unread: dict[Wire, int] = {}
        self._queue: list[tuple[tuple[float, int], Node[Op]]] = []
        self._queued: set[Node[Op]] = set()

    def follow(self, changes: Iterable[WireChange]) -> Self:
        """The changes are of the graph's own wires."""
        site = self._site
        for before, after, old, new in changes:
            names = site.outputs.get((before, after), site.graph.output_names(before))
            self.arrivals += (Arrival(name, before, old, new) for name in names)
            if before is after or site.delta.shunts.get(before) is after:
                self._hand_on(before, old, new)
        while self._queue and not self.refusal:
            try:
                self._visit(heapq.heappop(self._queue)[1])
            except Unsupported as error:
                self.obstacle = error  # the other ways down may still show something
        return self

    def _hand_on(self, wire: Wire, old: Value, new: Value) -> None:
        readers = [n for n in self._site.readers(wire) if self._within is None or n in self._within]
        self._values[wire], self._unread[wire] = (old, new), len(readers)
        for node in readers:
            if node not in self._queued:
                self._queued.add(node)
                heapq.heappush(self._queue, (in_order(node), node))

    def _visit(self, node: Node[Op]) -> None:
        pairs = [self._values.get(wire) or (self._trace.get(wire),) * 2 for wire in node.inputs]
        before, after = ([pair[side] for pair in pairs] for side in (0, 1))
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
            if identical(old, new) or self._harmless(wire, old, new, units):
                continue
            if (
                not self.jumped
                and is_brittle(node)
                and not is_rounding(wire, old, new, _AMPLIFIED * units)
            ):
                self.jumped = node
            self.arrivals += (
                Arrival(n, wire, old, new) for n in self._site.graph.output_names(wire)
            )
            self._hand_on(wire, old, new)
        for wire in set(node.inputs) & self._unread.keys():
            self._unread[wire] -= 1
            if not self._unread[wire]:
                del self._values[wire], self._unread[wire]


def is_brittle(node: Node[Op]) -> bool:
    return bool(node.traits.flags & (Trait.JUMPS | Trait.POLE))


def only_poles(node: Node[Op]) -> bool:
    return node.traits.flags & (Trait.JUMPS | Trait.POLE) == Trait.POLE


def way_to_brittle(site: Site, horizon: float, poles: bool) -> set[Node[Op]]:
    """The nodes that lead from the patch to a nearby op that can make much of a rounding."""
    first = dict.fromkeys(node for wire in site.delta.shunts for node in site.readers(wire))
    reached = [node for place, node in enumerate(first) if place < horizon]
    seen = set(reached)
    for node in reached:
        measures = node.traits.uses_as(0, Purpose.MEASURED) and len(node.inputs) == 1
        for reader in () if measures else (each for wire in node.outputs for each in wire.readers):
            if len(reached) >= horizon:
                break
            if reader not in seen:
                seen.add(reader)
                reached.append(reader)
    way = [node for node in reached if is_brittle(node) and (poles or not only_poles(node))]
    needed = set(way)
    for node in way:
        for wire in node.inputs:
            if wire.node in seen and wire.node not in needed:
                needed.add(wire.node)
                way.append(wire.node)
    return needed
