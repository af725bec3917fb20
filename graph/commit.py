"""Applying a patch. The cost follows the size of the change, never that of the graph."""

import heapq
import math
from collections.abc import Iterable
from graphlib import CycleError, TopologicalSorter

from .delta import Delta, Update
from .errors import FactError, PatchError, Undetermined
from .facts import Fact
from .graph import Graph
from .node import Node, Wire, in_order
from .op import Op, infer_outputs
from .ops import Source
from .patch import Patch

_FINEST_GAP = 1e-7


def apply(graph: Graph, patch: Patch) -> Delta:
    """Commit the patch, or raise PatchError and leave the graph as it was."""
    delta = preview(graph, patch)
    placing = _placing_order(delta)
    for node, change in delta.rewired.items():
        graph.rewire(node, change.after)
    replaced = tuple(delta.shunts)
    for node in delta.added:
        node.replaced = replaced if node.op.symbols else ()
        graph.link(node)
    _assign_ranks(graph, delta, *placing)
    former_interface = _move_interface(graph, patch, delta)
    suspects = [*(wire.node for wire in (*delta.shunts, *former_interface)), *patch.dropped]
    _remove_dead(graph, patch, delta, suspects)
    _name_new_nodes(graph, delta)
    _refresh_facts(graph, patch, delta)
    _refresh_regions(patch, delta)
    graph.invalidate(delta)
    graph.log(delta)
    return delta


def preview(graph: Graph, patch: Patch) -> Delta:
    """What the patch would add and rewire, with the graph left as it is. Raises PatchError."""
    delta = Delta({old: new for old, new in patch.shunts.items() if old is not new})
    delta.added = _needed_nodes(patch)
    delta.inner = patch.inner_delta
    _validate(graph, patch, delta)
    for old in delta.shunts:
        for node in old.consumers:
            if node not in delta.rewired:
                inputs = tuple(delta.shunts.get(wire, wire) for wire in node.inputs)
                delta.rewired[node] = Update(node.inputs, inputs)
    return delta


def _roots(patch: Patch) -> list[Wire]:
    return [*patch.shunts.values(), *(patch.inputs or ()), *(patch.outputs or {}).values()]


def _needed_nodes(patch: Patch) -> list[Node[Op]]:
    needed = {wire.node for wire in _roots(patch)}
    for node in reversed(patch.nodes):
        if node in needed or node in patch.spared:
            needed.add(node)
            needed.update(wire.node for wire in node.inputs)
    return [node for node in patch.nodes if node in needed]


def _validate(graph: Graph, patch: Patch, delta: Delta) -> None:
    own = set(delta.added)
    if any(node in graph for node in own):
        raise PatchError("this patch has been applied already")
    read = [*_roots(patch), *(wire for node in own for wire in node.inputs)]
    for wire in [*delta.shunts, *(wire for wire in read if wire.node not in own)]:
        if wire.node not in graph:
            raise PatchError(f"the wire {wire.name!r} is not in the graph")
    for node in patch.dropped:
        if node not in graph:
            raise PatchError(f"the node {node.name!r} is not in the graph")
    if patch.forced:
        return
    if patch.inputs is not None or patch.outputs is not None:
        raise PatchError("a patch may not change the model's inputs or outputs")
    if any(isinstance(node.op, Source) for node in own):
        raise PatchError("a patch may not add an input to the model")
    for old, new in delta.shunts.items():
        if old.fact.contradicts(new.fact):
            raise PatchError(f"{old.name!r} is {old.fact}, but its replacement is {new.fact}")
    for node in own:
        if any(symbol.runtime for symbol in node.op.symbols):
            raise PatchError(f"{node.op.label} holds a size that depends on the data")


def _placing_order(delta: Delta) -> tuple[list[Node[Op]], float]:
    """The nodes that need a new rank, producers first, and the rank that they must exceed.

    Those are the new nodes, and any consumer that would now stand before its producer. A cycle
    can only run through them.
    """
    own = set(delta.added)
    feeding = [*delta.shunts.values(), *(wire for node in own for wire in node.inputs)]
    floor = max((wire.node.rank for wire in feeding if wire.node not in own), default=-math.inf)
    late = [node for node in delta.rewired if node.rank <= floor]
    if not late:
        return delta.added, floor
    moving = dict.fromkeys(delta.added)
    while late:
        if (node := late.pop()) not in moving:
            moving[node] = None
            late += [each for w in node.outputs for each in w.consumers if each.rank <= floor]
    sorter: TopologicalSorter[Node[Op]] = TopologicalSorter()
    for node in moving:
        inputs = delta.rewired[node].after if node in delta.rewired else node.inputs
        sorter.add(node, *(wire.node for wire in inputs if wire.node in moving))
    try:
        return list(sorter.static_order()), floor
    except CycleError as error:
        cycle = " → ".join(node.name for node in error.args[1])
        raise PatchError(f"it would make a cycle: {cycle}") from None


def _assign_ranks(graph: Graph, delta: Delta, moving: list[Node[Op]], floor: float) -> None:
    if not moving:
        return
    inside = set(moving)
    consumers = (each for node in moving for wire in node.outputs for each in wire.readers)
    ceiling = min((node.rank for node in consumers if node not in inside), default=math.inf)
    # Stay near what is replaced, so that a listing of the graph keeps its order.
    anchor = min((old.node.rank for old in delta.shunts), default=max(floor, 0.0))
    anchor = min(max(anchor, floor), ceiling)
    low, high = max(floor, anchor - 0.5), min(ceiling, anchor + 0.5)
    gap = (high - low) / (len(moving) + 1)
    ranks = {node: low + gap * place for place, node in enumerate(moving, 1)}
    if gap < _FINEST_GAP:
        rest = [node for node in graph.nodes if node not in inside]
        early = sum(node.rank <= low for node in rest)
        ranks = {n: float(k) for k, n in enumerate([*rest[:early], *moving, *rest[early:]])}
    for node, rank in ranks.items():
        delta.ranks[node] = Update(node.rank, rank)
        node.rank = rank


def _move_interface(graph: Graph, patch: Patch, delta: Delta) -> list[Wire]:
    """Returns the wires that may have lost their place in the interface."""
    former: list[Wire] = []
    if patch.inputs is not None:
        former += graph.inputs
        delta.inputs = Update(graph.inputs, tuple(patch.inputs))
        graph.inputs = delta.inputs.after
    if patch.outputs is not None:
        former += graph.outputs.values()
        delta.outputs = Update(dict(graph.outputs), dict(patch.outputs))
        graph.set_outputs(patch.outputs)
        return former
    for old, new in delta.shunts.items():
        delta.moved_outputs.update(dict.fromkeys(graph.output_names(old), Update(old, new)))
    for name, change in delta.moved_outputs.items():
        graph.move_output(name, change.after)
    return former


def _remove_dead(graph: Graph, patch: Patch, delta: Delta, suspects: list[Node[Op]]) -> None:
    suspects += [new.node for new in delta.shunts.values() if new.node in delta.ranks]
    own = set(delta.added)
    while suspects:
        node = suspects.pop()
        if node not in graph or graph.is_used(node) or node in patch.spared:
            continue
        if isinstance(node.op, Source) and node.output in graph.inputs:
            continue
        graph.unlink(node)
        suspects += [wire.node for wire in node.inputs]
        if node in own:
            delta.added.remove(node)
            continue
        graph.release_names(node)
        delta.removed.append(node)
        if node in delta.rewired:
            node.inputs = delta.rewired.pop(node).before
    delta.removed.sort(key=lambda n: (delta.ranks[n].before if n in delta.ranks else n.rank, n.id))


def _name_new_nodes(graph: Graph, delta: Delta) -> None:
    own = set(delta.added)
    for old, new in reversed(delta.shunts.items()):
        if new.node in own and old.node not in graph and not isinstance(new.node.op, Source):
            new.name = old.name
    heirs = {new.node for new in delta.shunts.values()}
    for node in sorted(delta.added, key=lambda node: node not in heirs):
        graph.take_names(node)


def _refresh_facts(graph: Graph, patch: Patch, delta: Delta) -> None:
    """Infer again below each wire whose fact changed, for as far as that changes anything."""
    queue: list[tuple[tuple[float, int], Node[Op]]] = []
    queued: set[Node[Op]] = set()

    def revisit(nodes: Iterable[Node[Op]]) -> None:
        for node in nodes:
            if node not in queued and node in graph:
                queued.add(node)
                heapq.heappush(queue, (in_order(node), node))

    for old, new in delta.shunts.items():
        if not old.fact.same_as(new.fact):
            revisit(node for node in new.readers if node in delta.rewired)
    while queue:
        _, node = heapq.heappop(queue)
        try:
            facts = node.claim(infer_outputs(node.op, node.input_facts))
        except (FactError, Undetermined):
            facts = [Fact()] * len(node.outputs)
        else:
            if not patch.forced:  # keep what only the file could tell about an opaque op
                pairs = zip(facts, node.outputs, strict=True)
                facts = [new if new.known or new.items else wire.fact for new, wire in pairs]
        for wire, fact in zip(node.outputs, facts, strict=True):
            if not fact.same_as(wire.fact):
                delta.facts[wire] = Update(wire.fact, fact)
                wire.fact = fact
                revisit(wire.readers)


def _refresh_regions(patch: Patch, delta: Delta) -> None:
    """Forget the regions above whatever changed, then set those that the patch brings."""
    changed = (*delta.added, *delta.removed, *delta.rewired)
    stale = [*_roots(patch), *delta.facts, *(wire for node in changed for wire in node.inputs)]
    while stale:
        wire = stale.pop()
        if wire.region is not None:
            delta.regions[wire] = Update(wire.region, None)
            wire.region = None
            stale += wire.node.inputs
    for wire, region in patch.regions.items():
        before = delta.regions[wire].before if wire in delta.regions else wire.region
        delta.regions[wire] = Update(before, region)
        wire.region = region
