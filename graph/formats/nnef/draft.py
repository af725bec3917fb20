"""The nodes of a graph that is being read, and the names that they end up with."""

from __future__ import annotations

from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager

from ...builder import Builder
from ...graph import Graph
from ...names import Names
from ...node import Node, Wire
from ...op import Op
from ...ops import Source
from .quantized_calls import QuantizedWires


class GraphDraft:
    """A wire is named after the outermost identifier that it is assigned to.

    Inside a fragment that is `y/fragment/identifier`; a part of an expression is `y.mul`.
    """

    def __init__(self) -> None:
        self.builder = Builder()
        self.nested = False
        self.quantized = QuantizedWires()
        self._depths: dict[Wire, int] = {}

    @contextmanager
    def within(self, path: Sequence[str]) -> Generator[Builder]:
        """A builder for nodes that no identifier names yet."""
        self.builder.prefix = "/".join(path)
        try:
            yield self.builder
        finally:
            self.builder.prefix = ""

    @contextmanager
    def body(self) -> Generator[None]:
        """Set the nodes so far aside, to draft the body of a scan."""
        outer = self.builder, self.nested
        self.builder, self.nested = Builder(), True
        try:
            yield
        finally:
            self.builder, self.nested = outer

    def name(self, wire: Wire, path: Sequence[str], identifier: str) -> None:
        depth = self._depths.get(wire)
        if (depth is None or len(path) < depth) and not isinstance(wire.node.op, Source):
            wire.name = "/".join([*path, identifier])
            self._depths[wire] = len(path)

    def is_named(self, wire: Wire) -> bool:
        return wire in self._depths or isinstance(wire.node.op, Source)

    def graph(self, inputs: Sequence[Wire], outputs: Mapping[str, Wire], name: str) -> Graph:
        nodes = self._kept({*inputs, *outputs.values()})
        # tract lets an identifier be assigned again. The model's interface has the first claim.
        names: Names[Wire] = Names()
        wires = (wire for node in nodes for wire in node.outputs)
        for wire in dict.fromkeys([*inputs, *outputs.values(), *wires]):
            wire.name = names.take(wire.name, wire)
        for node in nodes:
            node.name = node.output.name
        return Graph(nodes, inputs, outputs, name)

    def _kept(self, needed: set[Wire]) -> list[Node[Op]]:
        """Without the literals and unnamed parts of expressions that only served as attributes."""
        kept: list[Node[Op]] = []
        for node in reversed(self.builder.nodes):
            named = bool(node.inputs) and node.output in self._depths
            if named or not needed.isdisjoint(node.outputs):
                kept.append(node)
                needed.update(node.inputs)
        return kept[::-1]
