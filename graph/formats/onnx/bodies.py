"""Ops whose attributes are graphs.

A node's inputs are the op's own, and then every wire that a body takes from outside. Each body's
inputs are its own, and then those same captured wires, so a body is a closed `Graph`.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any, Self, TypeVar

from ...dtypes import Array
from ...errors import CONFLICTS, FactError, InputError, Undetermined
from ...evaluator import compute, schedule
from ...expansion import run_by_reference
from ...facts import Fact
from ...graph import Graph
from ...node import Node, Wire, unsettled_among
from ...op import Context, Op, Unsettled, content_key, infer_outputs, show_setting
from ...symbolic import Symbol
from .op import OnnxOp

T = TypeVar("T")


class ControlOp(OnnxOp):
    """Any op with bodies. One of a kind that is not known here loads and is written back."""

    captures: int = 0

    @property
    def bodies(self) -> dict[str, Graph]:
        return {name: body for name, body in self.attributes.items() if isinstance(body, Graph)}

    def with_body(self, name: str, body: Graph) -> Self:
        """The same op with another body, which has the same inputs and outputs by position."""
        return dataclasses.replace(self, attributes=self.attributes | {name: body})

    def split(self, inputs: Sequence[T]) -> tuple[list[T | None], list[T]]:
        """The op's own inputs, with None for any left out, and the captured ones."""
        own = len(inputs) - self.captures
        return self.arguments(inputs[:own]), list(inputs[own:])

    @property
    def expansion(self) -> None:
        return None

    @cached_property
    def _inner_ops(self) -> list[Any]:
        nodes = (node for body in self.bodies.values() for node in live_nodes(body))
        return [node.op for node in nodes]

    @cached_property
    def height(self) -> int:
        """How many levels of bodies it has."""
        return 1 + max(
            (op.height for op in self._inner_ops if isinstance(op, ControlOp)), default=0
        )

    @cached_property
    def _pure(self) -> bool:
        return all(op.pure for op in self._inner_ops)

    @property
    def pure(self) -> bool:
        return self.signature is not None and self._pure

    @cached_property
    def symbols(self) -> tuple[Symbol, ...]:
        return tuple(dict.fromkeys(each for op in self._inner_ops for each in op.symbols))

    @cached_property
    def key(self) -> Hashable:
        """Bodies that compute alike are equal, whatever their names and the order of nodes."""
        bodies = {name: _content(body) for name, body in self.bodies.items()}
        plain = OnnxOp(self.op_type, self.attributes | bodies, self.opset, self.domain)
        return plain.key, content_key((self.absent_inputs, self.outputs, self.captures))

    def describe(self) -> str:
        return " ".join(
            f"{name}={value.operation_count} op{'s' * (value.operation_count != 1)}"
            if isinstance(value, Graph)
            else f"{name}={show_setting(value)}"
            for name, value in self.attributes.items()
        )

    def infer(self, inputs: Sequence[Fact]) -> Sequence[Fact]:
        return [Fact()] * self.outputs

    @cached_property
    def _unsettled(self) -> Unsettled | None:
        found = (unsettled_inside(live_nodes(b), b.outputs.values()) for b in self.bodies.values())
        return next(filter(None, found), None)

    def unsettled(self, inputs: Sequence[Fact]) -> Unsettled | None:
        return self._unsettled

    def reference(self, inputs: Sequence[Array], context: Context) -> Sequence[Array] | None:
        from onnx.reference import ReferenceEvaluator

        from .write import single_node  # the writer needs this class

        try:
            evaluator: Any = ReferenceEvaluator(single_node(self, [Fact()] * len(inputs)))
        except (InputError, RuntimeError):
            return None
        return evaluator.run(None, {f"x{slot}": value for slot, value in enumerate(inputs)})

    def checked_body(self, name: str, inputs: int, outputs: int) -> Graph:
        body: Graph = self[name]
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


def _content(body: Graph) -> Hashable:
    numbers = {wire: number for number, wire in enumerate(body.inputs)}
    steps: list[tuple[Op, tuple[int, ...]]] = []
    for node in live_nodes(body):
        steps.append((node.op, tuple(numbers[wire] for wire in node.inputs)))
        for wire in node.outputs:
            numbers[wire] = len(numbers)
    return len(body.inputs), tuple(steps), tuple(numbers[wire] for wire in body.outputs.values())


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
    values = dict(zip(body.inputs, inputs, strict=True))
    if context.by_reference:
        run_by_reference(live_nodes(body), values, context)
    return compute(list(body.outputs.values()), values, context)
