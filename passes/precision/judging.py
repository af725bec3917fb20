"""Judging the groups of a conversion by measurement.

A group is `lossy`, or `broken` if it overflows or makes a NaN. Each is run alone, so in a norm
whose Pow overflows, the Pow is broken, the ReduceMean that cannot take its result is not blamed
again, and the Sqrt below is measured as if all were well. A NaN that takes several groups together
shows in the outputs, and goes to the first group after which they have it.
"""

import math
from bisect import bisect_left
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from ...graph import Graph, Node, Op, Patch, Wire
from ...graph.dtypes import is_float, is_integer
from ...graph.errors import TooLarge, Unsupported
from ...graph.node import in_order
from ...graph.rewrite import doomed
from ...graph.traits import Trait
from ..accuracy import Loss, Remedy, ValueRange
from ..check import Judgement, Verdict
from ..check.deviation import Deviation, Yardstick, largest, largest_error
from ..check.findings import SampleFinding, outputs_below, summed_up
from ..check.trace import Trace
from ..check.values import Value
from ..wording import percent
from .alone import Alone, furthest, lost_in
from .influence import BUDGET, Influence
from .mixed import mixed_outputs
from .ranges import is_narrow, ranges_of
from .remedy import MARGIN, Groups, groups_to_keep

_FLOAT_OPTION, _QUANTIZED_OPTION = "node_block_list", "nodes_to_exclude"


@dataclass
class _Findings:
    """Of one group, over the samples so far."""

    patch: Patch
    nodes: Sequence[Node[Op]]  # the precise ones that it replaces
    error: float | None = 0.0
    ranges: tuple[ValueRange, ...] = ()
    fault: Judgement | None = None  # if it is broken, or cannot be run
    overflow: str = ""
    remark: str = ""
    overflows: bool = False  # by its own fault, or as the reader of a group that is broken

    @property
    def subject(self) -> Node[Op]:
        return max(
            self.nodes, key=lambda x: (Trait.CONTRACTS in x.traits, Trait.MOVES not in x.traits)
        )

    @property
    def quantizes(self) -> bool:
        """Whether it holds values as integers that the precise nodes do not."""
        return _has_levels(self.patch.nodes) and not _has_levels(self.nodes)


class Assessment:
    """`patches` are the groups, producers first, each against `graph`, the exact model.

    Those that are `skipped` stay precise. The graph must not change until `remedy` has answered.
    """

    @np.errstate(all="ignore")
    def __init__(
        self,
        graph: Graph,
        patches: Sequence[Patch],
        yardstick: Yardstick,
        skipped: Collection[int] = (),
    ) -> None:
        self._graph, self._yardstick, self._skipped = graph, yardstick, frozenset(skipped)
        self._groups = [_Findings(patch, _replaced(graph, patch)) for patch in patches]
        self._applied = [k for k in range(len(patches)) if k not in self._skipped]
        self._producers = {wire: k for k in self._applied for wire in patches[k].shunts}
        self._carried: dict[int, set[int]] = {}  # groups that only move what these have narrowed
        for k in self._applied:
            if (sources := self._sources_moved_by(self._groups[k])) is not None:
                self._carried[k] = sources
        self._seconds = 0.0  # of one run on each sample
        self._deviations = cache(self._run_keeping)
        self.judgements: dict[int, Judgement] = {}
        self.losses: dict[int, Loss] = {}
        self._conclude(self._measure())

    def _measure(self) -> dict[int, tuple[float | None, bool]]:
        """Everything on each sample, and errors at the outputs where those are furthest off."""
        places = range(len(self._yardstick))
        moving = [k for k in self._applied if k not in self._carried]
        errors = [largest_error(each) or 0 for each in self._deviations(self._skipped)]
        order = sorted(places, key=errors.__getitem__)
        found: dict[int, tuple[float | None, bool]] = {}
        for place in order:
            trace = self._yardstick.trace(self._graph, place)
            outputs = trace.attempt(list(self._graph.outputs.values()))
            self._seconds += (seconds := trace.spent)
            for k in self._applied:
                self._run_alone(self._groups[k], trace)
            if errors[place] == math.inf and not any(each.overflows for each in self._groups):
                self._blame_for_outputs(trace, dict(zip(self._graph.outputs, outputs, strict=True)))
            if place == order[-1]:
                found = dict(zip(moving, self._influences(moving, trace, seconds), strict=True))
            trace.clear()
        return found

    def _influences(
        self, groups: Sequence[int], trace: Trace, seconds: float
    ) -> Sequence[tuple[float | None, bool]]:
        patches = [self._groups[k].patch for k in groups]
        starts = [next(iter(patch.shunts)) for patch in patches]
        return Influence(self._graph, trace).of_each(
            starts, lambda k: Alone(patches[k], trace).results, seconds
        )

    def _run_alone(self, group: _Findings, trace: Trace) -> None:
        alone = Alone(group.patch, trace)
        if error := alone.obstacle or alone.failure:
            group.error = None
            if alone.obstacle or isinstance(error, Unsupported | TooLarge):
                group.fault = group.fault or Judgement(
                    Verdict.UNCHECKED, f"it cannot be evaluated: {error}"
                )
            else:
                self._convict(group, alone, trace, f"the narrow side fails: {error}")
            return
        group.error = largest([group.error, alone.error])
        ranges = tuple(ranges_of(group.patch, alone.precise, alone.values))
        group.ranges = min(ranges, group.ranges, key=_tightest)
        if group.overflow or not (overflow := alone.overflow(group.subject.op.label)):
            return
        if overflow.tap in self._producers:  # it is narrow already, and so this is not the place
            group.overflows |= self._groups[self._producers[overflow.tap]].overflows
            group.remark = f"{overflow.sentence}, but it comes in that type already"
        elif overflow.of_mask:
            group.remark = f"{overflow.sentence}; that is a mask, and minus infinity masks too"
        else:
            group.overflow, group.overflows = overflow.sentence, True
            self._convict(group, alone, trace, overflow.sentence)

    def _convict(self, group: _Findings, alone: Alone, trace: Trace, reason: str) -> None:
        reached = outputs_below(self._graph, group.patch.shunts)
        group.fault = summed_up(
            [SampleFinding(trace, Verdict.BROKEN, reason, alone.difference(), reached)]
        )

    def _blame_for_outputs(self, trace: Trace, precise: Mapping[str, Value]) -> None:
        @cache
        def lost(count: int) -> dict[str, Value]:
            patches = (self._groups[k].patch for k in self._applied[:count])
            outputs = mixed_outputs(self._graph, patches, trace).items()
            return {x: new for x, new in outputs if lost_in(precise[x], new) is not None}

        if not lost(len(self._applied)):
            return
        count = bisect_left(range(len(self._applied)), True, 1, key=lambda n: bool(lost(n)))
        group, (name, value) = (
            self._groups[self._applied[count - 1]],
            next(iter(lost(count).items())),
        )
        start = furthest(name, precise[name], value)
        cause = group.remark.partition(";")[0] or f"{group.subject.op.label} is narrowed"
        group.overflow, group.overflows = f"{cause}, and then {start}", True
        finding = SampleFinding(trace, Verdict.BROKEN, group.overflow, start, tuple(lost(count)))
        group.fault = summed_up([finding])

    def _sources_moved_by(self, group: _Findings) -> set[int] | None:
        """None unless it rounds nothing: it only moves floats that other groups have narrowed."""
        if group.quantizes or any(Trait.MOVES not in x.traits for x in group.nodes if x.inputs):
            return None
        read = [wire for node in group.nodes for wire in node.inputs if _may_be_float(wire)]
        read = [wire for wire in read if wire.node not in group.nodes or not wire.node.inputs]
        if not read or any(wire not in self._producers for wire in read):
            return None
        sources = {self._producers[wire] for wire in read}
        types = _narrow_types(group.patch)
        same = all(_narrow_types(self._groups[k].patch) == types for k in sources)
        return sources if same and not any(self._groups[k].quantizes for k in sources) else None

    def _conclude(self, influences: Mapping[int, tuple[float | None, bool]]) -> None:
        samples = len(self._yardstick)
        for k in self._applied:
            group = self._groups[k]
            error, influence = group.error if samples else None, influences.get(k, (None, False))
            if not samples:
                judgement = Judgement(Verdict.UNCHECKED, "the model runs on no sample")
            elif group.fault:
                judgement = group.fault
            elif k in self._carried:
                error, influence = 0.0, (0.0, False)
                judgement = Judgement(
                    Verdict.EXACT, "it only moves values that are narrow already", samples
                )
            else:
                reason = group.remark or _measured(error, *influence, self._yardstick.description)
                judgement = Judgement(Verdict.LOSSY, reason, samples)
            self.judgements[k] = replace(judgement, error=error or 0.0)
            subject = group.subject
            self.losses[k] = Loss(
                subject.name,
                subject.op.label,
                _names([group]),
                error,
                *influence,
                group.ranges,
                group.overflow,
            )

    def _run_keeping(self, kept: Groups) -> list[dict[str, Deviation]]:
        patches = [each.patch for k, each in enumerate(self._groups) if k not in kept]
        traces = (
            self._yardstick.trace(self._graph, place) for place in range(len(self._yardstick))
        )
        return [
            self._yardstick.deviations(place, mixed_outputs(self._graph, patches, trace))
            for place, trace in enumerate(traces)
        ]

    def _with_carriers(self, kept: Iterable[int]) -> Groups:
        """To move a precise value in a narrow type would round it after all."""
        found = set(kept)
        for k, sources in self._carried.items():
            if not sources.isdisjoint(found):
                found.add(k)
        return frozenset(found)

    @np.errstate(all="ignore")
    def remedy(self, tolerance: float | None, first_step: int) -> Remedy | None:
        """None if none is needed, or if the outputs cannot be measured."""

        def outputs(kept: Groups) -> dict[str, Deviation]:
            return self._yardstick.worst(self._deviations(kept))

        def holds(kept: Groups, bound: float | None) -> bool:
            error = largest_error(outputs(kept))
            return error is not None and (error < math.inf if bound is None else error <= bound)

        faulty = {k for k in self._applied if self._groups[k].overflows}
        if largest_error(outputs(self._skipped)) is None or (
            not faulty and (tolerance is None or holds(self._skipped, tolerance))
        ):
            return None
        needed, everything = self._skipped | faulty, frozenset(range(len(self._groups)))
        others = (k for k in self._applied if k not in needed and k not in self._carried)
        ranked = sorted(others, key=lambda k: -(self.losses[k].output_error or 0))
        runs = int(BUDGET / 4 / (self._seconds or 1))
        kept = None
        for bound in (tolerance and MARGIN * tolerance, tolerance):
            found = groups_to_keep(
                needed, ranked, lambda x, bound=bound: holds(self._with_carriers(x), bound), runs
            )
            kept = kept if found is None else self._with_carriers(found)
            if kept not in (None, everything):
                break
        groups = [self._groups[k] for k in sorted(kept or ())]
        options = (_QUANTIZED_OPTION if each.quantizes else _FLOAT_OPTION for each in groups)
        return Remedy(
            kept is not None,
            tuple(first_step + k for k in sorted(kept or ())),
            _names(groups),
            tuple(sorted(set(options))),
            outputs(everything if kept is None else kept),
            kept == everything,
        )


def _replaced(graph: Graph, patch: Patch) -> list[Node[Op]]:
    """A patch that only rounds a wire goes by the node that gives it."""
    return sorted(doomed(graph, patch) or {wire.node for wire in patch.shunts}, key=in_order)


def _names(groups: Iterable[_Findings]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(node.name for each in groups for node in each.nodes if node.inputs))


def _may_be_float(wire: Wire) -> bool:
    return wire.fact.known_dtype is None or is_float(wire.fact.dtype)


def _narrow_types(patch: Patch) -> set[object]:
    types = (wire.fact.known_dtype for node in patch.nodes for wire in node.outputs)
    return set(filter(is_narrow, types))


def _has_levels(nodes: Iterable[Node[Op]]) -> bool:
    types = (wire.fact.known_dtype for node in nodes for wire in node.outputs)
    return any(x is not None and is_integer(x) and x.itemsize <= 2 for x in types)


def _tightest(ranges: Sequence[ValueRange]) -> tuple[bool, float]:
    return not ranges, min((each.headroom for each in ranges), default=math.inf)


def _measured(error: float | None, output_error: float | None, estimated: bool, on: str) -> str:
    if error is None:
        return f"its results have no finite value on {on}"
    own = f"on {on} its results are off by {percent(error)}"
    if output_error is None:
        return own
    figure = "an estimated " * estimated + percent(output_error)
    return f"{own}, and it alone moves the outputs by {figure}"
