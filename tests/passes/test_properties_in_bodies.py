"""The whole pipeline on seeded random graphs with an If, a Loop or a Scan."""

import onnx
import pytest

from patchstep.graph import load
from patchstep.passes import optimize
from patchstep.passes.write import write_model
from support.generated import random_model
from support.oracle import assert_computes, expectations


def nested_model(seed):
    """The first from this seed on in which a pass rewrites a body."""
    for attempt in range(seed * 1000, (seed + 1) * 1000):
        model = random_model(attempt, host=("If", "Loop", "Scan")[seed % 3])
        if any(step.place for step in optimize(load(model), check=False).steps):
            return model
    raise AssertionError("no body is rewritten")


@pytest.mark.parametrize("seed", range(10))
def test_the_pipeline_is_checked_undone_and_written(seed, tmp_path):
    original = nested_model(seed)
    expected = expectations(original)
    timeline = optimize(load(original))
    assert any(step.place for step in timeline.steps)
    assert [step for step in timeline.steps if not step.verdict.preserves] == []
    assert all(step.verdict.preserves for step in write_model(timeline, tmp_path / "m.onnx"))
    written = expectations(onnx.load(tmp_path / "m.onnx"))
    last = len(timeline.steps)
    for position in (last // 2, 0, last):
        timeline.seek(position)
        assert_computes(timeline.graph, expected)
    assert_computes(load(original), written)
