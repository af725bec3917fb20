"""Running a patch alone, on made-up values of what it reads.

A rewrite that holds for any values holds in the model. One that fails a trial may still be right
where it stands, so a trial never convicts: it says which samples of the whole model to pay for.
"""

from __future__ import annotations

import operator
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from ...graph import EvaluationError, Wire
from ...graph.dtypes import Array, is_float
from ...graph.symbolic import is_runtime, symbols_of, value_of
from . import styles
from .bank import Recipe, alternating
from .cut import LONG_AXIS, Cut
from .domains import Landmarks
from .findings import Difference
from .samples import Sample, Sampler, Sampling
from .sides import Sides
from .sizes import Estimate, Sizer, Sizes, length_of
from .trace import Trace
from .traits import MEASURING, MOVING, kind

_BUDGET = 0.004  # estimated seconds for the trials of one pattern
_CEILING = 0.05  # for one trial that a pattern gets whatever the budget
_LEADS = 3


@dataclass(frozen=True)
class Lead:
    """A trial on which the two sides differ."""

    recipe: Recipe
    taps: dict[Wire, Array]
    aims: list[tuple[Wire, float]]  # what the inner taps held where the sides differ


@dataclass
class Outcome:
    passed: int = 0
    exact: bool = True
    leads: list[Lead] = field(default_factory=list[Lead])


class Trials:
    """Remembers the patterns that passed, since a model repeats its layers."""

    def __init__(self, sampling: Sampling) -> None:
        self._sampling = sampling
        self._passed: dict[Hashable, Outcome] = {}

    def of(self, cut: Cut, base: Sizes, *, afresh: bool) -> Outcome:
        """A pattern leaves out the weights, so it is no evidence where no sample reaches."""
        pattern = cut.pattern()
        if pattern in self._passed and not afresh:
            return self._passed[pattern]
        outcome = Outcome()
        if all(wire.fact.known for wire in cut.taps):
            if shorter := _shorter_axes(cut):
                outcome = _Bench(cut, self._sampling, shorter).run(base)
            if outcome.leads or not outcome.passed:
                outcome = _Bench(cut, self._sampling, {}).run(base)
        if not outcome.leads:
            self._passed[pattern] = outcome
        return outcome


class _Bench:
    """The trials of one cut. `shorter` replaces the lengths of some axes."""

    def __init__(self, cut: Cut, sampling: Sampling, shorter: Mapping[int, int]) -> None:
        self._cut, self._shorter = cut, shorter
        self._free = [wire for wire in cut.taps if wire.fact.contents is None]
        self._sampler = Sampler(cut.nodes, self._free, sampling.seed + 1, shorter)
        self._marks = Landmarks.of(cut.nodes, cut.taps)
        facts = [wire.fact for wire in cut.taps]
        dims = [dim for fact in facts for dim in fact.shape]
        dims += (dim for fact in facts if fact.symbolic is not None for dim in fact.dims())
        dims += (each for node in cut.nodes for each in node.op.symbols)
        self._sizer = Sizer(symbols_of(dims), sampling.dims)

    def run(self, base: Sizes) -> Outcome:
        outcome = Outcome()
        for serial, recipe in enumerate(self._affordable(self._recipes(base))):
            try:
                taps = self._sampler.draw(recipe.style, recipe.sizes, self._marks, serial)
                trace = Trace(Sample({}, recipe.sizes, self._sampler.seed(serial), ""))
                trace.values = {w: _stated(w, recipe.sizes) for w in self._cut.taps} | taps
                sides = Sides(self._cut, trace)
                difference = None if sides.refusal else sides.difference()
            except (EvaluationError, ZeroDivisionError):
                if serial == 0 and self._shorter:
                    break
                continue
            if difference or sides.refusal:
                outcome.leads.append(Lead(recipe, taps, _aims(taps, difference)))
                if serial == 0 or self._shorter or len(outcome.leads) == _LEADS:
                    break
            elif not sides.silence:
                outcome.passed += 1
                outcome.exact &= not sides.changes
        return outcome

    def _recipes(self, base: Sizes) -> list[Recipe]:
        sizer, marks = self._sizer, self._marks
        usual = sizer.changed(sizer.fitted((5, 3, 4)), base)
        first = sizer.changed(usual, {name: 2 for name, size in usual.items() if size == 1})
        kinds = [*styles.STYLES, styles.ASSORTED, styles.AT_LANDMARKS, styles.ASSORTED]
        if all(kind(node) in MOVING or kind(node) in MEASURING for node in self._cut.nodes):
            kinds = [] if all(is_float(wire.fact.dtype) for wire in self._free) else kinds[:3]
        elif self._cut.polynomial and all(is_float(wire.fact.dtype) for wire in self._free):
            kinds = [styles.ZEROS, styles.TINY]
        if self._sampler.has_scalars and not self._cut.polynomial:
            kinds = [*styles.each_landmark(marks.values), *kinds]
        kinds = [*styles.beyond_the_usual(marks.values), *kinds] if self._free else []
        values = [Recipe(style, usual, marks=marks) for style in kinds]
        edges = sizer.edges(usual, marks.lengths)[: None if self._cut.sized else 4]
        sizes = [Recipe(styles.WIDE, plan, what, marks=marks) for what, plan in edges]
        return [Recipe(styles.WIDE, first, marks=marks), *alternating(values, sizes)]

    def _affordable(self, recipes: Iterable[Recipe]) -> Iterator[Recipe]:
        cut = self._cut
        estimate, room = Estimate(cut.nodes, self._shorter), _BUDGET
        owed = 0 if cut.polynomial and not cut.sized else 5
        for recipe in recipes:
            seconds = estimate.seconds(recipe.sizes) + self._sampler.seconds(recipe.sizes)
            limit = 1 if _shapes_differ(cut, recipe.sizes) else _CEILING if owed else 0
            if seconds <= max(room, limit):
                room, owed = room - seconds, max(0, owed - 1)
                yield recipe


def _aims(taps: Mapping[Wire, Array], difference: Difference | None) -> list[tuple[Wire, float]]:
    position = difference and difference.position
    return [
        (wire, float(value[position]))
        for wire, value in taps.items()
        if position is not None and is_float(value.dtype) and wire.node.is_operation
        if value.ndim == len(position) and all(map(operator.lt, position, value.shape))
    ]


def _shorter_axes(cut: Cut) -> dict[int, int]:
    """Long axes that no weight or setting speaks of can be tried at a fraction of the cost."""
    wires = (*cut.taps, *(wire for node in cut.nodes for wire in node.outputs))
    fixed = {dim for wire in wires if wire.fact.value is not None for dim in wire.fact.shape}
    fixed.update(Landmarks.of(cut.nodes, cut.taps).lengths)
    dims = (dim for wire in cut.taps for dim in wire.fact.shape if dim not in fixed)
    long = sorted({dim for dim in dims if isinstance(dim, int) and dim > LONG_AXIS})
    return {length: 9 + 2 * place for place, length in enumerate(long)}


def _stated(wire: Wire, sizes: Sizes) -> Array | None:
    """The contents that a wire's fact gives it, or an input's default."""
    fact = wire.fact
    if fact.symbolic is None:
        return getattr(wire.node.op, "default", None) if fact.value is None else fact.value
    lengths = [value_of(dim, sizes) for dim in fact.dims()]
    return np.array(lengths).astype(fact.dtype).reshape(fact.symbolic.shape)


def _shapes_differ(cut: Cut, sizes: Sizes) -> bool:
    """The facts alone can show that a size is worth a costly trial."""
    return any(
        a != b and length_of(a, sizes) != length_of(b, sizes)
        for old, new in cut.pairs
        for a, b in zip(old.fact.known_shape or (), new.fact.known_shape or (), strict=False)
        if not is_runtime(a) and not is_runtime(b)
    )
