"""Fuzzing from Python, and how its findings and its ending are drawn."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from ..graph import InputError
from ..passes import Pass, Step, Timeline
from ..passes.accuracy import valid_tolerance
from ..passes.external import repeating
from ..passes.fuzz import Campaign, FaultKind, Finding, FuzzSubject, OptimizerSubject, PassSubject
from ..passes.fuzz.folders import write_finding
from ..passes.rule import Rule
from ..passes.selection import alone, check_skips, given_passes, select
from .draw.text import (
    Drawing,
    Line,
    Span,
    count,
    indent,
    paragraph,
    printable,
    shorten_name,
    stack,
    wrap,
)
from .render import render_fault, render_graph
from .with_option import NameInFile, Program, parse_with

ROLES = {
    FaultKind.WRONG: "broken",
    FaultKind.INVALID: "broken",
    FaultKind.DOUBTFUL: "doubtful",
    FaultKind.LOSSY: "lossy",
}
NO_RULES = "the pass file has no rule or pass, and the fuzzer draws no custom ops"
_WIDTH, _HEIGHT = 100, 24
_MARGIN = 2
_LAST_LINES = 6  # of a traceback; the folder has it whole
_ALSO_LISTED = 12  # rules that never fired


@dataclass(frozen=True)
class FuzzReport:
    """`str` of it draws the findings."""

    verdict: Literal["preserved", "broken", "unchecked"]
    findings: Sequence[Finding]
    cases: int
    rewrites: Counter[str]
    idle_rules: Sequence[str]
    text: str

    def __repr__(self) -> str:
        return self.text

    def __bool__(self) -> bool:
        """So that `assert fuzz(...)` cannot pass with a finding."""
        return self.verdict == "preserved"


def fuzz(
    *passes: str | Pass | Rule | Path,
    optimizer: Any = None,
    skip: Iterable[str] = (),
    tolerance: float | None = None,
    output: str | os.PathLike[str] | None = None,
    seconds: float | None = None,
    count: int | None = None,
    seed: int = 0,
    jobs: int = 1,
    timeout: float | None = None,
    fail_fast: bool = False,
) -> FuzzReport:
    """Look for small models that break the passes, or else the optimizer.

    `passes` are as for `assert_preserves`. `optimizer` is what `step_through` takes, or what
    `--with` does. `output` is a folder for the findings. The rest are the command's options.
    """
    if optimizer is None:
        own = given_passes(passes)
        if passes and not own:
            raise InputError(NO_RULES)
        sequence = [step for each in own for step in alone(each)]
        subject = pass_subject(select(sequence or None), skip, tolerance)
    elif passes or skip:
        raise InputError("an optimizer goes with no passes, and with no skip")
    else:
        subject = optimizer_subject(optimizer, tolerance)
    limits: dict[str, Any] = {"seconds": seconds, "count": count, "timeout": timeout}
    draw = partial(picture, _WIDTH)
    campaign = Campaign(subject, **limits, seed=seed, jobs=jobs, fail_fast=fail_fast, draw=draw)
    for finding in campaign.run():
        if output is not None:
            finding.folder = write_finding(finding, Path(output), subject.name)
    drawn = [draw_finding(campaign, each, _WIDTH) for each in campaign.findings]
    text = str(Drawing(stack(*drawn, draw_ending(campaign, _WIDTH))))
    counted = campaign.cases, campaign.rewrites, campaign.idle_rules
    return FuzzReport(campaign.verdict, campaign.findings, *counted, text)


def pass_subject(
    passes: Sequence[Pass], skip: Iterable[str], tolerance: float | None
) -> FuzzSubject:
    if isinstance(skip, str):
        raise InputError("skip is a list of names")
    if tolerance is not None:
        raise InputError("a tolerance is for an optimizer that converts types, and not for passes")
    check_skips(skip := tuple(skip), passes)
    return PassSubject(passes, skip)


def optimizer_subject(given: Any, tolerance: float | None) -> FuzzSubject:
    try:
        given = parse_with(given) if isinstance(given, str) else given
    except ValueError as error:
        raise InputError(str(error)) from None
    if isinstance(given, NameInFile):
        loaded = repeating.loaded_file(*given)
    elif isinstance(given, Program):
        loaded = repeating.loaded_command(given.name, given.arguments, given.files())
    elif isinstance(given, str):
        loaded = repeating.loaded_tool(given)
    else:
        loaded = repeating.loaded_object(given)
    return OptimizerSubject(loaded, valid_tolerance(tolerance))


def picture(width: int, timeline: Timeline, step: Step) -> Sequence[Line]:
    """The patch and its witness or, for a step that failed, nothing."""
    return (
        () if step.failure else render_fault(timeline, step.index, width - _MARGIN, _HEIGHT).lines
    )


def draw_title(number: int, finding: Finding) -> Line:
    role = ROLES.get(finding.kind, "unchecked")
    kind = Span(finding.kind, f"{role} strong")
    return [Span(f"{number}. ", "accent"), kind, Span(" in "), Span(finding.culprit, "strong")]


def draw_finding(campaign: Campaign, finding: Finding, width: int) -> list[Line]:
    fault, inner = finding.fault, width - _MARGIN
    title = draw_title(campaign.findings.index(finding) + 1, finding)
    title.append(
        Span(f"  on {count(finding.nodes, 'node')}, from model {finding.case + 1:,}", "muted")
    )
    body = fault.picture
    if not body:
        model = render_graph(finding.graph, inner).lines if finding.graph else ()
        ending = fault.failure.strip().splitlines()[-_LAST_LINES:]
        told = [[Span(shorten_name(printable(line), inner), "muted")] for line in ending]
        body = stack(model, [*paragraph(fault.reason, inner)[:3], *told])
    return wrap(title, width) + indent(body, _MARGIN)


def draw_ending(campaign: Campaign, width: int) -> list[Line]:
    listed = [
        row
        for number, each in enumerate(campaign.findings, 1)
        for row in wrap(
            [*draw_title(number, each), Span(f"  {count(each.cases, 'model')}", "muted")], width, 3
        )
    ]
    tally = (
        f"{campaign.subject.name} rewrote {campaign.rewritten:,} of "
        f"{count(campaign.cases, 'model')} in {campaign.seconds:.1f} s"
    )
    tally += f"; it has no kernels for {campaign.refused:,}." if campaign.refused else "."
    repeat = f" --seed {campaign.seed} --count {campaign.cases} repeats this run."
    notes = [printable(tally) + repeat * bool(campaign.cases)]
    if idle := campaign.idle_rules:
        more = f" and {len(idle) - _ALSO_LISTED} more" * (len(idle) > _ALSO_LISTED)
        notes.append(f"Never fired: {', '.join(idle[:_ALSO_LISTED])}{more}.")
    told = [row for note in notes for row in paragraph(note, width)]
    return stack(listed, told + wrap(_conclusion(campaign), width))


def _conclusion(campaign: Campaign) -> Line:
    verdict = campaign.verdict
    kinds = Counter(each.kind for each in campaign.findings)
    if kinds:
        numbers = ", ".join(f"{kinds[kind]} {kind}" for kind in FaultKind if kinds[kind])
        sentence = f"{count(kinds.total(), 'finding')}: {numbers}"
    elif verdict == "preserved":
        sentence = f"no fault in {count(campaign.rewrites.total(), 'step')}"
    elif not campaign.finished:
        sentence = "it was interrupted, with no fault so far"
    elif not campaign.rewritten:
        sentence = "nothing was rewritten, so nothing was checked"
    else:
        sentence = "what never fired was not checked"
    return [Span(verdict, f"{verdict} strong"), Span(f"  {sentence}")]
