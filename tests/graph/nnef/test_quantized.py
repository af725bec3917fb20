"""graph.quant, tract's products of levels and Q4_0 weights, against tract and the standard."""

import struct

import numpy as np
import onnx
import onnxruntime
import pytest

from patchstep.graph import InputError, load
from patchstep.graph.traits import Trait
from support.cli import patchstep
from support.contrib import one_node
from support.nnef import assert_close, document, normal, run, run_tract, tensor_file, write

rng = np.random.default_rng(0)
X = {"x": normal(4, 6) * 2}


def levels(*shape, dtype=np.uint8):
    return rng.integers(0, 120, shape).astype(dtype)


def steps(*shape):
    return rng.uniform(0.005, 0.01, shape).astype(np.float32)


def entry(zero, scale, signed=False, bits=8, symmetric=False):
    flags = f"signed = {signed}, symmetric = {symmetric}".lower()
    return (
        f"zero_point_linear_quantize(zero_point = {zero}, scale = {scale}, bits = {bits}, {flags})"
    )


def quantized(folder, text, entries, **variables):
    write(folder, text, **variables)
    (folder / "graph.quant").write_text("".join(f'"{k}": {v};\n' for k, v in entries.items()))
    return folder


def between_casts(folder, expression, entries, inputs=X, **variables):
    """`q` is `x` as levels, and `r` the expression. tract takes and gives only plain tensors."""
    reads = (f"{k} = variable(label = '{k}', shape = {[*v.shape]});" for k, v in variables.items())
    body = f"""q = tract_core_cast(x); {" ".join(reads)} r = {expression};
        y = tract_core_cast(r, to = 'f32');"""
    return quantized(folder, document(body, inputs), {"q": entry(100, 0.03)} | entries, **variables)


def assert_within(folder, inputs, slack):
    ((ours,), (theirs,)) = run(folder, inputs), run_tract(folder, inputs)
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    assert np.ptp(theirs * 1.0) > 4 * slack
    np.testing.assert_allclose(ours * 1.0, theirs * 1.0, 1e-6, slack * 1.001 + 1e-6)


@pytest.mark.parametrize("result", [{}, {"r": entry(70, 0.0431)}])
@pytest.mark.parametrize(
    ("expression", "levels_apart"),
    [
        *((each, 0) for each in ["q", "copy(q)", "relu(q)"]),
        *((each, 0) for each in ["q + q", "q * q", "q - 1000.0 + 4.0", "clamp(q, -1.0, 0.5)"]),
        *((each, 0) for each in ["transpose(q, axes = [1, 0])", "concat([q, q], axis = 1)"]),
        *((each, 0) for each in ["max_reduce(q, axes = [0])", "select(q > 0.5, q, q + q)"]),
        ("pad(q, padding = [(1, 0), (0, 0)], value = 90.0)", 0),
        *((each, 1) for each in ["q * 0.34", "sigmoid(q)", "tanh(q)", "sum_reduce(q, axes = [0])"]),
    ],
)
def test_an_operation_on_levels(tmp_path, expression, levels_apart, result):
    assert_within(between_casts(tmp_path, expression, result), X, levels_apart * 0.0431)


@pytest.mark.parametrize(
    "result",
    [
        entry(-20, 0.0171, signed=True),
        entry(0, 0.0171, signed=True, symmetric=True),
        entry(0, 0.00171, signed=True, bits=32),
        "linear_quantize(min = -1.0, max = 3.1, bits = 8)",
        "linear_quantize(min = 1.0, max = 2.0, bits = 8)",
    ],
)
def test_each_kind_of_entry(tmp_path, result):
    assert_within(between_casts(tmp_path, "x * 1.5", {"r": result}), X, 0)


@pytest.mark.parametrize(
    "expression", ["tract_core_cast(q, to = 'i32')", "tract_core_cast(q, to = 'u8')", "[1, 2, 250]"]
)
@pytest.mark.parametrize("result", [{}, {"r": entry(70, 0.5)}])
def test_plain_integers_are_levels(tmp_path, expression, result):
    if result and "cast" in expression:
        expression = "tract_core_cast(tract_core_cast(x * 20.0 + 90.0, to = 'u8'), to = 'u8')"
    assert_within(between_casts(tmp_path, expression, result), X, 0)


def test_a_type_with_its_quantizer_in_its_name(tmp_path):
    body = "y = tract_core_cast(tract_core_cast(x, to = 'QI8(Z:-3 S:0.03)'), to = 'f32');"
    assert_within(write(tmp_path, document(body, X)), X, 0)


def test_softmax(tmp_path):
    folder = between_casts(tmp_path, "softmax(q, axes = [1])", {"r": entry(0, 1 / 256)})
    assert_within(folder, X, 1 / 256)


@pytest.mark.parametrize("bias", ["b", "700.0"])
@pytest.mark.parametrize("result", [{}, {"r": entry(128, 0.2)}])
def test_a_convolution(tmp_path, bias, result):
    inputs = {"x": normal(1, 4, 9)}
    entries = {"w": entry(60, 0.04), "b": entry(0, 0.0012, signed=True, bits=32)} | result
    variables = {"w": levels(3, 4, 3), "b": levels(1, 3, dtype=np.int32) * 30}
    folder = between_casts(tmp_path, f"conv(q, w, {bias})", entries, inputs, **variables)
    assert_within(folder, inputs, 0.2 if result else 0)


def test_a_matrix_product(tmp_path):
    """tract 0.23 gives a product that has an entry the wrong scale, so there a cast rounds it."""
    weights, entries = levels(6, 5), {"w": entry(60, 0.04), "r": entry(128, 0.2)}
    exact = between_casts(tmp_path / "exact", "matmul(q, w)", {"w": entries["w"]}, w=weights)
    assert_within(exact, X, 1e-5)
    ours = between_casts(tmp_path / "ours", "matmul(q, w)", entries, w=weights)
    theirs = between_casts(tmp_path / "theirs", "tract_core_cast(matmul(q, w))", entries, w=weights)
    assert_close(run(ours, X), run_tract(theirs, X))


def test_a_quantized_submodel(tmp_path):
    inner = document("y = relu(x);", X, head="")
    quantized(tmp_path / "inner", inner, {"x": entry(100, 0.03), "y": entry(3, 0.0171)})
    folder = between_casts(tmp_path, "tract_core_submodel(q, label = 'inner')", {})
    assert_within(folder, X, 0)


def dumped_by_tract(folder, op_type, arrays, attributes, domain=""):
    """All inputs but the first are weights."""
    import tract

    model, inputs = one_node(op_type, arrays, attributes, domain=domain)
    weights = (onnx.numpy_helper.from_array(x, k) for k, x in inputs.items() if k != "x0")
    model.graph.initializer.extend(weights)
    del model.graph.input[1:]
    onnx.save(model, folder / "model.onnx")
    typed = tract.onnx().load(folder / "model.onnx").into_model()
    tract.nnef().write_model_to_dir(typed, folder / "dump")
    return folder / "dump", {"x0": arrays[0]}


def level(*shape, dtype=np.uint8):
    return steps(*shape), levels(*shape, dtype=dtype)


IMAGE, OUT = levels(1, 4, 7), (np.array(0.004, np.float32), np.array(128, np.uint8))
BIAS = levels(6, dtype=np.int32) * 9
PRODUCTS = [
    ("MatMulInteger", [levels(2, 3), levels(3, 4, dtype=np.int8), levels(), levels(4, dtype="i1")]),
    ("MatMulInteger", [levels(2, 999) + 135, levels(999, 4) + 135]),
    ("QLinearMatMul", [levels(2, 5, 3), *level(), levels(3, 4), *level(4), *OUT]),
    ("ConvInteger", [IMAGE, levels(6, 2, 3), levels(), levels()]),
    ("QLinearConv", [IMAGE, *level(), levels(6, 2, 3), *level(), *OUT, BIAS]),
    ("QLinearConv", [IMAGE, *level(), levels(6, 2, 3, dtype="i1"), *level(6, dtype="i1"), *OUT]),
]


@pytest.mark.parametrize(("op_type", "arrays"), PRODUCTS)
def test_the_products_that_tract_writes(tmp_path, op_type, arrays):
    attributes = {"pads": [1, 2], "group": 2} if "Conv" in op_type else {}
    folder, inputs = dumped_by_tract(tmp_path, op_type, arrays, attributes)
    (expected,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, inputs)
    np.testing.assert_array_equal(run(folder, inputs)[0], expected, strict=True)
    assert_within(folder, inputs, 0)


def test_the_early_form_of_a_product(tmp_path):
    inputs = {"x": levels(2, 3, 4), "w": levels(2, 5, 4)}
    body = """y = tract_core_qmatmul(x, w, 7, axes = [1, 2, 2, 1, 2, 1], a0 = 3, a_scale = 2.0,
        b0 = 50, c0 = 1, output_type = 'i32');"""
    expected = 2 * ((inputs["w"] - 50.0) @ (inputs["x"] - 3.0).mT + 7) + 1
    assert_close(run(write(tmp_path, document(body, inputs)), inputs), [expected.astype(np.int32)])


def q4_file(shape, code=0x3040):
    count = np.prod(shape) // 32
    scales = (steps(count, 1) * rng.choice([-9, 9], (count, 1))).astype(np.float16)
    data = np.hstack([scales.view(np.uint8), rng.integers(0, 256, (count, 16), np.uint8)]).tobytes()
    header = tensor_file(np.zeros(shape, np.uint8), code, 2**32 - 1, 0x5452)
    return header[:4] + struct.pack("<I", len(data)) + header[8:128] + data


def with_q4_weights(folder, expression, shape, inputs, code=0x3040):
    write(
        folder, document(f"w = variable(label = 'w', shape = {shape}); y = {expression};", inputs)
    )
    (folder / "w.dat").write_bytes(q4_file(shape, code))
    return folder


@pytest.mark.parametrize("code", [0x3040, 0x2040])
@pytest.mark.parametrize(
    ("expression", "shape", "x"),
    [
        ("linear(x, w, 0.0)", [5, 64], normal(3, 64)),
        ("linear(x, w, 0.0)", [5, 64], normal(3, 64).astype(np.float16)),
        ("conv(x, w, 0.0, dilation = [2])", [4, 32, 3], normal(1, 32, 9)),
        ("conv(x, w, 0.0, groups = 2, stride = [2, 1])", [4, 8, 2, 2], normal(1, 16, 5, 5)),
        ("tract_core_gather(w, x, axis = 0, datum_type = 'f32')", [5, 64], np.array([4, 0, 4])),
    ],
)
def test_q4_0_weights(tmp_path, expression, shape, x, code):
    folder = with_q4_weights(tmp_path, expression, shape, {"x": x}, code)
    assert_within(folder, {"x": x}, 0.02 if x.dtype == np.float16 else 1e-5)


@pytest.mark.parametrize(
    ("content", "message"),
    [(q4_file([2, 32])[:-1], "35 bytes"), (q4_file([4, 16]), "blocks of 32")],
)
def test_a_damaged_q4_0_file_is_refused(tmp_path, content, message):
    with_q4_weights(tmp_path, "w", [2, 32], X)
    (tmp_path / "w.dat").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load(tmp_path)


GRID = {"x": np.array([[-9, -0.8, 0.1], [0.6, 1.4, 9]], np.float32)}
STANDARD = [
    (entry(1, 0.5, bits=2), [[-0.5, -0.5, 0], [0.5, 1, 1]]),
    (entry(0, 0.5, True, 3, symmetric=True), [[-1.5, -1, 0], [0.5, 1.5, 1.5]]),
    (entry(0, [[0.5, 0.25, 1.0]], True), [[-9, -0.75, 0], [0.5, 1.5, 9]]),
    (entry([0, 2], 0.5, bits=16), [[0, 0, 0], [0.5, 1.5, 9]]),
    (
        "linear_quantize(min = -0.75, max = 2.25, bits = 2)",
        [[-0.75, -0.75, 0.25], [0.25, 1.25, 2.25]],
    ),
    (
        "min_max_linear_quantize(min = -1.0, max = 2.0, bits = 2, signed = true, symmetric = true)",
        [[-1, -1, 0.5], [0.5, 2, 2]],
    ),
    ("logarithmic_quantize(max = 3.0, bits = 2)", [[-4, -1, 0.5], [0.5, 1, 4]]),
]


@pytest.mark.parametrize(("rounding", "expected"), STANDARD)
def test_the_standards_roundings_as_entries_and_as_operations(tmp_path, rounding, expected):
    text = document("r = copy(x); y = r * 1.0;", GRID, head="")
    as_entry = quantized(tmp_path / "entry", text, {"r": rounding})
    as_operation = write(tmp_path, document(f"y = {rounding.replace('(', '(x, ')};", GRID, head=""))
    for folder in (as_entry, as_operation):
        assert_close(run(folder, GRID), [np.array(expected, np.float32)])


def test_quantized_inputs_and_outputs_are_levels(tmp_path):
    entries = {"x": entry(10, 0.5), "y": entry(-128, 0.25, signed=True)}
    folder = quantized(tmp_path, document("y = relu(x);", GRID, head=""), entries)
    (y,) = run(folder, {"x": np.array([[0, 10, 11], [20, 137, 255]], np.uint8)})
    assert_close([y], [np.array([[-128, -128, -126], [-108, 126, 127]], np.int8)])
    first, relu, last = (node for node in load(folder).nodes if node.is_operation)
    assert Trait.DEQUANTIZES in first.traits and Trait.QUANTIZES in last.traits
    assert (relu.op.label, last.name) == ("relu", "y")


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (entry(0, 0.0), "above 0"),
        (entry(0, "'a'"), "must be numbers"),
        (entry(0, 1.0, bits=99), "99 bits"),
        ("linear_quantize(min = 0.0, bits = 8)", "'max' is missing"),
        ("3", "must be an invocation"),
    ],
)
def test_a_bad_entry_is_refused_at_its_line(tmp_path, bad, message):
    with pytest.raises(InputError, match=rf"graph\.quant:2:.*{message}"):
        load(between_casts(tmp_path, "q", {"r": bad}))


@pytest.mark.parametrize("kind", ["entries", "blocks", "product"])
def test_it_is_optimized_and_written_as_onnx(tmp_path, kind):
    inputs = {"x": normal(3, 64)} if kind == "blocks" else X
    if kind == "entries":
        entries = {"w": entry(60, 0.04), "r": entry(128, 0.2)}
        folder = between_casts(tmp_path, "matmul(q, w)", entries, w=levels(6, 5))
    elif kind == "blocks":
        folder = with_q4_weights(tmp_path, "linear(x, w, 0.0)", [5, 64], inputs)
    else:
        folder, inputs = dumped_by_tract(tmp_path, *PRODUCTS[4], {"group": 2})
    assert patchstep("run", folder, "-o", tmp_path / "out.onnx").status == 0
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(tmp_path / "out.onnx", options)
    assert_close(session.run(None, inputs), run(folder, inputs))


def test_a_changed_scale_is_not_preserved(tmp_path):
    before = between_casts(tmp_path / "before", "relu(q)", {"r": entry(0, 0.03)})
    after = between_casts(tmp_path / "after", "relu(q)", {"r": entry(0, 0.003)})
    assert patchstep("run", before, "--against", after).status != 0
