"""The sizes to give to symbols."""

from __future__ import annotations

import itertools
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ...graph.requirements import Relation, Requirement
from ...graph.symbolic import Dim, Symbol, symbols_of
from .cost import length_of
from .domain import Domain, Sizes

_PRIMES = (3, 7, 5, 11, 2, 13)
_AUDIO = (2048, 16_000)  # one window of raw samples is already hundreds long
_LONGEST = 70_000
_SINGLED_OUT = 4  # how many symbols are each given an edge size of their own
_RELATED = 5  # among how many a sum is looked for, if no op tells of one
_SHORT = 14  # a longer axis is so because the model needs that, as an image's sides are

Growth = Callable[[int], Sizes]


@dataclass(frozen=True)
class Sizer:
    """Every plan is brought into the domain."""

    symbols: Sequence[Symbol]
    domain: Domain

    def fitted(self, lengths: Iterable[int]) -> Sizes:
        """These lengths, over and over, for the symbols in turn."""
        names = (each.name for each in self.symbols)
        return self.changed(dict(zip(names, itertools.cycle(lengths))), {})

    def changed(self, sizes: Sizes, changes: Mapping[str, int]) -> Sizes:
        return self.domain.fit(self._bounded(sizes, changes), changes)

    def _bounded(self, sizes: Sizes, changes: Mapping[str, int]) -> Sizes:
        wanted = {**sizes, **changes, **self.domain.pinned}
        symbols = {**self.domain.symbols, **{each.name: each for each in self.symbols}}
        return {name: min(max(wanted.get(name, 2), x.low), x.high) for name, x in symbols.items()}

    def starts(self, lengths: Sequence[int]) -> Iterator[Sizes]:
        """Distinct primes, and then whatever else a model that rejects those may need."""
        yield (primes := self.fitted(_PRIMES))
        yield from (sizes for _, _, sizes in self.sums(primes))
        yield self.fitted([3])
        for length in (4, 12, 17, 32, 64, 224, *lengths[::-1][:12], 2, 1):
            for first in (2, 1, length) if length <= 4096 else ():
                yield self.fitted([first, *[length] * len(self.symbols)])
        for length, each in itertools.product(_AUDIO, self.symbols[::-1]):
            yield self.changed(self.fitted([2]), {each.name: length})

    def sums(self, sizes: Sizes) -> Iterator[tuple[str, Requirement, Sizes]]:
        """Each way for one size to grow to the sum of two others, those with the batch last."""
        for trio in itertools.combinations(self.symbols[:_RELATED][::-1], 3):
            for total in trio:
                left, right = (each for each in trio if each is not total)
                grown = self._bounded(sizes, {total.name: sizes[left.name] + sizes[right.name]})
                if grown[total.name] > sizes[total.name]:
                    yield total.name, Requirement(total, Relation.EQUAL, left + right), grown

    def smaller(self, sizes: Sizes) -> Iterator[Sizes]:
        """The first symbol is usually the batch, which is what a costly model can spare."""
        for name in list(sizes)[:1]:
            yield from (self.changed(sizes, {name: length}) for length in (2, 1))

    def second(self, base: Sizes) -> Sizes:
        """Other ordinary sizes, in which the largest symbol is not the same."""
        if max(base.values(), default=0) < _SHORT:
            return self.fitted((5, 2, 6, 3, 4))
        return self.changed({name: size + (size >= _SHORT) for name, size in base.items()}, {})

    def edges(self, base: Sizes, lengths: Sequence[int]) -> Iterator[tuple[str, Sizes]]:
        """Sizes at which rewrites go wrong, each with a description.

        In a decoder with a cache they include an empty past, one new token, and a long past.
        """
        seen = [base]
        for what, sizes, changes in self._edges(base, lengths, self._singled):
            stretched = self._bounded(sizes, changes)
            found = [self.changed(sizes, changes), *[stretched] * self.domain.allows(stretched)]
            for plan in (plan for plan in found if plan not in seen):
                seen.append(plan)
                kept = all(plan[name] == size for name, size in changes.items())
                yield what if kept else "sizes at the edge of what the model takes", plan

    def beyond(
        self, base: Sizes, lengths: Sequence[int], dims: Iterable[Dim]
    ) -> Iterator[tuple[str, Sizes]]:
        """Sizes that take each of the dims just past each of the lengths.

        For `width // 8` and 40, that is a width of 328. What must grow with it then does.
        """
        thin, seen = _thin(base), [base]
        free = {each.name for each in self.symbols} - self.domain.pinned.keys()
        ways = [(dim, x.name) for dim in dict.fromkeys(dims) for x in symbols_of([dim])]
        for length, (dim, name) in itertools.product(_limits(lengths), ways):
            size = _least_past(length, dim, name, thin) if name in free else 0
            if 1 < size < _LONGEST and (plan := self.changed(thin, {name: size})) not in seen:
                seen.append(plan)
                yield f"a size just past the constant {length}", plan

    def roomy(self, sizes: Sizes, dims: Iterable[Dim]) -> Sizes:
        """No symbol and none of the dims is 1, as the last axes of a CNN are for a small image."""
        grown = {name: 2 for name, size in sizes.items() if size == 1}
        for dim in dict.fromkeys(dims):
            for name in (each.name for each in symbols_of([dim])):
                if length_of(dim, sizes | grown) == 1:
                    size = _least_past(1, dim, name, sizes | grown)
                    grown |= {name: size} if sizes.get(name, size) < size < _LONGEST else {}
        return self.changed(sizes, grown)

    def growing(self, base: Sizes) -> Iterator[tuple[str, Growth]]:
        """For each free symbol, the sizes at which it has a given length and the rest are small."""
        for name in self._singled:
            yield name, lambda size, name=name: self.changed(_thin(base), {name: size})

    @property
    def _singled(self) -> list[str]:
        return [x.name for x in self.symbols if x.name not in self.domain.pinned][:_SINGLED_OUT]

    def _edges(
        self, base: Sizes, lengths: Sequence[int], singled: Sequence[str]
    ) -> Iterator[tuple[str, Sizes, Sizes]]:
        def every(*sizes: int) -> Sizes:
            return base | dict(zip((each.name for each in self.symbols), itertools.cycle(sizes)))

        yield "every size 1", every(1), {}
        yield from ((f"{name} empty", base, {name: 0}) for name in singled)
        yield from ((f"{name} = 1", base, {name: 1}) for name in singled)
        yield from (("equal sizes", every(length), {}) for length in (4, 2, 3))
        yield from (("even sizes", every(8, 6, 12, 16), {}), ("empty inputs", every(0), {}))
        limits, thin = _limits(lengths), _thin(base)
        for length in (*(limit + 1 for limit in limits), 37, *limits, 300):
            past = (
                f"just past the constant {length - 1}" if length - 1 in limits else f"of {length}"
            )
            yield from ((f"a size {past}", thin, {name: length}) for name in singled)


def _limits(lengths: Sequence[int]) -> list[int]:
    limits = [length for length in lengths if 2 < length < _LONGEST]
    return limits if len(limits) <= 6 else [*limits[:3], *limits[-3:]]


def _thin(sizes: Sizes) -> Sizes:
    return {name: min(size, 2) if size < _SHORT else size for name, size in sizes.items()}


def _least_past(length: int, dim: Dim, name: str, sizes: Sizes) -> int:
    """The least value of one symbol at which the dim is longer than this."""
    return bisect_right(range(_LONGEST), length, key=lambda n: length_of(dim, sizes | {name: n}))
