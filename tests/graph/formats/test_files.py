"""Ordinary files load as their clean form does, and bad ones get one line."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from patchstep.graph import InputError, evaluate, load
from support.cli import patchstep
from support.text import proto

WEIGHTS = np.arange(600, dtype=np.float32)
TEXT = '<ir_version: 10, opset_import: ["" : 21]>\ng (float[N] x) => (float[N] y) {\n y = Neg(x)\n}'


def weighted():
    source = proto(
        "g (float[1] x) => (float[600] y) <float[1] b = {1}> { a = Mul(x, w) y = Sub(a, b) }"
    )
    source.graph.initializer.append(numpy_helper.from_array(WEIGHTS, "w"))
    return source


def external(path, location="w.data", **entries):
    source = weighted()
    tensor = source.graph.initializer[1]
    tensor.ClearField("raw_data")
    tensor.data_location = tensor.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(source.SerializeToString())
    return path


def assert_works(path):
    assert evaluate(load(path), {"x": [2]})["y"].tolist() == (2 * WEIGHTS - 1).tolist()


def refusal(path):
    result = patchstep("run", path)
    assert (result.status, result.out) == (2, "")
    assert len(result.err.splitlines()) == 1
    assert path.name in result.err
    return result.err


@pytest.mark.parametrize("name", ["m.onnx", "M.ONNX", "mon modèle.Onnx", "no-suffix"])
def test_any_name(tmp_path, name):
    (tmp_path / name).write_bytes(weighted().SerializeToString())
    assert_works(tmp_path / name)


@pytest.mark.parametrize(
    "text", [TEXT, "\ufeff" + TEXT, TEXT.replace("\n", "\r\n"), "# é\n" + TEXT]
)
def test_text_with_bom_or_crlf(tmp_path, text):
    (tmp_path / "M.OnnxTxt").write_bytes(text.encode())
    assert evaluate(load(tmp_path / "M.OnnxTxt"), {"x": [1]})["y"] == [-1]


def test_a_loaded_model_survives_its_file_being_overwritten(tmp_path):
    onnx.save(weighted(), tmp_path / "m.onnx")
    graph = load(tmp_path / "m.onnx")
    (tmp_path / "m.onnx").write_bytes(b"")
    assert graph.wire("w").fact.value.tolist() == WEIGHTS.tolist()


@pytest.mark.parametrize("offset", [0, 3, 64])
def test_external_data_is_aligned_and_read_only(tmp_path, offset):
    path = external(tmp_path / "m.onnx", "sub/w.data", offset=offset)
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/w.data").write_bytes(bytes(offset) + WEIGHTS.tobytes() + b"more")
    assert_works(path)
    flags = load(path).wire("w").fact.value.flags
    assert flags.aligned and not flags.writeable
    assert flags.owndata == (offset == 3)


def test_a_hub_cache(tmp_path):
    external(tmp_path / "blobs/aa")
    (tmp_path / "blobs/bb").write_bytes(WEIGHTS.tobytes())
    snapshot = tmp_path / "snapshots/main"
    snapshot.mkdir(parents=True)
    (snapshot / "m.onnx").symlink_to("../../blobs/aa")
    (snapshot / "w.data").symlink_to("../../blobs/bb")
    assert_works(snapshot / "m.onnx")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/link.onnx").symlink_to(snapshot / "m.onnx")
    assert_works(tmp_path / "mine/link.onnx")


@pytest.mark.parametrize(
    "location", ["../private", "sub/../../private", None, "link", "up/private"]
)
def test_nothing_is_read_outside_the_folder(tmp_path, location):
    (tmp_path / "private").write_bytes(WEIGHTS.tobytes())
    path = external(tmp_path / "model/m.onnx", location or tmp_path / "private")
    (tmp_path / "model/link").symlink_to("../private")
    (tmp_path / "model/up").symlink_to("..")
    assert "outside the model's folder" in refusal(path)


def test_external_data_that_is_missing_or_cut(tmp_path):
    path = external(tmp_path / "m.onnx")
    assert "'w.data', is missing" in refusal(path)
    (tmp_path / "w.data").write_bytes(WEIGHTS[:5].tobytes())
    assert "'w.data', is cut short: 20 bytes of 2400" in refusal(path)
    with pytest.raises(InputError, match="without the model's path"):
        load(onnx.load(path, load_external_data=False))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("m.onnx", b"", "empty"),
        ("m.onnx", weighted().SerializeToString()[:900], "cut short"),
        ("m.onnx", b"\x08\x0a", "holds no graph"),
        ("m.onnx", b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS"),
        ("m.onnx", b"\n<!DOCTYPE html><html>", "web page"),
        ("m.onnx", b"PK\x03\x04....", "zip archive"),
        ("m.onnx", TEXT.encode(), "must be named .onnxtxt"),
        ("m.onnxtxt", TEXT.replace("Neg(x)", "Neg(x").encode(), "at line 4"),
        ("m.onnxtxt", TEXT.replace("[N]", f"[{10**30}]").encode(), "syntax error"),
        ("m.onnxtxt", weighted().SerializeToString(), "not UTF-8"),
        ("m.onnx", proto(TEXT[41:]).SerializeToString().replace(b"Neg", b"N\xffg"), "not UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_are_no_model(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    assert cause in refusal(tmp_path / name)


def test_a_missing_file_and_a_pipe(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        load(tmp_path / "m.onnx")
    os.mkfifo(tmp_path / "m.onnx")
    with pytest.raises(InputError, match="not a regular file"):
        load(tmp_path / "m.onnx")


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("[a] t = Add(x, y)  [b] y = Neg(t)", "cycle: 'a' → 'b' → 'a'"),
        ("[a] y = Add(x, ghost)", "the Add node 'a' reads 'ghost', which nothing produces"),
        ("t = Neg(x)", "output reads 'y', which nothing produces"),
        (
            "[a] y = Neg(x)  [b] y = Abs(x)",
            "both the Neg node 'a' and the Abs node 'b' produce 'y'",
        ),
        ("x = Neg(z)  y = Neg(x)", "produces 'x', which is an input"),
        ("[a] y = Add(x, z)", "the Add node 'a': [2] and [3] do not broadcast ('x' is f32[2], 'z'"),
        ("[a] y = Neg(z)", "'y' is declared f32[2], but the Neg node 'a' gives f32[3]"),
        ("y = IsNaN(x)", "declared f32[2], but the IsNaN node 'IsNaN_0' gives bool[2]"),
        ("y = Xor(x, x)", "its input 0 must hold booleans"),
        ("y = Add(x)", "it has 1 inputs, but needs at least 2"),
        ('y = Add("", x)', "input 0 is blank"),
        ("y = Concat(x)", "'axis' is missing"),
        ("y = Softmax <axis = 0.5> (x)", "'axis' must be of type int"),
        ("y = Softmax <axes = [0]> (x)", "no attribute 'axes' in opset 21"),
        ("y = Constant <value = float[2] {1, 2, 3}> ()", "is damaged"),
    ],
)
def test_broken_graphs(tmp_path, nodes, cause):
    path = tmp_path / "m.onnx"
    onnx.save(proto(f"g (float[2] x, float[3] z) => (float[2] y) {{ {nodes} }}"), path)
    assert cause in refusal(path)


@pytest.mark.parametrize("call", ["ConstantOfShape(s)", "Reshape(x, s)"])
def test_an_absurd_rank_is_refused(call):
    with pytest.raises(InputError, match="past the limit of 64"):
        load(proto(f"g (float x, int64[{2**40}] s) => (float[] y) {{ y = {call} }}"))


def test_names_stay_text_in_messages():
    source = proto("g (float[2] x) => (float[2] y) { y = Add(x, ghost) }")
    node = source.graph.node[0]
    node.name = node.op_type = node.input[1] = "\x1b[2J\n"
    with pytest.raises(InputError) as caught:
        load(source)
    assert str(caught.value).isprintable()


@pytest.mark.parametrize("depth", [26, 40, 20_000])
def test_deep_nesting_is_refused(tmp_path, depth):
    opening = "y = If(c) <else_branch = e () => (bool c) {}, then_branch = t () => (bool y) {"
    path = tmp_path / "m.onnxtxt"
    body = opening * depth + "y = Not(c)" + "}>" * depth
    path.write_text(TEXT[:41] + f"g (bool c) => (bool y) {{ {body} }}")
    assert len(refusal(path)) < 500


def test_mutated_files_give_a_verdict_or_a_message():
    fuzzer = Path(__file__).parents[3] / "benchmarks/damaged_files.py"
    result = subprocess.run(
        [sys.executable, fuzzer, "--tries", "40"], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "refused" in result.stdout and "preserved" in result.stdout
