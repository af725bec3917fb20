"""Which faults the fuzzer takes for one."""

from contextlib import nullcontext

import onnx
import pytest

from patchstep.passes.external.repeating import loaded_tool
from patchstep.passes.fuzz.outcome import (
    CaseResult,
    Cause,
    FaultKind,
    fault_of,
    gravest_step,
    message_of,
)
from patchstep.passes.fuzz.shrinking import graph_of, smaller_models
from patchstep.passes.fuzz.subjects import OptimizerSubject, Trial, outcome_of
from tests.support.replays import named, replayed


def crash(error, *names, function="fuse"):
    failure = f'Traceback:\n  File "tool.py", line 7, in {function}\n    fail()\n{error}\n'
    return Cause(FaultKind.CRASH, "tool", message=message_of(failure, names))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (crash("KeyError: 'add'"), crash("KeyError: 'mul_2'")),
        (crash("Error: no input of add", "add", "input"), crash("Error: no input of mul_2", "x")),
        (crash("Error: can't join {2,3} and [4]"), crash("Error: can't join {} and [1, 5]")),
        (crash("Error: float is unknown"), crash("Error: int64 is unknown")),
    ],
)
def test_a_crash_does_not_depend_on_names_or_numbers(first, second):
    assert first.explains(second) and second.explains(first)


@pytest.mark.parametrize(
    "other",
    [
        crash("KeyError: no input of add", "add"),
        crash("Error: no shape of add", "add"),
        crash("Error: no input of add", "add", function="fold"),
    ],
)
def test_another_error_or_place_is_another_crash(other):
    assert not crash("Error: no input of add", "add").resembles(other)


def test_a_model_that_runs_on_no_input_gives_no_finding():
    text = """g (float[3] x) => (float[1] y) <int64[1] i = {2}> {
        n = Shape(x)  far = Mul(n, i)  r = %s  y = Gather(r, far)
    }"""
    timeline = replayed(text % "Abs(x)", text % "Neg(x)")
    assert timeline.verdict == "unchecked"
    assert outcome_of(timeline, ("Abs",), None, None) == CaseResult()


def cause_of(before, after):
    timeline = replayed(before, after)
    return fault_of(timeline, gravest_step(timeline)).cause


def test_a_lost_input_is_one_cause_whatever_reads_it():
    def frozen(op):
        rest = f"=> (float[2] y) <float w = {{2}}> {{ y = {op}(x, w) }}"
        return cause_of(f"g (float[2] x, float w) {rest}", f"g (float[2] x) {rest}")

    rest = "=> (float[2] y) { y = Neg(x) }"
    dropped = cause_of(f"g (float[2] x, float w) {rest}", f"g (float[2] x) {rest}")
    assert frozen("Add").explains(frozen("Pow"))
    assert not frozen("Add").resembles(dropped)


def test_a_default_that_is_taken_for_a_constant_is_one_cause():
    def removed(op, default):
        head = f"g (float[2] x, float w) => (float[2] y) <float w = {{{default}}}>"
        return cause_of(f"{head} {{ r = {op}(x, w) y = Neg(r) }}", f"{head} {{ y = Neg(x) }}")

    assert removed("Mul", 1).explains(removed("Add", 0))
    rest = "=> (float[2] y) <float w = {2}> { y = Add(x, w) }"
    frozen = cause_of(f"g (float[2] x, float w) {rest}", f"g (float[2] x) {rest}")
    assert removed("Mul", 1).explains(frozen)
    assert not removed("Mul", 1).resembles(removed("Mul", 2))


def test_all_below_a_wire_may_give_way_to_one_reader(tmp_path):
    model = named("""g (float[2, 3] x) => (int64[1, 1] y) <int64[1] i = {0}> {
        s = Shape(x)  n = Gather(s, i)  y = Unsqueeze(n, i)  z = Neg(y)
    }""")
    smaller = smaller_models(model.SerializeToString(), {}, tmp_path)
    ops = [[x.op.label for x in graph_of(each, tmp_path).nodes if x.inputs] for each in smaller]
    assert ["Shape", "Gather", "Abs"] in ops


def test_an_unread_input_may_stay_and_a_node_may_leave_its_operand_behind(tmp_path):
    model = named("g (float[2] x, float idle) => (float[2] y) { a = Exp(x) b = Sin(a) y = Neg(b) }")
    smaller = smaller_models(model.SerializeToString(), {}, tmp_path)
    graphs = [graph_of(each, tmp_path) for each in smaller]
    ends = [({wire.name for wire in each.inputs}, set(each.outputs)) for each in graphs]
    assert ends[0] == ({"x"}, {"y"})
    assert ({"x", "idle"}, {"a"}) in ends
    assert ({"x", "idle", "b"}, {"a", "y"}) in ends


def test_a_doubt_that_only_our_cut_raises_is_no_finding(tmp_path):
    pytest.importorskip("onnxscript")
    text = """g (uint8[2] x, bool c, uint8 z) => (uint8[2] y) <int64[2, 1] all = {0, 1}> {
        w = Where(c, x, z)  y = ScatterND(w, all, x)
    }"""
    onnx.save(named(text), model := tmp_path / "model.onnx")
    subject = OptimizerSubject(loaded_tool("onnxscript"))
    outcome = subject.examine(Trial(model, tmp_path, nullcontext, None))
    assert outcome.rewrites and outcome.fault is None


def test_what_nothing_reads_in_a_body_can_be_taken_out_of_it(tmp_path):
    model = named("""g (float[2] x, bool c) => (float[2] y) {
        y = If(c) <then_branch = t () => (float[2] a) { idle = Exp(x)  a = Neg(x) },
                   else_branch = e () => (float[2] b) { b = Abs(x) }>
    }""")
    smaller = smaller_models(model.SerializeToString(), {}, tmp_path)
    ops = [{x.op.label for x in graph_of(each, tmp_path).nodes if x.inputs} for each in smaller]
    assert {"Exp", "Neg"} in ops


def test_a_wrapped_error_is_known_by_the_one_inside():
    wrapper = """\n\nThe above exception was the direct cause of the following exception:\n
Traceback:\n  File "passes.py", line 3, in run\n    step()\nPassError: a pass failed"""
    assert crash(f"KeyError: 'a'{wrapper}") == crash("KeyError: 'a'")


def test_a_computed_size_may_become_an_input(tmp_path):
    model = named("""g (float[N] x) => (float[M] y) <int64[1] zero = {0}, int64[1] two = {2}> {
        s = Shape(x)  half = Div(s, two)  y = Slice(x, zero, half)
    }""")
    smaller = smaller_models(model.SerializeToString(), {}, tmp_path)
    inputs = [{wire.name for wire in graph_of(each, tmp_path).inputs} for each in smaller]
    assert {"x", "half"} in inputs
