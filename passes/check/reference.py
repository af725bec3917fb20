"""How far rounding alone can move a result.

The old side runs in float64, which shows how wrong it was itself. It then runs again with each
value jittered by about one rounding, which shows how wrong it could as well have been.
"""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from functools import cached_property

import numpy as np

from ...graph import Context, EvaluationError, FileOp, Node, Op, Wire
from ...graph.dtypes import FLOAT32, Array, DType, is_float, widened
from ...graph.evaluator import run_node, schedule
from ...graph.rewrite import Outside
from ...graph.traits import Purpose, Trait
from .rounding import adds_exactly, magnitudes, precision, relative_floor, slack
from .trace import Trace
from .values import Value, arrays_in, holds_floats, is_array, is_sequence, subsample

_JITTERED_RUNS = 10
_EDGE_RUNS = 32  # about half of them give a number, and those must show how far it can range
_HOPELESS = 300  # a difference of this many times what jitter does needs no further runs
_MANY = 512
_PIECE = 1 << 16  # elements compared at once: whole temporaries in float64 would dwarf the tensor
_KEPT_BYTES = 64 << 20  # of one jittered run, so that all of them stay well under a gigabyte

Excess = tuple[int, Array]
"""One of the arrays in a value, and the positions at which it is wrong."""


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


def _suspects(
    old: Array, new: Array, truth: Array, tolerance: Callable[[Array, Array], Array]
) -> Array:
    """Where the new value is not within the tolerance, or the old one is not finite."""
    found, flat = np.empty(old.size, bool), [each.ravel() for each in (old, new, truth)]
    for start in range(0, old.size, _PIECE):
        piece = slice(start, start + _PIECE)
        before, after, true = (widened(each[piece]) for each in flat)
        found[piece] = ~(np.abs(after - true) <= tolerance(before, true)) | ~np.isfinite(before)
    return found.reshape(old.shape)


class Float64Reference:
    """What the nodes `inside` give for the wanted wires when next to nothing is rounded."""

    def __init__(
        self,
        wanted: Sequence[Wire],
        inside: Iterable[Node[Op]],
        read: Callable[[Wire], Value],
        trace: Trace,
        lowered: Container[Node[Op]] = (),
        rounded: Container[Node[Op]] | None = None,
    ) -> None:
        """`read` gives the wires outside. Only `rounded` nodes are jittered, if they are named."""
        outside = Outside(set(inside))
        self._wanted, self._lowered, self._rounded = wanted, lowered, rounded
        self._nodes = schedule(wanted, outside)
        self._reads = Counter([*wanted, *(wire for node in self._nodes for wire in node.inputs)])
        self._given = {wire: read(wire) for wire in self._reads if wire in outside}
        self._trace = trace
        self._units = 1.0
        self._before_steps: dict[Wire, Value] = {}
        self._jittered: dict[int, dict[Wire, Value]] = {}
        self._accidents: set[str] = set()
        with np.errstate(all="call", call=self._note_accident):
            self.values = self._run(None)

    def excess(self, wire: Wire, old: Value, new: Value) -> Excess | None:
        """Where the new value is off by more than rounding. Both have the same layout."""
        for item, (before, after) in enumerate(zip(arrays_in(old), arrays_in(new), strict=True)):
            judge = self._float_excess if is_float(before.dtype) else self._whole_excess
            if (wrong := np.asarray(judge(wire, item, before, after))).any():
                return item, wrong
        return None

    @cached_property
    def _inner_gain(self) -> float:
        """What a value that underflows inside a lowered op may then be multiplied by.

        Jitter does not reach there, as it does not reach the weights inside an Attention.
        """
        nodes = (n for n in self._nodes if n in self._lowered and Trait.CONTRACTS in n.traits)
        operands = (self._given.get(wire) for node in nodes for wire in node.inputs)
        narrow = (widened(subsample(x)) for x in operands if holds_floats(x) and x.itemsize < 4)
        return max((np.abs(x).max(initial=0, where=np.isfinite(x)) for x in narrow), default=0)

    def _note_accident(self, what: str, _: int) -> None:
        self._accidents.add(what)

    def _whole_excess(self, wire: Wire, item: int, old: Array, new: Array) -> Array:
        """Integers must be equal, except where the old side's own rounding decided them."""
        wrong = old != new
        if any(map(holds_floats, self._given.values())):
            for run in (None, *range(_JITTERED_RUNS)):
                other = self._result(run, wire, item, old) if np.any(wrong) else None
                wrong = wrong if other is None else wrong & (other == old)
        return wrong

    def _float_excess(self, wire: Wire, item: int, old: Array, new: Array) -> Array:
        limits, floor = precision(old.dtype), relative_floor(old.dtype, self._units)
        truth = self._result(None, wire, item, old)
        truth = old if truth is None else truth
        few_old, few_true = widened(subsample(old)), widened(subsample(truth))
        ordinary = magnitudes(few_true)[0]
        usual = magnitudes(np.where(np.abs(few_true) <= 64 * ordinary, few_old - few_true, 0))[0]
        least = limits.tiny * max(1, self._inner_gain / 16)

        def tolerance(old: Array, truth: Array) -> Array:
            own = np.abs(old - truth)
            return floor * (np.abs(truth) + ordinary) + 3 * own + 4 * usual + least

        suspects = _suspects(old, new, truth, tolerance)  # the rest looks at these alone
        whole, true = old, truth
        old, new, truth = (widened(each[suspects]) for each in (old, new, truth))
        size, error, allowed = np.abs(truth), np.abs(new - truth), tolerance(old, truth)
        wrong = np.isfinite(old) & np.isfinite(truth) & ~(error <= allowed)
        wrong &= ~(np.isinf(new) & (np.sign(new) * truth > limits.largest / 2))
        noise = np.zeros(old.shape)
        enough = 4 if self._before_steps else 1  # a step flips on some runs only
        for run in range(_JITTERED_RUNS):
            hopeless = wrong & (error > _HOPELESS * (allowed + noise))
            if not wrong.any() or (run > enough and 2 * hopeless.sum() > wrong.sum()):
                break
            if (shaken := self._result(run, wire, item, whole)) is not None:
                worst = np.abs(shaken - true).max(initial=0, where=np.isfinite(true))
                clear = wrong & (error > allowed + 4 * worst)
                if whole.size >= _MANY and not self._before_steps and clear.any():
                    wrong = clear  # among so many elements, one run shows what jitter can do
                    break
                shaken = shaken[suspects]
                noise = np.fmax(noise, np.abs(shaken - truth))
                no_digits = np.isinf(new) & (8 * noise > size) & (size > 0)
                wrong &= ~((error <= allowed + 4 * noise) | no_digits)
        lost, places = self._lost_non_finite(old, new, truth), np.flatnonzero(suspects)
        if (mended := lost & np.isnan(old) & np.isfinite(new)).any():
            lost[mended] = ~self._nan_by_chance(wire, item, whole, places[mended], new[mended])
        suspects.flat[places] = wrong | lost
        return suspects

    def _nan_by_chance(self, wire: Wire, item: int, old: Array, places: Array, new: Array) -> Array:
        """Which of these NaNs the old side's rounding could as well have made the `new` number.

        The root of x/100 * 2 - y/100 * 1.75 at (3.5, 4) is NaN or about 0, as the quotients happen
        to round. So only what was rounded is jittered here, and both outcomes must then occur.
        The 0/0 of (x - 1) / (x - 1) needed no rounding, and stays.
        """
        low, high = np.full(new.shape, np.nan), np.full(new.shape, np.nan)
        stays, excused = np.zeros(new.shape, bool), np.zeros(new.shape, bool)
        for run in range(_EDGE_RUNS):
            arrays = arrays_in(self._run(np.random.default_rng(run), inexact_only=True).get(wire))
            if item >= len(arrays) or arrays[item].shape != old.shape:
                break
            shaken = widened(arrays[item].flat[places])
            stays |= np.isnan(shaken)
            shaken[np.isinf(shaken)] = np.nan
            low, high = np.fmin(low, shaken), np.fmax(high, shaken)
            margin = high - low + relative_floor(old.dtype, self._units) * np.abs(new)
            excused = stays & (low - margin <= new) & (new <= high + margin)
            if excused.all() or (run >= _JITTERED_RUNS and np.isnan(low).any()):
                break
        return excused

    def _lost_non_finite(self, old: Array, new: Array, truth: Array) -> Array:
        """A NaN or an infinity must stay, unless it only came of the limits of floats."""
        lost_nan = np.isnan(old) & np.isnan(truth) & ~np.isnan(new)
        lost_infinity = np.isinf(old) & (old == truth) & (new != old)
        lost = lost_nan | lost_infinity
        if not lost.any():
            return lost
        given = (array for value in self._given.values() for array in arrays_in(value))
        if any(holds_floats(array) and not np.isfinite(array).all() for array in given):
            return lost if self._trace.sample.given else lost_infinity & ~np.isnan(new)
        if self._accidents & {"overflow", "underflow"}:
            return np.zeros_like(lost)
        if "divide by zero" in self._accidents:  # as in log(1 - sigmoid(40))
            return lost_nan | (lost_infinity & ~np.isfinite(new))
        return lost

    def _result(self, run: int | None, wire: Wire, item: int, like: Array) -> Array | None:
        """An array of the true run or of a jittered one, unless it failed or has another shape."""
        arrays = arrays_in((self.values if run is None else self._jittered_run(run)).get(wire))
        return arrays[item] if item < len(arrays) and arrays[item].shape == like.shape else None

    def _jittered_run(self, run: int) -> dict[Wire, Value]:
        """Its number is its seed, so one that is too large to keep can be made again."""
        if run in self._jittered:
            return self._jittered[run]
        values = self._run(np.random.default_rng(run))
        if sum(x.nbytes for value in values.values() for x in arrays_in(value)) <= _KEPT_BYTES:
            self._jittered[run] = values
        return values

    def _run(
        self, rng: np.random.Generator | None, inexact_only: bool = False
    ) -> dict[Wire, Value]:
        context = self._trace.context
        context = dataclasses.replace(context, wide=True, max_bytes=4 * context.max_bytes)
        uses, values = self._reads.copy(), dict(self._given)
        if rng is not None and not inexact_only:
            read = (w for node in self._nodes if self._is_rounded(node) for w in node.inputs)
            for wire in dict.fromkeys(wire for wire in read if wire in values):
                values[wire] = self._jitter(wire, values[wire], rng)
        for node in self._nodes:
            inputs = [values[wire] for wire in node.inputs]
            try:
                results = self._results(node, inputs, context, rng, inexact_only)
            except EvaluationError:
                return {}
            values.update(zip(node.outputs, results, strict=True))
            for wire in node.inputs:
                uses[wire] -= 1
                if not uses[wire]:
                    del values[wire]
        return {wire: values[wire] for wire in self._wanted}

    def _is_rounded(self, node: Node[Op]) -> bool:
        return self._rounded is None or node in self._rounded

    def _results(
        self,
        node: Node[Op],
        inputs: list[Value],
        context: Context,
        rng: np.random.Generator | None,
        inexact_only: bool,
    ) -> list[Value]:
        if not node.is_operation:
            return run_node(node, (), self._trace.context)  # a weight is widened only for its use
        if _jumps(node) and rng is None:
            self._before_steps.update(zip(node.inputs, inputs, strict=True))
        elif _jumps(node):
            inputs = list(map(self._at_step, node.inputs, inputs))
        if _undoes_a_cast(node) and holds_floats(inputs[0]):
            inputs[0] = inputs[0].astype(node.inputs[0].fact.dtype)
        if rng is not None and not inexact_only and self._is_rounded(node):
            inputs = self._jitter_terms(node, inputs, rng)
        inputs = [_each(widened, value) for value in inputs]
        results = by_reference(node, inputs, context) if node in self._lowered else None
        results = [_each(widened, value) for value in results or run_node(node, inputs, context)]
        if rng is None:
            self._units = max(self._units, slack(node, inputs, results[0]))
        elif Trait.MOVES not in node.traits and not _jumps(node) and self._is_rounded(node):
            least = 1 if Trait.NEAR_ONE in node.traits else 0
            pairs = zip(node.outputs, results, strict=True)
            if inexact_only:
                return [self._jitter_inexact(wire, value, rng) for wire, value in pairs]
            return [self._jitter(wire, value, rng, least) for wire, value in pairs]
        return results

    def _jitter(
        self, wire: Wire, value: Value, rng: np.random.Generator, least: float = 0
    ) -> Value:
        if not holds_floats(value) or (wire.fact.value is not None and not least):
            return value
        if wire.fact.value is not None:  # a tiny constant that stands alone may be an epsilon
            least = min(least, float(np.abs(value).max(initial=0, where=np.isfinite(value))))
        return self._shaken(value, wire.fact.known_dtype or value.dtype, rng, least)

    def _jitter_inexact(self, wire: Wire, value: Value, rng: np.random.Generator) -> Value:
        if not holds_floats(value) or wire.fact.known_dtype is None:
            return value
        exact = value.astype(wire.fact.dtype) == value
        return np.where(exact, value, self._jitter(wire, value, rng))

    def _jitter_terms(
        self, node: Node[Op], inputs: list[Value], rng: np.random.Generator
    ) -> list[Value]:
        """Constants are exact, but a sum of nothing else still rounds at the size of its terms."""
        terms = node.traits.terms
        if Trait.POLYNOMIAL not in node.traits or not isinstance(terms, int) or terms < 2:
            return inputs
        if any(wire.fact.value is None for wire in node.inputs):
            return inputs
        inputs = list(inputs)
        for slot, (wire, value) in enumerate(zip(node.inputs, inputs, strict=True)):
            if holds_floats(value):
                dtype = wire.fact.dtype if wire.fact.dtype.itemsize >= 4 else FLOAT32  # of the sum
                if not adds_exactly(value, terms, dtype):
                    inputs[slot] = self._shaken(value, dtype, rng)
        return inputs

    def _shaken(
        self, value: Array, dtype: DType, rng: np.random.Generator, least: float = 0
    ) -> Array:
        reach = max(precision(dtype).epsilon, relative_floor(dtype, self._units) / 4)
        wide = widened(value)
        step = np.asarray(rng.uniform(-reach, reach, wide.shape))
        step *= np.abs(wide) + least
        still = ~np.isfinite(step) | (step == 0)
        step += wide
        np.copyto(step, wide, where=still)
        return step

    def _at_step(self, wire: Wire, shaken: Value) -> Value:
        """What needed no rounding stays exact before a step, so that ties are still ties."""
        truth = self._before_steps.get(wire)
        if not holds_floats(truth) or not is_array(shaken) or truth.shape != shaken.shape:
            return shaken
        exact = truth.astype(wire.fact.known_dtype or truth.dtype) == truth
        return np.where(exact, truth, truth + 4 * (shaken - truth))


def _each(function: Callable[[Array], Array], value: Value) -> Value:
    if is_sequence(value):
        return [_each(function, item) for item in value]
    return function(value) if is_array(value) else value


def _jumps(node: Node[Op]) -> bool:
    return Trait.JUMPS in node.traits and not node.op.bodies


def _undoes_a_cast(node: Node[Op]) -> bool:
    """A cast to a narrow float and back is meant to round, so it does in float64 too.

    Ops that only move elements may lie between the two.
    """
    if Trait.CONVERTS not in node.traits or not node.traits.uses_as(0, Purpose.CARRIED):
        return False
    narrow, wide = node.inputs[0].fact.known_dtype, node.output.fact.known_dtype
    if narrow is None or wide is None or not is_float(narrow) or narrow.itemsize >= wide.itemsize:
        return False
    above = node.inputs[0].node
    while above.inputs and Trait.MOVES in above.traits:
        above = above.inputs[0].node
    return Trait.CONVERTS in above.traits and above.traits.uses_as(0, Purpose.CARRIED)
