"""Reductions, and the normalisations that are made of them."""

from __future__ import annotations

from ....builder import Builder
from ....dtypes import accumulator
from ....facts import positive_axis
from ....node import Wire
from ....ops import AddAxes, Reduce, Reshape, Softmax, Transpose
from ....symbolic import product
from ..op import Datum, Ints, Operand, Wires, operation
from .arithmetic import rsqrt, square
from .wiring import aligned, axes_of, binary, onnx


def reduce(b: Builder, kind: str, x: Wire, axes: Ints) -> Wire:
    return b.add(Reduce(kind, axes_of(axes, x.fact.rank)), x)


def _register_reduction(kind: str, *names: str) -> None:
    @operation(*names)
    def _(b: Builder, input: Wire, axes: Ints) -> Wire:
        return reduce(b, kind, input, axes)


def _register_search(name: str, op_type: str, last: int) -> None:
    @operation(name)
    def _(b: Builder, input: Wire, axes: Ints) -> Wire:
        """Over several axes, the index counts through them in row-major order."""
        over, shape = axes_of(axes, input.fact.rank), input.fact.shape
        if len(over) == 1:
            return onnx(b, op_type, input, axis=over[0], select_last_index=last)
        kept = tuple(axis for axis in range(len(shape)) if axis not in over)
        merged = (*(shape[axis] for axis in kept), product(shape[axis] for axis in over))
        flat = b.add(Reshape(merged), b.add(Transpose(kept + over), input))
        found = onnx(b, op_type, flat, axis=-1, keepdims=0, select_last_index=last)
        return b.add(AddAxes(over), found)


_register_reduction("max", "max_reduce", "any_reduce")
_register_reduction("min", "min_reduce", "all_reduce")
_register_reduction("mean", "mean_reduce")
_register_reduction("prod", "tract_core_product_reduce")
_register_search("argmax_reduce", "ArgMax", last=0)
_register_search("argmin_reduce", "ArgMin", last=0)
_register_search("tract_core_argmax_reduce_last", "ArgMax", last=1)
_register_search("tract_core_argmin_reduce_last", "ArgMin", last=1)


@operation("sum_reduce")
def sum_reduce(b: Builder, input: Wire, axes: Ints, normalize: bool = False) -> Wire:
    return reduce(b, "mean" if normalize else "sum", input, axes)


@operation("moments", results=2)
def moments(b: Builder, input: Wire, axes: Ints) -> Wires:
    mean = reduce(b, "mean", input, axes)
    return mean, reduce(b, "mean", square(b, b.binary("sub", input, mean)), axes)


@operation("softmax", "tract_core_softmax")
def softmax(b: Builder, x: Wire, axes: Ints = (1,)) -> Wire:
    return b.add(Softmax(axes_of(axes, x.fact.rank)), x)


@operation("tract_core_log_softmax")
def log_softmax(b: Builder, x: Wire, axes: Ints) -> Wire:
    return b.add(Softmax(axes_of(axes, x.fact.rank), log=True), x)


@operation("tract_core_cumsum")
def cumsum(
    b: Builder, input: Wire, axis: int, exclusive: bool = False, reverse: bool = False
) -> Wire:
    along = b.const(positive_axis(axis, input.fact.rank))
    return onnx(b, "CumSum", input, along, exclusive=int(exclusive), reverse=int(reverse))


def divided(b: Builder, x: Wire, norm: Wire, bias: float, epsilon: float) -> Wire:
    return b.binary("div", x, b.binary("max", b.binary("add", norm, bias), epsilon))


@operation("l1_normalization")
def l1(b: Builder, input: Wire, axes: Ints, bias: float = 0.0, epsilon: float = 0.0) -> Wire:
    return divided(b, input, reduce(b, "sum", b.unary("abs", input), axes), bias, epsilon)


@operation("l2_normalization")
def l2(b: Builder, input: Wire, axes: Ints, bias: float = 0.0, epsilon: float = 0.0) -> Wire:
    norm = b.unary("sqrt", reduce(b, "sum", square(b, input), axes))
    return divided(b, input, norm, bias, epsilon)


@operation("batch_normalization")
def batch_normalization(
    b: Builder,
    input: Operand,
    mean: Operand,
    variance: Operand,
    offset: Operand,
    scale: Operand,
    epsilon: float,
) -> Wire:
    x, mean, variance, offset, scale = aligned(b, input, mean, variance, offset, scale)
    scaled = b.binary("mul", scale, b.binary("sub", x, mean))
    deviation = b.unary("sqrt", b.binary("add", variance, epsilon))
    return b.binary("add", offset, b.binary("div", scaled, deviation))


def _over_root_mean_square(b: Builder, x: Wire, axis: int, eps: float) -> Wire:
    x = b.cast(x, accumulator(x.fact.dtype))
    mean = reduce(b, "mean", square(b, x), (axis,))
    return b.binary("mul", x, rsqrt(b, b.binary("add", mean, eps)))


@operation("tract_core_rms_norm", "tract_transformers_rms_norm")
def rms_norm(b: Builder, input: Wire, axis: int, eps: float = 1e-6) -> Wire:
    return b.cast(_over_root_mean_square(b, input, axis, eps), input.fact.dtype)


@operation("tract_core_scaled_rms_norm")
def scaled_rms_norm(
    b: Builder, input: Wire, scale: Wire, axis: int, eps: float = 1e-6, out_dt: Datum | None = None
) -> Wire:
    normal = _over_root_mean_square(b, input, axis, eps)
    along = (1,) * positive_axis(axis, input.fact.rank) + (scale.fact.size,)
    scale = b.add(Reshape(along), b.cast(scale, normal.fact.dtype))
    return b.cast(binary(b, "mul", normal, scale), input.fact.dtype if out_dt is None else out_dt)
