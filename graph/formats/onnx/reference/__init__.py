"""What an op computes by a definition that owes nothing to our wirings and kernels.

That is `onnx.reference`, except where it is wrong or slow: the modules here define those ops in
plain numpy, from the specification. None of them may use `graph.ops` or the expansions.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from ....dtypes import FLOAT32, Array, DType, widened
from ....errors import EvaluationError, FactError, TooLarge
from ....op import Context
from ...registering import import_families
from .. import schemas
from ..schema_op import SchemaOp, check_sequences
from .standard import DEFINITIONS, NoDefinition, standard

import_families(__name__)

_HALVES = frozenset({"float16", "bfloat16"})
_ACCUMULATING = (
    *("Reduce", "Pool", "Norm", "Conv", "Softmax", "MatMul", "Gemm", "Einsum", "Sum", "Mean"),
    *("RNN", "GRU", "LSTM", "Gelu", "Sigmoid", "Softplus", "Erf"),
)
"""An op with one of these in its name works in float32 on 16-bit floats, and rounds once."""


def run(op: SchemaOp, inputs: Sequence[Array], context: Context) -> Sequence[Array] | None:
    """None if nothing defines the op. Raises EvaluationError if the op rejects these inputs."""
    if op.signature is None:
        return None
    arguments = op.arguments(inputs)
    check_sequences(op, arguments)
    narrow = _narrow_outputs(op, arguments) if _accumulates(op.op_type) else {}
    if narrow:
        arguments = [x.astype(FLOAT32) if _is_half(x) else x for x in arguments]
    define = DEFINITIONS.get((op.domain, op.op_type), standard)
    try:
        with np.errstate(all="ignore"):
            given: Any = define(context, op, *arguments)
            outputs = list(map(_as_value, op.taken(given)))
            outputs = [x.astype(narrow[k]) if k in narrow else x for k, x in enumerate(outputs)]
    except (NoDefinition, FactError):  # the latter if it gives too few outputs
        return None
    except MemoryError as error:
        raise TooLarge("out of memory") from error
    except (ArithmeticError, AssertionError, IndexError, RuntimeError, ValueError) as error:
        raise EvaluationError(str(error) or "its inputs do not fit") from error
    return [widened(x) if context.wide and hasattr(x, "dtype") else x for x in outputs]


def _as_value(result: Any) -> Any:
    """Strings are objects on our wires, and a scalar is an array."""
    if not hasattr(result, "dtype"):
        return result
    array = np.asarray(result)
    return array.astype(object) if array.dtype.kind == "U" else array


@cache
def _accumulates(op_type: str) -> bool:
    return any(word in op_type for word in _ACCUMULATING) and not op_type.startswith("QLinear")


@cache
def _is_half_dtype(dtype: DType) -> bool:
    return dtype.name in _HALVES


def _is_half(value: Array | None) -> bool:
    return isinstance(value, np.ndarray) and _is_half_dtype(value.dtype)


def _narrow_outputs(op: SchemaOp, arguments: Sequence[Any]) -> dict[int, DType]:
    """The outputs to which the schema gives the type of a 16-bit input."""
    if not any(map(_is_half, arguments)):
        return {}
    schema: Any = schemas.schema(op.domain, op.op_type, op.opset)
    pairs = zip(schema.inputs, arguments, strict=False)
    halves = {formal.type_str: x.dtype for formal, x in pairs if _is_half(x)}
    return {k: halves[y.type_str] for k, y in enumerate(schema.outputs) if y.type_str in halves}
