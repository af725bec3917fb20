"""Ops that work across whole axes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..casting import converted, in_accumulator
from ..dtypes import BOOL, FLOAT64, INT64, Array, DType, is_float
from ..element import Apply, Choice, Element, Read, Scalar, bound, coordinates, fold_along
from ..facts import Fact
from ..op import Context, Op, in_words, show_setting
from ..requirements import Requirement, ascending
from ..symbolic import coordinate
from ..traits import Trait, Traits
from .scalars import LOG_SOFTMAX, SOFTMAX
from .spans import with_dim


def extremes(dtype: DType) -> tuple[Any, Any]:
    """The least and the greatest value: what `max` and `min` give for no elements."""
    if dtype == BOOL:
        return False, True
    return (-np.inf, np.inf) if is_float(dtype) else (np.iinfo(dtype).min, np.iinfo(dtype).max)


class Reduce(Op):
    """`sum`, `mean`, `prod`, `min` or `max`. The reduced axes stay, with length 1."""

    kind: str
    over: tuple[int, ...]

    def infer(self, inputs: Sequence[Fact]) -> list[Fact]:
        (x,) = inputs
        return [x.reshaped(1 if axis in self.over else dim for axis, dim in enumerate(x.shape))]

    def run(self, inputs: Sequence[Array], context: Context) -> list[Array]:
        dtype = inputs[0].dtype
        x = in_accumulator(inputs[0])
        if self.kind == "max":
            result = x.max(self.over, keepdims=True, initial=extremes(x.dtype)[0])
        elif self.kind == "min":
            result = x.min(self.over, keepdims=True, initial=extremes(x.dtype)[1])
        elif self.kind == "prod":
            result = x.prod(self.over, keepdims=True)
        elif self.kind == "sum":
            result = x.sum(self.over, keepdims=True)
        else:  # a mean of integers fits their type even where their sum does not
            result = x.sum(self.over, None if is_float(dtype) else FLOAT64, keepdims=True)
            result = result / (x.size // max(result.size, 1))
        return [converted(np.asarray(result), dtype)]

    def run_symbolic(self, inputs: Sequence[Array]) -> Array | None:
        if self.kind == "sum":
            return inputs[0].sum(self.over, keepdims=True)
        return inputs[0].prod(self.over, keepdims=True) if self.kind == "prod" else None

    def element(self, inputs: Sequence[Fact], output: Fact) -> Element:
        return fold_along(self.kind, inputs[0].shape, self.over)

    def describe(self) -> str:
        return f"{self.kind} over {show_setting(self.over)}"


class ArgExtreme(Op):
    """Where on an axis the first or `last` `max` or `min` lies. The axis stays, with length 1."""

    kind: str
    axis: int
    last: bool = False

    def infer(self, inputs: Sequence[Fact]) -> list[Fact]:
        return [Fact(INT64, with_dim(inputs[0].shape, self.axis, 1))]

    def _find(self, x: Array, axis: int = 0) -> Array:
        find = np.argmax if self.kind == "max" else np.argmin
        found = find(np.flip(x, axis) if self.last else x, axis)
        return np.asarray(x.shape[axis] - 1 - found if self.last else found, INT64)

    def run(self, inputs: Sequence[Array], context: Context) -> list[Array]:
        return [np.expand_dims(self._find(inputs[0], self.axis), self.axis)]

    def requires(self, inputs: Sequence[Fact], output: Fact) -> list[Requirement]:
        return ascending(1, inputs[0].shape[self.axis])

    def element(self, inputs: Sequence[Fact], output: Fact) -> Element:
        search = Scalar(("arg", self.kind, self.last), self._find, Trait.JUMPS)
        return Apply(search, (fold_along("tuple", inputs[0].shape, (self.axis,)),))

    @property
    def label(self) -> str:
        return f"Arg{self.kind.title()}"

    def describe(self) -> str:
        return _beside_kind(self)


class Cumulative(Op):
    """The running `sum` or `prod` along an axis. An exclusive one leaves out its own position."""

    kind: str
    axis: int
    exclusive: bool = False
    reverse: bool = False

    def infer(self, inputs: Sequence[Fact]) -> list[Fact]:
        return [Fact(inputs[0].dtype, inputs[0].shape)]

    def run(self, inputs: Sequence[Array], context: Context) -> list[Array]:
        (x,), combine = inputs, np.add if self.kind == "sum" else np.multiply
        order = slice(None, None, -1 if self.reverse else 1)
        terms = np.moveaxis(x, self.axis, -1)[..., order]
        totals = combine.accumulate(in_accumulator(terms), -1)
        if self.exclusive:
            totals = np.roll(totals, 1, -1)
            totals[..., :1] = combine.identity
        return [np.moveaxis(totals[..., order], -1, self.axis).astype(x.dtype, copy=False)]

    def element(self, inputs: Sequence[Fact], output: Fact) -> Element:
        whole = fold_along(self.kind, output.shape, (self.axis,))
        behind = (coordinate(self.axis) - bound(self.axis)) * (-1 if self.reverse else 1)
        return replace(whole, term=Choice((behind - int(self.exclusive),), whole.term))

    def traits(self, inputs: Sequence[Fact], outputs: Sequence[Fact]) -> Traits:
        """Each total is one operation more than the last."""
        return replace(super().traits(inputs, outputs), operations=outputs[0].size)

    @property
    def label(self) -> str:
        return f"Cum{self.kind.title()}"

    def describe(self) -> str:
        return _beside_kind(self)


class Softmax(Op):
    over: tuple[int, ...]
    log: bool = False

    def infer(self, inputs: Sequence[Fact]) -> list[Fact]:
        return [Fact(inputs[0].dtype, inputs[0].shape)]

    def run(self, inputs: Sequence[Array], context: Context) -> list[Array]:
        x = in_accumulator(inputs[0])
        result = np.asarray(x - x.max(self.over, keepdims=True, initial=-np.inf))
        if self.log:  # with the greatest term kept out of the sum, a near certainty is not 0
            peak = result == 0
            rest = np.where(peak, 0, np.exp(result)).sum(self.over, keepdims=True)
            result -= np.log1p(rest + (peak.sum(self.over, x.dtype, keepdims=True) - 1))
        else:
            np.exp(result, out=result)
            result /= result.sum(self.over, keepdims=True)
        return [converted(result, inputs[0].dtype)]

    def element(self, inputs: Sequence[Fact], output: Fact) -> Element:
        total = fold_along("logsumexp", output.shape, self.over)
        return Apply(
            LOG_SOFTMAX if self.log else SOFTMAX, (Read(0, coordinates(output.rank)), total)
        )

    @property
    def label(self) -> str:
        return "LogSoftmax" if self.log else "Softmax"

    def describe(self) -> str:
        return f"over {show_setting(self.over)}"


def _beside_kind(op: Op) -> str:
    """The settings of an op whose label has its kind."""
    return in_words({name: each for name, each in op.notable_settings().items() if name != "kind"})
