"""Running a patch alone, on made-up values of what it reads.

A rewrite that holds for any values holds in the model. One that fails a trial may still be right
where it stands, so a trial never convicts: it says which samples of the whole model to pay for.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from ...graph import EvaluationError, Wire
from ...graph.dtypes import Array, is_float
from ...graph.symbolic import symbols_of, value_of
from . import styles
from .bank import Recipe, alternating
from .cut import Cut
from .domains import Landmarks
from .examination import Sides
from .samples import Sample, Sampler, Sampling
from .sizes import Estimate, Sizer, Sizes
from .trace import Trace

_BUDGET = 0.002  # estimated seconds for the trials of one pattern
_CEILING = 0.05  # for one trial that a pattern gets whatever the budget
_LEADS = 3


@dataclass(frozen=True)
class Lead:
    """A trial on which the two sides differ."""

    recipe: Recipe
    taps: dict[Wire, Array]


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

    def of(self, cut: Cut, base: Sizes) -> Outcome:
        pattern = cut.pattern()
        if pattern in self._passed:
            return self._passed[pattern]
        outcome = self._run(cut, base)
        if not outcome.leads:
            self._passed[pattern] = outcome
        return outcome

    def _run(self, cut: Cut, base: Sizes) -> Outcome:
        outcome = Outcome()
        free = [wire for wire in cut.taps if wire.fact.contents is None]
        if not all(wire.fact.known for wire in free):
            return outcome
        sampler = Sampler(cut.nodes, free, self._sampling.seed + 1)
        for serial, recipe in enumerate(self._recipes(cut, free, base)):
            assert recipe.marks
            try:
                taps = sampler.draw(recipe.style, recipe.sizes, recipe.marks, serial)
                trace = Trace(Sample({}, recipe.sizes, sampler.seed(serial), ""), 64 << 20)
                trace.values = {wire: _stated(wire, recipe.sizes) for wire in cut.taps} | taps
                sides = Sides(cut, trace)
                differs = sides.refusal or sides.difference()
            except (EvaluationError, ZeroDivisionError):
                continue
            if differs:
                outcome.leads.append(Lead(recipe, taps))
                if serial == 0 or len(outcome.leads) == _LEADS:
                    break
            elif not sides.silence:
                outcome.passed += 1
                outcome.exact &= not sides.changes
        return outcome

    def _recipes(self, cut: Cut, free: list[Wire], base: Sizes) -> Iterator[Recipe]:
        dims = [dim for wire in cut.taps for dim in wire.fact.known_shape or ()]
        dims += (
            dim for wire in cut.taps if wire.fact.symbolic is not None for dim in wire.fact.dims()
        )
        dims += (each for node in cut.nodes for each in node.op.symbols)
        sizer = Sizer(symbols_of(dims), self._sampling.dims)
        marks = Landmarks.of(cut.nodes, cut.taps)
        usual = sizer.changed(sizer.fitted((5, 3, 4)), base)
        first = sizer.changed(usual, {name: 2 for name, size in usual.items() if size == 1})
        if not free:
            kinds = []
        elif cut.polynomial and all(is_float(wire.fact.dtype) for wire in free):
            kinds = [styles.ZEROS, styles.TINY, styles.HUGE]
        else:
            kinds = [*styles.STYLES, styles.ASSORTED, styles.AT_LANDMARKS, styles.ASSORTED]
        kinds += styles.beyond_the_usual(marks.values) if free else []
        values = [Recipe(style, usual, marks=marks) for style in kinds]
        edges = sizer.edges(usual, marks.lengths)
        sizes = [Recipe(styles.WIDE, plan, what, marks=marks) for what, plan in edges]
        estimate, room = Estimate(cut.nodes), _BUDGET
        sized = any(node.op.symbols for node in cut.nodes) or any(
            wire.fact.contents is not None and not is_float(wire.fact.dtype)
            for wire in (*cut.taps, *(node.output for node in cut.nodes))
        )
        owed = 0 if cut.polynomial and not sized else 4
        for recipe in (Recipe(styles.WIDE, first, marks=marks), *alternating(values, sizes)):
            seconds = estimate.seconds(recipe.sizes)
            if (
                seconds <= room
                or (owed and seconds <= _CEILING)
                or _shapes_differ(cut, recipe.sizes)
            ):
                room, owed = room - seconds, max(0, owed - 1)
                if seconds <= 20 * _CEILING:
                    yield recipe


def _stated(wire: Wire, sizes: Sizes) -> Array | None:
    """The contents that a wire's fact gives it, or an input's default."""
    fact = wire.fact
    if fact.symbolic is None:
        return getattr(wire.node.op, "default", None) if fact.value is None else fact.value
    lengths = [value_of(dim, sizes) for dim in fact.dims()]
    return np.array(lengths).astype(fact.dtype).reshape(fact.symbolic.shape)


def _shapes_differ(cut: Cut, sizes: Sizes) -> bool:
    for old, new in cut.pairs:
        for a, b in zip(old.fact.known_shape or (), new.fact.known_shape or (), strict=False):
            if a != b and all(each.name in sizes for each in symbols_of((a, b))):
                with suppress(ZeroDivisionError):
                    if value_of(a, sizes) != value_of(b, sizes):
                        return True
    return False
