"""What the judge excuses when onnxruntime differs, and what it does not."""

import numpy as np
import pytest

from patchstep.graph import load
from support.deviations import crashes, excuse
from support.judge import difference
from support.op_cases import case_model


def excused(text, x, floats="float", **options):
    x = np.array(x, np.float32 if floats == "float" else floats)
    return excuse(load(case_model(text, floats)), {"x": x}, difference, **options)


@pytest.mark.parametrize(
    ("nodes", "x", "floats", "reason"),
    [
        ("e = Exp(x) l = Log(e) y = Floor(l)", [3, 5], "float", "rounding"),
        ("s = Sigmoid(x) y = Log(s)", [-40, 1], "float", "rounding"),
        ("r = Relu(x) y = Reciprocal(r)", [-0.0, 1], "float", "sign of -0.0"),
        ("s = Mul(x, x) y = Sqrt(s)", [300, 1], "float16", "rounding"),
        ("y = MeanVarianceNormalization <axes=[0]> (x)", [2, 2], "float", "no epsilon"),
        ("y = Cast <to=2> (x)", [300, 1], "float", "outside the range"),
        ("r = Sqrt(x) y = ArgMax(r)", [-1, 1], "float", "NaN"),
    ],
)
def test_outputs_with_no_one_value_are_excused(nodes, x, floats, reason):
    assert reason in excused(f"21 | x[2] | {nodes}", x, floats)


@pytest.mark.parametrize(
    "nodes",
    [
        "s = Add(x, x) y = Floor(s)",
        "e = Exp(x) y = Floor(e)",
        "y = MeanVarianceNormalization <axes=[0]> (x)",
        "y = Cast <to=2> (x)",
        "s = Sigmoid(x) y = Log(s)",
        "y = Softmax(x)",
    ],
)
def test_the_same_ops_are_judged_on_other_values(nodes):
    assert not excused(f"21 | x[2] | {nodes}", [1.5, 3])


def test_a_node_that_had_to_be_kept_excuses_no_rewrite():
    text = "21 | x[2] | i = Cast <to=6> (x) y = ReduceMean(i)"
    assert excused(text, [1, 2])
    assert not excused(text, [1, 2], rewritten=True)


@pytest.mark.parametrize("batch", [0, 1])
def test_an_empty_batch_is_kept_from_onnxruntimes_recurrent_ops(batch):
    text = f"21 | x[1,{batch},1] w[1,1,1] | y = RNN <hidden_size=1> (x, w, w)"
    assert crashes(load(case_model(text, "float")).nodes[-1]) == (batch == 0)
