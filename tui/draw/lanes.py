"""The whole graph, one node a row, with its wires in lanes as `git log --graph` has branches.

Lanes are assigned in one sweep down the rows. A node frees the lanes of the wires that it is the
last to read, and takes the leftmost of those, or else the first free lane:

    ●     x
    ├─●   Neg    x is read again below, so it keeps its lane
    ●─╯   Add    the last reader of both

A wire that is too long for a lane, or finds none free, is named in its reader's label instead. So
a row depends only on the rows near it, and only the visible ones are ever drawn.
"""

from bisect import bisect_left, insort
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from ..trace.history import History, Lifetime, Snapshot
from ..trace.records import BodyId, NodeRecord, WireId
from .canvas import DOWN, LEFT, RIGHT, STROKES, UP
from .labels import MARKS, WIRED, Mark, caption, folded, mark_of, title, wired_operand
from .names import TellingNames
from .text import Line, Span, clip, count, fit, indent, length, linked, magnitude, on, shorten_name

LONGEST_WIRE = 60  # rows
MOST_LANES = 8
_FEW_NODES = 20  # a model of no more has room for its shape arithmetic
_NARROWEST_BODY = 48  # columns, for lanes, an op and a fact
_ENOUGH_NAME = 30  # columns; with more to spare, labels are not cut
_NOTABLE_OPERATIONS = 100_000  # fewer take no time on any machine
_PERIOD = 64  # ticks that share one pass over all the nodes, so that a step costs its own size
_PAGE = 64  # lanes are assigned from the start of a page, so that they stay put while one scrolls


@dataclass(frozen=True)
class Folds:
    scopes: frozenset[str] = frozenset()
    minor: bool = True  # constants and shape arithmetic


class FoldedScope(NamedTuple):
    """Consecutive nodes of a folded scope."""

    scope: str
    members: list[Lifetime]

    @property
    def id(self) -> int:
        return self.members[-1].id


Row = Lifetime | FoldedScope


def rows_of(
    before: Snapshot,
    after: Snapshot,
    folds: Folds,
    keep: Collection[int] = (),
    body: BodyId | None = None,
) -> Sequence[Row]:
    """The nodes of `after` with those that only `before` has spliced in. `keep` is never folded."""
    history, start, end = after.history, before.tick, after.tick
    minor = ("const", "shape") if history.loaded > _FEW_NODES else ("const",)
    hidden = minor if folds.minor else ()
    first = start // _PERIOD * _PERIOD
    period = first, min(max(first + _PERIOD, end), history.last_tick)
    lasting, passing = _lives_during(history, body, hidden, period, history.loaded)
    kept = (life for id in keep for life in history.lives_of(id) if life.kind in hidden)
    lives = lasting.copy()
    for life in (*passing, *(life for life in kept if after[life.id].body == body)):
        present = life.born <= end and life.died > start
        if present and (life.died > end or after.get(life.id) is None):
            insort(lives, life, key=attrgetter("place"))
    if not folds.scopes:
        return lives
    outermost = _outermost(folds.scopes)
    rows: list[Row] = []
    for scope, run in groupby(lives, key=lambda life: outermost(life.scope)):
        inside = list(run)
        rows += [FoldedScope(scope, inside)] if scope else inside
    return rows


@lru_cache(maxsize=4)
def _lives_during(
    history: History, body: BodyId | None, hidden: tuple[str, ...], ticks: tuple[int, int], _: int
) -> tuple[list[Lifetime], list[Lifetime]]:
    """Those that last through all these ticks, and the few that are there for some of them."""
    first, last = ticks
    lives = [
        life
        for life in history.lives_in(body)
        if life.died > first and life.born <= last and life.kind not in hidden
    ]
    lasting = [life for life in lives if life.born <= first and life.died > last]
    return lasting, [life for life in lives if life.born > first or life.died <= last]


def _outermost(scopes: frozenset[str]) -> Callable[[str], str]:
    @cache
    def find(scope: str) -> str:
        return scope and (find(scope.rpartition("/")[0]) or (scope if scope in scopes else ""))

    return find


def members(row: Row) -> list[Lifetime]:
    return row.members if isinstance(row, FoldedScope) else [row]


def row_of(rows: Sequence[Row], node: NodeRecord) -> int | None:
    at = bisect_left(rows, (node.rank, node.id), key=lambda row: members(row)[-1].place)
    found = at < len(rows) and any(life.id == node.id for life in members(rows[at]))
    return at if found else None


class Lanes:
    """The rows from `top` up to `bottom`, wired as in `graph`."""

    def __init__(self, graph: Snapshot, rows: Sequence[Row], top: int, bottom: int) -> None:
        self._graph, self._rows = graph, rows
        self._shown = range(top, min(bottom, len(rows)))
        start = max(top // _PAGE * _PAGE - LONGEST_WIRE, 0)
        window = range(start, min(bottom + LONGEST_WIRE, len(rows)))
        self._row_of = {life.id: at for at in window for life in members(rows[at])}
        self._sources = {at: self._sources_of(at) for at in window}
        swept = range(start, self._shown.stop)
        self._wiring = assign_lanes(self._sources, swept, self._shown, MOST_LANES)

    def _sources_of(self, at: int) -> list[int]:
        sources: list[int] = []
        for life in members(self._rows[at]):
            node = self._graph.get(life.id)
            for producer, _ in node.inputs if node else ():
                row = self._row_of.get(producer, at)
                if 0 < at - row <= LONGEST_WIRE and row not in sources:
                    sources.append(row)
        return sources

    def below(self, at: int) -> str:
        """The wires that go on under a row."""
        return " ".join(" " if lane is None else "│" for lane in self._wiring.leaving[at]).rstrip()

    def draw(
        self, width: int, sides: tuple[Snapshot, Snapshot], selected: int | None = None
    ) -> list[Line]:
        """Nodes that differ between the `sides` are marked. `selected` is a row."""
        marks: dict[int, Mark] = {
            life.id: mark
            for at in self._shown
            for life in members(self._rows[at])
            if (mark := mark_of(*sides, life.id) or _mark_of_host(*sides, life.id))
        }
        lane_width = max(max(map(len, self._wiring.strokes.values()), default=0), 7) + 1
        cells = [self._cells(at, marks) for at in self._shown]
        names = TellingNames(name for _, name, _ in cells)
        room = width - lane_width - 3
        facts = min(max((length(fact) for _, _, fact in cells), default=0), max(room * 3 // 10, 30))
        label = min(max((length(text) for text, _, _ in cells), default=0), room - facts - 2)
        named = min(max((len(name) for _, name, _ in cells), default=0), _ENOUGH_NAME)
        usual = min(label, max(room * 9 // 20, 34))
        spare = room - usual - facts - named - 4
        costs = [self._cost(at) for at in self._shown]
        cost = max(map(len, costs), default=0)
        cost = cost + 2 if 0 < cost <= spare - 2 else 0
        label = min(label, usual + max(spare - cost, 0))
        lines: list[Line] = []
        for at, (text, name, fact), figures in zip(self._shown, cells, costs, strict=True):
            row = self._rows[at]
            mark = next(
                (MARKS[marks[each.id]] for each in members(row) if each.id in marks), MARKS[None]
            )
            ghost = self._graph.get(row.id) is None
            left, _, right = self._wiring.strokes[at].ljust(lane_width).partition("●")
            dot = "·" if ghost else "◆" if isinstance(row, FoldedScope) else "●"
            line = [
                Span("▸" if at == selected else " ", "accent"),
                Span(left, "wire"),
                Span(dot, mark.role),
                Span(right, "wire"),
                *fit([mark], 2),
                *fit(text, label),
                Span("  "),
                *fit(fact, facts),
            ]
            if cost:
                line.append(Span(figures.rjust(cost), "muted"))
            if (rest := room - label - facts - cost - 4) >= 8:
                line.append(Span("  " + names(name, rest), "muted"))
            line = on("cursor", fit(line, width)) if at == selected else clip(line, width)
            lines.append(linked(line, ("node", row.id)))
        return lines

    def _cost(self, at: int) -> str:
        """The operations of a row, if they are worth a column."""
        nodes = (self._graph[life.id] for life in members(self._rows[at]))
        operations = sum(node.operations for node in nodes)
        return f"{magnitude(operations)} ops" if operations >= _NOTABLE_OPERATIONS else ""

    def _cells(self, at: int, marks: Mapping[int, Mark]) -> tuple[Line, str, Line]:
        row = self._rows[at]
        node = self._graph[row.id]
        fact = caption(node.outputs[0]) if node.outputs else []
        if isinstance(row, FoldedScope):
            size = Span(f"  {count(len(row.members), 'node')}", "muted")
            return [Span(shorten_name(row.scope, 32) + "/", "accent"), size], "", fact
        if len(node.outputs) > 1:
            fact.append(Span(f" +{len(node.outputs) - 1}", "muted"))
        role = MARKS[marks[node.id]].role if node.id in marks else "plain"
        operands = [self._operand(at, node, wire) for wire in node.own_inputs[:8]]
        name = "" if node.kind in ("input", "output") else node.name
        return title(node, role, operands), name, fact

    def _operand(self, at: int, node: NodeRecord, wire: WireId) -> str:
        producer = self._graph[wire[0]]
        if self._row_of.get(wire[0]) in self._wiring.wired[at]:
            return wired_operand(self._graph, wire)
        if producer.minor:
            return folded(self._graph, wire)
        if self._graph.get(node.id) is None:
            return WIRED
        return "↑" + self._far_names(self._far_name(wire), 24)

    def _far_name(self, wire: WireId) -> str:
        producer = self._graph[wire[0]]
        return producer.name if len(producer.outputs) == 1 else self._graph.wire(wire).name

    @cached_property
    def _far_names(self) -> TellingNames:
        nodes = (self._graph[self._rows[at].id] for at in self._shown)
        return TellingNames(self._far_name(wire) for node in nodes for wire in node.inputs[:8])


def _mark_of_host(before: Snapshot, after: Snapshot, id: int) -> Mark | None:
    return "rewired" if before[id].revision != after[id].revision else None


def draw_nested(
    graph: Snapshot, width: int, body: BodyId | None = None, keep: Collection[int] = ()
) -> list[Line]:
    """Every row, and below each host its bodies, indented while that leaves them room."""
    rows = rows_of(graph, graph, Folds(), keep, body)
    lanes = Lanes(graph, rows, 0, len(rows))
    lines: list[Line] = []
    for at, line in enumerate(lanes.draw(width, (graph, graph))):
        lines.append(line)
        node = graph[rows[at].id]
        passing = f" {lanes.below(at)} " if node.bodies else ""
        margin = [Span(passing, "wire"), Span("┆", "faint")]
        if width - length(margin) < _NARROWEST_BODY:
            margin = []
        for name in node.bodies:
            room = width - length(margin)
            inner = draw_nested(graph, room, (node.id, name), keep)
            label = breadcrumb(graph.path((node.id, name)), room - 1)
            lines += [[*margin, *each] for each in (*indent([label], 1), *inner)]
    return lines


def breadcrumb(path: Sequence[str], width: int) -> Line:
    """Such as `model › If_0 › then_branch`. What does not fit goes from the start."""
    *way, last = "model", *path
    names, room = TellingNames(way), max(width // max(len(way), 2), 16)
    lead = "".join(f"{names(name, room)} › " for name in way)
    return clip(
        [Span(shorten_name(lead, max(width - len(last), 2)), "muted"), Span(last, "accent")], width
    )


class LaneWiring(NamedTuple):
    """By row."""

    strokes: dict[int, str]
    wired: dict[int, list[int]]  # the rows from which a wire is drawn to it
    leaving: dict[int, list[int | None]]  # the row whose wire each lane has below it


def assign_lanes(
    sources: Mapping[int, list[int]], window: range, shown: range, most: int
) -> LaneWiring:
    """`sources` has the rows that each row reads. Of the `window`, only `shown` is drawn."""
    last_reader = {source: at for at, rows in sources.items() for source in rows}
    lanes: list[int | None] = [None] * (most + 1)  # the last is for nodes, never wires
    wiring = LaneWiring({}, {}, {})
    for at in window:
        above = lanes.copy()
        feeding = [lanes.index(source) for source in sources[at] if source in lanes]
        ending = [lane for lane in feeding if last_reader[lanes[lane] or 0] == at]
        for lane in ending:
            lanes[lane] = None
        own = min(ending) if ending else lanes.index(None)
        if at in last_reader and own < most:
            lanes[own] = at
        if at in shown:
            wiring.wired[at] = [above[lane] or 0 for lane in feeding]
            used = 1 + max([own, *(lane for lane, row in enumerate(above) if row is not None)])
            ends = zip(above[:used], lanes, strict=False)
            uprights = tuple(UP * (a is not None) + DOWN * (b is not None) for a, b in ends)
            wiring.strokes[at] = _strokes(uprights, tuple(feeding), own)
            wiring.leaving[at] = lanes[:used]
    return wiring


@lru_cache(maxsize=1024)
def _strokes(uprights: tuple[int, ...], feeding: tuple[int, ...], own: int) -> str:
    left, right = min([own, *feeding]), max([own, *feeding])
    glyphs: list[str] = []
    for lane, upright in enumerate(uprights):
        level = LEFT * (left < lane <= right) + RIGHT * (left <= lane < right)
        passing = upright and lane not in feeding
        glyphs.append("●" if lane == own else "│" if passing else STROKES[upright + level])
        glyphs.append("─" if left <= lane < right else " ")
    return "".join(glyphs).rstrip()
