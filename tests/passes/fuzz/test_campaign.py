"""`fuzz`, from Python. Small optimizers that fail on one op stand in for real ones."""

import os
import signal
import subprocess
import sys
import time

import onnx
import pytest

from patchstep import Declined, InputError, Patch, fuzz, op, rule, wire
from patchstep.passes.fuzz import FaultKind
from patchstep.passes.fuzz.outcome import message_of
from patchstep.sample_models import SAMPLES

x = wire("x")


@rule(on=op.Abs(op.Neg(x)))
def abs_of_neg(new, x):
    return new.Abs(x)


@rule(on=op.Abs(op.Neg(x)))
def abs_undoes_neg(x):
    return x


def on_relu(act):
    """The name of the op is in this source, which steers the generator."""

    def optimizer(model):
        for node in model.graph.node:
            if node.op_type == "Relu":
                act(node)

    return optimizer


def to_abs(node):
    node.op_type = "Abs"


def kinds(report):
    return [each.kind for each in report.findings]


def test_a_right_rule_passes():
    report = fuzz(abs_of_neg, count=30)
    assert report
    assert (report.verdict, report.cases, report.idle_rules) == ("preserved", 30, [])
    assert report.rewrites["abs-of-neg"] > 0


def test_a_wrong_rule_is_one_shrunk_finding():
    report = fuzz(abs_undoes_neg, count=25)
    assert not report
    (finding,) = report.findings
    assert (finding.kind, finding.culprit, finding.nodes) == (FaultKind.WRONG, "abs-undoes-neg", 2)
    assert finding.cases > 1
    assert "wrong values in abs-undoes-neg" in str(report)


def test_a_rule_that_never_fires_does_not_pass():
    @rule(on="Relu")
    def shy(graph, node):
        return Declined("never")

    report = fuzz(shy, abs_of_neg, count=30)
    assert (report.verdict, report.idle_rules, report.findings) == ("unchecked", ["shy"], [])


def test_an_optimizer_that_changes_nothing_does_not_pass():
    assert fuzz(optimizer=lambda model: model, count=5).verdict == "unchecked"


def test_a_seed_and_a_count_repeat_a_run_with_any_number_of_jobs(monkeypatch):
    monkeypatch.setattr("patchstep.passes.fuzz.campaign.LAG", 4)

    def outline(**options):
        report = fuzz(abs_undoes_neg, count=16, **options)
        return report.rewrites, [(each.case, each.cases, each.model) for each in report.findings]

    once = outline(seed=3, jobs=1)
    assert once[1]
    assert once == outline(seed=3, jobs=3)
    assert once != outline(seed=4, jobs=1)


def test_onnxruntime_confirms_the_folder_of_wrong_values(tmp_path):
    (tmp_path / "01-mine").mkdir()
    report = fuzz(optimizer=on_relu(to_abs), count=200, output=tmp_path, fail_fast=True)
    folder = report.findings[-1].folder
    assert folder.name.startswith("02-wrong")
    names = {"before.onnx", "after.onnx", "inputs.npz", "witness.npz", "repro.py", "report.md"}
    assert {each.name for each in folder.iterdir()} == names
    assert [node.op_type for node in onnx.load(folder / "before.onnx").graph.node] == ["Relu"]
    shown = subprocess.run([sys.executable, folder / "repro.py"], capture_output=True, text=True)
    assert (shown.returncode, shown.stderr) == (1, "")


def test_an_invalid_result_is_kept_as_the_optimizer_left_it(tmp_path):
    def overfeed(node):
        node.input.append(node.input[0])

    report = fuzz(optimizer=on_relu(overfeed), count=200, output=tmp_path, fail_fast=True)
    assert kinds(report) == [FaultKind.INVALID]
    (node,) = onnx.load(report.findings[0].folder / "after.onnx").graph.node
    assert len(node.input) == 2


def raises(node):
    raise KeyError(node.output[0])


@pytest.mark.parametrize(
    ("act", "kind", "told"),
    [
        (raises, FaultKind.CRASH, "KeyError"),
        (lambda _: os.kill(os.getpid(), signal.SIGSEGV), FaultKind.CRASH, "signal 11"),
        (lambda _: os._exit(0), FaultKind.CRASH, "status 0"),
        (lambda _: time.sleep(60), FaultKind.HANG, "did not return"),
    ],
)
def test_a_crash_or_a_hang_costs_one_case(act, kind, told, tmp_path):
    count = 8 if kind == FaultKind.HANG else 25
    timeout = 0.4 if kind == FaultKind.HANG else None
    report = fuzz(optimizer=on_relu(act), count=count, jobs=2, timeout=timeout, output=tmp_path)
    assert (report.verdict, report.cases, kinds(report)) == ("unchecked", count, [kind])
    (finding,) = report.findings
    assert finding.nodes == 1
    assert {each.name for each in finding.folder.iterdir()} == {"before.onnx", "report.md"}
    assert told in (finding.folder / "report.md").read_text()


def test_rules_that_loop_are_a_hang():
    @rule(on="Relu")
    def again(graph, node):
        return Patch.replace(node, node.op, node.inputs)

    assert kinds(fuzz(again, count=20)) == [FaultKind.HANG]


@pytest.mark.parametrize("name", [name for name in SAMPLES if name.startswith("bug-")])
def test_the_fault_of_each_sample_is_found(name):
    report = fuzz(*SAMPLES[name].pass_files, count=2000, fail_fast=True)
    assert report.verdict == "broken"
    assert report.findings[-1].nodes <= 6


@pytest.mark.parametrize(
    ("options", "told"),
    [
        ({"count": 1, "seconds": 1}, "not both"),
        ({"count": 0}, "positive"),
        ({"seconds": float("nan")}, "positive"),
        ({"skip": ["nothing"]}, "nothing"),
        ({"optimizer": "onnxslimm"}, "onnxslim"),
        ({"optimizer": "true {in} {out}", "count": 1}, "wrote no model"),
    ],
)
def test_bad_usage_is_refused(options, told):
    with pytest.raises(InputError, match=told):
        fuzz(**options)


def test_a_crash_is_known_by_its_place_and_not_by_its_names():
    def failure(function, message):
        return f'Traceback:\n  File "t.py", line 3, in {function}\n    x\nKeyError: {message}\n'

    assert message_of(failure("f", "'a' at 3")) == message_of(failure("f", "'b' at 41"))
    assert message_of(failure("f", "'a'")) != message_of(failure("g", "'a'"))
