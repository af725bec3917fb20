"""The screen's copy of the graph is the engine's graph, at every step."""

import pytest

from patchstep.graph import Graph, Patch, load
from patchstep.graph.history import GraphView
from patchstep.passes import Origin, Timeline, optimize
from patchstep.passes.pipeline import DEFAULT, run_passes
from patchstep.sample_models import SAMPLES
from patchstep.tui.render import render_graph, render_step
from patchstep.tui.trace.recorder import Recorder, history_of
from patchstep.tui.trace.spelling import Spelling
from support.generated import random_model
from support.text import model, proto
from support.traces import nodes_of


@pytest.mark.parametrize("seed", range(12))
def test_the_history_mirrors_the_timeline(seed):
    timeline = optimize(load(random_model(seed, flat=True)), check=False)
    history = history_of(timeline, 1, len(timeline.steps))
    assert timeline.position == len(timeline.steps)
    for number in range(len(timeline.steps) + 1):
        timeline.seek(number)
        mirrored = nodes_of(history.after(number))
        assert mirrored == list(Recorder(GraphView(timeline.graph)).whole_graph())


@pytest.mark.parametrize("sample", ["transformer-block", "merged-regions", "inferred-facts"])
def test_the_past_reads_as_it_was_recorded_and_the_graph_is_not_moved(sample, monkeypatch):
    timeline, records = Timeline(load(SAMPLES[sample].path), None), []
    live = Recorder(timeline.view_at(0))
    live.history()
    timeline.listeners.append(lambda s: records.append(live.step(s, timeline.view_at(s.index))))
    run_passes(timeline, [DEFAULT])
    timeline.seek(len(records) // 2)
    monkeypatch.delattr(Graph, "undo")
    monkeypatch.delattr(Graph, "redo")
    assert history_of(timeline, 1, len(records)).steps == records


def test_a_changed_interface_is_recorded():
    graph = model("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    timeline, patch = Timeline(graph, None), Patch()
    patch.forced, patch.outputs = True, {"z": graph.outputs["y"]}
    timeline.commit(Origin("against", "interface"), patch)
    drawn = str(render_step(timeline, 1, 100))
    assert "− output y" in drawn
    assert "+ output z" in drawn


def test_operations_are_the_same_for_a_file_op_and_its_core_ops():
    graph = model(
        "g (float[N,4] x, float[4,5] w) => (float[N,5] y) { p = MatMul(x, w)  y = Tanh(p) }"
    )
    timeline = optimize(graph, check=False, passes=["expand"])
    for each in (graph, timeline.graph):
        nodes = Recorder(GraphView(each), {"N": 3}).whole_graph()
        assert sum(node.operations for node in nodes) == 3 * 4 * 5 + 3 * 5


def test_long_sizes_get_distinct_initials():
    spelling = Spelling(["sequence_length", "S", "second size", "past + 1"])
    assert spelling.brief("2*sequence_length + S - second size") == "2*SL + S - SS"
    assert spelling.in_full([("P", 3), ("S", 2)]) == (("past + 1", 3), ("S", 2))
    graph = model("g (float[batch_size,2] x) => (float[batch_size,2] y) { y = Relu(x) }")
    drawn = str(render_graph(graph, 60))
    assert "f32[B,2]" in drawn
    assert drawn.endswith("B = batch_size")


def test_a_pytorch_module_is_the_scope_of_its_nodes_and_of_what_they_become():
    file = proto("g (float[2,2,3] x) => (float[2,2,1] y) { [pool] y = GlobalAveragePool(x) }")
    path = ": Net/blocks.0: Block/blocks.0.head: Head/mean: aten.mean.dim"
    file.graph.node[0].metadata_props.add(key="namespace", value=path)
    timeline = optimize(load(file), check=False, passes=["expand"])
    history = history_of(timeline, 1, len(timeline.steps))
    scopes = [life.scope for life in history.lives if life.kind == "op"]
    assert len(scopes) > 1
    assert set(scopes) == {"blocks.0/head"}
