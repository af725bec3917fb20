"""The debugger on real runs, with the engine in this process."""

import os
import random

import numpy as np
import onnx
import pytest

from patchstep.graph import evaluate, load
from patchstep.sample_models import SAMPLES
from patchstep.tui.debugger.frame import Frame
from patchstep.tui.debugger.keys import ALL
from patchstep.tui.debugger.session import Session
from patchstep.tui.debugger.views import VIEWS
from patchstep.tui.draw.text import Drawing
from patchstep.tui.engine import Engine
from patchstep.tui.plan import Plan, _read_once
from support.debugger import debugging, piloted
from support.text import proto

CHAIN = "g (float[N] x) => (float[N] y) { a = Identity(x)  b = Relu(a)  y = Tanh(b) }"
DROP = """
from patchstep.graph import Patch
from patchstep.passes import rule

@rule(on={!r})
def drop(graph, node):
    print('saw', node.op.label)
    return Patch.bypass(node, node.inputs[0])
"""


def screens(plan):
    """Each view at each step, with its question answered."""
    session = Session(plan)
    engine = Engine(session.run.take)
    engine.run(plan)
    assert session.run.state == "finished", session.run.note
    for number in range(session.cursor.last + 1):
        for view in VIEWS:
            session.show(view)
            session.go(number)
            frame = Frame(session, 80, 24)
            if question := frame.page.question:
                engine.answer(question)
                frame = Frame(session, 80, 24)
            yield str(Drawing(frame.lines))


@pytest.mark.parametrize(
    ("sample", "picture"),
    [
        ("global-pools", "its rules give"),
        ("collapse", "survivor"),
        ("lstm-gates", "pieces    │"),
        ("causal-mask", "2 ■ ■ ■ · "),
        ("bug-lost-consumer", "% demanded"),
    ],
)
def test_a_sample_shows_its_mechanism(sample, picture):
    seen = "\n".join(screens(Plan(sample)))
    assert picture in seen
    assert "A fault" not in seen
    assert "Asking the engine" not in seen


def test_names_stay_text(tmp_path):
    model = proto(CHAIN)
    for node in model.graph.node:
        node.name = f"[bold]\x1b[2J\x9b层/\n{node.op_type}"
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "\x1b]0;title\a"
    onnx.save(model, tmp_path / "odd.onnx")
    seen = "".join(screens(Plan(str(tmp_path / "odd.onnx"))))
    assert "[bold]" in seen
    assert not set(seen) & set("\x1b\x9b\a")


@piloted
async def test_saving_a_graph_and_a_reproducer(tmp_path):
    async with debugging(Plan("bug-softmax-slice")) as user:
        assert "the witness" in await user.press("U", "5")
        await user.press("E")
        await user.answer(str(tmp_path / "case"))
        await user.press("e")
        await user.answer(str(tmp_path / "broken.onnx"))
        assert "broken step" in user.session.notice
        await user.press("p", "e")
        await user.answer(str(tmp_path / "sound.onnx"))
    assert (tmp_path / "case" / "inputs.npz").exists()
    original = load(SAMPLES["bug-softmax-slice"].path)
    inputs = {original.inputs[0].name: np.linspace(-1, 1, 12).reshape(2, 6)}
    (expected,) = evaluate(original, inputs).values()
    for name, agrees in (("sound.onnx", True), ("broken.onnx", False)):
        (result,) = evaluate(load(tmp_path / name), inputs).values()
        assert np.allclose(result, expected) == agrees


@piloted
async def test_a_saved_pass_file_reruns_and_a_bad_one_keeps_the_old_run(tmp_path):
    onnx.save(proto(CHAIN), tmp_path / "chain.onnx")
    rules = tmp_path / "mine.py"
    rules.write_text(DROP.format(("Identity", "Relu")))
    plan = Plan(str(tmp_path / "chain.onnx"), passes=("mine",), pass_files=(rules,))

    async def save(text):
        _read_once.cache_clear()  # a real rerun has a new process
        runs = len(user.link.plans)
        rules.write_text(text)
        os.utime(rules, (runs, runs))
        while len(user.link.plans) == runs:
            await user.pilot.pause(0.02)
        await user.settle()
        return user.screen

    async with debugging(plan) as user:
        assert "step 2/2" in await user.press("f")
        assert "saw Relu" in await user.press("6")
        assert "saw Identity" not in user.screen
        assert "step 1/1" in await save(DROP.format("Relu"))
        assert "✗ broken" in user.screen
        assert "SyntaxError" in await save("def broken(:")
        assert "step 1/1" in user.screen
        assert "✓ preserved" in await save(DROP.format("Identity"))


@piloted
async def test_a_lesson_beside_a_model(tmp_path):
    onnx.save(proto(CHAIN), tmp_path / "chain.onnx")
    (tmp_path / "chain.lesson.toml").write_text(
        'intro = "Welcome."\n[[note]]\nrule = "one-to-one"\nask = "Guess."\ntext = "Renamed."'
    )
    async with debugging(Plan(str(tmp_path / "chain.onnx"), passes=("expand",))) as user:
        assert "Welcome." in user.screen
        assert "What happens next? Guess." in user.screen
        assert "Guess." not in await user.press("I")
        assert "Guess." in await user.press("n")
        assert "step 0/" in user.screen
        assert "Renamed." in await user.press("n")
        assert "Renamed." not in await user.press("i")


def test_a_change_inside_a_body_is_shown_as_a_diff(tmp_path):
    text = """g (bool c, float[2] x) => (float[2] y) {
        y = If(c) <then_branch = a () => (float[2] p) { p = OP(x) },
                   else_branch = b () => (float[2] q) { q = Neg(x) }> }"""
    for op in ("Relu", "Tanh"):
        onnx.save(proto(text.replace("OP", op)), tmp_path / f"{op}.onnx")
    seen = "".join(screens(Plan(str(tmp_path / "Relu.onnx"), against=tmp_path / "Tanh.onnx")))
    assert "reconstructed" in seen
    assert "− p = Relu(x)" in " ".join(seen.split())
    assert "+ p = Tanh(x)" in " ".join(seen.split())


def state_of(session):
    parts = "cursor", "run", "scroll", "options", "teaching", "stops"
    return [dict(vars(part)) for part in (session, *(getattr(session, name) for name in parts))]


@pytest.mark.parametrize("sample", [None, "transformer-block", "bug-lost-consumer"])
def test_no_sequence_of_moves_breaks_the_screen(sample):
    session = Session(Plan(sample or "still-loading.onnx"))
    engine = Engine(session.run.take)
    if sample:
        engine.run(session.plan)
        session.adopt(session.plan, session.run, 0)
    rng = random.Random(sample or "")
    moves = [command.run for command in ALL if callable(command.run)]
    for _ in range(200):
        rng.choice(moves)(session)
        state = state_of(session)
        frame = Frame(session, *rng.choice([(80, 24), (160, 48), (44, 13)]))
        assert state_of(session) == state, "drawing must change nothing"
        page, session.scroll = frame.page, frame.scroll
        if page.move:
            page.move(rng.choice([-1, 0, 0, 1, 9]))
        if question := page.question:
            engine.answer(question)
            assert "A fault" not in str(session.run.reply(question))
