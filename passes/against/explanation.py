"""Saying what a reconstructed patch does. Why the tool did it cannot be known from the files."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from ...graph import FileOp, Graph, Node, Op, Patch, Wire
from ...graph.dtypes import Array, is_float
from ...graph.node import in_order
from ...graph.op import show_setting
from ...graph.rewrite import doomed
from ..wording import listed
from .settings import changed_settings, differing_settings
from .structure import is_literal, same_literal, same_op, signature

_FACTOR_ROUNDING = 1e-6  # relative; a few roundings of float32, and less than six digits show


class Explanation(NamedTuple):
    kind: str  # stands where a rule's name would
    sentence: str


def explain(graph: Graph, patch: Patch) -> Explanation:
    """Call it before the patch is applied."""
    gone = sorted(doomed(graph, patch), key=in_order)
    old = [node for node in gone if node.is_operation and not is_literal(node.output)]
    new = [node for node in patch.nodes if not is_literal(node.output)]
    wire, target = next(iter(patch.shunts.items()))
    if len(old) == len(new) == 1 and old[0].op.label == new[0].op.label:
        return _edit(old[0], new[0])
    verb = "is" if len(old) == 1 else "are"
    if not old:
        return Explanation("replace", f"{wire.name} is replaced by {_source(target)}.")
    if len(old) == 1 and (inserted := _insertion(old[0], new, patch)):
        return Explanation("replace", inserted)
    if new:
        became = listed([node.op.label for node in new])
        kind = "fuse" if len(new) == 1 < len(old) else "replace"
        changed = changed_settings(old, new)
        but = f", with {listed(changed)}" if changed else ""
        if not but and not any(is_literal(wire) for node in new for wire in node.inputs):
            but = _lost_constant(old, ", without")
        return Explanation(kind, f"{_named(old)} become{'s' * (len(old) == 1)} {became}{but}.")
    if target.fact.value is not None and not target.node.inputs:
        return Explanation("fold", f"{_named(old)} {verb} replaced by {_source(target)}.")
    if not target.node.is_operation or any(target in node.inputs for node in old):
        lost = "" if is_literal(target) else _lost_constant(old, " with")
        return Explanation(
            "remove", f"{_named(old)} {verb} removed{lost}, and {target.name} is read instead."
        )
    twin = target.node
    alike = len(old) == 1 and old[0].op.label == twin.op.label
    differences = _differences(old[0], twin) if alike else []
    but = f", so {listed(differences)}" if differences else ""
    return Explanation("merge", f"{_named(old)} {verb} merged into {_named([twin])}{but}.")


def _insertion(old: Node[Op], new: Sequence[Node[Op]], patch: Patch) -> str:
    """If the old node is among the new ones as it was, only the others are news."""
    twins = [node for node in new if same_op(old, node)]
    if len(twins) != 1:
        return ""
    (twin,) = twins
    others = [node for node in new if node is not twin]
    slots = zip(old.inputs, twin.inputs, strict=True)
    moved = [(was, now) for was, now in slots if was is not now and not same_literal(was, now)]
    if not others or any(was not in _sources(now, others) for was, now in moved):
        return ""
    below = any(wire.node is not twin for wire in patch.shunts.values())
    place = "around" if moved and below else "above" if moved else "below"
    verb = "is" if len(others) == 1 else "are"
    return f"{listed([node.op.label for node in others])} {verb} inserted {place} {_named([old])}."


def _sources(wire: Wire, nodes: Sequence[Node[Op]]) -> set[Wire]:
    """What the wire is computed from by these nodes, which are in order."""
    found = {wire}
    for node in reversed(nodes):
        if not found.isdisjoint(node.outputs):
            found.update(node.inputs)
    return found


def _lost_constant(old: Sequence[Node[Op]], preposition: str) -> str:
    """What a lone node added or scaled by, such as an epsilon, is the cause of its fault."""
    values = [wire.fact.value for wire in old[0].inputs if is_literal(wire)]
    match values:
        case [np.ndarray() as value] if len(old) == value.size == 1 and is_float(value.dtype):
            return f"{preposition} its constant {show_setting(value)}"
        case _:
            return ""


def _named(nodes: Sequence[Node[Op]]) -> str:
    """A name such as Add_3 says what the op is already."""
    return listed([n.name if n.op.label in n.name else f"{n.op.label} {n.name}" for n in nodes])


def _source(wire: Wire) -> str:
    if wire.node.inputs or wire.fact.value is None:
        return wire.name
    return f"the constant {show_setting(wire.fact.value)}"


def _edit(old: Node[Op], new: Node[Op]) -> Explanation:
    differences = _differences(old, new)
    if signature(old) != signature(new):
        kind = "change-attribute"
    else:
        places = zip(old.inputs, new.inputs, strict=False)
        rewired = any(a is not b and not (is_literal(a) and is_literal(b)) for a, b in places)
        kind = "rewire" if rewired or len(old.inputs) != len(new.inputs) else "change-constant"
    if not differences:
        return Explanation("replace", f"{_named([old])} is replaced by another {new.op.label}.")
    return Explanation(kind, f"In {_named([old])}, {listed(differences)}.")


def _differences(old: Node[Op], new: Node[Op]) -> list[str]:
    found: list[str] = []
    for name, was, now in differing_settings(old.op, new.op):
        found.append(f"{name} changes {_from_to(was, now)}")
    mine, theirs = old.op, new.op
    if isinstance(mine, FileOp) and isinstance(theirs, FileOp) and mine.version != theirs.version:
        found.append(f"the opset changes from {mine.declared_version} to {theirs.declared_version}")
    shared = zip(old.inputs, new.inputs, strict=False)
    if len(old.inputs) > len(new.inputs) and all(a is b for a, b in shared):
        left_out = listed([wire.name for wire in old.inputs[len(new.inputs) :]])
        return [*found, f"it no longer reads {left_out}"]
    if len(old.inputs) != len(new.inputs):
        return [*found, f"the inputs become {listed([_source(wire) for wire in new.inputs])}"]
    if old.inputs != new.inputs and old.inputs == new.inputs[::-1]:
        return [*found, "the operands are swapped"]
    for slot, (was, now) in enumerate(zip(old.inputs, new.inputs, strict=True)):
        if was is now or same_literal(was, now):
            continue
        if was.fact.value is not None and was.fact.same_as(now.fact) and not was.node.inputs:
            found.append(f"the constant {was.name} is read from {now.name}, which equals it")
        elif all(not wire.node.inputs and wire.fact.value is not None for wire in (was, now)):
            change = _from_to(was.fact.value, now.fact.value)
            found.append(f"the constant {was.name} changes {change}")
        else:
            found.append(f"input {slot} changes from {_source(was)} to {_source(now)}")
    return found


def _from_to(old: Any, new: Any) -> str:
    shown = ["nothing" if each is None else show_setting(each) for each in (old, new)]
    if shown[0] == shown[1] and isinstance(old, float):
        shown = [repr(old), repr(new)]
    elif shown[0] == shown[1] and isinstance(old, np.ndarray):
        return _element_change(cast("Array", old), new)
    return f"from {shown[0]} to {shown[1]}"


def _element_change(old: Array, new: Array) -> str:
    if old.dtype != new.dtype:
        return f"from {old.dtype} to {new.dtype}"
    changed = np.flatnonzero(old != new)
    if not changed.size:
        return "in the sign of a zero"
    first = int(changed[0])
    change = f"from {old.flat[first]!s} to {new.flat[first]!s}"
    if old.size == 1:
        return change
    if old.ndim == 2 and np.array_equal(old.T, new):
        return "to its transpose"
    if factor := _common_factor(old, new):
        return f"by a factor of {show_setting(factor)}"
    position = np.array(np.unravel_index(first, old.shape)).tolist()
    return f"in {changed.size:,} of {old.size:,} elements, first at {position} {change}"


def _common_factor(old: Array, new: Array) -> float | None:
    """The number that all elements were multiplied by, as when a scale is folded into a weight."""
    if not is_float(old.dtype):
        return None
    with np.errstate(all="ignore"):
        largest = int(np.abs(old).argmax())
        factor = float(np.float64(new.flat[largest]) / np.float64(old.flat[largest]))
        if not np.isfinite(factor) or show_setting(factor) == "1":
            return None
        return factor if np.allclose(old * factor, new, rtol=_FACTOR_ROUNDING, atol=0) else None
