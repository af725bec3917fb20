import numpy as np
import onnx
import pytest

from patchstep.graph import FileOp, InputError, evaluate, load
from patchstep.graph.formats.onnx.op import EXPANSIONS, KERNELS
from patchstep.graph.formats.onnx.write import to_proto
from patchstep.passes import optimize
from support.oracle import assert_computes, expectations, session
from support.text import proto

X = np.array([-4, 1, 9], np.float32)
IMPORTS = 'opset_import: ["" : 21, "f" : 1]'


def with_functions(nodes, *functions):
    return onnx.parser.parse_model(
        f"<ir_version: 10, {IMPORTS}>"
        f"g (float[N] x) => (float[N] y) <float top = {{3}}> {{ {nodes} }}"
        + "".join(f'<domain: "f", {IMPORTS}> {function}' for function in functions)
    )


def test_calls_with_attributes_defaults_and_omitted_inputs():
    source = with_functions(
        "a = f.Outer <k = 0.5> (x, top)  b = f.Leak(x)  y = Add(a, b)",
        "Outer <k> (v, high) => (o) { o = f.Leak <slope: float = @k> (v, high) }",
        """Leak <slope: float = 0.25> (v, high) => (o) {
            l = LeakyRelu <alpha: float = @slope> (v)  o = Clip(l, "", high) }""",
    )
    graph = load(source)
    assert str(graph.wire("a").fact) == "f32[N]"
    timeline = optimize(graph)
    assert timeline.verdict == "preserved"
    assert not any(isinstance(node.op, FileOp) for node in timeline.graph.nodes)
    for each, functions in (graph, 2), (timeline.graph, 0):
        assert evaluate(each, {"x": X})["y"].tolist() == [-3, 2, 12]
        written = to_proto(each)
        onnx.checker.check_model(written, full_check=True)
        assert len(written.functions) == functions
        assert session(written).run(None, {"x": X})[0].tolist() == [-3, 2, 12]


def test_calls_are_equal_only_if_their_functions_are():
    def call(op_type):
        return load(with_functions("y = f.F(x)", f"F (v) => (o) {{ o = {op_type}(v) }}")).wire("y")

    assert call("Neg").node.op == call("Neg").node.op != call("Abs").node.op


def test_each_call_of_a_random_function_draws_its_own():
    source = with_functions(
        "a = f.Noise(x)  b = f.Noise(x)  y = Sub(a, b)",
        "Noise (v) => (o) { o = RandomNormalLike(v) }",
    )
    y = evaluate(load(source), {"x": X})["y"]
    assert y.all()
    inlined = optimize(load(source)).graph
    for graph in inlined, load(to_proto(inlined)):
        assert evaluate(graph, {"x": X})["y"].tolist() == y.tolist()


def chain(count, body):
    functions = [
        f"F{k} (v) => (o) {{ {body.replace('NEXT', f'f.F{k + 1}')} }}" for k in range(count)
    ]
    return with_functions("y = f.F0(x)", *functions, f"F{count} (v) => (o) {{ o = Neg(v) }}")


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (chain(1, "o = f.F0(v)"), "'F0' calls itself"),
        (chain(2000, "o = NEXT(v)"), "nests calls more than"),
        (chain(20, "a = NEXT(v)  o = NEXT(a)"), "stand for more than"),
        (chain(1, "o = Add(v, ghost)"), "in its function, the Add node 'Add_0' reads 'ghost'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_functions(source, cause):
    with pytest.raises(InputError, match=cause):
        load(source)


def test_attributes_that_onnx_can_build_no_function_for():
    nodes = "y = Unpack <axis = 2, bits = 4> (x, n)"
    with pytest.raises(InputError, match="axis is out of range"):
        load(proto("g (uint8[2] x, int64 n) => (uint8[] y) {" + nodes + "}", 29))


@pytest.mark.parametrize("call", ["Selu <gamma = 2.0>", "Mish", 'Gelu <approximate = "tanh">'])
def test_onnxs_own_function_stands_in_for_an_expansion(monkeypatch, call):
    for table in EXPANSIONS, KERNELS:
        monkeypatch.delitem(table, ("", call.split()[0]), raising=False)
    source = proto(f"g (float[N, M] x) => (float[N, M] y) {{ y = {call} (x) }}")
    timeline = optimize(load(source))
    assert timeline.verdict == "preserved"
    assert not any(isinstance(node.op, FileOp) for node in timeline.graph.nodes)
    assert_computes(timeline.graph, expectations(source))
