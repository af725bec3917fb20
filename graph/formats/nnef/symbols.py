"""tract's symbols, and the bounds that `tract_assert` puts on them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ...symbolic import LARGEST_SIZE, Dim, Expr, Symbol, bounds, substitute, symbol
from . import syntax
from .arguments import as_dim
from .interpreter import Interpreter
from .parser import parse_expression
from .values import Invalid

_ROUNDS = 8
# `left relation right` claims that sign * (right - left) >= margin, for each of these pairs.
_RELATIONS = {
    "<": [(1, 1)],
    "<=": [(1, 0)],
    "==": [(1, 0), (-1, 0)],
    ">=": [(-1, 0)],
    ">": [(-1, 1)],
}


class Symbols:
    def __init__(self) -> None:
        self._meanings: dict[str, Dim] = {}
        self._open = False

    def find(self, name: str, declare: bool) -> Dim | None:
        if name not in self._meanings and (declare or self._open):
            self._meanings[name] = symbol(name)
        return self._meanings.get(name)

    def bind(self, declared: Sequence[Dim], actual: Sequence[Dim]) -> None:
        """The symbols of a submodel stand for the sizes of the tensors that it is given."""
        for own, outer in zip(declared, actual, strict=False):
            if isinstance(own, Symbol) and self._meanings.get(own.name) is own:
                self._meanings[own.name] = outer

    def declare(
        self, extensions: Iterable[syntax.Extension], interpreter: Interpreter, file: str
    ) -> None:
        claims: list[Dim] = []
        self._open = True
        for extension in extensions:
            if extension.name == "tract_symbol":
                self.find(extension.argument, declare=True)
            # `scenario: S == 1` holds in one scenario only, so it proves nothing.
            elif extension.name == "tract_assert" and ":" not in extension.argument:
                interpreter.place = extension.place
                assertion = parse_expression(extension.argument, file, extension.place)
                claims += _nonnegatives(assertion, interpreter)
        self._open = False
        self._meanings |= _bounded(map(symbol, self._meanings), claims)


def _nonnegatives(assertion: syntax.Syntax, interpreter: Interpreter) -> list[Dim]:
    """The dims that the assertion claims to be at least 0."""
    rest = assertion.rest if isinstance(assertion, syntax.Chain) else []
    relations = [k for k, (operator, _) in enumerate(rest) if operator in _RELATIONS]
    if not isinstance(assertion, syntax.Chain) or len(relations) != 1:
        raise Invalid("an assertion compares two sizes with <, <=, ==, >= or >")
    (at,) = relations
    left = interpreter.evaluate(syntax.Chain(assertion.first, rest[:at]), {})
    right = interpreter.evaluate(syntax.Chain(rest[at][1], rest[at + 1 :]), {})
    gap = as_dim(right) - as_dim(left)
    return [sign * gap - margin for sign, margin in _RELATIONS[rest[at][0]]]


def _bounded(symbols: Iterable[Symbol], claims: list[Dim]) -> dict[str, Symbol]:
    """The symbols with ranges that the claims imply. What a range cannot say is dropped."""
    current: dict[Symbol, Symbol] = {each: each for each in symbols}
    for _ in range(_ROUNDS):
        before = dict(current)
        for claim in claims:
            if bounds(substitute(claim, current))[1] < 0:
                raise Invalid("no sizes meet all of its assertions")
            for each in claim.symbols if isinstance(claim, Expr) else ():
                current[each] = _narrowed(each, claim, current)
        if current == before:
            break
    return {each.name: narrow for each, narrow in current.items()}


def _narrowed(original: Symbol, claim: Dim, current: dict[Symbol, Symbol]) -> Symbol:
    known = current[original]
    rest = substitute(claim, {original: 0})
    slope = substitute(claim, {original: 1}) - rest
    if not isinstance(slope, int) or not slope or claim != rest + slope * original:
        return known
    slack = bounds(substitute(rest, current))[1]
    if slack >= abs(slope) * LARGEST_SIZE:
        return known
    if slope > 0:
        return symbol(known.name, max(known.low, -(int(slack) // slope)), known.high)
    return symbol(known.name, known.low, min(known.high, int(slack) // -slope))
