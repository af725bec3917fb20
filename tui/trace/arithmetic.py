"""An estimate of how many arithmetic operations one run of a node takes."""

from collections.abc import Mapping

from ...graph import Node, Op
from ...graph.symbolic import symbols_of, value_of

OPEN_SIZE = 16  # for each symbol to which the user gives no size


def operations_of(node: Node[Op], sizes: Mapping[str, int]) -> int:
    """A multiply-add counts as one operation, and moving or casting data as none."""
    if not node.outputs or node.output.fact.contents is not None:
        return 0
    count = node.traits.operations
    chosen = {each.name: sizes.get(each.name, OPEN_SIZE) for each in symbols_of([count])}
    try:
        return max(value_of(count, chosen), 0)
    except ZeroDivisionError:
        return 0
