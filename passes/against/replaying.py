"""Playing a model, or a folder of snapshots, onto a timeline."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ...graph import Context, Graph, InputError, Wire, load
from ...graph.feeds import bind_inputs
from ...graph.formats import is_model
from ..check import Sampling, ordinary_sample
from ..step import Origin
from ..timeline import Timeline
from .baseline import Probe
from .cutting import transform
from .stage import TimelineStage


def replay(timeline: Timeline, after: Graph | Path) -> None:
    """Add the steps that lead to `after`: a model, or a folder of numbered models."""
    snapshots = [] if isinstance(after, Graph) else snapshots_in(after)
    for name, model in [(_name_of(path), path) for path in snapshots] or [("against", after)]:
        stage = TimelineStage(timeline, Origin(name, "", reconstructed=True))
        replay_graph(stage, model if isinstance(model, Graph) else load(model, lenient=True))


def replay_graph(stage: TimelineStage, after: Graph) -> dict[Wire, Wire]:
    """Returns the timeline's wire for each wire of `after` that is no constant."""
    stage.timeline.progress.expect_difference(stage.origin.pass_name, stage.graph, after)
    image = transform(stage, after, lambda: _probe(stage.timeline))
    stage.graph.header = after.header
    for sentence in _misdeclared_outputs(after):
        stage.timeline.fail(replace(stage.origin, rule="change-outputs"), sentence)
    stage.timeline.end_pass()
    return image


def _misdeclared_outputs(graph: Graph) -> Iterator[str]:
    """The second model is loaded leniently, but a runtime would refuse these."""
    for name, wire in graph.outputs.items():
        declared, actual = graph.header.declared_dtype(name), wire.fact.known_dtype
        if declared is not None and actual is not None and declared != actual:
            yield f"The output {name} is declared {declared}, but is {actual}."


def _probe(timeline: Timeline) -> Probe:
    given = timeline.sampling or Sampling()
    sample = ordinary_sample(timeline.graph, given)
    if sample is None:
        return Probe({}, Context())
    values, sizes = bind_inputs(timeline.graph, sample.inputs)
    return Probe(values, Context(sample.sizes | sizes, sample.seed))


def snapshots_in(folder: Path) -> list[Path]:
    """In the order of the numbers in their names, so that 10 follows 9. A model holds none."""
    if not folder.is_dir() or is_model(folder):
        return []
    numbered = {
        path: [int(number) for number in re.findall(r"\d+", _name_of(path))]
        for path in folder.iterdir()
        if is_model(path) and not path.name.startswith("._")  # macOS keeps attributes in those
    }
    if not numbered:
        raise InputError(f"{folder} holds neither ONNX or NNEF snapshots nor a graph.nnef")
    if plain := sorted(path.name for path, numbers in numbered.items() if not numbers):
        raise InputError(f"the snapshot {plain[0]!r} in {folder} has no number in its name")
    return sorted(numbered, key=lambda path: (numbered[path], path.name))


def _name_of(snapshot: Path) -> str:
    return snapshot.name if snapshot.is_dir() else snapshot.stem
