from random import Random

import numpy as np
import pytest

from patchstep import (
    ANY,
    InputError,
    attribute,
    constant,
    either,
    many,
    number,
    op,
    optimize,
    optional,
    wire,
    wires,
)
from patchstep.graph import Wire
from patchstep.graph.ops import AddAxes, Binary, Reduce, Reshape, Slice, Softmax, Unary
from patchstep.graph.patterns import Matcher, Pattern, closest
from patchstep.graph.patterns.conditions import rounds_to
from support.text import model

x, y, z = wires("x y z")
CONSTANTS = """<float two = {2}, float root = {1.4142135}, float nearly = {2.0000002},
    float[1] two1 = {2}, float[1, 1, 1] two3 = {2}, int64[1] one = {1}, int64[1] first = {0},
    int64[2] both = {1, 0}, float[3, 3] w = {1, 2, 3, 4, 5, 6, 7, 8, 9}, float too = {2}>"""


def graph_of(body, opset=21, outputs="r"):
    declared = ", ".join(outputs)
    inputs = "float[N, 3] a, float[N, 3] b, float[3, 3] c, int64[1] i"
    return model(f"g ({inputs}) => ({declared}) {CONSTANTS} {{ {body} }}", opset)


def outcome(written, graph, shared=False):
    """What is bound at the first output, or why not. The two searches must agree."""
    pattern, node = Pattern.of(written, shared), graph.outputs["r"].node
    match = Matcher(pattern).search(graph, node, lambda found: found)
    attempt = closest(pattern, graph, node)
    assert (match is None) == bool(attempt.mismatches)
    if match is None:
        return attempt.mismatches[0].reason
    return {name: plain(value) for name, value in match.bound.items()}


def plain(value):
    if isinstance(value, list):
        return list(map(plain, value))
    return value.name if isinstance(value, Wire) else value


negated = -x
any_sign = op(("Neg", "Abs"), x)
halves = op.Split(x, outputs=2, axis=1, others=ANY)
SPLIT = "s, t = Split <axis = 1, num_outputs = 2> (b)"
KINDS = ("Add", "Sub", "Max")
CASES = [
    # Operands
    (op.Relu(x) + y, "t = Relu (a) r = Add (b, t)", {"x": "a", "y": "b"}),
    (op.Relu(x) - y, "t = Relu (a) r = Sub (b, t)", "wanted Relu, found an input of the graph"),
    (op.Max(-x, y), "t = Neg (a) r = Max (b, t)", {"x": "a", "y": "b"}),
    (op.Min(x, 2), "r = Min (two, a)", {"x": "a"}),
    (op.PRelu(-x, y), "t = Neg (a) r = PRelu (b, t)", "wanted Neg, found an input of the graph"),
    (op.Relu(-x), "t = Neg (a) u = Abs (t) r = Relu (u)", "wanted Neg, found Abs of Neg"),
    # Any number of operands
    (op.Sum(many("k")), "r = Sum (a, b, a)", {"k": ["a", "b", "a"]}),
    (
        op.Sum(many("j"), -x, many("k")),
        "t = Neg (a) r = Sum (b, a, t)",
        {"j": ["b", "a"], "x": "a", "k": []},
    ),
    (op.Sum(x, y, many()), "r = Sum (a)", "wanted a wire y, found that Sum has no such input"),
    (op.Sum(many("k"), op.Max(many("k"))), "t = Max (a, b) r = Sum (a, b, t)", {"k": ["a", "b"]}),
    (
        op.Sum(many("k"), op.Max(many("k"))),
        "t = Max (a, b) r = Sum (a, t)",
        "wanted the same k again, found other wires",
    ),
    (
        op.Sum(many("k", lambda fact: fact.rank)),
        "r = Sum (a, two)",
        "an operand of Sum fails the test of its many(…)",
    ),
    ((x * y) - x, "t = Mul (a, b) r = Sub (t, b)", {"x": "b", "y": "a"}),
    (x * x, "r = Mul (a, b)", "wanted the same x again, found another wire"),
    (negated * negated, "t = Neg (a) r = Mul (t, t)", {"x": "a"}),
    (
        negated * negated,
        "t = Neg (a) u = Neg (a) r = Mul (t, u)",
        "wanted the same Neg again, found another",
    ),
    (-x * -x, "t = Neg (a) u = Neg (a) r = Mul (t, u)", {"x": "a"}),
    (op.Sum(x, y), "r = Sum (a, b, a)", "wanted Sum with 2 inputs, found 3"),
    (-wire("x", lambda fact: fact.rank == 2), "r = Neg (a)", {"x": "a"}),
    # Constants
    (x / 2**0.5, "r = Div (a, root)", {"x": "a"}),
    (x / 1.414, "r = Div (a, root)", "wanted 1.414, found the constant 1.4142135"),
    (x**2, "r = Pow (a, nearly)", "wanted 2, found the constant 2.0000002"),
    (np.float32(2) * x, "r = Mul (a, two1)", {"x": "a"}),
    (x * 2, "r = Mul (a, two3)", "wanted 2, found the constant [[[2.0]]]"),
    (op.Gather(x, 1), "r = Gather (a, one)", "wanted 1, found the constant [1]"),
    (op.Gather(x, [1]), "r = Gather (a, one)", {"x": "a"}),
    (x * number("k"), "r = Mul (two, a)", {"x": "a", "k": 2}),
    (
        x * constant("k") + constant("k"),
        "t = Mul (a, two) r = Add (t, too)",
        {"x": "a", "k": "two"},
    ),
    (x @ constant("k"), "r = MatMul (a, c)", "wanted a constant k, found an input of the graph"),
    (
        x / number("k", lambda k: k < 0),
        "r = Div (a, two)",
        "wanted a number k that passes its test, found the constant 2.0",
    ),
    # Attributes
    (op.Elu(x, alpha=1), "r = Elu (a)", {"x": "a"}),
    (op.Elu(x), "r = Elu <alpha = 1.0> (a)", {"x": "a"}),
    (op.Elu(x, alpha=0.1), "r = Elu <alpha = 0.1> (a)", {"x": "a"}),
    (op.Elu(x), "r = Elu <alpha = 2.0> (a)", "Elu has alpha 2, which the pattern does not name"),
    (op.Elu(x, alfa=2), "r = Elu <alpha = 2.0> (a)", "wanted Elu with alfa 2, found no alfa"),
    (op.Elu(x, alpha=attribute("k")), "r = Elu (a)", {"x": "a", "k": 1}),
    (op.Elu(x, others=attribute("k")), "r = Elu <alpha = 2.0> (a)", {"x": "a", "k": {"alpha": 2}}),
    (
        op.Elu(op.Elu(x, alpha=attribute("k")), alpha=attribute("k")),
        "t = Elu <alpha = 2.0> (a) r = Elu (t)",
        "wanted the same k again, found 2",
    ),
    (op.ReduceSum(x, axes=[-1]), "r = ReduceSum (a, one)", {"x": "a"}),
    (op.ReduceSum(x, axes=[-2, -1]), "r = ReduceSum (a, both)", {"x": "a"}),
    (
        op.ReduceSum(x, axes=[-1]),
        "r = ReduceSum (a, first)",
        "wanted ReduceSum with axes [-1], found [0]",
    ),
    (op.ReduceSum(x), "r = ReduceSum (a, one)", "wanted ReduceSum with 1 input, found 2"),
    (
        op.ReduceSum(x, axes=attribute("k")),
        "r = ReduceSum (a, i)",
        "wanted ReduceSum with axes constant, found computed at run time",
    ),
    (
        op.Unsqueeze(x, axes=[-1]),
        "r = Unsqueeze (a, one)",
        "wanted Unsqueeze with axes [-1], found [1]",
    ),
    (op.Unsqueeze(x, axes=[-2]), "r = Unsqueeze (a, one)", {"x": "a"}),
    # Choices
    (op.Relu(optional(constant("k") + x)), "r = Relu (a)", {"k": None, "x": "a"}),
    (op.Relu(optional(op(("Neg", "Abs"), x))), "r = Relu (a)", {"x": "a"}),
    (any_sign - any_sign, "t = Abs (a) r = Sub (t, t)", {"x": "a"}),
    (
        any_sign - any_sign,
        "t = Abs (a) u = Neg (a) r = Sub (t, u)",
        "wanted the same operand again, found another wire",
    ),
    (op.Relu(optional(x + y)), "r = Relu (a)", {"x": "a", "y": None}),
    (op.Relu(optional(x + y)), "t = Add (a, b) r = Relu (t)", {"x": "a", "y": "b"}),
    (either(-x, abs(y)).named("z"), "r = Abs (a)", {"z": "r", "x": None, "y": "a"}),
    (op.Gemm(x, y, optional(z)), "r = Gemm (a, c)", {"x": "a", "y": "c", "z": None}),
    (op.Clip(x, None, y), 'r = Clip (a, "", two)', {"x": "a", "y": "two"}),
    (op.Clip(x, y), 'r = Clip (a, "", two)', "wanted Clip with 2 inputs, found 2"),
    # Several outputs
    (op.Sub(*halves), f"{SPLIT} r = Sub (s, t)", {"x": "b"}),
    (op.Sub(*halves), f"{SPLIT} r = Sub (t, s)", "wanted output 0 of Split, found output 1"),
    (op.Relu(x, domain="acme"), "r = Relu (a)", "wanted acme.Relu, found Relu"),
]


@pytest.mark.parametrize(("written", "body", "expected"), CASES)
def test_what_matches_and_why_not(written, body, expected):
    assert outcome(written, graph_of(body)) == expected


def test_an_axis_may_be_an_attribute_in_an_older_opset():
    graph = graph_of("r = ReduceSum <axes = [1]> (a)", opset=11)
    assert outcome(op.ReduceSum(x, axes=[-1]), graph) == {"x": "a"}


def test_operands_commute_though_no_shape_is_known():
    graph = graph_of("u = Reshape (a, i) v = Squeeze (u) t = Relu (v) r = Add (v, t)")
    assert outcome(op.Relu(x) + x, graph) == {"x": "v"}


def test_a_pattern_may_have_more_choices_than_python_nests_loops():
    written, body = -x, "t0 = Neg (a)"
    for k in range(30):
        written = written + optional(-wire(f"w{k}"))
        body += f" t{k + 1} = Add (b, t{k})"
    assert outcome(abs(written), graph_of(f"{body} r = Abs (t30)"))["x"] == "a"


def test_a_name_is_any_text():
    name = 'it\'s "{odd}"\n'
    assert outcome(-wire(name), graph_of("r = Neg (a)")) == {name: "a"}


def test_the_two_searches_agree_on_random_patterns():
    random, matches = Random(0), 0

    def part(depth):
        if not depth:
            return random.choice([x, y, wire(), wire(), negated, any_sign, number("k"), many("m")])
        operands = [part(random.randrange(depth)) for _ in range(random.randint(1, 2))]
        made = op(random.choice(["Neg", "Abs"] if len(operands) == 1 else KINDS), *operands)
        return random.choice([made, either(made, z), either(made, -z), made.named("inner")])

    for _ in range(20):
        names, body = ["a", "two"], ""
        for name in "stur":
            kind = random.choice([*KINDS, "Neg", "Abs"])
            operands = random.choices(names[-3:], k=1 + (kind in KINDS))
            body += f" {name} = {kind} ({', '.join(operands)})"
            names.append(name)
        graph = graph_of(body)
        for _ in range(15):
            written = op((*KINDS, "Neg"), part(2), either(part(1), None))
            matches += isinstance(outcome(written, graph, random.random() < 0.7), dict)
    assert matches > 10


def test_other_readers_of_an_inner_wire_need_leave():
    graph = graph_of("t = Neg (a) r = Relu (t) s = Abs (t)", outputs="rs")
    assert outcome(op.Relu(-x), graph) == "the Neg inside the match is also read by Abs"
    assert outcome(op.Relu(-x), graph, shared=True) == {"x": "a"}
    graph = graph_of("t = Neg (a) r = Relu (t)", outputs="rt")
    assert outcome(op.Relu(-x), graph) == "the Neg inside the match is also an output"


def test_roots_are_distinct_and_do_not_feed_each_other():
    roots = [x @ y, x @ z]
    graph = graph_of("r = MatMul (a, c) s = MatMul (a, w)", outputs="rs")
    assert outcome(roots, graph) == {"x": "a", "y": "c", "z": "w"}
    assert "found no MatMul for root 2" in outcome(roots, graph_of("r = MatMul (a, c)"))
    graph = graph_of("r = MatMul (c, w) t = Neg (r) s = MatMul (c, t)", outputs="rs")
    assert "computed from its own MatMul" in outcome(roots, graph)


@pytest.mark.parametrize(
    ("written", "body", "expected"),
    [
        (op(Unary("relu"), x * 2), "t = Mul (two, a) r = Relu (t)", {"x": "a"}),
        (op(Binary, x, y, kind=attribute("k")), "r = Sub (a, b)", {"x": "a", "y": "b", "k": "sub"}),
        (op(Reduce, x, over=[-1]), "r = ReduceSum (a, one)", {"x": "a"}),
        (
            op(Softmax, x),
            "r = LogSoftmax (a)",
            "LogSoftmax has log True, which the pattern does not name",
        ),
        (op.Relu(x), "r = Relu (a)", "wanted Relu, found the core op Relu"),
        (op((Reshape, AddAxes), x), "r = Unsqueeze (a, one)", {"x": "a"}),
        (op(Binary("max"), x, 2), "r = Max (two, a)", {"x": "a"}),
        (x + 2, "r = Add (two, a)", {"x": "a"}),
    ],
)
def test_core_ops(written, body, expected):
    graph = optimize(graph_of(body), check=False, passes=["expand"]).graph
    assert outcome(written, graph) == expected


@pytest.mark.parametrize(
    ("wanted", "found", "dtype", "same"),
    [
        (0.1, np.float16(0.1), "float16", True),
        (0.1, np.float16(0.1), "float32", False),
        (1e-12, 0, "float16", False),
        (1e6, np.inf, "float16", False),
        (0, -0.0, "float32", False),
        (0.5, 0, "int64", False),
        (np.nan, np.nan, "float32", True),
    ],
)
def test_rounding(wanted, found, dtype, same):
    assert rounds_to(wanted, float(found), np.dtype(dtype)) == same


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda: Pattern.of(x), "must be an op"),
        (lambda: Pattern.of(optional(-x)), "must be an op"),
        (lambda: Pattern.of([-x, -y]), "must share a wire"),
        (lambda: Pattern.of(x * number("x")), "both a wire and a value"),
        (lambda: op(Slice, x, axes=0), "did you mean 'axis'"),
        (lambda: op.Clip(x, min=y), "wires go by position"),
        (lambda: op(3, x), "begins with an op"),
        (lambda: op((), x), "begins with an op"),
        (lambda: many() + 1, "only among the operands"),
        (lambda: Pattern.of(op.Sum(x, many("x"))), "both a wire and many"),
        (lambda: x + "y", "not 'y'"),
    ],
)
def test_a_pattern_that_cannot_match_is_refused(write, message):
    with pytest.raises(InputError, match=message):
        write()
