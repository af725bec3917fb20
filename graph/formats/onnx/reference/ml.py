"""Ops of `ai.onnx.ml`. They give float32, where the standard ones keep their input's type."""

from typing import Any

import numpy as np

from ....dtypes import FLOAT32, FLOAT64, INT64, Array, is_float
from ....op import Context
from ..schema_op import SchemaOp
from .standard import definition, standard

_ML = "ai.onnx.ml"


def _real(x: Array) -> Array:
    return x if is_float(x.dtype) else x.astype(FLOAT32)


def _result(context: Context, y: Array) -> Array:
    return y.astype(FLOAT32, copy=False) if y.dtype == FLOAT64 and not context.wide else y


@definition(
    *("Scaler", "FeatureVectorizer", "LinearClassifier", "LinearRegressor"),
    *("SVMClassifier", "SVMRegressor", "TreeEnsembleClassifier", "TreeEnsembleRegressor"),
    domain=_ML,
)
def on_floats(context: Context, op: SchemaOp, *inputs: Array) -> tuple[Array, ...]:
    return tuple(_result(context, y) for y in standard(context, op, *map(_real, inputs)))


@definition("Normalizer", domain=_ML)
def normalizer(context: Context, op: SchemaOp, x: Array) -> Array:
    """The standard one also takes MAX of the absolute values. A row whose norm is 0 stays."""
    x = _real(x)
    if op["norm"] == "MAX":
        norm = x.max(-1, keepdims=True)
    else:
        norm = np.linalg.norm(x, {"L1": 1, "L2": 2}[op["norm"]], -1, keepdims=True)
    return _result(context, np.where(norm == 0, x, x / norm))


@definition("OneHotEncoder", domain=_ML)
def one_hot_encoder(context: Context, op: SchemaOp, x: Array) -> Any:
    """The standard one does not cast floats to integers."""
    return standard(context, op, x.astype(INT64) if is_float(x.dtype) else x)
