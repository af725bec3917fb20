"""The positions of a wire that matter."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .dtypes import Array
from .symbolic import Predicate, Role, Symbol, coordinate, screen_text, sympy_text


@dataclass(frozen=True)
class Region:
    """No output of the model depends on what the wire holds where the predicate is false.

    With `if_finite`, that is so only while those values are finite: `x * 0` and `x + -inf` hide
    any ordinary number, but not a NaN.
    """

    predicate: Predicate
    if_finite: bool = False

    @property
    def axes(self) -> tuple[int, ...]:
        """The axes whose coordinates the predicate names."""
        named = (each for each in self.predicate.symbols if each.role is Role.COORDINATE)
        return tuple(sorted(int(each.name[1:]) for each in named))

    @property
    def symbols(self) -> tuple[Symbol, ...]:
        """The model's sizes that the predicate names."""
        return tuple(each for each in self.predicate.symbols if each.role is not Role.COORDINATE)

    def mask(self, shape: Sequence[int], sizes: Mapping[str, int]) -> Array:
        """True at each position that matters. An axis that is not named has length 1."""
        concrete = self.predicate.substituted({each: sizes[each.name] for each in self.symbols})
        lengths = [length if axis in self.axes else 1 for axis, length in enumerate(shape)]
        grids = np.indices(lengths, sparse=True)
        positions = {coordinate(axis).name: grid for axis, grid in enumerate(grids)}
        inside = np.zeros(lengths, bool)
        for clause in concrete.clauses:
            holds = np.True_
            for atom in clause:
                holds = holds & (atom.compute(positions) >= 0)
            inside |= holds
        return inside

    def sympy_text(self) -> str:
        """The predicate as `sympy.sympify` reads it."""
        return sympy_text(self.predicate)

    def __str__(self) -> str:
        return screen_text(self.predicate)
