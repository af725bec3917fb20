"""Conversions by onnxruntime's own tools, as they are and with a fault put in."""

import copy

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16

from patchstep import evaluate, load
from patchstep.graph import Context
from patchstep.graph.evaluator import compute
from patchstep.graph.feeds import bind_inputs
from patchstep.passes.precision.finding import exact_model
from patchstep.passes.precision.groups import Conversion
from patchstep.passes.precision.narrowing import Census, narrowing
from tests.support.replays import blamed, named, replayed


def weighted(text, **shapes):
    """Weights whose names begin with p are positive."""
    rng, model = np.random.default_rng(0), named(text)
    for name, shape in shapes.items():
        value = rng.uniform(0.5, 2, shape) if name[0] == "p" else rng.normal(0, 0.3, shape)
        model.graph.initializer.append(numpy_helper.from_array(value.astype("f"), name))
    return onnx.shape_inference.infer_shapes(model)


CNN = weighted(
    """g (float[2, 4, 6, 6] x) => (float[2, 5] y) <float low = {0}, float high = {6}> {
        first = Conv <pads = [1, 1, 1, 1]> (x, w1, b1)
        relu = Relu(first)
        pool = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (relu)
        second = Conv(pool, w2, b2)
        clip = Clip(second, low, high)
        sum = Add(clip, pool)
        flat = Flatten(sum)
        y = Gemm <transB = 1> (flat, w3, b3)
    }""",
    w1=(8, 4, 3, 3),
    b1=8,
    w2=(8, 8, 1, 1),
    b2=8,
    w3=(5, 72),
    b3=5,
)
MLP = weighted(
    """g (int64[2, 7] ids) => (float[2, 7, 32] y, int64[2, 7, 1] top) {
        rows = Gather(table, ids)
        up = MatMul(rows, w1)
        tanh = Tanh(up)
        down = MatMul(tanh, w2)
        y = Add(down, rows)
        top = ArgMax <axis = -1> (y)
    }""",
    table=(20, 32),
    w1=(32, 32),
    w2=(32, 32),
)
LOOP = weighted(
    """g (float[2, 32] x) => (float[2, 32] y) <int64 n = {3}, bool go = {1}> {
        y = Loop(n, go, x) <body = b (int64 i, bool c, float[2, 32] s) => (bool d, float[2, 32] o) {
            d = Identity(c)
            product = MatMul(s, w)
            o = Tanh(product)
        }>
    }""",
    w=(32, 32),
)
MODELS = {"cnn": CNN, "mlp": MLP, "loop": LOOP}


def inputs_of(model):
    rng, (given,) = np.random.default_rng(1), load(model).inputs
    floats = given.fact.dtype.kind == "f"
    value = rng.normal(size=given.fact.shape) if floats else rng.integers(0, 20, given.fact.shape)
    return {given.name: value.astype(given.fact.dtype)}


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, model):
        self.left = [inputs_of(model)]

    def get_next(self):
        return self.left.pop() if self.left else None


@pytest.fixture
def convert(tmp_path):
    def converted(model, how):
        model, path = copy.deepcopy(model), tmp_path / "after.onnx"
        unsigned, data = quantization.QuantType.QUInt8, Calibration(model)
        if how in ("float16", "float16 throughout", "mixed"):
            blocked = ["Tanh", "Relu"] if how == "mixed" else []
            keep = how != "float16 throughout"
            return convert_float_to_float16(model, keep_io_types=keep, op_block_list=blocked)
        if how == "dynamic":
            options = {"EnableSubgraph": True}
            quantization.quantize_dynamic(model, path, weight_type=unsigned, extra_options=options)
        elif how == "qdq":
            quantization.quantize_static(model, path, data, per_channel=True)
        else:
            form = quantization.QuantFormat.QOperator
            quantization.quantize_static(model, path, data, form, activation_type=unsigned)
        return onnx.load(path)

    return converted


def node(model, op_type, index=0):
    return [each for each in model.graph.node if each.op_type == op_type][index]


def producer(model, name):
    return next(each for each in model.graph.node if name in each.output)


def change(model, reader, slot, how):
    """For this reader alone."""
    name = reader.input[slot]
    value = numpy_helper.to_array(next(w for w in model.graph.initializer if w.name == name))
    reader.input[slot] = name = f"{name} changed"
    changed = np.array(how(value.copy()), value.dtype, order="C")
    model.graph.initializer.append(numpy_helper.from_array(changed, name))


def steps_of(timeline):
    return [
        sorted(each.name for each in step.removed if each.op.label in LABELS)
        for step in timeline.steps
    ]


LABELS = {each.op_type for each in CNN.graph.node}
WAYS = ["float16", "float16 throughout", "mixed", "dynamic", "qdq", "qlinear"]


@pytest.mark.parametrize("how", WAYS)
@pytest.mark.parametrize("name", ["cnn", "mlp"])
def test_a_faithful_conversion_is_lossy(convert, name, how):
    assert replayed(MODELS[name], convert(MODELS[name], how)).verdict == "lossy"


@pytest.mark.parametrize("how", ["float16", "float16 throughout", "dynamic"])
def test_so_is_one_inside_a_body(convert, how):
    assert replayed(LOOP, convert(LOOP, how)).verdict == "lossy"


def test_a_fault_inside_a_converted_body_is_blamed_there(convert):
    after = convert(LOOP, "float16")
    node(after, "Loop").attribute[0].g.node[-1].op_type = "Sigmoid"
    (names,) = blamed(replayed(LOOP, after))
    assert "o" in names and "product" not in names


@pytest.mark.parametrize("how", ["qdq", "qlinear"])
def test_each_group_is_a_step_whatever_the_names(convert, how):
    after = convert(CNN, how)
    for index, each in enumerate(after.graph.node):
        each.name = f"n{index}"
    expected = [["first", "relu"], ["pool"], ["clip", "second"], ["sum"], ["flat"], ["y"]]
    assert steps_of(replayed(CNN, after)) == expected


@pytest.mark.parametrize("how", WAYS)
def test_any_group_runs_alone_and_all_give_the_second_model(convert, how):
    before, after, given = load(CNN), load(convert(CNN, how)), inputs_of(CNN)
    conversion = Conversion(
        exact_model(before, after, narrowing(Census(before), Census(after)), list)
    )
    values, _ = bind_inputs(conversion.exact, given)
    (exact,) = compute([conversion.exact.outputs["y"]], values, Context(), keep=True)
    np.testing.assert_allclose(exact, evaluate(before, given)["y"], atol=1e-5)
    for group in conversion.groups:
        alone = conversion.function(group)
        taps = {wire: values[tap] for wire, tap in zip(alone.inputs, alone.taps, strict=True)}
        (result,) = compute(alone.results, taps, Context())
        assert 0 < np.linalg.norm(result - values[alone.exact[0]]) < 0.05 * np.linalg.norm(result)
        graph, wires = conversion.graph_with([group])
        (applied,) = compute([wires[alone.exact[0]]], bind_inputs(graph, given)[0], Context())
        np.testing.assert_array_equal(applied, result)
    whole = evaluate(conversion.graph_with(conversion.groups)[0], given)["y"]
    np.testing.assert_array_equal(whole, evaluate(after, given)["y"])


def symmetric_range(model):
    (quantizer,) = [n for n in model.graph.node if node(model, "Conv").output[0] in n.input]
    (zero,) = [w for w in model.graph.initializer if w.name == quantizer.input[2]]
    zero.CopyFrom(numpy_helper.from_array(np.int8(0), zero.name))


def wide_range(model):
    (quantizer,) = [n for n in model.graph.node if node(model, "Conv", 1).output[0] in n.input]
    (scale,) = [w for w in model.graph.initializer if w.name == quantizer.input[1]]
    scale.CopyFrom(numpy_helper.from_array(np.float32(0.1), scale.name))


def wrong_axis(model):
    reader = producer(model, node(model, "Conv", 1).input[1])
    reader.attribute[0].CopyFrom(helper.make_attribute("axis", 1))


def in_dequantizer(op_type, operand, slot, how):
    return lambda m: change(m, producer(m, node(m, op_type).input[operand]), slot, how)


def scales(model):
    return producer(model, node(model, "Mul", -1).input[1])


FAULTS = {
    "a range that keeps what Relu drops": (CNN, "qdq", symmetric_range, "relu"),
    "a range that keeps what Clip drops": (CNN, "qdq", wide_range, "clip"),
    "the axis of the scales": (CNN, "qdq", wrong_axis, "second"),
    "a scale on one side": (CNN, "qdq", in_dequantizer("Gemm", 0, 1, lambda v: v * 1.05), "flat y"),
    "a zero on one side": (CNN, "qdq", in_dequantizer("Gemm", 0, 2, lambda v: v + 1), "flat y"),
    "a weight's scale": (CNN, "qdq", in_dequantizer("Gemm", 1, 1, lambda v: v * 1.03), "y"),
    "clamped levels": (CNN, "qdq", in_dequantizer("Gemm", 1, 0, lambda v: v.clip(-90, 90)), "y"),
    "a dropped bias": (CNN, "qlinear", lambda m: node(m, "QLinearConv").input.pop(), "first"),
    "a transposed weight": (
        MLP,
        "float16",
        lambda m: change(m, node(m, "MatMul"), 1, np.transpose),
        "up",
    ),
    "a dynamic scale": (
        MLP,
        "dynamic",
        lambda m: change(m, scales(m), 1, lambda v: v * 1.03),
        "down",
    ),
    "another quantizer's scale": (
        MLP,
        "dynamic",
        lambda m: scales(m).input.__setitem__(0, "table_scale"),
        "down",
    ),
    "a dropped zero point": (
        MLP,
        "dynamic",
        lambda m: node(m, "MatMulInteger", 1).input.__setitem__(2, ""),
        "down",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_broken_at_its_node(convert, fault):
    before, how, plant, guilty = FAULTS[fault]
    plant(after := convert(before, how))
    assert blamed(replayed(before, after)) == [set(guilty.split())]


def test_a_wrong_element_is_told_apart_from_the_rounding_of_the_rest(convert):
    after = convert(MLP, "float16")
    change(after, node(after, "MatMul"), 1, lambda v: np.where(v == v.max(), 0, v))
    assert "changes in 1 of 1,024 elements" in replayed(MLP, after).first_broken.explanation


@pytest.mark.parametrize(
    ("op", "constant", "guilty"),
    [("Add", 1e-12, []), ("Mul", 1e-12, [{"y"}]), ("Div", 1e6, [{"y"}])],
)
def test_a_clamped_constant_is_broken_if_it_matters(convert, op, constant, guilty):
    before = named(
        f"g (float[9] x) => (float[9] y) <float k = {{{constant}}}> {{ y = {op}(x, k) }}"
    )
    assert blamed(replayed(before, convert(before, "float16"))) == guilty


def folded(factor):
    """The scale of the input goes into the weights, which then become 8-bit."""
    before = weighted(
        """g (float[16, 32] x) => (float[16, 32] y) {
            scaled = Mul(x, p)  shifted = Add(scaled, b)  product = MatMul(shifted, w)
            y = Tanh(product)
        }""",
        p=32,
        b=32,
        w=(32, 32),
    )
    p, b, w = map(numpy_helper.to_array, before.graph.initializer)
    after = named("""g (float[16, 32] x) => (float[16, 32] y) {
        w = DequantizeLinear(levels, scale)  product = Gemm(x, w, bias)  y = Tanh(product)
    }""")
    step = np.abs(p[:, None] * w).max() / 127
    arrays = {"levels": np.rint(p[:, None] * w / step).astype("i1"), "scale": step * factor}
    for name, value in (arrays | {"bias": b @ w}).items():
        after.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return before, after


@pytest.mark.parametrize(("factor", "verdict"), [(1, "lossy"), (1.01, "broken")])
def test_weights_that_were_folded_and_then_rounded(factor, verdict):
    assert replayed(*folded(factor)).verdict == verdict


@pytest.mark.parametrize("how", ["float16", "float16 throughout", "qdq", "dynamic"])
def test_a_more_precise_second_model_is_unchecked_and_says_so(convert, how):
    timeline = replayed(convert(MLP, how), MLP)
    assert timeline.verdict == "unchecked"
    assert "more precise" in timeline.steps[0].judgement.reason


def test_a_first_model_that_is_partly_narrow(convert):
    assert replayed(convert(CNN, "mixed"), convert(CNN, "float16")).verdict == "lossy"


@pytest.mark.parametrize("ways", [("float16", "qdq"), ("qdq", "float16")])
def test_two_roundings_of_one_model_are_not_broken(convert, ways):
    assert replayed(*(convert(CNN, how) for how in ways)).verdict == "unchecked"


PLAIN = "g (float[2, 4] x) => (float[2, 6] y) <int64[4] pads = {0, 1, 0, 1}> { y = Pad(x, pads) }"
CONSTANTS = "<int64[4] pads = {0, 1, 0, 1}, float s = {0.05}, uint8 z = {128}>"


@pytest.mark.parametrize(("fill", "verdict"), [(", z", "lossy"), ("", "broken")])
def test_levels_must_be_padded_with_their_zero_point(fill, verdict):
    after = f"""g (float[2, 4] x) => (float[2, 6] y) {CONSTANTS} {{
        q = QuantizeLinear(x, s, z)  p = Pad(q, pads{fill})  y = DequantizeLinear(p, s, z)
    }}"""
    assert replayed(PLAIN, after).verdict == verdict


def test_inputs_and_outputs_that_become_levels():
    after = f"""g (uint8[2, 4] x) => (uint8[2, 6] y) {CONSTANTS} {{
        r = DequantizeLinear(x, s, z)  p = Pad(r, pads)  y = QuantizeLinear(p, s, z)
    }}"""
    timeline = replayed(PLAIN, after)
    assert timeline.verdict == "lossy"
    assert timeline.graph.inputs[0].fact.dtype == timeline.graph.outputs["y"].fact.dtype == "u1"


def test_arithmetic_on_levels_is_unchecked_with_the_reason():
    after = f"""g (float[2, 4] x) => (float[2, 6] y) {CONSTANTS} {{
        q = QuantizeLinear(x, s, z)  square = Mul(q, q)  r = DequantizeLinear(square, s, z)
        y = Pad(r, pads)
    }}"""
    timeline = replayed(PLAIN, after)
    assert timeline.verdict == "unchecked"
    assert "Mul square computes with levels" in timeline.steps[0].judgement.reason


def test_weights_that_a_cast_and_a_product_dequantize():
    before = weighted("g (float[2, 32] x) => (float[2, 32] y) { y = MatMul(x, w) }", w=(32, 32))
    after = named("""g (float[2, 32] x) => (float[2, 32] y) <float scale = {0.01}> {
        real = Cast <to = 1> (levels)  w = Mul(real, scale)  y = MatMul(x, w)
    }""")
    levels = np.rint(numpy_helper.to_array(before.graph.initializer[0]) * 100).astype("i1")
    after.graph.initializer.append(numpy_helper.from_array(levels, "levels"))
    assert replayed(before, after).verdict == "lossy"


def test_misread_levels_are_named_with_both_values():
    after = f"""g (float[2, 4] x) => (float[2, 6] y) {CONSTANTS} {{
        q = QuantizeLinear(x, s, z)  r = DequantizeLinear(q, s)  y = Pad(r, pads)
    }}"""
    step = replayed(PLAIN, after).first_broken
    assert step.explanation.strip() == "r reads the levels in q with the zero point 0, not 128."


def test_weights_that_saturate_are_lossy():
    before = weighted("g (float[2, 32] x) => (float[2, 32] y) { y = MatMul(x, w) }", w=(32, 32))
    after = named("""g (float[2, 32] x) => (float[2, 32] y) <float scale = {0.005}> {
        w = DequantizeLinear(levels, scale)  y = MatMul(x, w)
    }""")
    steps = np.rint(numpy_helper.to_array(before.graph.initializer[0]) * 200)
    assert steps.max() > 140
    levels = steps.clip(-128, 127).astype("i1")
    after.graph.initializer.append(numpy_helper.from_array(levels, "levels"))
    assert replayed(before, after).verdict == "lossy"


def test_a_sequence_lies_inside_one_group():
    head = "g (float[4] x) => (float[4] y) <int64 i = {1}>"
    inner = "s = SequenceConstruct(h, h)  n = Neg(h)  e = SequenceAt(s, i)  p = Mul(e, n)"
    before = f"{head} {{ h = Exp(x)  {inner}  y = Tanh(p) }}"
    after = f"""{head} {{
        c = Cast <to = 10> (x)  h = Exp(c)  {inner}  t = Tanh(p)  y = Cast <to = 1> (t)
    }}"""
    timeline = replayed(before, after)
    assert timeline.verdict == "lossy"
    removed = [{each.name for each in step.removed} & set("hsnepy") for step in timeline.steps]
    assert removed == [{"h"}, {"s", "n", "e"}, {"p"}, {"y"}]


def test_casts_around_a_narrow_node_are_no_conversion():
    head = "g (float16[4] x) => (float16[4] y)"
    after = f"{head} {{ w = Cast <to = 1> (x)  e = Tanh(w)  y = Cast <to = 10> (e) }}"
    assert replayed(f"{head} {{ y = Tanh(x) }}", after).verdict == "preserved"


def rescaled(model, factor):
    """Every activation gets another scale, on both sides."""
    names = {each.input[1] for each in model.graph.node if each.op_type == "QuantizeLinear"}
    for each in (each for each in model.graph.initializer if each.name in names):
        each.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(each) * factor, each.name))
    return model


@pytest.mark.parametrize("how", ["qdq", "qlinear"])
def test_a_new_calibration_is_unchecked_and_a_fault_in_it_is_broken(convert, monkeypatch, how):
    before, given = convert(CNN, how), inputs_of(CNN)
    monkeypatch.setitem(globals(), "inputs_of", lambda _: {"x": given["x"] * 1.2})
    timeline = replayed(before, after := convert(CNN, how))
    assert timeline.verdict == "unchecked"
    assert "new scales" in timeline.steps[0].judgement.reason
    node(after, "MaxPool").attribute.append(helper.make_attribute("pads", [1, 1, 0, 0]))
    assert blamed(replayed(before, after)) == [{"pool"}]


def test_scales_of_another_size_are_no_calibration(convert):
    assert replayed(convert(CNN, "qdq"), rescaled(convert(CNN, "qdq"), 50)).verdict == "broken"


MIXED = """g (float[3] a, double[3] b, float16[3] c) => (float[3] x, double[3] y, float16[3] z)
    <double one = {1}> {
    x = Identity(a)
    %s
}"""


@pytest.mark.parametrize(
    "after",
    [
        "y = Identity(b) z = Add(c, c)",
        "y = Mul(b, one) w = Cast <to = 1> (c) s = Add(w, w) z = Cast <to = 10> (s)",
    ],
)
def test_a_rewrite_in_a_model_of_mixed_types_is_no_conversion(after):
    assert replayed(MIXED % "y = Mul(b, one) z = Add(c, c)", MIXED % after).verdict == "preserved"


def test_a_new_float_type_does_not_stand_for_one_that_it_never_meets():
    text = """g (int64[3] a, double[3] b) => (int64[3] x, double[3] y) <float zero = {0}> {
        y = Neg(b) %s
    }"""
    before = (
        """g (int64[3] a, double[3] b) => (int64[3] x, double[3] y) { y = Neg(b) x = Relu(a) }"""
    )
    assert replayed(before, text % "z = Cast <to = 7> (zero) x = Max(a, z)").verdict == "preserved"


def test_a_narrower_scalar_that_loses_nothing_is_no_conversion():
    head = "g (double[3] x) => (double[3] y)"
    before = head + " <double c = {0.5}> { y = Add(x, c) }"
    after = head + " <float c = {0.5}> { d = Cast <to = 11> (c) y = Add(x, d) }"
    assert replayed(before, after).verdict == "preserved"
    assert replayed(*(x.replace("0.5", "0.1") for x in (before, after))).verdict == "lossy"
