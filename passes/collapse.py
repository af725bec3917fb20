"""`push-split-down`: nodes that compute the same become one, so a fork in the graph moves down."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from ..graph import Graph, Node, Op, Patch
from ..graph.dtypes import is_integer
from ..graph.node import in_order
from ..graph.ops import Binary, Const, Sizes
from .chores import BatchedPass
from .rule import Declined, rule
from .step import Step
from .timeline import Timeline
from .wording import listed

_COMMUTING = {"add", "mul", "equal", "and", "or", "xor", "bitwise_and", "bitwise_or", "bitwise_xor"}
_MIRRORED = {"greater": Binary("less"), "greater_or_equal": Binary("less_or_equal")}


@dataclass(frozen=True)
class Collapsed:
    """For the picture: the nodes that went, the one that stays, and the consumers that moved."""

    op: str
    survivor: str
    merged: tuple[str, ...]
    moved: tuple[str, ...]


@rule(on=(Const, Sizes, "Constant"))
def merge_constants(graph: Graph, node: Node[Op]) -> Patch | Declined:
    """Constants with the same dtype, shape and bits are one constant."""
    survivor, *merged = _equals(graph, node)
    if not merged:
        return Declined("no other constant has the same dtype, shape and bits")
    return _merge(survivor, merged, "is the same constant as")


@rule(on=Op)
def merge_equal(graph: Graph, node: Node[Op]) -> Patch | Declined:
    """Nodes that apply one op to the same inputs, commuted or not, are one node."""
    if merge_constants.matches(node.op):
        return Declined("constants are for merge-constants")
    if not node.op.pure:
        return Declined(f"two runs of {node.op.label} are not known to give the same result")
    survivor, *merged = _equals(graph, node)
    if not merged:
        return Declined(f"no other node applies the same {node.op.label} to the same inputs")
    commuted = any(each.inputs != survivor.inputs for each in merged)
    return _merge(survivor, merged, "computes the same" + ", operands swapped," * commuted + " as")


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
    op, inputs = node.op, node.inputs
    if isinstance(op, Binary):
        if op.kind in _MIRRORED:
            return _MIRRORED[op.kind], inputs[::-1]
        dtype = node.output.fact.known_dtype
        # Among floats, which of 0.0 and -0.0 is the greater depends on their order.
        whole = op.kind in ("min", "max") and dtype is not None and is_integer(dtype)
        if whole or op.kind in _COMMUTING:
            return op, frozenset(inputs)
    elif not inputs and op.label == "Constant" and node.output.fact.value is not None:
        return Const(node.output.fact.value), inputs
    return op, inputs


# Nodes by signature while the pass runs, to spare each node a search through all the readers of
# its input. An entry stays when its node is removed or rewired.
_indexes: WeakKeyDictionary[Graph, defaultdict[Hashable, dict[Node[Op], None]]]
_indexes = WeakKeyDictionary()


def _equals(graph: Graph, node: Node[Op]) -> list[Node[Op]]:
    """The node and all that compute the same, the earliest first."""
    signature = _signature(node)
    if graph in _indexes:
        candidates = _indexes[graph][signature]
    else:
        candidates = node.inputs[0].readers if node.inputs else graph.nodes
    others = (each for each in candidates if each is not node and each in graph)
    return sorted([node, *(each for each in others if _signature(each) == signature)], key=in_order)


class _Collapse(BatchedPass):
    def run(self, timeline: Timeline) -> None:
        index = _indexes[timeline.graph] = defaultdict(dict)

        def enter(nodes: Iterable[Node[Op]]) -> None:
            for node in nodes:
                if node.op.pure:
                    index[_signature(node)][node] = None

        def enter_rewired(step: Step) -> None:
            enter(dict.fromkeys(node for delta in step.deltas for node in delta.rewired))

        enter(timeline.graph.nodes)
        timeline.listeners.append(enter_rewired)
        try:
            super().run(timeline)
        finally:
            timeline.listeners.remove(enter_rewired)
            del _indexes[timeline.graph]


PUSH_SPLIT_DOWN = _Collapse(
    "push-split-down",
    "Collapse equal nodes and equal constants into one.",
    {merge_constants: "{} sets of equal constants each become one constant."},
    [merge_equal],
)
