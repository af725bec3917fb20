"""One group alone, on the precise values of what it reads, so that no overflow spreads to it."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, replace

import numpy as np

from ...graph import EvaluationError, Wire
from ...graph.dtypes import Array, DType, widened
from ..check.deviation import deviation, largest
from ..check.findings import Difference, difference_at
from ..check.trace import Trace
from ..check.values import Value, computable, holds_floats
from .groups import GroupFunction
from .narrowing import casts
from .ranges import float_capacity, holds_mask, is_narrow

_SPELLED_OUT = 1e9  # a larger number is given with an exponent
_MASKED = -5000  # converters clamp a mask to the lowest float16, or to -1e4


@dataclass(frozen=True)
class Overflow:
    """A value that is finite in the precise type, and not in the narrow one."""

    sentence: str
    of_mask: bool = False  # a mask at the end of the type is pushed over it, and still masks


class Alone:
    """`trace` gives the exact model's values. The `narrow` taps are those that other groups give.

    Such a tap may not fit its type, as below a Pow that overflows or a mask that was clamped. That
    is no fault of this group: it is listed in `oversized`, and read as the type's last number.
    """

    def __init__(self, function: GroupFunction, trace: Trace, narrow: Container[Wire]) -> None:
        self.function, self._trace = function, trace
        wanted = [*function.taps, *function.exact]
        self.precise = dict(zip(wanted, trace.attempt(wanted), strict=True))
        self.oversized: set[Wire] = set()
        self._given = {
            wire: self._fitted(tap, wire) if tap in narrow else self.precise[tap]
            for tap, wire in zip(function.taps, function.inputs, strict=True)
        }
        self.values = self._run(trace, dict(self._given))
        pairs = zip(function.exact, function.results, strict=True)
        self.results = {old: self.values[new] for old, new in pairs}

    def _fitted(self, tap: Wire, wire: Wire) -> Value:
        value = self.precise[tap]
        for node in self.function.nodes if holds_floats(value) else ():
            if node.inputs == (wire,) and casts(node) and is_narrow(node.output.fact.known_dtype):
                limit = float_capacity(node.output.fact.dtype).high
                if (beyond := (np.abs(value) > limit) & np.isfinite(value)).any():
                    self.oversized.add(tap)
                    return np.where(beyond, np.clip(value, -limit, limit), value)
        return value

    def _run(self, trace: Trace, values: dict[Wire, Value]) -> dict[Wire, Value]:
        for node in self.function.nodes:
            results = trace.results(node, [values[wire] for wire in node.inputs])
            values.update(zip(node.outputs, results, strict=True))
        return values

    @property
    def obstacle(self) -> EvaluationError | None:
        """What keeps the precise side from being computed."""
        return _failure(self.precise.values())

    @property
    def failure(self) -> EvaluationError | None:
        return _failure(self.results.values())

    @property
    def error(self) -> float | None:
        return largest(map(self._error_of, self.results))

    def _error_of(self, wire: Wire) -> float | None:
        """What is masked on both sides is left out: any very low number does that equally well."""
        before, after = self.precise[wire], self.results[wire]
        if _comparable(before, after) and before.size and before.min() < _MASKED:
            seen = ~((before < _MASKED) & (after < _MASKED) & (before < -self._limit))
            before, after = before[seen], after[seen]
        return deviation(before, after).error

    @property
    def _limit(self) -> float:
        types = (x.dtype for x in self.values.values() if holds_floats(x) and is_narrow(x.dtype))
        return min((float_capacity(each).high for each in types), default=np.inf)

    def difference(self) -> Difference:
        """Where its worst result is furthest off."""
        old = max(self.results, key=lambda wire: self._error_of(wire) or 0)
        if isinstance(after := self.results[old], EvaluationError):
            return Difference(old.name, None, "a value", f"an error ({after})")
        return furthest(old.name, self.precise[old], after)

    def overflow(self, op: str) -> Overflow | None:
        """The first one. It need not reach a result: to divide by infinity gives zero."""
        suspects = [
            wire
            for wire, value in self.values.items()
            if wire.node.inputs and holds_floats(value)
            if is_narrow(value.dtype) and not np.isfinite(value).all()
        ]
        wide = self._in_float64() if suspects else {}
        for wire in suspects:
            if (lost := lost_in(wide[wire], self.values[wire])) is not None:
                got = self.values[wire]
                return self._described(wire, op, wide[wire][lost], got[lost], got.dtype)
        for old, got in self.results.items():  # such as by a constant that is stored as infinite
            if (lost := lost_in(self.precise[old], got)) is not None:
                dtype = self.values[suspects[-1]].dtype if suspects else got.dtype
                return self._described(None, op, self.precise[old][lost], got[lost], dtype)
        return None

    def _in_float64(self) -> dict[Wire, Value]:
        trace = self._trace.fresh()
        trace.context = replace(trace.context, wide=True)
        given = self._given.items()
        return self._run(trace, {wire: widened(x) if holds_floats(x) else x for wire, x in given})

    def _described(
        self, wire: Wire | None, op: str, wanted: Array, got: Array, dtype: DType
    ) -> Overflow:
        """`wire` is the first that has it, if that is known."""
        subject, source, narrows = op, wire, f"{dtype} ends"
        while source and casts(source.node):
            source = source.node.inputs[0]
        if source in self.function.inputs:
            subject = f"an input of {op}"
        elif source and not source.node.inputs:
            subject = f"a constant of {op}"
        elif source:
            subject = source.node.op.label
            narrows = narrows if source is wire else f"is then cast to {dtype}, which ends"
        wanted, got = computable(wanted), computable(got)
        place, limit = int(np.abs(wanted).argmax()), float_capacity(dtype).high
        value = float(wanted[place])
        if not limit < abs(value) < np.inf:
            return Overflow(f"{subject} gives {got[place]} in place of {number(value)}")
        end = number(limit if value > 0 else -limit)
        of_mask = bool((got == -np.inf).all()) and holds_mask(self.function, self.values, dtype)
        return Overflow(f"{subject} reaches {number(value)}, and {narrows} at {end}", of_mask)


def _failure(values: Iterable[Value]) -> EvaluationError | None:
    return next((each for each in values if isinstance(each, EvaluationError)), None)


def _comparable(before: Value, after: Value) -> bool:
    return holds_floats(before) and holds_floats(after) and before.shape == after.shape


def lost_in(before: Value, after: Value) -> Array | None:
    """The positions of new NaNs and infinities, if there are any."""
    if not _comparable(before, after) or (finite := np.isfinite(after)).all():
        return None
    lost = np.asarray((np.isfinite(before) & ~finite) | (np.isnan(after) & ~np.isnan(before)))
    return lost if lost.any() else None


def furthest(name: str, before: Value, after: Value) -> Difference:
    if not _comparable(before, after):
        return difference_at(name, before, after, None)
    lost = lost_in(before, after)
    return difference_at(name, before, after, (0, np.isfinite(before) if lost is None else lost))


def number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < _SPELLED_OUT else f"{value:.3g}"
