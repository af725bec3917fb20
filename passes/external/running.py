"""Running an optimizer in a process of its own or, from Python, in this one."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import onnx

from ...graph import InputError
from ...graph.formats.onnx.external_data import whole_model
from ...graph.formats.onnx.header import OnnxHeader
from ..api import new_timeline
from ..breakpoints import lender_descriptors
from ..check import Sampling
from ..step import Origin
from ..timeline import Halt, Timeline
from .optimizers import as_optimizer, own_traceback
from .playing import Recording, play
from .processes import tool_process
from .recording import Event, EventWriter
from .tools import Watch, installed_tool, record, write_copy


def replay_tool(timeline: Timeline, name: str, model: Path) -> None:
    """Add the steps that the tool takes on the model at this path. A crash is a failed step."""
    installed_tool(name)
    _replay_worker(timeline, model, name)


def replay_file(timeline: Timeline, file: Path, name: str, model: Path) -> None:
    """Likewise for whatever `step_through` takes, by its name in a Python file."""
    _replay_worker(timeline, model, name, file)
    _note_if_idle(timeline, name)


def _replay_worker(timeline: Timeline, model: Path, name: str, *file: Path) -> None:
    _require_onnx(timeline, name)
    ending: dict[str, str] = {}
    with _scratch() as scratch:
        # -P keeps a file such as onnx.py in the working directory from being run.
        command = [sys.executable, "-P", "-m", f"{__package__}.worker", model, scratch, name, *file]
        with tool_process(
            command, Path(scratch), stdout=subprocess.PIPE, pass_fds=lender_descriptors()
        ) as worker:

            def events() -> Iterator[Event]:
                for message in map(json.loads, worker.process.stdout or ()):
                    worker.relay()  # so that it comes before the steps that it is about
                    if "event" not in message:
                        ending.update(message)
                        return
                    yield Event(**message["event"])

            stream = events()
            play(timeline, Path(scratch), stream)
            for _ in stream:  # playing ends early at an invalid result
                pass
            how, output = worker.ending()
    if "refusal" in ending:
        raise InputError(ending["refusal"])
    if not ending:  # even with status 0: it has returned no model
        timeline.fail(Origin(name, "crash"), f"{name} {how}.", output)
    elif ending["failure"]:
        timeline.fail(Origin(name, "crash"), f"{name} failed.", ending["failure"])


def replay_command(
    timeline: Timeline, name: str, arguments: Callable[[Path, Path], Sequence[str]], model: Path
) -> None:
    """Likewise for a program. `arguments` gives its command from the paths to read and write."""
    _require_onnx(timeline, name)
    with _scratch() as scratch:
        recording = recorded_command(name, arguments, model, Path(scratch))
        if recording.ending and not recording.failure:  # most likely the command is mistyped
            raise InputError(f"{name} {recording.ending}")
        recording.play(timeline)
    _note_if_idle(timeline, name)


def recorded_command(
    name: str, arguments: Callable[[Path, Path], Sequence[str]], model: Path, folder: Path
) -> Recording:
    # One folder for both, so that the result may go on using the copy's weights.
    source, result = folder / "in.onnx", folder / "out.onnx"
    write_copy(model, source)
    command = arguments(source, result)
    try:
        with tool_process(command, folder) as program:
            how, output = program.ending()
    except OSError as error:
        if error.filename != command[0]:
            raise
        raise InputError(f"cannot run {command[0]}: {error.strerror}") from error
    if program.process.returncode:
        return Recording(name, folder, [], how, output)
    if not result.is_file() or not result.stat().st_size:
        return Recording(name, folder, [], f"{how}, but wrote no model to {{out}}")
    return Recording(name, folder, [Event(result.name, name, final=True)])


def recorded_here(
    name: str, run: Callable[[], onnx.ModelProto], watch: Watch | None, folder: Path
) -> Recording:
    events: list[Event] = []
    try:
        record(name, run, watch, EventWriter(folder, events.append))
    except (Exception, SystemExit) as error:
        return Recording(name, folder, events, "failed", own_traceback(error))
    return Recording(name, folder, events)


def step_through(
    model: str | os.PathLike[str] | onnx.ModelProto,
    optimizer: Any,
    *,
    check: bool = True,
    sampling: Sampling | None = None,
    fail_fast: bool = False,
    tolerance: float | None = None,
) -> Timeline:
    """The timeline of what `optimizer` does to a copy of the model.

    It is a function that returns a ModelProto or edits it in place, an onnx-ir pass, or an
    onnxscript rewrite rule or rule set; or the class of a pass or rule, or a list of them. If it
    raises, the last step is a failed one.
    """
    name, run, watch = as_optimizer(optimizer)
    timeline = new_timeline(model, check, sampling, fail_fast, tolerance)
    _require_onnx(timeline, name)
    if isinstance(model, onnx.ModelProto):
        proto = onnx.ModelProto()
        proto.CopyFrom(model)
    else:
        proto = whole_model(Path(model))
    with _scratch() as scratch, suppress(Halt):
        recorded_here(name, lambda: run(proto), watch, Path(scratch)).play(timeline)
    _note_if_idle(timeline, name)
    return timeline


def _require_onnx(timeline: Timeline, name: str) -> None:
    if not isinstance(timeline.graph.header, OnnxHeader):
        raise InputError(f"{name} reads only ONNX; convert the model with `patchstep run -o`")


def _note_if_idle(timeline: Timeline, name: str) -> None:
    if not timeline.steps:
        timeline.notes.append(f"{name} left the model as it was, so nothing of it was checked")


def _scratch() -> TemporaryDirectory[str]:
    """Weights stay mapped after their file is removed, which some systems refuse."""
    return TemporaryDirectory(prefix="patchstep-", ignore_cleanup_errors=True)
