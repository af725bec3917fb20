"""Fourier transforms. The last axis holds the real and the imaginary part."""

from __future__ import annotations

from ....builder import Builder
from ....errors import FactError
from ....facts import positive_axis
from ....node import Wire
from ....ops import AddAxes, Gather, Range, Window
from ....symbolic import dim_max, provably_differ
from ..op import operation
from .spans import pad
from .wiring import onnx, sizes


@operation("tract_core_fft")
def fft(b: Builder, input: Wire, axis: int, inverse: bool) -> Wire:
    """Unlike ONNX's, the inverse is not divided by the length."""
    axis = positive_axis(axis, input.fact.rank - 1)
    if provably_differ(input.fact.shape[-1], 2):
        raise FactError(f"the last axis of {input.fact} is not a complex number")
    spectrum = onnx(b, "DFT", input, None, b.const(axis), inverse=int(inverse))
    if not inverse:
        return spectrum
    return b.binary("mul", spectrum, b.cast(sizes(b, input.fact.shape[axis]), input.fact.dtype))


@operation("tract_core_stft")
def stft(
    b: Builder, input: Wire, axis: int, frame: int, stride: int, window: Wire | None = None
) -> Wire:
    """The axis becomes two: the frames, then the frequencies. A short window is centred."""
    axis = positive_axis(axis, input.fact.rank - 1)
    if min(frame, stride) < 1:
        raise FactError("the frame and the stride must be positive")
    count = dim_max(Window(frame, stride).positions(input.fact.shape[axis]), 0)
    starts = b.add(AddAxes((1,)), b.add(Range(0, count, stride)))
    frames = b.add(Gather(axis), input, b.binary("add", starts, b.add(Range(0, frame))))
    if window:
        spare = frame - window.fact.size
        if spare != 0:
            window = pad(b, window, ((spare // 2, spare - spare // 2),))
        trailing = tuple(range(1, input.fact.rank - axis))
        weights = b.add(AddAxes(trailing), b.cast(window, input.fact.dtype))
        frames = b.binary("mul", frames, weights)
    return fft(b, frames, axis + 1, inverse=False)
