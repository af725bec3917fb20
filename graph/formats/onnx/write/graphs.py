"""Writing the nodes of a graph: the model's, or a body's."""

from collections.abc import Iterable, Mapping, Sequence

import onnx

from ....builder import Builder
from ....errors import FactError, InputError, Undetermined
from ....expansion import FileOp
from ....graph import Graph
from ....node import Node, Wire
from ....op import Op
from ....ops import Const, Source
from ....symbolic import Symbol
from ..bodies import ControlOp
from ..functions import Call, Function
from ..idioms import with_whole_ops
from ..op import OnnxOp
from ..protos import type_of
from .core_ops import WRITERS, Site
from .declarations import declare_input, declare_output, dim_name
from .emitter import Draft, Emitter, Unwritable, Value, first_opset
from .sizes import Reading, SizeWriter, readings
from .upgrade import fits_as_it_is, upgraded


def write_main_graph(draft: Draft, graph: Graph) -> None:
    proto = draft.model.graph
    inputs = {wire: Value(wire.name, wire.fact.known_dtype) for wire in graph.inputs}
    for wire in graph.inputs:
        draft.value_names.take(wire.name, None)
        declare_input(proto.input.add(), graph, wire)
    writer = _GraphWriter(draft, proto, inputs, readings(inputs))
    for wire in graph.inputs:
        if isinstance(source := wire.node.op, Source) and source.default is not None:
            writer.out.initializer(wire.name, source.default)
    names = {
        name: name if wire in inputs and wire.name == name else draft.value_names.take(name, None)
        for name, wire in graph.outputs.items()
    }
    if clash := [name for name in names if names[name] != name]:
        raise InputError(f"{clash[0]!r} is the name of an input and of a different output")
    writer.write(graph, names)


class _GraphWriter:
    def __init__(
        self,
        draft: Draft,
        proto: onnx.GraphProto,
        inputs: Mapping[Wire, Value],
        axes: Mapping[Symbol, Reading],
    ) -> None:
        self.out = Emitter(draft, proto)
        self._draft = draft
        self._sizes = SizeWriter(self.out, axes)
        self._values = dict(inputs)
        self._wire_names: dict[Wire, str] = {}
        self._node_names: dict[Node[Op], str] = {}

    def write(self, graph: Graph, output_names: Mapping[str, str], *, body: bool = False) -> None:
        """`output_names` gives the name in the file, already taken, of each output."""
        nodes = [node for node in graph.nodes if not isinstance(node.op, Source)]
        for name, wire in graph.outputs.items():
            computed = wire.node.is_operation or not body  # a body must compute its outputs
            if wire not in self._values and computed and _stream_name(wire) in ("", name):
                self._wire_names.setdefault(wire, output_names[name])
        self.out.graph.name = graph.name or "graph"
        self._write_nodes(with_whole_ops(graph, nodes, self.out.opset))
        for name, wire in graph.outputs.items():
            if self._values[wire].name != output_names[name]:
                node_name = self._draft.node_names.take(f"{name}.identity", None)
                self._copy(wire, self._values[wire], output_names[name], node_name)
            declare_output(self.out.graph.output.add(), graph, name)
            self.out.graph.output[-1].name = output_names[name]

    def _write_nodes(self, nodes: Sequence[Node[Op]]) -> None:
        """The graph's own names are taken first, so that no made-up name displaces them."""
        for node in nodes:
            if node.is_operation:
                self._node_names[node] = self._draft.node_names.take(node.name, None)
            for wire in node.outputs:
                if wire not in self._wire_names:
                    name = _stream_name(wire) or wire.name
                    self._wire_names[wire] = self._draft.value_names.take(name, None)
        for node in nodes:
            try:
                self._write_node(node)
            except (FactError, OverflowError, Undetermined, Unwritable) as error:
                raise InputError(
                    f"the {node.op.label} node {node.name!r} cannot be written as ONNX: {error}"
                ) from None

    def _write_node(self, node: Node[Op]) -> None:
        op, out = node.op, self.out
        out.subject = node.name
        if isinstance(op, Const):
            self._values[node.output] = out.initializer(self._wire_names[node.output], op.value)
            return
        inputs = [self._values[wire] for wire in node.inputs]
        start = len(out.graph.node)
        if type(op) in WRITERS:
            results = [WRITERS[type(op)](Site(out, self._sizes, node.input_facts), op, *inputs)]
        elif not isinstance(op, OnnxOp):
            results = self._inline(node)
        elif self._admit(node, op):
            self._write_as_it_is(node, op, inputs)
            return
        else:
            results = self._convert(node, op, inputs)
        self._name_results(node, results, start)

    def _admit(self, node: Node[Op], op: OnnxOp) -> bool:
        """Whether the node can be written as it is. If so, the model gains what it needs."""
        opset = self._draft.opsets.setdefault(op.domain, op.opset)
        if isinstance(op, Call):
            return self._add_functions(op.function)
        if fits_as_it_is(op, opset, node.input_facts, [wire.fact for wire in node.outputs]):
            return True
        if op.domain:
            raise Unwritable(f"its domain is at version {op.opset} here and {opset} elsewhere")
        self.out.require(op.version)
        return False

    def _add_functions(self, function: Function) -> bool:
        """A function is only valid in a model of its own opsets."""
        needed = list(_with_callees([function]))
        opsets = self._draft.opsets
        if any(opsets.get(d, v) != v for each in needed for d, v in each.opsets.items()):
            return False
        for each in needed:
            opsets.update(each.opsets)
            if each.key not in self._draft.functions:
                self._draft.functions.add(each.key)
                self._draft.model.functions.append(each.proto)
        return True

    def _write_as_it_is(self, node: Node[Op], op: OnnxOp, inputs: Sequence[Value]) -> None:
        outputs = [Value(self._wire_names[wire], wire.fact.known_dtype) for wire in node.outputs]
        own, captured = (
            op.split(inputs) if isinstance(op, ControlOp) else (op.arguments(inputs), [])
        )
        proto = self.out.node(op, own, outputs, self._node_names[node])
        self._values.update(zip(node.outputs, outputs, strict=True))
        if isinstance(op, ControlOp):
            for name, body in op.bodies.items():
                attribute = proto.attribute.add(name=name, type=onnx.AttributeProto.GRAPH)
                self._write_body(attribute.g, body, captured)
        elif isinstance(op, Call):
            if op.function.proto.overload:
                proto.overload = op.function.proto.overload
        elif op.signature is None:  # nothing else can tell a reader what it gives
            for wire, value in zip(node.outputs, outputs, strict=True):
                if wire.fact.known_dtype is not None:
                    self.out.graph.value_info.add(
                        name=value.name, type=type_of(wire.fact, dim_name)
                    )

    def _write_body(self, proto: onnx.GraphProto, body: Graph, captured: Sequence[Value]) -> None:
        take = self._draft.value_names.take
        formal = body.inputs[: len(body.inputs) - len(captured)]
        values = [Value(take(wire.name, None), wire.fact.known_dtype) for wire in formal]
        for wire, value in zip(formal, values, strict=True):
            declare_input(proto.input.add(), body, wire)
            proto.input[-1].name = value.name
        inputs = dict(zip(body.inputs, [*values, *captured], strict=True))
        writer = _GraphWriter(self._draft, proto, inputs, self._sizes.axes)
        writer.write(body, {name: take(name, None) for name in body.outputs}, body=True)

    def _convert(self, node: Node[Op], op: OnnxOp, inputs: Sequence[Value]) -> Sequence[Value]:
        if isinstance(op, Call):
            return self._inline(node)
        try:
            if isinstance(op, ControlOp):
                raise Unwritable(f"it has no counterpart in opset {self.out.opset}")
            dtypes = [wire.fact.known_dtype for wire in node.outputs]
            return upgraded(self.out, op, inputs, node.input_facts, dtypes)
        except Unwritable:
            if op.expansion is None:
                raise
            return self._inline(node)

    def _inline(self, node: Node[Op]) -> Sequence[Value]:
        if not isinstance(node.op, FileOp):
            raise Unwritable("it is neither a core op nor a file op")
        builder = Builder(node.name)
        wires = node.op.wire(builder, node.inputs)
        self._write_nodes(builder.nodes)
        return [self._values[wire] for wire in wires]

    def _name_results(self, node: Node[Op], results: Sequence[Value], start: int) -> None:
        """The last node written takes the names, if it gives the results: nothing reads it yet."""
        written = self.out.graph.node
        last = written[-1] if len(written) > start else None
        if last and last.output == [value.name for value in results]:
            last.name = self._node_names[node]
            for slot, (wire, value) in enumerate(zip(node.outputs, results, strict=True)):
                last.output[slot] = value.name = self._wire_names[wire]
                value.dtype = wire.fact.known_dtype
                self._values[wire] = value
            return
        for wire, value in zip(node.outputs, results, strict=True):
            name = self._node_names[node]
            name = self._draft.node_names.take(name, None) if wire.slot else name
            self._values[wire] = self._copy(wire, value, self._wire_names[wire], name)

    def _copy(self, wire: Wire, value: Value, name: str, node_name: str) -> Value:
        if wire.fact.items is not None:
            self.out.require(14)
        dtype = wire.fact.known_dtype
        self.out.require(first_opset("Identity", self.out.opset, (dtype,), (), ()) or 0)
        copy = Value(name, dtype)
        self.out.node(OnnxOp("Identity", {}, self.out.opset), [value], [copy], node_name)
        return copy


def _stream_name(wire: Wire) -> str:
    """The name under which a random node will make the same draws when it is read again."""
    op = wire.node.op
    return op.stream if isinstance(op, OnnxOp) and wire.slot == 0 else ""


def _with_callees(functions: Iterable[Function]) -> Iterable[Function]:
    found = dict.fromkeys(functions)
    pending = list(found)
    while pending:
        callees = [each for each in pending.pop().callees.values() if each not in found]
        found.update(dict.fromkeys(callees))
        pending += callees
    return found
