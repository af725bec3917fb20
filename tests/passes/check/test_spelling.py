"""A verdict follows from what the ops do, however a file spells it."""

import numpy as np
import pytest

from patchstep.graph import load
from patchstep.passes import Sampling
from patchstep.passes.check import Checker
from support import nnef
from support.checking import judge, replacing_all
from support.text import model

SQUARE = "(float[4,4] x) => (float[] y) <float zero = {0}, float16 half = {0}>"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("h = Cast<to = 10>(x) y = Cast<to = 1>(h)", "y = Identity(x)"),
        ("h = CastLike(x, half) y = CastLike(h, x)", "y = Identity(x)"),
        ("h = Cast<to = 10>(x) t = Transpose(h) y = Cast<to = 1>(t)", "y = Transpose(x)"),
    ],
)
def test_dropping_a_float16_round_trip_is_broken(old, new):
    assert judge(SQUARE, old, new).verdict == "broken"


@pytest.mark.parametrize(
    "guard",
    [
        "ok = Equal(x, x) y = Where(ok, x, zero)",
        "ok = GreaterOrEqual(x, x) y = Where(ok, x, zero)",
        "ok = LessOrEqual(x, x) y = Where(ok, x, zero)",
        "bad = IsNaN(x) y = Where(bad, zero, x)",
    ],
)
def test_dropping_a_nan_guard_is_broken(guard):
    judgement = judge(SQUARE, guard, "y = Identity(x)")
    assert judgement.verdict == "broken"
    assert np.isnan(judgement.witness.inputs["x"]).any()


def test_a_gather_gets_the_same_samples_and_verdict_in_both_formats(tmp_path):
    arrays = {"t": np.zeros((700, 2), np.float32), "i": np.zeros(5, np.int64)}

    def as_onnx(indices):
        head = "g (float[700,2] t, int64[5] i) => (float[] y) <int64 top = {698}>"
        return model(f"{head} {{ j = {indices} y = Gather(t, j) }}")

    def as_nnef(indices):
        text = nnef.document(f"y = tract_core_gather(t, {indices}, axis = 0);", arrays)
        return load(nnef.write(tmp_path / str(len(indices)), text))

    drawn = []
    for before, after in (
        (as_onnx("Identity(i)"), as_onnx("Min(i, top)")),
        (as_nnef("i"), as_nnef("min(i, 698)")),
    ):
        checker = Checker(before, Sampling())
        indices = np.concatenate([sample.inputs["i"] for sample in checker.samples])
        assert (indices.min(), indices.max()) == (-700, 699)
        drawn.append([sample.description for sample in checker.samples[:20]])
        judgement = checker.apply(replacing_all(before, after))[1]
        assert judgement.verdict == "broken" and 699 in judgement.witness.inputs["i"]
    assert drawn[0] == drawn[1]
