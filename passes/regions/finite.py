"""Which ops may carry a region that holds only while the values outside it are finite.

`exp(x) * mask` does not need `exp(x)` outside the mask, but it does need `x`: a large one makes
an infinity, and that times 0 is NaN.
"""

from functools import cache
from typing import Any, cast

import ml_dtypes

from ...graph import Graph, Node, Op
from ...graph.dtypes import DType
from ...graph.ops import Binary, Cast, Iff
from ...graph.traits import Trait
from .derive import formula_of
from .formula import SWAMPING, Entry, swamps

_LARGEST_FACTOR = 1e6


def stays_finite(graph: Graph, node: Node[Op], slot: int) -> bool:
    """Whether ordinary numbers in this input give ordinary numbers in the output."""
    roomy = _is_roomy(node.output.fact.dtype)
    match node.op:
        case Iff():
            return slot > 0  # another condition may choose a branch that holds NaN
        case Binary("mul" | "div" as kind) if kind == "mul" or slot == 0:
            other = formula_of(graph, node.inputs[1 - slot])
            return all(_is_mild(value, kind, roomy) for _, value in other.cases)
        case Cast():
            return roomy
        case _:
            return Trait.BOUNDED in node.traits or (roomy and Trait.POLYNOMIAL in node.traits)


@cache
def _is_roomy(dtype: DType) -> bool:
    """In float16, sums and products of ordinary numbers overflow."""
    limits = cast("Any", ml_dtypes.finfo(dtype))
    return float(limits.max) > SWAMPING


def _is_mild(value: Entry, kind: str, roomy: bool) -> bool:
    if not isinstance(value, int | float):
        return roomy and kind == "mul" and not swamps(value)
    limit = _LARGEST_FACTOR if roomy else 1
    return abs(value) <= limit if kind == "mul" else abs(value) * limit >= 1
