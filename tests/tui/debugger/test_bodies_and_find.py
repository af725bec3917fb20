"""Going into bodies, and finding nodes and wires."""

import onnx
import pytest

from patchstep.graph import load
from patchstep.passes import optimize
from patchstep.tui.debugger.find import find
from patchstep.tui.plan import Plan
from patchstep.tui.trace.recorder import history_of
from support.debugger import debugging, piloted
from support.replays import named

NEST = """g (float[2, 4] x, bool c) => (float[2, 4] out) <int64 n = {3}> {
    h = Tanh(x)
    y = If(c) <else_branch = e () => (float[2, 4] q) { q = Abs(x) },
               then_branch = t () => (float[2, 4] z) {
        z = Loop(n, "", x)
          <body = b (int64 i, bool go, float[2, 4] s) => (bool go, float[2, 4] next) {
            a = Neg(s)  b = Neg(a)  next = Add(b, h) }> }>
    out = Relu(y) }"""
SPLIT = """g (float[2, 4] x) => (float[2, 2] y) <int64[2] sizes = {2, 2}> {
    right_ish = Sin(x)
    left, right = Split <axis = 1> (right_ish, sizes)
    y = Sub(left, right) }"""


@pytest.fixture
def saved(tmp_path):
    def save(text, name="model"):
        onnx.save(named(text), path := tmp_path / f"{name}.onnx")
        return path

    return save


async def found(user, text):
    await user.press("slash")
    return await user.answer(text)


def where(user):
    cursor = user.session.cursor
    return *cursor.graph.path(cursor.body), cursor.node.name


@piloted
async def test_enter_goes_into_bodies_and_escape_comes_out(saved):
    async with debugging(Plan(str(saved(NEST)), check=False)) as user:
        await found(user, "y")
        assert "model › y › then_branch" in await user.press("enter")
        assert "model › y › else_branch" in await user.press("right_square_bracket")
        screen = await user.press("left_square_bracket", "enter")
        assert "model › y › then_branch › z › body" in screen and "Add(•, ↑h)" in screen
        await user.press("escape")
        assert where(user) == ("y", "then_branch", "z")
        await user.press("escape")
        assert (where(user), user.session.view) == (("y",), "graph")


@piloted
async def test_wires_are_followed_into_and_out_of_a_body(saved):
    async with debugging(Plan(str(saved(NEST)), check=False)) as user:
        await found(user, "h")
        await user.press("d")
        assert where(user) == ("y", "then_branch", "z", "body", "next")
        await user.press("u", "tab")
        assert where(user) == ("h",)
        await found(user, "s")
        await user.press("u")
        assert where(user) == ("y", "then_branch", "z")


@pytest.mark.parametrize("size", [(80, 24), (160, 48)])
@piloted
async def test_a_step_in_a_body_is_shown_there_in_every_view(saved, size):
    after = saved(NEST.replace("a = Neg(s)  b = Neg(a)", "b = Exp(s)"), "after")
    async with debugging(Plan(str(saved(NEST)), against=after), size, step=1) as user:
        user.session.show("patch")
        screen = await user.press("space", "space")
        assert "then_branch › z › body" in screen and "+ Exp" in screen and "Loop" not in screen
        assert where(user) == ("y", "then_branch", "z", "body", "b")
        for key in "0123456789y":
            assert "A fault in Patchstep" not in await user.press(key)
        await found(user, "y")
        user.session.show("node")
        assert "changed inside" in await user.press("pagedown")


@piloted
async def test_find_selects_the_very_wire_that_is_named(saved):
    async with debugging(Plan(str(saved(SPLIT)), check=False)) as user:
        await found(user, "right")
        cursor = user.session.cursor
        assert cursor.graph.wire(cursor.wire).name == "right"
        before = cursor.selected
        await found(user, str(before[0] + 1000))
        assert cursor.selected == before


def test_find_lists_a_node_once_at_every_step():
    timeline = optimize(load(named(SPLIT)), check=False)
    history = history_of(timeline, 1, len(timeline.steps))
    assert sum(history.latest(id, 0).name == "right_ish" for id in history.ids()) > 1
    for number in range(len(timeline.steps) + 1):
        graph = history.after(number)
        names = [graph[id].name for id, _ in find(graph, "sin")]
        assert sorted(names) == ["right_ish", "right_ish.piece0", "right_ish.piece1"]
        assert graph.get(find(graph, "sin")[0][0])
        assert [graph[id].kind for id, _ in find(graph, "y")] == ["op"]
