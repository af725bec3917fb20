"""An ONNX node as its schema describes it: attributes and their defaults, form, and facts."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from types import MappingProxyType
from typing import Any, Self, cast

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

from ...dtypes import Array, DType
from ...errors import EvaluationError, FactError
from ...expansion import FileOp
from ...facts import Fact, common_fact
from ...op import content_key, in_words
from ...ops.windows import describe_windows, with_channels
from ...symbolic import Dim, Expr, unknown_dim
from . import schemas, spelling
from .protos import TypeSetting, fact_of, type_of
from .tensors import code_of


class SchemaOp(FileOp):
    """`op["axis"]` is an attribute, or its default in this opset.

    It knows no expansion and no kernel, so the definitions that judge those can build on it.
    """

    op_type: str
    attributes: dict[str, Any]  # numbers, strings, arrays, and tuples of them
    opset: int
    domain: str = ""
    absent_inputs: tuple[int, ...] = ()  # positions that the file leaves blank
    outputs: int = 1
    stream: str = ""  # a random node's first output in its file

    def __post_init__(self) -> None:
        # A rule that edited them in place would change both sides of its patch, unseen.
        object.__setattr__(self, "attributes", MappingProxyType(dict(self.attributes)))

    def __getitem__(self, name: str) -> Any:
        value = self.get(name)
        if value is None:
            raise ValueError(f"the attribute {name!r} is missing")
        return value

    def get(self, name: str, default: Any = None) -> Any:
        if name in self.attributes:
            return self.attributes[name]
        return self.defaults().get(name, default)

    def defaults(self) -> dict[str, Any]:
        return schemas.defaults(self.domain, self.op_type, self.opset)

    @property
    def version(self) -> int:
        return schemas.since_version(self.domain, self.op_type, self.opset)

    @property
    def declared_version(self) -> int:
        return self.opset

    def with_stream(self, stream: str) -> Self:
        return replace(self, stream=stream) if self.stream not in ("", stream) else self

    def retyped(self, types: Mapping[DType, DType], array: Callable[[Array], Array]) -> Self:
        codes = {code_of(old): code_of(new) for old, new in types.items()}
        changed: dict[str, Any] = {}
        for name, value in self.attributes.items():
            if isinstance(value, np.ndarray) and cast("Array", value).dtype in types:
                changed[name] = array(cast("Array", value))
            elif name in spelling.TYPES and isinstance(value, int) and value in codes:
                changed[name] = codes[value]
        return replace(self, attributes={**self.attributes, **changed}) if changed else self

    @property
    def signature(self) -> schemas.Signature | None:
        """None for an op that ONNX does not define."""
        return schemas.signature(self.domain, self.op_type, self.opset)

    @property
    def output_count(self) -> int:
        return self.outputs

    @property
    def label(self) -> str:
        return self.op_type

    def settings(self) -> dict[str, Any]:
        return self.attributes.copy()

    def readable_settings(self) -> dict[str, Any]:
        settings = self.settings()
        if self.signature is None:  # another domain may mean something else by the same names
            return settings
        return {name: spelling.meaning(name, value) for name, value in settings.items()}

    def describe(self) -> str:
        settings = self.notable_settings()
        if not self._has("kernel_shape"):
            return in_words(settings)
        windows = describe_windows(*(settings.pop(name, ()) for name in spelling.WINDOW))
        return ", ".join(filter(None, [windows, in_words(settings)]))

    def describe_at(self, inputs: Sequence[Fact], outputs: Sequence[Fact]) -> str:
        convolves = self._has("kernel_shape") and self._has("group")
        return with_channels(self.describe(), inputs, outputs) if convolves else self.describe()

    def _has(self, attribute: str) -> bool:
        return self.signature is not None and attribute in self.signature.attributes

    @cached_property
    def key(self) -> Hashable:
        """Equal for nodes that mean the same, however their files spell the defaults."""
        attributes = self.defaults() | self.attributes
        identity = self.domain, self.op_type, self.version, self.absent_inputs, self.outputs
        return identity, content_key(attributes), self.stream

    def arguments(self, inputs: Sequence[Any]) -> list[Any]:
        arguments = list(inputs)
        for position in self.absent_inputs:
            arguments.insert(position, None)
        return arguments

    @property
    def has_blanks(self) -> bool:
        return bool(self.absent_inputs)

    @property
    def input_names(self) -> Sequence[str]:
        return schemas.input_names(self.domain, self.op_type, self.opset)

    @property
    def namespace(self) -> str:
        return self.domain

    @property
    def adds_axes(self) -> bool:
        return self.op_type in ("Unsqueeze", "OneHot")

    def infer_unwired(self, inputs: Sequence[Fact]) -> Sequence[Fact]:
        return _infer(self, inputs)


def attribute_proto(op: SchemaOp, name: str) -> AttributeProto:
    """The schema decides the type, since a wiring may well write 1 for 1.0, and () has none."""

    def encoded(value: Any) -> Any:
        match value:
            case str():
                return value.encode(errors="surrogateescape")
            case np.ndarray():
                return numpy_helper.from_array(cast("Array", value))
            case TypeSetting():
                return onnx.TypeProto.FromString(value.encoded)
            case tuple() | list():
                return list(map(encoded, cast("Sequence[Any]", value)))
            case _:
                return float(value) if kind == AttributeProto.FLOAT else value

    kind: Any = op.signature.attributes.get(name) if op.signature else None
    value = encoded(op.attributes[name])
    if kind is None and value == []:
        kind = AttributeProto.INTS
    return helper.make_attribute(name, value, attr_type=kind)


def node_proto(op: SchemaOp, inputs: Sequence[str], outputs: Sequence[str]) -> onnx.NodeProto:
    """For an op without bodies."""
    names = [name or "" for name in op.arguments(inputs)]
    node = helper.make_node(op.op_type, names, outputs, domain=op.domain or None)
    node.attribute.extend(attribute_proto(op, name) for name in op.attributes)
    return node


def without_trailing_blanks(names: list[str], least: int) -> list[str]:
    count = len(names)
    while count > least and not names[count - 1]:
        count -= 1
    return names[:count]


def check_form(op: SchemaOp, node: onnx.NodeProto, inputs: list[str]) -> None:
    """Raises FactError unless the node has the inputs, outputs and attributes of its schema."""
    form = op.signature
    if form is None:
        return
    input_count = len(without_trailing_blanks(inputs, form.inputs[0]))
    counts = ("inputs", input_count, form.inputs), ("outputs", op.outputs, form.outputs)
    for kind, count, allowed in counts:
        if count not in allowed:
            bound = f"at least {allowed[0]}" if count < allowed[0] else f"at most {allowed[-1]}"
            raise FactError(f"it has {count} {kind}, but needs {bound} in opset {op.opset}")
    for position in op.absent_inputs:
        if position in form.required_inputs or position >= form.parameters:
            raise FactError(f"its input {position} is blank, but not optional")
    for name in form.required_attributes:
        if name not in op.attributes and name not in op.bodies:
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

    found = schemas.schema(domain, op_type, opset)
    return [set(map(kind, formal.types)) for formal in found.inputs] if found else []


def check_kinds(op: SchemaOp, inputs: Sequence[Fact]) -> None:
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


def check_sequences(op: SchemaOp, arguments: Sequence[object]) -> None:
    """Raises EvaluationError for a sequence where the op takes a tensor. Facts may not tell."""
    places = [place for place, value in enumerate(arguments) if isinstance(value, list)]
    if places and (found := schemas.schema(op.domain, op.op_type, op.opset)):
        for place in places:
            formal = found.inputs[min(place, len(found.inputs) - 1)]  # the last may be variadic
            if not any("seq(" in name for name in formal.types):
                raise EvaluationError(f"its input {place} is a sequence, and must be a tensor")


def conflict(error: onnx.shape_inference.InferenceError) -> FactError:
    return FactError(" ".join(str(error).rpartition("Error] ")[2].split()))


def _infer(op: SchemaOp, inputs: Sequence[Fact]) -> Sequence[Fact]:
    """ONNX's own inference. It carries our dims along as names, and cannot compute with them."""
    unknown = [Fact()] * op.outputs
    found = schemas.schema(op.domain, op.op_type, op.opset)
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
