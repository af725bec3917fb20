import subprocess
import sys

import numpy as np
import onnx
import pytest

from support.cli import patchstep
from support.text import proto


def reproduce(folder, *arguments):
    """The two models, the inputs, and what the script prints."""
    assert patchstep("run", *arguments, "--repro", folder).status == 1
    done = subprocess.run([sys.executable, folder / "repro.py"], capture_output=True, text=True)
    assert done.returncode == 1
    models = [onnx.load(folder / f"{side}.onnx") for side in ("before", "after")]
    for each in models:
        onnx.checker.check_model(each, full_check=True)
    ops = [[node.op_type for node in each.graph.node] for each in models]
    return ops, dict(np.load(folder / "inputs.npz")), done.stdout


def between(tmp_path, before, after):
    for name, text in (("a.onnx", before), ("b.onnx", after)):
        onnx.save(proto(text), tmp_path / name)
    return reproduce(tmp_path / "bug", tmp_path / "a.onnx", "--against", tmp_path / "b.onnx")


def test_a_wrong_constant_shrinks_to_one_node_and_one_element(tmp_path):
    text = """g (float[N, 64] x) => (float[N, 64] y) <float c = {0.25}>
        { a = Tanh(x) b = Mul(a, c) y = Exp(b) }"""
    ops, inputs, printed = between(tmp_path, text, text.replace("0.25", "0.254"))
    assert ops == [["Mul"], ["Mul"]]
    assert inputs["a"].size <= 2
    assert "'b' differs" in printed


def test_the_script_confirms_nothing_if_the_first_model_does_not_run(tmp_path):
    text = "g (float[2] x) => (float[2] y) { y = Abs(x) }"
    between(tmp_path, text, text.replace("Abs", "Neg"))
    (tmp_path / "bug" / "before.onnx").write_bytes(b"")
    done = subprocess.run([sys.executable, tmp_path / "bug" / "repro.py"], capture_output=True)
    assert done.returncode == 2


def test_the_script_tells_of_a_defect_that_onnxruntime_forgives(tmp_path):
    text = "g (int64[1] x) => (int64[1] y) { c = Constant <%s> () y = Add(x, c) }"
    onnx.save(proto(text % "value = int64[1] {2}", 11), tmp_path / "a.onnx")
    onnx.save(proto(text % "value_ints = [2]", 11), tmp_path / "b.onnx")
    folder = tmp_path / "bug"
    patchstep("run", tmp_path / "a.onnx", "--against", tmp_path / "b.onnx", "--repro", folder)
    done = subprocess.run([sys.executable, folder / "repro.py"], capture_output=True, text=True)
    assert (done.returncode, "value_ints" in done.stdout) == (1, True)


def test_the_cut_reaches_down_to_where_the_fault_shows(tmp_path):
    text = """g (float[4] x) => (float[4] y) <float zero = {0.0}>
        { a = Mul(x, zero) b = Reciprocal(a) y = Atan(b) }"""
    ops, _, printed = between(tmp_path, text, text.replace("0.0", "-0.0"))
    assert ops[0] == ["Mul", "Reciprocal"]
    assert "inf" in printed


def test_a_size_shrinks_no_further_than_the_fault_allows(tmp_path):
    head = "g (float[N] x) => (float[M] y) "
    capped = "<int64[1] s = {0}, int64[1] e = {20}> { a = Slice(x, s, e) y = Neg(a) }"
    _, inputs, printed = between(tmp_path, head + capped, head + "{ y = Neg(x) }")
    assert inputs["x"].shape == (21,)
    assert "float32[20] and is float32[21]" in printed


def test_a_renamed_output(tmp_path):
    text = "g (float[2] x) => (float[2] y) { y = Neg(x) }"
    assert "the interface was" in between(tmp_path, text, text.replace("y", "z"))[2]


@pytest.mark.parametrize("sample", ["bug-softmax-slice", "bug-lost-consumer", "bug-merged-noise"])
def test_core_ops_regions_and_random_draws(tmp_path, sample):
    assert "differs" in reproduce(tmp_path, sample)[2]


def test_a_fault_inside_a_sequence_is_cut_down_too(tmp_path):
    text = """g (float[N, 64] x) => (seq(float[N, 64]) y)
        { a = Tanh(x) b = Exp(x) y = SequenceConstruct(a, b) }"""
    _, inputs, printed = between(tmp_path, text, text.replace("(a, b)", "(b, a)"))
    assert all(len(array) == 1 for array in inputs.values())
    assert "differs" in printed


def test_a_crop_that_an_op_refuses_is_passed_over(tmp_path):
    text = """g (float[1, 1, 4, 4] x) => (float[1, 1, 8, 8] y) <float[4] k = {1, 1, 2, 2}>
        { y = Resize<mode = "linear">(x, "", k) }"""
    assert "differs" in between(tmp_path, text, text.replace("linear", "nearest"))[2]
