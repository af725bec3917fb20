"""Whether one node fits its op's schema, and the types that it then gives."""

import re
from collections.abc import Mapping, Sequence

import onnx
from onnx import helper

from ...errors import CONFLICTS, FactError
from ...facts import Fact
from ...symbolic import unknown_dim
from ...validity import Defect
from . import schemas
from .protos import type_of
from .schema_op import SchemaOp, check_form, conflict, node_proto

_ONNX_DOMAINS = ("", "ai.onnx.ml")

_ALWAYS = 2**31
_RUNTIME_OPS = {
    "GroupNormalization": 21,
    "LayerNormalization": 17,
    "MeanVarianceNormalization": 9,
    "ThresholdedRelu": 10,
    **dict.fromkeys(("Affine", "Crop", "DynamicSlice", "GivenTensorFill", "GRUUnit"), 10),
    **dict.fromkeys(("ImageScaler", "ParametricSoftplus", "Scale", "ScaledTanh"), 10),
    **dict.fromkeys(("MemcpyFromHost", "MemcpyToHost", "SimplifiedLayerNormalization"), _ALWAYS),
}
"""Below these opsets, onnxruntime has a schema of its own for the op in ONNX's domain."""


class Violation(Exception):
    """Its arguments are the rule, what is said of the node, and the cause."""

    def defect(self, subject: str, wires: tuple[str, ...] = ()) -> Defect:
        rule, predicate, cause = self.args
        return Defect(rule, f"{subject} {predicate}", cause, wires, rule == "shape-conflict")


def checked_schema(op: SchemaOp, node: onnx.NodeProto) -> onnx.defs.OpSchema | None:
    """None for an op that is not ONNX's to define. Raises Violation."""
    if not op.domain and op.opset < _RUNTIME_OPS.get(op.op_type, 0):
        return None
    schema = schemas.schema(op.domain, op.op_type, op.opset)
    if schema is None:
        custom = not (op.undefined or onnx.defs.has(op.op_type, op.domain))
        if custom or op.domain not in _ONNX_DOMAINS:
            return None
        raise Violation("unknown-op", f"has an op that opset {op.opset} lacks", op.op_type)
    if schema.deprecated:
        since = schema.since_version
        raise Violation("unknown-op", f"has an op that opset {since} withdrew", op.op_type)
    try:
        check_form(op, node, node.input[:])
    except FactError as error:
        raise Violation("node-form", f"is malformed: {error}", op.op_type) from None
    return schema


def output_types(
    schema: onnx.defs.OpSchema,
    op: SchemaOp,
    node: onnx.NodeProto,
    types: dict[str, onnx.TypeProto],
    constants: Mapping[str, onnx.TensorProto],
) -> dict[str, onnx.TypeProto]:
    """By ONNX's own inference, which onnxruntime runs as it loads. Raises Violation."""
    if not all(each.WhichOneof("value") for each in types.values()):
        return {}
    data = {name: constants[name] for name in types if name in constants}
    opsets = [helper.make_opsetid(op.domain, op.opset)]
    try:
        return onnx.shape_inference.infer_node_outputs(schema, node, types, data, None, opsets)
    except onnx.shape_inference.InferenceError as error:
        if data:  # a constant of a forbidden type trips inference before its type is checked
            output_types(schema, op, node, types, {})
        why = f"does not fit its inputs: {conflict(error)}"
        raise Violation("shape-conflict", why, op.op_type) from None
    except (onnx.checker.ValidationError, RuntimeError, *CONFLICTS) as error:
        said = " ".join(str(error).split())
    if found := re.match(r"(\S+) (?:typestr: .* )?has unsupported type:? (.*)", said):
        why = f"has {found[2]} for {found[1]}, which opset {op.opset} does not allow"
    elif found := re.match(r"(\S+) has inconsistent type (.*)", said):
        why = f"has {found[2]} for {found[1]}, and another type where the same is needed"
    else:
        raise Violation("node-form", f"is malformed: {said}", op.op_type)
    raise Violation("type-constraint", why, found[2])


def op_defect(op: SchemaOp, inputs: Sequence[Fact]) -> Defect | None:
    """Of an op that came from no file, in its own opset. Lengths are left to its facts.

    Ranks are not, since an expansion may take more of them than ONNX does, as that of Gemm does.
    """
    unshaped = [Fact(fact.known_dtype) for fact in inputs]
    ranked = [
        fact.reshaped(unknown_dim() for _ in fact.shape) if fact.known else bare
        for fact, bare in zip(inputs, unshaped, strict=True)
    ]
    if (defect := _defect(op, ranked)) is None or not defect.inferred:
        return defect
    # A conflict that is there without the ranks comes from what inference was not told.
    if other := _defect(op, unshaped):
        return None if other.inferred else other
    return defect


def _defect(op: SchemaOp, inputs: Sequence[Fact]) -> Defect | None:
    types = {f"x{k}": type_of(fact) for k, fact in enumerate(inputs)}
    subject = f"the new {op.op_type} node"
    try:
        node = node_proto(op, list(types), [f"y{slot}" for slot in range(op.outputs)])
        if schema := checked_schema(op, node):
            output_types(schema, op, node, types, {})
    except Violation as violation:
        return violation.defect(subject)
    except CONFLICTS as error:
        return Defect("node-form", f"{subject} has a malformed attribute: {error}", op.op_type)
    return None
