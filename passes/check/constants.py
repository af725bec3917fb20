"""The numbers that some nodes mention. Behaviour changes at these, if anywhere."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...graph import Node, Op, Wire
from ...graph.dtypes import is_float, is_integer
from ...graph.symbolic import Expr, integers_in
from ...graph.traits import Trait

_MASK_FILL = -1e8  # below this, a constant stands for minus infinity and is no value to try
_FEW = 8  # a constant with more elements holds weights


@dataclass(frozen=True)
class GraphConstants:
    values: tuple[float, ...]
    lengths: tuple[int, ...]

    @staticmethod
    def of(nodes: Iterable[Node[Op]], taps: Iterable[Wire] = ()) -> GraphConstants:
        found: list[Any] = [wire.fact.value for wire in taps]
        bounds: list[Any] = []
        for node in with_inner_nodes(nodes):
            own = [*node.op.settings().values(), *(wire.fact.value for wire in node.inputs)]
            found += own
            if (
                any(number <= _MASK_FILL for number in _numbers(own))
                and Trait.COMPARES in node.traits
            ):
                bounds += own
        thresholds = set(_numbers(bounds))
        numbers = [
            number
            for number in _numbers(found)
            if number and math.isfinite(number)
            if isinstance(number, int) or number > _MASK_FILL or number in thresholds
        ]
        lengths = {abs(number) for number in numbers if isinstance(number, int)}
        return GraphConstants(tuple(dict.fromkeys(numbers)), tuple(sorted(lengths)))


def with_inner_nodes(nodes: Iterable[Node[Op]]) -> Iterator[Node[Op]]:
    """The nodes, and those in their bodies at any depth."""
    waiting = list(nodes)
    for node in waiting:
        yield node
        waiting += (inner for body in node.op.bodies.values() for inner in body.nodes)


def _numbers(settings: Iterable[Any]) -> Iterator[float]:
    for setting in settings:
        found: Any = setting
        if isinstance(setting, tuple):
            yield from _numbers(found)
        elif isinstance(setting, np.ndarray | np.generic):
            if found.size <= _FEW and (is_integer(found.dtype) or is_float(found.dtype)):
                yield from map(int if is_integer(found.dtype) else float, found.flat)
        elif isinstance(setting, int | float) and not isinstance(setting, bool):
            yield setting
        elif isinstance(setting, Expr):
            yield from integers_in(setting)
