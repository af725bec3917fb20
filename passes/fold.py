"""`fold-constants`: work out beforehand whatever does not depend on the inputs' values.

Weights fold as far down as only constants are read, and together with their other readers. If a
Transpose and a Neg both read `w`, folding one alone would store a second tensor beside `w`. Folding
both frees `w`, and the growth that counts is what is stored less what is freed.
"""

from collections import deque
from collections.abc import Container, Iterable, Sequence

import numpy as np

from ..graph import Context, EvaluationError, Fact, FileOp, Graph, Node, Op, Patch, Wire
from ..graph.dtypes import Array
from ..graph.evaluator import run_node
from ..graph.node import in_order
from ..graph.symbolic import is_runtime
from ..graph.traits import Trait
from .driver import Pass
from .rule import Declined, rule
from .wording import listed

MAX_GROWTH = 64 << 10
"""The bytes by which one fold may make the model's constants grow."""

_MAX_TOGETHER = 32


@rule(on=Op)
def fold_known(graph: Graph, node: Node[Op]) -> Patch | Declined:
    """A small result that inference has worked out, for every size, needs no computing."""
    if refusal := _never_folded(graph, node) or _not_known(node):
        return refusal
    cluster = _known_cluster(graph, node)
    patch = Patch()
    for wire in (wire for each in cluster for wire in each.outputs):
        if _outlives(graph, wire, cluster):
            patch.shunt(wire, patch.literal(wire.fact, wire.node.name))
    if not patch.shunts:
        return Declined("nothing uses what it leads to")
    results = [f"{old.name} is {new.node.op.describe()}" for old, new in patch.shunts.items()]
    return patch.because(f"Whatever the inputs hold, {listed(results)}.")


@rule(on=Op)
def fold_weights(graph: Graph, node: Node[Op]) -> Patch | Declined:
    """Nodes that read only constants run now, unless that would make the model larger."""
    if refusal := _never_folded(graph, node):
        return refusal
    if varying := next((wire for wire in node.inputs if wire.fact.value is None), None):
        return Declined(f"its input {varying.name} is not a constant")
    if node.op.symbols:
        return Declined(f"its result depends on {listed([each.name for each in node.op.symbols])}")
    if why := node.op.unsettled(node.input_facts):
        return Declined(f"its meaning is not settled: {why}")
    values = _run_ahead(graph, [node, *_sharers(node)])
    if node.output not in values:
        return Declined(f"it cannot run, or would add more than {MAX_GROWTH >> 10} KB")
    folded = dict.fromkeys(wire.node for wire in values)
    results = {wire: value for wire, value in values.items() if _outlives(graph, wire, folded)}
    read = dict.fromkeys(wire for each in folded for wire in each.inputs if wire not in values)
    freed = _bytes(wire.fact.constant() for wire in read if not _outlives(graph, wire, folded))
    if (growth := _bytes(results.values()) - freed) > MAX_GROWTH:
        return Declined(f"it would add {growth >> 10} KB to the weights, which others still read")
    if not results:
        return Declined("nothing uses what it leads to")
    patch = Patch()
    for wire, value in results.items():
        patch.shunt(wire, patch.const(value, name=wire.node.name))
    stored = listed([f"{old.name} {new.fact}" for old, new in patch.shunts.items()])
    return patch.because(f"Only constants lead to {stored}, which can be stored instead.")


def _never_folded(graph: Graph, node: Node[Op]) -> Declined | None:
    if not node.inputs:
        return Declined("it reads nothing, so it is as simple as it gets")
    if not node.op.pure:
        return Declined(f"{node.op.label} is not known to give the same result on every run")
    if isinstance(node.op, FileOp) and Trait.DEQUANTIZES in node.traits:
        return Declined("runtimes fuse it into its reader, and compute on the quantized weights")
    return None if graph.is_used(node) else Declined("nothing uses it")


def _not_known(node: Node[Op]) -> Declined | None:
    for fact in (wire.fact for wire in node.outputs):
        if fact.contents is None:
            return Declined("inference does not know its values")
        if not fact.small:
            return Declined("its result is too large for inference to work out")
        if fact.symbolic is not None and any(map(is_runtime, fact.symbolic.flat)):
            return Declined("it holds a size that depends on the data")
    return None


def _known_cluster(graph: Graph, node: Node[Op]) -> dict[Node[Op], None]:
    """The known nodes around this one, if they are few enough to show at once, or else just it.

    They are its producers, its readers, and its readers' other operands, and theirs in turn.
    """
    found, cluster = [node], {node: None}
    for member in found:
        if len(found) + sum(len(wire.readers) for wire in member.outputs) > _MAX_TOGETHER:
            return {node: None}
        readers = [each for wire in member.outputs for each in wire.consumers]
        operands = (wire for each in (member, *readers) for wire in each.inputs[:_MAX_TOGETHER])
        for each in (*readers, *(wire.node for wire in operands)):
            if each not in cluster and not (_not_known(each) or _never_folded(graph, each)):
                found.append(each)
                cluster[each] = None
    return dict.fromkeys(sorted(found, key=in_order))


def _outlives(graph: Graph, wire: Wire, folded: Container[Node[Op]]) -> bool:
    return graph.is_output(wire) or any(each not in folded for each in wire.readers)


def _sharers(node: Node[Op]) -> list[Node[Op]]:
    """The readers of the same weights: only if they all fold do the weights go away."""
    weights = [wire for wire in node.inputs if not wire.fact.small]
    return [each for w in weights if len(w.readers) <= _MAX_TOGETHER for each in w.consumers]


def _run_ahead(graph: Graph, starts: Sequence[Node[Op]]) -> dict[Wire, Array]:
    """Run these nodes and those below them, for as far as constants are all that they read."""
    values: dict[Wire, Array] = {}
    queue = deque(starts)
    while queue:
        node = queue.popleft()
        if node.output in values or _never_folded(graph, node) or node.op.symbols:
            continue
        if any(wire.fact.value is None and wire not in values for wire in node.inputs):
            continue
        inputs = [values[wire] if wire in values else wire.fact.constant() for wire in node.inputs]
        if results := _run(node, inputs):
            values.update(zip(node.outputs, results, strict=True))
            queue += (each for wire in node.outputs for each in wire.consumers)
    return values


def _run(node: Node[Op], inputs: Sequence[Array]) -> Sequence[Array]:
    """The node's outputs, or nothing if they are unsettled, no tensors, or outgrow its inputs."""
    if node.op.unsettled([Fact.of(array) for array in inputs]):
        return ()
    allowed = _bytes(inputs) + MAX_GROWTH
    facts = [wire.fact for wire in node.outputs]
    sizes = [fact.size * fact.dtype.itemsize for fact in facts if fact.known]
    if sum(size for size in sizes if isinstance(size, int)) > allowed:
        return ()
    try:
        with np.errstate(all="ignore"):
            results = run_node(node, inputs, Context())
    except EvaluationError:
        return ()  # a run will report it, if this node is ever reached
    tensors = all(type(result) is np.ndarray for result in results)
    return results if tensors and _bytes(results) <= allowed else ()


def _bytes(arrays: Iterable[Array]) -> int:
    return sum(array.nbytes for array in arrays)


# Consumers go first, so a whole subtree dies with the patch that folds its root.
FOLD_CONSTANTS = Pass(
    "fold-constants",
    "Work out constants and shape arithmetic, for every size.",
    [fold_known, fold_weights],
    backward=True,
)
