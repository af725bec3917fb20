"""Playing a second model that is in other types: first to its exact model, then group by group.

A first model that is in those narrow types itself is taken to its own exact model before that.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial

from ...graph import Graph, Op, Patch, Wire
from ...graph.errors import EvaluationError, FactError, Undetermined
from ..check import Judgement, Sample, Sampling, Verdict, ordinary_sample
from ..precision.explaining import folded_weights, rounding_explains
from ..precision.finding import exact_model
from ..precision.groups import Conversion, Converter
from ..precision.narrowing import Census, Narrowing, narrowing, recalibrated
from ..precision.steps import play_groups
from ..timeline import Halt, Timeline
from .baseline import Probe
from .cutting import transform
from .stage import TimelineStage

_FOLDED = Judgement(Verdict.LOSSY, "the rounding of its folded weights explains the difference")
_MIXED = Judgement(Verdict.LOSSY, "the steps below narrow it again, and further")
_MORE_PRECISE = Judgement(
    Verdict.UNCHECKED,
    "the second model is more precise here; give the two in the other order to measure by how much",
)
_RECALIBRATED = Judgement(
    Verdict.UNCHECKED,
    "the second model has new scales; give the float model first to measure which is better",
)


def transform_types(
    stage: TimelineStage, after: Graph, probe_of: Callable[[Timeline], Probe]
) -> dict[Wire, Wire]:
    """As `transform`, which does it all unless the two models differ in precision."""
    timeline, graph = stage.timeline, stage.graph
    first, second = Census(graph), Census(after)
    narrower, wider = narrowing(first, second), narrowing(second, first)
    widened = _MORE_PRECISE if wider else _MIXED
    if not (narrower or wider) and recalibrated(first, second):
        narrower, widened = Narrowing({}, True), _RECALIBRATED
    find_probe = partial(probe_of, timeline)
    # An optimizer may wrap narrow nodes in casts, or fold a quantizer, and change nothing by it.
    optimized = not narrower.floats and (first.has(narrower) if narrower else second.has(wider))
    optimized |= bool(narrower.floats) and not narrower.levels and second.only_scalars(narrower)
    if not (narrower or wider) or (optimized and _is_preserved(stage, after, probe_of)):
        return transform(stage, after, find_probe)

    @cache
    def samples() -> Sequence[Sample]:
        given = timeline.sampling or Sampling()
        each = [replace(given, inputs=(inputs,)) for inputs in given.inputs] or [given]
        return [*filter(None, (ordinary_sample(graph, sampling) for sampling in each))]

    undone, unmatched = narrower, dict[Op, Wire]()
    try:
        both = replace(narrower | wider, levels=narrower.levels or wider.levels or first.quantized)
        if wider or first.has(both):
            # Each may be a rounding of a third model, and then the finer constant stands for both.
            precise = exact_model(graph, after, both, samples).graph if second.has(both) else after
            own = exact_model(precise, graph, both, samples)
            computes = any(first.computed[t] > second.computed[t] for t in wider.floats)
            if narrower or computes or own.restoration.lossy:  # else casts were folded or dropped
                origin, patch = replace(stage.origin, rule="widen"), _replacement(graph, own.graph)
                timeline.commit_judged(origin, patch, widened)
                undone, unmatched = both, own.restoration.unmatched
        model = exact_model(graph, after, undone, samples) if undone else None
    except (Undetermined, FactError, EvaluationError) as error:
        why = Judgement(Verdict.UNCHECKED, f"the conversion cannot be followed: {error}")
        return transform(_UncheckedStage(timeline, stage.origin, why=why), after, find_probe)
    if not model:
        return transform(stage, after, find_probe)
    unmatched |= model.restoration.unmatched
    remarks = {each.nodes[-1].name: each.sentence for each in model.misreadings}
    rounded = _RoundedStage(
        timeline, stage.origin, stage.rules, stage.note, unmatched, samples, remarks
    )
    wires = transform(rounded, model.graph, find_probe, model.uncut)
    for exact, wire in wires.items():
        exact.node.name = wire.node.name
    converter = Converter(Conversion(model), graph, wires)
    play_groups(timeline, stage.origin, converter)
    return converter.image()


def _is_preserved(
    stage: TimelineStage, after: Graph, probe_of: Callable[[Timeline], Probe]
) -> bool:
    """By the plain cut, on a copy."""
    trial = Timeline(stage.graph.copy(), stage.timeline.sampling, fail_fast=True)
    with suppress(Halt):
        if trial.checker:
            transform(replace(stage, timeline=trial), after, partial(probe_of, trial))
    return trial.verdict == "preserved"


def _replacement(graph: Graph, other: Graph) -> Patch:
    patch = Patch()
    pairs = zip(other.inputs, graph.inputs, strict=True)
    wires = {new: old for new, old in pairs if new.fact.known_dtype == old.fact.known_dtype}
    patch.nodes = [node.twin(wires) for node in other.nodes if node.output not in wires]
    patch.inputs = [wires[wire] for wire in other.inputs]
    patch.outputs = {name: wires[wire] for name, wire in other.outputs.items()}
    patch.dropped = [node for node in graph.nodes if node.is_operation]
    patch.forced = True
    return patch.because("The first model's narrow types are widened, and its quantizers go.")


@dataclass(frozen=True)
class _UncheckedStage(TimelineStage):
    """The graphs on the way need not be well typed, so no verdict on them would mean anything."""

    why: Judgement = _MORE_PRECISE

    def commit(self, kind: str, patch: Patch, *, unless_broken: bool = False) -> bool:
        self.timeline.commit_judged(self.origin_of(kind, patch), patch, self.why)
        return True


@dataclass(frozen=True)
class _RoundedStage(TimelineStage):
    """A faulty patch is lossy if the rounding of its weights explains it, on its witness too."""

    unmatched: Mapping[Op, Wire] = field(default_factory=dict[Op, Wire])
    samples: Callable[[], Sequence[Sample]] = tuple
    remarks: Mapping[str, str] = field(default_factory=dict[str, str])  # by the name of a node

    def commit(self, kind: str, patch: Patch, *, unless_broken: bool = False) -> bool:
        if told := [self.remarks[node.name] for node in patch.nodes if node.name in self.remarks]:
            patch.explanation = " ".join(told)  # the nodes that stand for it are in neither model
        weights = folded_weights(self.graph, patch, self.unmatched) if self.unmatched else {}
        if not weights:
            return super().commit(kind, patch, unless_broken=unless_broken)
        if super().commit(kind, patch, unless_broken=True):
            return True
        found = self.witness
        witnesses = [Sample(found.inputs, found.sizes, found.seed, found.sample)] if found else []
        samples = [*self.samples(), *witnesses]
        if samples and rounding_explains(self.graph, patch, weights, samples):
            self.timeline.commit_judged(self.origin_of(kind, patch), patch, _FOLDED)
            return True
        return not unless_broken and super().commit(kind, patch)
