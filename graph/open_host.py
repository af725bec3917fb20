"""An If, a Loop or a Scan whose bodies are being patched, at a cost that follows each patch.

Ops are values, so each step in a body needs a new host with a new body, and a copy for each would
be quadratic. Instead the patches go to one working copy of the body, which keeps a journal. The
host's successor holds only the length of that journal, and builds its body, by undoing what came
later, if anybody looks inside.

    working copy   a = Neg(s); b = Neg(a); c = Add(b, 0)   →   c = Add(s, 0)   →   (nothing)
    host           y, as it was read                           y at 1              y at 2
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial

from .bodies import BodyOp, DeferredBodies
from .commit import apply
from .delta import Delta, InnerDelta
from .errors import PatchError
from .facts import Fact
from .graph import Graph
from .history import rewound
from .nesting import Closure, lift, own_inputs
from .node import Node, Wire
from .op import Op
from .patch import Patch
from .symbolic import Symbol


class OpenHost:
    """`node` is the host as the outer graph has it now, and `bodies` are the working copies.

    These keep an input for every wire that was captured at first, but the host lets go of a wire
    once no body reads it.
    """

    def __init__(self, node: Node[BodyOp]) -> None:
        self.node = node
        self.bodies = node.op.informed_bodies(node.input_facts)
        self._captures = node.op.captures
        self._kept = list(range(self._captures))
        self._versions: dict[Hashable, Callable[[], Graph]] = {}
        self._symbols: Counter[Symbol] = Counter()
        for name, body in self.bodies.items():
            self._join_duplicates(name)
            body.journal, body.is_body = [], True
            self._symbols.update(_symbols(body.nodes))
        self._note_inputs()

    @property
    def is_current(self) -> bool:
        """Whether the working copies still know all that is known of the host's inputs."""
        same = all(map(Fact.same_as, self._facts, self.node.input_facts))
        return same and self._distinct == len(set(self._outer_wires))

    def own_inputs(self, name: str) -> Sequence[Wire]:
        inputs = self.bodies[name].inputs
        return inputs[: len(inputs) - self._captures]

    def captured(self, name: str) -> dict[Wire, Wire]:
        """The outer wire for each input of a working copy that the host still captures."""
        sources = self._sources(name)
        return dict(zip((sources[slot] for slot in self._kept), self._outer_wires, strict=True))

    def mark_shared(self, name: str, outer: Graph) -> None:
        """Tell a body which captured wires stay in the model even if it no longer reads them."""
        own, others = set(own_inputs(self.node)), self.bodies.keys() - {name}
        elsewhere = {w for each in others for s, w in self.captured(each).items() if self._read(s)}
        self.bodies[name].read_outside = {
            source
            for source, wire in self.captured(name).items()
            if wire in own or wire in elsewhere or outer.sole_consumer(wire) is not self.node
        }

    def refuse_lost_taps(self, name: str, patch: Patch) -> None:
        sources = self._sources(name)
        for wire in patch.taps:
            if not self._read(wire) and wire in sources and sources.index(wire) not in self._kept:
                raise PatchError(f"the body no longer captures {wire.name!r}")

    def successor(self, name: str, deltas: Sequence[Delta]) -> Patch:
        """Replaces the host by one with the bodies as they stand. It must be applied at once."""
        host, sources = self.node, [self._sources(each) for each in self.bodies]
        for delta in deltas:
            self._symbols.update(_symbols(delta.added))
            self._symbols.subtract(_symbols(delta.removed))
        wires = {
            slot: wire
            for slot, wire in zip(self._kept, self._outer_wires, strict=True)
            if any(self._read(each[slot]) for each in sources)
        }
        self._kept = list(wires)
        graphs = DeferredBodies(
            {each: self._version(each) for each in self.bodies},
            tuple(+self._symbols),
            sum(body.operation_count for body in self.bodies.values()),
        )
        op = host.op.with_bodies(graphs, len(wires))
        self.node = host.with_op(op, [*own_inputs(host), *wires.values()])
        self._note_inputs()
        patch = Patch().shunt_node(host, self.node.outputs)
        patch.nodes.append(self.node)
        patch.inner_delta = InnerDelta(
            host, name, Delta.summary(deltas), deltas if deltas[1:] else ()
        )
        return patch

    def lifted(self, name: str, patch: Patch) -> Patch:
        """What a patch against a working copy would do to the host. Nothing is changed."""
        twins: dict[Wire, Wire] = {}
        body = self.bodies[name].copy(twins)
        _keep_inputs(body, self._captures, self._kept)
        return lift(self.node, name, patch.copy(twins), Closure(body, self._outer_wires))

    @property
    def _outer_wires(self) -> list[Wire]:
        return self.node.op.split(self.node.inputs)[1]

    def _sources(self, name: str) -> Sequence[Wire]:
        return self.bodies[name].inputs[len(self.own_inputs(name)) :]

    def _read(self, source: Wire) -> bool:
        return bool(source.readers) or any(b.output_names(source) for b in self.bodies.values())

    def _note_inputs(self) -> None:
        self._facts, self._distinct = self.node.input_facts, len(set(self._outer_wires))

    def _join_duplicates(self, name: str) -> None:
        """Where a merge outside has made two captured wires one, the body reads only the first."""
        patch, first = Patch(), dict[Wire, Wire]()
        for source, wire in self.captured(name).items():
            patch.shunt(source, first.setdefault(wire, source))
        patch.forced = True
        apply(self.bodies[name], patch)

    def _version(self, name: str) -> Callable[[], Graph]:
        """A body that has not changed stays the same graph."""
        body, kept = self.bodies[name], tuple(self._kept)
        if (key := (name, length := len(body.journal or ()), kept)) not in self._versions:
            self._versions[key] = cache(partial(_body_at, body, length, self._captures, kept))
        return self._versions[key]


def _body_at(working: Graph, length: int, captures: int, kept: Sequence[int]) -> Graph:
    body = rewound(working, (working.journal or ())[length:])[0]
    _keep_inputs(body, captures, kept)
    return body


def _keep_inputs(body: Graph, captures: int, kept: Sequence[int]) -> None:
    own = len(body.inputs) - captures
    inputs = (*body.inputs[:own], *(body.inputs[own + slot] for slot in kept))
    for wire in set(body.inputs).difference(inputs):
        body.unlink(wire.node)
        body.release_names(wire.node)
    body.inputs = inputs


def _symbols(nodes: Sequence[Node[Op]]) -> list[Symbol]:
    return [each for node in nodes if node.is_operation for each in node.op.symbols]
