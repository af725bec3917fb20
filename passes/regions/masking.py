"""Ops in which one operand is a mask that hides positions of another."""

from typing import NamedTuple

from ...graph import Graph, Node, Op
from ...graph.dtypes import is_float
from ...graph.ops import Binary, Iff
from ...graph.places import stretched
from ...graph.symbolic import ALWAYS, Predicate, within
from .derive import formula_of
from .formula import Formula, Value, swamps


class Masking(NamedTuple):
    shows: Predicate  # in the output's coordinates
    why: str
    if_finite: bool = False


_HIDING = {
    "mul": "multiplies the rest by 0",
    "add": "drowns the rest in an infinite or a huge term",
    "sub": "drowns the rest in an infinite or a huge term",
    "and": "is false on the rest anyway",
    "or": "is true on the rest anyway",
}


def operand_formula(graph: Graph, node: Node[Op], slot: int) -> Formula:
    """The formula of an operand of an element-wise op, in the output's coordinates."""
    wire = node.inputs[slot]
    places = stretched(wire.fact.shape, node.output.fact.shape)
    return Formula(tuple(formula_of(graph, wire).moved(places)))


def masking(graph: Graph, node: Node[Op], slot: int) -> Masking | None:
    """Where the operand in this slot shows through a mask, if one hides part of it."""
    op = node.op
    if isinstance(op, Iff) and slot:
        shows = operand_formula(graph, node, 0).unless(0 if slot == 1 else 1)
        return None if shows == ALWAYS else Masking(shows, "takes its other branch on the rest")
    if not isinstance(op, Binary) or op.kind not in _HIDING:
        return None
    # Only one operand counts as the mask: if each excused the other, both could change at once.
    kind, formulas = op.kind, [operand_formula(graph, node, each) for each in (0, 1)]
    shown = [
        within(formula.where(lambda value: not _hides(kind, value)), node.output.fact.shape)
        for formula in formulas
    ]
    mask = min((1, 0), key=lambda each: (shown[each] == ALWAYS, formulas[each].vague))
    if mask == slot or shown[mask] == ALWAYS:
        return None
    return Masking(shown[mask], _HIDING[kind], is_float(node.output.fact.dtype))


def _hides(kind: str, value: Value) -> bool:
    return swamps(value) if kind in ("add", "sub") else value == int(kind == "or")
