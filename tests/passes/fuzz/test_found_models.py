"""Models on which the built-in passes, the writer or the checker are easy to get wrong."""

import re
from contextlib import nullcontext

import onnx
import pytest

from patchstep import compare
from patchstep.passes.fuzz.subjects import Trial
from patchstep.passes.pipeline import DEFAULT
from support.judge import JudgedPasses
from support.text import proto

MODELS = {
    "zeros are added in a body, above a division": """(float[8,8] x) => (float[8,8] y)
        <float top = {3}> { s = Scan<num_scan_inputs = 1, body = b (float[8] r) => (float[8] t)
        <float zero = {0}> { t = Add(r, zero) }>(x)  y = Div(top, s) }""",
    "NaN is multiplied by a lone zero": """(float[3,1] x) => (float[3,1] y, float[3,1] z)
        <float[1,1] w = {0}> { s = Sqrt(x) y = MatMul(s, w) z = Gemm(s, w) }""",
    "the terms of a float16 loss overflow": """(float16[2,2] x) => (float16 y)
        <int64[2] t = {0, 1}> {
        c = Constant<value = float[2] {30000, 30000}>() big = Cast<to = 10>(c)
        y = NegativeLogLikelihoodLoss(x, t, big) }""",
    "the squares of a norm underflow": """(float[2,3] x) => (float[2,1] y) <float k = {1e-22}> {
        s = Mul(x, k) last = Constant<value_ints = [1]>() y = ReduceL2(s, last) }""",
    "a product of integers is too large for a float": """(int64[1,N] a, int64[1,6] b)
        => (int64[N,6] y) { y = Gemm<transA = 1>(a, b) }""",
    "a scan makes no trip": """(float[0,3] x) => (float[0,3] y) {
        y = Scan<num_scan_inputs = 1, body = b (float[3] r) => (float[3] s) { s = Elu(r) }>(x) }""",
    "a branch is never taken": """(float[3] x, float k) => (float[3] y) { c = Less(k, k)
        y = If(c) <then_branch = t () => (float[3] a) { a = Elu(x) },
                   else_branch = e () => (float[3] b) { b = Abs(x) }> }""",
    "a grid has a batch of one": """(float[1,2,3] x) => (float[1,3,6,2] y)
        <int64[4] size = {1, 1, 3, 6}> { y = AffineGrid(x, size) }""",
    "a window is compared": """(float[1] x) => (bool[4] y) <int64 n = {4}> {
        w = HammingWindow<periodic = 0>(n) y = Equal(x, w) }""",
    "a subnormal sigmoid is folded": """(float[2] x) => (float[2] y) <float k = {-100}> {
        s = Sigmoid(k) l = Log(s) y = Add(x, l) }""",
    "two written nodes share a vector of sizes": """(float[2,1,N] x) => (float[2,1,?] y) {
        y = AveragePool<auto_pad = "SAME_UPPER", kernel_shape = [2], strides = [2]>(x) }""",
    "a scan may make no trip, and its body names a size": """(float[N,M,4] x)
        => (float[N,M,2,2] y) { y = Scan<num_scan_inputs = 1, body = b (float[M,4] r)
        => (float[M,2,2] s) <int64[3] to = {0, -1, 2}> { s = Reshape(r, to) }>(x) }""",
    "zeros are added to a divisor": """(float[2,2] x) => (float[2,2] y)
        <float[2] zeros = {0, 0}, float top = {3}> { s = Add(zeros, x) y = Div(top, s) }""",
    "a float64 is rounded above a comparison": """(double[64] x) => (bool[64] y) {
        s = Sigmoid(x) e = Exp(x) one = Constant<value = double {1}>() t = Add(e, one)
        q = Div(e, t) y = Less(s, q) }""",
    "a whole row is masked": """(float[1,2] x) => (float[1,2] y)
        <bool[1] keep = {0}, float low = {-inf}> { m = Where(keep, x, low) y = Softmax(m) }""",
    "a node that nothing needs cannot run": """(float[0] x, int64 k) => (float[0] y) {
        unused = Gather(x, k) y = Neg(x) }""",
}


@pytest.mark.parametrize("name", MODELS)
def test_every_step_is_cleared_and_the_file_computes_the_same(name, tmp_path):
    text, opset = case if isinstance(case := MODELS[name], tuple) else (case, 21)
    onnx.save(proto(f"g {text}", opset), path := tmp_path / "model.onnx")
    fault = JudgedPasses([DEFAULT]).examine(Trial(path, tmp_path, nullcontext, None)).fault
    assert not fault, fault.reason


def test_constants_that_are_lifted_out_of_branches_are_not_mixed_up():
    model = """g (float[3] x, bool c) => (float[3] y) {} {{ y = If(c) <
        then_branch = t () => (float[3] a) {{ {} a = Clip(x, , k) }},
        else_branch = e () => (float[3] b) {{ {} b = Pow(x, k_2) }}> }}"""
    inner = "[k] k = Constant<value = float {0.5}>()", "[k_2] k_2 = Constant<value = int64 {3}>()"
    before = proto(model.format("", *inner))
    after = proto(model.format("<float k = {0.5}, int64 k_2 = {3}>", "", ""))
    timeline = compare(before, after)
    assert timeline.verdict == "preserved"
    assert not [step for step in timeline.steps if re.search("i64|sign of", step.explanation)]
