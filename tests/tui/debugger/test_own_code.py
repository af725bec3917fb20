"""A user's code under the debugger: its output, its breakpoints, and reruns when it is saved."""

import sys
from pathlib import Path

import onnx
import pytest

from patchstep.tui import transcript
from patchstep.tui.debugger.watching import FileWatch
from patchstep.tui.plan import Plan
from support.debugger import debugging, piloted
from support.terminal import terminals
from support.text import proto

MODEL = "g (float[N] x) => (float[N] y) { a = Identity(x)  b = Relu(a)  y = Tanh(b) }"
RULES = """
from patchstep import Patch, rule

@rule(on="Identity")
def drop(graph, node):
    {}
    return Patch.bypass(node, node.inputs[0])

@rule(on="Tanh")
def last(graph, node):
    {}
"""
FUNCTION = """
from neighbour import OP

def edit(model):
    {}
    model.graph.node[1].op_type = OP
"""


@pytest.fixture
def terminal(tmp_path):
    with terminals(tmp_path) as start:
        yield start


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(proto(MODEL), "m.onnx")
    Path("neighbour.py").write_text("OP = 'Abs'")


def is_due(watch, running=False):
    return any(watch.is_due(running) for _ in range(3))


@piloted
async def test_long_output_and_output_after_the_last_step(tmp_path):
    rules = tmp_path / "mine.py"
    rules.write_text(RULES.format("print('first', 'x' * 9000)", "print('afterwards')"))
    async with debugging(Plan("m.onnx", ("mine",), (rules,))) as user:
        assert "printed at step 1; 6 shows it there" in user.screen
        assert "6 shows all: first" in await user.press("n")
        assert "first" in await user.press("6")
        assert user.session.run.steps[0].printed.count("x") == 9000
        assert "afterwards" in user.session.run.printed


@piloted
async def test_output_that_no_step_follows(tmp_path):
    rules = tmp_path / "mine.py"
    rules.write_text(RULES.format("return print('declined')", "pass"))
    async with debugging(Plan("m.onnx", ("mine",), (rules,))) as user:
        assert "6 shows all: declined" in user.screen
        assert "declined" in await user.press("6")


def test_a_flood_is_kept_in_a_file(tmp_path):
    flood = b"first" + b"." * transcript.MOST_AT_ONCE + b"last"
    Path("log").write_bytes(flood)
    with open("log", "rb", buffering=0) as log:
        text = transcript.Transcript(log, str(tmp_path)).take()
    (whole,) = tmp_path.glob("printed-*")
    assert (text[:5], text[-4:], whole.read_bytes()) == ("first", "last", flood)
    assert str(whole) in text


def test_a_second_model_counts_once_it_is_whole():
    after = Path("after.onnx")
    after.write_bytes(b"old")
    watch = FileWatch(Plan("m.onnx", against=after))
    assert not is_due(watch)
    after.unlink()
    assert not is_due(watch)
    with after.open("wb", buffering=0) as file:
        file.write(b"half")
        assert not watch.is_due(False)
        assert sys.platform != "linux" or not is_due(watch)
    assert is_due(watch)


def test_a_new_snapshot_and_external_data_count():
    Path("snapshots").mkdir()
    plan = Plan("m.onnx", against=Path("snapshots"))
    watch = FileWatch(plan)
    Path("snapshots/.swap").touch()
    assert not is_due(watch)
    Path("snapshots/1.onnx").touch()
    assert is_due(watch)
    watch = FileWatch(plan)
    watch.add(["weights"])
    Path("weights").touch()
    assert is_due(watch)


def test_a_commands_script_counts_and_its_own_log_does_not():
    Path("log.txt").touch()
    Path("tool.py").write_text("import neighbour")
    watch = FileWatch(Plan("m.onnx", tool="env python tool.py --log=log.txt {in} {out}"))
    Path("log.txt").write_text("ran")
    assert not is_due(watch)
    Path("neighbour.py").write_text("changed = True")
    assert is_due(watch, running=True)


def test_pdb_in_a_rule_then_output_of_a_crash(terminal):
    dying = "import os, sys; print('to stderr', file=sys.stderr); os._exit(9)"
    Path("mine.py").write_text(RULES.format("breakpoint()", dying))
    screen = terminal("m.onnx", "--pass-file", "mine.py", "--passes", "mine")
    screen.expect("(Pdb)")
    screen.expect("IDENTITY", "p node.op.label.upper()\n")
    screen.expect("printed at step 1", "c\n")
    screen.expect("Printed after this step", "n6")
    assert screen.status("q") == 0


def test_pdb_in_a_function_then_a_saved_neighbour(terminal):
    Path("mine.py").write_text(FUNCTION.format("OP == 'Abs' and breakpoint()"))
    screen = terminal("m.onnx", "--with", "mine.py:edit")
    screen.expect("(Pdb)")
    screen.expect("3003", "p len(model.graph.node) * 1001\n")
    screen.expect("1 broken", "c\n")
    Path("neighbour.py").write_text("OP = 'Relu'")
    screen.expect("left the model as it was")
    assert screen.status("q") == 0


@pytest.mark.parametrize(
    ("source", "steps", "status"),
    [
        (RULES.format("breakpoint()", "pass"), ["--pass-file", "mine.py"], 0),
        (FUNCTION.format("breakpoint()"), ["--with", "mine.py:edit"], 1),
    ],
    ids=["rule", "function"],
)
def test_pdb_under_run(terminal, source, steps, status):
    Path("mine.py").write_text(source)
    screen = terminal("run", "m.onnx", *steps)
    screen.expect("(Pdb)")
    screen.expect("4242", "p 42 * 101\n")
    assert screen.status("c\n") == status


def test_a_timeline_from_python(terminal):
    Path("mine.py").write_text(RULES.format("pass", "return Patch.bypass(node, node.inputs[0])"))
    program = (
        "import mine, patchstep\n"
        "timeline = patchstep.optimize('m.onnx', passes=[mine.drop, mine.last])\n"
        "patchstep.debug(timeline, step=1)\n"
        "print('back at', timeline.position)"
    )
    screen = terminal(launch=[sys.executable, "-c", program])
    screen.expect("step 1/2")
    screen.expect("Only the program", "R")
    screen.expect("Save the graph", "e")
    screen.expect("Saved timeline.step1.onnx", "\r")
    screen.expect("the witness", "f5")
    screen.expect("for other ops", "ppy")
    screen.expect("back at 2", "q")
    assert [node.op_type for node in onnx.load("timeline.step1.onnx").graph.node] == [
        "Relu",
        "Tanh",
    ]
