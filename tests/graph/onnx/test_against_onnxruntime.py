"""Corners in which `onnx.reference` is no guide, each evaluated and judged by onnxruntime."""

import numpy as np
import onnx
import pytest

from patchstep.graph import Context, evaluate, load
from patchstep.graph.formats.onnx.write import to_proto
from patchstep.passes import optimize
from support.oracle import session
from support.text import proto


@pytest.mark.parametrize(
    ("op", "opset", "scales"),
    [("Resize", 10, (0.3, 0.6, 0.7, 1.1, 1.3, 2.5)), ("Upsample", 9, (1.1, 1.3, 1.7, 3))],
)
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_before_opset_11(op, opset, scales, mode):
    text = f'g (float[1,N] x, float[2] s) => (float[1,?] y) {{ y = {op} <mode="{mode}"> (x, s) }}'
    original = proto(text, opset)
    graph, runner = load(original), session(original)
    for scale in scales:
        for length in (5, 10, 21):
            inputs = {"x": np.float32([range(length)]), "s": np.float32([1, scale])}
            (expected,) = runner.run(None, inputs)
            np.testing.assert_allclose(evaluate(graph, inputs)["y"], expected, 1e-5, strict=True)
            oracle = graph.outputs["y"].node.op.reference(list(inputs.values()), Context())
            if oracle or mode == "nearest":
                np.testing.assert_allclose(oracle[0], expected, 1e-5, strict=True)


@pytest.mark.parametrize("rounding", ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"])
@pytest.mark.parametrize("positions", ["asymmetric", "half_pixel", "align_corners"])
def test_nearest_neighbours_are_found_in_float32(rounding, positions):
    original = proto(f"""g (float[1,10] x, float[2] s) => (float[1,?] y) {{ y = Resize
        <nearest_mode="{rounding}", coordinate_transformation_mode="{positions}"> (x, "", s) }}""")
    op, runner = load(original).outputs["y"].node.op, session(original)
    for scale in (0.3, 0.6, 0.7, 1.5):
        inputs = {"x": np.float32([range(10)]), "s": np.float32([1, scale])}
        for compute in (op.run, op.reference):
            (result,) = compute(list(inputs.values()), Context())
            np.testing.assert_array_equal(result, runner.run(None, inputs)[0], strict=True)


GRID = np.float32(np.random.default_rng(0).permutation(80).reshape(2, 2, 4, 5) // 2)
NUMBERS = [[-7, 2, 1], [9, -3, 4]]
LARGE = np.int32([[2**30 + 5, 2**30 + 1, 2**30], [-3, -4, 0]])
DOUBLING = """t, y = Loop(n, go, x) <body = b (int64 i, bool c, float[2,3] s) => (
    bool d, float[2,3] u, float[2,3] v) { d = Identity(c) u = Add(s, s) v = Neg(u) }>"""
OLD_SOFTMAX = """y = If(go) <
    then_branch = a () => (float[2,2,4,5] u) { u = Softmax(x) },
    else_branch = b () => (float[2,2,4,5] v) { v = Neg(x) }>"""

CASES = [
    (12, "m, y = MaxPool <kernel_shape=[2,2]> (x)", {"x": GRID}),
    (12, "m, y = MaxPool <kernel_shape=[2,3], pads=[1,1,1,0], storage_order=1> (x)", {"x": GRID}),
    (12, "m, y = MaxPool <kernel_shape=[1,2], strides=[2,2], ceil_mode=1> (x)", {"x": GRID}),
    (18, "y = LpPool <kernel_shape=[1,2], strides=[2,2], ceil_mode=1> (x)", {"x": GRID}),
    (
        11,
        "y = OneHot <axis=0> (x, d, v)",
        {"x": np.float32([1.7, -1.5, 9]), "d": np.float32(3.5), "v": np.float32([2, 5])},
    ),
    (11, "y = OneHot(x, d, v)", {"x": np.int64([2]), "d": np.int64([4]), "v": np.int64([0, 1])}),
    (21, "y = Cast <to=9> (x)", {"x": np.array(["0", "12", "00"], object)}),
    (21, "y = Cast <to=8> (x)", {"x": np.array([False, True])}),
    (21, "y = ai.onnx.ml.Scaler <offset=[0.5], scale=[0.25]> (x)", {"x": np.int64(NUMBERS)}),
    (21, "y = ai.onnx.ml.Scaler <offset=[0.5], scale=[0.25]> (x)", {"x": np.float64(NUMBERS)}),
    (21, 'y = ai.onnx.ml.Normalizer <norm="MAX"> (x)', {"x": np.int32(NUMBERS)}),
    (21, "y = ai.onnx.ml.OneHotEncoder <cats_int64s=[0,1]> (x)", {"x": np.float32([1.5, 0.2])}),
    (13, "y = ReduceSumSquare <axes=[1]> (x)", {"x": np.int32(NUMBERS)}),
    (13, "y = ReduceL2 <axes=[1]> (x)", {"x": LARGE}),
    (13, "y = ReduceMean <axes=[1]> (x)", {"x": LARGE}),
    (13, "y = ReduceMean <axes=[1]> (x)", {"x": LARGE.astype(np.int64) << 32}),
    (18, DOUBLING, {"n": np.int64(3), "go": np.array(True), "x": np.float32(NUMBERS)}),
    (11, OLD_SOFTMAX, {"go": np.array(True), "x": GRID / 9}),
]


@pytest.mark.parametrize(("opset", "node", "arrays"), CASES)
@pytest.mark.parametrize("constant", [False, True])
def test_value_and_no_false_alarm(opset, node, arrays, constant):
    original = proto(f"g () => (float y) {{ {node} }}", opset)
    original.opset_import.add(domain="ai.onnx.ml", version=1)
    original.graph.output[0].ClearField("type")
    inputs = {name: np.asarray(array) for name, array in arrays.items()}
    for tensor in map(onnx.numpy_helper.from_array, inputs.values(), inputs):
        if constant:
            original.graph.initializer.append(tensor)
        else:
            declared = onnx.helper.make_tensor_value_info(
                tensor.name, tensor.data_type, tensor.dims
            )
            original.graph.input.append(declared)
    inputs = {} if constant else inputs
    (expected,) = session(original).run(None, inputs)
    timeline = optimize(load(original))
    assert timeline.verdict == "preserved"
    for graph in (load(original), timeline.graph):
        result = evaluate(graph, inputs)["y"]
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(result, expected, 1e-5, strict=True)
        else:
            np.testing.assert_array_equal(result, expected, strict=True)


def test_a_written_slice_is_not_taken_to_keep_a_symbolic_length():
    text = """g (float[N,2] x) => (float[?,?] y) {
        a, b = Split <split=[1,2]> (x) y = Add(a, b) }"""
    written = onnx.shape_inference.infer_shapes(to_proto(optimize(load(proto(text, 10))).graph))
    inferred = (*written.graph.value_info, *written.graph.output)
    assert all(d.dim_param != "N" for each in inferred for d in each.type.tensor_type.shape.dim)
