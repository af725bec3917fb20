"""From near misses in a graph to the records that are drawn and sent."""

from collections.abc import Iterable, Sequence

from ..graph.node import in_order
from ..graph.op import show_setting
from ..graph.patterns import Attempt
from ..passes import Pass, Timeline
from ..passes.near_misses import near_misses
from ..passes.why_not import Answer
from .trace.near_misses import NearMissRecord, TriedNode

_MOST_PARTIAL = 3  # drawings for one node
_FEWEST_MATCHED = 2  # nodes; with fewer, the reason says it all


def near_miss_records(timeline: Timeline, passes: Sequence[Pass]) -> tuple[NearMissRecord, ...]:
    return tuple(
        NearMissRecord(pass_name, rule, reason, tuple(node.name for node in nodes), _rows(attempt))
        for pass_name, rule, reason, nodes, attempt in near_misses(timeline, passes)
    )


def partial_matches(answers: Iterable[Answer]) -> tuple[NearMissRecord, ...]:
    """The closest of those at one node."""
    tried = [(each, each.attempt) for each in answers if each.attempt and each.attempt.mismatches]
    tried.sort(key=lambda pair: pair[1].closeness, reverse=True)
    return tuple(
        NearMissRecord(each.pass_name, each.rule, each.reason, (), _rows(attempt))
        for each, attempt in tried[:_MOST_PARTIAL]
        if len(attempt.matched) >= _FEWEST_MATCHED
    )


def _rows(attempt: Attempt | None) -> tuple[TriedNode, ...]:
    if attempt is None:
        return ()
    failed = {each.node: each.reason for each in reversed(attempt.mismatches)}
    nodes = sorted({*attempt.matched, *failed}, key=in_order)
    rows = {node: row for row, node in enumerate(nodes)}
    return tuple(
        TriedNode(
            node.op.label,
            node.op.describe() if not node.is_literal else show_setting(node.output.fact.value),
            node.name,
            tuple(dict.fromkeys(rows[wire.node] for wire in node.inputs if wire.node in rows)),
            failed.get(node, ""),
        )
        for node in nodes
    )
