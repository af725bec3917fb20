import random

from patchstep.tui.draw.lanes import LONGEST_WIRE, Folds, Lanes, rows_of
from patchstep.tui.draw.step import draw_graph
from patchstep.tui.draw.text import Drawing
from support.traces import change, history, node, step


def text(nodes, width=60):
    return str(Drawing(draw_graph(history(nodes).after(0), width))).splitlines()


def test_each_row_is_joined_to_exactly_its_producers():
    for seed in range(200):
        rng = random.Random(seed)
        nodes = [
            node(id, f"Op{id}", *rng.sample(range(max(id - 5, 0), id), min(id, rng.randint(0, 3))))
            for id in range(30)
        ]
        holders = {}
        for each, row in zip(nodes, text(nodes), strict=True):
            lanes = dict(enumerate(row[1 : row.index("Op")][::2]))
            own = next(lane for lane, glyph in lanes.items() if glyph == "●")
            joined = [lane for lane, glyph in lanes.items() if glyph in "●╯╰┴├┤┼"]
            assert {holders[lane] for lane in joined if lane in holders} == {
                wire[0] for wire in each.inputs
            }
            holders = {lane: id for lane, id in holders.items() if lanes[lane] in "│├┤┼"}
            if any(wire[0] == each.id for other in nodes for wire in other.inputs):
                holders[own] = each.id


def test_a_far_wire_is_named_instead_of_drawn():
    far = LONGEST_WIRE + 5
    nodes = [node(0, "A", name="mask"), node(1, "B"), *(node(k, "B", k - 1) for k in range(2, far))]
    assert "Add(•, ↑mask)" in text([*nodes, node(far, "Add", far - 1, 0)])[-1]


def test_a_window_is_drawn_as_it_is_in_the_whole():
    nodes = [node(id, "Op", *range(max(id - 2, 0), id)) for id in range(100)]
    graph = history(nodes).after(0)
    window = Lanes(graph, rows_of(graph, graph, Folds()), 40, 50).draw(60, (graph, graph))
    assert str(Drawing(window)).splitlines() == text(nodes)[40:50]


def test_removed_nodes_keep_their_rows_and_scopes_fold():
    names = ["x", "/a/b/one", "/a/b/two", "/a/three", "y"]
    nodes = [node(id, "Op", *range(id)[-1:], name=name) for id, name in enumerate(names)]
    before, after, _ = history(nodes, step(change(node(4, "Op", 2), removed=[3]))).around(1, 0)
    assert [row.id for row in rows_of(before, after, Folds())] == [0, 1, 2, 3, 4]
    assert [row.id for row in rows_of(after, after, Folds())] == [0, 1, 2, 4]
    assert [row.id for row in rows_of(before, before, Folds(frozenset({"/a/b"})))] == [0, 2, 3, 4]
    assert [row.id for row in rows_of(before, before, Folds(frozenset({"/a"})))] == [0, 3, 4]


def test_scopes_come_from_slashes_or_else_dots():
    names = {"/a/layer.0/Add.sum": "/a/layer.0", "layer1.0.conv": "layer1/0", "/Add": "", "x": ""}
    assert {name: node(0, "Op", name=name).scope for name in names} == names
