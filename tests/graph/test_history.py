"""A copy of any step's graph, made from any other step, is what seeking there gives."""

import pytest

from patchstep.graph import load
from patchstep.passes import optimize
from support.generated import random_model
from support.oracle import snapshot


def listing(graph):
    nodes = [
        (
            node.name,
            node.op,
            [w.name for w in node.inputs],
            [(w.fact, w.region) for w in node.outputs],
        )
        for node in graph.nodes
    ]
    return nodes, {name: wire.name for name, wire in graph.outputs.items()}


@pytest.mark.parametrize("seed", range(20))
def test_a_copy_of_the_past_or_the_future(seed):
    timeline = optimize(load(random_model(seed)), check=False)
    positions = range(len(timeline.steps) + 1)
    expected = [timeline.seek(each) or listing(timeline.graph) for each in positions]
    for start in 0, len(timeline.steps) // 2, len(timeline.steps):
        timeline.seek(start)
        before = snapshot(timeline.graph)
        assert [listing(timeline.graph_at(each)[0]) for each in positions] == expected
        assert snapshot(timeline.graph) == before
