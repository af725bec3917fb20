"""Settings as a person reads them."""

import pytest

from patchstep.tui.trace.spelling import Spelling
from support.text import model


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("Cast <to = 10> (x)", "to f16"),
        ("Softmax <axis = -1> (x)", ""),
        ("Softmax <axis = 1> (x)", "axis 1"),
        ("ReduceSum <keepdims = 0, noop_with_empty_axes = 0> (x)", "no keepdims"),
        ("LeakyRelu <alpha = -3.4028234663852886e38> (x)", "alpha f32.min"),
        ("LeakyRelu <alpha = -3.4e38> (x)", "alpha -3.4e+38"),
        (
            "Conv <kernel_shape = [3, 3], strides = [2, 2], dilations = [1, 1], group = 1> (x, w)",
            "3×3, stride 2, 64→128",
        ),
        ("Conv <pads = [0, 0, 1, 1]> (x, w)", "pad [0,0,1,1], 64→128"),
        ("MaxPool <kernel_shape = [2, 2], ceil_mode = 1> (x)", "2×2, ceil_mode"),
    ],
)
def test_settings_are_in_words_and_defaults_are_left_out(call, expected):
    graph = model(f"m (float[N,64,8,8] x, float[128,64,3,3] w) => (y) {{ y = {call} }}")
    assert Spelling(["N"]).settings(graph.outputs["y"].node) == expected
