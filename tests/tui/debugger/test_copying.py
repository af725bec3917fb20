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
