"""What ONNX's own schemas say about an op."""

from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple, cast

from onnx import TensorProto, defs

from .protos import attribute_value

_Option = defs.OpSchema.FormalParameterOption


class Signature(NamedTuple):
    """A schema's outline in plain values: each access to the schema itself copies from C++."""

    inputs: range
    outputs: range
    parameters: int  # the last of which may stand for many inputs
    required_inputs: frozenset[int]
    variadic_outputs: bool
    attributes: dict[str, int]
    required_attributes: tuple[str, ...]


@cache
def schema(domain: str, op_type: str, opset: int) -> defs.OpSchema | None:
    if (domain, op_type) == ("", "LayerNormalization"):
        opset = max(opset, 17)  # onnxruntime had the same op before ONNX took it in
    try:
        return defs.get_schema(op_type, opset, domain)
    except defs.SchemaError:
        return None


@cache
def signature(domain: str, op_type: str, opset: int) -> Signature | None:
    found = schema(domain, op_type, opset)
    if found is None:
        return None
    return Signature(
        range(found.min_input, found.max_input + 1),
        range(found.min_output, found.max_output + 1),
        len(found.inputs),
        frozenset(k for k, each in enumerate(found.inputs) if each.option != _Option.Optional),
        any(each.option == _Option.Variadic for each in found.outputs),
        {
            name: int(cast("Any", attribute.type).value)
            for name, attribute in found.attributes.items()
        },
        tuple(sorted(name for name, each in found.attributes.items() if each.required)),
    )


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
def input_names(domain: str, op_type: str, opset: int) -> tuple[str, ...]:
    found = schema(domain, op_type, opset)
    return tuple(each.name for each in found.inputs) if found else ()


@cache
def op_types(domain: str) -> frozenset[str]:
    return frozenset(each.name for each in defs.get_all_schemas() if each.domain == domain)


def tensor_types(names: Iterable[str]) -> list[int]:
    """The codes of those that are spelt like `tensor(float)`."""
    kinds = (name[7:-1].upper() for name in names if name.startswith("tensor("))
    return [TensorProto.DataType.Value(kind) for kind in kinds]


@cache
def since_version(domain: str, op_type: str, opset: int) -> int:
    found = schema(domain, op_type, opset)
    return found.since_version if found else opset


def is_random(op_type: str) -> bool:
    return op_type.startswith("Random") or op_type in ("Bernoulli", "Multinomial")
