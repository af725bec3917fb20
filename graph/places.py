"""The coordinates of one tensor in terms of those of another, across a broadcast or a reshape."""

from functools import lru_cache
from itertools import pairwise

from .symbolic import NEVER, Dim, Shape, Symbol, coordinate, dim_min, equal, product, within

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


@lru_cache(maxsize=1024)
def regrouped(shape: Shape, to: Shape) -> Places:
    """Where each element of the reshaped tensor was. Axes with symbolic strides are left out."""
    places: Places = {coordinate(axis): 0 for axis, length in enumerate(shape) if length == 1}
    if 0 in shape or 0 in to:
        return places
    old, new = ([axis for axis, length in enumerate(s) if length != 1] for s in (shape, to))
    ends = {product(to[axis] for axis in new[:count]): count for count in range(len(new) + 1)}
    sizes = (product(shape[axis] for axis in old[:count]) for count in range(len(old) + 1))
    cuts = [(count, ends[size]) for count, size in enumerate(sizes) if size in ends]
    for (old_start, new_start), (old_end, new_end) in pairwise(cuts):
        olds, news = old[old_start:old_end], new[new_start:new_end]
        inner = [shape[axis] for axis in olds[1:]] + [to[axis] for axis in news[1:]]
        if not all(isinstance(length, int) for length in inner):
            continue
        flat: Dim = 0
        for axis in news:
            flat = flat * to[axis] + coordinate(axis)
        for axis in reversed(olds[1:]):
            places[coordinate(axis)], flat = flat % shape[axis], flat // shape[axis]
        places[coordinate(olds[0])] = flat
    return places
