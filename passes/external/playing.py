"""Turning a tool's recorded events into steps."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ...graph import Graph, InputError, Patch, PatchError, Wire, apply, load
from ...graph.validity import InvalidModel
from ..against.rebuilding import CutPatch, Rebuilder
from ..against.replaying import replay_graph
from ..against.stage import TimelineStage
from ..step import Origin
from ..timeline import Timeline
from ..validity import DefectHistory, Replayed
from .recording import Event

UNREADABLE = "invalid-model"  # the rule of the step that says so


class Recording(NamedTuple):
    """What an optimizer did, in files in the folder."""

    name: str
    folder: Path
    events: Sequence[Event]
    ending: str = ""  # how it failed, to follow its name in a sentence
    failure: str = ""  # the traceback, or its last output

    def play(self, timeline: Timeline) -> None:
        play(timeline, self.folder, self.events)
        if self.ending:
            timeline.fail(Origin(self.name, "crash"), f"{self.name} {self.ending}.", self.failure)


def play(timeline: Timeline, folder: Path, events: Iterable[Event]) -> None:
    """A snapshot makes up for whatever the rewrites and snapshots before it left out."""
    graph = timeline.graph
    wires = {wire.name: wire for node in graph.nodes for wire in node.outputs}
    rebuilder: Rebuilder | None = None
    unread: tuple[str, InputError] | None = None
    history, since = DefectHistory(timeline), timeline.position
    for event in events:
        try:
            model = load(folder / event.file, lenient=True)
        except InputError as error:
            unread = unread if event.replaces else (event.pass_name, error)
            if isinstance(error, InvalidModel) and not event.replaces:
                history.add(Replayed(_cut_from(event.pass_name), error.file))
                if event.final and history.report():
                    return
            continue
        if event.replaces:
            stage = TimelineStage(timeline, Origin(event.pass_name, event.rule))
            rebuilder = rebuilder or Rebuilder(stage, {})
            rebuilder.stage = stage
            _rewrite(rebuilder, wires, event, model)
            continue
        if not event.final:
            _drop_unused(model)
        # A tool's model need not be valid between two passes. Then they cannot be told apart.
        name = f"{unread[0]} … {event.pass_name}" if unread else event.pass_name
        stage = TimelineStage(timeline, _cut_from(name), event.rules, event.note)
        history.add(replayed := replay_graph(stage, model, since))
        if event.final:
            history.report()
        wires, since, rebuilder, unread = dict(replayed.wires), timeline.position, None, None
    if unread:
        name, error = unread
        cause = str(error).removeprefix(f"{folder}{os.sep}")
        timeline.fail(Origin(name, UNREADABLE), f"{name} left an invalid model.", cause)


def _cut_from(pass_name: str) -> Origin:
    return Origin(pass_name, "", reconstructed=True, unnamed=True)


def _drop_unused(model: Graph) -> None:
    """Tools leave such nodes for a later pass to remove, while a patch takes them with it."""
    patch = Patch()
    patch.dropped = [node for node in model.nodes if node.is_operation]
    apply(model, patch)


def _rewrite(rebuilder: Rebuilder, wires: dict[str, Wire], event: Event, piece: Graph) -> None:
    """The tool also rewrites nodes that nothing reads, which are gone from our graph."""
    graph = rebuilder.graph

    def present(name: str) -> bool:
        return name in wires and wires[name].node in graph

    draws = any(node.op.stream for node in piece.nodes)  # only a cut can match their streams
    if draws or not all(map(present, [*event.replaces, *(wire.name for wire in piece.inputs)])):
        return
    rebuilder.settle((wire, wires[wire.name]) for wire in piece.inputs)
    draft = CutPatch()
    for name, new in zip(event.replaces, piece.outputs.values(), strict=True):
        draft.shunt(wires[name], rebuilder.build(draft, new, wires[name].node.inputs))
    with suppress(PatchError):
        rebuilder.submit(draft)
        wires.update((new.name, wire) for new, wire in draft.made.items())
