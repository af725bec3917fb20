"""The Changes view, comparing two steps, and the groups in the list of steps."""

from functools import partial

import pytest

from patchstep.passes.expand import EXPAND
from patchstep.passes.write import WRITE
from patchstep.tui.debugger.frame import Frame
from patchstep.tui.debugger.session import Session
from patchstep.tui.debugger.views.changes import Compared, compared_span
from patchstep.tui.debugger.views.timeline import fold_group
from patchstep.tui.draw.changes import Changes, draw_changes
from patchstep.tui.draw.text import Drawing, widest
from patchstep.tui.outline import NameRange
from patchstep.tui.plan import Plan
from patchstep.tui.trace.difference import LOWERING, WRITING, difference
from patchstep.tui.trace.messages import Loaded, Nodes, Revised
from patchstep.tui.trace.records import FindingRecord
from support.cli import patchstep
from support.debugger import debugging, piloted
from support.scripted import ScriptedEngine
from support.traces import change, node, step

story = partial(debugging, Plan("story.onnx"), engine=ScriptedEngine)


def layers():
    """Six layers, in each of which two rules take turns."""
    session = Session(Plan("layers.onnx"))
    names = [
        f"/encoder/layer.{layer}/{place}"
        for layer in range(6)
        for place in (
            "attention/output/LayerNorm/Add_1",
            "intermediate/Erf",
            "output/LayerNorm/Add_1",
        )
    ]
    nodes = [node(id, "Add", name=name) for id, name in enumerate(names)]
    session.run.take(Nodes(tuple(nodes)))
    session.run.take(Loaded(len(nodes), 0))
    for id, name in enumerate(names):
        rule, op = ("gelu", "Gelu") if "Erf" in name else ("fuse", "LayerNormalization")
        fused = change(node(100 + id, op), removed=[id])
        session.run.take(step(fused, rule=rule, subject=name))
    return session


def screen(session, view, width=80, height=24):
    session.show(view)
    return str(Drawing(Frame(session, width, height).lines))


def test_the_passes_that_only_lower_are_known_by_their_names():
    assert (EXPAND.name, WRITE.name) == (LOWERING, WRITING)


@pytest.mark.parametrize(
    ("stem", "names", "expected"),
    [
        ("layer./Add", ["layer.9/Add_1", "layer.10/Add_1"], "layer.{9…10}/Add_1"),
        ("norm", ["norm", "norm_1", "norm_12"], "norm_{0…12}"),
        ("norm", ["norm_2", "norm"], "norm_{0…2}"),
        ("a", ["a_1_07", "a_2_07"], "a_{1…2}_07"),
    ],
)
def test_one_name_stands_for_those_that_differ_in_numbers(stem, names, expected):
    together = NameRange(stem)
    for name in names:
        together.add(name)
    assert str(together) == expected


def test_a_rewrite_is_grouped_over_its_layers_though_rules_take_turns():
    session = layers()
    session.go(3)
    steps = screen(session, "steps", 100, 36)
    assert "▹ fuse ×6 /encoder/layer.{0…5}/attention/output/LayerNorm/Add_1" in steps
    assert "▾ fuse ×6 /encoder/layer.{0…5}/output/LayerNorm/Add_1" in steps
    assert "▹ gelu ×6 /encoder/layer.{0…5}/intermediate/Erf" in steps
    sidebar = "".join(line[:33] for line in screen(session, "patch", 160, 48).splitlines())
    assert all(f"layer.{layer}" in sidebar for layer in range(6))


def test_a_folded_group_still_shows_its_broken_step():
    session = layers()
    session.run.take(Revised(9, FindingRecord("broken", "it differs")))
    session.go(3)
    for _ in range(3):
        fold_group(session, close=True)
        assert 9 in session.run.outline.rows(3)
        assert 6 not in session.run.outline.rows(3)
    assert "✗ step 9 broken  fuse" in screen(session, "changes")


def test_the_whole_run_is_told_on_one_small_screen():
    changes = " ".join(screen(layers(), "changes").split())
    for text in (
        "12 Add replaced by LayerNormalization",
        "fuse ×12 each Add → LayerNormalization",
        "Add 18 → 0",
        "Gelu 0 → 6",
        "tidy 18",
    ):
        assert text in changes


def test_the_selected_row_is_in_sight_at_any_size():
    history = layers().run.history
    changes = Changes(history, difference(history, 0, 18))
    for width, height in (37, 9), (77, 9), (77, 16), (123, 12), (123, 36):
        for row in range(sum(section.size for section in changes.sections)):
            lines = draw_changes(changes, "Run", "", width, height, row)
            assert widest(lines) <= width
            assert len(lines) <= height
            assert str(Drawing(lines)).count("▸") == 1


@piloted
async def test_enter_goes_to_a_finding_to_a_pass_and_to_its_steps():
    async with story() as user:
        assert "The whole run" in await user.press("9")
        assert "step 6/7" in await user.press("enter")
        assert "Pass expand" in await user.press("9", "j", "enter")
        assert compared_span(user.session) == (0, 2)
        assert "▸expand" in await user.press("escape")
        assert compared_span(user.session) is None
        assert "step 1/7" in await user.press("enter", "enter")
        assert user.session.view == "steps"
        assert "Pass expand" in await user.press("g", "j", "9")


@piloted
async def test_a_mark_compares_its_step_with_wherever_the_user_stands():
    async with story() as user:
        assert "From step 2 to step 4" in await user.press("n", "n", "v", "n", "n", "9")
        assert "From step 0 to step 2" in await user.press("g")
        assert "The whole run" in await user.press("v")
        await user.press("1", "v", "v")
        assert compared_span(user.session) is None


def test_run_tells_the_net_change_in_words_and_in_json():
    report = patchstep("run", "transformer-block", "--no-check", "--json").json
    for side in "before", "after":
        assert sum(report[f"ops_{side}"].values()) == report[f"nodes_{side}"]
        assert min(report[f"operations_{side}"], report[f"bytes_{side}"]) > 0
    assert report["ops_after"]["MatMul"] > report["ops_before"]["MatMul"]
    assert "EinSum" not in report["ops_after"]
    told = f"MatMul {report['ops_before']['MatMul']} → {report['ops_after']['MatMul']}"
    assert told in patchstep("run", "transformer-block", "--no-check").out


def test_a_large_screen_tells_where_the_changes_lie():
    session = layers()
    session.options.of(Compared).mark = 0
    session.go(3)
    where = " ".join(screen(session, "changes", 160, 48).partition("Where ─")[2].split())
    assert "+3 −3" in where


def test_nodes_that_compute_on_sizes_count_alike_in_model_and_changes():
    session = Session(Plan("sizes.onnx"))
    nodes = [node(0, "Input", kind="input")]
    for id in range(1, 9, 2):
        scope = f"/{'first' if id < 5 else 'second'}"
        nodes.append(node(id, "Shape", 0, kind="shape", name=f"{scope}/s{id}"))
        nodes.append(node(id + 1, "Exp" if id < 5 else "Pad", id - 1, id, name=f"{scope}/e{id}"))
    rewired = nodes[8]._replace(inputs=((6, 0), (5, 0)))
    for message in Nodes(tuple(nodes)), Loaded(8, 0), step(change(rewired, removed=[7])):
        session.run.take(message)
    model, changes = (" ".join(screen(session, v, 160, 48).split()) for v in ("model", "changes"))
    assert "Shape 4" in model
    assert "Shape 4 → 3" in changes
    assert "second −1" in changes
