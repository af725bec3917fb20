import numpy as np
import pytest

from patchstep.graph import InputError, evaluate
from patchstep.passes import Sampling, optimize
from patchstep.passes.check import Checker, ordinary_sample
from support.checking import judge
from support.text import model


def samples(text, **sampling):
    return Checker(model(text), Sampling(**sampling)).samples


def test_indices_stay_inside_their_table_and_reach_its_ends():
    drawn = samples("""g (float[700,2] t, int64[N] i) => (float[] y) <int64[1] a = {0}> {
        j = Unsqueeze(i, a)  y = Gather(t, j) }""")
    indices = np.concatenate([sample.inputs["i"] for sample in drawn])
    assert (indices.min(), indices.max()) == (-700, 699)
    assert len(drawn) > 25


def test_the_ordinary_sample_has_distinct_sizes_and_a_padded_mask():
    sample = ordinary_sample(model("g (int64[B,T] mask) => (float[] y) { y = Cast<to = 1>(mask) }"))
    mask = sample.inputs["mask"]
    assert sample.sizes == {"B": 3, "T": 7}
    assert mask[0].all() and not mask[1:, -1].any() and mask[:, 0].all()
    assert (np.diff(mask) <= 0).all()


def test_lengths_stay_within_the_axis_that_they_measure():
    drawn = samples("""g (float[B,T] x, int64[B] n) => (bool[] y)
        <int64 zero = {0}, int64 one = {1}, int64[1] a = {1}> {
        s = Shape(x)  t = Gather(s, one)  r = Range(zero, t, one)  c = Unsqueeze(n, a)
        y = Less(r, c) }""")
    assert all((sample.inputs["n"] <= max(1, sample.sizes["T"])).all() for sample in drawn)
    assert len(set(drawn[0].inputs["n"])) > 1


def test_made_up_floats_are_finite():
    text = (
        "g (float16[N] x) => (float16[] y) <float c = {1e12}> { h = CastLike(c, x) y = Min(x, h) }"
    )
    assert all(np.isfinite(sample.inputs["x"]).all() for sample in samples(text))


def test_sizes_are_found_that_a_picky_model_accepts():
    text = "g (float[N,T] x) => (float[] y) <int64[3] s = {0,-1,16}> { y = Reshape(x, s) }"
    drawn = samples(text)
    assert drawn
    assert all(evaluate(model(text), sample.inputs) for sample in drawn)


def test_pinned_sizes_hold_in_every_sample():
    drawn = samples("g (float[N,T] x) => (float[] y) { y = Neg(x) }", dims={"T": 9})
    assert {sample.inputs["x"].shape[1] for sample in drawn} == {9}
    assert len({sample.sizes["N"] for sample in drawn}) > 3


@pytest.mark.parametrize(
    ("sampling", "message"),
    [
        ({"dims": {"batc": 2}}, "did you mean 'batch'"),
        ({"dims": {"batch": -1}}, "must be from 0"),
        ({"inputs": ({"z": np.zeros(1)},)}, "unknown input 'z'"),
    ],
)
def test_options_that_do_not_fit_are_refused_at_once(sampling, message):
    with pytest.raises(InputError, match=message):
        Checker(model("g (float[batch] x) => (float[] y) { y = Neg(x) }"), Sampling(**sampling))


def test_inputs_that_the_user_leaves_out_are_made_up_to_fit():
    x = np.arange(6, dtype=np.float32)
    text = "g (float[N] x, float[N] k) => (float[] y) { y = Add(x, k) }"
    first = samples(text, inputs=({"x": x},))[0]
    assert first.given
    assert first.inputs["x"].tolist() == x.tolist()
    assert first.inputs["k"].shape == (6,)


def test_inputs_that_the_model_rejects_are_refused():
    graph = model("g (float[2] t, int64[1] i) => (float[] y) { y = Gather(t, i) }")
    with pytest.raises(InputError, match=r"the model rejects your inputs, set 2: .*5"):
        Checker(graph, Sampling(inputs=({"i": np.array([1])}, {"i": np.array([5])})))


def test_the_seed_decides_the_samples():
    text = "g (float[N] x) => (float[] y) { y = Neg(x) }"
    first, again, other = (samples(text, seed=seed)[0].inputs["x"] for seed in (1, 1, 2))
    assert first.tolist() == again.tolist() != other.tolist()


def test_a_sample_that_would_blow_up_a_size_is_dropped():
    drawn = samples("""g (float[1] x) => (float[] y) {
        a = Abs(x)  n = Cast<to = 7>(a)  s = Concat<axis = 0>(n, n, n)  y = ConstantOfShape(s) }""")
    assert len(drawn) > 10
    assert max(abs(sample.inputs["x"].item()) for sample in drawn) < 300


def test_a_sample_on_which_a_loop_never_ends_is_dropped():
    drawn = samples("""g (float x) => (float y) <bool go = {1}, float far = {9}> {
        a = Abs(x)
        y = Loop("", go, a) <body = b (int64 i, bool c, float s) => (bool d, float t) {
            t = Add(s, s)  d = Less(t, far) }> }""")
    assert len(drawn) > 10
    assert all(sample.inputs["x"] != 0 for sample in drawn)


def test_a_model_that_rejects_every_sample_is_unchecked():
    judgement = judge(
        "(float[4] x) => (float[] y) <int64 far = {9}>",
        "h = Neg(x)",
        "h = Abs(x)",
        "",
        "y = Gather(h, far)",
    )
    assert judgement.verdict == "unchecked"
    assert "runs on no sample" in judgement.reason


def test_an_input_too_large_to_make_up_is_unchecked():
    timeline = optimize(model("g (float[1000000,1000000] x) => (float[] y) { y = Neg(x) }"))
    assert timeline.verdict == "unchecked"


def test_values_that_are_all_nan_tell_nothing():
    above = "a = Abs(x) m = Sub(low, a) l = Log(m)"
    judgement = judge(
        "(float[N] x) => (float[] y) <float low = {-1}>", "y = Neg(l)", "y = Sin(l)", above
    )
    assert judgement.verdict == "unchecked"
    assert "all NaN" in judgement.reason


def test_raw_audio_gets_enough_samples_for_a_window():
    sample = ordinary_sample(
        model("""g (float[B,1,T] x) => (float[] y) {
        a = MaxPool<kernel_shape = [40], strides = [40]>(x)
        y = MaxPool<kernel_shape = [30]>(a) }""")
    )
    assert sample.sizes["T"] >= 1200
    assert sample.sizes["B"] <= 3
