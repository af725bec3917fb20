"""What holds for every pass on every graph, tried on seeded random ones."""

from functools import cache

import pytest

from patchstep.graph import load
from patchstep.passes import Timeline, optimize, why_not
from patchstep.passes.pipeline import BUILT_IN, DEFAULT, run_passes
from support.generated import random_model
from support.oracle import assert_computes, expectations, snapshot

SEEDS = range(60)
SLICED = ("halves-of-op", "slice-of-elementwise", "overlapping-slices")


@cache
def case(seed):
    original = random_model(seed, SLICED if seed % 2 else (), least=3 + seed % 5)
    return original, expectations(original)


@pytest.mark.parametrize(
    "name", ["expand", "fold-constants", "declutter", "push-split-down", "push-slice-up"]
)
def test_each_pass_preserves_the_outputs(name):
    changed = 0
    for seed in SEEDS:
        original, expected = case(seed)
        on_file_ops = name in ("expand", "fold-constants")
        timeline = optimize(
            load(original), False, passes=[name] if on_file_ops else ["expand", name]
        )
        assert not [step.failure for step in timeline.steps if step.failure], seed
        assert_computes(timeline.graph, expected)
        changed += any(step.origin.pass_name == name for step in timeline.steps)
    assert changed >= len(SEEDS) // 10


@pytest.mark.parametrize(
    ("motif", "rule"),
    [("slice-of-merged-rows", "slice-merged-rows"), ("slices-on-two-axes", "share-slice")],
)
def test_rules_for_rare_shapes_preserve_the_outputs_among_other_ops(motif, rule):
    fired = 0
    for seed in SEEDS[:30]:
        original = random_model(seed, [motif])
        timeline = optimize(load(original), check=False)
        assert not [step.failure for step in timeline.steps if step.failure], seed
        assert_computes(timeline.graph, expectations(original))
        fired += any(step.origin.rule == rule for step in timeline.steps)
    assert fired >= 5


@pytest.mark.parametrize("seed", SEEDS)
def test_the_pipeline_preserves_the_outputs_and_can_be_undone_and_redone(seed):
    original, expected = case(seed)
    timeline = Timeline(load(original), None)
    graph = timeline.graph
    states = [snapshot(graph)]
    timeline.listeners.append(lambda step: states.append(snapshot(graph)))
    run_passes(timeline, [DEFAULT])
    assert not [step.failure for step in timeline.steps if step.failure]
    assert_computes(graph, expected)
    for position in [*reversed(range(len(states))), *range(len(states))]:
        timeline.seek(position)
        assert snapshot(graph) == states[position]


@pytest.mark.parametrize("seed", SEEDS[:12])
def test_every_rule_answers_for_any_node_at_any_step_and_changes_nothing(seed):
    timeline = optimize(load(case(seed)[0]), check=False)
    graph = timeline.graph
    for position in range(0, len(timeline.steps) + 1, 3):
        timeline.seek(position)
        before = snapshot(graph)
        for node in graph.nodes:
            for answer in why_not(graph, node, BUILT_IN.values()):
                assert not answer.reason.startswith(("it fails", "it gave no reason")), answer
        assert snapshot(graph) == before
