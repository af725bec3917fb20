"""The verdict on one patch.

1. Try to prove it, alone and then with what lies above it.
2. Run it on the routine samples. After a proof of equal bits, the first will do.
3. Otherwise run it alone, on the solver's counterexample and on made-up values.
4. If the sides differ there, search for an input of the model that shows it: `broken`.
5. If none is found, and no proof holds with the nodes around it either, it is `doubtful`.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from ...graph import Wire
from ...graph.dtypes import is_float
from ...graph.errors import Unsupported
from ...graph.rewrite import Rewrite, Site
from ...graph.symbolic import symbols_of
from ..prove import (
    Assumptions,
    Counterexample,
    Strength,
    is_same_computation,
    never_negative,
    outcomes,
    prove,
    refute,
)
from .examination import Examination, lowered_nodes
from .findings import SampleFinding, outputs_below, silence_of, summed_up, until_broken
from .rounding import precision
from .samples import Recipe
from .sampling import Sample
from .scope import UNREACHED, CheckScope
from .search import (
    NODES_BELOW,
    aimed_recipes,
    context_of,
    further_recipes,
    interpolated,
    thinner_first,
)
from .trace import Trace
from .trials import Lead, Outcome, Trials, decisions, pattern
from .verdict import Judgement, Verdict

_AIMED = 10  # times the budget, for the few samples that a counterexample or a trial points to
_MILD = 1 / 8  # of the budget, where the suspicion is slight
_PLAIN = 1e-2  # a witness with a smaller error at the outputs is worth a few tries for a better one
_TRIES = 3
_DECISIONS = 4  # of one patch, that the solver is asked to turn
_LONG = 64

UNUSED = Judgement(
    Verdict.EXACT, "it changes nothing that an output depends on", proof=Strength.BITS
)


@dataclass
class Precedent:
    """What became of earlier patches with one pattern, since a model repeats its layers."""

    trials: Outcome | None = None  # that passed
    witness: Sample | None = None
    searched: bool = False  # in vain, with the whole budget


class Inquiry:
    def __init__(
        self,
        site: Site,
        scope: CheckScope,
        examination: Examination,
        precedents: dict[Hashable, Precedent],
    ) -> None:
        self._site, self._pool, self._domain = site, scope.pool, scope.domain
        self._rewrite, self._examination, self._precedents = site.rewrite, examination, precedents
        self.findings: list[SampleFinding] = []
        self._proof: Strength | None = None
        self._trials = Outcome()
        self._doubt: Lead | None = None

    def judge(self, routine: Sequence[Trace]) -> Judgement:
        rewrite = self._rewrite
        if same := is_same_computation(rewrite):
            self._proof = Strength.BITS
        elif rewrite.varies and not self._site.patch.lowers:
            self._proof = self._prove_here()
        first = 1 + sum(trace.sample.given for trace in routine)
        self._run(routine[:first])
        if same and not self._is_broken:
            found = summed_up(self.findings)
            reason = "both sides are the same computation"
            return Judgement(Verdict.EXACT, reason, found.samples, found.sizes, proof=Strength.BITS)
        if not rewrite.varies and self._verdicts == {Verdict.EXACT}:
            self._proof = Strength.BITS  # it has only one input to try
        elif self._proof is not Strength.BITS or Verdict.UNCHECKED in self._verdicts:
            self._run(routine[first:])
        cleared = self._proof is Strength.BITS or self._domain.sampling.only_inputs
        if not (cleared or self._is_broken or self._meets_unknown_op):
            self._search()
        elif self._is_broken:
            self._simplify()
        judgement, site = self._judgement(), self._site
        unchecked, olds = judgement.verdict == Verdict.UNCHECKED, (old for old, _ in site.outputs)
        return UNUSED if unchecked and not outputs_below(site.graph, olds) else judgement

    @property
    def _verdicts(self) -> set[Verdict]:
        return {each.verdict for each in self.findings}

    @property
    def _is_broken(self) -> bool:
        return Verdict.BROKEN in self._verdicts

    @property
    def _meets_unknown_op(self) -> bool:
        return any(isinstance(each.obstacle, Unsupported) for each in self.findings)

    def _run(self, traces: Iterable[Trace]) -> None:
        if not self._is_broken:
            done = {each.trace for each in self.findings}
            self.findings += until_broken(self._examination.on(t) for t in traces if t not in done)

    def _widened(self, below: int, floats: bool = True) -> Rewrite:
        nodes = self._site.below(below) if below else []
        lower = self._site.widened((), nodes) if nodes else self._rewrite
        return self._site.widened(context_of(lower, floats), nodes)

    def _known(self, rewrite: Rewrite, usual: bool = False) -> Assumptions:
        """A proof may assume the domain and the regions. A counterexample keeps to the usual."""
        taps, domain = [rewrite.originals[wire] for wire in rewrite.taps], self._domain
        olds = (rewrite.originals[old] for old, _ in rewrite.pairs)
        regions = {wire: wire.region for wire in olds if wire.region}
        ranges = domain.valid_ranges(taps) if usual else domain.stated_ranges(taps)
        return Assumptions(
            domain.requirements, ranges, regions, any(x.if_finite for x in regions.values())
        )

    def _prove_here(self) -> Strength | None:
        """A patch inside a body is right if it is right for whatever that body is given."""
        inner = self._site.patch.inner
        while inner and inner.patch.inner:
            inner = inner.patch.inner
        if inner and inner.patch.outputs is None and inner.patch.inputs is None:
            body = Site(inner.body, inner.patch).rewrite
            return Strength.BITS if is_same_computation(body) else prove(body)
        return prove(self._rewrite) or prove(self._above, self._known(self._above))

    @cached_property
    def _above(self) -> Rewrite:
        return self._widened(0, floats=False)

    def _refute(self, rewrite: Rewrite) -> Counterexample | None:
        if self._proof or self._site.patch.lowers:
            return None
        return refute(rewrite, self._known(rewrite, usual=True))

    def _try(
        self,
        rewrite: Rewrite,
        counterexample: Counterexample | None,
        turns: bool = True,
        unsigned: frozenset[Wire] = frozenset(),
    ) -> Outcome:
        lowered = lowered_nodes(self._site, rewrite)
        aims = [*filter(None, [counterexample])]
        if turns and not (self._proof or self._site.patch.lowers):
            # A path that no trial takes is not tried at all, so each decision goes both ways.
            for condition in decisions(rewrite)[-_DECISIONS:]:
                aims += outcomes(rewrite, condition, self._known(rewrite, usual=True))
        sizes = self._pool.base.sizes
        return Trials(
            rewrite, self._domain, sizes, aims, bool(self._proof), lowered, unsigned
        ).run()

    def _search(self) -> None:
        rewrite, pool = self._rewrite, self._pool
        precedent = self._precedents.setdefault((pattern(rewrite), self._proof), Precedent())
        # A pattern leaves the weights out, so it vouches for nothing that they could hide.
        reached = self._verdicts != {Verdict.UNCHECKED}
        alike = reached and (self._proof or self._site.patch.lowers)
        counterexample = None if alike or not rewrite.varies else self._refute(rewrite)
        if precedent.trials and reached:
            self._trials = precedent.trials
            if counterexample and (again := self._try_only(counterexample)).leads:
                self._trials = again
        elif rewrite.varies:
            self._trials = self._try(rewrite, counterexample)
        if self._trials.leads or Verdict.MASKED in self._verdicts:
            self._pursue(precedent, counterexample)
        elif self._trials.passed:
            precedent.trials = self._trials
        elif rewrite.varies and not self._proof:  # no trial could run
            wide = self._widened(0)
            self._trials = self._try(wide, found := self._refute(wide))
            recipes = further_recipes(pool, rewrite, found, self._trials.leads)
            self._run(pool.accepted(recipes, pool.budget * (1 if self._trials.leads else _MILD)))

    def _try_only(self, counterexample: Counterexample) -> Outcome:
        lowered, sizes = self._examination.lowered, self._pool.base.sizes
        return Trials(self._rewrite, self._domain, sizes, [counterexample], lowered=lowered).run(1)

    def _pursue(self, precedent: Precedent, counterexample: Counterexample | None) -> None:
        """The sides differ. Either that shows on some input, or the nodes around them hide it."""
        pool, around = self._pool, self._widened(NODES_BELOW)
        if not self._proof and not self._site.patch.lowers:
            self._proof = prove(around, self._known(around))
            if self._proof is Strength.BITS:
                return
        if precedent.witness:
            self._run(filter(None, [pool.admit(precedent.witness)]))
        # Where no sample made the sides differ, only a proof can tell that it stays so. Where one
        # did and the nodes below hid it, the question is whether they always do.
        masked = Verdict.MASKED in self._verdicts
        leads, alone = list[Lead](), counterexample
        for rewrite in (self._above, around):
            if self._is_broken:
                break
            found = self._refute(rewrite)
            own = self._try(rewrite, found, turns=rewrite is not around).leads
            counterexample, leads = found or counterexample, [*own, *leads]
            aimed = aimed_recipes(pool, found if own else None, own)
            self._run(pool.accepted(thinner_first(pool, aimed), pool.budget * _AIMED))
            if rewrite is (around if masked else self._above):
                open_leads = own if masked else [*own, *self._trials.leads]
                self._doubt = next(filter(self._counts, open_leads), None)
            if rewrite is around and self._doubt and not (masked or own or self._is_broken):
                self._doubt = None if self._signs_explain(around) else self._doubt
        recipes = further_recipes(
            pool, self._rewrite, counterexample, [*leads, *self._trials.leads]
        )
        share = _MILD if precedent.searched or not (self._doubt or self._is_broken) else 1
        self._run(pool.accepted(recipes, pool.budget * share))
        self._run(filter(None, map(pool.admit, interpolated(pool, alone) if share == 1 else ())))
        precedent.searched = share == 1 and not self._is_broken
        if self._is_broken:
            self._sharpen(recipes)
            precedent.witness = self.findings[-1].trace.sample

    def _signs_explain(self, around: Rewrite) -> bool:
        """Whether the sides differ only on negative values of taps that hold none, as a Relu's."""
        above, known = self._above, self._known(around)
        taps = {above.originals[wire] for wire in above.taps}
        inner = (x for node in around.old for x in node.outputs if around.originals[x] in taps)
        unsigned = frozenset(
            around.originals[wire]
            for wire in inner
            if is_float(wire.fact.dtype) and never_negative(around, wire, known)
        )
        if not unsigned:
            return False
        usual = self._known(above, usual=True)
        ranges = {**usual.ranges, **{x: (0, precision(x.fact.dtype).largest) for x in unsigned}}
        outcome = self._try(above, refute(above, replace(usual, ranges=ranges)), unsigned=unsigned)
        return bool(outcome.passed) and not any(map(self._counts, outcome.leads))

    def _counts(self, lead: Lead) -> bool:
        """Not outside the model's domain, nor where a reference is lax about invalid shapes."""
        lax = lead.refusal and bool(self._examination.lowered)
        return not lax and not self._pool.rejects(lead.recipe.sizes)

    def _sharpen(self, recipes: Iterator[Recipe]) -> None:
        """The least counterexample often has the least effect, too."""
        traces = islice(self._pool.accepted(recipes, self._pool.budget / 2), _TRIES)
        while (harm := self.findings[-1].harm) < _PLAIN and (trace := next(traces, None)):
            found = self._examination.on(trace, max(harm, _PLAIN / 10))
            if found.verdict == Verdict.BROKEN and found.harm > harm:
                self.findings[-1] = found

    def _simplify(self) -> None:
        """A long sample that shows a fault by luck tells less than the solver's counterexample."""
        sample, pool = self.findings[-1].trace.sample, self._pool
        if sample.given or sample.ordinary or max(sample.sizes.values(), default=0) <= _LONG:
            return
        aimed = aimed_recipes(pool, self._refute(self._above), ())
        for found in map(self._examination.on, pool.accepted(aimed, pool.budget)):
            if found.verdict == Verdict.BROKEN and found.harm >= min(
                _PLAIN, self.findings[-1].harm
            ):
                self.findings[-1] = found

    def _judgement(self) -> Judgement:
        findings, trials, proof = self.findings, self._trials, self._proof
        if unsettled := [
            each.reason for each in findings if each.unsettled and not self._is_broken
        ]:
            return Judgement(Verdict.UNCHECKED, unsettled[0])
        judgement = replace(summed_up(findings), trials=len(trials.passed))
        if self._is_broken or (self._meets_unknown_op and judgement.verdict == Verdict.UNCHECKED):
            return judgement
        if self._doubt and not proof and judgement.verdict.preserves:
            case = self._doubt.recipe.about or self._doubt.recipe.distribution.description
            reason = f"run alone on {case}, {self._doubt.difference}"
            reason += "; no input of the model was found that shows it"
            return replace(judgement, verdict=Verdict.DOUBTFUL, reason=reason)
        unreached = all(each.obstacle or each.silence for each in findings)
        vouched = (proof or trials.passed) and not trials.leads
        if judgement.verdict == Verdict.UNCHECKED and unreached and vouched:
            how = "so it rests on the proof" if proof else "so it was run alone, on made-up values"
            verdict = Verdict.EXACT if trials.exact else Verdict.CLOSE
            why = silence_of(findings) or UNREACHED
            judgement = replace(judgement, verdict=verdict, reason=f"{why}, {how}")
        if judgement.verdict.preserves and not proof and (name := self._degenerate_size()):
            reason = f"it ran only where {name} is 0 or 1, and is not proved"
            return replace(judgement, verdict=Verdict.UNCHECKED, reason=reason)
        return replace(judgement, proof=proof if judgement.verdict.preserves else None)

    def _degenerate_size(self) -> str:
        """A size that the domain lets grow, but that no run of the patch had above 1."""
        ran = [
            sizes
            for each in self.findings
            for sizes in [each.trace.sample.sizes]
            if each.verdict.preserves or (each.silence == "empty" and all(sizes.values()))
        ]
        dims = (dim for wire in self._rewrite.taps for dim in wire.fact.known_shape or ())
        for each in () if self._domain.sampling.only_inputs else symbols_of(dims):
            name, pool = each.name, self._pool
            if each.runtime or any(
                sizes.get(name, 2) > 1 for sizes in (*ran, *self._trials.passed)
            ):
                continue
            larger = pool.sizer.changed(pool.base.sizes, {name: 2})
            if larger[name] > 1:
                self._run(pool.accepted([replace(pool.base, sizes=larger)], pool.budget))
                if self.findings[-1].trace.sample.sizes != larger and not pool.rejects(larger):
                    return name
        return ""
