"""Conditions on coordinates, sizes and the elements of inputs.

Every operation here may give a predicate that holds at more positions than the exact answer, to
stay short, and never one that holds at fewer.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

from .expr import Dim, Expr, Role, Symbol
from .input_elements import substitute_through, symbols_through
from .linear import as_floor, impossible, linear
from .proofs import bounds

Clause = tuple[Expr, ...]
"""Holds where each of these is >= 0."""

_MOST_CLAUSES = 64


@dataclass(frozen=True)
class Predicate:
    """Holds where any of its clauses does."""

    clauses: tuple[Clause, ...]

    @staticmethod
    def of(systems: Iterable[Iterable[Dim]]) -> Predicate:
        """Where all the dims of any one system are >= 0."""
        found = (_clause(tuple(system)) for system in systems)
        clauses = dict.fromkeys(clause for clause in found if clause is not None)
        return ALWAYS if () in clauses else Predicate(tuple(clauses))

    def __or__(self, other: Predicate) -> Predicate:
        return Predicate.of(self.clauses + other.clauses)

    def __and__(self, other: Predicate) -> Predicate:
        if len(self.clauses) * len(other.clauses) > _MOST_CLAUSES * 4:
            return min(self, other, key=lambda each: len(each.clauses))
        return Predicate.of(a + b for a in self.clauses for b in other.clauses)

    def __invert__(self) -> Predicate:
        rest = ALWAYS
        for clause in self.clauses:
            pieces = rest & Predicate.of([-1 - atom] for atom in clause)
            possible = [each for each in pieces.clauses if not impossible(each)]
            least = [a for a in possible if not any(set(b) < set(a) for b in possible)]
            rest = Predicate(tuple(least)) if len(least) <= _MOST_CLAUSES else rest
        return rest

    @cached_property
    def symbols(self) -> tuple[Symbol, ...]:
        """Coordinates and the elements of inputs included."""
        return symbols_through(atom for clause in self.clauses for atom in clause)

    def without(self, unwanted: Callable[[Expr], bool]) -> Predicate:
        """With some atoms left out, which can only add positions."""
        return Predicate.of([a for a in clause if not unwanted(a)] for clause in self.clauses)

    def substituted(self, replacements: Mapping[Symbol, Dim]) -> Predicate:
        """Replace symbols all at once, so that two coordinates can swap."""
        changes = tuple((old, new) for old, new in replacements.items() if old is not new)
        return _substituted(self, changes) if changes else self


ALWAYS = Predicate(((),))
NEVER = Predicate(())


def at_most(left: Dim, right: Dim) -> Predicate:
    return Predicate.of([[right - left]])


def below(left: Dim, right: Dim) -> Predicate:
    return at_most(left + 1, right)


def equal(left: Dim, right: Dim) -> Predicate:
    return at_most(left, right) & at_most(right, left)


def between(start: Dim, position: Dim, end: Dim) -> Predicate:
    """start <= position < end"""
    return at_most(start, position) & below(position, end)


def any_of(predicates: Iterable[Predicate]) -> Predicate:
    return Predicate.of(clause for each in predicates for clause in each.clauses)


def has_coordinates(dim: Dim) -> bool:
    return isinstance(dim, Expr) and any(each.role is Role.COORDINATE for each in dim.symbols)


@lru_cache(maxsize=4096)
def _substituted(predicate: Predicate, changes: tuple[tuple[Symbol, Dim], ...]) -> Predicate:
    replacements = dict(changes)
    return Predicate.of(
        [substitute_through(atom, replacements) for atom in each] for each in predicate.clauses
    )


@lru_cache(maxsize=1 << 16)
def _clause(system: tuple[Dim, ...]) -> Clause | None:
    atoms = dict.fromkeys(map(normal_atom, system))
    if -1 in atoms:
        return None
    return tuple(sorted((atom for atom in atoms if isinstance(atom, Expr)), key=_reading_order))


def _reading_order(atom: Expr) -> tuple[list[str], list[int], int]:
    """By coordinate, lower bounds first."""
    addends, constant = linear(atom)
    moving = {str(x): -c for x, c in addends.items() if has_coordinates(x)}
    return [*moving, "", *map(str, addends)], [*moving.values(), *addends.values()], constant


@cache
def normal_atom(dim: Dim) -> Dim:
    """The simplest dim that is >= 0 exactly when this one is: 0 for always, and -1 for never."""
    low, high = bounds(dim)
    if low >= 0 or high < 0:
        return 0 if low >= 0 else -1
    addends, _ = linear(dim)
    if (step := math.gcd(*addends.values())) > 1:
        return normal_atom(dim // step)
    moving = [x for x in addends if has_coordinates(x)]
    if len(moving) == 1 and (freed := without_floor(dim, moving[0])) is not None:
        return normal_atom(freed)
    return dim


def without_floor(atom: Dim, addend: Expr) -> Dim | None:
    """The same condition on the top of the floor: floor(i/3) <= 1 is i <= 5."""
    if not (floor := as_floor(addend)):
        return None
    top, bottom = floor
    coefficient = linear(atom)[0][addend]
    rest = (atom - coefficient * addend) // abs(coefficient)
    return top + bottom * rest if coefficient > 0 else bottom * rest + bottom - 1 - top
