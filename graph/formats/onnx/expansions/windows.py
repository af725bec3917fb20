"""Convolutions and pools."""

from collections.abc import Sequence
from typing import Any

from ....builder import Builder
from ....dtypes import INT64, Array
from ....errors import FactError, Undetermined
from ....facts import Fact
from ....lowering.reductions import per_channel
from ....lowering.spans import Pads
from ....lowering.windows import (
    convolve,
    halves,
    pad_space,
    pool,
    pool_windows,
    same_pads,
    with_pads,
)
from ....node import Wire
from ....op import Context
from ....ops import ConvTranspose, Window
from ....solver import Solver
from ....symbolic import Dim, ceil_div, dim_max, dim_min
from ..op import OnnxOp, expansion, kernel
from .linear import CONTRACTING
from .rule_sets import Tensors, one_dtype, same_rank

_LONGEST_OVERHANG = 32
_WIDEST_PADS = 1024
"""A Pad node makes all its pads, where a window makes only those that it reads."""


def _listed(op: OnnxOp, name: str, count: int, default: int, least: int) -> Sequence[int]:
    values: Sequence[int] = op.get(name) or (default,) * count
    if len(values) != count or min(values, default=least) < least:
        raise FactError(f"{name} must be {count} numbers of at least {least}")
    return values


def _windows(op: OnnxOp, x: Wire, weights: Wire | None = None) -> list[Window]:
    """The windows, as yet without their pads."""
    sizes: Any = op.get("kernel_shape") or (weights.fact.shape[2:] if weights else ())
    if not all(isinstance(size, int) for size in sizes):
        raise Undetermined("the size of its window is not known before the run")
    if not sizes or len(sizes) != x.fact.rank - 2 or min(sizes) < 1:
        raise FactError(f"a window of {list(sizes)} does not fit {x.fact}")
    strides, dilations = (_listed(op, name, len(sizes), 1, 1) for name in ("strides", "dilations"))
    return list(map(Window, sizes, strides, dilations))


def _explicit_pads(op: OnnxOp, rank: int) -> Pads:
    pads = [0] * 2 * rank if op["auto_pad"] == "VALID" else _listed(op, "pads", 2 * rank, 0, 0)
    return list(zip(pads[:rank], pads[rank:], strict=True))


def _pads(op: OnnxOp, x: Wire, windows: Sequence[Window]) -> Pads:
    if op["auto_pad"].startswith("SAME"):
        return same_pads(x, windows, op["auto_pad"] != "SAME_UPPER")
    return _explicit_pads(op, len(windows))


def _check_pads_are_narrow(windows: Sequence[Window], pads: Pads) -> None:
    """Pads that depend on the sizes are narrower than their window."""
    for window, pair in zip(windows, pads, strict=True):
        if max(n if isinstance(n, int) else window.extent for n in pair) > _WIDEST_PADS:
            raise Undetermined("its pads are too wide to be made")


def _conv_rules(s: Solver, op: OnnxOp, inputs: Tensors, outputs: Tensors) -> None:
    x, weights, y = inputs[0], inputs[1], outputs[0]
    one_dtype(s, op, inputs, outputs)
    s.equals(x.rank, weights.rank)
    s.equals(y.rank, weights.rank)
    s.equals(y.dim(0), x.dim(0))
    wide, narrow = (y, x) if op.op_type == "Conv" else (x, y)

    def channels(per_group: Dim) -> None:
        s.equals(narrow.dim(1), per_group * op["group"])

    s.equals(wide.dim(1), weights.dim(0))
    s.given(weights.dim(1), then=channels)


@expansion("Conv", rules=_conv_rules, traits=CONTRACTING)
def conv(b: Builder, op: OnnxOp, x: Wire, weights: Wire, bias: Wire | None = None) -> Wire:
    windows = _windows(op, x, weights)
    pads = _pads(op, x, windows)
    if not with_pads(windows, pads):
        _check_pads_are_narrow(windows, pads)
    return convolve(b, x, windows, pads, op["group"], weights, *filter(None, [bias]))


@expansion("ConvTranspose", rules=_conv_rules, traits=CONTRACTING)
def conv_transpose(
    b: Builder, op: OnnxOp, x: Wire, weights: Wire, bias: Wire | None = None
) -> Wire:
    windows, lengths = _windows(op, x, weights), x.fact.shape[2:]
    extra = _listed(op, "output_padding", len(windows), 0, 0)
    pads = _explicit_pads(op, len(windows))
    wanted: Sequence[Dim] = op.get("output_shape", ())[-len(windows) :]
    if not wanted and op["auto_pad"].startswith("SAME"):
        wanted = [
            (n - 1) * w.stride + min(w.stride, w.extent + more)
            for w, n, more in zip(windows, lengths, extra, strict=True)
        ]
    beyond: Pads = []
    if wanted:
        totals = [
            (n - 1) * w.stride + w.extent + more - length
            for w, n, more, length in zip(windows, lengths, extra, wanted, strict=True)
        ]
        pads = [halves(dim_max(total, 0), op["auto_pad"] != "SAME_UPPER") for total in totals]
        beyond = [(0, dim_max(-total, 0)) for total in totals]
    if not (full := with_pads(windows, pads)):
        raise Undetermined("its pads depend on the sizes")
    core = ConvTranspose(full, op["group"], tuple(extra) if any(extra) else ())
    if all(pair == (0, 0) for pair in beyond):
        return b.add(core, x, weights, *filter(None, [bias]))
    result = pad_space(b, b.add(core, x, weights), beyond)
    return b.binary("add", result, per_channel(b, bias, x.fact.rank)) if bias else result


def _pool_rules(s: Solver, op: OnnxOp, inputs: Tensors, outputs: Tensors) -> None:
    same_rank(s, op, inputs, outputs)
    s.equals(inputs[0].rank, len(op["kernel_shape"]) + 2)
    for axis in (0, 1):
        s.equals(outputs[0].dim(axis), inputs[0].dim(axis))


def _overhang(op: OnnxOp, window: Window, length: Dim, pads: tuple[Dim, Dim]) -> Dim:
    """How far `ceil_mode` reaches past the pads. No window starts beyond the input."""
    if not op.get("ceil_mode") or op["auto_pad"].startswith("SAME"):
        return 0
    room = length + pads[0] + pads[1] - window.extent
    last = dim_min(ceil_div(room, window.stride), (length + pads[0] - 1) // window.stride)
    return last * window.stride - room if last != room // window.stride else 0


def _trimmed(op: OnnxOp, window: Window, length: Dim, pads: tuple[Dim, Dim]) -> Window:
    """Exporters pool a whole image with `ceil_mode` and a window far too large to pad for."""
    overhang, room = _overhang(op, window, length, pads), length + pads[0] + pads[1]
    if overhang != 0 and window.stride > _LONGEST_OVERHANG and not isinstance(room, int):
        raise Undetermined("its window may reach far past its input")
    if isinstance(room, int) and window.dilation == 1 and 0 < window.size - room == overhang:
        return window._replace(size=room)
    return window


def _pool(b: Builder, op: OnnxOp, x: Wire, kind: str, count_pads: bool = False) -> Wire:
    windows, lengths = _windows(op, x), x.fact.shape[2:]
    pads = _pads(op, x, windows)
    windows = [_trimmed(op, *each) for each in zip(windows, lengths, pads, strict=True)]
    past = [_overhang(op, *each) for each in zip(windows, lengths, pads, strict=True)]
    past = [dim_max(more, 0) for more in past]
    if count_pads and any(more != 0 for more in past):  # the pads count, the overhang does not
        _check_pads_are_narrow(windows, pads)
        x, pads, count_pads = pad_space(b, x, pads), [(0, 0)] * len(pads), False
    pads = [(before, after + more) for (before, after), more in zip(pads, past, strict=True)]
    if not pool_windows(windows, pads):
        _check_pads_are_narrow(windows, pads)
    return pool(b, x, windows, pads, kind, count_pads)


@expansion("MaxPool", rules=_pool_rules)
def max_pool(b: Builder, op: OnnxOp, x: Wire) -> Wire:
    if op.outputs > 1:
        raise Undetermined("no core op gives the positions of the maxima")
    return _pool(b, op, x, "max")


@expansion("AveragePool", rules=_pool_rules)
def average_pool(b: Builder, op: OnnxOp, x: Wire) -> Wire:
    return _pool(b, op, x, "mean", bool(op["count_include_pad"]))


def _pooled_facts(op: OnnxOp, x: Fact) -> tuple[Fact, Fact]:
    """Before opset 22, ONNX's own inference counts a window that starts beyond the input."""
    b = Builder()
    shape = _pool(b, op, b.source("x", Fact(x.dtype, x.shape)), "max").fact.shape
    return x.reshaped(shape), Fact(INT64, shape)


@kernel("MaxPool", "LpPool", facts=_pooled_facts)
def pool_by_definition(context: Context, op: OnnxOp, x: Array) -> tuple[Array, ...]:
    return tuple(op.run_unwired([x], context))
