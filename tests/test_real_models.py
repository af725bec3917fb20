from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest

from real_models import NAMES, inputs_for, path_of
from support.cli import patchstep
from support.guide import MISTAKES, fusions

pytestmark = pytest.mark.models


@pytest.mark.parametrize("name", NAMES)
def test_every_step_is_checked_and_the_written_model_agrees(name, tmp_path):
    result = patchstep("run", path_of(name), "--json", "-o", tmp_path / "out.onnx")
    assert result.status == 0
    assert {step["verdict"] for step in result.json["steps"]} <= {"exact", "close", "masked"}
    onnx.checker.check_model(tmp_path / "out.onnx")
    before, after = map(onnxruntime.InferenceSession, (path_of(name), tmp_path / "out.onnx"))
    for batch, length in [(1, 24), (4, 50)]:
        inputs = inputs_for(name, batch, length)
        for old, new in zip(before.run(None, inputs), after.run(None, inputs), strict=True):
            np.testing.assert_allclose(new, old, atol=2e-3 * np.abs(old).max())


def test_distilgpt2_shows_each_mechanism():
    report = patchstep("run", path_of("distilgpt2"), "--json", "--no-check").json
    assert {"fan-out-slices", "merge-equal"} <= {step["rule"] for step in report["steps"]}
    padded_triangle = "And(i3 <= i2, Ne(attention_mask(i0, i3), 0))"
    assert list(report["regions"].values()).count(padded_triangle) >= 6


def test_the_guides_fusions_apply_to_every_layer_of_minilm(tmp_path):
    arguments = "--pass-file", fusions(tmp_path), "--json", "-o", tmp_path / "out.onnx"
    result = patchstep("run", path_of("minilm"), *arguments)
    rules = Counter(step["rule"] for step in result.json["steps"] if step["pass"] == "fusions")
    assert (result.status, rules) == (0, {"fuse-layer-norm": 13, "fuse-gelu": 6, "fuse-qkv": 6})
    onnx.checker.check_model(tmp_path / "out.onnx")
    before, after = map(onnxruntime.InferenceSession, (path_of("minilm"), tmp_path / "out.onnx"))
    inputs = inputs_for("minilm", 2, 24)
    np.testing.assert_allclose(after.run(None, inputs)[0], before.run(None, inputs)[0], atol=1e-4)


@pytest.mark.parametrize("rule", MISTAKES)
def test_a_mistake_in_one_of_the_guides_fusions_is_found_on_minilm(rule, tmp_path):
    arguments = "--pass-file", fusions(tmp_path, *MISTAKES[rule]), "--json", "--fail-fast"
    result = patchstep("run", path_of("minilm"), *arguments)
    broken = {step["rule"] for step in result.json["steps"] if step["verdict"] == "broken"}
    assert (result.status, broken) == (1, {rule})
