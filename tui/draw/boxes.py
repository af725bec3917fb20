"""A scene as boxes and wires, once before its patch and once after.

Labels decide the layout, and the layout decides the room for labels, so fitting takes two rounds.
The first lays out full labels and learns each layer's shortfall; the second shortens only the
labels that exceed their share. In 60 columns, boxes of 10, 40 and 50 become about 10, 24 and 24.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .canvas import DOWN, LEFT, RIGHT, STROKES, UP, Canvas
from .labels import caption
from .layout import BoxShape, Layout, Net, Vertex
from .scene import Scene
from .scene_labels import Label, Labels
from .text import Line, Span, cells, clip, fit, length, linked, on

_LONGEST_LABEL = 72
_SHORTEST_LABEL = 11
_MARGINS = 5  # of a box: its edges, the space inside them, and the gap to the next
_NAME_ON_EDGE = 22  # columns by which a name may widen a box
_ROLES = {"removed": "removed", "added": "added", "rewired": "rewired", "noted": "region"}


class Spot(NamedTuple):
    """Where a node's label is drawn."""

    row: int
    columns: range


class BoxContent(NamedTuple):
    """What one side shows of a node."""

    text: Line
    name: str
    label: Label
    captions: tuple[Line, ...]
    block: BoxShape
    room: int


class Boxes:
    def __init__(
        self, scene: Scene, labels: Labels, sides: Sequence[int], width: int, box_height: int
    ) -> None:
        """One layout for the `sides`, with labels shortened to fit `width`."""
        self.scene, self._labels, self.box_height = scene, labels, box_height
        self._faces: list[dict[int, BoxContent]] = [{}, {}]
        for side in sides:
            room = min(width - _MARGINS, _LONGEST_LABEL)
            self._faces[side] = {id: self._face(x, room) for id, x in labels.sides[side].items()}
        self.layout: Layout = self._lay_out({})
        if shares := self.layout.shares(width):
            self.layout = self._lay_out(shares)
        self.layout.spread(width)
        self.layout.route(box_height)
        self.width, self.height = self.layout.width, self.layout.height
        faces = (face for side in self._faces for face in side.values())
        self.lost = sum(face.label.lost(face.room, box_height == 1) for face in faces)

    def _lay_out(self, shares: Mapping[int, int]) -> Layout:
        for faces in self._faces:
            for id in shares.keys() & faces.keys():
                room = min(shares[id] - _MARGINS, _LONGEST_LABEL)
                faces[id] = self._face(faces[id].label, room)
        blocks = [{id: face.block for id, face in side.items()} for side in self._faces]
        return Layout(blocks, [id for id in self.scene.order if id in blocks[0] or id in blocks[1]])

    def _face(self, label: Label, room: int) -> BoxContent:
        node, room = label.node, max(room, _SHORTEST_LABEL)
        if self.box_height == 1 or len(node.outputs) > 1:
            text, name = self._labels.in_one_row(label, room), ""
        else:
            text = label.title(room)
            name = self._labels.name(label, max(length(text) - 3, min(room - 3, _NAME_ON_EDGE)))
        captions = tuple(
            clip(caption(wire), max(room // len(node.outputs), 8)) for wire in node.outputs
        )
        block = BoxShape(
            max(length(text) + 4, cells(name) + 7),
            tuple(node.inputs[slot] for slot in label.wired),
            tuple(map(length, captions)),
        )
        return BoxContent(text, name, label, captions, block, room)

    def spots(self, side: int) -> dict[int, Spot]:
        places = ((id, self.layout.places[id]) for id in self._faces[side])
        middle = self.box_height // 2
        return {id: Spot(at.y + middle, range(at.x, at.x + at.reach)) for id, at in places}

    def draw(self, side: int, selected: int | None = None) -> list[Line]:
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
        return canvas.lines()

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
        node = face.label.node
        entries = [each.entry for each in place.above if each.side == side]
        for slot, entry in zip(face.label.wired, entries, strict=True):
            edge[entry] = str(slot) if len(node.inputs) > 1 and slot < 10 else "┴"
        return "".join(edge)


def _bottom_edge(place: Vertex, face: BoxContent, role: str) -> Line:
    if face.name:
        rest = "─" * (place.width - cells(face.name) - 6)
        return [
            Span("╰─┬ " if place.exits else "╰── ", role),
            Span(face.name, "muted"),
            Span(f" {rest}╯", role),
        ]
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
