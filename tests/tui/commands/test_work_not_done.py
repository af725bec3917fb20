"""A run must not look green for work that it did not do."""

import json
import re

import numpy as np
import onnx
import pytest

from patchstep.graph import InputError, load
from patchstep.passes import Sampling, optimize
from patchstep.tui.plan import Plan
from support.cli import patchstep
from support.debugger import debugging, piloted
from support.text import proto

IDLE = """
from patchstep.passes import rule

@rule(on="Cosh")
def never(graph, node): ...
"""
IDLE_SUBCLASS = """
from patchstep.passes import Pass

class Mine(Pass):
    def run(self, timeline): ...

MINE = Mine("mine", "Does nothing.")
"""
KERNEL = """
from patchstep.graph.formats.onnx import kernel

@kernel("Twice", domain="work.not.done")
def twice(context, op, x):
    return 2 * x
"""


@pytest.fixture
def model(tmp_path):
    text = "g (float[2] x, int64[1] i) => (float[1] y) { a = Identity(x) y = Gather(a, i) }"
    onnx.save(proto(text), tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


def written(path, text):
    path.write_text(text)
    return path


def report_of(tmp_path, *arguments):
    patchstep("run", *arguments, "--report", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    return json.loads(re.search('type="application/json">(.*?)</script>', page)[1])


@pytest.mark.parametrize(
    "source",
    [
        "",
        "def forgot_the_decorator(graph, node): ...",
        "from patchstep.passes import rule\n@rule\ndef no_brackets(graph, node): ...",
        "from patchstep.passes.declutter import DECLUTTER",
        "import numpy\nfrom patchstep.graph.formats.onnx import expansion, kernel",
        "from patchstep.passes import Pass\nclass NoInstance(Pass): ...",
    ],
)
@pytest.mark.parametrize("command", ["run", "show", "eval"])
def test_a_pass_file_with_nothing_to_run_is_refused(tmp_path, model, source, command):
    result = patchstep(command, model, "--pass-file", written(tmp_path / "mine.py", source))
    assert (result.status, result.out) == (2, "")
    assert "mine.py defines nothing to run; expected a function with @rule(...)" in result.err


def test_a_file_of_kernels_keeps_the_built_in_passes_however_it_gets_them(tmp_path, model):
    written(tmp_path / "my_kernels.py", KERNEL)
    for name, source in [("a", KERNEL), ("b", "import my_kernels"), ("c", "import my_kernels")]:
        file = written(tmp_path / f"{name}.py", source)
        result = patchstep("run", model, "--pass-file", file, "--json")
        assert (result.status, result.json["nodes_after"]) == (0, 1)


@pytest.mark.parametrize("steps", [[], ["--passes", "fold-constants"], ["--against", "m.onnx"]])
def test_inputs_that_the_model_rejects_are_refused(tmp_path, model, steps, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("x.npz", x=np.ones(2, np.float32), i=[5])
    result = patchstep("run", model, *steps, "--inputs", "x.npz")
    assert (result.status, result.out) == (2, "")
    assert re.fullmatch(r"patchstep: the model rejects your inputs: .*Gather.*5.*\n", result.err)


def test_python_refuses_them_too(model):
    with pytest.raises(InputError, match="rejects your inputs"):
        optimize(load(model), sampling=Sampling(inputs=({"i": np.array([5])},)))


@piloted
async def test_the_debugger_refuses_both(tmp_path, model):
    np.savez(tmp_path / "x.npz", i=[5])
    for options, cause in [
        ({"inputs": (tmp_path / "x.npz",)}, "rejects your inputs"),
        ({"pass_files": (written(tmp_path / "mine.py", ""),)}, "defines nothing to run"),
    ]:
        async with debugging(Plan(str(model), **options)) as user:
            assert user.app.return_code == 2
            assert cause in user.app.exit_message


@pytest.mark.parametrize("source", [IDLE, IDLE_SUBCLASS])
def test_each_report_begins_with_a_pass_that_matches_nothing(tmp_path, model, source):
    arguments = model, "--pass-file", written(tmp_path / "mine.py", source)
    sentence = "mine did not apply anywhere, so it was not checked"
    result = patchstep("run", *arguments)
    assert (result.status, result.out.splitlines()[0]) == (0, sentence)
    data = patchstep("run", *arguments, "--json").json
    assert (next(iter(data.items())), data["notes"]) == (("idle_passes", ["mine"]), [sentence])
    assert report_of(tmp_path, *arguments)["notes"] == [sentence]
    assert patchstep("run", *arguments, "--skip", "mine", "--json").json["notes"] == []


@piloted
async def test_the_debugger_shows_an_idle_pass_in_place_of_the_verdict(tmp_path, model):
    plan = Plan(str(model), pass_files=(written(tmp_path / "mine.py", IDLE),))
    async with debugging(plan) as user:
        assert "mine did not apply" in user.screen.splitlines()[0]
        assert "preserved" not in user.screen


def test_a_run_that_is_cut_says_so_and_a_whole_one_does_not(tmp_path):
    sentence = "--stop-after cut the run after 1 step; the rest was not checked"
    assert report_of(tmp_path, "fused-slices", "--stop-after", 1)["notes"] == [sentence]
    assert sentence in patchstep("run", "fused-slices", "--stop-after", 1).out
    whole = len(patchstep("run", "fused-slices", "--json").json["steps"])
    assert report_of(tmp_path, "fused-slices", "--stop-after", whole)["notes"] == []


def test_the_page_names_the_other_side_and_has_the_notes(tmp_path, model, monkeypatch):
    monkeypatch.setattr("patchstep.tui.notes.limiting_notes", lambda _: ["the opset rises"])
    page = report_of(tmp_path, model, "--against", model)
    assert (page["source"], page["notes"]) == ("against m.onnx", ["the opset rises"])
    assert report_of(tmp_path, model, "--with", "onnxruntime")["source"] == "with onnxruntime"
