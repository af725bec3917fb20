"""Ops in which one operand is a mask that hides positions of another."""

from typing import NamedTuple

from ...graph import Graph, Node, Op
from ...graph.dtypes import BOOL, is_float
from ...graph.ops import Binary, Iff
from ...graph.places import stretched
from ...graph.symbolic import ALWAYS, Predicate, within
from ...graph.symbolic.input_elements import reads_input
from ...graph.traits import Trait
from .derive import formula_of
from .formula import Entry, Formula, swamps


class Masking(NamedTuple):
    shows: Predicate  # in the output's coordinates
    why: str
    if_finite: bool = False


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
    if not isinstance(op, Binary):
        return None
    function, dtype = op.scalar(node.input_facts), node.output.fact.dtype
    sums = Trait.POLYNOMIAL in function.traits and function.neutral == 0
    if not sums and function.absorbing is None:
        return None

    def shows_through(value: Entry) -> bool:
        return not swamps(value) if sums else value != function.absorbing

    # Only one operand counts as the mask: if each excused the other, both could change at once.
    formulas = [operand_formula(graph, node, each) for each in (0, 1)]
    shown = [within(each.where(shows_through), node.output.fact.shape) for each in formulas]
    fixed = [each.without(reads_input) != ALWAYS for each in shown]
    mask = min((1, 0), key=lambda k: (shown[k] == ALWAYS, formulas[k].vague, not fixed[k]))
    if sums:  # one fill does not swamp another, and a row that is masked whole shows their sum
        shown[mask] = within(shown[mask] | formulas[1 - mask].where(swamps), node.output.fact.shape)
    if mask == slot or shown[mask] == ALWAYS:
        return None
    if dtype == BOOL:
        return Masking(
            shown[mask], f"is {'true' if function.absorbing else 'false'} on the rest anyway"
        )
    why = "drowns the rest in an infinite or a huge term" if sums else "multiplies the rest by 0"
    return Masking(shown[mask], why, is_float(dtype))
