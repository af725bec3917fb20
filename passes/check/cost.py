"""What a run costs, in seconds. It is estimated from sizes, never timed, so that runs repeat."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ...graph import Node, Op, Wire
from ...graph.symbolic import Dim, Shape, is_runtime, value_of
from ...graph.traits import Trait, Traits

_UNKNOWN_LENGTH = 8
_PER_NODE, _PER_COPY, _PER_RESULT, _PER_READ, _PER_PRODUCT = 20e-6, 3e-10, 1e-9, 4e-10, 6e-11
_LEAST_TERMS = 16  # for an op that sums at all, or whose formula has several steps


def sum_length(traits: Traits, inputs: Sequence[int], output: int) -> float:
    """About how many terms make one element of the result, given the sizes of the tensors."""
    if not inputs or not output or (traits.terms == 1 and Trait.NEAR_ONE not in traits):
        return 1
    if Trait.CONTRACTS not in traits or len(inputs) < 2:
        return max(_LEAST_TERMS, inputs[0] / output)
    if isinstance(traits.terms, int):
        return max(1, traits.terms)
    return max(1, math.sqrt(inputs[0] * inputs[1] / output))


def cost(traits: Traits, inputs: Sequence[int], output: int) -> float:
    if Trait.MOVES in traits:
        return _PER_NODE + output * _PER_COPY
    products = output * sum_length(traits, inputs, output) if Trait.CONTRACTS in traits else 0
    return _PER_NODE + output * _PER_RESULT + sum(inputs) * _PER_READ + products * _PER_PRODUCT


class Estimate:
    """The cost of running some nodes, from their facts alone."""

    def __init__(self, nodes: Iterable[Node[Op]], shorter: Mapping[int, int] | None = None) -> None:
        """`shorter` replaces the lengths of some axes."""
        self._shorter: Mapping[Any, int] = shorter or {}
        self._seconds: dict[tuple[int, ...], float] = {}
        self._calls = Counter(
            (node.traits, tuple(map(_dims, node.inputs[:2])), _dims(node.output))
            for node in _as_run(nodes)
            if node.is_operation
        )
        self._shapes = {shape for _, inputs, output in self._calls for shape in (*inputs, output)}
        self._dims = {dim for shape in self._shapes for dim in shape}

    def seconds(self, sizes: Mapping[str, int]) -> float:
        key = tuple(sizes.values())
        if key not in self._seconds:
            counts = self._counts(sizes)
            self._seconds[key] = sum(
                times * cost(traits, [counts[shape] for shape in inputs], counts[output])
                for (traits, inputs, output), times in self._calls.items()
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


def _as_run(nodes: Iterable[Node[Op]]) -> Iterator[Node[Op]]:
    """A host counts as one run of its largest body."""
    for node in nodes:
        if bodies := node.op.bodies.values():
            yield from _as_run(max(bodies, key=lambda body: body.operation_count).nodes)
        else:
            yield node


def _dims(wire: Wire) -> Shape:
    shape = wire.fact.known_shape or ()
    return tuple(_UNKNOWN_LENGTH if is_runtime(dim) else dim for dim in shape)


def length_of(dim: Dim, sizes: Mapping[str, int]) -> int:
    try:
        return value_of(dim, sizes)
    except (KeyError, ZeroDivisionError):
        return _UNKNOWN_LENGTH
