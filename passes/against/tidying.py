"""The differences that no output can show: unused nodes, and how constants are stored."""

from collections.abc import Container

from ...graph import Graph, Node, Op, Wire
from ...graph.nesting import own_inputs
from ..wording import counted, listed
from .rebuilding import Rebuilder
from .structure import is_literal, is_source, signature


def drop_unused(rebuilder: Rebuilder, after: Graph, heirs: Container[Node[Op]]) -> None:
    """Those that the second model lacks go first, so that they keep nothing else alive."""
    graph, draft = rebuilder.graph, rebuilder.draft()
    still_there = {signature(node) for node in after.nodes if is_literal(node.output)}
    for node in graph.nodes:
        needed = graph.is_used(node) or node in heirs or is_source(node.output)
        if not needed and signature(node) not in still_there:
            draft.drop(node)
    if draft.dropped:
        draft.spared = heirs
        names = listed([node.name for node in draft.dropped])
        rebuilder.submit(draft.because(f"What nothing reads is removed: {names}."), "remove-unused")


def restore_unused(rebuilder: Rebuilder, after: Graph) -> None:
    draft = rebuilder.draft()
    for node in after.nodes:
        if node.output not in rebuilder:
            rebuilder.build(draft, node.output)
    draft.dropped = [
        node
        for node in rebuilder.graph.nodes
        if node not in rebuilder.settled and not is_literal(node.output)
    ]
    if draft.nodes or draft.dropped:
        parts = [f"{node.name} is added" for node in draft.nodes if node.is_operation]
        parts += [f"{node.name} is removed" for node in draft.dropped]
        rebuilder.submit(draft.because(f"Where no output looks, {listed(parts)}."), "change-unused")


def restore_constants(rebuilder: Rebuilder, after: Graph) -> None:
    """So far constants went by content. One step stores them as the second model does."""
    wanted: dict[Wire, Wire] = {}
    shared: set[Wire] = set()  # one here, where the second model has several
    for node in after.nodes:
        image = rebuilder.image.get(node.output)
        if not image:
            continue
        for mine, theirs in zip(image.node.inputs, own_inputs(node), strict=False):
            if is_literal(theirs) and wanted.setdefault(mine, theirs) is not theirs:
                shared.add(mine)
    draft = rebuilder.draft()
    stored: dict[Wire, Wire] = {}
    for mine, theirs in wanted.items():
        alike = mine.node.op.label == theirs.node.op.label
        if alike and (mine in shared or stored.setdefault(theirs, mine) is mine):
            continue
        if theirs not in stored:
            stored[theirs] = draft.add_like(theirs.node, theirs.node.op, ()).output
        draft.shunt(mine, stored[theirs])
    if draft.shunts:
        sentence = (
            f"The same values are stored another way, for {counted(len(draft.shunts), 'constant')}."
        )
        rebuilder.submit(draft.because(sentence), "store-constants")
