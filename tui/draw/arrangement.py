"""Chooses how a patch is drawn in the room that there is.

From roomy to dense, the arrangements are: boxes of three rows and of one row, side by side; the
same with before above after; one row a node, side by side and then stacked. The first that fits
with its labels whole is taken, or else the one that fits and cuts least from them. If none fits,
one row a node is, and the view scrolls. Side by side, a node that both sides have stands level.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from .boxes import Boxes, Spot
from .rows import Rows
from .scene import Scene
from .scene_labels import Labels
from .text import Line, Span, beside, count, heading, shorten_name, wrap

SIDES = ("before", "after")
_GUTTER = 3
_NARROWEST_SIDE = 28


@dataclass(frozen=True)
class Arrangement:
    scene: Scene
    parts: dict[int, Boxes | Rows]  # by side; two sides that share one stand side by side
    width: int  # of a side
    above: list[Line]
    below: list[Line]

    @property
    def one_sided(self) -> bool:
        return len(self.parts) == 1

    @property
    def _distinct(self) -> list[Boxes | Rows]:
        return list(dict.fromkeys(self.parts.values()))

    @property
    def _abreast(self) -> bool:
        return len(self._distinct) < len(self.parts)

    @property
    def boxed(self) -> bool:
        return isinstance(self._distinct[0], Boxes)

    @property
    def height(self) -> int:
        drawn = sum(part.height + (not self.one_sided) for part in self._distinct)
        return len(self.above) + drawn + len(self.below)

    @property
    def too_wide(self) -> bool:
        return any(part.width > self.width + 1 for part in self._distinct)  # the last is a gap

    @property
    def lost(self) -> int:
        return sum(part.lost for part in self._distinct)

    def spots(self) -> dict[int, dict[int, Spot]]:
        """Where each side's nodes are, in reading order."""
        found: dict[int, dict[int, Spot]] = {}
        top = len(self.above) + (not self.one_sided)
        for side, part in self.parts.items():
            left = side * (self.width + _GUTTER) * self._abreast
            spots = sorted(part.spots(side).items(), key=lambda s: (s[1].row, s[1].columns.start))
            found[side] = {
                id: Spot(top + row, range(left + columns.start, left + columns.stop))
                for id, (row, columns) in spots
            }
            top += 0 if self._abreast else part.height + 1
        return found

    def draw(self, selected: int | None = None) -> list[Line]:
        blocks = [
            [heading(SIDES[side], self.width, "muted")] * (not self.one_sided)
            + part.draw(side, self.scene.stand_in(selected))
            for side, part in self.parts.items()
        ]
        lines = beside(blocks, _GUTTER) if self._abreast else [x for each in blocks for x in each]
        return [*self.above, *lines, *self.below]


def arrange(scene: Scene, width: int, height: int, spare: int = 0, side: int = 1) -> Arrangement:
    """It leaves `spare` rows free if that costs no label. `side` is for a patch that only notes."""
    sides = (0, 1) if scene.reshapes else (side,)
    fitting: list[Arrangement] = []
    too_large: list[Arrangement] = []
    for each in _arrangements(scene, sides, width, height):
        if each.too_wide or each.height > height:
            too_large.append(each)
        elif each.lost or each.height + spare > height:
            fitting.append(each)
        else:
            return each
    if fitting:
        return min(fitting, key=lambda each: each.lost)
    return min(too_large, key=lambda each: (each.too_wide, each.boxed, each.height))


def _arrangements(
    scene: Scene, sides: Sequence[int], width: int, height: int
) -> Iterator[Arrangement]:
    """Boxes that cannot be within `height`, whatever their wires, are not even laid out."""
    labels = Labels(scene)
    scope = Span(shorten_name(labels.scope, width - 3), "accent")
    notes = [[Span("in ", "muted"), scope]] if labels.scope else [], _left_out(scene, width)
    half = (width - _GUTTER) // 2
    groupings = [([[side] for side in sides], width)]
    if len(sides) == 2 and half >= _NARROWEST_SIDE:
        groupings.insert(0, ([list(sides)], half))
    for groups, room in groupings:
        layers = sum(scene.depth(*group) for group in groups)
        for box_height in (3, 1):
            if (box_height + 1) * layers - len(groups) <= height:
                parts = [Boxes(scene, labels, group, room, box_height) for group in groups]
                yield Arrangement(scene, _by_side(groups, parts), room, *notes)
    for groups, room in groupings:
        parts = [Rows(scene, labels, group, room) for group in groups]
        yield Arrangement(scene, _by_side(groups, parts), room, *notes)


def _by_side(groups: list[list[int]], parts: Sequence[Boxes | Rows]) -> dict[int, Boxes | Rows]:
    return {side: part for group, part in zip(groups, parts, strict=True) for side in group}


def _left_out(scene: Scene, width: int) -> list[Line]:
    notes = [count(scene.left_out, "more changed node")] * bool(scene.left_out)
    notes += [f"{scene.sizes_left_out:,} nodes that compute sizes"] * bool(scene.sizes_left_out)
    return wrap([Span(f"… and {', and '.join(notes)}", "muted")], width) if notes else []
