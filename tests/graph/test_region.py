"""Predicates against plain arithmetic on grids."""

import random

import numpy as np
import pytest
import sympy

from patchstep.graph import Region
from patchstep.graph.symbolic import (
    LONGEST,
    NEVER,
    any_of,
    at_most,
    between,
    coordinate,
    dim_min,
    equal,
    exists,
    span,
    symbol,
    value_of,
    within,
)

i, j, N = coordinate(0), coordinate(1), symbol("N")
SHAPE = (N, 9)


def random_predicate(rng, depth=2):
    if depth and rng.random() < 0.8:
        a, b = random_predicate(rng, depth - 1), random_predicate(rng, depth - 1)
        return rng.choice([a & b, a | b, ~a & b])
    terms = [i, j, i, j, 2 * j, i // 3, j // 2, j % 3, (i - j) % 2, N, dim_min(N, 4), 3]
    left, right = rng.sample(terms, 2)
    return rng.choice([at_most, at_most, equal])(left, right + rng.randint(-2, 2))


def grid(predicate, n):
    return np.broadcast_to(Region(predicate).mask((n, 9), {"N": n}), (n, 9))


@pytest.mark.parametrize("seed", range(40))
def test_logic_projection_and_text(seed):
    predicate = random_predicate(random.Random(seed))
    short = within(predicate, SHAPE)
    start, end = span(predicate, 0, SHAPE)
    for n in (0, 1, 2, 11):
        truth = grid(predicate, n)
        assert np.array_equal(grid(~predicate, n), ~truth)
        assert (grid(short, n) >= truth).all()
        assert len(short.clauses) == LONGEST or np.array_equal(grid(short, n), truth)
        assert (grid(exists(predicate, j, 9), n) >= truth.any(1, keepdims=True)).all()
        low, high = value_of(start, {"N": n}), value_of(end, {"N": n})
        assert 0 <= low <= high <= n
        assert truth[low:high].sum() == truth.sum()
    parsed, truth = sympy.sympify(Region(short).sympy_text()), grid(short, 11)
    for row, column in random.Random(seed).sample(list(np.ndindex(11, 9)), 6):
        values = {"i0": row, "i1": column, "N": 11}
        found = parsed.xreplace({sympy.Symbol(k): sympy.Integer(v) for k, v in values.items()})
        assert bool(found) == truth[row, column]


@pytest.mark.parametrize("name", ["N", "S", "E", "lambda", "past + 1", "max", "a'b\\", "i1", "n"])
def test_any_name_survives_sympify(name):
    region = Region(at_most(j, symbol(name)))
    parsed = sympy.sympify(region.sympy_text())
    assert sorted(each.name for each in parsed.free_symbols) == sorted(["i1", name])
    assert region.mask((5, 4), {name: 1}).tolist() == [[True, True, False, False]]


def test_a_scattered_union_stays_short_and_loses_nothing():
    union = any_of(between(k * k, i, k * k + 1) for k in range(2, 30))
    short = within(union, (N,))
    assert len(short.clauses) <= LONGEST
    assert Region(short).mask((900,), {})[[k * k for k in range(2, 30)]].all()


def test_the_shape_rules_positions_out():
    assert within(at_most(N, i), SHAPE) == NEVER
    assert str(Region(within(between(9, 9 * i + j, 27), SHAPE))) == "1 <= i0 < 3"
