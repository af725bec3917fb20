"""Lowering a graph to the ONNX ops of one opset, as patches that a timeline can check.

All the new nodes are made first, since any of them may call for a newer opset, and then all must
be made again. They tap the old wires, and share their constants and size arithmetic. The patch for
a node takes those of them that it needs and that no earlier patch has brought.
"""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from ....builder import Builder
from ....commit import apply
from ....control import ControlFlow, SequenceMap
from ....errors import FactError, InputError, Undetermined
from ....expansion import FileOp
from ....export import ExportPatch
from ....graph import Graph
from ....node import Node, Wire
from ....op import Op
from ....ops import EinSum
from ....patch import Patch
from ....symbolic import Symbol
from ..control import OnnxBodyOp, as_onnx
from ..functions import Function, FunctionCall
from ..op import OnnxOp
from .core_ops import WRITERS
from .emitter import NeedsOpset, Unwritable, first_opset
from .fusions import fuse, whole_ops
from .sizes import SizeEmitter, SizeSources
from .upgrade import fits_as_it_is, upgrade

_OLDEST_FOR_CORE_OPS = 7  # before it, ops did not broadcast as numpy does


class _Replacement(NamedTuple):
    node: Node[Op]
    rule: Callable[..., object]
    wires: Sequence[Wire]


class Lowering:
    """Raises InputError if ONNX cannot express a node, and NeedsOpset if these opsets cannot.

    `opsets` gains the domains that the nodes need. `sizes` give a body its sizes.
    """

    def __init__(self, graph: Graph, opsets: dict[str, int], sizes: Mapping[Symbol, Wire]) -> None:
        self._graph, self.opsets = graph, opsets
        self._out = SizeEmitter(opsets[""], SizeSources(graph.inputs, sizes))
        self._replacements: list[_Replacement] = []
        wholes, absorbed = whole_ops(graph)
        for node in graph.nodes:
            if not node.is_operation or node in absorbed:
                continue
            self._out.begin(node)
            try:
                if node in wholes:
                    found = fuse, fuse(self._out, wholes[node])
                else:
                    found = self._lower(node)
            except NeedsOpset as need:
                need.node = need.node or node
                raise
            except (FactError, OverflowError, Undetermined, Unwritable) as error:
                raise InputError(
                    f"the {node.op.label} node {node.name!r} cannot be written as ONNX: {error}"
                ) from None
            if found:
                self._replacements.append(_Replacement(node, *found))
        self._admit_copies()

    @staticmethod
    def to_oldest_opset(graph: Graph, opsets: Mapping[str, int]) -> "tuple[Lowering, str]":
        """The lowering to the first opset from this one on that will do, and who needs that."""
        opset, needy = opsets[""], ""
        while True:
            try:
                return Lowering(graph, {**opsets, "": opset}, {}), needy
            except NeedsOpset as need:
                opset, needy = need.opset, str(need.node or "an output")

    def patches(self) -> Iterator[ExportPatch]:
        """Each must be applied before the next is asked for."""
        by_rule: dict[object, list[_Replacement]] = {fuse: [], WRITERS[EinSum]: []}
        for each in self._replacements:
            by_rule.setdefault(each.rule, []).append(each)
        moved: dict[Wire, Wire] = {}
        for node, rule, wires in chain(*by_rule.values()):
            if node in self._graph:
                patch = self._patch(node, wires, moved)
                alone = rule in (fuse, upgrade, WRITERS[EinSum])
                yield ExportPatch(rule, patch, alone)
                moved.update(patch.shunts)

    def _patch(self, node: Node[Op], wires: Sequence[Wire], moved: Mapping[Wire, Wire]) -> Patch:
        def current(wire: Wire) -> Wire:
            while wire in moved:
                wire = moved[wire]
            return wire

        patch = Patch().shunt_node(node, [current(wire) for wire in wires])
        pending, missing = list(patch.shunts.values()), set[Node[Op]]()
        while pending:
            if (new := pending.pop().node) not in self._graph and new not in missing:
                missing.add(new)
                new.inputs = tuple(map(current, new.inputs))
                pending += new.inputs
        patch.nodes = sorted(missing, key=self._order.__getitem__)
        for old, wire in patch.shunts.items():
            if old.fact.contradicts(wire.fact):
                patch.forced = True  # a fault of the writer's, for the checker to report
            elif wire.node in missing and wire.node.is_operation:
                wire.fact, wire.node.name = old.fact, node.name
        labels = [each.op.label for each in patch.nodes if each.is_operation]
        outcome = f"is written as {', '.join(labels)}" if labels else "needs no op of its own"
        return patch.because(f"{node.op.label} {node.name} {outcome}.")

    @cached_property
    def _order(self) -> dict[Node[Op], int]:
        return {node: place for place, node in enumerate(self._out.nodes)}

    def _lower(self, node: Node[Op]) -> tuple[Callable[..., object], Sequence[Wire]] | None:
        """The rule that applies and the wires that it gives, or None if the node can stay."""
        op, out = node.op, self._out
        if writer := WRITERS.get(type(op)):
            out.require(_OLDEST_FOR_CORE_OPS)
            return writer, [writer(out, op, *node.inputs)]
        if isinstance(op, FunctionCall):
            self.opsets.setdefault(op.domain, op.opset)
            return None if self._admits(op.function) else (self._inline, self._inline(node))
        if isinstance(op, ControlFlow) and not isinstance(op, OnnxOp):
            out.require(17 if isinstance(op, SequenceMap) else 11)
            op = as_onnx(op, out.opset)
        if not isinstance(op, OnnxOp):
            return self._inline, self._inline(node)
        opset = self.opsets.setdefault(op.domain, op.opset)
        if fits_as_it_is(op, opset, node.input_facts, [wire.fact for wire in node.outputs]):
            wires = self._relabel(node, dataclasses.replace(op, opset=opset))
            return (self._relabel, wires) if wires else None
        if op.domain:
            raise Unwritable(f"its domain is at version {op.opset} here and {opset} elsewhere")
        out.require(op.version)
        try:
            if op.bodies:
                raise Unwritable(f"it has no counterpart in opset {out.opset}")
            dtypes = [wire.fact.known_dtype for wire in node.outputs]
            return upgrade, upgrade(out, op, node.inputs, dtypes)
        except Unwritable:
            if op.expansion is None:
                raise
            return self._inline, self._inline(node)

    def _relabel(self, node: Node[Op], op: OnnxOp) -> Sequence[Wire] | None:
        """An op means the same in the model's opset, once its bodies are lowered too."""
        inputs = node.inputs
        if isinstance(op, OnnxBodyOp):
            sizes = {each: self._out.vector([each]) for each in op.symbols}
            bodies = {name: self._lower_body(body, sizes) for name, body in op.bodies.items()}
            op = op.with_bodies(bodies, op.captures + len(sizes))
            inputs += tuple(sizes.values())
        if op == node.op:
            return None
        return self._out.add_node(op, inputs, facts=[wire.fact for wire in node.outputs]).outputs

    def _lower_body(self, body: Graph, sizes: Mapping[Symbol, Wire]) -> Graph:
        copy, sources = body.copy(), Builder()
        captured = {each: sources.source(each.name, wire.fact) for each, wire in sizes.items()}
        inputs = [*copy.inputs, *captured.values()]
        nodes = [*sources.nodes, *copy.nodes]
        body = Graph(nodes, inputs, copy.outputs, copy.name, copy.header)
        for each in Lowering(body, self.opsets, captured).patches():
            apply(body, each.patch)
        return body

    def _inline(self, node: Node[Op]) -> Sequence[Wire]:
        """An op that the file cannot hold is written as the ops that it stands for."""
        if not isinstance(node.op, FileOp):
            raise Unwritable("it is neither a core op nor a file op")
        scratch = Builder(node.name)
        results = node.op.wire(scratch, node.inputs)
        lowered: dict[Wire, Wire] = {}
        for inner in scratch.nodes:
            inner.inputs = tuple(lowered.get(wire, wire) for wire in inner.inputs)
            if found := inner.is_operation and self._lower(inner):
                for old, new in zip(inner.outputs, found[1], strict=True):
                    lowered[old] = new
                    if new.node is self._out.nodes[-1] and new.node.is_operation:
                        new.fact = old.fact
            else:
                self._out.nodes.append(inner)
        return [lowered.get(wire, wire) for wire in results]

    def _admits(self, function: Function) -> bool:
        """A function is only valid in a model of its own opsets."""
        needed = [entry for each in function.with_callees for entry in each.opsets.items()]
        if any(self.opsets.get(domain, version) != version for domain, version in needed):
            return False
        self.opsets.update(needed)
        return True

    def _admit_copies(self) -> None:
        """An output that no node of its own gives is written as an Identity."""
        for name, wire in self._graph.outputs.items():
            copied = wire.name != name or len(self._graph.output_names(wire)) > 1
            if copied and wire.fact.items is not None:
                self._out.require(14)
            elif copied or not wire.node.is_operation:
                dtypes = (wire.fact.known_dtype,)
                self._out.require(first_opset("Identity", self._out.opset, dtypes, (), ()) or 0)
