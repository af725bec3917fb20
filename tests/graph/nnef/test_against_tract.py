"""Each operation gives what tract gives: as loaded, after the passes, and as written to ONNX."""

import re

import numpy as np
import onnx
import pytest

from patchstep.graph import evaluate, load
from patchstep.graph.formats.onnx.write import to_proto
from patchstep.passes import optimize
from support.nnef import TRACT, assert_close, document, normal, run_tract, write
from support.oracle import session
from support.text import proto

tract = pytest.importorskip("tract")

INPUTS = {
    "x": normal(2, 4, 6),
    "m": normal(2, 4),
    "w": normal(4, 2, 3),
    "q": normal(1, 4, 3, 2),
    "k": normal(1, 2, 5, 2),
    "z": normal(2, 9, 2),
    "n": np.array([[3, -1], [0, -3]]),
    "at": np.array(1),
    "p": normal(4, 6) > 0,
}
ATTENTION = "datum_type = 'f32', acc_datum_type = 'f32'"
POOL = "size = [1, 1, 3], stride = [1, 1, 2], padding = [(0, 0), (0, 0), (1, 1)]"
EXPRESSIONS = [
    "x * m + 2.0 ^ m ^ 2.0",
    "select(m > 0.0, x, 1.5)",
    "n / 2 * n",
    "n * 2.0",
    "round([-2.5, -0.5, 0.49999997, 1.5, 2.5]) + sum_reduce(m, axes = [0, 1])",
    "tract_core_round_even(x * 4.0) + floor(x) + ceil(x) + sign(x)",
    "clamp(x, -0.5, m)",
    "rsqrt(sqr(x) + 1.0) + rsqr(m) + log2(abs(x)) + recip(m)",
    "and(ne(x, m), not(le(x, 0.5)))",
    "tract_core_bitxor(tract_core_bitnot(p), tract_core_bitor(p, p))",
    "prelu(x, m) + leaky_relu(x, alpha = 0.1) + elu(x) + softplus(x) + softabs(x, epsilon = 0.5)",
    "tract_core_gelu_approx(x, fast_impl = true) + tract_core_gelu_approx(x, fast_impl = false)",
    "tract_core_silu(x) + tract_core_hard_swish(x * 3.0) + tract_core_erf(x)",
    "tract_core_is_inf(log(relu(x)), detect_positive = false, detect_negative = true)",
    "softmax(x, axes = [1, 2]) + tract_core_log_softmax(x, axes = [1])",
    "mean_reduce(x, axes = [0, 2]) + tract_core_product_reduce(x, axes = [2])",
    "argmax_reduce(x, axes = [1]) + tract_core_argmin_reduce_last(floor(x), axes = [1])",
    "any_reduce(p, axes = [0])",
    "all_reduce(p, axes = [0])",
    "l2_normalization(x, axes = [2], epsilon = 0.1) + l1_normalization(x, axes = [1], bias = 1.0)",
    "batch_normalization(x, m, sqr(m), 0.5, m, epsilon = 0.01)",
    "tract_core_rms_norm(x, axis = 1, eps = 0.5)",
    "tract_core_scaled_rms_norm(x, [1.0, 2.0, 3.0, 4.0], axis = 1)",
    "tract_core_cumsum(x, axis = 1, exclusive = true, reverse = true)",
    "reshape(x, shape = [0, -1, 2], axis_start = 1)",
    "reshape(x, shape = [2, 2], axis_start = 1, axis_count = 1)",
    "transpose(unsqueeze(x, axes = [0, 4]), axes = [2, 0, 1, 4, 3])",
    "reshape(x, shape = [2, [2, 2], [], 6])",
    "reshape(x, shape = [1, tract_core_shape_of(x)])",
    "tile(x, repeats = [1, 2, 3])",
    "tile(x, repeats = [1, [2, 3]])",
    "tract_core_broadcast(m, shape = [3, 2, 4])",
    "slice(x, axes = [1, 2], begin = [1, 1], end = [4, 5], stride = [1, 2])",
    "slice(x, axes = [2], begin = [1], end = [5], stride = [-2])",
    "slice(x, axes = [2], begin = [0], end = [0])",
    "slice(x, axes = [2], begin = [at], end = [at + 2])",
    "tract_core_downsample(x, axis = 2, stride = 4, modulo = 1)",
    "concat([stack([m, m], axis = 2), x], axis = 2)",
    "pad(x, padding = [(0, 0), (1, 2), (2, 0)], value = 3.0)",
    "pad(x, padding = [(0, 0), (1, 2), (2, 0)], border = 'reflect')",
    "pad(x, padding = [(0, 0), (1, 2), (2, 0)], border = 'replicated')",
    "matmul(x, x, transposeA = true)",
    "linear(m, m, [[1.0, 2.0]])",
    "tract_core_einsum([x, m], expr = 'abc,ab->cda', acc = 'f32')",
    "conv(x, w, [[1.0, 2.0, 3.0, 4.0]], stride = [2], groups = 2)",
    "conv(x, w, 0.5, dilation = [2], padding = [(2, 1)], groups = 2)",
    "deconv(x, w, stride = [2], padding = [(1, 0)], groups = 2, output_shape = [13])",
    "deconv(x, w, stride = [2], groups = 2)",
    f"max_pool(x, {POOL})",
    f"avg_pool(x, {POOL})",
    f"avg_pool(x, {POOL}, border = 'ignore')",
    f"box(x, {POOL})",
    "debox(x, size = [1, 1, 2], stride = [1, 1, 2], padding = [(0, 0), (0, 0), (0, 0)])",
    "nearest_upsample(q, factor = [2, 3])",
    "multilinear_upsample(q, factor = [2, 3])",
    "tract_core_resize(q, sizes = [1, 4, 5, 3], interpolator = 'linear')",
    "tract_onnx_lrn(x, alpha = 0.5, beta = 0.75, bias = 1.0, size = 3)",
    "tract_core_gather(x, n, axis = 1)",
    "tract_core_gather_elements(m, n, axis = 1)",
    "tract_core_gather_nd(x, [[1, 2], [0, 3]], batch_dims = 0)",
    "tract_core_scatter_elements(m, [[3], [0]], [[7.0], [8.0]], axis = 1)",
    "tract_core_scatter_nd(m, [[1, 2]], [7.0])",
    "tract_core_one_hot(n, axis = 1, dim = 4)",
    "tract_core_trilu(x, 1, upper = true)",
    "tract_core_range(2, tract_core_shape_of(x)[2] * 2, step = 3)",
    "tract_core_fft(z, axis = 1, inverse = true)",
    "tract_core_stft(z, axis = 1, frame = 4, stride = 2, window = [0.5, 2.0])",
    "tract_transformers_scaled_masked_softmax(x, p, scale = 0.5, post_softmax_mask = true)",
    "tract_transformers_scaled_masked_softmax(x, x, scale = 0.5)",
    f"tract_transformers_sdpa(q, k, k, {ATTENTION}, is_causal = true)",
    f"tract_transformers_sdpa(x, x, x, matmul(x, x, transposeB = true), {ATTENTION}, "
    "scale = 0.3, is_causal = false)",
    "tract_transformers_apply_rope(x, cos(x), sin(x))",
]


def assert_agrees(folder, inputs, expected=None):
    expected = expected or run_tract(folder, inputs)
    graph = load(folder)
    timeline = optimize(graph)
    assert timeline.verdict == "preserved"
    for version in (graph, timeline.graph):
        assert_close(list(evaluate(version, inputs).values()), expected)
    assert_close(session(to_proto(timeline.graph)).run(None, inputs), expected)


def used_in(text):
    return {name: array for name, array in INPUTS.items() if re.search(rf"\b{name}\b", text)}


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_operation(tmp_path, expression):
    inputs = used_in(expression)
    # tract cannot hand out tensors of sizes, and takes any integer literal for one.
    integral = expression.startswith(("n /", "arg"))
    body = f"y = tract_core_cast({expression}, to = 'i64');" if integral else f"y = {expression};"
    assert_agrees(write(tmp_path, document(body, inputs)), inputs)


@pytest.mark.parametrize("to", ["u8", "i8", "i16", "u32", "i32", "u64", "i64"])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int32])
def test_a_cast_saturates_floats_and_wraps_integers(tmp_path, dtype, to):
    values = [-5, 300, -1.7, 2.5, 255.9, 2**31, -(2**31), 2**63, 1e30, np.inf, -np.inf, np.nan]
    with np.errstate(over="ignore"):
        inputs = {"x": np.array(values[:5] if dtype == np.int32 else values).astype(dtype)}
    folder = write(tmp_path, document(f"y = tract_core_cast(x, to = '{to}');", inputs))
    assert_agrees(folder, inputs)
    assert evaluate(load(folder), inputs)["y"].tolist() == run_tract(folder, inputs)[0].tolist()


def test_a_constant_saturates_beside_integers(tmp_path):
    inputs = {"x": np.array([1, 0], np.uint8)}
    folder = write(tmp_path, document("y = x + [-5.0, 300.0];", inputs))
    assert evaluate(load(folder), inputs)["y"].tolist() == [1, 255]
    assert_agrees(folder, inputs)


@pytest.mark.parametrize(
    "body",
    [
        "a, b = moments(x, axes = [1]); y = a + b;",
        "[a, b] = unstack(x, axis = 0); y = a - b;",
        "a, b = tract_core_topk(x, 2, axis = 2, largest = false); y = a;",
    ],
)
def test_several_results(tmp_path, body):
    inputs = used_in(body)
    assert_agrees(write(tmp_path, document(body, inputs)), inputs)


@pytest.mark.parametrize(
    "expression",
    [
        "conv(x, w, stride = [2], groups = 2)",
        "avg_pool(x, size = [1, 1, 3], stride = [1, 1, 2], border = 'ignore')",
        "reshape(x, shape = [2 * S, -1])",
        "slice(x, axes = [2], begin = [S / 2], end = [S - 1])",
        "tile(x, repeats = tract_core_shape_of(x))",
    ],
)
@pytest.mark.parametrize("length", [5, 6])
def test_symbolic_length(tmp_path, expression, length):
    inputs = used_in(expression) | {"x": normal(2, 4, length)}
    head = TRACT + "extension tract_symbol S; extension tract_assert S >= 2;"
    text = document(f"y = {expression};", inputs, head=head, shapes={"x": "[2, 4, S]"})
    fixed = document(f"y = {expression};".replace("S", str(length)), inputs)
    expected = run_tract(write(tmp_path / "fixed", fixed), inputs)
    assert_agrees(write(tmp_path, text), inputs, expected)


@pytest.mark.parametrize("chunk", [1, -1, 2])
def test_scan(tmp_path, chunk):
    step = """fragment step(h: tensor<scalar>, row: tensor<scalar>, m: tensor<scalar>)
        -> (next: tensor<scalar>, seen: tensor<scalar>)
        { seen = row * m + h; next = tanh(sum_reduce(seen, axes = [2])); }"""
    body = f"""a, b, c = tract_core_scan(body = "step", scan = [("row", x, 2, {chunk})],
        full = [("m", m)], state = [("h", unsqueeze(m, axes = [2]), "next")],
        output = [("seen", "full", 2, {chunk}), ("next", "last", 0, 1), ("seen", "last", 0, 1)]);"""
    inputs = {name: INPUTS[name] for name in "xm"}
    assert_agrees(write(tmp_path, document(body, inputs, "a, b, c", TRACT + step)), inputs)


@pytest.mark.parametrize(
    ("op", "gates"), [("LSTM <", 4), ("GRU <", 3), ("GRU <linear_before_reset = 1, ", 3)]
)
def test_recurrent_layer_as_tract_writes_it(tmp_path, op, gates):
    original = proto(
        f"""g (float[S, 2, 3] x) => (float[S, 2, 2, 5] y) {{
            y = {op} hidden_size = 5, direction = "bidirectional"> (x, w, r, b) }}"""
    )
    for name, shape in {"w": (5 * gates, 3), "r": (5 * gates, 5), "b": (10 * gates,)}.items():
        original.graph.initializer.append(onnx.numpy_helper.from_array(normal(2, *shape), name))
    onnx.save(original, tmp_path / "layer.onnx")
    model = tract.onnx().load(tmp_path / "layer.onnx").into_model()
    tract.nnef().write_model_to_tar_gz(model, tmp_path / "layer.nnef.tgz")
    inputs = {"x": normal(4, 2, 3)}
    assert_agrees(tmp_path / "layer.nnef.tgz", inputs, session(original).run(None, inputs))


def test_fused_gru(tmp_path):
    inputs = {"x": normal(2, 4, 3), "h": normal(2, 1, 2)}
    body = """w = variable(label = "w", shape = [6, 3]); r = variable(label = "r", shape = [6, 2]);
        b = variable(label = "b", shape = [1, 12]);
        y, last = tract_core_gru_seq(x = x, w = w, r = r, b = b, initial_h = h,
            hidden = 2, chunk = -1, has_bias = 1);"""
    weights = {"w": normal(6, 3), "r": normal(6, 2), "b": normal(1, 12)}
    assert_agrees(write(tmp_path, document(body, inputs, "y, last"), **weights), inputs)
