"""The real program in a real pty, with its engine in another process."""

import os
import signal
import subprocess
import sys

import pytest

from support.terminal import terminals

MODEL = """<ir_version: 10, opset_import: ["" : 21]>
g (float[N] x) => (float[N] y) { a = Identity(x)  b = Relu(a)  y = Tanh(b) }"""
RULES = """
import os, pathlib, time
from patchstep.graph import Patch
from patchstep.passes import rule

pathlib.Path("engine.pid").write_text(str(os.getpid()))
print("noise from a pass")

@rule(on="Identity")
def drop_identity(graph, node):
    return Patch.bypass(node, node.inputs[0])

@rule(on="Tanh")
def last(graph, node):
    {}
"""


@pytest.fixture
def terminal(tmp_path):
    with terminals(tmp_path) as start:
        yield start


def test_editing_a_pass_that_crashes_then_hangs(terminal, tmp_path):
    (tmp_path / "model.onnxtxt").write_text(MODEL)
    rules, pid = tmp_path / "mine.py", tmp_path / "engine.pid"
    rules.write_text(RULES.format("os._exit(9)"))
    screen = terminal("model.onnxtxt", "--pass-file", "mine.py", "--passes", "mine", NO_COLOR="1")
    screen.expect("The engine died (exit status 9)")
    screen.expect("step 1/1", "n")
    screen.expect("− Identity", " ")
    inks = {cell.fg for row in screen.screen.buffer.values() for cell in row.values()}
    assert all(ink == "default" or ink[:2] == ink[2:4] == ink[4:] for ink in inks)

    scratch = "open('scratch', 'w').write(os.environ['TMPDIR'])"
    rules.write_text(RULES.format(f"({scratch}, time.sleep(600))"))
    screen.until(lambda: "died" not in screen.text and "⋯ mine" in screen.text)
    assert "step 1/1" in screen.text
    assert "6 shows all: noise from a pass" in screen.text
    screen.expect("step 0/1", "p")
    screen.until(lambda: (tmp_path / "scratch").exists())
    assert screen.status("q") == 0
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid.read_text()), 0)
    assert "patchstep-" in (folder := (tmp_path / "scratch").read_text())
    assert not os.path.exists(folder)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGHUP, 129)])
def test_a_signal_ends_the_engine_and_leaves_the_findings(terminal, tmp_path, number, status):
    (tmp_path / "model.onnxtxt").write_text(MODEL)
    (tmp_path / "mine.py").write_text(RULES.format("time.sleep(600)"))
    (tmp_path / "tmp").mkdir()
    ignored = signal.signal(number, signal.SIG_DFL)  # as the suite may be, under nohup
    screen = terminal("model.onnxtxt", "--pass-file", "mine.py", TMPDIR=str(tmp_path / "tmp"))
    signal.signal(number, ignored)
    screen.expect("step 0/1")
    screen.process.send_signal(number)
    screen.expect("interrupted after 1 step, of which none is broken")
    assert screen.status() == status
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "engine.pid").read_text()), 0)
    assert not list((tmp_path / "tmp").iterdir())


@pytest.mark.parametrize("signalled", [False, True])
def test_it_ends_with_its_terminal(terminal, tmp_path, signalled):
    (tmp_path / "model.onnxtxt").write_text(MODEL)
    (tmp_path / "mine.py").write_text(RULES.format("time.sleep(600)"))
    (tmp_path / "tmp").mkdir()
    screen = terminal("model.onnxtxt", "--pass-file", "mine.py", TMPDIR=str(tmp_path / "tmp"))
    screen.expect("step 0/1")
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), screen.fd)  # closes the terminal
    if signalled:
        screen.process.send_signal(signal.SIGHUP)
    assert screen.process.wait(30) == 129
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "engine.pid").read_text()), 0)
    assert not list((tmp_path / "tmp").iterdir())


def test_a_missing_model_ends_with_one_line(terminal):
    screen = terminal("missing.onnx")
    screen.expect("patchstep: ")
    assert screen.status() == 2
    assert "Traceback" not in screen.text


def test_with_no_terminal_it_points_to_run_and_loads_nothing_heavy():
    script = (
        "import sys; from patchstep.tui.debugger import app, debug, prompts\n"
        "print(int(debug(None)), {'numpy', 'onnx', 'sympy'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "2 set()\n"
    assert "patchstep run" in done.stderr
