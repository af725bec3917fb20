"""Where users' rules nearly applied.

A rule's function is never called from here: the run keeps its reasons for declining. Where a
pattern did not match, it is followed as far as it goes, on the graph as its pass left it. Equal
reasons are counted together.
"""

import sys
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from difflib import get_close_matches
from functools import cache
from io import StringIO
from typing import NamedTuple

from ..graph import Graph, Node, Op
from ..graph.patterns import Attempt, closest
from .body_timeline import name_in_body
from .driver import RULE_FAILURES, Pass
from .rule import NO_MATCH, PatternRule, Rule
from .selection import members
from .timeline import Timeline
from .why_not import kinds_of


class NearMiss(NamedTuple):
    pass_name: str
    rule: str
    reason: str
    nodes: Sequence[Node[Op]]  # at which the rule was tried; none if no node is of its kind
    attempt: Attempt | None  # the closest of them


def idle_rules(timeline: Timeline, each: Pass) -> list[Rule]:
    """The user's rules in the pass that took no step, though they were not skipped."""
    excused = {step.origin.rule for step in timeline.steps if step.origin.pass_name == each.name}
    return [rule for rule in _tried(timeline, each) if rule.name not in excused]


def _tried(timeline: Timeline, each: Pass) -> list[Rule]:
    skipped = timeline.skips.names
    own = (rule for rule in each.rules if not rule.built_in)
    return [rule for rule in own if skipped.isdisjoint((each.name, rule.name))]


def near_misses(timeline: Timeline, passes: Sequence[Pass]) -> list[NearMiss]:
    """For the passes that the timeline ran, in order. Each rule's closest come first.

    A rule that applied nowhere always has some. One that did apply has only those where its guard
    declined, or where most of its pattern matched.
    """

    @cache
    def graph_at(position: int) -> Graph:
        return timeline.graph if position == timeline.position else timeline.graph_at(position)[0]

    found: list[NearMiss] = []
    with _unobserved():
        for each, ends in ({} if timeline.halted else _ends(timeline, passes)).items():
            idle = idle_rules(timeline, each)
            for rule in _tried(timeline, each):
                if rule in idle or isinstance(rule, PatternRule):
                    graph = graph_at(ends[-1] if any(rule.wants_core_ops) else ends[0])
                    found += _of_rule(timeline, each.name, rule, graph, rule in idle)
    return found


def _ends(timeline: Timeline, passes: Sequence[Pass]) -> dict[Pass, list[int]]:
    """The number of steps that had been taken, each time that a pass came to rest."""
    ends: dict[Pass, list[int]] = defaultdict(list)
    steps, position = timeline.steps, 0
    for each in passes:
        names = {member.name for member in members([each])}
        while position < len(steps) and steps[position].origin.pass_name in names:
            position += 1
        ends[each].append(position)
    return ends


@contextmanager
def _unobserved() -> Generator[None]:
    """For the tests in a pattern, which have printed already, and stopped at their breakpoints."""

    def go_on(*_: object, **__: object) -> None:
        pass

    hook, sys.breakpointhook = sys.breakpointhook, go_on
    try:
        with redirect_stdout(StringIO()):
            yield
    finally:
        sys.breakpointhook = hook


def _operations(graph: Graph) -> Iterator[tuple[Graph, Node[Op], str]]:
    """Each with the graph that holds it, and its qualified name."""
    for node in graph.nodes:
        if node.is_operation:
            yield graph, node, node.name
        for name, body in node.op.bodies.items():
            for holder, inner, place in _operations(body):
                yield holder, inner, name_in_body(node.name, name, place)


class _Miss(NamedTuple):
    node: Node[Op]
    reason: str
    attempt: Attempt | None


def _miss_at(rule: Rule, graph: Graph, node: Node[Op], refusal: str | None) -> _Miss | None:
    attempt = None
    if isinstance(rule, PatternRule):
        with suppress(*RULE_FAILURES):  # a `where=` may meet a wire that the run never gave it
            attempt = closest(rule.pattern, graph, node)
        if refusal in (None, NO_MATCH.reason):
            refusal = attempt and attempt.reason
    return _Miss(node, refusal, attempt) if refusal else None


def _of_rule(
    timeline: Timeline, pass_name: str, rule: Rule, graph: Graph, idle: bool
) -> list[NearMiss]:
    def misses(of_its_kind: bool) -> list[_Miss]:
        found = (
            _miss_at(rule, holder, node, timeline.refusals.get((pass_name, rule.name, place)))
            for holder, node, place in _operations(graph)
            if rule.matches(node.op) == of_its_kind
        )
        return [each for each in found if each]

    tried = misses(True)
    near = [each for each in tried if _is_near(rule, each.attempt)]
    if idle and not near and isinstance(rule, PatternRule):  # the mistake may be in its root
        near = [each for each in misses(False) if _fails_once(rule, each.attempt)]
    groups: dict[str, list[_Miss]] = defaultdict(list)
    for each in near or (tried if idle else ()):
        groups[each.reason].append(each)
    found: list[NearMiss] = []
    for reason, group in groups.items():
        attempt = max((each.attempt for each in group), key=_closeness)
        found.append(NearMiss(pass_name, rule.name, reason, [x.node for x in group], attempt))
    if idle and not found and not any(rule.matches(node.op) for _, node, _ in _operations(graph)):
        return [NearMiss(pass_name, rule.name, _no_such_node(rule, graph), (), None)]
    return sorted(found, key=lambda miss: (_closeness(miss.attempt), len(miss.nodes)), reverse=True)


def _closeness(attempt: Attempt | None) -> tuple[bool, int, int]:
    return (attempt or Attempt()).closeness


def _is_near(rule: Rule, attempt: Attempt | None) -> bool:
    if attempt is None or not attempt.mismatches or not isinstance(rule, PatternRule):
        return True
    return 2 * attempt.extent > len(rule.pattern.ops)


def _fails_once(rule: PatternRule, attempt: Attempt | None) -> bool:
    """Whether the wrong root is the only mismatch, with half of the pattern under it."""
    if attempt is None or len(attempt.mismatches) != 1:
        return False
    return attempt.extent >= max(len(rule.pattern.ops) // 2, 1)


def _no_such_node(rule: Rule, graph: Graph) -> str:
    labels = {node.op.label for _, node, _ in _operations(graph)}
    names = [on for on in rule.on if isinstance(on, str)]
    hint = ""
    if labels.intersection(names):
        hint = "; expand has made a core op of it"
    elif similar := [label for name in names for label in get_close_matches(name, labels, 1, 0.7)]:
        hint = f"; did you mean {similar[0]}?"
    return f"no node is {kinds_of(rule)}{hint}"
