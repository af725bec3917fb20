"""The drawn characters are read back, as an eye would, and compared with the graph."""

import random
import re

import pytest

from patchstep.tui.draw.boxes import Boxes
from patchstep.tui.draw.scene import Scene
from patchstep.tui.draw.scene_labels import Labels
from patchstep.tui.draw.text import Drawing, widest
from support.traces import change, history, node, nodes_of, step

STEPS = {"U": (0, -1), "D": (0, 1), "L": (-1, 0), "R": (1, 0)}
OPPOSITE = {"U": "D", "D": "U", "L": "R", "R": "L"}
ARMS = {
    "│": "UD",
    "─": "LR",
    "╭": "DR",
    "╮": "DL",
    "╰": "UR",
    "╯": "UL",
    "├": "UDR",
    "┤": "UDL",
    "┬": "DLR",
    "┴": "ULR",
    "┼": "UDLR",
}


def random_patch(rng):
    """Some nodes go, some come, and whoever read a node that went reads another."""
    ids = list(range(1, rng.randint(4, 14)))
    fates = {id: rng.choice("kkra") if id > 1 else "k" for id in ids}
    counts = {id: rng.choice([1, 1, 1, 2, 3]) for id in ids}

    def wire(id, fate):
        source = rng.choice([other for other in ids if other < id and fates[other] in "k" + fate])
        return source, rng.randrange(counts[source])

    before, after = [], []
    for id in ids:
        slots = range(rng.choice([0, 1, 1, 2, 2, 3, 4]) if id > 1 else 0)
        old = [wire(id, "r") for _ in slots]
        new = [w if fates[w[0]] == "k" and rng.random() < 0.8 else wire(id, "a") for w in old]
        look = {"detail": "x" * rng.randrange(12), "outputs": counts[id], "fact": "f" * id}
        if fates[id] != "a":
            before.append(node(id, f"Op{id}_", *old, **look))
        if fates[id] != "r":
            after.append(node(id, f"Op{id}_", *new, **look))
    patch = change(*after, removed=[id for id in ids if fates[id] == "r"])
    return Scene(*history(before, step(patch)).around(1, 0), hops=1, width=200, also=ids)


def find_boxes(rows, height):
    """Each box's left, top and right, by its node's id."""
    edges = "││" if height == 3 else "[]"
    boxes = {}
    for y, row in enumerate(rows):
        for found in re.finditer(r"Op(\d+)_", row):
            left, right = row.rindex(edges[0], 0, found.start()), row.index(edges[1], found.end())
            boxes[int(found[1])] = left, y - height // 2, right
    return boxes


def follow(rows, x, y, inside):
    """The cells that a wire covers from (x, y) on, and the cells of boxes in which it ends."""
    ends, covered, pending = set(), set(), [(x, y, "D")]
    while pending:
        x, y, heading = pending.pop()
        if (x, y) in inside:
            assert heading == "D"
            ends.add((x, y))
            continue
        arms = ARMS[rows[y][x]]
        if rows[y][x] == "│" and heading in "LR":
            arms = "LR"  # it passes under another wire
        assert OPPOSITE[heading] in arms
        covered.add((x, y))
        for arm in arms.replace(OPPOSITE[heading], ""):
            assert arm != "U"
            pending.append((x + STEPS[arm][0], y + STEPS[arm][1], arm))
    return covered, ends


@pytest.mark.parametrize("tall", [3, 1])
def test_wires_join_the_right_ports_and_cross_no_box(tall):
    for seed in range(250):
        rng = random.Random(seed)
        scene = random_patch(rng)
        boxes = Boxes(scene, Labels(scene), (0, 1), rng.choice([60, 200]), tall)
        places = []
        for side, graph in enumerate(scene.sides):
            rows = [row.ljust(400) for row in str(Drawing(boxes.draw(side))).splitlines()] + [
                " " * 400
            ]
            found = find_boxes(rows, tall)
            places.append(found)
            assert set(found) == {each.id for each in nodes_of(graph)}
            inside = {
                (x, y): id
                for id, (left, top, right) in found.items()
                for x in range(left, right + 1)
                for y in range(top, top + tall)
            }
            arrivals, wires = {id: [] for id in found}, set()
            for id, (left, top, right) in found.items():
                below = rows[top + tall]
                exits = [x for x in range(left, right + 1) if below[x] in "│╎"]
                assert len(exits) == len(scene.nodes[side][id].outputs), seed
                for slot, x in enumerate(exits):
                    if below[x] == "│":
                        covered, ends = follow(rows, x, top + tall, inside)
                        wires |= covered
                        for end in ends:
                            assert end[1] == found[inside[end]][1], seed
                            arrivals[inside[end]].append((end[0], (id, slot)))
            for id, ports in arrivals.items():
                assert tuple(wire for _, wire in sorted(ports)) == graph[id].inputs, seed
                if tall == 3 and len(ports) > 1:
                    digits = "".join(rows[found[id][1]][x] for x, _ in sorted(ports))
                    assert digits == "0123"[: len(ports)]
            drawn = {(x, y) for y, row in enumerate(rows) for x, c in enumerate(row) if c in ARMS}
            assert drawn - inside.keys() == wires, seed
        assert all(places[0][id] == places[1][id] for id in places[0].keys() & places[1].keys())


def drawn(nodes, patch, side=1, hops=1, width=78):
    scene = Scene(*history(nodes, step(patch)).around(1, 0), hops, width)
    return Boxes(scene, Labels(scene), (0, 1), width, 3).draw(side)


def test_constants_fold_into_the_label_in_operand_order():
    nodes = [node(1, "Input", kind="input"), node(2, "Const", kind="const", value="0.5")]
    nodes += [node(3, "Div", 2, 1), node(5, "Output", 3, kind="output")]
    patch = change(node(4, "Neg", 1), node(5, "Output", 4, kind="output"), removed=[2, 3])
    text = str(Drawing(drawn(nodes, patch, side=0)))
    assert "− Div(0.5, •)" in text
    assert "Const" not in text


def test_swapping_two_nodes_is_drawn_although_the_union_has_a_cycle():
    nodes = [node(1, "A"), node(2, "B", 1), node(3, "C", 2)]
    patch = change(node(3, "C", 1, rank=1.5), node(2, "B", 3))
    for side in (0, 1):
        assert re.findall("[ABC]", str(Drawing(drawn(nodes, patch, side)))).count("B") == 1


def test_long_and_wide_names_keep_the_box_whole():
    nodes = [node(1, "A", name="层" * 80), node(2, "B", 1, detail="层" * 80, name="e\u0301\x1b[2J")]
    lines = drawn(nodes, change(node(3, "C", 1), removed=[2]), side=0, width=50)
    assert widest(lines) <= 50
    assert len({widest([line]) for line in lines[4:7]}) == 1
    assert "\x1b" not in str(Drawing(lines))


def test_a_huge_patch_is_cut_down_and_says_so():
    nodes = [node(1, "A"), *(node(id, "B", id - 1) for id in range(2, 500))]
    scene = Scene(
        *history(nodes, step(change(removed=range(2, 500)))).around(1, 0), hops=1, width=80
    )
    assert len(scene.order) < 50
    assert scene.left_out == 498 - 40
