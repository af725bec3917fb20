"""Values that cancel leave only rounding. A wrong neighbour of each must stay broken."""

import numpy as np
import onnx
import pytest

from patchstep import optimize
from patchstep.graph import load
from patchstep.passes import Sampling, Timeline
from patchstep.passes.check import Checker
from patchstep.passes.expand import EXPAND
from patchstep.passes.pipeline import run_passes
from support.checking import judge, judge_models, replacing_all
from support.text import model


def constant(name, array):
    shape, numbers = ",".join(map(str, array.shape)), ",".join(map(str, array.flat))
    return f"float[{shape}] {name} = {{{numbers}}}"


def folded_mean(terms, result):
    head = f"g () => (float[{len(terms)}] y)"
    return judge_models(
        f"{head} <{constant('c', terms)}, int64[1] a = {{1}}>"
        " { y = ReduceMean<keepdims = 0>(c, a) }",
        f"{head} <{constant('r', result)}> {{ y = Identity(r) }}",
    ).verdict


def centred():
    terms = np.random.default_rng(0).normal(size=(40, 6)).astype(np.float32)
    return terms - terms.mean(axis=1, keepdims=True)


def test_constants_that_cancel_may_be_summed_in_another_order():
    terms = centred()
    assert folded_mean(terms, sum(terms.T[::-1]) / 6) == "close"
    assert folded_mean(terms, np.zeros(40)) == "close"


def test_a_folded_sum_that_is_off_by_more_than_its_terms_round_is_broken():
    assert folded_mean(centred(), np.full(40, 1e-5)) == "broken"


def test_a_sum_that_is_exact_in_any_order_has_no_allowance():
    assert folded_mean(np.array([[1e5, -1e5, 3, -3]]), np.array([1e-3])) == "broken"


@pytest.mark.parametrize("call", ["HannWindow<periodic = 0>(n)", "local.f(n)"])
@pytest.mark.parametrize(("end", "verdict"), [(0, "close"), (3e-8, "close"), (1e-4, "broken")])
def test_the_end_of_a_window_is_as_accurate_as_its_middle(call, end, verdict):
    head = '<ir_version: 8, opset_import: ["" : 18, "local" : 1]> g () => (float[4] y)'
    function = """<domain: "local", opset_import: ["" : 18]>
        f (n) => (w) { w = HannWindow<periodic = 0>(n) }"""
    before = f"{head} <int64 n = {{4}}> {{ y = {call} }} {function}"
    after = f"{head} <float[4] r = {{0, 0.75, 0.75, {end}}}> {{ y = Identity(r) }}"
    graph, folded = (load(onnx.parser.parse_model(text)) for text in (before, after))
    assert Checker(graph, Sampling()).apply(replacing_all(graph, folded))[1].verdict == verdict


def test_a_tiny_constant_that_stands_alone_may_not_become_zero():
    head = "() => (float y) <float c = {-20}, float z = {0}>"
    assert judge(head, "y = Softplus(c)", "y = Identity(z)").verdict == "broken"


def on(*x):
    return {"inputs": ({"x": np.array([x], np.float32)},), "only_inputs": True}


def test_a_scale_may_be_folded_above_the_root_of_a_sum_that_cancels():
    head = "(float[6,2] x) => (float[6,3] y) <float c = {100}, float[2,3] w = {2,1.5,0,-1.75,2,0}>"
    inputs = {"x": np.tile(np.float32([[-3.5, -4], [1, 4], [3, 1]]), (2, 1))}
    graph = model(f"g {head} {{ d = Div(x, c) s = MatMul(d, w) y = Sqrt(s) }}")
    assert optimize(graph, sampling=Sampling(inputs=(inputs,))).verdict == "preserved"


@pytest.mark.parametrize(
    ("second", "result", "verdict"),
    [(-1640, 0, "close"), (-1640, 0.01, "broken"), (-1639.998, 0, "broken")],
)
def test_a_nan_may_only_become_what_rounding_could_have_made_it(second, result, verdict):
    head = f"""(float[1,2] x) => (float[] y) <float c = {{100}}, float z = {{0}},
        float[2,2] w = {{2, -1.75, -1, 0}}, int64[1] a = {{1}},
        float[2,1] least = {{{result}, 0}}>"""
    old = "d = Div(x, c) m = Mul(d, w) s = ReduceSum(m, a) y = Sqrt(s)"
    new = "e = Div(x, c) n = Mul(e, w) t = ReduceSum(n, a) p = Max(t, z) r = Sqrt(p)"
    assert judge(head, old, f"{new} y = Max(r, least)", **on(-1435, second)).verdict == verdict


@pytest.mark.parametrize(
    ("old", "new", "x"),
    [
        ("d = Sub(x, one) y = Div(d, d)", "y = Pow(x, z)", 1),
        ("a = Div(x, c) b = Div(x, c) d = Sub(a, b) y = Div(d, d)", "y = Pow(x, z)", 1),
        ("d = Sub(x, one) y = Sqrt(d)", "e = Sub(x, one) p = Relu(e) y = Sqrt(p)", 1 - 2**-24),
        ("t = Tanh(x) y = Sqrt(t)", "u = Tanh(x) p = Relu(u) y = Sqrt(p)", -1e-9),
    ],
)
def test_a_nan_that_rounding_did_not_decide_must_stay(old, new, x):
    head = "(float[1,2] x) => (float[1,2] y) <float one = {1}, float z = {0}, float c = {3}>"
    assert judge(head, old, new, **on(x, 2)).verdict == "broken"


def test_a_step_that_samples_reach_with_nothing_but_nan_says_so():
    text = """g (float[3] x) => (float[3] y) <float c = {-1}> {
        a = Abs(x) n = Sub(c, a) r = Sqrt(n) y = Softsign(r) }"""
    timeline = Timeline(model(text), Sampling())
    run_passes(timeline, [EXPAND])
    reasons = " ".join(step.judgement.reason for step in timeline.steps)
    assert "the old value is all NaN on each sample that reaches it, so it" in reasons
    assert "no sample" not in reasons
