"""Where in the model some steps lie: a track for each of its outermost blocks."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from math import sqrt

from ..trace.blocks import Blocks
from ..trace.costs import Costs
from ..trace.grouping import FEW, Block
from .block_names import block_name
from .labels import VERDICT_SIGNS
from .overview import times
from .text import Line, Span, cells, fit, merged, shorten

Spots = Mapping[str, Sequence[tuple[int, int]]]  # by mark, each `first` with its step, in order

HERE = "here"
_SIGNS = {"broken": VERDICT_SIGNS["broken"], "doubtful": VERDICT_SIGNS["doubtful"], HERE: "●"}
_LOSSES = {"▇": 0.8, "▅": 0.5, "▃": 0.25, "▁": 0.05}  # from which share of the worst step's cost
_SIGNS.update({sign: sign for sign in _LOSSES})


def cost_spots(costs: Costs) -> Spots:
    """The steps of a conversion, by how much they move the outputs."""
    shares = {n: costs.losses[n].at_outputs.share or 0 for n in costs.along}
    shares = {n: share for n, share in shares.items() if not costs.losses[n].overflows}
    worst = max(shares.values(), default=0)
    return {
        sign: [(costs.place(n), n) for n, share in shares.items() if share >= least * worst]
        for sign, least in (_LOSSES.items() if worst else ())
    }


def _sections(blocks: Blocks, most: int) -> list[tuple[str, Block]]:
    """The largest of the outermost blocks, in order. Each stands for the small ones after it."""
    loaded = [part for part in blocks.root.parts if part.size]
    kept = set(sorted(loaded, key=lambda part: -part.size)[:most])
    graph = blocks.history.after(0)
    return [(block_name(blocks, part, graph), part) for part in loaded if part in kept]


def _ranges(blocks: Blocks, sections: list[tuple[str, Block]]) -> list[range]:
    starts = [0, *(block.first for _, block in sections[1:]), len(blocks.leaves)]
    return [range(starts[at], starts[at + 1]) for at in range(len(sections))]


def _first_words(name: str) -> str:
    return name.partition(" + ")[0].partition(": ")[0].removesuffix(" setup")


def short_label(name: str, block: Block, width: int) -> str:
    name = name.rpartition("/")[2].removesuffix(".*")
    name = name if cells(name + times(block)) <= width else _first_words(name)
    stem = name.rstrip("0123456789")  # the number tells it from its neighbours
    end = name[len(stem) :] + times(block)
    return shorten(stem, width - len(end)) + end


def _track(block: Block, places: range, spots: Spots, width: int) -> Line:
    """Ticks part the copies of a repeat. The current step shows through a fault, as its ground."""
    copies = block.parts[1:] if block.repeats and len(block.parts) * 2 <= width else []
    ticks = {(copy.first - places.start) * width // len(places) for copy in copies}
    track: Line = []
    for x in range(width):
        low = places.start + x * len(places) // width
        high = max(places.start + (x + 1) * len(places) // width, low + 1)
        found = {
            mark: each[at][1]
            for mark, each in spots.items()
            if (at := bisect_left(each, (low, 0))) < len(each) and each[at][0] < high
        }
        if mark := next((mark for mark in _SIGNS if mark in found), None) if found else None:
            role = "lossy" if mark in _LOSSES else mark
            role = "accent" if mark == HERE else f"{role} cursor" if HERE in found else role
            link = ("place", low) if mark == HERE else ("step", found[mark])
            track.append(Span(_SIGNS[mark], role, link))
        else:
            track.append(Span("┼" if x in ticks else "─", "faint", ("place", low)))
    return merged(track)


def _named(text: str, places: range, block: Block, spots: Spots) -> Span:
    here = spots.get(HERE, ())
    inside = bisect_left(here, (places.start, 0)) < bisect_left(here, (places.stop, 0))
    return Span(text, "accent" if inside else "muted", ("place", block.first))


def draw_strip(blocks: Blocks, spots: Spots, width: int) -> Line:
    """In one row. Small blocks get more than their share, so that they can be seen."""
    sections = _sections(blocks, min(width // 13, FEW + 1))
    if not sections:
        return []
    labels = [
        short_label(name, block, width * 3 // 5 // len(sections) + 1) for name, block in sections
    ]
    ranges = _ranges(blocks, sections)
    spare = width - sum(cells(label) + 3 for label in labels) + 1
    weight = sum(sqrt(len(places)) for places in ranges)
    line: Line = []
    for label, (_, block), places in zip(labels, sections, ranges, strict=True):
        share = round(spare * sqrt(len(places)) / weight)
        spare, weight = spare - share, weight - sqrt(len(places))
        line += [_named(f"{label} ", places, block, spots)]
        line += [*_track(block, places, spots, max(share, 0) + 1), Span(" ")]
    return line[:-1]


def draw_map(blocks: Blocks, spots: Spots, width: int, height: int) -> list[Line]:
    """A row for each block, and for each copy of the largest repeat if there is room."""
    sections = _sections(blocks, height)
    graph = blocks.history.after(0)
    repeats = [block for _, block in sections if block.repeats]
    largest = max(repeats, key=lambda block: block.size, default=None)
    if largest and len(sections) + len(largest.parts) - 1 <= height:
        at = [block for _, block in sections].index(largest)
        sections[at : at + 1] = [
            (copy.name or f"{_first_words(block_name(blocks, largest, graph))} {n}", copy)
            for n, copy in enumerate(largest.parts, 1)
        ]
    room = width // 2 - 1
    return [
        [
            *fit([_named(short_label(name, block, room), places, block, spots)], room + 1),
            *_track(block, places, spots, width - room - 1),
        ]
        for (name, block), places in zip(sections, _ranges(blocks, sections), strict=True)
    ]
