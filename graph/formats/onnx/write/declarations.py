"""Declaring inputs and outputs: as the source file did, wherever that is still true."""

import onnx

from ....facts import Fact
from ....graph import Graph
from ....node import Wire
from ....symbolic import Expr
from ..header import OnnxHeader
from ..protos import fixed_part, type_of


def dim_name(dim: Expr) -> str | None:
    return None if dim.runtime else str(dim)


def declare_input(value: onnx.ValueInfoProto, graph: Graph, wire: Wire) -> None:
    """Passes relied on all that the fact says, so all of it is declared."""
    _start(value, graph, wire.name, wire.fact, is_input=True)
    if not wire.fact.known:
        return
    dims = value.type.tensor_type.shape.dim
    for axis, (dim, length) in enumerate(zip(dims, wire.fact.shape, strict=True)):
        if isinstance(length, int):
            dim.dim_value = length
        elif (name := dim_name(length)) and name != f"{wire.name}_{axis}":  # ours, if it had none
            dim.dim_param = name


def declare_output(value: onnx.ValueInfoProto, graph: Graph, name: str) -> None:
    _start(value, graph, name, graph.outputs[name].fact, is_input=False)


def _start(value: onnx.ValueInfoProto, graph: Graph, name: str, fact: Fact, is_input: bool) -> None:
    if isinstance(graph.header, OnnxHeader) and (name, is_input) in graph.header.declarations:
        value.CopyFrom(graph.header.declarations[name, is_input])
    value.name = name
    for dim in value.type.tensor_type.shape.dim:
        if dim.dim_value < 0:  # some exporters' way to leave it open
            dim.ClearField("dim_value")
    stated = fixed_part(value.type, fact)
    is_tensor = value.type.WhichOneof("value") in (None, "tensor_type")
    vaguer = (fact.known and not stated.known) or stated.known_dtype is None
    if stated.contradicts(fact) or (is_tensor and vaguer):
        inferred = type_of(fact, dim_name)
        if inferred.WhichOneof("value"):
            value.type.CopyFrom(inferred)
