"""Computing just a piece of a node's result, from pieces of its inputs."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

from ...graph import FactError, Graph, Node, Op, Patch, Wire
from ...graph.ops import (
    Broadcast,
    Concat,
    Const,
    Conv,
    ConvTranspose,
    Pad,
    Range,
    Reshape,
    Slice,
    Windowed,
)
from ...graph.ops.spans import with_dim
from ...graph.symbolic import product
from ..rule import Declined
from .ranges import bounds_text, overlap, takes_something, unpadded

Recipe = tuple[Op, Sequence[Wire]] | Wire | Declined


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
            if isinstance(recipe, tuple):
                name = f"{node.name}.piece{self._number}"
                recipe = self._patch.add(recipe[0], *recipe[1], name=name)
        except FactError as error:
            return Declined(f"{node} cannot be cut to {bounds_text(cut)}: {error}")
        if isinstance(recipe, Declined):
            return recipe
        if any(size.runtime for new in self._patch.nodes[first:] for size in new.op.symbols):
            return Declined(f"cutting {node} needs a size that depends on the data")
        if recipe.fact.shape != with_dim(node.output.fact.shape, cut.axis, cut.end - cut.start):
            return Declined(f"a piece of {node} is not proved to span {bounds_text(cut)}")
        return recipe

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

    def _recipe(self, node: Node[Any], cut: Slice) -> Recipe:
        op: Op = node.op
        if isinstance(op, Range):
            return replace(op, start=op.start + cut.start * op.step, count=cut.end - cut.start), ()
        if not node.inputs:
            return Declined(f"{node} reads nothing that could be cut instead")
        if isinstance(op, Reshape):
            return self._through_reshape(node, cut)
        if isinstance(op, Concat) and op.axis == cut.axis:
            return self._through_concat(node, cut)
        if isinstance(op, Pad) and op.widths[cut.axis] != (0, 0):
            return self._through_pad(node, cut)
        if isinstance(op, Windowed) and cut.axis > 0:
            if not takes_something(cut, node.output.fact.shape[cut.axis] if cut.axis > 1 else 1):
                return Declined(f"{bounds_text(cut)} may be empty, which {node} cannot compute")
            if cut.axis > 1 and not isinstance(op, ConvTranspose):
                return self._through_window(node, cut)
            if cut.axis == 1 and isinstance(op, Conv) and op.groups > 1:
                return self._through_groups(node, cut)
        return self._along_axes(node, cut)

    def _along_axes(self, node: Node[Op], cut: Slice) -> Recipe:
        """Cut every input axis that runs along the cut one. A stretched axis stays whole."""
        op, output = node.op, node.output.fact
        mapping = op.axes(node.input_facts, output)
        if mapping is None:
            return Declined(f"it is not known which positions {node} reads")
        if mapping.output[cut.axis] is None:
            return Declined(f"{node} works across axis {cut.axis}, or may stretch it at run time")
        inputs = list(node.inputs)
        for slot, axis in mapping.sources(cut.axis):
            part = replace(cut, axis=axis)
            fresh = inputs[slot] is node.inputs[slot]  # not so on an EinSum's diagonal
            inputs[slot] = (
                self._part(inputs[slot], part)
                if fresh
                else self._patch.add(part, inputs[slot], name=f"{node.name}.diagonal")
            )
        if isinstance(op, Broadcast):
            op = Broadcast(with_dim(op.shape, cut.axis, cut.end - cut.start))
        return op, inputs

    def _through_slice(self, op: Slice, x: Wire, cut: Slice, passed: int) -> Recipe:
        """A slice on another axis is passed only along with what feeds it, so none swap forever."""
        if op.axis == cut.axis:
            return Slice(op.axis, op.start + cut.start, op.start + cut.end), [x]
        fuses = isinstance(x.node.op, Slice) and x.node.op.axis == cut.axis
        if passed > x.fact.rank or not (fuses or self._graph.sole_consumer(x)):
            return Declined(f"swapping with a slice of {x.name} on axis {op.axis} gains nothing")
        piece = self.piece(x.node, cut, passed + 1)
        return piece if isinstance(piece, Declined) else (op, [piece])

    def _through_reshape(self, node: Node[Reshape], cut: Slice) -> Recipe:
        """The cut passes to an axis that starts where its own does, if it meets whole rows."""
        (x,), shape = node.inputs, node.op.shape
        smaller = Reshape(with_dim(shape, cut.axis, cut.end - cut.start))
        outer, length = product(shape[: cut.axis]), shape[cut.axis]
        for axis, dim in enumerate(x.fact.shape):
            if dim in (0, 1) or product(x.fact.shape[:axis]) != outer:
                continue
            if (rows := dim // length) * length == dim:
                return smaller, [self._part(x, Slice(axis, cut.start * rows, cut.end * rows))]
            row = length // dim
            if (
                isinstance(row, int)
                and row * dim == length
                and cut.start % row == cut.end % row == 0
            ):
                return smaller, [self._part(x, Slice(axis, cut.start // row, cut.end // row))]
        return Declined(f"{node} scatters {bounds_text(cut)} over the axes of {x.fact}")

    def _through_concat(self, node: Node[Concat], cut: Slice) -> Recipe:
        lengths = [wire.fact.shape[cut.axis] for wire in node.inputs]
        cuts = map(overlap, [cut] * len(lengths), accumulate(lengths, initial=0), lengths)
        taken = zip(node.inputs, cuts, strict=True)
        parts = [self._part(wire, each) for wire, each in taken if each.start != each.end]
        if not parts:
            return Declined(f"{bounds_text(cut)} takes nothing of {node}")
        return (node.op, parts) if len(parts) > 1 else parts[0]

    def _through_pad(self, node: Node[Pad], cut: Slice) -> Recipe:
        (x, fill), widths = node.inputs, list(node.op.widths)
        before, data, after = unpadded(cut, widths[cut.axis][0], x.fact.shape[cut.axis])
        if node.op.mode != "constant" and (before, after) != (0, 0):
            return Declined(f"{bounds_text(cut)} reaches into the {node.op.mode} pads of {node}")
        if data.start == data.end:
            shape = with_dim(node.output.fact.shape, cut.axis, cut.end - cut.start)
            return Broadcast(shape), [fill]
        widths[cut.axis] = before, after
        if all(pair == (0, 0) for pair in widths):
            return self._part(x, data)
        return replace(node.op, widths=tuple(widths)), [self._part(x, data), fill]

    def _through_window(self, node: Node[Windowed], cut: Slice) -> Recipe:
        """The input is cut to what the remaining windows see, and keeps the pads that they meet."""
        (x, *weights), windows = node.inputs, list(node.op.windows)
        window = windows[cut.axis - 2]
        seen = Slice(
            cut.axis, cut.start * window.stride, (cut.end - 1) * window.stride + window.extent
        )
        before, data, after = 0, seen, 0
        if window.before or window.after:
            before, data, after = unpadded(seen, window.before, x.fact.shape[cut.axis])
        part = self._part(x, data)
        if not (isinstance(before, int) and isinstance(after, int)) or data.start == data.end:
            if not isinstance(node.op, Conv):
                return Declined(f"how far {bounds_text(cut)} meets the pads of {node} varies")
            widths = [(before, after) if k == cut.axis else (0, 0) for k in range(x.fact.rank)]
            zero = self._patch.const(0, x.fact.dtype, f"{node.name}.zero")
            part = self._patch.add(Pad(tuple(widths)), part, zero, name=f"{node.name}.pad")
            before = after = 0
        windows[cut.axis - 2] = window._replace(before=before, after=after)
        return replace(node.op, windows=tuple(windows)), [part, *weights]

    def _through_groups(self, node: Node[Conv], cut: Slice) -> Recipe:
        """Whole groups of filters go, with the input channels that only they read."""
        x, *weights = node.inputs
        filters, channels = weights[0].fact.shape[:2]
        share = filters // node.op.groups
        first, past = cut.start // share, cut.end // share
        groups = past - first
        if not isinstance(groups, int) or (first * share, past * share) != (cut.start, cut.end):
            return Declined(f"{bounds_text(cut)} splits a group of {share} filters of {node}")
        inputs = [self._part(x, Slice(1, first * channels, past * channels))]
        inputs += [self._part(wire, replace(cut, axis=0)) for wire in weights]
        return replace(node.op, groups=groups), inputs
