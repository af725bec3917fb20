"""Which nodes convert between types, and whether one model is a narrower form of another."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from ...graph import FileOp, Graph, Node, Op, Wire
from ...graph.bodies import nodes_within
from ...graph.dtypes import DType, is_float, is_integer
from ...graph.traits import Trait

Widening = Mapping[DType, DType]
"""The precise type for each narrow float type."""


def holds_floats(wire: Wire) -> bool:
    return wire.fact.known_dtype is not None and is_float(wire.fact.dtype)


def may_hold_levels(wire: Wire) -> bool:
    dtype = wire.fact.known_dtype
    return dtype is not None and dtype.itemsize == 1 and (is_integer(dtype) or is_float(dtype))


def quantizes(node: Node[Op]) -> bool:
    return Trait.QUANTIZES in node.traits


def dequantizes(node: Node[Op]) -> bool:
    return Trait.DEQUANTIZES in node.traits


def casts(node: Node[Op]) -> bool:
    """Whether it does nothing but change the dtype of its one input."""
    if len(node.inputs) != 1 or len(node.outputs) != 1 or Trait.CONVERTS not in node.traits:
        return False
    was, now = node.inputs[0].fact, node.output.fact
    same_shape = was.known_shape == now.known_shape
    return same_shape and was.known_dtype != now.known_dtype and not node.traits.operations


def computes_on_levels(node: Node[Op]) -> bool:
    """Whether it is a float op and the dequantizers around it, in one."""
    defined = isinstance(node.op, FileOp) and node.op.kernel and node.op.kernel.define
    return bool(defined) and any(map(may_hold_levels, node.inputs))


@dataclass(frozen=True)
class Census:
    """How much of a model is in each type, at any depth."""

    floats: Counter[DType]  # wires
    computed: Counter[DType]  # those that are neither constants nor casts
    quantized: int  # nodes that read levels as the reals which they stand for
    quantizers: int

    @staticmethod
    def of(graph: Graph) -> "Census":
        floats, computed = Counter[DType](), Counter[DType]()
        quantized = quantizers = 0
        for node in nodes_within(graph.nodes):
            types = [wire.fact.dtype for wire in node.outputs if holds_floats(wire)]
            floats.update(types)
            if any(map(_is_short, (*node.inputs, *node.outputs))):  # spares the rest their traits
                quantized += dequantizes(node) or computes_on_levels(node)
                quantizers += quantizes(node)
            if node.inputs and any(wire.fact.known_dtype in types for wire in node.inputs):
                computed.update(types)
        return Census(floats, computed, quantized, quantizers)

    @property
    def usual(self) -> DType | None:
        """The float type that most of it is in."""
        return max(self.floats, key=lambda t: (self.computed[t], self.floats[t]), default=None)


def _is_short(wire: Wire) -> bool:
    dtype = wire.fact.known_dtype
    return may_hold_levels(wire) or (dtype is not None and is_integer(dtype) and dtype.itemsize < 4)


def narrowing(first: Census, second: Census) -> Widening | None:
    """None unless the second model has narrow floats or quantizers that the first lacks."""
    if (precise := first.usual) is None or first.quantized:
        return None
    new = (dtype for dtype in second.floats if dtype not in first.floats)
    widening = {dtype: precise for dtype in new if dtype.itemsize <= precise.itemsize}
    return widening if widening or second.quantized else None
