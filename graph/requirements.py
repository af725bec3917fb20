"""What an op needs of its inputs' sizes, where facts cannot tell before the run."""

from collections.abc import Iterable, Mapping
from enum import Enum
from itertools import pairwise
from typing import NamedTuple

from .symbolic import (
    Dim,
    Shape,
    Symbol,
    provably_differ,
    provably_le,
    provably_lt,
    substitute,
    symbols_of,
    value_of,
)


class Relation(Enum):
    EQUAL = "=="
    AT_MOST = "<="
    STRETCHES = "broadcasts to"  # it is equal, or 1
    USUALLY = "is usually"  # it may be anything, but callers make it equal


class Requirement(NamedTuple):
    left: Dim
    relation: Relation
    right: Dim

    @property
    def symbols(self) -> tuple[Symbol, ...]:
        return symbols_of((self.left, self.right))

    def holds(self, sizes: Mapping[str, int]) -> bool:
        left, right = value_of(self.left, sizes), value_of(self.right, sizes)
        if self.relation is Relation.AT_MOST:
            return left <= right
        stretched = left == 1 and self.relation is Relation.STRETCHES
        return left == right or stretched or self.relation is Relation.USUALLY

    def fails_at(self, size: Symbol, value: int) -> bool:
        """Whether it provably fails with that value, whatever the other sizes are."""
        left, right = (substitute(dim, {size: value}) for dim in (self.left, self.right))
        if self.relation is Relation.AT_MOST:
            return provably_lt(right, left)
        stretches = self.relation is Relation.STRETCHES and not provably_differ(left, 1)
        return provably_differ(left, right) and not (stretches or self.relation is Relation.USUALLY)

    def as_usual(self) -> "Requirement":
        """Without the cases in which much of a model does nothing."""
        return self if self.relation is Relation.AT_MOST else self._replace(relation=Relation.EQUAL)


def equal_dims(left: Iterable[Dim], right: Iterable[Dim]) -> list[Requirement]:
    return [Requirement(a, Relation.EQUAL, b) for a, b in zip(left, right, strict=True) if a != b]


def ascending(*dims: Dim) -> list[Requirement]:
    pairs = pairwise(dims)
    return [Requirement(a, Relation.AT_MOST, b) for a, b in pairs if not provably_le(a, b)]


def not_negative(dims: Iterable[Dim]) -> list[Requirement]:
    return [each for dim in dims for each in ascending(0, dim)]


def stretching(shape: Shape, to: Shape) -> list[Requirement]:
    pairs = zip(reversed(shape), reversed(to), strict=False)
    return [Requirement(a, Relation.STRETCHES, b) for a, b in pairs if a not in (1, b)]
