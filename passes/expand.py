"""`expand`: lower the ops of the file to core ops, so that each later pass is written once."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from ..graph import FactError, FileOp, Graph, Node, Patch
from .driver import Pass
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
def expand_op(graph: Graph, node: Node[FileOp]) -> Patch | Declined:
    """An op becomes the core ops that its expansion wires."""
    patch = Patch(node.name)
    wired = node.op.wire(patch, node.inputs)
    if any(symbol.runtime for new in patch.nodes for symbol in new.op.symbols):
        return Declined("it needs a size that depends on the data")
    inferred = node.op.infer_by_rules(node.input_facts, [wire.fact for wire in node.outputs])
    for fact, wire in zip(inferred, wired, strict=True):
        if fact.contradicts(wire.fact):
            raise FactError(f"the rules of {node.op.label} give {fact}, its wiring {wire.fact}")
    if len(patch.nodes) == 1:
        patch.nodes[0].name = node.name
    return patch.shunt_node(node, wired).because(
        f"{node.op.label} {node.name} {_outcome(patch)}.",
        Expanded(node.op.label, tuple(map(str, node.input_facts)), tuple(map(str, inferred))),
    )


def _outcome(patch: Patch) -> str:
    labels = [node.op.label for node in patch.nodes if node.is_operation]
    if len(labels) < 2:
        return f"becomes {labels[0]}" if labels else "needs no op at all"
    return f"becomes {len(labels)} simpler ops: {', '.join(dict.fromkeys(labels))}"


@rule(on=FileOp)
def one_to_one(graph: Graph, node: Node[FileOp]) -> Patch | Declined:
    """An op that is a core op under another name is renamed."""
    patch = expand_op(graph, node)
    if isinstance(patch, Patch) and len(patch.nodes) > 1:
        return Declined("it expands to several nodes")
    return patch


class Expand(Pass):
    """One-to-one lowerings share a step; each composite op gets its own."""

    def run(self, timeline: Timeline) -> None:
        origin = one_to_one.origin(self.name)
        renamings = _renamings(timeline)
        first = next(renamings, None)
        if first and not timeline.skips.passes_over(origin, "", len(timeline.steps) + 1):
            timeline.commit_together(origin, chain([first], renamings), _explain_renamings)
        super().run(timeline)
        _report_undefined(timeline, expand_op.origin(self.name))


def _report_undefined(timeline: Timeline, origin: Origin) -> None:
    """No rule fires on what follows such an op, and that silence must not read as a check."""
    ops = (node.op for node in timeline.graph.nodes)
    labels = dict.fromkeys(op.label for op in ops if isinstance(op, FileOp) and op.undefined)
    if not labels:
        return
    text = f"There is no definition of {listed([*labels])}, so what depends on it is not checked."
    if all(step.explanation != text for step in timeline.steps):
        timeline.fail(origin, text)


def _renamings(timeline: Timeline) -> Iterator[Patch]:
    graph = timeline.graph
    for node in graph.nodes:
        if node in graph and one_to_one.matches(node.op):
            try:
                patch = one_to_one(graph, node)
            except Exception:
                continue  # `expand_op` meets the same fault, and gives it a step of its own
            if isinstance(patch, Patch):
                yield patch


def _explain_renamings(count: int) -> str:
    if count == 1:
        return "One op of the file is a core op under another name."
    return f"{count} ops of the file are core ops under other names."


EXPAND = Expand("expand", "Lower the file's ops to core ops.", [expand_op])
