"""Masks that give no region, or less than they might, and the node at which understanding ended.

From the mask, the search goes up through wires whose formulas leave the value open. It ends at the
first node that was not looked through, or whose own inputs are all understood.
"""

from itertools import combinations
from typing import NamedTuple

from ...graph import Graph, Node, Op, Wire
from ...graph.dtypes import BOOL, is_float
from ...graph.element import Fold, Lookup, Read, Regrouped, parts
from ...graph.ops import Binary, Iff, Source
from ...graph.symbolic import NEVER, within
from ...graph.traits import Trait
from .derive import formula_of, inputs_followed
from .formula import Interval, swamps
from .masking import masking

_PENALTY = -1e4  # the mildest that models use to mask scores
_MOST_ABOVE = 96  # nodes that make one mask


class UnknownMask(NamedTuple):
    masked: Wire
    end: Node[Op]
    why: str  # a clause about that node
    partly: bool  # the part that is understood gives a region

    @property
    def clause(self) -> str:
        extent = "is understood only in part" if self.partly else "gives no region"
        return (
            f"{extent}: understanding ends at {self.end.op.label} {self.end.name}, which {self.why}"
        )


def unknown_mask(graph: Graph, node: Node[Op]) -> UnknownMask | None:
    """None if the node applies no mask, or one that is understood."""
    if (slots := _mask_and_data(graph, node)) is None:
        return None
    mask, masked = (node.inputs[slot] for slot in slots)
    partly = masking(graph, node, slots[1]) is not None
    path = [mask] if _is_open(graph, mask) else []
    while path and (above := _open_input(graph, path[-1])):
        path.append(above)
    if partly and not any(each.fact.dtype == BOOL for each in path):
        return None  # a bias beside the mask
    if path:
        return UnknownMask(masked, path[-1].node, _why_open(path[-1]), partly)
    if not partly and (mild := [x for x in _penalties(graph, mask) if not swamps(x)]):
        why = f"holds a penalty of only {max(mild):g}, and large scores show through that"
        return UnknownMask(masked, mask.node, why, False)
    return None


def _mask_and_data(graph: Graph, node: Node[Op]) -> tuple[int, int] | None:
    """The slots of an operand that looks like a mask, and of the one that it would hide."""
    op = node.op
    if not isinstance(op, Iff | Binary) or not all(x.fact.known for x in node.inputs):
        return None
    if not node.output.fact.known or not is_float(node.output.fact.dtype):
        return None

    def is_data(slot: int) -> bool:
        wire = node.inputs[slot]
        return wire.fact.contents is None and formula_of(graph, wire).vague

    if isinstance(op, Iff):
        for slot in filter(is_data, (1, 2)):
            if _penalties(graph, node.inputs[3 - slot]) or _from_integers(node.inputs[0]):
                return 0, slot
        return None
    for slot in (1, 0):
        wire = node.inputs[slot]
        if op.kind == "add":
            found = _brings_penalty(graph, wire) or _is_given_bias(node, wire)
        else:
            found = op.kind == "mul" and _is_cast_boolean(wire) and _from_integers(wire)
        if found and is_data(1 - slot):
            return slot, 1 - slot
    return None


def _above(wire: Wire) -> list[Wire]:
    """The wire and its nearest ancestors, short of any product."""
    found = [wire]
    for each in found:
        if len(found) < _MOST_ABOVE and not _contracts(each):
            found += (x for x in dict.fromkeys(each.node.inputs) if x not in found)
    return found


def _contracts(wire: Wire) -> bool:
    node = wire.node
    return not all(x.fact.known for x in (wire, *node.inputs)) or Trait.CONTRACTS in node.traits


def _penalties(graph: Graph, wire: Wire) -> list[float]:
    values = (case.value for case in formula_of(graph, wire).cases)
    return [x for x in values if isinstance(x, int | float) and x <= _PENALTY]


def _brings_penalty(graph: Graph, wire: Wire) -> bool:
    above = _above(wire)
    constants = (x for x in above if x.fact.value is not None and is_float(x.fact.dtype))
    return not any(map(_contracts, above)) and any(_penalties(graph, x) for x in constants)


def _is_given_bias(node: Node[Op], wire: Wire) -> bool:
    """An input that is added to a product just before a softmax."""
    while len(wire.node.inputs) == 1 and not _contracts(wire) and Trait.MOVES in wire.node.traits:
        wire = wire.node.inputs[0]
    normalized = any(each.op.label == "Softmax" for each in node.output.readers)
    scores = (x for each in node.inputs for x in _above(each))
    return isinstance(wire.node.op, Source) and normalized and any(map(_contracts, scores))


def _is_cast_boolean(wire: Wire) -> bool:
    while len(wire.node.inputs) == 1 and not _contracts(wire) and wire.fact.dtype != BOOL:
        wire = wire.node.inputs[0]
    return wire.fact.known and wire.fact.dtype == BOOL


def _from_integers(wire: Wire) -> bool:
    """`Where(x > 0, x, y)` is no mask, but a choice by positions, sizes or tokens is."""
    above = _above(wire)
    if len(above) >= _MOST_ABOVE or any(map(_contracts, above)):
        return False
    return not any(isinstance(x.node.op, Source) and is_float(x.fact.dtype) for x in above)


def _is_open(graph: Graph, wire: Wire) -> bool:
    formula = formula_of(graph, wire)
    definite = (case.where for case in formula.cases if not isinstance(case.value, Interval))
    overlaps = (within(a & b, wire.fact.shape) != NEVER for a, b in combinations(definite, 2))
    return formula.vague or any(overlaps)


def _open_input(graph: Graph, wire: Wire) -> Wire | None:
    """Of a bias and a mask, the mask."""
    return min(
        (each for each in inputs_followed(wire) if _is_open(graph, each)),
        key=lambda each: is_float(each.fact.dtype) and not _brings_penalty(graph, each),
        default=None,
    )


def _why_open(wire: Wire) -> str:
    node = wire.node
    if isinstance(node.op, Source):
        return "may hold any floats, and a region can depend only on integers and booleans"
    if wire.fact.contents is not None:
        return "follows no pattern that has a short formula"
    known = all(each.fact.known for each in (wire, *node.inputs))
    if known and Trait.SCATTERS_ROWS in node.traits:
        return "writes to positions that are not proved to fill a box"
    if not known or (element := node.element) is None:
        return "does not tell what each of its elements is"
    if any(isinstance(part, Fold) for part in parts(element)):
        return "combines values that vary along an axis"
    if isinstance(element, Regrouped):
        return "regroups axes whose lengths are not numbers"
    if isinstance(element, Read) and any(isinstance(place, Lookup) for place in element.at):
        return "reads at positions that have no short formula"
    return "computes values that have no exact formula"
