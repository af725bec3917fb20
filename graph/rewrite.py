"""A rewrite as a value: the taps that both sides read, the old side, and the new side.

A patch says only what is new. Its `Site` finds the old side in the graph, and copies both sides
out. For `Neg(Neg(x))` → `x`, that is the tap `x`, two old nodes, no new one, and one pair of wires
that should be equal. A site can also give a wider rewrite, with nodes above the taps or below the
pairs on both sides, for a patch that is right only where it stands.
"""

from __future__ import annotations

import heapq
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from .builder import Builder
from .commit import preview
from .errors import CONFLICTS, Undetermined
from .evaluator import schedule
from .facts import Fact
from .graph import Graph
from .node import Node, Wire, in_order
from .op import Op, content_key
from .ops import Source
from .patch import Patch

_OLD, _NEW, _BOTH = 1, 2, 3
_LONGEST_CLIMB = 12  # nodes, to find where the taps of one side come from those of the other


@dataclass(frozen=True)
class Rewrite:
    """Its nodes and wires are copies, which no later patch changes. Both sides may share nodes."""

    taps: tuple[Wire, ...]
    old: tuple[Node[Op], ...]
    new: tuple[Node[Op], ...]
    pairs: tuple[tuple[Wire, Wire], ...]
    originals: Mapping[Wire, Wire]  # the graph's or the patch's wire for each copy
    derivations: Mapping[Wire, Wire]  # for a new constant, the wire that it was computed from

    @cached_property
    def nodes(self) -> tuple[Node[Op], ...]:
        return tuple(dict.fromkeys((*self.old, *self.new)))

    @cached_property
    def varies(self) -> bool:
        """Whether the model's inputs can make any difference to it."""
        return any(wire.fact.value is None for wire in self.taps) or any(
            not node.op.pure or node.op.symbols for node in self.nodes
        )


class Outside:
    """Contains the wires that come from no node of a set."""

    def __init__(self, inside: Container[Node[Op]]) -> None:
        self._inside = inside

    def __contains__(self, wire: object) -> bool:
        return isinstance(wire, Wire) and wire.node not in self._inside


class Site:
    """A patch in its graph. It is valid until the graph changes. Raises PatchError."""

    def __init__(self, graph: Graph, patch: Patch) -> None:
        self.graph, self.patch = graph, patch
        self.delta = delta = preview(graph, patch)
        self.outputs: dict[tuple[Wire, Wire], list[str]] = {}  # that each pair gives
        for old, new in delta.shunts.items():
            self.outputs[old, new] = [] if patch.outputs else list(graph.output_names(old))
        for name, new in (patch.outputs or {}).items():
            if graph.outputs.get(name, new) is not new:
                self.outputs.setdefault((graph.outputs[name], new), []).append(name)
        self.doomed = doomed(graph, patch)
        read = set(patch.taps)
        self.replaced = {*self.doomed, *(old.node for old, _ in self.outputs if old not in read)}

    @cached_property
    def rewrite(self) -> Rewrite:
        return self.widened((), ())

    @cached_property
    def _inside(self) -> set[Node[Op]]:
        """What the patch changes, and the few nodes between one side's taps and the other's.

        Without those, `Neg(n)` → `x` would make no sense, where `n = Neg(x)` has other readers.
        """
        inside = {*self.replaced, *self.delta.added}
        for old, new in self.outputs:  # a merge is best seen with both of its twins
            if new.node.is_operation and new.node.op.label == old.node.op.label:
                inside.add(new.node)
        inside = {node for node in inside if not isinstance(node.op, Source)}
        sides: dict[Wire, int] = {}
        for side, wires in zip((_OLD, _NEW), zip(*self.outputs, strict=True), strict=False):
            nodes = schedule(wires, Outside(inside))
            for wire in (*wires, *(wire for node in nodes for wire in node.inputs)):
                if wire.node not in inside and wire.fact.value is None:
                    sides[wire] = sides.get(wire, 0) | side
        return inside | _way_to_common_taps(sides) if len(set(sides.values())) > 1 else inside

    def readers(self, wire: Wire) -> Iterator[Node[Op]]:
        """Those that outlive the patch."""
        return (node for node in wire.consumers if node not in self.doomed)

    def below(self, count: int) -> list[Node[Op]]:
        """The first nodes that the patch feeds, producers first."""
        found: list[Node[Op]] = []
        seen = {node for old in self.delta.shunts for node in self.readers(old)}
        queue = sorted((in_order(node), node) for node in seen)
        while queue and len(found) < count:
            found.append(node := heapq.heappop(queue)[1])
            for reader in (each for wire in node.outputs for each in self.readers(wire)):
                if reader not in seen:
                    seen.add(reader)
                    heapq.heappush(queue, (in_order(reader), reader))
        return found

    def widened(self, above: Iterable[Node[Op]], below: Sequence[Node[Op]]) -> Rewrite:
        """With these nodes on both sides. Those `below` read the old wires on the old side only."""
        copier = _Copier({*self._inside, *above, *below})
        for old, new in zip(self.graph.inputs, self.patch.inputs or (), strict=False):
            if old is not new and _is_redeclared(old, new):
                copier.copies[new] = copier.copy(old)
        moved = {old: copier.copy(new) for old, new in self.delta.shunts.items()}
        within = set(below)

        def escapes(wire: Wire) -> bool:
            return self.graph.is_output(wire) or not within.issuperset(self.readers(wire))

        pairs = [
            (copier.copy(old), copier.copy(new))
            for (old, new), names in self.outputs.items()
            if names or not below or escapes(old)
        ]
        for node in below:
            reads = {wire: moved.get(wire) or copier.copy(wire) for wire in node.inputs}
            _infer_again(node.twin(reads), node)
            copier.originals.update((reads[wire], wire) for wire in node.outputs)
            for wire in node.outputs:
                moved.setdefault(wire, reads[wire])
            pairs += ((copier.copy(w), moved[w]) for w in node.outputs if escapes(w))
        sides = ([pair[side] for pair in pairs] for side in (0, 1))
        old, new = (schedule(wires, copier.taps) for wires in sides)
        read = [*(w for node in (*old, *new) for w in node.inputs), *(w for p in pairs for w in p)]
        taps = tuple(dict.fromkeys(wire for wire in read if wire in copier.taps))
        copier.inside.update(self.patch.nodes)
        derivations = {copier.copy(a): copier.copy(b) for a, b in self.patch.derivations.items()}
        return Rewrite(taps, tuple(old), tuple(new), tuple(pairs), copier.originals, derivations)


class _Copier:
    """Copies the nodes inside. A wire from outside becomes a tap, which has only its fact."""

    def __init__(self, inside: set[Node[Op]]) -> None:
        self.inside = inside
        self.taps: set[Wire] = set()
        self.originals: dict[Wire, Wire] = {}
        self.copies: dict[Wire, Wire] = {}

    def __contains__(self, wire: object) -> bool:
        return wire in self.copies or wire in Outside(self.inside)

    def copy(self, wire: Wire) -> Wire:
        for node in schedule([wire], self):
            for each in node.inputs:
                self.copy(each)
            node.twin(self.copies)
            self.originals.update((self.copies[each], each) for each in node.outputs)
        if wire not in self.copies:
            op = wire.node.op if isinstance(wire.node.op, Source) else Source(wire.fact)
            tap = self.copies[wire] = Builder().add_node(op, (), wire.name, [Fact()]).output
            tap.fact, self.originals[tap] = wire.fact, wire
            self.taps.add(tap)
        return self.copies[wire]


def _infer_again(twin: Node[Op], node: Node[Op]) -> None:
    """A node's facts hold for its twin only if that reads wires with the same facts."""
    if all(map(Fact.same_as, twin.input_facts, node.input_facts)):
        return
    facts: Sequence[Fact] = [Fact()] * len(node.outputs)
    with suppress(Undetermined, *CONFLICTS):
        facts = [wire.fact for wire in Builder().add_node(twin.op, twin.inputs, twin.name).outputs]
    for wire, fact in zip(twin.outputs, facts, strict=True):
        wire.fact = fact


def _is_redeclared(old: Wire, new: Wire) -> bool:
    """Whether two inputs of the model are fed the same array, whatever they declare."""
    return old.name == new.name and content_key(old.default) == content_key(new.default)


def doomed(graph: Graph, patch: Patch) -> Collection[Node[Op]]:
    """The nodes that the patch will leave unused."""
    needed = {*patch.taps, *(patch.outputs or {}).values()}
    found: dict[Node[Op], None] = {}

    def unused(wire: Wire) -> bool:
        given = graph.is_output(wire) and not patch.outputs
        return wire in patch.shunts or not (given or any(x not in found for x in wire.readers))

    suspects = [
        wire.node for wire in (*patch.shunts, *(graph.outputs.values() if patch.outputs else ()))
    ]
    while suspects:
        node = suspects.pop()
        if node in found or isinstance(node.op, Source) or node in patch.spared:
            continue
        if all(wire not in needed and unused(wire) for wire in node.outputs):
            found[node] = None
            suspects += (wire.node for wire in node.inputs)
    return found


def _way_to_common_taps(sides: dict[Wire, int]) -> set[Node[Op]]:
    """Climbs from the lowest tap that one side lacks, and keeps what led the sides to meet."""

    def entry(wire: Wire) -> tuple[float, int, int, Wire]:
        rank, identity = in_order(wire.node)
        return -rank, -identity, wire.slot, wire

    queue = sorted(map(entry, sides))
    climbed: list[Node[Op]] = []
    kept = 0
    while queue and len(climbed) < _LONGEST_CLIMB:
        wire = heapq.heappop(queue)[-1]
        if sides[wire] == _BOTH or not wire.node.is_operation:
            continue
        climbed.append(wire.node)
        for above in wire.node.inputs:
            if above.fact.value is not None:
                continue
            if above not in sides:
                heapq.heappush(queue, entry(above))
            elif sides[above] != sides[wire]:
                kept = len(climbed)
            sides[above] = sides.get(above, 0) | sides[wire]
    return set(climbed[:kept])
