"""Terms for the solver, in a normal form that settles most questions without it.

Equal terms are one object, and numbers are polynomials over whatever else there is. So a slice of
a slice reads `x(i + 2 + 3)` where the fused one reads `x(i + 5)`, and these are the same term. A
remainder is written `f - r * (f div r)`, so that splitting an axis and merging it again cancels.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from fractions import Fraction
from operator import attrgetter
from typing import Any, TypeAlias

from ...graph import Undetermined

BOOL, INT, REAL, OPAQUE = "Bool", "Int", "Real", "Opaque"

_MOST_WORK = 150_000  # terms and arguments handled: sums within sums multiply them
_MOST_MONOMIALS = 48  # past this a product is not multiplied out, since that can double each time


class Term:
    """`head` is one of SMT-LIB's functions, or `number`, `sum`, `call`, `bound` or `fold`."""

    __slots__ = ("args", "data", "free", "head", "id", "sort")

    def __init__(self, id: int, head: str, sort: str, args: tuple[Term, ...], data: Any) -> None:
        self.id, self.head, self.sort, self.args, self.data = id, head, sort, args, data
        self.free = frozenset([self]) if head == "bound" else _NO_TERMS  # variables of folds
        for arg in args:
            if arg.free:
                self.free = self.free | arg.free if self.free else arg.free


_NO_TERMS = frozenset[Term]()
_age = attrgetter("id")

Monomial: TypeAlias = tuple[Term, ...]
Polynomial: TypeAlias = dict[Monomial, int | Fraction]


def order_of(atom: Term) -> tuple[str, int, int]:
    """By function before age, so that both sides of a rewrite order their factors alike.

    A choice stands where its older branch would: `w * x` may have to equal `w * (x if c else y)`.
    """
    first = atom
    while first.head == "ite":
        first = min(first.args[1:], key=_age)
    return first.data if first.head == "call" else first.head, first.id, atom.id


class Terms:
    """The terms of one question."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Term] = {}
        self._room = _MOST_WORK
        self._names: dict[Hashable, str] = {}
        self.lengths: dict[Term, Term] = {}  # of the axis, for a variable that is a position on one
        self.true, self.false = (self.make("number", BOOL, (), each) for each in (True, False))

    def make(self, head: str, sort: str, args: Sequence[Term], data: Hashable = None) -> Term:
        self._room -= 1 + len(args)
        if self._room < 0:
            raise Undetermined("the question is too large")
        key = head, sort, tuple(args), data
        if (term := self._known.get(key)) is None:
            term = self._known[key] = Term(len(self._known), *key)
        return term

    def call(self, function: Hashable, sort: str, *args: Term) -> Term:
        """An uninterpreted function. Names go by first use, so that layers ask the same text."""
        key = function, sort, tuple(arg.sort for arg in args)
        return self.make("call", sort, args, self._names.setdefault(key, f"f{len(self._names)}"))

    def unknown_place(self) -> Term:
        """An integer that no term has named yet."""
        return self.call(("place", len(self._names)), INT)

    def number(self, value: int | Fraction, sort: str = INT) -> Term:
        return self.make("number", sort, (), value)

    def polynomial(self, term: Term) -> Polynomial:
        if term.head == "number":
            return {(): term.data} if term.data else {}
        return dict(term.data) if term.head == "sum" else {(term,): 1}

    def of_polynomial(self, polynomial: Polynomial, sort: str) -> Term:
        parts = [part for part in polynomial.items() if part[1]]
        if not parts or (len(parts) == 1 and not parts[0][0]):
            return self.number(parts[0][1] if parts else 0, sort)
        if len(parts) == 1 and len(parts[0][0]) == 1 and parts[0][1] == 1:
            return parts[0][0][0]
        parts.sort(key=lambda part: tuple(map(_age, part[0])))
        atoms = {atom: None for monomial, _ in parts for atom in monomial}
        return self.make("sum", sort, tuple(atoms), tuple(parts))

    def add(self, *terms: Term) -> Term:
        total: Polynomial = {}
        for term in terms:
            for monomial, factor in self.polynomial(term).items():
                total[monomial] = total.get(monomial, 0) + factor
        return self.of_polynomial(total, terms[0].sort)

    def sub(self, left: Term, right: Term) -> Term:
        total = self.polynomial(left)
        for monomial, factor in self.polynomial(right).items():
            total[monomial] = total.get(monomial, 0) - factor
        return self.of_polynomial(total, left.sort)

    def mul(self, left: Term, right: Term) -> Term:
        a, b = self.polynomial(left), self.polynomial(right)
        if min(len(a), len(b)) > 1 and len(a) * len(b) > _MOST_MONOMIALS:
            a, b = {(self.atom(left),): 1}, {(self.atom(right),): 1}
        total: Polynomial = {}
        for first, x in a.items():
            for second, y in b.items():
                atoms = (*first, *(z for z in second if z.head != "indicator" or z not in first))
                monomial = tuple(sorted(atoms, key=order_of))
                total[monomial] = total.get(monomial, 0) + x * y
        return self.of_polynomial(total, left.sort)

    def atom(self, term: Term) -> Term:
        """The same value as one factor, which a product does not multiply out."""
        return self.make("+", term.sort, (term,)) if len(self.polynomial(term)) > 1 else term

    def div(self, top: Term, bottom: Term) -> Term:
        """Rounds down. `bottom` is positive, or else the result does not matter."""
        divisor = self.polynomial(bottom)
        if len(divisor) != 1 or (step := next(iter(divisor.values()))) < 0:
            return self.make("div", INT, (top, bottom))
        (factors,) = divisor
        whole: Polynomial = {}
        rest: Polynomial = {}
        for monomial, times in self.polynomial(top).items():
            left = _without(monomial, factors)
            if left is not None and (times % step == 0 or not monomial):
                whole[left], rest[monomial] = times // step, times % step
            else:
                rest[monomial] = times
        remainder = self.of_polynomial(rest, INT)
        within = remainder in self.lengths and self.atom(self.lengths[remainder]) is bottom
        if within or (remainder.head == "number" and (not factors or not remainder.data)):
            return self.of_polynomial(whole, INT)
        return self.add(self.of_polynomial(whole, INT), self.make("div", INT, (remainder, bottom)))

    def mod(self, top: Term, bottom: Term) -> Term:
        return self.sub(top, self.mul(bottom, self.div(top, bottom)))

    def at_most(self, left: Term, right: Term) -> Term:
        gap = self.sub(right, left)
        if gap.head == "number":
            return self.truth(gap.data >= 0)
        return self.make("<=", BOOL, (self.number(0, gap.sort), gap))

    def below(self, left: Term, right: Term) -> Term:
        return self.negation(self.at_most(right, left))

    def within(self, position: Term, length: Term) -> Term:
        return self.all([self.at_most(self.number(0), position), self.below(position, length)])

    def equal(self, left: Term, right: Term) -> Term:
        if left is right or (left.head == right.head == "number"):
            return self.truth(left is right)
        if left.sort in (INT, REAL) and self.sub(left, right).head == "number":
            return self.false
        return self.make("=", BOOL, sorted((left, right), key=_age))

    def truth(self, holds: bool) -> Term:
        return self.true if holds else self.false

    def negation(self, term: Term) -> Term:
        if term.head in ("number", "not"):
            return term.args[0] if term.args else self.truth(not term.data)
        return self.make("not", BOOL, (term,))

    def all(self, terms: Iterable[Term]) -> Term:
        parts = [x for term in terms for x in (term.args if term.head == "and" else [term])]
        kept = sorted({term for term in parts if term is not self.true}, key=_age)
        if self.false in kept:
            return self.false
        return self.make("and", BOOL, kept) if len(kept) > 1 else kept[0] if kept else self.true

    def any(self, terms: Iterable[Term]) -> Term:
        return self.negation(self.all(map(self.negation, terms)))

    def implies(self, premise: Term, conclusion: Term) -> Term:
        return self.any([self.negation(premise), conclusion])

    def choose(self, condition: Term, then: Term, otherwise: Term) -> Term:
        """Among reals, a choice of a number is a product with 0 or 1, which sums can factor."""
        choice = self.select(condition, then, otherwise)
        if choice in (then, otherwise) or choice.sort != REAL:
            return choice
        condition, then, otherwise = choice.args
        if "number" not in (then.head, otherwise.head):
            return choice
        indicator = self.make("indicator", REAL, (condition,))
        return self.add(otherwise, self.mul(indicator, self.sub(then, otherwise)))

    def select(self, condition: Term, then: Term, otherwise: Term) -> Term:
        """A choice as one factor, which a product does not multiply out."""
        if condition.head == "number" or then is otherwise:
            return then if condition is self.true else otherwise
        if condition.head == "not":
            condition, then, otherwise = condition.args[0], otherwise, then
        return self.make("ite", then.sort, (condition, then, otherwise))

    def least(self, left: Term, right: Term) -> Term:
        left, right = sorted((left, right), key=_age)
        return self.choose(self.at_most(left, right), left, right)

    def greatest(self, left: Term, right: Term) -> Term:
        left, right = sorted((left, right), key=_age)
        return self.choose(self.at_most(left, right), right, left)

    def fold(self, kind: Hashable, variables: Sequence[Term], present: Term, term: Term) -> Term:
        """Over all values of the variables for which `present` holds."""
        made = self.make("fold", term.sort, (present, term), (kind, tuple(variables)))
        made.free -= set(variables)
        return made

    def substituted(self, term: Term, changes: dict[Term, Term]) -> Term:
        """With other terms for bound variables. `changes` gains each term on the way."""
        if term not in changes and term.free and term.head != "bound":
            changes[term] = self._rebuilt(term, changes)
        return changes.get(term, term)

    def _rebuilt(self, term: Term, changes: dict[Term, Term]) -> Term:
        if term.head == "fold":
            inner = {x: changes[x] for x in term.free if x in changes}
            return self.fold(*term.data, *(self.substituted(arg, inner) for arg in term.args))
        args = {arg: self.substituted(arg, changes) for arg in term.args}
        if term.head != "sum":
            return self.make(term.head, term.sort, [args[arg] for arg in term.args], term.data)
        return self.add(*(self._product(x, n, args, term.sort) for x, n in term.data))

    def _product(
        self, monomial: Monomial, factor: int | Fraction, args: Mapping[Term, Term], sort: str
    ) -> Term:
        product = self.number(factor, sort)
        for atom in monomial:
            product = self.mul(product, args[atom])
        return product


def _without(monomial: Monomial, factors: Monomial) -> Monomial | None:
    left = list(monomial)
    for atom in factors:
        if atom not in left:
            return None
        left.remove(atom)
    return tuple(left)


def reachable(roots: Iterable[Term]) -> list[Term]:
    """Arguments first. The inside of a fold is left out: to the solver, a fold is one unknown."""
    seen = set(roots)
    pending = list(seen)
    while pending:
        if (term := pending.pop()).head != "fold":
            for arg in term.args:
                if arg not in seen:
                    seen.add(arg)
                    pending.append(arg)
    return sorted(seen, key=_age)
