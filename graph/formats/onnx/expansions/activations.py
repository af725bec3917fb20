"""Activations."""

from collections.abc import Callable

import numpy as np

from ....builder import Builder
from ....dtypes import Array, accumulator
from ....lowering import activations
from ....node import Wire
from ....op import Context
from ....traits import Trait, Traits
from ..op import OnnxOp, expansion, kernel
from .kernel_facts import like_input, pointwise
from .rule_sets import same_fact


def _register(op_type: str, lowering: Callable[..., Wire], *attributes: str) -> None:
    @expansion(op_type, rules=same_fact)
    def _(b: Builder, op: OnnxOp, *inputs: Wire) -> Wire:
        return lowering(b, *inputs, *(op[name] for name in attributes))


_register("Gelu", activations.gelu, "approximate")
_register("HardSigmoid", activations.hard_sigmoid, "alpha", "beta")
_register("HardSwish", activations.hard_swish)
_register("LeakyRelu", activations.leaky_relu, "alpha")
_register("Mish", activations.mish)
_register("PRelu", activations.prelu)
_register("Softsign", activations.softsign)
_register("Swish", activations.swish, "alpha")
_register("ThresholdedRelu", activations.thresholded_relu, "alpha")

_SATURATING = Traits(Trait.NEAR_ONE | Trait.BOUNDED)


@kernel("Elu", "Selu", "Celu", facts=like_input, axes=pointwise, traits=_SATURATING)
def exponential_unit(context: Context, op: OnnxOp, x: Array) -> Array:
    """These stay whole, because `exp(x) - 1` in core ops would lose every small input."""
    wide = x.astype(accumulator(x.dtype), copy=False)
    exponent = np.minimum(wide, 0) / (op["alpha"] if op.op_type == "Celu" else 1)
    result = np.maximum(wide, 0) + op["alpha"] * np.expm1(exponent)
    return (result * op.get("gamma", 1)).astype(x.dtype, copy=False)
