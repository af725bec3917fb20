"""Places boxes in layers and routes the wires between them, for several sides at once.

A box that is on two sides (before and after a patch) has the same cells on both. Boxes that are
never on one side together may share cells, so the layout is no wider than the wider side.

It is the usual layered drawing. A box goes one layer below its lowest input. A wire that skips a
layer gets a vertex of its own there. Each layer is sorted by the mean position of its neighbours,
to avoid crossings. Then come the columns, and last the rows between two layers ("tracks") on which
wires move sideways. For y = Add(Neg(x), x), the second operand skips layer 1:

    layer 0   [x]
               ├────╮    a track
    layer 1   [Neg] │    the wire's own vertex
    layer 2   [Add    ]

Boxes and ports stand on even columns. A wire that would arrive in the column in which another one
leaves steps aside to the odd column, so that no two wires ever run over each other.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

Port = tuple[int, int]  # a box, and which of its outputs


class BoxShape(NamedTuple):
    """What the layout needs to know of a box on one side."""

    width: int
    feeds: tuple[Port, ...]  # the wires that arrive, left to right; they come from earlier blocks
    captions: tuple[int, ...]  # for each output, the room that its wire's caption takes


@dataclass(eq=False)
class Vertex:
    """A box, or a wire on its way through a layer (then it has no key)."""

    key: int | None
    layer: int
    width: int = 1
    reach: int = 1  # the width with the captions
    exits: tuple[int, ...] = (0,)
    sides: set[int] = field(default_factory=set[int])
    above: list["Edge"] = field(default_factory=list["Edge"])
    below: list["Edge"] = field(default_factory=list["Edge"])
    order: float = 0
    x: int = 0
    y: int = 0


@dataclass(eq=False)
class Edge:
    """A wire from one layer to the next, on one side."""

    side: int
    wire: Port
    source: Vertex
    exit: int
    sink: Vertex
    entry: int

    @property
    def start(self) -> int:
        return self.source.x + self.exit

    @property
    def end(self) -> int:
        return self.sink.x + self.entry


class Net(NamedTuple):
    """A wire between two layers: down from `start`, along `track`, and down to each of `ends`."""

    wire: Port
    start: int
    ends: tuple[int, ...]
    top: int
    track: int | None
    bottom: int


class Layout:
    def __init__(self, sides: Sequence[Mapping[int, BoxShape]], order: Sequence[int]):
        """`order` lists the blocks of all sides so that every wire runs forward."""
        self.places = _layered(sides, order)
        depth = max((place.layer for place in self.places.values()), default=-1) + 1
        self.layers: list[list[Vertex]] = [[] for _ in range(depth)]
        for place in self.places.values():
            self.layers[place.layer].append(place)
        self.nets: list[list[Net]] = [[] for _ in sides]
        self.width = self.height = 0
        self._connect(sides)
        self._order_layers()

    def _connect(self, sides: Sequence[Mapping[int, BoxShape]]) -> None:
        for side, blocks in enumerate(sides):
            passing: dict[tuple[Port, int], Vertex] = {}
            for key, block in blocks.items():
                sink = self.places[key]
                entries = _entries(sink.width, len(block.feeds))
                for wire, entry in zip(block.feeds, entries, strict=True):
                    source = self.places[wire[0]]
                    exit = source.exits[wire[1]]
                    for layer in range(source.layer + 1, sink.layer):
                        through = passing.get((wire, layer))
                        if through is None:
                            through = passing[wire, layer] = Vertex(None, layer, sides={side})
                            self.layers[layer].append(through)
                            _join(Edge(side, wire, source, exit, through, 0))
                        source, exit = through, 0
                    _join(Edge(side, wire, source, exit, sink, entry))

    def _order_layers(self) -> None:
        """Order each layer by the mean position of its neighbours, up, down and up again."""
        for upward in (True, False, True):
            for layer in reversed(self.layers) if upward else self.layers:
                for place in layer:
                    pulls = (
                        [edge.sink.order + edge.entry / edge.sink.reach for edge in place.below]
                        if upward
                        else [
                            edge.source.order + edge.exit / edge.source.reach
                            for edge in place.above
                        ]
                    )
                    if pulls:
                        place.order = sum(pulls) / len(pulls)
                layer.sort(key=lambda place: place.order)
                taken = [0] * len(self.nets)  # places that are never seen together may tie
                for place in layer:
                    place.order = index = max(taken[side] for side in place.sides)
                    for side in place.sides:
                        taken[side] = index + 1

    def shares(self, limit: int) -> dict[int, int]:
        """The columns that there are for each box that is too wide, with the gap after it."""
        shares: dict[int, int] = {}
        for layer, side in product(self.layers, range(len(self.nets))):
            places = sorted((p for p in layer if side in p.sides), key=lambda place: place.reach)
            spare = limit
            for served, place in enumerate(places):
                share = spare // (len(places) - served) // 2 * 2
                if place.key is not None and place.reach + 1 > share:
                    shares[place.key] = min(share, shares.get(place.key, share))
                spare -= min(_even(place.reach + 1), spare // (len(places) - served))
        return shares

    def spread(self, limit: int) -> None:
        """Give each place its column: below its first input, as far as `limit` allows."""
        for layer in self.layers:
            latest = _latest_columns(layer, limit)
            free = [0] * len(self.nets)
            for place in layer:
                wanted = place.above[0].start - place.above[0].entry if place.above else 0
                earliest = max(free[side] for side in place.sides)
                place.x = max(earliest, min(wanted, latest[place]))
                for side in place.sides:
                    free[side] = _even(place.x + place.reach + 1)
        for layer in reversed(self.layers):  # a box with no input moves over its reader
            free = [limit + 2] * len(self.nets)
            for place in reversed(layer):
                if place.below and not place.above:
                    room = min(free[side] for side in place.sides) - place.reach - 2
                    wanted = min(edge.end - edge.exit for edge in place.below)
                    place.x = max(place.x, min(wanted, room - room % 2))
                for side in place.sides:
                    free[side] = place.x
        self.width = max((p.x + p.reach + 1 for layer in self.layers for p in layer), default=0)

    def route(self, box_height: int) -> None:
        """Give each place its row and each side its nets. Call it once, after `spread`."""
        channels = [_Channel(layer, len(self.nets)) for layer in self.layers]
        for layer, channel in zip(self.layers, channels, strict=True):
            y, top = self.height, self.height + box_height
            self.height = top + channel.captions + channel.tracks
            for place in layer:
                place.y = y
            for nets, side in zip(self.nets, channel.sides, strict=True):
                for edge, ends, track in side:
                    start = y if edge.source.key is None else top
                    row = None if track is None else top + channel.captions + track
                    nets.append(Net(edge.wire, edge.start, ends, start, row, self.height))


class _Channel:
    """The rows below a layer: one for captions, then the tracks on which wires move sideways."""

    def __init__(self, layer: list[Vertex], sides: int) -> None:
        edges = [edge for place in layer for edge in place.below]
        _step_aside(edges)
        self.sides = [
            _tracks([edge for edge in edges if edge.side == side]) for side in range(sides)
        ]
        used = [track for side in self.sides for *_, track in side if track is not None]
        self.tracks = max(used, default=-1) + 1
        self.captions = int(any(place.key is not None and place.exits for place in layer))


def _even(column: int) -> int:
    return column + column % 2


def _entries(width: int, count: int) -> list[int]:
    gap = min((width - 6) // max(count - 1, 1), 12)
    return [2 + index * (gap - gap % 2) for index in range(count)]


def _join(edge: Edge) -> None:
    edge.source.below.append(edge)
    edge.sink.above.append(edge)


def _layered(sides: Sequence[Mapping[int, BoxShape]], order: Sequence[int]) -> dict[int, Vertex]:
    places: dict[int, Vertex] = {}
    readers: dict[int, list[Vertex]] = {key: [] for key in order}
    for key in order:
        blocks = [side[key] for side in sides if key in side]
        exits: list[int] = []
        reach = 2
        for captions in zip(*(block.captions for block in blocks), strict=True):
            exits.append(_even(reach))
            reach = exits[-1] + max(captions) + 3
        width = max(max(block.width, 2 * len(block.feeds) + 4) for block in blocks)
        width = max(width, exits[-1] + 3 if exits else 0)
        sources = [feed[0] for block in blocks for feed in block.feeds]
        layer = max((places[source].layer + 1 for source in sources), default=0)
        present = {index for index, side in enumerate(sides) if key in side}
        place = Vertex(key, layer, width, max(width, reach - 1), tuple(exits), present)
        places[key] = place
        for source in sources:
            readers[source].append(place)
    for key in reversed(order):  # a branch starts as late as it can, which keeps wires short
        feeds = max(len(side[key].feeds) for side in sides if key in side)
        if readers[key] and not feeds:
            places[key].layer = min(reader.layer for reader in readers[key]) - 1
    return places


def _latest_columns(layer: list[Vertex], limit: int) -> dict[Vertex, int]:
    latest: dict[Vertex, int] = {}
    edges: dict[int, int] = {}
    for place in reversed(layer):
        column = min(edges.get(side, limit) for side in place.sides) - place.reach - 1
        latest[place] = column - column % 2
        edges.update(dict.fromkeys(place.sides, latest[place]))
    return latest


def _step_aside(edges: list[Edge]) -> None:
    leaving = {(edge.side, edge.start): edge.wire for edge in edges}
    for edge in edges:
        if leaving.get((edge.side, edge.end), edge.wire) != edge.wire or edge.start == edge.end + 1:
            if edge.sink.key is None:
                edge.sink.x += 1
            else:
                edge.entry += 1


def _tracks(edges: list[Edge]) -> list[tuple[Edge, tuple[int, ...], int | None]]:
    """For each wire: an edge, where it ends, and its row among the tracks unless it is straight."""
    bundles: dict[Port, list[Edge]] = {}
    for edge in edges:
        bundles.setdefault(edge.wire, []).append(edge)

    def turn(bundle: list[Edge]) -> int:  # who is furthest along turns first, and so crosses nobody
        start = bundle[0].start
        return -start if max(edge.end for edge in bundle) > start else start

    taken: list[tuple[int, int, int]] = []
    routed: list[tuple[Edge, tuple[int, ...], int | None]] = []
    for bundle in sorted(bundles.values(), key=turn):
        ends = tuple(edge.end for edge in bundle)
        left, right = min(bundle[0].start, *ends), max(bundle[0].start, *ends)
        track = None
        if left < right:
            track = max((t + 1 for a, b, t in taken if a <= right and left <= b), default=0)
            taken.append((left, right, track))
        routed.append((bundle[0], ends, track))
    return routed
