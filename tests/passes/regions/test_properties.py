"""Regions against brute force, on random graphs."""

import numpy as np
import pytest

from patchstep.graph import evaluate
from patchstep.passes import optimize
from support.regions import Trial, random_masked_graph, with_regions

SIZES = [{"N": 5, "M": 7, "K": 5}, {"N": 4, "M": 1, "K": 1}, {"N": 1, "M": 2, "K": 1}]
PAY_OFFS = ["propagate-roi", "fold-masks", "propagate-roi", "narrow-to-roi", "propagate-roi"]


def assert_regions_hold(graph, seed):
    for sizes in SIZES:
        trial = Trial(graph, sizes, seed)
        for wire in [wire for wire in trial.values if wire.region]:
            sturdy = wire.fact.dtype.kind == "f" and not wire.region.if_finite
            for filler in (1e4, -1e4, *[np.nan] * sturdy):
                assert trial.unchanged_by(wire, ~trial.demanded(wire), filler), (wire, sizes)


@pytest.mark.parametrize("seed", range(80))
def test_nothing_outside_a_region_matters(seed):
    assert_regions_hold(with_regions(random_masked_graph(seed)), seed)


@pytest.mark.parametrize("seed", range(100, 140))
def test_rewrites_keep_the_outputs_and_leave_no_stale_region(seed):
    graph = random_masked_graph(seed)
    timeline = optimize(graph, check=False, passes=PAY_OFFS if seed % 2 else None)
    assert [step.failure for step in timeline.steps if step.failure] == []
    for sizes in SIZES:
        trial = Trial(graph, sizes, seed)
        inputs = {wire.name: value for wire, value in trial.inputs.items()}
        assert trial.agrees(evaluate(timeline.graph, inputs).values()), sizes
    for step in timeline.steps:
        if any(delta.shunts and delta.regions for delta in step.deltas):
            timeline.seek(step.index)
            assert_regions_hold(timeline.graph, seed)


def test_folded_formulas_keep_the_outputs():
    fired = 0
    for seed in range(60):
        graph = random_masked_graph(seed)
        timeline = optimize(graph, check=False, passes=["fold-masks"])
        if any(step.origin.rule == "fold-formula" for step in timeline.steps):
            fired += 1
            for trial in (Trial(graph, sizes, seed) for sizes in SIZES):
                inputs = {wire.name: value for wire, value in trial.inputs.items()}
                assert trial.agrees(evaluate(timeline.graph, inputs).values()), seed
    assert fired >= 5


def test_regions_cover_what_matters_and_are_often_exact():
    """None can be exact where the data decide, as under a Max or a mask that is an input."""
    exact = []
    for seed in range(120):
        graph = with_regions(random_masked_graph(seed, least=2))
        if not (floats := [x for x in graph.inputs if x.fact.dtype.kind == "f"]):
            continue
        trial, x = Trial(graph, SIZES[0], seed), floats[0]
        matter, demanded = trial.positions_that_matter(x), trial.demanded(x)
        assert not (matter & ~demanded).any(), seed
        exact += [] if matter.all() else [np.array_equal(matter, demanded)]
    assert len(exact) > 20
    assert np.mean(exact) > 0.3
