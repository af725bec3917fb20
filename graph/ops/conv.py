"""Convolutions, as matrix products."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..axes import Piece
from ..casting import converted, in_accumulator
from ..dtypes import Array
from ..element import Apply, Choice, Element, Fold, Number, Read, bound
from ..errors import FactError
from ..facts import Fact, common_dtype
from ..op import Context, Op
from ..requirements import Requirement, ascending, equal_dims, not_negative
from ..symbolic import Dim, Symbol, coordinate, dim_max, product, provably_differ, provably_lt
from ..traits import Trait, Traits
from .scalars import BINARY
from .windows import Window, Windowed, blocks, patches, with_channels

_COLUMN_BYTES = 4 << 20
"""The windows are laid out for BLAS in pieces of about this size, to stay in the cache."""

_SCATTER_BYTES = 32 << 20
"""ConvTranspose takes larger pieces, since each costs a call for each element of the window."""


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

    def _weights_fit(self, inputs: Sequence[Fact], reads: Dim, writes: Dim) -> list[Requirement]:
        x, weights, *bias = inputs
        given = [x.shape[1], weights.shape[0] % self.groups, *self.spatial(weights)]
        needed = [reads, 0, *(window.size for window in self.windows)]
        biases = equal_dims(bias[0].shape, [writes]) if bias else []
        return [*equal_dims(given, needed), *biases]

    def _sum(self, over: Sequence[tuple[Symbol, Dim]], term: Element, biased: bool) -> Element:
        total = Fold("sum", (*over, *self.taps), term)
        return Apply(BINARY["add"], (total, Read(2, (coordinate(1),)))) if biased else total

    def _group(self, output: Fact) -> Dim:
        """The group of the output's channel."""
        return coordinate(1) // dim_max(output.shape[1] // self.groups, 1) if self.groups > 1 else 0

    def describe(self) -> str:
        return super().describe() + (f", group {self.groups}" if self.groups > 1 else "")

    def describe_at(self, inputs: Sequence[Fact], outputs: Sequence[Fact]) -> str:
        return with_channels(self.describe(), inputs, outputs)


class Conv(Convolution):
    """The weights are [output channels, input channels / groups, *window]. Pads are zeros."""

    def infer(self, inputs: Sequence[Fact]) -> list[Fact]:
        x, weights = inputs[:2]
        lengths = self.slid(x)
        self._check(inputs, weights.shape[1] * self.groups, weights.shape[0])
        return [Fact(common_dtype(inputs), (x.shape[0], weights.shape[0], *lengths))]

    def run(self, inputs: Sequence[Array], context: Context) -> list[Array]:
        x, weights, *bias = (in_accumulator(each) for each in inputs)
        lengths, batch, filters = self.lengths(x), len(x), len(weights)
        depth = math.prod(weights.shape[1:])
        weights = weights.reshape(self.groups, filters // self.groups, depth)
        result = np.empty((batch, filters, *lengths), x.dtype)
        most = _COLUMN_BYTES // max(1, self.groups * depth * x.itemsize)
        if all(window.pointwise for window in self.windows):
            most = result.size  # the input is laid out already
        for samples, *positions in blocks((batch, *lengths), most):
            view = patches(x[samples.start : samples.stop], self.windows, positions, 0)
            count = math.prod(map(len, positions))
            columns = np.ascontiguousarray(view).reshape(len(samples), self.groups, depth, count)
            target = result[_box(samples, positions)]  # a run of positions, so this stays a view
            np.matmul(weights, columns, target.reshape(len(samples), *weights.shape[:2], count))
        return [converted(_biased(result, bias), inputs[0].dtype)]

    def requires(self, inputs: Sequence[Fact], output: Fact) -> list[Requirement]:
        fit = self._weights_fit(inputs, inputs[1].shape[1] * self.groups, output.shape[1])
        return [*fit, *(each for length in output.shape[2:] for each in ascending(1, length))]

    def element(self, inputs: Sequence[Fact], output: Fact) -> Element:
        share = inputs[1].shape[1]
        x = self.window_read(inputs[0], self._group(output) * share + bound(1), Number(0))
        weight = Read(1, (coordinate(1), bound(1), *(tap for tap, _ in self.taps)))
        return self._sum([(bound(1), share)], Apply(BINARY["mul"], (x, weight)), len(inputs) > 2)

    def for_piece(self, piece: Piece, inputs: Sequence[Fact]) -> Op | None:
        """Whole groups of filters can go, with the input channels that only they read."""
        op = super().for_piece(piece, inputs)
        if piece.axis != 1 or self.groups == 1:
            return op
        share = inputs[1].shape[0] // self.groups
        groups = piece.shape[1] // share
        if not isinstance(groups, int) or piece.start % share != 0 or piece.end % share != 0:
            raise FactError(f"that splits a group of {share} filters")
        return replace(self, groups=groups)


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
        shape: Any = self.infer([Fact(each.dtype, each.shape) for each in inputs])[0].shape
        x, weights, *bias = (in_accumulator(each) for each in inputs)
        batch, channels, *lengths = x.shape
        share, filters = channels // self.groups, weights.shape[1] * self.groups
        area = math.prod(weights.shape[2:])
        weights = weights.reshape(self.groups, share, weights.shape[1] * area)
        result = np.zeros(shape, x.dtype)
        most = _SCATTER_BYTES // max(1, filters * area * x.itemsize)
        for samples, *positions in blocks((batch, *lengths), most):
            sides = [*map(len, positions)]
            part = x[_box(samples, positions)]
            columns = weights.mT @ part.reshape(len(samples), self.groups, share, math.prod(sides))
            columns = columns.reshape(len(samples), filters, *inputs[1].shape[2:], *sides)
            for tap in itertools.product(*map(_landings, self.windows, positions, shape[2:])):
                offsets, sources, targets = zip(*tap, strict=True)
                target = result[(slice(samples.start, samples.stop), ..., *targets)]
                target += columns[(..., *offsets, *sources)]
        return [converted(_biased(result, bias), inputs[0].dtype)]

    def requires(self, inputs: Sequence[Fact], output: Fact) -> list[Requirement]:
        fit = self._weights_fit(inputs, inputs[1].shape[0], output.shape[1])
        return [*fit, *not_negative(output.shape[2:])]

    def element(self, inputs: Sequence[Fact], output: Fact) -> Element:
        """It sums over all places of the input, but for those that land elsewhere."""
        (_, channels, *lengths), group = inputs[0].shape, self._group(output)
        share = channels // self.groups
        over, channel = [(bound(1), share)], group * share + bound(1)
        at: list[Dim] = [coordinate(0), channel]
        limits: list[Dim] = []
        for axis, (window, length) in enumerate(zip(self.windows, lengths, strict=True), 2):
            if window.pointwise and length == output.shape[axis]:
                at.append(coordinate(axis))
                continue
            at.append(source := bound(output.rank + axis))
            over.append((source, length))
            gap = window.position(source, bound(axis)) - coordinate(axis)
            limits += gap, -gap
        own = coordinate(1) - group * inputs[1].shape[1]
        weight = Read(1, (channel, own, *(tap for tap, _ in self.taps)))
        term = Choice(tuple(limits), Apply(BINARY["mul"], (Read(0, tuple(at)), weight)))
        return self._sum(over, term, len(inputs) > 2)

    def for_piece(self, piece: Piece, inputs: Sequence[Fact]) -> Op | None:
        return super().for_piece(piece, inputs) if piece.linked else None

    def traits(self, inputs: Sequence[Fact], outputs: Sequence[Fact]) -> Traits:
        terms = product(inputs[1].shape[2:]) * (inputs[0].shape[1] // self.groups)
        operations = inputs[0].size * product(inputs[1].shape[1:])
        return Traits(Trait.POLYNOMIAL | Trait.CONTRACTS, (), terms, operations)


def _box(samples: range, positions: Sequence[range]) -> tuple[slice, ...]:
    """The index of all channels at these samples and positions."""
    first, *rest = (slice(span.start, span.stop) for span in (samples, *positions))
    return first, slice(None), *rest


def _landings(window: Window, at: range, length: int) -> Iterator[tuple[int, slice, slice]]:
    """Each element of the window, which of the inputs `at` it takes into the output, and where."""
    for k in range(window.size):
        start = at.start * window.stride - window.before + k * window.dilation
        first = max(0, -(start // window.stride))
        end = min(len(at), -((start - length) // window.stride))
        if first < end:
            places = start + first * window.stride, start + end * window.stride
            yield k, slice(first, end), slice(*places, window.stride)


def _biased(result: Array, bias: Sequence[Array]) -> Array:
    if bias:
        result += bias[0].reshape(len(bias[0]), *(1,) * (result.ndim - 2))
    return result
