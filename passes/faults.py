"""The distinct faults of a run. A model repeats its layers, and an optimizer its mistakes."""

from collections.abc import Hashable, Iterable

from ..graph import Delta, Node, Op, Wire
from ..graph.op import content_key
from .check import Verdict
from .step import Step

_SMALL = 8  # elements; a larger constant is a weight, which each layer has of its own


def faults_among(steps: Iterable[Step]) -> list[list[Step]]:
    """The broken steps, then the doubtful ones, grouped by rule and by what they change.

    Faults that were found only with an empty tensor come after the other broken ones.
    """
    groups: dict[Hashable, list[Step]] = {}
    faulty = (step for step in steps if step.verdict in (Verdict.BROKEN, Verdict.DOUBTFUL))
    for step in sorted(faulty, key=_rank):
        groups.setdefault((_rank(step), step.origin, _change(step)), []).append(step)
    return list(groups.values())


def _rank(step: Step) -> tuple[bool, bool]:
    witness = step.judgement.witness
    return step.verdict == Verdict.DOUBTFUL, bool(witness and witness.edge)


def _change(step: Step) -> Hashable:
    """Nodes that merely die are left out, since a shared one dies only with the last layer."""
    replaced = (pair for delta in step.patches for pair in delta.shunts.items())
    claimed = (wire for delta in step.patches for wire in delta.regions if not delta.shunts)
    ends = (
        *((_outline(old.node), _operand(new)) for old, new in replaced),
        *(wire.node.op.label for wire in claimed),
    )
    added = tuple(_outline(node) for node in Delta.summary(step.patches).added if node.inputs)
    return (ends, added) if ends else step.judgement.reason


def _outline(node: Node[Op]) -> Hashable:
    if not node.inputs:
        return _operand(node.output)
    return node.op.with_stream("any"), *(_operand(wire) for wire in node.inputs if _is_small(wire))


def _operand(wire: Wire) -> Hashable:
    return content_key(wire.fact.value) if _is_small(wire) else wire.node.op.label


def _is_small(wire: Wire) -> bool:
    return wire.fact.value is not None and wire.fact.value.size <= _SMALL
