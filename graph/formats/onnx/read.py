"""Loading an ONNX model as the nodes that its file has."""

from pathlib import Path

import onnx
from onnx import numpy_helper

from ...builder import Builder
from ...graph import Graph
from ...node import Wire
from ...symbolic import symbol
from .op import OnnxOp
from .protos import attribute_value, fact_of


def read_onnx(source: Path | onnx.ModelProto) -> Graph:
    model = onnx.load(source) if isinstance(source, Path) else source
    opsets = {entry.domain: entry.version for entry in model.opset_import}
    builder = Builder()
    wires: dict[str, Wire] = {}
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    for value in model.graph.input:
        if model.ir_version >= 4 or value.name not in weights:
            fact = fact_of(value.type, lambda k, name, of=value.name: symbol(name or f"{of}_{k}"))
            wires[value.name] = builder.source(value.name, fact, weights.pop(value.name, None))
    inputs = list(wires.values())
    wires.update((name, builder.const(array, name=name)) for name, array in weights.items())
    for index, proto in enumerate(model.graph.node):
        op = OnnxOp(
            proto.op_type,
            {attribute.name: attribute_value(attribute) for attribute in proto.attribute},
            opsets[proto.domain],
            proto.domain,
            tuple(position for position, name in enumerate(proto.input) if not name),
            len(proto.output),
        )
        node = builder.add_node(
            op, [wires[name] for name in proto.input if name], proto.name or f"{op.label}_{index}"
        )
        for name, wire in zip(proto.output, node.outputs, strict=True):
            wire.name = name or wire.name
            wires[name] = wire
    outputs = {value.name: wires[value.name] for value in model.graph.output}
    return Graph(builder.nodes, inputs, outputs, model.graph.name)
