"""The Values view, on a real engine."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from patchstep.tui.debugger.views.value_prompts import expression_prompt, spelled
from patchstep.tui.debugger.views.values import value_under_cursor
from patchstep.tui.plan import Plan
from patchstep.tui.trace.messages import WhyNot
from patchstep.tui.trace.wire_values import WirePair, WireValues
from support.debugger import debugging, piloted

HEADER = '<ir_version: 9, opset_import: ["" : 18]>\n'
BEFORE = """g (float[2, 300, 400] x, int64[3] ids) => (float[2, 150, 400] a, float[2, 150, 400] b) {
    a, b = Split<axis = 1, num_outputs = 2>(x) }"""
AFTER = """g (float[2, 300, 400] x, int64[3] ids) => (float[2, 150, 400] a, float[2, 150, 400] b)
    <int64[1] zero = {0}, int64[1] one = {1}, int64[1] half = {150}, int64[1] end = {300}> {
    a = Slice(x, zero, half, one)  c = Slice(x, half, end, one)  b = Relu(c) }"""
BODIES = """g (float[2] x) => (float[2] y) <int64 n = {3}, bool yes = {1}> {
    y = If(yes) <else_branch = e () => (float[2] q) { q = Abs(x) },
                 then_branch = t () => (float[2] z) {
        z = Loop(n, "", x) <body = b (int64 i, bool go, float[2] s) => (bool go, float[2] next) {
            count = Cast<to = 1>(i)  next = Add(s, count) }> }> }"""


def saved(folder, name, text):
    onnx.save(onnx.parser.parse_model(HEADER + text), folder / name)
    return str(folder / name)


@pytest.fixture
def plan(tmp_path):
    return Plan(saved(tmp_path, "a.onnx", BEFORE), against=Path(saved(tmp_path, "b.onnx", AFTER)))


def place(user):
    return value_under_cursor(user.session).partition(":")[0]


@piloted
async def test_it_opens_at_the_witness(plan):
    async with debugging(plan) as user:
        assert "i64[3]" in await user.press("f", "5")
        witness = dict(user.session.cursor.step.finding.witness)
        assert place(user) == witness["differs at"]
        told = f"before {witness['before']}, after {witness['after']}"
        assert told in value_under_cursor(user.session)


@piloted
async def test_every_element_is_in_reach(plan):
    async with debugging(plan, (160, 48)) as user:
        await user.press("f", "5")
        worst = place(user)
        await user.press("x")
        await user.answer("i2 i1 i0=1 i1=-1 i2=0")
        assert place(user) == "b[1, 149, 0]"
        await user.press("j", "j", "H", "z")
        assert place(user) == "b[0, 148, 2]"
        await user.press("number_sign", "L", "L", "k")
        assert place(user) == "b[0, 149, 1]"
        await user.press("x")
        await user.answer("i0=2")
        assert user.app.screen.query(".complaint")
        await user.press("escape", "number_sign", "W", *["minus"] * 9, *["plus"] * 9)
        assert place(user) == worst
        await user.click("[]")
        assert place(user) == worst


@piloted
async def test_moving_never_shows_the_wait(plan):
    async with debugging(plan) as user:
        await user.press("f", "5", "x")
        await user.answer("i1=0 i2=0")
        user.link.send = lambda question: None
        await user.press("pagedown")
        assert not place(user).endswith(" 0, 0]")  # from the margin
        for key in "pagedown", "pagedown", "pagedown", "pagedown", "minus":
            assert "difference" in await user.press(key)


@piloted
async def test_an_expression_stays_until_escape(plan):
    async with debugging(plan) as user:
        await user.press("f", "exclamation_mark")
        await user.answer("(after >= 0).all() & (wires['x'].shape[1] == 300)")
        assert value_under_cursor(user.session) == "True"
        assert "(after >= 0)" in await user.press("g")
        await user.press("exclamation_mark")
        assert "NameError: name 'nowhere' is not defined" in await user.answer("1 + nowhere")
        assert "NameError" not in await user.press("escape")
        assert user.session.view == "values"
        await user.press("enter")
        assert "value i64[3]" in await user.answer("ids")


def test_a_name_is_never_code():
    name = "x'] + __import__('os').abort() + wires['\n"
    choices = expression_prompt(lambda: [name, "other"], "", print).choices("np.sum(wires['abort")
    assert [each.value for each in choices] == [f"np.sum({spelled(name)})"]
    assert eval(choices[0].value, {"np": np, "wires": {name: 7}}) == 7


def test_the_sides_of_a_step_share_what_lies_above_it(plan):
    timeline = plan.open()
    plan.play(timeline)
    values, x = WireValues(timeline), timeline.graph.wire("x")
    assert values.tensors(1, WirePair(x, x)).origin.note == "the same before and after this step"
    found = values.witness(timeline.first_broken.index)
    np.testing.assert_array_equal(found.after, np.maximum(found.before, 0))


@piloted
async def test_wires_in_bodies(tmp_path):
    async with debugging(Plan(saved(tmp_path, "m.onnx", BODIES))) as user:
        cursor = user.session.cursor

        async def show(name, key):
            cursor.select(*next(cursor.history.wires_named(name)))
            return await user.press(key)

        assert "i0 counts the trips" in await show("count", "5")
        assert value_under_cursor(user.session) == "2.0"
        await user.press("H")
        assert value_under_cursor(user.session) == "1.0"
        assert "does not run on this sample" in await show("q", "5")
        await show("count", "y")
        assert "for other ops" in dict(user.session.run.reply(WhyNot(0, cursor.selected_id)).said)


@piloted
async def test_a_witness_that_takes_overwriting_says_so():
    async with debugging(Plan("bug-lost-consumer")) as user:
        assert "a plain run shows no difference" in await user.press("U", "5")


@piloted
async def test_a_side_that_fails_leaves_the_other(tmp_path):
    text = "g (float[N] x) => (float[?] y) <int64[1] s = {%d}> { y = Reshape(x, s) }"
    plan = Plan(
        saved(tmp_path, "a.onnx", text % -1), against=Path(saved(tmp_path, "b.onnx", text % 1))
    )
    async with debugging(plan) as user:
        screen = await user.press("f", "5")
        assert "after: It cannot be computed" in screen and "before f32[" in screen
