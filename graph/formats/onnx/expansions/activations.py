"""Activations. Where onnxruntime knows a pattern, the wiring is that pattern, so it fuses again."""

import math

import numpy as np

from ....builder import Builder
from ....dtypes import Array, accumulator
from ....node import Wire
from ....op import Context
from ....ops import Iff
from ....traits import Trait, Traits
from ..op import OnnxOp, expansion, kernel
from .kernel_facts import like_input, pointwise
from .rule_sets import same_fact


def _leaky(b: Builder, x: Wire, slope: Wire | float) -> Wire:
    return b.add(Iff(), b.binary("less", x, 0), b.binary("mul", x, slope), x)


@expansion("LeakyRelu", rules=same_fact)
def leaky_relu(b: Builder, op: OnnxOp, x: Wire) -> Wire:
    alpha = op["alpha"]
    return b.binary("max", x, b.binary("mul", x, alpha)) if 0 < alpha <= 1 else _leaky(b, x, alpha)


@expansion("PRelu", rules=same_fact)
def prelu(b: Builder, op: OnnxOp, x: Wire, slope: Wire) -> Wire:
    return _leaky(b, x, slope)


@expansion("ThresholdedRelu", rules=same_fact)
def thresholded_relu(b: Builder, op: OnnxOp, x: Wire) -> Wire:
    return b.add(Iff(), b.binary("greater", x, op["alpha"]), x, b.const(0, x.fact.dtype))


def _ramp(b: Builder, x: Wire, slope: float, offset: float) -> Wire:
    line = b.binary("add", b.binary("mul", x, slope), offset)
    return b.binary("min", b.binary("max", line, 0), 1)


@expansion("HardSigmoid", rules=same_fact)
def hard_sigmoid(b: Builder, op: OnnxOp, x: Wire) -> Wire:
    return _ramp(b, x, op["alpha"], op["beta"])


@expansion("HardSwish", rules=same_fact)
def hard_swish(b: Builder, op: OnnxOp, x: Wire) -> Wire:
    return b.binary("mul", x, _ramp(b, x, 1 / 6, 0.5))


@expansion("Swish", rules=same_fact)
def swish(b: Builder, op: OnnxOp, x: Wire) -> Wire:
    scaled = x if op["alpha"] == 1 else b.binary("mul", x, op["alpha"])
    return b.binary("mul", x, b.unary("sigmoid", scaled))


@expansion("Mish", rules=same_fact)
def mish(b: Builder, op: OnnxOp, x: Wire) -> Wire:
    return b.binary("mul", x, b.unary("tanh", b.unary("softplus", x)))


@expansion("Softsign", rules=same_fact)
def softsign(b: Builder, op: OnnxOp, x: Wire) -> Wire:
    return b.binary("div", x, b.binary("add", b.unary("abs", x), 1))


@expansion("Gelu", rules=same_fact)
def gelu(b: Builder, op: OnnxOp, x: Wire) -> Wire:
    if op["approximate"] == "tanh":
        cubic = b.binary("add", x, b.binary("mul", b.binary("pow", x, 3), 0.044715))
        curve = b.unary("tanh", b.binary("mul", cubic, math.sqrt(2 / math.pi)))
    else:
        curve = b.unary("erf", b.binary("div", x, math.sqrt(2)))
    return b.binary("mul", b.binary("mul", x, 0.5), b.binary("add", curve, 1))


@kernel(
    "Elu",
    "Selu",
    "Celu",
    facts=like_input,
    axes=pointwise,
    traits=Traits(Trait.NEAR_ONE | Trait.BOUNDED),
)
def exponential_unit(context: Context, op: OnnxOp, x: Array) -> Array:
    """These stay whole, because `exp(x) - 1` in core ops would lose every small input."""
    wide = x.astype(accumulator(x.dtype), copy=False)
    exponent = np.minimum(wide, 0) / (op["alpha"] if op.op_type == "Celu" else 1)
    result = np.maximum(wide, 0) + op["alpha"] * np.expm1(exponent)
    return (result * op.get("gamma", 1)).astype(x.dtype, copy=False)
