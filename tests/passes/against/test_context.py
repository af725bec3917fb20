"""Rewrites that are right only because of the nodes above them."""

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
