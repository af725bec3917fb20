"""Telling rounding from a real difference, with no tolerance for the user to tune.

`slight_error` accepts what is plainly within a few units in the last place. For the rest, `Truth`
runs the old side in float64 to see how wrong the old side was itself, and then with jittered
values to see how far rounding can move each element.
"""

from __future__ import annotations

import dataclasses
import math
from collections import Counter
from collections.abc import Callable, Container, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from ...graph import Context, EvaluationError, FileOp, Node, Op, Wire
from ...graph.dtypes import FLOAT64, Array, DType, is_float, widened
from ...graph.evaluator import run_node
from .traits import ACTIVATIONS, CONTRACTING, MOVING, jumps, kind, sum_length
from .values import (
    Value,
    arrays_in,
    computable,
    glimpse,
    holds_floats,
    is_array,
    is_sequence,
    same_layout,
    size_of,
)

_JITTERED_RUNS = 10
_HOPELESS = 300  # a difference of this many times what jitter does needs no further runs


class Precision(NamedTuple):
    epsilon: float
    tiny: float  # results below this may be flushed to zero
    largest: float


@cache
def precision(dtype: DType) -> Precision:
    limits: Any = ml_dtypes.finfo(dtype)
    # Library functions in float64 are not good to the last place.
    return Precision(max(float(limits.eps), 2.0**-46), float(limits.tiny), float(limits.max))


def slack(node: Node[Op], inputs: Sequence[Value], output: Value) -> float:
    """The units in the last place that another order of this node's sums may cost."""
    terms = sum_length(kind(node), list(map(size_of, inputs)), size_of(output))
    return math.sqrt(terms) if kind(node) in CONTRACTING else math.log2(2 * terms)  # pairwise


def _relative_floor(dtype: DType, units: float) -> float:
    """Types narrower than float32 are summed in float32, so long sums cost them nothing."""
    epsilon = precision(dtype).epsilon
    return epsilon * (3 + units) if dtype.itemsize >= 4 else min(2 * epsilon, 0.125)


def _magnitudes(array: Array) -> tuple[float, float]:
    """The size of an ordinary element and of a large one. A mask's -1e9 counts as neither."""
    sizes = np.abs(computable(glimpse(array)))
    sizes = np.sort(sizes[(sizes > 0) & (sizes < np.inf)])
    if not sizes.size:
        return 0.0, 0.0
    ordinary = min(1.5 * float(sizes[sizes.size // 2]), 8 * float(sizes[sizes.size // 10]))
    return ordinary, float(sizes[sizes <= 64 * ordinary][-1])


def slight_error(old: Value, new: Value, units: float) -> float | None:
    """The error relative to the tensor's scale, if it is plainly rounding."""
    if not same_layout(old, new):
        return None
    worst = 0.0
    for before, after in zip(arrays_in(old), arrays_in(new), strict=True):
        if not is_float(before.dtype):
            if not np.array_equal(before, after):
                return None
            continue
        floor, (ordinary, large) = _relative_floor(before.dtype, units), _magnitudes(before)
        if before.size > 4096 and before.itemsize >= 4:
            ordinary = large  # among so many, some small element is a sum of large terms
        before, after = computable(before), computable(after)
        gap = np.asarray(after - before)
        largest = float(np.abs(gap, out=gap).max(initial=0))
        if not largest <= floor * ordinary:
            doubtful = ~(gap <= floor * ordinary)
            a, b, gap = before[doubtful], after[doubtful], gap[doubtful]
            near = (gap <= floor * (np.abs(a) + ordinary)) & (gap < np.inf)
            if not (near | (a == b) | (np.isnan(a) & np.isnan(b))).all():
                return None
            largest = float(gap[near].max(initial=0))
        worst = max(worst, _relative(largest, before))
    return worst


def relative_error(old: Value, new: Value) -> float:
    """The largest finite difference, relative to the tensor's scale."""
    worst = 0.0
    for before, after in zip(arrays_in(old), arrays_in(new), strict=False):
        if before.shape == after.shape and before.dtype.kind not in "OUSc":
            gap = np.abs(after.astype(FLOAT64) - before.astype(FLOAT64))
            worst = max(worst, _relative(float(gap[np.isfinite(gap)].max(initial=0)), before))
    return worst


def _relative(gap: float, array: Array) -> float:
    sizes = np.abs(glimpse(array).astype(FLOAT64))
    return gap and gap / max(gap, float(sizes[np.isfinite(sizes)].max(initial=0)))


def by_reference(node: Node[Op], inputs: Sequence[Value], context: Context) -> list[Value] | None:
    """A file op's outputs by its format's own definition, if that has an answer."""
    assert isinstance(node.op, FileOp)
    try:
        results = node.op.reference(inputs, context)
    except (EvaluationError, ArithmeticError, LookupError, TypeError, ValueError):
        return None
    if results is None:
        return None
    return [np.asarray(result) if np.isscalar(result) else result for result in results]


def _each(function: Callable[[Array], Array], value: Value) -> Value:
    if is_sequence(value):
        return [_each(function, item) for item in value]
    return function(value) if is_array(value) else value


@dataclasses.dataclass
class Truth:
    """What `nodes` make of `given` when next to nothing is rounded."""

    nodes: Sequence[Node[Op]]
    given: Mapping[Wire, Value]
    wanted: Sequence[Wire]
    context: Context
    lowered: Container[Node[Op]]
    strict: bool  # the user gave the inputs, so a NaN among them is meant

    def __post_init__(self) -> None:
        self._accidents: set[str] = set()
        self._units = 1.0
        self._jittered: list[dict[Wire, Value]] = []
        with np.errstate(all="call", call=lambda what, _: self._accidents.add(what)):
            self.values = self._run(None)
        self._out_of_range = bool(self._accidents & {"overflow", "underflow"})

    def excess(self, wire: Wire, old: Value, new: Value) -> tuple[int, Array] | None:
        """The first array of the value that is off by more than rounding, and where it is."""
        pairs = list(zip(arrays_in(old), arrays_in(new), strict=True))
        for item, (before, after) in enumerate(pairs):
            truth = _item(self.values.get(wire), item, before)
            if is_float(before.dtype):
                wrong = self._float_excess(wire, item, before, after, truth)
            else:
                wrong = np.asarray(before != after)
                wrong = wrong & (after != truth) if truth is not None else wrong
                for run in range(_JITTERED_RUNS if wrong.any() and self._rounds() else 0):
                    shaken = _item(self._shaken(run).get(wire), item, before)
                    wrong = wrong if shaken is None else wrong & (shaken == before)
            if wrong.any():
                return item, wrong
        return None

    def _float_excess(
        self, wire: Wire, item: int, old: Array, new: Array, truth: Array | None
    ) -> Array:
        limits, floor = precision(old.dtype), _relative_floor(old.dtype, self._units)
        old, new = widened(old), widened(new)
        truth = old if truth is None else widened(truth)
        size, ordinary = np.abs(truth), _magnitudes(truth)[0]
        own, error = np.abs(old - truth), np.abs(new - truth)
        usual = _magnitudes(np.where(size <= 64 * ordinary, own, 0))[0]
        allowed = floor * (size + ordinary) + 3 * own + 4 * usual + limits.tiny
        sound = np.isfinite(old) & np.isfinite(truth)
        wrong = sound & ~(error <= allowed)
        wrong &= ~(np.isinf(new) & (np.sign(new) * truth > limits.largest / 2))
        noise = np.zeros(old.shape)
        for run in range(_JITTERED_RUNS):
            if not wrong.any():
                break
            shaken = _item(self._shaken(run).get(wire), item, old)
            if shaken is not None:
                noise = np.fmax(noise, np.abs(shaken - truth))
                meaningless = np.isinf(new) & (8 * noise > size) & (size > 0)
                wrong &= ~((error <= allowed + 4 * noise) | meaningless)
            if (
                run
                and wrong.any()
                and (error[wrong] > _HOPELESS * (allowed + noise)[wrong]).mean() > 0.5
            ):
                if not any(map(jumps, self.nodes)) or run > 3:
                    break
        return np.asarray(wrong | self._lost_non_finite(old, new, truth))

    def _lost_non_finite(self, old: Array, new: Array, truth: Array) -> Array:
        """A NaN or an infinity must stay, unless it only came of the limits of floats."""
        meant = np.where(np.isnan(old), np.isnan(truth) & ~np.isnan(new), np.isinf(old))
        meant &= np.isnan(old) | ((old == truth) & (new != old))
        if not meant.any():
            return meant
        given = (array for value in self.given.values() for array in arrays_in(value))
        if any(holds_floats(array) and not np.isfinite(array).all() for array in given):
            return meant if self.strict else meant & np.isinf(old) & ~np.isnan(new)
        if self._out_of_range:
            return np.zeros_like(meant)
        if "divide by zero" in self._accidents:  # as in log(1 - sigmoid(40))
            return meant & ~(np.isinf(old) & np.isfinite(new))
        return meant

    def _rounds(self) -> bool:
        return any(holds_floats(value) for value in self.given.values())

    def _shaken(self, run: int) -> dict[Wire, Value]:
        if run == len(self._jittered):
            self._jittered.append(self._run(np.random.default_rng(run)))
        return self._jittered[run]

    def _run(self, rng: np.random.Generator | None) -> dict[Wire, Value]:
        """With an `rng`, inputs and results are each moved by about one rounding."""
        context = dataclasses.replace(self.context, wide=True, max_bytes=4 * self.context.max_bytes)
        uses = Counter([*self.wanted, *(wire for node in self.nodes for wire in node.inputs)])
        values: dict[Wire, Value] = {}
        for wire, value in self.given.items():
            constant = wire.fact.value is not None  # widened only while it is in use
            values[wire] = value if constant or rng is None else self._jitter(wire, value, rng)
        for node in self.nodes:
            inputs = [values[wire] for wire in node.inputs]
            if rng is not None and jumps(node):
                inputs = [self._at_step(w, v) for w, v in zip(node.inputs, inputs, strict=True)]
            try:
                results = self._wide_results(node, inputs, context)
            except EvaluationError:
                return {}
            if rng is None:
                self._units = max(self._units, slack(node, inputs, results[0]))
                if jumps(node):
                    self._before_steps.update(zip(node.inputs, inputs, strict=True))
            elif kind(node) not in MOVING and not jumps(node):
                results = [
                    self._jitter(w, v, rng) for w, v in zip(node.outputs, results, strict=True)
                ]
            values.update(zip(node.outputs, results, strict=True))
            for wire in node.inputs:
                uses[wire] -= 1
                if not uses[wire]:
                    del values[wire]
        return {wire: values[wire] for wire in self.wanted}

    _before_steps: dict[Wire, Value] = dataclasses.field(default_factory=dict[Wire, Value])

    def _wide_results(self, node: Node[Op], inputs: list[Value], context: Context) -> list[Value]:
        if not node.is_operation:
            return run_node(node, (), self.context)
        if _undoes_a_cast(node) and holds_floats(inputs[0]):
            inputs[0] = inputs[0].astype(node.inputs[0].fact.dtype)
        inputs = [_each(widened, value) for value in inputs]
        results = by_reference(node, inputs, context) if node in self.lowered else None
        return [_each(widened, value) for value in results or run_node(node, inputs, context)]

    def _jitter(self, wire: Wire, value: Value, rng: np.random.Generator) -> Value:
        if not holds_floats(value) or wire.fact.value is not None:
            return value
        dtype = wire.fact.known_dtype or value.dtype
        reach = max(precision(dtype).epsilon, _relative_floor(dtype, self._units) / 4)
        size = np.abs(widened(value)) + (kind(wire.node) in ACTIVATIONS and wire not in self.given)
        step = np.where(np.isfinite(size), size, 0) * rng.uniform(-reach, reach, value.shape)
        return np.where(step == 0, value, value + step)

    def _at_step(self, wire: Wire, shaken: Value) -> Value:
        """What needed no rounding stays exact before a step, so that ties are still ties."""
        truth = self._before_steps.get(wire)
        if not holds_floats(truth) or not is_array(shaken) or truth.shape != shaken.shape:
            return shaken
        exact = truth.astype(wire.fact.known_dtype or truth.dtype) == truth
        return np.where(exact, truth, truth + 4 * (shaken - truth))


def _item(value: Value, item: int, like: Array) -> Array | None:
    arrays = arrays_in(value)
    return arrays[item] if item < len(arrays) and arrays[item].shape == like.shape else None


def _undoes_a_cast(node: Node[Op]) -> bool:
    """A cast to a narrow float and straight back is meant to round, so it rounds in float64 too."""
    if kind(node) != "cast" or kind(node.inputs[0].node) != "cast":
        return False
    narrow, wide = node.inputs[0].fact.known_dtype, node.output.fact.known_dtype
    return (
        narrow is not None
        and wide is not None
        and is_float(narrow)
        and narrow.itemsize < wide.itemsize
    )
