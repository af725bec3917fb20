"""Rules whose patches are too dull to watch one by one."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from ..graph import Patch
from .driver import Pass
from .rule import Rule
from .timeline import Timeline


class BatchedPass(Pass):
    """Before each sweep, all the patches of each chore share one step.

    `chores` maps a rule to the sentence for that step, with `{}` for the number of patches.
    """

    def __init__(
        self, name: str, summary: str, chores: Mapping[Rule, str], rules: Sequence[Rule]
    ) -> None:
        super().__init__(name, summary, [*chores, *rules])
        self.chores = chores

    def sweep(self, timeline: Timeline) -> bool:
        for chore, sentence in self.chores.items():
            self._share_step(timeline, chore, sentence)
        return super().sweep(timeline)

    def _share_step(self, timeline: Timeline, chore: Rule, sentence: str) -> None:
        timeline.progress.expect(f"{self.name} › {chore.name}", timeline.graph.nodes)
        origin, patches = chore.origin(self.name), _patches(timeline, chore)
        if (first := next(patches, None)) is None:
            return
        if timeline.skips.passes_over(origin, "", timeline.next_index):
            timeline.skips.names.add(chore.name)
            return
        timeline.commit_together(origin, chain([first], patches), sentence)


def _patches(timeline: Timeline, chore: Rule) -> Iterator[Patch]:
    graph = timeline.graph
    for node in graph.nodes:
        timeline.progress.settle(node)
        if node in graph and chore.matches(node.op):
            try:
                patch = chore(graph, node)
            except Exception:
                continue  # the sweep meets the same fault, and gives it a step of its own
            if isinstance(patch, Patch):
                yield patch
