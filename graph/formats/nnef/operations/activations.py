"""Activation functions that are more than one core op."""

from __future__ import annotations

import math

from ....builder import Builder
from ....node import Wire
from ..op import Operand, operation
from .wiring import aligned, choose


@operation("prelu")
def prelu(b: Builder, x: Operand, alpha: Operand) -> Wire:
    x, alpha = aligned(b, x, alpha)
    return choose(b, b.binary("less", x, 0), b.binary("mul", alpha, x), x)


@operation("leaky_relu")
def leaky_relu(b: Builder, x: Wire, alpha: float) -> Wire:
    return prelu(b, x, b.const(alpha, x.fact.dtype))


@operation("elu")
def elu(b: Builder, x: Wire, alpha: float = 1.0) -> Wire:
    below = b.binary("mul", alpha, b.binary("sub", b.unary("exp", x), 1))
    return choose(b, b.binary("less", x, 0), below, x)


@operation("selu")
def selu(b: Builder, x: Wire, alpha: float = 1.67326319, lambda_: float = 1.05070102) -> Wire:
    return b.binary("mul", lambda_, elu(b, x, alpha))


@operation("softabs")
def softabs(b: Builder, x: Wire, epsilon: float) -> Wire:
    return b.unary("sqrt", b.binary("add", b.binary("mul", x, x), epsilon))


@operation("silu")
def silu(b: Builder, x: Wire) -> Wire:
    return b.binary("mul", x, b.unary("sigmoid", x))


@operation("tract_core_silu", "tract_transformers_silu")
def tract_silu(b: Builder, input: Wire) -> Wire:
    return silu(b, input)


@operation("gelu")
def gelu(b: Builder, x: Wire) -> Wire:
    """The standard defines it by this approximation."""
    return b.binary("mul", x, b.unary("sigmoid", b.binary("mul", 1.702, x)))


@operation("tract_core_gelu_approx", "tract_transformers_gelu_approx")
def gelu_approx(b: Builder, input: Wire, fast_impl: bool = False) -> Wire:
    """The fast one squares where the usual one cubes."""
    bend = b.binary("mul", 0.044715, b.binary("pow", input, 2 if fast_impl else 3))
    inner = b.binary("mul", math.sqrt(2 / math.pi), b.binary("add", input, bend))
    return b.binary("mul", b.binary("mul", 0.5, input), b.binary("add", 1, b.unary("tanh", inner)))


@operation("tract_core_hard_swish")
def hard_swish(b: Builder, x: Wire) -> Wire:
    gate = b.binary("max", b.binary("min", b.binary("add", x, 3), 6), 0)
    return b.binary("mul", x, b.binary("div", gate, 6))
