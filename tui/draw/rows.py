"""A scene at its densest: one row a node, with the wires in lanes. Shared nodes stand level."""

from collections.abc import Sequence

from .boxes import Spot
from .labels import MARKS, caption
from .lanes import assign_lanes
from .scene import Scene
from .scene_labels import Label, Labels
from .text import Line, Span, fit, length, linked, on

_SHORTEST_ROW = 16  # beside the lanes; with less room, the drawing is too wide
_LONGEST_FACT = 28  # beyond which a caption does not push the other rows' captions aside


class Rows:
    def __init__(self, scene: Scene, labels: Labels, sides: Sequence[int], width: int) -> None:
        self._labels, self._limit = labels, width
        self._rows: dict[int, int] = {}
        free = dict.fromkeys(sides, 0)
        for id in scene.order:
            if present := [side for side in sides if id in scene.nodes[side]]:
                self._rows[id] = max(free[side] for side in present)
                free.update(dict.fromkeys(present, self._rows[id] + 1))
        self.height = max(free.values())
        self._strokes = {side: self._wires(labels.sides[side], free[side]) for side in sides}
        self._lanes = {s: max(map(len, self._strokes[s].values()), default=0) + 1 for s in sides}
        self.width = max(self._lanes[side] + 1 + self._room(side) for side in sides)
        self.lost = sum(
            label.lost(self._room(side), one_row=True)
            for side in sides
            for label in labels.sides[side].values()
        )

    def _room(self, side: int) -> int:
        return max(self._limit - self._lanes[side] - 1, _SHORTEST_ROW)

    def _wires(self, labels: dict[int, Label], height: int) -> dict[int, str]:
        sources: dict[int, list[int]] = {row: [] for row in range(height)}
        for id, label in labels.items():
            above = (self._rows[label.node.inputs[slot][0]] for slot in label.wired)
            sources[self._rows[id]] = list(dict.fromkeys(above))
        return assign_lanes(sources, range(height), range(height), len(labels)).strokes

    def spots(self, side: int) -> dict[int, Spot]:
        return {id: Spot(self._rows[id], range(self._limit)) for id in self._labels.sides[side]}

    def draw(self, side: int, selected: int | None = None) -> list[Line]:
        labels, room = self._labels.sides[side], self._room(side)
        texts = {id: self._labels.in_one_row(label, room) for id, label in labels.items()}
        facts = {id: _facts(label) for id, label in labels.items()}
        fact_width = min(max(map(length, facts.values()), default=0), _LONGEST_FACT)
        column = min(max(map(length, texts.values()), default=0), room - fact_width - 2) + 2
        strokes = self._strokes[side]
        lines = [[Span(" " + each.replace("●", " ").rstrip(), "wire")] for each in strokes.values()]
        for id, label in labels.items():
            text, row = texts[id], self._rows[id]
            start = max(column, length(text) + 2)
            if facts[id] and start + length(facts[id]) <= room:
                text = [*fit(text, start), *facts[id]]
            left, _, right = strokes[row].ljust(self._lanes[side]).partition("●")
            line = [
                Span("▸" if id == selected else " ", "accent"),
                Span(left, "wire"),
                Span("●", MARKS[label.mark].role),
                Span(right, "wire"),
                *text,
            ]
            lines[row] = linked(on("cursor", line) if id == selected else line, ("node", id))
        return lines


def _facts(label: Label) -> Line:
    wires = label.node.outputs
    more = [Span(f" +{len(wires) - 1}", "muted")] if len(wires) > 1 else []
    return [*caption(wires[0]), *more] if wires else []
