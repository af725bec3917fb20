"""Systems of inequalities over the integers, and whether they can hold.

Fourier-Motzkin elimination takes out one unknown at a time, by adding each of its lower bounds to
each of its upper bounds. `i - j - 1 >= 0` and `j - i >= 0` add up to `-1 >= 0`, so they cannot both
hold. Rows are also rounded: `2*i - 1 >= 0` becomes `i - 1 >= 0`. A contradiction is a proof, but a
system with no integer solution may still pass.

A product, a floor or a Min counts as one more unknown, tied to its arguments by what is true of it.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache

from .expr import LARGEST_SIZE, Dim, Expr, from_term
from .proofs import bounds
from .terms import FloorDiv, IfEqual, Max, Min, Term, cas

_Row = tuple[dict[Expr, int], int]  # the sum of coefficient * unknown, plus a constant, is >= 0
_Choice = tuple[tuple[Dim, ...], ...]  # one of these systems holds

_MOST_ROWS = 120
_MOST_CHOICES = 5


@cache
def linear(dim: Dim) -> _Row:
    """Each addend with its coefficient, and the constant. The result is shared, so read only."""
    if not isinstance(dim, Expr):
        return {}, dim
    constant, rest = dim.term.as_coeff_Add()
    pairs = (part.as_coeff_Mul() for part in cas.Add.make_args(rest))
    addends = [(_expr(factor), int(coefficient)) for coefficient, factor in pairs]
    return dict(sorted(addends, key=lambda pair: str(pair[0]))), int(constant)


def _expr(term: Term) -> Expr:
    found = from_term(term)
    assert isinstance(found, Expr)
    return found


def as_floor(addend: Expr) -> tuple[Dim, int] | None:
    """The top and the bottom, if this is a floor of a division by a number."""
    if addend.term.func is FloorDiv and addend.term.args[1].is_Integer:
        return from_term(addend.term.args[0]), int(addend.term.args[1])
    return None


@lru_cache(maxsize=1 << 16)
def impossible(system: tuple[Dim, ...]) -> bool:
    """Whether these can provably never all be >= 0."""
    known, choices = list(system), list[_Choice]()
    for addend in dict.fromkeys(each for dim in system for each in _unknowns(dim)):
        always, choice = _laws(addend)
        known += always
        choices += [choice] if choice else []
    return _refuted(known, choices[:_MOST_CHOICES])


def _refuted(known: Sequence[Dim], choices: Sequence[_Choice]) -> bool:
    if _eliminate(map(linear, known)):
        return True
    return bool(choices) and all(_refuted([*known, *case], choices[1:]) for case in choices[0])


@cache
def _unknowns(dim: Dim) -> tuple[Expr, ...]:
    found: list[Expr] = []
    for addend in linear(dim)[0]:
        found.append(addend)
        if addend.term.func in (FloorDiv, IfEqual, Max, Min):
            found += [each for arg in addend.term.args for each in _unknowns(from_term(arg))]
    return tuple(dict.fromkeys(found))


@cache
def _laws(addend: Expr) -> tuple[tuple[Dim, ...], _Choice]:
    """What is always >= 0 because of what the addend means, and the cases that it has."""
    args = [from_term(arg) for arg in addend.term.args]
    if floor := as_floor(addend):
        remainder = floor[0] - floor[1] * addend
        return (remainder, floor[1] - 1 - remainder), ()
    if addend.term.func in (Min, Max):
        gaps = tuple(arg - addend if addend.term.func is Min else addend - arg for arg in args)
        return gaps, tuple((-gap,) for gap in gaps)
    low, high = bounds(addend)
    limits = [addend - int(low)] if abs(low) < LARGEST_SIZE else []
    limits += [int(high) - addend] if abs(high) < LARGEST_SIZE else []
    if addend.term.func is not IfEqual:
        return tuple(limits), ()
    gap, then, otherwise = args[0] - args[1], addend - args[2], addend - args[3]
    unequal = [(side - 1, otherwise, -otherwise) for side in (gap, -gap)]
    return tuple(limits), ((gap, -gap, then, -then), *unequal)


def _eliminate(system: Iterable[_Row]) -> bool:
    """Fourier-Motzkin elimination, rounding each row to the integers. True for a contradiction."""
    while True:
        tightest: dict[frozenset[tuple[Expr, int]], _Row] = {}
        for addends, constant in system:
            if not addends:
                if constant < 0:
                    return True
                continue
            if (step := math.gcd(*addends.values())) > 1:
                addends, constant = {x: c // step for x, c in addends.items()}, constant // step
            key = frozenset(addends.items())
            if key not in tightest or constant < tightest[key][1]:
                tightest[key] = addends, constant
        if not tightest or len(tightest) > _MOST_ROWS:
            return False
        sides: dict[Expr, tuple[list[_Row], list[_Row]]] = {}
        for row in tightest.values():
            for x, coefficient in row[0].items():
                sides.setdefault(x, ([], []))[coefficient < 0].append(row)
        x = min(sides, key=lambda x: _cost(x, *sides[x]))
        system = [row for row in tightest.values() if x not in row[0]]
        system += [_cancel(x, low, high) for low in sides[x][0] for high in sides[x][1]]


def _cost(x: Expr, lows: list[_Row], highs: list[_Row]) -> tuple[bool, int]:
    """Nothing is lost to rounding if all the coefficients on one side are 1."""
    lossy = any(row[0][x] > 1 for row in lows) and any(row[0][x] < -1 for row in highs)
    return lossy, len(lows) * len(highs)


def _cancel(x: Expr, low: _Row, high: _Row) -> _Row:
    a, b = -high[0][x], low[0][x]
    total = {y: a * c for y, c in low[0].items()}
    for y, c in high[0].items():
        total[y] = total.get(y, 0) + b * c
    return {y: c for y, c in total.items() if c}, a * low[1] + b * high[1]
