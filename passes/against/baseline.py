"""The first model, ready to be searched by structure, by value and by neighbourhood.

Its wires are numbered by value: nodes with equal ops on equal inputs are twins, and the first is
the leader of them all. In `a = Relu(x); b = Relu(x); c = Neg(b)`, `a` leads `b`, and `c` is filed
as Neg of `a`. So the second model's `Neg(Relu(x))` is found, whichever Relu a tool has kept.
"""

import zlib
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...graph import Context, EvaluationError, Graph, Node, Op, Wire
from ...graph.errors import Unsupported
from ...graph.evaluator import run_node
from ...graph.numbering import Numbering
from ..check import Sample
from ..check.trace import Trace, ValueCache
from ..check.values import Value
from .fingerprints import Fingerprint, ValueIndex, fingerprint
from .structure import is_literal, signature

_MAX_FAN_OUT = 32
"""A wire with more readers than this says nothing about which of them is meant."""
_KEPT_BYTES = 128 << 20


class Probe(NamedTuple):
    """The inputs on which the two models are compared. Any may be missing."""

    values: Mapping[Wire, Value]
    context: Context


class _ProbeTrace(Trace):
    """A wire that cannot be computed holds None."""

    def __init__(self, baseline: "Baseline") -> None:
        super().__init__(Sample({}, {}, 0, ""), cache=ValueCache(_KEPT_BYTES))
        self.values.update(baseline.probe.values)
        self._run = baseline.run

    def results(self, node: Node[Op], inputs: Sequence[Value]) -> Sequence[Value]:
        return self._run(node, inputs)


class Baseline:
    """Nothing is evaluated until a value is asked for, so equal models cost no run."""

    def __init__(self, graph: Graph, find_probe: Callable[[], Probe]) -> None:
        self.graph = graph
        self.nodes = graph.nodes
        self._numbering = numbering = Numbering(graph.inputs, operation=signature)
        self.leader = {w: numbering.leader(w) for node in self.nodes for w in node.outputs}
        self._find_probe = find_probe
        self._readers: dict[Wire, list[Node[Op]]] = defaultdict(list)
        self._fingerprints: dict[Wire, Fingerprint | None] = {}
        for node in self.nodes:
            if self.leader[node.output] is node.output:
                for wire in dict.fromkeys(self.leader[wire] for wire in node.inputs):
                    self._readers[wire].append(node)

    def like(self, node: Node[Op], inputs: Sequence[Wire | None]) -> Sequence[Node[Op]]:
        """The nodes that do the same to these leaders. Only impure ones can be several."""
        known = [wire for wire in inputs if wire and wire in self.leader]
        return self._numbering.like(node, known) if len(known) == len(inputs) else ()

    def readers(self, leader: Wire) -> Sequence[Node[Op]]:
        found = self._readers.get(leader, ())
        return found if len(found) <= _MAX_FAN_OUT else ()

    def below(self, leaders: Iterable[Wire], limit: int) -> Iterator[Wire]:
        """Up to `limit` leaders that depend on these, nearest first."""
        queue = deque(leaders)
        seen: set[Node[Op]] = set()
        while queue:
            for node in self.readers(queue.popleft()):
                if node not in seen:
                    seen.add(node)
                    queue += node.outputs
                    yield from node.outputs
                    if len(seen) == limit:
                        return

    def holder(self, wanted: Fingerprint, near: Iterable[Wire]) -> Wire | None:
        """A leader with this value: the nearest below `near`, or else any."""
        for wire in self.below(near, 12):
            if (found := self.fingerprint(wire)) and wanted.is_close(found):
                return wire
        return self._index.find(wanted)

    def value(self, wire: Wire) -> Value:
        """None if it cannot be computed. Only the latest values are kept."""
        return self._trace.get(self.leader.get(wire, wire))

    def fingerprint(self, wire: Wire) -> Fingerprint | None:
        leader = self.leader[wire]
        if leader not in self._fingerprints:
            self._fingerprints[leader] = fingerprint(self.value(leader))
        return self._fingerprints[leader]

    def run(self, node: Node[Op], inputs: Sequence[Value]) -> Sequence[Value]:
        """The outputs of a node of either model, with None for what cannot be computed."""
        if all(value is not None for value in inputs):
            try:
                return run_node(node, inputs, self.probe.context)
            except Unsupported:
                return [self._made_up(wire) for wire in node.outputs]
            except EvaluationError:
                pass
        return [None] * len(node.outputs)

    @cached_property
    def probe(self) -> Probe:
        return self._find_probe()

    @cached_property
    def _trace(self) -> Trace:
        return _ProbeTrace(self)

    @cached_property
    def _index(self) -> ValueIndex:
        computed = (w for w, leader in self.leader.items() if w is leader and not is_literal(w))
        return ValueIndex((found, wire) for wire in computed if (found := self.fingerprint(wire)))

    def _made_up(self, wire: Wire) -> Value:
        """Any value will do below an unknown op, for telling the wires there apart."""
        if wire.fact.known:
            with suppress(Unsupported):
                shape = self.probe.context.shape(wire.fact.shape)
                rng = np.random.default_rng(zlib.crc32(wire.name.encode(errors="replace")))
                return rng.uniform(0, 2, shape).astype(wire.fact.dtype)
        return None
