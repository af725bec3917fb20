"""Dims, and what ops require of them, as terms."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, reduce

from ...graph.requirements import Relation, Requirement
from ...graph.symbolic import Dim, Expr, Predicate, Role, Shape, Symbol, parts_of
from ...graph.symbolic.input_elements import input_element, reads_input
from .solver import Solution, impossible
from .terms import INT, Term, Terms

Position = Mapping[Symbol, Term]

_LIKELY_SIZES = (1, 12)  # if all sizes may be one of these, the solver need not be asked

_parts_of = lru_cache(maxsize=8192)(parts_of)


class SizeTerms(Terms):
    def __init__(self) -> None:
        super().__init__()
        self.symbols: dict[Symbol, Term] = {}
        self.inputs: dict[str, Callable[[Sequence[Term]], Term]] = {}  # that regions may read
        self._dims: dict[Expr, Term] = {}

    def dim(self, dim: Dim, at: Position | None = None) -> Term:
        """`at` has the coordinates that the dim names."""
        if not isinstance(dim, Expr):
            return self.number(int(dim))
        if element := input_element(dim):
            places = [self.dim(place, at) for place in element.at]
            if element.input not in self.inputs:
                return self.call(("input", element.input), INT, *places)
            found = self.inputs[element.input](places)
            return found if found.sort == INT else self.choose(found, *map(self.number, (1, 0)))
        if reads_input(dim) or (at and any(each in at for each in dim.symbols)):
            at = at or {}
            return at[dim] if isinstance(dim, Symbol) else self._expression(dim, at)
        if dim not in self._dims:
            if isinstance(dim, Symbol):
                name = dim.name if dim.role is Role.INPUT else dim
                self.symbols[dim] = self.call(("size", name), INT)
            self._dims[dim] = (
                self.symbols[dim] if isinstance(dim, Symbol) else self._expression(dim)
            )
        return self._dims[dim]

    def _expression(self, dim: Expr, at: Position | None = None) -> Term:
        kind, operands = _parts_of(dim)
        parts = [self.dim(each, at) for each in operands]
        if kind == "IfEqual":
            return self.choose(self.equal(parts[0], parts[1]), parts[2], parts[3])
        if kind == "FloorDiv":
            return self.floor_div(*parts)
        meanings = {"Add": self.add, "Mul": self.mul, "Min": self.least, "Max": self.greatest}
        return reduce(meanings[kind], parts)

    def floor_div(self, top: Term, bottom: Term) -> Term:
        """For a divisor of either sign. One that is 0 leaves the result open."""
        zero = self.number(0)
        if bottom.head == "number" and bottom.data > 0:
            return self.div(top, bottom)
        negated = self.make("div", INT, (self.sub(zero, top), self.sub(zero, bottom)))
        return self.choose(self.below(zero, bottom), self.div(top, bottom), negated)

    def inside(self, at: Sequence[Term], shape: Shape) -> Term:
        return self.all(map(self.within, at, map(self.dim, shape)))

    def requirement(self, requirement: Requirement) -> Term:
        left, right = self.dim(requirement.left), self.dim(requirement.right)
        if requirement.relation is Relation.AT_MOST:
            return self.at_most(left, right)
        if requirement.relation is Relation.USUALLY:
            return self.true
        stretches = requirement.relation is Relation.STRETCHES
        return self.any([self.equal(left, right), *[self.equal(left, self.number(1))] * stretches])

    def counts_forward(self, index: Term) -> bool:
        """Whether it only adds and multiplies positions and sizes, so that it is never negative."""
        sizes = {term for symbol, term in self.symbols.items() if symbol.low >= 0}
        return all(
            factor >= 0 and all(atom in self.lengths or atom in sizes for atom in monomial)
            for monomial, factor in self.polynomial(index).items()
        )

    def predicate(self, predicate: Predicate, at: Position) -> Term:
        zero = self.number(0)
        return self.any(
            self.all(self.at_most(zero, self.dim(atom, at)) for atom in clause)
            for clause in predicate.clauses
        )

    def bounds(self) -> list[Term]:
        """What holds for each symbol that has been met."""
        return [
            self.at_most(*pair)
            for symbol, term in self.symbols.items()
            for pair in ((self.number(symbol.low), term), (term, self.number(symbol.high)))
        ]

    def minimize(self, solution: Solution, size: Term, low: int = 0) -> None:
        """By bisection, after a look at small values, where most answers lie."""
        solution.watch(size)
        high, step = int(solution.values.get(size, low)), 1
        while low < high:
            guess, step = min(low + step - 1, (low + high) // 2), step * 8
            if solution.prefer(self.at_most(size, self.number(guess))):
                high = int(solution.values[size])
            else:
                low = guess + 1
        solution.prefer(self.at_most(size, self.number(high)))


@lru_cache(maxsize=1024)
def nearest_sizes(
    requirements: tuple[Requirement, ...],
    wishes: tuple[Requirement, ...],
    wanted: tuple[tuple[Symbol, int], ...],
) -> dict[str, int] | None:
    """Sizes that meet the requirements, and then as many wishes and wanted sizes as can be.

    A size that cannot be as wanted is the nearest below that, or else the least above.
    """
    terms = SizeTerms()
    hard, soft = ([terms.requirement(each) for each in group] for group in (requirements, wishes))
    targets = [(terms.dim(symbol), size) for symbol, size in wanted]
    solution = Solution([*hard, *terms.bounds()], list(terms.symbols.values()))
    if not solution.exists:
        return None
    # The others must not become 0 or 1 to make room, unless the first leaves them no choice.
    soft += (terms.equal(term, terms.number(size)) for term, size in targets[:1])
    soft += (terms.at_most(terms.number(min(size, 2)), term) for term, size in targets[1:])
    for wish in () if solution.prefer(*soft) else soft:
        solution.prefer(wish)
    for term, size in targets:
        if solution.prefer(terms.equal(term, terms.number(size))):
            continue
        gap = terms.sub(terms.number(size), term)
        if solution.prefer(terms.at_most(terms.number(0), gap)):
            terms.minimize(solution, gap)
        else:
            terms.minimize(solution, term, size)
    return {symbol.name: int(solution.values[term]) for symbol, term in terms.symbols.items()}


def may_hold(requirements: Iterable[Requirement]) -> bool:
    """False only if no sizes provably meet them all."""
    return _may_hold(tuple(requirements))


@lru_cache(maxsize=1024)
def _may_hold(requirements: tuple[Requirement, ...]) -> bool:
    for size in _LIKELY_SIZES:
        sizes = {each.name: max(size, each.low) for x in requirements for each in x.symbols}
        with suppress(ZeroDivisionError):
            if all(each.holds(sizes) for each in requirements):
                return True
    terms = SizeTerms()
    return not impossible([*map(terms.requirement, requirements), *terms.bounds()])
