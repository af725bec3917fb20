"""Wiring new nodes, for a loader, an expansion or a patch."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from .dtypes import Array, DType, is_float, short_name
from .errors import CONFLICTS, FactError, Undetermined
from .facts import Fact
from .node import Node, Wire
from .op import Op, infer_outputs, show_setting
from .ops import Binary, Cast, Const, Sizes, Source, Unary
from .requirements import Requirement, equal_dims
from .symbolic import Dim, provably_differ


class Builder:
    """Makes nodes that read existing wires, without those wires' graph noticing yet.

    A node is called `prefix.name`, or after its op if no name is given. A wide builder takes
    every float for a float64.
    """

    def __init__(self, prefix: str = "", *, wide: bool = False) -> None:
        self.prefix = prefix
        self.wide = wide
        self.nodes: list[Node[Op]] = []
        self.demanded: list[Requirement] = []  # of the sizes, beyond what the nodes require

    def add_node(
        self, op: Op, inputs: Sequence[Wire], name: str = "", facts: Sequence[Fact] | None = None
    ) -> Node[Op]:
        if facts is None:
            facts = infer_outputs(op, [wire.fact for wire in inputs])
        if self.wide:
            facts = [fact.widened() for fact in facts]
        name = name or op.label.lower()
        node = Node(f"{self.prefix}.{name}" if self.prefix else name, op, inputs, facts)
        self.nodes.append(node)
        return node

    def add_like(self, model: Node[Op], op: Op, inputs: Sequence[Wire]) -> Node[Op]:
        """A node named as `model` is. It has its facts too, where inference says little."""
        facts = [wire.fact for wire in model.outputs]
        with suppress(Undetermined, *CONFLICTS):
            inferred = zip(infer_outputs(op, [wire.fact for wire in inputs]), facts, strict=True)
            facts = [new if new.known or new.items else declared for new, declared in inferred]
        node = self.add_node(op, inputs, model.name, facts)
        for wire, named in zip(node.outputs, model.outputs, strict=True):
            wire.name = named.name
        return node

    def add(self, op: Op, *inputs: Wire, name: str = "") -> Wire:
        """Add a node and return its first output."""
        return self.add_node(op, inputs, name).output

    def demand_equal(self, left: Dim, right: Dim, refusal: str) -> None:
        """For a wiring whose nodes would take more than its op does. Raises FactError."""
        if provably_differ(left, right):
            raise FactError(refusal)
        self.demanded += equal_dims([left], [right])

    def source(self, name: str, fact: Fact, default: Array | None = None) -> Wire:
        return self.add(Source(fact, default), name=name)

    def const(self, value: Any, dtype: DType | None = None, name: str = "") -> Wire:
        return self.add(Const(np.asarray(value, dtype)), name=name)

    def literal(self, fact: Fact, name: str = "") -> Wire:
        """A node with no inputs that gives the contents of a fact, constant or symbolic."""
        if fact.symbolic is None:
            return self.const(fact.constant(), name=name)
        return self.add(Sizes(tuple(fact.dims()), fact.symbolic.shape, fact.dtype), name=name)

    def cast(self, x: Wire, dtype: DType) -> Wire:
        return x if x.fact.dtype == dtype else self.add(Cast(dtype), x)

    def unary(self, kind: str, x: Wire, name: str = "") -> Wire:
        return self.add(Unary(kind), x, name=name)

    def binary(self, kind: str, a: Wire | float, b: Wire | float, name: str = "") -> Wire:
        """A plain number becomes a constant of the other operand's dtype."""
        dtype = next(x for x in (a, b) if isinstance(x, Wire)).fact.dtype
        operands = [x if isinstance(x, Wire) else self.const(x, dtype) for x in (a, b)]
        return self.add(Binary(kind), *operands, name=name)


def constant_like(value: Any, dtype: DType) -> Array:
    """A number or an array in that dtype. Floats round, but 0.5 does not become an integer."""
    array = np.asarray(value)
    with np.errstate(all="ignore"):
        converted = array.astype(dtype, copy=False)
    if not is_float(dtype) and not np.array_equal(converted, array):
        raise FactError(f"{show_setting(array)} does not fit the {short_name(dtype)} beside it")
    return converted
