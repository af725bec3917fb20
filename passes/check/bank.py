"""The samples of one model: a few that every patch meets, and a reserve for suspicious ones."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from ...graph import EvaluationError, Graph
from ...graph.errors import TooLarge, Unsupported
from ...graph.feeds import bind_inputs
from . import styles
from .domains import Landmarks
from .samples import Sample, Sampler, Sampling
from .sizes import Estimate, Sizer, Sizes
from .styles import Style
from .trace import Shelf, Trace
from .values import Value, tells_nothing

# Each of these is in estimated seconds for one run of the whole model, summed over samples.
_ROUTINE_BUDGET = 0.025
_COSTLY = 0.1  # a model gets two routine samples, unless one costs more than this
_RESERVE_BUDGET = 2.0

_TENSOR_BYTES = 64 << 20
_FALLBACKS = (styles.ORDINARY, styles.POSITIVE, styles.TAME, styles.ZEROS)


@dataclass(frozen=True)
class Recipe:
    style: Style
    sizes: Sizes
    about_sizes: str = ""
    repeat: int = 0
    marks: Landmarks | None = None  # instead of the whole graph's

    @property
    def key(self) -> object:
        return self.style.description, tuple(self.sizes.values()), self.repeat, self.marks


class Bank:
    """Only samples that the model accepts are handed out."""

    def __init__(self, graph: Graph, sampling: Sampling, *, lean: bool = False) -> None:
        """A lean bank has the user's samples and one more."""
        nodes = graph.nodes
        self.outputs = dict(graph.outputs)  # as of the last patch that has been judged
        self.sizer = Sizer(graph.symbols, sampling.dims)
        self.marks = Landmarks.of(nodes)
        self.routine: list[Trace] = []
        self.rejection: Trace | None = None  # the first sample that the model did not accept
        self.complaint = ""
        self.baselines: dict[Trace, list[Value]] = {}  # the outputs on each routine sample
        self._sampler = Sampler(nodes, graph.inputs, sampling.seed)
        self._estimate = Estimate(nodes)
        self._shelf = Shelf()
        self._opened: dict[object, Trace | None] = {}
        self._serials = itertools.count()
        self._unit = 0.0  # what the first sample cost
        self.base = self._find_base(None if not sampling.inputs else bind_sizes(graph, sampling))
        self._add_given(graph, sampling)
        self.reserve = [] if lean else self._fill_routine(self._recipes())

    @property
    def traces(self) -> list[Trace]:
        """Every trace that holds values."""
        spare = (trace for trace in self._opened.values() if trace and trace not in self.baselines)
        return [*self.routine, *(trace for trace in spare if trace.values)]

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

    def admit(self, sample: Sample, allowance: float | None = None) -> Trace | None:
        """Runs the whole model. Sizes that depend on the data may not outgrow the allowance."""
        elements = self._estimate.largest(sample.sizes)
        most = 8 << 30 if sample.given else max(_TENSOR_BYTES, 16 * elements)
        trace = Trace(sample, most, self._shelf)
        if allowance is None:
            allowance = 0.1 + 4 * max(self._unit, self._estimate.seconds(sample.sizes))
        try:
            results = trace.attempt(list(self.outputs.values()), allowance)
        except TooLarge as error:
            results = [error]
        errors = [each for each in results if isinstance(each, EvaluationError)]
        if rejections := [error for error in errors if not isinstance(error, Unsupported)]:
            self.complaint = self.complaint or str(rejections[0])
            self.rejection = self.rejection or trace
            trace.clear()
            return None
        return trace

    def _keep(self, trace: Trace) -> None:
        self.routine.append(trace)
        self.baselines[trace] = trace.attempt(list(self.outputs.values()))

    def seconds(self, recipe: Recipe) -> float:
        return self._estimate.seconds(recipe.sizes) * self._surprise

    _surprise = 1.0  # how much more the first sample cost than its facts promised

    def draw(self, recipe: Recipe) -> Sample:
        serial = next(self._serials)
        drawn = self._sampler.draw(recipe.style, recipe.sizes, recipe.marks or self.marks, serial)
        return Sample(
            {wire.name: value for wire, value in drawn.items()},
            recipe.sizes,
            self._sampler.seed(serial),
            recipe.about_sizes or recipe.style.description,
        )

    def _open(self, recipe: Recipe, allowance: float | None = None) -> Trace | None:
        if recipe.key not in self._opened:
            self._opened[recipe.key] = self.admit(self.draw(recipe), allowance)
        return self._opened[recipe.key]

    def _find_base(self, given: Sizes | None) -> Recipe:
        """The first ordinary sample that the model accepts and that gives something to compare."""
        starts = list(self.sizer.starts(self.marks.lengths))
        starts.insert(1, self.sizer.changed(starts[0], given or {}))
        starts.sort(key=self._estimate.collapses)
        budget = 5 * _RESERVE_BUDGET
        found: tuple[Recipe, Trace] | None = None
        for style, start in ((style, start) for style in _FALLBACKS for start in starts):
            if found and (
                style is styles.TAME or start is not starts[0] and start != found[0].sizes
            ):
                continue
            smaller = [start, *self.sizer.smaller(start)]
            sizes = next((s for s in smaller if self._estimate.seconds(s) <= _COSTLY), smaller[-1])
            recipe = Recipe(style, sizes)
            if recipe.key in self._opened or budget < 0:
                continue
            budget -= self._estimate.seconds(sizes)
            if trace := self._open(recipe, 30 + 4 * self._estimate.seconds(sizes)):
                found = found or (recipe, trace)
                outputs = trace.attempt(list(self.outputs.values()))
                if not any(map(tells_nothing, outputs)):
                    found = recipe, trace
                    break
        if found is None:
            return Recipe(styles.ORDINARY, starts[0])
        recipe, trace = found
        self._unit = trace.spent
        self._surprise = max(1.0, trace.spent / (self._estimate.seconds(recipe.sizes) or 1))
        self._keep(trace)
        return recipe

    def _add_given(self, graph: Graph, sampling: Sampling) -> None:
        """Inputs that the user left out are made up."""
        for number, arrays in enumerate(sampling.inputs, 1):
            values, bound = bind_inputs(graph, arrays, partial=True)
            sample = self.draw(replace(self.base, sizes=self.base.sizes | bound))
            inputs = sample.inputs | {wire.name: value for wire, value in values.items()}
            which = f" {number}" if len(sampling.inputs) > 1 else ""
            given = replace(sample, inputs=inputs, description=f"your inputs{which}", given=True)
            if trace := self.admit(given, math.inf):
                self._keep(trace)
                self.routine.insert(number - 1, self.routine.pop())

    def _recipes(self) -> list[Recipe]:
        base = self.base.sizes
        second = Recipe(styles.WIDE, self.sizer.second(base))
        kinds = [*styles.STYLES, *styles.beyond_the_usual(self.marks.values)]
        kinds += styles.each_landmark(self.marks.values) if self._sampler.has_scalars else []
        values = [Recipe(style, base) for style in (styles.WIDE, *kinds)]
        values += [Recipe(styles.ASSORTED, base, repeat=k) for k in range(4)]
        edges = self.sizer.edges(base, self.marks.lengths)
        sizes = [Recipe(self.base.style, sizes, what) for what, sizes in edges]
        return [second, *alternating(values, sizes)]

    def _fill_routine(self, recipes: Sequence[Recipe]) -> list[Recipe]:
        """Returns the recipes that there is no room for."""
        room = _ROUTINE_BUDGET - self._unit
        wanted = 1 if self._unit > _COSTLY else 2
        left: list[Recipe] = []
        for place, recipe in enumerate(recipes):
            short = sum(not trace.sample.given for trace in self.routine) < wanted and place < 4
            if recipe.key in self._opened:
                continue
            if not short and (room < 0 or self.seconds(recipe) > room):
                left.append(recipe)
                continue
            room -= self.seconds(recipe)
            if trace := self._open(recipe):
                self._keep(trace)
        return left


def bind_sizes(graph: Graph, sampling: Sampling) -> Sizes:
    return bind_inputs(graph, sampling.inputs[0], partial=True)[1]


def alternating(first: Sequence[Recipe], second: Sequence[Recipe]) -> list[Recipe]:
    places = [*enumerate(first), *enumerate(second)]
    return [recipe for _, recipe in sorted(places, key=lambda entry: entry[0])]


def ordinary_sample(graph: Graph, sampling: Sampling | None = None) -> Sample | None:
    """One cheap sample that the model accepts, if any can be found."""
    routine = Bank(graph, sampling or Sampling(), lean=True).routine
    return routine[-1].sample if routine else None
