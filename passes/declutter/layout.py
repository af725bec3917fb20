"""Chains of ops that only move elements."""

from itertools import pairwise

from ...graph import Graph, Node, Op, Patch
from ...graph.facts import broadcast_shapes, show_dims
from ...graph.ops import (
    AddAxes,
    Binary,
    Broadcast,
    Concat,
    Iff,
    RemoveAxes,
    Reshape,
    Slice,
    Transpose,
)
from ...graph.places import nonempty
from ...graph.symbolic import Dim, Shape, is_runtime
from ..rule import Declined, rule
from ..wording import counted, listed

_REGROUPINGS = (Reshape, AddAxes, RemoveAxes)


@rule(on=_REGROUPINGS)
def fuse_reshapes(graph: Graph, node: Node[Op]) -> Patch | Declined:
    """Of two ops in a row that only regroup axes, just the last shape matters."""
    inner = graph.producer(node.inputs[0])
    if not isinstance(inner.op, _REGROUPINGS):
        return Declined("its input is not a reshape, and does not add or remove axes")
    (x,) = inner.inputs
    before, after = x.fact.shape, node.output.fact.shape
    route = " → ".join(map(show_dims, (before, inner.output.fact.shape, after)))
    if before == after:
        return Patch.bypass(node, x).because(f"{route} gives back {x.name} unchanged.")
    fused = _regrouping(before, after)
    if isinstance(fused, Reshape) and any(map(is_runtime, after)):
        return Declined("one Reshape would need a size that depends on the data")
    return Patch.replace(node, fused, [x]).because(f"{route} takes one {fused.label}.")


def _regrouping(before: Shape, after: Shape) -> Op:
    """The plainest op from one shape to the other."""
    if added := _unit_axes_between(before, after):
        return AddAxes(added)
    if removed := _unit_axes_between(after, before):
        return RemoveAxes(removed)
    return Reshape(after)


def _unit_axes_between(short: Shape, long: Shape) -> tuple[int, ...]:
    """Where `long` has extra axes of length 1, if that is all that it has more."""
    extra: list[int] = []
    for axis, dim in enumerate(long):
        if short[axis - len(extra) :][:1] != (dim,):
            extra.append(axis)
    fits = len(short) + len(extra) == len(long) and all(long[axis] == 1 for axis in extra)
    return tuple(extra) if fits else ()


@rule(on=Transpose)
def fuse_transposes(graph: Graph, node: Node[Transpose]) -> Patch | Declined:
    """Two transposes in a row are one, or none."""
    inner = graph.producer(node.inputs[0])
    if not isinstance(inner.op, Transpose):
        return Declined("its input is not a transpose")
    fused = Transpose(tuple(inner.op.perm[axis] for axis in node.op.perm))
    route = f"Transposing by {inner.op.describe()} and then by {node.op.describe()}"
    if list(fused.perm) == sorted(fused.perm):
        return Patch.bypass(node, *inner.inputs).because(f"{route} changes nothing.")
    return Patch.replace(node, fused, inner.inputs).because(f"{route} is {fused.describe()}.")


@rule(on=_REGROUPINGS)
def unwrap_transpose(graph: Graph, node: Node[Op]) -> Patch | Declined:
    """Merging axes, transposing and splitting them again needs no merging."""
    middle = graph.producer(node.inputs[0])
    if not isinstance(middle.op, Transpose) or graph.sole_consumer(middle.output) is None:
        return Declined("its input is not a transpose that only it reads")
    merge = graph.producer(middle.inputs[0])
    if not isinstance(merge.op, _REGROUPINGS):
        return Declined("the transpose does not follow a reshape")
    shape = node.output.fact.shape
    if (groups := _merged_axes(shape, middle.output.fact.shape)) is None:
        return Declined(f"it does more than split the axes of {middle.name}")
    order = [
        axis for _, group in sorted(zip(middle.op.perm, groups, strict=True)) for axis in group
    ]
    (x,), unmerged = merge.inputs, tuple(shape[axis] for axis in order)
    patch = Patch()
    if x.fact.shape != unmerged:
        if any(map(is_runtime, unmerged)):
            return Declined("the new Reshape would need a size that depends on the data")
        x = patch.add(_regrouping(x.fact.shape, unmerged), x, name=merge.name)
    whole = Transpose(tuple(map(order.index, range(len(shape)))))
    return patch.shunt(node.output, patch.add(whole, x, name=middle.name)).because(
        f"{merge.name}, {middle.name} and {node.name} "
        f"only transpose {show_dims(unmerged)} by {whole.describe()}."
    )


def _merged_axes(before: Shape, after: Shape) -> list[list[int]] | None:
    """For each axis of `after`, the run of axes of `before` that it is made of."""
    before, after = nonempty(before, after)
    axes = iter(range(len(before)))
    groups: list[list[int]] = []
    for dim in after:
        groups.append([])
        size: Dim = 1
        while size != dim:
            if (axis := next(axes, None)) is None:
                return None
            groups[-1].append(axis)
            size *= before[axis]
    return groups if next(axes, None) is None else None


@rule(on=(Binary, Iff, Broadcast))
def drop_broadcast(graph: Graph, node: Node[Op]) -> Patch | Declined:
    """An op that stretches its inputs anyway needs no Broadcast before it."""
    shape = node.output.fact.shape
    for slot, wire in enumerate(node.inputs):
        if not isinstance(wire.node.op, Broadcast):
            continue
        (small,) = wire.node.inputs
        inputs = [*node.inputs[:slot], small, *node.inputs[slot + 1 :]]
        stretched = broadcast_shapes(*(each.fact.shape for each in inputs))
        if isinstance(node.op, Broadcast) or stretched == shape:
            return Patch.replace(node, node.op, inputs).because(
                f"{node.op.label} {node.name} stretches {small.fact} to {show_dims(shape)} "
                f"without {wire.node.name}."
            )
    return Declined("it reads no Broadcast, or only ones that give its result its shape")


@rule(on=Concat)
def drop_empty_parts(graph: Graph, node: Node[Concat]) -> Patch | Declined:
    """A concatenation needs no parts of length 0."""
    parts = [wire for wire in node.inputs if wire.fact.shape[node.op.axis] != 0]
    if len(parts) in (0, len(node.inputs)):
        return Declined("it has no empty parts beside others")
    patch = Patch.replace(node, node.op, parts) if parts[1:] else Patch.bypass(node, *parts)
    empties = counted(len(node.inputs) - len(parts), "empty part")
    return patch.because(f"Concat {node.name} gives the same without its {empties}.")


@rule(on=Concat)
def rejoin_slices(graph: Graph, node: Node[Concat]) -> Patch | Declined:
    """Neighbouring slices of one tensor, joined again in order, are one slice."""
    parts = [wire.node for wire in node.inputs]
    cuts = [part.op for part in parts if isinstance(part.op, Slice)]
    if len(cuts) < len(parts) or len({part.inputs for part in parts}) > 1:
        return Declined("its parts are not all slices of one tensor")
    axis = node.op.axis
    if any(cut.axis != axis for cut in cuts) or any(a.end != b.start for a, b in pairwise(cuts)):
        return Declined(f"its slices do not follow each other along axis {axis}")
    (x,), whole = parts[0].inputs, Slice(axis, cuts[0].start, cuts[-1].end)
    return Patch.replace(node, whole, [x]).because(
        f"{listed([part.name for part in parts])}, joined, are {whole.describe()} of {x.name}."
    )
