"""Cutting a patch out of its model, with as much around it as it takes to see the fault."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import networkx as nx
import numpy as np

from ...graph import Builder, Context, Graph, Node, Op, Patch, Region, Wire, apply
from ...graph.dtypes import Array, is_float
from ...graph.history import site_of
from ...graph.node import in_order
from ...graph.ops import Iff, Source
from ...graph.rewrite import Site
from ...graph.symbolic import is_runtime
from ..check import Witness
from ..step import Step
from ..timeline import Timeline
from .case import ReproCase, Values, all_values, gap_between, part_of

T = TypeVar("T")
Outputs = dict[str, Wire]

VISIBLE = 1e-5
"""A gap that no single rounding explains."""


def cut_out(timeline: Timeline, step: Step, witness: Witness) -> ReproCase:
    """It works on a copy of the graph, as it was before the patch that the witness names."""
    if case := _cut_inside(timeline, step, witness):
        return case
    shunted = ([wire.name for wire in each.shunts] for each in step.deltas)
    place = next((k for k, names in enumerate(shunted) if witness.wire in names), 0)
    view = timeline.view_at(step.index - 1)
    view.redo(step.deltas[:place])
    site = site_of(view, step.deltas[place])
    if site.patch.regions and not (site.outputs or site.patch.outputs or site.patch.inputs):
        site = Site(site.graph, _overwriting(site.graph, site.patch.regions, witness))
    return _Cut(site, witness).case()


def _cut_inside(timeline: Timeline, step: Step, witness: Witness) -> ReproCase | None:
    """A step in a body is cut out of that body, on the first run that shows the fault."""
    if step.index not in timeline.inner_steps or not step.deltas:
        return None
    body, inner = timeline.inner_steps[step.index]
    before, after = (body.graph_at(position)[0] for position in (inner.index - 1, inner.index))
    level = step.deltas[0].levels[-1]
    found: list[Witness] = []

    def watch(graph: Graph, values: Sequence[Array], context: Context) -> None:
        if not found and graph is level.host.op.bodies[level.name]:
            inputs = {wire.name: value for wire, value in zip(graph.inputs, values, strict=True)}
            if ReproCase(before, after, inputs, witness.sizes, context.seed).gap > VISIBLE:
                wire = next((each.name for each in inner.deltas[0].shunts), "")
                found.append(replace(witness, inputs=inputs, seed=context.seed, wire=wire))

    context = Context(witness.sizes, witness.seed, on_body=watch)
    all_values(timeline.graph_at(step.index - 1)[0], witness.inputs, context)
    if not found:
        return None
    case = cut_out(body, inner, found[0])
    case.before.header = case.after.header = timeline.graph.header
    return case


def _overwriting(graph: Graph, regions: Mapping[Wire, Region | None], witness: Witness) -> Patch:
    """A wrong region changes no node, so act on its claim: overwrite what it says is not needed."""
    values = all_values(graph, witness.inputs, Context(witness.sizes, witness.seed))
    patch = Patch("outside_region")
    for wire, region in regions.items():
        if region is not None and wire in values:
            value = values[wire]
            mask = patch.const(region.mask(value.shape, witness.sizes, witness.inputs))
            junk = patch.const(np.array(100).astype(value.dtype))
            patch.shunt(wire, patch.add(Iff(), mask, wire, junk))
    return patch


class _Cut:
    def __init__(self, site: Site, witness: Witness) -> None:
        self.graph, self.witness, rewrite = site.graph, witness, site.rewrite
        self.inside = {rewrite.originals[node.output].node for node in rewrite.nodes}
        self.old = self._values()
        self.delta = apply(site.graph, site.patch)
        self.new = self._values()

    def _values(self) -> Values:
        context = Context(self.witness.sizes, self.witness.seed)
        return all_values(self.graph, self.witness.inputs, context)

    def _earlier(self, look: Callable[[], T]) -> T:
        self.graph.undo(self.delta)
        try:
            return look()
        finally:
            self.graph.redo(self.delta)

    def case(self) -> ReproCase:
        delta = self.delta
        below = self._below()
        old_outputs, new_outputs = self._outputs(below)
        inside = {*self.inside, *delta.removed, *delta.added, *below}
        if delta.outputs:
            inside.update(wire.node for wire in (*old_outputs.values(), *new_outputs.values()))
        old_edge = self._earlier(lambda: _edge(old_outputs.values(), inside))
        new_edge = _edge(new_outputs.values(), inside)
        changed = (
            set(delta.inputs.before) ^ set(delta.inputs.after) if delta.inputs else set[Wire]()
        )
        edge = [*old_edge, *new_edge, *sorted(changed, key=lambda wire: wire.node.id)]

        def side(outputs: Outputs) -> Graph:
            feeds = {wire: wire.name for wire in edge if wire.node in self.graph}
            ops = {name: self._stand_in(wire) for wire, name in feeds.items()}
            return part_of(self.graph, outputs, feeds, ops)

        before, after = self._earlier(lambda: side(old_outputs)), side(new_outputs)
        fed = {wire.name for wire in (*before.inputs, *after.inputs)}
        values = self.new | self.old
        inputs: dict[str, Array] = {
            wire.name: values[wire] for wire in edge if wire.name in fed and wire in values
        }
        inputs |= {name: value for name, value in self.witness.inputs.items() if name in fed}
        return ReproCase(before, after, inputs, self.witness.sizes, self.witness.seed)

    def _stand_in(self, wire: Wire) -> Op:
        fact = wire.fact
        if isinstance(wire.node.op, Source) and fact.contents is None:
            return wire.node.op
        if fact.contents is None or (fact.value is None and any(map(is_runtime, fact.dims()))):
            return Source(fact if fact.known_shape is None else fact.reshaped(fact.shape))
        return Builder().literal(fact).node.op

    def _below(self) -> list[Node[Op]]:
        """The surviving nodes that the patch feeds, producers first."""
        layers = nx.bfs_layers(self.graph.to_networkx(), list(self.delta.rewired))
        return sorted((node for layer in layers for node in layer), key=in_order)

    def _outputs(self, below: list[Node[Op]]) -> tuple[Outputs, Outputs]:
        """The first place where the difference is plain: a -0.0 may show only after a division."""
        if (change := self.delta.outputs) and list(change.before) != list(change.after):
            if change.before.keys() == change.after.keys():
                return change.before, change.after
            return _only(change.before, change.after), _only(change.after, change.before)
        pairs = [*self.delta.shunts.items()]
        if change:
            pairs += zip(change.before.values(), change.after.values(), strict=True)
        pairs = [pair for pair in pairs if pair[0] in self.old] or pairs
        pairs.sort(key=lambda pair: -self._gap(*pair))
        pairs += [(wire, wire) for node in below for wire in node.outputs]
        if not pairs:
            return dict(self.graph.outputs), dict(self.graph.outputs)
        pairs.sort(key=lambda pair: pair[0].name != self.witness.wire)
        old, new = next((pair for pair in pairs if self._visible(*pair)), pairs[0])
        # Another runtime draws other numbers, so merged draws show only beside the survivor.
        merged = [wire for wire in self.delta.shunts.values() if wire in self.old]
        draws = {w.name: w for w in merged if w.node.is_operation and not w.node.op.pure}
        name = old.name if old.node.is_operation else f"{old.name}_out"
        return {name: old} | draws, {name: new} | draws

    def _gap(self, old: Wire, new: Wire) -> float:
        return gap_between(self.old[old], self.new.get(new)) if old in self.old else 0.0

    def _visible(self, old: Wire, new: Wire) -> bool:
        dtype = old.fact.known_dtype
        coarse = dtype is not None and is_float(dtype) and dtype.itemsize < 4
        return self._gap(old, new) > VISIBLE * (1000 if coarse else 1)


def _only(outputs: Mapping[str, Wire], others: Mapping[str, Wire]) -> Outputs:
    """The outputs that the other side lacks, with a shared one if either side would have none."""
    shared = [name for name in outputs if name in others]
    extra = sorted(shared)[:1] if len(shared) in (len(outputs), len(others)) else []
    return {name: wire for name, wire in outputs.items() if name not in others or name in extra}


def _edge(outputs: Iterable[Wire], inside: set[Node[Op]]) -> list[Wire]:
    """The wires through which the nodes inside get what they need for these outputs."""
    edge: dict[Wire, None] = {}
    pending, seen = list(outputs), set[Node[Op]]()
    while pending:
        wire = pending.pop()
        if wire.node not in inside or isinstance(wire.node.op, Source):
            edge[wire] = None
        elif wire.node not in seen:
            seen.add(wire.node)
            pending += reversed(wire.node.inputs)
    return list(edge)
