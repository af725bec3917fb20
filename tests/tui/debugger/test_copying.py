"""`Y` copies."""

import onnx

from patchstep.tui.plan import Plan
from support.debugger import debugging, piloted
from support.text import proto


async def copied(user, letter):
    await user.press("Y")
    await user.answer(letter)
    return user.app.clipboard


@piloted
async def test_a_name_a_fact_and_the_command():
    async with debugging(Plan("bug-softmax-slice", seed=4), step=3) as user:
        assert await copied(user, "c") == "patchstep bug-softmax-slice --seed 4 --step 3"
        assert "Copied: patchstep bug-softmax-slice --seed 4 --step 3" in user.screen
        cursor = user.session.cursor
        wire = cursor.graph.wire(cursor.wire)
        assert await copied(user, "n") == cursor.node.name
        assert await copied(user, "w") == wire.name
        assert await copied(user, "f") == wire.fact
        assert await copied(user, "zebra") == wire.fact
        assert "Choose one of" in str(user.app.screen.query_one("#about").render())


@piloted
async def test_a_name_stays_text_and_a_long_one_is_shown_whole(tmp_path):
    model = proto("g (float[2] x) => (float[2] y) { y = Identity(x) }")
    model.graph.node[0].name = "[/bold]\x1b[2J\x9b\nrm" + "层" * 40
    onnx.save(model, tmp_path / "odd.onnx")
    async with debugging(Plan(str(tmp_path / "odd.onnx"))) as user:
        history = user.session.cursor.history
        user.session.reveal(next(i for i in history.ids() if "rm" in history.latest(i, 0).name))
        assert await copied(user, "n") == "[/bold]�[2J��rm" + "层" * 40
        (toast,) = user.app._notifications
        assert (toast.message, toast.markup) == (user.app.clipboard, False)
        await user.press("1")
        assert not user.app._notifications


@piloted
async def test_the_value_under_the_cursor_comes_first(tmp_path):
    text = "g (float[3] x) => (float[3] y) <float[3] w = {1.5, -2.25, 4}> { y = Mul(x, w) }"
    onnx.save(proto(text), tmp_path / "m.onnx")
    async with debugging(Plan(str(tmp_path / "m.onnx"))) as user:
        await user.press("exclamation_mark")
        await user.answer("w * 2")
        assert await copied(user, "") == "8.0"
        await user.press("H")
        assert await copied(user, "") == "-4.5"
