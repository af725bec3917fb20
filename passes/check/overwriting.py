"""Checking a region: whatever is written outside it, no output may change."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ...graph import Delta, EvaluationError, Graph, Region, Wire
from ...graph.dtypes import BOOL, Array, is_float, is_integer
from ...graph.errors import Unsupported
from .examination import real_differences
from .findings import Finding
from .sides import Change
from .spread import Spread, is_rounding
from .styles import normal
from .trace import Trace
from .values import Value, arrays_in, holds_floats, is_array, same_layout, tells_nothing
from .verdict import Verdict

NOTHING_OUTSIDE = "nothing lies outside the region at the sizes that were tried"


def overwrite(
    graph: Graph, regions: Mapping[Wire, Region], trace: Trace, *, end_to_end: bool = False
) -> Finding:
    """A change is followed until it lies outside another wire's region, or else to the outputs."""
    try:
        for gently in (False, True):
            if finding := _overwrite(graph, regions, trace, end_to_end, gently):
                return finding
    except EvaluationError as error:
        return Finding(trace, Verdict.UNCHECKED, str(error), obstacle=error)
    return Finding(trace, Verdict.UNCHECKED, "the model takes no other values outside the region")


def _overwrite(
    graph: Graph, regions: Mapping[Wire, Region], trace: Trace, end_to_end: bool, gently: bool
) -> Finding | None:
    """None if the values were too wild to tell: no valid indices, or an overflow further down."""
    sizes, rng = trace.sample.sizes, np.random.default_rng(trace.sample.seed)

    def scribbled(wire: Wire, value: Value) -> Value:
        inside = _mask(regions[wire], value, sizes) if wire in regions else None
        if inside is None or inside.all():
            return value
        if regions[wire].if_finite and holds_floats(value):
            inside = inside | ~np.isfinite(value)  # the region says nothing of these
        return np.where(inside, value, _other_values(rng, value, gently))

    def outside_its_region(wire: Wire, old: Value, new: Value, units: float) -> bool:
        trusted = not end_to_end and wire not in regions and not graph.is_output(wire)
        if trusted and wire.region is not None and same_layout(old, new):
            inside = _mask(wire.region, old, sizes)
            if inside is not None:
                return is_rounding(wire, old, np.where(inside, new, old), units)
        return is_rounding(wire, old, new, units)

    olds = {wire: trace.get(wire) for wire in regions}
    changes = [Change(wire, wire, old, scribbled(wire, old)) for wire, old in olds.items()]
    changes = [change for change in changes if change.old is not change.new]
    if not changes:
        if all(map(tells_nothing, olds.values())):
            return Finding(trace, Verdict.UNCHECKED, silence="empty")
        return Finding(trace, Verdict.EXACT, NOTHING_OUTSIDE)
    spread = Spread(graph, Delta({}), trace, outside_its_region).follow(changes)
    wire = changes[0].before
    claim = f"{wire.name} matters outside {regions[wire]}: with other values there,"
    if spread.refusal:
        return None
    outputs = real_differences(spread.arrivals, spread.visited, trace)
    if not outputs and spread.obstacle:
        raise spread.obstacle
    if not outputs:
        return Finding(trace, Verdict.EXACT)
    may_overflow = end_to_end or any(region.if_finite for region in regions.values())
    if may_overflow and not gently and _overflowed([each.new for each in spread.arrivals]):
        return None
    start = next(iter(outputs.values()))
    return Finding(trace, Verdict.BROKEN, f"{claim} {start}", start, tuple(outputs))


def _mask(region: Region, value: Value, sizes: Mapping[str, int]) -> Array | None:
    if not is_array(value):
        return None
    if any(each.name not in sizes for each in region.symbols):
        raise Unsupported(f"no input gives the sizes in {region}")
    if any(axis >= value.ndim for axis in region.axes):
        raise Unsupported(f"{region} names an axis that the wire does not have")
    return region.mask(value.shape, sizes)


def _other_values(rng: np.random.Generator, value: Array, gently: bool) -> Array:
    if value.dtype == BOOL:
        return ~value
    if is_float(value.dtype):
        scale = 1 if gently else 1e4 if value.dtype.itemsize > 2 else 1e2
        noise = normal(rng, value.shape)
        return np.asarray(np.copysign(1 + np.abs(noise) / 4, noise) * scale, value.dtype)
    if is_integer(value.dtype) and not gently:
        return np.asarray(value + rng.choice([-101, -37, 53, 97], value.shape)).astype(value.dtype)
    # Values that the wire holds elsewhere are valid as indices, and so is 0.
    others = rng.permuted(value)
    return np.where(others == value, np.zeros_like(value), others)


def _overflowed(values: Sequence[Value]) -> bool:
    arrays = (array for value in values for array in arrays_in(value))
    return any(holds_floats(array) and not np.isfinite(array).all() for array in arrays)
