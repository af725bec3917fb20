import numpy as np
import pytest
from onnx import numpy_helper

from patchstep.passes.external import step_through
from support.replays import blamed, named

MODEL = """
g (float[N, 4] x) => (float[N, 4] y) {
    a = Neg(x)
    b = Neg(a)
    c = Abs(b)
    d = Relu(c)
    e = Sin(d)
    f = Abs(e)
    y = Tanh(f)
}"""


def test_a_function_works_on_a_copy():
    def sine_to_cosine(model):
        model.graph.node[4].op_type = "Cos"
        return model

    model = named(MODEL)
    timeline = step_through(model, sine_to_cosine)
    assert blamed(timeline) == [{"e"}]
    assert timeline.first_broken.origin.pass_name == "sine_to_cosine"
    assert model == named(MODEL)


def test_fail_fast_leaves_the_second_fault():
    def two_faults(model):
        model.graph.node[4].op_type = "Cos"
        model.graph.node[6].op_type = "Exp"
        return model

    assert len(blamed(step_through(named(MODEL), two_faults))) == 2
    assert blamed(step_through(named(MODEL), two_faults, fail_fast=True)) == [{"e"}]


def test_large_weights_reach_the_steps():
    model = named("g (float[N, 600] x) => (float[N, 600] y) { y = Mul(x, w) }")
    weights = np.arange(600, dtype=np.float32)
    model.graph.initializer.append(numpy_helper.from_array(weights, "w"))

    def nudge(model):
        model.graph.initializer[0].raw_data = np.where(weights == 7, 8, weights).tobytes()
        return model

    explanation = step_through(model, nudge).first_broken.explanation
    assert "in 1 of 600 elements, first at [7] from 7.0 to 8.0" in explanation


@pytest.mark.parametrize(
    ("function", "failure"),
    [
        (lambda model: 1 / 0, "ZeroDivisionError"),
        (lambda model: "done", "must return a ModelProto"),
    ],
)
def test_a_function_that_fails(function, failure):
    timeline = step_through(named(MODEL), function)
    assert timeline.verdict == "unchecked"
    assert failure in timeline.steps[-1].failure


def test_a_result_that_is_no_valid_model():
    def lose_a_node(model):
        del model.graph.node[2]
        return model

    timeline = step_through(named(MODEL), lose_a_node)
    assert timeline.verdict == "broken"
    assert "reads 'c', which nothing before it produces" in timeline.steps[-1].judgement.reason


def test_each_rewrite_of_onnxscript_is_a_step_with_its_rule():
    rewriter = pytest.importorskip("onnxscript.rewriter")
    rules = [
        rewriter.RewriteRule(
            lambda op, x: op.Neg(op.Neg(x)), lambda op, x: op.Identity(x), name="double-negation"
        ),
        rewriter.RewriteRule(lambda op, x: op.Abs(x), lambda op, x: op.Relu(x), name="abs-is-relu"),
    ]
    timeline = step_through(named(MODEL), rules)
    assert [(s.origin.rule, s.verdict, s.origin.reconstructed) for s in timeline.steps] == [
        ("double-negation", "exact", False),
        ("abs-is-relu", "broken", False),
        ("abs-is-relu", "broken", False),
    ]
    assert step_through(named(MODEL), rules[0]).verdict == "preserved"


def test_an_onnx_ir_pass_and_the_hooks_are_gone_afterwards():
    common = pytest.importorskip("onnx_ir.passes.common")
    passes = pytest.importorskip("onnx_ir.passes")
    call = passes.PassBase.__call__
    model = named("g (float[4] x) => (float[4] y) { a = Sin(x) b = Sin(x) y = Add(a, b) }")
    (step,) = step_through(model, common.CommonSubexpressionEliminationPass()).steps
    assert (step.origin.pass_name, step.removed_names) == (
        "CommonSubexpressionEliminationPass",
        ["b"],
    )
    assert passes.PassBase.__call__ is call
