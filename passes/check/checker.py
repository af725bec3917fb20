"""Judging each patch as it commits."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain

import numpy as np

from ...graph import Delta, Graph, Patch, Region, Wire, apply
from ...graph.dtypes import Array
from ...graph.errors import InputError, Unsupported, unknown_name
from ...graph.feeds import bind_inputs
from .bank import Bank, Recipe
from .comparison import compare
from .cut import Cut, as_before
from .drift import Drift
from .examination import Examination
from .findings import Finding, summed_up
from .hunt import hunt, past_region, pointed_at
from .interface import interface_change
from .overwriting import NOTHING_OUTSIDE, overwrite
from .samples import Sample, Sampling
from .trace import Trace
from .trials import Outcome, Trials
from .unsettled import ForeignExamination
from .verdict import Judgement, Verdict, worst

_SAME = Judgement(Verdict.EXACT, "both sides are the same computation")
_UNUSED = Judgement(Verdict.EXACT, "it changes nothing that an output depends on")


class Checker:
    """Each patch is judged on its own, against the graph just before it."""

    def __init__(self, graph: Graph, sampling: Sampling) -> None:
        """Raises InputError if the sizes or the inputs that the user gave do not fit the model."""
        _validate(graph, sampling)
        self.graph = graph
        self._sampling = sampling
        self._trials = Trials(sampling)
        self._bank: Bank | None = None
        self._notes: dict[str, None] = {}
        self._damaged = False  # an earlier patch broke the model
        self._stale = False  # a patch that could not be judged may have changed the values
        self._doubted = False  # only the first doubt becomes a note
        self._history: list[Delta] = []  # since the bank's baselines were taken
        self._inexact: dict[Trace, None] = {}  # the traces that have drifted in this pass
        self._claims: dict[Wire, Delta] = {}  # the regions that this pass has set
        if sampling.inputs:
            with np.errstate(all="ignore"):
                _refuse_rejected_inputs(self._open_bank())

    @property
    def samples(self) -> list[Sample]:
        """Those that every patch meets: the user's, then an ordinary one, then the rest."""
        with np.errstate(all="ignore"):
            return [trace.sample for trace in self._open_bank().routine]

    @property
    def notes(self) -> list[str]:
        """What the user should hear once, whatever the verdict."""
        return list(self._notes)

    def apply(self, patch: Patch, *, unless_broken: bool = False) -> tuple[Delta, Judgement]:
        """With `unless_broken`, a patch that changes an output is undone, and leaves no trace."""
        with np.errstate(all="ignore"):
            bank = self._open_bank()
            delta = apply(self.graph, patch)
            with as_before(delta):
                judgement = self._judge_values(bank, delta, foreign=patch.forced)
            if unless_broken and judgement.verdict == Verdict.BROKEN:
                self.graph.undo(delta)
                return delta, judgement
            self._history.append(delta)
            if delta.outputs:
                bank.outputs = dict(self.graph.outputs)
            bank.outputs.update((name, move.after) for name, move in delta.moved_outputs.items())
            if judgement.verdict == Verdict.BROKEN or delta.inputs or self._stale:
                self._damaged |= judgement.verdict == Verdict.BROKEN
                self._close_bank()
            if claims := {wire: r for wire, r in patch.regions.items() if r is not None}:
                claimed = self._judge_regions(self._open_bank(), delta, claims)
                judgement = claimed if judgement is _UNUSED else worst([judgement, claimed])
        return delta, judgement

    def end_pass(self) -> list[tuple[Delta, Judgement]]:
        """Compare end to end. Returns the patches whose judgements that changes."""
        if self._bank is None:
            return []
        with np.errstate(all="ignore"):
            found = [*self._drifts(self._bank), *self._false_claims(self._bank)]
        self._inexact.clear()
        self._claims.clear()
        if found:
            self._close_bank()
        return [(delta, summed_up([finding])) for delta, finding in found]

    def compare(self, before: Graph, after: Graph) -> Judgement:
        """Two whole models, each by its ops' independent definitions, on the routine samples."""
        with np.errstate(all="ignore"):
            bank = self._open_bank()
            if not bank.routine:
                return _no_sample(bank)
            return summed_up(_until_broken(compare(before, after, t.sample) for t in bank.routine))

    def _open_bank(self) -> Bank:
        if self._bank is None:
            self._bank = Bank(self.graph, _still_fitting(self.graph, self._sampling))
            for trace, why in self._bank.rejected:
                if trace.sample.given and not self._damaged:
                    self._notes[f"the model rejects {trace.sample.description}: {why}"] = None
        return self._bank

    def _close_bank(self) -> None:
        for trace in self._bank.traces if self._bank else ():
            trace.clear()
        self._bank, self._stale = None, False
        self._history.clear()
        self._inexact.clear()

    def _routine(self, bank: Bank) -> list[Trace]:
        """Where an earlier step makes the model reject everything, what lies above still runs."""
        return bank.routine or [trace for trace, _ in bank.rejected[:1] if self._damaged]

    def _judge_values(self, bank: Bank, delta: Delta, *, foreign: bool) -> Judgement:
        routine = self._routine(bank)
        if change := interface_change(delta):
            reason, start = change
            trace = routine[0] if routine else bank.rejected[0][0]
            outputs = (start.wire,) if start.wire in bank.outputs else tuple(bank.outputs)
            return summed_up([Finding(trace, Verdict.BROKEN, reason, start, outputs)])
        if not routine:
            return _no_sample(bank)
        cut = Cut.of(delta)
        if not cut.pairs or cut.is_same_computation():
            for trace in bank.traces:
                trace.carry_over(delta, cut.pairs)
            return _SAME if cut.pairs else _UNUSED
        examination = (ForeignExamination if foreign else Examination)(self.graph, delta, cut)
        findings = _until_broken(map(examination.on, routine[:1]))
        if cut.varies or findings[0].verdict != Verdict.EXACT:
            findings = _until_broken(map(examination.on, routine[1:]), findings)
        outcome = Outcome()
        if findings[-1].verdict != Verdict.BROKEN and not _meets_unknown_op(findings):
            outcome, suspects = self._suspects(bank, delta, cut, findings)
            findings = _until_broken(map(examination.on, suspects), findings)
        if findings[-1].verdict != Verdict.BROKEN:
            if unsettled := [each.reason for each in findings if each.unsettled]:
                self._stale = True
                return Judgement(Verdict.UNCHECKED, unsettled[0])
            self._settle(bank, delta, cut, findings)
        judgement = _with_trials(findings, outcome)
        agrees = judgement.verdict in (Verdict.EXACT, Verdict.CLOSE)
        if outcome.leads and agrees and not judgement.reason:
            return replace(judgement, reason=self._doubt(cut, outcome.leads[0].recipe, foreign))
        return judgement

    def _doubt(self, cut: Cut, failed: Recipe, foreign: bool) -> str:
        """Agreement on the samples must not read as a proof where a trial has failed.

        A rule may know more about its operands than a trial does, so only another tool gets a note.
        """
        case = failed.about_sizes or failed.style.description
        reason = f"run alone, it fails a trial ({case}), but no sample of the model does"
        if foreign and not self._doubted:
            self._doubted = True
            self._notes[f"the change to {cut.pairs[0][0].name} is not proved: {reason}"] = None
        return reason

    def _suspects(
        self, bank: Bank, delta: Delta, cut: Cut, findings: Sequence[Finding]
    ) -> tuple[Outcome, Iterator[Trace]]:
        """What the patch's trials say, and the further samples that there is reason for."""
        verdicts = {each.verdict for each in findings}
        tried = cut.with_consumers(delta) if Verdict.MASKED in verdicts and not cut.varies else cut
        unseen = verdicts == {Verdict.UNCHECKED}
        sizes = bank.base.sizes
        outcome = self._trials.of(tried, sizes, afresh=unseen) if tried.varies else Outcome()
        doubtful = unseen or not cut.polynomial
        untried = cut.varies and doubtful and not outcome.passed
        expected = all(old.region is not None or old in delta.regions for old, _ in cut.pairs)
        hunted = hunt(bank, outcome, findings, expected=expected, untried=untried)
        return outcome, chain(pointed_at(bank, tried), hunted)

    def _settle(self, bank: Bank, delta: Delta, cut: Cut, findings: Sequence[Finding]) -> None:
        """Bring each trace up to date with the patch."""
        by_trace = {finding.trace: finding for finding in findings}
        masked = any(each.verdict == Verdict.MASKED for each in findings)
        for trace in dict.fromkeys((*bank.traces, *by_trace)):
            finding = by_trace.get(trace)
            if finding and finding.new:
                trace.forget(finding.stale)
                if not trace.adopt(delta, cut.pairs, finding.new, finding.verdict == Verdict.EXACT):
                    self._inexact[trace] = None
            elif masked:
                trace.clear()
            else:
                trace.carry_over(delta, cut.pairs)

    def _judge_regions(self, bank: Bank, delta: Delta, claims: dict[Wire, Region]) -> Judgement:
        routine = self._routine(bank)
        if not routine:
            return _no_sample(bank)
        findings = _until_broken(overwrite(self.graph, claims, trace) for trace in routine)
        if all(each.reason == NOTHING_OUTSIDE or each.silence for each in findings):
            larger = past_region(bank, claims.values())
            findings = _until_broken((overwrite(self.graph, claims, t) for t in larger), findings)
        if findings[-1].verdict != Verdict.BROKEN:
            self._claims.update(dict.fromkeys(claims, delta))
        telling = [each for each in findings if each.reason != NOTHING_OUTSIDE]
        some = any(each.verdict != Verdict.UNCHECKED for each in telling)
        return summed_up(telling if some else findings)

    def _drifts(self, bank: Bank) -> Iterator[tuple[Delta, Finding]]:
        for trace in self._inexact:
            if trace in bank.baselines:
                drift = Drift(self.graph, self._history, trace, bank.baselines[trace])
                if found := drift.culprit():
                    yield found
                    return

    def _false_claims(self, bank: Bank) -> Iterator[tuple[Delta, Finding]]:
        """Each step trusted the regions below it. Here the topmost are followed to the outputs."""
        live = {w: w.region for w in self._claims if w.region is not None and w.node in self.graph}
        top = {w: region for w, region in live.items() if not any(x in live for x in w.node.inputs)}
        for trace in bank.routine[:2] if top and not self._damaged else ():
            if overwrite(self.graph, top, trace, end_to_end=True).verdict != Verdict.BROKEN:
                continue
            for wire, region in top.items():
                finding = overwrite(self.graph, {wire: region}, trace, end_to_end=True)
                if finding.verdict == Verdict.BROKEN:
                    yield self._claims[wire], finding
                    return


def _validate(graph: Graph, sampling: Sampling) -> None:
    symbols = {each.name: each for each in graph.symbols}
    for name, size in sampling.dims.items():
        if name not in symbols:
            raise unknown_name("size", name, symbols)
        low, high = symbols[name].low, symbols[name].high
        if not low <= size <= high:
            raise InputError(f"{name} must be from {low} to {high}, not {size}")
    for arrays in sampling.inputs:
        bind_inputs(graph, arrays, partial=True)


def _refuse_rejected_inputs(bank: Bank) -> None:
    for trace, why in bank.rejected:
        if trace.sample.given:
            raise InputError(f"the model rejects {trace.sample.description}: {why}")


def _still_fitting(graph: Graph, sampling: Sampling) -> Sampling:
    """The user's inputs, without any that a changed interface no longer takes."""
    names = {wire.name for wire in graph.inputs}
    fitting: list[Mapping[str, Array]] = []
    for arrays in sampling.inputs:
        known = {name: array for name, array in arrays.items() if name in names}
        with suppress(InputError):
            bind_inputs(graph, known, partial=True)
            fitting.append(known)
    return replace(sampling, inputs=tuple(fitting))


def _no_sample(bank: Bank) -> Judgement:
    return Judgement(Verdict.UNCHECKED, f"the model runs on no sample: {bank.rejected[0][1]}")


def _until_broken(findings: Iterable[Finding], earlier: Sequence[Finding] = ()) -> list[Finding]:
    found = list(earlier)
    if found and found[-1].verdict == Verdict.BROKEN:
        return found
    for finding in findings:
        found.append(finding)
        if finding.verdict == Verdict.BROKEN:
            break
    return found


def _meets_unknown_op(findings: Iterable[Finding]) -> bool:
    return any(isinstance(each.obstacle, Unsupported) for each in findings)


def _with_trials(findings: Sequence[Finding], outcome: Outcome) -> Judgement:
    """Trials alone decide for a patch that no sample reaches, such as one in an empty branch."""
    judgement = replace(summed_up(findings), trials=outcome.passed)
    unreached = all(each.obstacle or each.silence == "empty" for each in findings)
    if unreached and outcome.passed and not outcome.leads:
        verdict = Verdict.EXACT if outcome.exact else Verdict.CLOSE
        reason = "no sample reaches it, so it was run alone, on made-up values"
        return replace(judgement, verdict=verdict, reason=reason)
    return judgement
