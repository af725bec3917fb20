"""Scalar functions on terms, at either strength of proof.

At `bits`, each operation on floats is an uninterpreted function, with only the laws that hold bit
for bit: `x * 1`, `-(-x)`, `a + b = b + a`. At `reals`, floats add and multiply as real numbers do.
"""

from collections.abc import Hashable, Iterator, Sequence
from functools import reduce

import numpy as np

from ...graph import Undetermined, dtypes
from ...graph.dtypes import DType, holds_all, is_float
from ...graph.element import Scalar
from ...graph.ops.scalars import BINARY, conversion
from ...graph.traits import Trait
from .terms import BOOL, INT, OPAQUE, REAL, Monomial, Term, order_of
from .values import Strength, Typed, ValueTerms

_SWAMPING = 10**30  # a mask's fill, in which an ordinary number is lost to rounding
ORDINARY = 10**20  # no ordinary number is larger
_AT_MOST_ONE = ("softmax", "sigmoid", "tanh", "erf", "sin", "cos")
_OPERAND_SORTS = {  # for the first operand of the functions that do not take every number
    **dict.fromkeys(("and", "or", "xor", "not", "where"), BOOL),
    **dict.fromkeys(("bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_not"), INT),
    **dict.fromkeys(("shift_left", "shift_right"), INT),
}


class ScalarTerms(ValueTerms):
    """With `swamps`, adding a mask's huge fill gives that fill, as it does for ordinary floats."""

    def __init__(self, strength: Strength, swamps: bool = False) -> None:
        super().__init__(strength)
        self._swamps = swamps
        self._applied: dict[Term, tuple[Hashable, Sequence[Typed]]] = {}
        self._commuting: set[str] = set()

    def apply(self, function: Scalar, operands: Sequence[Typed], dtype: DType) -> Term:
        name, terms = function.name, [each.term for each in operands]
        if not isinstance(name, str):
            return self.unknown((name, tuple(each.dtype for each in operands)), dtype, *terms)
        if _OPERAND_SORTS.get(name, terms[0].sort) != terms[0].sort:
            raise Undetermined(f"{name} does not take {operands[0].dtype}")
        if name == "where":
            return self.choose(*terms)
        if function.mirror:
            return self.apply(BINARY[function.mirror], operands[::-1], dtype)
        if name == "cast":
            return self.cast(operands[0], dtype)
        exact = terms[0].sort == REAL and (Trait.POLYNOMIAL in function.traits or name == "div")
        found = None if exact else self._on_constants(function, operands, dtype)
        if found is None and len({term.sort for term in terms}) == 1:
            if terms[0].sort == BOOL:
                found = self._on_booleans(name, terms)
            elif terms[0].sort != OPAQUE:
                found = self._on_numbers(name, operands)
        return found or self._uninterpreted(function, operands, dtype)

    def laws(self, term: Term) -> list[Term]:
        """What the solver may know of one use of an uninterpreted function, or product."""
        if term.head == "sum" and term.sort == REAL:
            return [law for monomial, _ in term.data for law in self._vanishing(monomial)]
        if term.head != "call":
            return []
        if term.data in self._commuting:
            return [self.equal(term, self.make("call", term.sort, term.args[::-1], term.data))]
        return self.between(term, self.ranges.get(term.data, (None, None)))

    def _vanishing(self, monomial: Monomial) -> Iterator[Term]:
        """A product is 0 if an integer in it is, as where a mask of integers is cast to floats."""
        zero, factors = self.number(0, REAL), tuple(x for x in monomial if x.head != "indicator")
        for factor in factors if len(factors) > 1 else ():
            if factor.head == "to_real":
                product = self.of_polynomial({factors: 1}, REAL)
                yield self.implies(self.equal(factor, zero), self.equal(product, zero))

    def _on_constants(
        self, function: Scalar, operands: Sequence[Typed], dtype: DType
    ) -> Term | None:
        """Also on a choice between constants, so that the arithmetic of masks is exact."""
        values = [self.value_of(each.term) for each in operands]
        if None not in values:
            by_zero = function.divisor is not None and not values[function.divisor]
            if by_zero and not is_float(dtype):
                return None
            with np.errstate(all="ignore"):
                arrays = (
                    np.array(value).astype(own).astype(dtypes.accumulator(own))
                    for value, (_, own) in zip(values, operands, strict=True)
                )
                result = np.asarray(function.compute(*arrays)).astype(dtype)
            return self.constant(result[()], dtype)
        place = values.index(None)
        term, own = operands[place]
        if values.count(None) > 1 or term.head != "ite":
            return None
        sides = [[*operands[:place], Typed(x, own), *operands[place + 1 :]] for x in term.args[1:]]
        then, otherwise = (self._on_constants(function, each, dtype) for each in sides)
        return then and otherwise and self.choose(term.args[0], then, otherwise)

    def _on_booleans(self, name: str, terms: Sequence[Term]) -> Term | None:
        match name:
            case "and":
                return self.all(terms)
            case "or":
                return self.any(terms)
            case "not":
                return self.negation(terms[0])
            case "equal":
                return self.equal(*terms)
            case "xor":
                return self.negation(self.equal(*terms))
            case _:
                return None

    def _on_numbers(self, name: str, operands: Sequence[Typed]) -> Term | None:
        (x, dtype), y = operands[0], operands[-1].term
        zero, one = self.number(0, x.sort), self.number(1, x.sort)
        ring = list(map(self.unwrapped, operands))
        match name:
            case "equal" | "less_or_equal" if x is y and x.sort == REAL:
                return self.negation(self._called("is_nan", operands[:1], dtypes.BOOL))
            case "equal" | "less" | "less_or_equal":
                return {"equal": self.equal, "less": self.below}.get(name, self.at_most)(x, y)
            case "min":
                return self.least(x, y)
            case "max" | "relu":
                return self.greatest(x, zero if name == "relu" else y)
            case "sign":
                unless_negative = self.choose(self.below(zero, x), one, zero)
                return self.choose(self.below(x, zero), self.sub(zero, one), unless_negative)
            case "add" if self._swamps and x.sort == REAL:
                first, second, total = self._is_fill(x), self._is_fill(y), self.add(x, y)
                return self.select(
                    first, self.select(second, total, x), self.choose(second, y, total)
                )
            case "add" | "sub" | "mul":
                combine = {"add": self.add, "sub": self.sub, "mul": self.mul}[name]
                return self.wrapped(combine(*ring), dtype)
            case "neg":
                return self.wrapped(self.sub(zero, ring[0]), dtype)
            case "abs":
                return self.wrapped(self.greatest(x, self.sub(zero, x)), dtype)
            case "pow" if y.head == "number" and y.data in (1, 2, 3):
                return self.wrapped(reduce(self.mul, ring[:1] * int(y.data)), dtype)
            case "div" | "mod" | "fmod" if x.sort == INT:
                return self._divided(name, x, y, dtype)
            case "div":
                return self.mul(x, self.inverse(y))
            case "reciprocal" if x.sort == REAL:
                return self.inverse(x)
            case "floor" if x.sort == REAL:
                return self.real(self._floor(x))
            case "ceil" if x.sort == REAL:
                return self.sub(zero, self.real(self._floor(self.sub(zero, x))))
            case _:
                return None

    def _is_fill(self, x: Term) -> Term:
        low, high = (self.number(end, REAL) for end in (-_SWAMPING, _SWAMPING))
        return self.any([self.at_most(x, low), self.at_most(high, x)])

    def _floor(self, x: Term) -> Term:
        return self.make("to_int", INT, (x,))

    def _divided(self, name: str, x: Term, y: Term, dtype: DType) -> Term:
        """`mod` has the sign of the divisor, and the other two round toward zero."""
        quotient, zero = self.floor_div(x, y), self.number(0)
        if name != "mod":
            exact = self.equal(x, self.mul(y, quotient))
            short = self.all([self.below(quotient, zero), self.negation(exact)])
            quotient = self.choose(short, self.add(quotient, self.number(1)), quotient)
        if name == "div":  # only a division by -1 can overflow
            negated = self.wrapped(self.sub(zero, x), dtype)
            result = self.choose(self.equal(y, self.number(-1)), negated, quotient)
        else:
            result = self.sub(x, self.mul(y, quotient))
        return self.choose(self.equal(y, zero), self.unknown((name, "by 0"), dtype, x), result)

    def _called(self, name: Hashable, operands: Sequence[Typed], dtype: DType) -> Term:
        """The dtypes belong to the function, since an integer term does not tell its own."""
        signature = tuple(each.dtype for each in operands if each.term.sort != REAL)
        return self.unknown((name, signature), dtype, *(each.term for each in operands))

    def _uninterpreted(self, function: Scalar, operands: Sequence[Typed], dtype: DType) -> Term:
        traits = function.traits
        if Trait.COMMUTES in traits:  # a constant goes last, where a neutral one is looked for
            operands = sorted(
                operands, key=lambda x: (self.value_of(x.term) is not None, order_of(x.term))
            )
        first = operands[0].term
        if is_float(dtype) and self._is_neutral(function, operands[-1].term):
            return first
        inner, given = self._applied.get(first, (None, ()))
        if inner == function.name and traits & (Trait.IDEMPOTENT | Trait.INVOLUTION):
            return first if Trait.IDEMPOTENT in traits else given[0].term
        term = self._called(function.name, operands, dtype)
        self._applied[term] = function.name, operands
        if Trait.COMMUTES in traits and term.sort != INT:
            self._commuting.add(term.data)
        if term.sort == REAL:
            low, high = (-1, 1) if function.name in _AT_MOST_ONE else (None, None)
            never_negative = Trait.NON_NEGATIVE in traits or function.name == "sqrt"
            self.ranges[term.data] = 0 if never_negative else low, high
        return term

    def _is_neutral(self, function: Scalar, term: Term) -> bool:
        """Of the two zeros, only -0.0 can be added to any float, and only 0.0 taken from it."""
        value = self.value_of(term)
        if value is None or value != function.neutral:
            return False
        return value != 0 or bool(np.signbit(value)) == (function.name == "add")

    def cast(self, operand: Typed, target: DType) -> Term:
        (x, source), sort = operand, self.sort(target)
        if source == target:
            return x
        if sort == OPAQUE and not is_float(target):  # text tells True from 1, and shows the width
            return self._called(("spell", source), [operand], target)
        inner, given = self._applied.get(x, (None, ()))
        if inner == "cast" and is_float(given[0].dtype) and holds_all(source, given[0].dtype):
            return self.cast(given[0], target)
        if x.sort == BOOL:
            zero, one = np.array([False, True]).astype(target)
            return self.choose(x, self.constant(one, target), self.constant(zero, target))
        if x.sort != OPAQUE and (exact := self._cast_number(operand, target)):
            return exact
        if known := self._on_constants(conversion(source, target), [operand], target):
            return known
        term = self._called(("cast", source), [operand], target)
        self._applied[term] = "cast", [operand]
        return term

    def _cast_number(self, operand: Typed, target: DType) -> Term | None:
        (x, source), sort = operand, self.sort(target)
        zero = self.number(0, x.sort)
        if sort == BOOL:
            return self.negation(self.equal(x, zero))
        if sort == x.sort == INT:
            return x if holds_all(target, source) else self.wrapped(x, target)
        if sort == INT:
            upward = self.sub(self.number(0), self._floor(self.sub(zero, x)))
            whole = self.choose(self.below(x, zero), upward, self._floor(x))
            fits = self.equal(whole, self.wrapped(whole, target))
            return self.choose(fits, whole, self.unknown("overflow", target, x))
        # A cast to 16 bits or fewer is meant to round, so not even reals pass it.
        if sort == REAL and (target.itemsize >= 4 or holds_all(target, source)):
            return x if x.sort == REAL else self.real(x)
        return None
