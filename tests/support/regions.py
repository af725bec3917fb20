"""Which positions of a wire matter, found by trying each; and random graphs full of masks."""

import numpy as np

from patchstep.graph import Context, load
from patchstep.graph.dtypes import same_bits
from patchstep.graph.evaluator import compute, run_node
from patchstep.graph.symbolic import symbol
from patchstep.passes import optimize
from patchstep.passes.instances.motifs import masks, slices

from .generated import random_model

F32 = np.dtype(np.float32)
N, M = symbol("N", low=1), symbol("M", low=1)


def with_regions(graph):
    timeline = optimize(graph, check=False, passes=["expand", "propagate-roi"])
    assert [step.failure for step in timeline.steps if step.failure] == []
    return timeline.graph


def regions_of(graph):
    return {w.name: str(w.region) for node in graph.nodes for w in node.outputs if w.region}


class Trial:
    """One run of a graph, to repeat with other values on a wire."""

    def __init__(self, graph, sizes, seed=0):
        rng = np.random.default_rng(seed)
        sizes = {each.name: sizes.get("N") for each in graph.symbols} | sizes
        self.graph, self.sizes, self.context = graph, sizes, Context(sizes)
        self.inputs = {}
        for wire in graph.inputs:
            draw = rng.uniform(-1, 1, self.context.shape(wire.fact.shape))
            self.inputs[wire] = np.asarray(draw > -0.5 if wire.fact.dtype == bool else draw).astype(
                wire.fact.dtype
            )
        self.values = dict(self.inputs)
        self.outputs = compute(list(graph.outputs.values()), self.values, self.context, keep=True)

    def agrees(self, outputs):
        pairs = zip(outputs, self.outputs, strict=True)
        return all(
            a.shape == b.shape and np.allclose(a, b, 1e-4, 1e-5, equal_nan=True) for a, b in pairs
        )

    def unchanged_by(self, wire, positions, filler):
        values = self.values[wire].copy()
        values[positions] = ~values[positions] if values.dtype == bool else filler
        given = {**self.inputs, wire: values}
        return self.agrees(compute(list(self.graph.outputs.values()), given, self.context))

    def positions_that_matter(self, wire):
        found = np.zeros(self.values[wire].shape, bool)
        for index in np.ndindex(found.shape):
            found[index] = not all(self.unchanged_by(wire, index, each) for each in (50, -50))
        return found

    def demanded(self, wire):
        shape = self.values[wire].shape
        inputs = {each.name: value for each, value in self.inputs.items()}
        inside = wire.region.mask(shape, self.sizes, inputs) if wire.region else True
        return np.broadcast_to(inside, shape)


def assert_axes_hold(node, inputs, context):
    """A change at one position of a linked axis stays there. Returns whether there was a link."""
    if len(node.outputs) > 1 or not all(wire.fact.known for wire in (*node.inputs, node.output)):
        return False
    if (mapping := node.op.axes(node.input_facts, node.output.fact)) is None:
        return False
    with np.errstate(all="ignore"):
        (result,) = run_node(node, inputs, context)
        links = [(axis, *link) for axis in range(result.ndim) for link in mapping.sources(axis)]
        for axis, slot, own in links:
            x = inputs[slot]
            assert x.shape[own] == result.shape[axis], (node, slot, own)
            for position in range(min(x.shape[own], 3)):
                changed, at = x.copy(), (slice(None),) * own + (position,)
                other = np.roll(x, 1, own) if x.dtype.kind in "iuO" else (x <= 0).astype(x.dtype)
                changed[at] = other[at]
                (again,) = run_node(node, [*inputs[:slot], changed, *inputs[slot + 1 :]], context)
                rest = [np.delete(each, position, axis) for each in (result, again)]
                assert same_bits(*rest), (node, slot, own)
    return bool(links)


def random_masked_graph(seed, least=5):
    """Core ops, many of which hide or move positions."""
    motifs = [*masks.MOTIFS, *(name for name in slices.MOTIFS if "-of-" in name)]
    return optimize(load(random_model(seed, motifs, least)), False, passes=["expand"]).graph
