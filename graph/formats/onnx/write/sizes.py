"""Symbolic dims, computed in the file from the shapes of the model's inputs."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from ....dtypes import BOOL, INT64
from ....node import Node, Wire
from ....op import Op
from ....ops import Sizes
from ....symbolic import Dim, Expr, Symbol, as_multiple, parts_of, provably_differ, provably_le
from .emitter import Emitter, Unwritable


class SizeSource(NamedTuple):
    """An axis of an input, whose length is `factor * symbol + offset`."""

    source: Wire
    axis: int | None  # None in a body, where the source holds the size itself
    factor: int = 1
    offset: int = 0


class SizeSources:
    """Where each node gets its sizes from.

    Exporters give one name to axes that callers fill differently: `x[b, seq]` and `mask[b, seq]`
    in a decoder with a cache. So a size is read from the input that the original model measured,
    which is found by following the symbol up through the nodes that this one replaced.
    """

    def __init__(self, inputs: Iterable[Wire], given: Mapping[Symbol, Wire]) -> None:
        self._axes = {each: {wire.name: SizeSource(wire, None)} for each, wire in given.items()}
        for wire in inputs:
            for axis, dim in enumerate(wire.fact.known_shape or ()):
                if multiple := as_multiple(dim):
                    axes = self._axes.setdefault(multiple[0], {})
                    axes.setdefault(wire.name, SizeSource(wire, axis, *multiple[1:]))
        self._measured: dict[tuple[Node[Op], Symbol], str] = {}

    def of(self, node: Node[Op], symbol: Symbol) -> SizeSource:
        if symbol not in self._axes:
            raise Unwritable(f"no input has an axis of length {symbol.name!r}")
        first, *others = (axes := self._axes[symbol]).values()
        return axes.get(self._measured_input(node, symbol), first) if others else first

    def _measured_input(self, node: Node[Op], symbol: Symbol) -> str:
        path: dict[tuple[Node[Op], Symbol], None] = {}
        while (key := (node, symbol)) not in self._measured and key not in path:
            path[key] = None
            above = node.replaced if symbol in node.op.symbols else node.inputs
            holding = [wire for wire in above if _mentions(wire.fact.symbolic, symbol)]
            holding += (wire for wire in above if _mentions(wire.fact.known_shape, symbol))
            if not holding:
                break
            node = holding[0].node
        found = self._measured.get(key, node.output.name)
        self._measured.update(dict.fromkeys(path, found))
        return found


def _mentions(dims: Iterable[Dim] | None, symbol: Symbol) -> bool:
    flat: Iterable[Dim] = () if dims is None else getattr(dims, "flat", dims)
    return any(isinstance(dim, Expr) and symbol in dim.symbols for dim in flat)


class SizeEmitter(Emitter):
    """Each size is computed once per graph."""

    def __init__(self, opset: int, size_sources: SizeSources) -> None:
        super().__init__(opset)
        self._size_sources = size_sources
        self._shapes: dict[Wire, Wire] = {}
        self._vectors: dict[tuple[tuple[Dim, ...], tuple[SizeSource, ...]], Wire] = {}

    def begin(self, node: Node[Op]) -> None:
        """What is emitted from now on stands for this node."""
        self.prefix, self._subject = node.name, node

    def vector(self, dims: Sequence[Dim]) -> Wire:
        symbols = [each for dim in dims if isinstance(dim, Expr) for each in dim.symbols]
        if not symbols:
            return self.constant(dims)
        key = tuple(dims), tuple(self._size_sources.of(self._subject, each) for each in symbols)
        if key not in self._vectors:
            first = dims[0]
            if len(dims) > 1 or not isinstance(first, Expr):
                made = self.emit("Concat", *(self.vector([dim]) for dim in dims), axis=0)
                made.fact = Sizes(tuple(dims), (len(dims),)).infer(())[0]  # later patches tap it
            else:
                made = self._read(key[1][0]) if isinstance(first, Symbol) else self._compute(first)
            self._vectors[key] = made
        return self._vectors[key]

    def scalar(self, dim: Dim) -> Wire:
        if isinstance(dim, Expr):
            return self.emit("Squeeze", self.vector([dim]), axes=[0])
        return self.constant(dim)

    def _read(self, size_source: SizeSource) -> Wire:
        source, axis, factor, offset = size_source
        if axis is None:
            return source
        if source not in self._shapes:
            self._shapes[source] = self.emit("Shape", source, dtype=INT64)
        size = self.emit("Gather", self._shapes[source], self.vector([axis]))
        if offset:
            size = self.emit("Sub", size, self.vector([offset]))
        return size if factor == 1 else self.emit("Div", size, self.vector([factor]))

    def _compute(self, dim: Expr) -> Wire:
        kind, parts = parts_of(dim)
        values = [self.vector([part]) for part in parts]
        match kind:
            case "Add" | "Mul":
                return reduce(lambda a, b: self.emit(kind, a, b), values)
            case "Min" | "Max":
                return reduce(lambda a, b: self.extreme(kind, a, b), values)
            case "IfEqual":
                equal = self.emit("Equal", values[0], values[1], dtype=BOOL)
                return self.emit("Where", equal, values[2], values[3], dtype=INT64)
            case "FloorDiv":
                return self._quotient(parts[0], parts[1])
            case _:
                raise Unwritable(f"the size {dim} cannot be computed")

    def extreme(self, kind: str, a: Wire, b: Wire) -> Wire:
        """Min or Max, which take no integers before opset 12."""
        if self.opset >= 12 or a.fact.dtype != INT64:
            return self.compute(kind, a, b)
        first = self.emit("Less" if kind == "Min" else "Greater", a, b, dtype=BOOL)
        return self.emit("Where", first, a, b, dtype=INT64)

    def _quotient(self, top: Dim, bottom: Dim) -> Wire:
        """ONNX rounds toward zero, and a runtime may crash on a division by zero."""
        dividend, divisor = self.vector([top]), self.vector([bottom])
        if not provably_differ(bottom, 0):
            is_zero = self.emit("Equal", divisor, self.vector([0]), dtype=BOOL)
            divisor = self.emit("Add", divisor, self.cast(is_zero, INT64))
        if not (provably_le(0, top) and provably_le(0, bottom)):
            dividend = self.emit("Sub", dividend, self.emit("Mod", dividend, divisor))
        return self.emit("Div", dividend, divisor)
