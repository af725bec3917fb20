"""What a tensor holds at each position, as a function of its coordinates.

A formula is a few cases, each a condition and the value there. An additive causal mask is "0 where
i1 <= i0" and "-inf where i0 < i1". Where the contents are only partly known, cases overlap: `causal
and padding` is "1 where i1 <= i0" and "0 anywhere". So a condition is an upper bound on where its
value occurs, and a value is certain at a position only if no other case holds there.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple, TypeAlias

from ...graph.symbolic import (
    ALWAYS,
    NEVER,
    Dim,
    Expr,
    Predicate,
    Shape,
    Symbol,
    any_of,
    within,
)
from ...graph.symbolic.input_elements import substitute_through

SWAMPING = 1e30
"""Added to a float this large, any ordinary number is lost in the rounding."""

_MOST_CASES = 16


class Vague(Enum):
    UNKNOWN = "unknown"
    SWAMPED = "swamped"  # a swamping number plus an unknown one


class Ratio(NamedTuple):
    """A quotient of floats, which is exact once it is rounded to an integer."""

    top: Dim
    bottom: int


@dataclass(frozen=True)
class Interval:
    """Some number from `low` to `high`, and no NaN."""

    low: float
    high: float


Entry: TypeAlias = Dim | float | Ratio | Interval | Vague
"""A whole number is an int whatever the dtype, and so is a boolean."""


class Case(NamedTuple):
    where: Predicate
    value: Entry


@dataclass(frozen=True)
class Formula:
    """Each position holds the value of one of the cases that hold there."""

    cases: tuple[Case, ...]

    @staticmethod
    def of(cases: Iterable[tuple[Predicate, Entry]], shape: Shape) -> Formula:
        places: dict[Entry, Predicate] = {}
        for where, value in cases:
            value = Vague.UNKNOWN if isinstance(value, Expr) and value.unwieldy else value
            places[value] = places.get(value, NEVER) | where
        if len(places) > _MOST_CASES:
            return UNKNOWN
        short = (Case(within(where, shape), value) for value, where in places.items())
        found = tuple(case for case in short if case.where != NEVER)
        if not found or Case(ALWAYS, Vague.UNKNOWN) in found:  # but a fill is no ordinary number
            return Formula((*UNKNOWN.cases, *(case for case in found if swamps(case.value))))
        return Formula(found)

    @staticmethod
    def everywhere(value: Entry) -> Formula:
        return Formula((Case(ALWAYS, value),))

    @property
    def vague(self) -> bool:
        return any(isinstance(case.value, Vague) for case in self.cases)

    def where(self, test: Callable[[Entry], bool]) -> Predicate:
        """Holds at least wherever the value passes the test."""
        return any_of(case.where for case in self.cases if test(case.value))

    def unless(self, value: Entry) -> Predicate:
        """Holds at least wherever the value is another one."""
        return self.where(lambda other: other != value)

    def moved(self, places: Mapping[Symbol, Dim], only: Predicate = ALWAYS) -> list[Case]:
        """The cases in new coordinates, given each old coordinate in terms of the new ones."""

        def value_at(value: Entry) -> Entry:
            if isinstance(value, Ratio):
                return Ratio(substitute_through(value.top, places), value.bottom)
            return substitute_through(value, places) if isinstance(value, Expr) else value

        return [Case(only & at.substituted(places), value_at(value)) for at, value in self.cases]


UNKNOWN = Formula.everywhere(Vague.UNKNOWN)


def number(value: float) -> Entry:
    if math.isnan(value):
        return Vague.UNKNOWN
    return (
        int(value) if isinstance(value, int) or (abs(value) < 2**53 and value % 1 == 0) else value
    )


def swamps(value: Entry) -> bool:
    if isinstance(value, Interval):
        return value.low >= SWAMPING or value.high <= -SWAMPING
    return value is Vague.SWAMPED or (isinstance(value, float) and abs(value) >= SWAMPING)
