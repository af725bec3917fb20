import importlib
import sys
import time

import pytest

from patchstep.graph import InputError, Patch
from patchstep.graph.formats.onnx import onnx_op
from patchstep.passes import Declined, Pass, optimize, rule, why_not
from support.text import listing, model

TWO_BRANCHES = """
g (float[N, 3] x) => (float[N, 3] y) {
    [first] a = Neg(x)
    [second] b = Neg(a)
    [rectify] c = Relu(b)
    [sum] y = Add(c, x)
}"""


@rule(on="Neg")
def double_negation(graph, node):
    """Two negations cancel."""
    inner = graph.producer(node.inputs[0])
    if inner.op.label != "Neg":
        return Declined("its input is not negated")
    return Patch.bypass(node, inner.inputs[0])


@rule(on="Relu")
def relu_is_abs(graph, node):
    return Patch.replace(node, onnx_op("Abs"), node.inputs)


@rule(on="Add")
def commute(graph, node):
    return Patch.replace(node, node.op, node.inputs[::-1])


def run(*rules, **options):
    return optimize(model(TWO_BRANCHES), passes=[Pass("mine", "", rules)], **options)


def test_a_wrong_rule_is_broken_at_its_own_step():
    timeline = run(double_negation, relu_is_abs)
    assert [(step.origin.rule, step.verdict) for step in timeline.steps] == [
        ("double-negation", "exact"),
        ("relu-is-abs", "broken"),
    ]
    assert timeline.verdict == "broken"
    assert timeline.steps[0].explanation == "Two negations cancel."


def test_optimizing_leaves_the_given_graph_alone():
    graph = model(TWO_BRANCHES)
    before = listing(graph)
    assert listing(optimize(graph, passes=[double_negation]).graph) != before == listing(graph)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda graph, node: 1 / 0, "ZeroDivisionError"),
        (lambda graph, node: sys.exit(0), "SystemExit"),
        (lambda graph, node: "a patch", "not str"),
        (lambda graph, node: Patch(), "changes nothing"),
        (lambda graph, node: Patch.bypass(node, graph.outputs["y"]), "cycle"),
        (lambda graph, node: time.sleep(60), "did not return"),
    ],
)
def test_a_failing_rule_is_a_step_and_the_run_goes_on(body, cause, monkeypatch):
    monkeypatch.setattr(importlib.import_module("patchstep.passes.rule"), "PATIENCE", 0.5)
    timeline = run(rule(on="Neg", name="faulty")(body), double_negation)
    failed, sound = timeline.steps
    assert cause in failed.explanation
    assert failed.failure
    assert "watchdog.py" not in failed.failure
    assert sound.verdict == "exact"
    assert timeline.verdict == "unchecked"


def test_a_rule_cannot_edit_the_old_graph_in_place():
    @rule(on="LeakyRelu")
    def edit_attribute(graph, node):
        node.op.attributes["alpha"] = 0.5
        return Patch.replace(node, node.op, node.inputs)

    @rule(on="Mul")
    def edit_weights(graph, node):
        node.inputs[1].fact.value[0] = 9
        return Patch.replace(node, node.op, node.inputs)

    graph = model("""g (float[2] x) => (float[2] y) <float[2] c = {1, 2}>
        { d = Neg(c) a = LeakyRelu<alpha = 0.1>(x) y = Mul(a, d) }""")
    steps = optimize(graph, passes=[edit_attribute, edit_weights]).steps
    assert [bool(step.failure) for step in steps] == [True, True]


def test_a_loop_names_its_rules():
    @rule(on="Relu")
    def there(graph, node):
        return Patch.replace(node, onnx_op("LeakyRelu", alpha=0.0), node.inputs)

    @rule(on="LeakyRelu")
    def back(graph, node):
        return Patch.replace(node, onnx_op("Relu"), node.inputs)

    steps = run(there, back, check=False).steps
    assert len(steps) < 10
    assert "back → there → back" in steps[-1].failure
    assert "commute → commute" in run(commute).steps[-1].failure


def test_endless_growth_is_a_loop_too():
    @rule(on="Relu")
    def twice(graph, node):
        patch = Patch(node.name)
        return patch.shunt(node.output, patch.add(node.op, patch.add(node.op, *node.inputs)))

    assert "twice → twice" in run(twice, check=False).steps[-1].failure


@pytest.mark.parametrize("skip", ["relu-is-abs", 2])
def test_skipping_the_guilty_rule_or_step(skip):
    timeline = run(double_negation, relu_is_abs, skip=[skip])
    assert [step.origin.rule for step in timeline.steps] == ["double-negation"]


def test_unknown_names_get_the_nearest():
    with pytest.raises(InputError, match="did you mean 'expand'"):
        optimize(model(TWO_BRANCHES), passes=["expnad"])
    with pytest.raises(InputError, match="did you mean 'commute'"):
        run(commute, skip=["comute"])


def test_why_not_gives_each_rule_s_reason():
    graph = model(TWO_BRANCHES)
    passes = [Pass("mine", "", [commute, double_negation])]
    assert [(a.rule, a.reason) for a in why_not(graph, graph.node("first"), passes)] == [
        ("double-negation", "its input is not negated"),
        ("commute", "it is for the file op Add"),
    ]
    assert why_not(graph, graph.node("second"), passes)[0].applies
