"""The model that the second one would be if its casts and quantizers lost nothing.

Each wire of the second model gets the exact wire whose value it stands for. A wire of levels also
has a coding: the scale and the zero point that its producer used. A cast, a quantizer, and a
dequantizer that uses that same coding add no exact node, and are called edges.

    q = Quantize(x, s, z)            x
    p = MaxPool(q)                   m = MaxPool(x)
    r = QLinearConv(p, s, z, W, …)   c = Conv(m, the original of W)
    y = Dequantize(r, 2 t, u)        y = Mul(c, 2), if the QLinearConv wrote r with the scale t

An op on levels is read through its definition in quantizers and float ops. Some wires have no
meaning until a later node gives the scale, and wait for it: constant levels, what is gathered from
them, and the sums of an integer product.
"""

from collections.abc import Sequence
from typing import cast

from ...graph import Fact, FileOp, Graph, Node, Op, Wire
from ...graph.bodies import BodyOp
from ...graph.builder import Builder
from ...graph.errors import Undetermined
from ...graph.evaluator import schedule
from ...graph.ops import Source
from . import levels, products
from .alignment import Alignment
from .constants import reads_levels
from .narrowing import (
    casts,
    computes_on_levels,
    dequantizes,
    holds_floats,
    may_hold_levels,
    quantizes,
)
from .restoration import Restoration
from .translation import Coding, Translation

__all__ = ["Coding", "ExactModel"]


class ExactModel(Translation):
    """Raises Undetermined if the narrow model does something to levels that has no meaning here."""

    def __init__(
        self,
        narrow: Graph,
        restoration: Restoration,
        host: "ExactModel | None" = None,
        captured: Sequence[Fact] = (),
    ) -> None:
        """A body has its `host`, and the facts of the exact wires that it captures."""
        first = restoration.first
        super().__init__(narrow, restoration, host.alignment if host else Alignment(first))
        self._dequantized: set[Wire] = set()  # by a cast, with the scale still to come
        facts = dict(zip(narrow.inputs[::-1], captured[::-1], strict=False))
        twins = {} if host else _twin_inputs(narrow, first)
        inputs = [self._input(w, facts.get(w), twins.get(w)) for w in narrow.inputs]
        live = set(schedule(narrow.outputs.values(), set(narrow.inputs)))
        for node in filter(live.__contains__, narrow.nodes):
            with self.on_behalf_of(node):
                self._visit(node)
        outputs = {name: self.exact(wire) for name, wire in narrow.outputs.items()}
        nodes = filter(set(schedule([*inputs, *outputs.values()])).__contains__, self.builder.nodes)
        self.graph = Graph(nodes, inputs, outputs, narrow.name, narrow.header)

    @property
    def uncut(self) -> set[Wire]:
        """Where levels are misread, either side may be wrong, so one step is to hold them both.

        If other nodes read those levels too, the fault is taken for the reader's.
        """
        found: set[Wire] = set()
        for written, nodes, _ in self.misreadings:
            sole = written and written.node.inputs and self.graph.sole_consumer(written)
            found.update(wire for node in nodes if node.inputs for wire in node.outputs)
            found.update([written] if written and sole else [])
        return {wire for wire in found if not self.graph.is_output(wire)}

    def _input(self, wire: Wire, captured: Fact | None, twin: Wire | None) -> Wire:
        fact, default = captured or self.precise(wire.fact), wire.default
        if default is not None and default.dtype in self.narrowing.floats:
            default = self.setting(wire.node, default)
        elif twin and holds_floats(twin) and may_hold_levels(wire) and self.narrowing.levels:
            fact = Fact(twin.fact.dtype, fact.known_shape)
            self.waiting.add(wire)
        self.reals[wire] = self.builder.add_like(wire.node, Source(fact, default), ()).output
        if twin:
            self.alignment.wires[self.reals[wire]] = twin
        return self.reals[wire]

    def _visit(self, node: Node[Op]) -> None:
        if node.is_literal:
            if node.output.fact.dtype in self.narrowing.floats:
                self.rounded.add(node.output)
        elif self._is_folded(node):
            self.rounded.update(node.outputs)
        elif self._recasts(node):
            self.reals[node.output] = self.exact(node.inputs[0])
            self.edges.add(node)
        elif isinstance(node.op, BodyOp):
            self._with_bodies(node, node.op)
        elif not (self.narrowing.levels and self._visit_levels(node)):
            self.copy(node)

    def _visit_levels(self, node: Node[Op]) -> bool:
        """Returns whether the node has anything to do with levels."""
        if not self.sums.isdisjoint(node.inputs):
            products.on_sums(self, node, self._visit)
        elif quantizes(node):
            levels.quantize(self, node)
        elif dequantizes(node):
            levels.dequantize(self, node)
        elif computes_on_levels(node):
            self._define(node)
        elif coded := [wire for wire in node.inputs if wire in self.codings]:
            levels.on_levels(self, node, self.codings[coded[0]], coded[0])
        elif levels.awaits_scale(self, node):
            self.waiting.update(node.outputs)
        else:
            return False
        return True

    def _is_folded(self, node: Node[Op]) -> bool:
        """Whether it is part of how a constant is stored."""
        if not node.inputs or not all(map(self.is_constant, node.inputs)):
            return False
        if node not in self.narrow or self._recasts(node):
            return True
        if not self.narrowing.levels:
            return False
        cast_levels = casts(node) and reads_levels(node) and may_hold_levels(node.inputs[0])
        if cast_levels or not self._dequantized.isdisjoint(node.inputs):
            self._dequantized.update(node.outputs)
            return True
        return quantizes(node) or dequantizes(node)

    def _recasts(self, node: Node[Op]) -> bool:
        """Whether it casts between floats that are one type in the exact model."""
        wires = (*node.inputs, *node.outputs)
        if len(wires) != 2 or not all(map(holds_floats, wires)) or wires[0] in self.sums:
            return False
        was, now = (self.narrowing.precise(wire.fact.dtype) for wire in wires)
        return was == now and casts(node)

    def _with_bodies(self, node: Node[Op], op: BodyOp) -> None:
        if any(wire in self.codings for wire in node.inputs):
            raise Undetermined(f"levels are handed to a body of {node.name}")
        inputs = self.inputs_for(node, {})
        captured = [wire.fact for wire in op.split(inputs)[1]]
        exact = {k: ExactModel(b, self.restoration, self, captured) for k, b in op.bodies.items()}
        if any(each.differs for each in exact.values()):
            self.narrowed.add(node)
            op = op.with_bodies({name: each.graph for name, each in exact.items()}, op.captures)
        self.add(node, op, inputs)

    @property
    def differs(self) -> bool:
        wires = (wire for node in self.narrow.nodes for wire in node.outputs)
        return bool(self.narrowed) or any(map(self.is_narrow, wires))

    def _define(self, node: Node[Op]) -> None:
        if not holds_floats(node.output) and not may_hold_levels(node.output):
            self.sums.add(node.output)
            return
        outputs = cast("Sequence[Wire]", cast("FileOp", node.op).define(Builder(), node.inputs))
        for each in schedule(outputs, set(node.inputs)):
            self._visit(each)
        for wire, defined in zip(node.outputs, outputs, strict=True):
            self.reals[wire] = self.exact(defined)
            if defined in self.codings:
                self.codings[wire] = self.codings[defined]
        self.narrowed.add(node)


def _twin_inputs(narrow: Graph, first: Graph) -> dict[Wire, Wire]:
    """By name, or else by position."""
    named = {wire.name: wire for wire in first.inputs}
    placed = dict(zip(narrow.inputs, first.inputs, strict=False))
    return placed | {wire: named[wire.name] for wire in narrow.inputs if wire.name in named}
