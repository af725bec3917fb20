"""A graph in the making: its nodes so far, and the ways to add a leaf to them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ...graph import Builder, Fact, Graph, InputError, Node, Op, Undetermined, Wire
from ...graph.builder import constant_like
from ...graph.dtypes import INT64, Array, DType
from ...graph.errors import CONFLICTS
from ...graph.formats import op_maker
from ...graph.ops import Identity, Source
from ...graph.symbolic import Dim, Symbol, is_runtime, symbol
from .admission import check_defined, check_size, check_valid
from .choices import Choices, Key, Unfit
from .mentions import Literals
from .values import ValueDrawer

T = TypeVar("T")

REFUSALS = (Unfit, InputError, Undetermined, *CONFLICTS)
_NO_GRAPH = Graph([], [], {})
_MOST_ELEMENTS = 200_000
_MOST_WHEN_FREE = 3000  # unless a rule mentions long axes; thousands of such graphs are run


class Style(NamedTuple):
    """What holds for a whole graph. One that is not `free` has only what its pattern says."""

    opset: int | None
    dtype: DType
    free: bool = False
    symbolic: bool = True
    empties: bool = False
    constant_nodes: float = 0  # the share of its constants that are nodes, and not weights


class Draft:
    def __init__(self, choices: Choices, literals: Literals, style: Style) -> None:
        self.choices, self.style = choices, style
        self.builder = Builder()
        self.wires: list[Wire] = []  # that hold data, and that later parts may read
        self.values = ValueDrawer(choices, literals, self.builder.nodes, style.empties)
        self._most = _MOST_WHEN_FREE if style.free and not literals.lengths else _MOST_ELEMENTS

    def happens(self, key: Key, chance: float) -> bool:
        """Never, unless the graph is free."""
        return self.style.free and self.choices.happens(key, chance)

    def attempt(self, tries: int, make: Callable[[], T]) -> T:
        """What a refused try has added or chosen is taken back. Raises Unfit."""
        nodes, wires, count = len(self.builder.nodes), len(self.wires), len(self.choices.made)
        why = ""
        for _ in range(tries):
            try:
                return make()
            except REFUSALS as error:
                why, hopeless = str(error), len(self.choices.made) == count
            del self.builder.nodes[nodes:], self.wires[wires:]
            self.choices.undo(count)
            if hopeless:
                break
        raise Unfit(why)

    def file_op(
        self, name: str, inputs: Sequence[Wire | None], **keywords: Any
    ) -> tuple[Op, list[Wire]]:
        keywords.setdefault("opset", self.style.opset)
        op, made = op_maker()(_NO_GRAPH, Identity(), name, inputs, keywords)
        return op, [x if isinstance(x, Wire) else self.builder.const(x) for x in made]

    def add(self, op: Op, inputs: Sequence[Wire], may_stretch: bool = False) -> Node[Op]:
        """Raises one of REFUSALS."""
        node = self.builder.add_node(op, inputs)
        for wire in node.outputs:
            wire.name = wire.name.replace(":", "_")
            for fact in wire.fact.items or [wire.fact]:
                check_size(fact, self._most)
                if 0 in fact.shape and not self.style.empties:
                    raise Unfit("its result is empty")
        check_valid(node, may_stretch)
        if self.style.free:
            check_defined(node)
        return node

    def wire(self, name: str, *inputs: Wire, **keywords: Any) -> Wire:
        """The result of a file op that is known to fit."""
        return self.builder.add_node(*self.file_op(name, inputs, **keywords)).output

    def input(self, key: Key, fact: Fact, name: str = "", default: Array | None = None) -> Wire:
        check_size(fact, self._most)
        if any(map(is_runtime, fact.shape)):
            raise Unfit("only a run can tell its size")
        if self.style.free:
            count = sum(isinstance(node.op, Source) for node in self.builder.nodes)
            name = f"{name or 'x'}{count}"
            if not all(isinstance(d, int | Symbol) for d in fact.shape):
                raise Unfit("an input's size is a formula")
            if not self.wires and self.happens((*key, "unnamed"), 0.15):
                dims = enumerate(fact.shape)  # a file leaves these names out
                fact = fact.reshaped(
                    d if isinstance(d, int) else symbol(f"{name}_{k}") for k, d in dims
                )
        return self.builder.source(name or "input", fact, default)

    def constant(self, key: Key, value: Array, name: str = "") -> Wire:
        share = self.style.constant_nodes
        if share == 1 or (share and self.happens((*key, "node"), share)):
            return self.wire("Constant", value=value)
        return self.builder.const(value, name=name)

    def any_array(self, key: Key, fact: Fact) -> Array:
        """With 1 in the place of each symbolic size."""
        lengths = [dim if isinstance(dim, int) else 1 for dim in fact.shape]
        check_size(fact.reshaped(lengths), self._most)
        return self.values.array(key, fact.dtype, lengths)

    def setting(self, key: Key, value: Any, dtype: DType, may_compute: bool) -> Wire:
        """A constant, or else sizes that are read off the shapes of wires, as exporters do."""
        dims: list[Any] = np.array(value, object).reshape(-1).tolist()
        symbolic = any(not isinstance(dim, int | float) for dim in dims)
        sizes = dtype == INT64 and np.ndim(value) < 2 and bool(dims and self.wires) and may_compute
        if sizes and (symbolic or self.happens((*key, "computed"), 0.1)):
            if not np.ndim(value):
                return self._size(key, dims[0], scalar=True)
            if whole := [wire for wire in self.wires if list(wire.fact.shape) == dims]:
                return self.wire("Shape", self.choices.pick((*key, "of"), whole[::-1], 0.5))
            pieces = [self._size((*key, k), dim) for k, dim in enumerate(dims)]
            return self.wire("Concat", *pieces, axis=0) if len(pieces) > 1 else pieces[0]
        if symbolic:
            raise Unfit("a size is symbolic, where a constant is needed")
        return self.constant(key, constant_like(value, dtype))

    def _size(self, key: Key, dim: Dim, scalar: bool = False) -> Wire:
        def numbers(number: int) -> Wire:
            return self.constant(key, np.array(number if scalar else [number], INT64))

        axes = [(w, k, d) for w in self.wires[::-1] for k, d in enumerate(w.fact.shape)]
        found = [(wire, k) for wire, k, length in axes if length == dim]
        if isinstance(dim, int) and not (found and self.happens((*key, "read"), 0.5)):
            return numbers(dim)
        if not found:
            lengths = dict.fromkeys((*(length for _, _, length in axes), 2))
            pairs = [(a, b) for a in lengths for b in lengths if a * b == dim]
            a, b = self.choices.pick((*key, "factors"), pairs)
            return self.wire(
                "Mul", self._size((*key, 0), a, scalar), self._size((*key, 1), b, scalar)
            )
        wire, axis = self.choices.pick((*key, "of"), found, 0.5)
        measures = (x for x in self.builder.nodes if x.op.label == "Shape" and not x.op.settings())
        known = next((node.output for node in measures if node.inputs[0] is wire), None)
        shape = known or self.wire("Shape", wire)
        match (
            "Gather"
            if scalar
            else self.choices.pick((*key, "by"), ("Gather", "Slice", "Unsqueeze"))
        ):
            case "Gather":
                return self.wire("Gather", shape, numbers(axis))
            case "Slice":
                return self.wire("Slice", shape, starts=[axis], ends=[axis + 1])
            case _:
                index = self.constant(key, np.array(axis - wire.fact.rank, INT64))
                return self.wire("Unsqueeze", self.wire("Gather", shape, index), axes=[0])

    def graph(self, outputs: Sequence[Wire]) -> Graph:
        nodes = self.builder.nodes
        inputs = [node.output for node in nodes if isinstance(node.op, Source)]
        graph = Graph(nodes, inputs, {}, "instance")
        graph.set_outputs({wire.name: wire for wire in outputs})
        return graph
