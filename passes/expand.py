"""`expand`: lower the ops of the file to core ops, so that each later pass is written once."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ..graph import FactError, FileOp, Graph, Node, Patch, Wire
from ..graph.bodies import nodes_within
from ..graph.node import unsettled_among
from ..graph.ops import Concat
from ..graph.traits import Trait
from .chores import BatchedPass
from .rule import Declined, rule
from .step import Origin
from .timeline import Timeline
from .wording import listed


@dataclass(frozen=True)
class Expanded:
    """For the picture: the op, and the facts that it takes and that its rules give."""

    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


@rule(on=FileOp)
def one_to_one(graph: Graph, node: Node[FileOp]) -> Patch | Declined:
    """An op that is a core op under another name is renamed."""
    patch = Patch(node.name)
    wired = node.op.wire(patch, node.inputs)
    if len(patch.nodes) > 1:
        return Declined("it expands to several nodes")
    return _lowered(graph, node, patch, wired)


@rule(on=FileOp)
def expand_op(graph: Graph, node: Node[FileOp]) -> Patch | Declined:
    """An op becomes the core ops that its expansion wires."""
    if _is_quantized(node):
        return Declined("runtimes fuse it with the quantization around it into an integer kernel")
    patch = Patch(node.name)
    return _lowered(graph, node, patch, node.op.wire(patch, node.inputs))


def _is_quantized(node: Node[FileOp]) -> bool:
    """Its results often lie halfway between two levels, where any new rounding would flip them."""
    producers = (wire.node for wire in node.inputs if isinstance(wire.node.op, FileOp))
    return any(Trait.DEQUANTIZES in each.traits for each in producers) and any(
        Trait.QUANTIZES in reader.traits for reader in node.output.readers
    )


def _lowered(
    graph: Graph, node: Node[FileOp], patch: Patch, wired: Sequence[Wire]
) -> Patch | Declined:
    """The wires take the node's place, if their facts unify with those that its rules give."""
    used = [wire for wire in node.outputs if wire.readers or graph.is_output(wire)]
    for _, why in unsettled_among([node], used):
        if not any(unsettled_among(patch.nodes, wired)):  # a function's nodes come out as they are
            return Declined(f"its meaning is not settled: {why}")
    if any(symbol.runtime for new in patch.nodes for symbol in new.op.symbols):
        return Declined("it needs a size that depends on the data")
    inferred = node.op.infer_by_rules(node.input_facts, [wire.fact for wire in node.outputs])
    for fact, wire in zip(inferred, wired, strict=True):
        if fact.contradicts(wire.fact):
            raise FactError(f"the rules of {node.op.label} give {fact}, its wiring {wire.fact}")
    patch.lowers = True
    if len(patch.nodes) == 1:
        patch.nodes[0].name = node.name
    return patch.shunt_node(node, wired).because(
        f"{node.op.label} {node.name} {_outcome(patch)}.",
        Expanded(node.op.label, tuple(map(str, node.input_facts)), tuple(map(str, inferred))),
    )


def _outcome(patch: Patch) -> str:
    labels = [node.op.label for node in patch.nodes if node.is_operation]
    if len(labels) < 2:
        return f"becomes the core op {labels[0]}" if labels else "needs no op at all"
    kinds = (f"{n} × {label}" if n > 1 else label for label, n in Counter(labels).items())
    return f"becomes {len(labels)} simpler ops: {', '.join(kinds)}"


class Expand(BatchedPass):
    """One-to-one lowerings share a step; each composite op gets its own."""

    def run(self, timeline: Timeline) -> None:
        # A patch rewires whole nodes, so one with thousands of inputs is cut down before the rest.
        for node in timeline.graph.nodes:
            if len(node.inputs) > Concat.WIDEST and node in timeline.graph:
                self.visit(timeline, node)
        super().run(timeline)
        _report_undefined(timeline, expand_op.origin(self.name))


def _report_undefined(timeline: Timeline, origin: Origin) -> None:
    """No rule fires on what follows such an op, and that silence must not read as a check."""
    if timeline is not timeline.outermost:
        return
    ops = (node.op for node in nodes_within(timeline.graph.nodes))
    labels = dict.fromkeys(op.label for op in ops if isinstance(op, FileOp) and op.undefined)
    if not labels:
        return
    text = f"There is no definition of {listed([*labels])}, so what depends on it is not checked."
    if all(step.explanation != text for step in timeline.steps):
        timeline.fail(origin, text)


EXPAND = Expand(
    "expand",
    "Lower the file's ops to core ops.",
    {one_to_one: "{} ops of the file each become one core op."},
    [expand_op],
)
