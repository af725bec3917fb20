"""Making a node as a rule writes it: `Split(x, split=[2, 4], axis=1)`, in whatever opset.

It is made in the model's opset, or in the first later one that can say it. A keyword becomes an
attribute or a constant input, whichever that opset has.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import defs

from ...builder import constant_like
from ...dtypes import FLOAT32, Array, DType, is_float
from ...errors import InputError
from ...facts import Fact
from ...graph import Graph
from ...node import Wire
from ...op import Op
from . import schemas
from .header import OnnxHeader
from .op import DEFAULT_OPSET, OnnxOp, check_names, onnx_op
from .tensors import code_of, dtype_of

Argument = Wire | Array | None


def make_op(
    graph: Graph, near: Op, op_type: str, inputs: Sequence[Any], keywords: dict[str, Any]
) -> tuple[OnnxOp, list[Wire | Array]]:
    """The op, and its inputs: wires, and arrays that are to become constants."""
    keywords = {name: value for name, value in keywords.items() if value is not None}
    domain, opset = keywords.pop("domain", ""), keywords.pop("opset", None)
    outputs = keywords.pop("outputs", None)
    first = opset or _model_opset(graph, near, domain)
    last = first if opset or domain else max(first, defs.onnx_opset_version())
    made: list[tuple[OnnxOp, list[Wire | Array]]] = []
    refusals: list[InputError] = []
    for version in range(first, last + 1):
        try:
            op, given = _in_opset(op_type, domain, version, outputs, inputs, keywords)
        except InputError as refusal:
            refusals.append(refusal)
            continue
        if first == last:
            return op, given
        # A shape that does not fit is the rule's mistake, and no reason for a later opset.
        dtypes = (x.fact.known_dtype if isinstance(x, Wire) else x.dtype for x in given)
        if not op.defect([Fact(dtype) for dtype in dtypes]):
            return op, given
        made.append((op, given))
    if made:
        return made[0]  # the check of its step says what is wrong with it
    raise refusals[-1]


def _model_opset(graph: Graph, near: Op, domain: str) -> int:
    if isinstance(near, OnnxOp) and near.domain == domain:
        return near.opset
    imports = graph.header.model.opset_import if isinstance(graph.header, OnnxHeader) else ()
    versions = {entry.domain: entry.version for entry in imports}
    return versions.get(domain, 1 if domain else DEFAULT_OPSET)


def _in_opset(
    op_type: str,
    domain: str,
    opset: int,
    outputs: int | None,
    inputs: Sequence[Any],
    keywords: dict[str, Any],
) -> tuple[OnnxOp, list[Wire | Array]]:
    form = schemas.signature(domain, op_type, opset)
    if form and schemas.since_version(domain, op_type, opset) > opset:
        raise InputError(f"opset {opset} has no {op_type}")
    names = schemas.input_names(domain, op_type, opset)
    arguments, attributes = dict(enumerate(inputs)), dict[str, Any]()
    for name, value in keywords.items():
        if name in names[len(inputs) :]:
            arguments[names.index(name)] = value
        elif isinstance(value, Wire):
            check_names(op_type, domain, opset, [name])
            attributes[name] = value.fact.constant().tolist()
        else:
            attributes[name] = code_of(np.dtype(value)) if _is_dtype(value) else value
    count = max((k + 1 for k, value in arguments.items() if value is not None), default=0)
    if outputs is None:
        sizes = keywords.get("split", arguments.get(1)) if op_type == "Split" else None
        sizes = sizes.fact.value if isinstance(sizes, Wire) else sizes
        outputs = keywords.get("num_outputs", 1) if sizes is None else len(sizes)
        outputs = max(outputs or 1, form.outputs[0] if form else 1)
    if form and "num_outputs" in form.attributes and count == 1:
        attributes.setdefault("num_outputs", outputs)
    op = onnx_op(op_type, opset=opset, domain=domain, outputs=outputs, **attributes)
    if form and count not in form.inputs:
        bound = (
            f"at least {form.inputs[0]}" if count < form.inputs[0] else f"at most {form.inputs[-1]}"
        )
        raise InputError(f"{op_type} takes {bound} inputs, not {count}")
    absent = tuple(k for k in range(count) if arguments.get(k) is None)
    given = [_typed(op, k, arguments) for k in range(count) if k not in absent]
    return OnnxOp(op_type, op.attributes, opset, domain, absent, op.outputs), given


def _is_dtype(value: object) -> bool:
    return isinstance(value, np.dtype) or (
        isinstance(value, type) and issubclass(value, np.generic)
    )


def _typed(op: OnnxOp, position: int, arguments: dict[int, Any]) -> Wire | Array:
    """A constant gets the dtype that the schema ties it to, or else that of the first float."""
    value = arguments[position]
    if isinstance(value, Wire):
        return value
    dtypes = {k: x.fact.known_dtype for k, x in arguments.items() if isinstance(x, Wire)}
    floats = [dtype for dtype in dtypes.values() if dtype is not None and is_float(dtype)]
    admitted: list[DType] = []
    if found := schemas.schema(op.domain, op.op_type, op.opset):
        formals = [found.inputs[min(k, len(found.inputs) - 1)] for k in range(max(arguments) + 1)]
        for k in dtypes:
            if formals[k].type_str == formals[position].type_str:
                return constant_like(value, arguments[k].fact.dtype)
        admitted = [dtype_of(code) for code in schemas.tensor_types(formals[position].types)]
    if len(admitted) == 1:
        return constant_like(value, admitted[0])
    array = np.asarray(value)
    if isinstance(value, np.ndarray | np.generic):
        return array
    if floats and (is_float(array.dtype) or floats[0] in admitted):
        return array.astype(floats[0])
    return array.astype(FLOAT32) if is_float(array.dtype) else array
