"""Taking a coordinate out of a predicate.

A clause holds for some x if each of its lower bounds on x is at most each of its upper bounds. With
`i0 < N`, some `i0` has `i1 < i0` exactly where `i1 + 1 <= N - 1`. An atom that cannot be solved for
x is dropped, which can only add positions. So is one that reads an input at a place that x decides.
"""

from collections.abc import Sequence
from functools import lru_cache, reduce
from typing import NamedTuple

from .algebra import ceil_div, clamp, dim_max, dim_min
from .expr import Dim, Expr, Shape, Symbol, coordinate, symbols_of
from .input_elements import places_in, reads_input
from .linear import linear
from .predicate import NEVER, Clause, Predicate, below, has_coordinates, without_floor
from .simplify import within


class _Bound(NamedTuple):
    """`times` the coordinate is at least, or at most, `value`."""

    times: int
    value: Dim


@lru_cache(maxsize=4096)
def exists(predicate: Predicate, x: Symbol, length: Dim | None) -> Predicate:
    """Where the predicate holds for some x in 0:length, or for any x >= 0 with no length."""
    last = [] if length is None else [_Bound(1, length - 1)]
    systems: list[list[Dim]] = []
    for clause in predicate.without(lambda atom: x in symbols_of(places_in(atom))).clauses:
        lows, highs = _limits(clause, x)
        pairs = [(low, high) for low in lows for high in highs + last]
        pairs += [(_Bound(1, 0), high) for high in highs]
        free = [atom for atom in clause if x not in atom.symbols]
        systems.append([*free, *(_room(low, high) for low, high in pairs)])
    return Predicate.of(systems)


def span(predicate: Predicate, axis: int, shape: Shape) -> tuple[Dim, Dim]:
    """A range of the axis, within its length, outside which the predicate never holds."""
    predicate = predicate.without(reads_input)
    for other, length in enumerate(shape):
        if other != axis:
            predicate = exists(predicate, coordinate(other), length)
    starts: list[Dim] = []
    ends: list[Dim] = []
    for clause in within(predicate, shape).clauses:
        lows, highs = _limits(clause, coordinate(axis))
        assert not any(has_coordinates(limit.value) for limit in (*lows, *highs))
        starts.append(reduce(dim_max, [ceil_div(value, times) for times, value in lows], 0))
        ends.append(reduce(dim_min, [value // times + 1 for times, value in highs], shape[axis]))
    if not starts:
        return 0, 0
    start = clamp(reduce(dim_min, starts), 0, shape[axis])
    return start, dim_max(reduce(dim_max, ends), start)


def count_within(limits: Sequence[Dim], x: Symbol, length: Dim, shape: Shape) -> Dim | None:
    """How many x in 0:length make all the limits >= 0, if one dim tells that all over the shape."""
    starts: list[Dim] = [0]
    ends = [length]
    for limit in limits:
        times = linear(limit)[0].get(x, 0)
        if abs(times) != 1 or x in symbols_of([rest := limit - times * x]):
            return None
        (starts if times > 0 else ends).append(-rest if times > 0 else rest + 1)

    def in_order(low: Dim, high: Dim) -> bool:
        return within(below(high, low), shape) == NEVER

    start = next((a for a in starts if all(in_order(b, a) for b in starts)), None)
    end = next((a for a in ends if all(in_order(a, b) for b in ends)), None)
    return None if start is None or end is None or not in_order(start, end) else end - start


def _limits(clause: Clause, x: Symbol) -> tuple[list[_Bound], list[_Bound]]:
    """The lower and the upper limits. An atom that cannot be solved for x sets none."""
    lows: list[_Bound] = []
    highs: list[_Bound] = []
    for atom in clause:
        if (solved := _solved(atom, x)) is not None:
            times = linear(solved)[0][x]
            rest = solved - times * x
            (lows if times > 0 else highs).append(_Bound(abs(times), -rest if times > 0 else rest))
    return lows, highs


def _solved(atom: Dim | None, x: Symbol) -> Expr | None:
    """The same condition with x as an addend of its own, and nowhere else."""
    while isinstance(atom, Expr):
        holders = [addend for addend in linear(atom)[0] if x in addend.symbols]
        if holders == [x]:
            return atom
        atom = without_floor(atom, holders[0]) if len(holders) == 1 else None
    return None


def _room(low: _Bound, high: _Bound) -> Dim:
    """This is >= 0 if an integer lies between the limits."""
    if 1 in (low.times, high.times):
        return low.times * high.value - high.times * low.value
    return low.times * (high.value // high.times) - low.value
