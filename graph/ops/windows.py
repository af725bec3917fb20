"""The geometry that convolutions and pools share. Their axes are batch, channels, then space."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..axes import Piece
from ..dtypes import Array
from ..element import Choice, Element, Read, bound
from ..errors import FactError
from ..facts import Fact
from ..op import Op, show_setting
from ..symbolic import Dim, Shape, Symbol, coordinate, provably_lt, substitute, symbols_of
from .spans import padded

_LARGEST_WINDOW = 512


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

    def position(self, stop: Dim, tap: Dim) -> Dim:
        return stop * self.stride - self.before + (tap * self.dilation if self.size > 1 else 0)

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

    def lengths(self, x: Array) -> tuple[int, ...]:
        lengths: Any = self.slid(Fact(x.dtype, x.shape))
        return lengths

    def window_read(self, x: Fact, channel: Dim, outside: Element | None) -> Element:
        """What the window's element `bound(2), bound(3), …` meets, or `outside` for a pad."""
        at: list[Dim] = [coordinate(0), channel]
        limits: list[Dim] = []
        for axis, window in enumerate(self.windows, 2):
            at.append(window.position(coordinate(axis), bound(axis)))
            limits += [at[-1]] * bool(window.before) + [x.shape[axis] - 1 - at[-1]] * bool(
                window.after
            )
        return Choice(tuple(limits), Read(0, tuple(at)), outside) if limits else Read(0, tuple(at))

    @property
    def taps(self) -> tuple[tuple[Symbol, Dim], ...]:
        """The variables that run over the window."""
        return tuple((bound(axis), window.size) for axis, window in enumerate(self.windows, 2))

    def for_piece(self, piece: Piece, inputs: Sequence[Fact]) -> Op | None:
        """It keeps the pads that its remaining windows meet."""
        length = self.infer(inputs)[0].shape[piece.axis] if piece.axis > 1 else 1
        if piece.axis > 0 and not _takes_something(piece, length):
            raise FactError("that may be empty, which it cannot compute")
        if piece.linked or piece.axis < 2:
            return self if piece.linked else None
        if piece.only_pads or not (isinstance(piece.before, int) and isinstance(piece.after, int)):
            raise FactError("how far that meets the pads varies")
        windows, axis = list(self.windows), piece.axis - 2
        windows[axis] = windows[axis]._replace(before=piece.before, after=piece.after)
        return replace(self, windows=tuple(windows))

    def describe(self) -> str:
        sizes, strides, dilations, before, after = zip(*self.windows, strict=True)
        return describe_windows(sizes, strides, dilations, before + after)


def describe_windows(
    sizes: Sequence[Dim], strides: Sequence[Dim], dilations: Sequence[Dim], pads: Sequence[Dim]
) -> str:
    """Such as `3×3, stride 2, pad [0,0,1,1]`. What is the same on all axes is said once."""
    words = ["size " * (len(sizes) == 1) + "×".join(map(str, sizes))] if sizes else []
    settings = ("stride", strides, 1), ("dilation", dilations, 1), ("pad", pads, 0)
    for name, values, usual in settings:
        if any(value != usual for value in values):
            words.append(f"{name} {show_setting(values[0] if len(set(values)) == 1 else values)}")
    return ", ".join(words)


def with_channels(description: str, inputs: Sequence[Fact], outputs: Sequence[Fact]) -> str:
    """A convolution's description, and then its channels if they are known: `3×3, 64→128`."""
    shapes = [fact.known_shape or () for fact in (*inputs[:1], *outputs[:1])]
    channels = [str(shape[1]) for shape in shapes if len(shape) > 1 and isinstance(shape[1], int)]
    return ", ".join(filter(None, [description, "→".join(channels) * (len(channels) == 2)]))


def _takes_something(piece: Piece, positive: Dim) -> bool:
    """Whether the piece is never empty, leaving out the smallest sizes, where `positive` is not."""
    taken = piece.end - piece.start
    if len(symbols := symbols_of([positive])) == 1:
        (size,) = symbols
        at = (substitute(positive, {size: size.low + k}) for k in range(_LARGEST_WINDOW))
        too_small = next((k for k, value in enumerate(at) if provably_lt(0, value)), 0)
        taken = substitute(taken, {size: size + too_small})
    return provably_lt(0, taken)


def patches(x: Array, windows: Sequence[Window], positions: Sequence[range], fill: Any) -> Array:
    """What the windows read at these positions, as a view of [..., *window, *position].

    They slide along the last axes. Only the pads that they read are made, however wide the rest.
    """
    lead = x.ndim - len(windows)
    widths = [(0, 0)] * x.ndim
    steps: list[tuple[int, int]] = []  # to the window's next element, and to its next position
    sparse: dict[int, Array] = {}
    for axis, (window, at) in enumerate(zip(windows, positions, strict=True), lead):
        start, length = at.start * window.stride - window.before, x.shape[axis]
        span = (len(at) - 1) * window.stride + window.extent
        inside = range(length)[max(start, 0) : max(start + span, 0)]
        if span - len(inside) > window.size * len(at):  # more pads than elements to read
            offsets = np.arange(window.size)[:, None] * window.dilation
            sparse[axis] = (start + offsets + np.arange(len(at)) * window.stride).ravel()
            steps.append((len(at), 1))
        else:
            x = x[(slice(None),) * axis + (slice(inside.start, inside.stop),)]
            before = min(max(-start, 0), span)
            widths[axis] = before, span - before - len(inside)
            steps.append((window.dilation, window.stride))
    for axis, places in sparse.items():
        x = _taken(x, axis, places, fill)
    x = padded(x, widths, fill)
    strides = (
        min(pair[k], length) * unit  # a longer step is never taken, and could overflow
        for k in (0, 1)
        for pair, length, unit in zip(steps, x.shape[lead:], x.strides[lead:], strict=True)
    )
    shape = (*x.shape[:lead], *(window.size for window in windows), *map(len, positions))
    return as_strided(x, shape, (*x.strides[:lead], *strides), writeable=False)


def _taken(x: Array, axis: int, places: Array, fill: Any) -> Array:
    """The elements at these places of an axis, and `fill` for the places beyond its ends."""
    result = np.full((*x.shape[:axis], len(places), *x.shape[axis + 1 :]), fill, x.dtype)
    inside = (places >= 0) & (places < x.shape[axis])
    result[(slice(None),) * axis + (inside,)] = x.take(places[inside], axis)
    return result


def blocks(lengths: Sequence[int], most: int) -> Iterator[tuple[range, ...]]:
    """Cuts a grid into boxes of at most `most` points, or of one, each a run in row-major order."""
    cuts: list[list[range]] = []
    for length in reversed(lengths):
        side = max(1, min(length, most))
        cuts.append([range(length)[first : first + side] for first in range(0, length, side)])
        most //= max(length, 1)
    return itertools.product(*reversed(cuts))
