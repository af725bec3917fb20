"""`narrow-to-roi`: compute only the range of an axis that a region lies in."""

from collections.abc import Iterator

import numpy as np

from ...graph import Fact, Graph, Node, Op, Patch, Wire
from ...graph.ops import Conv, ConvTranspose, EinSum, Gather, Slice
from ...graph.symbolic import is_runtime, span, typical_value
from ..driver import Pass
from ..rule import Declined, rule
from ..slices.pieces import Cutter, zero_padded
from ..slices.ranges import bounds_text, contains
from ..wording import listed

_PAD_COST = 2  # in multiplications per element


@rule()
def narrow_for_readers(graph: Graph, node: Node[Op]) -> Patch | Declined:
    """A node that only gathers and slices read computes just the range that they pick from."""
    wire = node.output
    if isinstance(cuts := _demanded_ranges(wire), Declined):
        return cuts
    cut = next((cut for cut in cuts if all(_picks(each, cut) for each in wire.readers)), None)
    if cut is None:
        return Declined("not all of its readers pick positions along an axis of its region")
    patch = Patch()
    if isinstance(piece := Cutter(graph, patch).piece(node, cut), Declined):
        return piece
    for reader in wire.consumers:
        patch.shunt(reader.output, _pick_again(patch, reader, piece, cut))
    return patch.because(
        f"Axis {cut.axis} of {wire.name} is read only within {bounds_text(cut)}, by "
        f"{listed([each.name for each in wire.consumers])}, so {node.name} computes just that."
    )


@rule(on=(EinSum, Conv, ConvTranspose))
def narrow_and_pad(graph: Graph, node: Node[Op]) -> Patch | Declined:
    """A costly node computes just the range that matters, and zeros stand in for the rest."""
    wire = node.output
    if isinstance(cuts := _demanded_ranges(wire), Declined):
        return cuts
    cut, share = cuts[0], _share(wire, cuts[0])
    if (1 - share) * typical_value(node.traits.terms) < _PAD_COST or share > 0.75:
        return Declined(f"padding {bounds_text(cut)} back out would cost what it saves")
    patch = Patch()
    if isinstance(piece := Cutter(graph, patch).piece(node, cut), Declined):
        return piece
    length = wire.fact.shape[cut.axis]
    padded = zero_padded(patch, piece, cut.axis, (cut.start, length - cut.end), node.name)
    return patch.shunt(wire, padded).because(
        f"{wire.name} matters only where {wire.region}, so {node.op.label} {node.name} computes "
        f"{bounds_text(cut)} of {length} on axis {cut.axis}, and the rest is zeros."
    )


def _demanded_ranges(wire: Wire) -> list[Slice] | Declined:
    """The ranges that hold the region and leave something out, the narrowest first."""
    if wire.region is None:
        return Declined("it has no region")
    if wire.region.if_finite:
        return Declined("a NaN outside its region would reach an output, so all is computed")
    cuts = [cut for cut in _spans(wire) if 0 < _share(wire, cut) < 1]
    if not cuts:
        return Declined(f"its region, {wire.region}, lies in no shorter range of any axis")
    return sorted(cuts, key=lambda cut: _share(wire, cut))


def _spans(wire: Wire) -> Iterator[Slice]:
    assert wire.region is not None
    for axis in wire.region.axes:
        cut = Slice(axis, *span(wire.region.predicate, axis, wire.fact.shape))
        if not any(map(is_runtime, (cut.start, cut.end, wire.fact.shape[axis]))):
            yield cut


def _share(wire: Wire, cut: Slice) -> float:
    return typical_value(cut.end - cut.start) / max(typical_value(wire.fact.shape[cut.axis]), 1)


def _picks(reader: Node[Op], cut: Slice) -> bool:
    op = reader.op
    if isinstance(op, Slice) and op.axis == cut.axis:
        return contains(cut, op)
    if not isinstance(op, Gather) or op.axis != cut.axis or reader.output.region is not None:
        return False  # with a region of its own, it may hold indices outside the range
    indices = reader.inputs[1].fact
    return indices.value is not None and (indices.small or not cut.symbols)


def _pick_again(patch: Patch, reader: Node[Op], piece: Wire, cut: Slice) -> Wire:
    if isinstance(op := reader.op, Slice):
        moved = Slice(op.axis, op.start - cut.start, op.end - cut.start)
        return patch.add(moved, piece, name=reader.name)
    table, indices = reader.input_facts
    old = indices.constant().astype(object)
    new = np.where(old < 0, old + table.shape[cut.axis], old) - cut.start
    rows = patch.literal(Fact.of_dims(new, indices.dtype), f"{reader.name}.indices")
    return patch.add(op, piece, rows, name=reader.name)


NARROW_TO_ROI = Pass(
    "narrow-to-roi",
    "Compute only the range of an axis that a region lies in.",
    [narrow_for_readers, narrow_and_pad],
    backward=True,
)
