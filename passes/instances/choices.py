"""The choices that make one instance. They are recorded, so that it can be varied and shrunk."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from random import Random
from typing import TypeVar

T = TypeVar("T")
Key = tuple[Hashable, ...]
Record = Mapping[Key, int]


class Unfit(Exception):
    """These choices make no valid instance."""


class Choices:
    """Options come simplest first. A choice that is `given` is made again, until it is undone.

    One that is also `changed` is made otherwise, however unlikely the other options are.
    """

    def __init__(self, random: Random, given: Record, changed: Collection[Key] = ()) -> None:
        self._random, self._given, self._changed = random, dict(given), changed
        self.made: dict[Key, int] = {}

    def pick(self, key: Key, options: Sequence[T], first: float = 0.0) -> T:
        """With probability `first` it is the first option, and otherwise any."""
        if (index := self._recalled(key, len(options))) is None:
            index = 0 if self._random.random() < first else self._random.randrange(len(options))
        self.made[key] = index
        return options[index]

    def weighted(self, key: Key, weights: Mapping[T, float]) -> T:
        if (index := self._recalled(key, len(weights))) is None:
            (index,) = self._random.choices(range(len(weights)), list(weights.values()))
        self.made[key] = index
        return list(weights)[index]

    def _recalled(self, key: Key, count: int) -> int | None:
        if not count:
            raise Unfit(f"no value is known for {key[-1]}")
        if (index := self.made.get(key)) is None:
            index = self._given.get(key)
            if index is not None and count > 1 and key in self._changed:
                return (index + self._random.randrange(1, count)) % count
        return index if index is not None and index < count else None

    def happens(self, key: Key, chance: float) -> bool:
        """`chance` is at most a half."""
        return self.pick(key, (False, True), 1 - 2 * chance)

    def undo(self, count: int) -> None:
        """Keep only the first choices. The others will be drawn anew."""
        while len(self.made) > count:
            self._given.pop(self.made.popitem()[0], None)
