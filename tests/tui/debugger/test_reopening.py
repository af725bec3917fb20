"""`--step N`, and the command line that reopens a step."""

import os
import subprocess
from dataclasses import fields, replace
from pathlib import Path

import pytest

from patchstep.tui import debugger
from patchstep.tui.engine import Engine
from patchstep.tui.plan import Plan
from patchstep.tui.trace.records import StepRecord
from support.cli import patchstep
from support.debugger import debugging, piloted

EVERYTHING = Plan(
    "my model's $HOME `id` *.onnx",
    passes=("expand", "fold"),
    pass_files=(Path("a b.py"), Path("-c.py")),
    skip=("fuse-slices", "3"),
    against=Path("line\nbreak\x1b[2J\\'7\udcff层.onnx"),
    dims=("total='past len'+seq", "N=1:5"),
    ranges=("x=-1:inf",),
    inputs=(Path("~/x.npz"), Path("y;z.npz")),
    only_inputs=True,
    seed=7,
    tolerance=0.0125,
    check=False,
)


@pytest.fixture
def reopened(monkeypatch):
    """What the debugger is opened with, once a shell and the parser have read the command."""
    opened = []
    monkeypatch.setattr(debugger, "debug", lambda *arguments: opened.append(arguments) or 0)

    def reopen(command):
        assert command.isprintable()
        script = f"patchstep() {{ printf '%s\\0' \"$@\"; }}; {command}"
        words = os.fsdecode(subprocess.check_output(["bash", "-c", script])).split("\0")[:-1]
        assert patchstep(*words).status == 0
        return opened.pop()

    return reopen


@pytest.mark.parametrize("plan", [Plan("collapse"), Plan("m.onnx", tool="onnxslim"), EVERYTHING])
def test_the_command_gives_the_same_plan(reopened, plan):
    assert reopened(plan.command_line(12)) == (plan, 12)


def test_no_option_is_forgotten():
    untried = {each.name for each in fields(Plan) if getattr(EVERYTHING, each.name) == each.default}
    assert untried == {"tool", "stop_after", "fail_fast"}
    assert replace(Plan("m.onnx"), fail_fast=True).command_line(0) == "patchstep m.onnx --step 0"


@pytest.mark.parametrize("name", ["run", "-m.onnx", "--help", "/models/folder"])
def test_a_model_is_not_taken_for_a_command_or_an_option(reopened, name):
    plan, _ = reopened(Plan(name).command_line(1))
    assert plan.path == Path(name)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["collapse", "--step", "last"], "'last' is not a valid step number"),
        (["collapse", "--step", "-1"], "-1 is not in the range"),
        (["--step", "1"], "--step needs a MODEL"),
    ],
)
def test_a_bad_step_is_refused(arguments, complaint):
    result = patchstep(*arguments)
    assert result.status == 2
    assert complaint in result.err


@piloted
async def test_it_opens_at_the_step_or_at_the_last():
    async with debugging(Plan("bug-softmax-slice"), step=3) as user:
        assert "step 3/4" in user.screen
        assert user.session.view == "patch"
    async with debugging(Plan("bug-softmax-slice"), step=5) as user:
        assert "step 4/4" in user.screen
        assert "There is no step 5: the run ended after 4 steps." in user.screen


@pytest.mark.parametrize(("keys", "place"), [([], "step 3/4"), (["n"], "step 1/4")])
@piloted
async def test_it_waits_for_the_step_unless_a_key_takes_over(keys, place):
    held = []

    def stalling(send):
        def pass_on(message):
            late = held or (isinstance(message, StepRecord) and next(numbers) == 2)
            (held.append if late else send)(message)

        numbers = iter((1, 2))
        return Engine(pass_on)

    async with debugging(Plan("bug-softmax-slice"), engine=stalling, step=3) as user:
        assert "Waiting for step 3" in user.screen
        await user.press(*keys)
        for message in held:
            user.link.deliver(message)
        await user.settle()
        assert place in user.screen
        assert "Waiting" not in user.screen
