"""`fuzz`, from Python. Small optimizers that fail on one op stand in for real ones."""

import os
import signal
import subprocess
import sys
import time
from contextlib import nullcontext

import onnx
import pytest

from patchstep import Declined, InputError, Patch, fuzz, op, rule, wire
from patchstep.passes import Pass
from patchstep.passes.expand import EXPAND
from patchstep.passes.external.repeating import loaded_tool
from patchstep.passes.fuzz import FaultKind, PassSubject
from patchstep.passes.fuzz.outcome import message_of
from patchstep.passes.fuzz.subjects import Trial
from patchstep.sample_models import SAMPLES
from support.text import proto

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
        ({"count": 2.5}, "whole"),
        ({"timeout": 1e12}, "at most"),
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


def test_a_rule_is_not_credited_with_the_steps_of_a_built_in_namesake():
    @rule(on="Relu")
    def one_to_one(graph, node):
        return None

    report = fuzz(one_to_one, "expand", count=4)
    assert (report.verdict, report.idle_rules) == ("unchecked", ["one-to-one"])


def test_two_rules_of_one_name_are_refused():
    twins = [rule(on="Relu")(lambda graph, node: None) for _ in range(2)]
    with pytest.raises(InputError, match="two rules are called"):
        fuzz(Pass("twins", "", twins), count=1)


class Scripted(Pass):
    def __init__(self, act):
        super().__init__("scripted", "")
        self.run = act


def test_a_pass_without_rules_is_under_test_too():
    idle = fuzz(Scripted(lambda _: None), "expand", count=4)
    assert (idle.verdict, idle.idle_rules) == ("unchecked", ["scripted"])
    hanging = fuzz(Scripted(lambda _: time.sleep(60)), count=1, timeout=0.2)
    assert kinds(hanging) == [FaultKind.HANG]


@pytest.mark.parametrize(("reader", "rewrites"), [("Cos", ()), ("Sin", ("abs-undoes-neg",))])
def test_a_masked_step_is_no_test_of_a_rule(reader, rewrites, tmp_path):
    (model := tmp_path / "model.onnxtxt").write_text(f"""
        <ir_version: 10, opset_import: ["" : 21]>
        model (float[3] x) => (float[3] y) {{ a = Neg (x)  b = Abs (a)  y = {reader} (b) }}""")
    subject = PassSubject([Pass("mine", "", [abs_undoes_neg])])
    assert subject.examine(Trial(model, tmp_path, nullcontext, None)).rewrites == rewrites


def test_a_file_of_kernels_alone_is_refused(tmp_path):
    (file := tmp_path / "ops.py").write_text(
        "from patchstep.graph.formats.onnx import kernel\n"
        "kernel('Twice', domain='fuzz.test')(lambda context, op, x: 2 * x)\n"
    )
    with pytest.raises(InputError, match="no rule or pass"):
        fuzz(file, count=1)


def test_an_interrupt_while_shrinking_loses_no_fault(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("patchstep.passes.fuzz.campaign.smaller_models", interrupt)
    with pytest.raises(KeyboardInterrupt):
        fuzz(abs_undoes_neg, count=30, output=tmp_path)
    assert list(tmp_path.glob("01-wrong-*/before.onnx"))


def test_no_result_is_a_crash_and_an_unreadable_one_is_invalid(tmp_path):
    assert kinds(fuzz(optimizer="true {in} {out}", count=2)) == [FaultKind.CRASH]
    report = fuzz(optimizer="sh -c 'echo junk >$1' {in} {out}", count=2, output=tmp_path)
    assert (report.verdict, kinds(report)) == ("broken", [FaultKind.INVALID])
    assert (report.findings[0].folder / "after.onnx").read_bytes() == b"junk\n"


def test_a_name_stays_text_in_the_report(tmp_path):
    def optimizer(model):
        raise ValueError("```\n# heading")

    optimizer.__name__ = "<b>\x1b[31m"
    (finding,) = fuzz(optimizer=optimizer, count=1, output=tmp_path).findings
    text = (finding.folder / "report.md").read_text()
    assert text.startswith("# Crash\n\n```\n<b>\ufffd[31m")
    assert "\n````\nTraceback" in text


def test_a_built_in_step_that_cannot_be_checked_is_no_finding_of_a_rule(tmp_path):
    (model := tmp_path / "model.onnxtxt").write_text("""
        <ir_version: 10, opset_import: ["" : 21]>
        model (float[3] x, float[1,1,0] e) => (float[3] y, float[1,1,1] z) {
            a = Neg (x)  y = Abs (a)  z = GlobalAveragePool (e)
        }""")
    trial, mine = Trial(model, tmp_path, nullcontext, None), Pass("mine", "", [abs_of_neg])
    assert PassSubject([EXPAND]).examine(trial).fault.cause.kind == FaultKind.UNCHECKED
    assert PassSubject([mine, EXPAND]).examine(trial).fault is None


@pytest.mark.parametrize(
    ("dtype", "taken"), [("float", True), ("float16", False), ("int16", False)]
)
def test_onnxruntime_is_tried_only_where_it_has_kernels(dtype, taken, tmp_path):
    onnx.save(proto(f"g ({dtype}[2] x) => ({dtype}[2] y) {{ y = Relu(x) }}"), tmp_path / "m.onnx")
    assert loaded_tool("onnxruntime").takes(tmp_path / "m.onnx") == taken
