"""The rules that move slices."""

from typing import cast

from ...graph import Graph, Node, Op, Patch, Wire
from ...graph.facts import show_dims
from ...graph.ops import Concat, Gather, RemoveAxes, Slice
from ...graph.symbolic import Dim, is_runtime, provably_le, provably_lt
from ..rule import Declined, rule
from ..wording import counted, listed
from .crossed import shared_range, take_from_piece
from .merged import piece_of_split
from .pieces import Cutter
from .ranges import bounds_text
from .rewiring import MAX_PIECES, rewire


@rule(on=Slice)
def fuse_slices(graph: Graph, node: Node[Slice]) -> Patch | Declined:
    """Two slices in a row on one axis are one slice."""
    inner = graph.producer(node.inputs[0])
    if not isinstance(inner.op, Slice) or inner.op.axis != node.op.axis:
        return Declined("its input is not a slice on the same axis")
    offset = inner.op.start
    fused = Slice(node.op.axis, offset + node.op.start, offset + node.op.end)
    return Patch.replace(node, fused, inner.inputs).because(
        f"{bounds_text(node.op)} of {bounds_text(inner.op)} on axis {fused.axis} "
        f"is {bounds_text(fused)} of {inner.inputs[0].name}."
    )


@rule(on=Slice)
def slice_of_concat(graph: Graph, node: Node[Slice]) -> Patch | Declined:
    """A slice that lies within one part of a concatenation reads that part."""
    whole, cut = graph.producer(node.inputs[0]), node.op
    if whole.op != Concat(cut.axis):
        return Declined("its input is not a concatenation on the same axis")
    if len(whole.inputs) > MAX_PIECES**2:
        return Declined(f"{whole} has more than {MAX_PIECES**2} parts to search")
    offset: Dim = 0
    for part in whole.inputs:
        length = part.fact.shape[cut.axis]
        within = Slice(cut.axis, cut.start - offset, cut.end - offset)
        if (
            not is_runtime(offset)
            and provably_le(0, within.start)
            and provably_le(within.end, length)
        ):
            all_of_it = (within.start, within.end) == (0, length)
            patch = Patch.bypass(node, part) if all_of_it else Patch.replace(node, within, [part])
            return patch.because(
                f"{bounds_text(cut)} of {whole.name} is {bounds_text(within)} of {part.name}."
            )
        offset += length
    return Declined(f"{bounds_text(cut)} is not proved to lie within one part of {whole}")


@rule(on=Slice)
def push_slice(graph: Graph, node: Node[Slice]) -> Patch | Declined:
    """A slice that alone reads a node moves above it, and the node computes only what is kept."""
    (wire,) = node.inputs
    if graph.is_output(wire):
        return Declined(f"{wire.name} is an output of the model, so all of it is needed")
    if len(wire.readers) > 1:
        others = counted(len(wire.readers) - 1, "other reader")
        return Declined(f"{wire.name} has {others}; ask about fan-out-slices at {wire.node.name}")
    if isinstance(rewired := rewire(graph, wire.node, [node]), Declined):
        return rewired
    patch, picture = rewired
    return patch.because(
        f"Only {bounds_text(node.op)} of {picture.length} on axis {picture.axis} is read, "
        f"so {picture.op} {picture.producer} computes just that.",
        picture,
    )


@rule(on=Slice)
def slice_merged_rows(graph: Graph, node: Node[Slice]) -> Patch | Declined:
    """A slice of an axis that a reshape split off passes the node that worked on merged rows."""
    (wire,), cut, patch = node.inputs, node.op, Patch()
    if graph.is_output(wire) or any(each.op != cut for each in wire.consumers):
        return Declined(f"more than {bounds_text(cut)} of {wire.name} is needed")
    if isinstance(piece := piece_of_split(graph, patch, wire.node, cut), Declined):
        return piece
    for each in wire.consumers:
        patch.shunt(each.output, piece)
    (merged,), (fewer,) = wire.node.inputs, piece.node.inputs
    return patch.because(
        f"Only {bounds_text(cut)} of axis {cut.axis} is read once {merged.name} is split, so "
        f"{merged.node.op.label} {merged.node.name} computes {show_dims(fewer.fact.shape)} "
        f"instead of {show_dims(merged.fact.shape)}."
    )


@rule(on=Op)
def share_slice(graph: Graph, node: Node[Op]) -> Patch | Declined:
    """A node whose readers slice it on two axes computes the widest range that they take."""
    whole = node.output
    if len(whole.readers) < 2:
        return Declined("it does not have several readers")
    if (found := shared_range(graph, whole)) is None:
        return Declined("its readers do not all slice it, some on two axes, within one range")
    cut, takers = found
    patch = Patch()
    if isinstance(piece := Cutter(graph, patch).piece(node, cut), Declined):
        return piece
    take_from_piece(patch, takers, whole, piece, cut)
    return patch.because(
        f"Every reader of {whole.name} stays within {bounds_text(cut)} of axis {cut.axis}, "
        f"so {node.op.label} {node.name} computes just that."
    )


@rule(on=Op)
def fan_out_slices(graph: Graph, node: Node[Op]) -> Patch | Declined:
    """A node that only slices read is cut at all their bounds, and each takes its own pieces."""
    wire = node.output
    if len(wire.readers) < 2:
        return Declined("it does not have several readers")
    if graph.is_output(wire):
        return Declined("it is an output of the model, so all of it is needed")
    if other := next((each for each in wire.consumers if not isinstance(each.op, Slice)), None):
        return Declined(f"{other} reads all of it")
    slices = cast("list[Node[Slice]]", wire.consumers)
    if len({each.op.axis for each in slices}) > 1:
        return Declined("its slices are on different axes")
    if isinstance(rewired := rewire(graph, node, slices), Declined):
        return rewired
    patch, picture = rewired
    pieces = counted(sum(map(bool, picture.pieces)), "piece")
    return patch.because(
        f"{picture.op} {node.name} is only read at {listed([bounds_text(s.op) for s in slices])} "
        f"of axis {picture.axis}, so it becomes {pieces}.",
        picture,
    )


@rule(on=Gather)
def gather_as_slice(graph: Graph, node: Node[Gather]) -> Patch | Declined:
    """Picking one constant index is a slice, which is worth saying if the slice can then move."""
    (table, index), axis = node.inputs, node.op.axis
    if index.fact.value is None or index.fact.shape not in ((), (1,)):
        return Declined("it does not pick one constant index")
    if graph.is_output(table) or len(table.readers) > MAX_PIECES:
        return Declined(f"{table.name} is needed whole, or has more than {MAX_PIECES} readers")
    if other := next((each for each in table.consumers if not _cuts(each, axis)), None):
        return Declined(f"{other} keeps a slice from moving above {table.node.name}")
    (position,), length = index.fact.ints(), table.fact.shape[axis]
    start = position if position >= 0 else length + position
    # Alone, the slice rejects what the Gather did. Beside others, its bounds would cut theirs too.
    unsure = len(table.readers) > 1 and not (provably_le(0, start) and provably_lt(start, length))
    if unsure or is_runtime(start) or provably_lt(start, 0) or provably_le(length, start):
        return Declined(f"the index {position} is not known to lie within {length}")
    cut = Slice(axis, start, start + 1)
    trial = Cutter(graph, Patch()).piece(table.node, cut)
    if isinstance(trial, Declined) and not _passes_split(graph, table, cut):
        return trial
    patch = Patch(node.name)
    picked = patch.add(cut, table)
    if index.fact.rank == 0:
        picked = patch.add(RemoveAxes((axis,)), picked)
    return patch.shunt(node.output, picked).because(
        f"Gather {node.name} picks index {position} of axis {axis}: the slice {bounds_text(cut)}."
    )


def _passes_split(graph: Graph, table: Wire, cut: Slice) -> bool:
    alone = graph.sole_consumer(table) is not None
    return alone and not isinstance(piece_of_split(graph, Patch(), table.node, cut), Declined)


def _cuts(node: Node[Op], axis: int) -> bool:
    if isinstance(node.op, Gather):
        index = node.inputs[1].fact
        return node.op.axis == axis and index.value is not None and index.size == 1
    return isinstance(node.op, Slice) and node.op.axis == axis
