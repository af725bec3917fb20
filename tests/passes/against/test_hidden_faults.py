"""Faults inside a conversion that ordinary samples do not show, and what only looks like one."""

import copy

import numpy as np
import pytest
from onnx import numpy_helper
from onnxruntime.transformers.float16 import convert_float_to_float16

from patchstep import load
from patchstep.passes import Sampling, Timeline
from patchstep.passes.against import replay
from patchstep.tui.commands.accuracy import draw_costliest
from patchstep.tui.draw.text import plain
from tests.support.replays import blamed, named, replayed

TABLE = np.random.default_rng(0).normal(0, 0.3, (5000, 16)).astype("f")
WEIGHTS = TABLE[:256].reshape(64, 64)
TOKENS = "g (int64[1, n] ids) => (float[1, n, 16] y)"
ROWS = "g (float[4, 64] x) => (float[4, 64] y)"


def holding(text, **arrays):
    model = named(text)
    for name, value in arrays.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return model


def halved(model):
    return convert_float_to_float16(copy.deepcopy(model), keep_io_types=True, op_block_list=[])


def played(before, after, **sampling):
    timeline = Timeline(load(before), Sampling(**sampling))
    replay(timeline, load(after))
    return timeline


@pytest.mark.parametrize(("row", "verdict"), [(3777, "lossy"), (12, "broken")])
def test_every_row_of_a_folded_table_counts(row, verdict):
    text = f"{TOKENS} {{ r = Gather(t, ids)  m = Mul(r, k)  z = Add(m, b)  y = Tanh(z) }}"
    before, folded = holding(text, t=TABLE, k=np.float32(3), b=TABLE[0]), TABLE * 3 + TABLE[0]
    folded[3777] = folded[row]
    after = holding(f"{TOKENS} {{ r = Gather(t, ids)  y = Tanh(r) }}", t=folded)
    assert replayed(before, halved(after)).verdict == verdict


@pytest.mark.parametrize(("kept", "verdict"), [(0, "lossy"), (1, "broken")])
def test_a_huge_scale_does_not_excuse_a_row_of_zeros(kept, verdict):
    table, scales = TABLE.copy(), np.abs(TABLE).max(1) / 127
    table[3777] *= kept
    scales[3777] = 50
    levels = np.rint(table / scales[:, None]).astype("i1")
    before = holding(f"{TOKENS} {{ y = Gather(t, ids) }}", t=table)
    text = f"{TOKENS} {{ t = DequantizeLinear <axis = 0> (q, s)  y = Gather(t, ids) }}"
    assert replayed(before, holding(text, q=levels, s=scales)).verdict == verdict


def test_a_size_that_is_computed_in_float16_is_doubtful_unless_it_stays_small():
    before = named("""g (float[n] x) => (float[m] y) <int64[1] z = {0}, float k = {0.5}> {
        s = Shape(x)  f = Cast <to = 1> (s)  h = Mul(f, k)  e = Cast <to = 7> (h)
        y = Slice(x, z, e)
    }""")
    (step,) = [x for x in played(before, halved(before)).steps if x.verdict == "doubtful"]
    assert "f" in step.removed_names
    assert "if n is 2,051, e is 1,026 in place of 1,025" in step.judgement.reason
    assert played(before, halved(before), dims={"n": (1, 2048)}).verdict == "lossy"


@pytest.mark.parametrize(("rows", "verdict"), [(2000, "lossy"), (5000, "unchecked")])
def test_indices_that_pass_through_float16(rows, verdict):
    text = f"{TOKENS} {{ f = Cast <to = 1> (ids)  i = Cast <to = 7> (f)  y = Gather(t, i) }}"
    before = holding(f"{TOKENS} {{ y = Gather(t, ids) }}", t=TABLE[:rows])
    after = halved(holding(text, t=TABLE[:rows]))
    assert played(before, after, inputs=({"ids": np.array([[1, 2]])},)).verdict == verdict


@pytest.mark.parametrize(
    ("body", "was", "now", "verdict"),
    [
        ("n = ReduceL2(x)  d = Max(n, k)  y = Div(x, d)", 1e-12, 0, "broken"),
        ("n = ReduceL2(x)  d = Max(n, k)  y = Div(x, d)", 1e-12, 1e-7, "lossy"),
        ("w = Where(m, x, k)  y = Softmax(w)", -3e38, -np.inf, "broken"),
        ("w = Where(m, x, k)  y = Softmax(w)", -3e38, -65504, "lossy"),
    ],
)
def test_a_constant_that_makes_a_nan_of_other_inputs(body, was, now, verdict):
    head = "g (float[4, 8] x, bool[4, 8] m) => (float[4, 8] y)"
    after = halved(before := holding(f"{head} {{ {body} }}", k=np.float32(was)))
    after.graph.initializer[0].CopyFrom(numpy_helper.from_array(np.float16(now), "k"))
    given = {"x": WEIGHTS[:4, :8], "m": np.ones((4, 8), bool)}
    assert played(before, after, inputs=(given,)).verdict == verdict


NOISE = np.random.default_rng(1).normal(size=WEIGHTS.shape)


@pytest.mark.parametrize(
    ("moved", "verdict"),
    [
        (0.7 * NOISE, "unchecked"),
        (5 * NOISE, "broken"),
        (0.7 * NOISE + 1, "broken"),
        (0.7 * NOISE + 4 * WEIGHTS, "broken"),
        (0.7 * NOISE + 40 * (NOISE.max() == NOISE), "broken"),
    ],
    ids=["tuned", "far off", "shifted", "scaled", "one outlier"],
)
def test_tuned_weights_are_told_from_wrong_ones(moved, verdict):
    before = holding(f"{ROWS} {{ y = MatMul(x, w) }}", w=WEIGHTS)
    text = f"{ROWS} {{ w = DequantizeLinear(q, s)  y = MatMul(x, w) }}"
    levels = np.rint(WEIGHTS * 70 + moved).astype("i1")
    timeline = replayed(before, holding(text, q=levels, s=np.float32(1 / 70)))
    assert timeline.verdict == verdict
    assert verdict == "broken" or 0 < timeline.steps[0].output_error < 0.1


@pytest.mark.parametrize(("scale", "clips"), [(0.002, True), (0.1, False)])
def test_the_table_says_that_a_step_clips(scale, clips):
    text = f"{ROWS} {{ n = Neg(x)  q = QuantizeLinear(n, s, z)  y = DequantizeLinear(q, s, z) }}"
    after = holding(text, s=np.float32(scale), z=np.int8(0))
    row = draw_costliest(replayed(f"{ROWS} {{ y = Neg(x) }}", after), 80, 5)[1]
    assert ("clips" in plain(row)) == clips


def test_an_overflow_in_a_decomposed_node_names_that_node():
    head = "g (float[4, 64] x) => (float[1, 1] y) <float k = {1000}>"
    before = named(f"{head} {{ m = Mul(x, k)  y = ReduceL2(m) }}")
    parts = "square = Mul(m, m)  sum = ReduceSum(square)  root = Sqrt(sum)  y = Identity(root)"
    step = replayed(before, halved(named(f"{head} {{ m = Mul(x, k)  {parts} }}"))).first_broken
    assert (step.loss.node, step.loss.originals) == ("square", ("y",))
    assert {"square", "y"} <= set(step.removed_names)


@pytest.mark.parametrize("convert", [halved, copy.copy])
def test_swapped_weights_are_blamed_on_their_products(convert):
    body = """q = MatMul(x, wq)  k = MatMul(x, wk)  a = Add(q, bq)  b = Add(k, bk)
        t = Tanh(a)  y = Sub(t, b)"""
    text, biases = f"{ROWS} {{ {body} }}", {"bq": WEIGHTS[0], "bk": WEIGHTS[1]}
    before = holding(text, wq=WEIGHTS, wk=WEIGHTS[::-1], **biases)
    after = convert(holding(text, wq=WEIGHTS[::-1], wk=WEIGHTS, **biases))
    assert set().union(*blamed(replayed(before, after))) == {"q", "k"}
