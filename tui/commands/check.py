"""`patchstep check`: run a file's pattern rules on instances of their patterns."""

import json
import re
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

from ...graph import InputError
from ...graph.formats.atomic import whole_file
from ...graph.names import Names
from ...passes import Pass
from ...passes.instances import RuleReport, RuleVerdict, survey
from ...passes.rule import Rule
from ...passes.user_passes import read_pass_file
from ..draw.text import Line, Span, count, paragraph, printable, wrap
from ..plan import Plan
from ..rule_reports import ROLES, draw_report
from .console import print_lines
from .data import step_data
from .status import Status

_LIMIT = "A proof holds for one instance's ranks, dtypes, constants and attributes."


def check(file: Path, as_json: bool, seed: int, save: Path | None) -> Status:
    if save and save.exists() and not save.is_dir():
        raise InputError(f"{save}: this is a file, and --save needs a folder")
    with redirect_stdout(sys.stderr):
        passes = read_pass_file(file)
    if not (rules := dict.fromkeys(rule for each in passes for rule in each.rules)):
        raise InputError(f"{file} has no rule to check")
    reports, data, names = list[RuleReport](), list[dict[str, Any]](), Names[None]()
    for rule in rules:
        with redirect_stdout(sys.stderr):
            reports.append(report := survey(rule, seed))
        command = None
        if save and report.example:
            path = save / f"{names.take(re.sub(r'[^-_0-9A-Za-z]', '_', rule.name), None)}.onnxtxt"
            _write(report.example.text, path)
            plan = Plan(str(path), pass_files=(file,), skip=_others(passes, rule), seed=seed)
            command = plan.command_line(report.example.step.index)
        data.append(_report_data(report, command))
        if not as_json:
            print_lines(partial(draw_report, report))
            print(f"\n  Open it with: {printable(command)}\n" if command else "")
    verdict = max((report.verdict for report in reports), key=list(RuleVerdict).index)
    if as_json:
        print(json.dumps({"verdict": verdict, "seed": seed, "rules": data}, indent=1))
    else:
        print_lines(partial(_draw_ending, reports, bool(save)))
    statuses = {RuleVerdict.PASSED: Status.PRESERVED, RuleVerdict.REFUTED: Status.BROKEN}
    return statuses.get(verdict, Status.UNCHECKED)


def _write(text: str, path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make {path.parent}: {error.strerror}") from error
    with whole_file(path) as file:
        file.write(f"{text}\n".encode())


def _others(passes: Sequence[Pass], rule: Rule) -> tuple[str, ...]:
    """The names to skip, so that the rule runs alone, as it did in the check."""
    own = next(each for each in passes if rule in each.rules)
    names = [each.name for each in (*passes, *own.rules)]
    return tuple(dict.fromkeys(name for name in names if name not in (rule.name, own.name)))


def _report_data(report: RuleReport, command: str | None) -> dict[str, Any]:
    example = report.example
    return {
        "rule": report.rule.name,
        "verdict": report.verdict,
        "reason": report.reason,
        "proved": report.proved,
        "proved_with_symbolic_sizes": report.symbolic,
        "sampled": report.sampled,
        "declined": dict(report.declined.most_common()),
        "ranks": sorted(report.ranks),
        "dtypes": sorted(report.dtypes),
        "opsets": sorted(report.opsets),
        "example": example
        and {"model": example.text, "step": step_data(example.step), "command": command},
    }


def _draw_ending(reports: Sequence[RuleReport], saved: bool, width: int) -> list[Line]:
    line = [Span(f"{count(len(reports), 'rule')}: ")]
    for verdict in reversed(RuleVerdict):
        if number := sum(report.verdict == verdict for report in reports):
            line.append(Span(f" {number} {verdict} ", f"{ROLES[verdict]} strong"))
    notes = [_LIMIT] * any(report.verdict == RuleVerdict.PASSED for report in reports)
    if not saved and any(report.example for report in reports):
        notes.append("--save DIR writes each example as a model that the debugger opens.")
    return paragraph(" ".join(notes), width, "muted") + wrap(line, width)
