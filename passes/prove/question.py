"""Can the sides of a rewrite differ? One question to the solver, for all inputs and sizes at once.

They differ if the old side runs and the new one does not, if the shapes differ, or if the elements
at one unknown position do.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...graph import Node, Op, Region, Undetermined, Wire
from ...graph.dtypes import BOOL, is_float, is_integer
from ...graph.element import coordinates
from ...graph.evaluator import schedule
from ...graph.ops import Source
from ...graph.requirements import Requirement
from ...graph.rewrite import Rewrite
from ...graph.symbolic import Dim, Expr, Shape
from .arithmetic import ORDINARY, ScalarTerms
from .encoding import Encoded, Encoder, Indices, Needs
from .folds import FoldMatcher
from .sizes import may_hold
from .solver import impossible
from .terms import INT, REAL, Term, reachable
from .values import Span, Strength, integer_limits

_FEW_POSITIONS = 8  # these are compared one by one, which rarely needs the solver


@dataclass(frozen=True)
class Assumptions:
    """What is known where a rewrite stands. The wires are the graph's."""

    sizes: Sequence[Requirement] = ()
    ranges: Mapping[Wire, tuple[Dim | float, Dim | float]] = field(default_factory=dict[Wire, Any])
    regions: Mapping[Wire, Region] = field(default_factory=dict[Wire, Region])
    finite: bool = False  # floats are ordinary numbers, which a mask's huge fill swamps


class Question:
    """Raises Undetermined if the rewrite cannot be put into terms.

    `stand_ins` may give tensors for wires of the new side, once the old side is encoded.
    """

    def __init__(
        self,
        rewrite: Rewrite,
        strength: Strength,
        known: Assumptions,
        stand_ins: Callable[[Rewrite, Encoder], Mapping[Wire, Encoded]] | None = None,
    ) -> None:
        self.terms = terms = ScalarTerms(strength, known.finite)
        self.gaps: list[Term] = []  # by which real elements differ, taken both ways round
        self._rewrite, self._known = rewrite, known
        self._encoder = encoder = Encoder(terms)
        self._folds = FoldMatcher(terms)
        self._premises: list[Term] = []  # that hold since the old side runs
        for wire in rewrite.taps:
            encoder.tensors[wire] = encoder.unknown(wire, wire.fact)
            original = rewrite.originals[wire]
            if isinstance(original.node.op, Source) and _is_whole(wire):
                terms.inputs.setdefault(original.name, encoder.tensors[wire].read)
        encoder.add(rewrite.old, rewrite.originals)
        self._derive_constants()
        if stand_ins:
            encoder.tensors.update(stand_ins(rewrite, encoder))
        encoder.add(rewrite.new, rewrite.originals)
        self._old = Needs.joined(encoder.needs[node] for node in rewrite.old)
        self.sizes = tuple(dict.fromkeys([*known.sizes, *self._old.sizes]))
        self.violation = terms.any([*self._differences(), *self._rejections()])

    def cannot_differ(self) -> bool:
        """Whether the sides provably never differ. Premises that nothing meets prove nothing."""
        if self.violation is self.terms.false:
            return True
        return impossible(self.constraints()) and may_hold(self.sizes) and self._indices_may_fit()

    def constraints(self) -> list[Term]:
        """All of them hold for inputs on which the sides differ."""
        terms = self.terms
        found = [self.violation, *self._folds.axioms, *self._premises]
        found += map(terms.requirement, self.sizes)
        found += self._constant_indices_fit()
        for wire, term in list(self.tap_reads(found)):
            found += terms.between(term, self._span(wire))
            own = (x for x in self._old.indices if x.tensor is self._encoder.tensors[wire])
            found += (self._fits_if_read(each, term.args) for each in own)
        found += [law for term in reachable(found) for law in terms.laws(term)]
        return [*found, *terms.bounds()]

    def tap_reads(self, roots: Sequence[Term]) -> Iterator[tuple[Wire, Term]]:
        for term in reachable(roots):
            name = self.terms.functions.get(term.data) if term.head == "call" else None
            if isinstance(name, Wire):
                yield name, term

    def _span(self, tap: Wire) -> Span:
        """A range that no value of the dtype meets is left out, since anything would follow."""
        dtype, span = tap.fact.dtype, self._known.ranges.get(self._rewrite.originals[tap])
        if span is None:
            return (-ORDINARY, ORDINARY) if self._known.finite and is_float(dtype) else (None, None)
        low, high = span
        if is_integer(dtype) and not isinstance(low, Expr) and not isinstance(high, Expr):
            least, greatest = integer_limits(dtype)
            if max(low, least) > min(high, greatest):
                return None, None
        return span

    def _derive_constants(self) -> None:
        """A precomputed constant is what it was computed from, if that can never change."""
        encoder = self._encoder
        for constant, source in self._rewrite.derivations.items():
            nodes = schedule([source])
            if not all(node.op.pure or node.is_literal or _is_known_tap(node) for node in nodes):
                continue
            for wire in (node.output for node in nodes if _is_known_tap(node)):
                encoder.tensors.setdefault(wire, encoder.unknown(wire, wire.fact))
            encoder.add(nodes, {})
            encoder.tensors[constant] = encoder.tensors[source]

    def _position(self, shape: Shape, fixed: Mapping[int, int]) -> tuple[list[Term], Term]:
        """An unknown position, and that it lies within the shape."""
        terms = self.terms
        at: list[Term] = []
        for axis, dim in enumerate(shape):
            if axis in fixed or dim == 1:
                at.append(terms.number(fixed.get(axis, 0)))
            else:
                at.append(terms.unknown_place())
                terms.lengths[at[-1]] = terms.dim(dim)
        return at, terms.inside(at, shape)

    def _positions(self, shape: Shape) -> Iterator[tuple[Sequence[Term], Term]]:
        lengths = [dim for dim in shape if isinstance(dim, int)]
        if len(lengths) == len(shape) and math.prod(lengths) <= _FEW_POSITIONS:
            for at in np.ndindex(*lengths):
                yield list(map(self.terms.number, at)), self.terms.true
        else:
            yield self._position(shape, {})

    def _differences(self) -> Iterator[Term]:
        tensors = self._encoder.tensors
        for old, new in self._rewrite.pairs:
            region = self._known.regions.get(self._rewrite.originals[old])
            yield from self._ways_to_differ(tensors[old], tensors[new], region)

    def _ways_to_differ(self, old: Encoded, new: Encoded, region: Region | None) -> Iterator[Term]:
        terms = self.terms
        if old is new:
            return
        if old.items is not None and new.items is not None and len(old.items) == len(new.items):
            for pair in zip(old.items, new.items, strict=True):
                yield from self._ways_to_differ(*pair, None)
            return
        if old.fact.dtype != new.fact.dtype or old.fact.rank != new.fact.rank:
            raise Undetermined("the sides differ in dtype or rank")
        for a, b in zip(old.fact.shape, new.fact.shape, strict=True):
            yield terms.negation(terms.equal(terms.dim(a), terms.dim(b)))
        for at, inside in self._positions(old.fact.shape):
            was, now = old.read(at), new.read(at)
            if was is now:
                continue
            self._folds.match([was], [now])
            if was.sort == REAL:
                self.gaps += terms.sub(was, now), terms.sub(now, was)
            if region:
                named = dict(zip(coordinates(len(at)), at, strict=True))
                inside = terms.all([inside, terms.predicate(region.predicate, named)])
            yield terms.all([inside, terms.negation(terms.equal(was, now))])

    def _rejections(self) -> Iterator[Term]:
        """The ways in which the new side may fail to run."""
        terms, needs, shared = self.terms, self._encoder.needs, set(self._rewrite.old)
        new = Needs.joined(needs[x] for x in self._rewrite.new if x in needs and x not in shared)
        granted = set(self.sizes)
        yield from (terms.negation(terms.requirement(x)) for x in new.sizes if x not in granted)
        for indices in new.indices:
            # It is compared with the old side's indices at the same position.
            at, inside = self._position(indices.tensor.fact.shape, indices.fixed)
            theirs = (each for each in self._old.indices if each.tensor.fact.rank == len(at))
            self._premises += (self._fits_if_read(each, at) for each in theirs)
            yield terms.all([inside, terms.negation(self._fits(indices, at))])
        if new.accepted:
            before = [each.read(()) for each in self._old.accepted]
            after = [term for each in new.accepted if (term := each.read(())) not in before]
            self._folds.match(before, after)
            self._premises += before
            yield from map(terms.negation, after)

    def _fits_if_read(self, indices: Indices, at: Sequence[Term]) -> Term:
        terms = self.terms
        if not indices.all_read:
            return terms.true
        read = [terms.equal(at[axis], terms.number(k)) for axis, k in indices.fixed.items()]
        read.append(terms.inside(at, indices.tensor.fact.shape))
        return terms.implies(terms.all(read), self._fits(indices, at))

    def _fits(self, indices: Indices, at: Sequence[Term]) -> Term:
        """Of a constant it is said for all positions at once."""
        terms, value = self.terms, indices.tensor.fact.value
        if terms.sort(indices.tensor.fact.dtype) != INT:
            raise Undetermined("its indices are no integers")
        if value is None:
            found = [indices.tensor.read(at)]
        else:
            used = value[tuple(indices.fixed.get(k, slice(None)) for k in range(value.ndim))]
            found = [terms.number(int(end(used))) for end in (np.min, np.max) if used.size]
        shifted = (terms.add(index, terms.dim(indices.length)) for index in found)
        return terms.all(terms.within(index, terms.dim(2 * indices.length)) for index in shifted)

    def _constant_indices_fit(self) -> list[Term]:
        constant = (each for each in self._old.indices if each.tensor.fact.value is not None)
        return [self._fits(each, ()) for each in constant if each.all_read]

    def _indices_may_fit(self) -> bool:
        return self.terms.false not in self._constant_indices_fit()


def _is_whole(wire: Wire) -> bool:
    return wire.fact.known and (wire.fact.dtype == BOOL or is_integer(wire.fact.dtype))


def _is_known_tap(node: Node[Op]) -> bool:
    return isinstance(node.op, Source) and node.output.fact.value is not None
