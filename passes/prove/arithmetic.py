"""Scalar functions on terms, at either strength of proof.

Booleans and integers are exact at both. At `bits`, a float is an opaque value and each operation on
floats an uninterpreted function, with only the laws that hold bit for bit: `x * 1`, `-(-x)`,
`a + b = b + a`. At `reals`, floats add and multiply as real numbers do.
"""

import math
from collections.abc import Hashable, Sequence
from enum import StrEnum
from fractions import Fraction
from functools import reduce
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from ...graph import dtypes
from ...graph.dtypes import DType, holds_all, is_float, is_integer
from ...graph.element import Scalar
from ...graph.ops.scalars import BINARY, conversion
from ...graph.symbolic import Dim, Expr
from ...graph.traits import Trait
from .sizes import SizeTerms
from .terms import BOOL, INT, OPAQUE, REAL, Polynomial, Term

_INFINITY = 10**400  # among reals: a number beyond every float
_SWAMPING = 10**30  # a mask's fill, in which an ordinary number is lost to rounding
ORDINARY = 10**20
_AT_MOST_ONE = ("softmax", "sigmoid", "tanh", "erf", "sin", "cos")


class Strength(StrEnum):
    BITS = "bits"
    REALS = "reals"


class Typed(NamedTuple):
    term: Term
    dtype: DType


class ScalarTerms(SizeTerms):
    """With `swamps`, adding a mask's huge fill gives that fill, as it does for ordinary floats."""

    def __init__(self, strength: Strength, swamps: bool = False) -> None:
        super().__init__()
        self.strength, self._swamps = strength, swamps
        self._floats: dict[Term, Any] = {}  # the values of float constants
        self._applied: dict[Term, tuple[Hashable, Sequence[Typed]]] = {}
        self._unwrapped: dict[tuple[Term, DType], Term] = {}
        self.functions: dict[str, Hashable] = {}  # what each name stands for
        self.ranges: dict[str, tuple[Any, Any]] = {}  # of the values of a function, by its name

    def sort(self, dtype: DType) -> str:
        if dtype == dtypes.BOOL or is_integer(dtype):
            return BOOL if dtype == dtypes.BOOL else INT
        return REAL if is_float(dtype) and self.strength is Strength.REALS else OPAQUE

    def unknown(self, name: Hashable, dtype: DType, *args: Term) -> Term:
        """Any function into the dtype."""
        term = self.call((name, dtype), self.sort(dtype), *args)
        self.functions[term.data] = name
        if term.sort == INT:
            self.ranges.setdefault(term.data, _limits(dtype))
        return term

    def constant(self, value: Any, dtype: DType) -> Term:
        sort = self.sort(dtype)
        if sort in (BOOL, INT):
            return self.truth(bool(value)) if sort == BOOL else self.number(int(value))
        if sort == REAL and not math.isnan(value := float(value)):
            real = (
                Fraction(value)
                if math.isfinite(value)
                else _INFINITY * int(math.copysign(1, value))
            )
            return self.number(real, REAL)
        term = self.unknown(("constant", repr(float(value) if is_float(dtype) else value)), dtype)
        self._floats[term] = value
        return term

    def between(self, term: Term, low: Dim | float | None, high: Dim | float | None) -> list[Term]:
        """Says nothing of a term that is no number."""

        def limit(value: Dim | float) -> Term:
            if isinstance(value, Expr):
                return self.dim(value) if term.sort == INT else self.real(self.dim(value))
            return self.number(Fraction(value) if term.sort == REAL else int(value), term.sort)

        if term.sort not in (INT, REAL):
            return []
        above = [] if low is None else [self.at_most(limit(low), term)]
        return above if high is None else [*above, self.at_most(term, limit(high))]

    def whole_number(self, term: Term, dtype: DType) -> Term:
        """A size or a position, in a dtype."""
        return self._cast(Typed(term, dtypes.INT64), dtype)

    def apply(self, function: Scalar, operands: Sequence[Typed], dtype: DType) -> Term:
        name, terms = function.name, [each.term for each in operands]
        if not isinstance(name, str):
            return self.unknown(name, dtype, *terms)
        if name == "where":
            return self.choose(*terms)
        if function.mirror:
            return self.apply(BINARY[function.mirror], operands[::-1], dtype)
        if name == "cast":
            return self._cast(operands[0], dtype)
        exact = terms[0].sort == REAL and (Trait.POLYNOMIAL in function.traits or name == "div")
        found = None if exact else self._on_constants(function, operands, dtype)
        if found is None and len({term.sort for term in terms}) == 1:
            if terms[0].sort == BOOL:
                found = self._on_booleans(name, terms)
            elif terms[0].sort != OPAQUE:
                found = self._on_numbers(name, operands)
        return found or self._uninterpreted(function, operands, dtype)

    def _value(self, operand: Typed) -> Any:
        """The number that a constant stands for, or None."""
        term = operand.term
        if term.head != "number":
            return self._floats.get(term)
        if term.sort != REAL:
            return term.data
        if abs(term.data) >= _INFINITY:
            return math.inf if term.data > 0 else -math.inf
        # Among reals 0 has lost its sign, which a pole would show.
        return float(term.data) if 0 < abs(term.data) < 1e300 else None

    def _on_constants(
        self, function: Scalar, operands: Sequence[Typed], dtype: DType
    ) -> Term | None:
        """Also on a choice between constants, so that the arithmetic of masks is exact."""
        values = list(map(self._value, operands))
        if None not in values:
            if (
                function.divisor is not None
                and not is_float(dtype)
                and not values[function.divisor]
            ):
                return None
            with np.errstate(all="ignore"):
                arrays = [
                    np.array(x).astype(y.dtype) for x, y in zip(values, operands, strict=True)
                ]
                wide = [x.astype(dtypes.accumulator(x.dtype)) for x in arrays]
                return self.constant(np.asarray(function.compute(*wide)).astype(dtype)[()], dtype)
        term, own = operands[place := values.index(None)]
        if values.count(None) > 1 or term.head != "ite":
            return None
        sides = [[*operands[:place], Typed(x, own), *operands[place + 1 :]] for x in term.args[1:]]
        then, otherwise = (self._on_constants(function, each, dtype) for each in sides)
        return then and otherwise and self.choose(term.args[0], then, otherwise)

    def _on_booleans(self, name: str, terms: Sequence[Term]) -> Term | None:
        if name in ("and", "or"):
            return self.all(terms) if name == "and" else self.any(terms)
        if name in ("equal", "xor"):
            return self.equal(terms[0], terms[1] if name == "equal" else self.negation(terms[1]))
        return self.negation(terms[0]) if name == "not" else None

    def _on_numbers(self, name: str, operands: Sequence[Typed]) -> Term | None:
        (x, dtype), y = operands[0], operands[-1].term
        zero, one = self.number(0, x.sort), self.number(1, x.sort)
        ring = [self._unwrapped.get(each, each.term) for each in operands]  # wrapping once will do
        match name:
            case "equal" | "less_or_equal" if x is y and x.sort == REAL:
                return self.negation(self.unknown("is_nan", dtypes.BOOL, x))
            case "equal" | "less" | "less_or_equal":
                return {"equal": self.equal, "less": self.below}.get(name, self.at_most)(x, y)
            case "min" | "max" | "relu":
                return (self.least if name == "min" else self.greatest)(
                    x, zero if name == "relu" else y
                )
            case "sign":
                return self.choose(
                    self.below(x, zero),
                    self.sub(zero, one),
                    self.choose(self.below(zero, x), one, zero),
                )
            case "add" if self._swamps and x.sort == REAL:
                fill = self.number(-_SWAMPING, REAL)
                total = self.choose(self.at_most(x, fill), x, self.add(x, y))
                return self.choose(self.at_most(y, fill), y, total)
            case "add" | "sub" | "mul":
                return self._wrapped(
                    {"add": self.add, "sub": self.sub, "mul": self.mul}[name](*ring), dtype
                )
            case "neg":
                return self._wrapped(self.sub(zero, ring[0]), dtype)
            case "abs":
                return self._wrapped(self.greatest(x, self.sub(zero, x)), dtype)
            case "pow" if y.head == "number" and y.data in (1, 2, 3):
                return self._wrapped(reduce(self.mul, ring[:1] * int(y.data)), dtype)
            case _:
                return (
                    self._on_reals(name, x, y) if x.sort == REAL else self._on_integers(name, x, y)
                )

    def _on_reals(self, name: str, x: Term, y: Term) -> Term | None:
        if name in ("div", "reciprocal"):
            return self.mul(x, self.inverse(y)) if name == "div" else self.inverse(x)
        if name in ("floor", "ceil"):
            sign = self.number(1 if name == "floor" else -1, REAL)
            return self.mul(sign, self.real(self.make("to_int", INT, (self.mul(sign, x),))))
        return None

    def _on_integers(self, name: str, x: Term, y: Term) -> Term | None:
        if name not in ("div", "mod", "fmod"):
            return None
        quotient, zero = self.floor_div(x, y), self.number(0)
        rest = self.sub(x, self.mul(y, quotient))
        if name != "mod":  # toward zero
            short = self.all([self.below(quotient, zero), self.negation(self.equal(rest, zero))])
            quotient = self.choose(short, self.add(quotient, self.number(1)), quotient)
        return quotient if name == "div" else self.sub(x, self.mul(y, quotient))

    def inverse(self, x: Term) -> Term:
        if x.head == "number" and x.data:
            return self.number(1 / Fraction(x.data), REAL)
        return self.call("inverse", REAL, x)

    def real(self, whole: Term) -> Term:
        if whole.head == "number":
            return self.number(whole.data, REAL)
        return self.make("to_real", REAL, (whole,))

    def _uninterpreted(self, function: Scalar, operands: Sequence[Typed], dtype: DType) -> Term:
        traits = function.traits
        if Trait.COMMUTES in traits:  # a constant goes last, where a neutral one is looked for
            operands = sorted(operands, key=lambda each: (each.term in self._floats, each.term.id))
        first, last = operands[0].term, self._floats.get(operands[-1].term, math.nan)
        neutral = last == function.neutral and is_float(dtype)
        if neutral and (last or bool(np.signbit(last)) == (function.name == "add")):
            return first
        inner, given = self._applied.get(first, (None, ()))
        if inner == function.name and traits & (Trait.IDEMPOTENT | Trait.INVOLUTION):
            return first if Trait.IDEMPOTENT in traits else given[0].term
        name = function.name, *(each.dtype for each in operands if each.term.sort != REAL)
        term = self.unknown(
            "is_nan" if name == ("is_nan",) else name, dtype, *(x.term for x in operands)
        )
        self._applied[term] = function.name, operands
        if term.sort == REAL:
            high = 1 if function.name in _AT_MOST_ONE else None
            never_negative = Trait.NON_NEGATIVE in traits or function.name == "sqrt"
            self.ranges[term.data] = 0 if never_negative else high and -1, high
        return term

    def _cast(self, operand: Typed, target: DType) -> Term:
        (x, source), sort = operand, self.sort(target)
        if source == target:
            return x
        inner, given = self._applied.get(x, (None, ()))
        same_kind = is_float(source) and given and is_float(given[0].dtype)
        if inner == "cast" and same_kind and holds_all(source, given[0].dtype):
            return self._cast(given[0], target)
        zero = self.number(0, x.sort)
        if x.sort == BOOL:
            return self.choose(x, self.constant(1, target), self.constant(0, target))
        if sort == BOOL and x.sort != OPAQUE:
            return self.negation(self.equal(x, zero))
        if x.sort == sort == INT:
            return x if holds_all(target, source) else self._wrapped(x, target)
        # A cast to 16 bits or fewer is meant to round, so not even reals pass it.
        if (
            sort == REAL
            and x.sort != OPAQUE
            and (target.itemsize >= 4 or holds_all(target, source))
        ):
            return x if x.sort == REAL else self.real(x)
        if x.sort == REAL and sort == INT:
            down, up = (self.make("to_int", INT, (y,)) for y in (x, self.sub(zero, x)))
            whole = self.choose(self.below(x, zero), self.sub(self.number(0), up), down)
            fits = self.equal(whole, self._wrapped(whole, target))
            return self.choose(fits, whole, self.unknown("cast", target, x))
        converter = conversion(source, target)
        if (known := self._on_constants(converter, [operand], target)) is not None:
            return known
        term = self.unknown(("cast", source), target, x)
        self._applied[term] = "cast", [operand]
        return term

    def _wrapped(self, term: Term, dtype: DType) -> Term:
        """Sizes and positions are taken not to overflow int64, since no tensor is so large."""
        if term.sort != INT or (dtype == dtypes.INT64 and self._from_sizes(term)):
            return term
        low, high = _limits(dtype)
        offset = self.sub(term, self.number(low))
        wrapped = self.add(self.mod(offset, self.number(high - low + 1)), self.number(low))
        if wrapped.head != "number":
            wrapped = self.make("+", INT, (wrapped,))
            self._unwrapped[wrapped, dtype] = term
        return wrapped

    def _from_sizes(self, term: Term) -> bool:
        if term.head == "number":
            return term.sort != INT or abs(term.data) < 2**62
        if term.head in ("call", "fold", "to_int"):
            return term.head == "call" and term.data not in self.ranges
        small = term.head != "sum" or all(abs(factor) < 2**31 for _, factor in term.data)
        parts = term.args[1:] if term.head == "ite" else term.args
        return small and all(map(self._from_sizes, parts))

    def reduction(self, kind: str, variables: Sequence[Term], present: Term, term: Term) -> Term:
        """Among reals, whatever does not depend on the variables is taken out of a sum."""
        if term.sort != REAL or kind not in ("sum", "mean"):
            return self.fold(kind, variables, present, term)
        one = self.number(1, REAL)
        if kind == "mean":
            count = self.reduction("sum", variables, present, one)
            return self.mul(self.reduction("sum", variables, present, term), self.inverse(count))
        if not variables:
            return self.choose(present, term, self.number(0, REAL))
        parts = [self.number(0, REAL)]
        for monomial, factor in self.polynomial(term).items():
            inner: Polynomial = {tuple(x for x in monomial if not x.free.isdisjoint(variables)): 1}
            outer: Polynomial = {tuple(x for x in monomial if x.free.isdisjoint(variables)): factor}
            total = self.fold(kind, variables, present, self.of_polynomial(inner, REAL))
            parts.append(self.mul(self.of_polynomial(outer, REAL), total))
        return self.add(*parts)


def _limits(dtype: DType) -> tuple[int, int]:
    return int(ml_dtypes.iinfo(dtype).min), int(ml_dtypes.iinfo(dtype).max)
