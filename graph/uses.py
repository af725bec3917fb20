"""What the values of a wire end up being used for."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from .dtypes import BOOL
from .node import Node, Wire
from .op import Op
from .symbolic import Dim
from .traits import Purpose, Trait, Use

Readers = Mapping[Wire, Sequence[Node[Op]]]

_LONGEST_WALK = 400  # wires, so that the cost of one question does not grow with the graph


def readers_among(nodes: Iterable[Node[Op]]) -> Readers:
    readers: dict[Wire, list[Node[Op]]] = {}
    for node in nodes:
        for wire in dict.fromkeys(node.inputs):
            readers.setdefault(wire, []).append(node)
    return readers


def uses_below(source: Wire, readers: Readers) -> tuple[set[Wire], list[Use]]:
    """The wires that carry its values, moved or converted, and what other ops use those for."""
    carriers, seen, found = [source], {source}, list[Use]()
    for wire in carriers:
        for node in readers.get(wire, ()) if len(carriers) < _LONGEST_WALK else ():
            for use in (use for use in node.traits.uses if node.inputs[use.slot] is wire):
                if use.purpose is Purpose.CARRIED:
                    carriers += (each for each in node.outputs if each not in seen)
                    seen.update(node.outputs)
                elif use.purpose is not Purpose.MEASURED:
                    found.append(use)
            if Trait.CONVERTS in node.traits and node.output.fact.known_dtype == BOOL:
                found.append(Use(0, Purpose.MASK))
            elif Trait.COMPARES in node.traits and node.output.fact.known_dtype == BOOL:
                lengths = (_count_of(other) for other in node.inputs if other is not wire)
                found += (Use(0, Purpose.LENGTH, each) for each in lengths if each is not None)
    return seen, list(dict.fromkeys(found))


def _count_of(wire: Wire) -> Dim | None:
    """How many positions the wire counts, if it holds 0, 1, 2…"""
    while wire.fact.value is None and wire.node.traits.uses_as(0, Purpose.CARRIED):
        wire = wire.node.inputs[0]
    if (value := wire.fact.value) is not None:
        return (
            value.size
            if value.size > 2 and (value.ravel() == np.arange(value.size)).all()
            else None
        )
    counts = Trait.COUNTS_UP in wire.node.traits and wire.fact.known_shape
    return wire.fact.shape[0] if counts else None
