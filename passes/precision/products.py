"""An integer product and the scales that its sums are multiplied by, as one float product.

    q, s, z = DynamicQuantize(x); n = MatMulInteger(q, W, z); y = Mul(Cast(n), Mul(s, 0.02))

The factors are s and 0.02. The first is the scale of q, so the second is that of W, and y is
MatMul(x, 0.02 W). A factor that is left over, or a scale that is missing, stays as a Mul or a Div.
"""

import math
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from ...graph import FileOp, Node, Op, Wire
from ...graph.builder import Builder
from ...graph.errors import Undetermined
from ...graph.ops import Binary
from .constants import value_of_constant
from .narrowing import casts, computes_on_levels
from .translation import Translation

_SCALE_ROUNDING = 1e-6  # of a product of two scales in float32


def on_sums(t: Translation, node: Node[Op], visit: Callable[[Node[Op]], None]) -> None:
    if casts(node) or (_multiplies(node) and _is_scaled_again(t, node.output)):
        t.sums.add(node.output)
    elif _multiplies(node):
        t.reals[node.output] = _rescaled(t, node.output, visit)
        t.narrowed.add(node)
    else:
        raise Undetermined(f"{node.op.label} {node.name} reads integer sums that have no scale")


def _multiplies(node: Node[Op]) -> bool:
    binary = isinstance(node.op, FileOp) and len(node.inputs) == 2
    wired = cast("FileOp", node.op).wired(node.input_facts) if binary else None
    return [each.op for each in (wired.nodes if wired else [node])] == [Binary("mul")]


def _is_scaled_again(t: Translation, wire: Wire) -> bool:
    """Whether it lacks one of two scales, and the next node multiplies it too."""
    reader = t.narrow.sole_consumer(wire)
    if not reader or not _multiplies(reader):
        return False
    product, factors = _factors(t, wire)
    scales = (t.codings[each].scale for each in product.inputs if each in t.codings)
    return len(factors) < 2 and not all(map(t.is_fixed, scales))


def _factors(t: Translation, wire: Wire) -> tuple[Node[Op], list[Wire]]:
    """The integer product that the wire is a multiple of, and what it is multiplied by."""
    products: list[Node[Op]] = []
    factors: list[Wire] = []
    stack = list(wire.node.inputs)
    while stack:
        node = (each := stack.pop()).node
        if each in t.sums and computes_on_levels(node):
            products.append(node)
        elif not t.is_fixed(each) and (_multiplies(node) or casts(node)):
            stack += node.inputs
        else:
            factors.append(each)
    if len(products) != 1:
        raise Undetermined(f"{wire.name} multiplies two integer products")
    return products[0], factors


def _rescaled(t: Translation, wire: Wire, visit: Callable[[Node[Op]], None]) -> Wire:
    product, factors = _factors(t, wire)
    scratch, dtype = Builder(), t.narrowing.precise(wire.fact.dtype)
    (sums,) = cast("Sequence[Wire]", cast("FileOp", product.op).define(scratch, product.inputs))
    real = sums.node.inputs[0].node  # of two dequantizers with the scale 1, and cast back
    fixed = (value_of_constant(each).astype(float) for each in factors if t.is_fixed(each))
    rest = np.asarray(math.prod(fixed, start=1.0))
    varying = [each for each in factors if not t.is_fixed(each)]
    missing: list[Wire] = []
    readers = [operand.node for operand in real.inputs]
    scales = {n: t.codings[n.inputs[0]].scale for n in readers if n.inputs[0] in t.codings}
    for scale in scales.values():
        if scale in varying:
            varying.remove(scale)
        elif t.is_fixed(scale):
            rest = rest / value_of_constant(scale)
        else:
            missing.append(scale)
    for node in reversed(readers):
        if node not in scales:
            if not t.is_constant(node.inputs[0]):
                raise Undetermined(f"no scale is known for an operand of {product.name}")
            scales[node], rest = scratch.const(rest.squeeze(), dtype), np.ones(())
    operands = [
        scratch.add(n.op, n.inputs[0], scales[n], *n.inputs[2:], name=n.inputs[0].name)
        for n in readers
    ]
    defined = scratch.add(real.op, *operands)
    for each in (*operands, defined):
        visit(each.node)
    result = t.reals[defined]
    result.node.name = product.name
    if not np.allclose(rest, 1, rtol=_SCALE_ROUNDING, atol=0):
        result = t.arithmetic("mul", result, t.builder.const(rest, dtype))
    for kind, wires in ("mul", varying), ("div", missing):
        for each in wires:
            result = t.arithmetic(kind, result, t.exact(each))
    return result
