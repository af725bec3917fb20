"""Judging a patch inside a body, where it lies.

It is proved and tried as any other, and only its own nodes run, on the values that the body gets
from each sample. If that changes an output of the body, the whole host runs with and without the
patch: as anywhere, a step is broken only if an output of the model changes.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ...graph import Delta, EvaluationError, Patch, Wire, apply
from ...graph.errors import Unsupported
from ...graph.open_host import OpenHost
from ...graph.rewrite import Site
from .checker import no_sample, update_traces
from .claims import false_claim, judge_claims
from .examination import Examination
from .findings import SampleFinding, summed_up, until_broken
from .inquiry import UNUSED, Inquiry, Precedent
from .scope import UNREACHED, BodyScope, CheckScope
from .trace import Trace
from .verdict import Judgement, Verdict, worst


class BodyExamination(Examination):
    """It is asked about samples of the model, and answers from the body's runs on each."""

    def __init__(self, site: Site, scope: BodyScope) -> None:
        super().__init__(site)
        self._scope = scope
        self.inside: list[SampleFinding] = []  # one for each run of the body

    def on(self, trace: Trace, least_harm: float = 0) -> SampleFinding:
        runs = self._scope.runs(trace)
        traces = runs.traces
        if not (traces or self._rewrite.varies):
            constants = {wire.name: wire.fact.value for wire in self._rewrite.taps}
            traces = [trace.inside(constants, trace.context.seed)]
        if not traces:
            obstacle = runs.obstacle or EvaluationError(UNREACHED)
            return SampleFinding(trace, Verdict.UNCHECKED, str(obstacle), obstacle=obstacle)
        found = until_broken(map(super().on, traces))
        self.inside += found
        last = found[-1]
        if last.verdict == Verdict.BROKEN:
            trip = f"on trip {runs.trips[last.trace]}, " if last.trace in runs.trips else ""
            return self.in_model(trace, f"{trip}{last.start}", least_harm)
        stopped = (each for each in found if isinstance(each.obstacle, Unsupported))
        telling = [each for each in found if each.verdict != Verdict.UNCHECKED] or found
        leading = next(stopped, None) or max(telling, key=lambda f: (f.verdict.severity, f.flip))
        return replace(leading, trace=trace, values={}, error=max(each.error for each in found))

    def in_model(self, trace: Trace, cause: str = "", least_harm: float = 0) -> SampleFinding:
        """Runs the whole host. `cause` is what is known to differ inside."""
        finding = replace(self._of_host.on(trace, least_harm), values={})
        if cause and finding.verdict == Verdict.BROKEN:
            finding.reason = f"{cause}, so {finding.reason}"
        elif cause and finding.verdict.preserves:
            finding.verdict, finding.reason = Verdict.MASKED, f"{cause}, but no output changes"
        return finding

    @cached_property
    def _of_host(self) -> Examination:
        return Examination(self._scope.in_model(self._site.patch), lowers_body=bool(self.lowered))


class BodyChecker:
    def __init__(self, outer: Callable[[], CheckScope], host: OpenHost, name: str) -> None:
        self._outer, self._host, self._name = outer, host, name
        self._graph = host.bodies[name]
        self._scope: BodyScope | None = None
        self._precedents: dict[Hashable, Precedent] = {}
        self._claims: dict[Wire, Delta] = {}  # the regions that this pass has set

    def scope(self) -> BodyScope:
        outer = self._outer()
        if self._scope is None or self._scope.outer is not outer:
            for trace in self._scope.traces if self._scope else ():
                trace.clear()
            self._scope = BodyScope(outer, self._host, self._name)
        return self._scope

    @np.errstate(all="ignore")
    def is_faulty(self, patch: Patch) -> bool:
        judgement, _ = self._judge(Site(self._graph, patch), self.scope())
        return judgement.verdict in (Verdict.BROKEN, Verdict.DOUBTFUL)

    @np.errstate(all="ignore")
    def apply(self, patch: Patch) -> tuple[Delta, Judgement]:
        site, scope = Site(self._graph, patch), self.scope()
        judgement, findings = self._judge(site, scope)
        delta = apply(self._graph, patch)
        if any(each.verdict == Verdict.BROKEN for each in findings):
            for trace in scope.traces:
                trace.clear()
        else:
            update_traces(scope.traces, list(site.outputs), delta, findings)
        if claims := {wire: r for wire, r in patch.regions.items() if r is not None}:
            claimed = _only_inside(judge_claims(scope, scope.routine, claims))
            judgement = claimed if judgement is UNUSED else worst([judgement, claimed])
            self._claims.update(dict.fromkeys(claims if claimed.verdict.preserves else (), delta))
        return delta, judgement

    def accept(self, patch: Patch, judgement: Judgement) -> Delta:
        """As the model's checker does, for a step in a deeper body."""
        delta = apply(self._graph, patch)
        traces = self._scope.traces if self._scope else ()
        update_traces(traces, list(delta.shunts.items()), delta, ())
        return delta

    @np.errstate(all="ignore")
    def end_pass(self) -> list[tuple[Delta, Judgement]]:
        claims, self._claims = self._claims, {}
        found = false_claim(self.scope(), claims) if claims else None
        return [(claims[found[0]], _only_inside(summed_up([found[1]])))] if found else []

    def _judge(self, site: Site, scope: BodyScope) -> tuple[Judgement, Sequence[SampleFinding]]:
        if not (routine := scope.routine or scope.model.routine[:1]):
            return no_sample(scope.pool), ()
        if not site.outputs:
            return UNUSED, ()
        examination = BodyExamination(site, scope)
        inquiry = Inquiry(site, scope, examination, self._precedents)
        judgement = inquiry.judge(routine)
        if judgement.verdict == Verdict.BROKEN or judgement.proof:
            return judgement, examination.inside
        # A lowering has no proof, but its trials are against the format's own definition.
        if not (examination.inside or site.patch.lowers) and judgement.verdict.preserves:
            return Judgement(Verdict.UNCHECKED, f"{UNREACHED}, and it is not proved"), ()
        # The trips that were left out need the whole host. A lowering's wait for the pass to end.
        for each in () if site.patch.lowers else inquiry.findings:
            if not scope.runs(each.trace).complete:
                found = examination.in_model(each.trace)
                if found.verdict == Verdict.BROKEN:
                    return summed_up([found]), examination.inside
        return judgement, examination.inside


def _only_inside(judgement: Judgement) -> Judgement:
    """A false claim shows at the body's outputs, which makes no witness for the model."""
    if judgement.verdict != Verdict.BROKEN:
        return judgement
    return replace(judgement, verdict=Verdict.DOUBTFUL, witness=None)
