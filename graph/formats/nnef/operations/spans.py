"""Operations that cut, join and extend axes."""

from __future__ import annotations

import numpy as np

from ....builder import Builder
from ....dtypes import INT64
from ....errors import FactError, Undetermined
from ....facts import positive_axis
from ....lowering import spans
from ....node import Wire
from ....ops import Identity, Reshape
from ....symbolic import LARGEST_SIZE, Dim, provably_differ, provably_lt
from ..op import Extent, Extents, Ints, Operands, Padding, Wires, WrittenForTract, operation
from .wiring import depends_on_data, onnx, sizes

_PAD_MODES = {
    "constant": "constant",
    "replicate": "edge",
    "replicated": "edge",  # tract's spelling
    "reflect": "reflect",
    "reflect-even": "symmetric",
}


def cut(b: Builder, x: Wire, axis: int, start: Dim, end: Dim, step: int = 1) -> Wire:
    """`start:end`, clamped to the axis, and then `::step`. A number below 0 counts from the end."""
    length = x.fact.shape[axis]
    if depends_on_data(length):
        x = onnx(b, "Slice", x, *(sizes(b, [bound]) for bound in (start, end, axis)))
        return x if step == 1 else spans.span(b, x, axis, 0, x.fact.shape[axis], step)
    start, end = (bound + length if provably_lt(bound, 0) else bound for bound in (start, end))
    return spans.span(b, x, axis, start, end, step)


@operation("slice")
def slice_(
    b: Builder,
    input: Wire,
    axes: Ints,
    begin: Extents,
    end: Extents,
    stride: Ints = (),
    *,
    for_tract: WrittenForTract,
) -> Wire:
    x, stride = input, stride or (1,) * len(axes)
    axes = tuple(positive_axis(axis, x.fact.rank) for axis in axes)
    if not isinstance(end, Wire) and len(end) == len(axes) == len(stride):
        # An end of 0 is an old way to say "to the end". tract takes 0:0 to be empty.
        starts = [None] * len(end) if isinstance(begin, Wire) else begin
        end = tuple(
            LARGEST_SIZE if last == 0 and (first != 0 if for_tract else step == 1) else last
            for first, last, step in zip(starts, end, stride, strict=False)
        )
    if isinstance(begin, Wire) or isinstance(end, Wire):
        x = onnx(b, "Slice", x, sizes(b, begin), sizes(b, end), sizes(b, axes))
        for axis, step in zip(axes, stride, strict=True):
            x = x if step == 1 else cut(b, x, axis, 0, LARGEST_SIZE, step)
        return x
    if not len(axes) == len(begin) == len(end) == len(stride):
        raise FactError("axes, begin, end and stride differ in length")
    for axis, first, last, step in zip(axes, begin, end, stride, strict=True):
        if step < 0 and not for_tract:  # the standard counts down from `begin`; tract, from `end`
            first, last = (LARGEST_SIZE if bound == -1 else bound + 1 for bound in (last, first))
        x = cut(b, x, axis, first, last, step)
    return x if axes else b.add(Identity(), x)


@operation("tract_core_dyn_slice")
def dyn_slice(b: Builder, input: Wire, start: Extent, end: Extent, *, axis: int) -> Wire:
    axis = positive_axis(axis, input.fact.rank)
    if isinstance(start, Wire) or isinstance(end, Wire):
        bounds = (b.add(Reshape((1,)), b.cast(sizes(b, each), INT64)) for each in (start, end))
        return onnx(b, "Slice", input, *bounds, sizes(b, [axis]))
    return cut(b, input, axis, start, end)


@operation("tract_core_downsample")
def downsample(b: Builder, input: Wire, axis: int, stride: int, modulo: int = 0) -> Wire:
    return cut(b, input, positive_axis(axis, input.fact.rank), modulo, LARGEST_SIZE, stride)


@operation("concat")
def concat(b: Builder, values: Operands, axis: int) -> Wire:
    return spans.concat(b, values, positive_axis(axis, values[0].fact.rank))


@operation("stack")
def stack(b: Builder, values: Operands, axis: int) -> Wire:
    return spans.stack(b, values, positive_axis(axis, values[0].fact.rank + 1))


def _split_count(value: Wire, axis: int, ratios: Ints) -> int:
    return len(ratios)


@operation("split", results=_split_count)
def split(b: Builder, value: Wire, axis: int, ratios: Ints) -> Wires:
    axis = positive_axis(axis, value.fact.rank)
    length, total = value.fact.shape[axis], sum(ratios)
    if min(ratios) <= 0 or provably_differ(length % total, 0):
        raise FactError(f"an axis of {length} cannot be split as {list(ratios)}")
    return spans.split_axis(b, value, axis, [length // total * share for share in ratios])


def _unstack_count(value: Wire, axis: int) -> int:
    length = value.fact.shape[positive_axis(axis, value.fact.rank)]
    if not isinstance(length, int):
        raise Undetermined("the number of results depends on the sizes")
    return length


@operation("unstack", results=_unstack_count)
def unstack(b: Builder, value: Wire, axis: int) -> Wires:
    axis = positive_axis(axis, value.fact.rank)
    return [spans.pick(b, value, k, axis) for k in range(_unstack_count(value, axis))]


@operation("pad")
def pad(
    b: Builder, input: Wire, padding: Padding, border: str = "constant", value: float = 0.0
) -> Wire:
    """A negative width crops."""
    if border not in _PAD_MODES:
        raise FactError(f"there is no border mode {border!r}")
    if len(padding) != input.fact.rank:
        raise FactError(f"the padding does not have a pair for each axis of {input.fact}")
    fill = b.const(np.array(value).astype(input.fact.dtype))
    return spans.pad(b, input, padding, fill, _PAD_MODES[border])
