"""Reductions and normalizations, in float32 at least and in patterns that runtimes fuse."""

import math
from collections.abc import Callable, Sequence

from ..builder import Builder
from ..dtypes import accumulator
from ..node import Wire
from ..ops import AddAxes, Identity, Iff, Reduce
from .products import require_broadcast

Axes = tuple[int, ...]


def reduced(b: Builder, kind: str, x: Wire, over: Axes) -> Wire:
    return b.add(Reduce(kind, over), x, name=kind) if over else b.add(Identity(), x)


def log_sum_exp(b: Builder, x: Wire, over: Axes) -> Wire:
    peak = reduced(b, "max", x, over)
    finite = b.binary("less", b.unary("abs", peak), math.inf)
    shift = b.add(Iff(), finite, peak, b.const(0, x.fact.dtype), name="shift")
    total = reduced(b, "sum", b.unary("exp", b.binary("sub", x, shift)), over)
    return b.binary("add", b.unary("log", total), shift)


def norm(b: Builder, x: Wire, over: Axes, p: float) -> Wire:
    wide = b.cast(x, accumulator(x.fact.dtype))
    terms = b.binary("mul", wide, wide, name="square") if p == 2 else b.unary("abs", wide)
    total = reduced(b, "sum", terms if p in (1, 2) else b.binary("pow", terms, p), over)
    if p != 1:
        total = b.unary("sqrt", total) if p == 2 else b.binary("pow", total, 1 / p, name="root")
    return b.cast(total, x.fact.dtype)


def per_channel(b: Builder, values: Wire, rank: int) -> Wire:
    """`values` with its first axis on axis 1 of a tensor of this rank."""
    added = tuple(range(values.fact.rank, rank - 1))
    return b.add(AddAxes(added), values) if added else values


def over_root_mean_square(b: Builder, x: Wire, over: Axes, epsilon: float) -> tuple[Wire, Wire]:
    """The quotient and the divisor, which stay in the wider dtype."""
    wide = b.cast(x, accumulator(x.fact.dtype))
    mean_square = reduced(b, "mean", b.binary("pow", wide, 2, name="square"), over)
    root = b.unary("sqrt", b.binary("add", mean_square, epsilon))
    return b.binary("div", wide, root), root


def standardize(b: Builder, x: Wire, over: Axes, epsilon: float) -> tuple[Wire, Wire, Wire]:
    """The result, the mean and the standard deviation."""
    wide = b.cast(x, accumulator(x.fact.dtype))
    mean = reduced(b, "mean", wide, over)
    centered = b.binary("sub", wide, mean, name="centered")
    normal, deviation = over_root_mean_square(b, centered, over, epsilon)
    return b.cast(normal, x.fact.dtype), mean, deviation


def affine(b: Builder, x: Wire, scale: Wire, bias: Wire | None) -> Wire:
    for name, operand in ("scale", scale), ("bias", bias):
        if operand:
            require_broadcast(name, operand.fact.shape, x.fact.shape)
    scaled = b.binary("mul", x, scale, name="scale")
    return b.binary("add", scaled, bias, name="shift") if bias else scaled


def batch_normalize(
    b: Builder,
    x: Wire,
    parameters: Sequence[Wire],
    epsilon: float,
    place: Callable[[Wire], Wire] = lambda x: x,
) -> Wire:
    """By a scale, a bias, a mean and a variance, which `place` lines up with the input."""
    working = accumulator(x.fact.dtype)
    scale, bias, mean, variance = (b.cast(wire, working) for wire in parameters)
    deviation = b.unary("sqrt", b.binary("add", variance, epsilon))
    factor = b.binary("div", scale, deviation, name="factor")
    mean, factor, bias = map(place, (mean, factor, bias))
    centered = b.binary("sub", b.cast(x, working), mean, name="centered")
    return b.cast(affine(b, centered, factor, bias), x.fact.dtype)
