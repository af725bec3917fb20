"""Running a pass on a model given as text, with onnxruntime as the judge."""

from patchstep.graph import Patch, load
from patchstep.passes import optimize

from .oracle import assert_computes, expectations
from .text import model, proto


def rewritten(text, *passes, judged=True):
    """The timeline of `expand` and these passes. If `judged`, outputs must equal the original's."""
    original = proto(text)
    timeline = optimize(load(original), check=False, passes=["expand", *passes])
    assert not [step.failure for step in timeline.steps if step.failure]
    if judged:
        assert_computes(timeline.graph, expectations(original))
    return timeline


def rules_of(timeline):
    return [step.origin.rule for step in timeline.steps if step.origin.pass_name != "expand"]


def refusal(text, rule, wire):
    """Why the rule declines the node that gives this wire, once the model is expanded."""
    graph = optimize(model(text), check=False, passes=["expand"]).graph
    answer = rule(graph, graph.wire(wire).node)
    assert not isinstance(answer, Patch), answer.explanation
    return answer.reason
