"""No output lands on a file that the run reads."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from patchstep.tui.plan import Plan
from support.cli import patchstep
from support.debugger import debugging, piloted
from support.text import proto

RULE = """
from patchstep.graph import Patch
from patchstep.passes import rule

@rule(on="Neg")
def wrong(graph, node):
    return Patch.bypass(node, node.inputs[0])
"""
NNEF = "version 1.0; graph g(x) -> (y) { x = external<scalar>(shape = [2]); y = neg(x); }"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("snaps", "nnef", "set", "case"):
        Path(folder).mkdir()
    for name in ("m.onnx", "after.onnx", "snaps/1.onnx", "case/before.onnx"):
        model = proto("g (float[2] x) => (float[2] y) { a = Add(x, w) y = Neg(a) }")
        model.graph.initializer.append(numpy_helper.from_array(np.ones(2, np.float32), "w"))
        data = f"{Path(name).stem}.data"
        onnx.save(model, name, save_as_external_data=True, location=data, size_threshold=0)
    for name in ("x.npz", "case/inputs.npz"):
        np.savez(name, x=np.ones(2, np.float32))
    onnx.save_tensor(numpy_helper.from_array(np.ones(2, np.float32)), "set/input_0.pb")
    Path("mine.py").write_text(RULE)
    Path("m.lesson.toml").write_text('title = "m"')
    Path("nnef/graph.nnef").write_text(NNEF)
    Path("nnef/w.dat").write_text("weights")
    Path("soft").symlink_to("m.onnx")
    Path("here").symlink_to(".")
    os.link("m.data", "hard")


def contents():
    paths = [*Path().glob("*"), *Path().glob("[!h]*/*")]
    return {path: path.read_bytes() for path in paths if path.is_file()}


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("run m.onnx --report m.onnx", "--report would overwrite m.onnx, which is the model"),
        ("run m.onnx --report soft", "which is the model"),
        ("run soft --report here/m.onnx", "which is the model"),
        ("run m.onnx --report hard", "part of the model"),
        ("run m.onnx -o m.data", "part of the model"),
        ("run m.onnx --report m.lesson.toml", "the model's lesson"),
        ("run m.onnx --against after.onnx -o after.onnx", "a model of --against"),
        ("run m.onnx --against after.onnx --report after.data", "part of a model of --against"),
        ("run m.onnx --against snaps -o snaps/1.onnx", "a model of --against"),
        ("run m.onnx --against snaps --report snaps/1.data", "part of a model of --against"),
        ("run m.onnx --inputs x.npz -o x.npz", "a file of --inputs"),
        ("run m.onnx --inputs set --report set/input_0.pb", "a file of --inputs"),
        ("run m.onnx --pass-file mine.py -o mine.py", "a pass file"),
        ("run nnef --report nnef/graph.nnef", "part of the model"),
        ("run nnef/graph.nnef -o nnef/w.dat", "part of the model"),
        ("run case/before.onnx --pass-file mine.py --repro case", "which is the model"),
        ("run m.onnx --inputs case/inputs.npz --repro case", "a file of --inputs"),
        ("run m.onnx -o new.onnx --report here/new.onnx", "-o and --report would both write"),
        ("run m.onnx -o case/after.onnx --repro case", "-o and --repro would both write"),
        ("run m.onnx --report new --repro new", "--report and --repro would both write"),
        ("eval m.onnx --inputs x.npz -o x.npz", "a file of --inputs"),
        ("eval m.onnx --inputs x.npz -o m.onnx", "which is the model"),
    ],
)
def test_the_output_is_refused_and_nothing_changes(command, cause):
    before = contents()
    result = patchstep(*command.split())
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert cause in result.err
    assert contents() == before


def test_the_model_may_be_optimized_in_place_and_a_report_replaced():
    before = Path("m.onnx").read_bytes()
    assert patchstep("run", "m.onnx", "-o", "m.onnx").status == 0
    assert Path("m.onnx").read_bytes() != before
    Path("nnef/page.html").write_text("old")
    assert patchstep("run", "nnef", "--report", "nnef/page.html").status == 0
    assert Path("nnef/page.html").read_bytes().startswith(b"<!doctype html>")


@pytest.mark.parametrize(("key", "path"), [("e", "mine.py"), ("E", "case")])
@piloted
async def test_the_debugger_saves_over_nothing_that_it_reads(key, path):
    before = contents()
    async with debugging(Plan("case/before.onnx", pass_files=(Path("mine.py"),))) as user:
        await user.press("f", key)
        await user.answer(path)
        assert "saving would overwrite" in await user.press("enter")
    assert contents() == before
