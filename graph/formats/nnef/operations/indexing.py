"""Operations that read or write at positions given by a tensor."""

from __future__ import annotations

from ....builder import Builder
from ....dtypes import FLOAT32, INT64
from ....facts import positive_axis
from ....lowering.spans import triangle
from ....node import Wire
from ....ops import Gather, GatherElements, GatherND, Reshape
from ..op import Datum, Operand, Wires, operation
from .wiring import onnx, onnx_node


@operation("gather", "tract_core_gather")
def gather(
    b: Builder, input: Wire, indices: Wire, axis: int = 0, datum_type: Datum | None = None
) -> Wire:
    rows = b.add(Gather(positive_axis(axis, input.fact.rank)), input, b.cast(indices, INT64))
    return rows if datum_type is None else b.cast(rows, datum_type)


@operation("tract_core_gather_elements")
def gather_elements(b: Builder, input: Wire, indices: Wire, axis: int) -> Wire:
    return b.add(
        GatherElements(positive_axis(axis, input.fact.rank)), input, b.cast(indices, INT64)
    )


@operation("tract_core_gather_nd")
def gather_nd(b: Builder, input: Wire, indices: Wire, batch_dims: int = 0) -> Wire:
    return b.add(GatherND(batch_dims), input, b.cast(indices, INT64))


@operation("tract_core_scatter_elements")
def scatter_elements(
    b: Builder, input: Operand, indices: Wire, updates: Operand, axis: int, reduction: str = "none"
) -> Wire:
    indices = b.cast(indices, INT64)
    return onnx(b, "ScatterElements", input, indices, updates, axis=axis, reduction=reduction)


@operation("tract_core_scatter_nd")
def scatter_nd(
    b: Builder, input: Operand, indices: Wire, updates: Operand, reduction: str = "none"
) -> Wire:
    return onnx(b, "ScatterND", input, b.cast(indices, INT64), updates, reduction=reduction)


@operation("tract_core_topk", results=2)
def topk(b: Builder, input: Wire, k: Wire, axis: int, largest: bool) -> Wires:
    count = b.add(Reshape((1,)), b.cast(k, INT64))
    return onnx_node(b, "TopK", input, count, outputs=2, axis=axis, largest=int(largest))


@operation("tract_core_trilu")
def trilu(b: Builder, input: Wire, k: Wire, upper: bool) -> Wire:
    return triangle(b, input, upper, b.add(Reshape(()), b.cast(k, INT64)))


@operation("tract_core_one_hot")
def one_hot(
    b: Builder, input: Wire, axis: int, dim: int, value_off: float = 0.0, value_on: float = 1.0
) -> Wire:
    values = b.const([value_off, value_on], FLOAT32)
    return onnx(b, "OneHot", b.cast(input, INT64), b.const(dim), values, axis=axis)


@operation("tract_onnx_non_zero")
def non_zero(b: Builder, input: Wire) -> Wire:
    return onnx(b, "NonZero", input)


@operation("tract_onnx_non_max_suppression")
def non_max_suppression(
    b: Builder,
    boxes: Wire,
    scores: Wire,
    max_output_boxes_per_class: Wire,
    iou_threshold: Wire,
    score_threshold: Wire | None = None,
    center_point_box: int = 0,
) -> Wire:
    limits = b.cast(max_output_boxes_per_class, INT64), iou_threshold, score_threshold
    return onnx(b, "NonMaxSuppression", boxes, scores, *limits, center_point_box=center_point_box)
