"""Looking at the past of a graph, without moving the graph."""

from collections.abc import Sequence

from .delta import Delta
from .graph import Graph
from .node import Node, Wire
from .op import Op


def rewound(
    graph: Graph, deltas: Sequence[Delta], *, forward: bool = False
) -> tuple[Graph, dict[Wire, Wire]]:
    """A copy of the graph as it was before these, its last deltas, and the copy's wire for each.

    With `forward`, they are deltas that were undone, and the copy is as it was after them.
    """
    nodes = {node: node.inputs for node in graph.nodes}
    inputs, outputs = graph.inputs, dict(graph.outputs)
    side = int(forward)
    ordered = deltas if forward else deltas[::-1]
    for delta in ordered:
        coming, leaving = (delta.added, delta.removed) if forward else (delta.removed, delta.added)
        for node in leaving:
            del nodes[node]
        nodes.update((node, node.inputs) for node in coming)
        nodes.update((node, change[side]) for node, change in delta.rewired.items())
        outputs.update((name, change[side]) for name, change in delta.moved_outputs.items())
        outputs = dict(delta.outputs[side]) if delta.outputs else outputs
        inputs = delta.inputs[side] if delta.inputs else inputs
    ranks = {node: change[side] for delta in ordered for node, change in delta.ranks.items()}
    twins: dict[Wire, Wire] = {}

    def place(node: Node[Op]) -> tuple[float, int]:
        return ranks.get(node, node.rank), node.id

    copies = [node.twin(twins, nodes[node]) for node in sorted(nodes, key=place)]
    for wire, twin in twins.items():
        twin.region = wire.region
    for delta in ordered:
        for wire in filter(twins.__contains__, delta.facts):
            twins[wire].fact = delta.facts[wire][side]
        for wire in filter(twins.__contains__, delta.regions):
            twins[wire].region = delta.regions[wire][side]
    named = {name: twins[wire] for name, wire in outputs.items()}
    return Graph(copies, [twins[wire] for wire in inputs], named, graph.name, graph.header), twins
