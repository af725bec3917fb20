"""The model as blocks.

The view keeps only how deep it looks. Which block is open and which box is selected follow from the
cursor's node, so the view follows steps, searches and the other views, and they follow it.
"""

from dataclasses import dataclass, replace
from functools import cached_property

from ...draw.block_names import block_name
from ...draw.overview import (
    SIGNS,
    WIDEST,
    draw_ops,
    draw_overview,
    figures,
    signs,
    times,
)
from ...draw.text import Line, Span, clip, fit, length, linked, spread
from ...trace.blocks import Marks
from ...trace.grouping import Block
from ..command import Action, Command
from ..landmarks import marks_of
from ..session import Session
from .changes import compared_span
from .page import Page

_TWO_LEVELS = 110  # columns from which the selected block's inside stands beside its level
_FEWEST_ROWS = 6  # rows that are worth a table of ops, or a further level
_GAP = 3


@dataclass
class Depth:
    levels: int = 0


class _Position:
    """The way from the whole model down to the cursor's node."""

    def __init__(self, session: Session) -> None:
        self.session, self.blocks, self.graph = session, session.blocks, session.cursor.graph
        id = session.cursor.selected_id
        root = self.blocks.root
        self.path = (root if id is None else self.blocks.homes.get(id, root)).path()
        # Of a repeat or a host, one copy or body is shown at a time: they are no levels.
        self.levels = [block for block in self.path if block.node is None and not block.repeats]
        self.depth = min(session.options.of(Depth).levels, len(self.levels) - 1)
        self.inside = self.levels[self.depth]
        self.below = self.path[self.path.index(self.inside) + 1 :]
        self.selected = self.below[0] if self.below else None

    @cached_property
    def marks(self) -> Marks:
        return marks_of(self.session, compared_span(self.session))

    def select(self, block: Block, like: list[Block] | None = None) -> None:
        """Its node that stands where `like` leads in another copy, or its gravest, or its first."""
        ways = iter(like or ())
        while block.node is None:
            parts = self.blocks.parts(block, self.graph)
            way = next(ways, None)
            if way and way.parent and (at := way.parent.parts.index(way)) < len(block.parts):
                twin = block.parts[at]
                if self.blocks.totals(twin, self.graph).nodes:
                    block = twin
                    continue
            marked = (p for mark in SIGNS for p in self.marks.among(mark, block.parts))
            living = (part for part in marked if self.blocks.totals(part, self.graph).nodes)
            if first := next(living, None) or next(parts, None):
                block = first
            else:  # a body that only hands on a wire
                homed = (id for id, home in self.blocks.homes.items() if home is block)
                self.session.cursor.select(next(homed, self.session.cursor.selected_id or 0))
                return
        self.session.cursor.select(block.node)

    def look(self, depth: int) -> None:
        self.session.show("model")
        self.session.options.of(Depth).levels = max(depth, 0)

    def enter(self) -> None:
        last = self.path[-1]
        if self.depth + 1 == len(self.levels):
            if last.node is None or not last.parts:
                if last.node is not None:
                    self.session.cursor.select(last.node)
                self.session.show("node")
                return
            self.select(last.parts[0])
        self.look(self.depth + 1)

    @property
    def copy(self) -> Block | None:
        """The copy or body that [ and ] exchange: the selected box's, or else the nearest above."""
        deeper = 3 if self.selected and self.selected.repeats else 1
        shown = self.path[: self.path.index(self.inside) + deeper]
        chosen = (b for b in reversed(shown) if b.parent and b.parent not in self.levels)
        return next((b for b in chosen if b.parent and len(b.parent.parts) > 1), None)

    def turn(self, copy: Block, by: int) -> None:
        peers = copy.parent.parts if copy.parent else [copy]
        at = peers.index(copy)
        order = (peers[(at + by * n) % len(peers)] for n in range(1, len(peers) + 1))
        is_body = copy.parent is not None and copy.parent.node is not None
        living = (p for p in order if is_body or self.blocks.totals(p, self.graph).nodes)
        self.select(next(living, copy), self.path[self.path.index(copy) + 1 :])

    def name(self, block: Block) -> Line:
        """With which of the copies or bodies it is."""
        line = [Span(block_name(self.blocks, block, self.graph))]
        if (parent := block.parent) and parent not in self.levels and len(parent.parts) > 1:
            line.append(Span(f" {parent.parts.index(block) + 1}/{len(parent.parts)}", "keyword"))
        return line

    def title(self, line: Line, block: Block, width: int) -> Line:
        totals = self.blocks.totals(block, self.graph)
        sums = figures(totals)
        line = [*line, *signs(self.marks.get(block))]
        fits = length(line) + len(sums) + 2 <= width
        return spread(line, [Span(sums, "muted")], width) if fits else clip(line, width)

    def breadcrumb(self, width: int) -> Line:
        """Its links are ("item", -1) for the whole model, -2 for the next level, and so on."""
        crumbs: list[Line] = []
        for depth, level in enumerate(self.levels[: self.depth + 1]):
            name = self.name(level)
            if level.parent and (host := level.parent.node) is not None:
                name[:0] = [Span(f"{self.graph[host].label} ")]
            role = "strong" if level is self.inside else "muted"
            name = [span._replace(role=role) if span.role == "plain" else span for span in name]
            crumbs.append([*linked(name, ("item", -1 - depth)), Span(" › ", "faint")])
        while len(crumbs) > 1 and sum(map(length, crumbs)) > width:
            del crumbs[0]
        return self.title([span for crumb in crumbs for span in crumb][:-1], self.inside, width)


def is_node_selected(session: Session) -> bool:
    """Whether the selected box is a single node."""
    selected = _Position(session).selected
    return selected is not None and selected.node is not None


def model_view(session: Session, width: int, height: int) -> Page:
    place = _Position(session)
    blocks, graph, marks, path = place.blocks, place.graph, place.marks, place.path
    room = min((width - _GAP) // 2, WIDEST) if width >= _TWO_LEVELS else width
    titled = bool(place.depth) or room < width
    lines, rows = draw_overview(blocks, place.inside, graph, room, height - titled, marks, path)
    top = [place.breadcrumb(room)] if titled else []
    boxes = list(rows)
    depths = [place.depth] * len(boxes)
    if (spare := height - len(top) - len(lines) - 1) >= _FEWEST_ROWS and rows:
        lines += [[], *draw_ops(blocks.totals(place.inside, graph), min(room, WIDEST), spare)]
    inner: list[Line] = []
    for depth, level in enumerate(place.levels):
        spare = height - len(inner) - 1
        if room == width or depth <= place.depth or spare < _FEWEST_ROWS:
            continue
        preview = draw_overview(blocks, level, graph, room, spare, marks)
        if inner and len(preview.lines) > spare:
            break
        name = [Span("inside ", "muted"), *place.name(level)]
        inner += [
            place.title(name, level, room),
            *(_shifted(n, len(boxes)) for n in preview.lines),
            [],
        ]
        if len(inner) > height + 1:
            inner[height - 1 :] = [[Span("   ⋮ enter shows the rest", "muted")]]
        boxes += preview.rows
        depths += [depth] * len(preview.rows)

    def shown(start: int, end: int) -> list[Line]:
        """The breadcrumb and the selected block's inside stand still."""
        left = top + lines[start : end - len(top)]
        left += [[]] * (len(inner) - len(left))
        right = inner + [[]] * (len(left) - len(inner))
        return [[*fit(a, room + _GAP), *b] if b else a for a, b in zip(left, right, strict=True)]

    def move(by: int) -> None:
        at = boxes.index(place.selected) + by if place.selected in rows else 0
        place.select(boxes[min(max(at, 0), len(rows) - 1)])

    def click(number: int, clicks: int) -> None:
        if number < 0:
            place.look(-1 - number)
            return
        if boxes[number] not in path:
            place.select(boxes[number])
        if number >= len(rows):
            place.look(depths[number])
        elif clicks > 1:
            _Position(session).enter()

    last = path[-1]
    opens = place.depth + 1 < len(place.levels) or (last.node is not None and last.parts)
    actions = {"enter": Action(place.enter, "go in" if opens else "inspect")}
    if rows:
        actions["j"] = Action(lambda: move(1), "select")
    if place.depth:
        actions["escape"] = Action(lambda: _up(session), "go out")
    if (copy := place.copy) and copy.parent:
        hint = f"next of{times(copy.parent)}" if copy.parent.repeats else "next body"
        actions["]"] = Action(lambda: place.turn(copy, 1), hint)
        actions["["] = Action(lambda: place.turn(copy, -1))
    own = rows.get(place.selected) if place.selected else None
    focus = own[len(own) // 2] + len(top) if own else None
    page = Page(len(lines) + len(top), shown, focus, one_sided=True, actions=actions)
    return replace(page, move=move if rows else None, click=click)


def _shifted(line: Line, by: int) -> Line:
    return [s._replace(link=("item", s.link[1] + by)) if s.link else s for s in line]


def _up(session: Session) -> None:
    """From another view, to the level that has the selected node."""
    if session.run.loaded is None:
        return
    place = _Position(session)
    host = place.inside.parent
    if session.view == "model" and host and host.node is not None:
        session.cursor.select(host.node)
    place.look(place.depth - 1 if session.view == "model" else len(place.levels) - 1)


def show_place(session: Session, first: int) -> None:
    """Select what stands at a place of the map."""
    place = _Position(session)
    path = place.blocks.leaves[first].path()
    living = (block for block in reversed(path) if place.blocks.totals(block, place.graph).nodes)
    if block := next(living, None):
        place.select(block)
    session.show("model")


COMMANDS = [Command("backspace", "Up to the block around this one, in Model", _up)]
