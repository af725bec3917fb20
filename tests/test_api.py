"""The names that `patchstep` itself offers."""

import subprocess
import sys
from importlib import import_module

import numpy as np
import onnx
import pytest

import patchstep
from patchstep import InputError, compare, evaluate, load, optimize, save
from patchstep.graph.formats.onnx.write import OnnxExport

HOMES = {
    "graph": "evaluate load InputError Patch Region",
    "graph.symbolic": "at_most coordinate",
    "graph.formats.onnx": "expansion kernel",
    "graph.formats.onnx.write": "save to_proto",
    "passes": "optimize rule Declined Sampling",
    "passes.external": "step_through",
    "sample_models": "SAMPLES",
    "tui.testing": "assert_preserves",
}


def model(body, result="float[N, 4]"):
    header = '<ir_version: 10, opset_import: ["" : 21]>'
    return onnx.parser.parse_model(f"{header} g (float[N, 4] x) => ({result} y) {{ {body} }}")


@pytest.fixture(params=["proto", "graph", "path", "text path"])
def given(request, tmp_path):
    def convert(proto, name="model"):
        onnx.save(proto, path := tmp_path / f"{name}.onnx")
        forms = {"proto": proto, "graph": load(proto), "path": path, "text path": str(path)}
        return forms[request.param]

    return convert


def test_every_name_is_there_and_no_other():
    assert [name for name in patchstep.__all__ if not callable(getattr(patchstep, name))] == ["ANY"]
    assert not hasattr(patchstep, "run_passes")


@pytest.mark.parametrize("home", HOMES)
def test_the_long_import_paths_work(home):
    module = import_module(f"patchstep.{home}")
    assert [name for name in HOMES[home].split() if not hasattr(module, name)] == []


def test_the_command_line_imports_nothing_heavy():
    program = "import sys, patchstep.tui.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"numpy", "onnx", "sympy", "textual", "rich"} & set(loaded)


def test_every_form_of_a_model_is_taken(given):
    source = given(model("a = Identity(x) y = Neg(a)"))
    assert optimize(source).graph.operation_count == 1
    assert evaluate(source, {"x": np.ones((1, 4), "f")})["y"].tolist() == [[-1] * 4]


def test_compare_finds_the_fault_and_changes_neither_model(given):
    before = given(model("a = Neg(x) [top] y = Relu(a)"), "before")
    after = given(model("a = Neg(x) [top] y = Abs(a)"), "after")
    assert compare(before, after).first_broken.removed_names == ["top"]
    assert compare(before, after, check=False).verdict == "unchecked"
    assert compare(before, before).verdict == "preserved"
    ones = {"x": np.ones((1, 4), "f")}
    assert [evaluate(each, ones)["y"].max() for each in (before, after)] == [0, 1]


def test_compare_reads_the_second_model_leniently():
    after = model("k = Constant<value = float[3] {1, 2, 3}>() y = Add(x, k)")
    assert compare(model("y = Neg(x)"), after).verdict == "broken"


def test_compare_takes_a_folder_of_snapshots(tmp_path):
    for name, body in ("1-fine", "a = Identity(x) y = Neg(a)"), ("2-wrong", "y = Abs(x)"):
        onnx.save(model(body), tmp_path / f"{name}.onnx")
    assert compare(model("y = Neg(x)"), str(tmp_path)).first_broken.origin.pass_name == "2-wrong"


SOURCES = [load, optimize, lambda proto: optimize(proto, check=False)]


@pytest.mark.parametrize("source", SOURCES)
def test_save_writes_a_graph_or_a_timeline(source, tmp_path):
    save(source(model("y = Neg(x)")), tmp_path / "out.onnx")
    assert [node.op_type for node in onnx.load(tmp_path / "out.onnx").graph.node] == ["Neg"]


@pytest.mark.parametrize("source", SOURCES)
def test_a_file_that_fails_its_check_replaces_nothing(source, tmp_path, monkeypatch):
    store, wrong = OnnxExport.store, OnnxExport(load(model("y = Abs(x)")))
    monkeypatch.setattr(OnnxExport, "store", lambda _, *arguments: store(wrong, *arguments))
    (target := tmp_path / "out.onnx").write_bytes(b"precious")
    with pytest.raises(InputError, match="was not written"):
        save(source(model("y = Neg(x)")), target)
    assert target.read_bytes() == b"precious"
    assert list(tmp_path.iterdir()) == [target]
