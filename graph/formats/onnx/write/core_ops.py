"""Each core op in ONNX's terms."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .... import ops
from ....dtypes import BOOL, INT64, is_float
from ....node import Wire
from ....op import Op
from ....ops.reduce import extremes
from ....ops.scalars import COMPARISONS
from ....ops.spans import with_dim
from ....symbolic import Dim, Expr, clamp, if_equal, integers_in, parts_of, provably_le
from ...registering import F, registers
from ..tensors import code_of
from .einsum import write_einsum
from .sizes import SizeEmitter

_FAR = np.iinfo(np.int64).max
_UNPADDED = np.dtype(np.int16), np.dtype(np.uint16)  # onnxruntime has no Pad for these

WRITERS: dict[type[Op], Callable[..., Wire]] = {}
"""`writer(emitter, op, *inputs)` gives the op's output."""


def _writes(kind: type[Op]) -> Callable[[F], F]:
    return registers(WRITERS, [kind])


@_writes(ops.Identity)
def identity(out: SizeEmitter, op: ops.Identity, x: Wire) -> Wire:
    return x


@_writes(ops.Cast)
def cast(out: SizeEmitter, op: ops.Cast, x: Wire) -> Wire:
    saturate = 0 if op.to.name.startswith("float8") else None
    return out.emit("Cast", x, dtype=op.to, to=code_of(op.to), saturate=saturate)


@_writes(ops.Unary)
def unary(out: SizeEmitter, op: ops.Unary, x: Wire) -> Wire:
    if op.kind in ("is_nan", "is_inf"):
        return out.compute("IsNaN" if op.kind == "is_nan" else "IsInf", x, dtype=BOOL)
    return out.compute(op.label, x)


@_writes(ops.Binary)
def binary(out: SizeEmitter, op: ops.Binary, a: Wire, b: Wire) -> Wire:
    match op.kind:
        case "shift_left" | "shift_right":
            return out.emit("BitShift", a, b, direction=op.kind.removeprefix("shift_").upper())
        case "fmod":
            return out.compute("Mod", a, b, fmod=1)
        case "mod" if is_float(a.fact.dtype):
            rest, zero = out.compute("Mod", a, b, fmod=1), out.constant(0, a.fact.dtype)
            opposed = out.emit("Mul", out.emit("Sign", rest), out.emit("Sign", b))
            wraps = out.compute("Less", opposed, zero, dtype=BOOL)
            return out.compute("Where", wraps, out.emit("Add", rest, b), rest)
        case "pow" if a.fact.dtype != b.fact.dtype:
            return out.emit("Pow", a, b)
        case "min" | "max":
            out.require(8)  # for broadcasting
            return out.extreme(op.label, a, b)
        case _:
            pass
    return out.compute(op.label, a, b, dtype=BOOL if op.kind in COMPARISONS else None)


@_writes(ops.Iff)
def iff(out: SizeEmitter, op: ops.Iff, mask: Wire, then: Wire, otherwise: Wire) -> Wire:
    if then.fact.dtype == BOOL:  # onnxruntime has no Where for booleans
        rest = out.emit("And", out.emit("Not", mask), otherwise)
        return out.emit("Or", out.emit("And", mask, then), rest)
    return out.compute("Where", mask, then, otherwise)


@_writes(ops.AddAxes)
def add_axes(out: SizeEmitter, op: ops.AddAxes, x: Wire) -> Wire:
    return out.emit("Unsqueeze", x, axes=op.at) if op.at else x


@_writes(ops.RemoveAxes)
def remove_axes(out: SizeEmitter, op: ops.RemoveAxes, x: Wire) -> Wire:
    return out.emit("Squeeze", x, axes=op.at) if op.at else x


@_writes(ops.Transpose)
def transpose(out: SizeEmitter, op: ops.Transpose, x: Wire) -> Wire:
    return out.emit("Transpose", x, perm=op.perm) if op.perm else x


@_writes(ops.Reshape)
def reshape(out: SizeEmitter, op: ops.Reshape, x: Wire) -> Wire:
    """A constant shape with 0 and -1 where that is exact for every size, zero included."""
    before = x.fact.known_shape or ()
    copied = {k for k, dim in enumerate(op.shape[: len(before)]) if dim == before[k]}
    dims = [0 if k in copied and not provably_le(1, d) else d for k, d in enumerate(op.shape)]
    open_axes = [k for k, dim in enumerate(op.shape) if isinstance(dim, Expr)]
    if len(open_axes) == 1 and open_axes[0] not in copied and 0 not in op.shape:
        dims[open_axes[0]] = -1
        return out.emit("Reshape", x, out.vector(dims))
    for k, dim in enumerate(op.shape):
        if k in copied:
            dims[k] = 0 if isinstance(dim, Expr) else dim
        elif k < len(before) and (plain := _without_copying(dim, before[k])) is not None:
            dims[k] = plain
        elif not provably_le(1, dim):
            return out.emit("Reshape", x, out.vector(op.shape), allowzero=1)
    return out.emit("Reshape", x, out.vector(dims))


def _without_copying(dim: Dim, copied: Dim) -> Dim | None:
    """A length that means `dim` in a Reshape where 0 stands for `copied`, if there is one."""
    candidates = [dim]
    if isinstance(dim, Expr) and (parts := parts_of(dim))[0] == "IfEqual":
        candidates.insert(0, parts[1][0])
    return next((each for each in candidates if if_equal(each, 0, copied, each) == dim), None)


@_writes(ops.Broadcast)
def broadcast(out: SizeEmitter, op: ops.Broadcast, x: Wire) -> Wire:
    before = x.fact.shape
    aligned = (None,) * (len(op.shape) - len(before)) + before
    dims = [1 if dim == old else dim for dim, old in zip(op.shape, aligned, strict=True)]
    return out.emit("Expand", x, out.vector(dims))


def _avoid_slice_10(out: SizeEmitter, x: Wire, axis: int) -> None:
    """ONNX infers that it keeps a symbolic length, so onnxruntime reuses a buffer of that size."""
    if out.opset == 10 and isinstance(x.fact.shape[axis], Expr):
        out.require(11)


@_writes(ops.Slice)
def slice_(out: SizeEmitter, op: ops.Slice, x: Wire) -> Wire:
    """ONNX clamps the bounds, so most that depend on the length can be written as numbers."""
    length = x.fact.shape[op.axis]
    _avoid_slice_10(out, x, op.axis)

    def bound(dim: Dim, least: Dim) -> Dim:
        from_end = dim - length
        if isinstance(dim, int) or isinstance(from_end, int):
            return dim if isinstance(dim, int) else from_end or _FAR
        for number in (sign * each for each in integers_in(dim) for sign in (1, -1)):
            if dim == clamp(number if number >= 0 else length + number, least, length):
                return number
        return dim

    start, end = bound(op.start, 0), bound(op.end, op.start)
    if isinstance(start, Expr) or isinstance(end, Expr):
        return out.emit("Slice", x, *(out.vector([dim]) for dim in (start, end, op.axis)))
    return out.emit("Slice", x, starts=[start], ends=[end], axes=[op.axis])


@_writes(ops.Stride)
def stride(out: SizeEmitter, op: ops.Stride, x: Wire) -> Wire:
    _avoid_slice_10(out, x, op.axis)
    start, end = (0, _FAR) if op.step > 0 else (-1, -_FAR)
    return out.emit("Slice", x, starts=[start], ends=[end], axes=[op.axis], steps=[op.step])


@_writes(ops.Concat)
def concat(out: SizeEmitter, op: ops.Concat, *inputs: Wire) -> Wire:
    return out.emit("Concat", *inputs, axis=op.axis)


@_writes(ops.Tile)
def tile(out: SizeEmitter, op: ops.Tile, x: Wire) -> Wire:
    return out.emit("Tile", x, out.vector(op.repeats)) if op.repeats else x


@_writes(ops.Pad)
def pad(out: SizeEmitter, op: ops.Pad, x: Wire, fill: Wire) -> Wire:
    data, filler = x.fact, fill.fact
    if op.mode == "symmetric" or (op.mode == "wrap" and out.opset < 19):
        return _pad_by_gathering(out, op, x)
    pads = [width for side in zip(*op.widths, strict=True) for width in side]
    if not pads:
        return x
    fixed = filler.value is not None and not any(isinstance(width, Expr) for width in pads)
    if out.opset < 11 and fixed and data.dtype.name in ("float16", "float32"):
        return out.emit("Pad", x, pads=pads, mode=op.mode, value=filler.constant().item())
    if op.mode != "constant":
        return out.emit("Pad", x, out.vector(pads), mode=op.mode)
    if not out.takes("Pad", data.dtype, INT64) or data.dtype in _UNPADDED:
        return _pad_by_joining(out, op, x, fill)
    scalar = out.emit("Squeeze", fill) if filler.rank else fill
    return out.emit("Pad", x, out.vector(pads), scalar)


def _pad_by_joining(out: SizeEmitter, op: ops.Pad, x: Wire, fill: Wire) -> Wire:
    shape = list(x.fact.shape)
    for axis, widths in enumerate(op.widths):
        if widths != (0, 0):
            before, after = (
                [out.emit("Expand", fill, out.vector(with_dim(tuple(shape), axis, n)))]
                if n != 0
                else []
                for n in widths
            )
            x = out.emit("Concat", *before, x, *after, axis=axis)
            shape[axis] += sum(widths)
    return x


def _pad_by_gathering(out: SizeEmitter, op: ops.Pad, x: Wire) -> Wire:
    for axis, (before, after) in enumerate(op.widths):
        if (before, after) == (0, 0):
            continue
        length = out.emit("Gather", out.emit("Shape", x, dtype=INT64), out.constant(axis))
        end = out.emit("Add", length, out.scalar(after))
        positions = out.emit("Range", out.scalar(-before), end, out.constant(1))
        period = length if op.mode == "wrap" else out.emit("Add", length, length)
        positions = out.emit("Mod", positions, period)
        if op.mode == "symmetric":
            mirrored = out.emit("Sub", out.emit("Sub", period, out.constant(1)), positions)
            positions = out.emit("Min", positions, mirrored)
        x = out.emit("Gather", x, positions, axis=axis)
    return x


@_writes(ops.Gather)
def gather(out: SizeEmitter, op: ops.Gather, table: Wire, indices: Wire) -> Wire:
    if indices.fact.dtype != np.int32:
        indices = out.cast(indices, INT64)
    return out.emit("Gather", table, indices, axis=op.axis)


@_writes(ops.GatherElements)
def gather_elements(out: SizeEmitter, op: ops.GatherElements, *inputs: Wire) -> Wire:
    return out.emit("GatherElements", *inputs, axis=op.axis)


@_writes(ops.GatherND)
def gather_nd(out: SizeEmitter, op: ops.GatherND, table: Wire, indices: Wire) -> Wire:
    return out.emit("GatherND", table, out.cast(indices, INT64), batch_dims=op.batch or None)


@_writes(ops.ArgExtreme)
def arg_extreme(out: SizeEmitter, op: ops.ArgExtreme, x: Wire) -> Wire:
    last = 1 if op.last else None
    return out.emit(op.label, x, dtype=INT64, axis=op.axis, select_last_index=last)


@_writes(ops.Reduce)
def reduce(out: SizeEmitter, op: ops.Reduce, x: Wire) -> Wire:
    return out.compute(f"Reduce{op.kind.title()}", x, axes=op.over) if op.over else x


@_writes(ops.Cumulative)
def cumulative(out: SizeEmitter, op: ops.Cumulative, x: Wire) -> Wire:
    flags: dict[str, Any] = {"exclusive": int(op.exclusive), "reverse": int(op.reverse)}
    return out.emit(op.label, x, out.constant(op.axis), **flags)


@_writes(ops.Softmax)
def softmax(out: SizeEmitter, op: ops.Softmax, x: Wire) -> Wire:
    """ONNX's works across one axis or, before opset 13, across all from one axis on."""
    if op.over:
        first = op.over[0]
        if op.over == tuple(range(first, first + 1 if out.opset >= 13 else x.fact.rank)):
            return out.compute(op.label, x, axis=first)
    shifted = out.emit("Sub", x, reduce(out, ops.Reduce("max", op.over), x))
    powers = out.emit("Exp", shifted)
    total = reduce(out, ops.Reduce("sum", op.over), powers)
    if op.log:
        return out.emit("Sub", shifted, out.emit("Log", total))
    return out.emit("Div", powers, total)


@_writes(ops.EinSum)
def einsum(out: SizeEmitter, op: ops.EinSum, *inputs: Wire) -> Wire:
    return write_einsum(out, op, inputs)


@_writes(ops.Sizes)
def sizes(out: SizeEmitter, op: ops.Sizes) -> Wire:
    value = out.vector(op.elements)
    if len(op.shape) != 1:
        value = out.emit("Reshape", value, out.vector(op.shape))
    return out.cast(value, op.dtype)


@_writes(ops.Range)
def range_(out: SizeEmitter, op: ops.Range) -> Wire:
    scalar = out.scalar
    if isinstance(op.step, int) and op.step:
        bounds = op.start, op.start + op.count * op.step, op.step
        return out.cast(out.emit("Range", *map(scalar, bounds)), op.dtype)
    steps = out.emit("Mul", out.emit("Range", *map(scalar, (0, op.count, 1))), scalar(op.step))
    return out.cast(out.emit("Add", steps, scalar(op.start)), op.dtype)


def _geometry(windows: Sequence[ops.Window]) -> dict[str, Any]:
    size, strides, dilations, before, after = zip(*windows, strict=True)
    return {
        "kernel_shape": size,
        "strides": strides,
        "dilations": dilations if max(dilations) > 1 else None,
        "pads": before + after,
    }


@_writes(ops.Conv)
def conv(out: SizeEmitter, op: ops.Conv, *inputs: Wire) -> Wire:
    return out.compute("Conv", *inputs, group=op.groups, **_geometry(op.windows))


@_writes(ops.ConvTranspose)
def conv_transpose(out: SizeEmitter, op: ops.ConvTranspose, *inputs: Wire) -> Wire:
    geometry = _geometry(op.windows)
    geometry["output_padding"] = op.output_padding or None
    return out.compute("ConvTranspose", *inputs, group=op.groups, **geometry)


@_writes(ops.Pool)
def pool(out: SizeEmitter, op: ops.Pool, x: Wire) -> Wire:
    windows, data = op.windows, x.fact
    wide_pads = any(max(window.before, window.after) >= window.size for window in windows)
    if wide_pads and (op.kind == "max" or op.count_pads):  # onnxruntime refuses such pads
        fill = np.array(extremes(data.dtype)[0] if op.kind == "max" else 0, data.dtype)
        widths = ((0, 0), (0, 0), *((window.before, window.after) for window in windows))
        x = pad(out, ops.Pad(widths), x, out.constant(fill, data.dtype))
        windows = [window._replace(before=0, after=0) for window in windows]
    if op.kind == "max":
        return out.compute("MaxPool", x, **_geometry(windows))
    counted = int(op.count_pads)
    return out.compute("AveragePool", x, count_include_pad=counted, **_geometry(windows))


@_writes(ops.Pack)
def pack(out: SizeEmitter, op: ops.Pack, *inputs: Wire) -> Wire:
    return out.emit_many("SequenceConstruct", inputs, [None], {})[0]


@_writes(ops.Item)
def item(out: SizeEmitter, op: ops.Item, sequence: Wire) -> Wire:
    return out.emit("SequenceAt", sequence, out.constant(op.index))
