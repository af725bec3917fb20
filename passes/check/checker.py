"""Judging each patch before it commits: prove it, run it, and look for the input that breaks it."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np

from ...graph import Delta, Graph, InputError, Patch, Region, Wire, apply
from ...graph.rewrite import Site
from ..prove import Strength
from .claims import false_claim, judge_claims
from .comparison import compare
from .domain import Domain
from .drift import Drift
from .examination import Examination
from .findings import SampleFinding, summed_up, until_broken
from .inquiry import UNUSED, Inquiry, Precedent
from .interface import interface_change
from .pool import SamplePool
from .sampling import Sample, Sampling
from .scope import CheckScope, reach_every_body
from .trace import Trace
from .verdict import Judgement, Verdict, worst


class Checker:
    """Each patch is judged on its own, against the graph just before it."""

    def __init__(self, graph: Graph, sampling: Sampling) -> None:
        """Raises InputError if the sizes or the inputs that the user gave do not fit the model."""
        self.graph = graph
        # The faulty patches since the graph last changed, so that none is judged twice.
        self.declined: dict[Patch, tuple[Judgement, Sequence[SampleFinding]]] = {}
        self._domain = Domain(graph, sampling)
        self._precedents: dict[Hashable, Precedent] = {}
        self._pool: SamplePool | None = None
        self._scope: CheckScope | None = None
        self._damaged = False  # an earlier patch broke the model
        self._history: list[Delta] = []  # since the pool's baselines were taken
        self._inexact: dict[Trace, None] = {}  # the traces that have drifted in this pass
        self._claims: dict[Wire, Delta] = {}  # the regions that this pass has set
        for trace, why in self._open_pool().rejected if sampling.inputs else ():
            if trace.sample.given:
                raise InputError(f"the model rejects {trace.sample.description}: {why}")

    @property
    def samples(self) -> list[Sample]:
        """Those that patches are run on: the user's, then an ordinary one, then the rest."""
        return [trace.sample for trace in self._open_pool().routine]

    @np.errstate(all="ignore")
    def apply(self, patch: Patch, *, unless_faulty: bool = False) -> tuple[Delta | None, Judgement]:
        """With `unless_faulty`, a patch that is broken or doubtful is not applied."""
        pool, site = self._open_pool(), Site(self.graph, patch)
        judgement, findings = self.declined.pop(patch, None) or self._judge(site, pool)
        if unless_faulty and judgement.verdict in (Verdict.BROKEN, Verdict.DOUBTFUL):
            self.declined[patch] = judgement, findings
            return None, judgement
        self.declined.clear()
        delta = apply(self.graph, patch)
        self._follow(delta, list(site.outputs), judgement, findings)
        if claims := {wire: r for wire, r in patch.regions.items() if r is not None}:
            claimed = self._judge_claims(delta, claims)
            judgement = claimed if judgement is UNUSED else worst([judgement, claimed])
        return delta, judgement

    def accept(self, patch: Patch, judgement: Judgement) -> Delta:
        """Apply a patch that was judged elsewhere: by its maker, or inside the body of its host."""
        delta = apply(self.graph, patch)
        self._follow(delta, list(delta.shunts.items()), judgement, ())
        if self._pool and judgement.verdict == Verdict.MASKED:
            self._scope = None
            for trace in self._pool.traces:
                trace.clear()
        if self._pool and judgement.proof is not Strength.BITS:
            self._inexact.update(dict.fromkeys(self._pool.routine))
        return delta

    def scope(self) -> CheckScope:
        """A new one whenever the values that bodies are given may have changed."""
        pool = self._open_pool()
        self._scope = self._scope or CheckScope(self.graph, pool, self._domain, self._routine(pool))
        return self._scope

    def _follow(
        self,
        delta: Delta,
        pairs: Sequence[tuple[Wire, Wire]],
        judgement: Judgement,
        findings: Sequence[SampleFinding],
    ) -> None:
        self._history.append(delta)
        if delta.inputs:
            self._domain.follow(delta.inputs.before, delta.inputs.after)
        self._damaged |= judgement.verdict == Verdict.BROKEN
        if (
            judgement.verdict in (Verdict.BROKEN, Verdict.LOSSY)
            or delta.inputs
            or any(x.unsettled for x in findings)
        ):
            self.close_pool()
        elif self._pool:
            inexact = update_traces(self._pool.traces, pairs, delta, findings)
            self._inexact.update(dict.fromkeys(inexact))
            if any(each.verdict == Verdict.MASKED for each in findings):
                self._scope = None
        else:
            self._history.clear()

    @np.errstate(all="ignore")
    def end_pass(self) -> list[tuple[Delta, Judgement]]:
        """Compare end to end. Returns the patches whose judgements that changes."""
        if self._pool is None:
            return []
        found = [*self._drifts(self._pool), *self._false_claims()]
        self._inexact.clear()
        self._claims.clear()
        if found:
            self.close_pool()
        return [(delta, summed_up([finding])) for delta, finding in found]

    @np.errstate(all="ignore")
    def compare(self, before: Graph, after: Graph) -> Judgement:
        """Two whole models, each by its ops' independent definitions, on the routine samples."""
        pool = self._open_pool()
        if not pool.routine:
            return no_sample(pool)
        return summed_up(until_broken(compare(before, after, t.sample) for t in pool.routine))

    @np.errstate(all="ignore")
    def _open_pool(self) -> SamplePool:
        if self._pool is None:
            self._pool = pool = SamplePool(self.graph, self._domain)
            reach_every_body(CheckScope(self.graph, pool, self._domain, pool.routine))
        return self._pool

    def close_pool(self) -> None:
        """Free the samples' values. The next patch that is judged makes them anew."""
        for trace in self._pool.traces if self._pool else ():
            trace.clear()
        self._pool = self._scope = None
        self._history.clear()
        self._inexact.clear()

    def _routine(self, pool: SamplePool) -> list[Trace]:
        """Where an earlier step makes the model reject everything, what lies above still runs."""
        return pool.routine or [trace for trace, _ in pool.rejected[:1] if self._damaged]

    def _judge(self, site: Site, pool: SamplePool) -> tuple[Judgement, Sequence[SampleFinding]]:
        routine = self._routine(pool)
        if change := interface_change(site, self._domain):
            reason, start = change
            trace = routine[0] if routine else pool.rejected[0][0]
            names = self.graph.outputs
            outputs = (start.wire,) if start.wire in names else tuple(names)
            return summed_up([SampleFinding(trace, Verdict.BROKEN, reason, start, outputs)]), ()
        if not routine:
            return no_sample(pool), ()
        if not site.outputs:
            return UNUSED, ()
        inquiry = Inquiry(site, self.scope(), Examination(site), self._precedents)
        return inquiry.judge(routine), inquiry.findings

    def _judge_claims(self, delta: Delta, claims: dict[Wire, Region]) -> Judgement:
        pool = self._open_pool()
        if not (routine := self._routine(pool)):
            return no_sample(pool)
        judgement = judge_claims(self.scope(), routine, claims)
        if judgement.verdict != Verdict.BROKEN:
            self._claims.update(dict.fromkeys(claims, delta))
        return judgement

    def _drifts(self, pool: SamplePool) -> Iterator[tuple[Delta, SampleFinding]]:
        for trace in filter(pool.baselines.__contains__, self._inexact):
            if found := Drift(self.graph, self._history, trace, pool.baselines[trace]).culprit():
                yield found
                return

    def _false_claims(self) -> Iterator[tuple[Delta, SampleFinding]]:
        if not self._damaged and (found := false_claim(self.scope(), self._claims)):
            yield self._claims[found[0]], found[1]


def no_sample(pool: SamplePool) -> Judgement:
    return Judgement(Verdict.UNCHECKED, f"the model runs on no sample: {pool.rejected[0][1]}")


def update_traces(
    traces: Iterable[Trace],
    pairs: Sequence[tuple[Wire, Wire]],
    delta: Delta,
    findings: Sequence[SampleFinding],
) -> list[Trace]:
    """Bring the traces past a patch. Returns those in which what lies below may have drifted."""
    by_trace = {finding.trace: finding for finding in findings}
    masked = any(each.verdict == Verdict.MASKED for each in findings)
    inexact: list[Trace] = []
    for trace in dict.fromkeys((*traces, *by_trace)):
        finding = by_trace.get(trace)
        if finding and finding.values:
            trace.forget(finding.stale)
            if not trace.adopt(delta, pairs, finding.values, finding.verdict == Verdict.EXACT):
                inexact.append(trace)
        elif masked:
            trace.clear()
        else:
            trace.carry_over(delta, pairs)
    return inexact
