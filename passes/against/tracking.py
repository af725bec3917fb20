"""Following the second model through the first: which wire there does each wire here stand for?

A wire that is recognised goes on with the first model's value. So rounding does not add up,
unchanged nodes are recognised by structure and never run, and a fault does not spread.

Take a = Relu(x), b = a + a, y = Exp(b) first, and p = Relu(x), q = p * 2, z = Exp(q) second.
p has the op and the input of a, so a is its proxy and nothing is run. No node is like q, so it is
run on the value of a; its fingerprint is that of b, which becomes its proxy. Then z matches y by
structure again. Had q been p * 3, it would stay "open", with a value of its own and no proxy.
"""

import heapq
import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ...graph import Graph, Node, Op, Wire
from ...graph.evaluator import schedule
from ..check.values import Value
from .baseline import Baseline
from .fingerprints import Fingerprint, fingerprint
from .structure import is_literal, is_source, signature

_MAX_ANCHORS = 6


class Reading(NamedTuple):
    """A wire of the second model has a `proxy` in the first, or is open and has its own value."""

    proxy: Wire | None
    value: Value = None
    print: Fingerprint | None = None
    anchors: tuple[Wire, ...] = ()  # for an open wire, the proxies of the nearest wires above


Readings = dict[Wire, Reading]


class Tracker:
    def __init__(self, baseline: Baseline, after: Graph, sources: Mapping[Wire, Wire]) -> None:
        """`sources` gives the first model's input for an input of the second."""
        self.baseline = baseline
        self.after = after
        self.readings: dict[Wire, Reading] = {new: Reading(old) for new, old in sources.items()}
        self.assumed: dict[Wire, Reading] = {}  # wires given a proxy that differs, as they were
        self.misread: dict[tuple[Node[Op], int], Wire] = {}  # inputs taken for other wires
        self.streams = _match_streams(baseline.nodes, after.nodes)
        # Each node comes just before it is needed, so that neighbours in this order are related.
        self.nodes = schedule([*after.outputs.values(), *(node.output for node in after.nodes)])
        self._places = {node: place for place, node in enumerate(self.nodes)}
        self._last_reader = {wire: node for node in self.nodes for wire in node.inputs}

    def reading(self, wire: Wire) -> Reading:
        if wire not in self.readings:
            for node in schedule([wire], self.readings):
                found = self.read(node, self.inputs_of(node, self.readings))
                self.readings.update(zip(node.outputs, found, strict=True))
        return self.readings[wire]

    def inputs_of(self, node: Node[Op], known: Mapping[Wire, Reading]) -> list[Reading]:
        return [
            Reading(other)
            if (other := self.misread.get((node, slot)))
            else known.get(wire) or self.reading(wire)
            for slot, wire in enumerate(node.inputs)
        ]

    def read(self, node: Node[Op], inputs: Sequence[Reading]) -> list[Reading]:
        """Recognise the node by structure, or else run it and recognise its values."""
        baseline = self.baseline
        stream = self.streams.get(node, node.op.stream)
        twins = baseline.like(node, [each.proxy for each in inputs])
        twins = [twin for twin in twins if twin.op.stream == stream]
        if twins:
            twin = next((each for each in twins if each.name == node.name), twins[0])
            return [Reading(wire) for wire in twin.outputs]
        if is_literal(node.output):
            return [Reading(None, node.output.fact.value)]
        if stream:
            facts = [wire.fact for wire in node.outputs]
            node = Node(node.name, node.op.with_stream(stream), node.inputs, facts)
        anchors = anchors_of(inputs)
        readings: list[Reading] = []
        for value in baseline.run(node, [self.value(each) for each in inputs]):
            found = fingerprint(value)
            proxy = found and baseline.holder(found, anchors)
            readings.append(Reading(proxy) if proxy else Reading(None, value, found, anchors))
        return readings

    def value(self, reading: Reading) -> Value:
        return self.baseline.value(reading.proxy) if reading.proxy else reading.value

    def fingerprint(self, reading: Reading) -> Fingerprint | None:
        if reading.proxy:
            return self.baseline.fingerprint(reading.proxy)
        return reading.print or fingerprint(reading.value)

    def holds(self, reading: Reading, old: Wire) -> bool:
        """Whether the reading is the value of this wire of the first model."""
        if reading.proxy is self.baseline.leader[old]:
            return True
        theirs = self.baseline.fingerprint(old)
        mine = theirs and self.fingerprint(reading)
        return bool(theirs and mine and theirs.is_close(mine))

    def actual(self, wire: Wire) -> Reading:
        """Its reading before any assumption about it."""
        return self.assumed.get(wire) or self.reading(wire)

    def differs(self, old: Wire, new: Wire) -> bool:
        return not self.holds(self.actual(new), old)

    def open_wires(self, node: Node[Op], readings: Readings) -> list[Wire]:
        """The outputs that are used, and that the first model does not have."""
        if is_literal(node.output) or is_source(node.output):
            return []
        used = (wire for wire in node.outputs if wire.readers or self.after.is_output(wire))
        return [wire for wire in used if not readings[wire].proxy]

    def follow(
        self,
        node: Node[Op],
        readings: Readings,
        budget: float = math.inf,
        onward: Callable[[Node[Op]], Sequence[Wire]] = lambda node: node.outputs,
    ) -> Iterator[Node[Op]]:
        """Read the nodes below this one into `readings`, for at most `budget` inputs in all."""
        queue: list[tuple[int, Node[Op]]] = []
        seen: set[Node[Op]] = set()
        while True:
            for reader in {each for wire in onward(node) for each in wire.readers} - seen:
                seen.add(reader)
                heapq.heappush(queue, (self._places[reader], reader))
            if not queue or (budget := budget - len(queue[0][1].inputs)) < 0:
                return
            node = heapq.heappop(queue)[1]
            found = self.read(node, self.inputs_of(node, readings))
            readings.update(zip(node.outputs, found, strict=True))
            self.release(node, readings)
            yield node

    def release(self, node: Node[Op], readings: Readings) -> None:
        """Keep only the fingerprints of the values that no later node reads."""
        for wire in node.inputs:
            if self._last_reader[wire] is node and wire in readings and not is_literal(wire):
                readings[wire] = readings[wire]._replace(value=None)

    def assume(self, node: Node[Op], readings: Readings) -> None:
        """Go on from these readings of the node's outputs, and forget what followed the old."""
        self.readings.update(readings)
        stale = [reader for wire in node.outputs for reader in wire.readers]
        while stale:
            node = stale.pop()
            for wire in node.outputs if node.output in self.readings else ():
                del self.readings[wire]
                stale += wire.readers


def anchors_of(inputs: Sequence[Reading]) -> tuple[Wire, ...]:
    found = (wire for each in inputs for wire in ((each.proxy,) if each.proxy else each.anchors))
    return tuple(dict.fromkeys(found))[:_MAX_ANCHORS]


def _match_streams(old: Sequence[Node[Op]], new: Sequence[Node[Op]]) -> dict[Node[Op], str]:
    """The stream that each random node draws from: that of its likeliest former self, if any."""
    free = [node for node in old if node.op.stream]
    waiting = [node for node in new if node.op.stream]
    streams: dict[Node[Op], str] = {}
    likenesses: list[Callable[[Node[Op]], Hashable]] = [
        lambda node: (node.op, node.name),
        lambda node: (signature(node), *sorted(each.op.label for each in node.output.readers)),
        signature,
        lambda node: node.op.label,
    ]
    for likeness in likenesses:
        by_likeness: dict[object, list[Node[Op]]] = {}
        for node in reversed(free):
            by_likeness.setdefault(likeness(node), []).append(node)
        for node in waiting:
            if node not in streams and (found := by_likeness.get(likeness(node))):
                streams[node] = found.pop().op.stream
        taken = set(streams.values())
        free = [node for node in free if node.op.stream not in taken]
    known = {node.op.stream for node in old}
    for node in waiting:
        stream = node.op.stream
        streams.setdefault(node, f"{stream} (new)" if stream in known else stream)
    return streams
