"""The only way in which a graph changes."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from .builder import Builder
from .delta import InnerDelta
from .dtypes import Array
from .graph import Graph
from .node import Node, Wire
from .op import Context, Op
from .region import Region


class InnerPatch(NamedTuple):
    """What a patch was lifted from: a patch against a body, neither of which has been touched."""

    name: str
    body: Graph
    patch: Patch


class Patch(Builder):
    """New nodes, which tap wires of the graph, and shunts, which move consumers to other wires.

    Nodes that nothing needs afterwards go away by themselves.
    """

    def __init__(self, prefix: str = "") -> None:
        super().__init__(prefix)
        self.shunts: dict[Wire, Wire] = {}
        self.dropped: list[Node[Op]] = []
        self.spared: Container[Node[Op]] = ()  # nodes that stay even if nothing reads them
        self.regions: dict[Wire, Region | None] = {}
        self.derivations: dict[Wire, Wire] = {}  # each precomputed constant, and what it equals
        self.inputs: Sequence[Wire] | None = None  # a new interface, for a replayed difference
        self.outputs: Mapping[str, Wire] | None = None
        self.forced = False  # commit even if dtypes or shapes change, for the checker to judge
        self.lowers = False  # it is a file op's expansion, which only a run can check
        self.explanation = ""
        self.detail: object = None  # plain data for the picture of this mechanism
        self.inner: InnerPatch | None = None
        self.inner_delta: InnerDelta | None = None  # what it does to a body of the host it replaces

    @staticmethod
    def replace(node: Node[Op], op: Op, inputs: Sequence[Wire]) -> Patch:
        """One new node, which takes the place and the name of `node`."""
        patch = Patch()
        return patch.shunt_node(node, patch.add_node(op, inputs, node.name).outputs)

    @staticmethod
    def bypass(node: Node[Op], *wires: Wire) -> Patch:
        """The consumers of `node` read wires that already exist."""
        return Patch().shunt_node(node, wires)

    def shunt(self, old: Wire, new: Wire) -> Self:
        """Whatever read `old` before this patch reads `new`. A new wire inherits the old name."""
        self.shunts[old] = new
        return self

    def shunt_node(self, node: Node[Op], wires: Sequence[Wire]) -> Self:
        self.shunts.update(zip(node.outputs, wires, strict=True))
        return self

    def precompute(self, wire: Wire) -> Wire:
        """A constant for a wire that follows from constants alone, under the name of its node.

        The nodes that compute it never enter the graph, but `derivations` keeps them for proofs.
        """
        value, name = _computed(wire), wire.node.name
        constant = self.const(value, name=name.removeprefix(f"{self.prefix}."))
        self.derivations[constant] = wire
        return constant

    def drop(self, node: Node[Op]) -> Self:
        """Remove a node that was already unused."""
        self.dropped.append(node)
        return self

    def because(self, explanation: str, detail: object = None) -> Self:
        """One sentence, with this patch's own names and numbers."""
        self.explanation = explanation
        self.detail = detail
        return self

    def copy(self, twins: dict[Wire, Wire]) -> Patch:
        """The same patch, against a copy of its graph. `twins` maps the wires to that copy's."""

        def twin(wire: Wire) -> Wire:
            return twins.get(wire, wire)  # a stray wire is for the commit to refuse

        twins = {wire: wire for wire in self.taps} | twins
        copy = Patch(self.prefix).because(self.explanation, self.detail)
        copy.nodes = [node.twin(twins) for node in self.nodes]
        copy.shunts = {twin(old): twin(new) for old, new in self.shunts.items()}
        copy.dropped = [twin(node.output).node for node in self.dropped]
        copy.spared = {new.node for old, new in twins.items() if old.node in self.spared}
        copy.regions = {twin(wire): region for wire, region in self.regions.items()}
        copy.inputs = self.inputs and [twin(wire) for wire in self.inputs]
        copy.outputs = self.outputs and {name: twin(w) for name, w in self.outputs.items()}
        copy.forced, copy.lowers, copy.inner = self.forced, self.lowers, self.inner
        copy.inner_delta = self.inner_delta
        return copy

    @property
    def taps(self) -> list[Wire]:
        """The existing wires that the patch reads."""
        own = set(self.nodes)
        wires = [wire for node in self.nodes for wire in node.inputs] + list(self.shunts.values())
        return list(dict.fromkeys(wire for wire in wires if wire.node not in own))


def _computed(wire: Wire) -> Array:
    if wire.fact.value is not None:
        return wire.fact.value
    inputs = [_computed(each) for each in wire.node.inputs]
    with np.errstate(all="ignore"):
        return np.asarray(wire.node.op.run(inputs, Context())[wire.slot])
