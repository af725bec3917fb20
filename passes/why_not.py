"""Asking each rule what it thinks of one node."""

from collections.abc import Iterable
from typing import NamedTuple

from ..graph import Graph, Node, Op, Patch
from ..graph.patterns import Attempt, closest
from .driver import RULE_FAILURES, Pass, describe_failure
from .rule import NO_MATCH, PatternRule, Rule


class Answer(NamedTuple):
    pass_name: str
    rule: str
    reason: str
    matches: bool  # whether the rule is for this kind of op at all
    applies: bool
    attempt: Attempt | None = None  # how far its pattern gets, if it has one and does not apply


def why_not(graph: Graph, node: Node[Op], passes: Iterable[Pass]) -> list[Answer]:
    """Each rule's answer, those for this kind of op first. The graph is not changed."""
    answers = [
        ask(each.name, rule, graph, node)
        if rule.matches(node.op)
        else Answer(each.name, rule.name, f"it is for {kinds_of(rule)}", False, False)
        for each in passes
        for rule in each.rules
    ]
    return sorted(answers, key=lambda answer: not answer.matches)


def kinds_of(rule: Rule) -> str:
    return " or ".join(
        f"the file op {on}" if isinstance(on, str) else on.__name__ for on in rule.on
    )


def ask(pass_name: str, rule: Rule, graph: Graph, node: Node[Op]) -> Answer:
    attempt = None
    try:
        result = rule(graph, node)
        if isinstance(result, Patch):
            return Answer(pass_name, rule.name, f"it applies: {result.explanation}", True, True)
        reason = result.reason
        if isinstance(rule, PatternRule):
            attempt = closest(rule.pattern, graph, node)
        if attempt and result is NO_MATCH:
            reason = attempt.reason or reason
    except RULE_FAILURES as error:
        reason = f"it fails: {describe_failure(error)}"
    return Answer(pass_name, rule.name, reason, True, False, attempt)
