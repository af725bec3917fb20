"""A closer look at one step of a conversion. It takes time, and so is left until somebody asks."""

from collections.abc import Iterator

import numpy as np

from ...graph import Wire
from ...graph.dtypes import Array
from ...graph.evaluator import schedule
from ..accuracy import ValueRange
from ..check.trace import Trace
from ..check.values import Value
from ..step import Step
from .alone import Alone
from .constants import Rounded, read_rounded
from .groups import AppliedGroup
from .ranges import Capacity, float_capacity, is_narrow, measured

_SAME_STEP = 1e-3  # steps that differ by less come from one scale, and the rounding of products


def precise_and_narrow(step: Step, wire: Wire, trace: Trace) -> tuple[Value, Value] | None:
    """If the step replaces the wire: its precise value, and the step's from precise inputs."""
    if not isinstance(applied := step.detail, AppliedGroup) or wire not in applied.exact:
        return None
    conversion, exact = applied.conversion, applied.exact[wire]
    groups = () if step.loss and step.loss.overflow else conversion.groups
    narrow = {result for group in groups for result in group.results}
    alone = Alone(conversion.function(applied.group), trace, narrow)
    return alone.precise[exact], alone.results[exact]


@np.errstate(all="ignore")
def weight_ranges(step: Step) -> list[ValueRange]:
    """The precise constants of the step against the types that they are stored in."""
    return sorted(_weights(step), key=lambda each: -each.size)


def _weights(step: Step) -> Iterator[ValueRange]:
    if not isinstance(applied := step.detail, AppliedGroup):
        return
    wires = applied.conversion.function(applied.group).originals.values()
    own = {id(wire.fact.value) for wire in wires if wire.node.is_literal}
    for holder, (original, _) in applied.conversion.model.restoration.found.items():
        if not isinstance(holder, Wire):
            continue
        literals = (node.output for node in schedule([holder]) if node.is_literal)
        stored = max(literals, key=lambda wire: wire.fact.constant().size, default=None)
        if stored is None or id(stored.fact.value) not in own:
            continue
        rounded, name = read_rounded(holder), (original.wire or stored).name
        if rounded.step is not None:
            yield _against_levels(name, original.value, rounded, stored)
        elif is_narrow(rounded.dtype):
            yield measured(name, True, original.value, float_capacity(rounded.dtype))


def _against_levels(name: str, precise: Array, rounded: Rounded, stored: Wire) -> ValueRange:
    """The limits are the outermost levels in use. With several scales, the unit is one step."""
    assert rounded.step is not None
    value, step = rounded.value, float(rounded.step.max(initial=0))
    if rounded.step.min(initial=step) < step * (1 - _SAME_STEP):
        steps = np.where(rounded.step > 0, rounded.step, 1)
        precise, value, step = precise / steps, np.rint(value / steps), 1.0
        name = f"{name} ÷ its scales"
    ends = float(value.min(initial=0)), float(value.max(initial=0))
    return measured(name, True, precise, Capacity(stored.fact.dtype, True, *ends, step))
