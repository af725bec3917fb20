"""Functions of dims that simplify themselves with what can be proved."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, lru_cache, reduce

from .expr import Dim, Expr, Symbol, floor_div, from_term, to_term
from .piecewise import as_sum, corners_of
from .proofs import provably_differ, provably_le
from .terms import FloorDiv, IfEqual, Max, Min, Term, cas


def product(dims: Iterable[Dim]) -> Dim:
    total: Dim = 1
    for dim in dims:
        total = total * dim
    return total


def ceil_div(top: Dim, bottom: Dim) -> Dim:
    return (top + bottom - 1) // bottom


def dim_min(left: Dim, right: Dim) -> Dim:
    if isinstance(left, Expr) or isinstance(right, Expr):
        return _extreme(Min, left, right)
    return min(left, right)


def dim_max(left: Dim, right: Dim) -> Dim:
    if isinstance(left, Expr) or isinstance(right, Expr):
        return _extreme(Max, left, right)
    return max(left, right)


def clamp(dim: Dim, low: Dim, high: Dim) -> Dim:
    return dim_min(dim_max(dim, low), high)


@cache
def _extreme(function: Term, left: Dim, right: Dim) -> Dim:
    def beats(a: Dim, b: Dim) -> bool:
        return provably_le(a, b) if function is Min else provably_le(b, a)

    if beats(left, right):
        return left
    if beats(right, left):
        return right
    kept: list[Dim] = []
    for term in map(to_term, (left, right)):
        for candidate in map(from_term, term.args if term.func is function else (term,)):
            if not any(beats(other, candidate) for other in kept):
                kept = [other for other in kept if not beats(candidate, other)] + [candidate]
    if len(kept) == 1:
        return kept[0]
    result = function(*sorted(map(to_term, kept), key=str))
    if len(result.atoms(Min, Max)) > 1 and (corners := corners_of(result)):
        return from_term(as_sum(next(iter(result.free_symbols)), corners))
    return from_term(result)


@lru_cache(maxsize=4096)
def if_equal(left: Dim, right: Dim, then: Dim, otherwise: Dim) -> Dim:
    """`then` where left == right, else `otherwise`."""
    if left == right:
        return then
    if then == otherwise or provably_differ(left, right):
        return otherwise
    if isinstance(left, Symbol) and isinstance(right, int):
        then = substitute(then, {left: right})
        if then == substitute(otherwise, {left: right}):
            return otherwise
    return from_term(IfEqual(*map(to_term, (left, right, then, otherwise))))


def tested_for_zero(dim: Dim, size: Symbol) -> bool:
    """Whether the dim has a case of its own for that size being 0."""
    choices = dim.term.atoms(IfEqual) if isinstance(dim, Expr) else ()
    return any(choice.args[:2] == (size.term, 0) for choice in choices)


def broadcast_dim(left: Dim, right: Dim) -> Dim | None:
    """The length that two axes broadcast to, or None if they never can."""
    if left == right or right == 1:
        return left
    if left == 1:
        return right
    if isinstance(left, int):
        return None if isinstance(right, int) else left
    if isinstance(right, int):
        return right
    for one, other in ((left, right), (right, left)):
        if other.term.func is IfEqual and other.term.args[1] == 1 and one.term in other.term.args:
            return other  # `other` has been broadcast with `one` before
    first, second = sorted((left, right), key=lambda dim: str(dim.term))
    if if_equal(second, 1, first, second) == second:
        return second
    return if_equal(first, 1, second, first)


def _power(base: Dim, exponent: int) -> Dim:
    return product([base] * exponent)


def _quotient(top: Dim, bottom: Dim) -> Dim:
    return floor_div(top, bottom) if bottom != 0 else 0  # no run gets past a division by zero


_REBUILD: dict[Term, Callable[..., Dim]] = {
    cas.Add: lambda *parts: sum(parts),
    cas.Mul: lambda *parts: product(parts),
    cas.Pow: _power,
    Min: lambda *parts: reduce(dim_min, parts),
    Max: lambda *parts: reduce(dim_max, parts),
    FloorDiv: _quotient,
    IfEqual: if_equal,
}


def parts_of(dim: Expr) -> tuple[str, list[Dim]]:
    """The outermost operation (Add, Mul, Min, Max, FloorDiv or IfEqual), and its operands."""
    parts = [from_term(arg) for arg in dim.term.args]
    if dim.term.is_Pow:
        return "Mul", parts[:1] * int(dim.term.exp)
    return dim.term.func.__name__, parts


def integers_in(dim: Dim) -> Iterator[int]:
    """The integers in a size such as Min(64, T)."""
    if isinstance(dim, int):
        yield abs(dim)
    elif not isinstance(dim, Symbol):
        for part in parts_of(dim)[1]:
            yield from integers_in(part)


def as_multiple(dim: Dim) -> tuple[Symbol, int, int] | None:
    """The symbol, factor and offset, if the dim is `factor * symbol + offset`."""
    if isinstance(dim, Symbol):
        return dim, 1, 0
    if not isinstance(dim, Expr):
        return None
    offset, rest = dim.term.as_coeff_Add()
    factor, term = rest.as_coeff_Mul()
    return (dim.symbols[0], int(factor), int(offset)) if term.is_Symbol else None


def substitute(dim: Dim, replacements: Mapping[Symbol, Dim]) -> Dim:
    """Replace symbols all at once, so that two of them can swap."""
    if not isinstance(dim, Expr) or not any(each in replacements for each in dim.symbols):
        return dim
    if isinstance(dim, Symbol):
        return replacements[dim]
    parts = [substitute(from_term(arg), replacements) for arg in dim.term.args]
    return _REBUILD[dim.term.func](*parts)
