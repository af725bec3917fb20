"""Arithmetic on the bounds of slices, which may be symbolic."""

from collections.abc import Collection
from dataclasses import replace
from functools import cmp_to_key
from itertools import pairwise

from ...graph.ops import Slice
from ...graph.symbolic import Dim, clamp, provably_le, provably_lt, substitute, symbols_of

_LARGEST_WINDOW = 512


def bounds_text(cut: Slice) -> str:
    return f"[{cut.start}:{cut.end}]"


def overlap(cut: Slice, offset: Dim, length: Dim) -> Slice:
    """What the cut takes of a stretch that starts at `offset`, counted from there."""
    start, end = (clamp(bound - offset, 0, length) for bound in (cut.start, cut.end))
    return replace(cut, start=start, end=end)


def unpadded(cut: Slice, before: Dim, length: Dim) -> tuple[Dim, Slice, Dim]:
    """What the cut takes of a padded axis: of the pad before, of the data, of the pad after."""
    lead, data = overlap(cut, 0, before), overlap(cut, before, length)
    taken = lead.end - lead.start
    return taken, data, cut.end - cut.start - taken - (data.end - data.start)


def takes_something(cut: Slice, positive: Dim) -> bool:
    """Whether the cut is never empty, leaving out the smallest sizes, where `positive` is not."""
    taken = cut.end - cut.start
    if len(symbols := symbols_of([positive])) == 1:
        (size,) = symbols
        at = (substitute(positive, {size: size.low + k}) for k in range(_LARGEST_WINDOW))
        too_small = next((k for k, value in enumerate(at) if provably_lt(0, value)), 0)
        taken = substitute(taken, {size: size + too_small})
    return provably_lt(0, taken)


def boundaries_of(cuts: Collection[Slice], length: Dim) -> list[Dim] | None:
    """Every bound once, ascending from 0 to the length, unless the order depends on the sizes."""
    given = {(cut.start, cut.end) for cut in cuts}

    def precedes(a: Dim, b: Dim) -> bool:
        return (a, b) in given or provably_le(a, b)

    bounds = dict.fromkeys(bound for cut in cuts for bound in (cut.start, cut.end))
    inner: list[Dim] = [bound for bound in bounds if bound not in (0, length)]
    inner.sort(key=cmp_to_key(lambda a, b: -1 if precedes(a, b) else 1))
    return [0, *inner, length] if all(precedes(a, b) for a, b in pairwise(inner)) else None
