"""Judging each patch as it commits."""

import numpy as np

from ...graph import Delta, Graph, Patch, apply, evaluate
from ...graph.symbolic import value_of
from .samples import Sampling
from .verdict import Judgement, Verdict


class Checker:
    def __init__(self, graph: Graph, sampling: Sampling) -> None:
        self.graph = graph
        rng = np.random.default_rng(sampling.seed)
        sizes = {each.name: 3 + 2 * k for k, each in enumerate(graph.symbols)} | dict(sampling.dims)
        self._inputs = {
            wire.name: rng.uniform(0, 2, [value_of(dim, sizes) for dim in wire.fact.shape])
            for wire in graph.inputs
        }

    def apply(self, patch: Patch) -> tuple[Delta, Judgement]:
        before = evaluate(self.graph, self._inputs)
        delta = apply(self.graph, patch)
        after = evaluate(self.graph, self._inputs)
        same = all(np.allclose(before[k], after[k], 1e-4, 1e-5, equal_nan=True) for k in before)
        return delta, Judgement(Verdict.CLOSE if same else Verdict.BROKEN, samples=1)
