"""Symbolic dims, computed in the file from the shapes of the model's inputs."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from ....dtypes import BOOL, INT64
from ....node import Wire
from ....symbolic import Dim, Expr, Symbol, as_multiple, parts_of, provably_differ, provably_le
from .emitter import Emitter, Unwritable, Value


class Reading(NamedTuple):
    """An axis of an input, whose length is `factor * symbol + offset`."""

    source: Value
    axis: int
    factor: int
    offset: int


def readings(inputs: Mapping[Wire, Value]) -> dict[Symbol, Reading]:
    found: dict[Symbol, Reading] = {}
    for wire, value in inputs.items():
        for axis, dim in enumerate(wire.fact.known_shape or ()):
            if multiple := as_multiple(dim):
                found.setdefault(multiple[0], Reading(value, axis, *multiple[1:]))
    return found


class SizeWriter:
    """Each size is computed once per graph. `axes` says where a symbol can be read."""

    def __init__(self, out: Emitter, axes: Mapping[Symbol, Reading]) -> None:
        self._out = out
        self.axes = axes
        self._shapes: dict[Value, Value] = {}
        self._vectors: dict[tuple[Dim, ...], Value] = {}

    def vector(self, dims: Sequence[Dim]) -> Value:
        key = tuple(dims)
        if not any(isinstance(dim, Expr) for dim in key):
            return self._out.constant(key)
        if key not in self._vectors:
            self._vectors[key] = self._compute(key)
        return self._vectors[key]

    def scalar(self, dim: Dim) -> Value:
        if isinstance(dim, Expr):
            return self._out.emit("Squeeze", self.vector([dim]), axes=[0])
        return self._out.constant(dim)

    def _compute(self, dims: tuple[Dim, ...]) -> Value:
        first = dims[0]
        if len(dims) == 1 and isinstance(first, Expr):
            return self._symbol(first) if isinstance(first, Symbol) else self._expression(first)
        return self._out.emit("Concat", *(self.vector([dim]) for dim in dims), axis=0)

    def _symbol(self, symbol: Symbol) -> Value:
        if symbol not in self.axes:
            raise Unwritable(f"no input has an axis of length {symbol.name!r}")
        source, axis, factor, offset = self.axes[symbol]
        if source not in self._shapes:
            self._shapes[source] = self._out.emit("Shape", source, dtype=INT64)
        size = self._out.emit("Gather", self._shapes[source], self.vector([axis]))
        if offset:
            size = self._out.emit("Sub", size, self.vector([offset]))
        return size if factor == 1 else self._out.emit("Div", size, self.vector([factor]))

    def _expression(self, dim: Expr) -> Value:
        out = self._out
        kind, parts = parts_of(dim)
        values = [self.vector([part]) for part in parts]
        match kind:
            case "Add" | "Mul":
                return reduce(lambda a, b: out.emit(kind, a, b), values)
            case "Min" | "Max":
                return reduce(lambda a, b: self._extreme(kind, a, b), values)
            case "IfEqual":
                equal = out.emit("Equal", values[0], values[1], dtype=BOOL)
                return out.emit("Where", equal, values[2], values[3], dtype=INT64)
            case "FloorDiv":
                return self._quotient(parts[0], parts[1])
            case _:
                raise Unwritable(f"the size {dim} cannot be computed")

    def _extreme(self, kind: str, a: Value, b: Value) -> Value:
        out = self._out
        if out.opset >= 12:
            return out.emit(kind, a, b)
        first = out.emit("Less" if kind == "Min" else "Greater", a, b, dtype=BOOL)
        return out.emit("Where", first, a, b, dtype=INT64)

    def _quotient(self, top: Dim, bottom: Dim) -> Value:
        """ONNX rounds toward zero, and a runtime may crash on a division by zero."""
        out = self._out
        dividend, divisor = self.vector([top]), self.vector([bottom])
        if not provably_differ(bottom, 0):
            is_zero = out.emit("Equal", divisor, self.vector([0]), dtype=BOOL)
            divisor = out.emit("Add", divisor, out.cast(is_zero, INT64))
        if not (provably_le(0, top) and provably_le(0, bottom)):
            dividend = out.emit("Sub", dividend, out.emit("Mod", dividend, divisor))
        return out.emit("Div", dividend, divisor)
