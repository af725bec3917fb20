"""Ops that work on each position alone, broadcasting as numpy does."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..casting import converted, in_accumulator
from ..dtypes import BOOL, FLOAT64, Array, DType, is_float, short_name
from ..element import Apply, Element, Scalar, broadcast_read
from ..facts import Fact, broadcast_shapes, common_dtype
from ..op import Context, Op
from ..requirements import Requirement, stretching
from ..symbolic import Dim, bounds, dim_max, dim_min, provably_differ, provably_le, provably_lt
from .scalars import BINARY, CHOOSE, COMPARISONS, UNARY, conversion


class Elementwise(Op):
    def scalar(self, inputs: Sequence[Fact]) -> Scalar | None:
        """The function at each position, or None for the identity."""
        return None

    def requires(self, inputs: Sequence[Fact], output: Fact) -> list[Requirement]:
        return [each for fact in inputs for each in stretching(fact.shape, output.shape)]

    def element(self, inputs: Sequence[Fact], output: Fact) -> Element:
        reads = tuple(broadcast_read(k, fact.shape, output.shape) for k, fact in enumerate(inputs))
        return Apply(function, reads) if (function := self.scalar(inputs)) else reads[0]


class Identity(Elementwise):
    def infer(self, inputs: Sequence[Fact]) -> Sequence[Fact]:
        return inputs

    def run(self, inputs: Sequence[Array], context: Context) -> Sequence[Array]:
        return inputs


class Cast(Elementwise):
    to: DType

    def scalar(self, inputs: Sequence[Fact]) -> Scalar:
        return conversion(inputs[0].dtype, self.to)

    def infer(self, inputs: Sequence[Fact]) -> list[Fact]:
        return [Fact(self.to, inputs[0].shape)]

    def run(self, inputs: Sequence[Array], context: Context) -> list[Array]:
        wide = context.wide and is_float(self.to)
        return [converted(inputs[0], FLOAT64 if wide else self.to)]

    def run_symbolic(self, inputs: Sequence[Array]) -> Array | None:
        if self.to.kind not in "iu":
            return None
        limits = np.iinfo(self.to)
        spans = map(bounds, inputs[0].flat)
        fits = all(limits.min <= low and high <= limits.max for low, high in spans)
        return inputs[0] if fits or self.to == np.int64 else None

    def describe(self) -> str:
        return f"to {short_name(self.to)}"


class _Function(Elementwise):
    """One of the scalar functions, which gives the op its label."""

    kind: str

    @property
    def label(self) -> str:
        return self.kind.title().replace("_", "")

    def describe(self) -> str:
        return ""


class Unary(_Function):
    def scalar(self, inputs: Sequence[Fact]) -> Scalar:
        return UNARY[self.kind]

    def _dtype(self, operand: DType) -> DType:
        return BOOL if self.kind in ("is_inf", "is_nan") else operand

    def infer(self, inputs: Sequence[Fact]) -> list[Fact]:
        return [Fact(self._dtype(inputs[0].dtype), inputs[0].shape)]

    def run(self, inputs: Sequence[Array], context: Context) -> list[Array]:
        (x,) = inputs
        result = UNARY[self.kind].compute(in_accumulator(x))
        return [converted(result, self._dtype(x.dtype))]

    def run_symbolic(self, inputs: Sequence[Array]) -> Array | None:
        return -inputs[0] if self.kind == "neg" else None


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


class Binary(_Function):
    """Both operands have one dtype, except for the exponent of `pow`."""

    def scalar(self, inputs: Sequence[Fact]) -> Scalar:
        return BINARY[self.kind]

    def _dtype(self, operand: DType) -> DType:
        return BOOL if self.kind in COMPARISONS else operand

    def infer(self, inputs: Sequence[Fact]) -> list[Fact]:
        a, b = inputs
        dtype = a.dtype if self.kind == "pow" else common_dtype(inputs)
        return [Fact(self._dtype(dtype), broadcast_shapes(a.shape, b.shape))]

    def run(self, inputs: Sequence[Array], context: Context) -> list[Array]:
        result = np.asarray(BINARY[self.kind].compute(*map(in_accumulator, inputs)))
        return [converted(result, self._dtype(inputs[0].dtype))]

    def run_symbolic(self, inputs: Sequence[Array]) -> Array | None:
        if self.kind not in _ON_DIMS:
            return None
        pairwise: Any = np.frompyfunc(_ON_DIMS[self.kind], 2, 1)
        result = np.array(pairwise(*inputs), dtype=object)
        return None if any(dim is None for dim in result.flat) else result


class Iff(Elementwise):
    """Inputs: a mask, the values where it is true, and the values where it is false."""

    def scalar(self, inputs: Sequence[Fact]) -> Scalar:
        return CHOOSE

    def infer(self, inputs: Sequence[Fact]) -> list[Fact]:
        return [Fact(common_dtype(inputs[1:]), broadcast_shapes(*(f.shape for f in inputs)))]

    def run(self, inputs: Sequence[Array], context: Context) -> list[Array]:
        mask, then, otherwise = inputs
        return [np.where(mask, then, otherwise)]

    def run_symbolic(self, inputs: Sequence[Array]) -> Array:
        return np.where(inputs[0].astype(bool), inputs[1], inputs[2])
