"""Syntax, expressions, fragments, symbols, and the names that nodes get."""

import numpy as np
import pytest

from patchstep.graph import evaluate, load
from patchstep.graph.errors import InputError, Unsupported
from patchstep.graph.symbolic import LARGEST_SIZE, provably_le
from patchstep.passes import optimize
from support.nnef import TRACT, assert_close, document, normal, run, write
from support.text import listing

X = {"x": normal(2, 3)}


def loaded(tmp_path, body, head="", outputs="y", **options):
    return load(write(tmp_path, document(body, X, outputs, head, **options)))


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("1 + 2 * 3 ^ 2 - 4 - 5", 10),
        ("2 ^ 3 ^ 2", 64),
        ("-7 / 2", -3),
        ("5 -1", 4),
        ("-(1) + 3", 2),
        ("1 + -(3) ^ 2", -8),
        ("1.5e1 / 2.", 7.5),
        ("1 < 2 && !(2 <= 1) || false", True),
        ("2 in [1, 2]", True),
        ("1 if 'a' + 'b' == \"ab\" else 1 / 0", 1),
        ("[1, 2] + [3] * 2", [1, 2, 3, 3]),
        ("[1, 2, 3][1:] + [4, 5][:1] + [[6, 7][-1]]", [2, 3, 4, 7]),
        ("[for i in range_of([0] * 3), v in [4, 5, 6] if i != 1 yield i * v]", [0, 12]),
        ("length_of('abc') + integer(-2.7) + integer(true)", 2),
        ("scalar(3) / 2.0", 1.5),
        ("logical(0.0) || string(12) != '12'", False),
        ("shape_of(x)", [2, 3]),
        ("-inf", -np.inf),
    ],
)
def test_expression(tmp_path, expression, value):
    (result,) = evaluate(loaded(tmp_path, f"y = {expression};"), X).values()
    assert result.tolist() == value
    assert type(result.tolist()) is type(value)


def test_tract_adds_arrays_where_the_standard_joins_them(tmp_path):
    graph = loaded(tmp_path, "y = [1.0, 2.0] + [3.0, 4.0];", TRACT)
    assert evaluate(graph, X)["y"].tolist() == [4, 6]


def test_fragments_recurse_take_defaults_and_pass_generics_on(tmp_path):
    head = """extension KHR_enable_fragment_definitions, KHR_enable_operator_expressions;
    fragment total(xs: tensor<scalar>[], times: scalar = 2.0) -> (sum: tensor<scalar>)
    { sum = times * xs[0] + total(xs[1:], times = times) if length_of(xs) > 0 else 0.0; }
    fragment both<? = scalar>(x: tensor<>) -> (same: tensor<>, other: tensor<?>)
    { same, other = x, cast<?>(x); }"""
    graph = loaded(tmp_path, "(a, b) = both<logical>(x); y = total([a, a, x]);", head, "y, b")
    assert_close(list(evaluate(graph, X).values()), [6 * X["x"], X["x"] != 0])


def test_nodes_are_the_invocations_and_wires_the_identifiers(tmp_path):
    head = "fragment f(a: tensor<scalar>) -> (c: tensor<scalar>) { b = exp(a); c = relu(b); }"
    body = """i"two words" = f(x); same = i"two words";
        s = softmax(same + 1.0, axes = [0]); s = neg(s); y = s;"""
    graph = loaded(tmp_path, body, head)
    assert listing(graph) == [
        "two words/f/b = exp (x)",
        "two words = relu (two words/f/b)",
        "s.add = add (two words, 1)",
        "s_2 = softmax axes [0] (s.add)",
        "s = neg (s_2)",
    ]
    assert list(graph.outputs) == ["y"]


def test_an_input_keeps_its_name_when_it_is_assigned_again(tmp_path):
    graph = loaded(tmp_path, "x = neg(x); y = x;")
    assert_close([evaluate(graph, X)["y"]], [-X["x"]])


def test_an_external_in_a_fragment_is_an_input_named_as_in_tract(tmp_path):
    head = """fragment f(a: tensor<scalar>) -> (w: tensor<scalar>)
        { w = external(label = w, shape = [2]); }"""
    assert [wire.name for wire in loaded(tmp_path, "y = f(x);", head).inputs] == ["x", "y_f_w"]


def test_shape_arithmetic_on_tensors_resolves_for_every_size(tmp_path):
    body = """last = slice(tract_core_shape_of(x), axes = [0], begin = [1], end = [2]);
        n = squeeze(last, axes = [0]);
        half = div(n, 2); end = select(half < 0, ceil(half), floor(half));
        y = slice(x, axes = [1], begin = [0], end = [end]);"""
    graph = loaded(tmp_path, body, TRACT, shapes={"x": "[2, lambda]"})
    assert str(graph.wire("y").fact) == "f32[2, floor(lambda/2)]"
    assert evaluate(graph, {"x": normal(2, 1)})["y"].shape == (2, 0)


def test_sizes_that_depend_on_the_data(tmp_path):
    body = """n = sum_reduce(tract_core_cast(x > 0.0, to = 'i64'), axes = [0, 1]);
        r = tract_core_range(0, n, 1); t = tile(r, repeats = [2]);
        rows = reshape(t, shape = [2, tract_core_shape_of(r)]);
        y = slice(rows, axes = [1], begin = [1], end = [0]);"""
    timeline = optimize(loaded(tmp_path, body, TRACT))
    assert not any(node.op.label.islower() for node in timeline.graph.nodes)
    x = np.array([[1, 1, -1], [-1, 1, -1]], np.float32)
    assert evaluate(timeline.graph, {"x": x})["y"].tolist() == [[1, 2], [1, 2]]


def test_assertions_bound_the_symbols(tmp_path):
    assertions = ["S > 1", "2 * P >= 5", "S + P <= 100", "tg: S == 1", "B * S >= 0"]
    head = TRACT + "".join(f"extension tract_assert {each};" for each in assertions)
    graph = loaded(tmp_path, "y = x;", head, shapes={"x": "[S, P, B]"})
    assert [(s.low, s.high) for s in graph.symbols] == [(2, 97), (3, 98), (0, LARGEST_SIZE)]
    assert provably_le(graph.symbols[0], 97)


def test_a_submodel_is_inlined(tmp_path):
    body = "w = variable(label = 'w', shape = [2]); y = reshape(x * w, shape = [2 * N]);"
    write(tmp_path / "inner", document(body, X, shapes={"x": "[2, N]"}), w=normal(2))
    write(tmp_path, document("y = tract_core_submodel([neg(x)], label = 'inner');", X))
    assert_close(run(tmp_path, X), [(-X["x"] * normal(2)[:, None]).ravel()])


def test_an_unknown_operation_is_opaque_and_unchecked(tmp_path):
    graph = loaded(tmp_path, "a, b = mystery(x, [x], k = 2); y = rsqrt(b) + x;")
    assert listing(graph)[0] == "a, b = mystery k 2 (x, x)"
    with pytest.raises(Unsupported, match="mystery"):
        evaluate(graph, X)
    timeline = optimize(graph)
    assert timeline.verdict == "unchecked"
    assert ["mystery" in step.judgement.reason for step in timeline.steps] == [True]


def test_an_unsupported_mode_is_opaque_too(tmp_path):
    body = """y = multilinear_upsample(x, factor = [2], border = 'constant');
        late = external(shape = [1]);"""
    graph = loaded(tmp_path, body)
    assert [wire.name for wire in graph.inputs] == ["x", "late"]
    assert optimize(graph).verdict == "unchecked"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = relu(x)", r"7:1: unexpected '}'; is a ',', a ';'"),
        ("y = relu(x, );", r"6:13: unexpected '\)'; expected a value"),
        ("y = x $ x;", r"6:7: unexpected '\$'"),
        ("y = relu(xx);", r"6:10: unknown identifier 'xx'; did you mean 'x'"),
        ("y = relu(y);", r"6:10: unknown identifier 'y'"),
        ("z = x;", r"3:16: unknown identifier 'y'"),
        ("y = x + [1.0, 2.0, 3.0];", r"6:3: add: \[2, 3\] and \[3, 1\] do not broadcast"),
        ("y = reshape(x, shape = [5]);", r"6:5: reshape: f32\[2, 3\] cannot be reshaped to \[5\]"),
        ("y = squeeze(x);", r"6:5: squeeze: the argument 'axes' is missing"),
        ("y = squeeze(x, axes = ['a']);", r"the argument 'axes': 'a' is not an integer"),
        ("y = sum_reduce(x, axes = [2]);", r"there is no axis 2"),
        ("y = relu(x, x);", r"relu takes 1 arguments, not 2"),
        ("y = relu(x, x = x);", r"given an argument twice"),
        ("y = add(x = x, x);", r"positional arguments must come before"),
        ("y, z = relu(x);", r"1 values are assigned to 2 names"),
        ("y = [[1.0], [2.0, 3.0]];", r"rows of the array differ"),
        ("y = external(shape = [1e99]);", r"1e\+99 is not an integer"),
        ("y = external(shape = [99999999999]);", r"is not a shape"),
        ("y = 1 / 0;", r"division by zero"),
        ("y = " + "9" * 5000 + ";", r"does not fit in 64 bits"),
    ],
)
def test_an_error_names_the_file_line_and_column(tmp_path, body, message):
    with pytest.raises(InputError, match=message) as caught:
        loaded(tmp_path, body)
    assert str(caught.value).startswith(f"{tmp_path / 'graph.nnef'}:")


def test_contradictory_assertions_are_an_error(tmp_path):
    with pytest.raises(InputError, match="no sizes meet"):
        loaded(tmp_path, "y = x;", "extension tract_assert S > 4; extension tract_assert S < 3;")
