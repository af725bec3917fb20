"""The geometry that convolutions and pools share. Their axes are batch, channels, then space."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..dtypes import Array
from ..errors import FactError
from ..facts import Fact
from ..op import Op, show_setting
from ..symbolic import Dim, Shape, provably_lt
from .spans import padded


class Window(NamedTuple):
    """On one axis, output `i` reads `i * stride - before + k * dilation` for each `k < size`."""

    size: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def extent(self) -> int:
        return (self.size - 1) * self.dilation + 1

    @property
    def pointwise(self) -> bool:
        return (self.size, self.stride, self.before, self.after) == (1, 1, 0, 0)

    def positions(self, length: Dim) -> Dim:
        """How often it fits along an axis of this length."""
        return (length + self.before + self.after - self.extent) // self.stride + 1


class Windowed(Op):
    """`windows[k]` slides along axis `k + 2`."""

    windows: tuple[Window, ...]

    def spatial(self, x: Fact) -> Shape:
        if x.rank != len(self.windows) + 2:
            raise FactError(f"{x} does not have {len(self.windows)} spatial axes")
        return x.shape[2:]

    def slid(self, x: Fact) -> Shape:
        """The lengths of the output's spatial axes."""
        lengths = tuple(map(Window.positions, self.windows, self.spatial(x)))
        if any(provably_lt(length, 1) for length in lengths):
            raise FactError(f"the window is larger than {x}")
        return lengths

    def slide(self, x: Array, fill: Any) -> tuple[Array, tuple[int, ...]]:
        """The padded input, and the lengths of the output's spatial axes."""
        lengths: Any = self.slid(Fact(x.dtype, x.shape))
        widths = [(0, 0), (0, 0), *((window.before, window.after) for window in self.windows)]
        return padded(x, widths, fill), lengths

    def pointwise_labels(self) -> tuple[int | None, ...]:
        return tuple(k if window.pointwise else None for k, window in enumerate(self.windows))

    def describe(self) -> str:
        sizes, strides, dilations, before, after = zip(*self.windows, strict=True)
        words = ["×".join(map(str, sizes))]
        for name, values, usual in (
            ("strides", strides, 1),
            ("dilations", dilations, 1),
            ("pads", before + after, 0),
        ):
            if any(value != usual for value in values):
                words.append(f"{name} {show_setting(values)}")
        return " ".join(words)


def taps(windows: Sequence[Window], lengths: Sequence[int]) -> Iterator[tuple[Any, ...]]:
    """For each element of the window, the index of what it meets at all of its positions."""
    per_axis = (
        [
            slice(start, start + length * window.stride - window.stride + 1, window.stride)
            for start in range(0, window.extent, window.dilation)
        ]
        for window, length in zip(windows, lengths, strict=True)
    )
    return ((..., *index) for index in itertools.product(*per_axis))
