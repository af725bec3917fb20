"""`push-split-down`: nodes that compute the same become one, so a fork in the graph moves down."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

from ..graph import FileOp, Graph, Node, Op, Patch
from ..graph.dtypes import is_integer
from ..graph.node import in_order
from ..graph.numbering import operation_of
from ..graph.ops import Binary, Const, Sizes
from ..graph.ops.scalars import BINARY
from ..graph.traits import Trait
from .chores import BatchedPass
from .rule import Declined, rule
from .step import Step
from .timeline import Timeline
from .wording import listed

Index = defaultdict[Hashable, dict[Node[Op], None]]
"""Nodes by signature, to spare each a search. An entry stays after its node has changed."""


@dataclass(frozen=True)
class Collapsed:
    """For the picture: the nodes that went, the one that stays, and the consumers that moved."""

    op: str
    survivor: str
    merged: tuple[str, ...]
    moved: tuple[str, ...]


@rule(on=(Const, Sizes, FileOp))
def merge_constants(graph: Graph, node: Node[Op], index: Index | None = None) -> Patch | Declined:
    """Constants with the same dtype, shape and bits are one constant."""
    if not _is_constant(node):
        return Declined("it is not a constant")
    survivor, *merged = _equals(graph, node, index)
    if not merged:
        return Declined("no other constant has the same dtype, shape and bits")
    return _merge(survivor, merged, "is the same constant as")


@rule(on=Op)
def merge_equal(graph: Graph, node: Node[Op], index: Index | None = None) -> Patch | Declined:
    """Nodes that apply one op to the same inputs, commuted or not, are one node."""
    if _is_constant(node):
        return Declined("constants are for merge-constants")
    if not node.op.pure:
        return Declined(f"two runs of {node.op.label} are not known to give the same result")
    survivor, *merged = _equals(graph, node, index)
    if not merged:
        return Declined(f"no other node applies the same {node.op.label} to the same inputs")
    commuted = any(each.inputs != survivor.inputs for each in merged)
    return _merge(survivor, merged, "computes the same" + ", operands swapped," * commuted + " as")


def _is_constant(node: Node[Op]) -> bool:
    return node.is_literal or isinstance(node.op, Sizes)


def _merge(survivor: Node[Op], merged: Sequence[Node[Op]], relation: str) -> Patch:
    patch = Patch()
    for each in merged:
        patch.shunt_node(each, survivor.outputs)
    names = tuple(each.name for each in merged)
    moved = dict.fromkeys(each for wire in patch.shunts for each in wire.consumers)
    return patch.because(
        f"{survivor.op.label} {survivor.name} {relation} {listed(names)}, so one node serves all.",
        Collapsed(survivor.op.label, survivor.name, names, tuple(each.name for each in moved)),
    )


def _signature(node: Node[Op]) -> Hashable:
    """Equal for pure nodes that compute the same."""
    op, inputs, dtype = node.op, node.inputs, node.output.fact.known_dtype
    if isinstance(op, Binary):
        if mirror := BINARY[op.kind].mirror:
            return Binary(mirror), inputs[::-1]
        # Among floats, which of 0.0 and -0.0 is the greater depends on their order.
        if op.kind in ("min", "max") and dtype is not None and is_integer(dtype):
            return op, frozenset(inputs)
    commutes = len(inputs) == 2 and Trait.COMMUTES in node.traits
    return operation_of(node), frozenset(inputs) if commutes else inputs


def _equals(graph: Graph, node: Node[Op], index: Index | None) -> list[Node[Op]]:
    """The node and all that compute the same, the earliest first."""
    signature = _signature(node)
    if index is not None:
        candidates = index[signature]
    else:
        candidates = node.inputs[0].readers if node.inputs else graph.nodes
    others = (each for each in candidates if each is not node and each in graph)
    return sorted([node, *(each for each in others if _signature(each) == signature)], key=in_order)


class _Collapse(BatchedPass):
    def run(self, timeline: Timeline) -> None:
        index: Index = defaultdict(dict)
        rules = {each: replace(each, arguments=(index,)) for each in self.rules}
        batched = {rules.pop(each): sentence for each, sentence in self.chores.items()}

        def enter(nodes: Iterable[Node[Op]]) -> None:
            for node in nodes:
                if node.op.pure:
                    index[_signature(node)][node] = None

        def enter_rewired(step: Step) -> None:
            enter(dict.fromkeys(node for delta in step.deltas for node in delta.rewired))

        enter(timeline.graph.nodes)
        timeline.listeners.append(enter_rewired)
        try:
            BatchedPass(self.name, self.summary, batched, [*rules.values()]).run(timeline)
        finally:
            timeline.listeners.remove(enter_rewired)


PUSH_SPLIT_DOWN = _Collapse(
    "push-split-down",
    "Collapse equal nodes and equal constants into one.",
    {merge_constants: "{} sets of equal constants each become one constant."},
    [merge_equal],
)
