"""Cutting, joining, extending and repeating axes."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

from ..builder import Builder
from ..dtypes import BOOL, INT64, DType
from ..errors import FactError
from ..facts import show_dims
from ..node import Wire
from ..ops import AddAxes, Broadcast, Concat, Iff, Pad, Range, RemoveAxes, Reshape, Slice, Stride
from ..symbolic import (
    LARGEST_SIZE,
    Dim,
    Shape,
    ceil_div,
    clamp,
    dim_max,
    dim_min,
    if_equal,
    provably_le,
    provably_lt,
)

Pads = Sequence[tuple[Dim, Dim]]
"""How much comes before and after each axis."""


def span(b: Builder, x: Wire, axis: int, start: Dim, end: Dim, step: int = 1) -> Wire:
    """`start:end`, clamped to the axis, and then `::step`."""
    if step == 0:
        raise FactError("a step of 0 takes nothing")
    length = x.fact.shape[axis]
    low = clamp(start, 0, length)
    high = clamp(end, low, length)
    if step == 1 or (low, high) != (0, length):
        x = b.add(Slice(axis, low, high), x)
    return x if step == 1 else b.add(Stride(axis, step), x)


def _from_start(index: Dim, length: Dim) -> Dim:
    """A negative index counts from the end."""
    if isinstance(index, int) and abs(index) >= LARGEST_SIZE:
        return length if index > 0 else -1
    if provably_lt(index, 0):
        return index + length
    return if_equal(dim_min(index, 0), 0, index, index + length)


def slice_axis(b: Builder, x: Wire, axis: int, start: Dim, end: Dim, step: int = 1) -> Wire:
    """`start:end:step`. Going backward, `4:1:-2` is the span `2:5`, taken from its far end."""
    start, end = (_from_start(bound, x.fact.shape[axis]) for bound in (start, end))
    if step < 0:
        start, end = end + 1, dim_max(start, 0) + 1
    return span(b, x, axis, start, end, step)


def pick(b: Builder, x: Wire, index: int, axis: int = 0) -> Wire:
    return b.add(RemoveAxes((axis,)), b.add(Slice(axis, index, index + 1), x))


def split_axis(b: Builder, x: Wire, axis: int, sizes: Sequence[Dim]) -> list[Wire]:
    edges = [0, *accumulate(sizes)]
    refusal = f"pieces of {show_dims(sizes)} do not make up axis {axis} of {x.fact}"
    b.demand_equal(edges[-1], x.fact.shape[axis], refusal)
    return [b.add(Slice(axis, start, end), x) for start, end in pairwise(edges)]


def concat(b: Builder, parts: Sequence[Wire], axis: int) -> Wire:
    join, most = Concat(axis), Concat.WIDEST
    while len(parts) > most:
        parts = [b.add(join, *parts[k : k + most]) for k in range(0, len(parts), most)]
    return b.add(join, *parts)


def stack(b: Builder, parts: Sequence[Wire], axis: int) -> Wire:
    parts = [b.add(AddAxes((axis,)), part) for part in parts]
    return concat(b, parts, axis) if len(parts) > 1 else parts[0]


def outward(pads: Pads) -> tuple[tuple[Dim, Dim], ...]:
    return tuple((dim_max(before, 0), dim_max(after, 0)) for before, after in pads)


def crop(b: Builder, x: Wire, pads: Pads, shape: Shape) -> Wire:
    """To `shape` and the pads together, on each axis with a pad that may be negative."""
    for axis, (before, after) in enumerate(pads):
        if not provably_le(0, before) or not provably_le(0, after):
            start = dim_max(-before, 0)
            x = b.add(Slice(axis, start, start + shape[axis] + before + after), x)
    return x


def pad(b: Builder, x: Wire, pads: Pads, fill: Wire, mode: str = "constant") -> Wire:
    """A negative pad crops, after the others are made."""
    return crop(b, b.add(Pad(outward(pads), mode), x, fill), pads, x.fact.shape)


def repeat_elements(b: Builder, x: Wire, times: Sequence[Dim]) -> Wire:
    """Each element of each axis several times in a row: `[a, b]` twice is `[a, a, b, b]`."""
    result = tuple(dim * count for dim, count in zip(x.fact.shape, times, strict=True))
    added: list[int] = []
    stretched: list[Dim] = []
    for dim, count in zip(x.fact.shape, times, strict=True):
        if dim == 1 or count == 1:
            stretched.append(dim * count)
        else:
            added.append(len(stretched) + 1)
            stretched += dim, count
    if not added:
        return b.add(Broadcast(result), x)
    spread = b.add(Broadcast(tuple(stretched)), b.add(AddAxes(tuple(added)), x))
    return b.add(Reshape(result), spread)


def arange(b: Builder, start: Dim, end: Dim, step: int, dtype: DType = INT64) -> Wire:
    if step == 0:
        raise FactError("a step of 0 never arrives")
    distance = end - start if step > 0 else start - end
    return b.add(Range(start, dim_max(ceil_div(distance, abs(step)), 0), step, dtype))


def triangle(b: Builder, x: Wire, upper: bool, diagonal: Wire | None) -> Wire:
    """Zeros below, or above, a diagonal of the last two axes."""
    *_, height, width = x.fact.shape
    rows = b.add(AddAxes((1,)), b.add(Range(0, height), name="rows"))
    columns = b.add(Range(0, width), name="columns")
    kind = "greater_or_equal" if upper else "less_or_equal"
    if diagonal:
        kept = b.binary(kind, b.binary("sub", columns, rows), diagonal, name="triangle")
    else:
        kept = b.binary(kind, columns, rows, name="triangle")
    if x.fact.dtype == BOOL:
        return b.binary("and", kept, x)
    return b.add(Iff(), kept, x, b.const("" if x.fact.dtype.kind == "O" else 0, x.fact.dtype))
