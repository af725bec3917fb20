"""Ops that hold graphs.

A node's inputs are the op's own, and then every wire that a body takes from outside. Each body's
inputs are its own, and then those same captured wires, so a body is a closed `Graph`.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Iterable, Mapping, Sequence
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
from .symbolic import Symbol, typical_value
from .traits import OF_ANY_PART, Purpose, Trait, Traits, Use, combined

T = TypeVar("T")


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

    @property
    def output_count(self) -> int:
        return len(next(iter(self.bodies.values())).outputs)

    @cached_property
    def _inner_ops(self) -> list[Op]:
        return [node.op for body in self.bodies.values() for node in live_nodes(body)]

    @cached_property
    def height(self) -> int:
        """How many levels of bodies it has."""
        return 1 + max((op.height for op in self._inner_ops if isinstance(op, BodyOp)), default=0)

    @cached_property
    def _pure(self) -> bool:
        return all(op.pure for op in self._inner_ops)

    @property
    def pure(self) -> bool:
        return super().pure and self._pure

    @cached_property
    def symbols(self) -> tuple[Symbol, ...]:
        return tuple(dict.fromkeys(each for op in self._inner_ops for each in op.symbols))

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
