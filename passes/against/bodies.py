"""Changing the bodies of an If, Loop or Scan patch by patch, so that inner nodes get blamed."""

import dataclasses
from collections.abc import Sequence
from contextlib import suppress
from typing import cast

from ...graph import Builder, Context, EvaluationError, Fact, Graph, Node, Op, Patch, Wire, apply
from ...graph.dtypes import Array
from ...graph.evaluator import run_node
from ...graph.formats.onnx.bodies import ControlOp
from ..check.values import Value
from ..step import InnerChange
from .stage import Stage, add_like
from .structure import is_source, same_literal


def have_like_bodies(old: Op, new: Op) -> bool:
    """Whether the bodies take and give the same by position, so that they can be compared."""

    def outline(op: ControlOp) -> object:
        counts = {n: (len(b.inputs) - op.captures, len(b.outputs)) for n, b in op.bodies.items()}
        return op.op_type, op.outputs, counts

    return (
        isinstance(old, ControlOp) and isinstance(new, ControlOp) and outline(old) == outline(new)
    )


def own_inputs(node: Node[Op]) -> Sequence[Wire]:
    """Without the wires that its bodies capture."""
    captures = node.op.captures if isinstance(node.op, ControlOp) else 0
    return node.inputs[: len(node.inputs) - captures]


def recaptured(body: Graph, has: Sequence[Wire], wants: Sequence[Wire], like: Graph) -> Graph:
    """A copy of a body that captures `has`, made to capture `wants` and named as `like` is."""
    count = len(body.inputs) - len(has)
    builder = Builder()
    own = zip(like.inputs, body.inputs[:count], strict=False)
    formal = [builder.source(model.name, wire.fact) for model, wire in own]
    captured = {wire: builder.source(wire.name, wire.fact) for wire in wants}
    twins = dict(zip(body.inputs, formal, strict=False))
    twins.update(
        (inner, captured[outer])
        for inner, outer in zip(body.inputs[count:], has, strict=True)
        if outer in captured
    )
    nodes = [node.twin(twins) for node in body.nodes if not is_source(node.output)]
    outputs = dict(zip(like.outputs, (twins[w] for w in body.outputs.values()), strict=True))
    inputs = [*formal, *captured.values()]
    return Graph([*builder.nodes, *nodes], inputs, outputs, like.name, like.header)


class _Stop(EvaluationError):
    pass


class _Spy(Op):
    """Stands in for a body, to learn what its first trip is given."""

    seen: list[Value]

    def run(self, inputs: Sequence[Array], context: Context) -> Sequence[Array]:
        self.seen.extend(inputs)
        raise _Stop


def first_arguments(
    node: Node[ControlOp], name: str, inputs: Sequence[Value], context: Context
) -> list[Value]:
    """The values of the body's own inputs when it first runs. None if it does not."""
    body, seen, builder = node.op.bodies[name], list[Value](), Builder()
    count = len(body.inputs) - node.op.captures
    if count and all(value is not None for value in inputs):
        sources = [builder.source(wire.name, wire.fact) for wire in body.inputs]
        spy = builder.add_node(_Spy(seen), sources, facts=[Fact()] * len(body.outputs))
        spied = Graph(builder.nodes, sources, dict(zip(body.outputs, spy.outputs, strict=True)))
        with suppress(EvaluationError):
            run_node(Node(node.name, node.op.with_body(name, spied), (), ()), inputs, context)
    return seen[:count] or [None] * count


class Host:
    """A node on a stage, with working copies of its bodies that all capture the same wires."""

    def __init__(
        self,
        stage: Stage,
        node: Node[ControlOp],
        captures: Sequence[Wire],
        spared: set[Node[Op]],
    ) -> None:
        self.spared = spared
        self.stage = stage
        self.node = node
        self.captures = list(captures)
        has = node.op.split(node.inputs)[1]
        self.bodies = {
            name: recaptured(body, has, captures, body) for name, body in node.op.bodies.items()
        }

    def rebuilt(
        self, patch: Patch, op: ControlOp, own: Sequence[Wire]
    ) -> tuple[ControlOp, list[Wire]]:
        """The op with the bodies as they stand, and its inputs: only what the bodies use."""
        count = len(self.captures)
        used = [
            wire
            for place, wire in enumerate(self.captures)
            if any(b.is_used(b.inputs[place - count].node) for b in self.bodies.values())
        ]
        bodies = {n: recaptured(b, self.captures, used, b) for n, b in self.bodies.items()}
        changed = dataclasses.replace(op, attributes=op.attributes | bodies, captures=len(used))
        return changed, [*own, *(self._at_hand(patch, wire) for wire in used)]

    def _at_hand(self, patch: Patch, wire: Wire) -> Wire:
        """A constant that only the second model has joins the graph when a body first reads it."""
        there = (each for each in self.node.inputs if each is wire or same_literal(each, wire))
        found = next(there, wire)
        if found.node in self.stage.graph:
            return found
        return add_like(patch, wire.node, wire.node.op, ()).output


@dataclasses.dataclass(frozen=True)
class BodyStage:
    """Each patch to the body is a step that replaces the host."""

    host: Host
    name: str

    @property
    def graph(self) -> Graph:
        return self.host.bodies[self.name]

    def commit(self, kind: str, patch: Patch, *, unless_broken: bool = False) -> bool:
        host, node = self.host, self.host.node
        delta = apply(self.graph, patch)
        outer = Patch()
        op, inputs = host.rebuilt(outer, node.op, own_inputs(node))
        successor = add_like(outer, node, op, inputs)
        outer.shunt_node(node, successor.outputs)
        outer.forced, outer.spared = True, host.spared
        deeper = patch.detail if isinstance(patch.detail, InnerChange) else InnerChange((), ())
        outer.because(
            f"{patch.explanation.removesuffix('.')} (in the {self.name} of {node.name}).",
            InnerChange(
                (*(each.name for each in delta.removed), *deeper.removed),
                (*(each.name for each in delta.added), *deeper.added),
            ),
        )
        host.spared.add(successor)  # for this step only: nothing may read it, and the next needs it
        stays = host.stage.commit(kind, outer, unless_broken=unless_broken)
        host.spared.remove(successor)
        if not stays:
            self.graph.undo(delta)
            return False
        host.node = cast("Node[ControlOp]", successor)
        return True
