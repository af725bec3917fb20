"""Small sizes and plain values on which the sides of a rewrite might differ."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...graph import Node, Op, Wire
from ...graph.dtypes import Array, is_float
from ...graph.op import content_key
from ...graph.rewrite import Rewrite
from ...graph.symbolic import Role
from .encoding import Encoded, Encoder
from .question import Assumptions, Question
from .solver import Solution
from .terms import OPAQUE, REAL, Term
from .values import Strength

_SIZE_LADDER = (8, 80, 600, 5000)  # a counterexample's sizes are all kept below one of these
_ROUNDING = 1e-5  # a weight that moves by less than this share of itself may have been rounded
_MOST_PLACES = 100_000  # of changed weights, among which the nearest is looked for
_LARGEST_VALUE = 1e38  # that a float32 holds


class Counterexample(NamedTuple):
    """Only a lead: the solver knows little of what most functions compute."""

    sizes: dict[str, int]
    elements: dict[Wire, dict[tuple[int, ...], float]]  # of the graph's wires that are tapped


def find_counterexample(rewrite: Rewrite, known: Assumptions) -> Counterexample | None:
    """With sizes as small as can be, but at least 2 and unstretched wherever that will do."""
    question = Question(rewrite, Strength.REALS, known, _changed_weights)
    terms = question.terms
    if question.violation is terms.false:
        return None
    constraints = question.constraints()
    sizes = {each.name: term for each, term in terms.symbols.items() if each.role is Role.INPUT}
    reads = [(wire, term) for wire, term in question.tap_reads(constraints) if term.sort != OPAQUE]
    wanted = [*terms.symbols.values(), *(x for _, term in reads for x in (term, *term.args))]
    solution = Solution(constraints, wanted)
    if not solution.exists:
        return None
    _prefer_plain(question, solution)
    for size in sizes.values():
        terms.minimize(solution, size)
    values = solution.values
    elements: dict[Wire, dict[tuple[int, ...], float]] = {}
    for wire, term in reads:
        position, value = tuple(int(values[each]) for each in term.args), values[term]
        if abs(value) < _LARGEST_VALUE:
            found = elements.setdefault(rewrite.originals[wire], {})
            found[position] = value if isinstance(value, int) else float(value)
    return Counterexample({name: int(values[size]) for name, size in sizes.items()}, elements)


def _prefer_plain(question: Question, solution: Solution) -> None:
    """A difference that rounding cannot hide, at small sizes that are not degenerate."""
    terms = question.terms
    one, two = terms.number(1, REAL), terms.number(2)
    solution.prefer(terms.any(terms.at_most(one, gap) for gap in question.gaps))
    for limit in map(terms.number, _SIZE_LADDER):
        if solution.prefer(*(terms.at_most(size, limit) for size in terms.symbols.values())):
            break
    wishes = [terms.requirement(x.as_usual()) for x in question.sizes if x.as_usual() != x]
    wishes += (terms.at_most(two, size) for size in terms.symbols.values())
    if not solution.prefer(*wishes):
        for wish in dict.fromkeys(wishes):
            solution.prefer(wish)


def _changed_weights(rewrite: Rewrite, encoder: Encoder) -> dict[Wire, Encoded]:
    """Each differs from its old self at only a few of the places where it really does.

    That leads a counterexample there, but such a question proves nothing.
    """
    return {new: _changed(encoder, old, new) for old, new in _changed_constants(rewrite)}


def _changed(encoder: Encoder, old: Wire, new: Wire) -> Encoded:
    terms, was, now = encoder.terms, encoder.tensors[old], new.fact.constant()
    places = _changed_positions(old.fact.constant(), now)

    def read(at: Sequence[Term]) -> Term:
        found, other = was.read(at), terms.unknown(("changed", new), now.dtype, *at)
        for place in places:
            here = terms.all(map(terms.equal, at, map(terms.number, place)))
            found = terms.select(here, other, found)
        return found

    return Encoded(new.fact, read)


def _changed_constants(rewrite: Rewrite) -> Iterator[tuple[Wire, Wire]]:
    """Each constant that only the new side makes, with an old one of its shape that it lacks."""
    olds, news = _constants_read(rewrite.old), _constants_read(rewrite.new)
    kept = {content_key(wire.fact.value) for wire in news}
    lost = [wire for wire in olds if content_key(wire.fact.value) not in kept]
    for new in (wire for wire in news if wire not in olds):
        if old := next((wire for wire in lost if str(wire.fact) == str(new.fact)), None):
            lost.remove(old)
            yield old, new


def _constants_read(nodes: Sequence[Node[Op]]) -> list[Wire]:
    wires = dict.fromkeys(wire for node in nodes for wire in node.inputs if not wire.node.inputs)
    return [wire for wire in wires if wire.fact.value is not None and wire.fact.size != 1]


def _changed_positions(old: Array, new: Array) -> list[tuple[int, ...]]:
    """A few places where two constants of one shape differ beyond rounding, for a sample to aim at.

    They are the one that the smallest sizes reach, the first and the last.
    """
    differs = np.asarray(old != new)
    if is_float(old.dtype) and differs.any():
        was, now = old[differs].astype(np.float64), new[differs].astype(np.float64)
        with np.errstate(all="ignore"):
            differs[differs.copy()] = ~(np.abs(was - now) <= _ROUNDING * np.abs(was))
    places = np.flatnonzero(differs)
    if not places.size or not old.ndim:
        return []
    spread = places[:: math.ceil(places.size / _MOST_PLACES)]
    nearest = spread[np.max(np.unravel_index(spread, old.shape), axis=0).argmin()]
    chosen = dict.fromkeys((nearest, places[0], places[-1]))
    return [tuple(map(int, np.unravel_index(place, old.shape))) for place in chosen]
