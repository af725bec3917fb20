"""What the writer does is checked, and a file that fails is not left behind."""

import json

import ml_dtypes
import numpy as np
import onnx
import pytest

from patchstep.graph import InputError, evaluate, load, ops
from patchstep.graph.formats.onnx.write import core_ops, save, serializing, to_proto
from patchstep.passes import optimize
from patchstep.passes.write import write_model
from support.cli import patchstep
from support.op_cases import case_model
from support.oracle import session
from support.text import proto


def written(source, tmp_path):
    timeline = optimize(load(source))
    write_model(timeline, tmp_path / "out.onnx", join=True)
    assert timeline.verdict == "preserved"
    return onnx.load(tmp_path / "out.onnx"), timeline


def assert_same_in_onnxruntime(source, result, **inputs):
    for found, expected in zip(
        *(session(m).run(None, inputs) for m in (result, source)), strict=True
    ):
        np.testing.assert_allclose(found, expected, 1e-5, 1e-5, strict=True)


SQUARE = """g (float[N, 3, 3] x) => (float[N, 3, 3] y) {
    [first] a = Tanh(x)  [turn] b = Transpose <perm = [0, 2, 1]> (a)  [last] y = MatMul(b, x) }"""


@pytest.fixture
def square(tmp_path):
    onnx.save(proto(SQUARE), tmp_path / "in.onnx")
    (tmp_path / "out.onnx").write_text("the old file")
    return tmp_path / "in.onnx", "-o", tmp_path / "out.onnx"


def test_the_writers_rewrites_are_steps(square):
    result = patchstep("run", *square, "--json")
    steps = [each for each in json.loads(result.out)["steps"] if each["pass"] == "write"]
    assert [each["rule"] for each in steps] == ["einsum", "unary", "transpose", "read-back"]
    assert result.status == 0
    assert steps[0]["explanation"] == "EinSum last is written as MatMul."


@pytest.mark.parametrize("perm", [(0, 1, 2), (1, 2, 0)], ids=["values", "shape"])
def test_a_mistake_in_a_writer_is_broken_at_its_own_step(square, monkeypatch, perm):
    def transpose(out, op, x):
        return out.emit("Transpose", x, perm=perm)

    monkeypatch.setitem(core_ops.WRITERS, ops.Transpose, transpose)
    result = patchstep("run", *square, "--json")
    (step,) = [each for each in json.loads(result.out)["steps"] if each["verdict"] == "broken"]
    assert (result.status, step["rule"], step["removed"]) == (1, "transpose", ["turn"])
    assert square[2].read_text() == "the old file"
    assert len(list(square[2].parent.iterdir())) == 2


@pytest.mark.parametrize("options", [(), ("--stop-after", "1")])
def test_a_mistake_in_the_bytes_is_caught_on_reading_back(square, monkeypatch, options):
    def forgetful(op, name):
        return onnx.helper.make_attribute(name, [0, 1, 2])

    monkeypatch.setattr(serializing, "attribute_proto", forgetful)
    result = patchstep("run", *square, *options)
    assert result.status == 1
    assert "was not written: the writer's step read-back is broken" in result.err
    assert square[2].read_text() == "the old file"


@pytest.mark.parametrize(
    ("opset", "nodes", "op_types"),
    [
        (13, "y = Clip(x, #0.0, #6.0)", ["Clip"]),
        (9, "y = Clip <min=-1.0, max=1.0> (x)", ["Clip"]),
        (14, "y = HardSwish(x)", ["HardSigmoid", "Mul"]),
        (13, "y = LeakyRelu <alpha=0.25> (x)", ["LeakyRelu"]),
        (13, "y = PRelu(x, f(0.5,2,3))", ["PRelu"]),
        (13, "y = Clip(x, #1.0, #0.0)", ["Max", "Min"]),
        (13, "y2 = Max(x, #0.0) y = Min(y2, #6.0)", ["Max", "Min"]),
        (13, "t = Mul(x, #2.0) y = Max(x, t)", ["Mul", "Max"]),
        (17, "y = InstanceNormalization <epsilon=0.5> (x, f(0.5,2,3), f(1,0,-1))", None),
        (17, "y = InstanceNormalization(x, f(1,1,1), f(1,0,-1))", None),
        (17, "y = InstanceNormalization(x, f(1,1,1), f(0,0,0))", None),
    ],
)
def test_an_expanded_op_is_written_whole_unless_its_parts_are_read(
    opset, nodes, op_types, tmp_path
):
    source = case_model(f"{opset} | x[N,3,3] | {nodes}")
    result, _ = written(source, tmp_path)
    assert [node.op_type for node in result.graph.node] == (op_types or ["InstanceNormalization"])
    x = np.linspace(-8, 8, 18, dtype="f").reshape(2, 3, 3)
    assert_same_in_onnxruntime(source, result, x=x)


def test_a_layer_normalization_is_no_instance_normalization(tmp_path):
    source = case_model("17 | x[N,3,3] | y = LayerNormalization(x, f(0.5,2,3), f(1,0,-1))")
    assert "InstanceNormalization" not in str(written(source, tmp_path)[0].graph.node)


@pytest.mark.parametrize(
    "nodes",
    [
        "m = Greater(x, #0.0) t = Mul(x, #-0.5) w = Where(m, x, t)",
        "m = Less(x, #0.0) t = Mul(x, #-0.5) w = Where(m, t, x)",
        "w = PRelu(x, #-0.5)",
        "w = LeakyRelu <alpha=-0.5> (x)",
    ],
)
def test_a_zero_keeps_its_sign(nodes, tmp_path):
    source = case_model(f"21 | x[N] | {nodes} y = Reciprocal(w)")
    x = np.array([0.0, -0.0, 1, -1], "f")
    assert_same_in_onnxruntime(source, written(source, tmp_path)[0], x=x)
    assert (
        evaluate(load(source), {"x": x})["y"].tolist()
        == session(source).run(None, {"x": x})[0].tolist()
    )


@pytest.mark.parametrize("scales", ["1, 1, 1, 0.6", "1, 1, 1.5, 2.5", "1, 1, 1.5, 0.6"])
@pytest.mark.parametrize("given", ["", ", float[4] s"], ids=["constant", "input"])
def test_an_old_nearest_resize_keeps_its_rounding(scales, given):
    source = proto(
        f"g (float[1, 1, 4, 5] x{given}) => (float[?, ?, ?, ?] y) <float[4] s = {{{scales}}}>"
        '{ y = Resize <mode = "nearest"> (x, s) }',
        10,
    )
    graph = load(source)
    graph.header = load(proto("g (float x) => (float x) {}", 13)).header
    assert_same_in_onnxruntime(
        source, to_proto(graph), x=np.arange(20, dtype="f").reshape(1, 1, 4, 5)
    )


@pytest.mark.parametrize(
    ("opset", "nodes"),
    [
        (10, "y = MaxPool <kernel_shape=[2], strides=[2], ceil_mode=1> (x)"),
        (9, "y = Slice <starts=[1], ends=[-1], axes=[2]> (x)"),
        (9, "y = Slice <starts=[-3], ends=[4], axes=[2]> (x)"),
        (11, "c = Cast <to=3> (x) y = Cast <to=1> (c)"),
    ],
)
def test_the_opset_stays(opset, nodes, tmp_path):
    source = case_model(f"{opset} | x[1,1,N] | {nodes}")
    result, timeline = written(source, tmp_path)
    assert (result.opset_import[0].version, timeline.notes) == (opset, [])
    for length in (2, 5):
        assert_same_in_onnxruntime(source, result, x=np.arange(length, dtype="f")[None, None])


def test_a_newer_opset_is_announced(tmp_path):
    onnx.save(case_model("11 | x[N] | s = Sigmoid(x) y = Mul(x, s)"), tmp_path / "in.onnx")
    (tmp_path / "rule.py").write_text(
        "from patchstep.graph import Patch\n"
        "from patchstep.graph.formats.onnx import onnx_op\n"
        "from patchstep.passes import rule\n"
        "@rule(on='Mul')\n"
        "def swish(graph, node):\n"
        "    return Patch.replace(node, onnx_op('Swish', opset=24), node.inputs[:1])\n"
    )
    options = "--pass-file", tmp_path / "rule.py", "-o", tmp_path / "out.onnx"
    result = patchstep("run", tmp_path / "in.onnx", *options)
    assert "the opset rises from 11 to 24, which Mul_1 (Swish) needs" in result.out


@pytest.mark.parametrize("dtype", ["uint32", "uint64", "int32", "float"])
@pytest.mark.parametrize("opset", [9, 17])
def test_a_product_over_an_axis_that_may_be_1_loads_in_onnxruntime(dtype, opset, tmp_path):
    source = proto(
        f"g ({dtype}[2, N] x) => ({dtype}[2] y) <{dtype}[1] c = {{3}}> {{ y = MatMul(x, c) }}",
        opset,
    )
    x = np.array([[2**31 - 1], [5]], dtype.replace("float", "f"))
    assert_same_in_onnxruntime(source, written(source, tmp_path)[0], x=x)


@pytest.mark.parametrize("dtype", ["int16", "uint16", "uint64"])
def test_an_expansion_brings_no_op_that_onnxruntime_lacks(dtype):
    graph = load(proto(f"g ({dtype}[N, 3] x) => ({dtype}[N, 3] y) {{ y = Trilu(x) }}"))
    x = np.full((2, 3), np.iinfo(dtype).max, dtype)
    (y,) = session(to_proto(optimize(graph).graph)).run(None, {"x": x})
    assert y.tolist() == np.triu(x).tolist()


@pytest.mark.parametrize("name", ["None", "unk", "dynamic"])
def test_dims_with_no_real_name_are_not_one_size(name, tmp_path):
    source = proto(
        f"g (float[{name}, {name}] x) => (float[?, ?] y) "
        "{ t = Transpose(x)  s = Shape(x)  y = Reshape(t, s) }"
    )
    x = np.arange(6, dtype="f").reshape(2, 3)
    assert_same_in_onnxruntime(source, written(source, tmp_path)[0], x=x)
    assert evaluate(load(source), {"x": x})["y"].shape == (2, 3)


@pytest.mark.parametrize(
    "nodes",
    [
        "s = Shape(m) n = Gather(s, one) r = Range(zero, n, one) y = Cast <to = 1> (r)",
        "t = Neg(m) s = Shape(t) c = ConstantOfShape(s) y = Concat <axis = 1> (x, c)",
    ],
)
def test_a_size_is_read_from_the_input_that_was_measured(nodes, tmp_path):
    source = proto(
        "g (float[b, seq] x, float[b, seq] m) => (float[] y) <int64 one = {1}, int64 zero = {0}>"
        f"{{ {nodes} }}"
    )
    inputs = {"x": np.ones((1, 1), "f"), "m": np.ones((1, 5), "f")}
    assert_same_in_onnxruntime(source, written(source, tmp_path)[0], **inputs)


@pytest.mark.parametrize("suffix", [".onnxtxt", ".ONNXTXT", ".json", ".textproto"])
@pytest.mark.parametrize(
    "dtype", [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.float4_e2m1fn, np.complex64, np.float16]
)
@pytest.mark.parametrize("shape", [(), (3,), (40, 60)])
def test_text_forms_keep_every_weight(suffix, dtype, shape, tmp_path):
    weights = np.resize([1, 2, 3, 0, 6], shape).astype(dtype)
    tensor = onnx.numpy_helper.from_array(weights, "w")
    output = onnx.helper.make_tensor_value_info("w", tensor.data_type, shape)
    source = onnx.helper.make_model(onnx.helper.make_graph([], "g", [], [output], [tensor]))
    save(load(source), path := tmp_path / f"m{suffix}")
    assert path.read_text().isascii()
    np.testing.assert_array_equal(evaluate(load(path), {})["w"], weights, strict=True)


def test_a_binary_model_under_a_name_for_text_still_opens(tmp_path):
    (tmp_path / "m.json").write_bytes(proto(SQUARE).SerializeToString())
    assert load(tmp_path / "m.json").operation_count == 3


def test_a_name_that_means_another_format_is_refused(tmp_path):
    with pytest.raises(InputError, match="only ONNX is written"):
        write_model(optimize(load(proto(SQUARE))), tmp_path / "m.nnef")
