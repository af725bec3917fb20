"""Models as text, and graphs as text."""

import onnx

from patchstep.graph import load


def proto(text, opset=21):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]>\n{text}')


def model(text, opset=21):
    return load(proto(text, opset))


def listing(graph):
    """One line per operation: `y = Slice axis 0 [0:2] (x)`."""

    def operand(wire):
        node = wire.node
        return node.op.describe() if node.op.label == "Const" else wire.name

    return [
        " ".join(
            part
            for part in (
                ", ".join(wire.name for wire in node.outputs),
                "=",
                node.op.label,
                node.op.describe(),
                f"({', '.join(map(operand, node.inputs))})",
            )
            if part
        )
        for node in graph.nodes
        if node.is_operation
    ]
