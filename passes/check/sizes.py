"""The sizes to give to symbols, and what a run at those sizes would cost."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...graph import Node, Op, Wire
from ...graph.symbolic import Dim, Shape, Symbol, is_runtime, value_of
from .traits import cost, kind

Sizes = dict[str, int]

_PRIMES = (3, 7, 5, 11, 2, 13)
_AUDIO = (2048, 16_000)  # one window of raw samples is already hundreds long
_UNKNOWN_LENGTH = 8
_LONGEST = 70_000
_SINGLED_OUT = 4  # how many symbols are each given an edge size of their own


@dataclass(frozen=True)
class Sizer:
    """Every plan respects the symbols' bounds and the sizes that the user pinned."""

    symbols: Sequence[Symbol]
    pinned: Mapping[str, int]

    def fitted(self, lengths: Iterable[int]) -> Sizes:
        return {
            each.name: self.pinned.get(each.name, min(max(length, each.low), each.high))
            for each, length in zip(self.symbols, itertools.cycle(lengths), strict=False)
        }

    def changed(self, sizes: Sizes, changes: Mapping[str, int]) -> Sizes:
        return self.fitted([changes.get(name, size) for name, size in sizes.items()] or [0])

    def starts(self, lengths: Sequence[int]) -> Iterator[Sizes]:
        """Distinct primes, and then whatever else a model that rejects those may need."""
        yield from (self.fitted(_PRIMES), self.fitted([3]))
        rest = len(self.symbols)
        for length in (4, 12, 17, 32, 64, 224, *lengths[::-1][:12], 2, 1):
            if length <= 4096:
                for first in (2, 1, length):
                    yield self.fitted([first, *[length] * rest])
        for length, name in itertools.product(_AUDIO, [each.name for each in self.symbols[::-1]]):
            yield self.changed(self.fitted([2]), {name: length})

    def smaller(self, sizes: Sizes) -> Iterator[Sizes]:
        """The first symbol is usually the batch, which is what a costly model can spare."""
        for name in list(sizes)[:1]:
            yield from (self.changed(sizes, {name: length}) for length in (2, 1))

    def second(self, base: Sizes) -> Sizes:
        """Other ordinary sizes, in which the largest symbol is not the same."""
        if max(base.values(), default=0) < 14:
            return self.fitted((5, 2, 6, 3, 4))
        return self.fitted([size + 1 if size >= 14 else size for size in base.values()])

    def edges(self, base: Sizes, lengths: Sequence[int]) -> list[tuple[str, Sizes]]:
        """Sizes at which rewrites go wrong, each with a description."""
        names = [name for name in base if name not in self.pinned]
        singled = names[:_SINGLED_OUT]
        plans = [("every size 1", self.fitted([1]))]
        plans += [(f"{name} empty", self.changed(base, {name: 0})) for name in singled]
        plans += [(f"{name} = 1", self.changed(base, {name: 1})) for name in singled]
        plans += [("equal sizes", self.fitted([length])) for length in (4, 2, 3)]
        plans += [("even sizes", self.fitted((8, 6, 12, 16))), ("empty inputs", self.fitted([0]))]
        marks = [length for length in lengths if 2 < length < _LONGEST]
        marks = marks if len(marks) <= 6 else [*marks[:3], *marks[-3:]]
        thin = self.fitted([min(size, 2) if size < 14 else size for size in base.values()] or [0])
        for length in (*(mark + 1 for mark in marks), 37, *marks, 300):
            past = f"just past the constant {length - 1}" if length - 1 in marks else f"of {length}"
            plans += [(f"a size {past}", self.changed(thin, {name: length})) for name in singled]
        unique: dict[tuple[int, ...], tuple[str, Sizes]] = {}
        for plan in plans:
            unique.setdefault(tuple(plan[1].values()), plan)
        return [plan for plan in unique.values() if plan[1] != base]


class Estimate:
    """The cost of running some nodes, from their facts alone."""

    def __init__(self, nodes: Iterable[Node[Op]], shorter: Mapping[int, int] | None = None) -> None:
        self._shorter: Mapping[Any, int] = shorter or {}
        self._seconds: dict[tuple[int, ...], float] = {}
        self._calls = Counter(
            (kind(node), tuple(map(_dims, node.inputs[:2])), _dims(node.output))
            for node in nodes
            if node.is_operation
        )
        self._shapes = {shape for _, inputs, output in self._calls for shape in (*inputs, output)}
        self._dims = {dim for shape in self._shapes for dim in shape}

    def seconds(self, sizes: Mapping[str, int]) -> float:
        key = tuple(sizes.values())
        if key not in self._seconds:
            counts = self._counts(sizes)
            self._seconds[key] = sum(
                times * cost(label, [counts[shape] for shape in inputs], counts[output])
                for (label, inputs, output), times in self._calls.items()
            )
        return self._seconds[key]

    def largest(self, sizes: Mapping[str, int]) -> int:
        """The most elements in any one tensor."""
        return max(self._counts(sizes).values(), default=0)

    def collapses(self, sizes: Mapping[str, int]) -> bool:
        """Whether an inner axis shrinks to nothing, as below a few strided convolutions."""
        return any(length_of(dim, sizes) <= 0 for dim in self._dims if not isinstance(dim, int))

    def _counts(self, sizes: Mapping[str, int]) -> dict[Shape, int]:
        lengths = {dim: max(0, length_of(self._shorter.get(dim, dim), sizes)) for dim in self._dims}
        return {shape: math.prod([lengths[dim] for dim in shape]) for shape in self._shapes}


def _dims(wire: Wire) -> Shape:
    shape = wire.fact.known_shape or ()
    return tuple(_UNKNOWN_LENGTH if is_runtime(dim) else dim for dim in shape)


def length_of(dim: Dim, sizes: Mapping[str, int]) -> int:
    try:
        return value_of(dim, sizes)
    except (KeyError, ZeroDivisionError):
        return _UNKNOWN_LENGTH
