"""Adding ONNX ops to a patch, each in the form that one opset gives it."""

from collections.abc import Hashable, Sequence
from functools import cache
from typing import Any

import numpy as np
from onnx import TensorProto, defs

from ....builder import Builder
from ....dtypes import BOOL, FLOAT32, FLOAT64, INT64, DType, is_float, short_name
from ....facts import Fact
from ....node import Wire
from ....op import content_key, infer_outputs
from .. import schemas
from ..op import OnnxOp
from ..tensors import code_of


class NeedsOpset(Exception):
    """The model must be lowered again from the start, to a newer opset."""

    def __init__(self, opset: int) -> None:
        self.opset = opset
        self.node: object = None  # that needs it


class Unwritable(Exception):
    """ONNX cannot say this, in this opset or a later one."""


class Emitter(Builder):
    """Serves one graph, the model's or a body. Equal constants are made once."""

    def __init__(self, opset: int) -> None:
        super().__init__()
        self.opset = opset
        self._constants: dict[Hashable, Wire] = {}

    def require(self, opset: int) -> None:
        if self.opset < opset:
            raise NeedsOpset(opset)

    def constant(self, contents: Any, dtype: DType | None = INT64) -> Wire:
        array = np.asarray(contents, dtype)
        key = content_key(array)
        if key not in self._constants:
            self._constants[key] = self.const(array, name="constant")
        return self._constants[key]

    def emit(
        self, op_type: str, *inputs: Wire | None, dtype: DType | None = None, **attributes: Any
    ) -> Wire:
        """A standard op whose result has this dtype, or else that of its first input."""
        dtype = inputs[0].fact.known_dtype if dtype is None and inputs[0] else dtype
        return self.emit_many(op_type, inputs, [dtype], attributes)[0]

    def emit_many(
        self,
        op_type: str,
        inputs: Sequence[Wire | None],
        dtypes: Sequence[DType | None],
        attributes: dict[str, Any],
    ) -> Sequence[Wire]:
        """Attributes become inputs where the opset wants them so; None is left out."""
        attributes = {name: _stored(x) for name, x in attributes.items() if x is not None}
        given = tuple(wire and wire.fact.known_dtype for wire in inputs)
        opset = first_opset(op_type, self.opset, given, tuple(dtypes), tuple(attributes))
        if opset is None:
            types = ", ".join(short_name(dtype) for dtype in given if dtype is not None)
            raise Unwritable(f"ONNX has no such {op_type} for {types}")
        self.require(opset)
        arguments = list(inputs)
        for name, position in _moved(op_type, opset, tuple(attributes)).items():
            value = attributes.pop(name)
            dtype = given[0] if name in _LIKE_DATA else _MOVED_DTYPES.get(name, INT64)
            arguments += [None] * (position + 1 - len(arguments))
            with np.errstate(over="ignore"):
                arguments[position] = self.constant([value] if name == "k" else value, dtype)
        absent = tuple(position for position, wire in enumerate(arguments) if wire is None)
        op = OnnxOp(op_type, attributes, opset, "", absent, len(dtypes))
        present = [wire for wire in arguments if wire]
        facts = [
            Fact(dtype) if fact.known_dtype is None and dtype is not None else fact
            for fact, dtype in zip(
                infer_outputs(op, [wire.fact for wire in present]), dtypes, strict=True
            )
        ]
        return self.add_node(op, present, facts=facts).outputs

    def cast(self, x: Wire, dtype: DType) -> Wire:
        if x.fact.known_dtype is not None and x.fact.dtype == dtype:
            return x
        return self.emit("Cast", x, dtype=dtype, to=code_of(dtype))

    def takes(self, op_type: str, *dtypes: DType) -> bool:
        """Whether the op takes such inputs in this opset, and runtimes have a kernel for them."""
        lacking = _NO_KERNEL.get(op_type, "").split()
        if short_name(dtypes[-1]) in lacking:
            return False
        return first_opset(op_type, self.opset, dtypes, (), ()) == self.opset

    def compute(
        self, op_type: str, *operands: Wire, dtype: DType | None = None, **attributes: Any
    ) -> Wire:
        """Like `emit`, but by way of a wider dtype if the op does not take that of the last."""
        own = operands[-1].fact.dtype
        result = own if dtype is None else dtype
        for wide in (own, *_wider(own, op_type)):
            alike = [each.fact.dtype == own for each in operands]
            pairs = list(zip(operands, alike, strict=True))
            if self.takes(op_type, *(wide if same else x.fact.dtype for x, same in pairs)):
                cast = [self.cast(x, wide) if same else x for x, same in pairs]
                gives = wide if dtype is None else dtype
                return self.cast(self.emit(op_type, *cast, dtype=gives, **attributes), result)
        if first_opset(op_type, self.opset, (), (), ()) not in (None, self.opset):
            self.require(self.opset + 1)  # the op itself is newer
        return self.emit(op_type, *operands, dtype=result, **attributes)


def _stored(value: Any) -> Any:
    """An attribute as a file will give it back."""
    if isinstance(value, list):
        return tuple(map(_stored, value))  # pyright: ignore[reportUnknownArgumentType]
    with np.errstate(over="ignore"):
        return float(np.float32(value)) if isinstance(value, float) else value


_UNSIGNED = "u32 u64"
_NO_KERNEL = {
    **dict.fromkeys(
        ("Einsum", "ReduceSum", "ReduceMean", "ReduceProd"), f"i8 i16 u8 u16 {_UNSIGNED}"
    ),
    **dict.fromkeys(("ReduceMax", "ReduceMin"), f"i16 u16 {_UNSIGNED}"),
    **dict.fromkeys(("Max", "Min"), "i16 u16"),
    "Relu": "i16 i64",
    "Where": "i16 u16 u64",
}
"""Dtypes that ONNX admits and onnxruntime cannot load. An op that a model did not have, such as
the Where in a Trilu, must not keep it from running."""

_MODULAR = ("Add", "Sub", "Mul", "Neg", "MatMul", "Einsum", "ReduceSum", "Equal", "Where")
"""These give the same bits for signed and unsigned integers."""


def _wider(dtype: DType, op_type: str) -> tuple[DType, ...]:
    """The dtypes in which the op gives the same results."""
    if is_float(dtype):
        return (FLOAT32,) if dtype.itemsize < 4 else ()
    if dtype == BOOL or dtype.itemsize < 4:
        return np.dtype(np.int32), FLOAT32
    if dtype.itemsize == 4:
        return INT64, FLOAT64
    return (INT64,) if op_type in _MODULAR else ()


# The attributes that later opsets turned into inputs: the input's name, and its dtype.
_INPUT_NAMES = {"k": "K", "value": "constant_value"}
_MOVED_DTYPES = {"ratio": FLOAT32, "scales": FLOAT32}
_LIKE_DATA = ("min", "max", "value")


@cache
def _moved(op_type: str, opset: int, attributes: tuple[str, ...]) -> dict[str, int]:
    """The position of each of these attributes that is an input in this opset."""
    schema = schemas.schema("", op_type, opset)
    inputs = [each.name for each in schema.inputs] if schema else []
    names = {name: _INPUT_NAMES.get(name, name) for name in attributes}
    return {name: inputs.index(formal) for name, formal in names.items() if formal in inputs}


@cache
def first_opset(
    op_type: str,
    start: int,
    inputs: tuple[DType | None, ...],
    outputs: tuple[DType | None, ...],
    attributes: tuple[str, ...],
) -> int | None:
    """The first opset from `start` on in which the op takes these dtypes and attributes."""
    for opset in range(start, max(start, defs.onnx_opset_version()) + 1):
        schema = schemas.schema("", op_type, opset)
        if schema is None or schema.deprecated or len(inputs) > schema.max_input:
            continue
        known = {*schema.attributes, *_moved(op_type, opset, attributes)}
        if known.issuperset(attributes) and _types_fit(schema, inputs, outputs):
            return opset
    return None


def _types_fit(
    schema: defs.OpSchema, inputs: Sequence[DType | None], outputs: Sequence[DType | None]
) -> bool:
    bound: dict[str, DType] = {}
    for formals, dtypes in ((schema.inputs, inputs), (schema.outputs, outputs)):
        for position, dtype in enumerate(dtypes):
            if dtype is None:
                continue
            formal = formals[min(position, len(formals) - 1)]
            if f"tensor({TensorProto.DataType.Name(code_of(dtype)).lower()})" not in formal.types:
                return False
            if formal.is_homogeneous and bound.setdefault(formal.type_str, dtype) != dtype:
                return False
    return len(outputs) <= schema.max_output
