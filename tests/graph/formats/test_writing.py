"""Written models are valid, and onnxruntime computes from them what we do."""

import numpy as np
import onnx
import pytest

from patchstep.graph import Builder, Fact, Graph, InputError, Op, Patch, apply, evaluate, load, ops
from patchstep.graph.formats.onnx import onnx_op
from patchstep.graph.formats.onnx.write import to_proto
from patchstep.graph.formats.onnx.write.core_ops import WRITERS
from patchstep.graph.ops import Window
from patchstep.graph.ops.scalars import BINARY, UNARY
from patchstep.graph.symbolic import dim_max, dim_min, if_equal, symbol, value_of
from patchstep.passes import optimize
from support.generated import random_model
from support.oracle import expectations, session
from support.text import model, proto

N, M = symbol("N"), symbol("M")
IMAGE = "f", 1, 2, N + 4, 5


def header_for(opset):
    return model("g (float x) => (float x) {}", opset).header


def op_types(written):
    return [node.op_type for node in written.graph.node]


def valid(graph):
    written = to_proto(graph)
    onnx.checker.check_model(written, full_check=True)
    return written


def check(op, *operands, opsets=(9, 11, 13, 21), sizes=((3, 2), (1, 4))):
    """Each operand is a dtype and dims. Returns the model in the last of the opsets."""
    builder = Builder()
    facts = [Fact(np.dtype(dtype), dims) for dtype, *dims in (*operands, ("f", N, M))]
    sources = [builder.source(f"x{slot}", fact) for slot, fact in enumerate(facts)]
    y = builder.add(op, *sources[:-1])
    graph = Graph(builder.nodes, sources, {"y": y})
    rng = np.random.default_rng(0)
    for opset in opsets:
        graph.header = header_for(opset)
        written = valid(graph)
        runner = session(written)
        for n, m in sizes:
            inputs = {}
            for wire in sources:
                shape = [value_of(dim, {"N": n, "M": m}) for dim in wire.fact.shape]
                values = rng.choice(
                    [-2.5, -1.25, 1.5, 1.0, 0.0 if wire.fact.dtype == bool else 2], shape
                )
                inputs[wire.name] = np.asarray(
                    abs(values) if wire.fact.dtype.kind == "u" else values
                ).astype(wire.fact.dtype)
            expected = evaluate(graph, inputs)["y"]
            np.testing.assert_allclose(
                runner.run(None, inputs)[0], expected, 1e-4, 1e-5, strict=True
            )
    return written


def test_every_core_op_has_a_writer():
    exported = [getattr(ops, name) for name in ops.__all__]
    kinds = {each for each in exported if isinstance(each, type) and issubclass(each, Op)}
    concrete = {kind for kind in kinds if kind.run is not Op.run}
    assert concrete - set(WRITERS) == {ops.Source, ops.Const}


@pytest.mark.parametrize("kind", UNARY)
def test_unary(kind):
    check(ops.Unary(kind), ({"not": "?", "bitwise_not": "i"}.get(kind, "f"), N), opsets=(9, 21))


@pytest.mark.parametrize("kind", BINARY)
def test_binary(kind):
    dtype = "?" if kind in ("and", "or", "xor") else "f"
    dtype = "I" if kind.startswith(("bitwise", "shift")) else dtype
    check(ops.Binary(kind), (dtype, N, 3), (dtype, 3), opsets=(9, 21))


CASES = [
    (ops.Identity(), ("f", N)),
    (ops.Cast(np.dtype("i")), ("f", N)),
    (ops.Binary("mod"), ("q", N, 3), ("q", 3)),
    (ops.Binary("max"), ("?", N), ("?", N)),
    (ops.Binary("pow"), ("f", N), ("q", N)),
    (ops.Iff(), ("?", N, 1), ("f", M), ("f",)),
    (ops.Iff(), ("?", N, 4), ("?", 4), ("?", N, 1)),
    (ops.AddAxes((0, 2)), ("f", N)),
    (ops.RemoveAxes((1,)), ("f", N, 1, 1)),
    (ops.RemoveAxes(()), ("f", 1, N)),
    (ops.Transpose((1, 0)), ("f", N, M)),
    (ops.Broadcast((M, N, 2)), ("f", N, 1)),
    (ops.Slice(0, 1, N + 1), ("f", N + 2)),
    (ops.Slice(0, N, N + M), ("f", N + M)),
    (ops.Slice(0, N, N), ("f", N)),
    (ops.Slice(1, N // 2, dim_min(N, 2)), ("f", 2, N)),
    (ops.Stride(0, 2), ("f", N)),
    (ops.Stride(1, -2), ("f", N, M)),
    (ops.Concat(1), ("f", N, M), ("f", N, 1)),
    (ops.Pad(((1, 0), (N, 2))), ("f", N, M), ("f",)),
    *[(ops.Pad(((0, 0), (2, 1)), mode), ("f", N, 3), ("f",)) for mode in ("edge", "reflect")],
    *[(ops.Pad(((0, 1), (3, N)), mode), ("f", N, 3), ("f",)) for mode in ("wrap", "symmetric")],
    (ops.Gather(1), ("f", N, 3), ("b", M)),
    *[(ops.Reduce(kind, (0, 2)), ("f", N, 2, M)) for kind in ("sum", "mean", "prod", "min", "max")],
    (ops.Reduce("max", (0,)), ("?", N, 2)),
    (ops.Reduce("sum", ()), ("f", N, 2)),
    *[(ops.Softmax(over), ("f", N, 2, M)) for over in ((), (1,), (2,), (1, 2), (0, 2))],
    (ops.Softmax((0,), log=True), ("f", N, 2)),
    (ops.Sizes((N * M, 7, (N - 4) // 3, M // N), (2, 2), np.dtype("i")),),
    (ops.Sizes((if_equal(N, 1, M, N * N) + dim_max(N, M),), ()),),
    (ops.Range(N, M, -2),),
    (ops.Range(1, N, M - 2, np.dtype("i")),),
    (ops.Conv((Window(2, 2, 1, 1, 0), Window(2, 1, 2)), 2), IMAGE, ("f", 4, 1, 2, 2), ("f", 4)),
    (ops.ConvTranspose((Window(2, 2, 1, 1), Window(3)), 1, (1, 0)), IMAGE, ("f", 2, 3, 2, 3)),
    (ops.Pool((Window(2, 2, 1, 1), Window(2, 1, 2)), "max"), IMAGE),
    (ops.Pool((Window(2, 1, 2, 2), Window(1)), "max"), IMAGE),
    (ops.Pool((Window(3, 2, 1, 1, 2), Window(2)), "mean"), IMAGE),
    (ops.Pool((Window(2, 1, 1, 2, 1), Window(2)), "mean", True), IMAGE),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case[0].label} {case[0].describe()}")
def test_core_op(case):
    check(*case)


def test_sequences():
    builder = Builder()
    x = builder.source("x", Fact(np.dtype("f"), [N]))
    y = builder.add(ops.Item(1), builder.add(ops.Pack(), x, builder.unary("neg", x)))
    written = valid(Graph(builder.nodes, [x], {"y": y}))
    assert session(written).run(None, {"x": np.ones(1, "f")})[0] == [-1]


@pytest.mark.parametrize(
    ("before", "after", "constant"),
    [
        ((N, M, 6), (N, M, 2, 3), [0, 0, 2, 3]),
        ((N, M, 6), (N * M, 6), [-1, 6]),
        ((N * M, 6), (N, M, 6), None),
        ((N, M, 2), (N, 2 * M), None),
        ((N, M), (M, N), None),
        ((2, 0, N), (0, 3), [0, 3]),
    ],
)
def test_reshape_is_exact_at_size_zero(before, after, constant):
    written = check(ops.Reshape(after), ("f", *before), sizes=((3, 2), (0, 2), (3, 0)))
    if constant:
        assert op_types(written) == ["Reshape"]
        assert onnx.numpy_helper.to_array(written.graph.initializer[0]).tolist() == constant


@pytest.mark.parametrize(
    ("equation", "expected"),
    [
        ("amk,kn->amn", "MatMul"),
        ("abmk,bkn->abmn", "MatMul"),
        ("kn,amk->amn", "MatMul"),
        ("k,akn->an", "MatMul"),
        ("mk,k->m", "MatMul"),
        ("k,k->", "MatMul"),
        ("mk,nk->mn", "Gemm"),
        ("km,kn->nm", "Gemm"),
        ("amk,ank->amn", "Transpose MatMul"),
        ("ak,akn->an", "Unsqueeze MatMul Squeeze"),
        ("amk,bkn->bman", "MatMul"),
        ("m,n->nm", "Unsqueeze Mul"),
        ("mkj,kjn->mn", "Einsum"),
        ("kk->k", "Einsum"),
    ],
)
def test_einsum_is_a_matrix_product_where_it_can_be(equation, expected):
    operands, result = equation.split("->")
    lengths = {"a": N, "b": 2, "m": M, "n": 5, "k": 3, "j": 4}
    shapes = [("f", *map(lengths.get, letters)) for letters in operands.split(",")]
    written = check(ops.EinSum(tuple(operands.split(",")), result), *shapes, opsets=(13,))
    assert expected in " ".join(op_types(written))
    assert equation == "amk,bkn->bman" or len(op_types(written)) == len(expected.split())


OLD_OPS = [
    (7, "y = Upsample <scales = [1.0, 1.0, 2.0, 3.0]> (x)"),
    (9, 'y = Upsample <mode = "linear"> (x, scales)'),
    (10, "y = Resize(x, scales)"),
    (11, "y = Resize(x, nothing, nothing, sizes)"),
    (9, "y = Slice <starts = [1], ends = [3], axes = [3]> (x)"),
    (9, "y, i = TopK <k = 2> (x)"),
    (9, "y = Pad <pads = [0, 0, 1, 0, 0, 0, 0, 2], value = 7.0> (x)"),
    (9, "y = Clip <min = 0.25> (x)"),
    (9, "y, mask = Dropout <ratio = 0.25> (x)"),
    (9, "i = ArgMax <axis = 3> (x)  u = Cast <to = 1> (i)  y = Scatter <axis = 3> (x, i, u)"),
    (7, "y = BatchNormalization <spatial = 1> (x, two, two, two, two)"),
    (11, "y = Softmax(x)"),
    (11, "y = Hardmax <axis = 2> (x)"),
    (11, "y = LogSoftmax <axis = 3> (x)"),
    (
        11,
        "s = ReduceL2 <axes = [1]> (x) "
        "u = Unsqueeze <axes = [0]> (s)  y = Squeeze <axes = [0]> (u)",
    ),
    (11, "a, y = Split <axis = 3, split = [1, 3]> (x)"),
    (13, "a, y = Split <axis = 3> (x)"),
    (10, "y = RoiAlign <output_height = 2> (x, box, first)"),
    (16, "g = Transpose <perm = [0, 2, 3, 1]> (x)  y = GridSample(x, g)"),
    (17, "g = Transpose <perm = [0, 2, 3, 1]> (x)  y = DFT(g)"),
]


@pytest.mark.parametrize(("opset", "nodes"), OLD_OPS)
def test_file_ops_keep_their_meaning_in_a_newer_opset(opset, nodes):
    source = proto(
        f"""g (float[1, 2, 3, 4] x) => (float[?, ?, ?, ?] y)
        <float[4] scales = {{1, 1, 2, 1.5}}, float[0] nothing = {{}},
         int64[4] sizes = {{1, 2, 5, 3}},
         float[2] two = {{1, 2}}, float[1, 4] box = {{0, 0, 2, 2}}, int64[1] first = {{0}}>
        {{ {nodes} }}""",
        opset,
    )
    ((inputs, expected),) = expectations(source, [{}])
    graph = load(source)
    for newer in sorted({opset, max(opset, 10), max(opset, 12), 21}):
        graph.header = header_for(newer)
        written = valid(graph)
        np.testing.assert_allclose(session(written).run(None, inputs)[0], expected["y"], 1e-5, 1e-6)


def test_the_opset_rises_only_when_it_must():
    def opset_with(op):
        graph = model("g (float[2, 3, 4] x) => (float[] y) { a = Softmax(x)  y = Neg(a) }", 11)
        node = graph.wire("y").node
        apply(graph, Patch.replace(node, op, node.inputs))
        written, inputs = valid(graph), {"x": np.arange(24, dtype="f").reshape(2, 3, 4) / 9}
        result = session(written).run(None, inputs)[0]
        np.testing.assert_allclose(result, evaluate(graph, inputs)["y"], 1e-5)
        return written.opset_import[0].version

    assert [opset_with(op) for op in (ops.Unary("abs"), onnx_op("Relu"), onnx_op("Gelu"))] == [
        11,
        11,
        20,
    ]


def test_names_interface_and_metadata_are_kept():
    source = proto("""
        mine (float[batch, ?] x, float[1] w = {2}, float unused) => (float[batch, ?] y,
            float[batch, ?] twin, float[batch, ?] x, float[1] k) <float[1] k = {3}> {
            [scale] a = Mul(x, w)  [bend] y = Tanh(a)  [again] twin = Tanh(a) }""")
    source.producer_name, source.doc_string, source.graph.doc_string = "me", "about", "inner"
    source.metadata_props.add(key="labels", value="cat,dog")
    written = valid(optimize(load(source)).graph)
    assert [(node.name, *node.output) for node in written.graph.node][:2] == [
        ("scale", "a"),
        ("bend", "y"),
    ]
    assert written.graph.input == source.graph.input
    assert written.graph.output == source.graph.output
    assert [tensor.name for tensor in written.graph.initializer] == ["w", "k"]
    for each in written, source:
        for field in "node", "initializer":
            each.graph.ClearField(field)
    assert written == source


def test_a_random_node_draws_the_same_once_written():
    graph = model("g (float[9] x) => (float[9] y) { r = RandomNormalLike(x)  y = Identity(r) }")
    inputs = {"x": np.zeros(9)}
    again = load(valid(optimize(graph).graph))
    assert evaluate(again, inputs)["y"].tolist() == evaluate(graph, inputs)["y"].tolist()


def test_a_symbol_is_solved_from_a_multiple_of_it():
    builder = Builder()
    x = builder.source("x", Fact(np.dtype("f"), [2 * N + 1]))
    graph = Graph(builder.nodes, [x], {"y": builder.add(ops.Range(0, N))})
    inputs = {"x": np.zeros(7, "f")}
    assert evaluate(graph, inputs)["y"].tolist() == [0, 1, 2]
    assert session(valid(graph)).run(None, inputs)[0].tolist() == [0, 1, 2]
    with pytest.raises(InputError, match=r"but the array is f32\[6\]"):
        evaluate(graph, {"x": np.zeros(6)})


def test_what_onnx_cannot_say_is_refused():
    builder = Builder()
    y = builder.add(ops.Sizes((N,), (1,)), name="count")
    with pytest.raises(InputError, match=r"'count' cannot be written as ONNX: no input has .* 'N'"):
        to_proto(Graph(builder.nodes, [], {"y": y}))


@pytest.mark.parametrize("seed", range(25))
def test_any_step_of_a_random_model(seed):
    source = random_model(seed)
    cases = expectations(source)
    timeline = optimize(load(source), check=False)
    graph, deltas = timeline.graph, [delta for step in timeline.steps for delta in step.deltas]
    for count in 0, len(deltas) // 3, len(deltas) // 3:
        for _ in range(count):
            graph.undo(deltas.pop())
        runner = session(valid(graph))
        for inputs, expected in cases:
            for result, value in zip(runner.run(None, inputs), expected.values(), strict=True):
                np.testing.assert_allclose(result, value, 1e-4, 1e-5, strict=True)
