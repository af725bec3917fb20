"""The two sides of a patch, cut out of the graph at the wires that they share."""

from __future__ import annotations

import heapq
import math
from collections.abc import Generator, Hashable, Iterable, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...graph import Delta, Fact, FileOp, Node, Op, Wire
from ...graph.dtypes import Array, is_float
from ...graph.evaluator import schedule
from ...graph.node import in_order
from ...graph.op import content_key
from ...graph.ops import Const, Identity, Source
from ...graph.symbolic import Dim
from .traits import is_polynomial, kind

_OLD, _NEW, _BOTH = 1, 2, 3
_CONTEXT_NODES = 12
_CONSUMERS = 4
_SIZED = ("pad", "shape", "size", "slice", "stride")

LONG_AXIS = 16


@contextmanager
def as_before(delta: Delta) -> Generator[None]:
    """While this lasts, going up through `inputs` sees the graph as it was before the patch.

    Going down through `readers` still sees it as it is after.
    """
    for node, inputs in delta.rewired.items():
        node.inputs = inputs.before
    try:
        yield
    finally:
        for node, inputs in delta.rewired.items():
            node.inputs = inputs.after


@dataclass(frozen=True)
class Cut:
    """Given the taps, `old` computes the first wire of each pair and `new` the second."""

    pairs: Sequence[tuple[Wire, Wire]]
    taps: Sequence[Wire]
    old: Sequence[Node[Op]]
    new: Sequence[Node[Op]]
    lowered: frozenset[Node[Op]]  # file ops that must not be judged by their own wiring

    @staticmethod
    def of(delta: Delta) -> Cut:
        pairs = dict.fromkeys(delta.shunts.items())
        if delta.outputs:
            before, after = delta.outputs
            pairs |= {(before[k], after[k]): None for k in before if before[k] is not after[k]}
        replaced = {*delta.removed, *(wire.node for wire, _ in pairs)}
        inside = _inner_nodes(list(pairs), {*delta.added, *replaced})
        changed = [node for node in (*replaced, *delta.added) if node.is_operation]
        in_format = [node for node in changed if isinstance(node.op, FileOp)]
        stays_in_format = in_format == changed and any(node.is_operation for node in delta.added)
        lowered = (node for node in in_format if node.op.pure)
        return Cut._between(list(pairs), inside, () if stays_in_format else lowered)

    def with_consumers(self, delta: Delta) -> Cut:
        """The cut and a few nodes below it. A changed constant means nothing without them."""
        consumers = list(delta.rewired)[:_CONSUMERS]
        twins = [
            Node(node.name, node.op, delta.rewired[node].after, [w.fact for w in node.outputs])
            for node in consumers
        ]
        pairs = [
            pair
            for node, twin in zip(consumers, twins, strict=True)
            for pair in zip(node.outputs, twin.outputs, strict=True)
        ]
        return Cut._between(pairs, {*self.nodes, *consumers, *twins}, ())

    @staticmethod
    def _between(
        pairs: Sequence[tuple[Wire, Wire]], inside: set[Node[Op]], lowered: Iterable[Node[Op]]
    ) -> Cut:
        outside = Outside(inside)
        old = schedule((wire for wire, _ in pairs), outside)
        new = schedule((wire for _, wire in pairs), outside)
        read = [*(w for node in (*old, *new) for w in node.inputs), *(w for p in pairs for w in p)]
        taps = list(dict.fromkeys(wire for wire in read if wire in outside))
        return Cut(pairs, taps, old, new, frozenset(lowered).intersection((*old, *new)))

    @cached_property
    def nodes(self) -> list[Node[Op]]:
        return list(dict.fromkeys((*self.old, *self.new)))

    @property
    def varies(self) -> bool:
        """Whether the samples can make any difference to it."""
        return any(wire.fact.value is None for wire in self.taps) or any(
            not node.op.pure or node.op.symbols for node in self.nodes
        )

    @cached_property
    def polynomial(self) -> bool:
        return all(map(is_polynomial, self.nodes))

    def is_same_computation(self) -> bool:
        """Whether both sides apply equal ops to the same taps, so that nothing needs to run."""
        numbers: dict[Wire, int] = {}
        known: dict[Hashable, int] = {}
        for wire in self.taps:
            key = wire.node.op if isinstance(wire.node.op, Const) else wire
            numbers[wire] = known.setdefault(key, len(known))
        for node in self.nodes:
            inputs = tuple(numbers[wire] for wire in node.inputs)
            if isinstance(node.op, Identity):
                numbers.update(zip(node.outputs, inputs, strict=True))
                continue
            for wire in node.outputs:
                key = node.op if node.op.pure else node, inputs, wire.slot
                numbers[wire] = known.setdefault(key, len(known))
        return all(numbers[old] == numbers[new] for old, new in self.pairs)

    @cached_property
    def sized(self) -> bool:
        """Whether it computes with sizes or positions, so that their values can matter."""
        wires = (*self.taps, *(node.output for node in self.nodes))
        return any(node.op.symbols or kind(node) in _SIZED for node in self.nodes) or any(
            wire.fact.contents is not None and not is_float(wire.fact.dtype) for wire in wires
        )

    def pattern(self) -> Hashable:
        """Equal for patches that make the same rewrite, such as one in each layer of a model."""
        numbers: dict[Wire, int] = {}
        lengths: dict[Dim, int] = {}

        def outline(fact: Fact) -> Hashable:
            shape = fact.known_shape and tuple(
                (lengths.setdefault(dim, len(lengths)),) if self._is_incidental(dim) else dim
                for dim in fact.known_shape
            )
            return fact.known_dtype, shape, self._contents_key(fact.contents)

        parts: list[Hashable] = []
        for wire in self.taps:
            parts.append(outline(wire.fact))
            numbers[wire] = len(numbers)
        for node in self.nodes:
            constant = not node.inputs and node.output.fact.value is not None
            key = outline(node.output.fact) if constant else node.op
            parts.append((key, tuple(numbers[wire] for wire in node.inputs)))
            for wire in node.outputs:
                numbers[wire] = len(numbers)
        pairs = tuple((numbers[old], numbers[new]) for old, new in self.pairs)
        return tuple(parts), pairs, bool(self.lowered)

    def _is_incidental(self, dim: Dim) -> bool:
        return dim > LONG_AXIS and not self.sized if isinstance(dim, int) else dim.runtime

    def _contents_key(self, contents: Array | None) -> Hashable:
        """Weights are checked on the samples. Only their magnitude makes another pattern."""
        if contents is None:
            return None
        if is_float(contents.dtype) and contents.size > 8:
            return "weights"
        if is_float(contents.dtype) and self.polynomial:
            peak = float(np.abs(contents).max(initial=0))
            return math.frexp(peak)[1] // 8 if peak else "zeros"
        return content_key(contents)


class Outside:
    """Contains the wires that come from no node of a set."""

    def __init__(self, inside: set[Node[Op]]) -> None:
        self._inside = inside

    def __contains__(self, wire: object) -> bool:
        return isinstance(wire, Wire) and wire.node not in self._inside


def _inner_nodes(pairs: Sequence[tuple[Wire, Wire]], changed: set[Node[Op]]) -> set[Node[Op]]:
    """What the patch changed, and the few nodes that lie between one side's taps and the other's.

    Without those, `Neg(n)` becoming `x` would make no sense, where `n = Neg(x)` has other readers.
    """
    inside = {node for node in changed if not isinstance(node.op, Source)}
    inside.update(new.node for old, new in pairs if _stands_alike(old.node, new.node))
    sides: dict[Wire, int] = {}
    for side, wires in ((_OLD, [old for old, _ in pairs]), (_NEW, [new for _, new in pairs])):
        nodes = schedule(wires, Outside(inside))
        for wire in (*wires, *(wire for node in nodes for wire in node.inputs)):
            if wire.node not in inside and wire.fact.value is None:
                sides[wire] = sides.get(wire, 0) | side
    if all(side == _BOTH for side in sides.values()) or len(set(sides.values())) == 1:
        return inside
    return inside | _way_to_common_taps(sides)


def _stands_alike(old: Node[Op], new: Node[Op]) -> bool:
    """Whether a patch merges two twins, which is best seen with both of them inside."""
    return new.is_operation and new.op.label == old.op.label


def _way_to_common_taps(sides: dict[Wire, int]) -> set[Node[Op]]:
    """Climbs from the lowest tap that one side lacks, and keeps what led the sides to meet."""

    def entry(wire: Wire) -> tuple[float, int, int, Wire]:
        rank, identity = in_order(wire.node)
        return -rank, -identity, wire.slot, wire

    queue = sorted(map(entry, sides))
    climbed: list[Node[Op]] = []
    kept = 0
    while queue and len(climbed) < _CONTEXT_NODES:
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
