"""One level of a model's blocks, as a column of boxes.

A wire to the next box goes straight down. Any other takes a lane on the left, which all the readers
of its source share, so a mask costs one lane however many read it.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..trace.blocks import Blocks, BlockTotals, Flow, Marks
from ..trace.grouping import FEW, NUMBER, Block
from ..trace.history import Snapshot
from .block_names import block_name, heaviest
from .canvas import DOWN, LEFT, RIGHT, STROKES, UP
from .labels import VERDICT_SIGNS, title
from .names import TellingNames
from .text import (
    Line,
    Span,
    cells,
    clip,
    fit,
    length,
    linked,
    magnitude,
    on,
    shares,
    shorten,
    spread,
)

# The gravest first: it gives a box its colour.
SIGNS = {
    "broken": (VERDICT_SIGNS["broken"], "broken"),
    "doubtful": (VERDICT_SIGNS["doubtful"], "doubtful"),
    "added": ("+", "added"),
    "removed": ("−", "removed"),
    "changed": ("~", "rewired"),
}
WIDEST = 84  # columns, beyond which a box's name and its figures drift apart
_COMPARED = 64  # copies that are looked at to tell whether they differ
_TELLING = 24  # characters of a name that count for more than its shape
_STEM = 3  # the column of a box at which wires enter and leave
_RUNTIME_SIZE = re.compile(r"\?[0-9a-f]{3}")  # the digits only tell it from others
_LONGEST_AXIS = 24  # characters of a formula that still reads as a size


class Overview(NamedTuple):
    lines: list[Line]
    rows: dict[Block, range]  # of each box, from the top down; its link is ("item", its index)


def times(block: Block) -> str:
    return f" ×{len(block.parts):,}" if block.repeats else ""


def figures(totals: BlockTotals, spelled: bool = False, sizes: str = "") -> str:
    of, unit = (" of weights", "operations") if spelled else ("", "ops")
    weight = f"{magnitude(totals.bytes)}B{of}" if totals.bytes >= 100 else ""
    work = f"{magnitude(totals.operations)} {unit}{sizes}" if totals.operations else ""
    return " · ".join(filter(None, (weight, work)))


def signs(marks: Counter[str] | None) -> Line:
    """Such as `✗ +1 −9`. Faults are not counted, since they are of steps and not of nodes."""
    return [
        Span(f" {sign}{'' if mark in VERDICT_SIGNS else marks[mark]}", role)
        for mark, (sign, role) in SIGNS.items()
        if marks and marks[mark]
    ]


def _contents(blocks: Blocks, block: Block, graph: Snapshot) -> list[str]:
    """What it is made of: its named parts, if it has some, and its ops."""
    totals = blocks.totals(block, graph)
    ops = [op + f"×{totals.counts[op]}" * (totals.counts[op] > 1) for op in heaviest(totals)[:12]]
    parts = [part for part in blocks.parts(block, graph) if part.name or part.repeats]
    named = [block_name(blocks, part, graph) + _counts(part) for part in parts]
    tells = block.name and parts and (parts[1:] or parts[0].repeats)
    return [" › ".join(named), " ".join(ops)] if tells else [" ".join(ops)]


def _counts(block: Block) -> str:
    """Such as ×3,4,6,3 for a repeat that each copy of an outer repeat has in its own number."""
    outer = block.parent and block.parent.parent
    if block.repeats and outer and outer.repeats and len(outer.parts) <= FEW:
        counts = [len(part.parts) for copy in outer.parts for part in copy.parts if part.repeats]
        if len(counts) == len(outer.parts) and len(set(counts)) > 1:
            return " ×" + ",".join(map(str, counts))
    return times(block)


def _differ(blocks: Blocks, repeat: Block, graph: Snapshot) -> str:
    copies = [blocks.totals(copy, graph) for copy in repeat.parts[:_COMPARED]]
    if len({magnitude(copy.bytes)[:2] + str(len(str(copy.bytes))) for copy in copies}) > 1:
        return " sizes differ"
    return " ops differ" if len({copy.nodes for copy in copies}) > 1 else ""


def draw_ops(totals: BlockTotals, width: int, height: int) -> list[Line]:
    """How often each op is used, and its share of the operations."""
    counts = Counter(totals.counts) + Counter(totals.minor)
    ops = sorted(counts, key=lambda op: (-totals.costs.get(op, 0), -counts[op], op))
    name, whole = min(max(map(cells, ops), default=0), width // 3), totals.operations or 1
    start = [*fit([Span("Op", "muted")], name), Span("  nodes", "muted")]
    rule = Span(f" {'─' * (width - name - 19)} ", "faint")
    lines = [clip([*start, rule, Span("operations", "muted")], width)]
    for op in ops if len(ops) < height else ops[: height - 2]:
        cost = totals.costs.get(op, 0)
        bar = "━" * round((width - name - 16) * cost / whole)
        line = [*fit([Span(op)], name), Span(f"{counts[op]:>7,} ", "muted"), Span(bar, "fact")]
        lines.append(spread(line, [Span(magnitude(cost) if cost else "", "literal")], width))
    if (rest := len(ops) + 1 - len(lines)) > 0:
        lines.append([Span(f"and {rest} more", "muted")])
    return lines


def brief_fact(fact: str) -> str:
    """With `?` for a size that the data decide, and `…` for a long formula."""
    dtype, _, rest = _RUNTIME_SIZE.sub("?", fact).partition("[")
    axes = [""]
    for piece in rest[:-1].split(","):  # a comma within parentheses parts no axes
        if axes[-1].count("(") > axes[-1].count(")"):
            axes[-1] += f",{piece}"
        else:
            axes.append(piece)
    listed = ",".join(axis if len(axis) <= _LONGEST_AXIS else "…" for axis in axes[1:])
    return f"{dtype}[{listed}]" if rest else dtype


def _port(flows: list[Flow], graph: Snapshot, width: int) -> Line:
    """The wires that enter or leave the level, with numbered ones written once."""
    facts: dict[str, str] = {}
    for flow in flows:
        for wire, reader in flow.wires:
            record, sink = graph.wire(wire), graph[reader]
            facts[sink.name if sink.kind == "output" else record.name] = brief_fact(record.fact)
    alike: dict[str, list[str]] = {}
    for name in facts:
        alike.setdefault(NUMBER.sub("*", name), []).append(name)
    short, line = TellingNames(facts), list[Span]()
    titles = [f"{like} ×{len(names)}" if names[1:] else names[0] for like, names in alike.items()]
    shapes = [f" {facts[names[0]]}" for names in alike.values()]
    if (
        sum(min(cells(a), _TELLING) + len(b) + 2 for a, b in zip(titles, shapes, strict=True))
        > width
    ):
        shapes = [""] * len(shapes)
    rooms = shares([*map(cells, titles)], width - sum(len(fact) + 2 for fact in shapes) + 2)
    for name, fact, room in zip(titles, shapes, rooms, strict=True):
        line += [Span(short(name, max(room, 12))), Span(f"{fact}  ", "fact")]
    return line


class _Box(NamedTuple):
    name: Line
    fact: str
    contents: list[str]
    figures: str
    role: str
    selected: bool

    def lines(self, width: int, height: int, fed: bool, feeds: bool, forks: bool) -> list[Line]:
        role = "accent" if self.selected else self.role
        a, b, c, d, dash, wall, up, down = "┏┓┗┛━┃┷┯" if self.selected else "╭╮╰╯─│┴┬"

        def edge(start: str, left: Line, right: Line, end: str) -> Line:
            room = width - len(start) - 2
            right = right if length(right) + min(length(left), 24) + 3 <= room else []
            left = [Span(" "), *clip(left, room - length(right) - 2), Span(" ")] if left else []
            rule = Span(dash * (room - length(left) - length(right)), role)
            return [Span(start, role), *left, rule, *right, Span(dash + end, role)]

        top = a + dash * (_STEM - 1) + (up if fed else dash)
        bottom = (
            (("┺" if self.selected else "┴") if forks else c)
            + dash * (_STEM - 1)
            + (down if feeds else dash)
        )
        fact = [Span(f" {self.fact} ", "fact")] if self.fact else []
        rows = (
            self.contents
            if height > len(self.contents) + 1
            else [" · ".join(filter(None, self.contents))]
        )
        made = [[Span(text, "muted")] if text else [] for text in rows]
        if height == 2:
            sums = [Span(f" {self.figures} ", "literal")] if self.figures else []
            return [edge(top, self.name, fact, b), edge(bottom, made[0], sums, d)]
        first = spread(made[0], [Span(self.figures, "literal")], width - 4)
        inner = [first, *(fit(line, width - 4) for line in made[1 : height - 2])]
        inner = [[Span(" "), *line, Span(" ")] for line in inner]
        return [
            edge(top, self.name, [], b),
            *(
                [
                    Span(wall, role),
                    *(on("cursor", line) if self.selected else line),
                    Span(wall, role),
                ]
                for line in inner
            ),
            edge(bottom, fact and [Span(self.fact, "fact")], [], d),
        ]


def _box(
    blocks: Blocks, block: Block, graph: Snapshot, fact: str, marks: Marks, path: Sequence[Block]
) -> _Box:
    totals, own = blocks.totals(block, graph), marks.get(block)
    name = [Span(shorten(block_name(blocks, block, graph), 44), "strong")]
    if block.node is not None:
        node = graph[block.node]
        name, contents = title(node, "strong", room=44), [node.name]
        contents[:0] = [" | ".join(node.bodies)] * bool(node.bodies)
    elif block.repeats:
        copy = next((each for each in path if each.parent is block), block.parts[0])
        differ = _differ(blocks, block, graph)
        name += [Span(times(block), "keyword"), Span(differ, "muted")]
        if copy in path:
            name.append(Span(f" [{block.parts.index(copy) + 1}/{len(block.parts)}]", "accent"))
        contents = _contents(blocks, copy, graph)
        which = f"in no. {block.parts.index(copy) + 1}" if differ else "each"
        contents[-1] = f"{which}: {contents[-1]}"  # while the figures are of all copies
    else:
        contents = _contents(blocks, block, graph)
    if loss := marks.losses.get(block):
        name.append(Span(f" {VERDICT_SIGNS['lossy']} {loss.at_outputs.text}", "lossy"))
    quiet = "faint" if block.side else "wire"
    role = next((role for mark, (_, role) in SIGNS.items() if own and own[mark]), quiet)
    return _Box([*name, *signs(own)], fact, contents, figures(totals), role, block in path)


def draw_overview(
    blocks: Blocks,
    block: Block,
    graph: Snapshot,
    width: int,
    height: int,
    marks: Marks | None = None,
    path: Sequence[Block] = (),
) -> Overview:
    """The parts of a block, within `height` rows if that can be done. `path` is the selection's."""
    parts, flows = blocks.level(block, graph)
    width = min(width, WIDEST)
    # A row of the drawing is a part, or the wires from outside that the same parts read.
    entering: dict[int, list[Flow]] = {}
    leaving: list[Flow] = []
    results: dict[Block, list[tuple[bool, bool, float, str]]] = {}
    for flow in flows:
        for wire, reader in flow.wires:
            if flow.source is None:
                entering.setdefault(wire[0], []).append(Flow(None, flow.sink, [(wire, reader)]))
            else:  # a box shows its main result: no mask, and no cache that only leaves the level
                rank = not blocks.homes[wire[0]].side, bool(flow.sink), graph[wire[0]].rank
                results.setdefault(flow.source, []).append((*rank, graph.wire(wire).fact))
        leaving += [flow] if flow.sink is None else []
    facts = {part: brief_fact(max(each)[-1]) for part, each in results.items()}
    ports: dict[frozenset[Block | None], list[Flow]] = {}
    for reads in entering.values():
        ports.setdefault(frozenset(flow.sink for flow in reads), []).extend(reads)
    items: list[Block | list[Flow]] = []
    waiting = dict(ports)
    for part in parts:  # an input stands just above its first reader
        items += [waiting.pop(sinks) for sinks in list(waiting) if part in sinks]
        items.append(part)
    items += [leaving] if leaving else []
    place = {item: at for at, item in enumerate(items) if isinstance(item, Block)}
    readers: dict[int, set[int]] = {at: set() for at in range(len(items))}
    for at, item in enumerate(items):
        if isinstance(item, list) and item is not leaving:
            readers[at] = {place[flow.sink] for flow in item if flow.sink}
    for source, sink, _ in flows:
        if source:
            readers[place[source]].add(place[sink] if sink else len(items) - 1)
    boxes = {
        part: _box(blocks, part, graph, facts.get(part, ""), marks or Marks({}), path)
        for part in parts
    }

    def needs(tall: int, gap: int) -> int:
        rows = sum(min(tall, 2 + len(box.contents)) for box in boxes.values())
        return rows + len(items) - len(parts) + gap * (len(items) - 1)

    tall, gap = next((s for s in ((4, 1), (4, 0), (3, 0)) if needs(*s) <= height), (2, 0))
    lanes = _lanes({at: sinks - {at + 1} for at, sinks in readers.items()}, width // 8)
    margin = 2 * max(lanes.values(), default=-1) + 3 if lanes else 0
    lines: list[Line] = []
    spans: list[range] = []
    for at, item in enumerate(items):
        fed, feeds, top = at in readers.get(at - 1, ()), at + 1 in readers[at], len(lines)
        if isinstance(item, Block):
            drawn = boxes[item].lines(width - margin, tall, fed, feeds, at in lanes)
            lines += [linked(line, ("item", parts.index(item))) for line in drawn]
        else:
            pin = Span("●" if item is leaving else "○", "accent")
            by_lane = at in lanes if item is not leaving else _arrives_by_lane(readers, at)
            lead = Span(("─" if by_lane else " ") * _STEM, "wire")
            port = _port(item, graph, width - margin - _STEM - 2)
            lines.append(clip([lead, pin, Span(" "), *port], width - margin))
        spans.append(range(top, len(lines)))
        lines += [[Span(" " * _STEM + "│", "wire")] if feeds else []] * gap * (at + 1 < len(items))
    gutter = _gutter(lanes, readers, spans, len(lines), margin)
    lines = [[Span(left, "wire"), *line] for left, line in zip(gutter, lines, strict=True)]
    return Overview(lines, {part: spans[at] for part, at in place.items()})


def _arrives_by_lane(readers: Mapping[int, set[int]], at: int) -> bool:
    return any(at in sinks for source, sinks in readers.items() if source != at - 1)


def _lanes(readers: Mapping[int, set[int]], most: int) -> dict[int, int]:
    """A lane for each source, the shortest nearest to the boxes. The outermost takes any excess."""
    reach = {at: (min(at, *to), max(at, *to)) for at, to in readers.items() if to}
    lanes: dict[int, int] = {}
    for at in sorted(reach, key=lambda at: reach[at][1] - reach[at][0]):
        top, end = reach[at]
        taken = {lanes[o] for o in lanes if reach[o][0] < end and top < reach[o][1]}
        lanes[at] = min(set(range(most)) - taken, default=most)
    return lanes


def _gutter(
    lanes: Mapping[int, int],
    readers: Mapping[int, set[int]],
    spans: list[range],
    height: int,
    width: int,
) -> list[str]:
    """Wires leave by a box's last row, and arrive at its first."""
    grid = [[0] * width for _ in range(height)]
    arrivals: set[int] = set()
    for source, lane in lanes.items():
        x = width - 3 - 2 * lane
        ends = {spans[sink][0] for sink in readers[source] - {source + 1}}
        arrivals |= ends
        ends.add(spans[source][-1])
        for y in range(min(ends), max(ends)):
            grid[y][x] |= DOWN
            grid[y + 1][x] |= UP
        for y in ends:
            grid[y][x] |= RIGHT
            for column in range(x + 1, width):
                grid[y][column] |= LEFT | RIGHT
    # A wire that only passes over another is drawn unbroken, so that it does not seem to join it.
    rows = ["".join(STROKES[cell] for cell in row).replace("┼", "─") for row in grid]
    return [row[:-1] + "▸" if y in arrivals else row for y, row in enumerate(rows)]
