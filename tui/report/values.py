"""The tensors of broken and doubtful steps, as far as a page has room for them.

For each pair of long axes, the page gets the plane through the witness's position: its elements
around that position and, if those are not all, the whole plane with the worst element of each cell.
"""

import sys
from array import array
from base64 import b64encode
from collections.abc import Iterator, Sequence
from itertools import combinations, zip_longest
from math import ceil, isqrt

import numpy as np

from ...passes import Step, Timeline
from ..draw.text import printable
from ..trace.tensors import Tensors, fact_text, is_drawable
from ..trace.values import (
    ZERO,
    Axes,
    CellWindow,
    Crop,
    Index,
    along,
    band_levels,
    default_axes,
    plane_through,
    range_around,
)
from ..trace.wire_values import WirePair, WireValues
from .markup import Data

_MOST_STEPS = 12  # each costs a run of the model
_ALL_CELLS, _MOST_CELLS = 120_000, 96 * 128  # of a page and of one window, at about 15 bytes each
_MOST_AXES = 4  # which make six planes
_WHOLE_INPUT = 512  # elements; of a larger one, the ends of each axis are written


def values_of(timeline: Timeline) -> Data:
    """By step. Each fault has its turn before one has a second."""
    steps = [step for turn in zip_longest(*timeline.faults) for step in turn if step]
    steps = [step for step in steps if step.judgement.witness or step.deltas]
    values, shown = WireValues(timeline), steps[:_MOST_STEPS]
    found: Data = {
        str(step.index): {"text": f"The page holds those of {_MOST_STEPS} findings, not of this."}
        for step in steps
    }
    for step in shown:
        tensors = values.tensors(step.index, _wires(values, step))
        about = {"inputs": _inputs(step), "witnessed": bool(step.judgement.witness)}
        found[str(step.index)] = about | (
            {"text": tensors}
            if isinstance(tensors, str)
            else _comparison(tensors, _ALL_CELLS // len(shown))
        )
    return found


def _wires(values: WireValues, step: Step) -> WirePair:
    if step.judgement.witness:
        return values.witness_wires(step.index)
    return WirePair(*next(iter(step.deltas[step.gravest].shunts.items()), (None, None)))


def _inputs(step: Step) -> list[tuple[str, str, str]]:
    inputs = step.judgement.witness.inputs if step.judgement.witness else {}
    with np.printoptions(threshold=_WHOLE_INPUT, floatmode="unique", linewidth=sys.maxsize):
        return [
            (printable(name), fact_text(value) if is_drawable(value) else "", str(value))
            for name, value in inputs.items()
        ]


def _comparison(tensors: Tensors, cells: int) -> Data:
    whole = tensors.comparison()
    long = sorted(range(len(whole.shape)), key=lambda axis: -whole.shape[axis])[:_MOST_AXES]
    pairs = combinations(sorted(axis for axis in long if whole.shape[axis] > 1), 2)
    planes = list(dict.fromkeys([default_axes(whole.shape), *pairs])) if all(whole.shape) else []
    each = min(cells // (2 * len(planes) or 1), _MOST_CELLS)
    crops = [crop for axes in planes for crop in _crops(whole.shape, whole.start, axes, each)]
    levels = band_levels(len(whole.scale))
    return {
        "wire": printable(whole.wire),
        "about": printable(" · ".join(filter(None, (whole.sample, whole.note)))),
        "shape": whole.shape,
        "start": whole.start,
        "tensors": [
            {"name": x.name, "fact": x.fact, "statistics": x.statistics} for x in whole.tensors
        ],
        "bands": [(level, f"{edge:.3g}") for level, edge in zip(levels, whole.scale, strict=True)],
        "zero": ZERO,
        "windows": [_window(tensors.comparison(crop).window, whole.shape) for crop in crops],
    }


def _crops(shape: Index, start: Index, axes: Axes, cells: int) -> Iterator[Crop]:
    (height, width), (row, column) = along(axes, shape, 1), along(axes, start, 0)
    tall = min(height, max(isqrt(cells), cells // width))
    wide = min(width, cells // tall)
    around = range_around(row, tall, height), range_around(column, wide, width)
    yield Crop(plane_through(start, axes), *around)
    if (strides := (ceil(height / tall), ceil(width / wide))) != (1, 1):
        everything = range(ceil(height / strides[0])), range(ceil(width / strides[1]))
        yield Crop(plane_through(start, axes, strides), *everything)


def _window(window: CellWindow, shape: Index) -> Data:
    plane, rows, columns = window.crop
    return {
        "axes": plane.axes,
        "index": plane.position,
        "strides": plane.strides,
        "corner": (rows.start, columns.start),
        "size": (len(rows), len(columns)),
        "partial": (len(rows), len(columns)) != along(plane.axes, shape, 1),
        "levels": [_packed(array("B", each)) for each in window.levels],
        "places": [_packed(np.array(each, np.uint32)) for each in window.worst],
        "numbers": [_packed(each) for each in window.numbers],
    }


def _packed(numbers: Sequence[float] | np.typing.NDArray[np.uint32]) -> tuple[str, str]:
    """The name of the type and its bytes, since JSON has no NaN and no long integers."""
    typed = np.asarray(numbers)
    little = typed.astype(typed.dtype.newbyteorder("<"))
    return typed.dtype.name, b64encode(little.tobytes()).decode()
