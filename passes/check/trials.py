"""Running a rewrite alone, on made-up values of its taps.

One that holds for any values holds in the model. One that fails a trial may still be right where
it stands, so a trial cannot mark a step broken. It tells which samples of the model to run.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from ...graph import EvaluationError, Fact, Node, Op, Wire
from ...graph.dtypes import BOOL, Array, is_float
from ...graph.op import content_key
from ...graph.rewrite import Rewrite
from ...graph.symbolic import Dim, is_runtime, symbols_of, value_of
from ...graph.traits import Trait
from ...graph.uses import readers_among
from ..prove import Counterexample
from . import distributions
from .constants import GraphConstants
from .cost import Estimate
from .domain import Domain, Sizes, Usage
from .findings import Difference
from .samples import Recipe, Sampler, alternating
from .sampling import Sample
from .sides import Sides
from .sizes import Growth, Sizer
from .trace import Trace

# In estimated seconds.
_BUDGET = 0.004  # for the trials of one pattern
_UNPROVED = 0.1  # for those of one that has neither a proof nor an independent definition
_CEILING = 0.05  # for each of the few that a pattern gets whatever the budget
_AIMED = 1.0  # for those at sizes that the solver or one side's own constants point to
_FAR = 0.03  # for each of those that only make a size long
_OWED = 5
_LEADS = 3
_LENGTHS = (2, 140, 600, 1100, 4200, 17_000, 70_000)
_LONG_AXIS = 16


class Lead(NamedTuple):
    """A trial on which the two sides differ."""

    recipe: Recipe
    taps: dict[Wire, Array]  # by the graph's wires
    difference: str
    refusal: bool  # the new side rejects what the old one took


@dataclass
class Outcome:
    passed: list[Sizes] = field(default_factory=list[Sizes])
    exact: bool = True
    leads: list[Lead] = field(default_factory=list[Lead])


@dataclass(frozen=True)
class Trials:
    """With `sizes_proved`, only values are varied. `lowered` is as for `Sides`."""

    rewrite: Rewrite
    domain: Domain
    base: Sizes
    aims: Sequence[Counterexample] = ()
    sizes_proved: bool = False
    lowered: frozenset[Node[Op]] = frozenset()
    unsigned: frozenset[Wire] = frozenset()  # the graph's wires that are never negative

    def run(self, most: int | None = None) -> Outcome:
        """Long axes that no weight or setting speaks of are first tried shorter."""
        if not all(wire.fact.known for wire in self.rewrite.taps):
            return Outcome()
        shorter = _shorter_axes(self.rewrite)
        outcome = self._run(shorter, most)
        return self._run({}, most) if shorter and (outcome.leads or not outcome.passed) else outcome

    def _run(self, shorter: Mapping[int, int], most: int | None) -> Outcome:
        rewrite, outcome = self.rewrite, Outcome()
        readers = readers_among(rewrite.nodes)
        free = (wire for wire in rewrite.taps if wire.fact.contents is None)
        usages = {w: self.domain.usage(rewrite.originals[w]) or Usage.of(w, readers) for w in free}
        seed = self.domain.sampling.seed + 1
        sampler = Sampler(usages, GraphConstants.of(rewrite.nodes), seed, shorter)
        estimate = Estimate(rewrite.nodes, shorter)

        def seconds(sizes: Sizes) -> float:
            return estimate.seconds(sizes) + sampler.seconds(sizes)

        for serial, recipe in enumerate(islice(self._affordable(sampler, seconds), most)):
            found = self._trial(sampler, recipe, serial)
            if isinstance(found, Lead):
                outcome.leads.append(found)
            elif found and not found.silence:
                outcome.passed.append(recipe.sizes)
                outcome.exact &= not found.changes
            if shorter and (outcome.leads or not (found or serial)):
                return outcome
            if outcome.leads and (serial == 0 or len(outcome.leads) == _LEADS):
                break
        if _is_sized(rewrite) and not (most or outcome.leads or self.sizes_proved or self.lowered):
            outcome.leads += self._far_leads(sampler, seconds)
        return outcome

    def _trial(self, sampler: Sampler, recipe: Recipe, serial: int) -> Lead | Sides | None:
        """None if the old side does not run."""
        rewrite = self.rewrite
        try:
            taps = sampler.draw(recipe, serial)
            for wire in (x for x in taps if rewrite.originals[x] in self.unsigned):
                taps[wire] = np.asarray(np.abs(taps[wire]))
            trace = Trace(Sample({}, recipe.sizes, sampler.seed(serial), ""))
            values = {wire: _stated(wire, recipe.sizes) for wire in rewrite.taps} | taps
            sides = Sides(rewrite, values, trace, self.lowered, within_regions=True)
            difference = None if sides.refusal else sides.difference()
        except (EvaluationError, ZeroDivisionError):
            return None
        if not (difference or sides.refusal):
            return sides
        fed = {rewrite.originals[wire]: value for wire, value in taps.items()}
        return Lead(recipe, fed, _told(difference, sides), not difference)

    def _far_leads(self, sampler: Sampler, seconds: Callable[[Sizes], float]) -> Iterator[Lead]:
        """A fault that starts at some length mostly lasts, however that length is computed.

        So each size in turn grows for as long as a trial can afford, and bisection finds the start.
        """
        sizer = Sizer(symbols_of(dims_of(self.rewrite)), self.domain)
        for name, plan in sizer.growing(self.base):

            def trial(size: int, name: str = name, plan: Growth = plan) -> Lead | Sides | None:
                recipe = Recipe(distributions.ORDINARY, plan(size), f"{name} = {size}")
                return self._trial(sampler, recipe, 0)

            for near, far in pairwise(_LENGTHS):
                found = trial(far) if seconds(plan(far)) <= _FAR else None
                if isinstance(found, Lead):
                    start = bisect_left(
                        range(far), True, near, key=lambda n: isinstance(trial(n), Lead)
                    )
                    yield least if isinstance(least := trial(start), Lead) else found
                if not isinstance(found, Sides):
                    break

    def _affordable(self, sampler: Sampler, cost: Callable[[Sizes], float]) -> Iterator[Recipe]:
        room, aimed_room = _BUDGET if self.lowered or self.sizes_proved else _UNPROVED, _AIMED
        owed = 1 if _all(self.rewrite, Trait.POLYNOMIAL) and not _is_sized(self.rewrite) else _OWED
        for recipe, aimed in self._recipes(sampler):
            seconds = cost(recipe.sizes)
            if aimed and seconds <= aimed_room:
                aimed_room -= seconds
                yield recipe
            elif seconds <= max(room, _CEILING if owed else 0):
                room, owed = room - seconds, max(0, owed - 1)
                yield recipe
            elif not aimed and room < 0 and not owed:
                return

    def _recipes(self, sampler: Sampler) -> Iterator[tuple[Recipe, bool]]:
        """Each with whether something points to it. Those come first."""
        rewrite, constants = self.rewrite, sampler.constants
        sizer = Sizer(symbols_of(dims_of(rewrite)), self.domain)
        usual = sizer.changed(sizer.fitted((5, 3, 4)), self.base)
        first = sizer.roomy(usual, dims_of(rewrite))
        grown = "" if first == usual else "sizes that leave no axis at 1"
        usual = usual if self.lowered or self.sizes_proved else first
        for found in self.aims:
            elements = {
                wire: found.elements.get(rewrite.originals[wire], {}) for wire in rewrite.taps
            }
            sizes = sizer.changed(first, found.sizes)
            yield (
                Recipe(
                    distributions.ORDINARY, sizes, "the solver's counterexample", elements=elements
                ),
                True,
            )
        if any(map(_finds_nan, rewrite.old)) and not any(map(_finds_nan, rewrite.new)):
            yield Recipe(distributions.NOT_FINITE, first), True
        yield Recipe(distributions.WIDE, first, grown, constants=constants), False
        edges: Iterable[tuple[str, Sizes]] = ()
        if not self.sizes_proved:
            own = [] if self.lowered else one_sided_lengths(rewrite)
            for what, sizes in sizer.beyond(usual, own, dims_of(rewrite)):
                yield Recipe(distributions.ORDINARY, sizes, what), True
            edges = sizer.edges(usual, constants.lengths if _is_sized(rewrite) else ())
        values = (Recipe(each, usual, constants=constants) for each in self._distributions(sampler))
        sized = (
            Recipe(distributions.WIDE, sizes, what, constants=constants) for what, sizes in edges
        )
        yield from ((recipe, False) for recipe in alternating(values, sized))

    def _distributions(self, sampler: Sampler) -> list[distributions.Distribution]:
        free = [wire.fact for wire in self.rewrite.taps if wire.fact.contents is None]
        floats, numbers = all(is_float(fact.dtype) for fact in free), sampler.constants.values
        found = [
            *distributions.ALL,
            distributions.ASSORTED,
            distributions.AT_CONSTANTS,
            distributions.ASSORTED,
        ]
        if _all(self.rewrite, Trait.MOVES):
            found = [] if floats else found[:3]
        elif _all(self.rewrite, Trait.POLYNOMIAL):  # two that agree on random values agree on all
            found = [distributions.ZEROS, distributions.TINY] if floats else found
        elif sampler.has_scalars:
            found = [*distributions.each_constant(numbers), *found]
        return [*distributions.beyond_the_usual(numbers), *found] if free else []


def _told(difference: Difference | None, sides: Sides) -> str:
    return str(difference) if difference else f"the new side fails: {sides.refusal}"


def one_sided_lengths(rewrite: Rewrite) -> list[int]:
    """The integers that only one side mentions, such as the width of a new window."""
    old, new = (set(GraphConstants.of(side).lengths) for side in (rewrite.old, rewrite.new))
    return sorted(old ^ new)


def pattern(rewrite: Rewrite) -> Hashable:
    """Equal for patches that make the same rewrite, such as one in each layer of a model."""
    numbers: dict[Wire, int] = {}
    lengths: dict[Dim, int] = {}
    sized, polynomial = _is_sized(rewrite), _all(rewrite, Trait.POLYNOMIAL)

    def length(dim: Dim) -> Hashable:
        incidental = dim > _LONG_AXIS and not sized if isinstance(dim, int) else dim.runtime
        return (lengths.setdefault(dim, len(lengths)),) if incidental else dim

    def outline(fact: Fact) -> Hashable:
        contents = fact.contents
        if contents is not None and is_float(contents.dtype) and (polynomial or contents.size > 8):
            peak = float(np.abs(contents.flat[:8]).max(initial=0))
            contents = "weights" if contents.size > 8 else peak and math.frexp(peak)[1] // 8
        return (
            fact.known_dtype,
            fact.known_shape and tuple(map(length, fact.shape)),
            content_key(contents),
        )

    parts: list[Hashable] = []
    for node in (*(wire.node for wire in rewrite.taps), *rewrite.nodes):
        given = node.is_literal or node.output in rewrite.taps
        parts.append(
            (outline(node.output.fact) if given else node.op, *map(numbers.get, node.inputs))
        )
        numbers.update((wire, len(numbers)) for wire in node.outputs)
    return tuple(parts), tuple((numbers[old], numbers[new]) for old, new in rewrite.pairs)


def _all(rewrite: Rewrite, trait: Trait) -> bool:
    return all(trait in node.traits for node in rewrite.nodes)


def _is_sized(rewrite: Rewrite) -> bool:
    """Whether it computes with sizes or positions, so that their values can matter."""

    def resizes(node: Node[Op]) -> bool:
        facts = node.output.fact, *node.input_facts[:1]
        return Trait.MOVES in node.traits and len({f.known_shape and f.size for f in facts}) > 1

    wires = (*rewrite.taps, *(node.output for node in rewrite.nodes))
    return any(node.op.symbols or resizes(node) for node in rewrite.nodes) or any(
        wire.fact.contents is not None and not is_float(wire.fact.dtype) for wire in wires
    )


def decisions(rewrite: Rewrite) -> list[Wire]:
    """The booleans that one side computes and then acts on, as the condition of an If."""
    own = set(rewrite.old) ^ set(rewrite.new)
    acting = (node for node in rewrite.nodes if node.output.fact.known_dtype != BOOL)
    wires = dict.fromkeys(wire for node in acting for wire in node.inputs if wire.node in own)
    return [w for w in wires if w.fact.known and w.fact.dtype == BOOL and w.fact.value is None]


def _finds_nan(node: Node[Op]) -> bool:
    """Only NaN fails a comparison with itself."""
    if Trait.FINDS_NAN in node.traits:
        return True
    compares = Trait.COMPARES in node.traits and Trait.JUMPS in node.traits
    return compares and len(node.inputs) == 2 and node.inputs[0] is node.inputs[1]


def dims_of(rewrite: Rewrite) -> Iterator[Dim]:
    """The sizes that it reads, and those that it computes from them."""
    for fact in (wire.fact for wire in rewrite.taps):
        yield from (fact.known_shape or ()) if fact.symbolic is None else fact.dims()
    for fact in (node.output.fact for node in rewrite.nodes):
        dims = (fact.known_shape or ()) if fact.symbolic is None else fact.dims()
        yield from (dim for dim in dims if not is_runtime(dim))
    yield from (each for node in rewrite.nodes for each in node.op.symbols)


def _shorter_axes(rewrite: Rewrite) -> dict[int, int]:
    wires = (*rewrite.taps, *(wire for node in rewrite.nodes for wire in node.outputs))
    fixed = {dim for wire in wires if wire.fact.value is not None for dim in wire.fact.shape}
    fixed.update(GraphConstants.of(rewrite.nodes).lengths)
    dims = (dim for wire in rewrite.taps for dim in wire.fact.shape if dim not in fixed)
    long = sorted({dim for dim in dims if isinstance(dim, int) and dim > _LONG_AXIS})
    return {length: 9 + 2 * place for place, length in enumerate(long)}


def _stated(wire: Wire, sizes: Sizes) -> Array | None:
    """The contents that a wire's fact gives it, or an input's default."""
    fact = wire.fact
    if fact.symbolic is None:
        return wire.node.op.get("default") if fact.value is None else fact.value
    lengths = [value_of(dim, sizes) for dim in fact.dims()]
    return np.array(lengths).astype(fact.dtype).reshape(fact.symbolic.shape)
