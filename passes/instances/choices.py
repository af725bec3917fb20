"""The choices that make one instance. They are recorded, so that it can be varied and shrunk."""

from collections.abc import Hashable, Mapping, Sequence
from random import Random
from typing import TypeVar

T = TypeVar("T")
Key = tuple[Hashable, ...]
Record = Mapping[Key, int]


class Unfit(Exception):
    """These choices make no valid instance."""


class Choices:
    """Options come simplest first. A choice that is `given` is made again, until it is undone."""

    def __init__(self, random: Random, given: Record) -> None:
        self._random, self._given = random, dict(given)
        self.made: dict[Key, int] = {}

    def pick(self, key: Key, options: Sequence[T], first: float = 0.0) -> T:
        """With probability `first` it is the first option, and otherwise any."""
        if not options:
            raise Unfit(f"no value is known for {key[-1]}")
        index = self.made.get(key, self._given.get(key, len(options)))
        if index >= len(options):
            index = 0 if self._random.random() < first else self._random.randrange(len(options))
        self.made[key] = index
        return options[index]

    def happens(self, key: Key, chance: float) -> bool:
        """`chance` is at most a half."""
        return self.pick(key, (False, True), 1 - 2 * chance)

    def undo(self, count: int) -> None:
        """Keep only the first choices. The others will be drawn anew."""
        while len(self.made) > count:
            self._given.pop(self.made.popitem()[0], None)
