"""Replacing a node by the pieces that its slices want, and each slice by its pieces."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ...graph import Fact, Graph, Node, Op, Patch, Undetermined, Wire
from ...graph.ops import Broadcast, Concat, Slice, Windowed
from ...graph.symbolic import is_runtime
from ..rule import Declined
from .pieces import Cutter
from .ranges import boundaries_of

MAX_PIECES = 16
"""Past this many, one large node is faster than its pieces."""


@dataclass(frozen=True)
class PieceReader:
    """A slice, and the pieces that it takes: none if it is empty, several if they are joined."""

    name: str
    start: str
    end: str
    pieces: tuple[int, ...]


@dataclass(frozen=True)
class SliceRewiring:
    """For the picture. `pieces` names a node between each two boundaries, or is "" for a gap."""

    producer: str
    op: str
    axis: int
    length: str
    boundaries: tuple[str, ...]
    pieces: tuple[str, ...]
    takers: tuple[PieceReader, ...]


def rewire(
    graph: Graph, producer: Node[Op], slices: Sequence[Node[Slice]]
) -> tuple[Patch, SliceRewiring] | Declined:
    """The slices all read the producer on one axis. They may overlap, leave gaps or be empty."""
    axis = slices[0].op.axis
    length = slices[0].inputs[0].fact.shape[axis]
    cuts = dict.fromkeys(each.op for each in slices if each.op.start != each.op.end)
    if len({bound for cut in cuts for bound in (cut.start, cut.end)}) > MAX_PIECES + 1:
        return Declined(f"its slices would cut it into more than {MAX_PIECES} pieces")
    if (boundaries := boundaries_of(cuts, length)) is None:
        return Declined("the order of its slices' bounds depends on the sizes")
    if cuts and len(boundaries) == 2:
        return Declined(f"all of axis {axis} is taken, so there is nothing to cut")
    spans = {cut: range(boundaries.index(cut.start), boundaries.index(cut.end)) for cut in cuts}
    wanted = {place for span in spans.values() for place in span}
    if len(wanted) > 1 and _needs_margins(producer.op, axis):
        return Declined(f"the windows of {producer} would reach from each piece into the next")

    patch = Patch()
    pieces: dict[int, Wire] = {}
    for place, (start, end) in enumerate(pairwise(boundaries)):
        if place in wanted:
            cutter = Cutter(graph, patch, str(len(pieces)) if len(wanted) > 1 else "")
            piece = cutter.piece(producer, Slice(axis, start, end))
            if isinstance(piece, Declined):
                return piece
            pieces[place] = piece

    results: dict[Slice, Wire] = {}
    takers: list[PieceReader] = []
    for each in slices:
        span = spans.get(each.op, ())
        if each.op not in results:
            results[each.op] = _joined(patch, [pieces[place] for place in span], each)
        patch.shunt(each.output, results[each.op])
        takers.append(PieceReader(each.name, str(each.op.start), str(each.op.end), tuple(span)))
    names = (pieces[k].node.name if k in pieces else "" for k in range(len(boundaries) - 1))
    return patch, SliceRewiring(
        producer.name,
        producer.op.label,
        axis,
        str(length),
        tuple(map(str, boundaries)),
        tuple(names),
        tuple(takers),
    )


def _needs_margins(op: Op, axis: int) -> bool:
    return isinstance(op, Windowed) and axis > 1 and not op.windows[axis - 2].pointwise


def _joined(patch: Patch, pieces: Sequence[Wire], taker: Node[Slice]) -> Wire:
    if len(pieces) > 1:
        return patch.add(Concat(taker.op.axis), *pieces, name=f"{taker.name}.joined")
    return pieces[0] if pieces else empty_tensor(patch, taker.output.fact, f"{taker.name}.empty")


def empty_tensor(patch: Patch, fact: Fact, name: str) -> Wire:
    """A tensor with no elements, which so depends on nothing but sizes."""
    if 0 not in fact.shape or any(map(is_runtime, fact.shape)):
        raise Undetermined(f"an empty {fact} cannot be made from the inputs' sizes")
    fixed = [dim if isinstance(dim, int) else 1 for dim in fact.shape]
    nothing = patch.const(np.empty(fixed, fact.dtype), name=name)
    if nothing.fact.shape == fact.shape:
        return nothing
    return patch.add(Broadcast(fact.shape), nothing, name=name)
