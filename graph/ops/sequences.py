"""Sequences of known length. On a wire, a sequence is a list of arrays."""

from collections.abc import Sequence
from typing import Any

from ..dtypes import Array
from ..errors import FactError, Undetermined
from ..facts import Fact
from ..op import Context, Op
from ..traits import OF_ALL_PARTS, Purpose, Traits, Use


class _Packing(Op):
    def traits(self, inputs: Sequence[Fact], outputs: Sequence[Fact]) -> Traits:
        return Traits(OF_ALL_PARTS, tuple(Use(k, Purpose.CARRIED) for k in range(len(inputs))))


class Pack(_Packing):
    """Its inputs, at least one, as a sequence."""

    def infer(self, inputs: Sequence[Fact]) -> list[Fact]:
        return [Fact(items=tuple(Fact(each.known_dtype, each.known_shape) for each in inputs))]

    def run(self, inputs: Sequence[Array], context: Context) -> list[Any]:
        return [list(inputs)]


class Item(_Packing):
    """One tensor of a sequence; `index` is not negative."""

    index: int

    def infer(self, inputs: Sequence[Fact]) -> list[Fact]:
        items = items_of(inputs[0])
        if not 0 <= self.index < len(items):
            raise FactError(f"a sequence of {len(items)} has no item {self.index}")
        return [items[self.index]]

    def run(self, inputs: Sequence[Array], context: Context) -> list[Array]:
        return [inputs[0][self.index]]

    def describe(self) -> str:
        return str(self.index)


def items_of(sequence: Fact) -> tuple[Fact, ...]:
    if sequence.items is None:
        raise Undetermined("the length of a sequence is not known before the run")
    return sequence.items
