"""The samples of one model: a few that every patch is run on, and a reserve for suspicious ones."""

from __future__ import annotations

import copy
import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ...graph import EvaluationError, Graph, InputError
from ...graph.dtypes import Array
from ...graph.errors import TooLarge, Unsupported
from ...graph.feeds import bind_inputs
from ...graph.uses import readers_among
from . import distributions
from .constants import GraphConstants
from .cost import Estimate
from .domain import Domain, Sizes, Usage
from .samples import Recipe, Sampler, alternating
from .sampling import Sample, Sampling
from .sizes import Sizer
from .trace import FEW_TRIPS, TENSOR_BYTES, Trace, ValueCache
from .values import Value, tells_nothing

BUDGET = 2.0
"""Estimated seconds of running the whole model, that the search for one fault may take.

A model whose first sample costs over an eighth of it gets eight such samples instead.
"""
_ROUTINE = BUDGET / 80  # for the samples that every patch is run on
_COSTLY = BUDGET / 20  # a model gets at least two of those, unless one costs more than this
_FIRST = BUDGET * 5  # to find a sample that the model accepts at all
_REPAIRS = 3  # that may fail
_MOST_BYTES = 2 << 30
_GIVEN_BYTES = 8 << 30


class SamplePool:
    """Only samples that the model accepts are handed out."""

    def __init__(self, graph: Graph, domain: Domain, *, lean: bool = False) -> None:
        """A lean pool has one ordinary sample and no other."""
        nodes, sampling = graph.nodes, domain.sampling
        self.graph, self._domain = graph, domain
        self.sizer = Sizer(graph.symbols, domain)
        self.routine: list[Trace] = []
        self.baselines: dict[Trace, list[Value]] = {}  # the outputs on each routine sample
        self.rejected: list[tuple[Trace, str]] = []  # the first sample, and any of the user's
        self.rejected_sizes: list[Sizes] = []
        readers = readers_among(nodes)
        usages = {wire: domain.usage(wire) or Usage.of(wire, readers) for wire in graph.inputs}
        usages = {wire: replace(usage, measured=False) for wire, usage in usages.items()}
        self._sampler = Sampler(usages, GraphConstants.of(nodes), sampling.seed)
        self._estimate = Estimate(nodes)
        self._cache = ValueCache()
        self._steer: Callable[[Recipe], Recipe] = lambda recipe: recipe
        self._opened: dict[Hashable, Trace | None] = {}
        self._serials = itertools.count()
        self._patient = True  # with loops, until one sample has run or has proved endless
        self._repairs = _REPAIRS
        self._unit = 0.0  # what the first sample cost
        self._surprise = 1.0  # how many times more that was than its facts promised
        given = list(_fitting(graph, sampling))
        if sampling.only_inputs and given:
            self.base = Recipe(distributions.ORDINARY, self.sizer.fitted([2]) | given[0][1])
        else:
            self.base = self._find_base([sizes for _, sizes in given])
        if sampling.only_inputs or not lean:
            self._add_given(given)
        if not (sampling.only_inputs or lean):
            self._fill_routine()

    def steered(self, domain: Domain, steer: Callable[[Recipe], Recipe]) -> SamplePool:
        """A view for one body, which shares the traces. Each recipe goes through `steer` first."""
        view = copy.copy(self)
        view._domain, view._steer, view.rejected_sizes = domain, steer, []
        view.sizer = Sizer(self.sizer.symbols, domain)
        view.base = replace(self.base, sizes=view.sizer.changed(self.base.sizes, {}))
        return view

    def trace_for(self, recipe: Recipe) -> Trace | None:
        """Whatever it costs. None if the model rejects it."""
        return self._open(self._steer(recipe))

    def starts(self) -> Iterator[Sizes]:
        """Sizes that the model may accept, the likeliest first."""
        return self.sizer.starts(self._sampler.constants.lengths)

    def make_routine(self, trace: Trace) -> None:
        if trace not in self.baselines:
            self._keep(trace)

    @property
    def traces(self) -> list[Trace]:
        """Every trace that holds values."""
        spare = (trace for trace in self._opened.values() if trace and trace not in self.baselines)
        partial = (trace for trace, _ in self.rejected[:1])
        return [*self.routine, *(trace for trace in (*spare, *partial) if trace.values)]

    @property
    def budget(self) -> float:
        return max(BUDGET, 8 * self._unit)

    def accepted(self, recipes: Iterable[Recipe], budget: float) -> Iterator[Trace]:
        """A trace for each recipe that fits the budget, and that is not among the routine ones."""
        seen: set[Hashable] = set()
        for recipe in map(self._steer, recipes):
            seconds = self.seconds(recipe)
            if recipe.key in seen or seconds > budget:
                continue
            seen.add(recipe.key)
            trace = self._open(recipe) or self._repaired(recipe)
            if trace not in self.baselines:
                budget -= seconds
                yield from filter(None, [trace])

    def reserve(self) -> Iterator[Recipe]:
        """Other values and other sizes in turn, the most telling first."""
        base, constants = self.base.sizes, self._sampler.constants
        kinds = [
            distributions.WIDE,
            *distributions.ALL,
            *distributions.beyond_the_usual(constants.values),
        ]
        kinds += distributions.each_constant(constants.values) if self._sampler.has_scalars else []
        values = [Recipe(distribution, base) for distribution in kinds]
        values += [Recipe(distributions.ASSORTED, base, repeat=k) for k in range(4)]
        edges = self.sizer.edges(base, constants.lengths)
        yield Recipe(distributions.WIDE, self.sizer.second(base))
        yield from alternating(
            values, (Recipe(self.base.distribution, sizes, what) for what, sizes in edges)
        )

    def seconds(self, recipe: Recipe) -> float:
        return self._estimate.seconds(recipe.sizes) * self._surprise

    def _open(self, recipe: Recipe, allowance: float | None = None) -> Trace | None:
        if recipe.key not in self._opened:
            self._opened[recipe.key] = self._trace_of(recipe, allowance)
        return self._opened[recipe.key]

    def _repaired(self, recipe: Recipe) -> Trace | None:
        """A longer sample may have been rejected only because another size must grow with it.

        A mask that is read by position, for one, has no shape that ties it to the keys.
        """
        longer = any(size > 2 * self.base.sizes.get(x, size) for x, size in recipe.sizes.items())
        if not (longer and self._repairs and recipe.sizes in self.rejected_sizes):
            return None
        for total, relation, sizes in self.sizer.sums(recipe.sizes):
            if trace := self._open(replace(recipe, sizes=sizes)):
                self._domain.sums[total] = relation
                return trace
        self._repairs -= 1
        return None

    def _trace_of(
        self, recipe: Recipe, allowance: float | None, given: bool = False
    ) -> Trace | None:
        serial = next(self._serials)
        ordinary = recipe.distribution is distributions.ORDINARY and not (
            recipe.about or recipe.inputs
        )
        about = recipe.about or self._sampler.describe(recipe.distribution)
        chosen = ((w.name, at) for w in self.graph.inputs for at in recipe.elements.get(w, ()))
        sample = Sample(
            {}, recipe.sizes, self._sampler.seed(serial), about, given, ordinary, tuple(chosen)
        )
        try:
            drawn = {wire.name: value for wire, value in self._sampler.draw(recipe, serial).items()}
        except TooLarge as error:
            self.rejected.append((Trace(sample), str(error)))
            return None
        return self.admit(replace(sample, inputs=drawn), allowance)

    def admit(self, sample: Sample, allowance: float | None = None) -> Trace | None:
        """Runs the whole model. Sizes that depend on the data may not outgrow the allowance."""
        most = min(max(TENSOR_BYTES, 16 * self._estimate.largest(sample.sizes)), _MOST_BYTES)
        trips = None if sample.given or self._patient else FEW_TRIPS
        trace = Trace(sample, _GIVEN_BYTES if sample.given else most, self._cache, trips)
        if allowance is None:
            allowance = 0.1 + 4 * max(self._unit, self._estimate.seconds(sample.sizes))
        try:
            results = trace.attempt(list(self.graph.outputs.values()), allowance)
        except TooLarge as error:
            results = [error]
        for result in results:
            if isinstance(result, EvaluationError) and not isinstance(result, Unsupported):
                trace.clear()
                self._patient &= not isinstance(result, TooLarge)
                if sample.given or not self.rejected:
                    self.rejected.append((trace, str(result)))
                if not isinstance(result, TooLarge):
                    self.rejected_sizes.append(sample.sizes)
                return None
        self._patient = False
        return trace

    def rejects(self, sizes: Sizes) -> bool:
        """Whether the model has rejected every sample that it was given at these sizes."""
        sizes = self.sizer.changed(self.base.sizes, sizes)
        accepted = (trace.sample.sizes for trace in self._opened.values() if trace)
        return sizes in self.rejected_sizes and sizes not in accepted

    def _outputs(self, trace: Trace) -> list[Value]:
        return trace.attempt(list(self.graph.outputs.values()))

    def _keep(self, trace: Trace, place: int | None = None) -> None:
        self.routine.insert(len(self.routine) if place is None else place, trace)
        self.baselines[trace] = self._outputs(trace)

    def _find_base(self, given: Sequence[Sizes]) -> Recipe:
        """The first plain sample that the model accepts, and if possible has an answer for."""
        first = next(self.sizer.starts(()))
        plain = [
            distributions.ORDINARY,
            distributions.POSITIVE,
            distributions.TAME,
            distributions.ZEROS,
        ]
        tries = [(distribution, 0) for distribution in plain]
        tries += [(distributions.ORDINARY, repeat) for repeat in range(1, 9) if not first]
        room = _FIRST
        found: tuple[Recipe, Trace] | None = None
        for distribution, repeat in tries:
            for start in (
                [found[0].sizes] if found else map(self._thrifty, self._starts(first, given))
            ):
                recipe = Recipe(distribution, start, "", repeat)
                if (
                    recipe.key in self._opened
                    or room < 0
                    or (found and distribution is distributions.TAME)
                ):
                    continue
                room -= self.seconds(recipe)
                if trace := self._open(recipe, 30 + 4 * self.seconds(recipe)):
                    found = found or (recipe, trace)
                    if not any(map(tells_nothing, self._outputs(trace))):
                        return self._keep_base(recipe, trace)
                    room = min(room, BUDGET / 4) - trace.spent
                    break
        return self._keep_base(*found) if found else Recipe(distributions.ORDINARY, first)

    def _starts(self, first: Sizes, given: Sequence[Sizes]) -> Iterator[Sizes]:
        theirs = (self.sizer.changed(first, sizes) for sizes in given[:1])
        starts = itertools.chain([first], theirs, self.starts())
        collapses = self._estimate.collapses
        return iter(sorted(starts, key=collapses)) if collapses(first) else starts

    def _keep_base(self, recipe: Recipe, trace: Trace) -> Recipe:
        for total, relation, sizes in self.sizer.sums(next(self.sizer.starts(()))):
            if relation.holds(recipe.sizes) and sizes[total] == recipe.sizes[total]:
                self._domain.sums.setdefault(total, relation)
        self._unit = trace.spent
        self._surprise = max(1.0, trace.spent / (self.seconds(recipe) or 1))
        self._keep(trace)
        return recipe

    def _thrifty(self, sizes: Sizes) -> Sizes:
        """A costly model gets a smaller batch, if that saves much."""
        seconds = self._estimate.seconds
        for smaller in self.sizer.smaller(sizes) if seconds(sizes) > _COSTLY else ():
            if seconds(smaller) < seconds(sizes) / 2:
                return smaller
        return sizes

    def _add_given(self, given: Sequence[tuple[dict[str, Array], Sizes]]) -> None:
        for place, (inputs, sizes) in enumerate(given):
            name = f"your inputs, set {place + 1}" if len(given) > 1 else "your inputs"
            fitted = self.sizer.changed(self.base.sizes, sizes) | sizes
            recipe = Recipe(self.base.distribution, fitted, name, inputs=inputs)
            if trace := self._trace_of(recipe, math.inf, given=True):
                self._keep(trace, sum(each.sample.given for each in self.routine))

    def _fill_routine(self) -> None:
        room = _ROUTINE - self._unit
        wanted = len(self.routine) + (self._unit <= _COSTLY)
        for place, recipe in enumerate(self.reserve()):
            owed = len(self.routine) < wanted and place < 4
            if room < 0 and not owed:
                return
            if recipe.key not in self._opened and self.seconds(recipe) <= (
                3 * _COSTLY if owed else room
            ):
                room -= self.seconds(recipe)
                if trace := self._open(recipe):
                    self._keep(trace)


def _fitting(graph: Graph, sampling: Sampling) -> Iterator[tuple[dict[str, Array], Sizes]]:
    """The user's inputs and their sizes, without any that a changed interface no longer takes."""
    names = {wire.name for wire in graph.inputs}
    for arrays in sampling.inputs:
        with suppress(InputError):
            known = {name: array for name, array in arrays.items() if name in names}
            values, sizes = bind_inputs(graph, known, partial=True)
            yield {wire.name: value for wire, value in values.items()}, sizes


def ordinary_sample(graph: Graph, sampling: Sampling | None = None) -> Sample | None:
    """One cheap sample that the model accepts, if any can be found."""
    with np.errstate(all="ignore"):
        routine = SamplePool(graph, Domain(graph, sampling or Sampling()), lean=True).routine
    return routine[0].sample if routine else None
