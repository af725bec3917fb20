"""Sizes that a model cannot take to be 0. Only from N = 1 on is `N - 1` a length.

A Conv with a window of 2 gives `N - 1` positions. Reading then starts again with N at least 1.

A Reshape to `[N, 96]` copies a length of its input if N is 0, so it gives `(8 if N==0 else N)`
rows, and no rule can match those with N. Most such models fail further down if N is 0, say where a
residual is added. Then reading starts again too, and the lengths are plain.
"""

from collections.abc import Mapping, Sequence

from ...facts import Fact
from ...graph import Graph
from ...requirements import Requirement
from ...symbolic import Dim, Symbol, provably_le, substitute, symbol, symbols_of, tested_for_zero
from .op import OnnxOp


class NeverEmpty(Exception):
    """Reading should start again, with these sizes at least 1."""

    def __init__(self, sizes: Sequence[Symbol]) -> None:
        self._raised: dict[Symbol, Dim] = {each: symbol(each.name, low=1) for each in sizes}

    def applied_to(self, facts: Mapping[str, Fact]) -> dict[str, Fact]:
        return {
            name: fact.reshaped(substitute(dim, self._raised) for dim in fact.shape)
            if fact.known_shape
            else fact
            for name, fact in facts.items()
        }


def note_least_sizes(op: OnnxOp, outputs: Sequence[Fact]) -> None:
    """A convolution's window must fit at least once. Raises NeverEmpty if that is news."""
    if op.op_type != "Conv" or op.domain:
        return
    sizes = [
        each
        for length in (outputs[0].known_shape or ())[2:]
        for each in symbols_of([length])
        if not each.runtime and not each.low and provably_le(substitute(length, {each: 0}), 0)
    ]
    if sizes:
        raise NeverEmpty(sizes)


def note_needless_cases(graph: Graph) -> None:
    """Raises NeverEmpty if lengths make a case of a size being 0, at which the model cannot run."""
    wires = (wire for node in graph.nodes for wire in node.outputs)
    lengths = dict.fromkeys(dim for wire in wires for dim in wire.fact.known_shape or ())
    empty = (each for each in graph.symbols if not each.low)
    tested = [each for each in empty if any(tested_for_zero(n, each) for n in lengths)]
    if not tested:
        return
    needed = {wire.node for wire in graph.outputs.values()}
    requirements: set[Requirement] = set()
    for node in reversed(graph.nodes):
        if node in needed:
            needed.update(wire.node for wire in node.inputs)
            if not node.op.bodies and all(w.fact.known for w in (*node.inputs, node.output)):
                requirements.update(node.op.requires(node.input_facts, node.output.fact))
    if sizes := [each for each in tested if any(x.fails_at(each, 0) for x in requirements)]:
        raise NeverEmpty(sizes)
