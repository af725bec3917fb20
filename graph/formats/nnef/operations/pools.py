"""Pools, and the normalisations over a neighbourhood. Their windows cover every axis."""

from __future__ import annotations

import math
from dataclasses import replace

from ....builder import Builder
from ....errors import FactError, Undetermined
from ....lowering.spans import pad, repeat_elements
from ....lowering.windows import pool
from ....node import Wire
from ....ops import AddAxes, ArgExtreme, Broadcast, Concat, GatherElements, RemoveAxes, Window
from ....ops.reduce import extremes
from ..op import PLAIN_SLIDING, Dims, Ints, Sliding, Wires, operation
from .arithmetic import square
from .convolutions import bordered, deconv, windows_of
from .reductions import divided
from .shapes import checked_shape
from .spans import cut

_MAX_TAPS = 1024


def _windows(x: Wire, size: Ints, sliding: Sliding) -> list[Window]:
    if len(size) != x.fact.rank:
        raise FactError(f"the size {list(size)} does not have a number for each axis of {x.fact}")
    return windows_of(size, sliding)


def _pool(b: Builder, kind: str, x: Wire, size: Ints, sliding: Sliding) -> Wire:
    """Core pools leave the first two axes alone, so two are added if the window covers those."""
    windows = _windows(x, size, sliding)
    x, pads = bordered(b, x, windows, sliding)
    count_pads = kind == "mean" and sliding.border != "ignore"
    if len(windows) > 2 and windows[:2] == [Window(1)] * 2 and all(p == (0, 0) for p in pads[:2]):
        return pool(b, x, windows[2:], pads[2:], kind, count_pads)
    pooled = pool(b, b.add(AddAxes((0, 1)), x), windows, pads, kind, count_pads)
    return b.add(RemoveAxes((0, 1)), pooled)


@operation("max_pool")
def max_pool(b: Builder, input: Wire, size: Ints, sliding: Sliding = PLAIN_SLIDING) -> Wire:
    """As in tract, a constant border is ignored. Its exporters rely on that."""
    return _pool(b, "max", input, size, sliding)


@operation("avg_pool")
def avg_pool(b: Builder, input: Wire, size: Ints, sliding: Sliding = PLAIN_SLIDING) -> Wire:
    return _pool(b, "mean", input, size, sliding)


@operation("rms_pool")
def rms_pool(b: Builder, input: Wire, size: Ints, sliding: Sliding = PLAIN_SLIDING) -> Wire:
    return b.unary("sqrt", avg_pool(b, square(b, input), size, sliding))


@operation("box")
def box(
    b: Builder, input: Wire, size: Ints, sliding: Sliding = PLAIN_SLIDING, normalize: bool = False
) -> Wire:
    if sliding.border == "ignore" and not normalize:
        sliding = replace(sliding, border="constant")
    mean = avg_pool(b, input, size, sliding)
    return mean if normalize else b.binary("mul", mean, math.prod(size))


@operation("debox")
def debox(
    b: Builder,
    input: Wire,
    size: Ints,
    sliding: Sliding = PLAIN_SLIDING,
    output_shape: Dims = (),
    normalize: bool = False,
) -> Wire:
    windows = _windows(input, size, sliding)
    tiles = all(window.size == window.extent == window.stride for window in windows)
    if tiles and not output_shape and not any(map(any, sliding.padding)):
        spread = repeat_elements(b, input, checked_shape(size))
    else:
        ones = b.add(Broadcast((1, 1, *size)), b.const(1, input.fact.dtype))
        wider = b.add(AddAxes((0, 1)), input)
        spread = deconv(b, wider, ones, None, sliding, output_shape, for_tract=False)
        spread = b.add(RemoveAxes((0, 1)), spread)
    return b.binary("div", spread, math.prod(size)) if normalize else spread


def _taps(b: Builder, x: Wire, size: Ints, sliding: Sliding) -> Wire:
    """The elements of each window in row-major order, along a new first axis."""
    windows = _windows(x, size, sliding)
    if sum(size) > _MAX_TAPS:
        raise Undetermined("the window is too large to be laid out")
    x, pads = bordered(b, x, windows, sliding)
    x = b.add(AddAxes((0,)), pad(b, x, pads, b.const(extremes(x.fact.dtype)[0], x.fact.dtype)))
    for axis, window in reversed(list(enumerate(windows, 1))):
        span = (window.positions(x.fact.shape[axis]) - 1) * window.stride + 1
        starts = range(0, window.extent, window.dilation)
        x = b.add(Concat(0), *(cut(b, x, axis, at, at + span, window.stride) for at in starts))
    return x


@operation("argmax_pool")
def argmax_pool(b: Builder, input: Wire, size: Ints, sliding: Sliding = PLAIN_SLIDING) -> Wire:
    return b.add(RemoveAxes((0,)), b.add(ArgExtreme("max", 0), _taps(b, input, size, sliding)))


@operation("sample")
def sample(
    b: Builder, input: Wire, index: Wire, size: Ints, sliding: Sliding = PLAIN_SLIDING
) -> Wire:
    taps = _taps(b, input, size, sliding)
    return b.add(RemoveAxes((0,)), b.add(GatherElements(0), taps, b.add(AddAxes((0,)), index)))


@operation("max_pool_with_index", results=2)
def max_pool_with_index(
    b: Builder, input: Wire, size: Ints, sliding: Sliding = PLAIN_SLIDING
) -> Wires:
    return max_pool(b, input, size, sliding), argmax_pool(b, input, size, sliding)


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
