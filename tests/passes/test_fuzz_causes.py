"""Which faults the fuzzer takes for one."""

import pytest

from patchstep.passes.fuzz.outcome import CaseResult, Cause, FaultKind, message_of
from patchstep.passes.fuzz.subjects import outcome_of
from tests.support.replays import replayed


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
