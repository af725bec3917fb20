"""Convolutions and their transposes."""

from __future__ import annotations

from collections.abc import Sequence

from ....builder import Builder
from ....errors import FactError, Undetermined
from ....lowering.spans import Pads
from ....lowering.windows import convolve, halves, same_pads
from ....node import Wire
from ....ops import Broadcast, ConvTranspose, Reshape, Transpose, Window
from ....symbolic import Dim, dim_max
from ..op import PLAIN_SLIDING, Dims, Operand, Sliding, WrittenForTract, operation
from .spans import pad


def windows_of(size: Sequence[Dim], sliding: Sliding) -> list[Window]:
    """As yet without their pads."""
    padding, stride, dilation = sliding.padding, sliding.stride, sliding.dilation
    sizes = [each for each in size if isinstance(each, int)]
    if len(sizes) < len(size):
        raise Undetermined("the size of the window is not fixed")
    if any(len(given) not in (0, len(size)) for given in (stride, dilation, padding)):
        raise FactError(f"stride, dilation and padding must be empty or have {len(size)} items")
    if not size or min(*sizes, *stride, *dilation, 1) < 1:
        raise FactError("sizes, strides and dilations must be positive")
    ones = (1,) * len(size)
    return list(map(Window, sizes, stride or ones, dilation or ones))


def bordered(b: Builder, x: Wire, windows: list[Window], sliding: Sliding) -> tuple[Wire, Pads]:
    """The input with any border that copies from it, and the constant pads that it still needs."""
    pads, none = sliding.padding or same_pads(x, windows), ((0, 0),) * x.fact.rank
    if sliding.border in ("constant", "ignore") or not any(map(any, pads)):
        return x, pads
    return pad(b, x, (*none[len(pads) :], *pads), sliding.border), none[: len(pads)]


def _bias(b: Builder, bias: Wire | None, channels: Dim) -> list[Wire]:
    if bias is None:
        return []
    flat = bias if bias.fact.rank == 1 else b.add(Reshape((bias.fact.size,)), bias)
    return [b.add(Broadcast((channels,)), flat) if flat.fact.size == 1 != channels else flat]


def _groups(groups: int, x: Wire, filter: Wire) -> int:
    """0 means one for each channel."""
    if x.fact.rank != filter.fact.rank or x.fact.rank < 3 or groups < 0:
        raise FactError(f"{x.fact} cannot be convolved with {filter.fact} in {groups} groups")
    count = groups or x.fact.shape[1]
    if not isinstance(count, int):
        raise Undetermined("the number of groups is not fixed")
    return count


@operation("conv")
def conv(
    b: Builder,
    input: Operand,
    filter: Operand,
    bias: Operand | None = None,
    sliding: Sliding = PLAIN_SLIDING,
    groups: int = 1,
) -> Wire:
    groups = _groups(groups, input, filter)
    windows = windows_of(filter.fact.shape[2:], sliding)
    x, pads = bordered(b, input, windows, sliding)
    return convolve(b, x, windows, pads, groups, filter, *_bias(b, bias, filter.fact.shape[0]))


@operation("deconv")
def deconv(
    b: Builder,
    input: Operand,
    filter: Operand,
    bias: Operand | None = None,
    sliding: Sliding = PLAIN_SLIDING,
    output_shape: Dims = (),
    groups: int = 1,
    *,
    for_tract: WrittenForTract,
) -> Wire:
    if sliding.border not in ("constant", "ignore"):
        raise Undetermined(f"the border mode {sliding.border!r} is not supported here")
    groups = _groups(groups, input, filter)
    first, second, *size = filter.fact.shape
    if for_tract or first != input.fact.shape[1]:
        # tract's filter has the output channels first, and the standard's the input channels.
        grouped = b.add(Reshape((groups, first // groups, second, *size)), filter)
        swapped = b.add(Transpose((0, 2, 1, *range(3, grouped.fact.rank))), grouped)
        filter = b.add(Reshape((groups * second, first // groups, *size)), swapped)
    windows, padding = windows_of(size, sliding), sliding.padding
    extras: list[int] = []
    for axis, (window, length) in enumerate(zip(windows, input.fact.shape[2:], strict=True)):
        reach = (length - 1) * window.stride + window.extent
        natural = reach - sum(padding[axis]) if padding else length * window.stride
        wanted = output_shape[axis - len(windows)] if output_shape else natural
        before, after = padding[axis] if padding else halves(dim_max(reach - wanted, 0))
        extra = wanted - (reach - before - after)
        if not (isinstance(before, int) and isinstance(after, int) and isinstance(extra, int)):
            raise Undetermined("the padding depends on the sizes")
        if min(before, after, extra) < 0:
            raise FactError(f"{input.fact} cannot give an axis of {wanted} with this padding")
        windows[axis] = Window(*window[:3], before, after)
        extras.append(extra)
    op = ConvTranspose(tuple(windows), groups, tuple(extras) if any(extras) else ())
    return b.add(op, input, filter, *_bias(b, bias, filter.fact.shape[1] * groups))


@operation("separable_conv")
def separable_conv(
    b: Builder,
    input: Operand,
    plane_filter: Operand,
    point_filter: Operand,
    bias: Operand | None = None,
    sliding: Sliding = PLAIN_SLIDING,
    groups: int = 1,
) -> Wire:
    planes = conv(b, input, plane_filter, None, sliding, groups=0)
    return conv(b, planes, point_filter, bias, groups=groups)


@operation("separable_deconv")
def separable_deconv(
    b: Builder,
    input: Operand,
    plane_filter: Operand,
    point_filter: Operand,
    bias: Operand | None = None,
    sliding: Sliding = PLAIN_SLIDING,
    output_shape: Dims = (),
    groups: int = 1,
    *,
    for_tract: WrittenForTract,
) -> Wire:
    points = deconv(b, input, point_filter, groups=groups, for_tract=for_tract)
    return deconv(
        b, points, plane_filter, bias, sliding, output_shape, groups=0, for_tract=for_tract
    )
