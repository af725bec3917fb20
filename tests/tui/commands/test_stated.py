"""`--dim`, `--range` and `--only-inputs` change what counts as a fault."""

import numpy as np
import onnx
import pytest

from support.cli import patchstep, run_pair
from support.text import proto

CAPPED = """g (float[N] x) => (float[M] y) <int64[1] s = {0}, int64[1] e = {64}>
    { a = Slice(x, s, e) y = Neg(a) }"""
UNCAPPED = "g (float[N] x) => (float[M] y) { y = Neg(x) }"


def clip_pair(low, high, kind="float"):
    head = f"g ({kind}[N] x) => ({kind}[N] y)"
    bounds = f"<{kind} lo = {{{low}}}, {kind} hi = {{{high}}}>"
    return f"{head} {bounds} {{ a = Clip(x, lo, hi) y = Neg(a) }}", f"{head} {{ y = Neg(x) }}"


@pytest.mark.parametrize(
    ("dim", "status"), [("N=1:64", 0), ("N = 1 : 65", 1), ("N=64", 0), ("N=65", 1)]
)
def test_a_fault_that_needs_length_65(tmp_path, dim, status):
    result = run_pair(tmp_path, CAPPED, UNCAPPED, "--dim", dim)
    assert result.status == status
    assert ("N = 65" if status else "within what you stated") in result.out


@pytest.mark.parametrize("name", ["a=b", "past + 1", "n:0=", "x=3"])
def test_a_size_may_have_any_name(tmp_path, name):
    before, after = (text.replace("[N]", f'["{name}"]') for text in (CAPPED, UNCAPPED))
    assert run_pair(tmp_path, before, after, "--dim", f"{name}=1:64").status == 0
    assert run_pair(tmp_path, before, after, "--dim", f"{name}=70").status == 1


@pytest.mark.parametrize(("past", "formula"), [("P", "P+S"), ("p=0", "'p=0' + S")])
def test_a_formula_ties_sizes(tmp_path, past, formula):
    head = f'g (float["{past}"] p, float[S] s, float[T] m) => (int64[1] y)'
    before, after = "{ c = Concat<axis = 0>(p, s) y = Shape(c) }", "{ y = Shape(m) }"
    pair = tmp_path, head + before, head + after
    assert run_pair(*pair).status == 1
    assert run_pair(*pair, "--dim", f"T={formula}").status == 0


@pytest.mark.parametrize(
    ("dims", "status"), [((), 1), (("N=5",), 0), (("N=4",), 1), (("N=4:5",), 1)]
)
def test_fixing_a_size_to_what_is_pinned_is_no_fault(tmp_path, dims, status):
    text = "g (float[N, 2] x) => (float[N, 2] y) { y = Neg(x) }"
    options = (word for dim in dims for word in ("--dim", dim))
    assert run_pair(tmp_path, text, text.replace("[N", "[5"), *options).status == status


@pytest.mark.parametrize(
    ("pair", "stated", "status"),
    [
        (clip_pair(0, 255), "0:255", 0),
        (clip_pair(0, 255), "0:256", 1),
        (clip_pair(0, 255), "0:inf", 1),
        (clip_pair(-1.5, 2.5), "-1.5:2.5e0", 0),
        (clip_pair(-1.5, 2.5), "-1.75:2", 1),
        (clip_pair(-0.7, 0.1), "-0.7:0.1", 0),
        (clip_pair(-3, 100, "int32"), "-3.5:100", 0),
        (clip_pair(-3, 100, "int32"), "-4:100", 1),
        (clip_pair(-128, 100, "int8"), "-1000:100", 0),
    ],
)
def test_a_clip_dropped_outside_the_range_is_no_fault(tmp_path, pair, stated, status):
    before, after = (text.replace("x", '"in:0"') for text in pair)
    assert run_pair(tmp_path, before, after, "--range", f"in:0={stated}").status == status


def test_only_inputs_makes_up_no_sample(tmp_path):
    np.savez(tmp_path / "x.npz", x=np.float32([1, 2, 3]))
    run = tmp_path, *clip_pair(0, 255), "--inputs", tmp_path / "x.npz"
    made_up = run_pair(*run)
    assert made_up.status == 1
    assert "It does not show on your inputs" in made_up.out
    only = run_pair(*run, "--only-inputs")
    assert only.status == 0
    assert "no step changes the outputs on your inputs" in only.out


@pytest.mark.parametrize("command", [["run"], ["run", "--no-check"], ["show"]], ids=" ".join)
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--dim N", "is not like batch=4"),
        ("--dim =3", "is not like batch=4"),
        ("--dim N=1.5", "is not like batch=4"),
        ("--dim N=9:3", "9:3 of N is empty"),
        ("--dim N=-1", "not -1"),
        ("--dim N=K+1", "'K'"),
        ("--dim N=N**2", "is no formula"),
        ("--dim N=N+1", "no sizes meet"),
        ("--dim N=1 --dim N=2", "twice"),
        ("--range x=3", "is not like x=0:255"),
        ("--range 0:3", "is not like x=0:255"),
        ("--range x=3:1", "is no range"),
        ("--range x=nan:1", "is no range"),
        ("--range x=0:nan", "is no range"),
        ("--range z=0:1", "'z'"),
        ("--only-inputs", "needs --inputs"),
    ],
)
def test_a_bad_statement_gets_one_line(tmp_path, command, options, message):
    onnx.save(proto(UNCAPPED), tmp_path / "m.onnx")
    result = patchstep(*command, tmp_path / "m.onnx", *options.split())
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err
