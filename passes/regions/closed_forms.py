"""Integers and booleans whose formula is so plain that they need not be computed the long way.

Exporters find the position of a token by gathering from a stretched Range, and whether two tokens
belong together by a running sum over differences that are always 1. The first is a Range again,
and the second a constant.
"""

from ...graph import Graph, Node, Op, Patch, Wire
from ...graph.dtypes import BOOL, is_integer
from ...graph.element import coordinates
from ...graph.ops import AddAxes, Range
from ...graph.symbolic import ALWAYS, Dim, Expr, is_runtime, substitute, symbols_of
from ..declutter.operands import broadcast_to
from ..rule import Declined, rule
from ..wording import counted
from .derive import formula_of


@rule(on=Op)
def fold_formula(graph: Graph, node: Node[Op]) -> Patch | Declined:
    """A mask that is proved constant is that constant, and positions along an axis are a Range."""
    wire, fact = node.output, node.output.fact
    if len(node.outputs) > 1 or not node.inputs or not fact.known:
        return Declined("it does not compute one tensor of a known shape")
    if not (fact.dtype == BOOL or is_integer(fact.dtype)) or any(map(is_runtime, fact.shape)):
        return Declined("it gives no integers or booleans in a shape that the inputs' sizes tell")
    (where, value), *others = formula_of(graph, wire).cases
    patch = Patch(node.name)
    if others or where != ALWAYS or not isinstance(value, Expr | int):
        return Declined("no single formula is proved to give all of its elements")
    if (small := _closed_form(graph, patch, wire, value)) is None:
        return Declined(f"{value} is neither a constant nor a range along one axis")
    patch.shunt(wire, broadcast_to(patch, small, fact.shape))
    if (spared := _only_for(graph, node)) <= sum(each.is_operation for each in patch.nodes):
        return Declined(f"writing it as {value} would take no fewer nodes")
    told = str(bool(value)).lower() if fact.dtype == BOOL else value
    return patch.because(
        f"{wire.name} is {told} at every position, so the {counted(spared, 'node')} "
        "that computed it can go."
    )


def _closed_form(graph: Graph, patch: Patch, wire: Wire, value: Dim) -> Wire | None:
    """A wire that broadcasts to this one, if the value is a number or linear in one coordinate."""
    fact = wire.fact
    if isinstance(value, int):
        return patch.const(value, fact.dtype)
    axes = [(k, i) for k, i in enumerate(coordinates(fact.rank)) if i in value.symbols]
    if len(axes) != 1:
        return None
    ((axis, position),) = axes
    start = substitute(value, {position: 0})
    step = substitute(value, {position: 1}) - start
    if value != start + step * position or not set(symbols_of((start, step))) <= set(graph.symbols):
        return None
    line = patch.add(Range(start, fact.shape[axis], step, fact.dtype))
    units = tuple(k for k in range(fact.rank) if k != axis)
    return patch.add(AddAxes(units), line) if units else line


def _only_for(graph: Graph, node: Node[Op]) -> int:
    """How many operations would go with the node, itself included."""
    gone, stack = {node}, [node]
    while stack:
        for above in (wire.node for wire in stack.pop().inputs):
            needed = (
                graph.is_output(wire) or not gone.issuperset(wire.readers) for wire in above.outputs
            )
            if above not in gone and above.is_operation and not any(needed):
                gone.add(above)
                stack.append(above)
    return len(gone)
