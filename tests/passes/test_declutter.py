import numpy as np
import pytest

from patchstep.graph import evaluate
from patchstep.passes.declutter.arithmetic import add_zero, fuse_casts
from patchstep.passes.declutter.scales import fold_input_scale, fold_scale_and_shift
from support.rewriting import refusal, rewritten, rules_of
from support.text import listing, model


def cleaned(text, judged=True):
    return rewritten(text, "fold-constants", "declutter", judged=judged)


def labels(timeline):
    return [node.op.label for node in timeline.graph.nodes if node.is_operation]


def on_x(body, shape="N, 4"):
    constants = """float zero = {0}, float minus_zero = {-0.0}, float one = {1}, float two = {2},
        float[3, 1, 1] ones = {1, 1, 1}, bool yes = {1}, bool[1] no = {0},
        int64[1] at0 = {0}, int64[1] at1 = {1}, int64[1] at2 = {2}, int64[1] at4 = {4}"""
    return f"g (float[{shape}] x) => (float[] y) <{constants}> {{ {body} }}"


@pytest.mark.parametrize(
    ("body", "rule"),
    [
        ("y = Identity(x)", "drop-identity"),
        ("y = Cast<to = 1>(x)", "drop-identity"),
        ("y = Transpose<perm = [0, 1]>(x)", "drop-identity"),
        ("y = Slice(x, at0, at4, at1)", "drop-identity"),
        ("y = Expand(x, at4)", "drop-identity"),
        ("y = Concat<axis = 0>(x)", "drop-identity"),
        ("s = SequenceConstruct(x, x)  i = Squeeze(at1)  y = SequenceAt(s, i)", "item-of-pack"),
        ("y = Mul(one, x)", "neutral-element"),
        ("y = Div(x, one)", "neutral-element"),
        ("y = Pow(x, one)", "neutral-element"),
        ("y = Sub(x, zero)", "neutral-element"),
        ("y = Add(x, minus_zero)", "neutral-element"),
        ("y = Add(x, zero)", "add-zero"),
        ("a = Neg(x)  y = Neg(a)", "cancel-pair"),
        ("a = Cast<to = 11>(x)  y = Cast<to = 1>(a)", "fuse-casts"),
        ("a = Transpose(x)  y = Transpose(a)", "fuse-transposes"),
        ("a = Unsqueeze(x, at1)  y = Squeeze(a, at1)", "fuse-reshapes"),
        ("a = Exp(x)  y = Where(yes, x, a)", "constant-mask"),
        ("a = Exp(x)  y = Where(no, a, x)", "constant-mask"),
        ("m = Less(x, one)  y = Where(m, x, x)", "same-branches"),
        ("a = Slice(x, at0, at0, at1)  y = Concat<axis = 1>(a, x)", "drop-empty-parts"),
        (
            "a = Slice(x, at0, at1, at1)  b = Slice(x, at1, at4, at1)  y = Concat<axis = 1>(a, b)",
            "rejoin-slices",
        ),
    ],
)
def test_nothing_is_left_of(body, rule):
    timeline = cleaned(on_x(body))
    assert listing(timeline.graph) == []
    assert rule in rules_of(timeline)


@pytest.mark.parametrize(
    "body",
    [
        "y = Mul(x, zero)",
        "y = Sub(x, x)",
        "y = Sub(zero, x)",
        "y = Div(one, x)",
        "a = Reciprocal(x)  y = Reciprocal(a)",
        "a = Cast<to = 10>(x)  y = Cast<to = 1>(a)",
        "y = Slice(x, at0, at4, at0)",
        "a = Slice(x, at0, at1, at1)  b = Slice(x, at1, at4, at1)  y = Concat<axis = 1>(b, a)",
    ],
)
def test_what_only_looks_idle_stays(body):
    assert set(rules_of(cleaned(on_x(body)))) <= {"drop-unused"}


def test_a_neutral_operand_still_gives_the_shape():
    assert listing(cleaned(on_x("y = Mul(x, ones)")).graph) == ["y = Broadcast [3, N, 4] (x)"]


def test_dull_patches_share_a_step():
    timeline = cleaned("""g (float[N] x) => (float[N] y) {
        a = Identity(x)  b = Cast<to = 1>(a)  c = Identity(b)  y = Relu(c)
    }""")
    assert rules_of(timeline) == ["drop-identity"]
    assert timeline.steps[-1].explanation.startswith("3 nodes")


def test_unused_nodes_go_but_inputs_stay():
    timeline = cleaned("""g (float[N] x, float[N] z) => (float[N] y) <float c = {1}> {
        a = NonZero(z)  b = RandomNormalLike(z)  y = Relu(x)
    }""")
    assert [node.op.label for node in timeline.graph.nodes] == ["Input", "Input", "Relu"]


@pytest.mark.parametrize(
    ("before", "after", "goes"),
    [
        ("Identity(x)", "Div(one, sum)", False),
        ("Identity(x)", "Reciprocal(sum)", False),
        ("Relu(x)", "Reciprocal(sum)", False),
        ("Abs(x)", "Reciprocal(sum)", True),
        ("Identity(x)", "Div(sum, two)", True),
    ],
)
def test_adding_zero_goes_only_where_the_sign_of_zero_cannot_show(before, after, goes):
    text = on_x(f"a = {before}  sum = Add(a, zero)  y = {after}", "1")
    timeline = cleaned(text)
    assert ("Add" not in labels(timeline)) == goes
    inputs = {"x": np.float32([-0.0])}
    assert evaluate(timeline.graph, inputs)["y"] == evaluate(model(text), inputs)["y"]


def test_the_sign_of_zero_is_followed_downstream():
    text = on_x("sum = Add(x, zero)  a = Tanh(sum)  b = Transpose(a)  [pole] y = Div(one, b)")
    assert "pole (Div) may tell them apart" in refusal(text, add_zero, "sum")


TYPES = {"bool": 9, "int8": 3, "uint8": 2, "int32": 6, "int64": 7, "float16": 10, "float": 1}
TYPES |= {"double": 11, "bfloat16": 16}


def casts(source, middle, target):
    return f"""g ({source}[N] x) => ({target}[N] y) {{
        a = Cast<to = {TYPES[middle]}>(x)  y = Cast<to = {TYPES[target]}>(a)
    }}"""


@pytest.mark.parametrize(
    "route",
    ["float16 float double", "int8 int64 uint8", "bool int8 int32", "int32 double float"],
)
def test_casts_that_fuse(route):
    assert labels(cleaned(casts(*route.split()), judged=False)) == ["Cast"]


@pytest.mark.parametrize(
    "route",
    [
        "int64 double int64",
        "int32 float int32",
        "int8 uint8 int32",
        "uint8 int8 int32",
        "float int64 float",
        "float16 bfloat16 float",
        "bfloat16 float16 float",
        "int8 bool int8",
        "int32 double int8",
    ],
)
def test_casts_that_lose_something_stay(route):
    assert refusal(casts(*route.split()), fuse_casts, "y")


@pytest.mark.parametrize(
    ("body", "result"),
    [
        ("a = Relu(x)  y = Relu(a)", ["a = Relu (x)"]),
        ("a = Unsqueeze(x, at0)  y = Unsqueeze(a, at2)", ["y = AddAxes at [0,2] (x)"]),
        ("a = Unsqueeze(x, at0)  y = Flatten<axis = 3>(a)", ["y = Reshape [4*N, 1] (x)"]),
        ("a = Expand(two, at4)  y = Mul(x, a)", ["y = Mul (x, [2,2,2,2])"]),
        ("s = Shape(x)  a = Expand(two, s)  y = Mul(x, a)", ["y = Mul (x, 2)"]),
        (
            "s = Shape(x)  a = Expand(two, s)  y = Mul(a, two)",
            ["a = Broadcast [N, 4] (2)", "y = Mul (a, 2)"],
        ),
        ("a = Exp(x)  y = Slice(a, at1, at1, at1)", ["y = Broadcast [N, 0] ([[]])"]),
    ],
)
def test_chains_get_shorter(body, result):
    assert listing(cleaned(on_x(body)).graph) == result


def test_a_transpose_between_reshapes_is_one_transpose():
    timeline = cleaned("""g (float[M, 2, N, 3] x) => (float[] y)
        <int64[1] rest = {-1}, int64[1] three = {3}> {
        n = Shape<start = 2, end = 3>(x)  merged = Concat<axis = 0>(rest, n, three)
        a = Reshape(x, merged)  b = Transpose<perm = [0, 2, 1]>(a)
        front = Shape<end = 2>(x)  split = Concat<axis = 0>(front, three, n)
        y = Reshape<allowzero = 1>(b, split)
    }""")
    assert listing(timeline.graph) == ["y = Transpose [0,1,3,2] (x)"]


@pytest.mark.parametrize(("bound", "label"), [(3, "Exp"), (9, "Neg")])
def test_an_if_on_a_known_size_becomes_its_branch(bound, label):
    timeline = cleaned(f"""g (float[N, 4] x) => (float[N, 4] y) <int64[1] bound = {{{bound}}}> {{
        width = Shape<start = 1>(x)  wide = Greater(width, bound)
        y = If(wide) <
            then_branch = a () => (float[N, 4] p) {{ p = Exp(x) }},
            else_branch = b () => (float[N, 4] q) {{ q = Neg(x) }}
        >
    }}""")
    assert labels(timeline) == [label]


@pytest.mark.parametrize(
    "product",
    [
        "Conv(x, w)",
        "Conv<pads = [1, 1]>(x, w, b)",
        "Conv<group = 2>(x, g)",
        "ConvTranspose(x, w, b)",
    ],
)
def test_a_batch_norm_folds_into_its_conv_in_one_step(product):
    timeline = cleaned(f"""g (float[N, 2, 5] x) => (float[] y)
        <float[2, 2, 2] w = {{1, -2, 3, 4, 0.5, 6, -7, 8}}, float[2, 1, 2] g = {{1, 2, 3, -4}},
         float[2] b = {{1, -1}}, float[2] scale = {{2, -3}}, float[2] variance = {{4, 0.25}}> {{
        a = {product}  y = BatchNormalization(a, scale, b, scale, variance)
    }}""")
    assert len(labels(timeline)) == 1
    assert rules_of(timeline).count("fold-scale-and-shift") == 1


def projection(body, factors="2, -3", dtype="float"):
    return f"""g ({dtype}[N, 2] x) => ({dtype}[] y)
        <{dtype}[2, 2] w = {{1, 2, 3, 4}}, {dtype}[2] c = {{{factors}}}, {dtype} two = {{2}}> {{
        {body}
    }}"""


def test_a_scale_passes_a_bias_into_a_matmul():
    timeline = cleaned(projection("a = MatMul(x, w)  b = Add(a, two)  y = Mul(b, c)"))
    assert [line.split(" = ")[1] for line in listing(timeline.graph)] == [
        "EinSum mk,kn->mn (x, [[2,-6],[6,-12]])",
        "Add (MatMul_0, [4,-6])",
    ]


def test_a_scale_on_the_input_folds_unless_it_ends_an_activation():
    assert labels(cleaned(projection("a = Div(x, two)  y = MatMul(a, w)"))) == ["EinSum"]
    gated = projection("e = Erf(x)  g = Mul(x, e)  a = Mul(g, two)  y = MatMul(a, w)")
    assert "that runtimes fuse" in refusal(gated, fold_input_scale, "y")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (projection("a = MatMul(x, w)  y = Add(a, c)"), "does not scale"),
        (projection("a = MatMul(x, w)  y = Div(c, a)"), "does not scale"),
        (projection("a = MatMul(x, w)  y = Mul(a, c)", "0, 1"), "does not scale"),
        (projection("a = MatMul(x, w)  b = Mul(a, c)  y = Add(a, b)"), "does not scale"),
        (projection("a = MatMul(x, w)  y = Mul(a, c)", "3e38, 1"), "not be finite"),
        (projection("a = MatMul(x, w)  y = Div(a, c)", "3e38, 1"), "underflow"),
        (projection("a = MatMul(x, w)  b = Mul(a, c)  y = Floor(b)"), "(Floor) jump"),
        (projection("a = MatMul(x, w)  b = Mul(a, c)  y = Div(two, b)"), "(Div) jump"),
        (projection("a = MatMul(x, w)  y = Mul(a, c)", "2, 3", "float16"), "too coarsely"),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_scales_that_stay(text, reason):
    assert reason in refusal(text, fold_scale_and_shift, "a")
