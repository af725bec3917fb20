"""Keeping a predicate short, given that its coordinates lie within a shape.

Clauses that cannot hold go, and so do atoms that follow from the shape and the other atoms. Then
two clauses are replaced by their hull, the atoms that both imply, if no point of the hull lies
outside both. On an axis of 8, `0 <= i0 < 2 or 2 <= i0 < 5 or 9 <= i0` loses its last clause and `0
<= i0`, and the hull of the other two is `i0 < 5`.
"""

from collections.abc import Iterable
from functools import lru_cache

from .algebra import substitute
from .expr import LARGEST_SIZE, Dim, Expr, Shape, Symbol, coordinate, symbol, symbols_of, value_of
from .linear import as_floor, impossible, linear
from .predicate import ALWAYS, NEVER, Clause, Predicate, has_coordinates, normal_atom
from .proofs import bounds

LONGEST = 12
"""Past this many clauses, neighbours are joined into one that holds both."""

_TYPICAL = 256
_CROWD = 64  # among more clauses than this, each is only compared with its neighbour

_Box = tuple[Dim, ...]


@lru_cache(maxsize=4096)
def within(predicate: Predicate, shape: Shape) -> Predicate:
    """A short predicate that holds wherever this one does in a tensor of that shape.

    Conditions on a size that depends on the data are dropped, since nothing could evaluate them.
    """
    if predicate in (ALWAYS, NEVER):
        return predicate
    single = {coordinate(axis): 0 for axis, length in enumerate(shape) if length == 1}
    tightened = Predicate.of(
        [_tighten(atom, shape) for atom in clause if not (atom.runtime or atom.unwieldy)]
        for clause in predicate.substituted(single).clauses
    )
    named = tightened.symbols
    box = tuple(
        length - 1 - coordinate(axis) if coordinate(axis) in named else length - 1
        for axis, length in enumerate(shape)
        if coordinate(axis) in named or isinstance(length, Expr)
    )
    kept: list[Clause] = []
    reach = LONGEST if len(tightened.clauses) <= _CROWD else 1
    for clause in sorted(tightened.clauses, key=_position):
        if not impossible(box + clause):
            kept = _joined(kept, _essential(clause, box), box, reach)
    if len(kept) > 2 and all(impossible(box + gap) for gap in (~Predicate.of(kept)).clauses):
        return ALWAYS
    return Predicate.of(sorted(kept, key=_position))


@lru_cache(maxsize=4096)
def bounds_within(dim: Expr, shape: Shape, longest: int = LARGEST_SIZE) -> tuple[float, float]:
    """An interval that holds the dim all over the shape, if no symbol is more than `longest`."""
    last = {coordinate(axis): n - 1 for axis, n in enumerate(shape) if isinstance(n, int) and n}
    boxed: dict[Symbol, Dim] = {
        x: symbol(x.name, x.low, last.get(x, max(x.low, min(x.high, longest))), x.role)
        for x in dim.symbols
        if not x.runtime
    }
    return bounds(substitute(dim, boxed))


def typical_value(dim: Dim) -> int:
    """The value when every symbol is fairly large, to weigh things by. It proves nothing."""
    return value_of(dim, {x.name: min(max(_TYPICAL, x.low), x.high) for x in symbols_of([dim])})


def for_usual_sizes(predicate: Predicate) -> Predicate:
    """Without conditions such as `2 <= N`, which only rule out the smallest sizes."""
    return Predicate.of(
        [atom for atom in clause if has_coordinates(atom) or typical_value(atom) < 0]
        for clause in predicate.clauses
    )


def _position(clause: Clause) -> list[tuple[list[str], int]]:
    return [(list(map(str, linear(atom)[0])), abs(linear(atom)[1])) for atom in clause]


@lru_cache(maxsize=4096)
def _tighten(atom: Expr, shape: Shape) -> Dim:
    """Use the lengths that are numbers: with i1 < 64, 64*i0 + i1 < 192 is i0 < 3."""
    last = {coordinate(k): n - 1 for k, n in enumerate(shape) if isinstance(n, int) and n}
    result: Dim = atom
    for addend, coefficient in linear(atom)[0].items():
        if as_floor(addend):
            low, high = bounds_within(addend, shape)
            result += coefficient * (int(low) - addend) if low == high else 0
    for x, high in last.items():
        addends = linear(result)[0]
        if [each for each in addends if x in each.symbols] == [x]:
            first, final = (normal_atom(substitute(result, {x: end})) for end in (0, high))
            result = first if first == final else result
    return result


def _implies(known: Iterable[Dim], atom: Expr) -> bool:
    known = tuple(known)
    return atom in known or impossible((*known, -1 - atom))


@lru_cache(maxsize=4096)
def _essential(clause: Clause, box: _Box) -> Clause:
    """Without the atoms that follow from the others. The longest are the first to go."""
    kept = list(clause)
    for atom in sorted(clause, key=lambda atom: -len(str(atom))):
        if _implies((*box, *(other for other in kept if other is not atom)), atom):
            kept.remove(atom)
    return tuple(kept)


def _joined(clauses: list[Clause], new: Clause, box: _Box, reach: int) -> list[Clause]:
    """Add a clause, as one with each that it overlaps or touches where that is exact."""
    rest = list(clauses)
    while True:
        partner = next((old for old in rest[-reach:] if _hull_is_exact(old, new, box)), None)
        if partner is None:
            if len(rest) < LONGEST:
                return [*rest, new]
            partner = rest[-1]
        rest.remove(partner)
        new = _essential(_hull(partner, new, box), box)


@lru_cache(maxsize=4096)
def _hull(a: Clause, b: Clause, box: _Box) -> Clause:
    shared = [x for x in a if _implies(box + b, x)] + [x for x in b if _implies(box + a, x)]
    return Predicate.of([shared]).clauses[0]


@lru_cache(maxsize=1 << 14)
def _hull_is_exact(a: Clause, b: Clause, box: _Box) -> bool:
    hull = _hull(a, b, box)
    own_a, own_b = ([x for x in clause if x not in hull] for clause in (a, b))
    return all(impossible((*box, *hull, -1 - x, -1 - y)) for x in own_a for y in own_b)
