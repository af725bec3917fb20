"""`patchstep run`: take every step, report, and write what was asked for."""

import json
import time
from pathlib import Path

from ...graph import InputError
from ...passes import Timeline, Verdict
from ..plan import Plan
from .console import played, print_lines, screen_height
from .status import Status, say
from .summary import as_data, draw_summary


def run(
    plan: Plan, as_json: bool, output: Path | None, repro: Path | None, report: Path | None
) -> Status:
    for path in (output, report):
        if path and (path.is_dir() or not path.parent.is_dir()):
            raise InputError(f"{path}: this is no place to write a file")
    if repro and repro.is_file():
        raise InputError(f"{repro}: this is a file, and --repro needs a folder")
    start = time.perf_counter()
    timeline = played(plan)
    seconds = time.perf_counter() - start
    _mention_idle_passes(plan, timeline)
    if output:
        _write_model(timeline, output)
    if repro:
        _write_reproducer(timeline, repro)
    if report:
        from ..report import write_report

        write_report(plan, timeline, report)
    if as_json:
        print(json.dumps(as_data(timeline), indent=1))
    else:
        print_lines(lambda width: draw_summary(plan, timeline, seconds, width, screen_height()))
    return status_of(timeline)


def status_of(timeline: Timeline) -> Status:
    if timeline.verdict == "broken":
        return Status.BROKEN
    if any(step.failure for step in timeline.steps):
        return Status.UNCHECKED
    unchecked = timeline.checker and timeline.verdict == "unchecked"
    return Status.UNCHECKED if unchecked else Status.PRESERVED


def _mention_idle_passes(plan: Plan, timeline: Timeline) -> None:
    """A user's pass that never applies would otherwise look as if it had been checked."""
    busy = {step.origin.pass_name for step in timeline.steps}
    for each in plan.passes_to_offer():
        if each.name not in busy and not all(rule.built_in for rule in each.rules):
            say(f"{each.name} did not apply anywhere; the debugger tells why, node by node")


def _write_model(timeline: Timeline, path: Path) -> None:
    from ...graph.formats.onnx.write import save

    broken = timeline.first_broken
    if broken and timeline.stop_after is None:
        say(
            f"{path} was not written, since step {broken.index} is broken; "
            f"--stop-after {broken.index - 1} writes the last sound graph"
        )
        return
    save(timeline.graph, path)
    if broken:
        say(f"{path} includes the broken step {broken.index}")
    elif timeline.checker and any(step.verdict == Verdict.UNCHECKED for step in timeline.steps):
        say(f"{path} includes steps that could not be checked")


def _write_reproducer(timeline: Timeline, folder: Path) -> None:
    from ...passes.repro import write_reproducer

    if broken := timeline.first_broken:
        say(write_reproducer(timeline, broken, folder))
    else:
        say(f"no step is broken, so there is no reproducer to write to {folder}")
