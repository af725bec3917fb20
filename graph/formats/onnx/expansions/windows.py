"""Convolutions and pools."""

from collections.abc import Sequence
from typing import Any

from ....builder import Builder
from ....dtypes import INT64, Array
from ....errors import FactError, Undetermined
from ....facts import Fact
from ....node import Wire
from ....op import Context
from ....ops import Broadcast, Conv, ConvTranspose, Pad, Pool, Window
from ....ops.reduce import extremes
from ....solver import Solver
from ....symbolic import Dim, Shape, ceil_div, dim_max, dim_min
from ..op import OnnxOp, expansion, kernel
from .linear import CONTRACTING
from .normalizations import per_channel
from .rule_sets import Tensors, one_dtype, same_rank

_LONGEST_OVERHANG = 32
_WIDEST_PADS = 1024
"""A Pad node makes all its pads, where a window makes only those that it reads."""

Pads = list[tuple[Dim, Dim]]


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


def _halves(op: OnnxOp, total: Dim) -> tuple[Dim, Dim]:
    lesser = total // 2
    return (lesser, total - lesser) if op["auto_pad"] == "SAME_UPPER" else (total - lesser, lesser)


def _pads(op: OnnxOp, windows: Sequence[Window], lengths: Shape) -> Pads:
    if not op["auto_pad"].startswith("SAME"):
        return _explicit_pads(op, len(windows))
    return [
        _halves(op, dim_max((ceil_div(n, w.stride) - 1) * w.stride + w.extent - n, 0))
        for w, n in zip(windows, lengths, strict=True)
    ]


def _with_pads(windows: Sequence[Window], pads: Sequence[Any]) -> tuple[Window, ...]:
    return tuple(w._replace(before=p[0], after=p[1]) for w, p in zip(windows, pads, strict=True))


def _fixed(pads: Pads) -> bool:
    return all(isinstance(width, int) for pair in pads for width in pair)


def _pad(b: Builder, x: Wire, pads: Pads, fill: float) -> Wire:
    if all(pair == (0, 0) for pair in pads):
        return x
    return b.add(Pad(((0, 0), (0, 0), *pads)), x, b.const(fill, x.fact.dtype))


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
    pads = _pads(op, windows, x.fact.shape[2:])
    if _fixed(pads):
        windows = _with_pads(windows, pads)
    else:
        _check_pads_are_narrow(windows, pads)
        x = _pad(b, x, pads, 0)
    return b.add(Conv(tuple(windows), op["group"]), x, weights, *filter(None, [bias]))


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
        pads = [_halves(op, dim_max(total, 0)) for total in totals]
        beyond = [(0, dim_max(-total, 0)) for total in totals]
    if not _fixed(pads):
        raise Undetermined("its pads depend on the sizes")
    core = ConvTranspose(_with_pads(windows, pads), op["group"], tuple(extra) if any(extra) else ())
    if all(pair == (0, 0) for pair in beyond):
        return b.add(core, x, weights, *filter(None, [bias]))
    result = _pad(b, b.add(core, x, weights), beyond, 0)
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
    pads = _pads(op, windows, lengths)
    windows = [_trimmed(op, *each) for each in zip(windows, lengths, pads, strict=True)]
    past = [_overhang(op, *each) for each in zip(windows, lengths, pads, strict=True)]
    past = [dim_max(more, 0) for more in past]
    if count_pads and any(more != 0 for more in past):  # the pads count, the overhang does not
        _check_pads_are_narrow(windows, pads)
        x, pads, count_pads = _pad(b, x, pads, 0), [(0, 0)] * len(pads), False
    pads = [(before, after + more) for (before, after), more in zip(pads, past, strict=True)]
    if _fixed(pads):
        inside = _with_pads(windows, pads)
        if all(max(w.before, w.after) < w.size for w in inside):  # all that onnxruntime takes
            return b.add(Pool(inside, kind, count_pads), x)
    _check_pads_are_narrow(windows, pads)
    pool = Pool(tuple(windows), kind)
    pooled = b.add(pool, _pad(b, x, pads, extremes(x.fact.dtype)[0] if kind == "max" else 0))
    if kind == "max" or count_pads:
        return pooled
    ones = b.add(Broadcast((1, 1, *x.fact.shape[2:])), b.const(1, x.fact.dtype))
    return b.binary("div", pooled, b.add(pool, _pad(b, ones, pads, 0), name="share"))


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
