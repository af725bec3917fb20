"""Dims: Python ints, or interned expressions in a normal form, so that `==` is identity."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from functools import cache, cached_property, reduce
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np

from .terms import FloorDiv, IfEqual, Max, Min, Term, cas, show

LARGEST_SIZE = 2**31 - 1
"""No symbol is larger than this, so a slice "up to INT_MAX" takes a whole axis."""

_LONGEST_TERM = 80


class Role(Enum):
    INPUT = "input"  # read from the shape of an input; the only kind that an op may hold
    RUNTIME = "runtime"  # depends on the data, like the length of NonZero's result
    COORDINATE = "coordinate"  # a position along an axis, in masks and regions


class Expr:
    """A symbolic integer. Arithmetic gives a plain int whenever the symbols cancel."""

    def __init__(self, term: Term) -> None:
        self.term = term

    def __add__(self, other: Dim) -> Dim:
        return _add(self, other) if _is_dim(other) else NotImplemented

    def __mul__(self, other: Dim) -> Dim:
        return _multiply(self, other) if _is_dim(other) else NotImplemented

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return floor_div(self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return floor_div(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return self - other * (self // other)

    def __rmod__(self, other: Dim) -> Dim:
        return other - self * (other // self)

    def __repr__(self) -> str:
        return self._text

    @cached_property
    def _text(self) -> str:
        return show(self.term, lambda leaf: symbol_for(leaf).name, for_sympy=False)

    @cached_property
    def symbols(self) -> tuple[Symbol, ...]:
        return tuple(symbol_for(leaf) for leaf in sorted(self.term.free_symbols, key=str))

    @cached_property
    def runtime(self) -> bool:
        return any(each.role is Role.RUNTIME for each in self.symbols)

    @cached_property
    def unwieldy(self) -> bool:
        """Too long to read or to reason about, or a choice between sizes that only a run knows."""
        if self.runtime and self.term.has(IfEqual):
            return True
        beyond = itertools.islice(cas.preorder_traversal(self.term), _LONGEST_TERM, None)
        return next(beyond, None) is not None

    @cached_property
    def compute(self) -> Callable[[Mapping[str, Any]], Any]:
        """The value, given an int or an array of ints for each symbol's name."""
        return _compile(self.term)


class Symbol(Expr):
    def __init__(self, term: Term, name: str, role: Role, low: int, high: int) -> None:
        super().__init__(term)
        self.name = name
        self.role = role
        self.low = low
        self.high = high


Dim: TypeAlias = int | Expr
Shape: TypeAlias = tuple[Dim, ...]

_interned: dict[Term, Expr] = {}
_serials = itertools.count()


def symbol(
    name: str, low: int = 0, high: int = LARGEST_SIZE, role: Role = Role.INPUT, serial: int = 0
) -> Symbol:
    """The symbol of that name and range. The name is any text, and is never parsed."""
    term = cas.Symbol(f"{name}\0{role.value} {low} {high} {serial}")
    if term not in _interned:
        _interned[term] = Symbol(term, name, role, low, high)
    return symbol_for(term)


def unknown_dim(name: str = "?") -> Symbol:
    """A new size that only a run can tell."""
    return symbol(name, role=Role.RUNTIME, serial=next(_serials))


@cache
def coordinate(axis: int) -> Symbol:
    return symbol(f"i{axis}", role=Role.COORDINATE)


def symbol_for(term: Term) -> Symbol:
    found = _interned[term]
    assert isinstance(found, Symbol)
    return found


def from_term(term: Term) -> Dim:
    """The dim for a term that is already multiplied out."""
    if term.is_Integer:
        return int(term)
    if term not in _interned:
        _interned[term] = Expr(term)
    return _interned[term]


def to_term(dim: Dim) -> Term:
    return dim.term if isinstance(dim, Expr) else cas.Integer(int(dim))


def symbols_of(dims: Iterable[Dim]) -> tuple[Symbol, ...]:
    return tuple({s: None for dim in dims if isinstance(dim, Expr) for s in dim.symbols})


def is_runtime(dim: Dim) -> bool:
    return isinstance(dim, Expr) and dim.runtime


def value_of(dim: Dim, sizes: Mapping[str, int]) -> int:
    """Raises KeyError if `sizes` lacks one of the symbols."""
    return int(dim.compute(sizes)) if isinstance(dim, Expr) else dim


def _is_dim(value: object) -> bool:
    return isinstance(value, (Expr, int, Integral))  # the last is slow to ask


@cache
def _add(left: Expr, right: Dim) -> Dim:
    return from_term(left.term + to_term(right))


@cache
def _multiply(left: Expr, right: Dim) -> Dim:
    parts = itertools.product(cas.Add.make_args(left.term), cas.Add.make_args(to_term(right)))
    return from_term(cas.Add(*(a * b for a, b in parts)))


@cache
def floor_div(top: Dim, bottom: Dim) -> Dim:
    if isinstance(bottom, Expr):
        quotient = _exact_quotient(to_term(top), bottom.term)
        return from_term(FloorDiv(to_term(top), bottom.term) if quotient is None else quotient)
    if not isinstance(top, Expr):
        return top // bottom
    if bottom < 0:
        return floor_div(-top, -bottom)
    whole: list[Term] = []
    rest: list[tuple[int, Term]] = []
    for part in cas.Add.make_args(top.term):
        coefficient, factor = part.as_coeff_Mul()
        times, remainder = divmod(int(coefficient), int(bottom))
        if remainder and not factor.is_Integer:
            times, remainder = 0, int(coefficient)
        whole.append(times * factor)
        rest.append((remainder, factor))
    common = math.gcd(bottom, *(count for count, factor in rest if not factor.is_Integer))
    inner = cas.Add(*((count // common) * factor for count, factor in rest))
    offset, core = inner.as_coeff_Add()
    if inner.is_Integer:
        fraction: Dim = 0
    elif core.func is FloorDiv and core.args[1].is_Integer:  # floor(floor(x/a)/b) = floor(x/ab)
        below = int(core.args[1])
        fraction = floor_div(from_term(core.args[0] + offset * below), below * bottom // common)
    else:
        fraction = from_term(FloorDiv(inner, bottom // common))
    return from_term(cas.Add(*whole)) + fraction


def _exact_quotient(top: Term, bottom: Term) -> Term | None:
    if bottom.is_Add:
        quotient = cas.expand_mul(cas.cancel(top / bottom))
    else:
        quotient = cas.Add(*(part / bottom for part in cas.Add.make_args(top)))
    whole = all(
        part.as_coeff_Mul()[0].is_Integer and not any(p.exp < 0 for p in part.atoms(cas.Pow))
        for part in cas.Add.make_args(quotient)
    )
    return quotient if whole else None


def _if_equal(left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    return np.where(np.equal(left, right), np.asarray(then), np.asarray(otherwise))


_MEANINGS: dict[Term, Callable[..., Any]] = {
    cas.Add: lambda *parts: sum(parts),
    cas.Mul: lambda *parts: math.prod(parts),
    cas.Pow: pow,
    Min: lambda *parts: reduce(np.minimum, parts),
    Max: lambda *parts: reduce(np.maximum, parts),
    FloorDiv: operator.floordiv,
    IfEqual: _if_equal,
}


def _compile(term: Term) -> Callable[[Mapping[str, Any]], Any]:
    # Closures rather than lambdify, which would put names from a file into source code.
    if term.is_Integer:
        number = int(term)
        return lambda _: number
    if term.is_Symbol:
        name = symbol_for(term).name
        return lambda sizes: sizes[name]
    meaning, parts = _MEANINGS[term.func], [_compile(arg) for arg in term.args]
    return lambda sizes: meaning(*[part(sizes) for part in parts])
