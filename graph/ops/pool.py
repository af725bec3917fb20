"""The greatest or the mean value in each window."""

import math
from collections.abc import Sequence

import numpy as np

from ..axes import AxesMapping
from ..dtypes import Array, accumulator
from ..facts import Fact
from ..op import Context
from .reduce import extremes
from .windows import Window, Windowed, taps


class Pool(Windowed):
    """`max` or `mean`. Pads are left out, unless `count_pads` makes them zeros in a mean."""

    kind: str
    count_pads: bool = False

    def infer(self, inputs: Sequence[Fact]) -> list[Fact]:
        (x,) = inputs
        return [x.reshaped((*x.shape[:2], *self.slid(x)))]

    def run(self, inputs: Sequence[Array], context: Context) -> list[Array]:
        dtype = inputs[0].dtype
        x = inputs[0].astype(accumulator(dtype), copy=False)
        if self.kind == "max":
            return [self._fold(np.maximum, x, extremes(x.dtype)[0]).astype(dtype, copy=False)]
        if self.count_pads:
            counts = math.prod(window.size for window in self.windows)
        else:
            counts = self._fold(np.add, np.ones((1, 1, *x.shape[2:]), x.dtype), 0)
        return [(self._fold(np.add, x, 0) / counts).astype(dtype, copy=False)]

    def _fold(self, combine: np.ufunc, x: Array, neutral: float) -> Array:
        """One axis at a time, so the work grows with the window's sides, not with its area."""
        x, lengths = self.slide(x, neutral)
        for axis, window in enumerate(self.windows):
            only = (window, *[Window(1)] * (len(lengths) - axis - 1))
            first, *rest = (x[tap] for tap in taps(only, (lengths[axis], *x.shape[axis + 3 :])))
            x = first.copy()
            for view in rest:
                combine(x, view, out=x)
        return x

    def axes(self, inputs: Sequence[Fact], output: Fact) -> AxesMapping:
        labels = ("batch", "channel", *self.pointwise_labels())
        return AxesMapping((labels,), labels)

    def describe(self) -> str:
        return f"{self.kind} {super().describe()}" + " counting pads" * self.count_pads
