"""Each core op in ONNX's terms."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .... import ops
from ....dtypes import BOOL, INT64, is_float
from ....facts import Fact
from ....op import Op
from ....ops.elementwise import COMPARISONS
from ....ops.reduce import extremes
from ....symbolic import Dim, Expr, if_equal, parts_of, provably_le
from ..tensors import code_of
from .einsum import write_einsum
from .emitter import Emitter, Value
from .sizes import SizeWriter

_FAR = np.iinfo(np.int64).max


class Site(NamedTuple):
    """Where an op is written, and the facts of its inputs."""

    out: Emitter
    sizes: SizeWriter
    facts: Sequence[Fact]


F = TypeVar("F", bound=Callable[..., Value])

WRITERS: dict[type[Op], Callable[..., Value]] = {}
"""`writer(site, op, *inputs)` gives the op's output."""


def _writes(kind: type[Op]) -> Callable[[F], F]:
    def register(writer: F) -> F:
        WRITERS[kind] = writer
        return writer

    return register


@_writes(ops.Identity)
def identity(at: Site, op: ops.Identity, x: Value) -> Value:
    return x


@_writes(ops.Cast)
def cast(at: Site, op: ops.Cast, x: Value) -> Value:
    saturate = 0 if op.to.name.startswith("float8") else None
    return at.out.emit("Cast", x, dtype=op.to, to=code_of(op.to), saturate=saturate)


@_writes(ops.Unary)
def unary(at: Site, op: ops.Unary, x: Value) -> Value:
    if op.kind == "is_nan":
        return at.out.compute("IsNaN", x, dtype=BOOL)
    return at.out.compute(op.label, x)


@_writes(ops.Binary)
def binary(at: Site, op: ops.Binary, a: Value, b: Value) -> Value:
    out = at.out
    match op.kind:
        case "shift_left" | "shift_right":
            return out.emit("BitShift", a, b, direction=op.kind.removeprefix("shift_").upper())
        case "fmod":
            return out.compute("Mod", a, b, fmod=1)
        case "mod" if is_float(at.facts[0].dtype):
            rest, zero = out.compute("Mod", a, b, fmod=1), out.constant(0, a.dtype)
            opposed = out.emit("Mul", out.emit("Sign", rest), out.emit("Sign", b))
            wraps = out.compute("Less", opposed, zero, dtype=BOOL)
            return out.compute("Where", wraps, out.emit("Add", rest, b), rest)
        case "pow" if a.dtype != b.dtype:
            return out.emit("Pow", a, b)
        case "min" | "max":
            out.require(8)  # for broadcasting
        case _:
            pass
    return out.compute(op.label, a, b, dtype=BOOL if op.kind in COMPARISONS else None)


@_writes(ops.Iff)
def iff(at: Site, op: ops.Iff, mask: Value, then: Value, otherwise: Value) -> Value:
    out = at.out
    if then.dtype == BOOL:  # onnxruntime has no Where for booleans
        rest = out.emit("And", out.emit("Not", mask), otherwise)
        return out.emit("Or", out.emit("And", mask, then), rest)
    return out.compute("Where", mask, then, otherwise)


@_writes(ops.AddAxes)
def add_axes(at: Site, op: ops.AddAxes, x: Value) -> Value:
    return at.out.emit("Unsqueeze", x, axes=op.at) if op.at else x


@_writes(ops.RemoveAxes)
def remove_axes(at: Site, op: ops.RemoveAxes, x: Value) -> Value:
    return at.out.emit("Squeeze", x, axes=op.at) if op.at else x


@_writes(ops.Transpose)
def transpose(at: Site, op: ops.Transpose, x: Value) -> Value:
    return at.out.emit("Transpose", x, perm=op.perm) if op.perm else x


@_writes(ops.Reshape)
def reshape(at: Site, op: ops.Reshape, x: Value) -> Value:
    """A constant shape with 0 and -1 where that is exact for every size, zero included."""
    before = at.facts[0].known_shape or ()
    copied = {k for k, dim in enumerate(op.shape[: len(before)]) if dim == before[k]}
    dims = [0 if k in copied and not provably_le(1, d) else d for k, d in enumerate(op.shape)]
    open_axes = [k for k, dim in enumerate(op.shape) if isinstance(dim, Expr)]
    if len(open_axes) == 1 and open_axes[0] not in copied and 0 not in op.shape:
        dims[open_axes[0]] = -1
        return at.out.emit("Reshape", x, at.sizes.vector(dims))
    for k, dim in enumerate(op.shape):
        if k in copied:
            dims[k] = 0 if isinstance(dim, Expr) else dim
        elif k < len(before) and (plain := _without_copying(dim, before[k])) is not None:
            dims[k] = plain
        elif not provably_le(1, dim):
            return at.out.emit("Reshape", x, at.sizes.vector(op.shape), allowzero=1)
    return at.out.emit("Reshape", x, at.sizes.vector(dims))


def _without_copying(dim: Dim, copied: Dim) -> Dim | None:
    """A length that means `dim` in a Reshape where 0 stands for `copied`, if there is one."""
    candidates = [dim]
    if isinstance(dim, Expr) and (parts := parts_of(dim))[0] == "IfEqual":
        candidates.insert(0, parts[1][0])
    return next((each for each in candidates if if_equal(each, 0, copied, each) == dim), None)


@_writes(ops.Broadcast)
def broadcast(at: Site, op: ops.Broadcast, x: Value) -> Value:
    before = at.facts[0].shape
    aligned = (None,) * (len(op.shape) - len(before)) + before
    dims = [1 if dim == old else dim for dim, old in zip(op.shape, aligned, strict=True)]
    return at.out.emit("Expand", x, at.sizes.vector(dims))


def _avoid_slice_10(at: Site, axis: int) -> None:
    """ONNX infers that it keeps a symbolic length, so onnxruntime reuses a buffer of that size."""
    if at.out.opset == 10 and isinstance(at.facts[0].shape[axis], Expr):
        at.out.require(11)


@_writes(ops.Slice)
def slice_(at: Site, op: ops.Slice, x: Value) -> Value:
    length = at.facts[0].shape[op.axis]
    _avoid_slice_10(at, op.axis)

    def bound(dim: Dim) -> Dim:
        from_end = dim - length
        return (from_end or _FAR) if isinstance(dim, Expr) and isinstance(from_end, int) else dim

    start, end = bound(op.start), bound(op.end)
    if isinstance(start, Expr) or isinstance(end, Expr):
        return at.out.emit("Slice", x, *(at.sizes.vector([dim]) for dim in (start, end, op.axis)))
    return at.out.emit("Slice", x, starts=[start], ends=[end], axes=[op.axis])


@_writes(ops.Stride)
def stride(at: Site, op: ops.Stride, x: Value) -> Value:
    _avoid_slice_10(at, op.axis)
    start, end = (0, _FAR) if op.step > 0 else (-1, -_FAR)
    return at.out.emit("Slice", x, starts=[start], ends=[end], axes=[op.axis], steps=[op.step])


@_writes(ops.Concat)
def concat(at: Site, op: ops.Concat, *inputs: Value) -> Value:
    return at.out.emit("Concat", *inputs, axis=op.axis)


@_writes(ops.Pad)
def pad(at: Site, op: ops.Pad, x: Value, fill: Value) -> Value:
    out, (data, filler) = at.out, at.facts
    if op.mode == "symmetric" or (op.mode == "wrap" and out.opset < 19):
        return _pad_by_gathering(at, op, x)
    pads = [width for side in zip(*op.widths, strict=True) for width in side]
    if not pads:
        return x
    fixed = filler.value is not None and not any(isinstance(width, Expr) for width in pads)
    if out.opset < 11 and fixed and data.dtype.name in ("float16", "float32"):
        return out.emit("Pad", x, pads=pads, mode=op.mode, value=filler.constant().item())
    if op.mode != "constant":
        return out.emit("Pad", x, at.sizes.vector(pads), mode=op.mode)
    scalar = out.emit("Squeeze", fill) if filler.rank else fill
    return out.emit("Pad", x, at.sizes.vector(pads), scalar)


def _pad_by_gathering(at: Site, op: ops.Pad, x: Value) -> Value:
    out = at.out
    for axis, (before, after) in enumerate(op.widths):
        if (before, after) == (0, 0):
            continue
        length = out.emit("Gather", out.emit("Shape", x, dtype=INT64), out.constant(axis))
        end = out.emit("Add", length, at.sizes.scalar(after))
        positions = out.emit("Range", at.sizes.scalar(-before), end, out.constant(1))
        period = length if op.mode == "wrap" else out.emit("Add", length, length)
        positions = out.emit("Mod", positions, period)
        if op.mode == "symmetric":
            mirrored = out.emit("Sub", out.emit("Sub", period, out.constant(1)), positions)
            positions = out.emit("Min", positions, mirrored)
        x = out.emit("Gather", x, positions, axis=axis)
    return x


@_writes(ops.Gather)
def gather(at: Site, op: ops.Gather, table: Value, indices: Value) -> Value:
    if indices.dtype != np.int32:
        indices = at.out.cast(indices, INT64)
    return at.out.emit("Gather", table, indices, axis=op.axis)


@_writes(ops.Reduce)
def reduce(at: Site, op: ops.Reduce, x: Value) -> Value:
    return at.out.compute(f"Reduce{op.kind.title()}", x, axes=op.over) if op.over else x


@_writes(ops.Softmax)
def softmax(at: Site, op: ops.Softmax, x: Value) -> Value:
    """ONNX's works across one axis or, before opset 13, across all from one axis on."""
    out = at.out
    if op.over:
        first = op.over[0]
        if op.over == tuple(range(first, first + 1 if out.opset >= 13 else at.facts[0].rank)):
            return out.compute(op.label, x, axis=first)
    shifted = out.emit("Sub", x, reduce(at, ops.Reduce("max", op.over), x))
    powers = out.emit("Exp", shifted)
    total = reduce(at, ops.Reduce("sum", op.over), powers)
    if op.log:
        return out.emit("Sub", shifted, out.emit("Log", total))
    return out.emit("Div", powers, total)


@_writes(ops.EinSum)
def einsum(at: Site, op: ops.EinSum, *inputs: Value) -> Value:
    return write_einsum(at.out, op, inputs, at.facts)


@_writes(ops.Sizes)
def sizes(at: Site, op: ops.Sizes) -> Value:
    value = at.sizes.vector(op.elements)
    if len(op.shape) != 1:
        value = at.out.emit("Reshape", value, at.sizes.vector(op.shape))
    return at.out.cast(value, op.dtype)


@_writes(ops.Range)
def range_(at: Site, op: ops.Range) -> Value:
    out, scalar = at.out, at.sizes.scalar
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
def conv(at: Site, op: ops.Conv, *inputs: Value) -> Value:
    return at.out.compute("Conv", *inputs, group=op.groups, **_geometry(op.windows))


@_writes(ops.ConvTranspose)
def conv_transpose(at: Site, op: ops.ConvTranspose, *inputs: Value) -> Value:
    geometry = _geometry(op.windows)
    geometry["output_padding"] = op.output_padding or None
    return at.out.compute("ConvTranspose", *inputs, group=op.groups, **geometry)


@_writes(ops.Pool)
def pool(at: Site, op: ops.Pool, x: Value) -> Value:
    windows, (data,) = op.windows, at.facts
    wide_pads = any(max(window.before, window.after) >= window.size for window in windows)
    if wide_pads and (op.kind == "max" or op.count_pads):  # onnxruntime refuses such pads
        fill = np.array(extremes(data.dtype)[0] if op.kind == "max" else 0, data.dtype)
        widths = ((0, 0), (0, 0), *((window.before, window.after) for window in windows))
        site = at._replace(facts=[data, Fact.of(fill)])
        x = pad(site, ops.Pad(widths), x, at.out.constant(fill, data.dtype))
        windows = [window._replace(before=0, after=0) for window in windows]
    if op.kind == "max":
        return at.out.compute("MaxPool", x, **_geometry(windows))
    counted = int(op.count_pads)
    return at.out.compute("AveragePool", x, count_include_pad=counted, **_geometry(windows))


@_writes(ops.Pack)
def pack(at: Site, op: ops.Pack, *inputs: Value) -> Value:
    return at.out.emit_many("SequenceConstruct", inputs, [None], {})[0]


@_writes(ops.Item)
def item(at: Site, op: ops.Item, sequence: Value) -> Value:
    return at.out.emit("SequenceAt", sequence, at.out.constant(op.index))
