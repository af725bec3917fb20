"""Activations. Where runtimes know a pattern, the wiring is that pattern, so it fuses again."""

from __future__ import annotations

import math

from ..builder import Builder
from ..node import Wire
from ..ops import Iff


def choose(b: Builder, mask: Wire, then: Wire | float, otherwise: Wire | float) -> Wire:
    """A plain number becomes a constant of the other side's dtype."""
    dtype = next(x for x in (then, otherwise) if isinstance(x, Wire)).fact.dtype
    sides = [x if isinstance(x, Wire) else b.const(x, dtype) for x in (then, otherwise)]
    return b.add(Iff(), mask, *sides)


def prelu(b: Builder, x: Wire, slope: Wire | float) -> Wire:
    return choose(b, b.binary("less", x, 0), b.binary("mul", x, slope), x)


def leaky_relu(b: Builder, x: Wire, alpha: float) -> Wire:
    return b.binary("max", x, b.binary("mul", x, alpha)) if 0 < alpha <= 1 else prelu(b, x, alpha)


def thresholded_relu(b: Builder, x: Wire, alpha: float) -> Wire:
    return choose(b, b.binary("greater", x, alpha), x, 0)


def hard_sigmoid(b: Builder, x: Wire, slope: float, offset: float) -> Wire:
    line = b.binary("add", b.binary("mul", x, slope), offset)
    return b.binary("min", b.binary("max", line, 0), 1)


def hard_swish(b: Builder, x: Wire) -> Wire:
    return b.binary("mul", x, hard_sigmoid(b, x, 1 / 6, 0.5))


def swish(b: Builder, x: Wire, alpha: float = 1) -> Wire:
    return b.binary("mul", x, b.unary("sigmoid", x if alpha == 1 else b.binary("mul", x, alpha)))


def mish(b: Builder, x: Wire) -> Wire:
    return b.binary("mul", x, b.unary("tanh", b.unary("softplus", x)))


def softsign(b: Builder, x: Wire) -> Wire:
    return b.binary("div", x, b.binary("add", b.unary("abs", x), 1))


def gelu(b: Builder, x: Wire, approximate: str = "none", degree: int = 3) -> Wire:
    """The `tanh` approximation bends its argument by a power of this degree."""
    if approximate == "tanh":
        bent = b.binary("add", x, b.binary("mul", b.binary("pow", x, degree), 0.044715))
        curve = b.unary("tanh", b.binary("mul", bent, math.sqrt(2 / math.pi)))
    else:
        curve = b.unary("erf", b.binary("div", x, math.sqrt(2)))
    return b.binary("mul", b.binary("mul", x, 0.5), b.binary("add", curve, 1))


def is_inf(b: Builder, x: Wire, positive: bool, negative: bool) -> Wire:
    either = b.unary("is_inf", x)
    if positive == negative:
        return either if positive else b.binary("and", either, False)
    return b.binary("and", either, b.binary("greater" if positive else "less", x, 0))
