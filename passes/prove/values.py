"""Elements of each dtype as terms: unknowns, constants, and integers that wrap.

Booleans and integers are exact at both strengths. A float is an opaque value at `bits`, and a real
number at `reals`.
"""

import math
from collections.abc import Hashable
from enum import StrEnum
from fractions import Fraction
from typing import Any, NamedTuple

import ml_dtypes

from ...graph import Undetermined, dtypes
from ...graph.dtypes import DType, is_float, is_integer
from ...graph.symbolic import LARGEST_SIZE, Dim, Expr
from .sizes import SizeTerms
from .terms import BOOL, INT, OPAQUE, REAL, Term

Span = tuple[Dim | float | None, Dim | float | None]

_INFINITY = 10**400  # among reals: a number beyond every float
_LARGEST_PRODUCT = 2**40  # of several sizes, since no tensor has more elements


class Strength(StrEnum):
    BITS = "bits"
    REALS = "reals"


class Typed(NamedTuple):
    term: Term
    dtype: DType


class _Growth(NamedTuple):
    """An integer is no larger than `factor` times a product of `degree` sizes."""

    factor: float
    degree: int = 0


class ValueTerms(SizeTerms):
    def __init__(self, strength: Strength) -> None:
        super().__init__()
        self.strength = strength
        self.ranges: dict[str, Span] = {}  # of the values of a function, by its name in terms
        self.functions: dict[str, Hashable] = {}  # what each such name stands for
        self._opaque_constants: dict[Term, Any] = {}
        self._unwrapped: dict[Typed, Term] = {}
        self._growths: dict[Term, _Growth] = {}

    def sort(self, dtype: DType) -> str:
        if dtype == dtypes.BOOL:
            return BOOL
        if is_integer(dtype):
            return INT
        return REAL if is_float(dtype) and self.strength is Strength.REALS else OPAQUE

    def unknown(self, name: Hashable, dtype: DType, *args: Term) -> Term:
        """Any function into the dtype."""
        term = self.call((name, dtype), self.sort(dtype), *args)
        self.functions[term.data] = name
        if term.sort == INT:
            self.ranges.setdefault(term.data, integer_limits(dtype))
        return term

    def constant(self, value: Any, dtype: DType) -> Term:
        sort = self.sort(dtype)
        if sort == BOOL:
            return self.truth(bool(value))
        if sort == INT:
            return self.number(int(value))
        if is_float(dtype):
            value = float(value)
        if sort == REAL and math.isfinite(value):
            return self.number(Fraction(value), REAL)
        if sort == REAL and math.isinf(value):
            return self.number(_INFINITY if value > 0 else -_INFINITY, REAL)
        term = self.unknown(("constant", repr(value)), dtype)
        self._opaque_constants[term] = value
        return term

    def value_of(self, term: Term) -> Any:
        """What a constant stands for, or None."""
        if term.head != "number":
            return self._opaque_constants.get(term)
        if term.sort != REAL:
            return term.data
        if abs(term.data) >= _INFINITY:
            return math.inf if term.data > 0 else -math.inf
        # Among reals 0 has lost its sign, which a pole would show.
        return float(term.data) if 0 < abs(term.data) < 1e300 else None

    def real(self, whole: Term) -> Term:
        if whole.head == "number":
            return self.number(whole.data, REAL)
        return self.make("to_real", REAL, (whole,))

    def inverse(self, x: Term) -> Term:
        if x.head != "number":
            return self.call("inverse", REAL, x)
        if not x.data:
            raise Undetermined("it divides by a zero, whose sign reals do not have")
        return self.number(1 / Fraction(x.data), REAL)

    def between(self, term: Term, span: Span) -> list[Term]:
        """Says nothing of a term that is no number."""

        def limit(value: Dim | float) -> Term:
            if isinstance(value, Expr):
                return self.dim(value) if term.sort == INT else self.real(self.dim(value))
            return self.number(Fraction(value) if term.sort == REAL else int(value), term.sort)

        if term.sort not in (INT, REAL):
            return []
        low, high = span
        above = [] if low is None else [self.at_most(limit(low), term)]
        return above if high is None else [*above, self.at_most(term, limit(high))]

    def wrapped(self, term: Term, dtype: DType) -> Term:
        """An integer as its dtype holds it."""
        if term.sort != INT or (dtype == dtypes.INT64 and self._fits_int64(term)):
            return term
        low, high = integer_limits(dtype)
        offset = self.sub(term, self.number(low))
        wrapped = self.add(self.mod(offset, self.number(high - low + 1)), self.number(low))
        if wrapped.head != "number":
            wrapped = self.make("+", INT, (wrapped,))
            self._unwrapped[Typed(wrapped, dtype)] = term
        return wrapped

    def unwrapped(self, value: Typed) -> Term:
        """For a sum or a product, where it is enough to wrap once, at the end."""
        return self._unwrapped.get(value, value.term)

    def _fits_int64(self, term: Term) -> bool:
        factor, degree = self._growth(term)
        return factor * (1, LARGEST_SIZE, _LARGEST_PRODUCT)[min(degree, 2)] < 2**63

    def _growth(self, term: Term) -> _Growth:
        if term not in self._growths:
            self._growths[term] = self._measured(term)
        return self._growths[term]

    def _measured(self, term: Term) -> _Growth:
        match term.head:
            case "number":
                return _Growth(abs(term.data))
            case "bound" | "call" if term.data not in self.ranges:  # a size or a position
                return _Growth(1, 1)
            case "div" | "+":
                return self._growth(term.args[0])
            case "ite":
                a, b = map(self._growth, term.args[1:])
                return _Growth(max(a.factor, b.factor), max(a.degree, b.degree))
            case "sum":
                factor, degree = 0, 0
                for monomial, times in term.data:
                    parts = list(map(self._growth, monomial))
                    factor += abs(times) * math.prod(part.factor for part in parts)
                    degree = max(degree, sum(part.degree for part in parts))
                return _Growth(factor, degree)
            case _:
                return _Growth(2**64)


def integer_limits(dtype: DType) -> tuple[int, int]:
    limits = ml_dtypes.iinfo(dtype)
    return int(limits.min), int(limits.max)
