"""A model's blocks at every step of a run.

The blocks are found once, in the graph as loaded. A node that a step adds joins the block of those
that it replaces. Each block keeps all versions of its totals, and the lifetime of each wire between
its parts, so that a level of any step is read without a look at the nodes below it.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice, pairwise
from operator import attrgetter
from sys import maxsize
from typing import NamedTuple

from .grouping import Block, Grouping
from .history import History, Snapshot
from .records import BodyId, LossRecord, NodeChanges, NodeRecord, WireId

_LARGEST_FUSION = 48  # nodes; a patch that removes more is many rewrites, in many places
_MOST_WIRES = 64  # of one flow; no drawing names more


class Marks:
    """Marks of nodes, summed on each block that has them."""

    def __init__(self, homes: Mapping[int, Block]) -> None:
        self._homes = homes
        self._nodes: dict[str, set[int]] = {}
        self._sums: dict[str, Counter[Block]] = {}
        self.losses: Mapping[Block, LossRecord] = {}  # of each block's costliest step

    def put(self, mark: str, nodes: set[int]) -> None:
        """Give the mark to just these. It costs as much as they differ from those that had it."""
        had, sums = self._nodes.get(mark, set()), self._sums.setdefault(mark, Counter())
        for ids, count in (nodes - had, sums.update), (had - nodes, sums.subtract):
            blocks: list[Block] = [self._homes[id] for id in ids if id in self._homes]
            while blocks:
                count(blocks)
                blocks = [block.parent for block in blocks if block.parent]
        self._nodes[mark] = nodes

    def __or__(self, other: "Marks") -> "Marks":
        """Both, for reading only."""
        both = Marks(self._homes)
        both._nodes, both._sums = self._nodes | other._nodes, self._sums | other._sums
        both.losses = self.losses or other.losses
        return both

    def get(self, block: Block) -> Counter[str]:
        return Counter({mark: sums[block] for mark, sums in self._sums.items() if sums.get(block)})

    def among(self, mark: str, blocks: Iterable[Block]) -> Iterator[Block]:
        return filter(self._sums[mark].get, blocks) if self._nodes.get(mark) else iter(())


@dataclass(slots=True)
class BlockTotals:
    tick: int = 0  # from which they hold
    bytes: int = 0
    counts: dict[str, int] = field(default_factory=dict[str, int])  # of nodes, by op
    costs: dict[str, int] = field(default_factory=dict[str, int])  # operations, by op
    minor: dict[str, int] = field(default_factory=dict[str, int])  # of nodes without a box, by op

    @property
    def nodes(self) -> int:
        return sum(self.counts.values())

    @property
    def operations(self) -> int:
        return sum(self.costs.values())

    def add(self, node: NodeRecord, sign: int = 1) -> None:
        self.bytes += sign * node.bytes
        if node.kind == "op":
            self.counts[node.label] = self.counts.get(node.label, 0) + sign
            self.costs[node.label] = self.costs.get(node.label, 0) + sign * node.operations
        elif node.is_counted:
            self.minor[node.label] = self.minor.get(node.label, 0) + sign


@dataclass(slots=True)
class _Link:
    wire: WireId
    reader: int
    born: int
    died: int = maxsize


class Flow(NamedTuple):
    """Wires between two parts of a block. None is what lies outside it."""

    source: Block | None
    sink: Block | None
    wires: list[tuple[WireId, int]]  # each with a reader


class Level(NamedTuple):
    parts: list[Block]  # sources first
    flows: list[Flow]


class Blocks:
    def __init__(self, history: History) -> None:
        self.history = history
        self.touched: list[list[int]] = [[]]  # by step, the nodes that it is about
        self.places: list[list[int]] = [[]]  # by step, the `first` of those, in order
        self._changes: dict[int, Marks] = {}  # of large steps
        self._totals: dict[Block, list[BlockTotals]] = {}
        self._links: dict[Block, dict[tuple[Block | None, Block | None], list[_Link]]] = {}
        self._reads: dict[int, list[_Link]] = {}
        # A constant, a size, an input or an output is at home with an op that it touches.
        self.homes: dict[int, Block] = {}
        self.ops: dict[int, Block] = {}  # the nodes that have a box, at any step
        self.computing: dict[int, Block] = {}  # those, and the nodes that compute on sizes
        self._bodies: dict[BodyId | None, Block] = {}
        self.leaves: list[Block] = []  # of the model's own graph as loaded, by their `first`
        graph = history.after(0)
        self.root = self._group(graph, None)
        self._named = {graph[id].name: home for id, home in self.homes.items() if home.node == id}
        for id in self.homes:
            self._count(graph[id], 1, 0)
            self._connect(graph[id], graph)

    def _group(self, graph: Snapshot, body: BodyId | None) -> Block:
        nodes = list(graph.nodes(body))
        whole = self._bodies[body] = Grouping(nodes).root
        if body:
            whole.name, whole.parent = body[1], self.homes[body[0]]
        for block in whole.walk():
            block.first = self.homes[body[0]].first if body else len(self.leaves)
            for part in block.parts:
                part.parent = block
            if block.node is not None:
                self.homes[block.node] = self.ops[block.node] = block
                self.leaves += [] if body else [block]
        for node in nodes:
            self._open(node, graph)
        self._settle(nodes, whole)
        return whole

    def _open(self, host: NodeRecord, graph: Snapshot) -> None:
        if host.kind == "op" and host.bodies:
            self.homes[host.id].parts = [self._group(graph, (host.id, n)) for n in host.bodies]

    def _settle(self, nodes: list[NodeRecord], otherwise: Block) -> None:
        """The nodes are of one body, and so is the home that each gets."""
        homes, ids = self.homes, {node.id for node in nodes}
        for node in nodes:
            if node.kind == "output" and (source := node.inputs[0][0]) in ids and source in homes:
                homes.setdefault(node.id, homes[source])
        found: dict[int, Block] = {}
        for node in reversed(nodes):
            home = homes.setdefault(node.id, found.get(node.id, otherwise))
            found.update((id, home) for id, _ in node.inputs if home is not otherwise)

    def _count(self, node: NodeRecord, sign: int, tick: int) -> None:
        if not node.is_counted and not node.bytes:
            return
        home = self.homes[node.id]
        if node.kind != "const":
            self.computing[node.id] = home
        block = home if home.node is None else home.parent
        while block and block.node is None:  # a host's record has the totals of its bodies
            versions = self._totals.get(block) or self._totals.setdefault(block, [BlockTotals()])
            if (last := versions[-1]).tick != tick:
                tables = map(dict[str, int], (last.counts, last.costs, last.minor))
                versions.append(BlockTotals(tick, last.bytes, *tables))
            versions[-1].add(node, sign)
            block = block.parent

    def _path(self, node: NodeRecord) -> list[Block]:
        home = self.homes.get(node.id)
        own = home if home and home.node == node.id else self._bodies.get(node.body, self.root)
        return own.path()

    def _connect(self, node: NodeRecord, graph: Snapshot) -> None:
        if node.minor:
            return
        down = self._path(node)
        for wire in node.inputs:
            if (producer := graph[wire[0]]).minor:
                continue
            link = _Link(wire, node.id, graph.tick)
            self._reads.setdefault(node.id, []).append(link)
            up = self._path(producer)
            ends = dict(pairwise(up)), dict(pairwise(down))
            for block in ends[0] | ends[1]:
                source, sink = ends[0].get(block), ends[1].get(block)
                if source is not sink:
                    self._links.setdefault(block, {}).setdefault((source, sink), []).append(link)

    def follow(self) -> None:
        """Take in the steps that have come since the last call."""
        for number in range(len(self.touched), len(self.history.steps) + 1):
            before, after = self.history.after(number - 1), self.history.after(number)
            step = self.history.steps[number - 1]
            changes = step.changes
            for part in range(len(changes)):
                self._place(*self.history.around(number, part))
            touched: list[tuple[bool, int]] = []
            for id in dict.fromkeys(id for change in changes for id in change if id in self.homes):
                old, new = before.get(id), after.get(id)
                if old:
                    self._count(old, -1, after.tick)
                for link in self._reads.pop(id, ()):
                    link.died = after.tick
                if new:
                    self._count(new, 1, after.tick)
                    self._connect(new, after)
                if not (old and new and old._replace(rank=new.rank, revision=new.revision) == new):
                    touched.append((bool(old and new), id))
            touched = [pair for pair in touched if pair[1] in self.ops] or touched
            own = [id for stays, id in touched if not stays]
            if step.loss:  # the casts that come and go around it lie with its neighbours
                own = [id for id in own if (x := before.get(id)) and x.name == step.subject] or own
            self.touched.append(own or [id for _, id in touched])
            self.places.append(sorted({self.homes[id].first for id in self.touched[-1]}))
            if len(self.touched[-1]) > _LARGEST_FUSION:  # too much work for a key
                self._changes[number] = self.changes(number)

    def changes(self, step: int) -> Marks:
        """The nodes that a step adds and removes; or, if there are none, those that it changes."""
        before, after = self.history.after(max(step - 1, 0)), self.history.after(step)
        return self._changes.get(step) or self.marked(
            (
                id,
                "changed"
                if before.get(id) and after.get(id)
                else "added"
                if after.get(id)
                else "removed",
            )
            for id in self.touched[step]
            if id in self.ops
        )

    def _place(self, before: Snapshot, after: Snapshot, change: NodeChanges) -> None:
        nodes = (node or before.get(id) for id, node in change.items())
        bodies: dict[BodyId | None, list[NodeRecord]] = {}
        for node in sorted(filter(None, nodes), key=attrgetter("rank")):
            bodies.setdefault(node.body, []).append(node)
        for body, nodes in bodies.items():
            if body in self._bodies:  # else its host is new, and brings it along
                gone = [node for node in nodes if not change[node.id] and node.id in self.homes]
                written = [node for node in nodes if change[node.id]]
                self._replace(gone, written, after, self._bodies[body])

    def _replace(
        self, gone: list[NodeRecord], written: list[NodeRecord], after: Snapshot, whole: Block
    ) -> None:
        homes = self.homes
        gone = [node for node in gone if node.kind == "op"] or gone
        near = [homes[node.id] for node in gone or written if node.id in homes] or [whole]
        scopes = {node.scope: homes[node.id] for node in gone if node.scope}
        for node in written:
            if node.kind != "op" or node.id in self.ops:
                continue
            peers = near
            if len(gone) > _LARGEST_FUSION:
                known = (after[id] for id, _ in node.inputs if id in homes)
                above = (homes[n.id] for n in known if n.kind == "op" and n.body == node.body)
                namesake = self._named.get(node.name) if whole is self.root else None
                peers = [namesake or scopes.get(node.scope) or next(above, near[-1])]
            parent = _around(peers)
            homes[node.id] = Block(node=node.id, parent=parent, first=peers[-1].first, size=0)
            self.ops[node.id] = homes[node.id]
            parent.parts.append(homes[node.id])
            self._open(node, after)
        self._settle(written, near[-1])

    def totals(self, block: Block, graph: Snapshot) -> BlockTotals:
        if block.node is None:
            versions = self._totals.get(block) or [BlockTotals()]
            return versions[bisect_right(versions, graph.tick, key=attrgetter("tick")) - 1]
        totals = BlockTotals()
        if (node := graph.get(block.node)) and node.kind == "op":
            totals.add(node)
            totals.bytes += sum(graph[id].bytes for id, _ in set(node.inputs) if graph[id].minor)
        return totals

    def parts(self, block: Block, graph: Snapshot) -> Iterator[Block]:
        """Those that have a node at this step."""
        return (p for p in block.parts if block.node is not None or self.totals(p, graph).nodes)

    def flows(self, block: Block, graph: Snapshot) -> Iterator[Flow]:
        for (source, sink), links in self._links.get(block, {}).items():
            living = ((k.wire, k.reader) for k in links if k.born <= graph.tick < k.died)
            if wires := list(islice(living, _MOST_WIRES)):
                yield Flow(source, sink, wires)

    def level(self, block: Block, graph: Snapshot) -> Level:
        parts = sorted(self.parts(block, graph), key=attrgetter("first"))
        known = {None, *parts}
        flows = [f for f in self.flows(block, graph) if f.source in known and f.sink in known]
        return Level(_in_chains(parts, flows), flows)

    def marked(self, pairs: Iterable[tuple[int, str]]) -> Marks:
        marks, nodes = Marks(self.homes), dict[str, set[int]]()
        for id, mark in pairs:
            nodes.setdefault(mark, set()).add(id)
        for mark, ids in nodes.items():
            marks.put(mark, ids)
        return marks


def _in_chains(parts: list[Block], flows: list[Flow]) -> list[Block]:
    """Sources first, and each branch as far as it goes, so that most wires join neighbours."""
    readers: dict[Block, list[Block]] = {part: [] for part in parts}
    for source, sink, _ in flows:
        if source and sink:
            readers[source].append(sink)
    waits = Counter(sink for sinks in readers.values() for sink in sinks)
    done: dict[Block, None] = {}
    # A fusion across blocks can close a circle. Then the earliest part goes first regardless.
    for start in sorted(parts, key=lambda part: waits[part] > 0):
        pending = [start]
        while pending:
            if (part := pending.pop()) not in done:
                done[part] = None
                waits.subtract(readers[part])
                ready = (sink for sink in readers[part] if not waits[sink])
                pending += sorted(ready, key=attrgetter("first"), reverse=True)
    return list(done)


def _around(leaves: list[Block]) -> Block:
    """The smallest block with all of them, but within the last one's copy of a repeat."""
    paths = [leaf.path() for leaf in leaves]
    shared = sum(len(set(blocks)) == 1 for blocks in zip(*paths, strict=False))
    path = paths[-1]
    copy = next((at + 1 for at, block in enumerate(path) if block.repeats), 0)
    around = path[max(shared - 1, copy)]
    while around.parent and (around.repeats or around.node is not None):
        around = around.parent
    return around
