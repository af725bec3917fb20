"""The rules of ONNX, and those that onnxruntime enforces at load, which a model breaks.

Each graph is walked producers first, as onnxruntime resolves it, and types come from ONNX's own
inference, one node at a time. A node with a defect gives unknown types, so that one fault is told
once. Declarations count as they do in onnxruntime: a wrong dtype is refused, a shape that
contradicts inference is dropped, and a shape that adds to it is believed. So with `t` declared
[3], `t = Neg(x)` on an x of [2] is valid, and `t = Reshape(x, s); y = Add(t, x)` is not.
"""

from __future__ import annotations

import dataclasses
from collections import ChainMap
from collections.abc import Container, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress

import onnx
from onnx import TypeProto, helper

from ...errors import CONFLICTS, InputError, Undetermined
from ...facts import Fact
from ...op import infer_outputs
from ...symbolic import unknown_dim
from ...validity import Defect
from .functions import FunctionId, called, function_id
from .node_validity import Violation, checked_schema, output_types
from .nodes import MAX_NESTING, FileNode, file_nodes, opsets_of, producers_first
from .op import OnnxOp
from .protos import attribute_value, fact_of, one_line, type_of

Types = Mapping[str, TypeProto]
_UNKNOWN = TypeProto()


def defects_of(model: onnx.ModelProto, former: Container[FunctionId] = ()) -> list[Defect]:
    """`former` are the functions that it once had. Raises InputError for damage."""
    walk = _Walk(model, former)
    walk.graph(model.graph, _Place(opsets_of(model.opset_import)), {}, {})
    found = *_version_defects(model), *walk.defects
    return [each._replace(sentence=one_line(each.sentence)) for each in found]


def _version_defects(model: onnx.ModelProto) -> Iterator[Defect]:
    version, opset = model.ir_version, opsets_of(model.opset_import).get("", 0)
    if version > onnx.IR_VERSION:
        yield Defect("ir-version", f"there is no IR version {version}", "new")
    if opset > onnx.defs.onnx_opset_version():
        yield Defect("opset-import", f"there is no opset {opset}", "new")
    inputs = {value.name for value in model.graph.input}
    unlisted = [tensor.name for tensor in model.graph.initializer if tensor.name not in inputs]
    if 0 < version < 4 and unlisted:
        why = f"the weight {unlisted[0]!r} is no input, as IR version {version} demands"
        yield Defect("ir-version", why, "old")


@dataclasses.dataclass(frozen=True)
class _Place:
    opsets: Mapping[str, int]
    hosts: tuple[str, ...] = ()  # an output of each node around the graph, outermost first
    where: str = ""


class _Walk:
    def __init__(self, model: onnx.ModelProto, former: Container[FunctionId]) -> None:
        self._former = former
        self.defects: list[Defect] = []
        self._functions = {function_id(each): each for each in model.functions}
        self._calls: dict[Hashable, list[TypeProto]] = {}

    def _report(self, place: _Place, wire: str, rule: str, sentence: str, cause: str = "") -> None:
        inferred = rule == "declared-type"
        wires = (*place.hosts, wire)
        self.defects.append(Defect(rule, place.where + sentence, cause, wires, inferred))

    def graph(
        self,
        graph: onnx.GraphProto,
        place: _Place,
        outer: Types,
        outer_constants: Mapping[str, onnx.TensorProto],
    ) -> list[TypeProto]:
        """Returns the types of its outputs."""
        own, constants = self._sources(graph, place)
        types = ChainMap(own, outer)  # pyright: ignore[reportArgumentType]
        constants |= {k: v for k, v in outer_constants.items() if k not in own}
        results = {value.name: value.type for value in graph.output}
        declared = {value.name: value.type for value in graph.value_info} | results
        for node in self._ordered(graph, place):
            for name in filter(None, node.inputs):
                if name not in types:
                    why = f"{node} reads {name!r}, which nothing before it produces"
                    self._report(place, _wire(node), "undefined-wire", why)
                elif name in declared and name not in own:  # a body's word on an outer wire
                    self._declared(place, name, declared[name], types[name], binding=True)
            inferred: Types = {}
            try:
                inferred = self._node(node, place, types, constants)
            except Violation as violation:
                wires = (*place.hosts, _wire(node))
                self.defects.append(violation.defect(f"{place.where}{node}", wires))
            for name in filter(None, node.outputs):
                if name in types:
                    why = f"{node} produces {name!r}, a name that is taken"
                    self._report(place, name, "single-assignment", why)
                own[name] = actual = inferred.get(name, _UNKNOWN)
                if name in declared:
                    binding = name in results and not place.hosts
                    own[name] = self._declared(place, name, declared[name], actual, binding)
        for name in results:
            if name in outer and name not in own:
                why = f"the output {name!r} is a wire from outside, with no node in between"
                self._report(place, name, "outer-output", why)
            elif name not in own:
                self._report(place, name, "undefined-wire", f"nothing produces the output {name!r}")
        return [types.get(value.name, _UNKNOWN) for value in graph.output]

    def _sources(
        self, graph: onnx.GraphProto, place: _Place
    ) -> tuple[dict[str, TypeProto], dict[str, onnx.TensorProto]]:
        """The types of the inputs and weights, and the weights that no caller can override."""
        constants = {t.name: t for t in graph.initializer if _has_data(t)}
        weights = [(t, t.dims) for t in graph.initializer]
        weights += [(t.values, t.dims) for t in graph.sparse_initializer]
        stored = {t.name: helper.make_tensor_type_proto(t.data_type, dims) for t, dims in weights}
        inputs: dict[str, TypeProto] = {}
        for value in graph.input:
            name = value.name
            if name in inputs:
                self._report(place, name, "single-assignment", f"two inputs are called {name!r}")
            if not (place.hosts or value.type.WhichOneof("value") or name in stored):
                self._report(place, name, "input-type", f"the input {name!r} has no type")
            inputs[name] = value.type
            if name in stored:
                self._declared(place, name, value.type, stored[name], binding=True)
                constants.pop(name, None)
        return stored | inputs, constants

    def _ordered(self, graph: onnx.GraphProto, place: _Place) -> Sequence[FileNode]:
        """onnxruntime sorts the main graph alone, and makes weights of Constant nodes first."""
        nodes, names = file_nodes(graph.node), set[str]()
        for node in nodes:
            if (name := node.proto.name) and node.op_type != "Constant":
                if name in names:
                    why = f"two nodes are called {name!r}"
                    self._report(place, _wire(node), "unique-names", why)
                names.add(name)
        if not place.hosts:
            with suppress(InputError):  # a cycle then shows as a wire that is read too early
                return producers_first(nodes)
        return nodes

    def _declared(
        self, place: _Place, name: str, declared: TypeProto, actual: TypeProto, binding: bool
    ) -> TypeProto:
        """What is believed of the wire. Only a `binding` declaration must have the right shape."""
        kinds = declared.WhichOneof("value"), actual.WhichOneof("value")
        if not all(kinds):
            return declared if kinds[0] else actual
        said, found = _fact(declared), _fact(actual)
        retyped = kinds[0] != kinds[1] or Fact(said.known_dtype).contradicts(found)
        conflicting = said.contradicts(found)
        if retyped or (conflicting and binding):
            why = f"{name!r} is declared {_text(declared)}, but is {_text(actual)}"
            self._report(place, name, "declared-type", why, name if binding else "")
        if retyped or kinds[0] != "tensor_type" or said.known_shape is None:
            return actual
        if found.known_shape is None or (said.rank != found.rank):
            return type_of(Fact(found.known_dtype, None if conflicting else said.shape))
        pairs = zip(said.shape, found.shape, strict=True)
        if conflicting:
            return type_of(found.reshaped(a if a == b else unknown_dim() for a, b in pairs))
        return type_of(found.reshaped(a if isinstance(a, int) else b for a, b in pairs))

    def _node(
        self, node: FileNode, place: _Place, types: Types, constants: dict[str, onnx.TensorProto]
    ) -> Types:
        proto, domain = node.proto, node.domain
        # onnxruntime needs no import of its own domains, and its optimizers may add none.
        if domain not in place.opsets and not domain.startswith("com.microsoft"):
            why = f"is of the domain {domain or 'ai.onnx'!r}, which is not imported"
            raise Violation("opset-import", why, domain)
        opset = place.opsets.get(domain, 1)
        op = OnnxOp(*node.fields(dict.fromkeys(a.name for a in proto.attribute), opset))
        given = {name: types.get(name, _UNKNOWN) for name in node.inputs if name}
        if not op.signature and (function := self._functions.get(called(proto))):
            return dict(zip(node.outputs, self._call(node, function, place, given), strict=False))
        if op.undefined and called(proto) in self._former:
            raise Violation("unknown-op", "calls a function that is gone", node.op_type)
        schema = checked_schema(op, proto)
        if node.has_bodies:
            proto = self._with_outlines(node, place, types, constants)
        if schema is None or proto is None:
            return _own_types(op, node, given)
        if node.op_type == "Constant":  # any dtype will do, in any opset
            for tensor in (a.t for a in proto.attribute if a.name == "value"):
                if _has_data(tensor):
                    constants[_wire(node)] = tensor
                return {_wire(node): helper.make_tensor_type_proto(tensor.data_type, tensor.dims)}
        return output_types(schema, op, proto, given, constants)

    def _with_outlines(
        self, node: FileNode, place: _Place, types: Types, constants: dict[str, onnx.TensorProto]
    ) -> onnx.NodeProto | None:
        """Walks the bodies. Returns the node with only their types, if those are all known."""
        outline = helper.make_node(node.op_type, node.inputs, node.outputs, domain=node.domain)
        known = True
        for attribute in node.proto.attribute:
            if attribute.type != attribute.GRAPH:
                outline.attribute.append(attribute)
                continue
            where = f"{place.where}in the {attribute.name} of {node}, "
            inside = _Place(place.opsets, (*place.hosts, _wire(node)), where)
            results = self.graph(attribute.g, inside, types, constants)
            known &= all(each.WhichOneof("value") for each in results)
            body = outline.attribute.add(name=attribute.name, type=attribute.GRAPH).g
            for k, value in enumerate(attribute.g.input):
                body.input.add(name=f"in {k}", type=type_of(Fact(_fact(value.type).known_dtype)))
            for k, result in enumerate(results):
                body.output.add(name=f"out {k}", type=result)
        return outline if known else None

    def _call(
        self, node: FileNode, function: onnx.FunctionProto, place: _Place, given: Types
    ) -> list[TypeProto]:
        """A function is walked once for each way in which it is called, in the model's opsets."""
        if len(node.inputs) > len(function.input) or len(node.outputs) > len(function.output):
            raise Violation(
                "node-form", "has more inputs or outputs than its function", node.op_type
            )
        passed = [given.get(name) for name in node.inputs]
        parts = (*passed, *node.proto.attribute)
        key = called(node.proto), *(each and each.SerializeToString() for each in parts)
        if key not in self._calls and len(place.hosts) <= MAX_NESTING:
            self._calls[key] = []  # for a function that calls itself
            inputs = {a: b for a, b in zip(function.input, passed, strict=False) if b is not None}
            graph = onnx.GraphProto(
                node=function.node,
                input=[helper.make_value_info(*each) for each in inputs.items()],
                output=[onnx.ValueInfoProto(name=name) for name in function.output],
            )
            arguments = {a.name: a for a in (*function.attribute_proto, *node.proto.attribute)}
            _bind(graph, arguments, set(function.input).difference(inputs))
            opsets = opsets_of(function.opset_import) | dict(place.opsets)
            where = f"in the function {function.name!r}, "
            inside = _Place(opsets, (*place.hosts, _wire(node)), where)
            self._calls[key] = self.graph(graph, inside, {}, {})
        return self._calls.get(key, [])


def _bind(
    graph: onnx.GraphProto, arguments: Mapping[str, onnx.AttributeProto], left_out: set[str]
) -> None:
    """Put a call's attributes into a copy of its function, and blank the inputs that it omits."""
    for node in graph.node:
        node.input[:] = ["" if name in left_out else name for name in node.input]
        for k, attribute in reversed([*enumerate(node.attribute)]):
            if attribute.ref_attr_name in arguments:
                name = attribute.name
                attribute.CopyFrom(arguments[attribute.ref_attr_name])
                attribute.name = name
            elif attribute.ref_attr_name:
                del node.attribute[k]
            elif attribute.type == attribute.GRAPH:
                _bind(attribute.g, arguments, left_out)


def _own_types(op: OnnxOp, node: FileNode, given: Types) -> Types:
    """The dtypes that an op from outside ONNX gives, so that the nodes below can be checked."""
    if not node.has_bodies:
        with suppress(InputError, Undetermined, *CONFLICTS):
            attributes = {each.name: attribute_value(each) for each in node.proto.attribute}
            facts = [_fact(given[name]) for name in node.inputs if name]
            found = infer_outputs(dataclasses.replace(op, attributes=attributes), facts)
            pairs = zip(node.outputs, found, strict=False)
            return {name: type_of(Fact(fact.known_dtype)) for name, fact in pairs}
    return {}


def _wire(node: FileNode) -> str:
    return next(filter(None, node.outputs), "")


def _has_data(tensor: onnx.TensorProto) -> bool:
    return tensor.data_location != tensor.EXTERNAL


def _fact(declared: TypeProto) -> Fact:
    return fact_of(declared, lambda _axis, _name: unknown_dim())


def _text(declared: TypeProto) -> str:
    kind, fact = str(declared.WhichOneof("value")).removesuffix("_type"), _fact(declared)
    if kind != "tensor":
        return f"of the kind {kind}"
    dims = ",".join(str(dim) if isinstance(dim, int) else "?" for dim in fact.known_shape or ())
    return f"{fact.known_dtype}[{'…' if fact.known_shape is None else dims}]"
