"""An estimate of how many arithmetic operations one run of a graph takes."""

from collections.abc import Hashable, Iterable, Mapping
from math import prod

from ...graph import Builder, Delta, Fact, FactError, FileOp, Graph, Node, Op, Undetermined
from ...graph.op import Rearrangement
from ...graph.ops import Cast, EinSum
from ...graph.symbolic import Dim, symbols_of, value_of

OPEN_SIZE = 16  # for each symbol to which the user gives no size


class Arithmetic:
    """A multiply-add counts as one operation, and moving or casting data as none."""

    def __init__(self, graph: Graph, sizes: Mapping[str, int]) -> None:
        self._sizes = sizes
        self._wired: dict[Hashable, int] = {}
        self._costs = {node: self._cost(node) for node in graph.nodes}
        self.total = sum(self._costs.values())

    def follow(self, deltas: Iterable[Delta]) -> int:
        for delta in deltas:
            self.total -= sum(self._costs.pop(node) for node in delta.removed)
            for node in delta.added:
                self._costs[node] = self._cost(node)
                self.total += self._costs[node]
        return self.total

    def _length(self, dim: Dim) -> int:
        sizes = {each.name: self._sizes.get(each.name, OPEN_SIZE) for each in symbols_of([dim])}
        try:
            return max(value_of(dim, sizes), 0)
        except ZeroDivisionError:
            return 0

    def _size(self, fact: Fact) -> int:
        return prod(map(self._length, fact.known_shape or ()))

    def _cost(self, node: Node[Op]) -> int:
        op, facts = node.op, node.input_facts
        if not facts or not node.outputs or isinstance(op, Rearrangement | Cast):
            return 0
        if node.output.fact.contents is not None or not all(fact.known for fact in facts):
            return 0
        if isinstance(op, FileOp):
            key = op, tuple(fact.shape for fact in (*facts, node.output.fact) if fact.known)
            if key not in self._wired:
                self._wired[key] = self._cost_of_wiring(op, node)
            return self._wired[key]
        results = self._size(node.output.fact)
        if isinstance(op, EinSum):
            lengths: dict[str, int] = {}
            for letters, fact in zip(op.operands, facts, strict=True):
                for letter, dim in zip(letters, fact.shape, strict=True):
                    lengths[letter] = max(lengths.get(letter, 0), self._length(dim))
            return prod(lengths.values())
        if "Conv" in op.label:
            return results * self._size(facts[1].reshaped(facts[1].shape[1:]))
        return results if "Gather" in op.label else max(results, self._size(facts[0]))

    def _cost_of_wiring(self, op: FileOp, node: Node[Op]) -> int:
        builder = Builder()
        try:
            op.wire(builder, node.inputs)
        except (Undetermined, FactError):
            return self._size(node.output.fact)
        return sum(map(self._cost, builder.nodes))
