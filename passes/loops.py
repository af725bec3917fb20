"""Noticing that rules will never finish."""

from collections.abc import Hashable, Sequence

from ..graph import Graph, Node, Op
from .step import Step

_REPEATS = 3


class LoopWatch:
    """Rules loop if the same patch keeps coming, or if they keep rewriting their own results."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        # A slice may climb the whole graph, one patch per node, after expansion has tripled it.
        self.max_generations = 100 + 6 * len(graph)
        self.max_patches = 2000 + 100 * len(graph)
        self._rules: list[str] = []
        self._seen: dict[Hashable, list[int]] = {}
        self._generations: dict[Node[Op], int] = {}

    def cycle_after(self, step: Step, visited: Node[Op]) -> Sequence[str]:
        """The rules that are going round in a circle, in order, if this step shows any."""
        self._rules.append(step.origin.rule)
        added = step.added
        signature = (
            step.origin.rule,
            len(self._graph),
            tuple(old.name for delta in step.deltas for old in delta.shunts),
            tuple((node.op.label, *(wire.name for wire in node.inputs)) for node in added),
            None if added else visited,
        )
        times = self._seen.setdefault(signature, [])
        times.append(len(self._rules))
        generation = self._generations.get(visited, 0) + 1
        self._generations.update(dict.fromkeys(added, generation))
        if len(times) >= _REPEATS:
            return list(dict.fromkeys(self._rules[times[-2] :]))
        if generation > self.max_generations or len(self._rules) > self.max_patches:
            return list(dict.fromkeys(self._rules[-50:]))
        return ()
