"""An estimate of how many arithmetic operations one run of a node takes."""

from collections.abc import Mapping

from ...graph import Node, Op
from ...graph.symbolic import symbols_of, value_of

OPEN_SIZE = 16  # for each symbol to which the user gives no size


class OperationCounter:
    def __init__(self, sizes: Mapping[str, int]) -> None:
        self._sizes = sizes
        self._used: dict[str, int] = {}

    def __call__(self, node: Node[Op]) -> int:
        """A multiply-add counts as one operation, and moving or casting data as none."""
        if not node.outputs or node.output.fact.contents is not None:
            return 0
        count = node.traits.operations
        chosen: dict[str, int] = {}
        for each in symbols_of([count]):
            size = chosen[each.name] = self._sizes.get(each.name, OPEN_SIZE)
            self._used["?" if each.runtime else each.name] = size
        try:
            return max(value_of(count, chosen), 0)
        except ZeroDivisionError:
            return 0

    def sizes_used(self, short_names: Mapping[str, str]) -> str:
        """Those that the counts so far depend on, such as `B=1, H=W=224`."""
        names: dict[int, list[str]] = {}
        for name in sorted(self._used, key=lambda name: (name == "?", name)):
            names.setdefault(self._used[name], []).append(short_names.get(name, name))
        return ", ".join("=".join([*each, str(size)]) for size, each in names.items())
