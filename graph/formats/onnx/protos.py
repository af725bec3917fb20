"""Between ONNX's protobuf messages and our plain values."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import onnx
from onnx import AttributeProto, helper

from ...errors import InputError
from ...facts import Fact, common_fact
from ...symbolic import Dim, Expr
from .tensors import TensorReader, code_of, dtype_of

_NO_NAMES = ("?", "*", "-1", "none", "null", "unk", "unknown", "dynamic")
"""What converters call every axis that they leave open. It does not make two of them equal."""


@dataclass(frozen=True)
class TypeSetting:
    """A TypeProto as an attribute's value, which must be hashable."""

    encoded: bytes

    def __repr__(self) -> str:
        return "type"


def check_text(*names: object) -> None:
    """protobuf hands over bytes for a string that is not UTF-8."""
    if bytes in map(type, names):
        damaged = next(name for name in names if isinstance(name, bytes))
        raise InputError(f"the name {damaged[:80]!r} is not UTF-8")


def one_line(cause: str) -> str:
    """A message has names from the file in it, which may be of any length and hold anything."""
    short = cause if len(cause) <= 360 else f"{cause[:150]} … {cause[-200:]}"
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in short)


def attribute_value(attribute: AttributeProto, tensors: TensorReader | None = None) -> Any:
    """A number, string, array or GraphProto, or a tuple of them."""

    def plain(value: Any) -> Any:
        match value:
            case bytes():
                return value.decode(errors="surrogateescape")
            case onnx.TensorProto():
                return (tensors or TensorReader()).dense(value)
            case onnx.SparseTensorProto():
                return (tensors or TensorReader()).sparse(value)
            case onnx.TypeProto():
                return TypeSetting(value.SerializeToString())
            case _:
                return value

    value: Any = helper.get_attribute_value(attribute)
    return tuple(map(plain, cast("list[Any]", value))) if isinstance(value, list) else plain(value)


def fact_of(type_proto: onnx.TypeProto, open_dim: Callable[[int, str], Dim]) -> Fact:
    """`open_dim(axis, name)` gives the dim for an axis with no fixed length.

    A fact says nothing about a sequence, a map or an optional.
    """
    tensor = type_proto.tensor_type
    try:
        dtype = dtype_of(tensor.elem_type) if tensor.elem_type else None
    except ValueError as error:
        raise InputError(f"a declared type is damaged: {error}") from None
    if not tensor.HasField("shape"):
        return Fact(dtype)
    check_text(*(dim.dim_param for dim in tensor.shape.dim))
    return Fact(
        dtype,
        [
            dim.dim_value
            if dim.HasField("dim_value") and dim.dim_value >= 0
            else open_dim(axis, "" if dim.dim_param.lower() in _NO_NAMES else dim.dim_param)
            for axis, dim in enumerate(tensor.shape.dim)
        ],
    )


def fixed_part(type_proto: onnx.TypeProto, fact: Fact) -> Fact:
    """A declaration's dtype, rank and fixed lengths, with the fact's own dims for the rest.

    Its names bind nothing: exporters give one name to axes of different lengths.
    """
    dims = fact.known_shape or ()
    return fact_of(type_proto, lambda axis, _: dims[axis] if axis < len(dims) else 0)


def type_of(fact: Fact, name_dim: Callable[[Expr], str | None] = lambda _: None) -> onnx.TypeProto:
    """An empty message, if not even the dtype is known."""
    if fact.items:
        return helper.make_sequence_type_proto(type_of(common_fact(fact.items), name_dim))
    if fact.known_dtype is None:
        return onnx.TypeProto()
    dims = fact.known_shape
    shape = None if dims is None else [name_dim(d) if isinstance(d, Expr) else int(d) for d in dims]
    return helper.make_tensor_type_proto(code_of(fact.dtype), shape)
