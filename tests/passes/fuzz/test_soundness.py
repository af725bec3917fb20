"""A seeded slice of `benchmarks/soundness.py`."""

import pytest

from patchstep.passes.fuzz import Campaign, PassSubject
from patchstep.passes.pipeline import DEFAULT
from support.judge import JUDGED, JudgedPasses

COUNT = 40
MOST_GRAPHS = 4000  # about a thousand are enough; the rest allow for changes to the generator


@pytest.mark.parametrize("seed", range(4))
def test_generated_graphs_give_no_wrong_file_no_false_alarm_and_no_crash(seed):
    campaign = Campaign(JudgedPasses([DEFAULT]), count=COUNT, seed=seed)
    assert [(each.culprit, each.fault.reason) for each in campaign.run()] == []
    assert campaign.rewrites[JUDGED] > 0.7 * COUNT


def test_every_built_in_rule_fires():
    subject = PassSubject([DEFAULT])
    generator, idle = subject.generator(), {rule.name for rule in subject.rules}
    for seed in range(MOST_GRAPHS):
        timeline, _ = subject.run(generator.draw(seed).graph, None)
        idle -= {step.origin.rule for step in timeline.steps if step.deltas}
        if not idle:
            break
    assert not idle
