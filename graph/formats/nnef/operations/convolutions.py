"""Convolutions and their transposes."""

from __future__ import annotations

from ....builder import Builder
from ....errors import FactError, Undetermined
from ....node import Wire
from ....ops import Broadcast, Conv, ConvTranspose, Reshape, Transpose, Window
from ....symbolic import Dim, dim_max
from ..op import Dims, Ints, Operand, Padding, WrittenForTract, operation
from .geometry import padded, unpadded_windows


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
    border: str = "constant",
    padding: Padding = (),
    stride: Ints = (),
    dilation: Ints = (),
    groups: int = 1,
) -> Wire:
    groups = _groups(groups, input, filter)
    windows = unpadded_windows(filter.fact.shape[2:], stride, dilation, padding)
    x, full = padded(b, input, windows, padding, border)
    return b.add(Conv(full, groups), x, filter, *_bias(b, bias, filter.fact.shape[0]))


@operation("deconv")
def deconv(
    b: Builder,
    input: Operand,
    filter: Operand,
    bias: Operand | None = None,
    border: str = "constant",
    padding: Padding = (),
    stride: Ints = (),
    dilation: Ints = (),
    output_shape: Dims = (),
    groups: int = 1,
    *,
    for_tract: WrittenForTract,
) -> Wire:
    if border not in ("constant", "ignore"):
        raise Undetermined(f"the border mode {border!r} is not supported here")
    groups = _groups(groups, input, filter)
    first, second, *size = filter.fact.shape
    if for_tract or first != input.fact.shape[1]:
        # tract's filter has the output channels first, and the standard's the input channels.
        grouped = b.add(Reshape((groups, first // groups, second, *size)), filter)
        swapped = b.add(Transpose((0, 2, 1, *range(3, grouped.fact.rank))), grouped)
        filter = b.add(Reshape((groups * second, first // groups, *size)), swapped)
    windows = unpadded_windows(size, stride, dilation, padding)
    extras: list[int] = []
    for axis, (window, length) in enumerate(zip(windows, input.fact.shape[2:], strict=True)):
        reach = (length - 1) * window.stride + window.extent
        natural = reach - sum(padding[axis]) if padding else length * window.stride
        wanted = output_shape[axis - len(windows)] if output_shape else natural
        surplus = dim_max(reach - wanted, 0)
        before, after = padding[axis] if padding else (surplus // 2, surplus - surplus // 2)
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
    border: str = "constant",
    padding: Padding = (),
    stride: Ints = (),
    dilation: Ints = (),
    groups: int = 1,
) -> Wire:
    planes = conv(b, input, plane_filter, None, border, padding, stride, dilation, groups=0)
    return conv(b, planes, point_filter, bias, groups=groups)


@operation("separable_deconv")
def separable_deconv(
    b: Builder,
    input: Operand,
    plane_filter: Operand,
    point_filter: Operand,
    bias: Operand | None = None,
    border: str = "constant",
    padding: Padding = (),
    stride: Ints = (),
    dilation: Ints = (),
    output_shape: Dims = (),
    groups: int = 1,
    *,
    for_tract: WrittenForTract,
) -> Wire:
    points = deconv(b, input, point_filter, groups=groups, for_tract=for_tract)
    geometry = border, padding, stride, dilation, output_shape
    return deconv(b, points, plane_filter, bias, *geometry, groups=0, for_tract=for_tract)
