"""Whether a tiny change to a wire, a zero's sign or a rounding, can grow into a large one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...graph import Node, Op, Wire
from ...graph.dtypes import is_float
from ...graph.op import Rearrangement
from ...graph.ops import (
    Binary,
    Cast,
    EinSum,
    Elementwise,
    Gather,
    Pad,
    Reduce,
    Softmax,
    Unary,
    Windowed,
)
from ...graph.ops.scalars import COMPARISONS
from .operands import constant_behind

HORIZON = 64
"""How many nodes one question may look at, so that its cost does not grow with the graph."""

_SAME_AT_BOTH_ZEROS = {"abs", "acos", "cos", "cosh", "exp", "is_nan", "log", "sigmoid", "softplus"}
_NEVER_NEGATIVE = {"abs", "cosh", "exp", "sigmoid", "softplus"}
_STEPPED = {"ceil", "floor", "round", "sign", "mod", "fmod", *COMPARISONS}
_ARITHMETIC = (Elementwise, Rearrangement, EinSum, Gather, Pad, Reduce, Windowed)


def may_be_negative_zero(wire: Wire) -> bool:
    for _ in range(HORIZON):
        node = wire.node
        match node.op:
            case Unary(kind=kind) if kind in _NEVER_NEGATIVE:
                return False
            case Cast():
                return is_float(node.inputs[0].fact.dtype)
            case Binary(kind="add"):  # a sum is -0.0 only if both of its terms are
                return not any(map(_lacks_negative_zero, node.inputs))
            case Unary(kind="relu") | Rearrangement() if len(node.inputs) == 1:
                wire = node.inputs[0]
            case _:
                return True
    return True


def _lacks_negative_zero(wire: Wire) -> bool:
    value = constant_behind(wire)
    return value is not None and not np.signbit(value[value == 0]).any()


def sign_of_zero_shows(wire: Wire) -> str:
    """How 0.0 and -0.0 on the wire might lead to unequal outputs, or "" if they cannot."""
    reached, complete = _below(wire, _forgets_sign_of_zero)
    for node, arriving in reached:
        if _tells_zeros_apart(node, arriving):
            return f"{node} may tell them apart"
    return "" if complete else f"more than {HORIZON} nodes below it might tell them apart"


def _forgets_sign_of_zero(node: Node[Any]) -> bool:
    match node.op:
        case Unary(kind=kind):
            return kind in _SAME_AT_BOTH_ZEROS
        case Binary(kind="add" | "sub"):
            terms = map(constant_behind, node.inputs)
            return any(term is not None and bool((term != 0).all()) for term in terms)
        case Binary(kind=kind):
            return kind in COMPARISONS
        case Cast(to=dtype):
            return dtype.kind in "biu"
        case op:
            return isinstance(op, Softmax)


def _tells_zeros_apart(node: Node[Op], arriving: Wire) -> bool:
    if isinstance(node.op, Cast):
        return not is_float(node.op.to)
    return _divides_by(node, arriving) or not isinstance(node.op, _ARITHMETIC)


def _divides_by(node: Node[Any], arriving: Wire) -> bool:
    match node.op:
        case Unary(kind=kind):
            return kind == "reciprocal"
        case Binary(kind="div"):
            return arriving is node.inputs[1]
        case Binary(kind="pow") if arriving is node.inputs[0]:
            exponent = constant_behind(node.inputs[1])
            return exponent is None or bool((exponent < 0).any())
        case _:
            return False


def jump_below(wire: Wire) -> Node[Op] | None:
    """A node close below where new rounding could become a jump: a Floor, a division by zero."""
    stepped = (node for node, _ in _below(wire, lambda node: False)[0] if _jumps(node.op))
    poles = (each[0] for each in _below(wire, _forgets_sign_of_zero)[0] if _divides_by(*each))
    return next(stepped, None) or next(poles, None)


def _jumps(op: Op) -> bool:
    if isinstance(op, Unary | Binary):
        return op.kind in _STEPPED
    return not is_float(op.to) if isinstance(op, Cast) else op.label == "QuantizeLinear"


def _below(
    wire: Wire, stops: Callable[[Node[Op]], bool]
) -> tuple[list[tuple[Node[Op], Wire]], bool]:
    """The nearest nodes below, each with the wire that leads to it, and whether that is all."""
    reached: list[tuple[Node[Op], Wire]] = []
    wires, seen = [wire], {wire}
    for arriving in wires:
        if len(reached) + len(arriving.readers) > HORIZON:
            return reached, False
        for node in arriving.consumers:
            if not stops(node):
                reached.append((node, arriving))
                wires += [each for each in node.outputs if each not in seen]
                seen.update(node.outputs)
    return reached, True
