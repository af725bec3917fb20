"""Ops that cut, thin, join and extend axes."""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, ClassVar

import numpy as np

from ..axes import Piece
from ..dtypes import Array
from ..element import Choice, Element, Read, coordinates, in_ranges
from ..errors import EvaluationError, FactError, TooLarge
from ..facts import Fact, common_dtype, show_dims
from ..op import Context, Op, Rearrangement
from ..requirements import Requirement, ascending, equal_dims, not_negative
from ..symbolic import (
    Dim,
    Shape,
    ceil_div,
    clamp,
    coordinate,
    dim_max,
    dim_min,
    is_runtime,
    provably_differ,
    provably_lt,
)
from .axis import Broadcast


def with_dim(shape: Shape, axis: int, dim: Dim) -> Shape:
    return (*shape[:axis], dim, *shape[axis + 1 :])


def padded(x: Array, widths: Sequence[tuple[int, int]], fill: Any) -> Array:
    if not any(map(any, widths)):
        return x
    spans = list(zip(x.shape, widths, strict=True))
    result = np.full([before + n + after for n, (before, after) in spans], fill, x.dtype)
    result[tuple(slice(before, before + n) for n, (before, _) in spans)] = x
    return result


def _moved(slot: int, output: Fact, axis: int, position: Dim) -> Read:
    return Read(slot, with_dim(coordinates(output.rank), axis, position))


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

    def requires(self, inputs: Sequence[Fact], output: Fact) -> list[Requirement]:
        return ascending(0, self.start, self.end, inputs[0].shape[self.axis])

    def element(self, inputs: Sequence[Fact], output: Fact) -> Element:
        return _moved(0, output, self.axis, coordinate(self.axis) + self.start)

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

    def element(self, inputs: Sequence[Fact], output: Fact) -> Element:
        first = 0 if self.step > 0 else inputs[0].shape[self.axis] - 1
        return _moved(0, output, self.axis, first + self.step * coordinate(self.axis))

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

    def requires(self, inputs: Sequence[Fact], output: Fact) -> list[Requirement]:
        aligned = (with_dim(fact.shape, self.axis, output.shape[self.axis]) for fact in inputs)
        return [each for shape in aligned for each in equal_dims(shape, output.shape)]

    def element(self, inputs: Sequence[Fact], output: Fact) -> Element:
        position = coordinate(self.axis)
        starts = accumulate((fact.shape[self.axis] for fact in inputs[:-1]), initial=0)
        return in_ranges(
            position,
            [
                (start, _moved(k, output, self.axis, position - start))
                for k, start in enumerate(starts)
            ],
        )

    def for_piece(self, piece: Piece, inputs: Sequence[Fact]) -> Op | None:
        return self if piece.linked or piece.axis == self.axis else None

    def describe(self) -> str:
        return f"axis {self.axis}"


class Tile(Rearrangement):
    """Each axis as a whole, so many times over."""

    repeats: Shape

    def infer(self, inputs: Sequence[Fact]) -> list[Fact]:
        (x,) = inputs
        if len(self.repeats) != x.rank or any(provably_lt(n, 0) for n in self.repeats):
            raise FactError(f"{x} cannot be repeated {show_dims(self.repeats)} times")
        return [x.reshaped(dim * n for dim, n in zip(x.shape, self.repeats, strict=True))]

    def run(self, inputs: Sequence[Array], context: Context) -> list[Array]:
        repeats = context.shape(self.repeats)
        if inputs[0].nbytes * math.prod(repeats) > context.max_bytes:
            raise TooLarge(f"it would repeat its input {list(repeats)} times")
        return [np.tile(inputs[0], repeats)]

    def requires(self, inputs: Sequence[Fact], output: Fact) -> list[Requirement]:
        return not_negative(self.repeats)

    def element(self, inputs: Sequence[Fact], output: Fact) -> Element:
        axes = zip(coordinates(output.rank), inputs[0].shape, self.repeats, strict=True)
        return Read(0, tuple(i if n == 1 else i % dim_max(length, 1) for i, length, n in axes))


def _mirrored(position: Dim, period: Dim, last: Dim) -> Dim:
    return dim_min(position % period, last - position % period)


_PADDING: dict[str, Callable[[Dim, Dim], Dim]] = {
    "edge": lambda i, n: clamp(i, 0, n - 1),
    "wrap": lambda i, n: i % dim_max(n, 1),
    "reflect": lambda i, n: _mirrored(i, dim_max(2 * n - 2, 1), 2 * n - 2),
    "symmetric": lambda i, n: _mirrored(i, dim_max(2 * n, 1), 2 * n - 1),
}
"""Where an axis of length n is read for the position i, which may lie beyond either end."""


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

    def requires(self, inputs: Sequence[Fact], output: Fact) -> list[Requirement]:
        copied = zip(inputs[0].shape, self.widths, strict=True) if self.mode != "constant" else ()
        found = not_negative(width for pair in self.widths for width in pair)
        found += equal_dims([inputs[1].size], [1]) if self.mode == "constant" else []
        return found + [x for n, pair in copied for x in ascending(dim_min(sum(pair), 1), n)]

    def element(self, inputs: Sequence[Fact], output: Fact) -> Element:
        inside: list[Dim] = []
        outside: list[Dim] = []
        limits: list[Dim] = []
        for i, length, (before, after) in zip(
            coordinates(output.rank), inputs[0].shape, self.widths, strict=True
        ):
            inside.append(i - before)
            repeats = self.mode != "constant" and (before, after) != (0, 0)
            outside.append(_PADDING[self.mode](i - before, length) if repeats else i)
            limits += [i - before] * (before != 0) + [length - 1 - (i - before)] * (after != 0)
        pad = Read(1, (0,) * inputs[1].rank) if self.mode == "constant" else Read(0, tuple(outside))
        return Choice(tuple(limits), Read(0, tuple(inside)), pad)

    def for_piece(self, piece: Piece, inputs: Sequence[Fact]) -> Op:
        widths = list(self.widths)
        widths[piece.axis] = piece.before, piece.after
        if self.mode != "constant" and widths[piece.axis] != (0, 0):
            raise FactError(f"that reaches into its {self.mode} pads")
        return Broadcast(piece.shape) if piece.only_pads else Pad(tuple(widths), self.mode)
