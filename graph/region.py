"""The positions of a wire that matter."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .dtypes import Array
from .symbolic import Expr, Predicate, Role, Symbol, coordinate, screen_text, sympy_text
from .symbolic.input_elements import input_element, symbols_through

_SMALL = 2**15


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
        return tuple(sorted(int(each.name[1:]) for each in named if not input_element(each)))

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names of the inputs whose contents the predicate reads."""
        elements = filter(None, map(input_element, self.predicate.symbols))
        return tuple(dict.fromkeys(each.input for each in elements))

    @property
    def symbols(self) -> tuple[Symbol, ...]:
        """The model's sizes that the predicate names."""
        return tuple(each for each in self.predicate.symbols if each.role is not Role.COORDINATE)

    def mask(
        self,
        shape: Sequence[int],
        sizes: Mapping[str, int],
        inputs: Mapping[str, Array] | None = None,
    ) -> Array:
        """True at each position that matters. An axis that is not named has length 1.

        A condition on an input that is not given is taken to hold.
        """
        given = {name: inputs[name] for name in self.inputs if inputs and name in inputs}

        def unknown(atom: Expr) -> bool:
            elements = filter(None, map(input_element, symbols_through([atom])))
            return any(each.input not in given for each in elements)

        known = self.predicate.without(unknown)
        concrete = known.substituted({each: sizes[each.name] for each in self.symbols})
        axes = self.axes
        lengths = [length if axis in axes else 1 for axis, length in enumerate(shape)]
        grids = np.indices(lengths, sparse=True)
        positions = {coordinate(axis).name: grid for axis, grid in enumerate(grids)}
        for each in concrete.symbols:
            if element := input_element(each):
                at = [x if isinstance(x, int) else x.compute(positions) for x in element.at]
                positions[each.name] = _read(given[element.input], at)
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


def _read(array: Array, at: Sequence[Array | int]) -> Array:
    """In integers that no sum or product in a predicate can overflow."""
    array = np.asarray(array)
    if not array.size:
        return np.zeros((), np.int64)
    places = (np.clip(x, 0, length - 1) for x, length in zip(at, array.shape, strict=True))
    found = np.asarray(array[tuple(np.asarray(x, np.int64) for x in places)])
    return found.astype(np.int64 if (abs(found.astype(float)) < _SMALL).all() else object)
