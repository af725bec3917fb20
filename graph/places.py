"""The coordinates of one tensor in terms of those of another, across a broadcast or a reshape."""

from functools import lru_cache
from itertools import pairwise

from .symbolic import (
    NEVER,
    Dim,
    Shape,
    Symbol,
    coordinate,
    dim_min,
    equal,
    product,
    substitute,
    symbol,
    within,
)

Places = dict[Symbol, Dim]


@lru_cache(maxsize=1024)
def stretched(shape: Shape, to: Shape) -> Places:
    """Where a tensor is read for each position of its broadcast."""
    added = len(to) - len(shape)
    return {
        coordinate(axis): stretched_position(coordinate(axis + added), length, to[axis + added])
        for axis, length in enumerate(shape)
    }


def stretched_position(position: Dim, length: Dim, to: Dim) -> Dim:
    """Where an axis of this length is read, if it is broadcast to the length `to`."""
    if length == to or (isinstance(length, int) and length != 1):
        return position
    if length == 1:
        return 0
    return dim_min(position, length - 1) if may_stretch(length, to) else position


@lru_cache(maxsize=1024)
def may_stretch(length: Dim, to: Dim) -> bool:
    """Whether an axis can be 1 long when its broadcast is not. Min(1024, N) against N cannot."""
    return length != to and within(equal(length, 1) & ~equal(to, 1), ()) != NEVER


def nonempty(*shapes: Shape) -> list[Shape]:
    """With each length at least 1, as it is wherever there is an element to speak of.

    That sees through a Reshape in which a 0 would copy another length.
    """
    lengths = (dim for shape in shapes for dim in shape if isinstance(dim, Symbol))
    filled: Places = {dim: symbol(dim.name, 1) for dim in lengths if not dim.runtime}
    return [tuple(substitute(dim, filled) for dim in shape) for shape in shapes]


@lru_cache(maxsize=1024)
def regroupings(shape: Shape, to: Shape) -> list[tuple[list[int], list[int]]]:
    """The runs of axes that a reshape turns into each other, without those of length 1."""
    shape, to = nonempty(shape, to)
    old, new = ([axis for axis, length in enumerate(s) if length != 1] for s in (shape, to))
    ends = {product(to[axis] for axis in new[:count]): count for count in range(1, len(new))}
    sizes = ((count, product(shape[axis] for axis in old[:count])) for count in range(1, len(old)))
    inner = [(count, ends[size]) for count, size in sizes if size != 0 and size in ends]
    cuts = pairwise([(0, 0), *inner, (len(old), len(new))])
    return [(old[a:c], new[b:d]) for (a, b), (c, d) in cuts if old]


@lru_cache(maxsize=1024)
def regrouped(shape: Shape, to: Shape, any_strides: bool = False) -> Places:
    """Where each element of the reshaped tensor was. Symbolic strides need `any_strides`."""
    places: Places = {coordinate(axis): 0 for axis, length in enumerate(shape) if length == 1}
    if 0 in shape or 0 in to:
        return places
    for olds, news in regroupings(shape, to):
        inner = [shape[axis] for axis in olds[1:]] + [to[axis] for axis in news[1:]]
        if not any_strides and not all(isinstance(length, int) for length in inner):
            continue
        flat: Dim = 0
        for axis in news:
            flat = flat * to[axis] + coordinate(axis)
        for axis in reversed(olds[1:]):
            places[coordinate(axis)], flat = flat % shape[axis], flat // shape[axis]
        places[coordinate(olds[0])] = flat
    return places
