"""Judging the groups of a conversion by measurement.

A group is `lossy`, or `broken` if it overflows or makes a NaN. Each is run alone, so in a norm
whose Pow overflows, the Pow is broken, the ReduceMean that cannot take its result is not blamed
again, and the Sqrt below is measured as if all were well. A NaN that takes several groups together
shows in the outputs, and goes to the first group after which they have it.
"""

import math
from bisect import bisect_left
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

import numpy as np

from ...graph import Node, Op, Wire
from ...graph.bodies import nodes_within
from ...graph.dtypes import is_float
from ...graph.errors import TooLarge, Unsupported
from ...graph.op import content_key
from ...graph.traits import Trait
from ..accuracy import Loss, ValueRange
from ..check import Judgement, Verdict
from ..check.deviation import Deviation, Yardstick, largest, largest_error, outputs_of
from ..check.findings import Difference, SampleFinding, outputs_below, summed_up
from ..check.trace import Trace
from ..check.values import Value
from ..wording import percent
from .alone import Alone, furthest, lost_in
from .groups import Conversion, Group, GroupFunction
from .influence import Influence, OutputError
from .integers import changed_integers
from .narrowing import computes_on_levels, dequantizes
from .ranges import is_narrow, ranges_of

Groups = frozenset[Group]


@dataclass(eq=False)
class Measurement:
    """Of one group, over the samples so far."""

    group: Group
    function: GroupFunction
    error: float | None = 0.0
    influence: OutputError = field(default_factory=lambda: OutputError(None))
    ranges: tuple[ValueRange, ...] = ()
    fault: Judgement | None = None  # if it is broken, or cannot be run
    overflow: str = ""
    pushes_mask: str = ""  # the sentence, if it takes a mask to minus infinity
    only_moves: bool = False  # values that are narrow already
    follows: set[Group] = field(default_factory=set[Group])  # it must be precise if those are

    @property
    def subject(self) -> Node[Op]:
        return max(
            self.group.nodes,
            key=lambda node: (Trait.CONTRACTS in node.traits, Trait.MOVES not in node.traits),
        )

    @property
    def quantizes(self) -> bool:
        return any(dequantizes(x) or computes_on_levels(x) for x in self.function.nodes)

    @cached_property
    def narrow_floats(self) -> set[object]:
        types = (wire.fact.known_dtype for node in self.function.nodes for wire in node.outputs)
        return set(filter(is_narrow, types))

    @property
    def loss(self) -> Loss:
        names = self.subject.name, self.subject.op.label, tuple(self.group.names)
        return Loss(*names, self.error, *self.influence, self.ranges, self.overflow)


class Assessment:
    """Measures each group but the `skipped` ones, which stay precise."""

    @np.errstate(all="ignore")
    def __init__(
        self, conversion: Conversion, yardstick: Yardstick, skipped: Collection[Group]
    ) -> None:
        self.conversion, self.skipped, self._yardstick = conversion, frozenset(skipped), yardstick
        self.measurements = {x: Measurement(x, conversion.function(x)) for x in conversion.groups}
        self.applied = [each for x, each in self.measurements.items() if x not in self.skipped]
        self.seconds = 0.0  # estimated, for one run on each sample
        self._producers = {wire: each for each in self.applied for wire in each.group.results}
        self._deviations = cache(self._run_keeping)
        for each in self.applied:
            self._note_if_it_only_moves(each)
        errors = [largest_error(each) or 0 for each in self._deviations(self.skipped)]
        order = sorted(range(len(errors)), key=errors.__getitem__)
        for place in order:
            self._measure(place, errors[place] == math.inf, is_worst=place == order[-1])
        self._changed_integers = changed_integers(conversion, cache(yardstick.domain))

    def outputs_keeping(self, precise: Groups) -> dict[str, Deviation]:
        """By a run of the mixed model."""
        return self._yardstick.worst(self._deviations(precise))

    def judgement(self, each: Measurement) -> Judgement:
        if not (samples := len(self._yardstick)):
            return Judgement(Verdict.UNCHECKED, "the model runs on no sample")
        if doubt := not each.fault and self._doubt(each.group):
            return replace(doubt, samples=samples, error=each.error or 0.0)
        if each.only_moves and not each.fault:
            return Judgement(Verdict.EXACT, "it only moves values that are narrow already", samples)
        lossy = Judgement(Verdict.LOSSY, _figures(each, self._yardstick.description), samples)
        return replace(each.fault or lossy, error=each.error or 0.0)

    def _doubt(self, group: Group) -> Judgement | None:
        """Why it may be more than a rounding, whatever was measured."""
        if group in self._changed_integers:
            return Judgement(Verdict.DOUBTFUL, self._changed_integers[group])
        tuned = self.conversion.model.restoration.tuned
        read = (wire for node in nodes_within(group.nodes) for wire in node.inputs)
        for wire in (wire for wire in read if tuned and wire.fact.value is not None):
            if steps := tuned.get(content_key(wire.fact.constant())):
                reason = (
                    f"its weights are no rounding of {wire.name}, but scatter around it by up to "
                    f"{steps:.1f} steps, as tuned ones do; their cost is measured"
                )
                return Judgement(Verdict.UNCHECKED, reason)
        return None

    def _run_keeping(self, precise: Groups) -> list[dict[str, Deviation]]:
        graph, _ = self.conversion.graph_with(self.measurements.keys() - precise)
        return self._yardstick.on_each_sample(graph)

    def _measure(self, place: int, is_unlike: bool, *, is_worst: bool) -> None:
        """Errors at the outputs take longest, and so are measured on the worst sample alone."""
        exact = self.conversion.exact
        trace = self._yardstick.trace(exact, place)
        outputs = outputs_of(exact, trace)
        self.seconds += (seconds := trace.spent)
        for each in self.applied:
            self._run_alone(each, trace)
        if is_unlike and not any(each.overflow for each in self.applied):
            self._blame_for_outputs(trace, outputs)
        if is_worst:
            rounding = [each for each in self.applied if not each.only_moves]
            found = Influence(exact, trace).of_each(
                [each.subject for each in rounding],
                lambda k: self._alone(rounding[k], trace).results,
                seconds,
            )
            for each, influence in zip(rounding, found, strict=True):
                each.influence = influence
        trace.clear()

    def _alone(self, each: Measurement, trace: Trace) -> Alone:
        given = (tap for tap in each.function.taps if tap in self._producers)
        narrow = {x for x in given if self._producers[x].narrow_floats >= each.narrow_floats}
        return Alone(each.function, trace, narrow)

    def _run_alone(self, each: Measurement, trace: Trace) -> None:
        alone = self._alone(each, trace)
        if error := alone.obstacle or alone.failure:
            each.error = None
            if alone.obstacle or isinstance(error, Unsupported | TooLarge):
                reason = f"it cannot be evaluated: {error}"
                each.fault = each.fault or Judgement(Verdict.UNCHECKED, reason)
            else:
                self._convict(each, trace, f"the narrow side fails: {error}", alone.difference())
            return
        each.error = 0.0 if each.only_moves else largest([each.error, alone.error])
        ranges = tuple(ranges_of(each.function, alone.precise, alone.values))
        each.ranges = min(ranges, each.ranges, key=_tightest)
        sources = [self._producers[tap] for tap in alone.oversized]
        each.follows.update(source.group for source in sources)
        if any(source.overflow or source.error is None for source in sources):
            each.error = None  # what it would be given is infinite
        elif not each.overflow and (overflow := alone.overflow(each.subject.op.label)):
            if overflow.of_mask:
                each.pushes_mask = overflow.sentence
            else:
                each.overflow = overflow.sentence
                self._convict(each, trace, each.overflow, alone.difference())

    def _convict(self, each: Measurement, trace: Trace, reason: str, start: Difference) -> None:
        reached = outputs_below(self.conversion.exact, each.group.results)
        each.fault = summed_up([SampleFinding(trace, Verdict.BROKEN, reason, start, reached)])

    def _blame_for_outputs(self, trace: Trace, precise: Mapping[str, Value]) -> None:
        @cache
        def lost(count: int) -> Difference | None:
            graph, _ = self.conversion.graph_with(each.group for each in self.applied[:count])
            outputs = outputs_of(graph, own := trace.fresh()).items()
            own.clear()
            spoilt = ((name, x) for name, x in outputs if lost_in(precise[name], x) is not None)
            return next((furthest(name, precise[name], x) for name, x in spoilt), None)

        if lost(len(self.applied)):
            count = bisect_left(range(len(self.applied)), True, 1, key=lambda n: bool(lost(n)))
            each, start = self.applied[count - 1], lost(count)
            assert start
            cause = each.pushes_mask or f"{each.subject.op.label} is narrowed"
            each.overflow = f"{cause}, and then {start}"
            self._convict(each, trace, each.overflow, start)

    def _note_if_it_only_moves(self, each: Measurement) -> None:
        nodes = each.group.nodes
        if each.quantizes or any(Trait.MOVES not in node.traits for node in nodes):
            return
        read = [
            x for node in nodes for x in node.inputs if _may_be_float(x) and x.node not in nodes
        ]
        sources = [self._producers[wire] for wire in read if wire in self._producers]
        alike = all(not x.quantizes and x.narrow_floats == each.narrow_floats for x in sources)
        if read and len(sources) == len(read) and alike:
            each.only_moves, each.influence = True, OutputError(0.0)
            if any(map(_may_be_float, each.group.results)):  # it would round a precise value
                each.follows.update(source.group for source in sources)


def _may_be_float(wire: Wire) -> bool:
    return wire.fact.known_dtype is None or is_float(wire.fact.dtype)


def _tightest(ranges: Sequence[ValueRange]) -> tuple[bool, float]:
    return not ranges, min((each.headroom for each in ranges), default=math.inf)


def _figures(each: Measurement, on: str) -> str:
    if each.error is None:
        return f"on {on}, what it reads or gives is not finite, so its own error is not known"
    parts = [f"on {on} its results are off by {percent(each.error)}"]
    if each.influence.error is not None:
        figure = "an estimated " * each.influence.estimated + percent(each.influence.error)
        parts.append(f"it alone moves the outputs by {figure}")
    if each.pushes_mask:
        parts.append(f"{each.pushes_mask}, but that is a mask, and minus infinity masks too")
    return "; ".join(parts)
