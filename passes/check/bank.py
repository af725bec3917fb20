"""The samples of one model: a few that every patch meets, and a reserve for suspicious ones."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...graph import EvaluationError, Graph
from ...graph.dtypes import Array
from ...graph.errors import TooLarge, Unsupported
from ...graph.feeds import bind_inputs
from . import styles
from .domains import Landmarks
from .samples import Sample, Sampler, Sampling
from .sizes import Estimate, Sizer, Sizes
from .styles import Style
from .trace import FEW_TRIPS, TENSOR_BYTES, Shelf, Trace
from .values import Value, tells_nothing

# In estimated seconds of running the whole model, summed over samples.
_ROUTINE_BUDGET = 0.025
_RESERVE_BUDGET = 2.0
_SEARCH_BUDGET = 10.0  # for the first sample that the model accepts
_COSTLY = 0.1  # a model gets at least two routine samples, unless one costs more than this

_MOST_BYTES = 2 << 30
_GIVEN_BYTES = 8 << 30


@dataclass(frozen=True)
class Recipe:
    style: Style
    sizes: Sizes
    about_sizes: str = ""  # what is special about the sizes, if anything
    repeat: int = 0
    marks: Landmarks | None = None  # instead of the whole graph's

    @property
    def key(self) -> object:
        marks = self.marks if self.style.whole is styles.Whole.LANDMARKS else None
        return self.style.description, tuple(self.sizes.values()), self.repeat, marks


class Bank:
    """Only samples that the model accepts are handed out."""

    def __init__(self, graph: Graph, sampling: Sampling, *, lean: bool = False) -> None:
        """A lean bank has one ordinary sample and no other."""
        nodes = graph.nodes
        self.outputs = dict(graph.outputs)  # as of the last patch that has been judged
        self.sizer = Sizer(graph.symbols, sampling.dims)
        self.routine: list[Trace] = []
        self.reserve: list[Recipe] = []
        self.baselines: dict[Trace, list[Value]] = {}  # the outputs on each routine sample
        self.rejected: list[tuple[Trace, str]] = []
        self._marks = Landmarks.of(nodes)
        self._sampler = Sampler(nodes, graph.inputs, sampling.seed)
        self._estimate = Estimate(nodes)
        self._shelf = Shelf()
        self._opened: dict[object, Trace | None] = {}
        self._serials = itertools.count()
        self._patient = True  # with loops, until one sample has run or has proved endless
        self._unit = 0.0  # what the first sample cost
        self._surprise = 1.0  # how many times more that was than its facts promised
        bound = [bind_inputs(graph, arrays, partial=True) for arrays in sampling.inputs]
        self.base = self._find_base([sizes for _, sizes in bound])
        if not lean:
            self._add_given([({w.name: x for w, x in values.items()}, s) for values, s in bound])
            self._fill_routine()

    @property
    def traces(self) -> list[Trace]:
        """Every trace that holds values."""
        spare = (trace for trace in self._opened.values() if trace and trace not in self.baselines)
        partial = (trace for trace, _ in self.rejected[:1])
        return [*self.routine, *(trace for trace in (*spare, *partial) if trace.values)]

    def accepted(self, recipes: Iterable[Recipe], budget: float | None = None) -> Iterator[Trace]:
        """A trace for each recipe that fits the budget, and that no patch meets anyway."""
        room = max(_RESERVE_BUDGET, 8 * self._unit) if budget is None else budget
        seen: set[object] = set()
        for recipe in recipes:
            seconds = self.seconds(recipe)
            if recipe.key in seen or seconds > room:
                continue
            seen.add(recipe.key)
            trace = self._open(recipe)
            if trace not in self.baselines:
                room -= seconds
                yield from filter(None, [trace])

    def seconds(self, recipe: Recipe) -> float:
        return self._estimate.seconds(recipe.sizes) * self._surprise

    def trace_of(
        self, recipe: Recipe, inputs: Mapping[str, Array], allowance: float | None = None
    ) -> Trace | None:
        """These inputs, with the rest made up by the recipe."""
        serial = next(self._serials)
        description = recipe.about_sizes or recipe.style.description
        given = recipe.style is styles.GIVEN
        sample = Sample(dict(inputs), recipe.sizes, self._sampler.seed(serial), description, given)
        style = self.base.style if given else recipe.style
        try:
            drawn = self._sampler.draw(
                style, recipe.sizes, recipe.marks or self._marks, serial, but=inputs
            )
        except TooLarge as error:
            self.rejected.append((Trace(sample), str(error)))
            return None
        made_up = {wire.name: value for wire, value in drawn.items()}
        return self.admit(replace(sample, inputs=made_up | sample.inputs), allowance)

    def admit(self, sample: Sample, allowance: float | None = None) -> Trace | None:
        """Runs the whole model. Sizes that depend on the data may not outgrow the allowance."""
        most = min(max(TENSOR_BYTES, 16 * self._estimate.largest(sample.sizes)), _MOST_BYTES)
        trips = None if sample.given or self._patient else FEW_TRIPS
        trace = Trace(sample, _GIVEN_BYTES if sample.given else most, self._shelf, trips)
        if allowance is None:
            allowance = 0.1 + 4 * max(self._unit, self._estimate.seconds(sample.sizes))
        try:
            results = trace.attempt(list(self.outputs.values()), allowance)
        except TooLarge as error:
            results = [error]
        for result in results:
            if isinstance(result, EvaluationError) and not isinstance(result, Unsupported):
                trace.clear()
                self._patient &= not isinstance(result, TooLarge)
                if sample.given or not self.rejected:
                    self.rejected.append((trace, str(result)))
                return None
        self._patient = False
        return trace

    def _open(self, recipe: Recipe, allowance: float | None = None) -> Trace | None:
        if recipe.key not in self._opened:
            self._opened[recipe.key] = self.trace_of(recipe, {}, allowance)
        return self._opened[recipe.key]

    def _outputs(self, trace: Trace) -> list[Value]:
        return trace.attempt(list(self.outputs.values()))

    def _keep(self, trace: Trace, place: int | None = None) -> None:
        self.routine.insert(len(self.routine) if place is None else place, trace)
        self.baselines[trace] = self._outputs(trace)

    def _find_base(self, given: Sequence[Sizes]) -> Recipe:
        """The first plain sample that the model accepts, and if possible has an answer for."""
        starts = list(self.sizer.starts(self._marks.lengths))
        starts[1:1] = (self.sizer.changed(starts[0], sizes) for sizes in given[:1])
        if self._estimate.collapses(starts[0]):
            starts.sort(key=self._estimate.collapses)
        plain = [(styles.ORDINARY, 0), (styles.POSITIVE, 0), (styles.TAME, 0), (styles.ZEROS, 0)]
        plain += [(styles.ORDINARY, repeat) for repeat in range(1, 9) if not starts[0]]
        room = _SEARCH_BUDGET
        found: tuple[Recipe, Trace] | None = None
        for (style, repeat), start in itertools.product(plain, starts):
            recipe = Recipe(style, found[0].sizes if found else self._thrifty(start), "", repeat)
            if recipe.key in self._opened or room < 0 or (found and style is styles.TAME):
                continue
            room -= self.seconds(recipe)
            if trace := self._open(recipe, 30 + 4 * self.seconds(recipe)):
                found = found or (recipe, trace)
                if not any(map(tells_nothing, self._outputs(trace))):
                    found = recipe, trace
                    break
                room = min(room, _RESERVE_BUDGET / 4) - trace.spent
        if found is None:
            return Recipe(styles.ORDINARY, starts[0])
        recipe, trace = found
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
            recipe = Recipe(styles.GIVEN, self.base.sizes | sizes, name)
            if trace := self.trace_of(recipe, inputs, math.inf):
                self._keep(trace, sum(each.sample.given for each in self.routine))

    def _recipes(self) -> list[Recipe]:
        base, marks = self.base.sizes, self._marks
        kinds = [styles.WIDE, *styles.STYLES, *styles.beyond_the_usual(marks.values)]
        kinds += styles.each_landmark(marks.values) if self._sampler.has_scalars else []
        values = [Recipe(style, base) for style in kinds]
        values += [Recipe(styles.ASSORTED, base, repeat=k) for k in range(4)]
        edges = self.sizer.edges(base, marks.lengths)
        sizes = [Recipe(self.base.style, sizes, what) for what, sizes in edges]
        return [Recipe(styles.WIDE, self.sizer.second(base)), *alternating(values, sizes)]

    def _fill_routine(self) -> None:
        room = _ROUTINE_BUDGET - self._unit
        wanted = len(self.routine) + (self._unit <= _COSTLY)
        for place, recipe in enumerate(self._recipes()):
            owed = len(self.routine) < wanted and place < 4 and self.seconds(recipe) < 3 * _COSTLY
            if recipe.key in self._opened:
                continue
            if not owed and (room < 0 or self.seconds(recipe) > room):
                self.reserve.append(recipe)
                continue
            room -= self.seconds(recipe)
            if trace := self._open(recipe):
                self._keep(trace)


def alternating(first: Sequence[Recipe], second: Sequence[Recipe]) -> list[Recipe]:
    places = [*enumerate(first), *enumerate(second)]
    return [recipe for _, recipe in sorted(places, key=lambda entry: entry[0])]


def ordinary_sample(graph: Graph, sampling: Sampling | None = None) -> Sample | None:
    """One cheap sample that the model accepts, if any can be found."""
    with np.errstate(all="ignore"):
        routine = Bank(graph, sampling or Sampling(), lean=True).routine
    return routine[0].sample if routine else None
