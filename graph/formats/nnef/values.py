"""What an NNEF expression gives, and the arithmetic on it that is done while loading."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np

from ...node import Wire
from ...symbolic import Dim, Expr

NnefValue: TypeAlias = "bool | Dim | float | str | Wire | list[NnefValue] | tuple[NnefValue, ...]"

MAX_DEPTH = 150
_MAX_DIM_LENGTH = 400


class Invalid(Exception):
    """The document breaks a rule of NNEF. The reader adds the place."""


def describe(value: NnefValue) -> str:
    match value:
        case Wire():
            return "a tensor"
        case list():
            return "an array"
        case tuple():
            return "a tuple"
        case _:
            return repr(value)[:40]


def walk(value: NnefValue) -> Iterator[NnefValue]:
    """The value and everything inside it, in the order of the text."""
    stack = [(value, 0)]
    while stack:
        value, depth = stack.pop()
        yield value
        if isinstance(value, list | tuple):
            if depth == MAX_DEPTH:
                raise Invalid(f"arrays nest more than {MAX_DEPTH} deep")
            stack += [(item, depth + 1) for item in reversed(value)]


def contents(wire: Wire) -> NnefValue | None:
    """The wire's elements as nested arrays, if they are known and hold for every input."""
    known = wire.fact.contents
    if known is None or any(isinstance(dim, Expr) and dim.runtime for dim in known.flat):
        return None
    return known.tolist()


def _divide(a: Dim, b: Dim) -> Dim:
    """Numbers round toward zero. Sizes are not negative, so for them that is the floor."""
    if b == 0:
        raise Invalid("division by zero")
    if isinstance(a, int) and isinstance(b, int) and (a < 0) != (b < 0):
        return -(-a // b)
    return a // b


def _power(base: Dim, exponent: Dim) -> Dim:
    if not isinstance(exponent, int) or not 0 <= exponent <= 64:
        raise Invalid(f"an integer cannot be raised to the power {exponent}")
    result: Dim = 1
    for _ in range(exponent):
        result = _bounded(result * base)
    return result


def _bounded(dim: Dim) -> Dim:
    if abs(dim) >= 2**64 if isinstance(dim, int) else len(repr(dim)) > _MAX_DIM_LENGTH:
        raise Invalid("an integer expression grows too large")
    return dim


_Operators: TypeAlias = dict[str, Callable[[Any, Any], Any]]
_ON_DIMS: _Operators = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
    "^": _power,
}
_ON_FLOATS: _Operators = _ON_DIMS | {"/": operator.truediv, "^": operator.pow}
_COMPARISONS: _Operators = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_ON_LOGICALS: _Operators = _COMPARISONS | {"&&": operator.and_, "||": operator.or_}
_ON_STRINGS: _Operators = _COMPARISONS | {"+": operator.add}


def compute(symbol: str, left: NnefValue, right: NnefValue) -> NnefValue | None:
    """`left symbol right` for single values, or None if it is an operation on tensors."""
    kinds = {type(left), type(right)}
    if kinds == {bool} and symbol in _ON_LOGICALS:
        return _ON_LOGICALS[symbol](left, right)
    if kinds == {str} and symbol in _ON_STRINGS:
        return _ON_STRINGS[symbol](left, right)
    if kinds <= {int, float} and symbol in _COMPARISONS:
        return _COMPARISONS[symbol](left, right)
    if symbol not in _ON_DIMS or bool in kinds:
        return None
    if isinstance(left, int | Expr) and isinstance(right, int | Expr):
        return _bounded(_ON_DIMS[symbol](left, right))
    if isinstance(left, int | float) and isinstance(right, int | float):
        return float(_ON_FLOATS[symbol](np.float64(left), np.float64(right)))
    return None
