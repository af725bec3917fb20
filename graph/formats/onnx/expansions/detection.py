"""The ops of detectors and warps. The reference takes minutes on a real image."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from ....dtypes import INT64, Array, accumulator, is_float
from ....errors import FactError, TooLarge
from ....op import Context
from ..op import OnnxOp, kernel


def _source_positions(op: OnnxOp, coordinates: Array, length: int) -> Array:
    """From the range of -1 to 1, to positions along an axis."""
    low, span = (0.0, length - 1) if op["align_corners"] else (-0.5, length)
    positions = (coordinates + 1) / 2 * span + low
    if op["padding_mode"] == "reflection":
        positions = low + span - np.abs((positions - low) % (2 * span or 1) - span)
    if op["padding_mode"] == "zeros":
        return np.clip(positions, -2, length + 1)
    return np.clip(positions, 0, length - 1)


def _neighbours(op: OnnxOp, positions: Array, length: int) -> Iterator[tuple[Array, Array]]:
    """The indices that each position reads, with their weights. Outside the axis that is 0."""
    if op["mode"] == "nearest":
        taps = [(np.rint(positions), np.ones_like(positions))]
    else:
        below = np.floor(positions)
        taps = [(below, below + 1 - positions), (below + 1, positions - below)]
    for index, weight in taps:
        yield (
            np.clip(index.astype(INT64), 0, length - 1),
            weight * ((index >= 0) & (index < length)),
        )


@kernel("GridSample")
def grid_sample(context: Context, op: OnnxOp, x: Array, grid: Array) -> Array:
    if "cubic" in op["mode"] or not is_float(x.dtype):
        return op.run_unwired([x, grid], context)[0]
    if len(x) != len(grid) or grid.shape[-1] != x.ndim - 2:
        raise FactError("its grid does not fit its input")
    pixels = np.moveaxis(x, 1, -1).astype(accumulator(x.dtype))
    coordinates = np.moveaxis(grid.astype(accumulator(grid.dtype)), -1, 0)[::-1]
    per_axis = [
        _neighbours(op, _source_positions(op, each, length), length)
        for each, length in zip(coordinates, x.shape[2:], strict=True)
    ]
    samples = np.arange(len(x)).reshape(-1, *[1] * (grid.ndim - 2))
    y = np.zeros((*grid.shape[:-1], x.shape[1]), pixels.dtype)
    for corner in itertools.product(*per_axis):
        indices, weights = zip(*corner, strict=True)
        weight: Array = np.prod(weights, 0)[..., None]
        y += np.where(weight == 0, 0, pixels[samples, *indices] * weight)
    return np.moveaxis(y, -1, 1).astype(x.dtype)


def _bin_weights(start: float, extent: float, bins: int, count: int, length: int) -> Array:
    """How much each position of an axis adds to each bin, which averages `count` samples."""
    spots = start + (np.arange(bins * count) + 0.5) * extent / max(bins * count, 1)
    near = np.maximum(1 - np.abs(np.clip(spots, 0, length - 1)[:, None] - np.arange(length)), 0)
    near[(spots < -1) | (spots > length)] = 0
    return near.reshape(bins, count, length).sum(1) / max(count, 1)


@kernel("RoiAlign")
def roi_align(context: Context, op: OnnxOp, x: Array, regions: Array, samples: Array) -> Array:
    if op["mode"] != "avg":
        return op.run_unwired([x, regions, samples], context)[0]
    shifted = op.get("coordinate_transformation_mode") == "half_pixel"
    bins, working = (op["output_height"], op["output_width"]), accumulator(x.dtype)
    y = np.empty((len(regions), x.shape[1], *bins), x.dtype)
    for pooled, region, sample in zip(y, regions.astype(working), samples, strict=True):
        corners = (region * op["spatial_scale"] - 0.5 * shifted).reshape(2, 2)
        part, weights = x[sample], list[Array]()
        for (start, end), count, length in zip(corners.T[::-1], bins, x.shape[2:], strict=True):
            extent = end - start if shifted else max(end - start, 1)
            per_bin = op["sampling_ratio"] or max(math.ceil(extent / count), 0)
            if 8 * count * per_bin * length > context.max_bytes:
                raise TooLarge(f"it would take {per_bin} samples for each bin")
            weights.append(_bin_weights(start, extent, count, per_bin, length).astype(working))
        rows, columns = (np.flatnonzero(each.any(0)) for each in weights)
        read = part[:, rows[:, None], columns]
        pooled[...] = weights[0][:, rows] @ read @ weights[1][:, columns].T
    return y


def _unsuppressed(low: Array, high: Array, ranked: Array, most: int, limit: float) -> list[int]:
    areas, kept = (high - low).prod(1), list[int]()
    while ranked.size and len(kept) < most:
        best, ranked = ranked[0], ranked[1:]
        kept.append(int(best))
        sides = np.minimum(high[ranked], high[best]) - np.maximum(low[ranked], low[best])
        shared = np.maximum(sides, 0).prod(1)
        ranked = ranked[~(shared / (areas[ranked] + areas[best] - shared) > limit)]
    return kept


@kernel("NonMaxSuppression")
def non_max_suppression(
    context: Context, op: OnnxOp, boxes: Array, scores: Array, *limits: Array | None
) -> Array:
    most, overlap, least = (
        default if given is None or not given.size else given.item()
        for given, default in itertools.zip_longest(limits, (0, 0.0, -math.inf))
    )
    if boxes.shape != (*scores.shape[::2], 4):
        raise FactError("it needs four coordinates for each score")
    first, second = boxes[..., :2], boxes[..., 2:]
    if op["center_point_box"]:
        low, high = first - second / 2, first + second / 2
    else:
        low, high = np.minimum(first, second), np.maximum(first, second)
    selected: list[tuple[int, int, int]] = []
    for sample, kind in np.ndindex(scores.shape[:2]):
        own = scores[sample, kind]
        candidates = np.flatnonzero(own > least)
        ranked = candidates[np.argsort(-own[candidates], kind="stable")]
        kept = _unsuppressed(low[sample], high[sample], ranked, int(most), overlap)
        selected += ((sample, kind, box) for box in kept)
    return np.array(selected, INT64).reshape(-1, 3)
