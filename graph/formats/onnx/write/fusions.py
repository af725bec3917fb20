"""Ops that were expanded, put together again for writing.

Runtimes fuse a Clip or a LeakyRelu into the Conv before it, but not the same thing in pieces, and
they run an InstanceNormalization in half the passes over memory.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....dtypes import FLOAT32, Array
from ....graph import Graph
from ....node import Node, Wire
from ....op import Op
from ....ops import Binary, Const, Iff, Reduce, Unary
from .emitter import Emitter


class WholeOp(NamedTuple):
    op_type: str
    inputs: Sequence[Wire | Array]  # an array is a new constant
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


def _clip(y: Wire) -> WholeOp | None:
    upper = _with_number(y, "min")
    lower = upper and _with_number(upper[0], "max")
    if not upper or not lower or not lower[2] <= upper[2]:
        return None
    shift = _with_number(lower[0], "add") if (lower[2], upper[2]) == (0, 1) else None
    if shift and (scale := _with_number(shift[0], "mul")):
        line = {"alpha": scale[2], "beta": shift[2]}
        return WholeOp("HardSigmoid", [scale[0]], line, [upper[0], lower[0], shift[0]])
    return WholeOp("Clip", [lower[0]], {"min": lower[2], "max": upper[2]}, [upper[0]])


def _leaky_relu(y: Wire) -> WholeOp | None:
    operands = _operands(y, "max")
    for x, scaled in zip(operands, reversed(operands), strict=True):
        if (scale := _with_number(scaled, "mul")) and scale[0] is x and 0 < scale[2] <= 1:
            return WholeOp("LeakyRelu", [x], {"alpha": scale[2]}, [scaled])
    return None


def _prelu(y: Wire) -> WholeOp | None:
    """Only `x < 0` will do: with `x > 0`, a negative slope would flip the sign of a zero."""
    if not isinstance(y.node.op, Iff):
        return None
    negative, scaled, x = y.node.inputs
    compared, factors = _operands(negative, "less"), _operands(scaled, "mul")
    if not compared or compared[0] is not x or _number(compared[1]) != 0 or x not in factors:
        return None
    if not y.fact.known or y.fact.shape != x.fact.known_shape:
        return None
    return WholeOp("PRelu", [x, factors[factors[0] is x]], {}, [negative, scaled])


def _operand(wire: Wire, op: Op) -> Wire | None:
    return wire.node.inputs[0] if wire.node.op == op else None


def _standardized(y: Wire) -> WholeOp | None:
    """`(x - mean) / sqrt(variance + epsilon)` over all axes past the channels."""
    quotient = _operands(y, "div")
    if not quotient or not y.fact.known or y.fact.rank < 3:
        return None
    (centered, deviation), mean = quotient, Reduce("mean", tuple(range(2, y.fact.rank)))
    difference, total = _operands(centered, "sub"), _operand(deviation, Unary("sqrt"))
    variance = total and _with_number(total, "add")
    square = variance and _operand(variance[0], mean)
    power = _operands(square, "pow") if square else ()
    if not (difference and total and variance and square and power):
        return None
    (x, average), channels = difference, y.fact.shape[1]
    if _operand(average, mean) is not x or power[0] is not centered or _number(power[1]) != 2:
        return None
    if not isinstance(channels, int):
        return None
    neutral = np.ones(channels, FLOAT32), np.zeros(channels, FLOAT32)
    parts = [average, centered, square, variance[0], total, deviation]
    return WholeOp("InstanceNormalization", [x, *neutral], {"epsilon": variance[2]}, parts)


def _per_channel(y: Wire, kind: str) -> tuple[Wire, Array] | None:
    """The first operand, and the second as a vector, if that is a constant for each channel."""
    operands = _operands(y, kind)
    value = operands[1].fact.value if operands and y.fact.known else None
    if value is None or y.fact.rank < 3 or y.fact.shape != operands[0].fact.known_shape:
        return None
    shape = (1,) * (y.fact.rank - value.ndim) + value.shape
    fits = value.size == shape[1] == y.fact.shape[1]
    return (operands[0], value.reshape(-1)) if fits else None


def _instance_norm(y: Wire) -> WholeOp | None:
    shift = _per_channel(y, "add")
    scaled = shift[0] if shift else y
    scale = _per_channel(scaled, "mul")
    normal = scale[0] if scale else scaled
    if not (whole := _standardized(normal)):
        return None
    if normal is y and y.fact.rank == 3 and any(map(_scales_last_axis, y.readers)):
        return None  # a LayerNormalization, which runtimes recognize in pieces
    x, ones, zeros = whole.inputs
    return whole._replace(
        inputs=[x, scale[1] if scale else ones, shift[1] if shift else zeros],
        parts=[*whole.parts, *(wire for wire in (normal, scaled) if wire is not y)],
    )


def _scales_last_axis(node: Node[Op]) -> bool:
    return any(wire.fact.known and wire.fact.rank == 1 for wire in _operands(node.output, "mul"))


def whole_op(graph: Graph, y: Wire) -> WholeOp | None:
    """The op that ends in this wire, unless something else reads its parts."""
    if y.fact.known_dtype != FLOAT32:
        return None
    whole = _clip(y) or _leaky_relu(y) or _prelu(y) or _instance_norm(y)
    parts = whole.parts if whole else ()
    inside = {wire.node for wire in (y, *parts)}
    shared = any(graph.is_output(wire) or not inside.issuperset(wire.readers) for wire in parts)
    return None if shared else whole


def fuse(out: Emitter, whole: WholeOp) -> Sequence[Wire]:
    """The pieces of an activation or a normalization become the op that runtimes know."""
    inputs = [x if isinstance(x, Wire) else out.const(x) for x in whole.inputs]
    return out.emit_many(whole.op_type, inputs, [FLOAT32], whole.attributes)
