"""The integer ops that onnxruntime's quantizer and optimizer emit.

Each is a standard op between a dequantization and a quantization.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ....builder import Builder
from ....dtypes import FLOAT32
from ....errors import Undetermined
from ....lowering.products import plus
from ....node import Wire
from ....ops import AddAxes, Reshape, Slice, Transpose
from ..op import OnnxOp, onnx_op
from .onnxruntime_ops import defined_by_wiring, standard


def _real(b: Builder, x: Wire, scale: Wire, zero: Wire | None = None, axis: int = -1) -> Wire:
    return standard(b, "DequantizeLinear", x, scale, zero, axis=axis)


def _levels(b: Builder, y: Wire, like: Wire, scale: Wire, zero: Wire | None = None) -> Wire:
    return standard(b, "QuantizeLinear", y, scale, zero or b.const(0, like.fact.dtype))


def _attributes(op: OnnxOp) -> dict[str, Any]:
    own = {k: v for k, v in op.attributes.items() if k not in ("channels_last", "opset")}
    return {"axis": -1} | own if op.op_type == "QLinearSoftmax" else own  # in every opset


@defined_by_wiring("QuantizeLinear", "DequantizeLinear")
def same_as_standard(b: Builder, op: OnnxOp, *inputs: Wire | None) -> Wire:
    return standard(b, op.op_type, *inputs, **op.attributes)


@defined_by_wiring("QLinearSigmoid", "QLinearLeakyRelu", "QLinearSoftmax")
@defined_by_wiring("QLinearAveragePool", "QLinearGlobalAveragePool")
def of_one(b: Builder, op: OnnxOp, x: Wire, *rest: Any) -> Wire:
    y, rank = _real(b, x, *rest[:2]), x.fact.rank
    if op.get("channels_last"):
        y = b.add(Transpose((0, rank - 1, *range(1, rank - 1))), y)
    y = standard(b, op.op_type[len("QLinear") :], y, opset=op.get("opset", 21), **_attributes(op))
    if op.get("channels_last"):
        y = b.add(Transpose((0, *range(2, rank), 1)), y)
    return _levels(b, y, x, *rest[2:])


@defined_by_wiring("QLinearAdd", "QLinearMul")
def of_two(b: Builder, op: OnnxOp, *inputs: Any) -> Wire:
    y = standard(b, op.op_type[len("QLinear") :], _real(b, *inputs[:3]), _real(b, *inputs[3:6]))
    return _levels(b, y, inputs[0], *inputs[6:])


@defined_by_wiring("QLinearWhere")
def where(b: Builder, op: OnnxOp, mask: Wire, *inputs: Any) -> Wire:
    y = standard(b, "Where", mask, _real(b, *inputs[:3]), _real(b, *inputs[3:6]))
    return _levels(b, y, inputs[0], *inputs[6:])


@defined_by_wiring("QLinearConcat")
def concat(b: Builder, op: OnnxOp, scale: Wire, zero: Wire, *inputs: Any) -> Wire:
    parts = [_real(b, *inputs[k : k + 3]) for k in range(0, len(inputs), 3)]
    return _levels(b, standard(b, "Concat", *parts, axis=op["axis"]), zero, scale, zero)


@defined_by_wiring("QGemm")
def gemm(b: Builder, op: OnnxOp, *inputs: Any) -> Wire:
    """The bias is in the units of the integer product. With no scale for it, the result is real."""
    left, right = _real(b, *inputs[:3]), _real(b, *inputs[3:6], axis=1 - op.get("transB", 0))
    bias, scale, zero = (*inputs[6:], None, None, None)[:3]
    if bias:
        unit = b.binary("mul", inputs[1], inputs[4])
        bias = b.binary("mul", b.cast(bias, unit.fact.dtype), unit)
    y = standard(b, "Gemm", left, right, bias, **op.attributes, beta=op.get("alpha", 1.0))
    return _levels(b, y, inputs[0], scale, zero) if scale else y


@defined_by_wiring("MatMulIntegerToFloat")
def scaled_product(b: Builder, op: OnnxOp, left: Wire, right: Wire, *rest: Any) -> Wire:
    left_scale, right_scale, left_zero, right_zero, bias = (*rest, None, None, None)[:5]
    assert left_scale and right_scale
    left_zero = left_zero or b.const(0, left.fact.dtype)
    total = standard(b, "MatMulInteger", left, right, left_zero, right_zero)
    scale = b.binary("mul", left_scale, right_scale)
    return plus(b, b.binary("mul", b.cast(total, scale.fact.dtype), scale), bias)


@defined_by_wiring("DynamicQuantizeMatMul")
def dynamic_product(
    b: Builder, op: OnnxOp, x: Wire, weights: Wire, scale: Wire, *rest: Wire | None
) -> Wire:
    levels, step, zero = b.add_node(onnx_op("DynamicQuantizeLinear", outputs=3), [x]).outputs
    return scaled_product(b, op, levels, weights, step, scale, zero, *rest)


def _unpacked(b: Builder, packed: Wire, rows: int, count: int, bits: int) -> Wire:
    """The first `count` numbers of each row. The low bits of a byte come first."""
    octets = b.add(Reshape((rows, packed.fact.size // rows, 1)), packed)
    shifted = b.binary("shift_right", octets, b.const(range(0, 8, bits), packed.fact.dtype))
    numbers = standard(b, "BitwiseAnd", shifted, b.const(2**bits - 1, packed.fact.dtype))
    return b.add(Slice(1, 0, count), b.add(Reshape((rows, numbers.fact.size // rows)), numbers))


@defined_by_wiring("MatMulNBits")
def blockwise_product(
    b: Builder, op: OnnxOp, x: Wire, packed: Wire, scales: Wire, *rest: Wire | None
) -> Wire:
    zeros, groups, bias = (*rest, None, None, None)[:3]
    if groups or op.get("weight_prepacked"):
        raise Undetermined("its weights are in an order that is not known here")
    columns, block, bits, dtype = op["N"], op["block_size"], op.get("bits", 4), x.fact.dtype
    blocks = -(-op["K"] // block)
    per_block = Reshape((columns, blocks, 1))
    if zeros and zeros.fact.dtype == np.uint8:
        zeros = _unpacked(b, zeros, columns, blocks, bits)
    middle = b.cast(b.add(per_block, zeros), dtype) if zeros else 2 ** (bits - 1)
    levels = b.cast(_unpacked(b, packed, columns, blocks * block, bits), dtype)
    centered = b.binary("sub", b.add(Reshape((columns, blocks, block)), levels), middle)
    weights = b.binary("mul", centered, b.add(per_block, scales))
    rows = b.add(Slice(1, 0, op["K"]), b.add(Reshape((columns, blocks * block)), weights))
    return plus(b, standard(b, "MatMul", x, b.add(Transpose((1, 0)), rows)), bias)


@defined_by_wiring("DynamicQuantizeLSTM")
def lstm(b: Builder, op: OnnxOp, x: Wire, *inputs: Any) -> Sequence[Wire]:
    """With real activations, which onnxruntime rounds to 8 bits before each product."""

    def weights(levels: Wire, *parameters: Wire) -> Wire:
        scale, zero = (b.add(AddAxes((1, 2)[: 3 - p.fact.rank]), p) for p in parameters)
        real = b.binary("sub", b.cast(levels, FLOAT32), b.cast(zero, FLOAT32))
        return b.add(Transpose((0, 2, 1)), b.binary("mul", real, scale))

    given = [x, weights(inputs[0], *inputs[7:9]), weights(inputs[1], *inputs[9:]), *inputs[2:7]]
    while not given[-1]:
        given.pop()
    absent = tuple(slot for slot, wire in enumerate(given) if not wire)
    real_op = OnnxOp("LSTM", op.attributes, 21, absent_inputs=absent, outputs=op.outputs)
    return b.add_node(real_op, [*filter(None, given)]).outputs
