"""Element-wise ops on the values of formulas, as exactly as their kernels compute them."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, cast

import ml_dtypes
import numpy as np

from ...graph.dtypes import BOOL, DType, accumulator, is_float, is_integer
from ...graph.element import Scalar
from ...graph.ops.scalars import BINARY, COMPARISONS, conversion
from ...graph.symbolic import (
    ALWAYS,
    Dim,
    Expr,
    Predicate,
    Shape,
    at_most,
    below,
    bounds,
    bounds_within,
    ceil_div,
    equal,
)
from ...graph.symbolic.input_elements import reads_input
from ...graph.traits import Trait
from .formula import Case, Entry, Interval, Ratio, Vague, number, swamps

_LONGEST_AXIS = 2**22
"""Positions in float32 and int32 are taken to be exact, which they are on axes up to this long."""

_MONOTONE = ("add", "sub", "mul", "neg", "min", "max", "relu", "cast", *COMPARISONS)


def evaluate(
    function: Scalar, values: Sequence[Entry], dtypes: Sequence[DType], to: DType
) -> list[Case]:
    """The cases of the result. `dtypes` are those of the operands."""
    if all(isinstance(value, int | float) for value in values):
        return _always(_on_numbers(function, values, dtypes, to))
    kind = str(function.name)
    if (found := _on_interval(function, values, dtypes, to)) is not Vague.UNKNOWN:
        return _always(found)
    match values:
        case [x]:
            return _cast(x, to) if Trait.CONVERTS in function.traits else _unary(kind, x)
        case [a, b] if kind in COMPARISONS:
            return _compare(function.mirror, b, a) if function.mirror else _compare(kind, a, b)
        case [Expr() | int() as a, Expr() | int() as b]:
            return _on_dims(kind, a, b, to)
        case [a, b]:
            return _always(_on_floats(kind, a, b, to))
        case _:
            return _always(Vague.UNKNOWN)


def stored(value: Entry, dtype: DType, shape: Shape) -> list[Case]:
    """What is left of an exact value in a tensor of this dtype."""
    if isinstance(value, Expr) and reads_input(value):
        return _stored_input(value, dtype)
    return _always(value if _representable(value, dtype, shape) else Vague.UNKNOWN)


def _stored_input(value: Expr, dtype: DType) -> list[Case]:
    """An input may hold any integer. Where that rounds or wraps, 0 and 1 still stand apart.

    So `(1 - float(mask)) * lowest` is 0 where the mask is 1, and huge for every other integer.
    """
    (low, high), (least, most) = bounds(value), _whole_numbers(dtype)
    exact = [Case(equal(value, bit), bit) for bit in (0, 1)]
    negative, large = below(value, 0), below(1, value)
    if is_float(dtype):
        wide = np.dtype(np.float64)
        ends = [
            _on_numbers(conversion(wide, dtype), [float(x)], [wide], dtype) for x in (low, high)
        ]
        return [*exact, Case(negative, _spanning(ends[0], -1)), Case(large, _spanning(2, ends[1]))]
    if least <= low and high <= most:
        return _always(value)
    period = most - least + 1
    if low <= 1 - period or period <= high:
        return [*exact, Case(negative | large, Vague.UNKNOWN)]
    others = [Interval(2, most), *[Interval(least, -1)] * (least < 0)]
    return [*exact, *(Case(negative | large, each) for each in others)]


def _spanning(a: Entry, b: Entry) -> Entry:
    if not isinstance(a, int | float) or not isinstance(b, int | float):
        return Vague.UNKNOWN
    return a if a == b else Interval(min(a, b), max(a, b))


def _on_interval(
    function: Scalar, values: Sequence[Entry], dtypes: Sequence[DType], to: DType
) -> Entry:
    """Rounding keeps the order, so a monotone function of floats is told by its two ends."""
    spans = [each for each in values if isinstance(each, Interval)]
    numbers = [each for each in values if isinstance(each, int | float)]
    if len(spans) != 1 or len(numbers) != len(values) - 1 or function.name not in _MONOTONE:
        return Vague.UNKNOWN
    (span,), converts = spans, Trait.CONVERTS in function.traits
    if function.name == "equal" or (converts and to == BOOL):
        outside = not span.low <= (0 if converts else numbers[0]) <= span.high
        return int(converts) if outside else Vague.UNKNOWN
    if is_integer(to) or (span.low <= 0 <= span.high and any(map(math.isinf, numbers))):
        return Vague.UNKNOWN
    ends = ([end if x is span else x for x in values] for end in (span.low, span.high))
    return _spanning(*(_on_numbers(function, each, dtypes, to) for each in ends))


def _representable(value: Entry, dtype: DType, shape: Shape) -> bool:
    """Whether the dtype holds the value at each position without wrapping or rounding."""
    whole = value.top if isinstance(value, Ratio) else value
    if not isinstance(whole, Expr):
        return True
    (low, high), (least, most) = bounds_within(whole, shape, _LONGEST_AXIS), _whole_numbers(dtype)
    return least <= low and high <= most


@cache
def _whole_numbers(dtype: DType) -> tuple[int, int]:
    if is_integer(dtype):
        return int(ml_dtypes.iinfo(dtype).min), int(ml_dtypes.iinfo(dtype).max)
    limits = cast("Any", ml_dtypes.finfo(dtype))
    most = 2 ** (int(limits.nmant) + 1)
    return -most, most


def _always(value: Entry) -> list[Case]:
    return [Case(ALWAYS, value)]


def _truth(holds: Predicate) -> list[Case]:
    return [Case(holds, 1), Case(~holds, 0)]


def _on_numbers(
    function: Scalar, values: Sequence[Entry], dtypes: Sequence[DType], to: DType
) -> Entry:
    # Values do not tell 0.0 from -0.0, and powers round differently from one runtime to the next.
    if function == BINARY["pow"] or (
        function.divisor is not None and values[function.divisor] == 0
    ):
        return Vague.UNKNOWN
    with np.errstate(all="ignore"):
        operands = (np.array(x).astype(dtype) for x, dtype in zip(values, dtypes, strict=True))
        result = function.compute(*(x.astype(accumulator(x.dtype)) for x in operands))
        return number(np.asarray(result).astype(to).item())


def _cast(x: Entry, to: DType) -> list[Case]:
    if isinstance(x, Expr):
        return _truth(~equal(x, 0)) if to == BOOL else _always(x)
    if isinstance(x, Ratio) and is_integer(to):
        return _toward_zero(x.top, x.bottom)
    return _always(Vague.UNKNOWN)


def _toward_zero(top: Dim, bottom: int) -> list[Case]:
    return [Case(at_most(0, top), top // bottom), Case(below(top, 0), ceil_div(top, bottom))]


def _unary(kind: str, x: Entry) -> list[Case]:
    match kind, x:
        case "floor" | "ceil" | "round", Expr():
            return _always(x)
        case "floor", Ratio(top, bottom):
            return _always(top // bottom)
        case "ceil", Ratio(top, bottom):
            return _always(ceil_div(top, bottom))
        case "neg", Expr() as dim:
            return _always(-dim)
        case "abs" | "relu", Expr() as dim:
            return [
                Case(at_most(0, dim), dim),
                Case(below(dim, 0), -dim if kind == "abs" else 0),
            ]
        case _:
            return _always(Vague.UNKNOWN)


def _compare(kind: str, a: Entry, b: Entry) -> list[Case]:
    if not isinstance(a, Expr | int) or not isinstance(b, Expr | int):
        return _compare_with_fraction(kind, a, b)
    return _truth({"equal": equal, "less": below, "less_or_equal": at_most}[kind](a, b))


def _compare_with_fraction(kind: str, a: Entry, b: Entry) -> list[Case]:
    """i < 2.5 is i <= 2."""
    if kind != "equal" and isinstance(a, Expr) and isinstance(b, float) and abs(b) < 2**53:
        return _truth(at_most(a, int(b // 1)))
    if kind != "equal" and isinstance(b, Expr) and isinstance(a, float) and abs(a) < 2**53:
        return _truth(below(int(a // 1), b))
    return _always(Vague.UNKNOWN)


def _on_dims(kind: str, a: Dim, b: Dim, dtype: DType) -> list[Case]:
    match kind:
        case "add":
            return _always(a + b)
        case "sub":
            return _always(a - b)
        case "mul":
            return _always(a * b)
        case "min" | "max":
            small, large = (a, b) if kind == "min" else (b, a)
            return [Case(at_most(a, b), small), Case(below(b, a), large)]
        case "div" if isinstance(b, int) and b > 0:
            return _always(Ratio(a, b)) if is_float(dtype) else _toward_zero(a, b)
        case "mod" if isinstance(b, int) and b > 0:
            return _always(a % b)
        case "fmod" if isinstance(b, int) and b > 0:
            return [Case(at_most(0, a), a % b), Case(below(a, 0), -(-a % b))]
        case _:
            return _always(Vague.UNKNOWN)


def _on_floats(kind: str, a: Entry, b: Entry, dtype: DType) -> Entry:
    """One operand is vague, or is no whole number."""
    for one, other in ((a, b), (b, a)):
        if kind == "add" and swamps(one) and not (swamps(other) and one is Vague.SWAMPED):
            return Vague.UNKNOWN if swamps(other) else Vague.SWAMPED
        if kind == "mul" and one == 0 and is_integer(dtype):
            return 0
        if kind == "mul" and isinstance(one, Expr) and isinstance(other, float):
            top, bottom = other.as_integer_ratio() if 0 < other < 1 else (0, 0)
            return Ratio(one, bottom) if top == 1 and bottom <= 1024 else Vague.UNKNOWN
    return Vague.UNKNOWN
