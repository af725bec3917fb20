"""Quantizing ops, as `saturate(round(x / scale) + zero)`."""

from dataclasses import replace
from typing import Any

import ml_dtypes
import numpy as np

from ....dtypes import FLOAT64, Array, DType, is_integer
from ....op import Context
from ..schema_op import SchemaOp
from .standard import definition, standard
from .windows import conv

_BEYOND_ALL_LEVELS = 2**20
"""More steps than 16 bits hold, and fewer than overflow an int32."""


@definition("QuantizeLinear")
def quantize(context: Context, op: SchemaOp, x: Array, scale: Array, zero: Any = None) -> Any:
    """The standard one casts to int32 before it saturates, and so wraps around."""
    (y,) = standard(context, op, x, scale, zero)
    reach = _BEYOND_ALL_LEVELS * np.abs(scale.astype(FLOAT64)).min(initial=np.inf)
    if not is_integer(y.dtype) or float(np.abs(x).max(initial=0)) <= reach:
        return y
    # Only the standard one knows which scale an element has. Levels of 1 show that.
    layout = {k: v for k, v in op.attributes.items() if k in ("axis", "block_size")}
    inverse = replace(op, op_type="DequantizeLinear", attributes=layout, opset=max(op.opset, 21))
    (scales,) = standard(context, inverse, np.ones(x.shape, np.int8), scale)
    steps = x / scales.astype(x.dtype)
    return np.where(
        np.abs(steps.astype(FLOAT64)) > _BEYOND_ALL_LEVELS, _saturated(steps, y.dtype), y
    )


@definition("QLinearConv")
def quantized_conv(context: Context, op: SchemaOp, *inputs: Array) -> Array:
    """The standard one adds the zero point before it rounds, and has per-filter scales in 2D."""
    x, x_scale, x_zero, w, w_scale, w_zero, scale, zero, *bias = inputs
    per_filter = (-1, *[1] * (x.ndim - 2))
    centered = x.astype(FLOAT64) - x_zero, w.astype(FLOAT64) - w_zero.reshape(*per_filter, 1)
    real = conv(context, op, *centered, *bias) * (x_scale * w_scale.reshape(per_filter) / scale)
    return _saturated(np.rint(real) + zero, zero.dtype)


def _saturated(levels: Array, dtype: DType) -> Array:
    limits: Any = ml_dtypes.iinfo(dtype)
    return np.clip(levels.astype(FLOAT64), limits.min, limits.max).astype(np.int32).astype(dtype)
