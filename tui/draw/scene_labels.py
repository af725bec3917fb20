"""What a scene's drawing writes on each node, in as many columns as there are for it."""

import re
from typing import NamedTuple

from ..trace.history import Snapshot
from ..trace.records import NodeRecord, WireId
from .labels import ELSEWHERE, MARKS, Mark, folded, title, wired_operand
from .names import TellingNames, shared_scope, within, without_op
from .scene import Scene
from .text import Line, Span, cells, length

# A drawing that has this much of an op with its settings, and of a name, has lost nothing.
_ENOUGH_TITLE = 36
_ENOUGH_NAME = 14
_ENOUGH_NEIGHBOUR = 14
_SHORTEST_NAME = 5
_LONGEST_NAME = 36
_OWN_FIRST = ("removed", "added", "noted", "rewired")  # the first of these gives the scope
_NUMBERED = re.compile(r"(node_)?[A-Z][A-Za-z]+_\d+")
_WORD = re.compile(r"(?:^|[/.])([A-Za-z_]{1,14})$")  # such as the bias of `query.bias`


class Operand(NamedTuple):
    full: str  # a weight's name, if that is a word, and its fact
    brief: str  # one of the two
    least: str  # only a wire or a value


class Label(NamedTuple):
    """One node on one side."""

    node: NodeRecord
    mark: Mark | None
    wired: tuple[int, ...]  # the operands whose wires are drawn
    operands: list[Operand]
    brief: Line
    name: str

    @property
    def is_neighbour(self) -> bool:
        return self.mark in (None, "rewired")

    @property
    def name_needs(self) -> int:
        """An exporter's name such as `Add_1` says no more than the op, and claims no columns."""
        return 0 if _NUMBERED.fullmatch(self.name) else min(cells(self.name), _ENOUGH_NAME)

    def title(self, room: int) -> Line:
        if any(each.full != each.brief for each in self.operands):
            full = _title(self.node, self.mark, [each.full for each in self.operands])
            if length(full) <= room:
                return full
        if length(self.brief) <= room:
            return self.brief
        least = [] if self.is_neighbour else [each.least for each in self.operands]
        while least[-2:] == [ELSEWHERE, ELSEWHERE]:
            least.pop()
        return _title(self.node, self.mark, least, room)

    def lost(self, room: int, one_row: bool) -> int:
        """How many more columns it would take to tell what the node is."""
        op, name = min(length(self.brief), _ENOUGH_TITLE), self.name_needs
        wanted = op + name + 2 * bool(name) if one_row else max(op, name + 3)
        if self.is_neighbour:
            wanted = min(wanted, _ENOUGH_NEIGHBOUR)
        return max(wanted - room, 0)


class Labels:
    def __init__(self, scene: Scene) -> None:
        nodes = scene.nodes[0] | scene.nodes[1]
        paths = {id: _path(node) for id, node in nodes.items()}
        marked = [id for id in nodes if id in scene.marks and paths[id]]
        own = [id for id in marked if not nodes[id].minor] or marked
        foremost = min((_OWN_FIRST.index(scene.marks[id]) for id in own), default=0)
        own = [id for id in own if scene.marks[id] == _OWN_FIRST[foremost]]
        self.scope = shared_scope([paths[id] for id in own])
        names = {id: _name(self.scope, paths[id], nodes[id].label) for id in nodes}
        self._shorten = TellingNames(names.values())
        self.sides: list[dict[int, Label]] = [{}, {}]
        for side, labels in enumerate(self.sides):
            for id, node in scene.nodes[side].items():
                above = (labels.get(wire[0]) for wire in node.inputs)
                wired = tuple(slot for slot, each in enumerate(above) if each and each.node.outputs)
                labels[id] = _label(scene, side, id, wired, names[id])

    def name(self, label: Label, room: int) -> str:
        if room < min(cells(label.name), _SHORTEST_NAME):
            return ""
        return self._shorten(label.name, min(room, _LONGEST_NAME)) if label.name else ""

    def in_one_row(self, label: Label, room: int) -> Line:
        """The name gives way to the settings, but only down to a share that still tells it."""
        op = cells(MARKS[label.mark].text + label.node.label)
        share = min(label.name_needs, room // 3, room - op - 2)
        name = self.name(label, max(room - length(label.brief) - 2, share))
        if not name:
            return label.title(room)
        return [*label.title(room - cells(name) - 2), Span(f"  {name}")]


def _path(node: NodeRecord) -> str:
    if node.kind in ("input", "output"):
        return ""  # its title has its name
    return f"{node.module}/{node.name}" if node.module else node.name


def _name(scope: str, path: str, op: str) -> str:
    """A short name from outside the scope stays whole, as explanations have it."""
    if cells(path) <= _ENOUGH_NAME and within(scope, path) == path:
        return path
    return within(scope, without_op(path, op))


def _title(node: NodeRecord, mark: Mark | None, operands: list[str], room: int = 200) -> Line:
    sign = MARKS[mark]
    return [sign, *title(node, "strong" if mark else "plain", operands, room - len(sign.text))]


def _label(scene: Scene, side: int, id: int, wired: tuple[int, ...], name: str) -> Label:
    graph, node, mark = scene.sides[side], scene.nodes[side][id], scene.marks.get(id)
    listed = id not in scene.readers
    operands = [
        _operand(graph, wire, slot in wired)
        for slot, wire in enumerate(node.inputs if listed and (wired or mark) else ())
    ]
    brief = _title(node, mark, [each.brief for each in operands])
    return Label(node, mark, wired, operands, brief, name)


def _operand(graph: Snapshot, wire: WireId, wired: bool) -> Operand:
    producer, record = graph[wire[0]], graph.wire(wire)
    if wired or not producer.minor:
        sign = wired_operand(graph, wire) if wired else ELSEWHERE
        return Operand(sign, sign, sign)
    text, word = folded(graph, wire), _WORD.search(record.name)
    if text == record.value:
        return Operand(text, text, text)
    if producer.kind == "const" and word and word[1] != "const":
        return Operand(f"{word[1]} {text}", word[1], ELSEWHERE)
    return Operand(text, text, ELSEWHERE)
