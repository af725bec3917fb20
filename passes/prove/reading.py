"""One op's element at a position, as a term."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

from ...graph import Fact, Undetermined
from ...graph.dtypes import BOOL, INT64, DType, accumulator
from ...graph.element import (
    Apply,
    Choice,
    Element,
    Fold,
    Lookup,
    Number,
    Read,
    Regrouped,
    coordinates,
    parts,
)
from ...graph.ops.scalars import COMPARISONS
from ...graph.places import regroupings
from ...graph.symbolic import Dim, Shape, Symbol
from .arithmetic import ScalarTerms
from .folds import folded, in_range
from .sizes import SizeTerms
from .terms import INT, Term
from .values import Strength, Typed

Reader: TypeAlias = Callable[[Sequence[Term]], Term]
_Position: TypeAlias = Mapping[Symbol, Term]


class ElementReader:
    """Like the kernels, it sums narrow floats in a wider type, and rounds once at the end."""

    def __init__(
        self,
        terms: ScalarTerms,
        element: Element,
        inputs: Sequence[Reader],
        facts: Sequence[Fact],
        output: Fact,
    ) -> None:
        self._terms, self._element = terms, element
        self._inputs, self._facts, self._output = inputs, facts, output
        self._read: dict[tuple[Term, ...], Term] = {}
        self._working: DType = output.dtype
        wide = accumulator(output.dtype)
        if terms.strength is Strength.BITS and wide != output.dtype and _accumulates(element):
            self._working = wide

    def at(self, position: Sequence[Term]) -> Term:
        if (key := tuple(position)) not in self._read:
            named = dict(zip(coordinates(len(key)), key, strict=True))
            value = self._value(self._element, named)
            self._read[key] = self._terms.cast(value, self._output.dtype)
        return self._read[key]

    def _value(self, element: Element, at: _Position) -> Typed:
        terms, working = self._terms, self._working
        match element:
            case Read(slot, places):
                fact = self._facts[slot]
                position = [self._place(*each, at) for each in zip(places, fact.shape, strict=True)]
                found = Typed(self._inputs[slot](position), fact.dtype)
                own = working if fact.dtype == self._output.dtype else fact.dtype
                return Typed(terms.cast(found, own), own)
            case Regrouped():
                position = [at[each] for each in coordinates(self._output.rank)]
                before = regrouped(terms, position, self._facts[0].shape, self._output.shape)
                return Typed(self._inputs[0](before), self._facts[0].dtype)
            case Number(number):
                return Typed(terms.cast(Typed(terms.dim(number, at), INT64), working), working)
            case Apply(function, operands):
                read = self._value if isinstance(function.name, str) else self._argument
                values = [read(each, at) for each in operands]
                dtype = BOOL if function.name in COMPARISONS else working
                return Typed(terms.apply(function, values, dtype), dtype)
            case Choice(limits, then, otherwise):
                condition = self._holds(limits, at)
                if otherwise is None or condition is terms.true:
                    return self._value(then, at)
                if condition is terms.false:
                    return self._value(otherwise, at)
                a, b = self._value(then, at), self._value(otherwise, at)
                return Typed(terms.choose(condition, a.term, b.term), a.dtype)
            case Fold():
                return self._fold(element, at)

    def _argument(self, element: Element, at: _Position) -> Typed:
        """The numbers that an opaque function takes are positions."""
        if isinstance(element, Number):
            return Typed(self._terms.dim(element.value, at), INT64)
        return self._value(element, at)

    def _holds(self, limits: Iterable[Dim], at: _Position) -> Term:
        terms = self._terms
        return terms.all(terms.at_most(terms.number(0), terms.dim(each, at)) for each in limits)

    def _place(self, place: Dim | Lookup, length: Dim, at: _Position) -> Term:
        terms = self._terms
        if not isinstance(place, Lookup):
            return terms.dim(place, at)
        index = self._value(place.index, at).term
        if index.sort != INT:
            raise Undetermined("its indices are no integers")
        if terms.counts_forward(index):
            return index
        backward = terms.below(index, terms.number(0))
        return terms.choose(backward, terms.add(index, terms.dim(length)), index)

    def _fold(self, fold: Fold, at: _Position) -> Typed:
        """Variables are named by their depth, so that equal folds are one term."""
        terms, inner = self._terms, dict(at)
        depth = 1 + max((x.data[0] for term in at.values() for x in term.free), default=0)
        variables: list[Term] = []
        for symbol, dim in fold.over:
            if dim == 1 and fold.kind != "tuple":
                inner[symbol] = terms.number(0)
                continue
            length = terms.dim(dim, at)
            inner[symbol] = variable = terms.make("bound", INT, (), (depth, len(variables), length))
            terms.lengths[variable] = length
            variables.append(variable)
        present = terms.all([in_range(terms, variables), *self._presence(fold.term, inner)])
        value = self._value(fold.term, inner)
        return Typed(folded(terms, fold.kind, variables, present, value), value.dtype)

    def _presence(self, term: Element, at: _Position) -> Iterator[Term]:
        while isinstance(term, Choice) and term.otherwise is None:
            yield self._holds(term.limits, at)
            term = term.then


def _accumulates(element: Element) -> bool:
    """Whether one step of its arithmetic feeds another, or it sums."""
    if isinstance(element, Apply) and not isinstance(element.function.name, str):
        return False
    steps = [part for part in parts(element) if isinstance(part, Apply | Fold)]
    return len(steps) > 1 or (isinstance(element, Fold) and element.kind not in ("min", "max"))


def regrouped(terms: SizeTerms, at: Sequence[Term], before: Shape, after: Shape) -> list[Term]:
    """Where the element at a position was before a reshape.

    Each run of axes is merged and split on its own, which keeps most of it linear.
    """
    position = [terms.number(0)] * len(before)
    for olds, news in regroupings(before, after):
        flat = terms.number(0)
        for axis in news:
            flat = terms.add(terms.mul(flat, terms.atom(terms.dim(after[axis]))), at[axis])
        for axis in reversed(olds[1:]):
            length = terms.atom(terms.dim(before[axis]))
            position[axis], flat = terms.mod(flat, length), terms.div(flat, length)
        for axis in olds[:1]:
            position[axis] = flat
    return position
