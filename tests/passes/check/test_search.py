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
