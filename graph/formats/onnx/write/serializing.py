"""A graph of ONNX ops as protobuf messages. Nothing is rewritten; names are made unique."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from ....bodies import BodyOp
from ....dtypes import Array
from ....errors import InputError
from ....graph import Graph
from ....names import Names
from ....node import Node, Wire
from ....op import Op
from ....ops import Const, Source
from ..functions import FunctionCall
from ..header import OnnxHeader
from ..op import OnnxOp
from ..protos import type_of
from ..schema_op import attribute_proto
from ..tensors import code_of, is_plain
from ..wire_format import LARGE
from .declarations import declare_input, declare_output, dim_name

_OLDEST_IR = 4  # before it, every weight had to be an input


class ModelDraft:
    """A model being written. Large tensors stay empty until it is known where their bytes go."""

    def __init__(self, graph: Graph, opsets: Mapping[str, int]) -> None:
        self.model = model = onnx.ModelProto(producer_name="patchstep")
        self.weights: list[tuple[TensorProto, Array]] = []
        self._value_names: Names[None] = Names()
        self._node_names: Names[None] = Names()
        self._functions: set[Hashable] = set()
        if isinstance(graph.header, OnnxHeader):
            model.CopyFrom(graph.header.model)
        upgraded = all(each.version != opsets[""] for each in model.opset_import)
        del model.graph.input[:], model.graph.output[:], model.opset_import[:]
        model.opset_import.extend(helper.make_opsetid(*entry) for entry in opsets.items())
        needed = helper.find_min_ir_version_for(model.opset_import, ignore_unknown=True)
        model.ir_version = max(model.ir_version, _OLDEST_IR, needed if upgraded else 0)
        self._write_main_graph(graph)

    def filled(self) -> onnx.ModelProto:
        """The whole model in memory."""
        for tensor, array in self.weights:
            tensor.raw_data = bytes_of(array).tobytes()
        return self.model

    def _write_main_graph(self, graph: Graph) -> None:
        proto = self.model.graph
        names = {wire: self._value_names.take(wire.name, None) for wire in graph.inputs}
        for wire in graph.inputs:
            declare_input(proto.input.add(), graph, wire)
            if wire.default is not None:
                self._store(proto.initializer.add(name=wire.name), wire.default)
        for name, wire in graph.outputs.items():
            if names.get(wire) != name and self._value_names.take(name, None) != name:
                raise InputError(f"{name!r} is the name of an input and of a different output")
        self._write_graph(proto, graph, names, {name: name for name in graph.outputs})

    def _write_body(self, proto: onnx.GraphProto, body: Graph, captured: Sequence[str]) -> None:
        take = self._value_names.take
        for wire in body.inputs[: len(body.inputs) - len(captured)]:
            declare_input(proto.input.add(), body, wire)
            proto.input[-1].name = take(wire.name, None)
        given = [*(value.name for value in proto.input), *captured]
        names = dict(zip(body.inputs, given, strict=True))
        self._write_graph(proto, body, names, {name: take(name, None) for name in body.outputs})

    def _write_graph(
        self,
        proto: onnx.GraphProto,
        graph: Graph,
        names: dict[Wire, str],
        output_names: Mapping[str, str],
    ) -> None:
        """`names` has the inputs' names in the file, and `output_names` the outputs'."""
        proto.name = graph.name or "graph"
        for name, wire in graph.outputs.items():
            computed = wire.node.is_operation or proto is self.model.graph  # a body must compute it
            if computed and _stream_name(wire) in ("", name):
                names.setdefault(wire, output_names[name])
        nodes = [node for node in graph.nodes if not isinstance(node.op, Source)]
        # The graph's own names are taken first, so that none of a body displaces them.
        titles = {
            node: self._node_names.take(node.name, None) for node in nodes if node.is_operation
        }
        for wire in (wire for node in nodes for wire in node.outputs if wire not in names):
            names[wire] = self._value_names.take(_stream_name(wire) or wire.name, None)
        for node in nodes:
            if isinstance(node.op, Const):
                self._store(proto.initializer.add(name=names[node.output]), node.op.value)
            else:
                self._write_node(proto, node, titles[node], names)
        for name, wire in graph.outputs.items():
            if names[wire] != (wanted := output_names[name]):
                title = self._node_names.take(f"{name}.identity", None)
                proto.node.append(helper.make_node("Identity", [names[wire]], [wanted], title))
            declare_output(proto.output.add(), graph, name)
            proto.output[-1].name = wanted

    def _write_node(
        self, graph: onnx.GraphProto, node: Node[Op], title: str, names: Mapping[Wire, str]
    ) -> None:
        op, inputs = node.op, [names[wire] for wire in node.inputs]
        assert isinstance(op, OnnxOp)
        own, captured = op.split(inputs) if isinstance(op, BodyOp) else (op.arguments(inputs), [])
        proto = graph.node.add(name=title, op_type=op.op_type, domain=op.domain or None)
        proto.input.extend(name or "" for name in own)
        proto.output.extend(names[wire] for wire in node.outputs)
        for key, body in op.bodies.items():
            attribute = proto.attribute.add(name=key, type=onnx.AttributeProto.GRAPH)
            self._write_body(attribute.g, body, captured)
        for key, value in op.attributes.items():
            if isinstance(value, np.ndarray):
                attribute = proto.attribute.add(name=key, type=onnx.AttributeProto.TENSOR)
                self._store(attribute.t, op.attributes[key])
            else:
                proto.attribute.append(attribute_proto(op, key))
        if isinstance(op, FunctionCall):
            if op.function.proto.overload:
                proto.overload = op.function.proto.overload
            for each in op.function.with_callees:
                if each.key not in self._functions:
                    self._functions.add(each.key)
                    self.model.functions.append(each.proto)
        elif op.signature is None:  # nothing else can tell a reader what it gives
            for wire in node.outputs:
                if wire.fact.known_dtype is not None:
                    graph.value_info.add(name=names[wire], type=type_of(wire.fact, dim_name))

    def _store(self, tensor: TensorProto, array: Array) -> None:
        code = code_of(array.dtype)
        if array.nbytes >= LARGE and is_plain(code):
            tensor.data_type = code
            tensor.dims.extend(array.shape)
            self.weights.append((tensor, array))
        else:
            tensor.MergeFrom(numpy_helper.from_array(array))


def bytes_of(array: Array) -> Array:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def _stream_name(wire: Wire) -> str:
    """The name under which a random node will make the same draws when it is read again."""
    return wire.node.op.stream if wire.slot == 0 else ""
