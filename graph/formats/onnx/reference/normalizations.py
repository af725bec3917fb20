"""Normalizations, by the formulas of the specification and in the precision of their inputs."""

from typing import Any

import numpy as np

from ....dtypes import Array
from ....op import Context
from ..schema_op import SchemaOp
from ..tensors import dtype_of
from .standard import definition, standard


def _mean(x: Array, first_axis: int) -> Array:
    axes = tuple(range(x.ndim)[first_axis:])
    return x.sum(axes, keepdims=True) / x.dtype.type(np.prod(x.shape[first_axis:]))


def _standardized(op: SchemaOp, x: Array, first_axis: int) -> tuple[Array, Array, Array]:
    mean = _mean(x, first_axis)
    centered = x - mean
    deviation = np.sqrt(_mean(np.square(centered), first_axis) + op["epsilon"])
    return centered / deviation, mean, deviation


def _on_axis_1(values: Array, x: Array) -> Array:
    return values.reshape(values.shape + (1,) * (x.ndim - 1 - values.ndim))


@definition("LayerNormalization")
def layer_norm(
    context: Context, op: SchemaOp, x: Array, scale: Array, bias: Array | None = None
) -> tuple[Array, ...]:
    """The standard one works in float32 even on float64."""
    normal, mean, deviation = _standardized(op, x, op["axis"])
    stash = x.dtype if context.wide else dtype_of(op["stash_type"])
    y = normal * scale if bias is None else normal * scale + bias
    return y, mean.astype(stash), (1 / deviation).astype(stash)


@definition("RMSNormalization")
def rms_norm(context: Context, op: SchemaOp, x: Array, scale: Array) -> Array:
    """The standard one works in float32 even on float64."""
    normal = x / np.sqrt(_mean(np.square(x), op["axis"]) + op["epsilon"])
    return normal.astype(scale.dtype, copy=False) * scale


@definition("InstanceNormalization")
def instance_norm(context: Context, op: SchemaOp, x: Array, scale: Array, bias: Array) -> Array:
    """The standard one warns about an empty tensor."""
    return _standardized(op, x, 2)[0] * _on_axis_1(scale, x) + _on_axis_1(bias, x)


@definition("GroupNormalization")
def group_norm(context: Context, op: SchemaOp, x: Array, scale: Array, bias: Array) -> Array:
    """The standard one subtracts the squared mean from the mean square, which cancels."""
    groups, size = op["num_groups"], x.shape[1] // op["num_groups"]
    normal = _standardized(op, x.reshape(len(x), groups, size, *x.shape[2:]), 2)[0]
    if op.opset < 21:
        scale, bias = scale.repeat(size), bias.repeat(size)
    return normal.reshape(x.shape) * _on_axis_1(scale, x) + _on_axis_1(bias, x)


@definition("BatchNormalization")
def batch_norm(context: Context, op: SchemaOp, x: Array, *parameters: Array) -> Any:
    """Before opset 14 the standard one always trains; only further outputs should make it."""
    if op.get("training_mode"):
        return standard(context, op, x, *parameters)
    scale, bias, mean, variance = parameters
    statistics: list[Array] = []
    if op.outputs > 1:
        axes = (0, *range(2, x.ndim)) if op.get("spatial", 1) else 0
        own = x.mean(axes), x.var(axes)
        kept = op["momentum"]
        statistics = [
            mean * kept + own[0] * (1 - kept),
            variance * kept + own[1] * (1 - kept),
            *own,
        ]
        mean, variance = own
    y = x - _on_axis_1(mean, x)
    y *= _on_axis_1(scale / np.sqrt(variance + op["epsilon"]), x)
    y += _on_axis_1(bias, x)
    return y.astype(x.dtype, copy=False), *statistics
