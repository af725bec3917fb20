"""A conversion as groups of nodes, any of which can be applied without the others.

A group is one node of the second model with the edges around it, or the few nodes that stand for
one float op. Its patch reads exact wires and gives exact wires, so every graph on the way is well
typed. Where a neighbour has been applied already, the patch reads that one's narrow wire instead,
and the cast between the two dies with its last reader.

    exact        a = Exp(x); y = Neg(a)
    with Exp     h = Cast(x); p = Exp(h); a = Cast(p); y = Neg(a)
    with both    h = Cast(x); p = Exp(h); q = Neg(p); y = Cast(q)

A quantizer between two groups belongs to both, as it does for a tool that excludes one of them.
"""

from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...graph import Context, Fact, Graph, Node, Op, Patch, Wire, apply
from ...graph.builder import Builder
from ...graph.dtypes import DType, short_name
from ...graph.evaluator import schedule
from ...graph.numbering import operation_of
from ...graph.ops import Cast, Source
from ...graph.traits import Trait
from ..wording import listed
from .exact import ExactModel
from .narrowing import casts, dequantizes, holds_floats, may_hold_levels, quantizes


@dataclass(frozen=True, eq=False)
class Group:
    nodes: tuple[Node[Op], ...]  # of the exact model, producers first
    narrow: tuple[Node[Op], ...]  # of the second model, without the edges
    results: Mapping[Wire, Wire]  # the second model's wire for each exact wire that others read

    @property
    def names(self) -> list[str]:
        """Once the first model has been turned into the exact one, they are its names."""
        return [node.name for node in self.nodes]


@dataclass(frozen=True)
class GroupFunction:
    """A group alone: `nodes` compute `results` from `inputs`, all in precise types.

    Give the inputs the values of `taps`, and compare the results with the values of `exact`.
    """

    taps: tuple[Wire, ...]  # of the exact model
    inputs: tuple[Wire, ...]
    nodes: tuple[Node[Op], ...]  # narrow ones with their edges and constants, producers first
    results: tuple[Wire, ...]
    exact: tuple[Wire, ...]  # of the exact model
    originals: Mapping[Wire, Wire]  # the second model's wire, for each that is a copy of one


class Conversion:
    """The `groups` lead from the model `exact` to the second model, `narrow`.

    The groups come producers first. No graph here is ever changed, and all share their weights.
    """

    def __init__(self, model: ExactModel) -> None:
        self.model, self.exact, self.narrow = model, model.graph, model.narrow
        self.owners: dict[Wire, Group | None] = dict.fromkeys(self.narrow.inputs)
        self.tips: dict[Wire, Wire] = {}  # for a group's wire, the last of the edges that it owns
        self.groups: list[Group] = []
        self._nodes = [node for node in self.narrow.nodes if self._made(node)]
        taken: set[Node[Op]] = set()
        for place, node in enumerate(self._nodes):
            if node in taken:
                continue
            narrow = self._clamping(node) or self._is_narrow(node)
            members = self._members(place, taken) if narrow else [node]
            taken.update(members)
            wires = (w for member in members for w in member.outputs if w in model.reals)
            real = {model.reals[wire]: wire for wire in wires}
            group = self._group(members, real) if narrow else None
            self.owners.update(dict.fromkeys(real.values(), group))

    def _members(self, place: int, taken: Container[Node[Op]]) -> list[Node[Op]]:
        """No cast can stand on a sequence, so its group goes on to the last node that reads it."""
        members: dict[Node[Op], None] = {}
        last = self._nodes[place].rank
        for node in (self._nodes[k] for k in range(place, len(self._nodes))):
            if node.rank > last:
                break
            if node not in taken:
                members.update(dict.fromkeys([node, *self._clamping(node)]))
                untyped = (wire for wire in node.outputs if wire.fact.known_dtype is None)
                last = max([last, *(reader.rank for wire in untyped for reader in wire.readers)])
        return [*members]

    def _group(self, members: Sequence[Node[Op]], real: Mapping[Wire, Wire]) -> Group:
        made = dict.fromkeys(each for member in members for each in self._made(member))
        results = {
            exact: wire
            for exact, wire in real.items()
            if self.exact.is_output(exact) or any(each not in made for each in exact.readers)
        }
        self.groups.append(Group((*made,), (*members,), results))
        self.tips.update((wire, self._tip(wire)) for wire in results.values())
        return self.groups[-1]

    def function(self, group: Group) -> GroupFunction:
        builder, inputs = Builder(), dict[Wire, Wire]()

        def tap(wire: Wire) -> Wire:
            if wire not in inputs:
                inputs[wire] = builder.source(wire.name, wire.fact)
            return inputs[wire]

        side = _NarrowSide(self, builder, tap, {}, group)
        results = tuple(map(side.result, group.results.values()))
        nodes = tuple(schedule(results, set(inputs.values())))
        originals = {copy: wire for wire, copy in side.copies.items()}
        return GroupFunction(
            (*inputs,), (*inputs.values(),), nodes, results, (*group.results,), originals
        )

    def graph_with(self, groups: Iterable[Group]) -> tuple[Graph, dict[Wire, Wire]]:
        """A copy of the exact model with these groups applied, and its wire for each exact wire.

        It has the exact model's inputs and outputs. A wire that only applied groups read is no
        longer in the graph, but its node can still be run.
        """
        wires: dict[Wire, Wire] = {}
        converter = Converter(self, self.exact.copy(wires), wires)
        for group in filter(set(groups).__contains__, self.groups):
            apply(converter.graph, converter.patch(group))
        return converter.graph, converter.wires

    def _made(self, node: Node[Op]) -> list[Node[Op]]:
        return [each for each in self.model.made.get(node, ()) if each in self.exact]

    def _clamping(self, node: Node[Op]) -> list[Node[Op]]:
        """The quantizer below it, if that stands for a Relu or a Clip."""
        reader = self.narrow.sole_consumer(node.output) if len(node.outputs) == 1 else None
        return [reader] if reader and quantizes(reader) and self._made(reader) else []

    def _is_narrow(self, node: Node[Op]) -> bool:
        model = self.model
        if node in model.narrowed or any(map(model.is_narrow, (*node.inputs, *node.outputs))):
            return True
        chains = [list(self._edges_above(wire)) for wire in node.inputs]
        origins = [c[-1].inputs[0] if c else w for w, c in zip(node.inputs, chains, strict=True)]
        if any(self.tips.get(o, o) is not w for w, o in zip(node.inputs, origins, strict=True)):
            return True  # it reads through edges that no group above owns
        below = [each for wire in node.outputs for each in self._edges_below(wire)]
        if any(self.narrow.is_output(each.output) for each in below):
            return True
        # In a float op between quantizers, only the rounding all around tells that it is one.
        floats = zip(node.inputs, chains, strict=True)
        rounded = [
            any(map(_rounds, c)) for w, c in floats if holds_floats(w) and w.fact.value is None
        ]
        readers = [each for wire in node.outputs for each in wire.readers]
        written = all(map(_rounds, readers)) or Trait.CONTRACTS in node.traits
        return bool(rounded) and all(rounded) and written

    def _edges_above(self, wire: Wire) -> Iterator[Node[Op]]:
        while wire.node in self.model.edges:
            yield wire.node
            wire = wire.node.inputs[0]

    def _edges_below(self, wire: Wire) -> Iterator[Node[Op]]:
        for node in wire.readers:
            if node in self.model.edges:
                yield node
                yield from self._edges_below(node.output)

    def _tip(self, wire: Wire) -> Wire:
        """Down the edges that all its readers share, and on to a precise type if one does."""

        def is_edge(node: Node[Op] | None) -> bool:
            return node is not None and node in self.model.edges and len(node.outputs) == 1

        while is_edge(reader := self.narrow.sole_consumer(wire)) and reader:
            wire = reader.output
        if self.model.is_narrow(wire):
            wide = (n.output for n in wire.consumers if is_edge(n))
            return next((each for each in wide if not self.model.is_narrow(each)), wire)
        return wire


def _rounds(edge: Node[Op]) -> bool:
    if casts(edge):
        return edge.output.fact.dtype.itemsize < edge.inputs[0].fact.dtype.itemsize
    return (quantizes(edge) and len(edge.outputs) == 1) or dequantizes(edge)


class _NarrowSide:
    """Copies nodes of the second model, up to the wires that `copies` has or other groups give."""

    def __init__(
        self,
        conversion: Conversion,
        builder: Builder,
        tap: Callable[[Wire], Wire],
        copies: Mapping[Wire, Wire],
        group: Group | None,
    ) -> None:
        self._conversion, self._model = conversion, conversion.model
        self._builder, self._tap, self._earlier, self._group = builder, tap, copies, group
        self.copies: dict[Wire, Wire] = {}

    def result(self, wire: Wire) -> Wire:
        tip = self._conversion.tips[wire]
        found = self.wire(tip)
        if tip in self._model.codings:
            found = self._coded(tip, found, decode=True)
        dtype = self._model.reals[wire].fact.known_dtype
        if dtype is None or found.fact.known_dtype is None:
            return found
        return self._cast(found, dtype)

    def wire(self, wire: Wire) -> Wire:
        if found := self.copies.get(wire) or self._earlier.get(wire):
            return found
        owners, node = self._conversion.owners, wire.node
        if wire in owners and (owners[wire] is None or owners[wire] is not self._group):
            self.copies[wire] = self._narrowed(wire, self._tap(self._model.reals[wire]))
        else:
            copy = self._builder.add_like(node, node.op, [*map(self.wire, node.inputs)])
            self.copies.update(zip(node.outputs, copy.outputs, strict=True))
        return self.copies[wire]

    def _narrowed(self, wire: Wire, real: Wire) -> Wire:
        if coding := self._model.codings.get(wire):
            return self._coded(wire, self._cast(real, coding.scale.fact.dtype), decode=False)
        narrow = self._model.is_narrow(wire) and real.fact.known_dtype is not None
        return self._cast(real, wire.fact.dtype) if narrow else real

    def _cast(self, x: Wire, dtype: DType) -> Wire:
        name = f"{x.name}.{short_name(dtype)}"
        return x if x.fact.dtype == dtype else self._builder.add(Cast(dtype), x, name=name)

    def _coded(self, levels: Wire, x: Wire, *, decode: bool) -> Wire:
        op, scale, zero = self._model.codings[levels]
        op = op.quantizers(levels.fact.dtype, scale.fact.dtype)[decode]
        if zero is None:
            zero = Builder().const(np.zeros(Context().shape(scale.fact.shape)), levels.fact.dtype)
        return self._builder.add(
            op, x, self.wire(scale), self.wire(zero), name=f"{x.name}.{op.label}"
        )


class _Present(dict[Wire, Wire]):
    """The graph's wires for those of the second model, while they last. Constants go by content."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self._graph = graph
        self._literals: dict[Hashable, Wire] = {}
        self.note_literals(graph.nodes)

    def note_literals(self, nodes: Iterable[Node[Op]]) -> None:
        self._literals.update((operation_of(n), n.output) for n in nodes if n.is_literal)

    def get(self, wire: Wire, default: None = None) -> Wire | None:  # pyright: ignore[reportIncompatibleMethodOverride]
        literal = wire.node.is_literal
        found = self._literals.get(operation_of(wire.node)) if literal else super().get(wire)
        return found if found and found.node in self._graph else None


@dataclass(frozen=True)
class AppliedGroup:
    """The `detail` of a group's patch."""

    conversion: Conversion
    group: Group
    exact: Mapping[Wire, Wire]  # the exact model's wire, for each that the patch replaces


class Converter:
    """Makes the patches that apply groups to a graph which equals the exact model.

    `wires` gives the graph's wire for each exact one. Ask for the groups in their order, leave out
    any, and apply each patch before asking for the next.
    """

    def __init__(self, conversion: Conversion, graph: Graph, wires: Mapping[Wire, Wire]) -> None:
        self.conversion, self.graph, self.wires = conversion, graph, dict(wires)
        self._present = _Present(graph)

    def patch(self, group: Group) -> Patch:
        patch = Patch()
        side = _NarrowSide(self.conversion, patch, self.wires.__getitem__, self._present, group)
        for exact, wire in group.results.items():
            patch.shunt(self.wires[exact], side.result(wire))
        applied = AppliedGroup(self.conversion, group, {self.wires[x]: x for x in group.results})
        self.wires.update((exact, patch.shunts[self.wires[exact]]) for exact in group.results)
        self._present.update(side.copies)
        self._present.note_literals(patch.nodes)
        return patch.because(_explanation(group, patch), applied)

    def closing(self) -> Iterator[tuple[str, Patch]]:
        """After all groups: the patches that change the types of the outputs and the inputs."""
        graph, narrow, reals = self.graph, self.conversion.narrow, self.conversion.model.reals
        patch = Patch()
        side = _NarrowSide(self.conversion, patch, self.wires.__getitem__, self._present, None)
        outputs = {name: side.wire(wire) for name, wire in narrow.outputs.items()}
        if changed := [name for name, wire in outputs.items() if graph.outputs[name] is not wire]:
            patch.outputs, patch.forced = outputs, True
            self._present.update(side.copies)
            yield (
                "change-outputs",
                patch.because(_retyped("output", {n: outputs[n] for n in changed})),
            )
        patch = Patch()
        inputs: dict[Wire, Wire] = {}
        for wire in filter(self.conversion.model.is_narrow, narrow.inputs):
            old = self.wires[reals[wire]]
            source = Source(Fact(wire.fact.dtype, old.fact.known_shape), wire.default)
            inputs[old] = patch.add_like(wire.node, source, ()).output
            if cast := self._present.get(wire):
                patch.shunt(cast, inputs[old])
        if inputs:
            patch.inputs, patch.forced = [inputs.get(wire, wire) for wire in graph.inputs], True
            yield (
                "change-inputs",
                patch.because(_retyped("input", {w.name: w for w in inputs.values()})),
            )

    def image(self) -> dict[Wire, Wire]:
        """The graph's wire for each wire of the second model that it has."""
        reals, owners = self.conversion.model.reals, self.conversion.owners
        kept = {
            w: self.wires[reals[w]]
            for w, group in owners.items()
            if not group and reals[w] in self.wires
        }
        return kept | self._present


def _retyped(kind: str, wires: Mapping[str, Wire]) -> str:
    parts = [f"the {kind} {name} is rounded to {wire.fact}" for name, wire in wires.items()]
    return f"T{listed(parts)[1:]}."


def _explanation(group: Group, patch: Patch) -> str:
    named = [n.name if n.op.label in n.name else f"{n.op.label} {n.name}" for n in group.nodes]
    verb = "is" if len(named) == 1 else "are"
    return f"{listed(named)} {verb} converted to {types_of(patch.nodes, patch.taps)}."


def types_of(nodes: Sequence[Node[Op]], taps: Sequence[Wire] = ()) -> str:
    """The narrowest types among their wires, such as `u8 and i8`."""
    wires = [*taps, *(wire for node in nodes for wire in node.outputs)]
    dtypes = [w.fact.dtype for w in wires if may_hold_levels(w) or holds_floats(w)]
    least = min((dtype.itemsize for dtype in dtypes), default=0)
    return listed([*dict.fromkeys(short_name(t) for t in dtypes if t.itemsize == least)])
