"""Sizes that a model cannot take to be 0. Only from N = 1 on is `N - 1` a length.

A Conv with a window of 2 gives `N - 1` positions. Reading then starts again with N at least 1.
"""

from collections.abc import Mapping, Sequence

from ...facts import Fact
from ...symbolic import Dim, Symbol, provably_le, substitute, symbol, symbols_of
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
