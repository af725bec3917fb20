"""The integer ops that onnxruntime's quantizer and optimizer emit.

Each is a standard op between a dequantization and a quantization.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ....builder import Builder
from ....dtypes import FLOAT32, Array, is_float
from ....errors import FactError, Undetermined
from ....facts import positive_axis
from ....lowering.products import plus
from ....lowering.spans import repeat_elements, stack
from ....node import Wire
from ....ops import AddAxes, Broadcast, Reshape, Slice, Transpose
from ....symbolic import Dim
from ..op import DEFAULT_OPSET, OnnxOp, onnx_op
from .onnxruntime_attention import used_words
from .onnxruntime_ops import DOMAIN, defined_by_wiring, standard, used_rows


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


def _unpacked(b: Builder, packed: Wire, count: Dim, bits: int) -> Wire:
    """The first `count` numbers of each row. The low bits of a byte come first."""
    *rows, length = packed.fact.shape
    if bits < 8:
        fields = [b.binary("shift_right", packed, k) if k else packed for k in range(0, 8, bits)]
        numbers = stack(b, [b.binary("bitwise_and", x, 2**bits - 1) for x in fields], len(rows) + 1)
        packed = b.add(Reshape((*rows, length * len(fields))), numbers)
    return packed if packed.fact.shape[-1] == count else b.add(Slice(len(rows), 0, count), packed)


def _real_blocks(
    b: Builder, packed: Wire, scales: Wire, zeros: Wire | None, count: Dim, block: int, bits: int
) -> Wire:
    """Rows of `count` levels in bytes. The zero points are packed too, or are the middle level."""
    if zeros:
        zeros = _unpacked(b, zeros, scales.fact.shape[-1], bits)
    else:
        zeros = b.add(Broadcast(scales.fact.shape), b.const(2 ** (bits - 1), packed.fact.dtype))
    levels = _unpacked(b, packed, count, bits)
    return standard(b, "DequantizeLinear", levels, scales, zeros, axis=-1, block_size=block)


@defined_by_wiring("MatMulNBits")
def blockwise_product(
    b: Builder, op: OnnxOp, x: Wire, packed: Wire, scales: Wire, *rest: Wire | None
) -> Wire:
    zeros, groups, bias = (*rest, None, None, None)[:3]
    if groups or op.get("weight_prepacked"):
        raise Undetermined("its weights are in an order that is not known here")

    def by_column(each: Wire) -> Wire:
        return b.add(Reshape((op["N"], each.fact.size // op["N"])), each)

    packed, scales, zeros = by_column(packed), by_column(scales), zeros and by_column(zeros)
    block, bits = op["block_size"], op.get("bits", 4)
    if zeros and is_float(zeros.fact.dtype):  # no quantizer has a zero point between its levels
        shift = b.binary("mul", b.binary("sub", 2 ** (bits - 1), zeros), scales)
        shift = b.add(Slice(1, 0, op["K"]), repeat_elements(b, shift, (1, block)))
        rows = plus(b, _real_blocks(b, packed, scales, None, op["K"], block, bits), shift)
    else:
        rows = _real_blocks(b, packed, scales, zeros, op["K"], block, bits)
    return plus(b, standard(b, "MatMul", x, b.add(Transpose((1, 0)), rows)), bias)


def _gathered_blocks(op: OnnxOp, table: Array, indices: Array, *rest: Any) -> Sequence[Any]:
    axis, parameters = op.get("gather_axis", 0), [each for each in rest if each is not None]
    if any(each.shape[axis] != table.shape[axis] for each in parameters) or not indices.size:
        return table, indices, *rest  # rows share their scales
    indices, table, *parameters = used_rows(indices, axis, table, *parameters)
    return table, indices, *parameters


@defined_by_wiring("GatherBlockQuantized", trim=_gathered_blocks)
def blockwise_gather(
    b: Builder, op: OnnxOp, table: Wire, indices: Wire, scales: Wire, zeros: Wire | None = None
) -> Wire:
    axis, block = op.get("quantize_axis", 1), op.get("block_size", 128)
    if table.fact.dtype == np.uint8:
        if positive_axis(axis, table.fact.rank) != table.fact.rank - 1:
            raise FactError("bytes must be quantized along their last axis")
        bits = op.get("bits", 4)
        real = _real_blocks(b, table, scales, zeros, table.fact.shape[-1] * 8 // bits, block, bits)
    else:
        block = block or table.fact.shape[int(axis)]
        real = standard(b, "DequantizeLinear", table, scales, zeros, axis=axis, block_size=block)
    return standard(b, "Gather", real, indices, axis=op.get("gather_axis", 0))


def _float_op(
    b: Builder, op: OnnxOp, op_type: str, inputs: Sequence[Wire | None], domain: str = DOMAIN
) -> Sequence[Wire]:
    """The op on floats that has the same attributes and outputs."""
    last = max(slot for slot, wire in enumerate(inputs) if wire)
    absent = tuple(slot for slot, wire in enumerate(inputs[:last]) if not wire)
    opset = op.opset if domain else DEFAULT_OPSET
    real = OnnxOp(op_type, op.attributes, opset, domain, absent_inputs=absent, outputs=op.outputs)
    return b.add_node(real, [*filter(None, inputs)]).outputs


@defined_by_wiring("QAttention", mask=5)
def attention(
    b: Builder, op: OnnxOp, x: Wire, weights: Wire, shift: Wire, *rest: Any
) -> Sequence[Wire]:
    (x_scale, scale), (mask, x_zero, zero, past) = rest[:2], (*rest[2:], *[None] * 4)[:4]
    given = [_real(b, x, x_scale, x_zero), _real(b, weights, scale, zero), shift, mask, past]
    return _float_op(b, op, "Attention", given)


@defined_by_wiring("QEmbedLayerNormalization", mask=7, trim=used_words)
def embed(b: Builder, op: OnnxOp, *inputs: Any) -> Sequence[Wire]:
    """The three tables, the scale and the shift each have one scale and one zero point."""
    stored = zip(inputs[2:7], inputs[8:13], inputs[13:], strict=True)
    real = [levels and _real(b, levels, scale, zero) for levels, scale, zero in stored]
    return _float_op(b, op, "EmbedLayerNormalization", [*inputs[:2], *real, inputs[7]])


@defined_by_wiring("DynamicQuantizeLSTM")
def lstm(b: Builder, op: OnnxOp, x: Wire, *inputs: Any) -> Sequence[Wire]:
    """With real activations, which onnxruntime rounds to 8 bits before each product."""

    def weights(levels: Wire, *parameters: Wire) -> Wire:
        scale, zero = (b.add(AddAxes((1, 2)[: 3 - p.fact.rank]), p) for p in parameters)
        real = b.binary("sub", b.cast(levels, FLOAT32), b.cast(zero, FLOAT32))
        return b.add(Transpose((0, 2, 1)), b.binary("mul", real, scale))

    given = [x, weights(inputs[0], *inputs[7:9]), weights(inputs[1], *inputs[9:]), *inputs[2:7]]
    return _float_op(b, op, "LSTM", given, domain="")
