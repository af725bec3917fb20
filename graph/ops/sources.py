"""Ops with no inputs."""

from collections.abc import Sequence

import numpy as np

from ..axes import Piece
from ..dtypes import INT64, Array, DType, read_only
from ..element import Element, Number, in_ranges
from ..errors import EvaluationError
from ..facts import SMALL, Fact, show_dims
from ..op import Context, Op, show_setting
from ..requirements import Requirement, not_negative
from ..symbolic import Dim, Shape, coordinate, product


class Source(Op):
    """An input of the model. One with a default may be left out, but is no constant."""

    fact: Fact
    default: Array | None = None

    def infer(self, inputs: Sequence[Fact]) -> list[Fact]:
        return [self.fact]

    def run(self, inputs: Sequence[Array], context: Context) -> list[Array]:
        if self.default is None:
            raise EvaluationError("no value was given for this input")
        return [self.default]

    @property
    def pure(self) -> bool:
        return False

    @property
    def label(self) -> str:
        return "Input"

    def describe(self) -> str:
        return "" if self.default is None else "has a default"


class Const(Op):
    value: Array

    def __post_init__(self) -> None:
        object.__setattr__(self, "value", read_only(self.value))

    def infer(self, inputs: Sequence[Fact]) -> list[Fact]:
        return [Fact.of(self.value)]

    def run(self, inputs: Sequence[Array], context: Context) -> list[Array]:
        return [self.value]

    def describe(self) -> str:
        return show_setting(self.value)


class Sizes(Op):
    """A small integer tensor whose elements follow from the sizes of the model's inputs."""

    elements: tuple[Dim, ...]
    shape: tuple[int, ...]
    dtype: DType = INT64

    def infer(self, inputs: Sequence[Fact]) -> list[Fact]:
        return [Fact.of_dims(np.array(self.elements, object).reshape(self.shape), self.dtype)]

    def run(self, inputs: Sequence[Array], context: Context) -> list[Array]:
        return [np.array(context.shape(self.elements)).astype(self.dtype).reshape(self.shape)]

    def element(self, inputs: Sequence[Fact], output: Fact) -> Element:
        place = sum(coordinate(k) * product(self.shape[k + 1 :]) for k in range(output.rank))
        return in_ranges(place, list(enumerate(map(Number, self.elements or [0]))))

    def describe(self) -> str:
        return show_dims(self.elements) if self.shape else str(self.elements[0])


class Range(Op):
    """`count` integers from `start`, `step` apart."""

    start: Dim
    count: Dim
    step: Dim = 1
    dtype: DType = INT64

    def infer(self, inputs: Sequence[Fact]) -> list[Fact]:
        if self.symbols and isinstance(self.count, int) and self.count <= SMALL:
            elements: Shape = tuple(self.start + k * self.step for k in range(self.count))
            return [Fact.of_dims(elements, self.dtype)]
        return [Fact(self.dtype, [self.count])]

    def run(self, inputs: Sequence[Array], context: Context) -> list[Array]:
        start, count, step = context.shape((self.start, self.count, self.step))
        return [(start + step * np.arange(count)).astype(self.dtype, copy=False)]

    def requires(self, inputs: Sequence[Fact], output: Fact) -> list[Requirement]:
        return not_negative([self.count])

    def element(self, inputs: Sequence[Fact], output: Fact) -> Element:
        return Number(self.start + self.step * coordinate(0))

    def for_piece(self, piece: Piece, inputs: Sequence[Fact]) -> Op:
        return Range(self.start + piece.start * self.step, piece.shape[0], self.step, self.dtype)

    def describe(self) -> str:
        span = f"{self.start}:{self.start + self.count * self.step}"
        return span if self.step == 1 else f"{span}:{self.step}"
