"""Whether the rounding of weights that have no original explains what a patch changes.

A tool may fold constants into a weight in a way of its own, and then round it. The exact model has
only the rounded one. So the patch is run as it is, and again with each such element moved by half
a step, up or down at random. The two sides must differ as that noise does: by no more in all, by
no more in any one element, and no more along the result itself, where a wrong scale shows.
A sample reads few rows of a table, so all of them are tried as well.
"""

import math
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence

import numpy as np

from ...graph import Context, EvaluationError, Graph, InputError, Op, Patch, Wire
from ...graph.dtypes import Array, is_float
from ...graph.evaluator import compute
from ...graph.feeds import bind_inputs
from ...graph.rewrite import doomed
from ...graph.traits import Purpose
from ..check import Sample
from ..check.values import is_array
from .constants import read_rounded

_DRAWS = 4
_ROWS = 1024  # of a table, that are tried at once
_MARGINS = np.array([1.25, 2, 4])
"""In that order. Rounding moves by 0.58 half steps on average; the later measures vary more."""


def folded_weights(graph: Graph, patch: Patch, unmatched: Mapping[Op, Wire]) -> dict[Wire, Wire]:
    """The narrow wire for each constant without an original that either side reads.

    If the nodes stay what they were, nothing was folded, and such a constant is simply wrong.
    """
    new = [node for node in patch.nodes if node.inputs]
    old = [node for node in doomed(graph, patch) if node.inputs]
    if len(old) == len(new) == 1 and old[0].op.label == new[0].op.label:
        return {}
    read = (wire for node in (*old, *new) for wire in node.inputs if wire.node.is_literal)
    return {wire: unmatched[wire.node.op] for wire in read if wire.node.op in unmatched}


@np.errstate(all="ignore")
def rounding_explains(
    graph: Graph, patch: Patch, weights: Mapping[Wire, Wire], samples: Iterable[Sample]
) -> bool:
    rng = np.random.default_rng(0)
    radii = {wire: read_rounded(narrow).radius() for wire, narrow in weights.items()}

    def moved(wire: Wire) -> Array:
        value = wire.fact.constant()
        halves = rng.integers(0, 2, value.shape, np.int8).astype(value.dtype) - 0.5
        return np.asarray(value + halves * radii[wire], value.dtype)

    wanted, count = [*patch.shunts, *patch.shunts.values()], len(patch.shunts)

    def is_noise(runs: Sequence[Sequence[Array]], measures: int) -> bool:
        pairs = ([(run[k], run[k + count]) for run in runs] for k in range(count))
        return all(_is_noise(each, measures) for each in pairs)

    unread = _tables(patch, weights)
    for sample in samples:
        try:
            values, sizes = bind_inputs(graph, sample.inputs)
            context = Context(sample.sizes | sizes, sample.seed)
            values |= zip(patch.taps, compute(patch.taps, dict(values), context), strict=True)
            runs = [compute(wanted, dict(values), context)]
            for _ in range(_DRAWS):
                runs.append(compute(wanted, values | {w: moved(w) for w in weights}, context))
            if not is_noise(runs, len(_MARGINS)):
                return False
            while unread:
                index, length = unread.popitem()
                (usual,) = compute([index], dict(values), context)
                draws = [{}, {w: moved(w) for w in weights}]
                for rows in _all_rows(usual, length, alone=_is_free(patch, index)):
                    runs = [compute(wanted, values | x | {index: rows}, context) for x in draws]
                    if not is_noise(runs, 2):  # the last measure takes more draws
                        return False
        except (EvaluationError, InputError):
            return False
    return True


def _tables(patch: Patch, weights: Container[Wire]) -> dict[Wire, int]:
    """Each wire that picks rows from one of the weights, and how many there are."""
    return {
        node.inputs[use.slot]: use.limit
        for node in patch.nodes
        if any(wire in weights for wire in node.inputs)
        for use in node.traits.uses
        if use.purpose is Purpose.INDEX and isinstance(use.limit, int)
        if node.inputs[use.slot].fact.value is None
    }


def _is_free(patch: Patch, index: Wire) -> bool:
    """Whether no other value must fit its shape."""
    return all(tap is index or tap.fact.value is not None for tap in patch.taps)


def _all_rows(usual: Array, length: int, *, alone: bool) -> Iterator[Array]:
    """Indices that name each row. They keep their shape if other values must fit it."""
    shape = (*[1] * (usual.ndim - 1), _ROWS) if alone and usual.ndim else usual.shape
    size = math.prod(shape)
    for start in range(0, length if size else 0, size or 1):
        yield (np.arange(start, start + size) % length).astype(usual.dtype).reshape(shape)


def _is_noise(runs: Sequence[tuple[Array, Array]], count: int) -> bool:
    """Each run has the old and the new result. The first is of the weights as they are."""
    (old, new), *others = runs
    if not is_array(old) or not is_array(new) or (old.shape, old.dtype) != (new.shape, new.dtype):
        return False
    if not is_float(old.dtype):
        return np.array_equal(old, new)
    finite = np.isfinite(old)
    if not np.array_equal(old[~finite], new[~finite], equal_nan=True):
        return False
    result = old[finite].astype(float)
    length = float(np.linalg.norm(result)) or 1.0

    def measures(apart: Array) -> Array:
        along = abs(float(apart @ result)) / length
        return np.array([np.linalg.norm(apart), np.abs(apart).max(initial=0), along])

    found = new[finite].astype(float) - result
    noises = [measures(b[finite].astype(float) - a[finite] - found) for a, b in others]
    allowed = _MARGINS * np.max(noises, axis=0)
    allowed[2] += allowed[0] ** 2 / length  # noise also shrinks a result, by its square
    return bool(np.isfinite(allowed).all() and (measures(found) <= allowed)[:count].all())
