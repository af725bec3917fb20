"""Which nodes a patch's drawing shows: those that it changes, and their neighbours."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice

from ..trace.history import Snapshot, shunts
from ..trace.records import NodeChanges, NodeRecord, WireId
from .labels import Mark, mark_of
from .names import without_op

MOST_NODES = 40
_COLUMNS_PER_BOX = 18
MOST_READERS = 4  # of one node, besides those that the patch adds or removes
_FEW = 2  # readers of one result, or nodes that compute sizes, which are not worth folding


class Scene:
    def __init__(
        self,
        before: Snapshot,
        after: Snapshot,
        change: NodeChanges,
        hops: int,
        width: int,
        also: Iterable[int] = (),
        fold: bool = True,
    ) -> None:
        """With `fold`, one node stands for a result's readers, and size arithmetic is left out."""
        self.sides = before, after
        self._abreast = max(width // _COLUMNS_PER_BOX, MOST_READERS)
        self.marks: dict[int, Mark] = {
            id: mark for id in change if (mark := mark_of(before, after, id))
        }
        self.reshapes = any(mark != "noted" for mark in self.marks.values())
        self.left_out = 0  # changed nodes for which there is no room
        self.sizes_left_out = 0
        self.readers: dict[int, list[int]] = {}  # that are folded, by the first of them
        self._shown = dict.fromkeys(also)
        self._show_changed(change, fold and hops < 2 and not self._shown)
        for hop in range(hops):
            self._widen(everywhere=hop > 0)
        self._feeds = {id: self._feeds_of(id) for id in self._shown}
        self._read = {id for feeds in self._feeds.values() for id in feeds}
        self.order = self._sorted()
        self.nodes = [  # of each side, in order and as they are drawn
            {id: self._as_drawn(node) for id in self.order if (node := side.get(id))}
            for side in self.sides
        ]

    def stand_in(self, id: int | None) -> int | None:
        """The node that is drawn for this one."""
        return next((first for first, ids in self.readers.items() if id in ids), id)

    def depth(self, *sides: int) -> int:
        """The most nodes that lie on one path, through the wires of these sides."""
        depths: dict[int, int] = {}
        for id in self.order:
            if nodes := [self.nodes[side][id] for side in sides if id in self.nodes[side]]:
                above = (depths.get(wire[0], 0) for node in nodes for wire in node.inputs)
                depths[id] = 1 + max(above, default=0)
        return max(depths.values(), default=0)

    def _versions(self, id: int) -> list[NodeRecord]:
        return [node for side in self.sides if (node := side.get(id))]

    def _show_changed(self, change: NodeChanges, fold: bool) -> None:
        before, after = self.sides
        rewired = [id for id, mark in self.marks.items() if mark == "rewired"]
        ends = [wire[0] for pair in shunts(before, after, change).items() for wire in pair]
        reshaped = [id for id, mark in self.marks.items() if mark in ("added", "removed")]
        body = [id for id in reshaped if after[id].kind != "const"] or ([] if ends else reshaped)
        if fold:
            rewired = self._fold_readers(rewired, body, ends)
            body = self._without_sizes(body, ends)
        body.sort(key=lambda id: (self.marks[id] != "added", -after[id].rank))
        noted = [id for id, mark in self.marks.items() if mark == "noted"]
        if self.reshapes:  # what is learnt downstream of a patch is not part of it
            noted = []
        readers = rewired[: self._abreast if fold else MOST_NODES // 2]
        wanted = dict.fromkeys([*readers, *ends[: 2 * len(readers)], *body, *noted])
        self._shown.update(dict.fromkeys(islice(wanted, MOST_NODES)))
        missing = (id for id in (*rewired, *body, *noted) if id not in self._shown)
        self.left_out = sum(len(self.readers.pop(id, [id])) for id in missing)

    def _moves(self, id: int) -> list[tuple[int, WireId, WireId]]:
        """Each operand that the patch changes, with its old wire and its new one."""
        pairs = zip(*(side[id].inputs for side in self.sides), strict=False)
        return [(slot, old, new) for slot, (old, new) in enumerate(pairs) if old != new]

    def _fold_readers(self, rewired: list[int], body: list[int], ends: list[int]) -> list[int]:
        after = self.sides[1]
        tapped = {wire[0] for id in body for wire in after[id].inputs}.union(ends)
        alike: dict[object, list[int]] = {}
        for id in rewired:
            moves = frozenset(move[1:] for move in self._moves(id))
            apart = id in tapped or after[id].kind == "output" or not moves
            alike.setdefault(id if apart else moves, []).append(id)
        self.readers = {ids[0]: ids for ids in alike.values() if len(ids) > _FEW}
        return [id for ids in alike.values() for id in (ids[:1] if len(ids) > _FEW else ids)]

    def _without_sizes(self, body: list[int], ends: list[int]) -> list[int]:
        """Their readers' labels give their values. A patch about nothing else shows them."""
        after = self.sides[1]
        sizes = {id for id in body if after[id].minor}.difference(ends)
        if len(sizes) <= _FEW or all(after[id].minor for id in body):
            return body
        self.sizes_left_out = len(sizes)
        return [id for id in body if id not in sizes]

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
                    near += islice(side.consumers(id), MOST_READERS)
                for other in near:
                    if len(self._shown) < MOST_NODES + 20:
                        self._shown[other.id] = None

    def _feeds_of(self, id: int) -> list[int]:
        if id in self.readers:
            wires = [wire for _, *pair in self._moves(id) for wire in pair]
        else:
            wires = [wire for node in self._versions(id) for wire in node.inputs]
        return [each for each, _ in wires if each in self._shown and each not in self.readers]

    def _sorted(self) -> list[int]:
        """Taps first and readers last; between them, each branch in one piece.

        If the patch swaps two nodes there is a cycle, and the wire that runs up is not drawn.
        """
        order: dict[int, None] = {}
        met: set[int] = set()

        def visit(id: int) -> None:
            if id not in met:
                met.add(id)
                for feed in self._feeds[id]:
                    visit(feed)
                order[id] = None

        def section(id: int) -> int:
            if self.marks.get(id) in ("added", "removed"):
                return 1
            return 2 if id not in self._read else 1 if self._feeds[id] else 0

        def place(id: int) -> tuple[bool, float, float]:
            """Branches are in the order of the nodes that they end in, not of their readers."""
            last = self._feeds[id][0] if self._feeds[id] and section(id) == 2 else id
            return id in self._read, self.sides[1][last].rank, self.sides[1][id].rank

        for id in sorted(self._shown, key=place):
            visit(id)
        return sorted(order, key=section)

    def _as_drawn(self, node: NodeRecord) -> NodeRecord:
        if node.id in self.readers:
            ids = self.readers[node.id]
            ops = Counter(self.sides[1][id].label for id in ids).most_common()
            detail = f"({', '.join(f'{times} {op}' if times > 1 else op for op, times in ops)})"
            inputs = tuple(dict.fromkeys(node.inputs[slot] for slot, *_ in self._moves(node.id)))
            group = NodeRecord(node.id, "", "op", f"{len(ids)} readers", detail, 0, inputs, ())
            if len(self.readers) == 1:
                return group
            result = self.sides[0][self._moves(node.id)[0][1][0]]  # tells the groups apart
            return group._replace(name=without_op(result.name, result.label), module=result.module)
        if self.marks.get(node.id) == "rewired" and node.id not in self._read:
            old, new = ([wire[1:] for wire in each.outputs] for each in self._versions(node.id))
            if old == new:  # what it gives is no part of the patch
                return node._replace(outputs=())
        return node
