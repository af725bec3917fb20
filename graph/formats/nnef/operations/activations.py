"""Activation functions that are more than one core op."""

from __future__ import annotations

from ....builder import Builder
from ....lowering import activations
from ....node import Wire
from ..op import Operand, operation
from .wiring import aligned

operation("leaky_relu")(activations.leaky_relu)
operation("tract_core_hard_swish")(activations.hard_swish)


@operation("prelu")
def prelu(b: Builder, x: Operand, alpha: Operand) -> Wire:
    return activations.prelu(b, *aligned(b, x, alpha))


@operation("elu")
def elu(b: Builder, x: Wire, alpha: float = 1.0) -> Wire:
    below = b.binary("mul", alpha, b.binary("sub", b.unary("exp", x), 1))
    return activations.choose(b, b.binary("less", x, 0), below, x)


@operation("selu")
def selu(b: Builder, x: Wire, alpha: float = 1.67326319, lambda_: float = 1.05070102) -> Wire:
    return b.binary("mul", lambda_, elu(b, x, alpha))


@operation("softabs")
def softabs(b: Builder, x: Wire, epsilon: float) -> Wire:
    return b.unary("sqrt", b.binary("add", b.binary("mul", x, x), epsilon))


@operation("silu")
def silu(b: Builder, x: Wire) -> Wire:
    return activations.swish(b, x)


@operation("tract_core_silu", "tract_transformers_silu")
def tract_silu(b: Builder, input: Wire) -> Wire:
    return activations.swish(b, input)


@operation("gelu")
def gelu(b: Builder, x: Wire) -> Wire:
    """The standard defines it by this approximation."""
    return activations.swish(b, x, 1.702)


@operation("tract_core_gelu_approx", "tract_transformers_gelu_approx")
def gelu_approx(b: Builder, input: Wire, fast_impl: bool = False) -> Wire:
    return activations.gelu(b, input, "tanh", degree=2 if fast_impl else 3)
