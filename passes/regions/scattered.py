"""The element of a scatter whose indices fill a box, as an assignment to a slice exports them.

If the row of indices at `[a, b]` is `(a, b + 2)`, the result is `updates[i0, i1 - 2]` inside the
box that those reach, and the table outside it.
"""

from ...graph import Node, Op
from ...graph.element import Choice, Element, Read, coordinates
from ...graph.symbolic import NEVER, Dim, Expr, provably_le, within
from ...graph.symbolic.predicate import has_coordinates
from .formula import Formula


def scatter_element(node: Node[Op], indices: Formula) -> Element | None:
    """None unless each column of the indices counts along an axis of its own, or is constant."""
    table, rows, _ = node.input_facts
    if not rows.rank or not isinstance(depth := rows.shape[-1], int) or depth > table.rank:
        return None
    shape, at, own = rows.shape[:-1], coordinates(table.rank), coordinates(rows.rank)
    places: dict[int, Dim] = {}
    limits: list[Dim] = []
    for column in range(depth):
        cases = indices.moved({own[-1]: column})
        values = {value for where, value in cases if within(where, shape) != NEVER}
        if len(values) != 1 or not isinstance(value := values.pop(), Expr | int):
            return None
        axis = next((k for k in range(len(shape)) if not has_coordinates(value - own[k])), None)
        start = value if axis is None else value - own[axis]
        if axis in places or has_coordinates(start) or not provably_le(0, start):
            return None
        if axis is not None:
            places[axis] = at[column] - start
        limits += at[column] - start, start + (1 if axis is None else shape[axis]) - 1 - at[column]
    if any(length != 1 and axis not in places for axis, length in enumerate(shape)):
        return None  # several updates would go to one place, or perhaps none
    update = Read(2, (*(places.get(axis, 0) for axis in range(len(shape))), *at[depth:]))
    return Choice(tuple(limits), update, Read(0, at))
