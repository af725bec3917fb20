"""Cutting a node that works on merged axes, such as a Gemm on `[batch*seq, 768]`.

The last token of `[batch, seq, 768]` is every `seq`-th row of the merged tensor, which is no range.
But a node that treats all rows alike can be given any of them. So each of its inputs is split, cut
and merged again, and the node itself stays what it was:

    Slice(Reshape[batch, seq, 768](Relu(x)))
    Reshape[batch, 1, 768](Relu(Reshape[batch, 768](Slice(Reshape[batch, seq, 768](x)))))

The slice again reads a split, one node higher. It goes on until a split meets the merge it undoes.
"""

from ...graph import FactError, Graph, Node, Op, Patch, Wire
from ...graph.axes import Piece
from ...graph.element import Regrouped, axes_of
from ...graph.ops import Reshape, Slice
from ...graph.ops.spans import with_dim
from ...graph.places import regroupings
from ...graph.symbolic import Shape, is_runtime, product
from ..rule import Declined


def piece_of_split(graph: Graph, patch: Patch, split: Node[Op], cut: Slice) -> Wire | Declined:
    """What `cut` would take of a reshape's result, from fewer rows of the node above it."""
    if not isinstance(split.op, Reshape):
        return Declined(f"{split} is not a reshape")
    (x,), after = split.inputs, split.output.fact.shape
    if cut.end - cut.start in (0, after[cut.axis]):
        return Declined(f"it takes nothing or all of axis {cut.axis}")
    groups = (each for each in regroupings(x.fact.shape, after) if cut.axis in each[1])
    olds, news = next(groups, ((), ()))
    if len(olds) != 1 or len(news) < 2:
        return Declined(f"{split} does not split axis {cut.axis} off one axis of {x.fact}")
    node, (axis,), lengths = x.node, olds, tuple(after[k] for k in news)
    if graph.sole_consumer(x) is None:
        return Declined(f"{x.name} is also needed elsewhere")
    if isinstance(node.op, Slice) or isinstance(element := node.element, Regrouped):
        return Declined(f"passing {node} gains nothing")  # and two slices would swap forever
    if element is None or len(node.outputs) > 1 or not node.op.pure:
        return Declined(f"it is not known which positions {node} reads")
    sources = axes_of(element, node.input_facts, x.fact).sources(axis)
    inner = Slice(news.index(cut.axis), cut.start, cut.end)
    rows = product(_kept(lengths, inner))
    piece = Piece(axis, 0, rows, with_dim(x.fact.shape, axis, rows), linked=True)
    first, inputs = len(patch.nodes), list(node.inputs)
    try:
        if not sources or (op := node.op.for_piece(piece, node.input_facts)) is None:
            return Declined(f"{node} does not treat all positions of axis {axis} alike")
        for slot, along in sources:
            inputs[slot] = _rows(patch, inputs[slot], along, lengths, inner)
        fewer = patch.add(op, *inputs, name=f"{node.name}.piece")
        result = patch.add(Reshape(_kept(after, cut)), fewer, name=f"{split.name}.piece")
    except FactError as error:
        return Declined(f"{node} cannot be cut: {error}")
    if any(is_runtime(size) for each in patch.nodes[first:] for size in each.op.symbols):
        return Declined(f"cutting {node} needs a size that depends on the data")
    # `regroupings` speaks only for tensors that are not empty.
    if fewer.fact.shape != piece.shape or x.fact.shape[axis] != product(lengths):
        return Declined(f"axis {axis} of {x.name} is not proved to split so for every size")
    return result


def _kept(shape: Shape, cut: Slice) -> Shape:
    return with_dim(shape, cut.axis, cut.end - cut.start)


def _rows(patch: Patch, wire: Wire, axis: int, lengths: Shape, cut: Slice) -> Wire:
    """Split the axis into these lengths, cut one of them, and merge them again."""
    shape, name = wire.fact.shape, wire.node.name
    apart = (*shape[:axis], *lengths, *shape[axis + 1 :])
    if isinstance(wire.node.op, Reshape):
        (wire,) = wire.node.inputs
    if wire.fact.shape != apart:
        wire = patch.add(Reshape(apart), wire, name=f"{name}.split")
    part = patch.add(Slice(axis + cut.axis, cut.start, cut.end), wire, name=f"{name}.part")
    merged = with_dim(shape, axis, product(_kept(lengths, cut)))
    return patch.add(Reshape(merged), part, name=f"{name}.rows")
