"""Arithmetic, logic and casts."""

from __future__ import annotations

import math

from ....builder import Builder
from ....dtypes import BOOL, is_float
from ....errors import FactError
from ....lowering.activations import choose, is_inf
from ....node import Wire
from ....ops import Identity, Iff
from ..casts import saturating_cast
from ..op import Datum, Generic, Operand, Operands, Wires, operation
from .wiring import aligned, binary

_CIRCULAR = ["sin", "cos", "tan", "asin", "acos", "atan"]
_HYPERBOLIC = [f"{name}h" for name in _CIRCULAR]
_OTHERS = ["abs", "exp", "log", "neg", "not", "relu", "sigmoid", "sign", "softplus", "sqrt"]
_UNARY = {name: name for name in _CIRCULAR + _HYPERBOLIC + _OTHERS} | {
    "rcp": "reciprocal",
    "recip": "reciprocal",
    "tract_core_erf": "erf",
    "tract_core_is_nan": "is_nan",
}
_ROUNDING = {"ceil": "ceil", "floor": "floor", "tract_core_round_even": "round"}
_SAME_NAME = ["add", "and", "div", "max", "min", "mul", "or", "pow", "sub"]
_BINARY = {name: name for name in _SAME_NAME} | {
    "eq": "equal",
    "ge": "greater_or_equal",
    "gt": "greater",
    "le": "less_or_equal",
    "lt": "less",
    "tract_core_xor": "xor",
    "tract_shl": "shift_left",
    "tract_shr": "shift_right",
}


def _register_unary(name: str, kind: str) -> None:
    @operation(name)
    def _(b: Builder, x: Wire) -> Wire:
        whole = name in _ROUNDING and not is_float(x.fact.dtype)
        return b.add(Identity(), x) if whole else b.unary(kind, x)


def _register_binary(name: str, kind: str, on_logicals: str = "") -> None:
    @operation(name)
    def _(b: Builder, x: Operand, y: Operand) -> Wire:
        return binary(b, on_logicals if on_logicals and x.fact.dtype == BOOL else kind, x, y)


for _name, _kind in (_UNARY | _ROUNDING).items():
    _register_unary(_name, _kind)
for _name, _kind in _BINARY.items():
    _register_binary(_name, _kind)
for _kind in ("and", "or", "xor"):
    _register_binary(f"tract_core_bit{_kind}", f"bitwise_{_kind}", on_logicals=_kind)


@operation("tract_core_bitnot")
def bitnot(b: Builder, x: Wire) -> Wire:
    return b.unary("not" if x.fact.dtype == BOOL else "bitwise_not", x)


@operation("ne")
def ne(b: Builder, x: Operand, y: Operand) -> Wire:
    return b.unary("not", binary(b, "equal", x, y))


@operation("round")
def round_(b: Builder, x: Wire) -> Wire:
    """Halves go away from zero. `floor(x + 0.5)` would be wrong just below a half."""
    if not is_float(x.fact.dtype):
        return b.add(Identity(), x)
    size = b.unary("abs", x)
    whole = b.unary("floor", size)
    up = b.binary("greater_or_equal", b.binary("sub", size, whole), 0.5)
    return b.binary("mul", b.unary("sign", x), choose(b, up, b.binary("add", whole, 1), whole))


@operation("sqr", "square")
def square(b: Builder, x: Wire) -> Wire:
    return b.binary("mul", x, x)


@operation("rsqr")
def rsqr(b: Builder, x: Wire) -> Wire:
    return b.unary("reciprocal", square(b, x))


@operation("rsqrt")
def rsqrt(b: Builder, x: Wire) -> Wire:
    return b.unary("reciprocal", b.unary("sqrt", x))


@operation("log2")
def log2(b: Builder, x: Wire) -> Wire:
    return b.binary("div", b.unary("log", x), math.log(2))


@operation("tract_core_pow_const")
def pow_const(b: Builder, input: Wire, exponent: float) -> Wire:
    return b.binary("pow", input, exponent)


@operation("tract_core_is_inf")
def infinite(
    b: Builder, input: Wire, detect_positive: bool = True, detect_negative: bool = True
) -> Wire:
    return is_inf(b, input, detect_positive, detect_negative)


@operation("clamp")
def clamp(builder: Builder, x: Operand, a: Operand, b: Operand) -> Wire:
    return binary(builder, "max", binary(builder, "min", x, b), a)


@operation("select")
def select(b: Builder, condition: Wire, true_value: Operand, false_value: Operand) -> Wire:
    return b.add(Iff(), *aligned(b, b.cast(condition, BOOL), true_value, false_value))


@operation("add_n")
def add_n(b: Builder, x: Operands) -> Wire:
    total = x[-1]
    for term in reversed(x[:-1]):
        total = binary(b, "add", term, total)
    return total


@operation("copy")
def copy(b: Builder, x: Wire) -> Wire:
    return b.add(Identity(), x)


def _copy_count(x: Wire, times: int) -> int:
    if times < 1:
        raise FactError("it must make at least one copy")
    return times


@operation("copy_n", results=_copy_count)
def copy_n(b: Builder, x: Wire, times: int) -> Wires:
    return [copy(b, x) for _ in range(times)]


@operation("cast")
def cast(b: Builder, input: Wire, to: Generic) -> Wire:
    return saturating_cast(b, input, to)


@operation("tract_core_cast")
def tract_cast(b: Builder, input: Wire, to: Datum) -> Wire:
    return saturating_cast(b, input, to)
