"""`patchstep run`: take every step, report, and write what was asked for."""

import json
import sys
import time
from contextlib import redirect_stdout, suppress
from pathlib import Path

from ...graph import InputError
from ...passes import Timeline, Verdict
from ...passes.write import refusal, write_model
from ..notes import idle_notes
from ..overwriting import refuse_overwriting, reproducer_outputs
from ..plan import Plan
from .console import opened, play, print_lines, screen_height
from .data import as_data, interrupted_data
from .status import Status, say
from .summary import draw_interrupted, draw_summary

_OPEN = {Verdict.DOUBTFUL: "are doubtful", Verdict.UNCHECKED: "could not be checked"}


def run(
    plan: Plan, as_json: bool, output: Path | None, repro: Path | None, report: Path | None
) -> Status:
    _check_outputs(plan, output, repro, report)
    start = time.perf_counter()
    timeline = None
    try:
        timeline = opened(plan)
        play(plan, timeline)
        with redirect_stdout(sys.stderr):  # a user's kernel may print
            written = _write_model(timeline, output) if output else Status.PRESERVED
            seconds = time.perf_counter() - start
            if repro:
                _write_reproducer(timeline, repro)
            if report:
                from ..report import write_report
                from .cost import cost_record

                write_report(plan, timeline, report, cost_record(timeline))
    except KeyboardInterrupt:
        with suppress(OSError):  # the terminal may be gone
            _print_findings_so_far(timeline, as_json)
        raise
    if as_json or not sys.stdout.isatty():  # a person may see nothing but stderr
        for note in idle_notes(plan, timeline):
            say(f"{note}; the debugger tells why, node by node")
    if as_json:
        with redirect_stdout(sys.stderr):
            data = as_data(plan, timeline)
        print(json.dumps(data, indent=1))
    else:
        print_lines(lambda width: draw_summary(plan, timeline, seconds, width, screen_height()))
    return written if written == Status.BROKEN else status_of(timeline) or written


def _check_outputs(
    plan: Plan, output: Path | None, repro: Path | None, report: Path | None
) -> None:
    files = [(option, path) for option, path in (("-o", output), ("--report", report)) if path]
    for _, path in files:
        if path.is_dir() or not path.parent.is_dir():
            raise InputError(f"{path}: this is no place to write a file")
    if repro and repro.is_file():
        raise InputError(f"{repro}: this is a file, and --repro needs a folder")
    files += reproducer_outputs("--repro", repro) if repro else []
    refuse_overwriting(plan, files, in_place="-o")


def _print_findings_so_far(timeline: Timeline | None, as_json: bool) -> None:
    if as_json:
        print(json.dumps(interrupted_data(timeline), indent=1))
    elif timeline:
        print_lines(lambda width: draw_interrupted(timeline, width))


def status_of(timeline: Timeline) -> Status:
    if timeline.verdict == "broken" or timeline.within_tolerance is False:
        return Status.BROKEN
    if any(step.failure for step in timeline.steps):
        return Status.UNCHECKED
    cleared = timeline.verdict == "preserved" or timeline.within_tolerance
    return Status.PRESERVED if cleared or not timeline.checker else Status.UNCHECKED


def _write_model(timeline: Timeline, path: Path) -> Status:
    """The status is that of the writer's own steps."""
    broken = timeline.first_broken
    if broken and timeline.stop_after is None:
        say(
            f"{path} was not written, since step {broken.index} is broken; "
            f"--stop-after {broken.index - 1} writes the last sound graph"
        )
        return Status.PRESERVED
    timeline.fail_fast = False  # the writer stops by itself
    steps = write_model(timeline, path, join=timeline.stop_after is None)
    if failure := refusal(steps):
        say(f"{path} was not written: {failure}")
        return Status.BROKEN
    every = (*timeline.steps, *steps) if timeline.checker else ()
    if broken:
        say(f"{path} includes the broken step {broken.index}")
    elif left := [kind for v, kind in _OPEN.items() if any(x.verdict == v for x in every)]:
        say(f"{path} includes steps that {' or '.join(left)}")
        return Status.UNCHECKED
    return Status.PRESERVED


def _write_reproducer(timeline: Timeline, folder: Path) -> None:
    from ...passes.repro import can_reproduce, write_reproducer

    faulty = (step for steps in timeline.faults for step in steps)
    if shown := next(filter(can_reproduce, faulty), None):
        say(write_reproducer(timeline, shown, folder))
    else:
        why = "no broken patch has a witness" if timeline.first_broken else "no step is broken"
        say(f"{why}, so there is no reproducer to write to {folder}")
