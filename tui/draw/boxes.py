"""A scene as boxes and wires, once before its patch and once after."""

from bisect import bisect_left
from typing import NamedTuple

from ..trace.history import Snapshot
from ..trace.records import NodeRecord
from .canvas import DOWN, LEFT, RIGHT, STROKES, UP, Canvas
from .labels import MARKS, WIRED, caption, folded, title
from .layout import Block, Layout, Net, Place
from .scene import Scene
from .text import Line, Span, cells, clip, fit, length, linked, on, shorten_name

_LONGEST_LABEL = 60
_SHORTER_LABELS = 13, 16, 20, 24, 29, 35, 44
_READABLE_LABEL = 20
_ROLES = {"removed": "removed", "added": "added", "rewired": "rewired", "noted": "region"}


class Face(NamedTuple):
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
        full = [self._labels(side) for side in scene.sides]
        self._named = True
        self._arrange(full, _LONGEST_LABEL, width)
        if 4 * len(self.layout.layers) - 1 > height:  # flat boxes have no edge to bear a name
            self._named = False
            self._arrange(full, _LONGEST_LABEL, width)
        self.readable = self.layout.width <= width
        if not self.readable:

            def overflows(room: int) -> bool:
                self._arrange(full, room, width)
                return self.layout.width > width

            fitting = bisect_left(_SHORTER_LABELS, True, key=overflows)
            room = _SHORTER_LABELS[max(fitting - 1, 0)]
            self._arrange(full, room, width)
            self.readable = room >= _READABLE_LABEL
        self.box_height = self.layout.route(height, (3, 1))

    def _labels(self, graph: Snapshot) -> dict[int, tuple[NodeRecord, Line, tuple[int, ...]]]:
        labels: dict[int, tuple[NodeRecord, Line, tuple[int, ...]]] = {}
        for id in self.scene.order:
            node = graph.get(id)
            if node is None:
                continue
            mark = self.scene.marks.get(id)
            drawn = tuple(slot for slot, wire in enumerate(node.inputs) if wire[0] in labels)
            operands = [
                WIRED if slot in drawn else folded(graph, wire) if graph[wire[0]].minor else "…"
                for slot, wire in enumerate(node.inputs if drawn or mark else ())
            ]
            text = [MARKS[mark], *title(node, "strong" if mark else "plain", operands)]
            labels[id] = node, text, drawn
        return labels

    def _arrange(
        self,
        sides: list[dict[int, tuple[NodeRecord, Line, tuple[int, ...]]]],
        room: int,
        width: int,
    ) -> None:
        self._faces = [
            {id: _face(*label, room, self._named) for id, label in side.items()} for side in sides
        ]
        blocks = [{id: face.block for id, face in side.items()} for side in self._faces]
        self.layout = Layout(blocks, self.scene.order)
        self.layout.spread(width)

    def reading_order(self, side: int) -> list[int]:
        places = self.layout.places
        return sorted(self._faces[side], key=lambda id: (places[id].y, places[id].x))

    def draw(self, side: int, selected: int | None = None, ghosts: bool = False) -> list[Line]:
        """With `ghosts`, free cells name the nodes that the patch has removed from them."""
        canvas = Canvas(self.layout.width + 1, self.layout.height)
        nets = self.layout.nets[side]
        roles = [self._wire_role(net, side) for net in nets]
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
            ghost = clip([Span(f"was {self.scene.sides[0][id].label}", "muted")], place.reach - 3)
            y = place.y + self.box_height // 2
            if canvas.is_blank(place.x + 3, y, length(ghost) + 2):
                canvas.write(place.x + 4, y, ghost)
        lines = canvas.lines()
        while lines and not lines[-1]:
            lines.pop()
        return lines

    def _wire_role(self, net: Net, side: int) -> str:
        mark = self.scene.marks.get(net.wire[0])
        return _ROLES[mark] if mark and mark != "rewired" else "wire"

    def _draw_box(
        self, canvas: Canvas, place: Place, face: Face, side: int, id: int, selected: bool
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
                [Span(self._lid(place, face, side), role)],
                [Span("│", role), *text, Span("│", role)],
                _base(place, face, role),
            ]
        for offset, row in enumerate(rows):
            canvas.write(place.x, place.y + offset, linked(row, ("node", id)))
        used = {hop.exit for hop in place.below if hop.side == side}
        for exit, words in zip(place.exits, face.captions, strict=True):
            y = place.y + self.box_height
            if exit not in used:  # its readers are out of the picture
                canvas.write(place.x + exit, y, [Span("╎", "wire")])
            canvas.write(place.x + exit + 2, y, words)

    def _lid(self, place: Place, face: Face, side: int) -> str:
        """The top edge, on which each port shows its operand's number if there is a choice."""
        edge = ["╭", *"─" * (place.width - 2), "╮"]
        node = self.scene.sides[side][place.key or 0]
        entries = [hop.entry for hop in place.above if hop.side == side]
        for slot, entry in zip(face.operands, entries, strict=True):
            edge[entry] = str(slot) if len(node.inputs) > 1 and slot < 10 else "┴"
        return "".join(edge)


def _face(node: NodeRecord, text: Line, drawn: tuple[int, ...], room: int, named: bool) -> Face:
    text = clip(text, room)
    named = named and node.kind not in ("input", "output") and len(node.outputs) == 1
    name = shorten_name(node.name, max(length(text) - 4, min(room - 4, 18))) if named else ""
    captions = tuple(clip(caption(wire), room + 4) for wire in node.outputs)
    block = Block(
        max(length(text) + 4, cells(name) + 7),
        tuple(node.inputs[slot] for slot in drawn),
        tuple(map(length, captions)),
    )
    return Face(text, name, drawn, captions, block)


def _base(place: Place, face: Face, role: str) -> Line:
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
