"""Playing a second model that is in narrower types: first to its exact model, then by groups."""

from collections.abc import Callable, Sequence

from ...graph import Graph, Wire
from ..check import Sample, Sampling, ordinary_sample
from ..precision.finding import exact_model
from ..precision.groups import Conversion, Converter
from ..precision.narrowing import Census, narrowing
from ..precision.steps import play_groups
from ..timeline import Timeline
from .baseline import Probe
from .cutting import transform
from .stage import TimelineStage


def transform_types(
    stage: TimelineStage, after: Graph, find_probe: Callable[[], Probe]
) -> dict[Wire, Wire]:
    """As `transform`, which does it all unless the two models differ in precision."""
    timeline = stage.timeline
    widening = narrowing(Census.of(stage.graph), Census.of(after))
    if widening is None:
        return transform(stage, after, find_probe)
    model, _ = exact_model(stage.graph, after, widening, lambda: _samples(timeline))
    wires = transform(stage, model.graph, find_probe)
    for exact, wire in wires.items():
        exact.node.name = wire.node.name
    converter = Converter(Conversion(model), stage.graph, wires)
    play_groups(timeline, stage.origin, converter)
    return converter.image()


def _samples(timeline: Timeline) -> Sequence[Sample]:
    sample = ordinary_sample(timeline.graph, timeline.sampling or Sampling())
    return [sample] if sample else []
