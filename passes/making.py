"""`new`, with which a rule makes nodes: `new.Gelu(x)`, `x * 2`, `new(Slice(0, 1, 3), x)`.

Numbers and arrays become constants. What follows from constants alone is computed at once, unless
that would make the model larger, and the patch keeps its derivation for the proof.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from ..graph import Fact, FileOp, Graph, InputError, Node, Op, Patch, Region, Wire
from ..graph.builder import constant_like
from ..graph.dtypes import BOOL, Array, DType, is_float
from ..graph.formats import op_maker
from ..graph.patterns.operators import Operator, Operators
from ..graph.symbolic import Shape


class RuleWire(Operators["RuleWire"]):
    """A wire in a rule's hands. It has Python's operators, and numpy takes a constant one."""

    def __init__(self, new: NodeMaker, wire: Wire) -> None:
        self._new = new
        self.wire = wire

    def operate(self, operator: Operator, *operands: Any) -> RuleWire:
        in_file = isinstance(self._new.node.op, FileOp) or operator.core_op is None
        return self._new(operator.file_op if in_file else operator.core_op, *operands)

    @property
    def fact(self) -> Fact:
        return self.wire.fact

    @property
    def node(self) -> Node[Op]:
        return self.wire.node

    @property
    def name(self) -> str:
        return self.wire.name

    @property
    def readers(self) -> Collection[Node[Op]]:
        return self.wire.readers

    @property
    def consumers(self) -> list[Node[Op]]:
        return self.wire.consumers

    @property
    def region(self) -> Region | None:
        return self.wire.region

    @property
    def shape(self) -> Shape:
        return self.fact.shape

    @property
    def rank(self) -> int:
        return self.fact.rank

    @property
    def dtype(self) -> DType:
        return self.fact.dtype

    @property
    def value(self) -> Array:
        """Asking this of a wire that is no constant declines the match."""
        return self._new.as_input(self).fact.constant()

    def item(self) -> Any:
        return self.value.item()

    def __array__(self, dtype: DType | None = None, copy: bool | None = None) -> Array:
        return np.array(self.value, dtype, copy=copy)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, RuleWire | Wire | None):
            raise TypeError(f"{self.name} is a wire; compare its .value or its .item()")
        return self.wire is _plain(other)

    def __bool__(self) -> bool:
        """It could mean that an optional wire is there, or that a constant is not 0."""
        raise TypeError(f"{self.name} is a wire; ask whether it `is None`, or test its .value")

    def __hash__(self) -> int:
        return hash(self.wire)

    def __repr__(self) -> str:
        return repr(self.wire)


def _plain(value: Any) -> Any:
    return value.wire if isinstance(value, RuleWire) else value


class NodeMaker:
    """Adds nodes to a patch at one node. The names of file ops are its methods."""

    def __init__(self, graph: Graph, node: Node[Op]) -> None:
        self.graph, self.node = graph, node
        self._derived: dict[Wire, Wire | None] = {}  # each has its constant, once that is needed
        self._handed: dict[Wire, RuleWire] = {}  # one for each wire, so that `is` works

    @cached_property
    def patch(self) -> Patch:
        """Most calls of a rule decline, and need none."""
        return Patch(self.node.name)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        return partial(self, name)

    def __call__(self, op: Any, /, *inputs: Any, name: str = "", **keywords: Any) -> Any:
        """A node's output, or a tuple if it has several. `new(wire)` gives a wire the operators."""
        if isinstance(op, Wire | RuleWire):
            return self.handed(_plain(op))
        given = list(map(_plain, inputs))
        if isinstance(op, str):
            keywords = {key: _plain(value) for key, value in keywords.items()}
            try:
                op, given = op_maker()(self.graph, self.node.op, op, given, keywords)
            except InputError as error:  # the mistake is in the rule's frame, not in ours
                raise error.with_traceback(None) from None
        elif not isinstance(op, Op) or keywords:
            raise TypeError("new takes the name of a file op, or an op with its settings in it")
        else:
            given = _typed(given)
        wires = [x if isinstance(x, Wire) else self.patch.const(x) for x in given]
        return self._add(op, wires, name)

    def handed(self, value: Any) -> Any:
        """What a pattern has bound, as its rule gets it."""
        if isinstance(value, list):
            return list(map(self.handed, cast("list[Any]", value)))
        if not isinstance(value, Wire):
            return value
        if value not in self._handed:
            self._handed[value] = RuleWire(self, value)
        return self._handed[value]

    def _add(self, op: Op, inputs: list[Wire], name: str) -> Any:
        constants = all(x.fact.value is not None or x in self._derived for x in inputs)
        node = None
        if inputs and constants and op.pure and not op.symbols:
            node = self.patch.add_node(op, inputs)
            if _bytes(node.outputs) <= _bytes(inputs) and not op.unsettled(node.input_facts):
                self._derived.update(dict.fromkeys(node.outputs))
            else:
                node = None
        node = node or self.patch.add_node(op, list(map(self.as_input, inputs)))
        node.name = str(name) or node.name
        outputs = self.handed([*node.outputs])
        return tuple(outputs) if len(outputs) > 1 else outputs[0]

    def as_input(self, given: Wire | RuleWire) -> Wire:
        """The wire for a node of the graph to read."""
        wire = _plain(given)
        if wire not in self._derived:
            return wire
        constant = self._derived[wire] = self._derived[wire] or self.patch.precompute(wire)
        return constant

    def because(self, explanation: str) -> None:
        """This step's own sentence."""
        self.patch.because(explanation)

    def replacing(self, old: Sequence[Wire | RuleWire], results: Any) -> Patch:
        """The patch in which each result takes the place of an old wire."""
        made = cast("Sequence[Any]", results) if isinstance(results, tuple | list) else [results]
        if len(made) != len(old):
            raise TypeError(f"the rule replaces {len(old)} wires, but returns {len(made)}")
        for wire, result in zip(map(_plain, old), made, strict=True):
            if isinstance(result, np.ndarray | np.generic):
                result = self.patch.const(constant_like(result, wire.fact.dtype))
            if not isinstance(result, Wire | RuleWire):
                kind = type(result).__name__
                raise TypeError(f"a rule returns wires, a Patch or a Declined, not {kind}")
            self.patch.shunt(wire, self.as_input(result))
        return self.patch


def _typed(inputs: list[Any]) -> list[Any]:
    """For a core op: Python's numbers get the dtype of the first wire that is no mask."""
    dtypes = [x.fact.dtype for x in inputs if isinstance(x, Wire)]
    dtype = min(dtypes, key=lambda each: each == BOOL, default=None)

    def typed(value: Any) -> Any:
        keeps = hasattr(value, "dtype") and not is_float(value.dtype)
        return value if keeps or dtype is None else constant_like(value, dtype)

    return [x if isinstance(x, Wire) else typed(x) for x in inputs]


def _bytes(wires: Sequence[Wire]) -> float:
    sizes = [
        wire.fact.size * wire.fact.dtype.itemsize if wire.fact.known else None for wire in wires
    ]
    return sum(size if isinstance(size, int) else np.inf for size in sizes)
