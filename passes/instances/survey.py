"""Running a rule on its instances, and shrinking one on which it goes wrong.

1. Draw graphs from the pattern, and offer each to the rule. That is cheap, so many are drawn. Half
   are variations of one that the rule accepted, since a guard may accept few, and its mistakes lie
   next to what it is meant for.
2. Of those that it rewrites, keep the ones that differ most in their choices.
3. Write each as a model, read it back, and run the rule on a timeline, the smallest first.
4. If one goes wrong, make each of its choices simpler for as long as it still does.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from random import Random

import numpy as np

from ...graph import EvaluationError, FileOp, Graph, InputError, Patch, evaluator
from ...graph.dtypes import is_float, short_name
from ...graph.formats import op_catalog
from ...graph.op import content_key
from ..check import Sampling, Verdict
from ..check.verdict import worst
from ..driver import RULE_FAILURES
from ..pipeline import run_passes
from ..prove import Strength
from ..rule import NO_MATCH, PatternRule, Rule
from ..selection import alone, as_pass
from ..step import Step
from ..timeline import Timeline
from ..watchdog import Hung
from .choices import Choices, Record, Unfit
from .drawing import instance_of, opsets_for
from .mentions import in_rule

_DRAWS = 500
_MOST_DRAWS = 2500  # while the rule has accepted too few
_RERANKED = 0.4  # of the variations; or they would all have the ranks of the first few
_CHECKS = 60  # a check costs as much as some twenty draws
_SHRINKS = 40  # checks
_MOST_STEPS = 200  # more than any instance has nodes, even when it is expanded


class RuleVerdict(StrEnum):
    """From best to worst."""

    PASSED = "passed"
    NOT_CHECKED = "not checked"
    DOUBTFUL = "doubtful"
    FAILED = "failed"
    REFUTED = "refuted"


@dataclass(frozen=True)
class Example:
    text: str  # of an .onnxtxt file
    timeline: Timeline
    step: Step  # the rule's gravest

    @property
    def verdict(self) -> RuleVerdict:
        if self.step.failure:
            return RuleVerdict.FAILED
        return {
            Verdict.BROKEN: RuleVerdict.REFUTED,
            Verdict.DOUBTFUL: RuleVerdict.DOUBTFUL,
            Verdict.UNCHECKED: RuleVerdict.NOT_CHECKED,
        }.get(self.step.verdict, RuleVerdict.PASSED)

    @property
    def gravity(self) -> tuple[int, bool]:
        """A fault that needs an empty tensor tells less than one that does not."""
        witness = self.step.judgement.witness
        return list(RuleVerdict).index(self.verdict), not (witness and witness.edge)


@dataclass
class RuleReport:
    """Ranks, dtypes and opsets are those of the instances that were proved or sampled."""

    rule: Rule
    verdict: RuleVerdict = RuleVerdict.NOT_CHECKED
    reason: str = ""
    proofs: Counter[Strength | None] = field(default_factory=Counter[Strength | None])
    symbolic: int = 0  # of the proved ones, those with a symbolic size
    declined: Counter[str] = field(default_factory=Counter[str])
    ranks: set[int] = field(default_factory=set[int])
    dtypes: set[str] = field(default_factory=set[str])
    opsets: set[int] = field(default_factory=set[int])
    example: Example | None = None

    @property
    def sampled(self) -> int:
        return self.proofs[None]

    @property
    def proved(self) -> int:
        return self.proofs.total() - self.sampled


@dataclass(frozen=True, eq=False)
class _Instance:
    graph: Graph
    record: Record

    @cached_property
    def key(self) -> Hashable:
        return tuple(
            (node.op, tuple(wire.name for wire in node.inputs), content_key(node.output.fact.shape))
            for node in self.graph.nodes
        ), tuple(self.graph.outputs)

    @cached_property
    def size(self) -> tuple[int, ...]:
        shapes = [node.output.fact.shape for node in self.graph.nodes if not node.inputs]
        elements = sum(math.prod(d if isinstance(d, int) else 2 for d in x) for x in shapes)
        unusual = self.record[("dtype",)] > 0
        rank = sum(map(len, shapes))
        return unusual, self.graph.operation_count, rank, elements, sum(self.record.values())

    @cached_property
    def features(self) -> set[Hashable]:
        """Its choices, and how the ranks of each node's operands compare. Lengths tell little."""
        found: set[Hashable] = {x for x in self.record.items() if isinstance(x[0][-1], str)}
        for place, node in enumerate(x for x in self.graph.nodes if x.inputs):
            facts = node.input_facts
            found.add((place, node.op, facts[0].rank))
            found.add((place, tuple(fact.rank for fact in facts)))
            found.add((place, tuple(fact.shape == node.output.fact.shape for fact in facts)))
            found.update((place, k, *(d == 1 for d in x.shape[-2:])) for k, x in enumerate(facts))
        return found


def survey(rule: Rule, seed: int = 0) -> RuleReport:
    if not isinstance(rule, PatternRule):
        return RuleReport(
            rule, reason="it has no pattern to make instances from; run it on a model"
        )
    try:
        return _Survey(rule, seed).run()
    except Hung as error:
        return RuleReport(rule, RuleVerdict.FAILED, str(error))


class _Survey:
    def __init__(self, rule: PatternRule, seed: int) -> None:
        self._rule, self._random, self._sampling = rule, Random(seed), Sampling(seed=seed)
        self._literals, self._opsets = in_rule(rule), opsets_for(rule.pattern)
        self._report = RuleReport(rule)
        self._seen: set[Hashable] = set()
        self._discarded: Counter[str] = Counter()

    def run(self) -> RuleReport:
        report, faulty = self._report, list[tuple[_Instance, Example]]()
        for instance in sorted(_most_varied(self._accepted()), key=lambda each: each.size):
            if (example := self._check(instance)) is None:
                continue
            if example.verdict == RuleVerdict.PASSED:
                self._count(example)
                continue
            faulty.append((instance, example))
            if example.verdict == RuleVerdict.REFUTED and example.gravity[1]:
                break
        if faulty:
            report.example = self._shrunk(*max(faulty, key=lambda each: each[1].gravity))
            report.verdict = report.example.verdict
            report.reason = report.example.step.judgement.reason
        elif report.proofs:
            report.verdict = RuleVerdict.PASSED
        elif report.declined:
            report.reason = "it never fired"
        else:
            why = self._discarded.most_common(1)[0][0]
            report.reason = f"no instance of its pattern could be made ({why})"
        return report

    def _draw(self, given: Record) -> _Instance | None:
        """None if it is unfit, or has been drawn before."""
        choices = Choices(self._random, given)
        try:
            graph = instance_of(self._rule.pattern, self._opsets, self._literals, choices)
        except Unfit as why:
            self._discarded[str(why)] += 1
            return None
        instance = _Instance(graph, choices.made)
        if (key := (instance.key, choices.made.get(("opset",)))) in self._seen:
            return None
        self._seen.add(key)
        return instance

    def _refusal(self, graph: Graph) -> str | None:
        """Why the rule leaves the graph alone. None if it gives a patch, or raises."""
        reason = NO_MATCH.reason
        for node in graph.nodes:
            try:
                result = self._rule(graph, node) if self._rule.matches(node.op) else NO_MATCH
            except Hung:
                raise
            except RULE_FAILURES:
                return None
            if isinstance(result, Patch):
                return None
            reason = reason if result is NO_MATCH else result.reason
        return reason

    def _accepted(self) -> list[_Instance]:
        random, accepted, declined = self._random, list[_Instance](), list[_Instance]()
        for count in range(_MOST_DRAWS):
            if count >= _DRAWS and len(accepted) >= 2 * _CHECKS:
                break
            given: Record = {}
            if (parents := accepted or declined) and count % 2:
                given = dict(random.choice(parents).record)
                varied = random.sample(list(given), min(len(given), random.randint(1, 4)))
                if random.random() < _RERANKED:
                    varied += [key for key in given if key[-1] == "rank"]
                given = {key: index for key, index in given.items() if key not in varied}
            if (instance := self._draw(given)) is None:
                continue
            if (reason := self._refusal(instance.graph)) is None:
                accepted.append(instance)
            elif reason == NO_MATCH.reason:
                self._discarded["the pattern does not match what was drawn"] += 1
            else:
                declined.append(instance)
                self._report.declined[reason] += 1
        return accepted

    def _check(self, instance: _Instance) -> Example | None:
        """On the model as its file gives it, so that the debugger shows the same step."""
        try:
            text = op_catalog().text(instance.graph)
            timeline = Timeline(op_catalog().read(text), self._sampling, _MOST_STEPS)
        except InputError as error:
            self._discarded[str(error)] += 1
            return None
        if not _computes_numbers(timeline):
            self._discarded["it runs on no sample, or gives no finite number"] += 1
            return None
        run_passes(timeline, alone(as_pass(self._rule)))
        own = [step for step in timeline.steps if step.origin.pass_name == self._rule.name]
        if not own:
            self._discarded["once written to a file, it no longer matches"] += 1
            return None
        return max((Example(text, timeline, step) for step in own), key=lambda each: each.gravity)

    def _count(self, example: Example) -> None:
        report, graph = self._report, example.timeline.original
        own = (s for s in example.timeline.steps if s.origin.pass_name == self._rule.name)
        proof = worst(step.judgement for step in own).proof
        report.proofs[proof] += 1
        report.symbolic += bool(proof and graph.symbols)
        for wire in graph.inputs or graph.outputs.values():
            report.ranks.add(wire.fact.rank)
            report.dtypes.add(short_name(wire.fact.dtype))
        ops = (node.op for node in graph.nodes)
        report.opsets.update(
            x.declared_version for x in ops if isinstance(x, FileOp) and not x.namespace
        )

    def _shrunk(self, instance: _Instance, example: Example) -> Example:
        self._seen.clear()
        checks = 0
        while True:
            for smaller in self._smaller(instance):
                if (checks := checks + 1) > _SHRINKS:
                    return example
                if (found := self._check(smaller)) and found.gravity >= example.gravity:
                    instance, example = smaller, found
                    break
            else:
                return example

    def _smaller(self, instance: _Instance) -> Iterator[_Instance]:
        """The instances that one simpler choice gives, the smallest first."""
        record = instance.record
        steps = [(key, k) for key, index in record.items() for k in range(min(index, 5))]
        # At a lower rank much is drawn anew, so that one try says little.
        steps += [step for step in steps if step[0][-1] == "rank"] * 4
        drawn = filter(None, (self._draw({**record, key: index}) for key, index in steps))
        found = sorted((x for x in drawn if x.size < instance.size), key=lambda each: each.size)
        return (each for each in found if self._refusal(each.graph) is None)


def _most_varied(instances: Sequence[_Instance]) -> list[_Instance]:
    """Each time, the one with the most features that are still rare among those taken."""
    left, taken, counts = list(instances), list[_Instance](), Counter[Hashable]()
    while left and len(taken) < _CHECKS:
        best = max(left, key=lambda each: sum(0.25 ** counts[x] for x in each.features))
        left.remove(best)
        taken.append(best)
        counts.update(best.features)
    return taken


@np.errstate(all="ignore")
def _computes_numbers(timeline: Timeline) -> bool:
    """A model that divides by zero throughout, say, is no ground for judging a rule."""
    assert timeline.checker
    for sample in timeline.checker.samples:
        with suppress(EvaluationError, InputError):
            outputs = evaluator.evaluate(timeline.graph, sample.inputs, sample.seed).values()
            if all(not is_float(x.dtype) or np.isfinite(x).any() for x in outputs):
                return True
    return False
