"""Turning the values that an invocation passes into what its operation's wiring takes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from ...builder import Builder
from ...dtypes import BOOL, FLOAT32, INT64, DType, is_float
from ...errors import Undetermined
from ...evaluator import compute
from ...facts import Fact
from ...node import Node, Wire
from ...op import Context, Op
from ...ops import AddAxes, Concat, Const, Reshape
from ...symbolic import Dim, Expr
from ...traits import Trait
from .casts import saturating_cast
from .op import Dims, Extent, Extents, Operation
from .values import Invalid, NnefValue, contents, describe, walk

GENERICS = {"scalar": FLOAT32, "integer": INT64, "logical": BOOL}
_DATUM_TYPES = {"bool": BOOL, "tdim": INT64} | {
    f"{kind}{8 * size}": np.dtype(f"{kind}{size}")
    for kind in "fiu"
    for size in (1, 2, 4, 8)
    if (kind, size) != ("f", 1)
}


@dataclass
class NnefCall:
    """An invocation whose arguments are evaluated, and matched to the parameters' names."""

    name: str
    arguments: dict[str, NnefValue]
    generic: str | None = None
    results: int | None = None  # how many the assignment expects, if the call is all of it

    def __getitem__(self, name: str) -> NnefValue:
        if name not in self.arguments:
            raise Invalid(f"the argument {name!r} is missing")
        return self.arguments[name]


def convert(b: Builder, operation: Operation, call: NnefCall, for_tract: bool) -> dict[str, Any]:
    """Raises Undetermined if an attribute is only known at run time."""
    arguments: dict[str, Any] = {}
    operands: list[str] = []
    for name, parameter in operation.parameters.items():
        kind: str = parameter.annotation.removesuffix(" | None")
        optional = parameter.default is None
        if kind == "WrittenForTract":
            arguments[parameter.name] = for_tract
        elif kind == "Generic":
            arguments[parameter.name] = generic_dtype(call.generic)
        elif name in call.arguments or parameter.default is parameter.empty:
            given = call[name]
            if optional and _blank(given):
                continue
            try:
                value = _convert(b, kind, given)
            except Invalid as error:
                raise Invalid(f"the argument {name!r}: {error}") from None
            if optional or value != parameter.default:
                arguments[parameter.name] = value
            if kind == "Operand":
                operands.append(parameter.name)
    unified = _of_one_dtype(b, [arguments[name] for name in operands])
    return arguments | dict(zip(operands, unified, strict=True))


def _blank(value: NnefValue) -> bool:
    """tract writes `false` or "" for an optional argument that is not there."""
    return value is False or value == ""


def _convert(b: Builder, kind: str, value: NnefValue) -> Any:
    match kind:
        case "Wire" | "Operand":
            return as_tensor(b, value)
        case "Wires" | "Operands":
            wires = [as_tensor(b, item) for item in as_items(value)]
            if not wires:
                raise Invalid("it is empty")
            return _of_one_dtype(b, wires) if kind == "Operands" else wires
        case "Extent":
            return _as_extent(b, value)
        case "Extents":
            return _as_extents(b, value)
        case _:
            return _ATTRIBUTES[kind](value)


def _static(value: NnefValue) -> NnefValue:
    if not isinstance(value, Wire):
        return value
    known = contents(value) if value.fact.small else None
    if known is None:
        raise Undetermined("an attribute is computed at run time")
    return known


def _single(value: NnefValue) -> NnefValue:
    """tract lets a tensor of one element stand for that element."""
    known = _static(value)
    while isinstance(value, Wire) and isinstance(known, list) and len(known) == 1:
        known = known[0]
    return known


def as_items(value: NnefValue) -> Sequence[NnefValue]:
    return value if isinstance(value, list | tuple) else [value]


def as_dim(value: NnefValue) -> Dim:
    value = _single(value)
    if isinstance(value, Expr):
        return value
    if isinstance(value, int | float) and abs(value) < 2**64 and value == int(value):
        return int(value)
    raise Invalid(f"{describe(value)} is not an integer")


def as_dims(value: NnefValue) -> Dims:
    return tuple(map(as_dim, as_items(_static(value))))


def as_shape(value: NnefValue) -> Dims:
    """tract splices an array inside a shape into it: `[1, [1, 2], 3]` has four sizes."""
    parts = map(_static, as_items(_static(value)))
    return as_dims([dim for part in parts for dim in (part if isinstance(part, list) else [part])])


def as_int(value: NnefValue) -> int:
    dim = as_dim(value)
    if isinstance(dim, Expr):
        raise Undetermined(f"an attribute depends on the size {dim}")
    return dim


def as_float(value: NnefValue) -> float:
    value = _single(value)
    return value if isinstance(value, float) else float(as_int(value))


def as_string(value: NnefValue) -> str:
    if not isinstance(value, str):
        raise Invalid(f"{describe(value)} is not a string")
    return value


def as_datum(value: NnefValue) -> DType:
    name = as_string(value).lower()
    if name not in _DATUM_TYPES:
        raise Undetermined(f"numpy has no {name}")
    return _DATUM_TYPES[name]


def generic_dtype(generic: str | None) -> DType:
    if (generic or "scalar") not in GENERICS:
        raise Undetermined(f"tensors of {generic} are not supported")
    return GENERICS[generic or "scalar"]


def _as_padding(value: NnefValue) -> tuple[Dims, ...]:
    pairs = tuple(map(as_dims, as_items(_static(value))))
    if any(len(pair) != 2 for pair in pairs):
        raise Invalid("each item must be a pair (before, after)")
    return pairs


_ATTRIBUTES: dict[str, Callable[[NnefValue], Any]] = {
    "int": as_int,
    "float": as_float,
    "bool": lambda value: bool(as_int(value)),
    "str": as_string,
    "Dim": as_dim,
    "Dims": as_shape,
    "Ints": lambda value: tuple(map(as_int, as_dims(value))),
    "Padding": _as_padding,
    "Datum": as_datum,
}


def _as_extent(b: Builder, value: NnefValue) -> Extent:
    wire = as_tensor(b, value)
    if wire.fact.known_dtype == INT64 and wire.fact.small and contents(wire) is not None:
        return as_dim(wire)
    return wire if wire.fact.rank == 0 else b.add(Reshape(()), wire)


def _as_extents(b: Builder, value: NnefValue) -> Extents:
    try:
        return as_shape(value)
    except Undetermined:
        parts = [as_tensor(b, item) for item in as_items(value)]
    parts = [x if x.fact.rank == 1 else b.add(Reshape((x.fact.size,)), x) for x in parts]
    parts = [b.cast(part, INT64) for part in parts]
    return parts[0] if len(parts) == 1 else b.add(Concat(0), *parts)


def as_tensor(b: Builder, value: NnefValue) -> Wire:
    """A wire as it is; a number or nested arrays as a new constant."""
    if isinstance(value, Wire):
        return value
    kinds = {type(part) for part in walk(value)} - {list}
    if kinds == {str} and isinstance(value, list):
        raise Undetermined("tensors of strings are not supported")
    if kinds & {str, tuple}:
        raise Invalid(f"{describe(value)} cannot be made a tensor")
    symbolic = any(issubclass(kind, Expr) for kind in kinds)
    if isinstance(value, list) and (Wire in kinds or (symbolic and float in kinds)):
        rows = _of_one_dtype(b, [as_tensor(b, item) for item in value])
        return b.add(Concat(0), *(b.add(AddAxes((0,)), row) for row in rows))
    elements = np.array(value, object)
    if any(type(element) is list for element in elements.flat):
        raise Invalid("the rows of the array differ in length")
    if symbolic:
        return b.literal(Fact.of_dims(elements))
    if kinds == {int}:
        return b.const(elements, INT64 if elements.max() < 2**63 else np.dtype(np.uint64))
    return b.const(elements, BOOL if kinds == {bool} else FLOAT32)


def _of_one_dtype(b: Builder, wires: Sequence[Wire]) -> Sequence[Wire]:
    """As in tract, constants and sizes take the dtype of the other operands."""
    dtypes = {wire.fact.known_dtype for wire in wires}
    if len(dtypes) < 2 or None in dtypes:
        return wires
    leading = [wire for wire in wires if not _adapts(wire)] or wires
    dtype = _widest(wire.fact.dtype for wire in leading)
    return [_retyped(b, wire, dtype) for wire in wires]


def _adapts(wire: Wire) -> bool:
    fact = wire.fact
    return _is_stored(wire.node) or fact.symbolic is not None or fact.dtype == BOOL


def _is_stored(node: Node[Op]) -> bool:
    """A constant, or weights in blocks."""
    if isinstance(node.op, Reshape) or Trait.DEQUANTIZES in node.traits:
        return _is_stored(node.inputs[0].node)
    return isinstance(node.op, Const)


def _widest(dtypes: Iterable[DType]) -> DType:
    """Any float is wider than any integer."""
    dtypes = list(dtypes)
    return reduce(np.promote_types, list(filter(is_float, dtypes)) or dtypes)


def _retyped(b: Builder, wire: Wire, dtype: DType) -> Wire:
    if wire.fact.dtype == dtype:
        return wire
    if isinstance(wire.node.op, Const) and wire.fact.small:
        scratch = Builder()
        cast = saturating_cast(scratch, scratch.const(wire.node.op.value), dtype)
        return b.const(compute([cast], {}, Context())[0])
    return saturating_cast(b, wire, dtype)
