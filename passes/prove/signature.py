"""All that a proof depends on, as a key, so that the layers of a model share one proof.

Only the names of nodes and inner wires are left out. Every size and every bit of a constant counts.
"""

from collections.abc import Hashable

from ...graph import FileOp, Node, Op, Wire
from ...graph.facts import Outline
from ...graph.ops import Source
from ...graph.rewrite import Rewrite
from .question import Assumptions


def signature(rewrite: Rewrite, known: Assumptions) -> Hashable | None:
    """None if it holds weights, which seldom repeat, or ops that are told apart by identity."""
    wires = (*rewrite.taps, *(wire for node in rewrite.nodes for wire in node.outputs))
    if (
        rewrite.derivations
        or any(not node.op.pure or node.op.bodies for node in rewrite.nodes)
        or any(wire.fact.value is not None and not wire.fact.small for wire in wires)
    ):
        return None
    numbers = {wire: number for number, wire in enumerate(wires)}

    def tap(original: Wire) -> Hashable:
        name = original.name if isinstance(original.node.op, Source) else None  # regions read it
        return name, known.ranges.get(original)

    def operation(node: Node[Op]) -> Hashable:
        op = node.op
        meaning = (op.expansion, op.kernel) if isinstance(op, FileOp) else None  # users change it
        return op, meaning, *(tuple(numbers[x] for x in end) for end in (node.inputs, node.outputs))

    originals = rewrite.originals
    return (
        Outline((wire.fact for wire in wires), kept=range(len(wires))),
        tuple(tap(originals[wire]) for wire in rewrite.taps),
        tuple(map(operation, rewrite.old)),
        tuple(map(operation, rewrite.new)),
        tuple((numbers[a], numbers[b], known.regions.get(originals[a])) for a, b in rewrite.pairs),
        tuple(known.sizes),
        known.finite,
    )
