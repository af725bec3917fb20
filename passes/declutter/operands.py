"""What can be told about an operand of an element-wise op."""

from ...graph import Node, Op, Patch, Undetermined, Wire
from ...graph.dtypes import Array
from ...graph.ops import Broadcast
from ...graph.symbolic import Shape, is_runtime


def constant_behind(wire: Wire) -> Array | None:
    """The constant that the wire is or is stretched from, if that has any elements."""
    if isinstance(wire.node.op, Broadcast):
        wire = wire.node.inputs[0]
    value = wire.fact.value
    return value if value is not None and value.size else None


def holds_only(wire: Wire, number: int) -> bool:
    """Whether every element equals the number; a zero may have either sign."""
    value = constant_behind(wire)
    return value is not None and value.flat[0] == number and bool((value == number).all())


def just(node: Node[Op], operand: Wire) -> Patch:
    """The operand in place of the node, stretched if the other operands would have done so."""
    patch = Patch()
    return patch.shunt(node.output, broadcast_to(patch, operand, node.output.fact.shape, node.name))


def broadcast_to(patch: Patch, wire: Wire, shape: Shape, name: str = "") -> Wire:
    if wire.fact.shape == shape:
        return wire
    if any(map(is_runtime, shape)):
        raise Undetermined(f"{wire.name} may be stretched to a size that depends on the data")
    return patch.add(Broadcast(shape), wire, name=name)
