"""Where in the first model a node of the exact model stands, as far as structure tells.

A node's counterpart has its label, and reads the counterparts of its inputs or the same weights.
It is only a guess, and decides between choices that are all faithful to the second model: which of
two constants that round alike was meant, and whether a Relu that changes nothing was there.
"""

from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator, Sequence

import numpy as np

from ...graph import Context, EvaluationError, FileOp, Graph, Node, Op, Wire
from ...graph.bodies import nodes_within
from ...graph.dtypes import Array
from ...graph.evaluator import run_node
from ...graph.op import content_key
from ...graph.traits import Trait
from .narrowing import holds_floats

_FOLDED = 4  # nodes in a row that a tool may have folded into the one above
_MAX_READERS = 16  # a wire with more says nothing about which of them is meant


class Alignment:
    def __init__(self, first: Graph) -> None:
        self.wires: dict[Wire, Wire] = {}  # the first model's for each exact wire
        self._taken: set[Node[Op]] = set()
        self._ops: dict[Hashable, Op] = {}
        self._readers: dict[Hashable, list[Node[Op]]] = defaultdict(list)  # of each weight
        for node in nodes_within(first.nodes):
            if node.inputs and not node.op.bodies:
                self._ops.setdefault(_meaning(node.op), node.op)
            for key in _weights(node):
                self._readers[key].append(node)

    def spelled(self, op: Op) -> Op:
        """The op as the first model has it, if that differs only in its release."""
        return self._ops.get(_meaning(op), op)

    def candidates(self, op: Op, inputs: Iterable[Wire]) -> list[Node[Op]]:
        known = (self.wires[wire] for wire in inputs if wire in self.wires)
        found = (node for wire in known for node in _readers_below(wire))
        return [*dict.fromkeys(n for n in found if n.op.label == op.label and n not in self._taken)]

    def note(self, node: Node[Op]) -> None:
        weights = set(_weights(node))
        sharing = (self._readers.get(key, ()) for key in weights)
        owners = (each for found in sharing if len(found) <= _MAX_READERS for each in found)
        alike = [n for n in owners if n.op.label == node.op.label and n not in self._taken]
        above = [self.wires[wire] for wire in node.inputs if wire in self.wires]

        def likeness(other: Node[Op]) -> tuple[int, ...]:
            same_shape = other.output.fact.known_shape == node.output.fact.known_shape
            shared = sum(wire in other.inputs for wire in above)
            return (
                len(weights.intersection(_weights(other))),
                other.op == node.op,
                shared,
                same_shape,
            )

        found = max((*self.candidates(node.op, node.inputs), *alike), key=likeness, default=None)
        if found:
            self._taken.add(found)
            self.wires.update(zip(node.outputs, found.outputs, strict=False))
        else:
            self.inserted(node)

    def inserted(self, node: Node[Op]) -> None:
        if above := next(filter(None, map(self.wires.get, node.inputs)), None):
            self.wires[node.output] = above

    def clamp_below(self, wire: Wire, kept: Container[str]) -> Node[Op] | None:
        """The Relu or Clip that comes next there. The second model goes on with the ops `kept`."""
        there = self.wires.get(wire)
        for _ in range(_FOLDED):
            if not there or len(there.readers) != 1:
                break
            (node,) = there.readers
            if not _is_pointwise(node) or node.op.label in kept:
                break
            if bounds_of(node) is not None:
                return node
            there = node.output
        return None


def _meaning(op: Op) -> Hashable:
    if not isinstance(op, FileOp):
        return op
    form = op.namespace, op.label, op.output_count, tuple(op.arguments(range(op.has_blanks * 16)))
    return form, content_key(op.defaults() | op.settings()), op.stream


def _weights(node: Node[Op]) -> Iterator[Hashable]:
    values = (wire.fact.value for wire in node.inputs)
    return (content_key(v) for v in values if v is not None and v.size > 1 and v.dtype.kind == "f")


def _is_pointwise(node: Node[Op]) -> bool:
    """Whether it has one float operand besides constants, and keeps its shape without mixing it."""
    varying = [wire for wire in node.inputs if wire.fact.value is None]
    if len(varying) != 1 or not holds_floats(node.output):
        return False
    was, now = varying[0].fact, node.output.fact
    same = (was.known_dtype, was.known_shape) == (now.known_dtype, now.known_shape)
    return same and Trait.CONTRACTS not in node.traits


def _readers_below(wire: Wire) -> Iterator[Node[Op]]:
    """Its readers, and those below nodes that may have been folded away."""
    layer = [wire]
    for _ in range(_FOLDED):
        readers = [n for each in layer if len(each.readers) <= _MAX_READERS for n in each.consumers]
        yield from readers
        layer = [node.output for node in readers if _is_pointwise(node)]


def bounds_of(node: Node[Op]) -> Array | None:
    """Its least and greatest result, if all that it does is to clamp its first input."""
    if not node.traits.flags & (Trait.COMPARES | Trait.IDEMPOTENT):
        return None
    powers = 2.0 ** np.arange(-6, 15, 0.75)
    grid = np.array([-np.inf, *-powers[::-1], 0, *powers, np.inf], node.output.fact.dtype)
    inputs: Sequence[Array] = [grid if w.fact.value is None else w.fact.value for w in node.inputs]
    try:
        with np.errstate(all="ignore"):
            found = run_node(node, inputs, Context())[0]
    except EvaluationError:
        return None
    clamps = found.shape == grid.shape and np.array_equal(found, grid.clip(found[0], found[-1]))
    return found[[0, -1]] if clamps else None
