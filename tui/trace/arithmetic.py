"""An estimate of how many arithmetic operations one run of a graph takes."""

from collections.abc import Iterable, Mapping

from ...graph import Delta, Graph, Node, Op
from ...graph.symbolic import symbols_of, value_of

OPEN_SIZE = 16  # for each symbol to which the user gives no size


class Arithmetic:
    """A multiply-add counts as one operation, and moving or casting data as none."""

    def __init__(self, graph: Graph, sizes: Mapping[str, int]) -> None:
        self._sizes = sizes
        self._costs = {node: self._cost(node) for node in graph.nodes}
        self.total = sum(self._costs.values())

    def follow(self, deltas: Iterable[Delta]) -> int:
        for delta in deltas:
            self.total -= sum(self._costs.pop(node) for node in delta.removed)
            for node in delta.added:
                self._costs[node] = self._cost(node)
                self.total += self._costs[node]
        return self.total

    def _cost(self, node: Node[Op]) -> int:
        if not node.outputs or node.output.fact.contents is not None:
            return 0
        count = node.traits.operations
        sizes = {each.name: self._sizes.get(each.name, OPEN_SIZE) for each in symbols_of([count])}
        try:
            return max(value_of(count, sizes), 0)
        except ZeroDivisionError:
            return 0
