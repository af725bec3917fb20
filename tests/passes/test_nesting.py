import numpy as np
import onnx
import pytest

from patchstep.graph import Patch, PatchError, evaluate, load
from patchstep.graph.formats.onnx.write import to_proto
from patchstep.graph.nesting import within
from patchstep.passes import Sampling, Timeline
from patchstep.passes.step import Origin
from patchstep.tui.render import render_step
from support.oracle import session
from support.replays import named
from support.text import listing

NEST = """g (float[N, 3] x, bool c) => (float[N, 3] y) <int64 n = {3}> {
    h = Tanh(x)
    y = If(c) <else_branch = e () => (float[] q) { q = Abs(x) },
               then_branch = t () => (float[] z) {
        z = Loop(n, "", x) <body = b (int64 i, bool go, float[] s) => (bool go, float[] next) {
            a = Neg(s)  b = Neg(a)  next = Add(b, h) }> }> }"""
INPUTS = {"x": np.arange(6, dtype=np.float32).reshape(2, 3) - 2, "c": np.array(True)}


def nest():
    graph = load(named(NEST))
    loop = graph.node("y").op.bodies["then_branch"].node("z")
    return graph, [(graph.node("y"), "then_branch"), (loop, "body")], loop.op.bodies["body"]


def bypassing(node, wire):
    graph, place, body = nest()
    timeline = Timeline(graph, Sampling())
    patch = Patch.bypass(body.node(node), body.wire(wire)).because(f"{node} is {wire}.")
    return timeline, timeline.commit(Origin("test", "bypass"), within(place, patch))


def innermost(graph):
    return listing(graph.node("y").op.bodies["then_branch"].node("z").op.bodies["body"])


def test_a_step_in_a_loop_in_an_if_is_judged_undone_redone_and_written():
    timeline, step = bypassing("b", "s")
    assert timeline.verdict == "preserved"
    assert step.place == [("y", "then_branch"), ("z", "body")]
    assert (step.removed_names, step.added_names) == (["y", "z", "a", "b"], ["y", "z"])
    timeline.seek(0)
    assert innermost(timeline.graph) == ["a = Neg (s)", "b = Neg (a)", "next = Add (b, h)"]
    timeline.seek(1)
    assert innermost(timeline.graph) == ["next = Add (s, h)"]
    written = to_proto(timeline.graph)
    onnx.checker.check_model(written, full_check=True)
    assert "Neg" not in str(written)
    expected = session(named(NEST)).run(None, INPUTS)
    np.testing.assert_equal(session(written).run(None, INPUTS), expected)


def test_a_wrong_step_in_a_loop_in_an_if_is_broken():
    assert bypassing("b", "a")[1].verdict == "broken"


def test_the_drawing_names_the_place():
    timeline, _ = bypassing("b", "s")
    text = str(render_step(timeline, 1, 120))
    assert "b is s (in the body of z, in the then_branch of y)." in text
    assert (
        "model › y › then_branch › z › body" in text and "Neg" in text and "object at" not in text
    )


def test_what_no_body_reads_any_more_is_not_captured():
    timeline, step = bypassing("next", "b")
    assert "h" in step.removed_names
    np.testing.assert_equal(evaluate(timeline.graph, INPUTS)["y"], INPUTS["x"])


def test_each_level_keeps_its_body_and_its_patch_untouched():
    graph, place, body = nest()
    before, patch = listing(body), Patch()
    patch.shunt(body.wire("b"), patch.add(body.node("a").op, body.wire("s"), name="m"))
    outer = within(place, patch)
    Timeline(graph, None).commit(Origin("test", "replace"), outer)
    assert outer.inner.patch.inner[:3] == ("body", body, patch)
    assert listing(body) == before
    assert not patch.nodes[0].output.readers and patch.nodes[0].output.name == "m"


def test_a_patch_that_reads_a_wire_from_outside_its_body_is_refused():
    graph, place, body = nest()
    with pytest.raises(PatchError, match="'h' is not in the graph"):
        within(place, Patch.bypass(body.node("b"), graph.wire("h")))
