"""The nodes of bodies are in the trace, and a step in a body changes only its own."""

import pytest

from patchstep.graph import Patch, load
from patchstep.graph.history import GraphView
from patchstep.graph.nesting import within
from patchstep.passes import Origin, Timeline
from patchstep.tui.draw.labels import mark_of
from patchstep.tui.render import render_graph
from patchstep.tui.trace.history import shunts
from patchstep.tui.trace.recorder import Recorder, history_of
from support.replays import named

NEST = """g (float[2, 3] x, bool c) => (float[2, 3] out) <int64 n = {3}> {
    h = Tanh(x)
    k = Identity(h)
    y = If(c) <else_branch = e () => (float[2, 3] q) { q = Abs(x) },
               then_branch = t () => (float[2, 3] z) <float[3] w = {1, 2, 3}> {
        z = Loop(n, "", x)
          <body = b (int64 i, bool go, float[2, 3] s) => (bool go, float[2, 3] next) {
            a = Neg(s)  b = Neg(a)  m = Mul(b, w)  next = Add(m, k) }> }>
    out = Relu(y) }"""


def innermost(graph):
    loop = graph.node("y").op.bodies["then_branch"].node("z")
    return [(graph.node("y"), "then_branch"), (loop, "body")], loop.op.bodies["body"]


def bypass_inside(timeline, node, wire):
    place, body = innermost(timeline.graph)
    patch = Patch.bypass(body.node(node), body.wire(wire))
    timeline.commit(Origin("test", "bypass"), within(place, patch))


def by_name(graph):
    return {node.name: node for node in graph.walk() if node.kind != "output"}


def outline(graph):
    """All but ids and ranks."""
    return {
        (graph.path(node.body), node.kind, node.name): (
            node.label,
            [graph.wire(wire).name for wire in node.own_inputs],
            {graph.wire(wire).name for wire in node.inputs},
            node.outputs,
            node.operations,
            node.bytes,
        )
        for node in graph.walk()
    }


def marks(history, number):
    before, after, change = history.around(number, 0)
    return {after[id].name: mark_of(before, after, id) for id in change}


@pytest.fixture
def timeline():
    return Timeline(load(named(NEST)), None)


def test_inner_nodes_know_their_place_and_read_captured_wires_directly(timeline):
    graph = history_of(timeline, 1, 0).after(0)
    nodes = by_name(graph)
    assert graph.path(nodes["next"].body) == ("y", "then_branch", "z", "body")
    assert nodes["next"].inputs[1] == (nodes["k"].id, 0)
    assert {node.name for node in graph.consumers(nodes["k"].id)} == {"y", "z", "next"}
    assert nodes["y"].bodies == ("then_branch", "else_branch")


def test_a_host_costs_what_its_costliest_body_does(timeline):
    recorder = Recorder(timeline.view_at(0))
    graph = recorder.history().after(0)
    nodes = by_name(graph)
    assert (nodes["y"].operations, nodes["y"].bytes) == (24, 12)
    assert recorder.operations == sum(node.operations for node in graph.nodes())


def test_a_step_in_a_body_records_its_own_nodes_and_the_hosts_around_them(timeline):
    bypass_inside(timeline, "b", "s")
    history = history_of(timeline, 1, 1)
    expected = {"a": "removed", "b": "removed", "m": "rewired", "y": None, "z": None}
    assert marks(history, 1) == expected
    was, now = by_name(history.after(0)), by_name(history.after(1))
    assert all(was[name].id == node.id for name, node in now.items())
    assert now["next"] is was["next"]
    assert shunts(*history.around(1, 0)) == {(was["b"].id, 0): (was["s"].id, 0)}
    assert history.steps[0].subject == "b"
    assert history.steps[0].place == ("y", "then_branch", "z", "body")


def test_the_history_mirrors_steps_inside_and_outside_of_bodies(timeline):
    graph = timeline.graph
    bypass_inside(timeline, "b", "s")
    timeline.commit(Origin("test", "outer"), Patch.bypass(graph.node("k"), graph.wire("h")))
    bypass_inside(timeline, "next", "m")
    timeline.commit(Origin("test", "drop"), Patch.bypass(graph.node("y"), graph.wire("x")))
    history = history_of(timeline, 1, 4)
    assert marks(history, 2)["next"] == "rewired"
    for number in range(5):
        timeline.seek(number)
        fresh = Recorder(GraphView(timeline.graph))
        assert outline(history.after(number)) == outline(fresh.history().after(0))
        assert number == 0 or history.steps[number - 1].operations == fresh.operations
    last = history.after(4)
    assert not any(node.body for id in history.ids() if (node := last.get(id)))


@pytest.mark.parametrize("order", ["float[2] u, float[2] v", "float[2] p, float[2] q"])
def test_a_body_whose_inputs_or_outputs_change_places_has_changed(order):
    text = """g (float[2] x, float[2] w, int64 n) => (float[2] y, float[2] z) {
        y, z = Loop(n, "", x, w) <body = b (int64 i, bool go, float[2] u, float[2] v)
            => (bool go, float[2] p, float[2] q) { p = Neg(u)  q = Abs(v) }> }"""
    timeline = Timeline(load(named(text)), None)
    other = load(named(text.replace(order, ", ".join(reversed(order.split(", "))))))
    host, patch = timeline.graph.node("y"), Patch()
    patch.shunt_node(host, patch.add_like(host, other.node("y").op, host.inputs).outputs)
    timeline.commit(Origin("test", "swap"), patch)
    changed = {name for name, mark in marks(history_of(timeline, 1, 1), 1).items() if mark}
    assert {order[9], order[-1]} <= changed


def test_an_id_leads_to_the_node_as_it_was_at_a_step(timeline):
    _, body = innermost(timeline.graph)
    recorder = Recorder(timeline.view_at(0))
    nodes = by_name(recorder.history().after(0))
    bypass_inside(timeline, "b", "s")
    recorder.step(timeline.steps[0], timeline.view_at(1))
    assert recorder.locate(nodes["a"].id, timeline.view_at(0))[1] is body.node("a")
    assert recorder.locate(nodes["a"].id, timeline.view_at(1)) is None
    place, body = innermost(timeline.graph)
    assert recorder.locate(nodes["m"].id, timeline.view_at(1)) == (place, body.node("m"))


def test_a_listing_has_the_bodies_indented_below_their_hosts(timeline):
    lines = str(render_graph(timeline.graph, 120)).splitlines()
    depths = {
        op: next(x for x in lines if op in x).count("┆") for op in ("If", "Loop", "Neg", "Relu")
    }
    assert depths == {"If": 0, "Loop": 1, "Neg": 2, "Relu": 0}
    assert any(
        line.endswith("model › y › then_branch › z › body") for line in map(str.rstrip, lines)
    )
