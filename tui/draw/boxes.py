"""A scene as boxes and wires, once before its patch and once after.

Labels decide the layout, and the layout decides the room for labels, so fitting takes two rounds.
The first lays out full labels and learns each layer's shortfall; the second shortens only the
labels that exceed their share. In 60 columns, boxes of 10, 40 and 50 become about 10, 24 and 24.
If boxes of three rows are too tall, both rounds run again with boxes of one row.
"""

from collections.abc import Mapping
from typing import NamedTuple

from ..trace.history import Snapshot
from ..trace.records import NodeRecord
from .canvas import DOWN, LEFT, RIGHT, STROKES, UP, Canvas
from .labels import ELSEWHERE, MARKS, WIRED, Mark, caption, folded, title
from .layout import Block, Layout, Net, Vertex
from .scene import Scene
from .text import Line, Span, cells, clip, fit, length, linked, on, shorten_name

_LONGEST_LABEL = 60
_SHORTEST_LABEL = 11
_MARGINS = 5  # of a box: its edges, the space inside them, and the gap to the next
_READABLE_LABEL = 20
_ROLES = {"removed": "removed", "added": "added", "rewired": "rewired", "noted": "region"}


class BoxContent(NamedTuple):
    """What one side shows of a node."""

    text: Line
    name: str
    operands: tuple[int, ...]  # those whose wires are drawn
    captions: tuple[Line, ...]
    block: Block


class Boxes:
    def __init__(self, scene: Scene, width: int, height: int) -> None:
        """Labels are shortened to fit `width`, and boxes flattened to one row to fit `height`."""
        self.scene = scene
        self._arrange({}, named=True)
        may_be_tall = 4 * len(self.layout.layers) - 1 <= height
        if may_be_tall:
            self._fit(width, height, named=True)
        if not may_be_tall or self.box_height == 1:  # a flat box has its name beside its op
            self._arrange({}, named=False)
            self._fit(width, height, named=False)

    def _fit(self, width: int, height: int, named: bool) -> None:
        rooms = {id: share - _MARGINS for id, share in self.layout.shares(width).items()}
        if rooms:
            self._arrange(rooms, named)
        self.layout.spread(width)
        self.box_height = self.layout.route(height, (3, 1) if named else (1,))
        cramped = any(room < _READABLE_LABEL for room in rooms.values())
        self.readable = self.layout.width <= width and not cramped

    def _arrange(self, rooms: Mapping[int, int], named: bool) -> None:
        self._faces: list[dict[int, BoxContent]] = [{}, {}]
        for graph, faces in zip(self.scene.sides, self._faces, strict=True):
            for node in filter(None, map(graph.get, self.scene.order)):
                drawn = tuple(slot for slot, wire in enumerate(node.inputs) if wire[0] in faces)
                room = min(max(rooms.get(node.id, _LONGEST_LABEL), _SHORTEST_LABEL), _LONGEST_LABEL)
                text = _label(graph, node, self.scene.marks.get(node.id), drawn, room)
                faces[node.id] = _face(node, text, drawn, room, named)
        blocks = [{id: face.block for id, face in side.items()} for side in self._faces]
        self.layout = Layout(blocks, self.scene.order)

    def reading_order(self, side: int) -> list[int]:
        places = self.layout.places
        return sorted(self._faces[side], key=lambda id: (places[id].y, places[id].x))

    def draw(self, side: int, selected: int | None = None, ghosts: bool = False) -> list[Line]:
        """With `ghosts`, free cells name the nodes that the patch has removed from them."""
        canvas = Canvas(self.layout.width + 1, self.layout.height)
        nets = self.layout.nets[side]
        roles = [self._wire_role(net) for net in nets]
        for net, role in zip(nets, roles, strict=True):
            if net.track is not None:
                _draw_track(canvas, net, net.track, role)
        for net, role in zip(nets, roles, strict=True):  # last, so that they pass over the tracks
            canvas.drop(net.start, net.top, net.bottom if net.track is None else net.track, role)
            for end in () if net.track is None else net.ends:
                canvas.drop(end, (net.track or 0) + 1, net.bottom, role)
        for id, face in self._faces[side].items():
            self._draw_box(canvas, self.layout.places[id], face, side, id, id == selected)
        for id in self._faces[0].keys() - self._faces[side].keys() if ghosts else ():
            place = self.layout.places[id]
            ghost = [MARKS["removed"], Span(self.scene.sides[0][id].label, "muted")]
            ghost = clip(ghost, self.layout.width - place.x - 4)
            y = place.y + self.box_height // 2
            if canvas.is_blank(place.x + 3, y, length(ghost) + 1):
                canvas.write(place.x + 4, y, ghost)
        lines = canvas.lines()
        while lines and not lines[-1]:
            lines.pop()
        return lines

    def _wire_role(self, net: Net) -> str:
        mark = self.scene.marks.get(net.wire[0])
        return _ROLES[mark] if mark and mark != "rewired" else "wire"

    def _draw_box(
        self, canvas: Canvas, place: Vertex, face: BoxContent, side: int, id: int, selected: bool
    ) -> None:
        mark = self.scene.marks.get(id)
        role = _ROLES[mark] if mark else "wire"
        inner = place.width - 2
        text = fit([Span("▸" if selected else " ", "accent"), *face.text], inner)
        text = on("cursor", text) if selected else text
        if self.box_height == 1:
            rows = [[Span("[", role), *text, Span("]", role)]]
        else:
            rows = [
                [Span(self._top_edge(place, face, side), role)],
                [Span("│", role), *text, Span("│", role)],
                _bottom_edge(place, face, role),
            ]
        for offset, row in enumerate(rows):
            canvas.write(place.x, place.y + offset, linked(row, ("node", id)))
        used = {each.exit for each in place.below if each.side == side}
        for exit, words in zip(place.exits, face.captions, strict=True):
            y = place.y + self.box_height
            if exit not in used:  # its readers are out of the picture
                canvas.write(place.x + exit, y, [Span("╎", "wire")])
            canvas.write(place.x + exit + 2, y, words)

    def _top_edge(self, place: Vertex, face: BoxContent, side: int) -> str:
        """The top edge, on which each port shows its operand's number if there is a choice."""
        edge = ["╭", *"─" * (place.width - 2), "╮"]
        node = self.scene.sides[side][place.key or 0]
        entries = [each.entry for each in place.above if each.side == side]
        for slot, entry in zip(face.operands, entries, strict=True):
            edge[entry] = str(slot) if len(node.inputs) > 1 and slot < 10 else "┴"
        return "".join(edge)


def _label(
    graph: Snapshot, node: NodeRecord, mark: Mark | None, drawn: tuple[int, ...], room: int
) -> Line:
    operands = [
        WIRED if slot in drawn else folded(graph, wire) if graph[wire[0]].minor else ELSEWHERE
        for slot, wire in enumerate(node.inputs if drawn or mark else ())
    ]
    sign = MARKS[mark]
    return [sign, *title(node, "strong" if mark else "plain", operands, room - len(sign.text))]


def _face(
    node: NodeRecord, text: Line, drawn: tuple[int, ...], room: int, named: bool
) -> BoxContent:
    name = node.name if node.kind not in ("input", "output") else ""
    if named and len(node.outputs) == 1:
        name = shorten_name(name, max(length(text) - 4, min(room - 4, 18)))
    elif 0 < cells(name) <= min(room - length(text) - 2, 14):
        text, name = [*text, Span(f"  {name}", "wire")], ""
    else:
        name = ""
    captions = tuple(
        clip(caption(wire), max(room // len(node.outputs), 8)) for wire in node.outputs
    )
    block = Block(
        max(length(text) + 4, cells(name) + 7),
        tuple(node.inputs[slot] for slot in drawn),
        tuple(map(length, captions)),
    )
    return BoxContent(text, name, drawn, captions, block)


def _bottom_edge(place: Vertex, face: BoxContent, role: str) -> Line:
    if face.name:
        rest = "─" * (place.width - cells(face.name) - 6)
        return [Span("╰─┬ ", role), Span(face.name, "muted"), Span(f" {rest}╯", role)]
    edge = ["╰", *"─" * (place.width - 2), "╯"]
    for exit in place.exits:
        edge[exit] = "┬"
    return [Span("".join(edge), role)]


def _draw_track(canvas: Canvas, net: Net, row: int, role: str) -> None:
    left, right = min(net.start, *net.ends), max(net.start, *net.ends)
    strokes = (
        STROKES[
            UP * (x == net.start) + DOWN * (x in net.ends) + LEFT * (x > left) + RIGHT * (x < right)
        ]
        for x in range(left, right + 1)
    )
    canvas.write(left, row, [Span("".join(strokes), role)])
