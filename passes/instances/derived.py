"""Parts of a motif that follow from the wires around them, which a rule would test in its guard.

`op.Expand(x, shape=derived(lambda at: at.lengths()))` expands `x` to its own shape. They are only
for drawing: to the matcher each is any attribute, any constant or any wire.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ...graph import Wire
from ...graph.patterns.language import AnyAttribute, AnyConstant, AnyWire
from ...graph.symbolic import Shape
from .choices import Choices, Key, Unfit

T = TypeVar("T")


@dataclass
class Surroundings:
    """What has been drawn so far. With no name, a wire is the node's first operand."""

    choices: Choices
    key: Key
    bound: Mapping[object, Any]
    first: Shape
    picks: int = 0

    def pick(self, options: Sequence[T]) -> T:
        self.picks += 1
        return self.choices.pick((*self.key, "derived", self.picks), options)

    def value(self, name: str) -> Any:
        if self.bound.get(name) is None:
            raise Unfit(f"{name} was left out")
        return self.bound[name]

    def shape(self, name: str = "") -> Shape:
        wire: Wire | None = self.value(name) if name else None
        return wire.fact.shape if wire else self.first

    def rank(self, name: str = "") -> int:
        return len(self.shape(name))

    def length(self, axis: int, name: str = "") -> int:
        shape = self.shape(name)
        if not (-len(shape) <= axis < len(shape) and isinstance(dim := shape[axis], int)):
            raise Unfit("a length is not a number")
        return dim

    def lengths(self, name: str = "") -> list[int]:
        return [self.length(axis, name) for axis in range(self.rank(name))]

    def axis(self, least: int = 0) -> int:
        """One that may be at least this long, counted from either end."""
        long = [k for k, dim in enumerate(self.first) if not isinstance(dim, int) or dim >= least]
        return self.pick(long) - self.pick((0, 0, len(self.first)))


Derivation = Callable[[Surroundings], Any]


@dataclass(frozen=True, eq=False)
class DerivedAttribute(AnyAttribute):
    derive: Derivation = field(kw_only=True)


@dataclass(frozen=True, eq=False)
class DerivedConstant(AnyConstant):
    derive: Derivation = field(kw_only=True)


@dataclass(frozen=True, eq=False)
class ShapedWire(AnyWire):
    derive: Derivation = field(kw_only=True)


@dataclass(frozen=True, eq=False)
class RankedWire(AnyWire):
    ranks: range = field(kw_only=True)


def derived(derive: Derivation, name: str = "") -> DerivedAttribute:
    """A keyword's value. With a name it is derived once."""
    return DerivedAttribute(name, derive=derive)


def table(derive: Derivation, name: str = "") -> DerivedConstant:
    """A constant operand's value."""
    return DerivedConstant(name, derive=derive)


def shaped(derive: Derivation, name: str = "") -> ShapedWire:
    """An operand's shape."""
    return ShapedWire(name, derive=derive)
