"""Readers that slice a wire on two axes, in either order.

A residual and a convolution may read `x[8:16][:, 8:16]` and `x[:, 6:18][6:18]`. The slices right
below `x` are on different axes, yet on each axis only [6:18] is needed.
"""

from collections.abc import Sequence
from typing import cast

from ...graph import Graph, Node, Patch, Wire
from ...graph.ops import Slice
from .ranges import widest


def shared_range(graph: Graph, wire: Wire) -> tuple[Slice, list[Node[Slice]]] | None:
    """A slice that holds all that is read and leaves something out, and the slices within it."""
    if not _only_sliced(graph, wire):
        return None
    below = (x for reader in wire.consumers for x in (reader, *reader.output.consumers))
    axes = sorted({each.op.axis for each in below if isinstance(each.op, Slice)})
    for axis in axes if len(axes) > 1 else ():  # on one axis, `fan-out-slices` does it
        takers = _slices_below(graph, wire, axis)
        cut = widest([each.op for each in takers])
        if cut and cut.end - cut.start not in (0, wire.fact.shape[axis]):
            return cut, takers
    return None


def _slices_below(graph: Graph, wire: Wire, axis: int) -> list[Node[Slice]]:
    """The slices on that axis through which all of the wire is read; none if some is not."""
    found: list[Node[Slice]] = []
    for reader in cast("list[Node[Slice]]", wire.consumers):
        if reader.op.axis == axis:
            found.append(reader)
        elif _only_sliced(graph, reader.output):
            found += cast("list[Node[Slice]]", reader.output.consumers)
        else:
            return []
    return found if all(each.op.axis == axis for each in found) else []


def _only_sliced(graph: Graph, wire: Wire) -> bool:
    return not graph.is_output(wire) and all(isinstance(x.op, Slice) for x in wire.consumers)


def take_from_piece(
    patch: Patch, takers: Sequence[Node[Slice]], whole: Wire, piece: Wire, cut: Slice
) -> None:
    """Each of the slices below `whole` takes the same elements from its piece."""
    parts = {whole: piece}
    for taker in takers:
        (source,), own = taker.inputs, taker.op
        if source not in parts:
            parts[source] = patch.add(source.node.op, piece, name=source.node.name)
        part = parts[source]
        if own != cut:
            moved = Slice(own.axis, own.start - cut.start, own.end - cut.start)
            part = patch.add(moved, part, name=taker.name)
        patch.shunt(taker.output, part)
