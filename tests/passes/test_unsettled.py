"""Nodes on which onnxruntime and ONNX's text disagree stay as they came."""

import numpy as np
import pytest

from patchstep.graph import load
from patchstep.graph.formats.onnx.write import to_proto
from patchstep.passes import optimize
from support.oracle import session
from support.replays import replayed
from support.text import listing, model, proto

ROW = "float[1,1,8] x = {1,2,3,4,5,6,7,8}"
BACK = "int64[1] s = {-2}, int64[1] e = {9223372036854775807}, int64[1] a = {2}, int64[1] t = {-1}"
SAME = 'auto_pad="SAME_UPPER"'
CELL = "float[1,1,1] x = {0.5}, float[1,1,1] w = {1}"
LINEAR = 'Resize <mode="linear"> (x, "", s)'

UNSETTLED = [
    (17, f"{ROW}, float[1,1,1] w = {{3}}", f"r = Conv <strides=[4], {SAME}> (x, w)"),
    (17, f"{ROW}, float[1,1,2] w = {{3,1}}", f"r = ConvTranspose <strides=[3], {SAME}> (x, w)"),
    (19, ROW, f"r = AveragePool <kernel_shape=[2], strides=[4], {SAME}> (x)"),
    (19, ROW, f"r = MaxPool <kernel_shape=[3], dilations=[2], {SAME}> (x)"),
    (19, ROW, 'r = AveragePool <kernel_shape=[3], strides=[3], ceil_mode=1, auto_pad="VALID"> (x)'),
    (19, "float[2,3] x = {1,2,3,4,5,6}, float[2] s = {1,1.25}", f"r = {LINEAR}"),
    (19, f"{ROW}, float[3] s = {{1,1,0.6}}", 'r = Resize(x, "", s)'),
    (19, "uint8[1,2] x = {1,8}, float[2] s = {1,3}", f"r = {LINEAR}"),
    (13, f"{ROW}, {BACK}", "r = Slice(x, s, e, a, t)"),
    (13, f"{ROW}, int64[0] a = {{}}", "r = Squeeze(x, a)"),
    (13, "float x = {2}", "r = NonZero(x)"),
    (10, ROW, "d, r = Dropout(x)"),
    (14, f"{CELL}, int32[1] n = {{0}}", 'o, r = RNN <hidden_size=1> (x, w, w, "", n, w)'),
    (14, CELL, 'r = RNN <hidden_size=1, activations=["Affine"]> (x, w, w)'),
    (13, "int32[3] x = {1,2,2}", "r = ReduceLogSumExp(x)"),
    (13, "int32[2] x = {-1,-2}", "r = ReduceMean(x)"),
    (13, "int32[2] x = {2147483647,5}", "r = ReduceSum(x)"),
    (13, "int32[2] x = {3,2}, int32 e = {21}", "r = Pow(x, e)"),
    (13, "float[0] x = {}", "r = ReduceMean(x)"),
    (13, "int32[2] x = {4,-4}", "r = Shrink <bias=1.5> (x)"),
    (13, "float[1] x = {2}", "r = Cast <to=8> (x)"),
    (13, 'string[1] x = {"0.5"}', "r = Cast <to=9> (x)"),
    (13, "float[1] x = {300}", "r = Cast <to=2> (x)"),
    (13, "float[1,1,2] x = {nan,1}", "r = GlobalMaxPool(x)"),
    (13, "float[1] x = {nan}", "r = Sign(x)"),
    (13, "float[2] x = {nan,1}, float s = {1}, int8 z = {3}", "r = QuantizeLinear(x, s, z)"),
    (13, "float[2] x = {inf,1}", "r, s, z = DynamicQuantizeLinear(x)"),
    (13, "float[4] x = {3,4,1,2}, int64[1] k = {3}", "r, i = TopK <sorted=0> (x, k)"),
    (13, "float[2] x = {-inf,4}, float e = {0.5}", "r = Pow(x, e)"),
    (
        18,
        "float[1] x = {nan}, int64[1] i = {0}, float[1] u = {2}",
        'r = ScatterElements <reduction="min"> (x, i, u)',
    ),
    (13, "float[1] x = {inf}, float low = {0}", "r = Clip(x, low)"),
]


def of_constants(weights, nodes, opset, functions=""):
    """The result and its shape, which would both be folded."""
    text = f"g () => (float r, int64 dims) <{weights}> {{ {nodes} dims = Shape(r) }} {functions}"
    original = proto(text, opset)
    for output in original.graph.output:
        output.ClearField("type")
    return original


def assert_same_in_onnxruntime(original):
    timeline = optimize(load(original))
    assert timeline.verdict == "preserved"
    results = (session(each).run(None, {}) for each in (to_proto(timeline.graph), original))
    for written, expected in zip(*results, strict=True):
        np.testing.assert_array_equal(written, expected, strict=True)
    return timeline.graph


@pytest.mark.parametrize(("opset", "weights", "node"), UNSETTLED)
def test_it_stays_as_it_came(opset, weights, node):
    original = of_constants(weights, node, opset)
    graph = assert_same_in_onnxruntime(original)
    assert graph.outputs["r"].node.op == load(original).outputs["r"].node.op


def test_a_fold_of_weights_stops_at_it():
    weights = "int64[2] n = {1,600}, float[2] s = {1,2}"
    nodes = f"z = ConstantOfShape <value=uint8[1] {{3}}> (n) x = Add(z, z) r = {LINEAR}"
    graph = assert_same_in_onnxruntime(of_constants(weights, nodes, 19))
    assert graph.outputs["r"].node.op.label == "Resize"


def test_in_a_body():
    loop = """r = Loop(n, "") <body = b (int64 i, bool c) => (bool d, int32[1] m) {
        d = Identity(c) m = ReduceLogSumExp(x) }>"""
    graph = assert_same_in_onnxruntime(of_constants("int64 n = {2}, int32[1] x = {8}", loop, 13))
    assert graph.outputs["r"].node.op.label == "Loop"


def test_in_a_function():
    function = """<domain: "own", opset_import: ["" : 13]>
        F (v, a) => (w) { u = Squeeze(v, a) w = Neg(u) }"""
    original = of_constants(f"{ROW}, int64[0] a = {{}}", "r = own.F(x, a)", 13, function)
    original.opset_import.add(domain="own", version=1)
    graph = assert_same_in_onnxruntime(original)
    assert [node.op.label for node in graph.nodes if node.is_operation][:2] == ["Squeeze", "Neg"]


def test_no_slice_passes_through_it():
    text = """g (uint8[4,2] x) => (uint8[?,?] y) <float[2] s = {1,2}, int64[1] a = {0},
        int64[1] b = {1}> { r = Resize <mode="MODE"> (x, "", s) y = Slice(r, a, b, a) }"""
    for mode, last in (("nearest", "Resize"), ("linear", "Slice")):
        graph = optimize(model(text.replace("MODE", mode), 19)).graph
        assert graph.outputs["y"].node.op.label == last


@pytest.mark.parametrize(
    ("opset", "node"),
    [
        (17, f"y = Conv <{SAME}> (x, w)"),
        (17, f"y = Conv <strides=[2], {SAME}> (x, w)"),
        (17, f"y = ConvTranspose <{SAME}> (x, w)"),
        (17, f"y = MaxPool <kernel_shape=[3], strides=[2], {SAME}> (x)"),
        (17, 'y = MaxPool <kernel_shape=[3], ceil_mode=1, auto_pad="VALID"> (x)'),
        (17, "y = ReduceMean(x)"),
        (10, "y, unused = Dropout(x)"),
    ],
)
def test_its_ordinary_relatives_are_expanded(opset, node):
    text = f"g (float[1,1,N] x) => (float[?,?,?] y) <float[1,1,1] w = {{3}}> {{ {node} }}"
    timeline = optimize(model(text, opset))
    assert timeline.verdict == "preserved"
    assert not any(hasattr(each.op, "op_type") for each in timeline.graph.nodes), listing(
        timeline.graph
    )


def verdicts(before, after):
    return [(step.verdict, step.judgement.reason) for step in replayed(before, after).steps]


@pytest.mark.parametrize("folded", ["0,0,2,3", "0,1,2,3"])
def test_another_tools_fold_is_unchecked_on_either_reading(folded):
    head = "g (uint8[1,4] z) => (uint8[1,4] y)"
    weights = "uint8[1,2] x = {0,3}, float[2] s = {1,2}"
    before = f"{head} <{weights}> {{ r = {LINEAR} y = Add(z, r) }}"
    ((verdict, reason),) = verdicts(
        before, f"{head} <uint8[1,4] r = {{{folded}}}> {{ y = Add(z, r) }}"
    )
    assert verdict == "unchecked"
    assert "interpolated integers" in reason


def test_another_tool_may_rely_on_its_own_reading_of_the_shape():
    head = "g (float[1,3] x) => (float[?] r, int64[?] n) <int64[0] a = {}"
    before = f"{head}> {{ r = Squeeze(x, a) n = Shape(r) }}"
    after = f"{head}, int64[2] n = {{1,3}}> {{ r = Squeeze(x, a) }}"
    assert [verdict for verdict, _ in verdicts(before, after)] == ["unchecked"]


def test_a_fault_beside_it_is_still_broken():
    text = "g (int32[2,N] x) => (int32[1,1] y) { m = ReduceMean(x) y = OP(m) }"
    found = verdicts(text.replace("OP", "Abs"), text.replace("OP", "Neg"))
    assert [verdict for verdict, _ in found] == ["broken"]


def test_a_fault_at_sizes_that_are_settled_is_broken():
    text = """g (float[1,1,N] x) => (float[?,?,?] y) {
        y = OP <kernel_shape=[2], strides=[2], ceil_mode=1, auto_pad="VALID"> (x) }"""
    found = verdicts(text.replace("OP", "MaxPool"), text.replace("OP", "AveragePool"))
    assert [verdict for verdict, _ in found] == ["broken"]


def test_a_search_stays_as_it_came_once_its_input_turns_out_to_hold_nan():
    weights = f"float[5000] low = {{{', '.join(['-1'] * 5000)}}}"
    text = f"g (int64 n) => (y) <{weights}> {{ nan = Sqrt(low) at = ArgMax(nan) y = Add(at, n) }}"
    assert "at = ArgMax (f32[5000])" in listing(optimize(model(text)).graph)
