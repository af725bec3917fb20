"""Resize and Upsample: each axis in turn becomes a weighted sum of a few neighbours."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np
from onnx import numpy_helper

from ....axes import AxesMapping
from ....dtypes import FLOAT32, FLOAT64, Array, DType, accumulator, is_float
from ....errors import EvaluationError, TooLarge, Undetermined
from ....facts import Fact, positive_axis
from ....op import Context
from ....requirements import Requirement, ascending
from ....symbolic import Dim, dim_min, is_runtime, unknown_dim
from ....traits import Traits, counting, moving
from ..op import OnnxOp, kernel
from .kernel_facts import along_first

_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def _arguments(op: OnnxOp, others: Sequence[Any]) -> list[Any]:
    """The region, the scales and the sizes. An empty tensor stands for one that is left out."""
    given = [None, *others] if op.op_type == "Upsample" or op.opset < 11 else others
    return [None if each is None or each.size == 0 else each for each in (*given, *[None] * 3)[:3]]


def _axes(op: OnnxOp, rank: int) -> list[int]:
    return [positive_axis(axis, rank) for axis in op.get("axes") or range(rank)]


def _scaled(length: Dim, scale: float) -> Dim:
    if isinstance(length, int):
        return int(np.float32(length) * np.float32(scale))  # as onnxruntime rounds it
    ratio = Fraction(scale)
    return (
        length * ratio.numerator // ratio.denominator if ratio.denominator <= 64 else unknown_dim()
    )


def _lengths(
    op: OnnxOp, before: Sequence[Any], scales: Any, sizes: Sequence[Any] | None
) -> tuple[list[Dim], list[float] | None]:
    """The new lengths, and the scales unless they follow from the lengths."""
    if sizes is None:
        factors = [float(scale) for scale in (op["scales"] if scales is None else scales)]
        return [_scaled(*pair) for pair in zip(before, factors, strict=True)], factors
    policy = op.get("keep_aspect_ratio_policy", "stretch")
    if policy == "stretch":
        return list(sizes), None
    if not all(isinstance(dim, int) for dim in (*before, *sizes)):
        raise Undetermined("the aspect ratio depends on the sizes")
    ratios = (new / old for old, new in zip(before, sizes, strict=True))
    scale = min(ratios) if policy == "not_larger" else max(ratios)
    return [int(scale * old + 0.5) for old in before], [scale] * len(before)


def _facts(op: OnnxOp, x: Fact, *others: Fact | None) -> Fact:
    _, scales, sizes = _arguments(op, others)
    axes = _axes(op, x.rank)
    try:
        before = [x.shape[axis] for axis in axes]
        lengths, _ = _lengths(op, before, scales and scales.constant(), sizes and sizes.dims())
    except Undetermined:
        lengths = [unknown_dim() for _ in axes]
    changed = dict(zip(axes, lengths, strict=True))
    return x.reshaped(changed.get(axis, dim) for axis, dim in enumerate(x.shape))


def _mapping(op: OnnxOp, output: Fact, x: Fact, *others: Fact | None) -> AxesMapping:
    """An axis that `sizes` names is not linked, since a slice of it would be stretched again."""
    _, scales, _ = _arguments(op, others)
    crossed = _axes(op, x.rank)
    cropping = op.get("coordinate_transformation_mode") == "tf_crop_and_resize"
    factors = scales.value if scales else op.get("scales")
    if factors is not None and not cropping:
        crossed = [axis for axis, scale in zip(crossed, factors, strict=True) if scale != 1]
    return along_first(output, crossed, *others)


@dataclass(frozen=True)
class _Axis:
    index: int
    old: int
    new: int
    scale: float
    start: float
    end: float

    def sources(self, mode: str, dtype: DType) -> Array:
        """Where each new position lies among the old ones."""
        at, last = np.arange(self.new, dtype=dtype), self.old - 1
        centered = (at + 0.5) / self.scale
        match mode:
            case "asymmetric":
                return at / self.scale
            case "align_corners":
                return at * last / max(self.new - 1, 1)
            case "tf_half_pixel_for_nn":
                return centered
            case "tf_crop_and_resize" if self.new == 1:
                return at + (self.start + self.end) / 2 * last
            case "tf_crop_and_resize":
                return self.start * last + at * (self.end - self.start) * last / (self.new - 1)
            case "pytorch_half_pixel" if self.new == 1:
                return at
            case "half_pixel_symmetric":
                scale = dtype.type(self.scale)
                offset = self.old / 2 * (1 - self.new / (scale * self.old))
                return (offset + (at.astype(FLOAT64) + 0.5) / scale - 0.5).astype(dtype)
            case "half_pixel" | "pytorch_half_pixel":
                return centered - 0.5
            case _:
                raise EvaluationError(f"there is no coordinate transformation {mode!r}")


def _cubic(distance: Array, a: float) -> Array:
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))


def _interpolate(op: OnnxOp, x: Array, axis: _Axis, sources: Array) -> Array:
    cubic = op["mode"] == "cubic"
    squeeze = min(axis.scale, 1) if op.get("antialias") else 1
    reach = math.ceil((2 if cubic else 1) / squeeze)
    neighbours = np.floor(sources) + np.arange(1 - reach, reach + 1)[:, None]
    distance = np.abs(neighbours - sources) * squeeze
    weights = _cubic(distance, op["cubic_coeff_a"]) if cubic else np.maximum(1 - distance, 0)
    if op.get("exclude_outside"):
        weights = weights * ((neighbours >= 0) & (neighbours < axis.old))
    weights = (weights / weights.sum(0)).astype(x.dtype)
    trailing = (1,) * (x.ndim - axis.index - 1)
    terms = (
        x.take(row.astype(np.intp), axis.index, mode="clip") * weight.reshape(-1, *trailing)
        for row, weight in zip(neighbours, weights, strict=True)
    )
    return reduce(np.add, terms)


def _resample(op: OnnxOp, x: Array, axis: _Axis) -> Array:
    mode = op.get("coordinate_transformation_mode", "asymmetric")
    if axis.new == axis.old and axis.scale == 1 and mode != "tf_crop_and_resize":
        return x
    # Which neighbour is the nearest can hang on the last bit, and runtimes work in float32.
    sources = axis.sources(mode, FLOAT32 if op["mode"] == "nearest" else FLOAT64)
    if op["mode"] == "nearest":
        rounding = _ROUNDINGS[op.get("nearest_mode", "floor" if axis.scale >= 1 else "ceil")]
        x = x.take(rounding(sources).astype(np.intp), axis.index, mode="clip")
    else:
        x = _interpolate(op, x, axis, sources)
    if mode == "tf_crop_and_resize":
        outside = (sources < 0) | (sources > axis.old - 1)
        x[(slice(None),) * axis.index + (outside,)] = op["extrapolation_value"]
    return x


def _traits(op: OnnxOp, *_: Fact | None) -> Traits:
    return moving(*counting(3).uses) if op["mode"] == "nearest" else counting(3)


def _requires(op: OnnxOp, x: Fact, *others: Fact | None) -> list[Requirement]:
    """An empty axis cannot be stretched."""
    shape = _facts(op, x, *others).shape
    if any(map(is_runtime, shape)):
        return []
    any_element = reduce(dim_min, shape, 1)
    resized = (old for old, new in zip(x.shape, shape, strict=True) if old != new)
    return [each for old in resized for each in ascending(any_element, old)]


@kernel("Resize", "Upsample", facts=_facts, axes=_mapping, traits=_traits, requires=_requires)
def resize(context: Context, op: OnnxOp, x: Array, *others: Array | None) -> Array:
    """Before opset 11 the coordinates are asymmetric, and there is no choice of rounding."""
    region, scales, sizes = _arguments(op, others)
    axes = _axes(op, x.ndim)
    before = [x.shape[axis] for axis in axes]
    lengths, factors = _lengths(op, before, scales, None if sizes is None else sizes.tolist())
    after = context.shape(lengths)
    if min(after) < 0 or min(factors or [1]) <= 0:
        raise EvaluationError("its scales and sizes must be positive")
    if x.nbytes * math.prod(after) > context.max_bytes * math.prod(before):
        raise TooLarge(f"its result would have axes of {list(after)}")
    if list(after) == before and op.get("coordinate_transformation_mode") != "tf_crop_and_resize":
        return x  # as in onnxruntime, whatever the scales
    spans = [(0, 1)] * len(axes) if region is None else region.reshape(2, -1).T.tolist()
    working = accumulator(x.dtype) if is_float(x.dtype) else FLOAT32
    result = x if op["mode"] == "nearest" else x.astype(working, copy=False)
    for k, (axis, old, new) in enumerate(zip(axes, before, after, strict=True)):
        scale = factors[k] if factors else new / old if old else 1
        result = _resample(op, result, _Axis(axis, old, new, scale, *spans[k]))
    if result.dtype == x.dtype or is_float(x.dtype):
        return result.astype(x.dtype, copy=False)
    return numpy_helper.saturate_cast(result, x.dtype)
