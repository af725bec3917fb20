"""Running one op on `onnx.reference`: a definition that owes nothing to our wirings."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ...dtypes import Array
from ...op import Context
from .protos import node_proto

if TYPE_CHECKING:
    from .op import OnnxOp


def run(op: OnnxOp, inputs: Sequence[Array], context: Context) -> Sequence[Array] | None:
    from onnx.reference import ReferenceEvaluator

    names = [f"x{slot}" for slot in range(len(inputs))]
    node = node_proto(op, names, [f"y{slot}" for slot in range(op.outputs)])
    try:
        evaluator: Any = ReferenceEvaluator(node, opsets={op.domain: op.opset})
    except (NotImplementedError, RuntimeError):
        return None
    return evaluator.run(None, dict(zip(names, inputs, strict=True)))
