"""The exact model while it is built: the exact wire for each wire of the narrow model."""

from collections import defaultdict
from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple, cast

from ...graph import Context, Fact, FileOp, Graph, Node, Op, Wire
from ...graph.builder import Builder
from ...graph.dtypes import Array
from ...graph.errors import Undetermined
from ...graph.evaluator import compute
from ...graph.ops import Const
from .alignment import Alignment
from .constants import Rounded, read_rounded, value_of_constant
from .narrowing import holds_floats, may_hold_levels
from .restoration import Restoration


class Coding(NamedTuple):
    """Levels are reals divided by `scale`, plus `zero`. `op` says along which axis."""

    op: FileOp
    scale: Wire
    zero: Wire | None

    @staticmethod
    def of(node: Node[Op]) -> "Coding":
        """A dynamic quantizer gives what any other reads."""
        scale, zero = (*(node.outputs[1:] or node.inputs[1:]), None)[:2]
        return Coding(cast("FileOp", node.op), cast("Wire", scale), zero)


class Misreading(NamedTuple):
    """Levels that are read otherwise than they were written."""

    written: Wire | None  # the exact wire, unless its quantizer cannot be the wrong side
    nodes: Sequence[Node[Op]]  # that make of it what is read
    sentence: str


class Translation:
    def __init__(self, narrow: Graph, restoration: Restoration, alignment: Alignment) -> None:
        self.narrow, self.restoration, self.alignment = narrow, restoration, alignment
        self.narrowing = restoration.narrowing
        self.builder = Builder()
        self.reals: dict[Wire, Wire] = {}
        self.codings: dict[Wire, Coding] = {}
        self.made: dict[Node[Op], list[Node[Op]]] = defaultdict(list)  # operations only
        self.edges: set[Node[Op]] = set()
        self.rounded: set[Wire] = set()  # narrow constants, and what follows from them alone
        self.waiting: set[Wire] = set()  # levels whose scale a later node gives
        self.sums: set[Wire] = set()  # of an integer product, and not yet scaled
        self.narrowed: set[Node[Op]] = set()  # not by the types of their wires, but inside
        self.clamps: dict[Wire, Wire] = {}  # the exact wires with a Relu or a Clip put back below
        self.misreadings: list[Misreading] = []
        self._owners: list[Node[Op]] = []
        self._literals: dict[Wire, Wire] = {}  # for each of either model

    @property
    def owner(self) -> Node[Op]:
        """The narrow node that new exact nodes stand for."""
        return self._owners[-1]

    @contextmanager
    def on_behalf_of(self, node: Node[Op]) -> Generator[None]:
        self._owners.append(node)
        yield
        self._owners.pop()

    def is_narrow(self, wire: Wire) -> bool:
        kinds = self.codings, self.rounded, self.waiting, self.sums
        return wire.fact.known_dtype in self.narrowing.floats or any(wire in each for each in kinds)

    def is_constant(self, wire: Wire) -> bool:
        return wire in self.rounded or (not wire.node.inputs and wire.fact.value is not None)

    def is_fixed(self, wire: Wire) -> bool:
        return wire.fact.value is not None or wire in self.rounded

    def precise(self, fact: Fact) -> Fact:
        if fact.items is not None:
            return Fact(items=tuple(map(self.precise, fact.items)))
        if fact.known_dtype not in self.narrowing.floats:
            return fact
        return Fact(self.narrowing.precise(fact.dtype), fact.known_shape)

    def exact(self, wire: Wire, likely: Sequence[Wire] = ()) -> Wire:
        """A constant is looked for among the first model's `likely` wires first."""
        if wire in self.sums:
            raise Undetermined(f"the integer sums in {wire.name} are used without their scale")
        if wire in self.waiting and not wire.node.inputs:
            raise Undetermined(f"no scale is known for the levels in {wire.name}")
        if wire in self.reals:
            return self.reals[wire]
        if wire in self.rounded:
            return self.restored(wire, likely)
        if wire.node.is_literal:
            return self.literal(wire)
        # Levels that no scale came for, or a dynamic scale: they are the numbers that they are.
        node = wire.node
        kept = {each: self.reals[each] for each in node.outputs if each in self.reals}
        self.waiting.difference_update(node.outputs)
        with self.on_behalf_of(node):
            self.copy(node)
        if kept:  # it stays an edge, and its copy goes with the last node that reads it
            del self.made[node]
        self.reals.update(kept)
        return self.reals[wire]

    def inputs_for(self, node: Node[Op], given: Mapping[Wire, Wire]) -> list[Wire]:
        varying = (wire for wire in node.inputs if wire in given or not self.is_constant(wire))
        known = [given.get(wire) or self.exact(wire) for wire in varying]
        likely = [w for each in self.alignment.candidates(node.op, known) for w in each.inputs]
        return [given.get(wire) or self.exact(wire, likely) for wire in node.inputs]

    def copy(self, node: Node[Op], given: Mapping[Wire, Wire] | None = None) -> None:
        """The node on exact inputs, or on those that are `given`."""
        self.add(node, node.op, self.inputs_for(node, given or {}))

    def add(self, node: Node[Op], op: Op, inputs: Sequence[Wire]) -> None:
        """A node of a definition is named after the one that it defines."""
        if isinstance(op, FileOp):
            retyped = op.retyped(self.narrowing.floats, partial(self.setting, node))
            self.narrowed.update([self.owner] * (retyped is not op))
            op = retyped
        own = node in self.narrow
        named = node if own else self.owner
        facts = [
            Fact(None, wire.fact.known_shape) if wire in self.codings else self.precise(wire.fact)
            for wire in node.outputs
        ]
        model = Node(named.name, op, (), facts)
        for wire, other in zip(model.outputs, named.outputs, strict=False):
            wire.name = other.name
        copy = self.builder.add_like(model, op if own else self.alignment.spelled(op), inputs)
        if any(wire.fact.known_dtype in self.narrowing.floats for wire in copy.outputs):
            raise Undetermined(f"{op.label} {named.name} has no form for a more precise type")
        self.reals.update(zip(node.outputs, self.note(copy).outputs, strict=True))

    def note(self, node: Node[Op]) -> Node[Op]:
        self.made[self.owner].append(node)
        self.alignment.note(node)
        return node

    def arithmetic(self, kind: str, left: Wire, right: Wire) -> Wire:
        wire = self.builder.binary(kind, left, right, f"{self.owner.name}.{kind}")
        if left.fact.value is not None and right.fact.value is not None:
            return self.builder.const(compute([wire], {}, Context())[0])
        self.made[self.owner].append(wire.node)
        self.alignment.inserted(wire.node)
        return wire

    def literal(self, wire: Wire) -> Wire:
        """A constant of either model, stored as it is there."""
        if wire not in self._literals:
            op = wire.node.op if wire.node.is_literal else Const(wire.fact.constant())
            self._literals[wire] = self.builder.add_node(op, (), wire.node.name, [wire.fact]).output
            self._literals[wire].name = wire.name
        return self._literals[wire]

    def restored(self, wire: Wire, likely: Sequence[Wire] = ()) -> Wire:
        """For a wire that follows from narrow constants alone."""
        if not holds_floats(wire) or (wire.node.inputs and may_hold_levels(wire)):
            return self.builder.const(value_of_constant(wire), name=wire.name)
        original, matched = self.restoration.original(wire, partial(read_rounded, wire), likely)
        if original.wire:
            return self.literal(original.wire)
        if wire not in self._literals:
            self._literals[wire] = self.builder.const(original.value, name=wire.name)
        if not matched:
            self.restoration.unmatched[self._literals[wire].node.op] = wire
        return self._literals[wire]

    def setting(self, holder: Node[Op], array: Array) -> Array:
        return self.restoration.original(holder, partial(Rounded, array, array.dtype))[0].value
