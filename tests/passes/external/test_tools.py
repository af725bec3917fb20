import os
import sys

import onnx
import pytest
from onnx import numpy_helper

from patchstep.graph import InputError, load
from patchstep.passes import Sampling, Timeline
from patchstep.passes.against import replay
from patchstep.passes.external import TOOLS, replay_tool, step_through
from support.replays import blamed, named, outline

MODEL = """
g (float[2, 4] x) => (float[2, 4] y)
<float[4, 4] w = {1, 2, 0, 1, 0, 1, 3, 1, 2, 0, 1, 1, 1, 1, 0, 2}, float[4] b = {1, 2, 3, 4}> {
    same = Identity(x)
    product = MatMul(same, w)
    sum = Add(product, b)
    left = Tanh(sum)
    right = Tanh(sum)
    y = Mul(left, right)
}"""


@pytest.fixture
def path(tmp_path):
    onnx.save(named(MODEL), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def stepped(path, name):
    timeline = Timeline(load(path), Sampling())
    replay_tool(timeline, name, path)
    return timeline


def fake_tool(monkeypatch, tmp_path, name, source):
    """A module that the tool's process finds before the real one."""
    (tmp_path / f"{name}.py").write_text(source)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)


@pytest.mark.parametrize(
    ("name", "pass_name", "rule"),
    [
        ("onnxscript", "CommonSubexpressionEliminationPass", "merge"),
        ("onnxoptimizer", "eliminate_identity", "remove"),
        ("onnxslim", "graph_fusion", "FusionGemm"),
        ("onnxsim", "onnxsim", "merge"),
        ("onnxruntime", "onnxruntime", "merge"),
    ],
)
def test_a_tool_ends_where_it_does_alone(path, tmp_path, name, pass_name, rule):
    pytest.importorskip(name)
    timeline = stepped(path, name)
    assert timeline.verdict == "preserved"
    assert (pass_name, rule) in {(s.origin.pass_name, s.origin.rule) for s in timeline.steps}
    assert outline(timeline.graph) == outline(load(TOOLS[name].run(path, tmp_path)))


def in_a_hub_cache(folder):
    """Each file of a revision is a link into one folder of blobs."""
    model = named(MODEL)
    for tensor in model.graph.initializer:
        tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor), tensor.name))
    revision, blobs = folder / "revision", folder / "blobs"
    revision.mkdir()
    blobs.mkdir()
    path = revision / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="weights", size_threshold=0)
    for number, file in enumerate(list(revision.iterdir())):
        file.symlink_to(file.rename(blobs / str(number)))
    return path


def as_windows_text(folder):
    (folder / "M.ONNXTXT").write_text(onnx.printer.to_text(named(MODEL)), encoding="utf-8-sig")
    return folder / "M.ONNXTXT"


@pytest.mark.parametrize("save", [in_a_hub_cache, as_windows_text])
@pytest.mark.parametrize("name", TOOLS)
def test_a_tool_gets_any_model_that_loads(tmp_path, name, save):
    pytest.importorskip(name)
    path, timeline = save(tmp_path), Timeline(load(named(MODEL)), Sampling())
    replay(timeline, load(TOOLS[name].run(path, tmp_path)))
    assert timeline.steps
    assert timeline.verdict == "preserved"


@pytest.mark.parametrize("save", [in_a_hub_cache, as_windows_text])
def test_so_does_a_function(tmp_path, save):
    timeline = step_through(save(tmp_path), lambda model: model)
    assert (timeline.verdict, timeline.steps) == ("preserved", [])


def test_a_tool_that_dies_is_a_failed_step(path, tmp_path, monkeypatch):
    pytest.importorskip("onnxsim")
    source = "import os\ndef simplify(model):\n    print('last words', flush=True)\n    os._exit(9)"
    fake_tool(monkeypatch, tmp_path, "onnxsim", source)
    timeline = stepped(path, "onnxsim")
    assert timeline.verdict == "unchecked"
    assert "last words" in timeline.steps[-1].failure


def test_hooks_that_do_not_fit_fall_back_to_before_and_after(path, tmp_path, monkeypatch):
    pytest.importorskip("onnxslim")
    source = "def slim(model):\n    model.graph.node[3].op_type = 'Sin'\n    return model"
    fake_tool(monkeypatch, tmp_path, "onnxslim", source)
    timeline = stepped(path, "onnxslim")
    assert blamed(timeline) == [{"left"}]
    assert "hooks do not fit this version of onnxslim" in timeline.first_broken.explanation


def test_a_missing_tool_gets_its_install_command(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxsim", None)
    with pytest.raises(InputError, match="pip install onnxsim"):
        stepped(path, "onnxsim")


def test_a_mistyped_tool(path):
    with pytest.raises(InputError, match="did you mean 'onnxslim'"):
        stepped(path, "onnxslm")


@pytest.mark.models
@pytest.mark.parametrize("name", TOOLS)
@pytest.mark.parametrize("model", ["minilm", "resnet50", "distilgpt2"])
def test_real_models_hold_with_each_tool(model, name):
    from real_models import path_of

    timeline = stepped(path_of(model), name)
    if (model, name) == ("minilm", "onnxsim") and timeline.first_broken:
        # onnxsim 0.8.1 adds a Reshape that takes a length of 0 for "copy this axis".
        assert timeline.first_broken.judgement.witness.sizes["sequence_length"] == 0
    elif (model, name) == ("minilm", "onnxscript"):
        # onnxscript 0.7.2 drops each LayerNorm's epsilon of 1e-12.
        faults = [step.verdict for step in timeline.steps if not step.verdict.preserves]
        assert faults == ["doubtful"] * 13
    else:
        assert timeline.verdict == "preserved"
