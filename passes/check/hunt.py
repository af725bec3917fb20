"""Choosing the costly samples, for a patch that has given reason."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...graph import Node, Op, Region
from ...graph.dtypes import Array, is_integer
from ...graph.symbolic import integers_in
from . import styles
from .bank import Bank, Recipe
from .cut import Cut
from .domains import Landmarks
from .findings import Finding
from .steering import steered
from .styles import Style
from .trace import Trace
from .traits import kind
from .trials import Lead, Outcome
from .verdict import Verdict

_REPEATS = 6
_MILD_BUDGET = 0.25  # for a slight doubt
_STEERINGS = 6
_ROWS = 64
_PAST_FLOAT16 = 2051  # it cannot count further than 2048
_CHEAP = 0.003  # steering runs part of the model dozens of times
_EXTREMES = (styles.WIDE, styles.LARGE, styles.ZEROS, styles.TINY, styles.MIXED, styles.HUGE)


def hunt(
    bank: Bank, outcome: Outcome, findings: Sequence[Finding], *, expected: bool, untried: bool
) -> Iterator[Trace]:
    """Samples on which the patch is most likely to show a fault, the likeliest first.

    A difference is `expected` where a region has said that it does not matter. A patch is `untried`
    if trials should have spoken for it, but none could run.
    """
    budget = _MILD_BUDGET if expected else None
    about_sizes = [lead for lead in outcome.leads if lead.recipe.about_sizes]
    about_values = [lead for lead in outcome.leads if not lead.recipe.about_sizes]
    if about_sizes:
        yield from bank.accepted(_at_sizes(bank, about_sizes, [bank.base.style]), budget)
        yield from bank.accepted(_at_sizes(bank, about_sizes, _EXTREMES), _MILD_BUDGET)
    if about_values:
        yield from _fed_directly(bank, about_values)
        yield from bank.accepted(_with_values(bank, about_values), budget)
        yield from _steered(bank, about_values)
    elif any(each.verdict == Verdict.MASKED for each in findings):
        yield from bank.accepted(bank.reserve, budget)
    elif untried:
        yield from bank.accepted(bank.reserve, _MILD_BUDGET)


def pointed_at(bank: Bank, cut: Cut) -> Iterator[Trace]:
    """Samples that chance would never draw, but that the patch itself asks for."""
    recipes: list[Recipe] = []
    if any(map(_tests_finiteness, cut.old)) and not any(map(_tests_finiteness, cut.new)):
        recipes += [Recipe(styles.NOT_FINITE, bank.base.sizes, repeat=k) for k in range(3)]
    for old, new in itertools.product(_tables(cut.old), _tables(cut.new)):
        if old is not new and old.shape == new.shape and old.size:
            rows = np.flatnonzero((old != new).reshape(len(old), -1).any(axis=1))
            if 0 < rows.size < len(old):
                marks = Landmarks(tuple(rows[:_ROWS].tolist()), ())
                recipes.append(Recipe(styles.CHANGED_ROWS, bank.base.sizes, marks=marks))
    return bank.accepted(recipes) if recipes else iter(())


def _tests_finiteness(node: Node[Op]) -> bool:
    with_itself = kind(node) in ("equal", "notequal") and node.inputs[0] is node.inputs[1]
    return with_itself or kind(node) in ("isnan", "isinf")


def _tables(nodes: Iterable[Node[Op]]) -> list[Array]:
    found = (node.inputs[0].fact.value for node in nodes if kind(node) == "gather")
    return [table for table in found if table is not None]


def past_region(bank: Bank, regions: Iterable[Region]) -> Iterator[Trace]:
    """Samples that are large enough for something to lie outside the regions."""
    atoms = (atom for each in regions for clause in each.predicate.clauses for atom in clause)
    lengths = sorted({length + 1 for atom in atoms for length in integers_in(atom)})
    edges = bank.sizer.edges(bank.base.sizes, lengths)
    larger = (plan for plan in edges if max(plan[1].values()) > max(lengths, default=0))
    recipes = (Recipe(bank.base.style, sizes, what) for what, sizes in larger)
    return bank.accepted(recipes, _MILD_BUDGET)


def _at_sizes(bank: Bank, leads: Sequence[Lead], kinds: Sequence[Style]) -> Iterator[Recipe]:
    for style, lead in itertools.product(kinds, leads):
        for others in (bank.base.sizes, bank.sizer.fitted([1])):
            sizes = bank.sizer.changed(others, lead.recipe.sizes)
            yield Recipe(style, sizes, lead.recipe.about_sizes)


def _fed_directly(bank: Bank, leads: Sequence[Lead]) -> Iterator[Trace]:
    """Where the patch reads the model's inputs, a trial's values can be given to the model."""
    for lead in leads:
        if inputs := {w.name: v for w, v in lead.taps.items() if not w.node.is_operation}:
            sizes = bank.sizer.changed(bank.base.sizes, lead.recipe.sizes)
            if trace := bank.trace_of(replace(lead.recipe, sizes=sizes), inputs):
                yield trace


def _with_values(bank: Bank, leads: Sequence[Lead]) -> Iterator[Recipe]:
    base = bank.base.sizes
    kinds = [lead.recipe.style for lead in leads]
    marks = leads[0].recipe.marks
    for lead in leads:
        yield Recipe(lead.recipe.style, bank.sizer.changed(base, lead.recipe.sizes), marks=marks)
    yield from bank.reserve
    if any(is_integer(tap.dtype) for lead in leads for tap in lead.taps.values()):
        for name in base:  # the integers may be positions or counts
            sizes = bank.sizer.changed(bank.sizer.fitted([1]), {name: _PAST_FLOAT16})
            yield Recipe(bank.base.style, sizes, f"a size of {_PAST_FLOAT16}")
    # Many short rows give a rare accident, such as a row of zeros below a Relu, many chances.
    roomy = bank.sizer.fitted([257, *[1] * len(base)])
    kinds += (styles.AT_LANDMARKS, styles.NEAR_LANDMARKS, styles.HALVES, styles.ASSORTED)
    for repeat in range(1, _REPEATS):
        for style in (styles.WIDE, *kinds, styles.MIXED):
            yield Recipe(style, roomy if repeat % 2 else base, repeat=repeat, marks=marks)


def _steered(bank: Bank, leads: Sequence[Lead]) -> Iterator[Trace]:
    """Samples on which a tap takes the very value at which a trial failed."""
    if bank.seconds(bank.base) > _CHEAP:
        return
    alike = [trace for trace in bank.traces if trace.sample.sizes == bank.base.sizes]
    for wire, target in dict.fromkeys(aim for lead in leads for aim in lead.aims):
        found = (steered(wire, target, *pair) for pair in itertools.pairwise(alike))
        for sample in itertools.islice(filter(None, found), _STEERINGS):
            if trace := bank.admit(sample):
                yield trace
