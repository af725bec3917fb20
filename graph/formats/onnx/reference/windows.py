"""Convolutions and pools. The standard ones loop in Python, and take seconds on an image."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ....dtypes import INT64, Array, is_float
from ....op import Context
from .standard import definition

if TYPE_CHECKING:
    from ..op import OnnxOp

_BAND_BYTES = 32 << 20


class _Geometry:
    """Per spatial axis, as vectors."""

    def __init__(self, op: OnnxOp, x: Array, sizes: Sequence[int]) -> None:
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

    def windows(self, padded: Array) -> Array:
        """A view of [batch, channel, *position, *window]."""
        axes: Any = tuple(range(2, padded.ndim))
        view = sliding_window_view(padded, tuple(self.extents), axes)
        return view[(..., *(slice(None, None, step) for step in (*self.strides, *self.dilations)))]

    def elements(self, padded: Array) -> Iterator[Array]:
        view = self.windows(padded)
        return (view[(..., *offset)] for offset in np.ndindex(self.sizes))


def _pad(x: Array, pads: Array, fill: Any) -> Array:
    return np.pad(x, [(0, 0), (0, 0), *pads.T], constant_values=fill) if pads.any() else x


def _add_bias(y: Array, bias: Array | None) -> Array:
    return y if bias is None else y + np.expand_dims(bias, tuple(range(1, y.ndim - 1)))


@definition("Conv")
def conv(context: Context, op: OnnxOp, x: Array, w: Array, bias: Array | None = None) -> Array:
    geometry, groups, rank = _Geometry(op, x, w.shape[2:]), op["group"], x.ndim - 2
    view = geometry.windows(_pad(x, geometry.pads, 0))
    positions, depth = view.shape[2 : 2 + rank], math.prod(w.shape[1:])
    view = np.moveaxis(view, range(2, 2 + rank), range(-rank, 0))
    filters = w.reshape(groups, len(w) // groups, depth)
    y = np.empty((len(x), len(w), *positions), x.dtype)
    for sample, patches in enumerate(view):
        bands = min(positions[0], 1 + patches.nbytes // _BAND_BYTES)
        targets = np.array_split(y[sample], bands, 1)
        for band, target in zip(np.array_split(patches, bands, -rank), targets, strict=True):
            columns = np.ascontiguousarray(band).reshape(groups, depth, math.prod(target.shape[1:]))
            target[...] = (filters @ columns).reshape(target.shape)
    return _add_bias(y, bias)


@definition("ConvTranspose")
def conv_transpose(
    context: Context, op: OnnxOp, x: Array, w: Array, bias: Array | None = None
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
    y = np.zeros((len(x), groups * w.shape[1], *np.maximum(full, wanted)), x.dtype)
    grouped = x.reshape(len(x), groups, share, math.prod(x.shape[2:]))
    taps = np.moveaxis(w.reshape(groups, share, *w.shape[1:]), (0, 2, 1), (-3, -2, -1)).copy()
    for offset in np.ndindex(geometry.sizes):
        starts = offset * geometry.dilations
        target = y[(..., *map(slice, starts, starts + lengths * strides, strides))]
        target += (taps[offset] @ grouped).reshape(target.shape)
    return _add_bias(y[(..., *map(slice, geometry.pads[0], geometry.pads[0] + wanted))], bias)


def _places(shape: tuple[int, ...], column_major: bool) -> Array:
    """Each element's index in the whole tensor. Only the spatial axes can be column-major."""
    order = (0, 1, *range(2, len(shape))[:: -1 if column_major else 1])
    places = np.arange(math.prod(shape), dtype=INT64)
    return places.reshape([shape[axis] for axis in order]).transpose(order)


@definition("MaxPool", "AveragePool", "LpPool")
def pool(context: Context, op: OnnxOp, x: Array) -> Any:
    geometry = _Geometry(op, x, op["kernel_shape"])
    pads = geometry.pads
    rounds_up = op.get("ceil_mode") and not geometry.auto_pad.startswith("SAME")
    past = geometry.overhang() if rounds_up else 0 * pads
    lone = (geometry.extents == geometry.lengths + (pads + past).sum(0)) & (geometry.dilations == 1)
    unread = past[1] * lone  # a lone window may be far larger than the input
    geometry.extents -= unread
    geometry.sizes, past[1] = tuple(geometry.sizes - unread), past[1] - unread
    if op.op_type == "MaxPool":
        least = -np.inf if is_float(x.dtype) else np.iinfo(x.dtype).min
        padded = _pad(x, pads + past, least)
        y = reduce(np.maximum, geometry.elements(padded))
        if op.outputs == 1:
            return y
        places = _pad(_places(x.shape, op["storage_order"]), pads + past, -1)
        indices = np.full(y.shape, -1, INT64)
        for value, place in zip(geometry.elements(padded), geometry.elements(places), strict=True):
            indices = np.where((indices < 0) & ((value == y) | (value != value)), place, indices)
        return y, indices
    terms = np.abs(x) ** op["p"] if op.op_type == "LpPool" else x
    total = reduce(np.add, geometry.elements(_pad(terms, pads + past, 0)))
    if op.op_type == "LpPool":
        return total ** (1 / op["p"])
    counted = _pad(np.ones((1, 1, *x.shape[2:]), x.dtype), pads, bool(op["count_include_pad"]))
    return total / reduce(np.add, geometry.elements(_pad(counted, past, 0)))


@definition("GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool")
def global_pool(context: Context, op: OnnxOp, x: Array) -> Array:
    axes = tuple(range(2, x.ndim))
    if op.op_type == "GlobalMaxPool":
        return x.max(axes, keepdims=True, initial=-np.inf)
    if op.op_type == "GlobalLpPool":
        return (np.abs(x) ** op["p"]).sum(axes, keepdims=True) ** (1 / op["p"])
    return x.sum(axes, keepdims=True) / math.prod(x.shape[2:])


@definition("MaxRoiPool")
def max_roi_pool(context: Context, op: OnnxOp, x: Array, regions: Array) -> Array:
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
