"""What a conversion to narrower types costs, as plain data: `step.loss` and `timeline.remedy`.

An error is a relative L2 error, `‖after − before‖ / ‖before‖`. It is infinite if a value is no
longer finite or a shape differs, and None if it could not be measured.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real

from ..graph import InputError
from .check.deviation import Deviation


def valid_tolerance(given: object) -> float | None:
    if given is None:
        return None
    if not (isinstance(given, Real) and 0 <= float(given) < math.inf):
        raise InputError(f"the tolerance is a relative error such as 0.01, not {given!r}")
    return float(given)


@dataclass(frozen=True)
class ValueRange:
    """The precise values of one wire, against the narrow type that a step holds them in."""

    wire: str
    is_input: bool  # of the step; otherwise it is a result
    dtype: str  # such as `float16` or `uint8`
    quantized: bool
    low: float  # the least and the greatest value that the type holds, with its scale if it has one
    high: float
    smallest: float  # its least magnitude above zero; less than half of that is flushed to zero
    largest: float  # the greatest magnitude among the finite values
    size: int
    first_exponent: int
    counts: tuple[int, ...]  # of magnitudes from 2 ** (first_exponent + k) up to twice that
    clipped: float  # the share of all values that lie beyond `low` or `high`
    flushed: float  # the share of all values that are not zero, and become zero
    masks: bool = False  # a mask puts values at the end of the type on purpose
    least: float = 0
    greatest: float = 0
    spread: tuple[int, ...] = ()  # if quantized: in equal bins across the values and the range

    @property
    def limit(self) -> float:
        return max(-self.low, self.high)

    @property
    def headroom(self) -> float:
        """By what factor the values could grow. Below 1, they do not fit."""
        return self.limit / self.largest if self.largest else math.inf


@dataclass(frozen=True)
class Loss:
    """One step of a conversion, measured on the precise values of what it reads."""

    node: str  # the one that does most of the work
    op: str
    nodes: tuple[str, ...]  # all that it narrows, as a converter is told to leave them out
    error: float | None  # of its own results
    output_error: float | None  # of the worst output, if this step alone is applied
    estimated: bool = False  # whether `output_error` is an estimate
    ranges: tuple[ValueRange, ...] = ()
    overflow: str = ""  # if an overflow or a NaN starts here, the sentence that tells it
    originals: tuple[str, ...] = ()  # the first model's nodes, if these were made of them

    @property
    def decibels(self) -> float | None:
        """Its own ratio of signal to noise."""
        if self.error is None:
            return None
        return -20 * math.log10(self.error) if self.error else math.inf

    @property
    def clipped(self) -> float:
        """The largest share of a wire's values that lie beyond the range of its quantizer."""
        return max((each.clipped for each in self.ranges if each.quantized), default=0.0)

    @property
    def headroom(self) -> float | None:
        """The least among its narrow floats. Quantisers clip, and do not overflow."""
        floats = (each for each in self.ranges if not (each.quantized or each.masks))
        return min((each.headroom for each in floats), default=None)


@dataclass(frozen=True)
class Remedy:
    """The steps to leave out, so that nothing overflows and the tolerance holds."""

    found: bool  # if not, `outputs` are those with every step left out
    steps: tuple[int, ...]  # for --skip, numbered as in a run that skips none
    nodes: tuple[str, ...]
    options: tuple[str, ...]  # what converters call that list
    outputs: Mapping[str, Deviation]  # by a run of that mixed model
    is_everything: bool = False  # nothing is left to narrow
