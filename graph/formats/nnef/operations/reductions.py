"""Reductions, and the normalisations that are made of them."""

from __future__ import annotations

from ....builder import Builder
from ....facts import positive_axis
from ....lowering.reductions import batch_normalize, norm, over_root_mean_square
from ....node import Wire
from ....ops import AddAxes, ArgExtreme, Cumulative, Reduce, RemoveAxes, Reshape, Softmax, Transpose
from ....symbolic import product
from ..op import Datum, Ints, Operand, Wires, operation
from .arithmetic import square
from .wiring import aligned, axes_of, binary


def reduce(b: Builder, kind: str, x: Wire, axes: Ints) -> Wire:
    return b.add(Reduce(kind, axes_of(axes, x.fact.rank)), x)


def _register_reduction(kind: str, *names: str) -> None:
    @operation(*names)
    def _(b: Builder, input: Wire, axes: Ints) -> Wire:
        return reduce(b, kind, input, axes)


def _register_search(name: str, kind: str, last: bool) -> None:
    @operation(name)
    def _(b: Builder, input: Wire, axes: Ints) -> Wire:
        """Over several axes, the index counts through them in row-major order."""
        over, shape = axes_of(axes, input.fact.rank), input.fact.shape
        if len(over) == 1:
            return b.add(ArgExtreme(kind, over[0], last), input)
        kept = tuple(axis for axis in range(len(shape)) if axis not in over)
        merged = (*(shape[axis] for axis in kept), product(shape[axis] for axis in over))
        flat = b.add(Reshape(merged), b.add(Transpose(kept + over), input))
        found = b.add(RemoveAxes((len(kept),)), b.add(ArgExtreme(kind, len(kept), last), flat))
        return b.add(AddAxes(over), found)


_register_reduction("max", "max_reduce", "any_reduce")
_register_reduction("min", "min_reduce", "all_reduce")
_register_reduction("mean", "mean_reduce")
_register_reduction("prod", "tract_core_product_reduce")
_register_search("argmax_reduce", "max", last=False)
_register_search("argmin_reduce", "min", last=False)
_register_search("tract_core_argmax_reduce_last", "max", last=True)
_register_search("tract_core_argmin_reduce_last", "min", last=True)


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
    return b.add(Cumulative("sum", positive_axis(axis, input.fact.rank), exclusive, reverse), input)


def divided(b: Builder, x: Wire, size: Wire, bias: float, epsilon: float) -> Wire:
    return b.binary("div", x, b.binary("max", b.binary("add", size, bias), epsilon))


@operation("l1_normalization")
def l1(b: Builder, input: Wire, axes: Ints, bias: float = 0.0, epsilon: float = 0.0) -> Wire:
    return divided(b, input, norm(b, input, axes_of(axes, input.fact.rank), 1), bias, epsilon)


@operation("l2_normalization")
def l2(b: Builder, input: Wire, axes: Ints, bias: float = 0.0, epsilon: float = 0.0) -> Wire:
    return divided(b, input, norm(b, input, axes_of(axes, input.fact.rank), 2), bias, epsilon)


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
    x, *parameters = aligned(b, input, scale, offset, mean, variance)
    return batch_normalize(b, x, parameters, epsilon)


@operation("tract_core_rms_norm", "tract_transformers_rms_norm")
def rms_norm(b: Builder, input: Wire, axis: int, eps: float = 1e-6) -> Wire:
    normal, _ = over_root_mean_square(b, input, axes_of([axis], input.fact.rank), eps)
    return b.cast(normal, input.fact.dtype)


@operation("tract_core_scaled_rms_norm")
def scaled_rms_norm(
    b: Builder, input: Wire, scale: Wire, axis: int, eps: float = 1e-6, out_dt: Datum | None = None
) -> Wire:
    normal, _ = over_root_mean_square(b, input, axes_of([axis], input.fact.rank), eps)
    along = (1,) * positive_axis(axis, input.fact.rank) + (scale.fact.size,)
    scale = b.add(Reshape(along), b.cast(scale, normal.fact.dtype))
    return b.cast(binary(b, "mul", normal, scale), input.fact.dtype if out_dt is None else out_dt)
