"""Choices that are already made."""

from ...graph import FactError, Graph, Node, Patch
from ...graph.control import If
from ...graph.ops import Iff
from ..rule import Declined, rule
from .operands import holds_only, just


@rule(on=If)
def constant_if(graph: Graph, node: Node[If]) -> Patch | Declined:
    """An If whose condition is the same for every input is the branch that it takes."""
    condition = node.inputs[0].fact.value
    if condition is None or condition.size != 1:
        return Declined("its condition depends on the inputs")
    taken = bool(condition.item())
    patch = Patch(node.name)
    try:
        results = node.op.inline(patch, node.inputs, taken)
    except FactError as error:
        return Declined(f"the branch that it takes cannot run: {error}")
    return patch.shunt_node(node, results).because(
        f"If {node.name} always takes its {'then' if taken else 'else'} branch."
    )


@rule(on=Iff)
def constant_mask(graph: Graph, node: Node[Iff]) -> Patch | Declined:
    """A constant mask that is all true or all false picks one side."""
    mask, then, otherwise = node.inputs
    for truth, side in ((True, then), (False, otherwise)):
        if holds_only(mask, truth):
            return just(node, side).because(
                f"{mask.name} is {str(truth).lower()} everywhere, so {node.name} is {side.name}."
            )
    return Declined("its mask is not a constant with one value throughout")


@rule(on=Iff)
def same_branches(graph: Graph, node: Node[Iff]) -> Patch | Declined:
    """A choice between a tensor and itself is that tensor."""
    _, then, otherwise = node.inputs
    if then is not otherwise:
        return Declined("its two sides are different wires")
    return just(node, then).because(f"Both sides of {node.name} are {then.name}.")
