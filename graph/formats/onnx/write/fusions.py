"""Ops that were expanded, put together again for writing.

Runtimes fuse a Clip or a LeakyRelu into the Conv before it, but not the same thing in pieces, and
they run an InstanceNormalization in half the passes over memory.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ....dtypes import FLOAT32, Array
from ....graph import Graph
from ....node import Node, Wire
from ....op import Op
from ....ops import Binary, Iff, Reduce, Unary
from ....patterns import (
    Match,
    Matcher,
    Pattern,
    attribute,
    constant,
    number,
    op,
    optional,
    wires,
)
from .emitter import Emitter


class WholeOp(NamedTuple):
    op_type: str
    inputs: Sequence[Wire | Array]  # an array is a new constant
    attributes: dict[str, float]


Fusion = Callable[..., WholeOp | None]  # given the last wire, and what its pattern binds
_FUSIONS: dict[str, list[tuple[Matcher, Fusion, int]]] = {}  # by label, in the order of trying


def _fusion(on: Any, at: str, below: int = 0) -> Callable[[Fusion], Fusion]:
    """The pattern is looked for at ops of one label. It ends there, or up to `below` ops later."""

    def register(function: Fusion) -> Fusion:
        _FUSIONS.setdefault(at, []).append((Matcher(Pattern.of(on)), function, below))
        return function

    return register


def _clamped(inner: Any, low: Any, high: Any) -> Any:
    return op(Binary("min"), op(Binary("max"), inner, low), high)


_X, _SLOPE = wires("x slope")


@_fusion(_clamped(_X * number("alpha") + number("beta"), 0, 1), at="Min")
def _hard_sigmoid(y: Wire, x: Wire, alpha: float, beta: float) -> WholeOp:
    return WholeOp("HardSigmoid", [x], {"alpha": alpha, "beta": beta})


@_fusion(_clamped(_X, number("low"), number("high")), at="Min")
def _clip(y: Wire, x: Wire, low: float, high: float) -> WholeOp | None:
    return WholeOp("Clip", [x], {"min": low, "max": high}) if low <= high else None


@_fusion(op(Binary("max"), _X, _X * number("alpha")), at="Max")
def _leaky_relu(y: Wire, x: Wire, alpha: float) -> WholeOp | None:
    return WholeOp("LeakyRelu", [x], {"alpha": alpha}) if 0 < alpha <= 1 else None


@_fusion(op(Iff, op(Binary("less"), _X, 0), _X * _SLOPE, _X), at="Iff")
def _prelu(y: Wire, x: Wire, slope: Wire) -> WholeOp | None:
    """Only `x < 0` will do: with `x > 0`, a negative slope would flip the sign of a zero."""
    keeps_shape = y.fact.known and y.fact.shape == x.fact.known_shape
    return WholeOp("PRelu", [x, slope], {}) if keeps_shape else None


_CENTERED = _X - op(Reduce, _X, kind="mean", over=attribute("axes"))
_VARIANCE = op(Reduce, _CENTERED**2, kind="mean", over=attribute("axes"))
_NORMAL = _CENTERED / op(Unary("sqrt"), _VARIANCE + number("epsilon"))


@_fusion(optional(optional(_NORMAL * constant("scale")) + constant("shift")), at="Div", below=2)
def _instance_norm(
    y: Wire, x: Wire, axes: tuple[int, ...], epsilon: float, scale: Wire | None, shift: Wire | None
) -> WholeOp | None:
    shape = y.fact.known_shape or ()
    if len(shape) < 3 or shape != x.fact.known_shape or axes != tuple(range(2, len(shape))):
        return None
    if not (scale or shift) and len(shape) == 3 and any(map(_scales_last_axis, y.readers)):
        return None  # a LayerNormalization, which runtimes recognize in pieces
    if not isinstance(channels := shape[1], int):
        return None
    vectors = [np.ones(channels, FLOAT32), np.zeros(channels, FLOAT32)]
    for slot, wire in enumerate((scale, shift)):
        if wire:
            value = wire.fact.constant()
            aligned = (1,) * (len(shape) - value.ndim) + value.shape
            if not value.size == aligned[1] == channels:
                return None
            vectors[slot] = value.reshape(-1)
    return WholeOp("InstanceNormalization", [x, *vectors], {"epsilon": epsilon})


def _scales_last_axis(node: Node[Op]) -> bool:
    return node.op == Binary("mul") and any(x.known and x.rank == 1 for x in node.input_facts)


def whole_ops(graph: Graph) -> tuple[dict[Node[Op], WholeOp], set[Node[Op]]]:
    """The nodes that end a fusion, and those inside one. The largest pattern is met first."""
    wholes: dict[Node[Op], WholeOp] = {}
    taken: set[Node[Op]] = set()

    def take(fusion: Fusion, match: Match) -> WholeOp | None:
        (y,) = match.roots
        if taken.isdisjoint(match.nodes) and (whole := fusion(y, **match.bound)):
            wholes[y.node] = whole
            taken.update(match.nodes)
            return whole
        return None

    for node in reversed(graph.nodes):
        for matcher, fusion, below in _FUSIONS.get(node.op.label, ()):
            if node.output.fact.known_dtype == FLOAT32:
                for end in _ends(graph, node, below):
                    matcher.search(graph, end, partial(take, fusion))
    return wholes, taken.difference(wholes)


def _ends(graph: Graph, node: Node[Op], below: int) -> list[Node[Op]]:
    reader = graph.sole_consumer(node.output) if below else None
    return [*_ends(graph, reader, below - 1), node] if reader else [node]


def fuse(out: Emitter, whole: WholeOp) -> Sequence[Wire]:
    """The pieces of an activation or a normalization become the op that runtimes know."""
    inputs = [x if isinstance(x, Wire) else out.const(x) for x in whole.inputs]
    return out.emit_many(whole.op_type, inputs, [FLOAT32], whole.attributes)
