"""Finding the constant of the first model that a narrow one is a rounding of.

A narrow constant stands for an interval around each element: one step of its levels, or one unit in
the last place of its float type. A constant that lies in all those intervals is its original. The
step is found without knowing how the levels are packed: they are read once as they are, and once
with each lowest bit flipped.

    levels [2, -5] with scale 0.1 read as [0.2, -0.5], and flipped as [0.3, -0.6]
    [0.23, -0.48] is an original; [0.23, -0.38] is not, and neither is any under the scale 0.2

Tools also transpose and join weights before they round them, and fold other constants into them.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple, cast

import ml_dtypes
import numpy as np

from ...graph import Context, Graph, Node, Op, Wire
from ...graph.bodies import nodes_within
from ...graph.dtypes import FLOAT32, Array, DType, accumulator, is_float
from ...graph.evaluator import compute, schedule
from ...graph.op import content_key
from ..check.rounding import precision
from ..collapse import PUSH_SPLIT_DOWN
from ..declutter import DECLUTTER
from ..expand import EXPAND
from ..fold import FOLD_CONSTANTS
from ..pipeline import run_passes
from ..timeline import Timeline
from .narrowing import casts, dequantizes, holds_floats

_GLANCE = 24  # elements that are compared before all are
_CHUNK = 1 << 18  # elements that are compared at once
_FOLDING = 16 * precision(FLOAT32).epsilon  # what a tool's arithmetic on a weight may cost
_MOSTLY = 0.9  # of the elements, for the rest to be taken for changes
_TUNED_STEPS = 2  # in the mean; plain rounding has 0.29
_TUNED_ERROR = 0.3  # relative; three bits cost about 0.2, and other weights 1.4
_TUNED_SHARE = 0.002  # of the elements are over a step away; fewer are single wrong ones
_BIAS = 0.3  # a correlation
_OUTLIER = 12  # standard deviations; the columns that are rounded last take up most of the error
_COARSEST = 4  # times the largest weight; even with two levels, a step is only twice that
_NEAR_LARGEST = 1 / 8  # converters clamp to the type's largest number, or to 1e4 in float16


@dataclass(frozen=True)
class Rounded:
    value: Array
    dtype: DType  # the narrowest float type that it went through
    step: Array | None = None  # between the levels at each element
    saturated: Callable[[], Array] | None = None  # which elements have an outermost level

    def part(self, index: Any) -> "Rounded":
        step, whole = self.step, self.saturated
        saturated = whole and (lambda: whole()[index])
        return Rounded(
            self.value[index], self.dtype, step if step is None else step[index], saturated
        )

    def radius(self) -> Array:
        """How far from each element its original may lie."""
        size = np.abs(self.value.astype(accumulator(self.value.dtype), copy=False))
        limits = precision(self.dtype)
        size = np.where(np.isfinite(size), size, 0)
        radius = size * max(limits.epsilon, _FOLDING) + limits.tiny * limits.epsilon
        return radius if self.step is None else radius + self.step

    def distance(self, original: Array) -> float:
        """The mean distance in radii, or infinity if it is no rounding of the original."""
        value = self.value.astype(accumulator(self.value.dtype), copy=False)
        apart = np.abs(value - original) / self.radius()
        if not (far := ~(apart <= 1)).any():
            return float(apart.mean()) if apart.size else 0.0
        was, now = original[far], value[far]
        limits, outward = precision(self.dtype), np.sign(was) * np.sign(now) >= 0
        large = (np.abs(was) > limits.largest) & (np.abs(now) >= limits.largest * _NEAR_LARGEST)
        small = (
            (was != 0) & (np.abs(was) < limits.tiny * limits.epsilon) & (np.abs(now) <= limits.tiny)
        )
        excused = ((large | small) & outward) | (was == now) | (np.isnan(was) & np.isnan(now))
        if not excused.all() and self.saturated:
            excused |= self.saturated()[far] & outward & (np.abs(was) > np.abs(now))
        return float(np.where(far, 1, apart).mean()) if excused.all() else np.inf

    def glance(self, original: Array) -> float:
        places = np.unravel_index(_places(self.value.size), self.value.shape or (1,))
        flat = self if self.value.ndim else self.part(None)
        return flat.part(places).distance(np.atleast_1d(original)[places])

    def fits(self, original: Array) -> bool:
        if self.value.size <= _GLANCE:
            return self.glance(original) < np.inf
        rows = max(1, _CHUNK * len(original) // original.size)
        parts = (slice(start, start + rows) for start in range(0, len(original), rows))
        return self.glance(original) < np.inf and all(
            self.part(each).distance(original[each]) < np.inf for each in parts
        )

    def resembling(self, original: Array) -> Array | None:
        """For a constant that is no rounding of it: one that differs only where this one must.

        That is a multiple of the original, or the original with a few elements changed.
        """
        value, wide = self.value.astype(original.dtype), accumulator(original.dtype)
        mine, theirs = value.astype(wide, copy=False), original.astype(wide, copy=False)
        near = np.abs(mine - theirs) <= self.radius()
        factor = (mine * theirs).sum(dtype=float) / np.square(theirs).sum(dtype=float)
        if self.fits(scaled := (original * float(factor)).astype(original.dtype)):
            return scaled
        return np.where(near, original, value) if near.mean() >= _MOSTLY else None

    def tuning(self, original: Array) -> float:
        """By how many steps at most it is off, if that is noise as GPTQ leaves. Else infinity.

        Noise is small and has no outliers. It has no mean, as a wrong zero point gives, and does
        not go with the weights, as a wrong scale does.
        """
        weights = original.astype(accumulator(original.dtype), copy=False)
        apart = self.value.astype(weights.dtype, copy=False) - weights
        steps = apart / self.radius()
        spread, most = float(np.sqrt(np.mean(steps**2))), float(np.abs(steps).max())
        noise, signal = float(np.linalg.norm(apart)), float(np.linalg.norm(weights))
        along = abs(float(np.vdot(apart, weights)))
        small = spread <= _TUNED_STEPS and noise <= _TUNED_ERROR * signal
        unbiased = abs(steps.mean()) <= _BIAS * spread and along <= _BIAS * noise * signal
        many = np.mean(np.abs(steps) > 1) >= _TUNED_SHARE
        return most if small and unbiased and many and most <= _OUTLIER * spread else np.inf

    def clamps(self, original: Array) -> bool:
        """Whether the original is out of the type's range: any element above, or all below."""
        limits = precision(self.dtype)
        largest = max(float(original.max(initial=0)), -float(original.min(initial=0)))
        if 0 < largest < limits.tiny * limits.epsilon:
            return self.step is None
        return largest > limits.largest and not np.array_equal(self.value, original)


@cache
def _places(size: int) -> Array:
    return np.linspace(0, size - 1, min(size, _GLANCE)).astype(np.int64)


class _Leaves:
    """Contains the wires that hold a constant as a file gives it."""

    def __contains__(self, wire: object) -> bool:
        return isinstance(wire, Wire) and not wire.node.inputs


def _cone(wire: Wire) -> tuple[list[Node[Op]], list[Wire], dict[Wire, Array]]:
    """The nodes that compute it from constants, what they read, and those constants."""
    nodes = schedule([wire], _Leaves())
    read = [each for node in nodes for each in node.inputs] or [wire]
    return nodes, read, {each: each.fact.constant() for each in read if each in _Leaves()}


def value_of_constant(wire: Wire) -> Array:
    known = wire.fact.value
    return compute([wire], _cone(wire)[2], Context())[0] if known is None else known


def read_rounded(wire: Wire) -> Rounded:
    """The wire follows from constants alone."""
    nodes, read, leaves = _cone(wire)
    coded = [node.inputs[0] for node in nodes if reads_levels(node)]
    floats = (each.fact.dtype for each in (*read, wire) if holds_floats(each) and each not in coded)
    dtype = max(floats, key=lambda each: precision(each).epsilon)
    if not coded:
        return Rounded(compute([wire], leaves, Context())[0], dtype)
    source = max(coded, key=lambda each: cast("int", each.fact.size))  # the rest are zero points
    (levels,) = compute([source], dict(leaves), Context())

    def reading(given: Array) -> Array:
        (found,) = compute([wire], leaves | {source: given}, Context())
        return found.astype(accumulator(found.dtype), copy=False)

    @cache
    def saturated() -> Array:
        outermost = _outermost(levels)
        return reading(np.where(outermost, _neighbours(levels), levels)) != value

    value = reading(levels)
    step = np.asarray(reading(_neighbours(levels)) - value)
    return Rounded(value, dtype, _credible(np.abs(step, out=step), value), saturated)


def _credible(step: Array, value: Array) -> Array:
    """A row whose step dwarfs the whole matrix could stand for anything: it gets the others'."""
    if value.ndim < 2:
        return step
    limit = _COARSEST * max(value.max(initial=0), -value.min(initial=0))
    if step.max(initial=0) <= limit or not (usual := step.max(initial=0, where=step <= limit)):
        return step
    return np.minimum(step, usual)


def reads_levels(node: Node[Op]) -> bool:
    return dequantizes(node) or (
        casts(node) and holds_floats(node.output) and not holds_floats(node.inputs[0])
    )


def _outermost(levels: Array) -> Array:
    """Which are at an end of a range that quantizers use, with no level beyond."""
    if is_float(levels.dtype):
        ends = [precision(levels.dtype).largest]
    else:
        top = int(ml_dtypes.iinfo(levels.dtype).max)
        ends = [top, top + 1, top // 2, top // 2 + 1]  # or one bit less, against overflows
        ends += [0, 1, 3, 15] if levels.dtype.name[0] == "u" else []  # or unpacked from a byte
    numbers = levels.astype(FLOAT32)
    return np.isin(numbers, [end for end in (numbers.min(), numbers.max()) if abs(end) in ends])


def _neighbours(levels: Array) -> Array:
    """Types of less than a byte are stored in the low bits of one."""
    bits = levels.view(f"u{levels.dtype.itemsize}")
    flipped = np.asarray(bits ^ 1).view(levels.dtype)
    return np.where(np.isfinite(flipped), flipped, levels) if is_float(levels.dtype) else flipped


class Original(NamedTuple):
    value: Array
    wire: Wire | None = None  # if the first model stores just that


class Originals:
    """The float constants of the first model, at any depth."""

    def __init__(self, first: Graph) -> None:
        self._first = first
        self._stored = _by_size(_constants(first))

    def find(self, rounded: Rounded, dtype: DType, likely: Iterable[Wire] = ()) -> Original | None:
        """Of several that fit, one of the `likely` wires, or else the nearest."""
        if not rounded.value.size:
            return Original(rounded.value.astype(dtype))
        with np.errstate(all="ignore"):
            for wire in _alike(rounded, dtype, likely):
                if rounded.fits(wire.fact.constant()):
                    return Original(wire.fact.constant(), wire)
            return (
                _nearest(rounded, dtype, self._stored)
                or self._joined(rounded, dtype, self._stored)
                or _nearest(rounded, dtype, self._folded)
            )

    @np.errstate(all="ignore")
    def before_tuning(self, rounded: Rounded, dtype: DType) -> Original | None:
        """For quantized weights that are no rounding of any."""
        value = rounded.value
        if rounded.step is None or value.ndim < 2 or value.size <= _GLANCE:
            return None
        alike = (each for each in self._stored.get(value.size, ()) if each.value.dtype == dtype)
        layouts = (each for original in alike for each in _layouts(original, value.shape))
        places = _places(value.size)
        seen = value.flat[places].astype(float)
        nearest = min(
            layouts, key=lambda x: float(np.abs(x.value.flat[places] - seen).sum()), default=None
        )
        return nearest if nearest and rounded.tuning(nearest.value) < np.inf else None

    @cached_property
    def _folded(self) -> dict[int, list[Original]]:
        """What folding makes of them, such as the weights of a Conv with a BatchNorm in them."""
        timeline = Timeline(self._first.copy(), None)
        run_passes(timeline, [FOLD_CONSTANTS])
        found = list(_constants(timeline.graph))
        run_passes(timeline, [EXPAND, FOLD_CONSTANTS, DECLUTTER, PUSH_SPLIT_DOWN, FOLD_CONSTANTS])
        return _by_size(Original(each.value) for each in (*found, *_constants(timeline.graph)))

    def _joined(
        self, rounded: Rounded, dtype: DType, known: dict[int, list[Original]]
    ) -> Original | None:
        shape = rounded.value.shape
        for axis, length in enumerate(shape):
            across = rounded.value.size // length
            widths = sorted({n // across for n in known if n % across == 0 < n < across * length})
            pieces: list[Array] = []
            start = 0
            while start < length:
                ends = (start + width for width in reversed(widths) if start + width <= length)
                parts = (rounded.part((*[slice(None)] * axis, slice(start, end))) for end in ends)
                wide = (part for part in parts if part.value.size > 1)
                if not (
                    found := next(filter(None, (_nearest(p, dtype, known) for p in wide)), None)
                ):
                    break
                pieces.append(found.value)
                start += found.value.shape[axis]
            else:
                return Original(np.concatenate(pieces, axis))
        return None


def _alike(rounded: Rounded, dtype: DType, wires: Iterable[Wire]) -> Iterator[Wire]:
    known = (wire for wire in wires if wire.fact.value is not None)
    return (w for w in known if (w.fact.dtype, w.fact.shape) == (dtype, rounded.value.shape))


@np.errstate(all="ignore")
def without_original(rounded: Rounded, dtype: DType, likely: Iterable[Wire]) -> Array:
    """As near to a likely constant as it can be, so that a step shows the fault and no rounding."""
    weights = _alike(rounded, dtype, likely) if rounded.value.size > _GLANCE else ()
    found = (rounded.resembling(wire.fact.constant()) for wire in weights)
    return next(
        (each for each in found if each is not None), rounded.value.astype(dtype, copy=False)
    )


def _nearest(rounded: Rounded, dtype: DType, known: dict[int, list[Original]]) -> Original | None:
    alike = (each for each in known.get(rounded.value.size, ()) if each.value.dtype == dtype)
    layouts = [each for original in alike for each in _layouts(original, rounded.value.shape)]
    ranked = sorted((rounded.glance(each.value), place) for place, each in enumerate(layouts))
    near = (layouts[place] for distance, place in ranked if distance < np.inf)
    return next((each for each in near if rounded.fits(each.value)), None)


def _layouts(original: Original, shape: Sequence[int]) -> Iterator[Original]:
    value = original.value
    yield original if value.shape == shape else Original(value.reshape(shape))
    if value.ndim > 1 and min(value.shape[-2:]) > 1 and value.swapaxes(-1, -2).shape == shape:
        yield Original(value.swapaxes(-1, -2))


def _constants(graph: Graph) -> Iterator[Original]:
    for node in nodes_within(graph.nodes):
        for wire in node.outputs:
            if (value := wire.fact.value if wire.default is None else wire.default) is not None:
                yield Original(value, wire if node.is_literal else None)
        if node.inputs:
            for setting in node.op.settings().values():
                if isinstance(setting, np.ndarray):
                    yield Original(cast("Array", setting))


def _by_size(originals: Iterable[Original]) -> dict[int, list[Original]]:
    distinct: dict[Hashable, Original] = {}
    for each in originals:
        if is_float(each.value.dtype):
            distinct.setdefault(content_key(each.value), each)
    found: dict[int, list[Original]] = defaultdict(list)
    for each in distinct.values():
        found[each.value.size].append(each)
    return found
