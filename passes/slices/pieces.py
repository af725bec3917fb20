"""Computing just a piece of a node's result, from pieces of its inputs.

The op's element says where each position reads, so a piece needs the image of its range. A window
of 3 with a stride of 2 and one pad reads `2*i + k - 1` for `k < 3`. The piece [0:4] so reads
[-1:8], which is one pad and [0:8] of the input. The op itself then says what it becomes.
"""

from collections.abc import Sequence
from dataclasses import replace

from ...graph import FactError, Graph, Node, Op, Patch, Wire
from ...graph.axes import Piece
from ...graph.element import Choice, Element, Fold, Number, Read, Regrouped, axes_of, parts
from ...graph.ops import Const, Pad, Slice
from ...graph.ops.spans import with_dim
from ...graph.symbolic import (
    Dim,
    Expr,
    Shape,
    Symbol,
    clamp,
    coordinate,
    dim_min,
    product,
    substitute,
    symbols_of,
)
from ..copies import is_copy
from ..rule import Declined
from .ranges import bounds_text

_Wiring = tuple[Op, Sequence[Wire]] | Declined


class Cutter:
    """Adds one piece to a patch, with `number` in its names. Its cut is not always empty."""

    def __init__(self, graph: Graph, patch: Patch, number: str = "") -> None:
        self._number = number
        self._graph = graph
        self._patch = patch
        self._parts: dict[tuple[Wire, Slice], Wire] = {}

    def piece(self, node: Node[Op], cut: Slice, passed: int = 0) -> Wire | Declined:
        """What `cut` would take of the node's result. `passed` counts slices looked through."""
        if len(node.outputs) > 1:
            return Declined(f"{node} has several results")
        if not node.op.pure:
            return Declined(f"{node} is not known to give the same result on every run")
        first = len(self._patch.nodes)
        try:
            if isinstance(node.op, Slice):
                recipe = self._through_slice(node.op, node.inputs[0], cut, passed)
            else:
                recipe = self._recipe(node, cut)
            if isinstance(recipe, Declined):
                return recipe
            new = self._patch.add_node(*recipe, f"{node.name}.piece{self._number}")
        except FactError as error:
            return Declined(f"{node} cannot be cut to {bounds_text(cut)}: {error}")
        if any(size.runtime for each in self._patch.nodes[first:] for size in each.op.symbols):
            return Declined(f"cutting {node} needs a size that depends on the data")
        if new.output.fact.shape != _shape_of_piece(node, cut):
            return Declined(f"a piece of {node} is not proved to span {bounds_text(cut)}")
        return new.inputs[0] if is_copy(new) else new.output

    def _part(self, wire: Wire, cut: Slice) -> Wire:
        """A slice of an input. Weights that nobody else reads are cut on the spot."""
        if (cut.start, cut.end) == (0, wire.fact.shape[cut.axis]):
            return wire
        if (wire, cut) not in self._parts:
            part = self._patch.add(cut, wire, name=f"{wire.node.name}.part{self._number}")
            is_weight = isinstance(wire.node.op, Const) and self._graph.sole_consumer(wire)
            if is_weight and not cut.symbols:
                part = self._patch.precompute(part)
            self._parts[wire, cut] = part
        return self._parts[wire, cut]

    def _recipe(self, node: Node[Op], cut: Slice) -> _Wiring:
        if (element := node.element) is None:
            if not node.inputs:
                return Declined(f"{node} reads nothing that could be cut instead")
            return Declined(f"it is not known which positions {node} reads")
        facts, shape = node.input_facts, _shape_of_piece(node, cut)
        linked = axes_of(element, facts, node.output.fact).output[cut.axis] is not None
        piece = Piece(cut.axis, cut.start, cut.end, shape, linked)
        if isinstance(element, Regrouped):
            if (rows := _whole_rows(facts[0].shape, node.output.fact.shape, cut)) is None:
                return Declined(f"{node} scatters {bounds_text(cut)} over the axes of {facts[0]}")
            images = [(0, rows)]
        else:
            images = _images(element, cut)
        choice = _choice_along(element, cut.axis)
        unread: list[int] = []
        if choice and images:  # the images may reach beyond the inputs
            reach = images[0][1]
            images = [(k, _clamped(image, facts[k].shape[image.axis])) for k, image in images]
            unread = [slot for slot, part in images if part.start == part.end]
            before, data = dim_min(reach.end, 0) - dim_min(reach.start, 0), images[0][1]
            after = reach.end - reach.start - before - (data.end - data.start)
            piece = replace(piece, before=before, after=after, only_pads=0 in unread)
        # Zero pads that vary with the sizes, or that are all that is read, need a Pad of their own.
        pads = piece.before, piece.after
        apart = choice and choice.otherwise == Number(0) and (piece.only_pads or symbols_of(pads))
        if apart:
            piece, unread = replace(piece, before=0, after=0, only_pads=False), []
        if (op := node.op.for_piece(piece, facts)) is None:
            return Declined(f"{node} works across axis {cut.axis}, or may stretch it at run time")
        if len(unread) == len(facts) > 0:
            return Declined(f"{bounds_text(cut)} takes nothing of {node}")
        inputs = list(node.inputs)
        for slot, part in images:
            inputs[slot] = self._part(inputs[slot], part)
        if apart:
            inputs[0] = zero_padded(self._patch, inputs[0], cut.axis, pads, node.name)
        return op, [wire for slot, wire in enumerate(inputs) if slot not in unread]

    def _through_slice(self, op: Slice, x: Wire, cut: Slice, passed: int) -> _Wiring:
        """A slice on another axis is passed only along with what feeds it, so none swap forever."""
        if op.axis == cut.axis:
            return Slice(op.axis, op.start + cut.start, op.start + cut.end), [x]
        fuses = isinstance(x.node.op, Slice) and x.node.op.axis == cut.axis
        if passed > x.fact.rank or not (fuses or self._graph.sole_consumer(x)):
            return Declined(f"swapping with a slice of {x.name} on axis {op.axis} gains nothing")
        piece = self.piece(x.node, cut, passed + 1)
        return piece if isinstance(piece, Declined) else (op, [piece])


def zero_padded(patch: Patch, x: Wire, axis: int, pads: tuple[Dim, Dim], name: str) -> Wire:
    widths = tuple(pads if k == axis else (0, 0) for k in range(x.fact.rank))
    return patch.add(
        Pad(widths), x, patch.const(0, x.fact.dtype, f"{name}.zero"), name=f"{name}.pad"
    )


def _shape_of_piece(node: Node[Op], cut: Slice) -> Shape:
    return with_dim(node.output.fact.shape, cut.axis, cut.end - cut.start)


def _images(element: Element, cut: Slice) -> list[tuple[int, Slice]]:
    """Each input axis that is read along the cut one, from the first place read to the last.

    That is all that is read if places ascend with the position, which an op that takes the piece
    vouches for.
    """
    position, found = coordinate(cut.axis), list(parts(element))
    over = [pair for part in found if isinstance(part, Fold) for pair in part.over]
    first: dict[Symbol, Dim] = {position: cut.start} | {k: 0 for k, _ in over}
    last: dict[Symbol, Dim] = {position: cut.end - 1} | {k: length - 1 for k, length in over}
    reads = {part.slot: part for part in reversed(found) if isinstance(part, Read)}
    return [
        (slot, Slice(axis, substitute(place, first), substitute(place, last) + 1))
        for slot, read in sorted(reads.items())
        for axis, place in enumerate(read.at)
        if isinstance(place, Expr) and position in place.symbols
    ]


def _choice_along(element: Element, axis: int) -> Choice | None:
    """The choice, if any, that keeps reads along the axis within their inputs."""
    choices = (part for part in parts(element) if isinstance(part, Choice))
    return next((each for each in choices if coordinate(axis) in symbols_of(each.limits)), None)


def _clamped(cut: Slice, length: Dim) -> Slice:
    return Slice(cut.axis, clamp(cut.start, 0, length), clamp(cut.end, 0, length))


def _whole_rows(before: Shape, after: Shape, cut: Slice) -> Slice | None:
    """A cut passes a reshape to an axis that starts where its own does, if it meets whole rows."""
    outer, length = product(after[: cut.axis]), after[cut.axis]
    for axis, dim in enumerate(before):
        if dim in (0, 1) or product(before[:axis]) != outer:
            continue
        if (rows := dim // length) * length == dim:
            return Slice(axis, cut.start * rows, cut.end * rows)
        row = length // dim
        if isinstance(row, int) and row * dim == length and cut.start % row == cut.end % row == 0:
            return Slice(axis, cut.start // row, cut.end // row)
    return None
