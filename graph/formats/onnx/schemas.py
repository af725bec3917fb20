"""What ONNX's own schemas say about an op."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from onnx import defs

from ...facts import Fact
from .protos import attribute_value

if TYPE_CHECKING:
    from .op import OnnxOp


@cache
def schema(domain: str, op_type: str, opset: int) -> defs.OpSchema | None:
    try:
        return defs.get_schema(op_type, opset, domain)
    except defs.SchemaError:
        return None


@cache
def defaults(domain: str, op_type: str, opset: int) -> dict[str, Any]:
    found = schema(domain, op_type, opset)
    attributes = found.attributes if found else {}
    return {
        name: attribute_value(attribute.default_value)
        for name, attribute in attributes.items()
        if attribute.default_value.type
    }


@cache
def since_version(domain: str, op_type: str, opset: int) -> int:
    found = schema(domain, op_type, opset)
    return found.since_version if found else opset


@cache
def is_pure(domain: str, op_type: str, opset: int) -> bool:
    random = op_type.startswith("Random") or op_type in ("Bernoulli", "Multinomial", "Dropout")
    return not random and schema(domain, op_type, opset) is not None


def infer(op: OnnxOp, inputs: Sequence[Fact]) -> Sequence[Fact]:
    return [Fact()] * op.outputs
