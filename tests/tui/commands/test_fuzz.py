"""`patchstep fuzz`."""

import shlex
import sys

import pytest

from patchstep.sample_models import SAMPLES
from support.cli import patchstep

(POOLS,) = SAMPLES["bug-lp-pool"].pass_files
SCRIPT = """
import sys, onnx
model = onnx.load(sys.argv[1])
print("chatter")
sys.exit("cannot cope") if any(x.op_type == "Relu" for x in model.graph.node) else None
onnx.save(model, sys.argv[2])
"""


def test_the_command_of_a_finding_opens_its_broken_step(tmp_path):
    result = patchstep(
        "fuzz", "--pass-file", POOLS, "--fail-fast", "--json", "-o", tmp_path / "a b"
    )
    (finding,) = result.json["findings"]
    assert (result.status, finding["kind"], finding["rule"]) == (1, "wrong values", "lower-l2-pool")
    _, *arguments, _, step = shlex.split(finding["command"])
    steps = patchstep("run", *arguments, "--json").json["steps"]
    assert steps[int(step) - 1]["verdict"] == "broken"


def test_findings_are_drawn_and_are_kept_without_a_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    result = patchstep("fuzz", "--pass-file", POOLS, "--fail-fast")
    assert "1. wrong values in lower-l2-pool  on 1 node" in result.out
    assert "broken  1 finding: 1 wrong values" in result.out
    (model,) = tmp_path.glob("*/*/before.onnx")
    assert f"Open it with: patchstep {model}" in result.out


def test_the_built_in_passes_say_which_rules_never_fired():
    result = patchstep("fuzz", "--count", 3, "--jobs", 1)
    assert result.status == 0
    assert "Never fired: " in result.out
    assert "--seed 0 --count 3 repeats this run" in " ".join(result.out.split())


def test_a_program_that_fails_is_a_crash(tmp_path):
    (script := tmp_path / "tool.py").write_text(SCRIPT)
    command = f"{sys.executable} {script} {{in}} {{out}}"
    result = patchstep("fuzz", "--with", command, "--count", 6, "--json", "-o", tmp_path)
    (finding,) = result.json["findings"]
    assert (result.status, finding["kind"]) == (3, "crash")
    assert "cannot cope" in finding["failure"]
    assert "chatter" not in result.err


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (["--skip", "3"], "no numbers"),
        (["--with", "onnxslim", "--passes", "expand"], "go with no --passes"),
        (["-o", __file__ + "/below"], "needs a folder"),
        (["--jobs", "0"], "positive"),
        (["--tolerance", "0.1"], "not for passes"),
    ],
)
def test_bad_usage(arguments, told):
    result = patchstep("fuzz", *arguments)
    assert (result.status, result.out) == (2, "")
    assert told in result.err
