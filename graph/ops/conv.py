"""Convolutions, as matrix products."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..axes import AxesMapping
from ..dtypes import Array, accumulator
from ..errors import FactError
from ..facts import Fact, common_dtype
from ..op import Context
from ..symbolic import Dim, provably_differ, provably_lt
from .windows import Windowed, taps

_COLUMN_BYTES = 4 << 20
"""The windows are laid out for BLAS in pieces of about this size, to stay in the cache."""


class Convolution(Windowed):
    """Inputs: a tensor, weights, and perhaps one bias per output channel."""

    groups: int = 1

    def _check(self, inputs: Sequence[Fact], reads: Dim, writes: Dim) -> None:
        x, weights, *bias = inputs
        sizes = [window.size for window in self.windows]
        if (
            any(map(provably_differ, self.spatial(weights), sizes))
            or provably_differ(x.shape[1], reads)
            or provably_differ(weights.shape[0] % self.groups, 0)
        ):
            raise FactError(f"the weights {weights} do not fit {x} in {self.groups} groups")
        if bias and (bias[0].rank != 1 or provably_differ(bias[0].shape[0], writes)):
            raise FactError(f"the bias {bias[0]} does not fit {writes} channels")

    def _mapping(self, inputs: Sequence[Fact], weight_axis: int) -> AxesMapping:
        """With several groups, fewer filters would be split among the groups differently."""
        space = self.pointwise_labels()
        channel = "channel" if self.groups == 1 else None
        weights = tuple(channel if axis == weight_axis else None for axis in range(len(space) + 2))
        labels = (("batch", None, *space), weights, (channel,))
        return AxesMapping(labels[: len(inputs)], ("batch", channel, *space))

    def describe(self) -> str:
        return super().describe() + (f" groups {self.groups}" if self.groups > 1 else "")


class Conv(Convolution):
    """The weights are [output channels, input channels / groups, *window]. Pads are zeros."""

    def infer(self, inputs: Sequence[Fact]) -> list[Fact]:
        x, weights = inputs[:2]
        lengths = self.slid(x)
        self._check(inputs, weights.shape[1] * self.groups, weights.shape[0])
        return [Fact(common_dtype(inputs), (x.shape[0], weights.shape[0], *lengths))]

    def run(self, inputs: Sequence[Array], context: Context) -> list[Array]:
        x, weights, *bias = (each.astype(accumulator(each.dtype), copy=False) for each in inputs)
        x, lengths = self.slide(x, 0)
        (batch, channels), filters = x.shape[:2], len(weights)
        depth = math.prod(weights.shape[1:])
        weights = weights.reshape(self.groups, filters // self.groups, depth)
        result = np.empty((batch, *weights.shape[:2], math.prod(lengths)), x.dtype)
        row = math.prod(lengths[1:])
        area = math.prod(window.size for window in self.windows)
        rows = max(1, _COLUMN_BYTES // max(1, channels * area * row * x.itemsize))
        together = max(1, rows // lengths[0])  # small samples share the cost of each call
        rows = lengths[0] if area == 1 else rows
        for start in range(0, batch, together):
            samples = slice(start, start + together)
            for first in range(0, lengths[0], rows):
                count = min(rows, lengths[0] - first)
                part = x[samples, :, first * self.windows[0].stride :]
                views = [part[tap] for tap in taps(self.windows, (count, *lengths[1:]))]
                columns = np.ascontiguousarray(views[0] if area == 1 else np.stack(views, 2))
                columns = columns.reshape(len(part), self.groups, depth, count * row)
                np.matmul(
                    weights, columns, result[samples, ..., first * row : (first + count) * row]
                )
        result = result.reshape(batch, filters, *lengths)
        return [_biased(result, bias).astype(inputs[0].dtype, copy=False)]

    def axes(self, inputs: Sequence[Fact], output: Fact) -> AxesMapping:
        return self._mapping(inputs, 0)


class ConvTranspose(Convolution):
    """The weights are [input channels, output channels / groups, *window].

    Here the windows slide along the output: input `i` adds to `i * stride - before + k * dilation`.
    Each axis is then longer by its `output_padding`.
    """

    output_padding: tuple[int, ...] = ()

    def _uncropped(self, lengths: Sequence[Dim]) -> list[Any]:
        extra = self.output_padding or (0,) * len(lengths)
        return [
            (length - 1) * window.stride + window.extent + more
            for window, length, more in zip(self.windows, lengths, extra, strict=True)
        ]

    def infer(self, inputs: Sequence[Fact]) -> list[Fact]:
        x, weights = inputs[:2]
        uncropped = zip(self.windows, self._uncropped(self.spatial(x)), strict=True)
        lengths = [length - window.before - window.after for window, length in uncropped]
        if any(provably_lt(length, 0) for length in lengths):
            raise FactError(f"the pads leave nothing of {x}")
        filters = weights.shape[1] * self.groups
        self._check(inputs, weights.shape[0], filters)
        return [Fact(common_dtype(inputs), (x.shape[0], filters, *lengths))]

    def run(self, inputs: Sequence[Array], context: Context) -> list[Array]:
        self.infer([Fact(each.dtype, each.shape) for each in inputs])
        x, weights, *bias = (each.astype(accumulator(each.dtype), copy=False) for each in inputs)
        batch, channels, *lengths = x.shape
        share, filters = channels // self.groups, weights.shape[1] * self.groups
        area = math.prod(weights.shape[2:])
        weights = weights.reshape(self.groups, share, weights.shape[1] * area)
        columns = weights.mT @ x.reshape(batch, self.groups, share, math.prod(lengths))
        columns = columns.reshape(batch, filters, area, *lengths)
        uncropped = self._uncropped(lengths)
        result = np.zeros((batch, filters, *uncropped), x.dtype)
        for k, tap in enumerate(taps(self.windows, lengths) if columns.size else ()):
            result[tap] += columns[:, :, k]
        crop = (slice(w.before, n - w.after) for w, n in zip(self.windows, uncropped, strict=True))
        return [_biased(result[(..., *crop)], bias).astype(inputs[0].dtype, copy=False)]

    def pointwise_labels(self) -> tuple[int | None, ...]:
        labels = super().pointwise_labels()
        return (None,) * len(labels) if any(self.output_padding) else labels

    def axes(self, inputs: Sequence[Fact], output: Fact) -> AxesMapping:
        return self._mapping(inputs, 1)


def _biased(result: Array, bias: Sequence[Array]) -> Array:
    if bias:
        result += bias[0].reshape(len(bias[0]), *(1,) * (result.ndim - 2))
    return result
