"""Putting a rewrite before the checker."""

import re

from patchstep.graph import Patch
from patchstep.graph.ops import Source
from patchstep.passes import Sampling
from patchstep.passes.check import Checker

from .text import model


def replacing_all(graph, after):
    """One forced patch that turns the graph into another."""
    patch = Patch()
    patch.forced = True
    kept = {(wire.name, str(wire.fact), wire.node.op.describe()): wire for wire in graph.inputs}
    wires = {}
    for node in after.nodes:
        key = node.output.name, str(node.output.fact), node.op.describe()
        if isinstance(node.op, Source) and key in kept:
            wires[node.output] = kept[key]
            continue
        twin = patch.add_node(node.op, [wires[wire] for wire in node.inputs], node.name)
        wires.update(zip(node.outputs, twin.outputs, strict=True))
    patch.inputs = [wires[wire] for wire in after.inputs]
    patch.outputs = {name: wires[wire] for name, wire in after.outputs.items()}
    return patch


def judge_models(before, after, **sampling):
    graph = model(before)
    return Checker(graph, Sampling(**sampling)).apply(replacing_all(graph, model(after)))[1]


def judge(head, old, new, above="", below="", **sampling):
    """Replace the nodes `old` by `new`, in a model that also has nodes above and below them.

    Both end in a wire of the same name.
    """
    graph = model(f"g {head} {{ {above} {old} {below} }}")
    after = model(f"g {head} {{ {above} {new} {below} }}")
    names = re.findall(r"(\w+) = [A-Z]", new)
    patch = Patch()
    patch.forced = True
    wires = {}

    def twin(wire):
        if wire not in wires and wire.fact.value is not None:
            return patch.const(wire.fact.value)
        return wires[wire] if wire in wires else graph.wire(wire.name)

    for name in names:
        node = after.wire(name).node
        wires[node.output] = patch.add(node.op, *map(twin, node.inputs), name=name)
    patch.shunt(graph.wire(names[-1]), wires[after.wire(names[-1])])
    return Checker(graph, Sampling(**sampling)).apply(patch)[1]
