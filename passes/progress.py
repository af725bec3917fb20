"""How far the work in hand has come. Steps cannot be counted ahead, but nodes can."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator

from ..graph import Graph, Node, Op


class Progress:
    def __init__(self) -> None:
        self.expect("", ())

    def expect(self, task: str, nodes: Iterable[Node[Op]], noun: str = "nodes") -> None:
        """Start anew, with the nodes that the task will visit or remove."""
        self._pending = set(nodes)
        self.task, self.total, self._noun = task, len(self._pending), noun

    def expect_difference(self, task: str, graph: Graph, after: Graph) -> None:
        """An estimate: the nodes for which `after` has none with the same op and constants."""
        self.expect(task, _unmatched(graph, after), "changed nodes")

    def settle(self, *nodes: Node[Op]) -> None:
        self._pending.difference_update(nodes)

    @property
    def done(self) -> int:
        return self.total - len(self._pending)

    def __str__(self) -> str:
        share = f"  {self.done:,} of {self.total:,} {self._noun}" if self.total else ""
        return self.task + share


def _unmatched(graph: Graph, after: Graph) -> Iterator[Node[Op]]:
    def look(node: Node[Op]) -> Hashable:
        # Hashes will do, and spare a comparison of all the weights.
        constants = (hash(wire.node.op) for wire in node.inputs if wire.node.is_literal)
        return node.op.with_stream("any"), *constants

    spare = Counter(look(node) for node in after.nodes if node.inputs)
    for node in graph.nodes:
        if node.inputs:
            spare[key := look(node)] -= 1
            if spare[key] < 0:
                yield node
