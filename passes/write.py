"""`write`: what a format's writer does to a graph is checked like any pass, and so is its file."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from ..graph import Graph, InputError, load
from ..graph.export import Export
from ..graph.formats import exporter
from ..graph.validity import ModelFile
from .check import Judgement, Sampling, Verdict
from .driver import Pass
from .step import Origin, Step
from .timeline import Timeline
from .validity import new_defects, reason_for


class _Write(Pass):
    def run(self, timeline: Timeline) -> None:
        _lower(timeline, exporter()(timeline.graph))


WRITE = _Write("write", "Lower to the ops that a written file holds. `-o` does so by itself.")


class _Rejected(Exception):
    """The file must not take its place."""


def write_model(
    timeline: Timeline, path: str | os.PathLike[str], join: bool = False, at: int | None = None
) -> list[Step]:
    """Write the graph after step `at`, or the current one, unless a step returned is broken.

    They are the writer's rewrites, and a last one that compares the file with the original. With
    `join` they become the timeline's next steps. Raises InputError if the graph cannot be written.
    """
    start = timeline.position if at is None else at
    sound = all(step.verdict.preserves for step in timeline.steps[:start])
    # Any other step may have changed the outputs, which would be no fault of the file.
    original = timeline.original if sound else timeline.graph_at(start)[0]
    source = timeline.original.header.file
    if join:
        try:
            return _write(timeline, original, source, Path(path))
        finally:
            timeline.seek(start)
    sampling = timeline.sampling and (timeline.sampling if sound else Sampling())
    branch = Timeline(timeline.graph_at(start)[0], sampling)
    branch.notes = timeline.notes
    return _write(branch, original, source, Path(path))


def refusal(steps: Sequence[Step]) -> str:
    """Why the writer's steps left no file, or an empty string."""
    for step in steps:
        if step.verdict == Verdict.BROKEN:
            return f"the writer's step {step.origin.rule} is broken: {step.judgement.reason}"
    return ""


def _write(timeline: Timeline, original: Graph, source: ModelFile | None, path: Path) -> list[Step]:
    start, writer = timeline.position, exporter(path)(timeline.graph)

    def read_back(draft: Path) -> None:
        judgement = _compared(timeline, original, source, draft)
        sentence = f"{path.name} is read back and compared with the original."
        timeline.conclude(_origin(read_back), sentence, judgement)
        if judgement.verdict == Verdict.BROKEN:
            raise _Rejected

    _lower(timeline, writer)
    if not refusal(timeline.steps[start:]):
        with suppress(_Rejected):
            writer.store(path, read_back if timeline.checker else None)
    return timeline.steps[start:]


def _lower(timeline: Timeline, writer: Export) -> None:
    if writer.note:
        timeline.notes.append(writer.note)
    for (rule, alone), group in groupby(writer.patches(), lambda each: (each.rule, each.alone)):
        patches = (each.patch for each in group)
        if alone:
            for patch in patches:
                timeline.commit(_origin(rule), patch)
        else:
            sentence = "{} nodes are written as the file's own ops."
            timeline.commit_together(_origin(rule), patches, sentence)


def _compared(
    timeline: Timeline, original: Graph, source: ModelFile | None, draft: Path
) -> Judgement:
    assert timeline.checker
    try:
        written = load(draft)
    except InputError as error:
        cause = str(error).removeprefix(f"{draft}: ")
        return Judgement(Verdict.BROKEN, f"the file does not load: {cause}")
    if defects := new_defects(written.header.file, source):
        return Judgement(Verdict.BROKEN, reason_for(defects[0]))
    return timeline.checker.compare(original, written)


def _origin(rule: Callable[..., object]) -> Origin:
    name, code = rule.__name__.strip("_").replace("_", "-"), rule.__code__
    return Origin(WRITE.name, name, code.co_filename, code.co_firstlineno)
