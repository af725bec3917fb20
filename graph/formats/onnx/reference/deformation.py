"""DeformConv. The standard one samples each element with a GridSample of its own, for minutes."""

from itertools import product

import numpy as np

from ....dtypes import FLOAT64, INT64, Array
from ....op import Context
from ..schema_op import SchemaOp
from .standard import definition


@definition("DeformConv")
def deform_conv(
    context: Context,
    op: SchemaOp,
    x: Array,
    w: Array,
    offset: Array,
    bias: Array | None = None,
    mask: Array | None = None,
) -> Array:
    (batch, channels, *lengths), (filters, _, *window) = x.shape, w.shape
    rank, groups, shifts = len(window), op["group"], op["offset_group"]
    strides, dilations = (np.array(op.get(x) or [1] * rank) for x in ("strides", "dilations"))
    pads = np.array(op.get("pads") or [0] * 2 * rank).reshape(2, rank)
    space = (lengths + pads.sum(0) - dilations * (np.array(window) - 1) - 1) // strides + 1
    if offset.shape[2:] != tuple(space):
        raise ValueError("the offsets do not have the shape of the result")
    taps, origins = (np.indices(tuple(each)).reshape(rank, -1).T for each in (window, space))
    places = (taps * dilations)[:, None] + origins * strides - pads[0]  # tap, position, axis
    moved = offset.reshape(batch, shifts, len(taps), rank, len(origins)).swapaxes(3, 4) + places
    values = _interpolated(x.reshape(batch, shifts, channels // shifts, *lengths), moved)
    if mask is not None:
        values *= mask.reshape(batch, shifts, 1, len(taps), len(origins))
    terms = channels // groups * len(taps)
    y = w.reshape(groups, filters // groups, terms) @ values.reshape(
        batch, groups, terms, len(origins)
    )
    y = y.reshape(batch, filters, *space)
    return (y if bias is None else y + bias.reshape(-1, *[1] * rank)).astype(x.dtype)


def _interpolated(x: Array, places: Array) -> Array:
    """From x[batch, group, channel, …], at places[batch, group, tap, position, axis]; 0 outside."""
    lengths, outer = np.array(x.shape[3:]), x.shape[:3]
    places = np.clip(places.astype(FLOAT64), -1, lengths)
    low = np.floor(np.nan_to_num(places)).astype(INT64)
    flat, total = x.reshape(*outer, lengths.prod()), np.zeros((*outer, *places.shape[2:4]))
    for corner in product((0, 1), repeat=len(lengths)):
        at = low + corner
        share = np.where(corner, places - low, 1 - (places - low)).prod(-1)[:, :, None]
        inside = np.expand_dims(((at >= 0) & (at < lengths)).all(-1), 2)
        index = np.ravel_multi_index(tuple(np.moveaxis(at, -1, 0)), tuple(lengths), "clip")
        read = np.take_along_axis(flat[:, :, :, None], np.expand_dims(index, 2), -1)
        total += np.where(inside, read, 0) * share
    return total
