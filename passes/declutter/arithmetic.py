"""Arithmetic that changes nothing. Much that holds for real numbers does not hold for floats."""

import numpy as np

from ...graph import Graph, Node, Patch, Wire
from ...graph.dtypes import digits, holds_all, is_float, short_name
from ...graph.ops import Binary, Cast, Unary
from ...graph.traits import Trait
from ..rule import Declined, rule
from .lookahead import may_be_negative_zero, sign_of_zero_shows
from .operands import constant_behind, holds_only, just


@rule(on=Binary)
def neutral_element(graph: Graph, node: Node[Binary]) -> Patch | Declined:
    """`x * 1`, `x / 1`, `x - 0`, `x and true` and their kin are `x`, bit for bit."""
    if (found := _beside_neutral(node)) is None:
        return Declined(f"no operand is a constant that is neutral for {node.op.label}")
    x, neutral = found
    if _loses_negative_zero(node.op, neutral):
        return Declined("it turns -0.0 into 0.0, which is for add-zero to judge")
    return just(node, x).because(
        f"{neutral.name} is neutral for {node.op.label}, so {node.name} is {x.name}."
    )


@rule(on=Binary)
def add_zero(graph: Graph, node: Node[Binary]) -> Patch | Declined:
    """`x + 0.0` only turns -0.0 into 0.0. It goes if there is no -0.0, or nothing can tell."""
    if (found := _beside_neutral(node)) is None or not _loses_negative_zero(node.op, found[1]):
        return Declined("it does not add a floating-point 0.0")
    x = found[0]
    if not may_be_negative_zero(x):
        return just(node, x).because(f"{x.name} is never -0.0, so adding 0.0 leaves it as it is.")
    if how := sign_of_zero_shows(graph, node.output):
        return Declined(f"it turns -0.0 into 0.0, and {how}")
    return just(node, x).because(
        f"Adding 0.0 to {x.name} only turns -0.0 into 0.0, and nothing below tells them apart."
    )


def _beside_neutral(node: Node[Binary]) -> tuple[Wire, Wire] | None:
    """The operand that passes through, and the neutral one."""
    (left, right), function = node.inputs, node.op.scalar(node.input_facts)
    if function.neutral is None:
        return None
    if holds_only(right, function.neutral):
        return left, right
    commutes = Trait.COMMUTES in function.traits
    return (right, left) if commutes and holds_only(left, function.neutral) else None


def _loses_negative_zero(op: Binary, neutral: Wire) -> bool:
    """Only `x + -0.0` and `x - 0.0` keep the sign of every zero."""
    zeros = constant_behind(neutral)
    if zeros is None or op.kind not in ("add", "sub") or not is_float(zeros.dtype):
        return False
    return bool((np.signbit(zeros) == (op.kind == "sub")).any())


@rule(on=Unary)
def cancel_pair(graph: Graph, node: Node[Unary]) -> Patch | Declined:
    """Negating twice changes nothing, even where an integer wraps."""
    inner = graph.producer(node.inputs[0])
    if Trait.INVOLUTION not in node.op.scalar(node.input_facts).traits:
        return Declined(f"{node.op.label} is not exactly its own inverse")
    if inner.op != node.op:
        return Declined(f"its input is not another {node.op.label}")
    (x,) = inner.inputs
    return Patch.bypass(node, x).because(f"{node.name} undoes {inner.name}, which leaves {x.name}.")


@rule(on=Unary)
def drop_repeat(graph: Graph, node: Node[Unary]) -> Patch | Declined:
    """Relu, Abs, Sign and the roundings do nothing the second time."""
    inner = graph.producer(node.inputs[0])
    if Trait.IDEMPOTENT not in node.op.scalar(node.input_facts).traits:
        return Declined(f"a second {node.op.label} changes the result of the first")
    if inner.op != node.op:
        return Declined(f"its input is not another {node.op.label}")
    return Patch.bypass(node, inner.output).because(
        f"{node.op.label} {node.name} has nothing left to do after {inner.name}."
    )


@rule(on=Cast)
def fuse_casts(graph: Graph, node: Node[Cast]) -> Patch | Declined:
    """A cast that loses nothing, and then another, are one cast or none."""
    inner = graph.producer(node.inputs[0])
    if not isinstance(inner.op, Cast):
        return Declined("its input is not a cast")
    (x,) = inner.inputs
    source, middle, target = x.fact.dtype, inner.op.to, node.op.to
    if not holds_all(middle, source):
        return Declined(f"{short_name(middle)} does not hold every {short_name(source)}")
    route = " → ".join(map(short_name, (source, middle, target)))
    if target == source:
        return Patch.bypass(node, x).because(f"{route} gives back {x.name} unchanged.")
    if digits(target) is None or (is_float(source) != is_float(middle) and target.kind in "iu"):
        return Declined(f"{route} treats values out of range otherwise than one cast would")
    return Patch.replace(node, node.op, [x]).because(f"{route} loses nothing at the first cast.")
