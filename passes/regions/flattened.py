"""Finding the row and the column again, after an input was flattened and then indexed.

TorchScript exports `mask[b, k]` as a Gather at `b*N + k` from the flattened mask. That reads the
row `floor((b*N + k)/N)`, which is `b` wherever `0 <= k < N`, and the column follows.
"""

from functools import lru_cache

from ...graph.symbolic import (
    NEVER,
    Dim,
    Expr,
    Shape,
    Symbol,
    between,
    parts_of,
    product,
    within,
)
from ...graph.symbolic.input_elements import (
    element_symbol,
    input_element,
    places_in,
    symbols_through,
)
from ...graph.symbolic.linear import linear
from .formula import Case, Formula, Vague


@lru_cache(maxsize=4096)
def unflattened(cases: tuple[Case, ...], shape: Shape, final: bool) -> tuple[Case, ...]:
    """If `final`, what still divides by a size is given up: nobody could read or prove it."""
    named = [x for case in cases for x in case.where.symbols]
    named += symbols_through(case.value for case in cases if isinstance(case.value, Expr))
    plainer: dict[Symbol, Dim] = {
        x: element_symbol(element._replace(at=tuple(_divided(at, shape) for at in element.at)))
        for x in named
        if (element := input_element(x)) and _is_obscure(x)
    }
    found = Formula(cases).moved(plainer) if plainer else cases
    if not final:
        return tuple(found)
    return tuple(
        Case(
            at.without(_is_obscure), Vague.UNKNOWN if isinstance(x, Expr) and _is_obscure(x) else x
        )
        for at, x in found
    )


def _is_obscure(dim: Dim) -> bool:
    return any(map(_divides_by_size, places_in(dim)))


def _divides_by_size(dim: Dim) -> bool:
    if not isinstance(dim, Expr) or isinstance(dim, Symbol):
        return False
    kind, operands = parts_of(dim)
    by_size = kind == "FloorDiv" and isinstance(operands[1], Expr)
    return by_size or any(map(_divides_by_size, operands))


def _divided(dim: Dim, shape: Shape) -> Dim:
    """With each quotient worked out whose remainder is in plain sight."""
    if not isinstance(dim, Expr) or not _divides_by_size(dim):
        return dim
    kind, operands = parts_of(dim)
    operands = [_divided(each, shape) for each in operands]
    if kind != "FloorDiv":
        return sum(operands) if kind == "Add" else product(operands) if kind == "Mul" else dim
    top, bottom = operands
    shares = (times * addend // bottom for addend, times in linear(top)[0].items())
    quotient = sum(each for each in shares if not _divides_by_size(each))
    fits = within(~between(0, top - quotient * bottom, bottom), shape) == NEVER
    return quotient if fits else top // bottom
