"""What ONNX's own schemas say about an op."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import onnx
from onnx import AttributeProto, defs, helper, numpy_helper

from ...errors import EvaluationError, FactError
from ...facts import Fact, common_fact
from ...symbolic import Dim, Expr, unknown_dim
from .protos import attribute_value, fact_of, node_proto, type_of

if TYPE_CHECKING:
    from .op import OnnxOp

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
def since_version(domain: str, op_type: str, opset: int) -> int:
    found = schema(domain, op_type, opset)
    return found.since_version if found else opset


def is_random(op_type: str) -> bool:
    return op_type.startswith("Random") or op_type in ("Bernoulli", "Multinomial")


def check_form(op: OnnxOp, node: onnx.NodeProto, input_count: int) -> None:
    """Raises FactError unless the node has the inputs, outputs and attributes of its schema."""
    form = op.signature
    if form is None:
        return
    counts = ("inputs", input_count, form.inputs), ("outputs", op.outputs, form.outputs)
    for kind, count, allowed in counts:
        if count not in allowed:
            bound = f"at least {allowed[0]}" if count < allowed[0] else f"at most {allowed[-1]}"
            raise FactError(f"it has {count} {kind}, but needs {bound} in opset {op.opset}")
    for position in op.absent_inputs:
        if position in form.required_inputs or position >= form.parameters:
            raise FactError(f"its input {position} is blank, but not optional")
    for name in form.required_attributes:
        if name not in op.attributes:
            raise FactError(f"the attribute {name!r} is missing")
    for attribute in node.attribute:
        expected = form.attributes.get(attribute.name)
        if expected is None and not attribute.name.startswith("__"):
            raise FactError(f"it has no attribute {attribute.name!r} in opset {op.opset}")
        if expected is not None and attribute.type != expected:
            kind = AttributeProto.AttributeType.Name(expected).lower()
            raise FactError(f"the attribute {attribute.name!r} must be of type {kind}")


_KINDS = {"b": "booleans", "O": "strings", "U": "strings"}


@cache
def _admitted_kinds(domain: str, op_type: str, opset: int) -> list[set[str]]:
    def kind(name: str) -> str:
        return "booleans" if "bool" in name else "strings" if "string" in name else "numbers"

    found = schema(domain, op_type, opset)
    return [set(map(kind, formal.types)) for formal in found.inputs] if found else []


def check_kinds(op: OnnxOp, inputs: Sequence[Fact]) -> None:
    """Raises FactError for Xor on numbers and the like. Which numbers is left open: exporters
    use bfloat16 where the schema lacks it, and the checker runs everything in float64.
    """
    admitted = _admitted_kinds(op.domain, op.op_type, op.opset)
    for position, (kinds, fact) in enumerate(zip(admitted, op.arguments(inputs), strict=False)):
        if (
            fact
            and fact.known_dtype is not None
            and _KINDS.get(fact.dtype.kind, "numbers") not in kinds
        ):
            raise FactError(f"its input {position} must hold {' or '.join(sorted(kinds))}")


def check_sequences(op: OnnxOp, arguments: Sequence[object]) -> None:
    """Raises EvaluationError for a sequence where the op takes a tensor. Facts may not tell."""
    places = [place for place, value in enumerate(arguments) if isinstance(value, list)]
    if places and (found := schema(op.domain, op.op_type, op.opset)):
        for place in places:
            formal = found.inputs[min(place, len(found.inputs) - 1)]  # the last may be variadic
            if not any("seq(" in name for name in formal.types):
                raise EvaluationError(f"its input {place} is a sequence, and must be a tensor")


def conflict(error: onnx.shape_inference.InferenceError) -> FactError:
    return FactError(" ".join(str(error).rpartition("Error] ")[2].split()))


def infer(op: OnnxOp, inputs: Sequence[Fact]) -> Sequence[Fact]:
    """ONNX's own inference. It carries our dims along as names, and cannot compute with them."""
    unknown = [Fact()] * op.outputs
    found = schema(op.domain, op.op_type, op.opset)
    tensors = (common_fact(fact.items) if fact.items else fact for fact in inputs)
    if found is None or any(fact.known_dtype is None for fact in tensors):
        return unknown
    labels: dict[Dim, str] = {}

    def label(dim: Expr) -> str:
        return labels.setdefault(dim, f"dim {len(labels)}")

    given = {f"x{slot}": fact for slot, fact in enumerate(inputs)}
    outputs = [f"y{slot}" for slot in range(op.outputs)]
    try:
        types = onnx.shape_inference.infer_node_outputs(
            found,
            node_proto(op, list(given), outputs),
            {name: type_of(fact, label) for name, fact in given.items()},
            {
                name: numpy_helper.from_array(fact.value)
                for name, fact in given.items()
                if fact.value is not None and fact.small
            },
            opset_imports=[helper.make_opsetid(op.domain, op.opset)],
        )
    except onnx.shape_inference.InferenceError as error:
        if not all(fact.known for fact in inputs):
            return unknown
        raise conflict(error) from None
    except onnx.checker.ValidationError:
        return unknown  # a dtype that the schema lacks, as when a model is run in float64
    dims = {name: dim for dim, name in labels.items()}
    return [
        fact_of(types.get(output, onnx.TypeProto()), lambda _, n: dims.get(n) or unknown_dim())
        for output in outputs
    ]
