"""Sizes that are piecewise linear in one symbol, which a few points describe exactly.

Clamping slices and windows nests Min and Max ever deeper, though the function stays simple.
`Min(1, Max(0, N - 3))` is 0 up to N = 3, 1 from N = 4 on, and a straight line between any two of
its corners 0, 3, 4 and the largest size. Its least and greatest values lie at corners, and its
slopes give the one way to write it as a sum: `Min(4, N) - Min(3, N)`.
"""

from bisect import bisect_left
from functools import cache
from itertools import combinations, pairwise

from .expr import Role, symbol_for
from .terms import Max, Min, Term, cas

Corners = tuple[tuple[int, int], ...]
"""Ascending sizes, from the least to the largest, each with the value there."""


@cache
def corners_of(term: Term) -> Corners | None:
    """None unless it is made of sums, multiples, Min and Max of one size of the inputs."""
    if len(term.free_symbols) != 1:
        return None
    size = symbol_for(*term.free_symbols)
    if size.role is not Role.INPUT or size.low >= size.high:
        return None
    if term.is_Symbol:
        return (size.low, size.low), (size.high, size.high)
    is_multiple = term.is_Mul and len(term.args) == 2 and term.args[0].is_Integer
    if not (is_multiple or term.is_Add or term.func in (Min, Max)):
        return None
    parts: list[Corners] = []
    for arg in term.args:
        level = ((size.low, int(arg)), (size.high, int(arg))) if arg.is_Integer else None
        if (part := level or corners_of(arg)) is None:
            return None
        parts.append(part)
    places = sorted({place for part in parts for place, _ in part})
    if is_multiple:
        return tuple((n, int(term.args[0]) * value) for n, value in parts[1])
    if not term.is_Add:
        crossings = (_crossings(a, b, places) for a, b in combinations(parts, 2))
        places = sorted(set(places).union(*crossings))
    join = sum if term.is_Add else min if term.func is Min else max
    return tuple((n, join(_value(part, n) for part in parts)) for n in places)


def as_sum(size: Term, corners: Corners) -> Term:
    """The function as a number, a multiple of the size, and multiples of `Min(k, size)`."""
    (low, first), high = corners[0], corners[-1][0]
    capped = {n: Min(*sorted((cas.Integer(n), size), key=str)) for n, _ in corners}
    capped |= {low: cas.Integer(low), high: size}
    total = cas.Integer(first)
    for (start, before), (end, after) in pairwise(corners):
        slope = (after - before) // (end - start)
        total += slope * capped[end] - slope * capped[start]
    return total


def _value(corners: Corners, n: int) -> int:
    k = max(bisect_left(corners, n, key=lambda corner: corner[0]), 1)
    (start, before), (end, after) = corners[k - 1 : k + 1]
    return before + (after - before) // (end - start) * (n - start)


def _crossings(a: Corners, b: Corners, places: list[int]) -> set[int]:
    """The integers on both sides of each point at which one overtakes the other."""
    found: set[int] = set()
    for start, end in pairwise(places):
        before, after = (_value(a, n) - _value(b, n) for n in (start, end))
        if before * after < 0:
            last = start + before * (end - start) // (before - after)
            found |= {last, last + 1}
    return found
