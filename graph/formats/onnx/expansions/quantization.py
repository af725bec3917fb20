"""The quantization ops. They stay whole, so that a written model keeps its integer kernels."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np
from onnx import numpy_helper

from ....axes import AxesMapping
from ....builder import Builder
from ....casting import converted
from ....dtypes import FLOAT32, FLOAT64, Array, DType, is_float, is_integer
from ....facts import Fact, positive_axis
from ....node import Wire
from ....op import Context
from ....traits import Trait, Traits
from ..op import DEFAULT_OPSET, OnnxOp, kernel
from ..tensors import dtype_of

_UINT8: DType = np.dtype(np.uint8)
_INT32: DType = np.dtype(np.int32)

_EXACT_SUMS = 0.99 * 2**24
"""float32 holds every integer up to 2²⁴. The rest is for the rounding of the bound itself."""


def _spread(op: OnnxOp, parameter: Array, x: Array) -> Array:
    """A scale or a zero point, ready to broadcast: per tensor, per axis or per block."""
    if parameter.size == 1:
        return parameter.reshape(())
    axis = positive_axis(op.get("axis", 1), x.ndim)
    if block := op.get("block_size"):
        repeated = parameter.repeat(min(int(block), x.shape[axis]), axis)
        return repeated[(slice(None),) * axis + (slice(x.shape[axis]),)]
    return parameter.reshape(x.shape[axis], *[1] * (x.ndim - axis - 1))


def _axes(op: OnnxOp, output: Fact, x: Fact, *parameters: Fact | None) -> AxesMapping | None:
    labels, axis = tuple(range(output.rank)), int(op.get("axis", 1))
    mapped: list[tuple[int | None, ...]] = [labels]
    for fact in filter(None, parameters):
        if fact.size == 1:
            mapped.append((None,) * fact.rank)
        elif not op.get("block_size") and fact.shape == (x.shape[axis],):
            mapped.append((labels[axis],))
        else:
            return None
    return AxesMapping(tuple(mapped), labels)


def _saturate(values: Array, zero: Any, dtype: DType) -> Array:
    limits: Any = ml_dtypes.iinfo(dtype)
    shifted = np.asarray(np.rint(values) + np.asarray(zero).astype(FLOAT32))
    return shifted.clip(limits.min, limits.max, shifted).astype(_INT32).astype(dtype)


def _stored_as(op: OnnxOp, zero: Fact | Array | None) -> DType:
    if zero is not None:
        return zero.dtype
    return dtype_of(op["output_dtype"]) if op.get("output_dtype") else _UINT8


def _quantized(op: OnnxOp, x: Fact, scale: Fact, zero: Fact | None = None) -> Fact:
    return Fact(_stored_as(op, zero), x.shape)


@kernel(
    "QuantizeLinear", facts=_quantized, axes=_axes, traits=Traits(Trait.JUMPS | Trait.QUANTIZES)
)
def quantize(
    context: Context, op: OnnxOp, x: Array, scale: Array, zero: Array | None = None
) -> Array:
    dtype = _stored_as(op, zero)
    if op.get("precision") and not context.wide:
        x, scale = (each.astype(dtype_of(op["precision"])) for each in (x, scale))
    steps = np.asarray(x / _spread(op, scale, x))
    steps = steps.astype(FLOAT64 if steps.dtype == FLOAT64 else FLOAT32, copy=False)
    offset = 0 if zero is None else _spread(op, zero, x).astype(FLOAT32)
    if is_integer(dtype):
        return _saturate(steps, offset, dtype)
    steps = np.where(offset == 0, steps, steps + offset)  # a sum would lose the sign of -0
    saturating = op.get("saturate") and dtype != FLOAT64
    return numpy_helper.saturate_cast(steps, dtype) if saturating else steps.astype(dtype)


def _real_dtype(op: OnnxOp, scale: Fact | Array) -> DType:
    return dtype_of(op["output_dtype"]) if op.get("output_dtype") else scale.dtype


def _dequantized(op: OnnxOp, x: Fact, scale: Fact, zero: Fact | None = None) -> Fact:
    return Fact(_real_dtype(op, scale), x.shape)


@kernel("DequantizeLinear", facts=_dequantized, axes=_axes, traits=Traits(Trait.DEQUANTIZES))
def dequantize(
    context: Context, op: OnnxOp, x: Array, scale: Array, zero: Array | None = None
) -> Array:
    working = FLOAT64 if context.wide else FLOAT32
    steps = x.astype(working)
    if zero is not None:
        steps -= _spread(op, zero.astype(working), x)
    steps *= _spread(op, scale.astype(working), x)
    return steps if context.wide else converted(steps, _real_dtype(op, scale))


def _dynamic_facts(op: OnnxOp, x: Fact) -> tuple[Fact, ...]:
    return Fact(_UINT8, x.shape), Fact(x.dtype, ()), Fact(_UINT8, ())


@kernel("DynamicQuantizeLinear", facts=_dynamic_facts, traits=Traits(Trait.JUMPS | Trait.QUANTIZES))
def dynamic_quantize(context: Context, op: OnnxOp, x: Array) -> tuple[Array, ...]:
    low, high = x.min(initial=0), x.max(initial=0)
    scale = np.asarray((high - low) / 255 if high > low else 1, x.dtype)
    zero = _saturate(-low / scale, 0, _UINT8)
    return _saturate(x / scale, zero, _UINT8), scale, zero


def _real_op(op: OnnxOp) -> OnnxOp:
    """The float op whose sums are the exact integer ones, and run on BLAS."""
    return OnnxOp("Conv" if _convolves(op) else "MatMul", op.attributes, DEFAULT_OPSET)


def _convolves(op: OnnxOp) -> bool:
    return "Conv" in op.op_type


def _aligned(op: OnnxOp, parameter: Array | None, slot: int, rank: int) -> Array:
    """A vector holds one value per row of a left matrix, or per filter or column on the right."""
    if parameter is None:
        return np.zeros((), FLOAT64)
    if parameter.size == 1:
        parameter = parameter.reshape(())
    elif parameter.ndim == 1 and (_convolves(op) or slot == 0):
        parameter = parameter.reshape(-1, *[1] * (rank - 1 if _convolves(op) else 1))
    return parameter.astype(FLOAT64)


def _integer_product(
    context: Context, op: OnnxOp, operands: tuple[Array, Array], zeros: tuple[Array | None, ...]
) -> Array:
    """Exact: in float32 if every partial sum fits its digits, and else in float64."""
    centered = [x.astype(FLOAT32) for x in operands]
    for slot, (x, zero) in enumerate(zip(centered, zeros, strict=True)):
        if zero is not None and zero.any():
            x -= _aligned(op, zero, slot, x.ndim).astype(FLOAT32)
    if not all(is_integer(x.dtype) for x in operands) or _sum_bound(op, *centered) > _EXACT_SUMS:
        centered = [x.astype(FLOAT64) for x in centered]
    return _real_op(op).run(centered, context)[0]


def _sum_bound(op: OnnxOp, x: Array, w: Array) -> float:
    """No part of a dot product exceeds the product of the two vectors' lengths."""
    if _convolves(op):
        windows, x, w = math.prod(w.shape[2:]), np.moveaxis(x, 1, -1), np.moveaxis(w, 1, -1)
    else:
        windows, w = 1, w.mT if w.ndim > 1 else w
    squares = (float(np.einsum("...k,...k", each, each).max(initial=0)) for each in (x, w))
    return windows * math.sqrt(math.prod(squares))


def _real_operands(op: OnnxOp, inputs: tuple[Any, ...]) -> list[Fact]:
    return [Fact(FLOAT64, inputs[k].shape) for k in (0, 3 if "QLinear" in op.op_type else 1)]


def _product_facts(op: OnnxOp, *inputs: Any) -> Fact:
    (real,) = _real_op(op).infer(_real_operands(op, inputs))
    return Fact(inputs[7].dtype if "QLinear" in op.op_type else _INT32, real.shape)


def _product_traits(op: OnnxOp, *inputs: Any) -> Traits:
    real = _real_op(op).traits(_real_operands(op, inputs), [_product_facts(op, *inputs)])
    return replace(real, flags=Trait.CONTRACTS | Trait.JUMPS) if "QLinear" in op.op_type else real


def _real_product(b: Builder, op: OnnxOp, *operands: Sequence[Wire | None]) -> Wire:
    """Each operand is levels, a scale and perhaps a zero point. A third one is the bias."""
    axes = (1, 0, 0) if _convolves(op) else (-2, -1)
    real = [
        b.add(OnnxOp("DequantizeLinear", {"axis": axis}, DEFAULT_OPSET), *filter(None, operand))
        for axis, operand in zip(axes, operands, strict=False)
    ]
    return b.add(_real_op(op), *real)


def _define_integer(b: Builder, op: OnnxOp, x: Wire, w: Wire, *zeros: Wire | None) -> Wire:
    one, (x_zero, w_zero) = b.const(1, FLOAT32), (*zeros, None, None)[:2]
    return b.cast(_real_product(b, op, (x, one, x_zero), (w, one, w_zero)), _INT32)


def _define_quantized(b: Builder, op: OnnxOp, *inputs: Wire) -> Wire:
    bias = [(levels, b.binary("mul", inputs[1], inputs[4])) for levels in inputs[8:] if levels]
    real = _real_product(b, op, inputs[:3], inputs[3:6], *bias)
    return b.add(OnnxOp("QuantizeLinear", {"axis": -2}, DEFAULT_OPSET), real, *inputs[6:8])


_product = partial(kernel, facts=_product_facts, traits=_product_traits)


@_product("MatMulInteger", "ConvInteger", define=_define_integer)
def integer_product(
    context: Context, op: OnnxOp, x: Array, w: Array, *zeros: Array | None
) -> Array:
    return _integer_product(context, op, (x, w), (*zeros, None, None)[:2]).astype(_INT32)


@_product("QLinearMatMul", "QLinearConv", define=_define_quantized)
def quantized_product(context: Context, op: OnnxOp, *inputs: Array) -> Array:
    x, x_scale, x_zero, w, w_scale, w_zero, scale, zero = inputs[:8]
    bias = inputs[8] if inputs[8:] else None
    total = _integer_product(context, op, (x, w), (x_zero, w_zero))
    rank = total.ndim - 1
    total = total + _aligned(op, bias, 1, rank)
    real = total * _aligned(op, x_scale, 0, rank) * _aligned(op, w_scale, 1, rank)
    steps = real / _aligned(op, scale, 0, rank)
    if is_float(zero.dtype):
        return numpy_helper.saturate_cast(steps + _aligned(op, zero, 0, rank), zero.dtype)
    return _saturate(steps, _aligned(op, zero, 0, rank), zero.dtype)
