"""Where onnxruntime and ONNX's text disagree, or the text is silent.

Such a node is written back as it came, so that each runtime still computes what it did. A condition
on sizes holds if some size meets it. Most conditions on values hold only for constants: they are
there to stop a fold, and an expansion leaves those cases to the runtime anyway.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ...dtypes import FLOAT64, Array, DType, is_float, is_integer
from ...errors import Undetermined
from ...facts import Fact
from ...op import Unsettled
from ...symbolic import Dim
from .schema_op import SchemaOp
from .tensors import dtype_of

Condition = Callable[..., Unsettled | None]

CONDITIONS: dict[str, list[Condition]] = {}

OPEN_ENDS = (2**31 - 1, 2**63 - 1)
"""The ends of a Slice that onnxruntime reads as "to the edge", whichever way it steps."""

_FINEST_EXACT_SCALE = 1 / 64
"""A multiple of it, times the length of an image, has no more bits than a float32."""


def find(op: SchemaOp, inputs: Sequence[Fact]) -> Unsettled | None:
    for condition in CONDITIONS.get(op.op_type, ()) if op.domain in ("", "com.microsoft") else ():
        try:
            if found := condition(op, *op.arguments(inputs)):
                return found
        except (Undetermined, ArithmeticError, LookupError, TypeError, ValueError):
            continue  # too little is known, or the node is malformed, which inference reports
    return None


def _condition(*op_types: str) -> Callable[[Condition], Condition]:
    """Register `condition(op, *facts)`. An optional input that is left out is None."""

    def register(condition: Condition) -> Condition:
        for op_type in op_types:
            CONDITIONS.setdefault(op_type, []).append(condition)
        return condition

    return register


_POOLS = ("MaxPool", "AveragePool", "LpPool", "QLinearAveragePool")


def _windows(op: SchemaOp, inputs: Sequence[Any]) -> Iterator[tuple[int, int | None, int, int]]:
    """Each spatial axis, its length if that is fixed, and the window's extent and stride."""
    sizes = op.get("kernel_shape") or inputs[3 if op.op_type == "QLinearConv" else 1].shape[2:]
    strides, dilations = (op.get(name) or [1] * len(sizes) for name in ("strides", "dilations"))
    shape, first = inputs[0].known_shape, 1 if op.get("channels_last") else 2
    for axis, (size, stride, gap) in enumerate(zip(sizes, strides, dilations, strict=True), first):
        length = shape[axis] if shape and isinstance(shape[axis], int) else None
        if isinstance(size, int):
            yield axis, length, (size - 1) * gap + 1, stride


def _pads_same(op: SchemaOp) -> bool:
    return op.get("auto_pad", "").startswith("SAME")


@_condition(*_POOLS)
def _dilated_same(op: SchemaOp, *inputs: Fact | None) -> Unsettled | None:
    if not _pads_same(op):
        return None
    windows = zip(_windows(op, inputs), op["kernel_shape"], strict=True)
    if axes := tuple(axis for (axis, _, extent, _), size in windows if extent != size):
        return Unsettled("onnxruntime leaves the dilation out of a pool's SAME padding", axes)
    return None


@_condition(*_POOLS)
def _valid_ceil(op: SchemaOp, *inputs: Fact | None) -> Unsettled | None:
    def gains_a_window(length: int | None, extent: int, stride: int) -> bool:
        if length is None:
            return extent > 1 and stride > 1
        return (rest := (length - extent) % stride) > 0 and stride - rest < extent

    if op.get("auto_pad") != "VALID" or not op.get("ceil_mode"):
        return None
    if axes := tuple(each[0] for each in _windows(op, inputs) if gains_a_window(*each[1:])):
        return Unsettled("onnxruntime heeds ceil_mode with VALID padding, and ONNX does not", axes)
    return None


@_condition(*_POOLS, "Conv", "ConvInteger", "QLinearConv", "FusedConv")
def _negative_same(op: SchemaOp, *inputs: Fact | None) -> Unsettled | None:
    """onnxruntime halves a negative padding too, and so starts inside the input."""
    if not _pads_same(op):
        return None
    harmless = 1 if op["auto_pad"] == "SAME_UPPER" else 2  # its half rounds to 0
    for _, length, extent, stride in _windows(op, inputs):
        left = stride if length is None else (length - 1) % stride + 1  # for the last window
        if left - extent > harmless:
            return Unsettled("its SAME padding is negative, and ONNX does not say what that means")
    return None


@_condition("ConvTranspose")
def _short_same(op: SchemaOp, *inputs: Fact | None) -> Unsettled | None:
    if not _pads_same(op) or op.get("output_shape"):
        return None
    windows = list(_windows(op, inputs))
    extras = zip(windows, op.get("output_padding") or [0] * len(windows), strict=True)
    if axes := tuple(axis for (axis, _, extent, stride), more in extras if extent + more < stride):
        return Unsettled("onnxruntime does not grow its result to the length of SAME", axes)
    return None


def _resize_inputs(op: SchemaOp, others: Sequence[Fact | None]) -> Sequence[Fact | None]:
    """The region, the scales and the sizes."""
    return (*([None] if op.opset < 11 else []), *others, None, None, None)[:3]


@_condition("Resize", "Upsample")
def _interpolated_integers(op: SchemaOp, x: Fact, *others: Fact | None) -> Unsettled | None:
    if op["mode"] != "nearest" and is_integer(x.dtype):
        return Unsettled("ONNX does not say how interpolated integers are rounded")
    return None


@_condition("Resize", "Upsample")
def _same_length(op: SchemaOp, x: Fact, *others: Fact | None) -> Unsettled | None:
    def stays(length: Dim, scale: float) -> bool:
        length = length if isinstance(length, int) else 2  # the likeliest to, of those that matter
        return length > 1 and int(np.float32(length) * np.float32(scale)) == length

    region, scales, sizes = _resize_inputs(op, others)
    lengths = [x.shape[axis] for axis in op.get("axes") or range(x.rank)]
    if sizes and sizes.size != 0:
        kept = [old == new for old, new in zip(lengths, sizes.dims(), strict=True)]
        moved = [False] * len(kept)
    else:
        factors = scales.constant().tolist() if scales else op["scales"]
        kept, moved = list(map(stays, lengths, factors)), [scale != 1 for scale in factors]
    if region and op.get("coordinate_transformation_mode") == "tf_crop_and_resize":
        spans = zip(moved, *region.constant().reshape(2, -1), strict=True)
        moved = [scaled or (start, end) != (0, 1) for scaled, start, end in spans]
    if any(map(all, zip(kept, moved, strict=True))):
        return Unsettled("onnxruntime copies an axis that keeps its length, and ONNX resamples it")
    return None


@_condition("Resize", "Upsample")
def _inexact_scale(op: SchemaOp, x: Fact, *others: Fact | None) -> Unsettled | None:
    """Whether 3 / 0.6 is 5 or just below it decides a neighbour, and 10 * 0.7 a length."""
    if x.value is None:
        return None
    _, scales, sizes = _resize_inputs(op, others)
    if sizes and sizes.size != 0:
        if op["mode"] != "nearest":
            return None
        lengths = [x.value.shape[axis] for axis in op.get("axes") or range(x.rank)]
        factors = np.array(sizes.ints()) / np.maximum(lengths, 1)
    else:
        factors = scales.constant() if scales else op["scales"]
    if (np.array(factors, FLOAT64) % _FINEST_EXACT_SCALE).any():
        return Unsettled("ONNX does not say in what precision it scales positions")
    return None


@_condition("GridSample")
def _cubic_border(op: SchemaOp, *inputs: Fact) -> Unsettled | None:
    if "cubic" in op["mode"] and op["padding_mode"] == "border":
        return Unsettled("onnxruntime and ONNX's reference clamp a cubic sample differently")
    return None


@_condition("Slice")
def _backward_to_open_end(op: SchemaOp, x: Fact, *bounds: Fact | None) -> Unsettled | None:
    _, ends, axes, steps = (*bounds, None, None, None, None)[:4]
    if not (ends and steps):
        return None
    pairs = enumerate(zip(ends.dims(), steps.ints(), strict=True))
    if found := [k for k, (end, step) in pairs if step < 0 and end in OPEN_ENDS]:
        reason = "stepping back to the largest integer takes all in onnxruntime, and none in ONNX"
        return Unsettled(reason, tuple(axes.ints()[k] if axes else k for k in found))
    return None


@_condition("Squeeze")
def _empty_axes(op: SchemaOp, x: Fact, axes: Fact | None = None) -> Unsettled | None:
    if not (axes.size == 0 if axes else op.get("axes") == ()):
        return None
    if x.known_shape is not None and all(isinstance(dim, int) and dim != 1 for dim in x.shape):
        return None
    return Unsettled("empty axes are all axes in onnxruntime, and none in ONNX", rank=True)


@_condition("NonZero")
def _of_a_scalar(op: SchemaOp, x: Fact) -> Unsettled | None:
    reason = "a scalar has one coordinate in onnxruntime, and none in ONNX"
    return None if x.rank else Unsettled(reason, (0,))


@_condition("Dropout")
def _mask(op: SchemaOp, *inputs: Fact | None) -> Unsettled | None:
    if op.opset < 12 and op.outputs > 1:
        return Unsettled("before opset 12 ONNX does not say what its mask holds", first_output=1)
    return None


@_condition("RNN", "GRU", "LSTM")
def _default_alpha(op: SchemaOp, *inputs: Fact | None) -> Unsettled | None:
    names = {name.lower() for name in op.attributes.get("activations", ())}
    if names & {"affine", "scaledtanh", "thresholdedrelu"} and not op.get("activation_alpha"):
        return Unsettled("onnxruntime and ONNX give its activation different defaults")
    return None


@_condition("RNN", "GRU", "LSTM")
def _no_steps(op: SchemaOp, *inputs: Fact | None) -> Unsettled | None:
    lengths, *first = inputs[4:7]
    if lengths and any(first) and (lengths.value is None or not lengths.value.all()):
        return Unsettled(
            "ONNX does not say what state a sequence of length 0 ends in", first_output=1
        )
    return None


def _over(op: SchemaOp, x: Fact, axes: Fact | None) -> tuple[int, ...]:
    listed = tuple(axes.ints() if axes else op.get("axes", ()))
    return listed if listed or op.get("noop_with_empty_axes") else tuple(range(x.rank))


def _fits(values: Array, dtype: DType) -> bool:
    limits = np.iinfo(dtype)
    return bool(((limits.min - 1 < values) & (values < limits.max + 1)).all())


@_condition(*("ReduceSum", "ReduceMean", "ReduceProd", "ReduceL1", "ReduceL2", "ReduceSumSquare"))
def _overflow(op: SchemaOp, x: Fact, axes: Fact | None = None) -> Unsettled | None:
    if not is_integer(x.dtype):
        return None
    kind, terms = op.op_type.removeprefix("Reduce"), x.constant().astype(FLOAT64)
    terms = np.abs(terms) if kind == "L1" else terms**2 if kind in ("L2", "SumSquare") else terms
    with np.errstate(all="ignore"):
        total = (np.prod if kind == "Prod" else np.sum)(terms, _over(op, x, axes))
    if _fits(total, x.dtype):
        return None
    return Unsettled("its total overflows, which onnxruntime saturates and ONNX leaves open")


@_condition("Pow")
def _power_overflow(op: SchemaOp, x: Fact, exponent: Fact) -> Unsettled | None:
    with np.errstate(all="ignore"):
        if is_float(x.dtype) or _fits(x.constant().astype(FLOAT64) ** exponent.constant(), x.dtype):
            return None
    return Unsettled("its result is outside the range of its integers, and ONNX leaves that open")


@_condition("ReduceMean")
def _mean(op: SchemaOp, x: Fact, axes: Fact | None = None) -> Unsettled | None:
    if is_integer(x.dtype):
        if (
            x.value is not None
            and x.value.size
            and not (x.value.mean(_over(op, x, axes)) % 1).any()
        ):
            return None
        return Unsettled("ONNX does not say how a mean of integers is summed and rounded")
    if any(x.shape[axis] == 0 for axis in _over(op, x, axes)):
        return Unsettled("ONNX does not say what the mean of nothing is")
    return None


@_condition("ReduceLogSumExp", "Shrink")
def _real_function(op: SchemaOp, x: Fact, *others: Fact | None) -> Unsettled | None:
    if is_integer(x.dtype):
        return Unsettled("ONNX does not say where it rounds to integers")
    return None


@_condition(
    *("ArgMax", "ArgMin", "Hardmax", "TopK", "Unique"),
    *("GlobalMaxPool", "MaxPool", "ReduceMax", "ReduceMin", "Sign"),
)
def _ordered_nan(op: SchemaOp, x: Fact, *others: Fact | None) -> Unsettled | None:
    if is_float(x.dtype) and np.isnan(x.constant()).any():
        return Unsettled("ONNX does not say where NaN comes in the order")
    return None


@_condition("ScatterElements", "ScatterND")
def _scattered_nan(op: SchemaOp, x: Fact, indices: Fact, updates: Fact) -> Unsettled | None:
    picks = op.get("reduction") in ("max", "min")
    return (_ordered_nan(op, x) or _ordered_nan(op, updates)) if picks else None


@_condition("TopK")
def _unsorted(op: SchemaOp, x: Fact, k: Fact | None = None) -> Unsettled | None:
    if x.value is not None and k and not op.get("sorted", 1) and k.ints()[0] > 1:
        return Unsettled("ONNX does not say in what order it gives unsorted results")
    return None


@_condition("QuantizeLinear", "DynamicQuantizeLinear")
def _no_level(op: SchemaOp, x: Fact, *parameters: Fact | None) -> Unsettled | None:
    """An infinity saturates, unless the scale is made from it."""
    values = x.constant()
    if (np.isnan(values) if parameters else ~np.isfinite(values)).any():
        return Unsettled("ONNX does not say what level NaN is quantized to")
    return None


@_condition("Pow")
def _root_of_negative_infinity(op: SchemaOp, x: Fact, exponent: Fact) -> Unsettled | None:
    if (exponent.constant() == 0.5).any() and (x.constant() == -np.inf).any():
        return Unsettled("the root of -inf is inf as a power and NaN as a square root")
    return None


@_condition("Clip")
def _unbounded(op: SchemaOp, x: Fact, *bounds: Fact | None) -> Unsettled | None:
    if op.opset < 11 or not is_float(x.dtype):
        return None
    sides = zip((-np.inf, np.inf), (*bounds, None, None), strict=False)
    if any(not bound and (x.constant() == infinity).any() for infinity, bound in sides):
        return Unsettled(
            "with no bound, onnxruntime clips an infinity and ONNX's reference does not"
        )
    return None


@_condition("Cast", "CastLike")
def _cast(op: SchemaOp, x: Fact, like: Fact | None = None) -> Unsettled | None:
    to = like.dtype if like else dtype_of(op["to"])
    if is_float(x.dtype) and to.kind == "O":
        return Unsettled("ONNX does not say how many digits of a float it writes")
    if x.value is None or to.kind not in "biu":
        return None
    if x.dtype.kind == "O":
        if not all(text.strip().lstrip("+-").isdecimal() for text in x.value.flat):
            return Unsettled("ONNX does not say how text that is no whole number becomes one")
    elif to.kind == "b" or not is_float(x.dtype):
        return None
    if to.kind == "b" or _fits(x.value.astype(FLOAT64), to):
        return None
    return Unsettled("ONNX does not say what a number outside the range of an integer becomes")
