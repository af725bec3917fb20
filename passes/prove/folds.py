"""Sums and other folds, each of which is a single unknown to the solver.

For each pair of an old and a new fold, it is told that the two are equal unless their terms differ
at some place, for which it gets a new unknown. Take attention over all N keys, and the first 128:

    sum(k < N) p(i, k) * v(k)    and    sum(k < Min(N, 128)) p(i, k) * v(k)

They can differ only at a place `k` with 128 <= k < N, so the least counterexample has N = 129.
"""

import itertools
from collections.abc import Iterable, Sequence
from functools import reduce

from .terms import REAL, Polynomial, Term, reachable
from .values import Typed, ValueTerms

_MOST_PAIRS = 48  # their number grows as a power of the depth to which folds nest


def folded(
    terms: ValueTerms, kind: str, variables: Sequence[Term], present: Term, value: Typed
) -> Term:
    """The fold of the value, over the places of the variables at which it is present."""
    term, dtype = value
    if not variables and present is terms.true and kind in ("min", "max"):
        return term
    if kind == "sum" and term is terms.number(0):  # the integer
        return term
    if term.sort != REAL:  # the dtype says where a sum wraps
        return terms.fold((kind, dtype), variables, present, term)
    if kind == "sum":
        return _real_sum(terms, variables, present, term)
    if kind == "mean":
        count = _real_sum(terms, variables, present, terms.number(1, REAL))
        return terms.mul(_real_sum(terms, variables, present, term), terms.inverse(count))
    if not variables and present is terms.true and kind == "prod":
        return term
    return terms.fold((kind, None), variables, present, term)


def in_range(terms: ValueTerms, variables: Iterable[Term]) -> Term:
    return terms.all(terms.within(each, terms.lengths[each]) for each in variables)


def _real_sum(terms: ValueTerms, variables: Sequence[Term], present: Term, term: Term) -> Term:
    """Whatever does not depend on the variables is taken out."""
    zero = terms.number(0, REAL)
    if not variables:
        return terms.choose(present, term, zero)
    parts = [zero]
    for monomial, factor in terms.polynomial(term).items():
        varying = tuple(x for x in monomial if not x.free.isdisjoint(variables))
        outer: Polynomial = {tuple(x for x in monomial if x not in varying): factor}
        if varying or present is not in_range(terms, variables):
            inner = terms.of_polynomial({varying: 1}, REAL)
            total = terms.fold(("sum", None), variables, present, inner)
        else:
            total = terms.real(reduce(terms.mul, (terms.lengths[x] for x in variables)))
        parts.append(terms.mul(terms.of_polynomial(outer, REAL), total))
    return terms.add(*parts)


class FoldMatcher:
    """Gathers `axioms`, which hold for some values of their new unknowns."""

    def __init__(self, terms: ValueTerms) -> None:
        self._terms = terms
        self._matched: set[tuple[Term, Term]] = set()
        self.axioms: list[Term] = []

    def match(self, old: Sequence[Term], new: Sequence[Term]) -> None:
        olds, news = ([x for x in reachable(side) if x.head == "fold"] for side in (old, new))
        lost, gained = [x for x in olds if x not in news], [x for x in news if x not in olds]
        # A fold of both sides is a partner only where the other side has none of its own.
        for a, b in itertools.product(lost or olds, gained or news) if lost or gained else ():
            (kind, mine), (other, theirs) = a.data, b.data
            alike = (kind, len(mine), a.sort) == (other, len(theirs), b.sort)
            room = len(self._matched) < _MOST_PAIRS
            if alike and room and a is not b and (a, b) not in self._matched:
                self._matched.add((a, b))
                self.axioms.append(self._terms.implies(self._agree(a, b), self._terms.equal(a, b)))

    def _agree(self, a: Term, b: Term) -> Term:
        """That two folds have the same term at an unknown place."""
        terms = self._terms
        ((kind, _), mine), (_, theirs) = a.data, b.data
        places = [terms.unknown_place() for _ in mine]
        (here, was), (there, now) = self._at(a, places), self._at(b, places)
        self.match([here, was], [there, now])
        if kind == "sum" and a.sort == REAL:  # a term of 0 is as good as none
            zero = terms.number(0, REAL)
            return terms.equal(terms.choose(here, was, zero), terms.choose(there, now, zero))
        same = [terms.equal(here, there), terms.implies(here, terms.equal(was, now))]
        if kind == "tuple":  # two empty ones may still differ in shape
            pairs = zip(mine, theirs, strict=True)
            same += (terms.equal(terms.lengths[x], terms.lengths[y]) for x, y in pairs)
        return terms.all(same)

    def _at(self, fold: Term, places: Sequence[Term]) -> list[Term]:
        """Whether it has a term there, and that term."""
        changes = dict(zip(fold.data[1], places, strict=True))
        return [self._terms.substituted(arg, changes) for arg in fold.args]
