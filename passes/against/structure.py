"""What can be said about two nodes being the same without running them."""

import dataclasses
from collections.abc import Hashable, Iterable

from ...graph import Node, Op, Wire
from ...graph.formats.onnx import OnnxOp
from ...graph.op import content_key
from ...graph.ops import Const, Source


def is_literal(wire: Wire) -> bool:
    """An initializer or a Constant node: tools turn one into the other freely."""
    op = wire.node.op
    return isinstance(op, Const) or (op.label == "Constant" and wire.fact.value is not None)


def is_source(wire: Wire) -> bool:
    return isinstance(wire.node.op, Source)


def stream_of(op: Op) -> str:
    return op.stream if isinstance(op, OnnxOp) else ""


def with_stream(op: Op, stream: str) -> Op:
    return dataclasses.replace(op, stream=stream) if stream_of(op) not in ("", stream) else op


def signature(node: Node[Op]) -> Hashable:
    """Equal for nodes that do the same to their inputs, whatever names the files use."""
    if is_literal(node.output):
        return content_key(node.output.fact.value)
    return with_stream(node.op, "any")


def same_literal(left: Wire, right: Wire) -> bool:
    return is_literal(left) and is_literal(right) and signature(left.node) == signature(right.node)


def constant_wires(nodes: Iterable[Node[Op]]) -> set[Wire]:
    """Those that no input and no random draw can change."""
    found: set[Wire] = set()
    for node in nodes:
        derived = node.op.pure and not node.op.symbols and found.issuperset(node.inputs)
        found.update(wire for wire in node.outputs if derived or wire.fact.value is not None)
    return found
