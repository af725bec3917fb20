"""Looking at the past of a graph, without moving the graph."""

from collections.abc import Iterable, Sequence

from .delta import Delta
from .facts import Fact
from .graph import Graph
from .node import Node, Wire
from .op import Op
from .patch import Patch
from .region import Region
from .rewrite import Site


class GraphView:
    """A graph as it would be with some deltas undone or redone. It holds only what differs."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.inputs, self.outputs = graph, graph.inputs, dict(graph.outputs)
        self.operation_count = graph.operation_count
        self.moved = False
        self._present: dict[Node[Op], bool] = {}
        self._operands: dict[Node[Op], tuple[Wire, ...]] = {}
        self._ranks: dict[Node[Op], float] = {}
        self._facts: dict[Wire, Fact] = {}
        self._regions: dict[Wire, Region | None] = {}

    def undo(self, deltas: Sequence[Delta]) -> None:
        self._cross(reversed(deltas), 0)

    def redo(self, deltas: Sequence[Delta]) -> None:
        self._cross(deltas, 1)

    def _cross(self, deltas: Iterable[Delta], side: int) -> None:
        for delta in deltas:
            self.moved = True
            for nodes, present in (delta.added, side == 1), (delta.removed, side == 0):
                self._present.update(dict.fromkeys(nodes, present))
                count = sum(node.operation_count for node in nodes)
                self.operation_count += count if present else -count
            self._operands.update((node, change[side]) for node, change in delta.rewired.items())
            self._ranks.update((node, change[side]) for node, change in delta.ranks.items())
            self._facts.update((wire, change[side]) for wire, change in delta.facts.items())
            self._regions.update((wire, change[side]) for wire, change in delta.regions.items())
            self.outputs.update((name, each[side]) for name, each in delta.moved_outputs.items())
            self.outputs = dict(delta.outputs[side]) if delta.outputs else self.outputs
            self.inputs = delta.inputs[side] if delta.inputs else self.inputs

    def __contains__(self, node: Node[Op]) -> bool:
        return self._present.get(node, node in self.graph)

    @property
    def nodes(self) -> list[Node[Op]]:
        present = (node for node in {*self.graph.nodes, *self._present} if node in self)
        return sorted(present, key=lambda node: (self.rank(node), node.id))

    def operands(self, node: Node[Op]) -> tuple[Wire, ...]:
        return self._operands.get(node, node.inputs)

    def rank(self, node: Node[Op]) -> float:
        return self._ranks.get(node, node.rank)

    def fact(self, wire: Wire) -> Fact:
        return self._facts.get(wire, wire.fact)

    def region(self, wire: Wire) -> Region | None:
        return self._regions.get(wire, wire.region)

    def copy(self) -> tuple[Graph, dict[Wire, Wire]]:
        """A graph of its own, and the copy's wire for each of the original's."""
        twins: dict[Wire, Wire] = {}
        nodes = [node.twin(twins, self.operands(node)) for node in self.nodes]
        for wire, twin in twins.items():
            twin.fact, twin.region = self.fact(wire), self.region(wire)
        inputs = [twins[wire] for wire in self.inputs]
        outputs = {name: twins[wire] for name, wire in self.outputs.items()}
        return Graph(nodes, inputs, outputs, self.graph.name, self.graph.header), twins


def rewound(graph: Graph, deltas: Sequence[Delta]) -> tuple[Graph, dict[Wire, Wire]]:
    """A copy of the graph as it was before these, its last deltas."""
    view = GraphView(graph)
    view.undo(deltas)
    return view.copy()


def site_of(view: GraphView, delta: Delta) -> Site:
    """The delta that comes next, as a patch for a copy of the graph. The view moves past it."""
    before, twins = view.copy()
    view.redo([delta])
    later = view.copy()[1]
    copies = {later[wire]: twin for wire, twin in twins.items() if wire in later}
    patch = Patch()
    patch.nodes = [later[node.output].node.twin(copies) for node in delta.added]

    def copy(wire: Wire) -> Wire:
        return twins.get(wire) or copies[later[wire]]

    patch.shunts = {twins[old]: copy(new) for old, new in delta.shunts.items() if new in later}
    patch.inputs = delta.inputs and list(map(copy, delta.inputs.after))
    patch.outputs = delta.outputs and {name: copy(w) for name, w in delta.outputs.after.items()}
    patch.regions = {
        copy(wire): region for wire, (_, region) in delta.regions.items() if wire in later
    }
    patch.forced = True
    return Site(before, patch)
