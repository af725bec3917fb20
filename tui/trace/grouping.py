"""Finds the blocks of a graph, and those that repeat.

Each level is arranged alike. Nodes with one scope become a block. A long row of parts is cut where
the fewest wires pass, so that a residual branch stays whole. Then neighbours that are alike become
a repeat, shortest periods first. For a ResNet without names, where A and B are the residual
branches with and without a projection, and r is a Relu:

    cut        Conv r Pool  A r B r B r  A r B r B r B r  Pool Gemm
    period 2   Conv r Pool  A r (B r)×2  A r (B r)×3      Pool Gemm
    period 3   Conv r Pool  (A r (B r)×n)×2               Pool Gemm
    the rest   (Conv r Pool)  (A r (B r)×n)×2  (Pool Gemm)

Masks and position tables reach every layer, and would leave no place to cut. They are known by
having no weight matrix above them, and are set aside first.
"""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import accumulate, groupby, pairwise, takewhile
from typing import TypeVar

from .records import NodeRecord

FEW = 7  # boxes that an 80x24 screen has room for
_MANY = 32  # parts that are not worth scrolling through, even if nothing tells where to cut
_WIDE = 24  # wires side by side; skips that nest, as in a U-Net, are fewer
_LOPSIDED = 7 / 8  # of the parts; a piece with more is cut again, which keeps the nesting shallow
_LONGEST_PERIOD = 48  # in parts; a layer is a few dozen at most, once it is cut
_SMALLEST_REPEAT = 3  # nodes in a copy without weights; two Muls in a row are no layer
_TINY = 6  # nodes, such as a normalization that is spelled out
_ALIKE = 0.6  # the share of ops that copies have in common; the first often does some more
_BROADCAST = 6  # readers of a wire that is handed to every layer; Q, K, V and a skip are four
_MATRIX = re.compile(r"[\[,](?!1[,\]])[^,]+,(?:1,)*(?!1[,\]])")  # two axes that are longer than 1
NUMBER = re.compile(r"\d+(?!.*\d)")  # the last in a name, which counts the copies

_Item = TypeVar("_Item", bound=Hashable)


@dataclass(eq=False, slots=True)
class Block:
    """Some nodes of a graph. If it is a single node, its parts are that node's bodies."""

    name: str = ""
    parts: list["Block"] = field(default_factory=list["Block"])
    node: int | None = None
    repeats: bool = False  # its parts are copies of one another, and are no repeats
    side: bool = False  # it makes masks and the like
    lead: str = ""  # the op that most often reads a weight matrix in it
    matrices: int = 0  # how many of its nodes read one
    depth: int = 0  # how many of those lie one after another
    parent: "Block | None" = None
    first: int = 0  # its place among the nodes as loaded, in the order of the blocks
    size: int = 1  # how many of those it has

    def path(self) -> list["Block"]:
        """From the whole model down to itself."""
        return [*self.parent.path(), self] if self.parent else [self]

    def walk(self) -> Iterator["Block"]:
        yield self
        for part in self.parts:
            yield from part.walk()


def _in_runs(
    items: Sequence[_Item], sources: Mapping[_Item, Iterable[_Item]], key: Callable[[_Item], object]
) -> list[list[_Item]]:
    """Items of one key together, sources first. A group that is left and entered again is split."""
    numbers: dict[object, int] = {}
    group_of = {item: numbers.setdefault(key(item), len(numbers)) for item in items}
    members: list[list[_Item]] = [[] for _ in numbers]
    waits = [0] * len(numbers)
    readers: dict[_Item, list[int]] = {}
    for item, group in group_of.items():
        members[group].append(item)
        for source in sources[item]:
            if group_of.get(source, group) != group:
                waits[group] += 1
                readers.setdefault(source, []).append(group)
    ready = [group for group, count in enumerate(waits) if not count]
    left, order = set(items), iter(items)
    runs: list[list[_Item]] = []
    while left:
        stuck = None if ready else next(item for item in order if item in left)
        group = heappop(ready) if stuck is None else group_of[stuck]
        run: list[_Item] = []
        for item in members[group]:
            if item in left and (item == stuck or left.isdisjoint(sources[item])):
                left.remove(item)
                run.append(item)
                for reader in readers.get(item, ()):
                    waits[reader] -= 1
                    if not waits[reader]:
                        heappush(ready, reader)
        runs += [run] if run else []
    return runs


def _is_tiny(block: Block) -> bool:
    return block.size <= _TINY and not block.repeats and not (block.side and block.size > 1)


def _shared(scope: list[str], other: list[str]) -> list[str]:
    return [
        a for a, _ in takewhile(lambda pair: pair[0] == pair[1], zip(scope, other, strict=False))
    ]


class Grouping:
    def __init__(self, nodes: Sequence[NodeRecord]) -> None:
        """The nodes are in topological order."""
        ops = {node.id: Block(node=node.id) for node in nodes if node.kind == "op"}
        self._sources: dict[Block, set[Block]] = {}  # the nodes outside a block that it reads
        self._labels: dict[Block, Counter[str]] = {}
        self._heavy: dict[Block, frozenset[tuple[str, int]]] = {}  # its ops that read a matrix
        self._scopes: dict[Block, list[str]] = {}
        self._depths: dict[Block, int] = {}  # of a node: the most matrices on a way down to it
        matrices: set[int] = set()
        fixed: set[int] = set()  # what no input has a part in
        for node in nodes:
            producers = [id for id, _ in node.inputs]
            weighted = not matrices.isdisjoint(producers)
            if node.minor or (node.kind == "op" and fixed.issuperset(producers)):
                fixed.add(node.id)
                if _MATRIX.search(node.outputs[0].fact) if node.kind == "const" else weighted:
                    matrices.update([node.id] * (node.kind != "shape"))
            if leaf := ops.get(node.id):
                heavy = weighted and node.id not in fixed
                self._sources[leaf] = {ops[id] for id in producers if id in ops}
                self._labels[leaf] = Counter(() if node.id in fixed else (node.label,))
                self._heavy[leaf] = frozenset([(node.label, 1)] * heavy)
                self._scopes[leaf] = [part for part in node.scope.split("/") if part]
                above = (self._depths[each] for each in self._sources[leaf])
                self._depths[leaf] = max(above, default=0) + heavy
                leaf.side = not heavy and all(each.side for each in self._sources[leaf])
        leaves = list(ops.values())
        if sum(leaf.side for leaf in leaves) * 2 > len(leaves):  # then they are the model itself
            for leaf in leaves:
                leaf.side = False
        self._lend_scopes(leaves)
        self.root = Block(parts=self._opened(self._by_scope(leaves, 0)), size=len(leaves))

    def _lend_scopes(self, leaves: list[Block]) -> None:
        """A node that lost its name lies in the scope that is both above and below it."""
        scopes = self._scopes
        above: dict[Block, list[str]] = {}
        for leaf in leaves:
            trunk = sorted(self._sources[leaf], key=lambda each: (not each.side, each.node))
            above[leaf] = scopes[leaf] or (above[trunk[-1]] if trunk else [])
        below: dict[Block, list[str]] = {}
        for leaf in reversed(leaves):
            after = scopes[leaf] or below.get(leaf, [])
            for source in self._sources[leaf]:
                below[source] = _shared(after, below.get(source, after))
            scopes[leaf] = scopes[leaf] or _shared(above[leaf], after)

    def _by_scope(self, leaves: list[Block], depth: int) -> list[Block]:
        def scope(leaf: Block) -> str:
            return "".join(self._scopes[leaf][depth : depth + 1])

        parts: list[Block] = []
        for run in _in_runs(leaves, self._sources, lambda leaf: scope(leaf) or leaf):
            if name := scope(run[0]):
                inner = self._by_scope(run, depth + 1)
                if len(inner) > 1 or not inner[0].parts:
                    inner = [self._join(inner)]
                inner[0].name = name if len(run) == 1 else f"{name}/{inner[0].name}".rstrip("/")
                run = inner
            parts += run
        return self._arrange(parts, whole=len(leaves) == len(self._scopes))

    def _opened(self, parts: list[Block]) -> list[Block]:
        """A wrapper around most of the model tells nothing, so its parts take its place."""
        size = sum(part.size for part in parts)
        for at, part in enumerate(parts):
            if part.node is None and not part.repeats and part.size > size * 2 / 3:
                opened = self._tidied([*parts[:at], *part.parts, *parts[at + 1 :]])
                if len(parts) == 1 or len(opened) <= FEW + 1:
                    return self._opened(opened)
        return self._tidied(parts)

    def _tidied(self, parts: list[Block]) -> list[Block]:
        """Neighbours of a node or two share a box, where the first screen would be crowded."""
        if len(parts) < FEW - 1 or sum(part.size for part in parts) <= _MANY:
            return parts
        parts = self._set_aside(parts)
        runs = [list(run) for _, run in groupby(parts, lambda part: _is_tiny(part) or part)]
        parts = [self._join(run) if run[1:] else run[0] for run in runs] if runs[1:] else parts
        return self._absorbed(parts) if len(parts) > FEW else parts

    def _absorbed(self, parts: list[Block]) -> list[Block]:
        """A lone node joins the one block that reads it, or else the one that it ends."""
        reads = self._reads(parts)
        for at, lone in enumerate(parts):
            readers = [part for part in parts if lone in reads[part]]
            owners = readers or parts[at - 1 : at]
            if lone.node is None or len(owners) != 1 or (owner := owners[0]).repeats:
                continue
            if owner.node is None:
                grown = self._join([lone, *owner.parts] if readers else [*owner.parts, lone])
                grown.name = owner.name
                return self._absorbed([grown if p is owner else p for p in parts if p is not lone])
        return parts

    def _join(self, parts: list[Block], repeats: bool = False) -> Block:
        size = sum(part.size for part in parts)
        block = Block("", parts, None, repeats, all(part.side for part in parts), size=size)
        inside = {each for part in parts for each in part.walk()}
        self._sources[block] = {s for part in parts for s in self._sources[part]} - inside
        labels = self._labels[block] = Counter()
        heavy: Counter[str] = Counter()
        for part in parts:
            labels.update(self._labels[part])
            for label, count in self._heavy[part]:
                heavy[label] += count
        self._heavy[block] = frozenset(heavy.items())
        block.lead = max(sorted(heavy), key=heavy.__getitem__, default="")
        block.matrices = heavy.total()
        block.depth = len(
            {self._depths[n] for n in inside if n.node is not None and self._heavy[n]}
        )
        if repeats and parts[0].name:
            block.name = NUMBER.sub("*", parts[0].name.partition("/")[0])
        return block

    def _nest(self, parts: list[Block]) -> Block:
        parts = self._arrange(parts) if len(parts) > FEW else parts
        return parts[0] if len(parts) == 1 else self._join(parts)

    def _copy(self, parts: list[Block]) -> Block:
        block = self._nest(parts)
        if not block.repeats:
            return block
        around = self._join([block])
        around.name, _, block.name = block.name.partition("/")
        return around

    def _arrange(self, parts: list[Block], whole: bool = False) -> list[Block]:
        if whole or len(parts) > FEW:
            parts = self._set_aside(parts)
        named = sum(part.size for part in parts if part.name)
        if len(parts) > 2 * FEW and named * FEW < sum(part.size for part in parts):
            parts = self._cut(parts)
        parts = self._fold(parts)
        return self._gather(parts) if len(parts) > (FEW if whole else 3 * FEW) else parts

    def _reads(self, parts: list[Block]) -> dict[Block, set[Block]]:
        """The parts that each part reads, and the nodes outside."""
        owner = {each: part for part in parts for each in part.walk()}
        return {part: {owner.get(s, s) for s in self._sources[part]} for part in parts}

    def _set_aside(self, parts: list[Block]) -> list[Block]:
        """Side nodes with one use go just before it, and the others into one block at the top."""
        if len({part.side for part in parts}) < 2:
            return parts
        reads, loose, inside = self._reads(parts), set[Block](), set(parts)
        for part in parts:
            if part.side and not part.name and reads[part] & inside <= loose:
                loose.add(part)
        use: dict[Block, Block | None] = {}
        for part in reversed(parts):
            mine = use.setdefault(part, None) if part in loose else part
            if mine and mine not in loose and (mine.side or mine.size > 2 * FEW):
                mine = None
            for source in reads[part] & loose:
                use[source] = mine if use.get(source, mine) is mine else None
        shared = [part for part in parts if part in loose and use[part] is None]
        place = {part: at for at, part in enumerate(parts)}
        rest = [part for part in parts if use.get(part, part)]
        rest.sort(key=lambda part: (place[use.get(part) or part], place[part]))
        return [self._nest(shared), *rest] if shared else rest

    def _cut(self, parts: list[Block]) -> list[Block]:
        place = {part: at for at, part in enumerate(parts)}
        readers: dict[Block, list[int]] = {}
        for part, sources in self._reads(parts).items():
            for source in sources:
                readers.setdefault(source, []).append(place[part])
        changes = [0] * len(parts)
        for source, places in readers.items():
            if len(places) < _BROADCAST and not (source.side and len(places) > 1):
                changes[place.get(source, 0)] += 1
                changes[places[-1]] -= 1
        passing = list(accumulate(changes))[:-1]
        fewest = max(min(passing), 1)
        cuts = [at + 1 for at, wires in enumerate(passing) if wires <= fewest]
        if max(passing) - fewest > _WIDE:  # cuts at the fewest would peel off a branch at a time
            cuts = [at + 1 for at, (a, b) in enumerate(pairwise(passing)) if a != b]
        if len(cuts) < 3 and len(parts) <= _MANY:
            return parts
        start, end = max(pairwise([0, *cuts, len(parts)]), key=lambda span: span[1] - span[0])
        if end - start > max(_LOPSIDED * len(parts), _MANY):
            quarter = (end - start) // 4
            middle = min(range(start + quarter, end - quarter), key=passing.__getitem__)
            cuts = sorted([*cuts, middle + 1])
        return [self._nest(parts[a:b]) for a, b in pairwise([0, *cuts, len(parts)])]

    def _kinds(self, parts: list[Block]) -> list[int]:
        """A number for each part, which those that are alike share."""
        known: dict[object, list[tuple[Counter[str], int]]] = {}
        kinds: list[int] = []
        for at, part in enumerate(parts):
            name = part.name.partition("/")[0]
            part = part.parts[0] if part.repeats else part  # the count of copies may differ
            labels = self._labels[part]
            if name:  # then sizes may differ, as a ResNet's stages do
                labels = Counter(set(labels))
            peers = known.setdefault(NUMBER.sub("", name) if name else self._heavy[part], [])
            alike = (
                kind
                for other, kind in peers[-_LONGEST_PERIOD:]
                if other == labels or (other & labels).total() >= _ALIKE * (other | labels).total()
            )
            kinds.append(next(alike, at))
            if kinds[-1] == at:
                peers.append((labels, at))
        return kinds

    def _fold(self, parts: list[Block]) -> list[Block]:
        kinds = self._kinds(parts)
        for period in range(1, min(len(parts) // 2, _LONGEST_PERIOD) + 1):
            folded: list[Block] = []
            done = end = 0
            for same, run in groupby(a == b for a, b in zip(kinds, kinds[period:], strict=False)):
                start, end = max(end, done), end + len(list(run))
                copies, slack = divmod(end + period - start, period)
                if not same or copies < 2:
                    continue
                heavy = [at for at in range(start, start + period) if self._heavy[parts[at]]]
                start = next((at for at in heavy if at <= start + slack), start)
                size = sum(part.size for part in parts[start : start + period])
                if heavy or (size >= _SMALLEST_REPEAT and (copies > 2 or parts[start].name)):
                    starts = range(start, start + copies * period, period)
                    each = [self._copy(parts[at : at + period]) for at in starts]
                    folded += [*parts[done:start], self._join(each, repeats=True)]
                    done = starts.stop
            if folded:
                return self._fold([*folded, *parts[done:]])
        return parts

    def _gather(self, parts: list[Block]) -> list[Block]:
        """Fewer parts: those without a name join their neighbours."""
        most = sum(part.size for part in parts) / FEW

        def stands(part: Block) -> bool:
            if part.side:
                return part.size >= _SMALLEST_REPEAT
            return bool(part.name) or (part.repeats and part.size > min(most, FEW))

        runs = [list(run) for _, run in groupby(parts, lambda part: stands(part) and part)]
        if len(runs) == 1:
            starts = [at for at, part in enumerate(parts) if at and self._heavy[part]]
            runs = [parts[a:b] for a, b in pairwise([0, *starts, len(parts)])]
        if 1 < len(runs) <= _MANY:
            return [self._nest(run) for run in runs]
        if len(parts) <= _MANY:
            return parts
        each = -(-len(parts) // FEW)
        return [self._nest(parts[at : at + each]) for at in range(0, len(parts), each)]
