"""Between ONNX's protobuf messages and our plain values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

from ...dtypes import DType
from ...facts import Fact
from ...symbolic import Dim

if TYPE_CHECKING:
    from .op import OnnxOp


def dtype_of(code: int) -> DType:
    return np.dtype(helper.tensor_dtype_to_np_dtype(code))


def attribute_value(attribute: AttributeProto) -> Any:
    def plain(value: Any) -> Any:
        if isinstance(value, bytes):
            return value.decode(errors="surrogateescape")
        return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value

    value: Any = helper.get_attribute_value(attribute)
    return tuple(map(plain, value)) if isinstance(value, list) else plain(value)


def fact_of(type_proto: onnx.TypeProto, open_dim: Callable[[int, str], Dim]) -> Fact:
    """`open_dim(axis, name)` gives the dim for an axis with no fixed length."""
    tensor = type_proto.tensor_type
    dtype = dtype_of(tensor.elem_type) if tensor.elem_type else None
    if not tensor.HasField("shape"):
        return Fact(dtype)
    return Fact(
        dtype,
        [
            dim.dim_value
            if dim.HasField("dim_value") and dim.dim_value >= 0
            else open_dim(axis, dim.dim_param)
            for axis, dim in enumerate(tensor.shape.dim)
        ],
    )


def node_proto(op: OnnxOp, inputs: Sequence[str], outputs: Sequence[str]) -> onnx.NodeProto:
    names = [name or "" for name in op.arguments(inputs)]
    node = helper.make_node(op.op_type, names, outputs, domain=op.domain or None)
    for name, value in op.attributes.items():
        plain: Any = numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
        node.attribute.append(helper.make_attribute(name, plain))
    return node
