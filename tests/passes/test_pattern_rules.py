import numpy as np
import onnx
import onnxruntime
import pytest

from patchstep import (
    Declined,
    InputError,
    assert_preserves,
    assert_rules_hold,
    attribute,
    constant,
    many,
    op,
    optimize,
    optional,
    rule,
    wires,
)
from patchstep.graph.formats.onnx import onnx_op
from patchstep.graph.ops import Unary
from patchstep.tui.plan import Plan
from support import nnef
from support.cli import patchstep
from support.debugger import debugging, piloted
from support.guide import MISTAKES, fusions, source_of
from support.instances import draw_fewer
from support.text import listing, model, proto

x, y = wires("x y")
LAYER = """layer (float[N, 3] x) => (float[N, 3] y)
    <float two = {2}, float eps = {1e-12}, float root = {1.4142135}, float one = {1},
     float half = {0.5}, float[3] g = {1, 2, 3}, float[3] b = {0.5, 0, -1}, int64[1] last = {1},
     float[3, 3] wq = {1, 0, 2, 0, 1, 1, -1, 1, 0}, float[3, 3] wk = {0, 1, 0, 2, 1, 0, 1, 1, -1},
     float[3, 3] wv = {1, 1, 0, 0, -2, 1, 1, 0, 1}> {
    m = MEAN(x)  c = Sub (x, m)  p = Pow (c, two)  v = MEAN(p)  e = Add (eps, v)  r = Sqrt (e)
    n = Div (c, r)  s = Mul (g, n)  [norm] l = Add (b, s)
    d = Div (l, root)  f = Erf (d)  a = Add (f, one)  t = Mul (l, a)  h = Mul (t, half)
    q = MatMul (h, wq)  k = MatMul (h, wk)  u = MatMul (h, wv)  z = Sub (q, k)  y = Mul (z, u)
}"""


def layer(folder, opset=21):
    text = LAYER
    for operand in "xp":
        as_input, as_attribute = f"({operand}, last)", f"<axes = [-1]> ({operand})"
        text = text.replace(
            f"MEAN({operand})", "ReduceMean " + (as_input if opset > 17 else as_attribute)
        )
    onnx.save(proto(text, opset), folder / "layer.onnx")
    return folder / "layer.onnx"


def rewritten(body, each, opset=21, outputs="float[N, 4] r"):
    constants = "<float[4] v = {1, 2, 3, 4}, float two = {2}>"
    graph = model(
        f"g (float[N, 4] a, float[N, 4] b) => ({outputs}) {constants} {{ {body} }}", opset
    )
    return optimize(graph, passes=[each])


def ops(timeline):
    assert timeline.verdict == "preserved"
    return [node.op.label for node in timeline.graph.nodes if node.is_operation]


@pytest.mark.parametrize("opset", [11, 21])
def test_the_guides_fusions_are_proved_written_and_run(tmp_path, opset):
    source, out = layer(tmp_path, opset), tmp_path / "out.onnx"
    result = patchstep("run", source, "--pass-file", fusions(tmp_path), "--json", "-o", out)
    own = [step for step in result.json["steps"] if step["pass"] == "fusions"]
    assert (result.status, [step["rule"] for step in own]) == (0, list(MISTAKES))
    assert all(step["proof"] for step in own)
    assert result.json["near_misses"] == []
    onnx.checker.check_model(out, full_check=True)
    inputs = {"x": np.float32([[1, -2, 4], [0, 3, 1]])}
    before, after = (onnxruntime.InferenceSession(each).run(None, inputs) for each in (source, out))
    np.testing.assert_allclose(after, before, rtol=1e-4, atol=1e-5)


def test_the_guides_layer_norm_is_short():
    assert len(source_of("layer_norm.py").splitlines()) <= 12


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_in_a_fusion_breaks_its_step(tmp_path, name):
    result = patchstep(
        "run", layer(tmp_path), "--pass-file", fusions(tmp_path, *MISTAKES[name]), "--json"
    )
    broken = [step["rule"] for step in result.json["steps"] if step["verdict"] == "broken"]
    assert (result.status, broken) == (1, [name])


def test_a_guard_that_declines_gets_the_other_order():
    @rule(on=x * y)
    def constant_last(new, x, y):
        return new.Div(x, 1 / y) if y.value.size == 1 else Declined("no number")

    assert listing(rewritten("r = Mul (two, a)", constant_last).graph) == ["r = Div (a, 0.5)"]


def test_an_optional_root_is_taken_where_it_is_there():
    @rule(on=optional(op.Neg(op.Neg(x)) + y))
    def drop_negations(new, x, y):
        return x if y is None else new.Sum(x, y)

    assert ops(rewritten("t = Neg (a) u = Neg (t) r = Add (b, u)", drop_negations)) == ["Sum"]
    assert ops(rewritten("t = Neg (a) u = Neg (t) r = Sub (b, u)", drop_negations)) == ["Sub"]


def test_a_pattern_of_core_ops_runs_after_expand_and_makes_core_ops():
    @rule(on=op(Unary("abs"), x * 2))
    def scale_last(new, x):
        return 2 * new(Unary("abs"), x)

    timeline = rewritten("t = Mul (a, two) r = Abs (t)", scale_last)
    assert ops(timeline) == ["Abs", "Mul"]
    assert type(timeline.graph.outputs["r"].node.op).__name__ == "Binary"


@pytest.mark.parametrize("opset", [11, 13, 18])
def test_a_function_rule_makes_several_outputs_in_the_models_opset(opset):
    @rule(on="Relu")
    def in_halves(graph, node, new):
        halves = new.Split(node.inputs[0], axis=1, outputs=2)
        return new.Concat(*(new.Max(half, 0) for half in halves), axis=1)

    timeline = rewritten("r = Relu (a)", in_halves, opset)
    assert ops(timeline) == ["Split", "Max", "Max", "Concat"]
    assert timeline.graph.outputs["r"].node.op.opset == opset


def test_an_op_of_another_domain_is_made_and_matched():
    @rule(on=x * op.Sigmoid(x * 2))
    def fuse(new, x):
        return new.QuickGelu(x, alpha=2.0, domain="com.microsoft")

    @rule(on=op.QuickGelu(x, alpha=2, domain="com.microsoft"))
    def split(new, x):
        return x / (1 + new.Exp(-2 * x))

    fused = rewritten("t = Mul (a, two) s = Sigmoid (t) r = Mul (a, s)", fuse)
    assert ops(fused) == ["QuickGelu"]
    assert "Exp" in ops(optimize(fused.graph, passes=[split]))


def test_a_derived_weight_is_one_constant_and_is_proved():
    @rule(on=x * constant("p") * constant("q"))
    def join_scales(x, p, q):
        return x * (p * q)

    timeline = rewritten("t = Mul (a, v) r = Mul (t, two)", join_scales)
    assert (ops(timeline), timeline.steps[0].judgement.proof) == (["Mul"], "reals")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda new, x: new.Reul(x), "did you mean 'Relu'"),
        (lambda new, x: new.LayerNormalization(x, x, eps=1), "did you mean 'epsilon'"),
        (lambda new, x: new.Abs(x, x), "at most 1"),
        (lambda new, x: (x, x), "replaces 1 wire"),
        (lambda new, x: "x", "not str"),
        (lambda new, x: x if x else None, "whether it `is None`"),
        (lambda new, x: x == 2, "compare its .value"),
        (lambda new, x: new.Cast(x, to=np.int64) * 0.5, "0.5 does not fit the i64"),
    ],
)
def test_a_wrong_replacement_fails_the_rule_in_plain_words(make, message):
    (step,) = rewritten("r = Neg (a)", rule(on=-x)(make)).steps
    assert message in step.explanation and step.failure


def test_names_are_checked_where_they_are_written():
    with pytest.raises(InputError, match="did you mean 'scale'"):
        rule(on=x * constant("scale"))(lambda scael: None)
    with pytest.raises(InputError, match="did you mean 'epsilon'"):
        onnx_op("LayerNormalization", eps=1e-5)
    with pytest.raises(InputError, match="did you mean 'axis'"):
        rule(on=op.Softmax(x, axsi=1))(lambda x: x)
    rule(on=op.Clip(op.Add(x, y, broadcast=1), min=0))(lambda x: x)  # in old opsets
    with pytest.raises(InputError, match="opset 13 has no Gelu"):
        onnx_op("Gelu", opset=13)
    made = onnx_op("FastGelu", domain="com.microsoft")
    assert (made.domain, made.opset, dict(made.attributes)) == ("com.microsoft", 1, {})


@pytest.mark.parametrize("passes", [[], ["--passes", "fusions,default"]])
def test_a_typo_is_told_and_drawn(tmp_path, passes):
    arguments = layer(tmp_path), "--pass-file", fusions(tmp_path, "op.ReduceMean", "op.ReduceMeen")
    text = patchstep("run", *arguments, *passes).out
    assert text.startswith("fuse-layer-norm did not apply anywhere")
    assert "once: wanted ReduceMeen, found ReduceMean" in text
    assert (text.count("✗ ReduceMean"), text.count("✓")) == (2, 7)
    data = patchstep("run", *arguments, *passes, "--json").json
    (miss,) = data["near_misses"]
    assert (data["idle_rules"], miss["nodes"]) == (["fuse-layer-norm"], ["norm"])


@pytest.mark.parametrize(
    ("each", "told"),
    [
        (rule(on=op.Tanh(x / 2**0.5))(lambda x: x), "once: wanted Tanh, found Erf"),
        (rule(on=op.Erf(x))(lambda x: Declined("not today")), "once: not today"),
        (rule(on="Mul")(lambda graph, node: Declined("not today")), "4 times: not today"),
        (
            rule(on="Sqr")(lambda graph, node: None),
            "no node is the file op Sqr; did you mean Sqrt?",
        ),
    ],
)
def test_assert_preserves_says_why_a_rule_did_not_apply(tmp_path, each, told):
    with pytest.raises(AssertionError, match="did not apply") as failure:
        assert_preserves(layer(tmp_path), each)
    assert told in str(failure.value)


@pytest.mark.parametrize("on", [op.Erf(x), "Erf"])
def test_near_misses_do_not_call_a_rule_again(tmp_path, on):
    calls = []

    def counting(graph, node):
        calls.append(node.name)
        return Declined(f"call {len(calls)}")

    with pytest.raises(AssertionError, match="once: call 1"):
        assert_preserves(layer(tmp_path), rule(on=on)(counting))
    assert len(calls) == 1


def test_a_misspelt_op_comes_before_commoner_mismatches(tmp_path):
    with pytest.raises(AssertionError) as failure:
        assert_preserves(layer(tmp_path), rule(on=op.erf(x) + y)(lambda x: x))
    assert "near misses\n  once: wanted erf, found Erf" in str(failure.value)


def test_one_wire_is_one_object():
    @rule(on=x - y)
    def same(new, x, y, node):
        return x * 0 if x is y is new(node.inputs[0]) else Declined("they differ")

    assert ops(rewritten("t = Sub (a, a) r = Sub (t, b)", same)) == ["Mul", "Sub"]


def test_new_names_a_node():
    each = rule(on=-x)(lambda new, x: new.Mul(new.Identity(x, name="copy"), -1, name="flip"))
    graph = rewritten("t = Neg (a) r = Neg (t)", each).graph
    names = [node.name for node in graph.nodes if node.is_operation]
    assert (names[:2], len(set(names))) == (["copy", "flip"], 4)


def test_any_number_of_operands(monkeypatch):
    draw_fewer(monkeypatch)
    inner = op.Concat(many("middle"), axis=attribute("axis"))

    @rule(on=op.Concat(many("before"), inner, many("after"), axis=attribute("axis")))
    def flatten(new, before, middle, after, axis):
        return new.Concat(*before, *middle, *after, axis=axis)

    body = "t = Concat <axis = 1> (a, b, b) r = Concat <axis = 1> (b, t, a)"
    timeline = rewritten(body, flatten, outputs="float[N, 20] r")
    assert ops(timeline) == ["Concat"]
    assert "".join(wire.name for wire in timeline.graph.outputs["r"].node.inputs) == "babba"
    assert_rules_hold(flatten)


@pytest.mark.parametrize(
    ("function", "sentence"),
    [
        (lambda x, p, q: x * (p * q), "2 nodes become Mul."),
        (lambda x: x, "2 nodes are removed."),
    ],
)
def test_a_rule_without_a_docstring_gets_a_sentence_from_its_patch(function, sentence):
    each = rule(on=x * constant("p") * constant("q"))(function)
    timeline = rewritten("t = Mul (a, v)  u = Mul (t, two)  r = Sin (u)", each)
    assert [step.explanation for step in timeline.steps] == [sentence]


LOOP = """n = Constant <value_int = 3> ()
    r = Loop (n, "", a) <body = inner (int64 i, bool go, float[] s) => (bool go, float[] next) {
        t = Mul (two, s)  u = Sigmoid (t)  next = Mul (u, s) }>"""


def test_a_pattern_applies_in_a_loop_and_reads_a_constant_outside():
    each = rule(on=x * op.Sigmoid(x * 2))(lambda new, x: x / (1 + new.Exp(-2 * x)))
    timeline = rewritten(LOOP, each)
    assert (timeline.verdict, [bool(step.place) for step in timeline.steps]) == (
        "preserved",
        [True],
    )


@pytest.mark.parametrize(
    ("factor", "told"), [(2, "once: not today"), (3, "once: wanted 3, found the constant 2.0")]
)
def test_near_misses_in_a_loop(factor, told):
    each = rule(on=x * op.Sigmoid(x * factor))(lambda x: Declined("not today"))
    with pytest.raises(AssertionError, match=told):
        assert_preserves(rewritten(LOOP, rule(on="Abs")(lambda *_: None)).graph, each)


@pytest.mark.parametrize(
    ("on", "make"),
    [
        (op.relu(x * 2), lambda new, x: new.Relu(x) * 2),
        (op(Unary("relu"), x * 2), lambda new, x: new(Unary("relu"), x) * 2),
        (x * 2, lambda x: x + x),
    ],
)
def test_a_pattern_applies_to_nnef(tmp_path, on, make):
    text = nnef.document("t = mul(2.0, x); y = relu(t);", {"x": nnef.normal(2, 3)}, head="")
    timeline = assert_preserves(nnef.write(tmp_path, text), rule(on=on, name="mine")(make))
    assert [step.origin.rule for step in timeline.steps].count("mine") == 1


@piloted
async def test_the_debugger_tells_and_draws_near_misses(tmp_path):
    mine = fusions(tmp_path, "centered**2", "centered**3")
    async with debugging(Plan(str(layer(tmp_path)), pass_files=(mine,))) as user:
        assert "wanted 3, found the constant 2.0" in " ".join(user.screen.split())
        (miss,) = user.session.run.near_misses
        assert [node.name for node in miss.example if node.mismatch] == ["two"]


def test_choices_that_nest_too_deeply_are_refused():
    chain = x
    for _ in range(8):
        chain = optional(op.Relu(chain))
    with pytest.raises(InputError, match="at most 8"):
        optional(op.Relu(chain))
