"""Reading a list of nodes: those of a model, of a body, or of a function."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, cast

import onnx

from ...builder import Builder
from ...dtypes import Array
from ...errors import CONFLICTS, FactError, InputError, Undetermined
from ...facts import Fact
from ...graph import Graph
from ...names import Names
from ...node import Wire
from ...op import infer_outputs
from . import schemas
from .control import control_class
from .header import OnnxHeader
from .op import MalformedOp, OnnxOp
from .protos import attribute_value, check_text, fixed_part
from .schema_op import check_form, check_kinds, without_trailing_blanks
from .tensors import TensorReader

MAX_NESTING = 24
"""How deep bodies may lie within bodies, and calls within functions."""


@dataclasses.dataclass(frozen=True)
class Environment:
    """What a list of nodes may refer to, besides wires."""

    opsets: Mapping[str, int]
    tensors: TensorReader
    functions: Mapping[tuple[str, str, str], Callable[[OnnxOp, str], OnnxOp]]  # make calls
    arguments: Mapping[str, Any]  # in a function, the attributes of its call
    left_out: frozenset[str] = frozenset()  # in a function, the inputs that its call omits
    stream: str = ""  # in a function, the stream of its call
    lenient: bool = False  # about facts that conflict
    admits_malformed: bool = False
    depth: int = 0


def opsets_of(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    opsets = {domain_of(entry.domain): entry.version for entry in imports}
    for domain, version in opsets.items():
        check_text(domain)
        if not 0 < version < 2**31:
            raise InputError(f"the opset version of the domain {domain!r} is {version}")
    return opsets


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else name


class Scope:
    """The wires that names stand for, and the builder that new nodes go to."""

    def __init__(
        self, environment: Environment, builder: Builder, wires: Mapping[str, Wire]
    ) -> None:
        self.environment = environment
        self.builder = builder
        self.wires = dict(wires)

    def wire(self, name: str, reader: str) -> Wire:
        if name not in self.wires:
            raise InputError(f"{reader} reads {name!r}, which nothing produces")
        return self.wires[name]

    def read_nodes(self, protos: Sequence[onnx.NodeProto]) -> None:
        nodes = file_nodes(protos, self.environment.left_out)
        wire_names: Names[None] = Names()
        for name in (*self.wires, *(name for node in nodes for name in node.outputs)):
            wire_names.take(name, None)
        prefix = self.builder.prefix and f"{self.builder.prefix}."
        for node in producers_first(nodes):
            for name, wire in zip(node.outputs, self._read_node(node), strict=False):
                if name in self.wires:
                    raise InputError(f"{node} produces {name!r}, which is an input or a weight")
                wire.name = prefix + name if name else wire_names.take(wire.name, None)
                if name:
                    self.wires[name] = wire

    def sharpen(self, op: OnnxOp, outputs: Sequence[str], facts: Sequence[Fact]) -> Sequence[Fact]:
        """What the file adds to the facts that were inferred."""
        return facts

    def _read_node(self, node: FileNode) -> Sequence[Wire]:
        inputs = [self.wire(name, str(node)) for name in node.reads]
        try:
            op = self._op(node, inputs)
        except (InputError, *CONFLICTS) as error:
            raise InputError(f"{node}: {error}") from None
        facts: Sequence[Fact] = [Fact()] * op.outputs
        try:
            known = [wire.fact for wire in inputs]
            if not node.has_bodies:
                check_kinds(op, known)
            with suppress(Undetermined):
                facts = infer_outputs(op, known)
        except (InputError, *CONFLICTS) as error:
            if not self.environment.lenient:
                given = ", ".join(f"{wire.name!r} is {wire.fact}" for wire in inputs[:3])
                raise InputError(f"{node}: {error}" + (given and f" ({given})")) from None
        else:
            facts = self.sharpen(op, node.outputs, facts)
        return self.builder.add_node(op, inputs, node.name, facts).outputs

    def _op(self, node: FileNode, wires: Sequence[Wire]) -> OnnxOp:
        environment, op_type, domain = self.environment, node.op_type, node.domain
        if not domain and domain not in environment.opsets:
            raise InputError("the model does not say which opset it uses")
        opset = environment.opsets.get(domain, 1)
        function = environment.functions.get((domain, op_type, node.proto.overload))
        attributes = self._attributes(node)
        bodies = {k: attributes.pop(k) for k, v in [*attributes.items()] if isinstance(v, Graph)}
        fields = node.fields(attributes, opset)
        if not fields[-1]:
            raise InputError("it has no outputs")
        stream = environment.stream + next(filter(None, node.outputs), node.name)
        if bodies:
            kind = control_class(domain, op_type, opset)
            op = kind(*fields, graphs=bodies, captures=len(node.captures))
            if not environment.depth or environment.stream:  # the outermost tells those within
                op = op.informed([wire.fact for wire in wires])
        elif function and not schemas.signature(domain, op_type, opset):
            op = function(OnnxOp(*fields), stream)
        else:
            op = OnnxOp(*fields, stream if _draws(op_type, wires) else "")
        try:
            check_form(op, node.proto, node.inputs)
            if environment.admits_malformed and not bodies:
                check_kinds(op, [wire.fact for wire in wires])
        except FactError:
            if bodies or not environment.admits_malformed:
                raise
            return MalformedOp(*fields)
        return op

    def _attributes(self, node: FileNode) -> dict[str, Any]:
        attributes: dict[str, Any] = {}
        for attribute in node.proto.attribute:
            check_text(attribute.name)
            if attribute.ref_attr_name:
                value = self.environment.arguments.get(attribute.ref_attr_name)
            else:
                value = attribute_value(attribute, self.environment.tensors)
            if attribute.type == attribute.GRAPHS:
                raise InputError(f"the attribute {attribute.name!r} is a list of graphs")
            if isinstance(value, onnx.GraphProto):
                value = self._read_body(value, node.captures)
            if value is not None:
                attributes[attribute.name] = value
        if node.op_type == "Constant" and "sparse_value" in attributes:
            attributes["value"] = attributes.pop("sparse_value")
        return attributes

    def _read_body(self, proto: onnx.GraphProto, captures: Sequence[str]) -> Graph:
        """A branch that is never taken need not fit its inputs, so bodies are read leniently."""
        if self.environment.depth >= MAX_NESTING:
            raise InputError(f"bodies are nested more than {MAX_NESTING} deep")
        environment = dataclasses.replace(
            self.environment, lenient=True, depth=self.environment.depth + 1
        )
        builder = Builder()
        check_text(proto.name, *(value.name for value in (*proto.input, *proto.output)))
        formal = [
            builder.source(value.name, Fact(fixed_part(value.type, Fact()).known_dtype))
            for value in proto.input
        ]
        captured = [builder.source(name, self.wires[name].fact) for name in captures]
        # Another body of the node may capture a name that this one uses for a wire of its own.
        own = {name for node in proto.node for name in node.output}
        visible = [*(wire for wire in captured if wire.name not in own), *formal]
        scope = Scope(environment, builder, {wire.name: wire for wire in visible})
        for name, array in read_weights(proto, environment.tensors, {}).items():
            if all(wire.name != name for wire in formal):
                scope.wires[name] = builder.const(array, name=name)
        scope.read_nodes(proto.node)
        names: Names[None] = Names()  # a body may return one wire twice
        outputs = {
            names.take(value.name, None): scope.wire(value.name, "an output of its body")
            for value in proto.output
        }
        header = OnnxHeader.of_body(proto, outputs)
        return Graph(builder.nodes, [*formal, *captured], outputs, proto.name, header)


def read_weights(
    proto: onnx.GraphProto, tensors: TensorReader, left_out: Mapping[int, Array]
) -> dict[str, Array]:
    weights = {t.name: tensors.dense(t, left_out.get(k)) for k, t in enumerate(proto.initializer)}
    weights.update((t.values.name, tensors.sparse(t)) for t in proto.sparse_initializer)
    check_text(*weights)
    return weights


class FileNode:
    """A NodeProto's names, fetched once, with the names that its bodies take from outside."""

    def __init__(self, proto: onnx.NodeProto, left_out: frozenset[str]) -> None:
        self.proto = proto
        self.name, self.op_type, self.domain = proto.name, proto.op_type, domain_of(proto.domain)
        self.inputs = ["" if name in left_out else name for name in proto.input]
        self.outputs: list[str] = proto.output[:]
        check_text(self.name, self.op_type, self.domain, *self.inputs, *self.outputs)
        bodies = bodies_of(proto)
        self.has_bodies = bool(bodies)
        free = (name for body in bodies for name in _free_names(body, left_out))
        self.captures = list(dict.fromkeys(free))
        self.reads = [*filter(None, self.inputs), *self.captures]

    def fields(
        self, attributes: dict[str, Any], opset: int
    ) -> tuple[str, dict[str, Any], int, str, tuple[int, ...], int]:
        """Those of its op. Blanks at the end of its inputs and outputs do not count."""
        inputs, outputs = self.inputs, self.outputs
        if form := schemas.signature(self.domain, self.op_type, opset):
            inputs = without_trailing_blanks(inputs, form.inputs[0])
            if not form.variadic_outputs:
                outputs = without_trailing_blanks(outputs, form.outputs[0])
        absent = tuple(position for position, name in enumerate(inputs) if not name)
        return self.op_type, attributes, opset, self.domain, absent, len(outputs)

    def __str__(self) -> str:
        return f"the {self.op_type} node {self.name!r}"


def bodies_of(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [each.g for each in node.attribute if each.type == onnx.AttributeProto.GRAPH]


def _free_names(body: onnx.GraphProto, left_out: frozenset[str]) -> list[str]:
    nodes = [FileNode(proto, left_out) for proto in body.node]
    bound = {each.name for each in (*body.input, *body.initializer)}
    bound.update(tensor.values.name for tensor in body.sparse_initializer)
    bound.update(name for node in nodes for name in node.outputs)
    read = [*(name for node in nodes for name in node.reads), *(out.name for out in body.output)]
    return [name for name in read if name not in bound]


def file_nodes(
    protos: Iterable[onnx.NodeProto], left_out: frozenset[str] = frozenset()
) -> list[FileNode]:
    """A name that the file gave goes to its first bearer, before any is made up."""
    nodes = [FileNode(proto, left_out) for proto in protos]
    names: Names[None] = Names()
    rest: list[tuple[int, FileNode]] = []
    for index, node in enumerate(nodes):
        if node.name and node.name not in names:
            names.take(node.name, None)
        else:
            rest.append((index, node))
    for index, node in rest:
        node.name = names.take(node.name or f"{node.op_type}_{index}", None)
    return nodes


def producers_first(nodes: Sequence[FileNode]) -> list[FileNode]:
    """Producers first, and otherwise in the file's order."""
    producers: dict[str, int] = {}
    for index, node in enumerate(nodes):
        for name in filter(None, node.outputs):
            if name in producers:
                raise InputError(f"both {nodes[producers[name]]} and {node} produce {name!r}")
            producers[name] = index
    needs = {
        k: [producers[n] for n in each.reads if n in producers] for k, each in enumerate(nodes)
    }
    if all(need < index for index in needs for need in needs[index]):
        return list(nodes)
    import networkx as nx  # slow to import, and most files are in order

    feeds: nx.DiGraph[int] = nx.DiGraph()
    feeds.add_nodes_from(needs)
    feeds.add_edges_from((need, index) for index in needs for need in needs[index])
    try:
        return [nodes[index] for index in nx.lexicographical_topological_sort(feeds)]
    except nx.NetworkXUnfeasible:
        edges = cast("list[tuple[int, int]]", nx.find_cycle(feeds))
        cycle = [repr(nodes[index].name) for index, _ in (*edges, edges[0])]
        shown = cycle if len(cycle) <= 7 else [*cycle[:5], "…", cycle[-1]]
        raise InputError(f"the nodes form a cycle: {' → '.join(shown)}") from None


def _draws(op_type: str, inputs: Sequence[Wire]) -> bool:
    """Whether the node is random. Dropout is, unless it is known not to be training."""
    if op_type == "Dropout" and len(inputs) > 1:
        mode = inputs[-1].fact
        may_be_mode = mode.known_dtype is None or mode.dtype.kind == "b"
        return may_be_mode and (mode.value is None or bool(mode.value.any()))
    return schemas.is_random(op_type)
