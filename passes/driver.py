"""Passes, and how rules are run to a fixpoint."""

from collections import deque
from collections.abc import Sequence

from ..graph import Node, Op, Patch
from .rule import Rule
from .step import Step
from .timeline import Timeline


class Pass:
    """Tries its rules on every node, in order, until none applies. Subclasses may do otherwise."""

    def __init__(
        self, name: str, summary: str, rules: Sequence[Rule] = (), *, backward: bool = False
    ) -> None:
        self.name = name
        self.summary = summary
        self.rules = tuple(rules)
        self.backward = backward  # visit consumers before their producers

    def run(self, timeline: Timeline) -> None:
        while self.sweep(timeline):
            pass

    def sweep(self, timeline: Timeline) -> bool:
        """Visit each node, and what each patch adds. Returns whether anything changed."""
        graph, start = timeline.graph, len(timeline.steps)
        queue = deque(reversed(graph.nodes) if self.backward else graph.nodes)
        while queue:
            node = queue.popleft()
            if node in graph and (step := self.visit(timeline, node)):
                queue.extendleft(step.added if self.backward else reversed(step.added))
        return len(timeline.steps) > start

    def visit(self, timeline: Timeline, node: Node[Op]) -> Step | None:
        for rule in self.rules:
            if rule.matches(node.op) and isinstance(patch := rule(timeline.graph, node), Patch):
                return timeline.commit(rule.origin(self.name), patch)
        return None
