"""Ops that hold graphs.

A node's inputs are the op's own, and then every wire that a body takes from outside. Each body's
inputs are its own, and then those same captured wires, so a body is a closed `Graph`.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from types import MappingProxyType
from typing import Any, Self, TypeVar

from .builder import Builder
from .dtypes import Array
from .errors import CONFLICTS, FactError, Undetermined
from .evaluator import run_nodes, schedule
from .expansion import FileOp, Wired, run_by_reference
from .facts import Fact
from .graph import Graph
from .node import Node, Wire, unsettled_among
from .numbering import Numbering
from .op import Context, Op, Unsettled, infer_outputs
from .ops import Source
from .symbolic import Symbol, typical_value
from .traits import OF_ANY_PART, Purpose, Trait, Traits, Use, combined

T = TypeVar("T")


@dataclasses.dataclass(frozen=True, eq=False)
class DeferredBodies(Mapping[str, Graph]):
    """Bodies that are built only if somebody looks inside, with what a commit must know of them."""

    builders: Mapping[str, Callable[[], Graph]]  # each gives the same graph whenever it is called
    symbols: tuple[Symbol, ...]
    operation_count: int

    def __getitem__(self, name: str) -> Graph:
        return self.builders[name]()

    def __iter__(self) -> Iterator[str]:
        return iter(self.builders)

    def __len__(self) -> int:
        return len(self.builders)


class BodyOp(FileOp):
    """Bodies are values like the op itself: to change one, patch a copy (see `nesting`)."""

    _: dataclasses.KW_ONLY
    graphs: Mapping[str, Graph] = dataclasses.field(default_factory=dict[str, Graph])
    captures: int = 0

    @property
    def bodies(self) -> Mapping[str, Graph]:
        return MappingProxyType(self.graphs)

    def with_bodies(self, bodies: Mapping[str, Graph], captures: int) -> Self:
        """The same op with other bodies, which have the same own inputs and outputs by position."""
        return dataclasses.replace(self, graphs=bodies, captures=captures)

    def split(self, inputs: Sequence[T]) -> tuple[list[T | None], list[T]]:
        """The op's own inputs, with None for any left out, and the captured ones."""
        own = len(inputs) - self.captures
        return self.arguments(inputs[:own]), list(inputs[own:])

    def handed_on(self, inputs: Sequence[Fact]) -> list[Fact]:
        """For as many of its last inputs as a body takes, the facts that it first sees."""
        return self.split(inputs)[1]

    def on_every_run(self, inputs: Sequence[Fact]) -> list[Fact]:
        """Facts of a body's own inputs that hold whenever it runs, for as many as can be told."""
        return []

    def may_run(self, name: str, inputs: Sequence[Fact]) -> bool:
        return True

    def informed(self, inputs: Sequence[Fact]) -> Self:
        """The same op, with bodies whose facts, at any depth, follow from those of its inputs."""
        return self.with_bodies(self.informed_bodies(inputs, deep=True), self.captures)

    def informed_bodies(self, inputs: Sequence[Fact], *, deep: bool = False) -> dict[str, Graph]:
        own: list[Fact] = []
        with suppress(Undetermined, *CONFLICTS):
            own = self.on_every_run(inputs)
        captured = self.split(inputs)[1]
        return {name: _informed(body, own, captured, deep) for name, body in self.bodies.items()}

    @property
    def inner_operations(self) -> int:
        return self._inner_operations

    @cached_property
    def _inner_operations(self) -> int:
        if isinstance(self.graphs, DeferredBodies):
            return self.graphs.operation_count
        return sum(body.operation_count for body in self.graphs.values())

    @property
    def output_count(self) -> int:
        return len(next(iter(self.bodies.values())).outputs)

    @cached_property
    def _inner_ops(self) -> list[Op]:
        return [node.op for body in self.bodies.values() for node in live_nodes(body)]

    @cached_property
    def height(self) -> int:
        """How many levels of loops it has, with itself."""
        inner = (op.height for op in self._inner_ops if isinstance(op, BodyOp))
        return self.repeats + max(inner, default=0)

    @property
    def repeats(self) -> bool:
        """Whether one run of the op can run a body more than once."""
        return True

    @cached_property
    def _pure(self) -> bool:
        return all(op.pure for op in self._inner_ops)

    @property
    def pure(self) -> bool:
        return super().pure and self._pure

    @cached_property
    def symbols(self) -> tuple[Symbol, ...]:
        if isinstance(self.graphs, DeferredBodies):
            return self.graphs.symbols
        nodes = (node for body in self.graphs.values() for node in body.nodes if node.is_operation)
        return tuple(dict.fromkeys(each for node in nodes for each in node.op.symbols))

    def settings(self) -> dict[str, Any]:
        return {k: v for k, v in super().settings().items() if k not in ("graphs", "captures")}

    def describe(self) -> str:
        counts = ((name, body.operation_count) for name, body in self.bodies.items())
        sizes = (f"{name} {count} op{'s' * (count != 1)}" for name, count in counts)
        return ", ".join(filter(None, [*sizes, super().describe()]))

    @cached_property
    def key(self) -> Hashable:
        """Bodies that compute alike are equal, whatever their names and the order of nodes."""
        bodies = tuple((name, _body_key(self.bodies[name])) for name in sorted(self.bodies))
        return super().key, bodies, self.captures

    def infer(self, inputs: Sequence[Fact]) -> Sequence[Fact]:
        return [Fact()] * self.output_count

    def traits(self, inputs: Sequence[Fact], outputs: Sequence[Fact]) -> Traits:
        """What holds for any node of a body, and what the bodies use the inputs for."""
        parts: list[Traits] = []
        uses: list[Use] = []
        for body in self.bodies.values():
            with suppress(Undetermined, *CONFLICTS):  # a body that cannot run tells nothing
                handed = self.handed_on(inputs)
                own, shift = len(body.inputs) - len(handed), len(inputs) - len(body.inputs)
                parts.append(_traits(body, [*(wire.fact for wire in body.inputs[:own]), *handed]))
                found = (use for use in parts[-1].uses if use.purpose is not Purpose.MEASURED)
                uses += (use._replace(slot=use.slot + shift) for use in found if use.slot >= own)
        flags = combined([each.flags for each in parts]) & OF_ANY_PART | Trait.JUMPS
        terms = max((each.terms for each in parts), key=typical_value, default=1)
        return Traits(flags, tuple(dict.fromkeys(uses)), terms, sum(p.operations for p in parts))

    @cached_property
    def _unsettled(self) -> Unsettled | None:
        found = (unsettled_inside(live_nodes(b), b.outputs.values()) for b in self.bodies.values())
        return next(filter(None, found), None)

    def unsettled(self, inputs: Sequence[Fact]) -> Unsettled | None:
        return self._unsettled

    def checked_body(self, name: str, inputs: int, outputs: int) -> Graph:
        body = self.bodies[name]
        has = len(body.inputs) - self.captures, len(body.outputs)
        if has != (inputs, outputs):
            raise FactError(
                f"its {name} has {has[0]} inputs and {has[1]} outputs, not {inputs} and {outputs}"
            )
        return body


def live_nodes(body: Graph) -> list[Node[Op]]:
    """The nodes that the outputs need, in an order that depends only on how they are wired."""
    return schedule(body.outputs.values(), set(body.inputs))


def nodes_within(nodes: Iterable[Node[Op]]) -> Iterator[Node[Op]]:
    """Each node, followed by those of its bodies at any depth."""
    for node in nodes:
        yield node
        for body in node.op.bodies.values():
            yield from nodes_within(body.nodes)


def _informed(body: Graph, own: Sequence[Fact], captured: Sequence[Fact], deep: bool) -> Graph:
    """A copy in which all that lies below an input with another fact is inferred again."""
    given = dict(zip(body.inputs[::-1], captured[::-1], strict=False))
    for wire, fact in zip(body.inputs, own, strict=False):
        # A runtime hands over a trip number in the rank that the body declares.
        if fact.known and body.header.declared_rank(wire.name) in (None, fact.rank):
            given[wire] = fact
        elif fact.known_dtype is not None:
            given[wire] = Fact(fact.dtype)
    builder = Builder()
    twins: dict[Wire, Wire] = {}
    for node in body.nodes:
        op, inputs = node.op, [twins[wire] for wire in node.inputs]
        facts = [wire.fact for wire in inputs]
        if deep and isinstance(op, BodyOp):
            op = op.informed(facts)
        if isinstance(op, Source) and not given.get(node.output, op.fact).same_as(op.fact):
            twins[node.output] = builder.source(node.name, given[node.output])
            twins[node.output].name = node.output.name
        elif all(map(Fact.same_as, facts, node.input_facts)):
            builder.nodes.append(node.twin(twins) if op is node.op else node.with_op(op, inputs))
            twins.update(zip(node.outputs, builder.nodes[-1].outputs, strict=True))
        else:
            twins.update(zip(node.outputs, builder.add_like(node, op, inputs).outputs, strict=True))
    outputs = {name: twins[wire] for name, wire in body.outputs.items()}
    return Graph(builder.nodes, [twins[w] for w in body.inputs], outputs, body.name, body.header)


def unsettled_inside(nodes: Sequence[Node[Op]], outputs: Iterable[Wire]) -> Unsettled | None:
    """What the nodes of a body or a function put in doubt about the op that holds them."""
    for _, why in unsettled_among(nodes, outputs):
        return Unsettled(why.reason, rank=bool(why.axes or why.rank))
    return None


def _body_key(body: Graph) -> Hashable:
    numbering = Numbering(body.inputs)
    outputs = tuple(numbering[wire] for wire in body.outputs.values())
    return len(body.inputs), tuple(numbering.expressions), outputs


def _traits(body: Graph, inputs: Sequence[Fact]) -> Traits:
    builder = Builder()
    sources = [builder.source("input", fact) for fact in inputs]
    outputs = inline_body(builder, body, sources, lenient=True)
    return Wired(sources, builder.nodes[len(sources) :], outputs).traits


def inline_body(
    builder: Builder, body: Graph, inputs: Sequence[Wire], *, lenient: bool = False
) -> list[Wire]:
    """Add the body's nodes, reading these wires, and return the wires for its outputs."""
    wires = dict(zip(body.inputs, inputs, strict=True))
    for node in live_nodes(body):
        op, given = node.op, [wires[wire] for wire in node.inputs]
        copy = (
            builder.add_like(node, op, given) if lenient else builder.add_node(op, given, node.name)
        )
        wires.update(zip(node.outputs, copy.outputs, strict=True))
    return [wires[wire] for wire in body.outputs.values()]


def infer_body(body: Graph, inputs: Sequence[Fact]) -> list[Fact]:
    """The outputs' facts for these inputs. A conflict is no error: the body may never run."""
    facts: dict[Wire, Fact] = dict(zip(body.inputs, inputs, strict=True))
    for node in live_nodes(body):
        try:
            results = infer_outputs(node.op, [facts[wire] for wire in node.inputs])
        except (Undetermined, *CONFLICTS):
            results = [Fact()] * len(node.outputs)
        facts.update(zip(node.outputs, results, strict=True))
    return [facts[wire] for wire in body.outputs.values()]


def run_body(body: Graph, inputs: Sequence[Array], context: Context) -> list[Array]:
    if context.on_body:
        context.on_body(body, inputs, context)
    values = dict(zip(body.inputs, inputs, strict=True))
    run = run_by_reference if context.by_reference else None
    return run_nodes(live_nodes(body), list(body.outputs.values()), values, context, run=run)
