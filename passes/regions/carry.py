"""Which positions of an input are read to compute some positions of the output."""

from collections.abc import Sequence

import numpy as np

from ...graph import AxesMapping, Graph, Node, Op, Region
from ...graph.ops import (
    Broadcast,
    Concat,
    Conv,
    ConvTranspose,
    Elementwise,
    Gather,
    Pad,
    Reshape,
    Slice,
    Stride,
    Window,
    Windowed,
)
from ...graph.places import Places, may_stretch, regrouped
from ...graph.symbolic import (
    ALWAYS,
    Dim,
    Predicate,
    Shape,
    Symbol,
    any_of,
    at_most,
    between,
    coordinate,
    equal,
    exists,
    product,
)
from .derive import formula_of, picked
from .patterns import among

_HIDDEN = 64  # no tensor has this many axes, so coordinates from here on are free for the output's
_MOST_TAPS = 5  # of a dilated window, to list one by one

SELECTING = (Slice, Stride, Gather, Windowed)
"""Ops that may leave part of their first input unread even if all of their output is needed."""


def positions_read(
    graph: Graph, node: Node[Op], slot: int, needed: Predicate, mapping: AxesMapping
) -> Predicate:
    """`needed` is in the output's coordinates, and the result in those of input `slot`."""
    before, after = node.inputs[slot].fact.shape, node.output.fact.shape
    # The output's coordinates in terms of the input's, and what else ties the two together.
    places: Places = {
        coordinate(axis): coordinate(linked)
        for axis in range(len(after))
        for source, linked in mapping.sources(axis)
        if source == slot
    }
    tie = ALWAYS
    match node.op:
        case Elementwise() | Broadcast():
            return _unstretched(needed, before, after)
        case Slice(axis, start, end):
            places[coordinate(axis)] = coordinate(axis) - start
            tie = between(start, coordinate(axis), end)
        case Stride(axis, step):
            distance = coordinate(axis) if step > 0 else before[axis] - 1 - coordinate(axis)
            places[coordinate(axis)] = distance // abs(step)
            tie = equal(distance % abs(step), 0)
        case Concat(axis):
            offset = sum(wire.fact.shape[axis] for wire in node.inputs[:slot])
            places[coordinate(axis)] = coordinate(axis) + offset
        case Pad(widths, "constant") if slot == 0:
            places = {coordinate(k): coordinate(k) + pair[0] for k, pair in enumerate(widths)}
        case Reshape():
            places = regrouped(after, before)
        case Gather() if slot == 0:
            tie = _gathered(graph, node, node.op, needed)
        case Windowed() if slot == 0:
            tie = _windows(node.op, before, after)
        case _:
            pass
    hidden = {coordinate(k): _hidden(k) for k in range(len(after)) if coordinate(k) not in places}
    found = needed.substituted(places | hidden) & tie
    for axis, length in enumerate(after):
        if coordinate(axis) in hidden:
            # Where the last window stops would double the formula to spare a position or two.
            endless = isinstance(node.op, Windowed) and not isinstance(length, int)
            found = exists(found, _hidden(axis), None if endless else length)
    return found


def _hidden(axis: int) -> Symbol:
    """The output's coordinate on an axis where it does not follow from the input's."""
    return coordinate(_HIDDEN + axis)


def _unstretched(needed: Predicate, shape: Shape, to: Shape) -> Predicate:
    added = len(to) - len(shape)
    for axis, length in enumerate(to):
        own = shape[axis - added] if axis >= added else 1
        if coordinate(axis) in needed.symbols and (own == 1 or may_stretch(own, length)):
            anywhere = exists(needed, coordinate(axis), length)
            needed = anywhere if own == 1 else needed | (at_most(own, 1) & anywhere)
    return needed.substituted({coordinate(added + k): coordinate(k) for k in range(len(shape))})


def _gathered(graph: Graph, node: Node[Op], op: Gather, needed: Predicate) -> Predicate:
    table, indices = node.inputs
    row, length = coordinate(op.axis), table.fact.shape[op.axis]
    if (constant := indices.fact.value) is None:
        picks = picked(formula_of(graph, indices), indices.fact.rank, _HIDDEN + op.axis, length)
        return ALWAYS if picks is None else any_of(at & equal(row, index) for at, index in picks)
    own = {coordinate(op.axis + k): coordinate(k) for k in range(constant.ndim)}
    if all(each in own for each in needed.symbols):
        used = Region(needed.substituted(own)).mask(constant.shape, {})
        constant = constant[np.broadcast_to(used, constant.shape)]
    rows = np.unique(constant).astype(np.int64)
    if isinstance(length, int):
        return among(np.unique(rows % max(length, 1)), row)
    return among(rows[rows >= 0], row) | among(rows[rows < 0], row - length)


def _windows(op: Windowed, before: Shape, after: Shape) -> Predicate:
    tie = ALWAYS
    for axis, window in enumerate(op.windows, 2):
        if not window.pointwise:
            ends: Sequence[Dim] = coordinate(axis), _hidden(axis)
            tie &= _covers(window, *(ends if isinstance(op, ConvTranspose) else ends[::-1]))
    if isinstance(op, Conv | ConvTranspose) and op.groups > 1:
        reads, writes = before[1] // op.groups, after[1] // op.groups
        if isinstance(size := product((reads, writes)), int) and size:
            tie &= equal(coordinate(1) // reads, _hidden(1) // writes)
    return tie


def _covers(window: Window, stop: Dim, position: Dim) -> Predicate:
    """The window meets the position at its stop of that number."""
    first = stop * window.stride - window.before
    if window.dilation == 1 or window.size > _MOST_TAPS:
        return between(first, position, first + window.extent)
    return any_of(equal(position, first + k) for k in range(0, window.extent, window.dilation))
