"""Convolutions and pools. The standard ones loop in Python, and take seconds on an image."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ....dtypes import FLOAT64, INT64, Array, is_float
from ....op import Context
from ..schema_op import SchemaOp
from .standard import definition

_BAND_BYTES = 32 << 20
_FEW_ELEMENTS = 16
"""A window that has no more along an axis is quickest to pool one element at a time."""


class _Geometry:
    """Per spatial axis, as vectors."""

    def __init__(self, op: SchemaOp, x: Array, sizes: Sequence[int]) -> None:
        rank = x.ndim - 2
        self.auto_pad: str = op["auto_pad"]
        self.sizes = tuple(sizes)
        self.lengths: Array = np.array(x.shape[2:])
        self.strides: Array = np.array(op.get("strides") or [1] * rank)
        self.dilations: Array = np.array(op.get("dilations") or [1] * rank)
        self.extents: Array = (np.array(sizes) - 1) * self.dilations + 1
        given = op.get("pads") if self.auto_pad == "NOTSET" else None
        self.pads: Array = np.array(given or [0] * 2 * rank).reshape(2, rank)
        if self.auto_pad.startswith("SAME"):
            count = -(-self.lengths // self.strides)
            self.share_out((count - 1) * self.strides + self.extents - self.lengths)

    def share_out(self, total: Array) -> None:
        total = np.maximum(total, 0)
        before = total // 2 if self.auto_pad == "SAME_UPPER" else total - total // 2
        self.pads = np.stack([before, total - before])

    def overhang(self) -> Array:
        """The further pads with which `ceil_mode` completes the last window."""
        room = self.lengths + self.pads.sum(0) - self.extents
        last = -(-room // self.strides)
        last -= last * self.strides >= self.lengths + self.pads[0]
        return np.stack([0 * room, np.maximum(last * self.strides - room, 0)])

    def counts(self, past: Array | int = 0) -> list[int]:
        """How many windows fit along each axis, which is longer by `past`."""
        room = self.lengths + self.pads.sum(0) + past - self.extents
        if (room < 0).any():
            raise ValueError("the window is larger than the input")
        return (room // self.strides + 1).tolist()

    def slide(self, axis: int, count: int) -> _Slide:
        numbers = self.sizes, self.strides, self.dilations, self.pads[0]
        return _Slide(count, *(int(each[axis]) for each in numbers))


class _Slide(NamedTuple):
    """The windows along one axis."""

    windows: int
    size: int
    stride: int
    dilation: int
    before: int

    def starts(self) -> Array:
        return np.arange(self.windows) * self.stride - self.before

    def between(self, low: int, high: int) -> tuple[Array, Array]:
        """Each window's first and last element at a place from `low` up to `high`."""
        starts = self.starts()
        first = np.maximum(starts, low + (starts - low) % self.dilation)
        last = high - 1 - (high - 1 - starts) % self.dilation
        return first, np.minimum(starts + (self.size - 1) * self.dilation, last)


def _windows(x: Array, slides: Mapping[int, _Slide], fill: Any) -> Array:
    """A view in which these axes count positions, and a new last axis for each holds the window."""
    widths, extents = [(0, 0)] * x.ndim, dict[int, int]()
    steps, dilations = [slice(None)] * x.ndim, list[slice]()
    for axis, slide in slides.items():
        count, size, stride, dilation, before = slide
        length, end = x.shape[axis], (count - 1) * stride + (size - 1) * dilation + 1 - before
        widths[axis] = before, max(end - length, 0)
        if sum(widths[axis]) > count * size:  # most pads are never read: put the windows end to end
            places = (slide.starts()[:, None] + np.arange(size) * dilation).ravel()
            widths[axis], stride, dilation = (0, 0), size, 1
            x = np.insert(x, length, fill, axis).take(np.clip(places, -1, length), axis)
        extents[axis] = (size - 1) * dilation + 1
        steps[axis] = slice(0, count * stride, stride)
        dilations.append(slice(None, None, dilation))
    x = np.pad(x, widths, constant_values=fill) if any(map(any, widths)) else x
    axes: Any = tuple(extents)
    return sliding_window_view(x, tuple(extents.values()), axes)[(*steps, *dilations)]


def _add_bias(y: Array, bias: Array | None) -> Array:
    if bias is not None:
        y += np.expand_dims(bias, tuple(range(1, y.ndim - 1)))
    return y


@definition("Conv")
def conv(context: Context, op: SchemaOp, x: Array, w: Array, bias: Array | None = None) -> Array:
    geometry, groups, rank = _Geometry(op, x, w.shape[2:]), op["group"], x.ndim - 2
    positions, depth = geometry.counts(), math.prod(w.shape[1:])
    view = _windows(x, {k + 2: geometry.slide(k, n) for k, n in enumerate(positions)}, 0)
    view = np.moveaxis(view, range(2, 2 + rank), range(-rank, 0))
    filters = w.reshape(groups, len(w) // groups, depth)
    y = np.empty((len(x), len(w), *positions), x.dtype)
    for sample, patches in enumerate(view):
        for band, target in _bands(patches, y[sample], -rank):
            columns = np.ascontiguousarray(band).reshape(groups, depth, math.prod(target.shape[1:]))
            target[...] = (filters @ columns).reshape(target.shape)
    return _add_bias(y, bias)


def _bands(patches: Array, y: Array, axis: int) -> Iterator[tuple[Array, Array]]:
    """Both, cut alike along the axes from this negative one on, until the patches are small."""
    if axis == 0 or patches.nbytes <= _BAND_BYTES:
        yield patches, y
        return
    count = min(y.shape[axis], 1 + patches.nbytes // _BAND_BYTES)
    for band, target in zip(*(np.array_split(z, count, axis) for z in (patches, y)), strict=True):
        yield from _bands(band, target, axis + 1)


@definition("ConvTranspose")
def conv_transpose(
    context: Context, op: SchemaOp, x: Array, w: Array, bias: Array | None = None
) -> Array:
    geometry, groups = _Geometry(op, x, w.shape[2:]), op["group"]
    lengths, strides = geometry.lengths, geometry.strides
    full = (lengths - 1) * strides + geometry.extents + np.array(op.get("output_padding") or 0)
    wanted = full - geometry.pads.sum(0)
    if op.get("output_shape") or geometry.auto_pad.startswith("SAME"):
        same = np.minimum(lengths * strides, full)
        wanted = np.array(op.get("output_shape") or same)[-len(lengths) :]
        geometry.share_out(full - wanted)
    share = len(w) // groups
    y = np.zeros((len(x), groups * w.shape[1], *wanted), x.dtype)
    grouped = x.reshape(len(x), groups, share, math.prod(x.shape[2:]))
    taps = np.moveaxis(w.reshape(groups, share, *w.shape[1:]), (0, 2, 1), (-3, -2, -1)).copy()
    for offset in np.ndindex(geometry.sizes):
        starts = offset * geometry.dilations - geometry.pads[0]
        first = np.clip(-(starts // strides), 0, lengths)  # of the inputs that land inside
        end = np.clip((wanted - 1 - starts) // strides + 1, 0, lengths)
        if (first < end).all():
            terms = (taps[offset] @ grouped).reshape(*y.shape[:2], *lengths)
            places = map(slice, starts + first * strides, starts + end * strides, strides)
            target = y[(..., *places)]
            target += terms[(..., *map(slice, first, end))]
    return _add_bias(y, bias)


@definition("MaxPool", "AveragePool", "LpPool")
def pool(context: Context, op: SchemaOp, x: Array) -> Any:
    geometry = _Geometry(op, x, op["kernel_shape"])
    rounds_up = op.get("ceil_mode") and not geometry.auto_pad.startswith("SAME")
    counts = geometry.counts(geometry.overhang()[1] if rounds_up else 0)
    slides = [geometry.slide(axis, count) for axis, count in enumerate(counts)]
    if op.op_type == "MaxPool":
        y = _pooled(np.maximum, x, slides, -np.inf if is_float(x.dtype) else np.iinfo(x.dtype).min)
        return y if op.outputs == 1 else (y, _places_of_maxima(x, slides, op["storage_order"]))
    if op.op_type == "LpPool":
        return _pooled(np.add, np.abs(x) ** op["p"], slides, 0) ** (1 / op["p"])
    counted = geometry.pads * bool(op["count_include_pad"])
    sizes: list[Array] = []
    for slide, length, before, after in zip(slides, geometry.lengths, *counted, strict=True):
        first, last = slide.between(-before, length + after)
        sizes.append(np.maximum((last - first) // slide.dilation + 1, 0).astype(x.dtype))
    return _pooled(np.add, x, slides, 0) / reduce(np.multiply.outer, sizes)


def _pooled(combine: np.ufunc, x: Array, slides: Sequence[_Slide], neutral: Any) -> Array:
    for axis, slide in enumerate(slides, 2):
        if slide.size <= _FEW_ELEMENTS:
            x = reduce(combine, np.moveaxis(_windows(x, {axis: slide}, neutral), -1, 0))
        else:
            x = _pooled_by_blocks(combine, x.swapaxes(0, axis), slide, neutral).swapaxes(0, axis)
    return x


def _pooled_by_blocks(combine: np.ufunc, x: Array, slide: _Slide, neutral: Any) -> Array:
    """Pools the first axis in a time that does not depend on the window (van Herk's method).

    The axis is cut into blocks as long as a window, so that a window is the tail of one block and
    the head of the next: with blocks of 4, the window 2..5 is the tail 2..3 and the head 4..5.
    With a dilation, the axis is first folded into rows of that length, and a window is in a column.
    """
    length, rest = len(x), x.shape[1:]
    columns = max(min(slide.dilation, length), 1)
    rows = max(-(-length // columns), 1)
    size = min(slide.size, rows)
    working = FLOAT64 if combine is np.add else x.dtype  # a running sum loses digits
    folded = np.full((-(-rows // size), size, columns, *rest), neutral, working)
    folded.reshape(math.prod(folded.shape[:3]), *rest)[:length] = x
    heads = combine.accumulate(folded, 1)
    tails = combine.accumulate(folded[:, ::-1], 1)[:, ::-1]
    first, last = slide.between(0, length)
    y = np.full((slide.windows, *rest), neutral, working)
    filled: Array = first <= last
    begins: Any = np.unravel_index(first * filled, folded.shape[:3])  # block, row and column
    ends: Any = np.unravel_index(last * filled, folded.shape[:3])
    has_tail = filled & (begins[1] > 0)
    has_head = filled & ((begins[1] == 0) | (begins[0] < ends[0]))
    y[has_tail] = tails[begins][has_tail]
    y[has_head] = combine(y, heads[ends])[has_head]
    return y.astype(x.dtype, copy=False)


def _places_of_maxima(x: Array, slides: Sequence[_Slide], column_major: bool) -> Array:
    """The index in the whole tensor of each window's first maximum, or -1 if it has only pads.

    The elements are ranked, with NaN highest and equal ones by their order, and the ranks pooled.
    """
    ascending = x.size - 1 - np.argsort(x.ravel()[::-1], kind="stable")
    ranks = np.empty(x.size, INT64)
    ranks[ascending] = np.arange(x.size)
    order = (0, 1, *range(2, x.ndim)[:: -1 if column_major else 1])  # only space is column-major
    places = np.arange(x.size, dtype=INT64).reshape([x.shape[k] for k in order]).transpose(order)
    best = _pooled(np.maximum, ranks.reshape(x.shape), slides, -1)
    return np.append(places.ravel()[ascending], -1)[best]


@definition("GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool")
def global_pool(context: Context, op: SchemaOp, x: Array) -> Array:
    axes = tuple(range(2, x.ndim))
    if op.op_type == "GlobalMaxPool":
        return x.max(axes, keepdims=True, initial=-np.inf)
    if op.op_type == "GlobalLpPool":
        return (np.abs(x) ** op["p"]).sum(axes, keepdims=True) ** (1 / op["p"])
    return x.sum(axes, keepdims=True) / math.prod(x.shape[2:])


@definition("MaxRoiPool")
def max_roi_pool(context: Context, op: SchemaOp, x: Array, regions: Array) -> Array:
    """There is no standard one. Corners are inclusive, and an empty bin gives 0."""
    height, width = op["pooled_shape"]
    y = np.zeros((len(regions), x.shape[1], height, width), x.dtype)
    for pooled, region in zip(y, regions, strict=True):
        corners = region[1:] * op["spatial_scale"]
        left, top, right, bottom = map(int, corners + np.copysign(0.5, corners))
        for row, rows in enumerate(_bins(top, bottom, height)):
            for column, columns in enumerate(_bins(left, right, width)):
                if (part := x[int(region[0]), :, rows, columns]).size:
                    pooled[:, row, column] = part.max((1, 2))
    return y


def _bins(first: int, last: int, count: int) -> Iterator[slice]:
    length = max(last - first + 1, 1)
    for k in range(count):
        start, end = first + k * length // count, first - (-(k + 1) * length // count)
        yield slice(max(start, 0), max(end, 0))
