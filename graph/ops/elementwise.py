"""Ops that work on each position alone, broadcasting as numpy does."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..axes import AxesMapping
from ..dtypes import BOOL, Array, DType, accumulator, is_float, is_integer, short_name
from ..facts import Fact, broadcast_shapes, common_dtype
from ..op import Context, Op
from ..symbolic import Dim, bounds, dim_max, dim_min, provably_differ, provably_le, provably_lt


class Elementwise(Op):
    def axes(self, inputs: Sequence[Fact], output: Fact) -> AxesMapping:
        return AxesMapping.elementwise([fact.shape for fact in inputs], output.shape)


class Identity(Elementwise):
    def infer(self, inputs: Sequence[Fact]) -> Sequence[Fact]:
        return inputs

    def run(self, inputs: Sequence[Array], context: Context) -> Sequence[Array]:
        return inputs


class Cast(Elementwise):
    to: DType

    def infer(self, inputs: Sequence[Fact]) -> list[Fact]:
        return [Fact(self.to, inputs[0].shape)]

    def run(self, inputs: Sequence[Array], context: Context) -> list[Array]:
        wide = context.wide and is_float(self.to)
        return [inputs[0].astype(np.float64 if wide else self.to, copy=False)]

    def run_symbolic(self, inputs: Sequence[Array]) -> Array | None:
        if self.to.kind not in "iu":
            return None
        limits = np.iinfo(self.to)
        spans = map(bounds, inputs[0].flat)
        fits = all(limits.min <= low and high <= limits.max for low, high in spans)
        return inputs[0] if fits or self.to == np.int64 else None

    def describe(self) -> str:
        return short_name(self.to)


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


def _sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


UNARY: dict[str, Callable[[Array], Array]] = {
    "abs": np.abs,
    "acos": np.arccos,
    "acosh": np.arccosh,
    "asin": np.arcsin,
    "asinh": np.arcsinh,
    "atan": np.arctan,
    "atanh": np.arctanh,
    "bitwise_not": np.invert,
    "ceil": np.ceil,
    "cos": np.cos,
    "cosh": np.cosh,
    "erf": _erf,
    "exp": np.exp,
    "floor": np.floor,
    "is_nan": np.isnan,
    "log": np.log,
    "neg": np.negative,
    "not": np.logical_not,
    "reciprocal": np.reciprocal,
    "relu": lambda x: np.maximum(x, 0),
    "round": np.rint,
    "sigmoid": _sigmoid,
    "sign": np.sign,
    "sin": np.sin,
    "sinh": np.sinh,
    "softplus": lambda x: np.logaddexp(x, 0),
    "sqrt": np.sqrt,
    "tan": np.tan,
    "tanh": np.tanh,
}


def _title(kind: str) -> str:
    return kind.title().replace("_", "")


class Unary(Elementwise):
    kind: str

    def _dtype(self, operand: DType) -> DType:
        return BOOL if self.kind == "is_nan" else operand

    def infer(self, inputs: Sequence[Fact]) -> list[Fact]:
        return [Fact(self._dtype(inputs[0].dtype), inputs[0].shape)]

    def run(self, inputs: Sequence[Array], context: Context) -> list[Array]:
        (x,) = inputs
        result = UNARY[self.kind](x.astype(accumulator(x.dtype), copy=False))
        return [result.astype(self._dtype(x.dtype), copy=False)]

    def run_symbolic(self, inputs: Sequence[Array]) -> Array | None:
        return -inputs[0] if self.kind == "neg" else None

    @property
    def label(self) -> str:
        return _title(self.kind)

    def describe(self) -> str:
        return ""


def _divide(a: Array, b: Array) -> Array:
    """Integers round toward zero."""
    return (a - np.fmod(a, b)) // b if is_integer(a.dtype) else a / b


def _power(a: Array, b: Array) -> Array:
    if b.size == 1 and b.ndim <= a.ndim and b.item() in (2, 3):
        return a * a if b.item() == 2 else a * a * a  # many times faster than pow
    if is_integer(a.dtype) and not (is_integer(b.dtype) and (b >= 0).all()):
        return np.power(a.astype(np.float64), b)
    return np.power(a, b.astype(a.dtype, copy=False))


COMPARISONS: dict[str, Callable[[Array, Array], Array]] = {
    "equal": np.equal,
    "greater": np.greater,
    "greater_or_equal": np.greater_equal,
    "less": np.less,
    "less_or_equal": np.less_equal,
}
BINARY: dict[str, Callable[[Array, Array], Array]] = {
    "add": np.add,
    "and": np.logical_and,
    "bitwise_and": np.bitwise_and,
    "bitwise_or": np.bitwise_or,
    "bitwise_xor": np.bitwise_xor,
    "div": _divide,
    "fmod": np.fmod,
    "max": np.maximum,
    "min": np.minimum,
    "mod": np.mod,
    "mul": np.multiply,
    "or": np.logical_or,
    "pow": _power,
    "shift_left": np.left_shift,
    "shift_right": np.right_shift,
    "sub": np.subtract,
    "xor": np.logical_xor,
    **COMPARISONS,
}


def _decided(yes: bool, no: bool) -> bool | None:
    return True if yes else False if no else None


_ON_DIMS: dict[str, Callable[[Any, Any], Dim | None]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": lambda a, b: a // b if provably_le(0, a) and provably_le(0, b) else None,
    "mod": operator.mod,
    "min": dim_min,
    "max": dim_max,
    "equal": lambda a, b: _decided(a == b, provably_differ(a, b)),
    "less": lambda a, b: _decided(provably_lt(a, b), provably_le(b, a)),
    "less_or_equal": lambda a, b: _decided(provably_le(a, b), provably_lt(b, a)),
    "greater": lambda a, b: _decided(provably_lt(b, a), provably_le(a, b)),
    "greater_or_equal": lambda a, b: _decided(provably_le(b, a), provably_lt(a, b)),
}


class Binary(Elementwise):
    """Both operands have one dtype, except for the exponent of `pow`."""

    kind: str

    def _dtype(self, operand: DType) -> DType:
        return BOOL if self.kind in COMPARISONS else operand

    def infer(self, inputs: Sequence[Fact]) -> list[Fact]:
        a, b = inputs
        dtype = a.dtype if self.kind == "pow" else common_dtype(inputs)
        return [Fact(self._dtype(dtype), broadcast_shapes(a.shape, b.shape))]

    def run(self, inputs: Sequence[Array], context: Context) -> list[Array]:
        a, b = inputs
        return [np.asarray(BINARY[self.kind](a, b)).astype(self._dtype(a.dtype), copy=False)]

    def run_symbolic(self, inputs: Sequence[Array]) -> Array | None:
        if self.kind not in _ON_DIMS:
            return None
        pairwise: Any = np.frompyfunc(_ON_DIMS[self.kind], 2, 1)
        result = np.array(pairwise(*inputs), dtype=object)
        return None if any(dim is None for dim in result.flat) else result

    @property
    def label(self) -> str:
        return _title(self.kind)

    def describe(self) -> str:
        return ""


class Iff(Elementwise):
    """Inputs: a mask, the values where it is true, and the values where it is false."""

    def infer(self, inputs: Sequence[Fact]) -> list[Fact]:
        return [Fact(common_dtype(inputs[1:]), broadcast_shapes(*(f.shape for f in inputs)))]

    def run(self, inputs: Sequence[Array], context: Context) -> list[Array]:
        mask, then, otherwise = inputs
        return [np.where(mask, then, otherwise)]

    def run_symbolic(self, inputs: Sequence[Array]) -> Array:
        return np.where(inputs[0].astype(bool), inputs[1], inputs[2])
