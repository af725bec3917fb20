"""Which nodes a patch's drawing shows: those that it changes, and their neighbours."""

from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter
from itertools import islice

from ..trace.history import Snapshot, shunts
from ..trace.records import NodeChanges, NodeRecord
from .labels import Mark, mark_of

MOST_NODES = 40
_COLUMNS_PER_BOX = 18
MOST_READERS = 4  # of one node, besides those that the patch adds or removes


class Scene:
    def __init__(
        self,
        before: Snapshot,
        after: Snapshot,
        change: NodeChanges,
        hops: int,
        width: int,
        also: Iterable[int] = (),
    ) -> None:
        self.sides = before, after
        self._abreast = max(width // _COLUMNS_PER_BOX, 2)
        self.marks: dict[int, Mark] = {
            id: mark for id in change if (mark := mark_of(before, after, id))
        }
        self.reshapes = any(mark != "noted" for mark in self.marks.values())
        self.left_out = 0  # changed nodes for which there is no room
        self._shown = dict.fromkeys(also)
        self._show_changed(change)
        for hop in range(hops):
            self._widen(everywhere=hop > 0)
        self.order = self._sorted()

    def _versions(self, id: int) -> list[NodeRecord]:
        return [node for side in self.sides if (node := side.get(id))]

    def _show_changed(self, change: NodeChanges) -> None:
        before, after = self.sides
        rewired = [id for id, mark in self.marks.items() if mark == "rewired"]
        ends = [wire[0] for pair in shunts(before, after, change).items() for wire in pair]
        reshaped = [id for id, mark in self.marks.items() if mark in ("added", "removed")]
        body = [id for id in reshaped if self._versions(id)[0].kind != "const"]
        body = body or ([] if ends else reshaped)
        body.sort(key=lambda id: (self.marks[id] != "added", -self._versions(id)[0].rank))
        noted = [id for id, mark in self.marks.items() if mark == "noted"]
        if self.reshapes:  # what is learnt downstream of a patch is not part of it
            noted = []
        readers = rewired[: min(max(MOST_READERS, len(ends) // 2), self._abreast)]
        wanted = dict.fromkeys([*readers, *ends[: 2 * len(readers)], *body, *noted])
        self._shown.update(dict.fromkeys(islice(wanted, MOST_NODES)))
        self.left_out = sum(id not in self._shown for id in (*rewired, *body, *noted))

    def _widen(self, everywhere: bool) -> None:
        for id in list(self._shown):
            mark = self.marks.get(id)
            if not everywhere and mark in (None, "rewired"):
                continue
            for side in self.sides:
                node = side.get(id)
                if node is None:
                    continue
                near = [side[wire[0]] for wire in node.inputs if everywhere or mark != "noted"]
                folds = ("const",) if node.minor else ("const", "shape")
                near = [other for other in near if other.kind not in folds]
                if everywhere or mark == "noted":
                    near += islice(side.consumers(id), min(MOST_READERS, self._abreast))
                for other in near:
                    if len(self._shown) < MOST_NODES + 20:
                        self._shown[other.id] = None

    def _sorted(self) -> list[int]:
        ids = sorted(self._shown, key=lambda id: (self._versions(id)[0].rank, id))
        feeds = {
            id: [w[0] for node in self._versions(id) for w in node.inputs if w[0] in self._shown]
            for id in ids
        }
        try:
            return list(TopologicalSorter(feeds).static_order())
        except CycleError:  # the patch swaps two nodes; a wire that would run up is not drawn
            return ids
