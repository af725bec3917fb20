"""Constants, shapes, and the operations that rearrange axes."""

from __future__ import annotations

import numpy as np

from ....builder import Builder
from ....dtypes import INT64, accumulator
from ....errors import FactError
from ....facts import show_dims
from ....lowering.spans import arange
from ....node import Wire
from ....ops import AddAxes, Broadcast, Concat, RemoveAxes, Reshape, Tile, Transpose
from ....symbolic import LARGEST_SIZE, product, provably_lt
from ..op import Dims, Extent, Extents, Generic, Ints, operation
from .wiring import axes_of, depends_on_data, onnx, sizes


def checked_shape(shape: Dims) -> Dims:
    if any(provably_lt(dim, 0) or provably_lt(LARGEST_SIZE, dim) for dim in shape):
        raise FactError(f"{show_dims(shape)} is not a shape, whose sizes go from 0 to 2^31 - 1")
    return shape


@operation("constant")
def constant(b: Builder, shape: Dims, value: Wire, dtype: Generic) -> Wire:
    """A single value fills the shape."""
    value = b.cast(value, dtype)
    if value.fact.size == 1:
        return b.add(Broadcast(checked_shape(shape)), b.add(Reshape(()), value))
    return b.add(Reshape(checked_shape(shape)), value)


@operation("tract_core_shape_of")
def shape_of(b: Builder, input: Wire) -> Wire:
    shape = input.fact.shape
    return onnx(b, "Shape", input) if depends_on_data(*shape) else sizes(b, shape)


@operation("tract_core_range")
def range_(b: Builder, start: Extent, end: Extent, step: Extent) -> Wire:
    wires = [bound for bound in (start, end, step) if isinstance(bound, Wire)]
    if isinstance(start, Wire) or isinstance(end, Wire) or not isinstance(step, int):
        dtype = np.result_type(*(wire.fact.dtype for wire in wires)) if wires else INT64
        bounds = (b.cast(sizes(b, each), accumulator(dtype)) for each in (start, end, step))
        return b.cast(onnx(b, "Range", *bounds), dtype)
    return arange(b, start, end, step)


@operation("reshape")
def reshape(
    b: Builder, input: Wire, shape: Extents, axis_start: int = 0, axis_count: int = -1
) -> Wire:
    """Replaces a run of axes. 0 copies a dim, and -1 is what is left over."""
    old = input.fact.shape
    end = len(old) if axis_count == -1 else axis_start + axis_count
    if not 0 <= axis_start <= end <= len(old):
        raise FactError(f"{input.fact} has no axes {axis_start}:{end}")
    if isinstance(shape, Wire) or depends_on_data(*old):
        before = sizes(b, (0,) * axis_start)
        after = onnx(b, "Shape", input, start=end)
        return onnx(b, "Reshape", input, b.add(Concat(0), before, sizes(b, shape), after))
    new = [
        old[axis] if dim == 0 and axis < end else dim for axis, dim in enumerate(shape, axis_start)
    ]
    if new.count(-1) == 1:
        new[new.index(-1)] = product(old[axis_start:end]) // -product(new)
    return b.add(Reshape(checked_shape((*old[:axis_start], *new, *old[end:]))), input)


@operation("squeeze")
def squeeze(b: Builder, input: Wire, axes: Ints) -> Wire:
    return b.add(RemoveAxes(axes_of(axes, input.fact.rank)), input)


@operation("unsqueeze")
def unsqueeze(b: Builder, input: Wire, axes: Ints) -> Wire:
    return b.add(AddAxes(axes_of(axes, input.fact.rank + len(axes))), input)


@operation("transpose")
def transpose(b: Builder, input: Wire, axes: Ints) -> Wire:
    """Axes past those that are listed stay where they are."""
    return b.add(Transpose((*axes, *range(len(axes), input.fact.rank))), input)


@operation("tract_core_broadcast")
def broadcast(b: Builder, input: Wire, shape: Extents) -> Wire:
    """Unlike the rest of NNEF, this lines shapes up on the right."""
    if isinstance(shape, Wire):
        return onnx(b, "Expand", input, shape)
    return b.add(Broadcast(checked_shape(shape)), input)


@operation("tile")
def tile(b: Builder, input: Wire, repeats: Extents) -> Wire:
    if isinstance(repeats, Wire):
        return onnx(b, "Tile", input, repeats)
    return b.add(Tile(checked_shape(repeats)), input)
