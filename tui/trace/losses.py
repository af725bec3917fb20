"""What the steps of a conversion cost, in words."""

import math

from ...passes import Step
from ...passes.accuracy import Loss, ValueRange
from ...passes.precision.alone import number
from ...passes.precision.inspection import weight_ranges
from ...passes.wording import percent
from .records import LossRecord, Measure, RangeRecord, RangesPicture


def _measure(share: float | None, prefix: str = "") -> Measure:
    return Measure(None, "?") if share is None else Measure(share, prefix + percent(share))


def loss_record(loss: Loss) -> LossRecord:
    decibels, headroom = loss.decibels, loss.headroom
    clipped = [each.clipped for each in loss.ranges if each.quantized]
    reached = None if loss.error is None else loss.output_error  # it reads what has overflowed
    return LossRecord(
        _measure(reached, "~" * loss.estimated),
        _measure(loss.error),
        Measure(None, "") if headroom is None else _measure(1 / headroom if headroom else math.inf),
        "" if decibels is None else f"{decibels:.1f}".replace("inf", "∞"),
        percent(max(clipped)) if any(clipped) else "",
        bool(loss.overflow),
    )


def _range_record(found: ValueRange, is_stored: bool = False) -> RangeRecord:
    beyond = "clipped" if found.quantized else "masked" if found.masks else "too large"
    if found.quantized:
        holds = f"{number(found.low)} … {number(found.high)} in steps of {number(found.smallest)}"
        reach = f"values {number(found.least)} … {number(found.greatest)}"
    else:
        holds = f"{number(found.smallest)} … {number(found.high)}"
        reach = f"largest {number(found.largest)}"
    return RangeRecord(
        "weights" if is_stored else "input" if found.is_input else "result",
        found.wire,
        f"its levels span {holds}"
        if is_stored and found.quantized
        else f"{found.dtype} holds {holds}",
        reach,
        f"{percent(found.clipped)} {beyond}" if found.clipped else "",
        f"{percent(found.flushed)} flushed to zero" if found.flushed else "",
        *_histogram(found),
        not found.quantized,
    )


def _histogram(
    found: ValueRange,
) -> tuple[tuple[int, ...], tuple[float, float], tuple[float, float], tuple[str, str]]:
    """The counts, what they span, and the limits with their labels. Floats go by their exponent."""
    if found.quantized:
        low, high = sorted((found.low, found.high))  # a scale may be negative
        span = min(found.least, low), max(found.greatest, high)
        return found.spread, span, (low, high), (number(low), number(high))
    span = found.first_exponent, found.first_exponent + len(found.counts)
    limits = math.log2(found.smallest / 2), math.log2(found.high)
    return found.counts, span, limits, (number(found.smallest / 2), number(found.high))


def _has_limits(found: ValueRange) -> bool:
    """A quantizer that takes its scale from infinite values has none."""
    return math.isfinite(found.high - found.low)


def weights_picture(step: Step) -> RangesPicture:
    """A single number is left out unless the type cannot hold it."""
    shown = (x for x in weight_ranges(step) if x.size > 1 or x.clipped or x.flushed)
    return RangesPicture(tuple(_range_record(x, True) for x in shown if _has_limits(x)))


def ranges_picture(step: Step) -> RangesPicture | None:
    ranges = list(filter(_has_limits, step.loss.ranges if step.loss else ()))
    ordered = sorted(ranges, key=lambda each: not each.is_input)
    return RangesPicture(tuple(map(_range_record, ordered))) if ranges else None
