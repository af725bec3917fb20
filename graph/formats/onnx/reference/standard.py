"""Running one op on `onnx.reference`, and the table of ops that are defined here instead."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from onnx import TypeProto, defs, helper

from ....dtypes import Array, DType
from ....op import Context
from ...registering import F, registers
from .. import schemas
from ..schema_op import SchemaOp, node_proto
from ..tensors import code_of

DEFINITIONS: dict[tuple[str, str], Callable[..., Any]] = {}


class NoDefinition(Exception):
    """Nothing is known about the op with these options, which is not to say that it is invalid."""


def definition(*op_types: str, domain: str = "") -> Callable[[F], F]:
    """Register `define(context, op, *arrays)`, which gives one output or a tuple of them."""
    return registers(DEFINITIONS, [(domain, op_type) for op_type in op_types])


def standard(context: Context, op: SchemaOp, *arguments: Any) -> tuple[Any, ...]:
    inputs = [each for each in arguments if each is not None]
    evaluator = _evaluator(op, op.opset, tuple(map(_type_of, inputs)))
    if evaluator is None:
        raise NoDefinition
    try:
        with warnings.catch_warnings(action="ignore"):  # such as of the mean of nothing
            return tuple(evaluator.run(None, dict(zip(evaluator.input_names, inputs, strict=True))))
    except (
        AttributeError,
        KeyError,
        NameError,
        NotImplementedError,
        TypeError,
        ImportError,
    ) as error:
        cause: BaseException = error
        while cause.__cause__:  # it passes numpy's refusal of the values on as a TypeError
            cause = cause.__cause__
        if isinstance(cause, ValueError | IndexError):
            raise cause from None
        raise NoDefinition from error


def _type_of(value: Array) -> tuple[DType, int] | None:
    return (value.dtype, value.ndim) if type(value) is np.ndarray else None


@lru_cache(maxsize=4096)
def _evaluator(op: SchemaOp, opset: int, types: tuple[tuple[DType, int] | None, ...]) -> Any:
    """A lone node would be run by the newest opset, and with that opset's defaults."""
    from onnx.reference import ReferenceEvaluator

    newest = schemas.defaults(op.domain, op.op_type, defs.onnx_opset_version())
    own = schemas.defaults(op.domain, op.op_type, opset).items()
    changed = {name: value for name, value in own if newest.get(name, value) != value}
    spelled = replace(op, attributes=changed | op.attributes)
    inputs = [
        helper.make_tensor_value_info(f"x{slot}", code_of(known[0]), [None] * known[1])
        if known
        else helper.make_value_info(f"x{slot}", TypeProto())
        for slot, known in enumerate(types)
    ]
    outputs = [helper.make_value_info(f"y{slot}", TypeProto()) for slot in range(op.outputs)]
    node = node_proto(spelled, [x.name for x in inputs], [y.name for y in outputs])
    opsets = {"": defs.onnx_opset_version(), op.domain: opset}
    try:
        return ReferenceEvaluator(helper.make_graph([node], "op", inputs, outputs), opsets=opsets)
    except (AttributeError, NotImplementedError, RuntimeError, TypeError, ValueError):
        return None
