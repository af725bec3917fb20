import numpy as np
import pytest
from onnx import numpy_helper

from patchstep.graph import load
from patchstep.graph.ops import Const
from patchstep.passes import optimize
from patchstep.passes.fold import fold_known, fold_weights
from support.oracle import assert_computes, expectations
from support.text import listing, model, proto


def folded(original):
    timeline = optimize(load(original), check=False, passes=["fold-constants"])
    assert_computes(timeline.graph, expectations(original))
    return timeline


def with_weights(text):
    """The model with `w`, which is too large to fold by inference or to store twice."""
    original = proto(text)
    weights = np.random.default_rng(0).normal(size=(200, 200)).astype(np.float32) / 10
    original.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    return original


def labels(graph):
    return [node.op.label for node in graph.nodes if node.is_operation]


def stored_bytes(graph):
    return sum(node.op.value.nbytes for node in graph.nodes if isinstance(node.op, Const))


def test_shape_arithmetic_folds_in_one_step_and_for_every_size():
    timeline = folded(
        proto("""g (float[N, M, 4] x) => (float[?, ?] y) <int64 i = {0}, int64 j = {1},
            int64[1] first = {0}, int64[1] four = {4}> {
            s = Shape(x)  n = Gather(s, i)  m = Gather(s, j)  nm = Mul(n, m)
            rows = Unsqueeze(nm, first)  target = Concat<axis = 0>(rows, four)
            y = Reshape<allowzero = 1>(x, target)
        }""")
    )
    assert len(timeline.steps) == 1
    assert listing(timeline.graph)[0] == "target = Sizes [M*N, 4] ()"
    assert labels(timeline.graph) == ["Sizes", "Reshape"]


def test_a_long_subtree_is_one_step():
    chain = " ".join(f"c{k + 1} = Add(c{k}, c0)" for k in range(100))
    text = f"g (float[N] x) => (float[N] y) <float c0 = {{1}}> {{ {chain} y = Mul(x, c100) }}"
    timeline = folded(proto(text))
    assert len(timeline.steps) == 1
    assert timeline.graph.wire("c100").node.op.value == 101


def test_the_operands_of_one_node_fold_together():
    timeline = folded(
        proto("""g (float[N, 6] x) => (float[N, ?] y) <int32[1] a = {1}, int32[1] b = {4}> {
            start = Cast<to = 7>(a)  end = Cast<to = 7>(b)  y = Slice(x, start, end, start)
        }""")
    )
    assert [step.explanation for step in timeline.steps] == [
        "Whatever the inputs hold, start is [1] and end is [4]."
    ]


def test_a_lone_constant_is_no_step():
    text = "g (float[N] x) => (float[N] y) { c = Constant<value_float = 2.0>() y = Mul(x, c) }"
    assert not folded(proto(text)).steps


@pytest.mark.parametrize(
    ("inputs", "weights", "body", "reason"),
    [
        (", float[2] w", "<float[2] w = {1, 2}>", "v = Neg(w)", "w is not a constant"),
        ("", "<float[2] w = {1, 2}>", "v = RandomUniformLike(w)", "same result on every run"),
        ("", "<int64[2] s = {20000, 2}>", "v = ConstantOfShape(s)", "more than 64 KB"),
        ("", "<int8[2] w = {1, 2}, float s = {2}>", "v = DequantizeLinear(w, s)", "fuse it"),
    ],
    ids=["overridable initializer", "random op", "constant that would blow up", "quantized"],
)
def test_what_never_folds(inputs, weights, body, reason):
    graph = model(f"g (float[2] x{inputs}) => (float[] y) {weights} {{ {body} y = Add(x, v) }}")
    assert not optimize(graph, check=False, passes=["fold-constants"]).steps
    assert reason in fold_weights(graph, graph.wire("v").node).reason


def test_a_size_that_depends_on_the_data_stays():
    graph = model("g (float[N] x) => (int64[2] y) { found = NonZero(x) y = Shape(found) }")
    assert "depends on the data" in fold_known(graph, graph.wire("y").node).reason


def test_a_chain_on_large_weights_is_one_step():
    timeline = folded(
        with_weights("""g (float[N, 200] x) => (float[N, 200] y) <float two = {2}> {
            t = Transpose(w)  u = Mul(t, two)  v = Tanh(u)  y = MatMul(x, v)
        }""")
    )
    assert len(timeline.steps) == 1
    assert labels(timeline.graph) == ["MatMul"]


def test_tied_weights_are_not_stored_twice():
    timeline = folded(
        with_weights("""g (float[N, 200] x) => (float[N, 200] y) {
            h = MatMul(x, w)  t = Transpose(w)  y = MatMul(h, t)
        }""")
    )
    assert not timeline.steps
    graph = timeline.graph
    assert "others still read" in fold_weights(graph, graph.wire("t").node).reason


def test_slices_that_share_out_the_weights_fold_together():
    timeline = folded(
        with_weights("""g (float[N, 200] x) => (float[N, 100] y)
            <int64[1] a = {0}, int64[1] b = {100}, int64[1] c = {200}, int64[1] axis = {1}> {
            left = Slice(w, a, b, axis)  right = Slice(w, b, c, axis)
            p = MatMul(x, left)  q = MatMul(x, right)  y = Mul(p, q)
        }""")
    )
    assert len(timeline.steps) == 1
    assert stored_bytes(timeline.graph) == 200 * 200 * 4


def test_a_constant_that_cannot_be_computed_stays_for_the_run_to_report():
    graph = model("""g (float[1] x) => (float[1] y) <float[2] t = {1, 2}, int64[1] i = {5}> {
        v = Gather(t, i)  y = Add(x, v)
    }""")
    assert not optimize(graph, check=False, passes=["fold-constants"]).steps
