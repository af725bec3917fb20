"""Rewrites that are right only for the values that can occur."""

import pytest

from tests.support.replays import replayed

POOLED = """g (float[1, 2, 4, 4] x) => (float[1, 2, 2, 2] y)
    <int64[8] pads = {0, 0, 1, 1, 0, 0, 1, 1}, float fill = {%s}> {
    r = %s(x)
    %s
}"""
PADDED = "p = Pad(r, pads, fill) y = MaxPool <kernel_shape = [3, 3], strides = [2, 2]> (p)"
FUSED = "y = MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]> (r)"


@pytest.mark.parametrize(
    ("above", "fill", "verdict"),
    [
        ("Relu", 0, "preserved"),
        ("Abs", 0, "preserved"),
        ("Tanh", 0, "broken"),
        ("Relu", 0.001, "broken"),
    ],
)
def test_zero_padding_loses_to_values_that_are_never_negative(above, fill, verdict):
    before, after = (POOLED % (fill, above, rest) for rest in (PADDED, FUSED))
    assert replayed(before, after).verdict == verdict


@pytest.mark.parametrize(("via", "verdict"), [(11, "unchecked"), (1, "broken")])
def test_a_difference_only_where_a_cast_is_undefined_breaks_nothing(via, verdict):
    head = "g (int64[6, 6] x) => (int32[6, 6] y)"
    before = f"{head} {{ f = Cast <to = {via}> (x) y = Cast <to = 6> (f) }}"
    assert replayed(before, f"{head} {{ y = Cast <to = 6> (x) }}").verdict == verdict
