"""The scalar functions of the core ops: what each computes, and what is true of it."""

from functools import cache
from operator import methodcaller

import numpy as np

from ..dtypes import Array, DType, is_float, is_integer
from ..element import Scalar
from ..traits import Trait

# A minimax fit of artanh(erf(x)) / x in powers of x², highest first. It is good to 3 ulp.
_ERF_FIT = (
    1.4185581e-7,
    -5.668532e-6,
    8.763763e-5,
    -6.197853e-4,
    -1.918302e-4,
    0.10276906,
    1.1283793,
)


def _erf(x: Array) -> Array:
    if x.dtype != np.float32:
        from scipy.special import erf  # slow to import, and several times slower than the fit

        return erf(x)
    square = x * x
    total = square * _ERF_FIT[0]
    for coefficient in _ERF_FIT[1:-1]:
        total += coefficient
        total *= square
    total += _ERF_FIT[-1]
    total *= x
    return np.tanh(total)


_SIGMOID_TAIL = -80  # below it a sigmoid is exp(x), and exp(-x) soon overflows a float32


def _sigmoid(x: Array) -> Array:
    y, tail = 1 / (1 + np.exp(-x)), x < _SIGMOID_TAIL
    return np.where(tail, np.exp(x), y) if tail.any() else y


def _relu(x: Array) -> Array:
    return np.maximum(x, 0)


def _softplus(x: Array) -> Array:
    return np.logaddexp(x, 0)


def _share(x: Array, total: Array) -> Array:
    return np.exp(x - total)


def _divide(a: Array, b: Array) -> Array:
    """Integers round toward zero."""
    return (a - np.fmod(a, b)) // b if is_integer(a.dtype) else a / b


def _power(a: Array, b: Array) -> Array:
    if b.size == 1 and b.ndim <= a.ndim and b.item() in (2, 3):
        return a * a if b.item() == 2 else a * a * a  # many times faster than pow
    if is_integer(a.dtype) and not (is_integer(b.dtype) and (b >= 0).all()):
        return np.power(a.astype(np.float64), b)
    return np.power(a, b.astype(a.dtype, copy=False))


_BOUNDED, _COMMUTES, _POLE, _NEAR_ONE = Trait.BOUNDED, Trait.COMMUTES, Trait.POLE, Trait.NEAR_ONE
_EVEN = Trait.EVEN_AT_ZERO
_POSITIVE = Trait.NON_NEGATIVE | _EVEN
_ROUNDS = Trait.JUMPS | Trait.IDEMPOTENT | _BOUNDED
_COMPARES = Trait.COMPARES | Trait.JUMPS | _EVEN


def _table(*scalars: Scalar) -> dict[str, Scalar]:
    return {str(each.name): each for each in scalars}


UNARY = _table(
    Scalar("abs", np.abs, _POSITIVE | _BOUNDED | Trait.IDEMPOTENT),
    Scalar("acos", np.arccos, _POLE | _EVEN),
    Scalar("acosh", np.arccosh, _POLE),
    Scalar("asin", np.arcsin, _POLE),
    Scalar("asinh", np.arcsinh, _NEAR_ONE),
    Scalar("atan", np.arctan, _BOUNDED),
    Scalar("atanh", np.arctanh, _POLE | _NEAR_ONE),
    Scalar("bitwise_not", np.invert, Trait.INVOLUTION),
    Scalar("ceil", np.ceil, _ROUNDS),
    Scalar("cos", np.cos, _BOUNDED | _NEAR_ONE | _EVEN),
    Scalar("cosh", np.cosh, _POSITIVE),
    Scalar("erf", _erf, _BOUNDED | _NEAR_ONE),
    Scalar("exp", np.exp, _POSITIVE),
    Scalar("floor", np.floor, _ROUNDS),
    Scalar("is_inf", np.isinf, Trait.FINDS_NAN | _EVEN),
    Scalar("is_nan", np.isnan, Trait.FINDS_NAN | _EVEN),
    Scalar("log", np.log, _POLE | _EVEN),
    Scalar("neg", np.negative, Trait.POLYNOMIAL | _BOUNDED | Trait.INVOLUTION),
    Scalar("not", np.logical_not, Trait.INVOLUTION),
    Scalar("reciprocal", np.reciprocal, _POLE, divisor=0),
    Scalar("relu", _relu, _BOUNDED | Trait.IDEMPOTENT),
    Scalar("round", np.rint, _ROUNDS),
    Scalar("sigmoid", _sigmoid, _POSITIVE | _BOUNDED | _NEAR_ONE),
    Scalar("sign", np.sign, _ROUNDS),
    Scalar("sin", np.sin, _BOUNDED),
    Scalar("sinh", np.sinh, _NEAR_ONE),
    Scalar("softplus", _softplus, _POSITIVE | _BOUNDED | _NEAR_ONE),
    Scalar("sqrt", np.sqrt, _POLE),
    Scalar("tan", np.tan),
    Scalar("tanh", np.tanh, _BOUNDED | _NEAR_ONE),
)
COMPARISONS = _table(
    Scalar("equal", np.equal, _COMPARES | _COMMUTES),
    Scalar("greater", np.greater, _COMPARES, mirror="less"),
    Scalar("greater_or_equal", np.greater_equal, _COMPARES, mirror="less_or_equal"),
    Scalar("less", np.less, _COMPARES),
    Scalar("less_or_equal", np.less_equal, _COMPARES),
)
BINARY = COMPARISONS | _table(
    Scalar("add", np.add, Trait.POLYNOMIAL | _COMMUTES, neutral=0),
    Scalar("and", np.logical_and, _COMMUTES, neutral=1, absorbing=0),
    Scalar("bitwise_and", np.bitwise_and, _COMMUTES),
    Scalar("bitwise_or", np.bitwise_or, _COMMUTES, neutral=0),
    Scalar("bitwise_xor", np.bitwise_xor, _COMMUTES, neutral=0),
    Scalar("div", _divide, _POLE, neutral=1, divisor=1),
    Scalar("fmod", np.fmod, Trait.JUMPS, divisor=1),
    # Among floats these two do not commute: which of 0.0 and -0.0 wins depends on their order.
    Scalar("max", np.maximum, Trait.COMPARES | Trait.PICKS | _BOUNDED),
    Scalar("min", np.minimum, Trait.COMPARES | Trait.PICKS | _BOUNDED),
    Scalar("mod", np.mod, Trait.JUMPS, divisor=1),
    Scalar("mul", np.multiply, Trait.POLYNOMIAL | _COMMUTES, neutral=1, absorbing=0),
    Scalar("or", np.logical_or, _COMMUTES, neutral=0, absorbing=1),
    Scalar("pow", _power, _POLE, neutral=1),
    Scalar("shift_left", np.left_shift, neutral=0),
    Scalar("shift_right", np.right_shift, neutral=0),
    Scalar("sub", np.subtract, Trait.POLYNOMIAL, neutral=0),
    Scalar("xor", np.logical_xor, _COMMUTES, neutral=0),
)
CHOOSE = Scalar("where", np.where, _BOUNDED)

# Their operands are an element and the logsumexp of its row.
SOFTMAX = Scalar("softmax", _share, _BOUNDED | _POSITIVE)
LOG_SOFTMAX = Scalar("log_softmax", np.subtract, _NEAR_ONE | _EVEN)


@cache
def conversion(source: DType, target: DType) -> Scalar:
    cuts = Trait.JUMPS | _EVEN if is_float(source) and not is_float(target) else Trait.NONE
    if target.kind in "OSU":  # text spells out the sign of a zero
        cuts &= ~_EVEN
    return Scalar("cast", methodcaller("astype", target), Trait.CONVERTS | cuts)
