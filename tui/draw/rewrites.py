"""What became of nodes, and what each rule did, in a line each."""

from collections import Counter
from collections.abc import Sequence
from typing import get_args

from ..trace.difference import NetChange, Rewrites
from ..trace.fates import Fate, Verb
from .text import Line, Span, cells, clip, count, length

_WORDS: dict[Verb, str] = {
    "fused": "fused into",
    "folded": "folded into",
    "replaced": "replaced by",
    "expanded": "expanded into core ops",
    "split": "split into parts",
    "added": "added",
    "merged": "merged into a like node",
    "removed": "removed",
    "known": "folded into constants and sizes",
}
_ORDER = get_args(Verb)  # what changes the computation comes before what tidies up


def _listed(entries: Sequence[Span], width: int) -> Line:
    """As many whole entries as fit, with commas."""
    line: Line = []
    for at, entry in enumerate(entries):
        comma = [Span(", ", "muted")] * bool(at)
        if length([*line, *comma, entry]) + 3 * (at + 1 < len(entries)) > width:
            return [*line, Span(", …", "muted")] if line else []
        line += [*comma, entry]
    return line


def _with_details(line: Line, entries: Sequence[Span], width: int) -> Line:
    details = _listed(entries, width - length(line) - 2)
    return clip([*line, *[Span(": ", "muted")] * bool(details), *details], width)


def _counted(ops: Counter[str]) -> list[str]:
    return [f"{number:,} {op}" for op, number in ops.most_common()]


def _draw_fate(fate: Fate, ops: Counter[str], width: int) -> Line:
    """Such as `53 BatchNormalization folded into Conv`."""
    into = " + ".join(fate.into) or "other ops" * (fate.verb == "replaced")
    words = [Span(f" {_WORDS[fate.verb]}"), Span(f" {into}".rstrip(), "strong")]
    named = [Span(" and ".join(_counted(ops)), "strong"), *words]
    if len(ops) <= 2 and length(named) <= width:
        return named
    line = [Span(count(ops.total(), "node"), "strong"), *words]
    return _with_details(line, [Span(each, "muted") for each in _counted(ops)], width)


def draw_fates(net: NetChange, width: int, height: int | None) -> list[Line]:
    """The most telling that fit `height`. The fate of most nodes is always among them."""
    fates, computing = net.fates, net.ledger.fates.computing

    def rank(fate: Fate) -> tuple[bool, int, int, Fate]:
        only_moves_data = fate.verb != "added" and computing.isdisjoint(fates[fate])
        return only_moves_data, _ORDER.index(fate.verb), -fates[fate].total(), fate

    ranked = sorted(fates, key=rank)
    shown = ranked[:height]
    commonest = max(ranked, key=lambda fate: fates[fate].total(), default=None)
    if commonest and commonest not in shown:
        shown[-1] = commonest
    lines = [_draw_fate(fate, fates[fate], width) for fate in shown]
    if rest := sum(fates[fate].total() for fate in ranked if fate not in shown):
        more = Span(f"; {rest:,} more changed", "muted")
        lines[-1] = [*_draw_fate(shown[-1], fates[shown[-1]], width - len(more.text)), more]
    return [clip(line, width) for line in lines]


def _side(ops: Counter[str], times: int, width: int) -> str:
    """Of one patch, such as `2 Add, Mul`; if that is too long, how many there are."""
    text = ", ".join(op if n == times else f"{n // times:,} {op}" for op, n in ops.most_common())
    return text if cells(text) <= width or len(ops) < 2 else count(ops.total() // times, "node")


def draw_rewrite(rewrites: Rewrites, width: int) -> Line:
    """Each patch if they are alike, such as `2 Reshape → Reshape`; else their net effect."""
    old, new, times = rewrites.old, rewrites.new, rewrites.times
    if not old and not new:
        return [Span("changes no op", "muted")]
    if rewrites.alike:
        each = Span("each " * (times > 1), "muted")
        room = width - len(each.text) - 8
        made = _side(new, times, room - min(cells(_side(old, times, room)), room // 3))
        taken = Span(_side(old, times, room - cells(made)), "removed")
        if old and new:
            return clip([each, taken, Span(" → ", "muted"), Span(made, "added")], width)
        what = (
            [Span("removes ", "muted"), taken]
            if old
            else [Span("adds ", "muted"), Span(made, "added")]
        )
        return clip([each, *what], width)
    moves = sorted({*old, *new}, key=lambda op: (-abs(new[op] - old[op]), op))
    entries = [
        Span(f"+{move:,} {op}", "added") if move > 0 else Span(f"−{-move:,} {op}", "removed")
        for op in moves
        if (move := new[op] - old[op])
    ]
    total = f"{count(old.total(), 'node')} → {new.total():,}"
    return _listed(entries, width) or clip([Span(total, "muted")], width)
