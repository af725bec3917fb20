"""Errors, overflows and remedies of conversions, against figures from numpy or onnxruntime."""

import math
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from onnxruntime.quantization import quantize_dynamic

from patchstep import InputError, Sampling, assert_preserves, compare, evaluate, step_through
from patchstep.passes.check.deviation import deviation
from patchstep.passes.precision import influence
from patchstep.passes.wording import percent
from support.cli import patchstep
from support.text import proto

RNG = np.random.default_rng(0)
X = RNG.standard_normal((4, 8)).astype("f")


def pair(body, weights=None, shape="[4, 8]"):
    """`body` computes z from h. The second model does so in float16."""
    narrow = f"[down] h = Cast <to = 10> (x) {body} [up] y = Cast <to = 1> (z)"
    precise = body.replace("(h", "(x").replace(" h)", " x)").replace(" z =", " y =")
    models = [proto(f"g (float[4, 8] x) => (float{shape} y) {{ {s} }}") for s in (precise, narrow)]
    for model, dtype in zip(models, ("f4", "f2"), strict=True):
        for name, value in (weights or {}).items():
            model.graph.initializer.append(numpy_helper.from_array(np.array(value, dtype), name))
    return models


def on(x, *models, **options):
    return compare(*models, sampling=Sampling(inputs=[{"x": x}]), **options)


def by_node(timeline):
    return {step.loss.node: step for step in timeline.steps if step.loss}


def error(before, after):
    return np.linalg.norm(after.astype(float) - before) / np.linalg.norm(before.astype(float))


def saved(folder, models, x=X):
    for name, model in zip(("before", "after"), models, strict=True):
        onnx.save(model, folder / f"{name}.onnx")
    np.savez(folder / "x.npz", x=x)
    return (
        "run",
        folder / "before.onnx",
        "--against",
        folder / "after.onnx",
        "--inputs",
        folder / "x.npz",
    )


CHAIN = "[exp] e = Exp(h) [log] z = Log(e)"
NORM = """[square] s = Mul(h, h) [mean] m = ReduceMean <keepdims = 1> (s)
          [root] r = Sqrt(m) [div] z = Div(h, r)"""


def layers(count, outlier=None):
    """A residual network. One weight may have an outlier, which takes up the levels of int8."""
    rng = np.random.default_rng(1)
    weights = {f"w{k}": rng.standard_normal((8, 8)) / 8 for k in range(count)}
    if outlier is not None:
        weights[f"w{outlier}"][0, 0] = 20
    names = ["h", *(f"a{k}" for k in range(count - 1)), "z"]
    lines = (
        f"[mm{k}] p{k} = MatMul({names[k]}, w{k}) [tanh{k}] t{k} = Tanh(p{k}) "
        f"[add{k}] {names[k + 1]} = Add({names[k]}, t{k})"
        for k in range(count)
    )
    return pair(" ".join(lines), weights)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ([3, 4], [3, 4.5], (0.1, 27 / 5 / math.hypot(3, 4.5))),
        ([1, -np.inf], [2, -np.inf], (1, 1)),
        ([1e200, 0], [0, 1e200], (math.sqrt(2), 0)),
        ([1, 2], [1, np.nan], (math.inf, None)),
        ([1, 2], [1], (math.inf, None)),
        ([0, 0], [0, 1], (math.inf, None)),
        ([1, 0], [0, 0], (1, None)),
        ([0, 0], [0, 0], (0, 1)),
        ([np.nan], [np.nan], (None, None)),
    ],
)
def test_deviation(before, after, expected):
    found = deviation(np.array(before, float), np.array(after, float))
    assert (found.error, found.cosine) == pytest.approx(expected)


def test_percent():
    shares = (0, 3.14e-5, 0.4949, 0.999, 2.5, 1e-9, math.inf)
    assert list(map(percent, shares)) == ["0%", "0.0031%", "49%", "100%", "250%", "1.0e-09", "∞"]


def test_a_steps_errors_are_those_of_that_step_alone():
    timeline = on(X, *pair(CHAIN))
    steps, e = by_node(timeline), np.exp(X)
    rounded = np.exp(X.astype("f2").astype("f4")).astype("f2").astype("f4")
    assert steps["exp"].loss.error == pytest.approx(error(e, rounded), rel=0.01)
    assert steps["exp"].output_error == pytest.approx(error(np.log(e), np.log(rounded)), rel=0.01)
    assert steps["exp"].loss.decibels == pytest.approx(-20 * math.log10(error(e, rounded)), abs=0.1)
    alone = np.log(e.astype("f2").astype("f4")).astype("f2")
    assert steps["log"].output_error == pytest.approx(error(np.log(e), alone), rel=0.01)
    both = error(np.log(e), np.log(rounded).astype("f2"))
    assert timeline.outputs["y"].error == pytest.approx(both, rel=0.01)
    assert timeline.verdict == "lossy"


def test_a_step_that_is_exact_on_the_sample_is_still_lossy():
    timeline = on(np.ones((4, 8), "f"), *pair("[add] z = Add(h, h)"))
    assert (timeline.verdict, timeline.outputs["y"].error) == ("lossy", 0)


def test_a_range_counts_what_overflows_and_what_is_flushed():
    x = np.ones((4, 8), "f")
    x[0], x[1, :2], x[2, 0] = 1e-5, 300, 0
    (found,) = by_node(on(x, *pair("[square] z = Mul(h, h)")))["square"].loss.ranges
    assert (found.dtype, found.high, found.largest) == ("float16", 65504, 90000)
    assert (found.flushed, found.clipped) == (8 / 32, 2 / 32)
    counts = {found.first_exponent + k: n for k, n in enumerate(found.counts) if n}
    assert counts == {-34: 8, 0: 21, 16: 2}


def test_an_overflow_is_blamed_once_though_the_outputs_stay_finite():
    timeline = on(np.full((4, 8), 792, "f"), *pair(NORM), tolerance=10)
    assert [step.loss.node for step in timeline.steps if step.verdict == "broken"] == ["square"]
    reason = timeline.first_broken.judgement.reason
    assert reason == "Mul reaches 627,264, and float16 ends at 65,504"
    assert (timeline.verdict, timeline.within_tolerance) == ("broken", None)
    assert timeline.remedy.nodes == ("square", "mean", "root")
    assert timeline.remedy.outputs["y"].error < 1e-3


def test_to_skip_half_a_remedy_moves_the_overflow():
    x, models = np.full((4, 8), 792, "f"), pair(NORM)
    timeline = on(x, *models, skip=[1])
    assert timeline.first_broken.judgement.reason.startswith("an input of ReduceMean reaches")
    assert timeline.remedy.steps == (1, 2, 3)
    assert on(x, *models, skip=timeline.remedy.steps).verdict == "lossy"


def test_every_set_of_inputs_counts():
    sampling = Sampling(inputs=[{"x": X}, {"x": X * 1000}, {"x": X * 2}])
    witness = compare(*pair(NORM), sampling=sampling).first_broken.judgement.witness
    assert witness.sample == "your inputs, set 2"


def test_a_nan_that_takes_two_steps_is_blamed_where_it_starts():
    body = "[neg] n = Neg(h) [square] s = Mul(n, n) [mix] d = Div(h, k) [div] z = Div(d, s)"
    timeline = on(np.full((4, 8), 1e-4, "f"), *pair(body, {"k": 8}), tolerance=10)
    assert timeline.first_broken.loss.node in ("square", "div")
    assert timeline.outputs["y"].unlike == "has new infinities"
    assert {"square", "div"} <= set(timeline.remedy.nodes)


def test_a_mask_that_is_pushed_to_minus_infinity_is_a_fault_only_if_it_makes_a_nan():
    mask = np.zeros((4, 8))
    mask[:, 6:] = -65504
    body, x = "[mask] m = Add(h, k) [softmax] z = Softmax(m)", X - 50
    assert on(x, *pair(body, {"k": mask})).verdict == "lossy"
    mask[0] = -65504
    timeline = on(x, *pair(body, {"k": mask}))
    assert timeline.first_broken.loss.node == "mask"
    assert "and is now nan" in timeline.first_broken.judgement.reason


def test_estimates_say_so_and_the_worst_steps_are_measured(monkeypatch):
    models = layers(40)
    exact = by_node(on(X, *models))
    assert not any(step.loss.estimated for step in exact.values())
    monkeypatch.setattr(influence, "_BUDGET", 0)
    steps = by_node(on(X, *models))
    estimated = [name for name, step in steps.items() if step.loss.estimated]
    assert 40 < len(estimated) < 114
    for name, step in steps.items():
        ratio = step.output_error / exact[name].output_error
        assert 0.2 < ratio < 5 if name in estimated else ratio == 1
        assert ("estimated" in step.judgement.reason) == (name in estimated)


def test_the_remedy_holds_with_onnxruntimes_own_converter(tmp_path):
    before = layers(6, outlier=3)[0]

    def converted(precise=()):
        path = tmp_path / f"{len(precise)}.onnx"
        quantize_dynamic(
            onnx.load_from_string(before.SerializeToString()), path, nodes_to_exclude=list(precise)
        )
        return path

    timeline = on(X, before, converted(), tolerance=0.01)
    assert timeline.within_tolerance is False
    assert max(timeline.steps, key=lambda step: step.output_error).loss.node == "mm3"
    assert (timeline.remedy.nodes, timeline.remedy.options) == (("mm3",), ("nodes_to_exclude",))
    (found,) = onnxruntime.InferenceSession(converted(["mm3"])).run(None, {"x": X})
    assert error(evaluate(before, {"x": X})["y"], found) < 0.01


@pytest.mark.parametrize(
    ("options", "status", "within"),
    [((), 3, None), (("--tolerance", 0.01), 0, True), (("--tolerance", 1e-6), 1, False)],
)
def test_the_tolerance_sets_the_exit_status_and_the_model_is_written(
    tmp_path, options, status, within
):
    output = tmp_path / "out.onnx"
    result = patchstep(*saved(tmp_path, pair(CHAIN)), *options, "--json", "-o", output)
    data = result.json
    assert (result.status, data["verdict"], data["within_tolerance"]) == (status, "lossy", within)
    written = error(X, evaluate(output, {"x": X})["y"])
    assert data["outputs"]["y"]["error"] == pytest.approx(written, rel=0.01)
    assert data["outputs"]["y"]["cosine"] == pytest.approx(1)


@pytest.mark.parametrize("value", ["-1", "nan", "inf", "1%"])
def test_a_bad_tolerance_is_refused(tmp_path, value):
    assert patchstep(*saved(tmp_path, pair(CHAIN)), "--tolerance", value).status == 2


def test_the_tolerance_excuses_no_fault_and_no_unchecked_step(tmp_path):
    wrong = pair(CHAIN)[0], pair("[exp] e = Exp(h) [log] l = Log(e) [relu] z = Relu(l)")[1]
    result = patchstep(*saved(tmp_path, wrong), "--tolerance", 100)
    assert result.status == 1
    unknown = pair("[exp] e = Exp(h) [odd] z = custom.Odd(e)")
    for model in unknown:
        model.opset_import.add(domain="custom", version=1)
    assert patchstep(*saved(tmp_path, unknown), "--tolerance", 100).status == 3
    assert patchstep(*saved(tmp_path, pair(CHAIN)), "--tolerance", 100, "--no-check").status == 2


def test_the_printed_skip_writes_the_mixed_model(tmp_path):
    x, mixed = X * 1000, tmp_path / "mixed.onnx"
    command = saved(tmp_path, pair(NORM), x)
    lines = patchstep(*command, "--repro", tmp_path / "repro").out.splitlines()
    assert 'node_block_list=["square", "mean", "root"]' in lines
    skip = next(line for line in lines if line.startswith("--skip")).split()[:2]
    assert patchstep(*command, *skip, "--tolerance", 0.01, "-o", mixed).status == 0
    assert 0 < error(x / np.sqrt(np.mean(x * x)), evaluate(mixed, {"x": x})["y"]) < 0.01
    assert patchstep(*command, "--skip", 99).status == 2
    script = [sys.executable, tmp_path / "repro" / "repro.py"]
    shown = subprocess.run(script, capture_output=True, text=True, check=False)
    assert (shown.returncode, "and is inf" in shown.stdout) == (1, True)


def test_many_lossy_steps_fit_one_screen(tmp_path):
    command = saved(tmp_path, layers(30))
    lines = patchstep(*command[:4], "--tolerance", 0).out.splitlines()
    assert len(lines) <= 24
    assert "no set of nodes will do" in "".join(lines)
    assert "on ordinary samples" in lines[-1]


def test_a_float32_run_has_outputs_too():
    data = patchstep("run", "fused-slices", "--json", "--tolerance", 0).json
    assert data["outputs"] == {"y": {"error": 0, "cosine": 1}}
    assert {step["output_error"] for step in data["steps"]} == {0}


def test_assert_preserves_takes_a_tolerance():
    before, after = pair(CHAIN)
    timeline = step_through(before, lambda _: after, tolerance=0.01)
    assert assert_preserves(timeline) is timeline
    with pytest.raises(AssertionError, match="not within 1e-06"):
        assert_preserves(timeline, tolerance=1e-6)
    with pytest.raises(AssertionError, match="no tolerance"):
        assert_preserves(compare(before, after))
    with pytest.raises(InputError):
        assert_preserves(before, tolerance="1%")
