"""Golden screens. After a deliberate change, run with UPDATE_SCREENS=1 and read the diff."""

import os
from pathlib import Path

import pytest

from patchstep.tui.debugger.frame import Frame
from patchstep.tui.debugger.session import Session
from patchstep.tui.debugger.views import VIEWS
from patchstep.tui.debugger.views.values import ValuesOptions
from patchstep.tui.draw.text import Drawing, length
from patchstep.tui.plan import Plan
from support.scripted import STEPS, ScriptedEngine

SHOWN_AT = {
    "patch": [0, 1, 4, 5, 6],
    "picture": [2, 3, 4, 5],
    "graph": [4],
    "node": [4],
    "values": [6],
    "code": [6],
    "check": [6, 7],
    "steps": [2],
}


@pytest.fixture
def session():
    return Session(Plan("story.onnx"))


@pytest.fixture
def frame_of(session):
    engine = ScriptedEngine(session.run.take)
    engine.run(session.plan)

    def frame(view, number, width, height):
        session.show(view)
        session.go(number)
        if question := Frame(session, width, height).page.question:
            engine.answer(question)
        return Frame(session, width, height).lines

    return frame


@pytest.mark.parametrize("size", [(80, 24), (160, 48)], ids=str)
@pytest.mark.parametrize("view", SHOWN_AT)
def test_golden_screen(frame_of, view, size):
    screens = "\n\n".join(str(Drawing(frame_of(view, n, *size))) for n in SHOWN_AT[view]) + "\n"
    golden = Path(__file__).parent / "screens" / f"{view}-{size[0]}x{size[1]}.txt"
    if os.environ.get("UPDATE_SCREENS"):
        golden.write_text(screens, encoding="utf-8")
    assert screens == golden.read_text(encoding="utf-8")


def test_drawing_the_values_changes_nothing_until_they_are_shown(session, frame_of):
    frame_of("values", 6, 80, 24)
    assert session.options.of(ValuesOptions) == ValuesOptions()
    Frame(session, 80, 24).on_shown(session)
    assert session.options.of(ValuesOptions).drawn


@pytest.mark.parametrize("size", [(20, 3), (40, 12), (61, 19), (101, 31), (124, 14), (300, 90)])
def test_every_view_fills_any_window_and_shows_the_step(frame_of, size):
    for view in VIEWS:
        for number in range(len(STEPS) + 1):
            lines = frame_of(view, number, *size)
            assert [length(line) for line in lines] == [size[0]] * size[1]
            assert f"step {number}/{len(STEPS)}" in str(Drawing(lines))
