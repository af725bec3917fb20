"""Pools, and the normalisations over a neighbourhood. Their windows cover every axis."""

from __future__ import annotations

import math

from ....builder import Builder
from ....errors import FactError, Undetermined
from ....node import Wire
from ....ops import AddAxes, Broadcast, Concat, Pool, RemoveAxes, Window
from ....ops.reduce import extremes
from ..op import Dims, Ints, Padding, Wires, operation
from .arithmetic import square
from .convolutions import deconv
from .geometry import padded, unpadded_windows, with_pads
from .reductions import divided
from .shapes import repeated
from .spans import cut, pad
from .wiring import onnx

_MAX_TAPS = 1024


def _windows(x: Wire, size: Ints, padding: Padding, stride: Ints, dilation: Ints) -> list[Window]:
    if len(size) != x.fact.rank:
        raise FactError(f"the size {list(size)} does not have a number for each axis of {x.fact}")
    return unpadded_windows(size, stride, dilation, padding)


def _pool(
    b: Builder, kind: str, x: Wire, windows: list[Window], padding: Padding, border: str
) -> Wire:
    if len(windows) < 3 or windows[:2] != [Window(1)] * 2 or any(map(any, padding[:2])):
        # Core pools leave the first two axes alone.
        wider = [Window(1), Window(1), *windows], ((0, 0),) * 2 + padding if padding else ()
        return b.add(RemoveAxes((0, 1)), _pool(b, kind, b.add(AddAxes((0, 1)), x), *wider, border))
    fill = extremes(x.fact.dtype)[0] if kind == "max" else 0.0
    source, full = padded(b, x, windows[2:], padding[2:], border, fill)
    pooled = b.add(Pool(full, kind, count_pads=kind == "mean" and border != "ignore"), source)
    if kind == "max" or border != "ignore" or source is x:
        return pooled
    ones = b.add(Broadcast(x.fact.shape), b.const(1, x.fact.dtype))
    return b.binary("div", pooled, _pool(b, kind, ones, windows, padding, "constant"))


@operation("max_pool")
def max_pool(
    b: Builder,
    input: Wire,
    size: Ints,
    border: str = "constant",
    padding: Padding = (),
    stride: Ints = (),
    dilation: Ints = (),
) -> Wire:
    """As in tract, a constant border is ignored. Its exporters rely on that."""
    return _pool(b, "max", input, _windows(input, size, padding, stride, dilation), padding, border)


@operation("avg_pool")
def avg_pool(
    b: Builder,
    input: Wire,
    size: Ints,
    border: str = "constant",
    padding: Padding = (),
    stride: Ints = (),
    dilation: Ints = (),
) -> Wire:
    windows = _windows(input, size, padding, stride, dilation)
    return _pool(b, "mean", input, windows, padding, border)


@operation("rms_pool")
def rms_pool(
    b: Builder,
    input: Wire,
    size: Ints,
    border: str = "constant",
    padding: Padding = (),
    stride: Ints = (),
    dilation: Ints = (),
) -> Wire:
    return b.unary("sqrt", avg_pool(b, square(b, input), size, border, padding, stride, dilation))


@operation("box")
def box(
    b: Builder,
    input: Wire,
    size: Ints,
    border: str = "constant",
    padding: Padding = (),
    stride: Ints = (),
    dilation: Ints = (),
    normalize: bool = False,
) -> Wire:
    border = "constant" if border == "ignore" and not normalize else border
    mean = avg_pool(b, input, size, border, padding, stride, dilation)
    return mean if normalize else b.binary("mul", mean, math.prod(size))


@operation("debox")
def debox(
    b: Builder,
    input: Wire,
    size: Ints,
    border: str = "constant",
    padding: Padding = (),
    stride: Ints = (),
    dilation: Ints = (),
    output_shape: Dims = (),
    normalize: bool = False,
) -> Wire:
    windows = _windows(input, size, padding, stride, dilation)
    tiles = all(window.size == window.extent == window.stride for window in windows)
    if tiles and not output_shape and not any(map(any, padding)):
        spread = repeated(b, input, size, each_element=True)
    else:
        ones = b.add(Broadcast((1, 1, *size)), b.const(1, input.fact.dtype))
        geometry = border, padding, stride, dilation, output_shape
        spread = deconv(b, b.add(AddAxes((0, 1)), input), ones, None, *geometry, for_tract=False)
        spread = b.add(RemoveAxes((0, 1)), spread)
    return b.binary("div", spread, math.prod(size)) if normalize else spread


def _taps(b: Builder, x: Wire, windows: list[Window], padding: Padding, border: str) -> Wire:
    """The elements of each window in row-major order, along a new first axis."""
    if sum(window.size for window in windows) > _MAX_TAPS:
        raise Undetermined("the window is too large to be laid out")
    border = "constant" if border == "ignore" else border
    x = pad(b, x, with_pads(x, windows, padding), border, extremes(x.fact.dtype)[0])
    x = b.add(AddAxes((0,)), x)
    for axis, window in reversed(list(enumerate(windows, 1))):
        span = (window.positions(x.fact.shape[axis]) - 1) * window.stride + 1
        starts = range(0, window.extent, window.dilation)
        x = b.add(Concat(0), *(cut(b, x, axis, at, at + span, window.stride) for at in starts))
    return x


@operation("argmax_pool")
def argmax_pool(
    b: Builder,
    input: Wire,
    size: Ints,
    border: str = "constant",
    padding: Padding = (),
    stride: Ints = (),
    dilation: Ints = (),
) -> Wire:
    taps = _taps(b, input, _windows(input, size, padding, stride, dilation), padding, border)
    return onnx(b, "ArgMax", taps, axis=0, keepdims=0)


@operation("sample")
def sample(
    b: Builder,
    input: Wire,
    index: Wire,
    size: Ints,
    border: str = "constant",
    padding: Padding = (),
    stride: Ints = (),
    dilation: Ints = (),
) -> Wire:
    taps = _taps(b, input, _windows(input, size, padding, stride, dilation), padding, border)
    return b.add(RemoveAxes((0,)), onnx(b, "GatherElements", taps, b.add(AddAxes((0,)), index)))


@operation("max_pool_with_index", results=2)
def max_pool_with_index(
    b: Builder,
    input: Wire,
    size: Ints,
    border: str = "constant",
    padding: Padding = (),
    stride: Ints = (),
    dilation: Ints = (),
) -> Wires:
    geometry = size, border, padding, stride, dilation
    return max_pool(b, input, *geometry), argmax_pool(b, input, *geometry)


@operation("local_response_normalization")
def local_response(
    b: Builder, input: Wire, size: Ints, alpha: float = 1.0, beta: float = 0.5, bias: float = 1.0
) -> Wire:
    energy = b.binary("mul", alpha, avg_pool(b, square(b, input), size))
    return b.binary("div", input, b.binary("pow", b.binary("add", bias, energy), beta))


@operation("tract_onnx_lrn")
def lrn(
    b: Builder,
    input: Wire,
    alpha: float = 1e-4,
    beta: float = 0.75,
    bias: float = 1.0,
    *,
    size: int,
) -> Wire:
    sizes = (1, size, *(1,) * (input.fact.rank - 2))
    return local_response(b, input, sizes, alpha, beta, bias)


@operation("local_mean_normalization")
def local_mean(b: Builder, input: Wire, size: Ints) -> Wire:
    return b.binary("sub", input, avg_pool(b, input, size))


@operation("local_variance_normalization")
def local_variance(
    b: Builder, input: Wire, size: Ints, bias: float = 0.0, epsilon: float = 0.0
) -> Wire:
    return divided(b, input, rms_pool(b, input, size), bias, epsilon)


@operation("local_contrast_normalization")
def local_contrast(
    b: Builder, input: Wire, size: Ints, bias: float = 0.0, epsilon: float = 0.0
) -> Wire:
    return local_variance(b, local_mean(b, input, size), size, bias, epsilon)
