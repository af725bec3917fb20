"""Changing the bodies of an If, Loop or Scan patch by patch, so that inner nodes get blamed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import cast

from ...graph import Graph, Node, Op, Patch, Wire, apply
from ...graph.bodies import BodyOp
from ...graph.nesting import Closure, lift
from .rebuilding import Rebuilder
from .structure import same_literal


def have_like_bodies(old: Op, new: Op) -> bool:
    """Whether the bodies take and give the same by position, so that they can be compared."""

    def outline(op: BodyOp) -> object:
        counts = {n: (len(b.inputs) - op.captures, len(b.outputs)) for n, b in op.bodies.items()}
        return op.label, op.output_count, counts

    return isinstance(old, BodyOp) and isinstance(new, BodyOp) and outline(old) == outline(new)


@dataclass
class BodyStage:
    """`graph` is a working copy of a body, which captures what either model's body does.

    Each patch to it is also lifted, and so becomes a step that replaces the host.
    """

    outside: Rebuilder
    host: Node[BodyOp]
    name: str
    graph: Graph
    captured: Sequence[Wire]
    witness: None = None  # one for the model gives no inputs of the body
    _lifted: dict[Patch, Patch] = field(default_factory=dict[Patch, Patch])  # each is judged once

    def commit(self, kind: str, patch: Patch, *, unless_broken: bool = False) -> bool:
        outer = self._lifted[patch] = self._lifted.get(patch) or self._lift(patch)
        if stays := self.outside.stage.commit(kind, outer, unless_broken=unless_broken):
            apply(self.graph, patch)
            self.host = cast("Node[BodyOp]", outer.nodes[-1])
            self._lifted.clear()
        return stays

    def _lift(self, patch: Patch) -> Patch:
        twins: dict[Wire, Wire] = {}
        constants = Patch()
        before = Closure(self.graph.copy(twins), [self._outer(constants, w) for w in self.captured])
        outer = lift(self.host, self.name, patch.copy(twins), before)
        (successor,) = outer.nodes
        outer.nodes[:0] = (node for node in constants.nodes if node.output in successor.inputs)
        outer.spared = {*self.outside.settled, successor}  # the next patch needs it, read or not
        return outer

    def _outer(self, constants: Patch, wire: Wire) -> Wire:
        """A constant that only the second model has joins the graph when a body first reads it."""
        there = (each for each in self.host.inputs if each is wire or same_literal(each, wire))
        found = next(there, wire)
        if found.node in self.outside.graph:
            return found
        return constants.add_like(wire.node, wire.node.op, ()).output
