"""What became of a rule on its instances, in words and as a drawing."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from ..graph import InputError
from ..passes.instances import RuleReport, RuleVerdict, survey
from ..passes.rule import Rule
from ..passes.selection import Wanted, given_passes
from .draw.tally import proofs_text
from .draw.text import Drawing, Line, Span, count, indent, paragraph, stack, wrap
from .render import render_fault

ROLES = {
    RuleVerdict.PASSED: "preserved",
    RuleVerdict.NOT_CHECKED: "unchecked",
    RuleVerdict.DOUBTFUL: "doubtful",
    RuleVerdict.FAILED: "unchecked",
    RuleVerdict.REFUTED: "broken",
}
_WIDTH, _HEIGHT = 100, 40
_REASONS = 3  # for declining, that are listed


def assert_rules_hold(*rules: Wanted | Path, seed: int = 0) -> list[RuleReport]:
    """Fail, with a small example, unless each rule passes on instances made from its pattern.

    `rules` are rules, passes or paths of pass files. One that cannot be checked fails too.
    """
    __tracebackhide__ = True
    passes = given_passes(rules)
    found: list[Rule] = list(dict.fromkeys(rule for each in passes for rule in each.rules))
    if not found:
        raise InputError("there is no rule to check")
    reports = [survey(rule, seed) for rule in found]
    if faulty := [report for report in reports if report.verdict != RuleVerdict.PASSED]:
        raise AssertionError(Drawing(stack(*(draw_report(each, _WIDTH) for each in faulty))))
    return reports


def draw_report(report: RuleReport, width: int) -> list[Line]:
    verdict = Span(report.verdict, f"{ROLES[report.verdict]} strong")
    title = [Span(report.rule.name, "strong"), Span("  "), verdict]
    inner = width - 2
    if example := report.example:
        model = [x for row in example.text.splitlines() for x in _row(row, inner)]
        fault = render_fault(example.timeline, example.step.index, inner, _HEIGHT).lines
        title.append(Span(" on this model" if example.step.failure else ", by this model"))
        return wrap(title, width) + indent(stack(model, fault), 2)
    total = report.proofs.total()
    title.append(Span(f": {report.reason}" if report.reason else f" on {count(total, 'instance')}"))
    told = [*_coverage(report, inner), *_declined(report.declined)]
    return wrap(title, width, 2) + indent([x for t in told for x in wrap([Span(t)], inner, 2)], 2)


def _row(text: str, width: int) -> list[Line]:
    margin = len(text) - len(text.lstrip())
    return indent(paragraph(text.strip(), width - margin, "muted"), margin)


def _coverage(report: RuleReport, width: int) -> list[str]:
    if not report.proofs:
        return []
    grounds = Counter({str(proof or "sampled"): n for proof, n in report.proofs.items()})
    lines = [proofs_text(grounds, width)]
    if report.symbolic:
        lines.append(f"{report.symbolic} of the proofs are for every value of a symbolic size")
    kinds = {"ranks": report.ranks, "dtypes": report.dtypes, "opsets": report.opsets}
    return [*lines, "; ".join(f"{name} {_listed(x)}" for name, x in kinds.items() if x)]


def _listed(values: Iterable[int] | Iterable[str]) -> str:
    return ", ".join(map(str, sorted(values)))


def _declined(reasons: Counter[str]) -> list[str]:
    listed = reasons.most_common(_REASONS)
    lines = [f"{number:,} declined: {reason}" for reason, number in listed]
    others = reasons.total() - sum(number for _, number in listed)
    return lines + [f"{others:,} declined for other reasons"] * bool(others)
