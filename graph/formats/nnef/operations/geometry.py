"""From NNEF's sizes, strides, dilations and borders to the windows of core ops."""

from collections.abc import Sequence

from ....builder import Builder
from ....errors import FactError, Undetermined
from ....node import Wire
from ....ops import Window
from ....symbolic import Dim, ceil_div, dim_max
from ..op import Ints, Padding
from .spans import pad


def unpadded_windows(
    size: Sequence[Dim], stride: Ints, dilation: Ints, padding: Padding
) -> list[Window]:
    sizes = [each for each in size if isinstance(each, int)]
    if len(sizes) < len(size):
        raise Undetermined("the size of the window is not fixed")
    if any(len(given) not in (0, len(size)) for given in (stride, dilation, padding)):
        raise FactError(f"stride, dilation and padding must be empty or have {len(size)} items")
    if not size or min(*sizes, *stride, *dilation, 1) < 1:
        raise FactError("sizes, strides and dilations must be positive")
    ones = (1,) * len(size)
    return list(map(Window, sizes, stride or ones, dilation or ones))


def _automatic(window: Window, length: Dim) -> tuple[Dim, Dim]:
    """The pads that give `ceil(length / stride)` positions, with the odd one at the end."""
    total = dim_max(
        (ceil_div(length, window.stride) - 1) * window.stride + window.extent - length, 0
    )
    return total // 2, total - total // 2


def with_pads(x: Wire, windows: list[Window], padding: Padding) -> Padding:
    """An empty padding stands for the automatic one."""
    return padding or tuple(map(_automatic, windows, x.fact.shape[-len(windows) :]))


def padded(
    b: Builder, x: Wire, windows: list[Window], padding: Padding, border: str, fill: float = 0.0
) -> tuple[Wire, tuple[Window, ...]]:
    """Pads go into the windows if those can express them, and otherwise into a node."""
    outer = x.fact.rank - len(windows)
    padding = with_pads(x, windows, padding)
    fixed = [
        Window(*window[:3], before, after)
        for window, (before, after) in zip(windows, padding, strict=True)
        if isinstance(before, int) and isinstance(after, int) and min(before, after) >= 0
    ]
    border = "constant" if border == "ignore" else border
    if len(fixed) == len(windows) and (border == "constant" or not any(map(any, padding))):
        return x, tuple(fixed)
    return pad(b, x, ((0, 0),) * outer + padding, border, fill), tuple(windows)
