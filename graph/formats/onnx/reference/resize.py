"""Resize and Upsample, with lengths and nearest neighbours found in float32, as runtimes do.

The standard ones work in float64, and know no opset before 11.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ....dtypes import FLOAT32, Array
from ....op import Context
from ..schema_op import SchemaOp
from .standard import NoDefinition, definition, standard


@definition("Resize", "Upsample")
def resize(context: Context, op: SchemaOp, x: Array, *others: Array | None) -> Any:
    if op.op_type == "Upsample" or op.opset < 11:
        others = None, np.asarray(others[0] if others else op["scales"], FLOAT32)
        # ONNX names no rounding here. onnxruntime rounds up on a shrinking axis, and else down.
        settings = {"nearest_mode": ""} if op["mode"] == "nearest" else {"mode": "linear"}
        settings["coordinate_transformation_mode"] = "asymmetric"
        op = replace(op, op_type="Resize", attributes=settings, opset=13, absent_inputs=(1,))
    if op["coordinate_transformation_mode"] == "tf_crop_and_resize" and others[0] is None:
        raise NoDefinition  # ONNX names no default region
    if op.get("keep_aspect_ratio_policy", "stretch") != "stretch":
        return _unless_rounded(context, op, x, *others)
    given = (*others, None, None, None)[1:3]
    scales, sizes = (each if each is not None and each.size else None for each in given)
    axes = list(op.get("axes") or range(x.ndim))
    before = np.array(x.shape, FLOAT32)[axes]
    if scales is not None:
        scales = scales.astype(FLOAT32)
        sizes = (before * scales).astype(int)
    elif sizes is not None:
        scales = sizes.astype(FLOAT32) / before
    else:
        raise ValueError("it has neither scales nor sizes")
    transformation = op["coordinate_transformation_mode"]
    if transformation == "tf_crop_and_resize":
        return _unless_rounded(context, op, x, *others)
    if (sizes == before).all():
        return x
    if op["mode"] != "nearest":
        (y,) = standard(context, op, x, *others)
        if [y.shape[axis] for axis in axes] != sizes.tolist():
            raise NoDefinition
        return y
    for axis, size, scale in zip(axes, sizes.tolist(), scales, strict=True):
        if scale != 1:
            at = _positions(transformation, x.shape[axis], size, scale)
            nearest = _rounded(op["nearest_mode"] or ("floor" if scale > 1 else "ceil"), at)
            x = x.take(nearest.astype(int).clip(0, x.shape[axis] - 1), axis)
    return x


def _unless_rounded(context: Context, op: SchemaOp, *arguments: Array | None) -> Any:
    if op["mode"] == "nearest":
        raise NoDefinition
    return standard(context, op, *arguments)


def _positions(transformation: str, old: int, new: int, scale: np.float32) -> Array:
    x = np.arange(new, dtype=FLOAT32)
    match transformation:
        case "asymmetric":
            return x / scale
        case "align_corners" | "pytorch_half_pixel" if new == 1:
            return x
        case "align_corners":
            return x * (old - 1) / (new - 1)
        case "half_pixel" | "pytorch_half_pixel":
            return (x + 0.5) / scale - 0.5
        case _:
            raise NoDefinition


def _rounded(mode: str, x: Array) -> Array:
    below = np.floor(x)
    rest = x - below
    up = {"ceil": rest > 0, "round_prefer_floor": rest > 0.5, "round_prefer_ceil": rest >= 0.5}
    return below + up.get(mode, 0)
