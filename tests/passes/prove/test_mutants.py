"""A rewrite whose sides differ is never proved."""

from collections import Counter

from patchstep.passes.prove import Strength, is_same_computation, prove
from support.mutants import (
    difference,
    mutant,
    rewrites_by_passes,
    rewrites_of_cases,
    rewrites_of_pairs,
)

ALLOWED = {"plain": [None], "special": [None, Strength.REALS], None: [None, *Strength]}


def judged_mutants(rewrites, count):
    outcomes = Counter()
    for place, rewrite in enumerate(rewrites):
        for seed in range(place * count, (place + 1) * count):
            if changed := mutant(rewrite, seed):
                proof = Strength.BITS if is_same_computation(changed) else prove(changed)
                found = difference(changed)
                sides = [
                    [(x.op.label, x.op.describe()) for x in y] for y in (changed.old, changed.new)
                ]
                assert proof in ALLOWED[found], (found, sides)
                outcomes[found, proof] += 1
    return outcomes


def test_mutants_of_what_the_passes_do(monkeypatch):
    rewrites = [each for seed in range(24) for each in rewrites_by_passes(seed, monkeypatch)]
    outcomes = judged_mutants(rewrites, 4)
    assert outcomes["plain", None] > 20 and outcomes[None, Strength.BITS] > 5


def test_mutants_of_each_op():
    assert judged_mutants(rewrites_of_cases(), 1)["plain", None] > 15


def test_mutants_of_fusions():
    assert judged_mutants(rewrites_of_pairs(), 5)["plain", None] > 15
