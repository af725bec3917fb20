"""One group alone, on the precise values of what it reads, so that no overflow spreads to it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ...graph import EvaluationError, Patch, Wire
from ...graph.dtypes import Array, widened
from ...graph.evaluator import schedule
from ...graph.traits import Trait
from ..check.deviation import deviation, largest
from ..check.findings import Difference, difference_at
from ..check.trace import Trace
from ..check.values import Value, computable, holds_floats
from .ranges import float_capacity, is_narrow, reads_mask

_SPELLED_OUT = 1e9  # a larger number is given with an exponent


@dataclass(frozen=True)
class Overflow:
    """A value that is finite in the precise type, and not in the narrow one."""

    sentence: str
    tap: Wire | None = None  # if it is too large as it comes in
    of_mask: bool = False  # a mask at the end of the type is pushed over it, and still masks


class Alone:
    """`patch` is against the graph whose values `trace` gives."""

    def __init__(self, patch: Patch, trace: Trace) -> None:
        self._patch, self._trace = patch, trace
        self._taps = patch.taps
        wanted = [*self._taps, *patch.shunts]
        self.precise = dict(zip(wanted, trace.attempt(wanted), strict=True))
        self.values = self._run(trace, {tap: self.precise[tap] for tap in self._taps})
        self.results = {old: self.values[new] for old, new in patch.shunts.items()}

    def _run(self, trace: Trace, values: dict[Wire, Value]) -> dict[Wire, Value]:
        for node in schedule(self._patch.shunts.values(), values):
            results = trace.results(node, [values[wire] for wire in node.inputs])
            values.update(zip(node.outputs, results, strict=True))
        return values

    @property
    def obstacle(self) -> EvaluationError | None:
        """What keeps the precise side from being computed."""
        return _failure(self.precise)

    @property
    def failure(self) -> EvaluationError | None:
        return _failure(self.results)

    @property
    def error(self) -> float | None:
        return largest(deviation(self.precise[x], new).error for x, new in self.results.items())

    def difference(self) -> Difference:
        """Where its worst result is furthest off."""
        old = max(
            self.results, key=lambda x: deviation(self.precise[x], self.results[x]).error or 0
        )
        before, after = self.precise[old], self.results[old]
        if isinstance(after, EvaluationError):
            return Difference(old.name, None, "a value", f"an error ({after})")
        return furthest(old.name, before, after)

    def overflow(self, op: str) -> Overflow | None:
        """The first one. It need not reach a result: to divide by infinity gives zero."""
        suspects = [
            wire
            for wire, value in self.values.items()
            if wire.node.inputs and wire not in self._taps
            if holds_floats(value) and is_narrow(value.dtype) and not np.isfinite(value).all()
        ]
        wide = self._in_float64() if suspects else {}
        for wire in suspects:
            if (lost := lost_in(wide[wire], self.values[wire])) is not None:
                return self._described(wire, wide[wire], lost, op)
        for old, new in self._patch.shunts.items():
            if (lost := lost_in(self.precise[old], self.values[new])) is not None:
                return self._described(
                    suspects[-1] if suspects else new, self.precise[old], lost, op, new
                )
        return None

    def _in_float64(self) -> dict[Wire, Value]:
        trace = self._trace.fresh()
        trace.context = replace(trace.context, wide=True)
        taps = {tap: self.precise[tap] for tap in self._taps}
        return self._run(trace, {k: widened(v) if holds_floats(v) else v for k, v in taps.items()})

    def _described(
        self, wire: Wire, precise: Array, lost: Array, op: str, shown: Wire | None = None
    ) -> Overflow:
        """`wire` has the narrow type, and `shown` the value that is lost, if that is another."""
        dtype, wanted = self.values[wire].dtype, computable(precise)[lost]
        got = computable(self.values[shown or wire])[lost]
        place, limit = int(np.abs(wanted).argmax()), float_capacity(dtype).high
        while (
            wire not in self._taps
            and Trait.CONVERTS in wire.node.traits
            and len(wire.node.inputs) == 1
        ):
            wire = wire.node.inputs[0]
        if wire.fact.value is not None:
            subject, tap = f"a constant of {op}", None
        else:
            tap = wire if wire in self._taps else None
            subject = f"the input of {op}" if tap else wire.node.op.label
        value = float(wanted[place])
        if not limit < abs(value) < np.inf:
            return Overflow(
                f"{subject} gives {got[place]} in {dtype.name}, in place of {number(value)}"
            )
        ends = number(limit if value > 0 else -limit)
        of_mask = bool((got == -np.inf).all()) and reads_mask(self._patch, self.values, dtype)
        return Overflow(
            f"{subject} reaches {number(value)}, and {dtype.name} ends at {ends}", tap, of_mask
        )


def _failure(values: Mapping[Wire, Value]) -> EvaluationError | None:
    return next((each for each in values.values() if isinstance(each, EvaluationError)), None)


def lost_in(before: Value, after: Value) -> Array | None:
    """The positions of new NaNs and infinities, if there are any."""
    if not (holds_floats(before) and holds_floats(after) and before.shape == after.shape):
        return None
    if (finite := np.isfinite(after)).all():
        return None
    lost = np.asarray((np.isfinite(before) & ~finite) | (np.isnan(after) & ~np.isnan(before)))
    return lost if lost.any() else None


def furthest(name: str, before: Value, after: Value) -> Difference:
    if not (holds_floats(before) and holds_floats(after) and before.shape == after.shape):
        return difference_at(name, before, after, None)
    lost = lost_in(before, after)
    return difference_at(name, before, after, (0, np.isfinite(before) if lost is None else lost))


def number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < _SPELLED_OUT else f"{value:.3g}"
