"""`patchstep fuzz`: print and write each finding as it comes."""

import json
import os
import sys
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from ...graph import InputError
from ...passes.fuzz import Campaign, FaultKind, Finding, FuzzSubject
from ...passes.fuzz.folders import BEFORE, write_finding
from ..draw.text import count, printable
from ..fuzzing import NO_RULES, draw_ending, draw_finding, optimizer_subject, pass_subject, picture
from ..plan import Plan
from .console import descriptor_to_stderr, print_lines, screen_width
from .progress_line import ProgressLine
from .status import Status

_STATUSES = {"preserved": Status.PRESERVED, "broken": Status.BROKEN}


def fuzz(
    plan: Plan, as_json: bool, output: Path | None, jobs: int | None, **options: Any
) -> Status:
    """The plan has the steps, and no model."""
    if output:
        _require_folder(output)
    with descriptor_to_stderr(), redirect_stdout(sys.stderr):  # a user's file may print
        subject = _subject(plan)
    jobs = _cores() if jobs is None else jobs
    campaign = Campaign(subject, jobs=jobs, draw=partial(picture, screen_width()), **options)
    parent = cache(lambda: output or Path(mkdtemp(prefix="patchstep-findings-")))
    line = ProgressLine(sys.stderr, partial(_progress, campaign))
    try:
        with line:
            for finding in campaign.run():
                finding.folder = write_finding(finding, parent(), subject.name)
                if not as_json:
                    with line.hidden():
                        print_lines(partial(draw_finding, campaign, finding))
                        print(f"\n  {printable(_way_in(plan, finding))}\n", flush=True)
    except KeyboardInterrupt:
        with suppress(OSError):  # the terminal may be gone
            _print_ending(plan, campaign, as_json)
        raise
    _print_ending(plan, campaign, as_json)
    ours = any(each.kind == FaultKind.OURS for each in campaign.findings)
    return _STATUSES.get(campaign.verdict, Status.OUR_FAULT if ours else Status.UNCHECKED)


def _require_folder(output: Path) -> None:
    """Before the run, and not at its first finding."""
    there = next(each for each in (output, *output.parents) if os.path.lexists(each))
    if not there.is_dir():
        raise InputError(f"{there}: this is a file, and -o needs a folder")
    if not os.access(there, os.W_OK):
        raise InputError(f"cannot write in {there}")


def _subject(plan: Plan) -> FuzzSubject:
    if any(map(str.isdecimal, plan.skip)):
        raise InputError("every model has steps of its own, so --skip takes names and no numbers")
    passes = plan.passes_to_run()
    if plan.tool is not None:
        return optimizer_subject(plan.tool, plan.tolerance)
    if plan.pass_files and not plan.own_passes():
        raise InputError(NO_RULES)
    return pass_subject(passes, plan.skip, plan.tolerance)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _progress(campaign: Campaign) -> str:
    of_count = f" of {campaign.count:,}" if campaign.count else ""
    of_limit = "" if campaign.count else f" of {campaign.limit:g}"
    return (
        f"{campaign.seconds:.0f}{of_limit} s  {campaign.cases:,}{of_count} models, "
        f"{campaign.rewritten:,} rewritten  {count(len(campaign.findings), 'finding')}"
        + "  shrinking one"
        * campaign.shrinking
    )


def _command(plan: Plan, finding: Finding) -> str | None:
    if not (finding.folder and finding.model):
        return None
    return replace(plan, model=str(finding.folder / BEFORE)).command_line(finding.fault.step)


def _way_in(plan: Plan, finding: Finding) -> str:
    command = _command(plan, finding)
    return f"Open it with: {command}" if command else f"See {finding.folder}"


def _print_ending(plan: Plan, campaign: Campaign, as_json: bool) -> None:
    if not as_json:
        print_lines(partial(draw_ending, campaign))
        return
    data = {
        "verdict": campaign.verdict,
        "interrupted": not campaign.finished,
        "subject": campaign.subject.name,
        "seed": campaign.seed,
        "count": campaign.cases,
        "rewritten": campaign.rewritten,
        "refused": campaign.refused,
        "seconds": round(campaign.seconds, 2),
        "rewrites": dict(campaign.rewrites.most_common()),
        "never_fired": campaign.idle_rules,
        "findings": [_finding_data(plan, each) for each in campaign.findings],
    }
    print(json.dumps(data, indent=1))


def _finding_data(plan: Plan, finding: Finding) -> dict[str, Any]:
    fault = finding.fault
    return {
        "kind": finding.kind,
        "pass": fault.cause.pass_name,
        "rule": fault.rule,
        "ops": sorted(fault.ops),
        "step": fault.step,
        "reason": fault.reason,
        "failure": fault.failure or None,
        "nodes": finding.nodes,
        "models": finding.cases,
        "first_model": finding.case + 1,
        "seconds": round(finding.seconds, 2),
        "folder": finding.folder and str(finding.folder),
        "command": _command(plan, finding),
    }
