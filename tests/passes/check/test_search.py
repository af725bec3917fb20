"""Faults that no ordinary sample shows, and that the solver's counterexample leads to."""

import pytest

from support.checking import judge

POSITIONS = """
    n = Shape<end = 1>(x)  length = Squeeze(n)  at = Range(zero, length, one)
    query = Unsqueeze(at, column)  gap = Sub(query, at)
"""


@pytest.mark.parametrize("width", [64, 333])
def test_a_window_is_found_just_past_its_width(width):
    head = f"""(float[T,T] x) => (float[] y)
        <int64 zero = {{0}}, int64 one = {{1}}, int64[1] column = {{1}}, int64 width = {{{width}}},
         float nothing = {{0}}>"""
    causal = "GreaterOrEqual(gap, zero)"
    windowed = f"seen = {causal} near = Less(gap, width) keep = And(seen, near)"
    judgement = judge(head, f"keep = {causal}", windowed, POSITIONS, "y = Where(keep, x, nothing)")
    assert judgement.verdict == "broken"
    assert judgement.witness.sizes == {"T": width + 1}
    assert "ordinary inputs" in judgement.witness.agreeing


def test_one_token_is_found_by_arithmetic_that_no_constant_gives_away():
    head = """(int64[B,T] ids, float[30000] table) => (float[] y)
        <int64 three = {3}, int64 target = {51003}, int64 zero = {0}>"""
    new = "thrice = Mul(ids, three) hit = Equal(thrice, target) kept = Where(hit, zero, ids)"
    judgement = judge(head, "kept = Identity(ids)", new, below="y = Gather(table, kept)")
    assert judgement.verdict == "broken"
    assert 17001 in judgement.witness.inputs["ids"]
    assert any("17001" in value for value in judgement.witness.values)


def test_a_fault_that_takes_an_empty_tensor_says_so():
    head = "(float[N,4] x) => (int64[] y) <int64[1] one = {1}>"
    above = "n = Shape<end = 1>(x)"
    judgement = judge(head, "y = Identity(n)", "y = Max(n, one)", above)
    assert judgement.verdict == "broken" and judgement.witness.edge


@pytest.mark.parametrize("fill", ["-3.4028235e38", "-1e9"])
@pytest.mark.parametrize("new", ["Where(all, open, fill)", "Where(mask, one, fill)"])
def test_a_change_beside_a_mask_fill_is_not_taken_for_rounding(fill, new):
    head = f"""(bool[N,4] mask, float[N,4] x) => (float[] y)
        <float open = {{0}}, float one = {{1}}, float fill = {{{fill}}}>"""
    above, below = "no = Not(mask) all = Or(mask, no)", "s = Add(x, bias) y = Sigmoid(s)"
    judgement = judge(head, "bias = Where(mask, open, fill)", f"bias = {new}", above, below)
    assert judgement.verdict == "broken"


@pytest.mark.parametrize(
    "inputs",
    [
        "float[seq] x, float[total] mask, float[past] cache",
        "float[seq] x, float[B] other, float[past] cache, float[total] mask",  # fits by luck
    ],
)
def test_a_mask_that_is_read_by_position_grows_with_the_keys(inputs):
    head = (
        f"({inputs}) => (float[] y) <int64 zero = {{0}}, int64 one = {{1}}, int64 ring = {{200}}>"
    )
    above = """keys = Concat<axis = 0>(cache, x)  n = Size(keys)  at = Range(zero, n, one)
        weight = Gather(mask, at)"""
    new = "slot = Mod(at, ring) kept = Gather(keys, slot)"
    judgement = judge(head, "kept = Identity(keys)", new, above, "y = Mul(kept, weight)")
    assert judgement.verdict == "broken"
    sizes = judgement.witness.sizes
    assert sizes["total"] >= sizes["past"] + sizes["seq"] > 200


def test_a_length_is_reached_on_an_axis_that_is_a_fraction_of_a_size():
    head = "(float[1,1,W] x) => (float[] y) <int64 tile = {400}>"
    above = "h = MaxPool<kernel_shape = [8], strides = [8]>(x) n = Size(h)"
    branches = "then_branch = a () => (p) { p=Neg(h) }, else_branch = b () => (q) { q=Abs(h) }"
    judgement = judge(
        head, "y = Abs(h)", f"wide = Greater(n, tile) y = If<{branches}>(wide)", above
    )
    assert judgement.verdict == "broken"
    assert judgement.witness.sizes["W"] >= 8 * 401


def test_a_length_that_only_floats_tell_of_is_found_by_bisection():
    head = "(float[N] x) => (float[] y) <float limit = {768}, float one = {1}>"
    new = "ratio = Div(length, limit) stretch = Max(ratio, one) y = Div(x, stretch)"
    judgement = judge(head, "y = Identity(x)", new, "n = Size(x) length = Cast<to = 1>(n)")
    assert judgement.verdict == "broken"
    assert judgement.witness.sizes["N"] > 768


def test_a_branch_that_only_one_pair_of_sizes_takes_is_tried():
    head = "(float[H,W] x) => (float[] y) <int64 area = {391}>"
    branches = "then_branch = a () => (p) { p=Neg(x) }, else_branch = b () => (q) { q=Abs(x) }"
    new = f"hit = Equal(n, area) y = If<{branches}>(hit)"
    judgement = judge(head, "y = Abs(x)", new, "n = Size(x)")
    assert judgement.verdict == "broken"
    assert judgement.witness.inputs["x"].size == 391


def test_an_axis_that_is_1_in_ordinary_samples_is_made_longer():
    head = "(float[1,2,W] x) => (float[] y)"
    above = "h = MaxPool<kernel_shape = [1], strides = [512]>(x)"
    old, new = "a = Tanh(h) y = GlobalAveragePool(a)", "a = GlobalAveragePool(h) y = Tanh(a)"
    judgement = judge(head, old, new, above)
    assert judgement.verdict == "broken"
    assert judgement.witness.sizes["W"] > 512
