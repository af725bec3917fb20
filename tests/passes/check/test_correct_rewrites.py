"""Rewrites that move values about, and must raise no alarm."""

import numpy as np
import pytest

from patchstep import optimize
from patchstep.passes import Sampling, Timeline
from patchstep.passes.expand import EXPAND
from patchstep.passes.pipeline import run_passes
from support.checking import judge
from support.node_cases import node_cases
from support.text import model

ROWS = "(float[N,4] x) => (float[] y)"
THREE = "(float[N] x, float[N] k, float[N] v) => (float[] y)"
HALVES = "(float16[N,4] x, float16[N,4] k, float16[N,4] v) => (float16[] y)"
MIX = "float[4,4] w = {0.3,-0.7,0.2,0.9,1.1,0.4,-0.6,0.1,-0.2,0.8,0.5,-0.3,0.6,-0.1,0.7,0.45}"

CLOSE = {
    "a sum reordered": (THREE, "s = Add(x, k) y = Add(s, v)", "s = Add(k, v) y = Add(x, s)"),
    "a sum of scalars reordered": (
        "(float x, float k, float v) => (float y)",
        "s = Add(x, k) y = Sub(s, v)",
        "s = Sub(k, v) y = Add(x, s)",
    ),
    "a sum reordered above a division": (
        THREE,
        "s = Add(x, k) t = Add(s, v)",
        "s = Add(k, v) t = Add(x, s)",
        "",
        "y = Div(x, t)",
    ),
    "a sum reordered in float16": (
        HALVES,
        "s = Add(x, k) y = Add(s, v)",
        "s = Add(k, v) y = Add(x, s)",
    ),
    "a product distributed": (
        THREE,
        "s = Sub(x, k) y = Mul(s, v)",
        "a = Mul(x, v) b = Mul(k, v) y = Sub(a, b)",
    ),
    "matrices regrouped above an argmax": (
        f"(float[N,4] x) => (int64[] y) <{MIX}>",
        "a = MatMul(x, w) h = MatMul(a, w)",
        "a = MatMul(w, w) h = MatMul(x, a)",
        "",
        "y = ArgMax<axis = 1>(h)",
    ),
    "a scale moved above a rounding": (
        f"{ROWS} <{MIX}, float s = {{7.3}}>",
        "a = MatMul(x, w) h = Mul(a, s)",
        "a = Mul(w, s) h = MatMul(x, a)",
        "",
        "y = Round(h)",
    ),
    "a scale moved above a sine": (
        f"{ROWS} <{MIX}, float s = {{7.3}}>",
        "a = MatMul(x, w) h = Mul(a, s)",
        "a = Mul(w, s) h = MatMul(x, a)",
        "",
        "y = Sin(h)",
    ),
    "offsets that cancel": (
        f"{ROWS} <float c = {{65536}}>",
        "a = Add(x, c) y = Sub(a, c)",
        "y = Identity(x)",
    ),
    "a log-softmax that does not underflow": (
        ROWS,
        "p = Softmax(x) y = Log(p)",
        "y = LogSoftmax(x)",
    ),
    "a softplus that does not overflow": (
        f"{ROWS} <float c = {{1}}>",
        "e = Exp(x) s = Add(e, c) p = Log(s)",
        "p = Softplus(x)",
        "",
        "y = Softmax(p)",
    ),
    "a softmax made stable": (
        f"{ROWS} <int64[1] a = {{1}}>",
        "e = Exp(x) s = ReduceSum(e, a) y = Div(e, s)",
        "y = Softmax(x)",
    ),
    "a log of one minus a sigmoid": (
        f"{ROWS} <float c = {{1}}>",
        "s = Sigmoid(x) d = Sub(c, s) y = Log(d)",
        "p = Softplus(x) y = Neg(p)",
    ),
    "a tanh from a sigmoid": (
        f"{ROWS} <float c = {{1}}>",
        "y = Tanh(x)",
        "d = Add(x, x) s = Sigmoid(d) t = Add(s, s) y = Sub(t, c)",
    ),
    "a Gelu fused": (
        f"{ROWS} <float r = {{1.4142135}}, float c = {{1}}, float h = {{0.5}}>",
        "d = Div(x, r) e = Erf(d) p = Add(e, c) m = Mul(x, p) y = Mul(m, h)",
        "y = Gelu(x)",
    ),
    "a norm fused": (
        f"{ROWS} <int64[1] a = {{1}}, float e = {{1e-5}}, float[4] g = {{1,1,1,1}}>",
        "m = ReduceMean(x, a) d = Sub(x, m) q = Mul(d, d) v = ReduceMean(q, a) s = Add(v, e)"
        " r = Sqrt(s) y = Div(d, r)",
        "y = LayerNormalization(x, g)",
    ),
    "a mean as a scaled sum": (
        "(float[N,7] x) => (float[] y) <int64[1] a = {1}, float c = {0.14285715}>",
        "y = ReduceMean(x, a)",
        "s = Mul(x, c) y = ReduceSum(s, a)",
    ),
    "float16 computed in float32": (
        HALVES,
        "p = Mul(x, k) y = Add(p, v)",
        "a = Cast<to = 1>(x) b = Cast<to = 1>(k) c = Cast<to = 1>(v) p = Mul(a, b) s = Add(p, c)"
        " y = Cast<to = 10>(s)",
    ),
    "a zero added": (f"{ROWS} <float z = {{0}}>", "y = Add(x, z)", "y = Identity(x)"),
    "integers regrouped": (
        "(int32[N] x, int32[N] k) => (int32[] y)",
        "s = Add(x, k) y = Mul(s, x)",
        "a = Mul(x, x) b = Mul(k, x) y = Add(a, b)",
    ),
    "a clip that its input never reaches": (
        f"{ROWS} <float c = {{2}}>",
        "y = Min(h, c)",
        "y = Identity(h)",
        "h = Tanh(x)",
    ),
    "indices narrowed": (
        "(float[5,2] x, int64[N] i) => (float[] y)",
        "y = Gather(x, i)",
        "j = Cast<to = 6>(i) y = Gather(x, j)",
    ),
}


@pytest.mark.parametrize("name", CLOSE)
def test_a_correct_rewrite_passes(name):
    judgement = judge(*CLOSE[name])
    assert judgement.verdict in ("exact", "close"), (judgement.reason, judgement.witness)
    assert judgement.samples > 10 or judgement.proof == "bits"


def test_a_change_that_a_later_op_hides_is_masked():
    head = f"{ROWS} <bool[4] keep = {{1,1,0,0}}, float[4] m = {{1,1,0,0}}, float low = {{-9}}>"
    judgement = judge(head, "h = Mul(x, m)", "h = Identity(x)", "", "y = Where(keep, h, low)")
    assert judgement.verdict == "masked"
    assert judgement.witness is None


def test_an_inner_wire_of_another_shape_is_judged_by_the_outputs():
    case = "s = Shape(x) e = Expand(m, s)", "e = Identity(m)", "m = ReduceMean(x)"
    assert judge(ROWS, *case, "y = Add(x, e)").verdict == "masked"
    assert judge(ROWS, *case, "y = Add(m, e)").verdict == "broken"


def test_the_same_computation_needs_no_solver():
    judgement = judge(ROWS, "t = Tanh(x) y = Neg(t)", "u = Tanh(x) y = Neg(u)")
    assert (judgement.verdict, judgement.proof, judgement.samples) == ("exact", "bits", 1)


def test_bit_equal_values_are_exact_and_say_what_they_rest_on():
    judgement = judge(ROWS, "n = Neg(x) y = Abs(n)", "y = Abs(x)")
    assert (judgement.verdict, judgement.error) == ("exact", 0)
    assert {0, 1, 3} <= {sizes["N"] for sizes in judgement.sizes}
    assert judgement.trials


def test_attention_weights_that_underflow_in_float16_are_no_fault():
    (case,) = (each for each in node_cases() if each.name == "test_attention_4d_fp16")
    assert optimize(case.model).verdict == "preserved"


def test_a_subnormal_result_may_be_flushed_above_a_logarithm():
    text = """g (float[6,1] x) => (float[6,2] y) <float[1,2] w = {2, -0.75}> {
        s = Sigmoid(x) l = Log(s) m = MatMul(l, w) y = Shrink(m) }"""
    graph, inputs = model(text), {"x": np.full((6, 1), -97, np.float32)}
    timeline = Timeline(graph, Sampling(inputs=(inputs,)))
    run_passes(timeline, [EXPAND])
    assert timeline.verdict == "preserved"
