"""Can the sides of a rewrite differ? One question to the solver, for all inputs and sizes at once.

They differ if the old side runs and the new one does not, if the shapes differ, or if the elements
at one unknown position do. To the solver, a sum or any other fold is a single unknown. For each
pair of an old and a new fold, it is told that the two are equal unless their terms differ at some
place, for which it gets a new unknown. Take attention over all N keys, against the first 128:

    sum(k < N) p(i, k) * v(k)    and    sum(k < Min(N, 128)) p(i, k) * v(k)

They can differ only at a place `k` with 128 <= k < N, so the least counterexample has N = 129.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...graph import Region, Undetermined, Wire
from ...graph.dtypes import is_float
from ...graph.element import coordinates
from ...graph.evaluator import schedule
from ...graph.op import content_key
from ...graph.requirements import Requirement
from ...graph.rewrite import Rewrite
from ...graph.symbolic import Dim, Role
from .arithmetic import ORDINARY, ScalarTerms, Strength
from .constants import changed_positions
from .encoding import Encoded, Encoder, Needs
from .solver import Solution, impossible
from .terms import INT, OPAQUE, REAL, Term, reachable

_FEW_POSITIONS = 8  # these are compared one by one, which rarely needs the solver
_MOST_PAIRS = 48  # of folds
_SIZE_LADDER = (8, 80, 600, 5000)  # a counterexample's sizes are all kept below one of these


@dataclass(frozen=True)
class Assumptions:
    """What is known where a rewrite stands. The wires are the graph's."""

    sizes: Sequence[Requirement] = ()
    ranges: Mapping[Wire, tuple[Dim | float, Dim | float]] = field(default_factory=dict[Wire, Any])
    regions: Mapping[Wire, Region] = field(default_factory=dict[Wire, Region])
    finite: bool = False  # floats are ordinary numbers, which a mask's huge fill swamps


class Counterexample(NamedTuple):
    """Only a lead: the solver knows little of what most functions compute."""

    sizes: dict[str, int]
    elements: dict[Wire, dict[tuple[int, ...], float]]  # of the graph's wires that are tapped


class Question:
    """Raises Undetermined if the rewrite cannot be put into terms.

    With `aimed`, a changed weight differs only at a few of the places where it does. That leads a
    counterexample there, but the question then proves nothing.
    """

    def __init__(
        self, rewrite: Rewrite, strength: Strength, known: Assumptions, aimed: bool = False
    ) -> None:
        self._rewrite, self._known = rewrite, known
        self._terms = terms = ScalarTerms(strength, known.finite)
        self._encoder = encoder = Encoder(terms)
        self._serials = itertools.count()
        self._axioms: list[Term] = []
        self._gaps: list[Term] = []
        self._pairs_left = _MOST_PAIRS
        self._bounds: dict[Wire, tuple[Dim | float, Dim | float]] = {}
        for place, wire in enumerate(rewrite.taps):
            encoder.tensors[wire] = encoder.unknown(("tap", place), wire.fact)
            if span := known.ranges.get(rewrite.originals[wire]):
                self._bounds[wire] = span
            elif known.finite and is_float(wire.fact.dtype):
                self._bounds[wire] = -ORDINARY, ORDINARY
        encoder.add(rewrite.old, rewrite.originals)
        self._derive_constants(aimed)
        encoder.add(rewrite.new, rewrite.originals)
        self._old = [encoder.needs[node] for node in rewrite.old]
        shared = set(rewrite.old)
        new = [encoder.needs.get(node, Needs()) for node in rewrite.new if node not in shared]
        self._ways = [way for old, new in rewrite.pairs for way in self._wire_differs(old, new)]
        self._ways += (way for needs in new for way in self._rejections(needs))
        self._violation = terms.any(self._ways)

    def cannot_differ(self) -> bool:
        """Whether the sides provably never differ."""
        return self._violation is self._terms.false or impossible(self._constraints())

    def counterexample(self) -> Counterexample | None:
        """With sizes as small as can be, but at least 2 and unstretched wherever that will do."""
        terms = self._terms
        if self._violation is terms.false:
            return None
        constraints = self._constraints()
        sizes = {each.name: term for each, term in terms.symbols.items() if each.role is Role.INPUT}
        reads = [each for each in self._tap_reads(constraints) if each[1].sort != OPAQUE]
        wanted = [*terms.symbols.values(), *(x for _, term in reads for x in (term, *term.args))]
        solution = Solution(constraints, wanted)
        if not solution.exists:
            return None
        one, two = terms.number(1, REAL), terms.number(2)
        solution.prefer(terms.any(terms.at_most(one, gap) for gap in self._gaps))
        needed = [*self._known.sizes, *(each for needs in self._old for each in needs.sizes)]
        wishes = [terms.requirement(x.as_usual()) for x in needed if x.as_usual() != x]
        wishes += (terms.at_most(two, size) for size in terms.symbols.values())
        for limit in map(terms.number, _SIZE_LADDER):
            if solution.prefer(*(terms.at_most(size, limit) for size in terms.symbols.values())):
                break
        if not solution.prefer(*wishes):
            for wish in dict.fromkeys(wishes):
                solution.prefer(wish)
        for size in sizes.values():
            terms.minimize(solution, size)
        values = solution.values
        elements: dict[Wire, dict[tuple[int, ...], float]] = {}
        for wire, term in reads:
            position, value = tuple(int(values[each]) for each in term.args), values[term]
            if abs(value) < 1e38:
                found = elements.setdefault(self._rewrite.originals[wire], {})
                found[position] = value if isinstance(value, int) else float(value)
        return Counterexample({name: int(values[size]) for name, size in sizes.items()}, elements)

    def _derive_constants(self, aimed: bool) -> None:
        rewrite, encoder = self._rewrite, self._encoder
        for constant, source in rewrite.derivations.items():
            nodes = schedule([source], encoder.tensors)
            for node in (node for node in nodes if not node.inputs):
                encoder.tensors[node.output] = encoder.unknown(None, node.output.fact)
            encoder.add(nodes, {})
            encoder.tensors[constant] = encoder.tensors[source]
        if aimed:
            for old, new in _changed_constants(rewrite):
                encoder.tensors[new] = self._changed(old, new)

    def _changed(self, old: Wire, new: Wire) -> Encoded:
        terms, was, now = self._terms, self._encoder.tensors[old], new.fact.constant()
        places = changed_positions(old.fact.constant(), now)

        def read(at: Sequence[Term]) -> Term:
            found = was.read(at)
            for place in places:
                here = terms.all(
                    terms.equal(a, terms.number(b)) for a, b in zip(at, place, strict=True)
                )
                found = terms.make(
                    "ite", found.sort, (here, terms.unknown(new, now.dtype, *at), found)
                )
            return found

        return Encoded(new.fact, read)

    def _position(self, shape: Sequence[Dim]) -> tuple[list[Term], Term]:
        """An unknown position, and that it lies within the shape."""
        terms = self._terms
        at = [terms.number(0) if dim == 1 else self._unknown_place() for dim in shape]
        lengths = list(map(terms.dim, shape))
        terms.lengths.update(
            pair for pair in zip(at, lengths, strict=True) if pair[0].head == "call"
        )
        return at, terms.all(map(terms.within, at, lengths))

    def _unknown_place(self) -> Term:
        return self._terms.call(("place", next(self._serials)), INT)

    def _positions(self, shape: Sequence[Dim]) -> Iterator[tuple[Sequence[Term], Term]]:
        lengths: Any = shape
        if all(isinstance(dim, int) for dim in shape) and math.prod(lengths) <= _FEW_POSITIONS:
            for at in np.ndindex(*lengths):
                yield list(map(self._terms.number, at)), self._terms.true
        else:
            yield self._position(shape)

    def _wire_differs(self, old: Wire, new: Wire) -> Iterator[Term]:
        tensors, region = (
            self._encoder.tensors,
            self._known.regions.get(self._rewrite.originals[old]),
        )
        return self._differences(tensors[old], tensors[new], region)

    def _differences(self, old: Encoded, new: Encoded, region: Region | None) -> Iterator[Term]:
        terms = self._terms
        if old is new:
            return
        if old.items is not None and new.items is not None and len(old.items) == len(new.items):
            for pair in zip(old.items, new.items, strict=True):
                yield from self._differences(*pair, None)
            return
        if old.fact.dtype != new.fact.dtype or old.fact.rank != new.fact.rank:
            raise Undetermined("the sides differ in dtype or rank")
        for a, b in zip(old.fact.shape, new.fact.shape, strict=True):
            yield terms.negation(terms.equal(terms.dim(a), terms.dim(b)))
        for at, inside in self._positions(old.fact.shape):
            was, now = old.read(at), new.read(at)
            if was is now:
                continue
            self._match_folds([was], [now])
            if was.sort == REAL:
                self._gaps += terms.sub(was, now), terms.sub(now, was)
            if region:
                named = dict(zip(coordinates(len(at)), at, strict=True))
                inside = terms.all([inside, terms.predicate(region.predicate, named)])
            yield terms.all([inside, terms.negation(terms.equal(was, now))])

    def _rejections(self, needs: Needs) -> Iterator[Term]:
        """An index of the new side is compared with those of the old one at the same position."""
        terms = self._terms
        yield from (terms.negation(terms.requirement(each)) for each in needs.sizes)
        for indices, length in needs.indices:
            at, inside = self._position(indices.fact.shape)
            for theirs, limit in (pair for old in self._old for pair in old.indices):
                if theirs.fact.rank == len(at):
                    there = terms.all(map(terms.within, at, map(terms.dim, theirs.fact.shape)))
                    self._axioms.append(terms.implies(there, self._fits(theirs, at, limit)))
            yield terms.all([inside, terms.negation(self._fits(indices, at, length))])

    def _fits(self, indices: Encoded, at: Sequence[Term], length: Dim) -> Term:
        terms, value = self._terms, indices.fact.value
        if value is not None and value.size:
            found = [terms.number(int(value.min())), terms.number(int(value.max()))]
        elif (found := [indices.read(at)])[0].sort != INT:
            raise Undetermined("its indices are no integers")
        shifted = (terms.add(index, terms.dim(length)) for index in found)
        return terms.all(terms.within(index, terms.dim(2 * length)) for index in shifted)

    def _match_folds(self, old: Sequence[Term], new: Sequence[Term]) -> None:
        terms = self._terms
        olds, news = ([x for x in reachable(side) if x.head == "fold"] for side in (old, new))
        for a, b in itertools.product(olds, news):
            (kind, mine), (other, theirs) = a.data, b.data
            alike = (kind, len(mine), a.sort) == (other, len(theirs), b.sort)
            if not alike or a in news or b in olds or self._pairs_left <= 0:
                continue
            self._pairs_left -= 1
            places = [self._unknown_place() for _ in mine]
            (here, was), (there, now) = (
                [terms.substituted(arg, changes) for arg in fold.args]
                for fold in (a, b)
                for changes in [dict(zip(fold.data[1], places, strict=True))]
            )
            self._match_folds([here, was], [there, now])
            if kind == "sum" and a.sort == REAL:  # a term of 0 is as good as none
                zero = terms.number(0, REAL)
                same = terms.equal(terms.choose(here, was, zero), terms.choose(there, now, zero))
            else:
                same = terms.all(
                    [terms.equal(here, there), terms.implies(here, terms.equal(was, now))]
                )
            self._axioms.append(terms.implies(same, terms.equal(a, b)))

    def _tap_reads(self, roots: Sequence[Term]) -> Iterator[tuple[Wire, Term]]:
        taps: dict[object, Wire] = {
            ("tap", place): wire for place, wire in enumerate(self._rewrite.taps)
        }
        for term in reachable(roots):
            if term.head == "call" and (wire := taps.get(self._terms.functions.get(term.data))):
                yield wire, term

    def _constraints(self) -> list[Term]:
        terms = self._terms
        found = [self._violation, *self._axioms]
        needed = [*self._known.sizes, *(each for needs in self._old for each in needs.sizes)]
        found += map(terms.requirement, dict.fromkeys(needed))
        indexed = [pair for needs in self._old for pair in needs.indices]
        found += (
            self._fits(x, (), length)
            for x, length in indexed
            if x.fact.value is not None and x.fact.size
        )
        for wire, term in list(self._tap_reads(found)):
            found += terms.between(term, *self._bounds.get(wire, (None, None)))
            inside = terms.all(map(terms.within, term.args, map(terms.dim, wire.fact.shape)))
            own = (length for x, length in indexed if x is self._encoder.tensors[wire])
            fits = (self._fits(self._encoder.tensors[wire], term.args, length) for length in own)
            found += (terms.implies(inside, each) for each in fits)
        for term in reachable(found):
            if term.head == "call" and term.data in terms.ranges:
                found += terms.between(term, *terms.ranges[term.data])
        return [*found, *terms.bounds()]


def _changed_constants(rewrite: Rewrite) -> Iterator[tuple[Wire, Wire]]:
    """Each constant that only the new side makes, with an old one of its shape that it lacks."""

    def constants(side: int) -> list[Wire]:
        nodes = (rewrite.old, rewrite.new)[side]
        wires = dict.fromkeys(wire for node in nodes for wire in node.inputs)
        return [
            w for w in wires if not w.node.inputs and w.fact.value is not None and w.fact.size != 1
        ]

    olds, news = constants(0), constants(1)
    kept = {content_key(wire.fact.value) for wire in news}
    lost = [wire for wire in olds if content_key(wire.fact.value) not in kept]
    for new in (wire for wire in news if wire not in olds):
        if old := next((wire for wire in lost if str(wire.fact) == str(new.fact)), None):
            lost.remove(old)
            yield old, new
