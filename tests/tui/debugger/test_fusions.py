"""Fusions as the Patch view shows them, in a model with an exporter's names."""

import re

import pytest

from patchstep.tui.debugger.frame import Frame
from patchstep.tui.debugger.session import Session
from patchstep.tui.draw.text import Drawing
from patchstep.tui.plan import Plan
from patchstep.tui.trace.messages import Loaded, Nodes
from support.traces import change, node, step

NORM = "/encoder/layer.0/output/LayerNorm"
SELF = "/encoder/layer.1/attention/self"
PARTS = ("query", "key", "value")
SIZES = [(80, 24), (100, 30), (124, 40), (160, 48)]


def weight(id, name, fact):
    return node(id, "Const", kind="const", name=name, fact=fact)


def layer_norm():
    x = node(1, "Add", name="/encoder/layer.0/output/Add")
    weights = [weight(2, "layer.0.LayerNorm.weight", "f32[384]"), weight(3, "n.bias", "f32[384]")]
    chain = [
        ("ReduceMean", 1),
        ("Sub", 1, 4),
        ("Pow", 5),
        ("ReduceMean_1", 6),
        ("Add", 7),
        ("Sqrt", 8),
        ("Div", 5, 9),
        ("Mul", 10, 2),
        ("Add_1", 11, 3),
    ]
    nine = [
        node(id, name.partition("_")[0], *inputs, name=f"{NORM}/{name}")
        for id, (name, *inputs) in enumerate(chain, 4)
    ]

    def readers(source):
        return [
            node(id, "MatMul", source, name=f"{SELF}/{part}/MatMul")
            for id, part in enumerate((*PARTS, "skip"), 20)
        ]

    fused = node(13, "LayerNormalization", 1, 2, 3, name="LayerNorm_0", detail="epsilon 1e-12")
    return [x, *weights, *nine, *readers(12)], change(fused, *readers(13), removed=range(4, 13))


def projections():
    nodes = [node(1, "Add", name=f"{NORM}/Add_1")]
    added = [
        weight(50, "qkv.const", "f32[384,1152]"),
        weight(51, "qkv.const", "f32[1152]"),
        node(52, "MatMul", 1, 50, name=f"{SELF}/qkv.matmul"),
        node(53, "Add", 51, 52, name=f"{SELF}/qkv.add"),
        node(54, "Split", 53, name=f"{SELF}/qkv.split", detail="axis 2", outputs=3),
    ]
    removed = []
    for slot, part in enumerate(PARTS):
        id = 10 * slot + 10
        nodes += [
            weight(id, f"onnx::MatMul_{id}", "f32[384,384]"),
            weight(id + 1, f"layer.1.{part}.bias", "f32[384]"),
            node(id + 2, "MatMul", 1, id, name=f"{SELF}/{part}/MatMul"),
            node(id + 3, "Add", id + 1, id + 2, name=f"{SELF}/{part}/Add"),
            node(60 + slot, "Reshape", id + 3, name=f"{SELF}/Reshape_{slot}"),
        ]
        added.append(nodes[-1]._replace(inputs=((54, slot),)))
        removed += range(id, id + 4)
    return nodes, change(*added, removed=removed)


def session_at(nodes, patch):
    session = Session(Plan("model.onnx"))
    for message in (Nodes(tuple(nodes)), Loaded(len(nodes), 1), step(patch)):
        session.run.take(message)
    session.show("patch")
    session.go(1)
    return session


def shown(session, size):
    """The rows of the view that are on the screen."""
    frame = Frame(session, *size)
    return str(Drawing(frame.page.lines(0, frame.body_height)))


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_nine_nodes_and_their_fusion_are_on_one_screen(size):
    text = shown(session_at(*layer_norm()), size)
    assert len(re.findall(r"− \w", text)) == 9
    assert text.count("+ LayerNormalization") == text.count(f"in {NORM}\n") == 1
    assert re.search(r"− Mul\(•, weight", text)
    assert text.count("~ 4 readers") == 2
    assert size[0] < 160 or re.search(r"~ 4 readers.*~ 4 readers", text)  # level with each other


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_three_projections_keep_the_names_that_tell_them_apart(size):
    text = shown(session_at(*projections()), size)
    assert f"in {SELF}\n" in text
    assert [text.count(part) for part in PARTS] == [2, 2, 2]
    assert re.findall(r"\+ (\w+)", text) == ["MatMul", "Add", "Split"]
    assert len(re.findall(r"~ Reshape", text)) == 6


def test_plus_unfolds_the_readers_and_minus_folds_them():
    session = session_at(*layer_norm())
    session.cursor.select(22)
    assert re.search(r"▸.{0,6}~ 4 readers", shown(session, (160, 48)))
    Frame(session, 160, 48).page.actions["+"].run()
    text = shown(session, (160, 48))
    assert "readers" not in text
    assert all(part in text for part in PARTS)
    Frame(session, 160, 48).page.actions["-"].run()
    assert "4 readers" in shown(session, (160, 48))


def test_a_patch_that_cannot_fit_scrolls_to_every_node():
    session = session_at(*layer_norm())
    session.cursor.select(1)
    seen = set()
    for _ in range(12):
        frame = Frame(session, 44, 14)
        assert "▸" in str(Drawing(frame.lines[5:-2]))
        seen.add(session.cursor.selected_id)
        frame.page.move(1)
    assert seen == {1, *range(4, 14), 20}
