"""Each command, through textual's pilot, on the scripted story."""

from functools import partial
from pathlib import Path

from textual import events

from patchstep.tui.debugger import screen
from patchstep.tui.debugger.keys import ALL
from patchstep.tui.plan import Plan
from patchstep.tui.trace import messages
from patchstep.tui.trace.records import REJECTS, FindingRecord
from support.debugger import debugging, piloted
from support.scripted import STEPS, ScriptedEngine
from support.traces import change, node, step

story = partial(debugging, Plan("story.onnx"), engine=ScriptedEngine)


@piloted
async def test_moving_through_steps():
    moves = [
        *[("n", 1), ("right", 2), ("l", 3), ("p", 2), ("left", 1), ("h", 0), ("p", 0)],
        *[("N", 2), ("N", 3), ("P", 2), ("P", 0), ("G", 7), ("n", 7), ("g", 0)],
        *[("end", 7), ("home", 0), ("f", 6), ("g", 0), ("F", 6)],
    ]
    async with story() as user:
        for key, number in moves:
            assert f"step {number}/7" in await user.press(key), key
        await user.press("colon")
        assert "step 6/7" in await user.answer("8")
        assert "step 3/7" in await user.answer("3")


@piloted
async def test_autoplay_runs_both_ways_and_stops_at_a_breakpoint(monkeypatch):
    monkeypatch.setattr(screen, "SECONDS_PER_STEP", 0.005)
    async with story() as user:
        await user.press("b")
        await user.answer("rule fan-out-slices")
        for key, number in (("a", 4), ("a", 7), ("A", 4), ("A", 0)):
            await user.press(key)
            while user.session.playing:
                await user.pilot.pause(0.005)
            assert f"step {number}/7" in user.screen


@piloted
async def test_breakpoints_of_each_kind():
    stops = {"pass expand": 1, "verdict masked": 5, "op Reduce": 2, "node */twin": 3}
    async with story() as user:
        for point, number in stops.items():
            await user.press("g", "b")
            await user.answer(point)
            assert f"step {number}/7" in await user.press("c"), point
            user.session.stops.breakpoints.clear()
        await user.press("b")
        await user.answer("op Exp")
        assert "step 6/7" in await user.press("G", "C")
        assert "step 2/7" in await user.press("C")
        assert "Removed the breakpoint on op Exp" in await user.press("b", "enter")
        assert "No breakpoint was hit" in await user.press("c")


@piloted
async def test_a_watch_follows_a_wire_through_its_replacements():
    async with story() as user:
        await user.press("slash")
        await user.answer("gemm")
        assert "watch scores  f32[N,N]  from Gemm" in await user.press("w")
        assert "from EinSum" in await user.press("c")
        assert "watch scores  f32[N,N] ◣ i1 <= i0" in await user.press("c")
        assert "watch scores" not in await user.press("w")


@piloted
async def test_looking_at_a_patch():
    async with story() as user:
        after = await user.press("n")
        assert "+ EinSum" in after
        assert "− MatMul" in after
        assert "▸●   − MatMul" in await user.press("space")
        assert "− Gemm" in await user.press("right_square_bracket")
        assert "patch 1/2" in await user.press("left_square_bracket")
        assert "Tanh" in await user.press("plus")
        assert "input x" not in await user.press("minus", "minus")
        assert "▸~ Slice" in await user.press("j")
        assert "▸− MatMul" in await user.press("k")
        assert "removed by one-to-one" in await user.press("enter")
        assert "[1 Patch]" in await user.press("escape")


@piloted
async def test_scrolling():
    async with story(size=(40, 12)) as user:
        top = await user.press("N", "n", "n", "k", "k", "k", "k", "k")
        assert await user.press("pagedown") != top
        assert await user.press("pageup") == top
        parts = [node(id, "Wide53", 0) for id in range(50, 70)]
        user.link.deliver(step(change(*parts, node(70, "Concat", *range(50, 70)))))
        assert "Wide53" not in await user.press("1", "G")
        assert "Wide53" in await user.press("L", "L")
        assert "Wide53" not in await user.press("H", "H")


@piloted
async def test_walking_and_folding_the_graph():
    async with story() as user:
        assert "▸ /layer/qk/MatMul" in await user.press("3", "d")
        assert "▸ /layer/qk/q " in await user.press("d")
        assert "▸ /layer/qk/k " in await user.press("tab")
        assert "▸ /layer/qk/MatMul" in await user.press("u")
        assert "/layer/qk/  3 nodes" in await user.press("z")
        assert "/layer/  6 nodes" in await user.press("z")
        assert "/layer/qk/  3 nodes" in await user.press("Z")
        assert "/layer/  6 nodes" in await user.press("minus")
        assert "nodes  " not in await user.press("plus", "plus")
        assert "Const" not in user.screen
        assert "Const" in await user.press("m")


@piloted
async def test_finding_a_node_of_another_step_goes_there():
    async with story() as user:
        await user.press("slash")
        assert "step 2/7" in await user.answer("reduce soft")
        assert "▸ soft.sum" in user.screen
        history = await user.press("4")
        assert "made by expand-op from the file's soft" in history
        assert "removed by drop-softmax" in history


@piloted
async def test_the_step_list_folds_and_filters():
    async with story() as user:
        assert "one-to-one" not in await user.press("8", "j")
        assert "one-to-one" in await user.press("enter")
        assert "step 2/7" in await user.press("j", "j")
        assert "one-to-one" not in await user.press("z")
        assert "one-to-one" in await user.press("Z")
        await user.press("slash")
        filtered = await user.answer("BROKEN")
        assert "drop-softmax" in filtered
        assert "one-to-one" not in filtered
        assert "step 6/7" in await user.press("j")
        assert "one-to-one" in await user.press("escape")


@piloted
async def test_questions_to_the_engine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with story() as user:
        asked = user.link.engine.questions
        assert "it works across another axis" in await user.press("f", "y")
        assert "difference" in await user.press("5", "right_square_bracket")
        assert asked[-1]._replace(crop=None) == messages.ValuesOf(6, (18, 0), (11, 0), 1)
        await user.press("p", "1", "x")
        assert "drawn for N = 5" in await user.answer("i1 i0 N=5")
        assert asked[-1].axes == (1, 0)
        assert "Only a broken step" in await user.press("E")
        assert "Saved." in await user.press("n", "E", "enter")
        assert type(asked[-1]) is messages.SaveReproducer
        Path("story.step6.onnx").touch()
        await user.press("e", "enter")
        assert (
            type(asked[-1]) is messages.SaveReproducer
        )  # a file is replaced only when asked twice
        await user.press("enter")
        assert (type(asked[-1]), *asked[-1]) == (messages.SaveGraph, 6, "story.step6.onnx")


@piloted
async def test_reruns_keep_the_place():
    async with story() as user:
        assert "step 3/7" in await user.press("N", "N", "R")
        await user.press("r", "down", "down", "space", "enter")
        assert user.link.plans[-1].skip == ("expand-op",)
        await user.press("s")
        await user.answer("M=3")
        assert len(user.link.plans) == 3
        assert "step 3/7" in await user.answer("seed=5 N=3")
        assert user.link.plans[-1] == Plan("story.onnx", skip=("expand-op",), dims=("N=3",), seed=5)
        await user.press("o")
        assert "other.onnx  step 0/7" in await user.answer("other.onnx")


@piloted
async def test_news_from_the_engine():
    async with story() as user:
        user.link.deliver(messages.Revised(2, FindingRecord("broken", "errors add up")))
        assert "errors add up" in await user.press("1", "f")
        assert "2 broken" in user.screen
        user.link.deliver(messages.Failed("The engine died (Killed).", 4))
        assert "The engine died" in await user.press("1", "n")
        assert "it has stopped" in await user.press("5")
        assert f"step 2/{len(STEPS)}" in await user.press("p")


@piloted
async def test_the_mouse():
    async with story(size=(160, 48)) as user:
        assert "one-to-one" in await user.click("expand")
        assert "step 2/7" in await user.click("expand-op")
        assert "▸ soft.sum" in await user.click("+ Reduce")
        assert "[4 Node]" in await user.click("+ Exp", times=2)
        assert "step 6/7" in await user.click("step 6")
        assert "[3 Graph]" in await user.click("Graph")
        assert "step 7/7" in await user.click("next", row=47)
        assert "step 0/7" in await user.click("━", row=0)
        user.app.post_message(events.MouseScrollDown(None, 3, 3, 0, 0, 0, False, False, False))
        await user.settle()
        assert "step 1/7" in user.screen


@piloted
async def test_help_palette_theme_resize_and_quit():
    async with story() as user:
        await user.press("n", "question_mark")
        help_text = str(user.app.screen.query_one("Static").content)
        assert all(command.help[:40] in help_text for command in ALL)
        await user.press("escape", "t")
        assert not user.app.current_theme.dark
        await user.pilot.resize_terminal(160, 48)
        assert "step 1/7" in user.screen
        assert "− MatMul" in user.screen
        await user.press("ctrl+p", *"Firstfinding")
        while "step 6/7" not in await user.press("enter"):
            await user.pilot.pause(0.05)
        await user.press("q")
    assert user.app.return_code == 0


@piloted
async def test_the_picker_opens_a_sample_or_leaves():
    async with debugging(None, engine=ScriptedEngine) as user:
        assert "collapse  step 0/7" in await user.answer("collapse")
        await user.press("o")
        assert "fused-slices  step 0/7" in await user.answer("")
    async with debugging(None, engine=ScriptedEngine) as user:
        await user.press("escape")
    assert (user.link.plans, user.app.return_code) == ([], 0)


@piloted
async def test_a_doubt_is_the_fault_to_go_to_while_nothing_is_broken():
    async with story() as user:
        run = user.app.session.run
        run.take(messages.Revised(3, FindingRecord("doubtful", "the sides differ")))
        assert "step 6/7" in await user.press("f")
        run.take(messages.Revised(6, FindingRecord("exact", "", proof="reals")))
        screen = await user.press("f", "7")
        assert "step 3/7" in screen
        assert "! 1 doubtful" in screen
        assert "7 steps: 1 proved over the reals, 4 sampled, 1 doubtful, 1 unchecked" in screen


@piloted
async def test_a_fault_that_needs_an_empty_tensor_is_not_the_first_finding():
    async with story() as user:
        run = user.app.session.run
        run.take(messages.Revised(2, FindingRecord("broken", "", harm=REJECTS, edge=True)))
        assert "step 6/7" in await user.press("f")
        assert run.findings_so_far().endswith("changes the outputs")
        run.take(messages.Revised(6, FindingRecord("doubtful", "")))
        assert "fails on it now" in await user.press("f", "7")
        assert "step 2/7" in user.screen
        assert run.findings_so_far().endswith("makes the model reject an input")
