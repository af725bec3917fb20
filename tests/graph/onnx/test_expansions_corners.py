"""What onnxruntime cannot vouch for: global pools, rules, random ops, limits and own kernels."""

import math

import numpy as np
import pytest

from patchstep.graph import Context, EvaluationError, Fact, InputError, evaluate, load
from patchstep.graph.errors import FactError, TooLarge
from patchstep.graph.formats.onnx import kernel, onnx_op
from patchstep.graph.formats.onnx.op import KERNELS
from patchstep.graph.ops import Unary
from patchstep.graph.symbolic import is_runtime
from patchstep.passes import optimize
from support.op_cases import case_model
from support.text import listing, model, proto


def case(text, floats="float"):
    return load(case_model(text, floats))


def three_ways(graph, **inputs):
    """By our kernels, by the oracle, and after the passes."""
    timeline = optimize(graph)
    assert timeline.verdict == "preserved"
    (oracle,) = graph.nodes[-1].op.reference(list(inputs.values()), Context())
    return evaluate(graph, inputs)["y"], oracle, evaluate(timeline.graph, inputs)["y"]


@pytest.mark.parametrize("dims", ["1,1,2,2", "N,C,H,W"])
@pytest.mark.parametrize(("p", "norm"), [(1, 10), (2, 5.477), (3, 4.642)])
def test_global_lp_pool_is_a_norm(dims, p, norm):
    graph = case(f"22 | x[{dims}] | y = GlobalLpPool <p={p}> (x)")
    for result in three_ways(graph, x=np.float32([1, -2, 3, -4]).reshape(1, 1, 2, 2)):
        np.testing.assert_allclose(result, [[[[norm]]]], 1e-4)


@pytest.mark.parametrize("dims", ["1,1,300,300", "N,1,H,W"])
def test_global_average_pool_does_not_overflow_in_float16(dims):
    graph = case(f"22 | x[{dims}] | y = GlobalAveragePool(x)", "float16")
    for result in three_ways(graph, x=np.full((1, 1, 300, 300), 100, np.float16)):
        assert result.dtype == np.float16
        assert result.item() == 100


def test_group_norm_scales_per_group_before_opset_21():
    op = onnx_op("GroupNormalization", opset=18, num_groups=2, epsilon=0.0)
    inputs = [np.float32([[1, 3, 8, 4]]), np.float32([1, 10]), np.float32([0, 5])]
    assert op.run(inputs, Context())[0].tolist() == [[-1, 1, 15, -5]]
    assert op.reference(inputs, Context())[0].tolist() == [[-1, 1, 15, -5]]


def test_erf_is_good_to_three_units_in_the_last_place():
    from scipy.special import erf

    x = np.float32([*np.linspace(-6, 6, 100_001), *np.logspace(-30, 38, 1000), np.inf, -np.inf])
    with np.errstate(all="ignore"):
        (ours,) = Unary("erf").run([x], Context())
    np.testing.assert_allclose(ours, erf(x.astype(float)), 3 * np.finfo(np.float32).eps)


def test_the_oracle_tells_no_definition_from_a_rejection():
    table = np.zeros(3, np.float32)
    assert onnx_op("Mystery", domain="acme").reference([table], Context()) is None
    with pytest.raises(EvaluationError):
        onnx_op("Gather").reference([table, np.int64([3])], Context())
    with pytest.raises(EvaluationError):
        onnx_op("Add").reference([table, table[:2]], Context())


def test_the_oracle_has_no_definition_where_onnx_ignores_an_option():
    inputs = [np.ones((1, 1, 1), np.float32)] * 3
    assert onnx_op("RNN", hidden_size=1).reference(inputs, Context()) is not None
    assert onnx_op("RNN", hidden_size=1, clip=0.1).reference(inputs, Context()) is None


@pytest.mark.parametrize(
    ("nodes", "output", "learned"),
    [
        ("t = Transpose <perm=[1,0]> (x) y = Relu(t)", "[2,3]", "f32[3, 2]"),
        ("w = Constant <value=float[2,1] {1,2}> () y = MatMul(x, w)", "[5,1]", "f32[5, 2]"),
        ("w = Constant <value=float {2}> () y = Mul(x, w)", "[5,4]", "f32[5, 4]"),
    ],
)
def test_rules_infer_an_input_from_the_output(nodes, output, learned):
    parsed = proto(f"g (float[] x) => (float{output} y) {{ {nodes} }}")
    assert str(load(parsed).inputs[0].fact) == learned


def test_a_reshape_keeps_its_rank_when_its_target_is_computed():
    graph = case("13 | x[N,M] int64 s[3] | y = Reshape(x, s)")
    assert [is_runtime(dim) for dim in graph.outputs["y"].fact.shape] == [True] * 3


@pytest.mark.parametrize(
    "text",
    [
        "13 | a[2,1] b[3,4] | y = MatMul(a, b)",
        "13 | x[1,3,5] w[2,4,3] | y = Conv(x, w)",
        "13 | x[1,3,2] w[2,3,3] | y = Conv(x, w)",
        "13 | x[1,3,5] w[2,3,3] | y = Conv <strides=[0]> (x, w)",
        "13 | x[6] | y, y2 = Split(x, c(2,3))",
        "13 | x[6] | y = Unsqueeze(x, c(0,-3))",
        "18 | x[6] | y, y2 = Split <num_outputs=3> (x)",
        "13 | x[6] | y = Pad(x, c(1))",
    ],
)
def test_an_op_that_cannot_take_its_inputs_is_refused_on_loading(text):
    with pytest.raises(InputError):
        case(text)


def test_a_convolved_axis_is_known_not_to_be_empty():
    graph = case("13 | x[N,2,M] w[2,2,1] | y = Conv(x, w)")
    assert {symbol.name: symbol.low for symbol in graph.symbols} == {"N": 0, "M": 1}


def test_dims_do_not_grow_along_a_chain():
    cuts = " ".join(f"t{k + 1} = Slice(t{k}, c(-{200 - k}), c(-1), c(0), c(2))" for k in range(60))
    graph = case(f"13 | t0[N] | {cuts} y = Neg(t60)")
    assert max(len(str(node.output.fact)) for node in graph.nodes) < 400
    assert evaluate(graph, {"t0": np.ones(9, np.float32)})["y"].shape == (0,)


def test_a_sliced_sequence_of_pieces_leaves_no_sequence():
    graph = case("13 | x[N,4] | s = SplitToSequence <axis=1> (x, #2) y = SequenceAt(s, #1)")
    assert [line.split(" = ")[1] for line in listing(optimize(graph).graph)] == [
        "Slice axis 1 [2:4] (x)"
    ]


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Tile(x, s)",
        "y = Resize(x, , , s)",
        "y = Expand(x, s)",
        "n = Cast <to=1> (s) y = Range(#0.0, n, #1.0)",
    ],
)
def test_a_huge_result_is_refused_before_it_is_made(nodes):
    graph = case(f"13 | x[1] int64 s[1] | {nodes}")
    with pytest.raises(TooLarge):
        evaluate(graph, {"x": np.ones(1, np.float32), "s": np.int64([1 << 40])})


def test_random_draws_follow_the_seed_and_the_node():
    graph = case("13 | x[64] | y = RandomNormalLike(x) y2 = RandomNormalLike(x)")
    inputs = {"x": np.zeros(64, np.float32)}
    first = evaluate(graph, inputs, seed=1)
    assert not np.allclose(first["y"], first["y2"])
    assert not np.allclose(first["y"], evaluate(graph, inputs, seed=2)["y"])
    np.testing.assert_array_equal(first["y"], evaluate(optimize(graph).graph, inputs, seed=1)["y"])
    (wide,) = graph.outputs["y"].node.op.run([np.zeros(64)], Context(seed=1, wide=True))
    np.testing.assert_array_equal(wide.astype(np.float32), first["y"])


@pytest.mark.parametrize(
    ("node", "mean", "deviation"),
    [
        ("RandomNormal <shape=[9999], mean=3.0, scale=2.0> ()", 3, 2),
        ("RandomUniformLike <low=-1.0, high=5.0> (x)", 2, 3**0.5),
        ("Bernoulli(x)", 0.2, 0.4),
        ("Dropout(x, #0.5, t)", 0.2, 0.2),
        ("Multinomial <sample_size=9999> (w)", 0.731, 0.443),
    ],
)
def test_random_ops_have_their_distributions(node, mean, deviation):
    graph = case(f"22 | x[9999] w[1,2] bool t[] | y = {node}")
    inputs = {"x": np.full(9999, 0.2), "w": [[0.0, 1.0]], "t": np.array(True)}
    drawn = evaluate(graph, inputs)["y"]
    assert not graph.outputs["y"].node.op.pure
    np.testing.assert_allclose([drawn.mean(), drawn.std()], [mean, deviation], 0.05)


def test_dropout_at_inference_is_pure():
    assert case("13 | x[3] | y = Dropout(x, #0.5)").outputs["y"].node.op.pure


def test_a_custom_op_runs_by_its_kernel(monkeypatch):
    monkeypatch.setitem(KERNELS, ("acme", "Twice"), None)

    @kernel("Twice", domain="acme", facts=lambda op, x: Fact(x.dtype, x.shape))
    def twice(context, op, x):
        return 2 * x

    graph = model("g (float[N] x) => (y) { y = acme.Twice(x) }")
    assert str(graph.outputs["y"].fact) == "f32[N]"
    assert evaluate(graph, {"x": np.float32([1, 2])})["y"].tolist() == [2, 4]


def both_ways(op, *inputs):
    with np.errstate(all="ignore"):
        return op.run(inputs, Context())[0], op.reference(inputs, Context())[0]


@pytest.mark.parametrize("opset", [13, 21])
def test_quantizing_saturates_beyond_int32(opset):
    x = np.float32([[np.inf, 1e10, 3], [-1e10, -np.inf, 1e10]])
    op = onnx_op("QuantizeLinear", opset=opset)
    for result in both_ways(op, x, np.float32([1, 1e9, 1]), np.int8([0, 1, 2])):
        assert result.tolist() == [[127, 11, 5], [-128, -128, 127]]


def test_a_quantized_conv_rounds_before_it_adds_the_zero_point():
    x = np.uint8([[[1, 3]]]), np.float32(1), np.uint8(0)
    w = np.uint8([[[1]], [[3]]]), np.float32([0.5, 1]), np.uint8([0, 1])
    for result in both_ways(onnx_op("QLinearConv"), *x, *w, np.float32(1), np.uint8(1)):
        assert result.tolist() == [[[1, 3], [3, 7]]]


def test_log_softmax_beside_infinity_is_nan():
    for result in both_ways(onnx_op("LogSoftmax"), np.float32([[1, np.inf], [-np.inf, 2]])):
        np.testing.assert_array_equal(result, [[np.nan, np.nan], [-np.inf, 0]])


def test_a_crop_without_a_region_is_not_rejected():
    crop = '<mode="linear", coordinate_transformation_mode="tf_crop_and_resize">'
    graph = model(
        f'g (float[2] x) => (y) <int64[1] n = {{3}}> {{ y = Resize {crop} (x, "", "", n) }}'
    )
    x = np.float32([0, 2])
    assert graph.nodes[-1].op.reference([x, np.int64([3])], Context()) is None
    assert evaluate(graph, {"x": x})["y"].tolist() == [0, 1, 2]


def test_the_norm_of_integers_reaches_a_whole_root():
    rows = np.indices((10,) * 4, np.int32).reshape(4, -1).T
    for result in both_ways(onnx_op("ReduceL2", opset=13, axes=[1], keepdims=0), rows):
        assert result.tolist() == [math.isqrt(total) for total in (rows**2).sum(1)]


def test_a_recurrence_of_no_steps_is_not_rejected():
    op, w = onnx_op("RNN", hidden_size=1), np.ones((1, 1, 1), np.float32)
    assert op.reference([w[:0], w, w], Context()) is None
    assert op.run([w[:0], w, w], Context())[0].shape == (0, 1, 1, 1)


ONES = np.ones((1, 4), np.float32)


@pytest.mark.parametrize(
    ("op", "inputs", "reason"),
    [
        (onnx_op("Reshape"), [ONES[:0], np.int64([4, 1, 0])], "copies axis 2"),
        (onnx_op("Gemm", transB=1), [ONES, ONES, ONES], r"bias \[1, 4\] does not broadcast"),
        (onnx_op("LayerNormalization"), [ONES, ONES[None]], "scale .* does not broadcast"),
        (onnx_op("Gemm", transB=1, beta=0), [ONES, ONES, ONES], "does not broadcast"),
        (onnx_op("Slice"), [ONES, np.int64([0]), np.int64([[1]])], "ends are .* a vector"),
        (onnx_op("Slice"), [ONES, np.array(0), np.int64([1])], "starts are .* a vector"),
        (onnx_op("Range"), [np.array(0), np.int64([1, 2]), np.array(1)], "one number"),
        (onnx_op("STFT"), [ONES, np.array(1), ONES[0], np.array(2)], "4 weights, for frames of 2"),
    ],
)
def test_what_runtimes_refuse_has_no_facts_and_no_value(op, inputs, reason):
    with pytest.raises(FactError, match=reason):
        op.infer([Fact.of(x) for x in inputs])
    with pytest.raises(FactError, match=reason):
        op.run(inputs, Context())


def test_a_pad_may_reflect_more_than_once():
    op, inputs = onnx_op("Pad", opset=13, mode="reflect"), [np.float32([1, 2]), np.int64([2, 0])]
    assert op.reference(inputs, Context()) is None
    assert op.run(inputs, Context())[0].tolist() == [1, 2, 1, 2]
