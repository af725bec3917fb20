"""Where rules nearly applied, and how far their patterns got."""

from collections.abc import Container, Sequence
from itertools import groupby

from ..trace.near_misses import NearMissRecord, TriedNode
from .lanes import MOST_LANES, assign_lanes
from .names import TellingNames
from .text import Line, Span, clip, count, fit, indent, length, paragraph, stack, widest, wrap

_MOST_REASONS = 3  # of one rule
_SHORTEST_NAME = 12  # columns


def told_briefly(miss: NearMissRecord) -> str:
    times = "once" if len(miss.nodes) == 1 else f"{len(miss.nodes):,} times"
    return f"{times}: {miss.reason}" if miss.nodes else miss.reason


def draw_near_misses(
    misses: Sequence[NearMissRecord], width: int, drawn: Container[str] | None = None
) -> list[Line]:
    """Each rule's reasons, and its closest partial match. `drawn` may name the rules for that."""
    blocks: list[list[Line]] = []
    for (_, rule), group in groupby(misses, key=lambda miss: (miss.pass_name, miss.rule)):
        own = list(group)
        lines = wrap([Span(rule, "strong"), Span("  near misses", "muted")], width)
        for place, miss in enumerate(own[:_MOST_REASONS]):
            lines += indent(wrap([Span(told_briefly(miss))], width - 2, 2), 2)
            if not place and miss.example and (drawn is None or rule in drawn):
                lines += indent(draw_partial_match(miss.example, width - 4), 4)
        if more := len(own[_MOST_REASONS:]):
            lines += indent(paragraph(f"and {count(more, 'other reason')}", width - 2, "muted"), 2)
        blocks.append(lines)
    return stack(*blocks)


def draw_partial_match(nodes: Sequence[TriedNode], width: int) -> list[Line]:
    rows = range(len(nodes))
    sources = {row: list(node.sources) for row, node in enumerate(nodes)}
    strokes = assign_lanes(sources, rows, rows, MOST_LANES).strokes
    lanes = max(map(len, strokes.values())) + 1
    titles = [[Span(node.label), Span(f" {node.detail}".rstrip(), "muted")] for node in nodes]
    column = min(widest(titles), width // 3) + 2
    names = TellingNames(node.name for node in nodes)
    lines: list[Line] = []
    for row, (node, title) in enumerate(zip(nodes, titles, strict=True)):
        sign, role = ("✗", "broken") if node.mismatch else ("✓", "exact")
        left, _, right = strokes[row].ljust(lanes).partition("●")
        line = [Span(left, "wire"), Span("●", role), Span(right, "wire"), Span(f"{sign} ", role)]
        line += fit(clip(title, column - 2), column)
        why = f"  ← {node.mismatch}" * bool(node.mismatch)
        room = width - length(line) - len(why)
        name = names(node.name, room) if room >= _SHORTEST_NAME else ""
        lines.append(clip([*line, Span(name, "muted"), Span(why, role)], width))
    return lines
