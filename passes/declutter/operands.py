"""What can be told about an operand of an element-wise op."""

from ...graph import Node, Op, Patch, Undetermined, Wire
from ...graph.dtypes import Array
from ...graph.ops import Broadcast
from ...graph.symbolic import is_runtime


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
    shape = node.output.fact.shape
    if operand.fact.shape == shape:
        return Patch.bypass(node, operand)
    if any(map(is_runtime, shape)):
        raise Undetermined(f"{operand.name} may be stretched to a size that depends on the data")
    return Patch.replace(node, Broadcast(shape), [operand])
