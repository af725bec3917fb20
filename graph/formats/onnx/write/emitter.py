"""Adding nodes to a GraphProto, each in the form that the model's opset gives it."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, defs, numpy_helper

from ....dtypes import BOOL, FLOAT32, FLOAT64, INT64, Array, DType, is_float, short_name
from ....graph import Graph
from ....names import Names
from ....op import content_key
from .. import schemas
from ..op import OnnxOp
from ..protos import attribute_proto
from ..tensors import code_of, is_plain
from ..wire_format import LARGE

_WIDELY_RUN = 21
"""For the sake of a dtype alone, casts are better than an opset newer than this."""


class NeedsOpset(Exception):
    """The model must be written again from the start, in a newer opset."""

    def __init__(self, opset: int) -> None:
        self.opset = opset


class Unwritable(Exception):
    """ONNX cannot say this, in this opset or a later one."""


@dataclass(eq=False)
class Value:
    """A name in the file. A sequence has no dtype."""

    name: str
    dtype: DType | None


@dataclass
class Draft:
    """A model being written. Large tensors stay empty until it is known where their bytes go."""

    model: onnx.ModelProto
    opsets: dict[str, int]
    value_names: Names[None] = field(default_factory=Names[None])
    node_names: Names[None] = field(default_factory=Names[None])
    weights: list[tuple[TensorProto, Array]] = field(default_factory=list[tuple[Any, Any]])
    functions: set[Hashable] = field(default_factory=set[Hashable])

    def store(self, tensor: TensorProto, array: Array, name: str = "") -> None:
        code = code_of(array.dtype)
        if array.nbytes >= LARGE and is_plain(code):
            tensor.data_type = code
            tensor.dims.extend(array.shape)
            self.weights.append((tensor, array))
        else:
            tensor.CopyFrom(numpy_helper.from_array(array))
        if name:
            tensor.name = name


class Emitter:
    """Writes one graph, the model's or a body. New names are made from `subject`."""

    def __init__(self, draft: Draft, graph: onnx.GraphProto) -> None:
        self.draft = draft
        self.graph = graph
        self.opset = draft.opsets[""]
        self.subject = ""
        self._constants: dict[Hashable, Value] = {}

    def require(self, opset: int) -> None:
        if self.opset < opset:
            raise NeedsOpset(opset)

    def constant(self, contents: Any, dtype: DType | None = INT64) -> Value:
        array = np.asarray(contents, dtype)
        key = content_key(array)
        if key not in self._constants:
            name = self.draft.value_names.take(f"{self.subject}.constant", None)
            self._constants[key] = self.initializer(name, array)
        return self._constants[key]

    def initializer(self, name: str, array: Array) -> Value:
        self.draft.store(self.graph.initializer.add(), array, name)
        return Value(name, array.dtype)

    def node(
        self, op: OnnxOp, inputs: Sequence[Value | None], outputs: Sequence[Value], name: str
    ) -> onnx.NodeProto:
        """The op just as it is, but for any attributes that are not plain values."""
        node = self.graph.node.add(
            name=name,
            op_type=op.op_type,
            input=[value.name if value else "" for value in inputs],
            output=[value.name for value in outputs],
        )
        if op.domain:
            node.domain = op.domain
        for key, value in op.attributes.items():
            if isinstance(value, np.ndarray):
                attribute = node.attribute.add(name=key, type=onnx.AttributeProto.TENSOR)
                self.draft.store(attribute.t, op.attributes[key])
            elif not isinstance(value, Graph):
                node.attribute.append(attribute_proto(op, key))
        return node

    def emit(
        self, op_type: str, *inputs: Value | None, dtype: DType | None = None, **attributes: Any
    ) -> Value:
        """A standard op whose result has this dtype, or else that of its first input."""
        dtype = inputs[0].dtype if dtype is None and inputs[0] else dtype
        return self.emit_many(op_type, inputs, [dtype], attributes)[0]

    def emit_many(
        self,
        op_type: str,
        inputs: Sequence[Value | None],
        dtypes: Sequence[DType | None],
        attributes: dict[str, Any],
    ) -> list[Value]:
        """Attributes become inputs where the opset wants them so; None is left out."""
        attributes = {name: value for name, value in attributes.items() if value is not None}
        given = tuple(value and value.dtype for value in inputs)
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
        stem = f"{self.subject}.{op_type.lower()}"
        outputs = [Value(self.draft.value_names.take(stem, None), dtype) for dtype in dtypes]
        op = OnnxOp(op_type, attributes, opset)
        self.node(op, arguments, outputs, self.draft.node_names.take(stem, None))
        return outputs

    def cast(self, x: Value, dtype: DType) -> Value:
        return x if x.dtype == dtype else self.emit("Cast", x, dtype=dtype, to=code_of(dtype))

    def compute(
        self, op_type: str, *operands: Value, dtype: DType | None = None, **attributes: Any
    ) -> Value:
        """Like `emit`, but by way of a wider dtype if the op does not take that of the last."""
        own = operands[-1].dtype
        assert own is not None
        result = own if dtype is None else dtype
        for wide in (own, *_wider(own)):
            given = tuple(wide if each.dtype == own else each.dtype for each in operands)
            gives = wide if dtype is None else dtype
            opset = first_opset(op_type, self.opset, given, (gives,), ())
            if opset is not None and opset <= max(self.opset, _WIDELY_RUN):
                cast = [self.cast(each, wide) if each.dtype == own else each for each in operands]
                return self.cast(self.emit(op_type, *cast, dtype=gives, **attributes), result)
        return self.emit(op_type, *operands, dtype=result, **attributes)


def _wider(dtype: DType) -> tuple[DType, ...]:
    if is_float(dtype):
        return (FLOAT32,) if dtype.itemsize < 4 else ()
    small = dtype == BOOL or dtype.itemsize < 4
    return (np.dtype(np.int32), FLOAT32) if small else (INT64, FLOAT64)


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
