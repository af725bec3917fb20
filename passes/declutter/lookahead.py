"""Whether a tiny change to a wire, a zero's sign or a rounding, can grow into a large one."""

from collections.abc import Callable

import numpy as np

from ...graph import FileOp, Graph, Node, Op, Wire
from ...graph.dtypes import is_float
from ...graph.op import Rearrangement
from ...graph.ops import Binary, Cast, Softmax, Unary
from ...graph.traits import Purpose, Trait
from .operands import constant_behind

HORIZON = 64
"""How many nodes one question may look at, so that its cost does not grow with the graph."""


def may_be_negative_zero(wire: Wire) -> bool:
    for _ in range(HORIZON):
        node = wire.node
        match node.op:
            case _ if Trait.NON_NEGATIVE in node.traits:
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


def sign_of_zero_shows(graph: Graph, wire: Wire) -> str:
    """How 0.0 and -0.0 on the wire might lead to unequal outputs, or "" if they cannot."""
    reached, complete = _below(wire, _forgets_sign_of_zero)
    for node, arriving in reached:
        if _tells_zeros_apart(node, arriving):
            return f"{node} may tell them apart"
    signed = (wire, *(each for node, _ in reached for each in node.outputs))
    if graph.is_body and any(map(graph.is_output, signed)):
        return "what reads the body's result may tell them apart"
    return "" if complete else f"more than {HORIZON} nodes below it might tell them apart"


def _forgets_sign_of_zero(node: Node[Op]) -> bool:
    if node.op in (Binary("add"), Binary("sub")):
        terms = map(constant_behind, node.inputs)
        return any(term is not None and bool((term != 0).all()) for term in terms)
    return Trait.EVEN_AT_ZERO in node.traits or isinstance(node.op, Softmax)


def _tells_zeros_apart(node: Node[Op], arriving: Wire) -> bool:
    if isinstance(node.op, Cast):
        return not is_float(node.op.to)
    return _divides_by(node, arriving) or isinstance(node.op, FileOp) or node.element is None


def _divides_by(node: Node[Op], arriving: Wire) -> bool:
    if node.op == Binary("pow") and arriving is node.inputs[0]:
        exponent = constant_behind(node.inputs[1])
        return exponent is None or bool((exponent < 0).any())
    divisors = (use.slot for use in node.traits.uses if use.purpose is Purpose.DIVISOR)
    return any(node.inputs[slot] is arriving for slot in divisors)


def jump_below(wire: Wire) -> Node[Op] | None:
    """A node close below where new rounding could become a jump: a Floor, a division by zero."""
    below = (node for node, _ in _below(wire, lambda node: False)[0])
    stepped = (node for node in below if Trait.JUMPS in node.traits)
    poles = (each[0] for each in _below(wire, _forgets_sign_of_zero)[0] if _divides_by(*each))
    return next(stepped, None) or next(poles, None)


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
