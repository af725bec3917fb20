"""Sequences whose length is known, such as those that exporters write for a split."""

from typing import Any

from ....builder import Builder
from ....dtypes import INT64
from ....errors import FactError, Undetermined
from ....facts import Fact, positive_axis
from ....lowering.spans import concat, split_axis, stack
from ....node import Wire
from ....op import Context
from ....ops import Item, Pack, RemoveAxes
from ....ops.sequences import items_of
from ....symbolic import Dim
from ....traits import moving
from ..op import OnnxOp, expansion, kernel

_LONGEST = 256
"""A longer sequence is not taken apart into a node per item."""


def _items(b: Builder, sequence: Wire) -> list[Wire]:
    count = len(items_of(sequence.fact))
    _check_length(count)
    return [b.add(Item(index), sequence) for index in range(count)]


def _check_length(count: int) -> None:
    if count > _LONGEST:
        raise Undetermined(f"its sequence has more than {_LONGEST} items")


def _position(position: Wire | None, count: int, last: int) -> int:
    """A negative position counts from the end, and none means the last."""
    index = position.fact.ints()[0] if position else last
    if not -count <= index <= last or last < 0:
        raise FactError(f"a sequence of {count} has no position {index}")
    return index + count if index < 0 else index


@expansion("SequenceConstruct")
def construct(b: Builder, op: OnnxOp, *items: Wire) -> Wire:
    if not items:
        raise Undetermined("its sequence is empty")
    return b.add(Pack(), *items)


def _no_items(op: OnnxOp) -> Fact:
    return Fact(items=())


@kernel("SequenceEmpty", facts=_no_items)
def empty(context: Context, op: OnnxOp) -> list[Any]:
    return []


@expansion("SequenceAt", reads=(1,), traits=moving())
def at(b: Builder, op: OnnxOp, sequence: Wire, position: Wire) -> Wire:
    count = len(items_of(sequence.fact))
    return b.add(Item(_position(position, count, count - 1)), sequence)


@expansion("SequenceLength")
def length(b: Builder, op: OnnxOp, sequence: Wire) -> Wire:
    return b.const(len(items_of(sequence.fact)), INT64)


@expansion("SequenceInsert", reads=(2,))
def insert(b: Builder, op: OnnxOp, sequence: Wire, x: Wire, position: Wire | None = None) -> Wire:
    items = _items(b, sequence)
    items.insert(_position(position, len(items), len(items)), x)
    return construct(b, op, *items)


@expansion("SequenceErase", reads=(1,))
def erase(b: Builder, op: OnnxOp, sequence: Wire, position: Wire | None = None) -> Wire:
    items = _items(b, sequence)
    del items[_position(position, len(items), len(items) - 1)]
    return construct(b, op, *items)


@expansion("SplitToSequence", reads=(1,), traits=moving())
def split_to_sequence(b: Builder, op: OnnxOp, x: Wire, split: Wire | None = None) -> Wire:
    axis = positive_axis(op["axis"], x.fact.rank)
    if split and split.fact.rank:
        sizes: list[Dim] = split.fact.dims()
    else:
        total, size = x.fact.shape[axis], split.fact.ints()[0] if split else 1
        if not isinstance(total, int):
            raise Undetermined("the number of pieces depends on the sizes")
        if size < 1:
            raise FactError(f"a piece cannot be {size} long")
        _check_length(total // size)
        sizes = [min(size, total - start) for start in range(0, total, size)]
    pieces = split_axis(b, x, axis, sizes)
    if not split and not op["keepdims"]:
        pieces = [b.add(RemoveAxes((axis,)), piece) for piece in pieces]
    return construct(b, op, *pieces)


@expansion("ConcatFromSequence")
def concat_from_sequence(b: Builder, op: OnnxOp, sequence: Wire) -> Wire:
    items = _items(b, sequence)
    if not items:
        raise FactError("its sequence is empty")
    axis = positive_axis(op["axis"], items[0].fact.rank + op["new_axis"])
    return (stack if op["new_axis"] else concat)(b, items, axis)
