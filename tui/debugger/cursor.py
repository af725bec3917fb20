"""Where the user stands in a run: a step, a patch of it, a side of that, and a wire."""

from itertools import islice

from ..draw.labels import mark_of
from ..trace.history import History, Snapshot, shunts
from ..trace.records import BodyId, NodeChanges, NodeRecord, StepRecord, WireId
from .run import Run

_LARGEST_SHIFT = 200  # steps by which a rerun may put off the current step and still be waited for


class Cursor:
    def __init__(self) -> None:
        self.run = Run()
        self.number = 0  # of the current step; 0 is the model as loaded
        self.part = 0  # which of the step's patches
        self.side = 1  # 0 before, 1 after
        self.selected: WireId | None = None
        self.untouched: WireId | None = None  # the selection, if it is only the step's own
        self._forks: list[WireId] = []  # the other ways that the last move along a wire had

    @property
    def history(self) -> History:
        return self.run.history

    @property
    def last(self) -> int:
        return len(self.run.steps)

    @property
    def step(self) -> StepRecord | None:
        return self.run.steps[self.number - 1] if self.number else None

    @property
    def patch(self) -> tuple[Snapshot, Snapshot, NodeChanges]:
        return self.history.around(self.number, self.part)

    @property
    def sides(self) -> tuple[Snapshot, Snapshot]:
        """The graph before and after the whole step."""
        return self.history.after(max(self.number - 1, 0)), self.history.after(self.number)

    @property
    def shown(self) -> Snapshot:
        return self.sides[self.side]

    @property
    def graph_step(self) -> int:
        """The step after which the graph is the one that is shown and has the selected node."""
        missing = self.selected and self.shown.get(self.selected[0]) is None
        side = 1 - self.side if missing else self.side
        return max(self.number - 1 + side, 0)

    @property
    def graph(self) -> Snapshot:
        return self.history.after(self.graph_step)

    @property
    def selected_id(self) -> int | None:
        return self.selected[0] if self.selected else None

    @property
    def node(self) -> NodeRecord | None:
        return self.graph[self.selected[0]] if self.selected else None

    @property
    def body(self) -> BodyId | None:
        """Where the selected node lies, which is where the user is."""
        return node.body if (node := self.node) else None

    @property
    def wire(self) -> WireId | None:
        """The selected wire: for an output of the model, the one that it reads."""
        node = self.node
        return self.selected if node is None or node.outputs else next(iter(node.inputs), None)

    def place_in(self, run: Run) -> int | None:
        """The step of a rerun that is the current one, or None if it may be yet to come."""
        if self.step is None:
            return 0
        earlier = self.run.numbers[self.step.identity].index(self.number)
        same = run.numbers.get(self.step.identity, [])
        if earlier < len(same):
            return same[earlier]
        if run.state == "running" and len(run.steps) < self.number + _LARGEST_SHIFT:
            return None
        return min(self.number, len(run.steps))

    def go(self, number: int, part: int) -> None:
        self.number, self.part = min(max(number, 0), self.last), part
        self.selected, self._forks = self._focus(), []
        self.untouched = None if part else self.selected

    def _focus(self) -> WireId | None:
        """What the patch is about: its result, or else the first node that it touches."""
        before, after, change = self.patch
        faulty = self.step and self.step.finding.wire
        pairs = shunts(before, after, change).items()
        pairs = sorted(pairs, key=lambda pair: before.wire(pair[0]).name != faulty)
        successors = (pair[self.side] for pair in pairs)
        touched = ((id, 0) for id in change if mark_of(before, after, id))
        first = ((life.id, 0) for life in self.history.lives if after.get(life.id))
        return next(iter(successors), None) or next(touched, None) or next(first, None)

    def flip(self) -> None:
        self.side = 1 - self.side
        before, after, change = self.patch
        if self.selected and (before, after)[self.side].get(self.selected[0]) is None:
            pairs = shunts(before, after, change).items()
            twins = (pair[self.side] for pair in pairs if pair[1 - self.side] == self.selected)
            self.selected = next(twins, self.selected)

    def select(self, id: int, slot: int = 0) -> None:
        self.selected, self._forks, self.untouched = (id, slot), [], None

    def enter(self, body: BodyId) -> None:
        """Select the first node of a body that the step changes, or else its first row."""
        before, after = self.sides
        lives = self.history.lives_in(body)
        ids = [life.id for life in lives if life.died > before.tick and life.born <= after.tick]
        ids.sort(key=lambda id: (before.get(id) is after.get(id), after[id].minor))
        if ids:
            self.select(ids[0])

    def along_wire(self, direction: int) -> str:
        """To a producer (-1) or a consumer (1) of the selected node. Returns what to tell."""
        node, graph = self.node, self.graph
        if node is None:
            return ""
        if node.body and node.kind == ("input" if direction < 0 else "output"):
            ways = [(node.body[0], 0)]
        elif direction < 0:
            ways = sorted(dict.fromkeys(node.inputs), key=lambda wire: graph[wire[0]].minor)
        else:
            ways = [(reader.id, 0) for reader in islice(graph.consumers(node.id), 1000)]
            ways.sort(key=lambda way: node.id not in dict(graph[way[0]].own_inputs))  # hosts last
        if not ways:
            return f"{node.name} has no {'producer' if direction < 0 else 'consumer'}."
        self.selected, self._forks = ways[0], ways
        return f"The first of {len(ways)}; tab takes the next." if len(ways) > 1 else ""

    def next_fork(self) -> None:
        """The next producer or consumer of the last move, or else the node's next output."""
        node = self.node
        ways = self._forks
        if node is not None and len(ways) < 2:
            ways = [(node.id, slot) for slot in range(len(node.outputs))]
        if self.selected in ways:
            self.selected = ways[(ways.index(self.selected) + 1) % len(ways)]
