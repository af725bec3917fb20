"""Activations that were expanded, put together again for writing.

Runtimes fuse a Clip or a LeakyRelu into the Conv before it, but not the same thing in pieces.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ...dtypes import FLOAT32
from ...graph import Graph
from ...node import Node, Wire
from ...op import Op
from ...ops import Binary, Const, Iff
from .op import OnnxOp


class _Whole(NamedTuple):
    op_type: str
    inputs: Sequence[Wire]
    attributes: dict[str, float]
    parts: Sequence[Wire]  # the wires inside it


def _operands(wire: Wire, kind: str) -> Sequence[Wire]:
    op = wire.node.op
    return wire.node.inputs if isinstance(op, Binary) and op.kind == kind else ()


def _number(wire: Wire) -> float | None:
    op = wire.node.op
    return op.value.item() if isinstance(op, Const) and not op.value.ndim else None


def _with_number(wire: Wire, kind: str) -> tuple[Wire, Wire, float] | None:
    """The other operand, the scalar constant and its value, for an op that commutes."""
    operands = _operands(wire, kind)
    for x, constant in zip(operands, reversed(operands), strict=True):
        if (number := _number(constant)) is not None:
            return x, constant, number
    return None


def _clip(y: Wire, opset: int) -> _Whole | None:
    upper = _with_number(y, "min")
    lower = upper and _with_number(upper[0], "max")
    if not upper or not lower or not lower[2] <= upper[2]:
        return None
    shift = _with_number(lower[0], "add") if (lower[2], upper[2]) == (0, 1) else None
    if shift and (scale := _with_number(shift[0], "mul")):
        line = {"alpha": scale[2], "beta": shift[2]}
        return _Whole("HardSigmoid", [scale[0]], line, [upper[0], lower[0], shift[0]])
    if opset < 11:
        return _Whole("Clip", [lower[0]], {"min": lower[2], "max": upper[2]}, [upper[0]])
    return _Whole("Clip", [lower[0], lower[1], upper[1]], {}, [upper[0]])


def _leaky_relu(y: Wire) -> _Whole | None:
    operands = _operands(y, "max")
    for x, scaled in zip(operands, reversed(operands), strict=True):
        if (scale := _with_number(scaled, "mul")) and scale[0] is x and 0 < scale[2] <= 1:
            return _Whole("LeakyRelu", [x], {"alpha": scale[2]}, [scaled])
    return None


def _prelu(y: Wire) -> _Whole | None:
    if not isinstance(y.node.op, Iff):
        return None
    positive, x, scaled = y.node.inputs
    compared, factors = _operands(positive, "greater"), _operands(scaled, "mul")
    if not compared or compared[0] is not x or _number(compared[1]) != 0 or x not in factors:
        return None
    if not y.fact.known or y.fact.shape != x.fact.known_shape:
        return None
    return _Whole("PRelu", [x, factors[factors[0] is x]], {}, [positive, scaled])


def with_whole_activations(graph: Graph, nodes: Sequence[Node[Op]], opset: int) -> list[Node[Op]]:
    """The nodes, with stand-ins for those patterns. The graph itself does not change."""
    absorbed: set[Node[Op]] = set()
    read: set[Wire] = set(graph.outputs.values())
    result: list[Node[Op]] = []
    for node in reversed(nodes):
        y = node.output
        if node in absorbed or (isinstance(node.op, Const) and y.readers and y not in read):
            continue
        whole = y.fact.known_dtype == FLOAT32 and (_clip(y, opset) or _leaky_relu(y) or _prelu(y))
        if whole and all(map(graph.sole_consumer, whole.parts)):
            absorbed.update(wire.node for wire in whole.parts)
            node = Node(node.name, OnnxOp(whole.op_type, whole.attributes, opset), whole.inputs, ())
            node.outputs = (y,)
        read.update(node.inputs)
        result.append(node)
    return result[::-1]
