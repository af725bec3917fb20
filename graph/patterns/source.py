"""Python source for a search that backtracks: each choice is a loop, and a failed test continues.

No text from a pattern or a model enters the source. Every value gets a made-up name.
"""

from collections.abc import Sequence
from itertools import count
from typing import Any

_MOST_LOOPS = 16  # Python compiles no function with more than 20 inside one another


class Identifiers:
    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        self._numbers = count()

    def fresh(self) -> str:
        return f"v{next(self._numbers)}"

    def of(self, value: object) -> str:
        """The name under which the source can read the value."""
        name = f"k{len(self.values)}"
        self.values[name] = value
        return name


class Suite:
    """Statements, each inside all the loops before it. No variable is assigned in two places."""

    def __init__(self, names: Identifiers) -> None:
        self.lines: list[str] = []
        self._names = names
        self._loops = 0
        self._variables: list[str] = []

    def add(self, *lines: str) -> None:
        self.lines += ("    " * self._loops + line for line in lines)

    def require(self, condition: str) -> None:
        self.add(f"if not ({condition}): continue")

    def let(self, expression: str) -> str:
        (variable,) = self._declare(1)
        self.add(f"{variable} = {expression}")
        return variable

    def unpack(self, size: int, expression: str) -> list[str]:
        variables = self._declare(size)
        self.add(f"{as_tuple(variables)} = {expression}")
        return variables

    def each(self, expression: str) -> str:
        """A choice among the items."""
        self._make_room()
        (variable,) = self._declare(1)
        self._loop(variable, expression)
        return variable

    def each_of(self, size: int, blocks: Sequence["Suite"]) -> list[str]:
        """A choice among the tuples that the blocks yield."""
        self._make_room()
        call = self._generator([line for block in blocks for line in block.lines])
        variables = self._declare(size)
        self._loop(as_tuple(variables), call)
        return variables

    def _declare(self, size: int) -> list[str]:
        variables = [self._names.fresh() for _ in range(size)]
        self._variables += variables
        return variables

    def _loop(self, target: str, expression: str) -> None:
        self.add(f"for {target} in {expression}:")
        self._loops += 1

    def _generator(self, lines: Sequence[str]) -> str:
        name = self._names.fresh()
        self.add(f"def {name}():", *("    " + line for line in lines))
        return f"{name}()"

    def _make_room(self) -> None:
        """All the loops so far become a generator, and so one loop."""
        if self._loops == _MOST_LOOPS:
            variables = as_tuple(self._variables)
            self.add(f"yield {variables}")
            lines, self.lines, self._loops = self.lines, [], 0
            self._loop(variables, self._generator(lines))


def as_tuple(expressions: Sequence[str]) -> str:
    return "(" + "".join(f"{each}, " for each in expressions) + ")"
