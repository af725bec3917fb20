"""What a valid ONNX model loads as."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from patchstep.graph import InputError, evaluate, load
from patchstep.graph.formats.onnx.write import to_proto
from patchstep.graph.symbolic import is_runtime
from patchstep.passes import optimize
from support.text import model, proto

X = np.array([1, -2], np.float32)


def facts(graph):
    return {name: str(wire.fact) for name, wire in graph.outputs.items()}


def test_unsorted_nodes_are_sorted():
    graph = model("g (float[2] x) => (float[2] y) { y = Neg(a)  b = Abs(x)  a = Exp(b) }")
    assert [node.op.label for node in graph.nodes] == ["Input", "Abs", "Exp", "Neg"]


def test_given_names_come_before_made_up_ones():
    source = proto("g (float[2] x) => (float[2] y) { a = Neg(x) b = Neg(a) c = Neg(b) y = Neg(c) }")
    for node, name in zip(source.graph.node, ["", "Neg_0", "Neg_0", "Neg_0_2"], strict=True):
        node.name = name
    graph = load(source)
    assert (graph.wire("b").node.name, graph.wire("y").node.name) == ("Neg_0", "Neg_0_2")
    assert len({node.name for node in graph.nodes}) == 5


def test_unnamed_dims_get_symbols_of_their_own():
    graph = model("g (float[?, ?] x, float[x_0] other) => (float[] y) { y = Transpose(x) }")
    assert facts(graph) == {"y": "f32[x_1, x_0_2]"}


@pytest.mark.parametrize("name", ["N", "S", "E", "lambda", "past + 1", "__import__('os').abort()"])
def test_a_dims_name_is_only_text(name):
    source = proto("g (float[N] x) => (int64[1] y) { c = Concat <axis = 0> (x, x)  y = Shape(c) }")
    source.graph.input[0].type.tensor_type.shape.dim[0].dim_param = name
    graph = load(source)
    assert [each.name for each in graph.symbols] == [name]
    assert evaluate(graph, {"x": X})["y"] == [4]


def test_an_initializer_that_is_an_input_is_a_constant_only_before_ir_4():
    source = proto("g (float[2] x, float[2] w = {1, 2}) => (float[2] y) { y = Add(x, w) }")
    graph = load(source)
    assert graph.wire("w").fact.value is None
    assert evaluate(graph, {"x": X})["y"].tolist() == [2, 0]
    assert evaluate(graph, {"x": X, "w": X})["y"].tolist() == [2, -4]
    source.ir_version = 3
    assert [wire.name for wire in load(source).inputs] == ["x"]


@pytest.mark.parametrize("indices", [[1, 2], [[0, 1], [1, 0]]])
def test_sparse_initializers(indices):
    source = proto("g () => (float[2, 2] y) { y = Neg(w) }")
    parts = numpy_helper.from_array(X, "w"), numpy_helper.from_array(np.array(indices))
    source.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 2]))
    assert evaluate(load(source), {})["y"].tolist() == [[0, -1], [2, 0]]
    source.graph.sparse_initializer[0].dims[:] = [2**30, 2**30]
    with pytest.raises(InputError, match="'w' passes the limit"):
        load(source)


def test_sequence_optional_and_string_inputs():
    graph = model("""
        g (seq(float[2]) s, optional(float[2]) o, string[1] t) => (int64 n, bool has, string[1] u) {
            n = SequenceLength(s)  has = OptionalHasElement(o)  u = StringConcat(t, t) }""")
    outputs = evaluate(graph, {"s": [X, X, X], "o": None, "t": np.array(["é"])})
    assert [value.tolist() for value in outputs.values()] == [3, False, ["éé"]]
    onnx.checker.check_model(to_proto(graph), full_check=True)


def test_optionals_made_in_the_model():
    graph = model("""g (float[2] x) => (float[2] y, bool has) {
        full = Optional(x)  y = OptionalGetElement(full)
        empty = Optional <type: type_proto = float[2]> ()  has = OptionalHasElement(empty) }""")
    timeline = optimize(graph)
    assert timeline.verdict == "preserved"
    for each in graph, load(to_proto(timeline.graph)):
        assert [y.tolist() for y in evaluate(each, {"x": X}).values()] == [X.tolist(), False]


def test_blank_inputs_and_outputs():
    graph = model("""
        g (float[1, 2] x, float[2] w, float top) => (float[1, 1] inverse, float[1, 2] y) {
            n, "", inverse = LayerNormalization(x, w, "")
            c = Clip(n, "", top)
            y, "" = Dropout(c) }""")
    assert (graph.wire("c").node.op.absent_inputs, graph.wire("y").node.op.outputs) == ((1,), 1)
    outputs = evaluate(graph, {"x": X[None], "w": [1, 1], "top": 0.5})
    np.testing.assert_allclose(outputs["y"], [[0.5, -1]], 1e-4)
    np.testing.assert_allclose(outputs["inverse"], [[1 / 1.5]], 1e-4)


def test_random_nodes_are_impure_and_differ():
    graph = model("""
        g (float[2] x, bool train) => (float[2] a, float[2] b, float[2] c, float[2] d)
        <bool no = {0}> {
            a = RandomNormalLike(x)  b = RandomNormalLike(x)
            c = Dropout(x, "", train)  d = Dropout(x, "", no) }""")
    assert [wire.node.op.stream for wire in graph.outputs.values()] == ["a", "b", "c", ""]
    assert not any(graph.wire(name).node.op.pure for name in "abc")


def test_onnx_infers_ops_that_we_do_not_and_keeps_our_dims():
    graph = model("""
        g (float[N, 3, 3] x) => (float[] y) { c = Concat <axis = 0> (x, x)  y = Det(c) }""")
    assert facts(graph) == {"y": "f32[2*N]"}


CUSTOM = """<ir_version: 10, opset_import: ["" : 21, "mine" : 1]>
    g (float[N, 4] x) => (float[] y) <{hint} a, float[4] w = {{1, 2, 3, 4}}> {{
        a = mine.Odd <k = 3> (x)  y = MatMul(a, w) }}"""


def test_a_custom_op_takes_its_facts_from_the_file():
    graph = load(onnx.parser.parse_model(CUSTOM.format(hint="float[N, 4]")))
    assert facts(graph) == {"y": "f32[N]"}
    assert not graph.wire("a").node.op.pure
    assert facts(load(to_proto(graph))) == {"y": "f32[N]"}


def test_stale_value_info_is_only_a_hint():
    assert facts(load(onnx.parser.parse_model(CUSTOM.format(hint="float[N, 5]"))))["y"] == "f32[…]"
    static = load(onnx.parser.parse_model(CUSTOM.format(hint="float[1, 4]")))
    assert is_runtime(static.wire("y").fact.shape[0])
    graph = model("g (float[2] x) => (float[2] y) <int64[7, 7] a> { a = Neg(x)  y = Abs(a) }")
    assert str(graph.wire("a").fact) == "f32[2]"


def test_an_outputs_dim_names_bind_nothing():
    graph = model("g (float[N] x, float[1] z) => (float[N] y) { y = Concat <axis = 0> (x, z) }")
    assert facts(graph) == {"y": "f32[N + 1]"}


def test_lenient_loading_leaves_conflicts_unknown():
    source = proto(
        "g (float[2] x, float[3] z) => (float[2] y, int64[9] n) { y = Add(x, z) n = Neg(x) }"
    )
    assert facts(load(source, lenient=True)) == {"y": "?[…]", "n": "f32[2]"}


def test_inputs_are_inferred_from_outputs():
    graph = model("""
        g (float[] x, float[?, ?] z) => (float[N, 3, 1, 1] y, float[M, 5] w) {
            r = Relu(x)  y = GlobalMaxPool(r)  w = Softmax(z) }""")
    assert [str(wire.fact) for wire in graph.inputs] == ["f32[N, 3, x_2, x_3]", "f32[M, 5]"]
    written = to_proto(graph)
    assert onnx.printer.to_text(written.graph).startswith("g (float[N,3,x_2,x_3] x, float[M,5] z)")


def test_backward_inference_does_not_recurse():
    chain = " ".join(f"x{k + 1} = Relu(x{k})" for k in range(1500))
    graph = model(f"g (float[] x0) => (float[N, 2] x1500) {{ {chain} }}")
    assert str(graph.inputs[0].fact) == "f32[N, 2]"


def test_a_backward_conflict_names_both_origins():
    with pytest.raises(InputError) as caught:
        model("g (float[] x) => (float[2] y, float[3] z) { y = Relu(x)  z = Neg(x) }")
    assert "2 (from the declared output 'y')" in str(caught.value)
    assert "3 (from the declared output 'z')" in str(caught.value)
