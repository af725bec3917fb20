"""The sizes and values that count: what the model requires, and what the user states."""

import pytest

from patchstep.graph import InputError
from patchstep.passes import Sampling, optimize
from patchstep.passes.check import Checker
from support.checking import judge, judge_models
from support.text import model

CACHED = "(float[B,past] cache, float[B,seq] x, int64[B,total] mask) => (float[] y)"
ATTEND = "keys = Concat<axis = 1>(cache, x) weight = Cast<to = 1>(mask)"
CUT = "(float[N] x) => (float[] y) <int64[1] zero = {0}, int64[1] end = {128}>"


def test_samples_of_a_decoder_add_up_and_cover_prefill_decoding_and_a_long_past():
    graph = model(f"g {CACHED} {{ {ATTEND} y = Mul(keys, weight) }}")
    drawn = [sample.sizes for sample in Checker(graph, Sampling()).samples]
    usual = [x for x in drawn if x["total"] == x["past"] + x["seq"]]
    assert drawn[0] in usual and min(drawn[0].values()) > 1
    assert any(x["past"] == 0 and x["seq"] > 1 for x in usual)
    assert any(x["past"] > 1 and x["seq"] == 1 for x in usual)
    assert any(x["past"] >= 37 for x in usual)


def test_a_dropped_padding_mask_is_shown_in_the_terms_of_the_inputs():
    judgement = judge(CACHED, "y = Mul(keys, weight)", "y = Identity(keys)", ATTEND)
    assert judgement.verdict == "broken"
    assert not judgement.witness.inputs["mask"].all()
    assert any(value.startswith("mask") for value in judgement.witness.values)


@pytest.mark.parametrize(
    ("stated", "verdict"),
    [({}, "broken"), ({"N": (1, 129)}, "broken"), ({"N": (1, 128)}, "exact"), ({"N": 9}, "exact")],
)
def test_a_cut_is_a_fault_only_if_the_domain_reaches_it(stated, verdict):
    judgement = judge(CUT, "y = Identity(x)", "y = Slice(x, zero, end)", dims=stated)
    assert judgement.verdict == verdict
    assert judgement.proof == "bits" if verdict == "exact" else judgement.witness.sizes["N"] > 128


@pytest.mark.parametrize(("high", "verdict"), [(6, "exact"), (7, "broken")])
def test_a_clip_is_a_fault_only_if_the_range_reaches_it(high, verdict):
    head = "(float[N] x) => (float[] y) <float six = {6}>"
    judgement = judge(head, "y = Min(x, six)", "y = Identity(x)", ranges={"x": (0, high)})
    assert judgement.verdict == verdict


@pytest.mark.parametrize(("pinned", "verdict"), [({}, "broken"), ({"N": 4}, "exact")])
def test_fixing_a_size_to_what_is_pinned_is_no_fault(pinned, verdict):
    before, after = (f"g (float[{n}] x) => (float[] y) {{ y = Relu(x) }}" for n in ("N", 4))
    assert judge_models(before, after, dims=pinned).verdict == verdict


def test_a_formula_holds_in_every_sample():
    graph = model("g (float[a] x, float[b] z) => (float[] y) { y = Concat<axis = 0>(x, z) }")
    drawn = Checker(graph, Sampling(dims={"b": "2*a + 1"})).samples
    assert len({sample.sizes["a"] for sample in drawn}) > 3
    assert all(len(each.inputs["z"]) == 2 * len(each.inputs["x"]) + 1 for each in drawn)


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        ({"dims": {"past": "__import__('os')"}}, "is no formula"),
        ({"dims": {"past": "seq + 1", "seq": "past + 1"}}, "no sizes meet"),
        ({"dims": {"total": "past + sek"}}, "sek"),
        ({"ranges": {"mask": (0.2, 0.8)}}, "is no range"),
        ({"only_inputs": True}, "needs --inputs"),
    ],
)
def test_a_domain_that_cannot_be_is_refused(stated, message):
    with pytest.raises(InputError, match=message):
        Checker(model(f"g {CACHED} {{ {ATTEND} y = Mul(keys, weight) }}"), Sampling(**stated))


def test_a_slice_that_is_empty_at_larger_sizes_has_still_run_there():
    graph = model("""g (float[N] x) => (float[] y) <int64[1] start = {-1}, int64[1] end = {1}> {
        y = Slice(x, start, end) }""")
    assert optimize(graph).verdict == "preserved"


@pytest.mark.parametrize(
    "stated",
    [{"dims": {"N": [1, 5]}}, {"dims": {"N": 1.5}}, {"ranges": {"x": 5}}, {"inputs": {"x": 1}}],
)
def test_a_sampling_of_the_wrong_form_is_refused(stated):
    with pytest.raises(InputError):
        Sampling(**stated)


def test_a_witness_shows_only_the_inputs_that_the_patch_depends_on():
    head = "(int64[2] a, int64[2] b) => (int64[] y)"
    witness = judge(head, "n = Neg(b)", "n = Identity(b)", below="y = Add(a, n)").witness
    assert [value[0] for value in witness.values] == ["b"]
