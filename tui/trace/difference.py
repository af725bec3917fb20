"""The net difference between the graphs after any two steps.

Patches never edit a node: they replace it. So nodes are followed as *lineages*. A new node carries
on the lineage of one that its patch removes if it only lowers that one to a core op, or if it has
the same name and op. A span then adds the lineages that start in it and do not end in it, removes
those that only end in it, and changes those that are rebuilt in it and do neither:

    step 1  MatMul m → EinSum m                   m goes on, and is still counted as a MatMul
    step 2  BatchNormalization b → Mul s, Add t   b ends; s and t start
    step 3  Conv c, Mul s, Add t → Conv c         s and t end; c is rebuilt

From 0 to 3, b is removed and c is changed; m, s and t do not show. The ledger takes in each step
once and keeps running sums, so the figures of a span cost the same however long it is.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple
from weakref import WeakKeyDictionary

from .fates import Fate, Fates, Tally
from .history import History
from .records import NodeChanges, NodeRecord

LOWERING, WRITING = "expand", "write"  # the passes between the ops of a file and the core ops

# A new node ranks as high as those that went for it, up to the size of a usual fusion. Else the
# six nodes that a fusion makes would come after the hundreds that it takes.
_FUSED = 8


class Totals(NamedTuple):
    nodes: int
    operations: int
    bytes: int
    ops: Mapping[str, int]  # an op that was only lowered is counted under the file's name for it
    lowered: int  # how many were so far
    fates: Tally

    @property
    def figures(self) -> tuple[int, int, int]:
        return self.nodes, self.operations, self.bytes


class Rewrites(NamedTuple):
    """The patches of one rule. `old` and `new` are sums over them."""

    lowers: bool
    rule: str
    times: int
    old: Counter[str]
    new: Counter[str]
    alike: bool  # each of them takes and makes the very same ops
    first: int  # step


@dataclass
class _Series:
    """Running sums over the steps of one rule."""

    steps: list[int] = field(default_factory=list[int])
    times: list[int] = field(default_factory=lambda: [0])
    old: list[Counter[str]] = field(default_factory=lambda: [Counter[str]()])
    new: list[Counter[str]] = field(default_factory=lambda: [Counter[str]()])
    squares: list[int] = field(default_factory=lambda: [0])  # of each patch's count of each op

    def add(self, step: int, old: Counter[str], new: Counter[str]) -> None:
        if not self.steps or self.steps[-1] != step:
            self.steps.append(step)
            self.times.append(self.times[-1])
            self.old.append(self.old[-1].copy())
            self.new.append(self.new[-1].copy())
            self.squares.append(self.squares[-1])
        self.times[-1] += 1
        self.old[-1].update(old)
        self.new[-1].update(new)
        self.squares[-1] += _squares(old, new)


def _squares(old: Counter[str], new: Counter[str]) -> int:
    return sum(number**2 for number in (*old.values(), *new.values()))


class _Events:
    """Lineages in the order in which something happened to them."""

    def __init__(self) -> None:
        self.lineages: list[int] = []
        self.ends = [0]  # of each step's part of the list

    def between(self, start: int, end: int) -> set[int]:
        return set(self.lineages[self.ends[start] : self.ends[end]])


class _Handover(NamedTuple):
    step: int
    lineage: int
    old: int
    new: int


class _Holders:
    """Which node carries each lineage. It moves from step to step, so a near one is cheap."""

    def __init__(self, handovers: list[_Handover]) -> None:
        self._handovers, self._done = handovers, 0
        self._nodes: dict[int, int] = {}

    def after(self, step: int, lineages: set[int]) -> set[int]:
        due, done = bisect_right(self._handovers, step, key=attrgetter("step")), self._done
        self._nodes.update((each.lineage, each.new) for each in self._handovers[done:due])
        self._nodes.update((each.lineage, each.old) for each in self._handovers[due:done][::-1])
        self._done = due
        return set(map(self._nodes.get, lineages, lineages))


class Ledger:
    def __init__(self, nodes: Iterable[NodeRecord]) -> None:
        self.started, self.ended, self.rebuilt = _Events(), _Events(), _Events()
        self._handovers: list[_Handover] = []
        self.first, self.last = _Holders(self._handovers), _Holders(self._handovers)  # of a span
        self.series: dict[tuple[bool, str], _Series] = {}  # by whether its pass lowers, and rule
        self.passes: list[tuple[str, int]] = []  # each run of one, and the step before it
        self.constant_ops: set[str] = set()  # ops of the file that only hold a value
        self.counted_at = ""  # the sizes at which operations are counted
        self._living: dict[int, NodeRecord] = {}
        self._lineages: dict[int, int] = {}  # of the nodes that carry one on
        self._labels: dict[int, str] = {}  # where a node is not counted under its own
        self._ops = Counter[str]()
        self.fates = Fates(self._label)
        self._operations = self._bytes = self._lowered = 0
        for node in nodes:
            self._count(node, 1)
        self.totals = [self._totals()]  # after each step

    def append(self, pass_name: str, rule: str, changes: Iterable[NodeChanges]) -> None:
        if not self.passes or self.passes[-1][0] != pass_name:
            self.passes.append((pass_name, len(self.totals) - 1))
        for change in changes:
            self._take(pass_name, rule, change)
        self.totals.append(self._totals())
        for events in self.started, self.ended, self.rebuilt:
            events.ends.append(len(events.lineages))

    def _totals(self) -> Totals:
        ops = {label: number for label, number in self._ops.items() if number}
        fates = {key: number for key, number in self.fates.tally.items() if number}
        return Totals(sum(ops.values()), self._operations, self._bytes, ops, self._lowered, fates)

    def _label(self, node: NodeRecord) -> str:
        return self._labels.get(node.id, node.label)

    def _lineage(self, node: NodeRecord) -> int:
        return self._lineages.get(node.id, node.id)

    def _count(self, node: NodeRecord, sign: int) -> None:
        if sign > 0:
            self._living[node.id] = node
        else:
            del self._living[node.id]
        if node.body is None:  # a host's figures include its bodies
            self._operations += sign * node.operations
            self._bytes += sign * node.bytes
        if node.is_counted:
            self._ops[self._label(node)] += sign
            if node.kind == "const":
                self.constant_ops.add(node.label)

    def _take(self, pass_name: str, rule: str, change: NodeChanges) -> None:
        living = self._living
        gone = [living[id] for id, node in change.items() if node is None and id in living]
        made = [node for id, node in change.items() if node and id not in living]
        kept = [(living[id], node) for id, node in change.items() if node and id in living]
        old, new = ([node for node in nodes if node.is_counted] for nodes in (gone, made))
        lowers = pass_name in (LOWERING, WRITING)
        lowered = _lowering(old, new or made) if lowers else None
        if lowered and pass_name == LOWERING:
            self._labels[lowered[1].id] = self._label(lowered[0])
        elif not lowers:  # the pieces of a MatMul are MatMuls too
            inherited = {node.label: self._label(node) for node in old}
            self._labels.update((n.id, inherited[n.label]) for n in new if n.label in inherited)
        if lowered:
            self._lowered += 1
        else:
            taken, given = (
                Counter(self._label(node) for node in nodes if node.kind != "const")
                for nodes in (old, new)
            )
            series = self.series.setdefault((lowers, rule), _Series())
            series.add(len(self.totals), taken, given)
        self.fates.take(old, made, lowers)
        self._follow(gone, made, lowered)
        for was, now in kept:
            if _leaves_a_survivor(was, now, change):
                self.rebuilt.lineages.append(self._lineage(now))
            self._count(was, -1)
            self._count(now, 1)
        for nodes, sign in (gone, -1), (made, 1):
            for node in nodes:
                self._count(node, sign)

    def _follow(
        self,
        gone: list[NodeRecord],
        made: list[NodeRecord],
        lowered: tuple[NodeRecord, NodeRecord] | None,
    ) -> None:
        namesakes = {(node.name, node.label): node for node in gone}
        ending = set(map(self._lineage, gone))
        for node in made:
            only_lowered = lowered and node is lowered[1]
            forebear = lowered[0] if lowered and only_lowered else None
            forebear = forebear or namesakes.get((node.name, node.label))
            if forebear is None or (lineage := self._lineage(forebear)) not in ending:
                self.started.lineages.append(node.id)
                continue
            ending.remove(lineage)
            self._lineages[node.id] = lineage
            self._handovers.append(_Handover(len(self.totals), lineage, forebear.id, node.id))
            if not only_lowered:
                self.rebuilt.lineages.append(lineage)
        self.ended.lineages += ending


def _lowering(old: list[NodeRecord], new: list[NodeRecord]) -> tuple[NodeRecord, NodeRecord] | None:
    """The op and the one that it becomes. Arithmetic on sizes may go with it."""
    old = [node for node in old if not node.minor] or old
    return (old[0], new[0]) if len(old) == len(new) == 1 else None


def _leaves_a_survivor(was: NodeRecord, now: NodeRecord, change: NodeChanges) -> bool:
    """Whether a node is taken off a producer that stays. Following a replacement is no change."""
    return any(
        old != new and change.get(old[0], was) is not None
        for old, new in zip(was.own_inputs, now.own_inputs, strict=False)
    )


@dataclass(frozen=True)
class NetChange:
    """From the graph after step `start` to that after step `end`, which is not earlier.

    The sets hold the ids of nodes, constants among them: `removed` in the first graph, `added` and
    `changed` in the second.
    """

    ledger: Ledger
    start: int
    end: int

    @property
    def before(self) -> Totals:
        return self.ledger.totals[self.start]

    @property
    def after(self) -> Totals:
        return self.ledger.totals[self.end]

    @property
    def passes(self) -> list[tuple[str, "NetChange"]]:
        """Each run of a pass, as far as it lies in the span."""
        runs = self.ledger.passes
        ends = [*(start for _, start in runs[1:]), self.end]
        return [
            (name, NetChange(self.ledger, max(start, self.start), min(end, self.end)))
            for (name, start), end in zip(runs, ends, strict=False)
            if max(start, self.start) < min(end, self.end)
        ]

    @cached_property
    def ops(self) -> list[tuple[str, int, int]]:
        """Each op with its two counts: the largest changes, then constants, then all that stay."""
        before, after, constants = self.before.ops, self.after.ops, self.ledger.constant_ops
        moves = {op: after.get(op, 0) - before.get(op, 0) for op in {*before, *after}}
        lost = sum(-move for op, move in moves.items() if move < 0 and op not in constants)
        gained = sum(move for move in moves.values() if move > 0)
        worth = min(max(lost / max(gained, 1), 1), _FUSED)

        def rank(op: str) -> tuple[bool, bool, float, int, str]:
            size = max(-moves[op], moves[op] * worth)
            return not size, op in constants, -size, -before.get(op, 0), op

        return [(op, before.get(op, 0), after.get(op, 0)) for op in sorted(moves, key=rank)]

    @cached_property
    def fates(self) -> dict[Fate, Counter[str]]:
        """How many nodes of each op met each fate in the span."""
        found: dict[Fate, Counter[str]] = {}
        for (fate, op), number in (Counter(self.after.fates) - Counter(self.before.fates)).items():
            found.setdefault(fate, Counter())[op] = number
        return found

    @cached_property
    def _lineages(self) -> tuple[set[int], set[int]]:
        span = self.start, self.end
        return self.ledger.started.between(*span), self.ledger.ended.between(*span)

    @cached_property
    def added(self) -> set[int]:
        started, ended = self._lineages
        return self.ledger.last.after(self.end, started - ended)

    @cached_property
    def removed(self) -> set[int]:
        started, ended = self._lineages
        return self.ledger.first.after(self.start, ended - started)

    @cached_property
    def changed(self) -> set[int]:
        rebuilt = self.ledger.rebuilt.between(self.start, self.end)
        return self.ledger.last.after(self.end, rebuilt.difference(*self._lineages))

    @cached_property
    def rewrites(self) -> list[Rewrites]:
        """All but mere lowerings. Those that take most ops come first, and expansions last."""
        found: list[Rewrites] = []
        for (lowers, rule), series in self.ledger.series.items():
            low, high = (bisect_right(series.steps, step) for step in (self.start, self.end))
            if times := series.times[high] - series.times[low]:
                old, new = series.old[high] - series.old[low], series.new[high] - series.new[low]
                # Their counts of ops are all the same just if these have no variance.
                alike = (series.squares[high] - series.squares[low]) * times == _squares(old, new)
                found.append(Rewrites(lowers, rule, times, old, new, alike, series.steps[low]))

        def rank(each: Rewrites) -> tuple[bool, int, int]:
            return each.lowers, -each.old.total(), each.first

        return sorted(found, key=rank)


_LEDGERS: WeakKeyDictionary[History, Ledger] = WeakKeyDictionary()


def ledger_of(history: History) -> Ledger:
    """Up to date with the history, whose graph must be loaded."""
    if history not in _LEDGERS:
        loaded = history.after(0)
        _LEDGERS[history] = Ledger(filter(None, map(loaded.get, history.ids())))
        _LEDGERS[history].counted_at = history.counted_at
    ledger = _LEDGERS[history]
    for step in history.steps[len(ledger.totals) - 1 :]:
        ledger.append(step.pass_name, step.rule, step.changes)
    return ledger


def difference(history: History, start: int, end: int) -> NetChange:
    """Between the graphs after two steps, in either order; 0 is the model as loaded."""
    return NetChange(ledger_of(history), min(start, end), max(start, end))
