"""Signals and odd streams, which need a real process."""

import json
import os
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import onnx
import pytest

from support.text import proto

LAUNCH = [sys.executable, "-c", "from patchstep.tui.cli import main; main()"]
IGNORABLE = signal.SIGINT, signal.SIGTERM, signal.SIGHUP  # by whoever runs the suite
TOOL = """
import os, pathlib, tempfile, time

def simplify(model):
    tempfile.mkdtemp()
    pathlib.Path("pid").write_text(str(os.getpid()))
    pathlib.Path("waiting").touch()
    time.sleep(600)
"""
RULES = """
import pathlib, time
from patchstep.graph import Patch
from patchstep.passes import rule

@rule(on="Neg")
def wrong(graph, node):
    return Patch.bypass(node, node.inputs[0])

@rule(on="Tanh")
def slow(graph, node):
    pathlib.Path("waiting").touch()
    time.sleep(600)
"""


def stopped(folder, number, *arguments):
    """The status and stdout of a run that gets the signal once its pass or tool is waiting."""
    onnx.save(proto("g (float[2] x) => (float[2] y) { a = Neg(x) y = Tanh(a) }"), folder / "m.onnx")
    (folder / "scratch").mkdir()
    paths = os.pathsep.join([str(folder), *sys.path])
    with subprocess.Popen(
        [*LAUNCH, "run", "m.onnx", *arguments],
        cwd=folder,
        env=os.environ | {"TMPDIR": str(folder / "scratch"), "PYTHONPATH": paths},
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: [signal.signal(each, signal.SIG_DFL) for each in IGNORABLE],
    ) as process:
        while not (folder / "waiting").exists() and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(number)
        out = process.communicate()[0]
    return process.returncode, out


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGHUP, 129)])
def test_a_signal_ends_the_tool_and_removes_its_files(tmp_path, number, status):
    (tmp_path / "onnxsim.py").write_text(TOOL)
    code, out = stopped(tmp_path, number, "--with", "onnxsim")
    assert (code, out.strip()) == (status, "unchecked: the run was interrupted after 0 steps")
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)
    assert not list((tmp_path / "scratch").iterdir())


@pytest.mark.parametrize(
    ("number", "last", "status"),
    [(signal.SIGTERM, "wait", 143), (signal.SIGKILL, "wait", -9), (signal.SIGTERM, "exit 5", 3)],
)
def test_the_children_of_a_command_end_with_it(tmp_path, number, last, status):
    os.mkfifo(tmp_path / "held")
    with os.fdopen(os.open(tmp_path / "held", os.O_RDONLY | os.O_NONBLOCK), "rb") as held:
        script = f"exec 3> held; sleep 60 & {'touch waiting; ' * (last == 'wait')}{last}"
        code, _ = stopped(tmp_path, number, "--with", f"sh -c '{script}' {{in}} {{out}}")
        assert code == status
        assert select.select([held], [], [], 30)[0]  # once no process has it open for writing


def test_ctrl_c_prints_the_findings_so_far_and_writes_nothing(tmp_path):
    (tmp_path / "mine.py").write_text(RULES)
    status, out = stopped(tmp_path, signal.SIGINT, "--pass-file", "mine.py", "-o", "out.onnx")
    assert status == 130
    assert "broken: the run was interrupted after 1 step; step 1 (wrong) changes" in out
    assert not (tmp_path / "out.onnx").exists()


def test_the_findings_so_far_as_json(tmp_path):
    (tmp_path / "mine.py").write_text(RULES)
    status, out = stopped(tmp_path, signal.SIGTERM, "--pass-file", "mine.py", "--json")
    report = json.loads(out)
    assert (status, report["verdict"], report["interrupted"]) == (143, "broken", True)
    assert [step["witness"]["outputs"] for step in report["steps"]] == [["y"]]


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_a_narrow_encoding_keeps_the_verdict(encoding):
    environment = os.environ | {"PYTHONIOENCODING": encoding}
    done = subprocess.run([*LAUNCH, "run", "bug-lp-pool"], env=environment, capture_output=True)
    assert (done.returncode, done.stderr) == (1, b"")
    assert "changes the outputs" in done.stdout.decode(encoding)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("arguments", [["run", "fused-slices"], ["samples", "--json"], ["--help"]])
def test_a_full_stdout_is_one_line(arguments):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*LAUNCH, *arguments], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2
    assert done.stderr == "patchstep: cannot write the output: No space left on device\n"


def test_closed_streams_keep_the_verdict():
    command = ["sh", "-c", '"$@" >&- 2>&-', "sh", *LAUNCH, "run", "fused-slices"]
    assert subprocess.run(command).returncode == 0
