"""Every graph of a run at once.

Each node keeps all its versions, so the graph at any moment is a view that costs nothing to make:
a jump to a far step takes no longer than a step. Moments are counted in ticks, one per patch.

The nodes of bodies, at any depth, are nodes like the others: `get`, `consumers` and a step's
changes reach them all. Only the lists are apart: `lives` has the model's own graph, and
`lives_in` a body. To walk the bodies of a node:

    for name in node.bodies:
        for inner in snapshot.nodes((node.id, name)):  # inner.body == (node.id, name)
            ...

`snapshot.path(inner.body)` is the way there, for a breadcrumb. A step inside a body keeps the ids
of the host and of every node that it does not replace.
"""

from bisect import bisect_right, insort
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from sys import maxsize

from .records import (
    BodyId,
    FindingRecord,
    Kind,
    NodeChanges,
    NodeRecord,
    StepRecord,
    WireId,
    WireRecord,
)


@dataclass(slots=True)
class Lifetime:
    """A node's stay at one place in the order of rows, from tick `born` up to `died`."""

    id: int
    place: tuple[float, int]
    scope: str
    kind: Kind
    born: int
    died: int = maxsize


class History:
    def __init__(self) -> None:
        self.steps: list[StepRecord] = []  # step n is steps[n - 1]; step 0 is the loaded graph
        self.lives: list[Lifetime] = []  # of the model's own graph, in topological order
        self.loaded = 0  # how many nodes the loaded graph has
        self.legend = ""  # what the short names of sizes stand for
        self.counted_at = ""  # the sizes at which operations are counted
        self._judged: dict[tuple[str, str], list[int]] = {}  # steps, by verdict and proof
        self._last_ticks = [0]
        self._ticks: dict[int, list[int]] = {}
        self._versions: dict[int, list[NodeRecord | None]] = {}
        self._readers: dict[int, dict[int, None]] = {}  # all that ever read a node
        self._living: dict[int, Lifetime] = {}
        self._lives: dict[BodyId | None, list[Lifetime]] = {None: self.lives}
        self._lives_of: dict[int, list[Lifetime]] = {}

    def load(self, nodes: Iterable[NodeRecord]) -> None:
        for node in nodes:
            self._write(node.id, node, 0)
            self.loaded += 1

    def append(self, step: StepRecord) -> None:
        tick = self._last_ticks[-1]
        for change in step.changes:
            tick += 1
            for id, node in change.items():
                self._write(id, node, tick)
        self.steps.append(step)
        self._last_ticks.append(tick)
        self._alike(step.finding).append(len(self.steps))

    def revise(self, number: int, finding: FindingRecord) -> None:
        step = self.steps[number - 1]
        self._alike(step.finding).remove(number)
        insort(self._alike(finding), number)
        self.steps[number - 1] = step._replace(finding=finding)

    def judged_within(self, start: int, end: int) -> Iterator[tuple[str, str, Sequence[int]]]:
        """Each verdict and proof, with the steps after `start` and up to `end` that have them."""
        for (verdict, proof), numbers in self._judged.items():
            if within := numbers[bisect_right(numbers, start) : bisect_right(numbers, end)]:
                yield verdict, proof, within

    def _alike(self, finding: FindingRecord) -> list[int]:
        return self._judged.setdefault((finding.verdict, finding.proof), [])

    def _write(self, id: int, node: NodeRecord | None, tick: int) -> None:
        self._ticks.setdefault(id, []).append(tick)
        self._versions.setdefault(id, []).append(node)
        life = self._living.get(id)
        if life and (node is None or (life.place[0], life.kind) != (node.rank, node.kind)):
            self._living.pop(id).died = tick
        if node is None:
            return
        if id not in self._living:
            life = self._living[id] = Lifetime(id, (node.rank, id), node.scope, node.kind, tick)
            self._lives_of.setdefault(id, []).append(life)
            insort(self._lives.setdefault(node.body, []), life, key=attrgetter("place"))
        for producer, _ in node.inputs:
            self._readers.setdefault(producer, {})[id] = None

    def node(self, id: int, tick: int) -> NodeRecord | None:
        at = bisect_right(self._ticks.get(id, ()), tick)
        return self._versions[id][at - 1] if at else None

    def lives_in(self, body: BodyId | None) -> Sequence[Lifetime]:
        """In topological order, without those of deeper bodies. None is the model's own graph."""
        return self._lives.get(body, ())

    def lives_of(self, id: int) -> Sequence[Lifetime]:
        return self._lives_of.get(id, ())

    @property
    def last_tick(self) -> int:
        return self._last_ticks[-1]

    def readers(self, id: int) -> Iterable[int]:
        return self._readers.get(id, ())

    def after(self, step: int) -> "Snapshot":
        return Snapshot(self, self._last_ticks[step])

    def around(self, step: int, part: int) -> tuple["Snapshot", "Snapshot", NodeChanges]:
        """The graphs before and after one of a step's patches, and that patch."""
        if step == 0 or not self.steps[step - 1].changes:
            return self.after(step), self.after(step), {}
        tick = self._last_ticks[step - 1] + part
        return Snapshot(self, tick), Snapshot(self, tick + 1), self.steps[step - 1].changes[part]

    def moment(self, tick: int) -> tuple[int, int]:
        """The step that a tick belongs to, and which of its patches it is."""
        step = bisect_right(self._last_ticks, tick - 1)
        return step, tick - self._last_ticks[step - 1] - 1 if step else 0

    def versions(self, id: int) -> list[tuple[int, NodeRecord | None]]:
        """Each version of a node, with its tick; None is its removal."""
        return list(zip(self._ticks[id], self._versions[id], strict=True))

    def latest(self, id: int, tick: int) -> NodeRecord:
        """The node as it is at the tick, or else as it is when it is nearest in time."""
        versions = self._versions[id]
        at = max(bisect_right(self._ticks[id], tick), 1)
        return next(node for node in reversed(versions[:at]) if node is not None)

    def ids(self) -> Iterable[int]:
        return self._versions.keys()

    def wires_named(self, name: str) -> Iterator[WireId]:
        """Oldest first: a replacement often takes over the name."""
        for id, (node, *_) in self._versions.items():
            for slot, wire in enumerate(node.outputs if node else ()):
                if wire.name == name:
                    yield id, slot

    def successor(self, wire: WireId, tick: int) -> WireId | None:
        """The wire that stands for this one at the tick, after any replacements."""
        while self.node(wire[0], tick) is None:
            ticks = self._ticks.get(wire[0])
            if not ticks or ticks[0] > tick:
                return None
            successor = shunts(*self.around(*self.moment(ticks[-1]))).get(wire)
            if successor is None:
                return None
            wire = successor
        return wire

    def ancestors(self, id: int) -> list[NodeRecord]:
        """The nodes of the file that this one was made from."""
        found: list[NodeRecord] = []
        pending, seen = [id], {0}
        met = {id}
        while pending:
            current = pending.pop()
            tick = self._ticks[current][0]
            if tick == 0:
                found.append(self.latest(current, 0))
            elif tick not in seen:
                seen.add(tick)
                change = self.around(*self.moment(tick))[2]
                gone = [id for id, node in change.items() if node is None and id not in met]
                met.update(gone)
                pending += gone
        return sorted(found, key=attrgetter("minor", "rank"))


@dataclass(frozen=True, slots=True)
class Snapshot:
    """The graph at one tick."""

    history: History
    tick: int

    def get(self, id: int) -> NodeRecord | None:
        return self.history.node(id, self.tick)

    def __getitem__(self, id: int) -> NodeRecord:
        return self.history.latest(id, self.tick) if (node := self.get(id)) is None else node

    def wire(self, wire: WireId) -> WireRecord:
        return self[wire[0]].outputs[wire[1]]

    def nodes(self, body: BodyId | None = None) -> Iterator[NodeRecord]:
        """Those of a body, or of the model's own graph, producers first."""
        lives = self.history.lives_in(body)
        return (self[life.id] for life in lives if life.born <= self.tick < life.died)

    def walk(self, body: BodyId | None = None) -> Iterator[NodeRecord]:
        """As `nodes`, with each host followed by the nodes of its bodies, at any depth."""
        for node in self.nodes(body):
            yield node
            for name in node.bodies:
                yield from self.walk((node.id, name))

    def path(self, body: BodyId | None) -> tuple[str, ...]:
        """The names of hosts and their bodies in turn, from the outermost down to this one."""
        if body is None:
            return ()
        host = self[body[0]]
        return *self.path(host.body), host.name, body[1]

    def consumers(self, id: int) -> Iterator[NodeRecord]:
        """A captured wire is read both by the host and by nodes in its bodies."""
        for reader in self.history.readers(id):
            node = self.get(reader)
            if node is not None and any(producer == id for producer, _ in node.inputs):
                yield node


def shunts(before: Snapshot, after: Snapshot, change: NodeChanges) -> dict[WireId, WireId]:
    """The wires that a patch takes readers from, each with the wire that it gives them to."""
    return {
        old: new
        for id in change
        if (was := before.get(id)) and (now := after.get(id))
        for old, new in zip(was.own_inputs, now.own_inputs, strict=False)
        if old != new
    }
