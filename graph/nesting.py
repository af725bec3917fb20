"""Patches inside bodies, at any depth.

Ops are values, so a body never changes. A patch against a body is applied to a copy of it, and is
lifted to the patch that replaces the host node by one with that copy. That is an ordinary patch
against the host's graph, so it can be lifted again, and the outermost is committed, checked and
undone like any other. Each level keeps the one below as `inner`.

    y = If(c, x)   then_branch: z = Loop(n, x)   body: a = Neg(s); b = Neg(a)

    within([(y, "then_branch"), (z, "body")], Patch.bypass(b, s))

replaces y by an If whose then_branch has a Loop whose body lacks a and b.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .bodies import BodyOp
from .builder import Builder
from .commit import apply
from .delta import InnerDelta
from .graph import Graph
from .node import Node, Wire
from .op import Op
from .patch import InnerPatch, Patch

BodyPath = Sequence[tuple[Node[BodyOp], str]]
"""Hosts and the names of their bodies, outermost first."""


class Closure(NamedTuple):
    """A body, and the outer wires that its last inputs stand for."""

    body: Graph
    captured: Sequence[Wire]

    @staticmethod
    def of(host: Node[BodyOp], name: str) -> Closure:
        return Closure(host.op.bodies[name], host.op.split(host.inputs)[1])

    @property
    def own_inputs(self) -> Sequence[Wire]:
        return self.body.inputs[: len(self.body.inputs) - len(self.captured)]

    @property
    def used(self) -> dict[Wire, Wire]:
        """The outer wire for each captured input that the body reads."""
        pairs = zip(self.body.inputs[len(self.own_inputs) :], self.captured, strict=True)
        return {inner: outer for inner, outer in pairs if self.body.is_used(inner.node)}

    def capturing(self, wires: Sequence[Wire], like: Graph | None = None) -> Graph:
        """A copy of the body that captures these wires, with its interface named as in `like`."""
        body, builder = self.body, Builder()
        like = like or body
        named = zip(self.own_inputs, like.inputs, strict=False)
        twins = {wire: builder.source(model.name, wire.fact) for wire, model in named}
        captured = {wire: builder.source(wire.name, wire.fact) for wire in wires}
        inputs = [*twins.values(), *captured.values()]
        twins.update((inner, captured[outer]) for inner, outer in self.used.items())
        sources = {wire.node for wire in body.inputs}
        nodes = [node.twin(twins) for node in body.nodes if node not in sources]
        outputs = dict(zip(like.outputs, (twins[w] for w in body.outputs.values()), strict=True))
        return Graph([*builder.nodes, *nodes], inputs, outputs, like.name, like.header)


def within(place: BodyPath, patch: Patch) -> Patch:
    """The patch against the outermost graph, for one against the body at this place."""
    for host, name in reversed(place):
        patch = lift(host, name, patch, Closure.of(host, name))
    return patch


def lift(host: Node[BodyOp], name: str, patch: Patch, closure: Closure) -> Patch:
    """Raises PatchError if the patch does not fit the closure's body, which is left as it is.

    That body computes what the host's does, but may capture more, for the patch to read.
    """
    twins: dict[Wire, Wire] = {}
    changed = closure.body.copy(twins)
    delta = apply(changed, patch.copy(twins))
    closures = {each: Closure.of(host, each) for each in host.op.bodies}
    op, captured = _with_closures(host.op, closures | {name: closure._replace(body=changed)})
    outer = Patch()
    outer.shunt_node(host, outer.add_like(host, op, [*own_inputs(host), *captured]).outputs)
    outer.forced = patch.forced
    outer.inner = InnerPatch(name, closure.body, patch)
    outer.inner_delta = InnerDelta(host, name, delta)
    return outer.because(located(patch.explanation, host, name, nested=bool(patch.inner)))


def located(explanation: str, host: Node[Op], name: str, *, nested: bool) -> str:
    """The sentence with its place at the end. A `nested` one ends in a deeper place already."""
    sentence = explanation.removesuffix(".")
    opening = f"{sentence.removesuffix(')')}, " if nested else f"{sentence} ("
    return f"{opening}in the {name} of {host.name}).".lstrip()


def own_inputs(node: Node[Op]) -> Sequence[Wire]:
    """Without the wires that its bodies capture."""
    captures = node.op.captures if isinstance(node.op, BodyOp) else 0
    return node.inputs[: len(node.inputs) - captures]


def _with_closures(op: BodyOp, closures: Mapping[str, Closure]) -> tuple[BodyOp, list[Wire]]:
    """The op with these bodies, and what it captures: only what one of them reads."""
    used = list(dict.fromkeys(wire for each in closures.values() for wire in each.used.values()))
    bodies = {
        name: each.body if list(each.captured) == used else each.capturing(used)
        for name, each in closures.items()
    }
    return op.with_bodies(bodies, len(used)), used
