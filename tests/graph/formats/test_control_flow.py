import numpy as np
import onnx
import pytest

from patchstep.graph import Context, Patch, apply, control, evaluate, load
from patchstep.graph.errors import TooLarge
from patchstep.graph.formats.onnx.write import to_proto
from patchstep.graph.symbolic import is_runtime
from patchstep.graph.traits import Purpose, Trait, Use
from patchstep.passes.rule import rule
from support.oracle import assert_computes, session
from support.text import listing, model, proto

X = np.arange(6, dtype=np.float32).reshape(2, 3) - 2

IF = """g (float[N, 3] x, bool c) => (float[?, 3] y) {{
    r = Relu(x)
    y = If(c) <then_branch = t () => (float[] {0}) {{ {0} = {1}(r, x) }},
               else_branch = e () => (float[] q) {{ q = Concat <axis = 0> (x, x) }}> }}"""
NESTED = """g (float[N, 3] x, bool c) => (float[N, 3] y) <int64 n = {3}> {
    y = Loop(n, "", x) <body = b (int64 i, bool go, float[] s) => (bool more, float[] next) {
        more = Identity(go)
        next = If(c) <then_branch = t () => (float[] p) { p = Add(s, x) },
                      else_branch = e () => (float[] p) { p = Neg(s) }> }> }"""
WHILE = """g (float[N, 3] x, bool c) => (float[?, 3] y, int64[?] trips) <int64 n = {2}> {
    y, trips = Loop("", c, x) <body = b (int64 i, bool go, float[?, 3] s)
        => (bool more, float[?, 3] next, int64 trip) {
        more = Less(i, n)  next = Concat <axis = 0> (s, x)  trip = Identity(i) }> }"""
SCAN = """g (float[N, 3] x, bool c) => (float[N] last, float[N, 3] y) <int64[1] one = {1}> {
    start = ReduceMax <keepdims = 0> (x, one)
    last, y = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [-1], scan_output_axes = [1],
        scan_input_directions = [1], scan_output_directions = [1],
        body = b (float[N] s, float[N] item) => (float[N] next, float[N] out) {
            next = Sub(item, s)  out = Mul(next, item) }> }"""


@pytest.mark.parametrize("text", [IF.format("p", "Add"), NESTED, WHILE, SCAN])
@pytest.mark.parametrize("condition", [True, False])
def test_kernels_and_written_models_agree_with_onnxruntime(text, condition):
    source, inputs = proto(text), {"x": X, "c": np.array(condition)}
    graph = load(source)
    expected = session(source).run(None, inputs)
    assert_computes(graph, [(inputs, dict(zip(graph.outputs, expected, strict=True)))])
    written = to_proto(graph)
    onnx.checker.check_model(written, full_check=True)
    np.testing.assert_equal(session(written).run(None, inputs), expected)


def test_facts():
    assert str(model(NESTED).wire("y").fact) == str(model(SCAN).wire("y").fact) == "f32[N, 3]"
    for text in IF.format("p", "Add"), WHILE:
        rows, columns = model(text).wire("y").fact.shape
        assert is_runtime(rows) and columns == 3


def test_captured_wires_are_inputs():
    node = model(NESTED).wire("y").node
    assert [wire.name for wire in node.inputs] == ["n", "x", "c", "x"]
    assert [wire.name for wire in node.op.bodies["body"].inputs] == ["i", "go", "s", "c", "x"]


def test_equality_ignores_inner_names():
    def op(*arguments):
        return model(IF.format(*arguments)).wire("y").node.op

    assert len({op("p", "Add"), op("other", "Add")}) == 1
    assert op("p", "Add") != op("p", "Sub")


def test_a_branch_can_be_inlined():
    graph = model(IF.format("p", "Sub"))
    node, patch = graph.wire("y").node, Patch()
    apply(graph, patch.shunt_node(node, node.op.inline(patch, node.inputs, True)))
    assert listing(graph) == ["r = Relu (x)", "y = Sub (r, x)"]


def test_the_reference_runs_bodies():
    op = model(IF.format("p", "Sub")).wire("y").node.op
    (y,) = op.reference([np.array(True), 3 * X, X], Context())
    assert y.tolist() == (2 * X).tolist()


def test_a_branch_that_is_not_taken_need_not_fit():
    graph = model("""g (float[2, 3] x, bool c) => (float[] y) {
        y = If(c) <then_branch = t () => (float[] p) { p = MatMul(x, x) },
                   else_branch = e () => (float[] q) { q = Neg(x) }> }""")
    assert evaluate(graph, {"x": X, "c": False})["y"].tolist() == (-X).tolist()


def test_a_random_body_is_impure_and_draws_anew_on_each_trip():
    graph = model("""g () => (float[2, 4] y) <int64 n = {2}> {
        y = Loop(n, "") <body = b (int64 i, bool go) => (bool go, float[4] r) {
            r = RandomUniform <shape = [4]> () }> }""")
    assert not graph.wire("y").node.op.pure
    assert model(NESTED).wire("y").node.op.pure
    first, second = evaluate(graph, {})["y"]
    assert (first != second).all()


def test_trips_are_limited_with_inner_loops_counted(monkeypatch):
    monkeypatch.setattr(control, "MAX_TRIPS", 50)
    graph = model("""g (int64 n, float x) => (float y) {
        y = Loop(n, "", x) <body = a (int64 i, bool go, float s) => (bool go, float t) {
            t = Loop(n, "", s) <body = b (int64 j, bool on, float u) => (bool on, float v) {
                v = Add(u, x) }> }> }""")
    assert evaluate(graph, {"n": 6, "x": 1})["y"] == 37
    for trips in 7, 2**62:
        with pytest.raises(TooLarge):
            evaluate(graph, {"n": trips, "x": 1})


def test_a_deep_nest_of_loops_is_inferred_in_time():
    nodes = "y0 = Neg(x)"
    for k in range(1, 23):
        nodes = f"""n = Constant <value_int = 1> ()
            y{k} = Loop(n, "", x) <body = b (int64 i, bool go, float[] x)
                => (bool go, float[] y{k - 1}) {{ {nodes} }}>"""
    graph = model(f"g (float[2, 3] x) => (float[] y22) {{ {nodes} }}")
    assert evaluate(graph, {"x": X})["y22"].tolist() == (-X).tolist()


def test_scan_in_opset_8_has_a_batch_axis_and_lengths():
    text = """g (int64[2] lengths, float[2, 1] start, float[2, 3, 1] x) => (float[] s, float[] y) {
        s, y = Scan(lengths, start, x) <num_scan_inputs = 1, directions = [1],
            body = b (float[1] a, float[1] item) => (float[1] next, float[1] out) {
                next = Add(a, item)  out = Neg(next) }> }"""
    inputs = {"lengths": np.array([3, 2]), "start": X[:, :1].copy(), "x": X[..., None]}
    expected = session(proto(text, 8)).run(None, inputs)
    np.testing.assert_equal(list(evaluate(model(text, 8), inputs).values()), expected)


def test_sequence_map():
    graph = model("""g (seq(float[]) s, float[3] x) => (seq(float[]) y) {
        y = SequenceMap(s, x)
            <body = b (float[] a, float[] k) => (float[] c) { c = Mul(a, k) }> }""")
    np.testing.assert_equal(
        evaluate(graph, {"s": [X, X[1]], "x": X[0]})["y"], [X * X[0], X[1] * X[0]]
    )


def test_traits_follow_from_the_bodies():
    graph = model("""g (int64 n, int64[2] ids, float[2] x, float[7] table) => (float[] y) {
        y = Loop(n, "", x) <body = b (int64 i, bool go, float[] s) => (bool go, float[] t) {
            row = Gather(table, ids)  t = Div(row, s) }> }""")
    node = graph.wire("y").node
    uses = {(node.inputs[use.slot].name, use.purpose, use.limit) for use in node.traits.uses}
    assert uses >= {("n", Purpose.COUNT, 0), ("ids", Purpose.INDEX, 7), ("x", Purpose.DIVISOR, 0)}
    assert node.traits.flags == Trait.JUMPS | Trait.POLE


def test_a_scanned_tensor_is_used_as_its_slices_are():
    graph = model("""g (int64[N, 2] ids, float[7] table) => (float[] y) {
        y = Scan(ids) <num_scan_inputs = 1,
            body = b (int64[2] at) => (float[2] row) { row = Gather(table, at) }> }""")
    assert Use(0, Purpose.INDEX, 7) in graph.wire("y").node.traits.uses


def test_a_body_is_described_by_its_size():
    op = model(NESTED).wire("y").node.op
    assert (op.describe(), op.settings()) == ("body 4 ops", {})


def test_a_node_that_does_not_fit_hides_no_traits():
    graph = model("""g (float[2, 3] x, bool c) => (float[] y) {
        y = If(c) <then_branch = t () => (float[] p) { l = Log(x)  p = MatMul(l, x) },
                   else_branch = e () => (float[] q) { q = Neg(x) }> }""")
    assert Trait.POLE in graph.wire("y").node.traits


def test_a_rule_finds_a_node_with_bodies_by_its_label():
    op = model(IF.format("p", "Add")).wire("y").node.op
    assert rule(on="If")(lambda graph, node: None).matches(op)
    assert op["else_branch"].operation_count == 1
