"""The Model view, the map and the tabs, as a user meets them."""

import onnx
import pytest

from patchstep.tui.debugger.views import VIEWS
from patchstep.tui.plan import Plan
from patchstep.tui.trace.messages import Revised
from patchstep.tui.trace.records import FindingRecord
from support.debugger import debugging, piloted

NEXT, PREVIOUS = "right_square_bracket", "left_square_bracket"
HEAD = '<ir_version: 10, opset_import: ["" : 21]>\n'
BRANCHES = """m (bool c, float[2] x) => (float[2] out) {
    y = If(c) <then_branch = t () => (float[2] z) { a = Neg(x) b = Neg(a) z = Exp(b) },
               else_branch = e () => (float[2] q) { q = Abs(x) }>
    out = Relu(y) }"""


def saved(folder, text):
    onnx.save(onnx.parser.parse_model(HEAD + text), folder / "m.onnx")
    return Plan(str(folder / "m.onnx"))


@pytest.fixture
def layers(tmp_path):
    """Each has a Tanh twice, so that it gets a step of its own."""
    lines = [f'["/layer.{k}/act/{name}"] {name}{k} = Tanh(x{k})' for k in range(6) for name in "ab"]
    for k in range(6):
        lines[5 * k + 2 : 5 * k + 2] = [
            f'["/layer.{k}/act/c"] c{k} = Mul(a{k}, b{k})',
            f'["/layer.{k}/out/d"] d{k} = Sin(c{k})',
            f'["/layer.{k}/out/e"] x{k + 1} = Add(d{k}, x{k})',
        ]
    return saved(tmp_path, "m (float[N, 8] x0) => (float[N, 8] x6) {\n" + "\n".join(lines) + "}")


@piloted
async def test_a_big_model_opens_on_its_blocks_and_steps_into_the_patch(layers):
    async with debugging(layers) as user:
        assert "layer.* ×6" in user.screen
        assert "Press 9" in user.screen
        tabs = user.screen.splitlines()[3]
        assert all(
            f"{n} {name[:3].title()}" in tabs for n, name in zip(range(10), VIEWS, strict=False)
        )
        assert "operations at N=16" in user.screen.splitlines()[-2]
        assert "▸" not in user.screen.splitlines()[-2]
        assert "[1 Patch]" in await user.press("n")
        assert "[0 Model]" in await user.press("0", "n")


@piloted
async def test_going_down_to_a_node_of_another_copy_and_up_again(layers):
    async with debugging(layers) as user:
        assert "model › layer.1 2/6" in await user.press(NEXT, "enter")
        assert "model › layer.1 2/6 › out" in await user.press("j", "enter", "j")
        await user.press(PREVIOUS, PREVIOUS, "enter")
        assert (user.session.view, user.session.cursor.node.name) == ("node", "/layer.5/out/e")
        assert "model › layer.5 6/6 › out" in await user.press("backspace")
        assert "› out" not in await user.press("escape")
        assert "layer.* ×6 [6/6]" in await user.click("model ›")


@piloted
async def test_a_click_goes_into_the_level_beside(layers):
    async with debugging(layers, (160, 48)) as user:
        assert "inside layer.0" in user.screen
        assert "model › layer.0 1/6" in await user.click(" out ─")
        assert user.session.cursor.node.name == "/layer.0/out/d"


@piloted
async def test_the_map_and_the_blocks_lead_to_a_broken_step(layers):
    async with debugging(layers) as user:
        steps = enumerate(user.session.run.steps, 1)
        number = max(n for n, step in steps if step.subject.startswith("/layer.4/"))
        user.link.deliver(Revised(number, FindingRecord("broken", "")))
        assert "×6 [1/6] ✗" in await user.press("0")
        strip = user.screen.splitlines()[-3]
        assert strip.partition("✗")[0].count("┼") in (3, 4)
        await user.click("✗", row=21)
        assert user.session.cursor.number == number
        assert "layer.4 5/6" in await user.press("enter")


@piloted
async def test_a_comparison_is_marked(layers):
    async with debugging(layers) as user:
        assert "−6" in await user.press("0", "v", "G", "0")


@piloted
async def test_enter_goes_into_bodies(tmp_path):
    async with debugging(saved(tmp_path, BRANCHES)) as user:
        assert user.session.view == "patch"
        await user.press("0", "k", "enter")
        seen = user.screen, await user.press(NEXT)
        then, other = sorted(seen, key=lambda screen: "› If else_branch" in screen)
        assert "model › If then_branch" in then
        assert (then.count(" Neg ") >= 2, "Abs" in then, "Abs" in other) == (True, False, True)
        await user.press("escape")
        assert user.session.cursor.node.label == "If"
