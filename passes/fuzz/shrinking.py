"""The models that are one step simpler than a given one. The boldest steps come first.

For `y = Relu(Add(MatMul(x, w), b))` they are: each node alone; the graph up to each node, as it is
and with an Abs below; the graph from each wire on, which becomes an input or a constant; the graph
without each node; and the same graph with fixed sizes, or in float32. A node with a body also gives
way to that body, and is shrunk inside.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np

from ...graph import (
    Builder,
    Context,
    EvaluationError,
    Fact,
    FileOp,
    Graph,
    InputError,
    Node,
    Op,
    Patch,
    PatchError,
    Undetermined,
    Wire,
    apply,
    load,
)
from ...graph.bodies import BodyOp, inline_body, nodes_within
from ...graph.dtypes import BOOL, FLOAT32, Array, DType, is_float
from ...graph.errors import CONFLICTS
from ...graph.evaluator import evaluate, schedule
from ...graph.feeds import bind_inputs
from ...graph.formats import save
from ...graph.nesting import BodyPath, Closure, within
from ...graph.ops import Const, Source
from ...graph.symbolic import Symbol
from ..check import ordinary_sample
from ..check.values import is_array
from ..repro.case import ReproCase, all_values, part_of, rebuilt

_UNFIT = (InputError, PatchError, Undetermined, EvaluationError, *CONFLICTS)
_TO_FLOAT32: dict[DType, DType] = {np.dtype("f2"): FLOAT32, np.dtype("f8"): FLOAT32}


def smaller_models(model: bytes, inputs: Mapping[str, Array], folder: Path) -> Iterator[bytes]:
    """Valid files that run. `inputs` show the fault, and give the values of wires that are cut."""
    if (graph := graph_of(model, folder)) is None:
        return
    shrinker, path = _Shrinker(graph, inputs), folder / "smaller.onnx"
    for make in shrinker.steps():
        with suppress(*_UNFIT), np.errstate(all="ignore"):
            if _size(smaller := make()) >= _size(graph):
                continue
            save(smaller, path)
            written = load(path)
            sample = ordinary_sample(written)
            if sample and not (written.header.file and written.header.file.defects()):
                evaluate(written, sample.inputs)
                yield path.read_bytes()


def graph_of(model: bytes, folder: Path) -> Graph | None:
    (path := folder / "model.onnx").write_bytes(model)
    with suppress(InputError):
        return load(path)


def operations_in(graph: Graph) -> int:
    return sum(x.is_operation and not x.is_literal for x in nodes_within(graph.nodes))


def _size(graph: Graph) -> tuple[int, ...]:
    defaults = sum(wire.default is not None for wire in graph.inputs)
    unusual = sum(x.output.fact.known_dtype in _TO_FLOAT32 for x in graph.nodes)
    counts = operations_in(graph), len(graph.outputs), len(graph), defaults, len(graph.symbols)
    return *counts, unusual, not graph.inputs


class _Shrinker:
    def __init__(self, graph: Graph, inputs: Mapping[str, Array]) -> None:
        if not inputs and (sample := ordinary_sample(graph)):
            inputs = sample.inputs
        bound, self._sizes = bind_inputs(graph, inputs, partial=True)
        self._graph, self._inputs = graph, {wire.name: x for wire, x in bound.items()}
        with np.errstate(all="ignore"):
            self._values = all_values(graph, self._inputs, Context(self._sizes))
        self._unread = [x for x in graph.inputs if not (x.readers or graph.is_output(x))]
        self._nodes = [x for x in graph.nodes if x.is_operation and not x.is_literal]

    def steps(self) -> Iterator[Callable[[], Graph]]:
        graph, outputs = self._graph, list(self._graph.outputs.values())
        inner = [wire for node in self._nodes for wire in node.outputs if wire.readers]
        yield partial(_cut, graph, outputs, {})  # without what nothing reads
        for node in self._nodes:
            read = [x for x in node.inputs if x in inner]
            sizes = [x for x in read if x.fact.symbolic is not None]
            yield partial(self._part, node.outputs, [x for x in read if x not in sizes], sizes)
        for node in self._nodes:
            yield partial(self._part, [x for x in node.outputs if x.readers or x in outputs])
        for wire in inner:
            yield partial(self._read_once, wire)
        for wire in outputs if len(outputs) > 1 else ():
            yield partial(self._part, [each for each in outputs if each is not wire])
        for wire in reversed(inner):
            yield partial(self._part, outputs, [wire])
            yield partial(self._part, outputs, constants=[wire])
        for node in self._nodes:
            for name in node.op.bodies:
                for whole in (False, True):
                    yield partial(self._body, cast("Node[BodyOp]", node), name, whole)
        for place, old, new in _bypasses(graph, ()):
            yield partial(self._patched, place, old, new)
        for node in self._nodes:  # without it, but with what it read
            kept = [*dict.fromkeys([*outputs, *(x for x in node.inputs if x in inner)])]
            yield partial(self._part, kept, [x for x in node.outputs if x in inner])
        for wire in graph.inputs:
            if wire.default is not None:
                yield partial(self._part, outputs, constants=[wire])
        yield lambda: ReproCase(graph, graph, self._inputs, self._sizes, 0).graphs()[0]
        yield partial(rebuilt, graph, _in_float32)  # for which every runtime has kernels
        for wire in (x for node in self._nodes for x in node.inputs if x.node.is_literal):
            if is_float(wire.fact.dtype):  # with no input at all, a rewrite shows only as a fold
                source = Source(Fact(wire.fact.dtype, wire.fact.shape))
                yield partial(_cut, graph, outputs, {wire: source})

    def _part(
        self, outputs: Sequence[Wire], inputs: Sequence[Wire] = (), constants: Sequence[Wire] = ()
    ) -> Graph:
        ops: dict[Wire, Op] = {wire: Const(self._value(wire)) for wire in constants}
        ops |= {wire: self._source(wire) for wire in inputs}
        return _cut(self._graph, outputs, ops, self._unread)

    def _read_once(self, wire: Wire) -> Graph:
        """The graph up to the wire, and one plain reader, since many rewrites spare an output."""
        graph, builder = self._part([wire]), Builder()
        (last,) = graph.outputs.values()
        result = builder.unary("not" if wire.fact.known_dtype == BOOL else "abs", last)
        nodes = [*graph.nodes, *builder.nodes]
        return _cut(Graph(nodes, graph.inputs, {}, graph.name, graph.header), [result], {})

    def _value(self, wire: Wire) -> Array:
        if not is_array(value := self._values.get(wire, wire.default)):
            raise Undetermined(f"{wire.name} has no value")
        return value

    def _source(self, wire: Wire) -> Op:
        """What was computed from constants stays one. Of the sizes, only plain ones stay open."""
        value = self._value(wire)
        if wire.fact.value is not None:
            return Const(value)
        dims = zip(wire.fact.known_shape or value.shape, value.shape, strict=True)
        shape = [dim if isinstance(dim, Symbol) and not dim.runtime else n for dim, n in dims]
        return Source(Fact(value.dtype, shape))

    def _body(self, host: Node[BodyOp], name: str, whole: bool) -> Graph:
        """The body as a model, after whatever computes the wires that it captures.

        If it is to stay `whole`, what nothing reads becomes an output.
        """
        twins: dict[Wire, Wire] = {}
        graph, closure, builder = self._graph.copy(twins), Closure.of(host, name), Builder()
        own = [builder.source(wire.name, wire.fact) for wire in closure.own_inputs]
        body = closure.body.copy()
        if whole:
            idle = (x for node in body.nodes if node.inputs for x in node.outputs if not x.readers)
            outputs = {wire.name: wire for wire in idle} | dict(body.outputs)
            body = Graph(body.nodes, body.inputs, outputs)
        results = inline_body(builder, body, [*own, *map(twins.__getitem__, closure.captured)])
        nodes = [*graph.nodes, *builder.nodes]
        return _cut(Graph(nodes, [*graph.inputs, *own], {}, graph.name, graph.header), results, {})

    def _patched(self, place: BodyPath, old: Wire, new: Wire) -> Graph:
        twins: dict[Wire, Wire] = {}
        graph = self._graph.copy(twins)
        apply(graph, within(place, Patch().shunt(old, new)).copy(twins))
        return _cut(graph, list(graph.outputs.values()), {})


def _in_float32(node: Node[Op]) -> Op:
    def converted(array: Array) -> Array:
        return array.astype(_TO_FLOAT32.get(array.dtype, array.dtype))

    op = node.op
    if isinstance(op, Source) and op.default is None and op.fact.known_dtype in _TO_FLOAT32:
        return Source(Fact(FLOAT32, op.fact.shape))
    if isinstance(op, Const):
        return Const(converted(node.output.fact.constant()))
    return op.retyped(_TO_FLOAT32, converted) if isinstance(op, FileOp) else op


def _cut(
    graph: Graph, outputs: Sequence[Wire], ops: Mapping[Wire, Op], unread: Sequence[Wire] = ()
) -> Graph:
    """What computes the outputs, if each wire in `ops` is made by that op instead.

    Of the inputs that nothing reads, it keeps those in `unread`.
    """
    ops = {wire: wire.node.op for wire in graph.inputs} | dict(ops)
    read = {*outputs, *unread, *(wire for node in schedule(outputs, ops) for wire in node.inputs)}
    used = {wire: op for wire, op in ops.items() if wire in read}
    named = {(*graph.output_names(wire), wire.name)[0]: wire for wire in outputs}
    names = {wire: wire.name for wire in used}
    part = part_of(graph, named, names, {wire.name: op for wire, op in used.items()})
    part.name = graph.name
    return part


def _bypasses(graph: Graph, place: BodyPath) -> Iterator[tuple[BodyPath, Wire, Wire]]:
    """Each wire with those above it that could take its place, here and in every body."""
    for node in graph.nodes:
        above = dict.fromkeys([*node.inputs, *(graph.inputs if node.inputs else ())])
        for old in node.outputs:
            layout = old.fact.known_dtype, old.fact.known_shape
            fits = (x for x in above if (x.fact.known_dtype, x.fact.known_shape) == layout)
            yield from ((place, old, new) for new in fits)
        for name, body in node.op.bodies.items():
            yield from _bypasses(body, [*place, (cast("Node[BodyOp]", node), name)])
