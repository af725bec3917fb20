"""Settings as a person reads them."""

import pytest

from patchstep.passes import Timeline
from patchstep.tui.draw.overview import brief_fact
from patchstep.tui.trace.recorder import Recorder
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


def test_a_size_that_a_stride_rounds_up_is_written_so():
    graph = model("""m (float[N,1,H,W] x) => (y) {
        y = MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 0, 1, 0]> (x) }""")
    fact = Spelling(["N", "H", "W"]).fact(graph.outputs["y"].fact)
    assert fact == "f32[N,1,⌈H/2⌉,⌈W/2⌉ - 1]"


def test_operations_are_told_with_the_sizes_that_they_depend_on():
    graph = model("""m (float[batch,H,W] x, float[Z] z) => (y, w) {
        y = Exp(x)  w = Identity(z) }""")
    recorder = Recorder(Timeline(graph, None).view_at(0), {"batch": 1})
    assert (recorder.history().counted_at, recorder.operations) == ("H=W=16, B=1", 256)


def test_the_overview_leaves_out_what_only_tells_sizes_apart():
    assert brief_fact("f32[B,256*?0a1]") == "f32[B,256*?]"
    assert (
        brief_fact("f32[Max(A,B),(Min(1500,F) if F==1 else floor(F/2)),3]") == "f32[Max(A,B),…,3]"
    )
    assert [brief_fact(fact) for fact in ("f32[]", "sequence of 2")] == ["f32[]", "sequence of 2"]
