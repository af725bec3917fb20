"""Whole timelines: blame, interfaces, unknown ops, drift, regions and large models."""

from itertools import pairwise

import numpy as np
import onnx
import pytest

from patchstep.graph import Patch, Region, load
from patchstep.graph.expansion import Expansion
from patchstep.graph.formats.onnx.op import EXPANSIONS, onnx_op
from patchstep.graph.symbolic import at_most, below, coordinate
from patchstep.passes import Origin, Sampling, Timeline, optimize
from patchstep.passes.check.trace import Trace, ValueCache
from support.checking import judge, judge_models
from support.text import model

ORIGIN = Origin("test", "test")


def timeline_of(text):
    return Timeline(model(text), Sampling())


def swap(timeline, wire, op_type):
    node = timeline.graph.wire(wire).node
    return timeline.commit(ORIGIN, Patch.replace(node, onnx_op(op_type), node.inputs[:1]))


def scale(timeline, wire, factor):
    patch, old = Patch(), timeline.graph.wire(wire)
    return timeline.commit(ORIGIN, patch.shunt(old, patch.binary("mul", old, factor)))


def chain(length, first="x"):
    names = [first, *(f"h{k}" for k in range(length))]
    return " ".join(f"{b} = Neg({a})" for a, b in pairwise(names)), names[-1]


def test_two_faults_give_two_findings_and_spare_the_step_between():
    timeline = timeline_of("""g (float[N] x) => (float[] y) {
        a = Sin(x)  b = Identity(a)  c = Tanh(b)  y = Neg(c) }""")
    swap(timeline, "a", "Cos")
    scale(timeline, "b", 1.0)
    swap(timeline, "c", "Sigmoid")
    timeline.end_pass()
    assert [step.verdict for step in timeline.steps] == ["broken", "exact", "broken"]


def test_a_patch_that_is_undone_leaves_no_trace():
    timeline = timeline_of("g (float[N] x) => (float[] y) { a = Sin(x)  y = Neg(a) }")
    node = timeline.graph.wire("a").node
    patch = Patch.replace(node, onnx_op("Cos"), node.inputs)
    _, judgement = timeline.checker.apply(patch, unless_faulty=True)
    assert judgement.verdict == "broken"
    assert node in timeline.graph
    assert scale(timeline, "a", 1.0).verdict == "exact"


def test_a_masked_change_is_remembered_when_a_later_patch_uncovers_it():
    timeline = timeline_of(
        "g (float[N] x) => (float[] y) { a = Abs(x)  b = Sin(x) c = Mul(a, a) y = Add(c, b) }"
    )
    assert swap(timeline, "a", "Identity").verdict == "masked"
    patch, c = Patch(), timeline.graph.wire("c")
    size = patch.binary(
        "mul", timeline.graph.wire("a"), patch.unary("abs", timeline.graph.wire("x"))
    )
    assert timeline.commit(ORIGIN, patch.shunt(c, size)).verdict == "broken"


BODY = "{ y = Add(x, k)  z = Neg(x) }"
BEFORE = f"g (float[N] x, float[1] k = {{2}}) => (float[] y, float[] z) {BODY}"


@pytest.mark.parametrize(
    ("after", "reason"),
    [
        (BEFORE.replace("float[] y, float[] z", "float[] z, float[] y"), "another order"),
        (BEFORE.replace("z", "w"), "'z' is now called 'w'"),
        (BEFORE.replace(", float[] z", ""), "'z' is gone"),
        (BEFORE.replace(" = {2}", ""), "lost its default"),
        (BEFORE.replace("[N]", "[3]"), "f32[N] and is now f32[3]"),
        (f"g (float[N] x) => (float[] y, float[] z) <float[1] k = {{2}}> {BODY}", "'k' is gone"),
        (
            BEFORE.replace("float[] z", "double[] z").replace("Neg", "Cast<to = 11>"),
            "f64",
        ),
    ],
)
def test_a_changed_interface_is_broken(after, reason):
    judgement = judge_models(BEFORE, after)
    assert judgement.verdict == "broken"
    assert reason in judgement.reason
    assert judgement.witness.inputs["x"].ndim == 1


def test_an_input_with_a_default_is_overridden():
    head = "(float[N] x, float[1] k = {2}) => (float[] y) <float two = {2}>"
    judgement = judge(head, "y = Add(x, k)", "y = Add(x, two)")
    assert judgement.verdict == "broken"
    assert judgement.witness.inputs["k"] != 2


def test_only_what_depends_on_an_unknown_op_is_unchecked():
    text = """<ir_version: 10, opset_import: ["" : 21, "acme" : 1]>
        g (float[N] x) => (float[N] y, float[N] z) <float[N] m> {
        a = Sin(x)  m = acme.Magic(a)  y = Neg(m)  z = Cos(x) }"""
    timeline = Timeline(load(onnx.parser.parse_model(text)), Sampling())
    assert scale(timeline, "a", 1.0).verdict == "exact"
    for step in (swap(timeline, "y", "Abs"), swap(timeline, "a", "Cos")):
        assert step.verdict == "unchecked"
        assert "Magic" in step.judgement.reason
    assert swap(timeline, "z", "Sin").verdict == "broken"
    timeline = Timeline(load(onnx.parser.parse_model(text.replace("Cos(x)", "Cos(a)"))), Sampling())
    assert swap(timeline, "a", "Cos").judgement.witness.outputs == ("z",)


def test_a_wrong_expansion_is_caught_by_the_reference(monkeypatch):
    monkeypatch.setitem(EXPANSIONS, ("", "Cosh"), Expansion(lambda b, op, x: b.unary("cos", x)))
    timeline = optimize(model("g (float[N] x) => (float[] y) { y = Cosh(x) }"))
    assert timeline.verdict == "broken"


def test_errors_that_add_up_revise_the_step_that_tips_them_over():
    timeline = timeline_of("g (float[64] x) => (float[] y) { y = Neg(x) }")
    heard = []
    for _ in range(80):
        scale(timeline, "y", 1 + 2.0**-22)
    assert timeline.verdict == "preserved"
    timeline.listeners.append(heard.append)
    timeline.end_pass()
    assert heard == [timeline.first_broken]
    assert 5 < heard[0].index < 80
    assert "add up" in heard[0].judgement.reason


def test_a_flip_far_below_a_patch_is_found_at_the_end_of_the_pass():
    nodes, last = chain(60, "q")
    timeline = Timeline(
        model(
            f"g (float[N] x) => (float[] y) <float c = {{41}}>"
            f"{{ q = Div(x, c) {nodes} y = Floor({last}) }}"
        ),
        Sampling(inputs=({"x": np.float32([41, 82])},)),
    )
    patch, q = Patch(), timeline.graph.wire("q")
    step = timeline.commit(ORIGIN, patch.shunt(q, patch.binary("mul", q.node.inputs[0], 1 / 41)))
    timeline.end_pass()
    assert (step.verdict, step.judgement.flip) == ("broken", True)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("p = Min(LAST, c)", "p = Identity(LAST)"),
        ("p = Slice(LAST, zero, cap)", "p = Identity(LAST)"),
    ],
)
def test_a_large_model_gets_its_costly_samples_when_a_patch_gives_reason(old, new):
    nodes, last = chain(700)
    head = "(float[N] x) => (float[] y) <float c = {500}, int64[1] zero = {0}, int64[1] cap = {90}>"
    judgement = judge(
        head, old.replace("LAST", last), new.replace("LAST", last), nodes, "y = Neg(p)"
    )
    assert judgement.verdict == "broken"


def test_a_large_model_spends_few_samples_on_a_sound_patch():
    nodes, last = chain(700)
    judgement = judge(
        "(float[N] x) => (float[] y)", f"n = Neg({last}) y = Abs(n)", f"y = Abs({last})", nodes
    )
    assert (judgement.verdict, judgement.samples) == ("exact", 2)
    assert judgement.trials > 10


TRIANGLE = """g (float[N,N] x) => (float[] y) { e = Neg(x)  s = Abs(e)  y = Trilu<upper = 0>(s) }"""
ROW, COLUMN = coordinate(0), coordinate(1)


def claim(timeline, wire, predicate):
    patch = Patch()
    patch.regions[timeline.graph.wire(wire)] = Region(predicate)
    return timeline.commit(ORIGIN, patch)


def test_true_regions_pass():
    timeline = timeline_of(TRIANGLE)
    steps = [claim(timeline, wire, at_most(COLUMN, ROW)) for wire in "se"]
    timeline.end_pass()
    assert [step.verdict for step in steps] == ["exact", "exact"]
    assert all(step.judgement.proof == "bits" for step in steps)


@pytest.mark.parametrize("predicate", [below(COLUMN, ROW), below(ROW, 400)], ids=str)
def test_a_region_that_is_too_small_is_broken_at_its_step(predicate):
    timeline = timeline_of(TRIANGLE)
    assert claim(timeline, "s", at_most(COLUMN, ROW)).verdict == "exact"
    step = claim(timeline, "e", predicate)
    assert step.verdict == "broken"
    assert step.judgement.witness.outputs == ("y",)


def test_a_region_on_indices_is_tried_with_valid_ones():
    timeline = timeline_of(
        "g (float[9] t, int64[6] i) => (float[] y) { j = Abs(i) y = Gather(t, j) }"
    )
    assert claim(timeline, "j", below(ROW, 3)).verdict == "broken"


def test_a_trace_keeps_to_its_budget_and_computes_again_what_it_dropped():
    nodes, last = chain(20)
    timeline = timeline_of(f"g (float[1000] x) => (float[] {last}) {{ {nodes} }}")
    sample = timeline.checker.samples[0]
    trace = Trace(sample, 1 << 20, ValueCache(3 * 4000))
    np.testing.assert_array_equal(trace.get(timeline.graph.wire(last)), sample.inputs["x"])
    assert len(trace.values) == 4
    np.testing.assert_array_equal(trace.get(timeline.graph.wire("h2")), -sample.inputs["x"])
