"""From a suspicion about one patch to samples of the whole model that might show the fault.

The patch is first widened upward through the arithmetic of indices, masks and sizes. Say it zeroes
the scores where `query - key >= 64`. Its taps `query` and `key` are then no longer any integers,
but ranges up to the sequence length, so the solver's least counterexample has a length of 65.
That sample is run first, then those that failed trials point to, and then the reserve.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ...graph import EvaluationError, Node, Op, Wire
from ...graph.dtypes import is_float, is_integer
from ...graph.rewrite import Rewrite
from ...graph.traits import Trait
from ..prove import Counterexample
from . import distributions
from .pool import BUDGET, SamplePool
from .samples import Recipe
from .sampling import Sample
from .trace import Trace
from .trials import Lead, dims_of, one_sided_lengths
from .values import holds_floats

_MOST_ABOVE = 200  # nodes of index, mask and size arithmetic
_FLOATS_ABOVE = 12  # nodes of any other kind, which tell a range: a Relu's, or a Softmax's
NODES_BELOW = 16
_REPEATS = 5
_HALVINGS = 40
_PAST_FLOAT16 = 2051  # it cannot count further than 2048
_EXTREMES = (
    distributions.WIDE,
    distributions.LARGE,
    distributions.ZEROS,
    distributions.TINY,
    distributions.MIXED,
    distributions.HUGE,
)


def context_of(rewrite: Rewrite, with_floats: bool) -> list[Node[Op]]:
    """The nodes above the taps that tell most about what those can hold."""
    found: dict[Node[Op], None] = {}
    floats = _FLOATS_ABOVE * with_floats
    wires = [rewrite.originals[wire] for wire in rewrite.taps]
    for wire in wires:
        node = wire.node
        if (
            node in found
            or not node.is_operation
            or wire.fact.contents is not None
            or not wire.fact.known
        ):
            continue
        if (
            len(found) == _MOST_ABOVE
            or node.op.bodies
            or not all(x.fact.known for x in node.inputs)
        ):
            continue
        if not _is_arithmetic(wire):
            if not floats or not node.op.pure:
                continue
            floats -= 1
        found[node] = None
        wires += node.inputs
    return list(found)


def _is_arithmetic(wire: Wire, depth: int = _FLOATS_ABOVE) -> bool:
    """Whether it holds integers, or floats that come straight from integers, as a mask's do."""
    if wire.fact.contents is not None or not is_float(wire.fact.dtype):
        return wire.fact.contents is None or wire.fact.small or not is_float(wire.fact.dtype)
    node = wire.node
    if not depth or not node.is_operation or Trait.CONTRACTS in node.traits or not node.op.pure:
        return False
    return all(each.fact.known and _is_arithmetic(each, depth - 1) for each in node.inputs[:4])


def aimed_recipes(
    pool: SamplePool, counterexample: Counterexample | None, leads: Sequence[Lead]
) -> Iterator[Recipe]:
    """The few samples that are worth their cost, however large."""
    base = pool.base
    if counterexample:
        sizes = pool.sizer.changed(base.sizes, counterexample.sizes)
        yield Recipe(
            base.distribution,
            sizes,
            "the solver's counterexample",
            elements=counterexample.elements,
        )
    for recipe, taps, *_ in sorted(leads, key=lambda lead: pool.seconds(lead.recipe)):
        inputs = {wire.name: value for wire, value in taps.items() if not wire.node.is_operation}
        sizes = pool.sizer.changed(base.sizes, recipe.sizes)
        if recipe.about and not (inputs and recipe.elements):
            yield Recipe(base.distribution, sizes, recipe.about)
        if inputs:
            yield replace(recipe, sizes=sizes, elements={}, inputs=inputs)


def thinner_first(pool: SamplePool, recipes: Iterable[Recipe]) -> Iterator[Recipe]:
    """A costly sample is first tried with a batch of one, where most faults show as well."""
    for recipe in recipes:
        if (seconds := pool.seconds(recipe)) > BUDGET / 8 and not recipe.inputs:
            thin = (replace(recipe, sizes=sizes) for sizes in pool.sizer.smaller(recipe.sizes))
            yield from [each for each in thin if pool.seconds(each) < 0.7 * seconds][-1:]
        yield recipe


def further_recipes(
    pool: SamplePool, rewrite: Rewrite, counterexample: Counterexample | None, leads: Sequence[Lead]
) -> Iterator[Recipe]:
    """The likeliest first. A budget decides how many of them run."""
    base, sizer = pool.base, pool.sizer
    for aimed in aimed_recipes(pool, counterexample, leads):
        if aimed.about and not aimed.inputs:  # the least difference may be hidden, or too small
            doubled = {
                name: 2 * n for name, n in aimed.sizes.items() if n > max(2, base.sizes[name])
            }
            if doubled:
                yield replace(aimed, sizes=sizer.changed(aimed.sizes, doubled))
    for recipe in (lead.recipe for lead in leads):
        if recipe.distribution is not distributions.ORDINARY or not recipe.elements:
            yield replace(recipe, sizes=sizer.changed(base.sizes, recipe.sizes), elements={})
    if any(map(holds_floats, (tap for lead in leads for tap in lead.taps.values()))):
        yield from (Recipe(each, base.sizes) for each in _EXTREMES[:3])  # to move inner values
    lengths = one_sided_lengths(rewrite)
    if any(is_integer(tap.dtype) for lead in leads for tap in lead.taps.values()):
        lengths.append(_PAST_FLOAT16 - 1)  # the integers may be positions or counts
    for what, sizes in sizer.beyond(base.sizes, lengths, dims_of(rewrite)):
        yield Recipe(base.distribution, sizes, what)
    yield from pool.reserve()
    sized = [lead.recipe for lead in leads if lead.recipe.about]
    for distribution, recipe in itertools.product(_EXTREMES, sized):
        for others in (base.sizes, sizer.fitted([1])):
            yield Recipe(distribution, sizer.changed(others, recipe.sizes), recipe.about)
    # Many short rows give a rare accident, such as a row of zeros below a Relu, many chances.
    roomy = sizer.fitted([257, *[1] * len(base.sizes)])
    kinds = [
        distributions.WIDE,
        *(lead.recipe.distribution for lead in leads),
        distributions.AT_CONSTANTS,
    ]
    kinds += (
        distributions.NEAR_CONSTANTS,
        distributions.HALVES,
        distributions.ASSORTED,
        distributions.MIXED,
    )
    constants = next((lead.recipe.constants for lead in leads if lead.recipe.constants), None)
    for repeat, distribution in itertools.product(range(1, 1 + _REPEATS * bool(leads)), kinds):
        yield Recipe(distribution, roomy if repeat % 2 else base.sizes, "", repeat, constants)


def interpolated(pool: SamplePool, counterexample: Counterexample | None) -> Iterator[Sample]:
    """Samples on which an inner float takes the very value that it has in the counterexample.

    The solver cannot see through weights. But an element that is below the value on one sample and
    above it on another must pass it between them, and bisection finds where.
    """
    if not counterexample or pool.seconds(pool.base) * _HALVINGS > pool.budget / 8:
        return
    alike = [trace for trace in pool.traces if trace.sample.sizes == pool.base.sizes]
    for wire, elements in counterexample.elements.items():
        inner = wire.node in pool.graph and wire.node.is_operation and is_float(wire.fact.dtype)
        for target in dict.fromkeys(elements.values()) if inner else ():
            found = (_between(wire, target, *pair) for pair in itertools.pairwise(alike))
            yield from itertools.islice(filter(None, found), _REPEATS)


def _between(wire: Wire, target: float, first: Trace, second: Trace) -> Sample | None:
    def blend(share: float) -> Sample:
        ends = second.sample.inputs
        inputs = {
            name: np.asarray(x * (1 - share) + ends[name] * np.float64(share), x.dtype)
            for name, x in first.sample.inputs.items()
            if holds_floats(x) and name in ends
        }
        about = f"values that bring {wire.name} to {target:.7g}"
        return replace(
            first.sample, inputs=first.sample.inputs | inputs, description=about, ordinary=False
        )

    with suppress(EvaluationError, IndexError, ValueError):
        start = first.get(wire)
        element = np.flatnonzero((start < target) != (second.get(wire) < target))[0]
        below, above = (0.0, 1.0) if start.flat[element] < target else (1.0, 0.0)
        for _ in range(_HALVINGS):
            share = (below + above) / 2
            if not (gap := float(Trace(blend(share)).get(wire).flat[element]) - target):
                return blend(share)
            below, above = (share, above) if gap < 0 else (below, share)
        return blend(above)
    return None
