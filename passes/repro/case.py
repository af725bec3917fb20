"""Two small models that should agree on an input, and by how much they do not."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, cast

import numpy as np

from ...graph import Builder, Context, EvaluationError, Fact, Graph, Node, Op, Wire
from ...graph.bodies import BodyOp
from ...graph.dtypes import Array, is_float
from ...graph.errors import CONFLICTS, Undetermined
from ...graph.evaluator import compute, schedule
from ...graph.expansion import FileOp
from ...graph.ops import Const, Source
from ...graph.symbolic import Expr, is_runtime, value_of
from ..check.values import Value, arrays_in, same_layout

Values = dict[Wire, Array]


@dataclasses.dataclass(frozen=True)
class ReproCase:
    """The sides keep their symbolic sizes, which `sizes` fills in. They share inputs by name."""

    before: Graph
    after: Graph
    inputs: Mapping[str, Array]
    sizes: Mapping[str, int]
    seed: int

    @cached_property
    def values(self) -> tuple[Values, Values]:
        """Every wire of each side, up to any node that rejects the input."""
        before, after = (
            all_values(side, self.inputs, Context(self.sizes, self.seed))
            for side in (self.before, self.after)
        )
        return before, after

    @cached_property
    def gap(self) -> float:
        """The largest difference between outputs; 0 if the first model rejects the input."""
        old, new = self.values
        if any(wire not in old for wire in self.before.outputs.values()):
            return 0.0
        if _interface(self.before) != _interface(self.after):
            return math.inf
        pairs = zip(self.before.outputs.values(), self.after.outputs.values(), strict=True)
        return max((gap_between(old[a], new.get(b)) for a, b in pairs), default=0.0)

    def graphs(self) -> tuple[Graph, Graph]:
        """Both sides with the sizes of this very input."""
        return self._fixed(self.before), self._fixed(self.after)

    def _fixed(self, graph: Graph) -> Graph:
        def fix(node: Node[Op]) -> Op:
            op, value = node.op, self.inputs.get(node.output.name)
            if isinstance(op, Source) and isinstance(value, np.ndarray):
                return Source(Fact(value.dtype, value.shape), op.default)
            return op if isinstance(op, Source) else self._without_symbols(node)

        return rebuilt(graph, fix)

    def _without_symbols(self, node: Node[Op]) -> Op:
        op = node.op
        if isinstance(op, BodyOp):
            bodies = {name: rebuilt(x, self._without_symbols) for name, x in op.bodies.items()}
            return op.with_bodies(bodies, op.captures)
        if isinstance(op, Source) and op.fact.known and op.fact.value is None:  # of a body
            dims = (d if is_runtime(d) else value_of(d, self.sizes) for d in op.fact.shape)
            return Source(Fact(op.fact.dtype, dims))
        if isinstance(op, FileOp | Source) or not op.symbols:
            return op
        settings = {name: _sized(each, self.sizes) for name, each in op.settings().items()}
        return dataclasses.replace(op, **settings)


def _interface(graph: Graph) -> tuple[list[str], list[str]]:
    return sorted(wire.name for wire in graph.inputs), list(graph.outputs)


def _sized(setting: Any, sizes: Mapping[str, int]) -> Any:
    if type(setting) is tuple:
        return tuple(_sized(part, sizes) for part in cast("tuple[Any, ...]", setting))
    return value_of(setting, sizes) if isinstance(setting, Expr) else setting


def all_values(graph: Graph, inputs: Mapping[str, Array], context: Context) -> Values:
    values = {wire: inputs[wire.name] for wire in graph.inputs if wire.name in inputs}
    with suppress(EvaluationError):  # the wires that are missing tell the caller
        compute(list(graph.outputs.values()), values, context, keep=True)
    return values


def gap_between(old: Value, new: Value) -> float:
    """How plain a difference is to a reader: relative, but absolute for values below 1.

    It is infinite for another shape, dtype or kind of value.
    """
    if not same_layout(old, new):
        return math.inf
    return max(map(_array_gap, arrays_in(old), arrays_in(new)), default=0.0)


def _array_gap(a: Array, b: Array) -> float:
    if not is_float(a.dtype):
        return 0.0 if np.array_equal(a, b) else math.inf
    a, b = a.astype(np.float64), b.astype(np.float64)
    finite = np.isfinite(a) & np.isfinite(b)
    if not np.array_equal(a[~finite], b[~finite], equal_nan=True):
        return math.inf
    a, b = a[finite], b[finite]
    return float((np.abs(a - b) / np.maximum(np.abs(a), 1)).max(initial=0.0))


def rebuilt(graph: Graph, change: Callable[[Node[Op]], Op]) -> Graph:
    """A copy with each node's op changed, and its facts inferred again."""
    builder, twins = Builder(), dict[Wire, Wire]()
    for node in schedule([*graph.inputs, *graph.outputs.values()]):
        _copy_node(builder, node, change(node), twins)
    outputs = {name: twins[wire] for name, wire in graph.outputs.items()}
    inputs = [twins[wire] for wire in graph.inputs]
    return Graph(builder.nodes, inputs, outputs, graph.name, graph.header)


def _copy_node(builder: Builder, node: Node[Op], op: Op, twins: dict[Wire, Wire]) -> None:
    inputs = [] if isinstance(op, Const | Source) else [twins[wire] for wire in node.inputs]
    try:
        twin = builder.add_node(op, inputs, node.name)
    except (Undetermined, *CONFLICTS):  # a faulty side may not even have consistent shapes
        facts = [Fact(wire.fact.known_dtype) for wire in node.outputs]
        twin = builder.add_node(op, inputs, node.name, facts)
    for wire, copy in zip(node.outputs, twin.outputs, strict=True):
        copy.name = wire.name
        twins[wire] = copy


def part_of(
    graph: Graph, outputs: Mapping[str, Wire], feeds: Mapping[Wire, str], inputs: Mapping[str, Op]
) -> Graph:
    """What computes `outputs` from the wires in `feeds`, which become the named `inputs`."""
    builder = Builder()
    sources = {name: builder.add(op, name=name) for name, op in inputs.items()}
    twins = {wire: sources[name] for wire, name in feeds.items()}
    for node in schedule(outputs.values(), feeds):
        _copy_node(builder, node, node.op, twins)
    fed = [wire for wire in sources.values() if isinstance(wire.node.op, Source)]
    results = {name: twins[wire] for name, wire in outputs.items()}
    return Graph(builder.nodes, fed, results, "reproducer", graph.header)
