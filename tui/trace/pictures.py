"""From what a pass says about a step to the data of its picture."""

from collections import Counter

from ...graph import Graph, Node, Op
from ...passes import Step
from ...passes.expand import Expanded
from .records import ExpansionPicture, Picture, TallyPicture
from .spelling import Spelling


def picture_of(step: Step, graph: Graph, spelling: Spelling) -> Picture | None:
    """The graph stands just after the step."""
    if len(step.deltas) > 1:
        return _tally(step)
    match step.detail:
        case Expanded() as expanded:
            return _expansion(step, expanded, spelling)
        case _:
            return None


def _labels(nodes: list[Node[Op]]) -> str:
    return ", ".join(dict.fromkeys(node.op.label for node in nodes if node.is_operation))


def _tally(step: Step) -> TallyPicture:
    tally = Counter(
        (
            _labels([wire.node for wire in delta.shunts]) or "Const",
            _labels(delta.added) or ("Const" if delta.added else "nothing"),
        )
        for delta in step.deltas
    )
    return TallyPicture(tuple((old, new, times) for (old, new), times in tally.most_common()))


def _expansion(step: Step, expanded: Expanded, spelling: Spelling) -> ExpansionPicture:
    nodes = [node for node in step.added if node.is_operation]
    return ExpansionPicture(
        expanded.op,
        tuple(spelling.brief(fact).replace(", ", ",") for fact in expanded.inputs),
        tuple(spelling.brief(fact).replace(", ", ",") for fact in expanded.outputs),
        tuple(
            (f"{n.op.label} {spelling.brief(n.op.describe())}", spelling.fact(n.output.fact))
            for n in nodes
        ),
    )
