"""Ops that cut, thin, join and extend axes."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from ..axes import AxesMapping
from ..dtypes import Array
from ..errors import EvaluationError, FactError
from ..facts import Fact, common_dtype
from ..op import Context, Op, Rearrangement
from ..symbolic import Dim, Shape, ceil_div, is_runtime, provably_differ, provably_lt


def with_dim(shape: Shape, axis: int, dim: Dim) -> Shape:
    return (*shape[:axis], dim, *shape[axis + 1 :])


def padded(x: Array, widths: Sequence[tuple[int, int]], fill: Any) -> Array:
    if not any(map(any, widths)):
        return x
    spans = list(zip(x.shape, widths, strict=True))
    result = np.full([before + n + after for n, (before, after) in spans], fill, x.dtype)
    result[tuple(slice(before, before + n) for n, (before, _) in spans)] = x
    return result


class Slice(Rearrangement):
    """`start:end` of one axis. The bounds are already clamped: 0 <= start <= end <= length."""

    axis: int
    start: Dim
    end: Dim

    def infer(self, inputs: Sequence[Fact]) -> list[Fact]:
        (x,) = inputs
        ascending = (0, self.start, self.end, x.shape[self.axis])
        if any(map(provably_lt, ascending[1:], ascending)):
            raise FactError(f"{self.start}:{self.end} is not within axis {self.axis} of {x}")
        return [x.reshaped(with_dim(x.shape, self.axis, self.end - self.start))]

    def run(self, inputs: Sequence[Array], context: Context) -> list[Array]:
        start, end = context.size(self.start), context.size(self.end)
        if not 0 <= start <= end <= inputs[0].shape[self.axis]:
            raise EvaluationError(f"{start}:{end} is not within {inputs[0].shape[self.axis]}")
        return [inputs[0][(slice(None),) * self.axis + (slice(start, end),)]]

    def axes(self, inputs: Sequence[Fact], output: Fact) -> AxesMapping:
        return AxesMapping.along(output.rank, without=[self.axis])

    def describe(self) -> str:
        return f"axis {self.axis} [{self.start}:{self.end}]"


class Stride(Rearrangement):
    """`::step` of one axis; a negative step starts from the far end."""

    axis: int
    step: int

    def infer(self, inputs: Sequence[Fact]) -> list[Fact]:
        (x,) = inputs
        length = ceil_div(x.shape[self.axis], abs(self.step))
        return [x.reshaped(with_dim(x.shape, self.axis, length))]

    def run(self, inputs: Sequence[Array], context: Context) -> list[Array]:
        return [inputs[0][(slice(None),) * self.axis + (slice(None, None, self.step),)]]

    def axes(self, inputs: Sequence[Fact], output: Fact) -> AxesMapping:
        return AxesMapping.along(output.rank, without=[self.axis])

    def describe(self) -> str:
        return f"axis {self.axis} [::{self.step}]"


class Concat(Rearrangement):
    WIDEST: ClassVar[int] = 128  # `expand` joins more inputs than this in stages

    axis: int

    def infer(self, inputs: Sequence[Fact]) -> list[Fact]:
        shape = list(inputs[0].shape)
        for fact in inputs[1:]:
            aligned = with_dim(fact.shape, self.axis, shape[self.axis])
            if fact.rank != len(shape) or any(map(provably_differ, shape, aligned)):
                raise FactError(f"{inputs[0]} and {fact} cannot be joined on axis {self.axis}")
            shape = [b if is_runtime(a) else a for a, b in zip(shape, aligned, strict=True)]
            shape[self.axis] += fact.shape[self.axis]
        return [Fact(common_dtype(inputs), shape)]

    def run(self, inputs: Sequence[Array], context: Context) -> list[Array]:
        return [np.concatenate(inputs, self.axis)]

    def axes(self, inputs: Sequence[Fact], output: Fact) -> AxesMapping:
        return AxesMapping.along(output.rank, without=[self.axis], inputs=len(inputs))

    def describe(self) -> str:
        return f"axis {self.axis}"


class Pad(Op):
    """Inputs: a tensor and a scalar to fill with. `widths` is (before, after) >= 0 per axis."""

    widths: tuple[tuple[Dim, Dim], ...]
    mode: str = "constant"  # or edge, reflect, wrap, symmetric

    def infer(self, inputs: Sequence[Fact]) -> list[Fact]:
        pairs = zip(inputs[0].shape, self.widths, strict=True)
        return [
            Fact(common_dtype(inputs), [dim + before + after for dim, (before, after) in pairs])
        ]

    def run(self, inputs: Sequence[Array], context: Context) -> list[Array]:
        x, fill = inputs
        widths: Any = [context.shape(pair) for pair in self.widths]
        if any(min(pair) < 0 for pair in widths):
            raise EvaluationError("it cannot pad by a negative amount")
        if self.mode != "constant" and x.ndim:
            mode: Any = self.mode
            return [np.pad(x, widths, mode)]
        return [padded(x, widths, fill.reshape(()))]

    def axes(self, inputs: Sequence[Fact], output: Fact) -> AxesMapping:
        labels = tuple(axis if pair == (0, 0) else None for axis, pair in enumerate(self.widths))
        return AxesMapping((labels, (None,) * inputs[1].rank), labels)
