"""Which positions of an input are read to compute some positions of the output.

This inverts the reads in the op's element. A window of 3 with a stride of 2 reads the input at
`j = 2*i + k`, for `k < 3`. If the output is needed where `1 <= i < 3`, the input is needed where
some `i` and `k` satisfy all of that, and eliminating the two leaves `2 <= j < 7`. A variable that
alone decides a place, as in `j = i + 5`, is solved for instead, which is exact for any region.
"""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from ...graph import Graph, Node, Op, Region
from ...graph.element import (
    Apply,
    Choice,
    Element,
    Fold,
    Lookup,
    Number,
    Read,
    Regrouped,
    coordinates,
    parts,
)
from ...graph.masks import among
from ...graph.ops import Broadcast, Elementwise
from ...graph.places import Places, may_stretch, regrouped
from ...graph.symbolic import (
    ALWAYS,
    NEVER,
    Dim,
    Expr,
    Predicate,
    Shape,
    Symbol,
    any_of,
    at_most,
    between,
    coordinate,
    equal,
    exists,
    substitute,
    symbols_of,
)
from ...graph.symbolic.input_elements import reads_input
from ...graph.symbolic.linear import linear
from .derive import formula_of, picked
from .formula import Formula

_INPUT = 64  # no tensor has this many axes, so coordinates from here on are free for the input's
_MOST_TAPS = 5  # of a dilated window, to list one by one

_Variables = tuple[tuple[Symbol, Dim], ...]  # each with its length


def selects(node: Node[Op]) -> bool:
    """Whether it may leave part of an input unread even if all of its output is needed."""
    if isinstance(node.op, Elementwise | Broadcast) or not (element := node.element):
        return False
    shape = node.output.fact.shape
    whole: dict[Dim | Lookup, Dim] = dict(zip(coordinates(len(shape)), shape, strict=True))
    whole.update(pair for part in parts(element) if isinstance(part, Fold) for pair in part.over)
    return any(
        length != 1 and place != 0 and whole.get(place) != length
        for part in parts(element)
        if isinstance(part, Read)
        for place, length in zip(part.at, node.inputs[part.slot].fact.shape, strict=True)
    )


def positions_read(
    graph: Graph, node: Node[Op], slot: int, needed: Predicate, element: Element
) -> Predicate:
    """`needed` is in the output's coordinates, and the result in those of input `slot`."""
    before, after = node.inputs[slot].fact.shape, node.output.fact.shape
    if isinstance(node.op, Elementwise | Broadcast):
        return _unstretched(needed, before, after)
    if isinstance(element, Regrouped):
        places = regrouped(after, before)
        for position, length in zip(coordinates(len(after)), after, strict=True):
            needed = needed if position in places else exists(needed, position, length)
        return needed.substituted(places)
    found = NEVER
    for read, guard, over in _reads(element, ALWAYS, ()):
        if read.slot == slot:
            where = needed & _without_edges(guard, read, before)
            rows = ALWAYS
            for axis, place in enumerate(read.at):
                if isinstance(place, Lookup):
                    row = coordinate(_INPUT + axis)
                    rows &= _looked_up(graph, node, place.index, where, row, before[axis])
            found |= _inverted(read, where & rows, over, before, after)
    return found.substituted({coordinate(_INPUT + k): coordinate(k) for k in range(len(before))})


def _reads(
    element: Element | None, where: Predicate, over: _Variables
) -> Iterator[tuple[Read, Predicate, _Variables]]:
    """Each read, where it happens, and the variables of the folds around it."""
    match element:
        case Read(_, at):
            yield element, where, over
            for place in at:
                yield from _reads(place.index if isinstance(place, Lookup) else None, where, over)
        case Apply(_, operands):
            for operand in operands:
                yield from _reads(operand, where, over)
        case Choice(limits, then, otherwise):
            inside = Predicate.of([limits])
            yield from _reads(then, where & inside, over)
            if otherwise and not isinstance(otherwise, Number):
                yield from _reads(otherwise, where & ~inside, over)
        case Fold(_, variables, term):
            yield from _reads(term, where, over + variables)
        case _:
            pass


def _without_edges(guard: Predicate, read: Read, shape: Shape) -> Predicate:
    """That a read lies within its input goes without saying, and would slow each elimination."""
    places = ((at, n) for at, n in zip(read.at, shape, strict=True) if isinstance(at, Expr))
    edges = {edge for at, length in places for edge in (at, length - 1 - at)}
    return Predicate.of([atom for atom in clause if atom not in edges] for clause in guard.clauses)


@lru_cache(maxsize=1024)
def _inverted(
    read: Read, where: Predicate, over: _Variables, before: Shape, after: Shape
) -> Predicate:
    """The positions that one read reaches, in coordinates from `_INPUT` on."""
    taps = dict(over)
    free = taps | dict(zip(coordinates(len(after)), after, strict=True))
    solved: Places = {tap: 0 for tap, length in over if length == 1}
    for axis, (place, length) in enumerate(zip(read.at, before, strict=True)):
        if isinstance(place, Lookup):
            continue
        target = coordinate(_INPUT + axis)
        place = substitute(place, solved)
        addends = linear(place)[0]
        unknowns = [each for each in addends if any(x in free for x in each.symbols)]
        if len(unknowns) == 1 and isinstance(x := unknowns[0], Symbol):
            times = addends[x]
            distance = (target - place + times * x) * (1 if times > 0 else -1)
            solved[x] = distance // abs(times)
            if (place, free[x]) != (x, length):
                where &= equal(distance % abs(times), 0)
                where &= between(0, distance, abs(times) * (free[x] - 1) + 1)
        elif place != 0:
            where &= equal(target, place)
    found = where.substituted(solved)
    atoms = [atom for clause in found.clauses for atom in clause]
    tied = symbols_of(atom for atom in atoms if not taps.keys().isdisjoint(atom.symbols))
    for x, length in free.items():
        if x in solved or x not in found.symbols:
            continue
        dilated = x in taps and any(abs(linear(atom)[0].get(x, 0)) > 1 for atom in atoms)
        if dilated and isinstance(length, int) and length <= _MOST_TAPS:
            found = any_of(found.substituted({x: tap}) for tap in range(length))
        else:
            # Where the last window stops would double the formula to spare a position or two.
            endless = x in tied and isinstance(length, Expr)
            found = exists(found, x, None if endless else length)
    return found


def _unstretched(needed: Predicate, shape: Shape, to: Shape) -> Predicate:
    """A broadcast axis has the output's length or 1, which is more than its read says."""
    added = len(to) - len(shape)
    for axis, length in enumerate(to):
        own = shape[axis - added] if axis >= added else 1
        if coordinate(axis) in needed.symbols and (own == 1 or may_stretch(own, length)):
            anywhere = exists(needed, coordinate(axis), length)
            needed = anywhere if own == 1 else needed | (at_most(own, 1) & anywhere)
    return needed.substituted({coordinate(added + k): coordinate(k) for k in range(len(shape))})


def _looked_up(
    graph: Graph, node: Node[Op], index: Read, needed: Predicate, row: Symbol, length: Dim
) -> Predicate:
    """Holds where the row is one that the index names."""
    indices = node.inputs[index.slot]
    at = {coordinate(k): place for k, place in enumerate(index.at) if not isinstance(place, Lookup)}
    if len(at) < len(index.at):
        return ALWAYS
    if (constant := indices.fact.value) is None:
        picks = picked(Formula(tuple(formula_of(graph, indices).moved(at))), length)
        return ALWAYS if picks is None else any_of(only & equal(row, pick) for only, pick in picks)
    needed = needed.without(reads_input)
    own = {place: position for position, place in at.items() if isinstance(place, Symbol)}
    used = needed.substituted(own) if all(x in own for x in needed.symbols) else ALWAYS
    for position, place in at.items():
        used &= equal(position, place) if isinstance(place, int) else ALWAYS
    named = constant[np.broadcast_to(Region(used).mask(constant.shape, {}), constant.shape)]
    rows = np.unique(named).astype(np.int64)
    if isinstance(length, int):
        return among(np.unique(rows % max(length, 1)), row)
    return among(rows[rows >= 0], row) | among(rows[rows < 0], row - length)
