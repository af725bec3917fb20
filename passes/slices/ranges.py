"""Arithmetic on the bounds of slices, which may be symbolic."""

from collections.abc import Collection
from functools import cmp_to_key
from itertools import pairwise

from ...graph.ops import Slice
from ...graph.symbolic import Dim, provably_le


def bounds_text(cut: Slice) -> str:
    return f"[{cut.start}:{cut.end}]"


def boundaries_of(cuts: Collection[Slice], length: Dim) -> list[Dim] | None:
    """Every bound once, ascending from 0 to the length, unless the order depends on the sizes."""
    given = {(cut.start, cut.end) for cut in cuts}

    def precedes(a: Dim, b: Dim) -> bool:
        return (a, b) in given or provably_le(a, b)

    bounds = dict.fromkeys(bound for cut in cuts for bound in (cut.start, cut.end))
    inner: list[Dim] = [bound for bound in bounds if bound not in (0, length)]
    inner.sort(key=cmp_to_key(lambda a, b: -1 if precedes(a, b) else 1))
    return [0, *inner, length] if all(precedes(a, b) for a, b in pairwise(inner)) else None


def contains(outer: Slice, inner: Slice) -> bool:
    return provably_le(outer.start, inner.start) and provably_le(inner.end, outer.end)


def widest(cuts: Collection[Slice]) -> Slice | None:
    """The one that holds all the others, if there is one."""
    distinct = dict.fromkeys(cuts)
    return next((cut for cut in distinct if all(contains(cut, each) for each in distinct)), None)
