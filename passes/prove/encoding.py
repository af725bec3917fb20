"""The wires of a rewrite as functions from a position to a term.

A core op gives its element, and a file op the elements of its expansion. Any other op is an
unknown function of all its inputs, which still tells that equal inputs give equal results.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from ...graph import Fact, FileOp, Node, Op, Undetermined, Wire
from ...graph.axes import AxesMapping
from ...graph.dtypes import BOOL, DType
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
    opaque,
)
from ...graph.ops import Const, Item, Pack, Sizes
from ...graph.ops.scalars import COMPARISONS
from ...graph.places import regroupings
from ...graph.requirements import Requirement, equal_dims
from ...graph.symbolic import Dim, Symbol
from ...graph.traits import Purpose
from .arithmetic import ScalarTerms, Typed
from .constants import Reader, constant_reader
from .terms import INT, Term

_MOST_TERMS = 20_000  # past this the question would cost more than samples do


@dataclass(frozen=True, eq=False)
class Encoded:
    fact: Fact
    read: Reader
    items: Sequence[Encoded] | None = None  # of a sequence


@dataclass
class Needs:
    """What some nodes need in order to run."""

    sizes: list[Requirement] = field(default_factory=list[Requirement])
    indices: list[tuple[Encoded, Dim]] = field(default_factory=list[tuple[Encoded, Dim]])


class Encoder:
    """Raises Undetermined for what cannot be put into terms."""

    def __init__(self, terms: ScalarTerms) -> None:
        self.terms = terms
        self.tensors: dict[Wire, Encoded] = {}
        self.needs: dict[Node[Op], Needs] = {}

    def unknown(self, name: object, fact: Fact) -> Encoded:
        """A tensor of which only its fact is known."""
        if fact.value is not None:
            return Encoded(fact, constant_reader(self.terms, fact.value))
        if fact.symbolic is not None:
            return self._by_element(
                Sizes(tuple(fact.dims()), fact.symbolic.shape, fact.dtype), [], fact
            )
        items = [self.unknown((name, k), each) for k, each in enumerate(fact.items or ())] or None
        return Encoded(fact, lambda at: self.terms.unknown(name, fact.dtype, *at), items)

    def add(self, nodes: Iterable[Node[Op]], originals: Mapping[Wire, Wire]) -> None:
        for node in nodes:
            if node.output not in self.tensors:
                self.needs[node] = needs = Needs()
                inputs = [self.tensors[wire] for wire in node.inputs]
                results = self._results(node, inputs, needs, originals.get(node.output))
                self.tensors.update(zip(node.outputs, results, strict=True))

    def _results(
        self, node: Node[Op], inputs: Sequence[Encoded], needs: Needs, identity: object
    ) -> Sequence[Encoded]:
        op, facts = node.op, node.input_facts
        if isinstance(op, Const):
            return [self.unknown(None, Fact.of(op.value))]
        if isinstance(op, Pack | Item):
            return [_packed(node, inputs)]
        settled = not op.unsettled(facts)
        if isinstance(op, FileOp) and op.pure and settled and (wired := op.wired(facts)):
            inner = dict(zip(wired.inputs, inputs, strict=True))
            for each in wired.nodes:
                results = self._results(
                    each, [inner[wire] for wire in each.inputs], needs, identity
                )
                inner.update(zip(each.outputs, results, strict=True))
            for wire, own in zip(wired.outputs, node.outputs, strict=True):
                if wire.fact.items is None:
                    needs.sizes += equal_dims(wire.fact.shape, own.fact.shape)
            return [inner[wire] for wire in wired.outputs]
        needs.sizes += op.requires(facts, node.output.fact)
        indices = (use for use in node.traits.uses if use.purpose is Purpose.INDEX)
        needs.indices += ((inputs[use.slot], use.limit) for use in indices)
        if len(node.outputs) == 1 and op.pure and op.element(facts, node.output.fact):
            return [self._by_element(op, inputs, node.output.fact, facts)]
        # Two runs of an impure op are alike only if they are one node, or draw from one stream.
        name = op if op.pure or op.stream else identity or node
        return [self._opaque((name, wire.slot), inputs, facts, wire.fact) for wire in node.outputs]

    def _opaque(
        self, name: object, inputs: Sequence[Encoded], facts: Sequence[Fact], output: Fact
    ) -> Encoded:
        whole = AxesMapping(tuple((None,) * fact.rank for fact in facts), (None,) * output.rank)
        return self._tensor(opaque(name, whole, facts, output), inputs, facts, output)

    def _by_element(
        self, op: Op, inputs: Sequence[Encoded], output: Fact, facts: Sequence[Fact] = ()
    ) -> Encoded:
        element = op.element(facts, output)
        assert element is not None
        return self._tensor(element, inputs, facts, output)

    def _tensor(
        self, element: Element, inputs: Sequence[Encoded], facts: Sequence[Fact], output: Fact
    ) -> Encoded:
        reading = _Reading(self.terms, inputs, facts, output)

        @cache
        def read(at: tuple[Term, ...]) -> Term:
            if len(self.terms) > _MOST_TERMS:
                raise Undetermined("it is too large to prove")
            return reading.value(element, dict(zip(coordinates(len(at)), at, strict=True))).term

        return Encoded(output, lambda at: read(tuple(at)))


def _packed(node: Node[Op], inputs: Sequence[Encoded]) -> Encoded:
    def no_elements(at: Sequence[Term]) -> Term:
        raise Undetermined("a sequence has no elements")

    if not isinstance(node.op, Item):
        return Encoded(node.output.fact, no_elements, inputs)
    if inputs[0].items is None:
        raise Undetermined("the length of a sequence is not known")
    return inputs[0].items[node.op.index]


@dataclass(frozen=True)
class _Reading:
    """The parts of one op's element, as terms."""

    terms: ScalarTerms
    inputs: Sequence[Encoded]
    facts: Sequence[Fact]
    output: Fact

    def value(self, element: Element, at: Mapping[Symbol, Term]) -> Typed:
        terms = self.terms
        match element:
            case Read(slot, places):
                lengths = self.facts[slot].shape
                position = [self._place(*each, at) for each in zip(places, lengths, strict=True)]
                return Typed(self.inputs[slot].read(position), self.facts[slot].dtype)
            case Regrouped():
                return Typed(self.inputs[0].read(self._regrouped(at)), self.output.dtype)
            case Number(number):
                return Typed(
                    terms.whole_number(terms.dim(number, at), self.output.dtype), self.output.dtype
                )
            case Apply(function, operands):
                if isinstance(function.name, str):
                    values = [self.value(each, at) for each in operands]
                else:  # the numbers that an opaque function takes are positions
                    values = [self._argument(each, at) for each in operands]
                dtype: DType = BOOL if function.name in COMPARISONS else self.output.dtype
                return Typed(terms.apply(function, values, dtype), dtype)
            case Choice(limits, then, otherwise):
                condition = self._holds(limits, at)
                if otherwise is None or condition.head == "number":
                    return self.value(otherwise if otherwise and not condition.data else then, at)
                (a, dtype), (b, _) = self.value(then, at), self.value(otherwise, at)
                return Typed(terms.choose(condition, a, b), dtype)
            case Fold():
                return self._fold(element, at)

    def _argument(self, element: Element, at: Mapping[Symbol, Term]) -> Typed:
        if isinstance(element, Number):
            return Typed(self.terms.dim(element.value, at), self.output.dtype)
        return self.value(element, at)

    def _holds(self, limits: Iterable[Dim], at: Mapping[Symbol, Term]) -> Term:
        terms = self.terms
        return terms.all(terms.at_most(terms.number(0), terms.dim(each, at)) for each in limits)

    def _place(self, place: Dim | Lookup, length: Dim, at: Mapping[Symbol, Term]) -> Term:
        terms = self.terms
        if not isinstance(place, Lookup):
            return terms.dim(place, at)
        index = self.value(place.index, at).term
        if index.sort != INT:
            raise Undetermined("its indices are no integers")
        backward = terms.below(index, terms.number(0))
        return terms.choose(backward, terms.add(index, terms.dim(length)), index)

    def _regrouped(self, at: Mapping[Symbol, Term]) -> list[Term]:
        """Each run of axes is merged and split on its own, which keeps most of it linear."""
        terms, before, after = self.terms, self.facts[0].shape, self.output.shape
        position = [terms.number(0)] * len(before)
        for olds, news in regroupings(before, after):
            flat = terms.number(0)
            for axis in news:
                length = terms.atom(terms.dim(after[axis]))
                flat = terms.add(terms.mul(flat, length), at[coordinates(len(after))[axis]])
            for axis in reversed(olds[1:]):
                length = terms.atom(terms.dim(before[axis]))
                position[axis], flat = terms.mod(flat, length), terms.div(flat, length)
            for axis in olds[:1]:
                position[axis] = flat
        return position

    def _fold(self, fold: Fold, at: Mapping[Symbol, Term]) -> Typed:
        """Variables are named by their depth, so that equal folds are one term."""
        terms, inner = self.terms, dict(at)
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
        ranges = [terms.within(each, terms.lengths[each]) for each in variables]
        present = terms.all([*ranges, *self._presence(fold.term, inner)])
        term, dtype = self.value(fold.term, inner)
        return Typed(terms.reduction(fold.kind, variables, present, term), dtype)

    def _presence(self, term: Element, at: Mapping[Symbol, Term]) -> Iterator[Term]:
        while isinstance(term, Choice) and term.otherwise is None:
            yield self._holds(term.limits, at)
            term = term.then
