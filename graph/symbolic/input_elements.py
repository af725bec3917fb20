"""One element of a model's input, such as `attention_mask[i0, i3]`, as an unknown in a predicate.

To the algebra it is a symbol with the range of its dtype, which varies with the position as a
coordinate does. Nothing ties two of them together, so what is proved holds for any contents. Only
its position is kept here, and it moves when the coordinates in it are replaced.
"""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

from .algebra import substitute
from .expr import Dim, Role, Symbol, symbol, symbols_of


class InputElement(NamedTuple):
    input: str
    at: tuple[Dim, ...]  # a position outside the input stands for the nearest one within it
    low: int
    high: int


_elements: dict[Symbol, InputElement] = {}


@cache
def element_symbol(element: InputElement) -> Symbol:
    name = f"{element.input}[{', '.join(map(str, element.at))}]"
    found = symbol(name, element.low, element.high, Role.COORDINATE, serial=len(_elements))
    _elements[found] = element
    return found


def input_element(x: Dim) -> InputElement | None:
    return _elements.get(x) if isinstance(x, Symbol) else None


def symbols_through(dims: Iterable[Dim]) -> tuple[Symbol, ...]:
    """With those in the positions of input elements, each before the element that it places."""
    found: list[Symbol] = []
    for each in symbols_of(dims):
        found += (*symbols_through(_elements[each].at), each) if each in _elements else (each,)
    return tuple(dict.fromkeys(found))


def reads_input(dim: Dim) -> bool:
    return not isinstance(dim, int) and any(each in _elements for each in dim.symbols)


def places_in(dim: Dim) -> list[Dim]:
    """The positions at which the dim reads inputs."""
    elements = filter(None, map(input_element, symbols_through([dim])))
    return [place for element in elements for place in element.at]


def substitute_through(dim: Dim, replacements: Mapping[Symbol, Dim]) -> Dim:
    """As `substitute`, and also in the positions of input elements."""
    if not reads_input(dim):
        return substitute(dim, replacements)
    moved: dict[Symbol, Dim] = {}
    for each in symbols_of([dim]):
        if element := _elements.get(each):
            at = tuple(substitute_through(place, replacements) for place in element.at)
            moved[each] = element_symbol(element._replace(at=at))
    return substitute(dim, {**moved, **replacements})
