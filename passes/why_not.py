"""Asking each rule what it thinks of one node."""

from collections.abc import Iterable
from typing import NamedTuple

from ..graph import Graph, Node, Op, Patch
from .driver import RULE_FAILURES, Pass, describe_failure
from .rule import Rule


class Answer(NamedTuple):
    pass_name: str
    rule: str
    reason: str
    matches: bool  # whether the rule is for this kind of op at all
    applies: bool


def why_not(graph: Graph, node: Node[Op], passes: Iterable[Pass]) -> list[Answer]:
    """Each rule's answer, those for this kind of op first. The graph is not changed."""
    answers = [_ask(each.name, rule, graph, node) for each in passes for rule in each.rules]
    return sorted(answers, key=lambda answer: not answer.matches)


def _ask(pass_name: str, rule: Rule, graph: Graph, node: Node[Op]) -> Answer:
    if not rule.matches(node.op):
        wanted = " or ".join(
            f"the file op {on}" if isinstance(on, str) else on.__name__ for on in rule.on
        )
        return Answer(pass_name, rule.name, f"it is for {wanted}", False, False)
    try:
        result = rule(graph, node)
    except RULE_FAILURES as error:
        return Answer(pass_name, rule.name, f"it fails: {describe_failure(error)}", True, False)
    if isinstance(result, Patch):
        return Answer(pass_name, rule.name, f"it applies: {result.explanation}", True, True)
    return Answer(pass_name, rule.name, result.reason, True, False)
