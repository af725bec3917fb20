import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import sympy

from patchstep.sample_models import SAMPLES
from patchstep.tui.commands.summary import draw_summary
from patchstep.tui.draw.text import Drawing, widest
from patchstep.tui.plan import Plan
from support.cli import patchstep
from support.text import proto

SCRIPT = Path(sys.executable).with_name("patchstep")
RULE = """
from patchstep.graph import Patch
from patchstep.graph.ops import Unary
from patchstep.passes import rule

@rule(on={on})
def mine(graph, node):
    {body}
"""


def pass_file(tmp_path, body, on='"Tanh"'):
    path = tmp_path / "my_pass.py"
    path.write_text(RULE.format(on=on, body=body))
    return path


def test_the_json_report_keeps_its_contract():
    result = patchstep("run", "causal-mask", "--json")
    report = result.json
    assert (result.status, report["verdict"], report["nodes_before"]) == (0, "preserved", 11)
    i0, i1 = sympy.symbols("i0 i1")
    assert sympy.sympify(report["regions"]["scores"]) == (i1 <= i0)
    assert [step["index"] for step in report["steps"]] == list(range(1, len(report["steps"]) + 1))
    assert {"pass", "rule", "removed", "added", "verdict"} <= report["steps"][0].keys()


def test_no_check_says_so_and_exits_0():
    result = patchstep("run", "bug-lp-pool", "--no-check", "--json")
    assert (result.status, result.json["verdict"]) == (0, "unchecked")
    assert {step["verdict"] for step in result.json["steps"]} == {"unchecked"}


def test_a_broken_run_is_drawn_and_does_not_write_its_model(tmp_path):
    out = tmp_path / "out.onnx"
    out.write_bytes(b"precious")
    result = patchstep("run", "bug-softmax-slice", "-o", out)
    assert result.status == 1
    assert "witness: ordinary values; N = 3" in result.out
    assert result.out.count("0.844129") == 1
    assert "--stop-after 2" in result.err
    assert out.read_bytes() == b"precious"
    assert patchstep("run", "bug-softmax-slice", "-o", out, "--stop-after", 2).status == 0
    onnx.checker.check_model(out, full_check=True)


def test_an_unknown_op_exits_3(tmp_path):
    model = proto("g (float[2] x) => (float[2] y) { a = my.Op(x) b = Neg(a) y = Neg(b) }")
    model.opset_import.add(domain="my", version=1)
    model.graph.value_info.add().CopyFrom(onnx.helper.make_tensor_value_info("a", 1, [2]))
    onnx.save(model, tmp_path / "m.onnx")
    result = patchstep("run", tmp_path / "m.onnx")
    assert result.status == 3
    assert "Op" in result.out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "colapse"], "did you mean 'collapse'"),
        (["run", "missing.onnx"], "missing.onnx"),
        (["run", "collapse", "--passes", "expnad"], "did you mean 'expand'"),
        (["run", "collapse", "--skip", "merge-equl"], "did you mean 'merge-equal'"),
        (["run", "transformer-block", "--dim", "TT=3"], "did you mean 'T'"),
        (["run", "collapse", "--dim", "N=1:"], "batch=4"),
        (["run", "collapse", "--pass-file", "nowhere.py"], "no such pass file"),
        (["run", "collapse", "-o", "no/such/folder.onnx"], "no place to write"),
        (["run", "collapse", "--against", "a.onnx", "--with", "onnxsim"], "choose one"),
        (["run", "collapse", "--against", "a.onnx", "--passes", "expand"], "no --passes"),
        (["show", "collapse", "--step", "99"], "there is no step 99"),
        (["eval", "collapse"], "'x'"),
    ],
)
def test_bad_usage_gets_its_cause_and_status_2(arguments, cause):
    result = patchstep(*arguments)
    assert (result.status, result.out) == (2, "")
    assert cause in result.err
    assert "Traceback" not in result.err


@pytest.mark.parametrize("fault", [KeyError("oops"), SystemExit(0), AssertionError()])
def test_a_fault_of_ours_is_no_verdict(fault, monkeypatch):
    def play(plan, timeline):
        raise fault

    monkeypatch.setattr(Plan, "play", play)
    assert patchstep("run", "collapse").status == 4


def test_eval_goes_by_name(tmp_path):
    x, bias = np.linspace(-1, 1, 8).reshape(2, 4), np.arange(4)
    np.savez(tmp_path / "in.npz", bias=bias, x=x)
    result = patchstep(
        "eval", "collapse", "--inputs", tmp_path / "in.npz", "-o", tmp_path / "y.npz"
    )
    assert result.status == 0
    y = np.load(tmp_path / "y.npz")["y"]
    np.testing.assert_allclose(y, np.exp(2 * np.tanh(x + bias)), rtol=1e-5)


def test_show_draws_the_graph_or_a_step():
    assert "shift_b" in patchstep("show", "collapse").out
    assert "shift_b" not in patchstep("show", "collapse", "--passes", "default").out
    assert "merge-equal" in patchstep("show", "collapse", "--step", 2).out


def test_the_listings():
    assert [each["name"] for each in patchstep("samples", "--json").json] == list(SAMPLES)
    assert "lstm-gates" in patchstep("samples").out
    assert "fuse-slices" in patchstep("passes").out


def test_a_pass_file_runs_alone_or_where_it_is_named(tmp_path):
    path = pass_file(tmp_path, "print('noise'); return Patch.bypass(node, *node.inputs)")

    def passes(*options):
        result = patchstep("run", "collapse", "--json", "--pass-file", path, *options)
        return list(dict.fromkeys(step["pass"] for step in result.json["steps"]))

    assert passes() == ["my_pass"]
    assert (
        passes("--passes", "my-pass,expand")
        == passes("--passes", "expand")
        == ["my_pass", "expand"]
    )
    late = patchstep("run", "collapse", "--pass-file", path, "--passes", "expand,my_pass")
    assert late.status == 0
    assert "my_pass did not apply" in late.err


def test_rules_for_core_ops_get_an_expanded_graph(tmp_path):
    path = pass_file(tmp_path, "return Patch.bypass(node, *node.inputs)", on="Unary")
    assert patchstep("run", "collapse", "--pass-file", path).status == 1


def test_a_failed_rule_never_exits_0(tmp_path):
    path = pass_file(tmp_path, "raise SystemExit(0)")
    result = patchstep("run", "collapse", "--pass-file", path, "--no-check")
    assert result.status == 3
    assert "line 8" in " ".join(result.out.split())


def test_a_pass_file_that_does_not_load_names_its_line(tmp_path):
    path = pass_file(tmp_path, "pass", on="Nonsense")
    result = patchstep("run", "collapse", "--pass-file", path)
    assert result.status == 2
    assert "my_pass.py:6: NameError" in result.err


def test_a_pass_from_an_installed_package(tmp_path, monkeypatch):
    pass_file(tmp_path, "return Patch.bypass(node, *node.inputs)")
    info = tmp_path / "plugin-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: plugin\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[patchstep.passes]\nno-tanh = my_pass:mine\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert patchstep("run", "collapse", "--passes", "no-tanh").status == 1
    assert "no-tanh" in patchstep("passes").out


def test_names_stay_text(tmp_path):
    model = proto("g (float[2] x) => (float[2] y) { y = Tanh(x) }")
    model.graph.node[0].name = "[red]\x1b[2J[/]"
    onnx.save(model, tmp_path / "m.onnx")
    path = pass_file(tmp_path, "return Patch.bypass(node, *node.inputs)")
    for command in ("run", "show"):
        out = patchstep(
            command, tmp_path / "m.onnx", *["--pass-file", path] * (command == "run")
        ).out
        assert "[red]\ufffd[2J[/]" in out
        assert "\x1b" not in out


def modules_after(*arguments):
    code = (
        "import sys; from patchstep.tui.cli import commands, exit_status;"
        "exit_status(commands, sys.argv[1:]); print(*sys.modules, file=sys.stderr)"
    )
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    return set(done.stderr.split())


def test_help_imports_nothing_heavy_and_run_no_screen_or_oracle():
    light, running = modules_after("--help"), modules_after("run", "bug-lp-pool")
    assert "click" in light
    assert not light & {"onnx", "sympy", "textual", "numpy"}
    assert "onnx" in running
    assert not running & {"textual", "onnxruntime"}


def test_the_hash_seed_changes_nothing():
    def report(seed):
        environment = os.environ | {"PYTHONHASHSEED": seed}
        command = [SCRIPT, "run", "transformer-block", "--json"]
        return subprocess.run(command, env=environment, capture_output=True, check=True).stdout

    assert report("1") == report("2")


def test_ctrl_c_stops_cleanly(tmp_path):
    path = pass_file(tmp_path, "import time; print('ready', flush=True); time.sleep(60)")
    command = [SCRIPT, "run", "collapse", "--pass-file", path, "-o", tmp_path / "out.onnx"]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stderr.readline() == "ready\n"
        process.send_signal(signal.SIGINT)
        assert process.stderr.read() == "patchstep: interrupted\n"
    assert process.returncode == 130
    assert not (tmp_path / "out.onnx").exists()


@pytest.mark.parametrize("name", [name for name in SAMPLES if name.startswith("bug-")])
def test_the_report_of_a_broken_run_fits_a_small_screen(name):
    plan = Plan(name)
    timeline = plan.open()
    plan.play(timeline)
    lines = draw_summary(plan, timeline, 0, 80, 23)
    assert len(lines) <= 23
    assert widest(lines) <= 80
    assert "witness: " in str(Drawing(lines))
