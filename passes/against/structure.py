"""What can be said about two nodes being the same without running them."""

from collections.abc import Hashable, Iterable

from ...graph import Node, Op, Wire
from ...graph.numbering import operation_of
from ...graph.ops import Source


def is_literal(wire: Wire) -> bool:
    return wire.node.is_literal


def is_source(wire: Wire) -> bool:
    return isinstance(wire.node.op, Source)


def signature(node: Node[Op]) -> Hashable:
    """Equal for nodes that do the same to their inputs, whatever names the files use."""
    return node.op.with_stream("any") if node.op.stream else operation_of(node)


def same_op(left: Node[Op], right: Node[Op]) -> bool:
    return len(left.inputs) == len(right.inputs) and signature(left) == signature(right)


def same_literal(left: Wire, right: Wire) -> bool:
    return is_literal(left) and is_literal(right) and signature(left.node) == signature(right.node)


def constant_wires(nodes: Iterable[Node[Op]]) -> set[Wire]:
    """Those that no input and no random draw can change."""
    found: set[Wire] = set()
    for node in nodes:
        derived = node.op.pure and not node.op.symbols and found.issuperset(node.inputs)
        found.update(wire for wire in node.outputs if derived or wire.fact.value is not None)
    return found
