"""`--with` on a user's own optimizer, from the command line."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from patchstep.graph import load
from patchstep.passes.external import step_through, tools
from patchstep.tui.plan import Plan
from support.cli import patchstep
from support.replays import blamed, named

MODEL = "g (float[N] x) => (float[N] y) { a = Neg(x)  b = Abs(a)  c = Sin(b)  y = Tanh(c) }"
TEXT = f'<ir_version: 10, opset_import: ["" : 21]> {MODEL}'
FUNCTIONS = """
import os, sys
from neighbour import WRONG

def in_place(model):
    print("editing")
    os.write(2, b"from below Python")
    model.graph.node[2].op_type = WRONG

def inner():
    raise KeyError("lost")

def crashes(model):
    inner()

def leaves(model):
    os._exit(0)

def exits(model):
    sys.exit(0)

SEVEN = 7
"""
RULES = """
from onnxscript.rewriter import RewriteRule
rules = [RewriteRule(lambda op, x: op.Abs(x), lambda op, x: op.Relu(x), name="abs-is-relu")]
"""
SCRIPT = """#!/bin/sh
echo "working on it"
LC_ALL=C sed s/Sin/Cos/ "$1" > "$2"
echo spoilt > "$1"
"""
ODD = 'it\'s a: {in} "dir" $(touch x)'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(named(MODEL), "m.onnx")
    for each in (tmp_path, tmp_path / ODD):
        each.mkdir(exist_ok=True)
        (each / "mine.py").write_text(FUNCTIONS)
        (each / "neighbour.py").write_text("WRONG = 'Cos'")
        (each / "tool.sh").write_text(SCRIPT)
        (each / "tool.sh").chmod(0o755)


def broken(result):
    assert result.status == 1, result.err
    return [step["removed"] for step in result.json["steps"] if step["verdict"] == "broken"]


def test_a_wrong_function_is_blamed_and_its_output_is_kept():
    files = "--repro", "case", "--report", "page.html"
    result = patchstep("run", "m.onnx", "--with", f"{ODD}/mine.py:in_place", "--json", *files)
    assert broken(result) == [["c"]]
    assert "editing\nfrom below Python" in result.err
    assert Path("case/repro.py").exists()
    assert Path("page.html").exists()


def test_a_wrong_onnxscript_rule_is_blamed():
    pytest.importorskip("onnxscript")
    Path("rules.py").write_text(RULES)
    result = patchstep("run", "m.onnx", "--with", "rules.py:rules", "--json")
    assert broken(result) == [["b"]]
    assert result.json["steps"][0]["rule"] == "abs-is-relu"


def test_a_wrong_command_is_blamed_and_gets_a_copy():
    model = Path(ODD, "m.onnx")
    model.write_bytes(original := Path("m.onnx").read_bytes())
    command = shlex.quote(f"{ODD}/tool.sh") + " {in} {out}"
    result = patchstep("run", model, "--with", command, "--json")
    assert broken(result) == [["c"]]
    assert result.json["steps"][0]["pass"] == "tool.sh"
    assert "working on it" in result.err
    assert model.read_bytes() == original
    assert not Path("x").exists()
    assert command in shlex.split(Plan(str(model), tool=command).command_line(1))


def test_a_command_gets_a_binary_model_and_may_change_nothing():
    Path("m.onnxtxt").write_text(TEXT)
    result = patchstep("run", "m.onnxtxt", "--with", "cp {in} {out}", "-o", "out.onnx", "--json")
    assert result.status == 0
    assert "cp left the model as it was" in result.json["notes"][0]
    assert load("out.onnx").operation_count == 4


@pytest.mark.parametrize("most_inline", [0, 1 << 30])
def test_a_command_shares_no_external_data_with_the_model(monkeypatch, most_inline):
    monkeypatch.setattr(tools, "_MOST_INLINE_BYTES", most_inline)
    model = named("g (float[600] x) => (float[600] y) { a = Mul(x, w)  y = Sin(a) }")
    model.graph.initializer.append(numpy_helper.from_array(np.arange(600, dtype="f"), "w"))
    onnx.save(model, "big.onnx", save_as_external_data=True, location="weights")
    command = """sh -c 'ls "${0%/*}"; ./tool.sh "$0" "$1"' {in} {out}"""
    result = patchstep("run", "big.onnx", "--with", command, "--json")
    assert broken(result) == [["y"]]
    assert ("in.onnx.data" in result.err) == (most_inline == 0)


def test_a_crash_shows_the_traceback_from_the_tool_down():
    result = patchstep("run", "m.onnx", "--with", "mine.py:crashes")
    assert result.status == 3
    assert all(text in result.out for text in ("in crashes", "in inner", "KeyError: 'lost'"))
    assert result.out.count('File "') == 2


@pytest.mark.parametrize(
    ("optimizer", "failure"),
    [
        ("mine.py:leaves", "exit status 0"),
        ("mine.py:exits", "SystemExit"),
        ("sh -c 'cp $0 $1; echo sorry; exit 5' {in} {out}", "sorry"),
    ],
)
def test_a_tool_that_gives_up_is_no_success(optimizer, failure):
    result = patchstep("run", "m.onnx", "--with", optimizer, "--json")
    assert result.status == 3
    assert failure in result.json["steps"][-1]["failure"]


@pytest.mark.parametrize(
    ("optimizer", "message"),
    [
        ("gone.py:f", "gone.py: there is no such file"),
        ("mine.py", "as in mine.py:NAME"),
        ("mine.py:inplace", "did you mean 'in_place'?"),
        ("mine.py:SEVEN", "SEVEN must be a function"),
        ("onnxslm", "did you mean 'onnxslim'?"),
        ("no-such-program {in} {out}", "no-such-program: there is no such program"),
        ("tool.sh {in} {out}", "write ./tool.sh"),
        ("./mine.py {in} {out}", "not executable"),
        ("cp {in} out.onnx", "lacks {out}"),
        ("cat {in} > {out}", "use sh -c"),
        ("cp '{in} {out}", "cannot be split"),
        ("true {in} {out}", "wrote no model to {out}"),
    ],
)
def test_a_slip_gets_one_line(optimizer, message):
    result = patchstep("run", "m.onnx", "--with", optimizer)
    assert (result.status, result.err.count("\n")) == (2, 1)
    assert message in result.err


@pytest.mark.parametrize(
    ("steps", "file"),
    [
        (["--with", "mine.py:in_place"], "mine.py"),
        (["--with", "mine.py:in_place"], "neighbour.py"),
        (["--with", "./tool.sh {in} {out}"], "tool.sh"),
        (["--with", "sh -c 'python mine.py $0 $1' {in} {out}"], "neighbour.py"),
        (["--pass-file", "mine.py"], "neighbour.py"),
    ],
)
def test_no_output_replaces_the_users_code(steps, file):
    result = patchstep("run", "m.onnx", *steps, "-o", file)
    assert result.status == 2
    assert f"-o would overwrite {file}" in result.err


def test_classes_and_lists_of_passes_and_rules():
    common = pytest.importorskip("onnx_ir.passes.common")
    rewriter = pytest.importorskip("onnxscript.rewriter")

    class AbsIsRelu(rewriter.RewriteRuleClassBase):
        def pattern(self, op, x):
            return op.Abs(x)

        def rewrite(self, op, x):
            return op.Relu(x)

    assert blamed(step_through(named(MODEL), AbsIsRelu)) == [{"b"}]
    twice = named("g (float[4] x) => (float[4] y) { a = Sin(x) b = Sin(x) y = Add(a, b) }")
    merge = common.CommonSubexpressionEliminationPass
    for given in (merge, [common.RemoveUnusedNodesPass(), merge]):
        assert [step.removed_names for step in step_through(twice, given).steps] == [["b"]]


def test_whatever_a_rule_prints_stays_out_of_the_json():
    Path("noisy.py").write_text(
        "import os, sys\nfrom patchstep import rule\n@rule(on='Tanh')\ndef noisy(graph, node):\n"
        "    print('one'); print('two', file=sys.stderr); os.system('echo three')\n"
        "    print('four', file=sys.__stdout__); print('[/five]', end='')"
    )
    launch = [sys.executable, "-c", "from patchstep.tui.cli import main; main()"]
    arguments = "run", "m.onnx", "--pass-file", "noisy.py", "--json", "--report", "page.html"
    done = subprocess.run([*launch, *arguments], capture_output=True, text=True)
    assert json.loads(done.stdout)["steps"] == []
    assert all(word in done.stderr for word in ("one", "two", "three", "four", "[/five]"))
