"""Running a named tool in a process of its own, or an optimizer from Python in this one."""

import json
import os
import subprocess
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import onnx

from ...graph import InputError
from ...graph.errors import unknown_name
from ...graph.formats.onnx.external_data import whole_model
from ...graph.formats.onnx.header import OnnxHeader
from ..api import new_timeline
from ..check import Sampling
from ..step import Origin
from ..timeline import Halt, Timeline
from . import onnx_ir_hooks
from .playing import play
from .recording import Event, EventWriter
from .tools import TOOLS, record

_LOG_LINES = 40


def replay_tool(timeline: Timeline, name: str, model: Path) -> None:
    """Add the steps that the tool takes on the model at this path. A crash is a failed step."""
    if name not in TOOLS:
        raise unknown_name("tool", name, TOOLS)
    if not find_spec(name):
        raise InputError(f"{name} is not installed; install it with: pip install {name}")
    if not isinstance(timeline.graph.header, OnnxHeader):
        raise InputError(f"{name} reads only ONNX; convert the model with `patchstep run -o`")
    with _scratch() as scratch, (Path(scratch) / "log").open("w+", errors="replace") as log:
        # -P keeps a file such as onnx.py in the working directory from being run.
        command = [sys.executable, "-P", "-m", f"{__package__}.worker", name, model, scratch]
        environment = os.environ | {"TMPDIR": scratch}  # a killed tool removes nothing itself
        with subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log, env=environment
        ) as worker:
            try:
                events = (Event(**json.loads(line)) for line in worker.stdout or ())
                play(timeline, Path(scratch), events)
                status = worker.wait()
            finally:
                worker.kill()
        if status:
            log.seek(0)
            ending = f"was ended by signal {-status}" if status < 0 else "failed"
            output = "".join(log.readlines()[-_LOG_LINES:]) or f"exit status {status}"
            timeline.fail(Origin(name, "crash"), f"{name} {ending}.", output)


def step_through(
    model: str | os.PathLike[str] | onnx.ModelProto,
    optimizer: Any,
    *,
    check: bool = True,
    sampling: Sampling | None = None,
    fail_fast: bool = False,
) -> Timeline:
    """The timeline of what `optimizer` does to a copy of the model.

    It is a function from a ModelProto to a ModelProto, an onnx-ir pass, or an onnxscript rewrite
    rule, rule set or list of rules. If it raises, the last step is a failed one.
    """
    timeline = new_timeline(model, check, sampling, fail_fast)
    proto = onnx.ModelProto()
    proto.CopyFrom(model if isinstance(model, onnx.ModelProto) else whole_model(Path(model)))
    name, function, is_watched = _as_function(optimizer)
    events: list[Event] = []
    failure = ""
    with _scratch() as scratch, suppress(Halt):
        watch = onnx_ir_hooks.watch if is_watched else None
        try:
            record(name, lambda: function(proto), watch, EventWriter(Path(scratch), events.append))
        except Exception:
            failure = traceback.format_exc()
        play(timeline, Path(scratch), events)
        if failure:
            timeline.fail(Origin(name, "crash"), f"{name} failed.", failure)
    return timeline


def _as_function(optimizer: Any) -> tuple[str, Callable[[onnx.ModelProto], onnx.ModelProto], bool]:
    """Its name, how to run it, and whether it works on onnx-ir, where rewrites can be watched."""
    if not callable(optimizer):
        rewriter = import_module("onnxscript.rewriter")
        rules = [optimizer] if isinstance(optimizer, rewriter.RewriteRule) else optimizer
        optimizer = rewriter.RewritePass(rules)
    name = getattr(optimizer, "__name__", type(optimizer).__name__)
    ir = sys.modules.get("onnx_ir")
    if ir and isinstance(optimizer, ir.passes.PassBase):
        ir_pass: Any = optimizer
        return name, lambda model: ir.to_proto(ir_pass(ir.from_proto(model)).model), True

    def run(model: onnx.ModelProto) -> onnx.ModelProto:
        result = optimizer(model)
        if not isinstance(result, onnx.ModelProto):
            raise TypeError(f"{name} must return a ModelProto, not {type(result).__name__}")
        return result

    return name, run, False


def _scratch() -> TemporaryDirectory[str]:
    """Weights stay mapped after their file is removed, which some systems refuse."""
    return TemporaryDirectory(prefix="patchstep-", ignore_cleanup_errors=True)
