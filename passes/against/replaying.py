"""Playing a model, or a folder of snapshots, onto a timeline."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from ...graph import Context, Graph, InputError, load
from ...graph.feeds import bind_inputs
from ...graph.formats import is_model
from ...graph.validity import InvalidModel
from ..check import Sampling, ordinary_sample
from ..step import Origin
from ..timeline import Timeline
from ..validity import DefectHistory, Replayed
from .baseline import Probe
from .converting import transform_types
from .stage import TimelineStage

if TYPE_CHECKING:
    from onnx import ModelProto


def replay(timeline: Timeline, after: "Graph | Path | ModelProto") -> None:
    """Add the steps that lead to `after`: a model, or a folder of numbered models."""
    snapshots = snapshots_in(after) if isinstance(after, Path) else []
    history = DefectHistory(timeline)
    for name, model in [(_name_of(path), path) for path in snapshots] or [("against", after)]:
        origin = Origin(name, "", reconstructed=True, unnamed=True)
        try:
            graph = model.copy() if isinstance(model, Graph) else load(model, lenient=True)
        except InvalidModel as error:
            history.add(Replayed(origin, error.file))
            if not history.report():
                raise
        else:
            history.add(replay_graph(TimelineStage(timeline, origin), graph, timeline.position))
            history.report()


def replay_graph(stage: TimelineStage, after: Graph, since: int) -> Replayed:
    """`since` is the position at which the graph was the model before this one."""
    timeline = stage.timeline
    timeline.progress.expect_difference(stage.origin.pass_name, stage.graph, after)
    image = transform_types(stage, after, _probe)
    stage.graph.header = after.header
    timeline.end_pass()
    wires = {new.name: wire for new, wire in image.items()}
    return Replayed(stage.origin, after.header.file, timeline.steps[since:], wires)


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
