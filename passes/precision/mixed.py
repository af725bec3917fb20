"""Running the exact model with some of its groups narrow, without changing any graph."""

from collections.abc import Iterable, Sequence

from ...graph import Graph, Node, Op, Patch, Wire
from ...graph.evaluator import run_nodes
from ..check.trace import Trace
from ..check.values import Value


def mixed_outputs(graph: Graph, patches: Iterable[Patch], trace: Trace) -> dict[str, Value]:
    """Each patch is against `graph` as it stands, and reads what the others give."""
    owners = {node: patch for patch in patches for node in (*patch.nodes, *patch.shunts)}

    def source(wire: Wire, reader: Patch | None) -> Wire:
        while (owner := owners.get(wire)) and owner is not reader:
            wire, reader = owner.shunts[wire], owner
        return wire

    def operands(node: Node[Op]) -> Sequence[Wire]:
        return [source(wire, owners.get(node)) for wire in node.inputs]

    twins: dict[Wire, Wire] = {}
    nodes: list[Node[Op]] = []
    wanted = [source(wire, None) for wire in graph.outputs.values()]
    stack = [wire.node for wire in wanted]
    while stack:
        node, read = stack[-1], operands(stack[-1])
        if missing := [wire.node for wire in reversed(read) if wire not in twins]:
            stack += missing
        elif stack.pop().output not in twins:
            nodes.append(node.twin(twins, read))
    values = run_nodes(
        nodes,
        [twins[wire] for wire in wanted],
        {},
        trace.context,
        run=lambda node, inputs, _: trace.results(node, inputs),
    )
    return dict(zip(graph.outputs, values, strict=True))
