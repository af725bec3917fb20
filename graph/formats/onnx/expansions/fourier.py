"""STFT. Exporters leave out the signal's last axis, which onnxruntime accepts and ONNX does not."""

import numpy as np

from ....dtypes import Array, accumulator
from ....errors import FactError
from ....facts import Fact
from ....op import Context
from ....symbolic import unknown_dim
from ..op import OnnxOp, kernel


def _check_window(window: int, frame: int) -> None:
    if window != frame:
        raise FactError(f"its window has {window} weights, for frames of {frame}")


def _facts(
    op: OnnxOp, signal: Fact, step: Fact, window: Fact | None = None, length: Fact | None = None
) -> Fact:
    if signal.rank not in (2, 3) or (window and window.rank != 1):
        raise FactError("it needs a signal of 2 or 3 axes, and a window of 1")
    batch, samples = signal.shape[:2]
    if window:
        frame = window.shape[0]
        if length and length.value is not None and isinstance(frame, int):
            _check_window(frame, length.ints()[0])
    elif length:
        frame = unknown_dim() if length.contents is None else length.dims()[0]
    else:
        frame = samples
    hop = 0 if step.value is None else step.ints()[0]
    frames = (samples - frame) // hop + 1 if hop > 0 else unknown_dim()
    return signal.reshaped((batch, frames, frame // 2 + 1 if op["onesided"] else frame, 2))


@kernel("STFT", facts=_facts)
def short_time_fourier(
    context: Context,
    op: OnnxOp,
    signal: Array,
    step: Array,
    window: Array | None = None,
    length: Array | None = None,
) -> Array:
    parts = np.atleast_3d(signal).astype(accumulator(signal.dtype))
    samples = parts[..., 0] + 1j * parts[..., 1] if parts.shape[2] == 2 else parts[..., 0]
    frame = samples.shape[1] if length is None else int(length.item())
    weights = np.ones(frame, parts.dtype) if window is None else window.astype(parts.dtype)
    if length is not None:
        _check_window(len(weights), frame)
    if step.item() < 1:
        raise FactError("its frames must advance")
    frames = np.lib.stride_tricks.sliding_window_view(samples, len(weights), 1)[:, :: step.item()]
    spectrum = np.fft.fft(frames * weights)
    kept = spectrum[..., : len(weights) // 2 + 1] if op["onesided"] else spectrum
    return np.stack([kept.real, kept.imag], -1).astype(signal.dtype)
