"""The greatest or the mean value in each window.

A window is pooled one axis at a time. A short one is read element by element. A long one is cut
down to the input, and its length is taken apart into powers of two: a window of 11 is runs of
1, 2 and 8 elements, and all the runs of 8 come from the runs of 4 in one step. So the work grows
with the logarithm of the window, and not at all with its pads.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..casting import converted, in_accumulator
from ..dtypes import Array
from ..element import Element, Fold, Number
from ..facts import Fact
from ..op import Context
from ..requirements import Requirement, ascending
from ..symbolic import coordinate
from .reduce import extremes
from .windows import Window, Windowed, patches

_SHORT_WINDOW = 16
"""Up to here, reading each element in place is quicker than picking out runs."""


class Pool(Windowed):
    """`max` or `mean`. Pads are left out, unless `count_pads` makes them zeros in a mean."""

    kind: str
    count_pads: bool = False

    def infer(self, inputs: Sequence[Fact]) -> list[Fact]:
        (x,) = inputs
        return [x.reshaped((*x.shape[:2], *self.slid(x)))]

    def run(self, inputs: Sequence[Array], context: Context) -> list[Array]:
        dtype = inputs[0].dtype
        x = in_accumulator(inputs[0])
        if self.kind == "max":
            return [converted(self._fold(np.maximum, x, extremes(x.dtype)[0]), dtype)]
        if self.count_pads:
            counts: Any = math.prod(float(window.size) for window in self.windows)
        else:
            per_axis = map(_inside, self.windows, x.shape[2:], self.lengths(x))
            counts = math.prod(np.ix_(*(count.astype(x.dtype) for _, count in per_axis)))
        return [converted(self._fold(np.add, x, 0) / counts, dtype)]

    def _fold(self, combine: np.ufunc, x: Array, neutral: float) -> Array:
        for axis, (window, count) in enumerate(zip(self.windows, self.lengths(x), strict=True), 2):
            fold = _by_elements if window.size <= _SHORT_WINDOW else _by_runs
            x = fold(combine, x, neutral, axis, window, count)
        return x

    def requires(self, inputs: Sequence[Fact], output: Fact) -> list[Requirement]:
        return [each for length in output.shape[2:] for each in ascending(1, length)]

    def element(self, inputs: Sequence[Fact], output: Fact) -> Element:
        term = self.window_read(inputs[0], coordinate(1), Number(0) if self.count_pads else None)
        return Fold(self.kind, self.taps, term)

    def describe(self) -> str:
        return f"{self.kind} {super().describe()}" + ", counting pads" * self.count_pads


def _inside(window: Window, length: int, count: int) -> tuple[Array, Array]:
    """For each position, the first element of the input that is read, and how many are."""
    start = np.arange(count) * window.stride - window.before
    skipped = np.maximum(-(start // window.dilation), 0)
    end = np.minimum(-((start - length) // window.dilation), window.size)
    return start + skipped * window.dilation, np.maximum(end - skipped, 0)


def _by_elements(
    combine: np.ufunc, x: Array, neutral: float, axis: int, window: Window, count: int
) -> Array:
    later = x.shape[axis + 1 :]
    windows = (window, *[Window(1)] * len(later))
    view = patches(x, windows, [*map(range, (count, *later))], neutral)
    first, *rest = np.moveaxis(view.squeeze(tuple(range(axis + 1, x.ndim))), axis, 0)
    result = first.copy()
    for elements in rest:
        combine(result, elements, out=result)
    return result


def _by_runs(
    combine: np.ufunc, x: Array, neutral: float, axis: int, window: Window, count: int
) -> Array:
    runs = np.moveaxis(x, axis, 0)  # `runs[i]` pools the `size` elements that are read from `i` on
    place, left = _inside(window, len(runs), count)
    result = np.full((count, *runs.shape[1:]), neutral, x.dtype)
    for bit in range(int(left.max()).bit_length()):
        size = 1 << bit
        if bit:
            half = size // 2 * window.dilation
            runs = combine(runs[:-half], runs[half:])
        takers = np.flatnonzero(left & size)
        result[takers] = combine(result[takers], runs[place[takers]])
        place[takers] += size * window.dilation
    return np.moveaxis(result, 0, axis)
