"""What holds for every size. False means "not proved", never "disproved"."""

import math
from functools import cache

from .expr import Dim, Expr, symbol_for
from .piecewise import corners_of
from .terms import FloorDiv, IfEqual, Max, Min, Term, cas

_CASE_SPLITS = 4


def provably_le(left: Dim, right: Dim) -> bool:
    gap = right - left
    return _nonnegative(gap.term, _CASE_SPLITS) if isinstance(gap, Expr) else gap >= 0


def provably_lt(left: Dim, right: Dim) -> bool:
    return provably_le(left + 1, right)


def provably_differ(left: Dim, right: Dim) -> bool:
    gap = right - left
    if not isinstance(gap, Expr):
        return gap != 0
    return _never_zero(gap.term) or provably_lt(left, right) or provably_lt(right, left)


def bounds(dim: Dim) -> tuple[float, float]:
    """An interval that holds every value of the dim."""
    return _interval(dim.term) if isinstance(dim, Expr) else (dim, dim)


@cache
def _never_zero(term: Term) -> bool:
    """2*N - 1 is odd."""
    offset, rest = term.as_coeff_Add()
    step = math.gcd(*(int(part.as_coeff_Mul()[0]) for part in cas.Add.make_args(rest)))
    return int(offset) % step != 0


@cache
def _interval(term: Term) -> tuple[float, float]:
    if term.is_Integer:
        return int(term), int(term)
    if term.is_Symbol:
        return symbol_for(term).low, symbol_for(term).high
    if corners := corners_of(term):
        return min(value for _, value in corners), max(value for _, value in corners)
    spans = [_interval(arg) for arg in term.args]
    lows, highs = [low for low, _ in spans], [high for _, high in spans]
    if term.is_Add:
        return sum(lows), sum(highs)
    if term.is_Mul or term.is_Pow:
        low = high = 1
        for span in spans if term.is_Mul else spans[:1] * int(term.exp):
            corners = [a * b if a and b else 0 for a in (low, high) for b in span]
            low, high = min(corners), max(corners)
        return low, high
    if term.func is Min:
        return min(lows), min(highs)
    if term.func is Max:
        return max(lows), max(highs)
    if term.func is IfEqual:
        return min(lows[2:]), max(highs[2:])
    if lows[1] < 0 or not all(map(math.isfinite, lows + highs)):
        return -math.inf, math.inf
    corners = [top // max(bottom, 1) for top in spans[0] for bottom in spans[1]]
    return min(corners), max(corners)


def _grows_from_least(term: Term) -> bool:
    """With N = 1 + n, 2*N**2 - N is 2*n**2 + 3*n + 1, in which nothing is subtracted."""
    shifts = {leaf: leaf + low for leaf in term.free_symbols if (low := symbol_for(leaf).low)}
    if not shifts or term.atoms(cas.Function):
        return False
    parts = cas.Add.make_args(cas.expand(term.xreplace(shifts)))
    return all(part.as_coeff_Mul()[0] >= 0 for part in parts)


@cache
def _nonnegative(term: Term, splits: int) -> bool:
    low, high = _interval(term)
    if low >= 0 or high < 0 or not splits or corners_of(term):
        return low >= 0
    if _grows_from_least(term):
        return True
    for part in cas.Add.make_args(term):
        coefficient, atom = part.as_coeff_Mul()
        if atom.func in (Min, Max, IfEqual):
            # -Min(a, b) and +Max(a, b) are at least each of their cases, so one case is enough.
            lenient = atom.func is (Max if coefficient > 0 else Min)
            cases = (
                _nonnegative(cas.expand_mul(term - part + coefficient * case), splits - 1)
                for case in (atom.args[2:] if atom.func is IfEqual else atom.args)
            )
            if any(cases) if lenient else all(cases):
                return True
        elif atom.func is FloorDiv and atom.args[1].is_Integer:
            top, bottom = atom.args
            worst = top - bottom + 1 if coefficient > 0 else top
            scaled = bottom * (term - part) + coefficient * worst + bottom - 1
            if _nonnegative(cas.expand_mul(scaled), splits - 1):
                return True
    return False
