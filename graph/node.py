"""Nodes and the wires between them. Both are compared by identity."""

from __future__ import annotations

import itertools
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Final, Generic, TypeVar

import numpy as np

from .dtypes import Array
from .element import Element
from .facts import Fact, Outline
from .op import Op, Unsettled
from .ops import Const, Source
from .region import Region
from .symbolic import Dim, Expr, Symbol, is_runtime, substitute, symbols_of, unknown_dim
from .traits import OF_ALL_PARTS, Traits

OpT = TypeVar("OpT", bound=Op, covariant=True)

_ids = itertools.count()


class Wire:
    """One output of a node. Only the graph changes a wire, when a patch commits."""

    __slots__ = ("fact", "name", "node", "readers", "region", "slot")

    def __init__(self, node: Node[Op], slot: int, name: str, fact: Fact) -> None:
        self.node = node
        self.slot = slot
        self.name = name
        self.fact = fact
        self.readers: dict[Node[Op], None] = {}  # the consumers, in no particular order
        self.region: Region | None = None  # the positions that matter; None is all of them

    @property
    def consumers(self) -> list[Node[Op]]:
        """Each node that reads the wire, once, oldest first."""
        return sorted(self.readers, key=lambda node: node.id)

    @property
    def default(self) -> Array | None:
        """What an input of the model holds if the caller leaves it out."""
        return self.node.op.default if isinstance(self.node.op, Source) else None

    def __repr__(self) -> str:
        return f"{self.name}: {self.fact}"


class Node(Generic[OpT]):
    """`rank` ascends along every wire. A removed node keeps its inputs, so it can still run."""

    __slots__ = (
        "_traits",
        "_unknowns",
        "id",
        "inputs",
        "name",
        "op",
        "outputs",
        "rank",
        "replaced",
    )

    def __init__(self, name: str, op: OpT, inputs: Sequence[Wire], facts: Sequence[Fact]) -> None:
        self.id = next(_ids)
        self.name = name
        self.op: Final = op
        self.inputs = tuple(inputs)
        self.rank = 0.0
        self.replaced: Sequence[Wire] = ()  # if its op holds sizes: the wires that it got them from
        self._traits: Traits | None = None
        self._unknowns: tuple[Symbol, ...] = ()
        self.outputs = tuple(
            Wire(self, slot, f"{name}:{slot}" if slot else name, fact)
            for slot, fact in enumerate(facts and self.claim(facts))
        )

    @property
    def output(self) -> Wire:
        return self.outputs[0]

    @property
    def is_operation(self) -> bool:
        """Inputs and constants are nodes too, but nobody counts them as such."""
        return not isinstance(self.op, (Source, Const))

    @property
    def operation_count(self) -> int:
        """Itself, and the operations in its bodies."""
        return self.is_operation + self.op.inner_operations

    @property
    def is_literal(self) -> bool:
        """A constant, or a file's op that spells one out: tools turn one into the other freely."""
        if self.inputs or len(self.outputs) != 1 or isinstance(self.op, Source):
            return False
        return self.output.fact.value is not None

    @property
    def input_facts(self) -> list[Fact]:
        return [wire.fact for wire in self.inputs]

    @property
    def element(self) -> Element | None:
        """What one element of its output is, if it has one output and all its facts are known."""
        facts, output = self.input_facts, self.output.fact
        known = len(self.outputs) == 1 and all(fact.known for fact in (*facts, output))
        return self.op.element(facts, output) if known else None

    @property
    def traits(self) -> Traits:
        if self._traits is None:
            facts = Outline(self.input_facts), Outline([wire.fact for wire in self.outputs])
            self._traits = _traits_of(self.op, *facts) if self.is_operation else _LEAF
        return self._traits

    def twin(self, twins: dict[Wire, Wire], inputs: Sequence[Wire] | None = None) -> Node[OpT]:
        """A copy that reads the twins of this node's inputs, and enters its outputs among them."""
        read = self.inputs if inputs is None else inputs
        node = self.with_op(self.op, [twins[wire] for wire in read])
        node._traits = self._traits
        twins.update(zip(self.outputs, node.outputs, strict=True))
        return node

    def with_op(self, op: OpT, inputs: Sequence[Wire]) -> Node[OpT]:  # pyright: ignore[reportGeneralTypeIssues]
        """A successor that computes the same, and so has the very same names and facts."""
        node = Node(self.name, op, inputs, ())
        node._unknowns, node.replaced = self._unknowns, self.replaced
        node.outputs = tuple([Wire(node, x.slot, x.name, x.fact) for x in self.outputs])
        return node

    def claim(self, facts: Sequence[Fact]) -> Sequence[Fact]:
        """Give the data-dependent sizes that arise here this node's own symbols.

        They stay the same when the node is inferred again, and differ from those of any twin.
        """
        facts = [_bounded(fact) for fact in facts]
        if not (dims := [dim for fact in facts for dim in _runtime_dims(fact)]):
            return facts
        inherited = symbols_of(dim for wire in self.inputs for dim in _runtime_dims(wire.fact))
        inherited += self.op.symbols
        fresh = [each for each in symbols_of(dims) if each.runtime and each not in inherited]
        for count in range(len(self._unknowns), len(fresh)):
            digest = zlib.crc32(f"{self.name} {count}".encode(errors="replace"))
            self._unknowns += (unknown_dim(f"?{digest % 4096:03x}"),)
        renaming: dict[Symbol, Dim] = dict(zip(fresh, self._unknowns, strict=False))
        return [_renamed(fact, renaming) for fact in facts] if renaming else facts

    def __repr__(self) -> str:
        return f"{self.name} ({self.op.label})"


_LEAF = Traits(OF_ALL_PARTS)


@lru_cache(maxsize=8192)
def _traits_of(op: Op, inputs: Outline, outputs: Outline) -> Traits:
    return op.traits(inputs.facts, outputs.facts)


in_order: Callable[[Node[Op]], tuple[float, int]] = attrgetter("rank", "id")
"""The sort key that puts producers before their consumers."""


def _bounded(fact: Fact) -> Fact:
    """Dims may not grow from node to node without end: an unwieldy one becomes unknown."""
    if fact.symbolic is not None and any(map(_unwieldy, fact.symbolic.flat)):
        return Fact(fact.dtype, fact.shape)
    if not fact.known_shape or not any(map(_unwieldy, fact.known_shape)):
        return fact
    return fact.reshaped(unknown_dim() if _unwieldy(dim) else dim for dim in fact.shape)


def _unwieldy(dim: Dim) -> bool:
    return isinstance(dim, Expr) and dim.unwieldy


def _runtime_dims(fact: Fact) -> list[Dim]:
    dims = [dim for dim in fact.known_shape or () if is_runtime(dim)]
    if fact.symbolic is not None:
        dims += filter(is_runtime, fact.symbolic.flat)
    for item in fact.items or ():
        dims += _runtime_dims(item)
    return dims


def _renamed(fact: Fact, renaming: dict[Symbol, Dim]) -> Fact:
    if fact.items is not None:
        return Fact(items=tuple(_renamed(item, renaming) for item in fact.items))
    if fact.symbolic is not None:
        dims = np.array([substitute(dim, renaming) for dim in fact.symbolic.flat], object)
        return Fact.of_dims(dims.reshape(fact.symbolic.shape), fact.dtype)
    if not _runtime_dims(fact):
        return fact
    return fact.reshaped(substitute(dim, renaming) for dim in fact.shape)


def unsettled_among(
    nodes: Sequence[Node[Op]], results: Iterable[Wire]
) -> Iterator[tuple[Node[Op], Unsettled]]:
    """The nodes with an output in doubt that is one of the results, or that another one reads."""
    used = {*results, *(wire for node in nodes for wire in node.inputs)}
    for node in nodes:
        why = node.op.unsettled(node.input_facts)
        if why and not used.isdisjoint(node.outputs[why.first_output :]):
            yield node, why
