"""Convolutions and pools with any pads.

Pads go into the windows where those can hold them. Pads that are negative or depend on the sizes
become a node before the op. A mean that leaves such pads out is then divided by the same pool of
ones: `[2, 4]` with one pad after it and a window of 2 gives `[3, 2] / [1, 0.5]`, or `[3, 4]`.
"""

from collections.abc import Sequence
from typing import Any

from ..builder import Builder
from ..node import Wire
from ..ops import Broadcast, Conv, Pool, Window
from ..ops.reduce import extremes
from ..symbolic import Dim, ceil_div, dim_max
from .spans import Pads, pad

Windows = Sequence[Window]


def halves(total: Dim, odd_one_first: bool = False) -> tuple[Dim, Dim]:
    lesser = total // 2
    return (total - lesser, lesser) if odd_one_first else (lesser, total - lesser)


def same_pads(x: Wire, windows: Windows, odd_one_first: bool = False) -> Pads:
    """The pads of the last axes that give `ceil(length / stride)` positions."""
    return [
        halves(dim_max((ceil_div(n, w.stride) - 1) * w.stride + w.extent - n, 0), odd_one_first)
        for w, n in zip(windows, x.fact.shape[-len(windows) :], strict=True)
    ]


def with_pads(windows: Windows, pads: Sequence[Any]) -> tuple[Window, ...] | None:
    """None if windows cannot hold these pads."""
    if not all(isinstance(width, int) and width >= 0 for pair in pads for width in pair):
        return None
    return tuple(w._replace(before=p[0], after=p[1]) for w, p in zip(windows, pads, strict=True))


def pool_windows(windows: Windows, pads: Pads) -> tuple[Window, ...] | None:
    """Runtimes take no pool whose window can lie wholly in the pads."""
    full = with_pads(windows, pads)
    return full if full and all(max(w.before, w.after) < w.size for w in full) else None


def pad_space(b: Builder, x: Wire, pads: Pads, fill: float = 0) -> Wire:
    if all(pair == (0, 0) for pair in pads):
        return x
    return pad(b, x, ((0, 0), (0, 0), *pads), b.const(fill, x.fact.dtype))


def convolve(
    b: Builder, x: Wire, windows: Windows, pads: Pads, groups: int, *weights: Wire
) -> Wire:
    """The weights may be followed by a bias."""
    if full := with_pads(windows, pads):
        return b.add(Conv(full, groups), x, *weights)
    return b.add(Conv(tuple(windows), groups), pad_space(b, x, pads), *weights)


def pool(b: Builder, x: Wire, windows: Windows, pads: Pads, kind: str, count_pads: bool) -> Wire:
    if full := pool_windows(windows, pads):
        return b.add(Pool(full, kind, count_pads), x)
    op = Pool(tuple(windows), kind)
    pooled = b.add(op, pad_space(b, x, pads, extremes(x.fact.dtype)[0] if kind == "max" else 0))
    if kind == "max" or count_pads:
        return pooled
    ones = b.add(Broadcast((1, 1, *x.fact.shape[2:])), b.const(1, x.fact.dtype))
    return b.binary("div", pooled, b.add(op, pad_space(b, ones, pads), name="share"))
