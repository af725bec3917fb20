import random

import pytest

from patchstep.tui.draw.minimap import HERE, draw_strip
from patchstep.tui.draw.overview import draw_overview
from patchstep.tui.draw.text import Drawing, length, plain
from patchstep.tui.trace.blocks import Blocks
from support.traces import change, history, node, step


class Model:
    def __init__(self, named):
        self.nodes, self.named = [], named

    def add(self, label, *inputs, scope="", **more):
        id = len(self.nodes) + 1
        name = f"/{scope}/{label}_{id}" if scope and self.named else None
        self.nodes.append(node(id, label, *inputs, name=name, **more))
        return id

    def weighted(self, label, x, scope, size=8):
        weight = self.add("Const", kind="const", fact=f"f32[{size},{size}]", bytes=4 * size**2)
        return self.add(label, x, weight, scope=scope, operations=1000)

    def chain(self, x, labels, scope=""):
        for label in labels.split():
            x = self.add(label, x, scope=scope)
        return x


def transformer(named, layers=4):
    m = Model(named)
    ids, mask = m.add("Input", kind="input"), m.add("Input", kind="input")
    mask = m.chain(mask, "Unsqueeze Cast Neg")
    x = m.chain(m.weighted("Gather", ids, "embed"), "Norm", "embed")
    for n in range(layers):
        at = f"enc/layer.{n}/attention"
        q, k, v = (m.weighted("MatMul", x, f"{at}/{each}") for each in "qkv")
        scores = m.add("Add", m.add("MatMul", q, k, scope=at), mask, scope=at)
        y = m.weighted("MatMul", m.add("MatMul", m.chain(scores, "Softmax", at), v, scope=at), at)
        x = m.chain(m.add("Add", x, y, scope=at), "Norm", at)
        at = f"enc/layer.{n}/mlp"
        y = m.weighted("MatMul", m.chain(m.weighted("MatMul", x, at), "Gelu", at), at)
        x = m.chain(m.add("Add", x, y, scope=at), "Norm", at)
    m.add("Output", m.weighted("Gemm", x, "head"), kind="output")
    return m.nodes


def resnet(named):
    m = Model(named)
    x = m.chain(m.weighted("Conv", m.add("Input", kind="input"), "stem"), "Relu MaxPool", "stem")
    for stage, count in enumerate((3, 4, 6, 3)):
        for n in range(count):
            at, y, size = f"stages.{stage}/layers.{n}", x, 8 << stage
            for _ in range(3):
                y = m.chain(m.weighted("Conv", y, at, size), "Norm", at)
            skip = x if n else m.chain(m.weighted("Conv", x, at, size), "Norm", at)
            x = m.chain(m.add("Add", y, skip, scope=at), "Relu", at)
    m.add("Output", m.weighted("Gemm", m.chain(x, "Pool", "head"), "head"), kind="output")
    return m.nodes


def drawn(blocks, number=0, marks=None):
    graph = blocks.history.after(number)
    return str(Drawing(draw_overview(blocks, blocks.root, graph, 77, 17, marks).lines))


def repeat_of(blocks):
    (repeat,) = (part for part in blocks.root.parts if part.repeats)
    return repeat


@pytest.mark.parametrize("named", [True, False])
def test_layers_are_drawn_once_and_the_mask_stands_aside(named):
    blocks = Blocks(history(transformer(named)))
    assert [copy.size for copy in repeat_of(blocks).parts] == [15] * 4
    text = drawn(blocks)
    assert ("enc/layer.* ×4" if named else "layer: attention + MLP ×4") in text
    assert " setup " in text
    assert "differ" not in text
    assert len(text.splitlines()) <= 17


@pytest.mark.parametrize("named", [True, False])
def test_stages_of_different_sizes_are_one_repeat(named):
    blocks = Blocks(history(resnet(named)))
    assert [copy.size for copy in repeat_of(blocks).parts] == [26, 34, 50, 26]
    assert "×4 sizes differ" in drawn(blocks)


def test_a_node_that_lost_its_name_stays_in_its_layer():
    nodes = [n._replace(name=f"fused{n.id}") if n.label == "Gelu" else n for n in transformer(True)]
    blocks = Blocks(history(nodes))
    gelu = next(n for n in nodes if n.label == "Gelu")
    assert [block.name for block in blocks.homes[gelu.id].path()][2:4] == ["layer.0", "mlp"]


def test_a_fusion_is_counted_and_marked_in_its_layer():
    nodes = transformer(True)
    gelu = [n for n in nodes if n.label == "Gelu"][2]
    product, reader = nodes[gelu.id - 2], nodes[gelu.id + 1]
    fused = node(999, "Fused", *product.inputs, rank=gelu.rank, operations=7)
    reader = reader._replace(inputs=((999, 0), reader.inputs[1]))
    past = history(nodes, step(change(fused, reader, removed=[product.id, gelu.id])))
    blocks = Blocks(past)
    blocks.follow()
    copies = repeat_of(blocks).parts
    assert [blocks.totals(copy, past.after(1)).nodes for copy in copies] == [15, 15, 14, 15]
    assert blocks.totals(copies[2], past.after(0)).nodes == 15
    marks = blocks.marked([(999, "added"), (gelu.id, "removed"), (product.id, "removed")])
    assert "×4 ops differ +1 −2" in drawn(blocks, 1, marks)
    marks.put("removed", {gelu.id})
    assert marks.get(copies[2]) == {"added": 1, "removed": 1}
    assert not marks.get(copies[1])
    place = [(blocks.homes[999].first, 1)]
    strip = plain(draw_strip(blocks, {HERE: place}, 78))
    assert (len(strip), strip.partition("●")[0].count("┼")) == (78, 2)


def test_a_step_in_a_body_stays_in_that_body():
    body = 2, "then_branch"
    host = node(2, "If", 1, bodies=("then_branch",), operations=9)
    inner = [node(3, "Neg", 1, body=body, operations=4), node(4, "Exp", 3, body=body, operations=5)]
    fused = node(5, "Fused", 1, body=body, operations=6)
    past = history(
        [node(1, "Input", kind="input"), host, *inner],
        step(change(host._replace(operations=6, revision=1), fused, removed=[3, 4])),
    )
    blocks = Blocks(past)
    blocks.follow()
    (branch,), after = blocks.homes[2].parts, past.after(1)
    assert [part.node for part in blocks.level(branch, after).parts] == [5]
    assert blocks.totals(blocks.root, after).operations == 6
    assert "If +1 −2" in drawn(blocks, 1, blocks.changes(1))


@pytest.mark.parametrize("seed", range(40))
def test_every_node_of_a_random_graph_is_in_one_box_and_wires_run_down(seed):
    rng, m = random.Random(seed), Model(True)
    wires = [m.add("Input", kind="input")]
    for _ in range(rng.randrange(150)):
        scope = "/".join(rng.choices(["a", "b.0", "b.1"], k=rng.randrange(3) * (seed % 2)))
        reads = rng.choices(wires[-rng.choice([1, 3, 30]) :], k=2)
        heavy = rng.random() < 0.3
        label = rng.choice("AB")
        wires.append(
            m.weighted("W", reads[0], scope) if heavy else m.add(label, *reads, scope=scope)
        )
    m.add("Output", wires[-1], kind="output")
    blocks = Blocks(history(m.nodes))
    graph = blocks.history.after(0)
    assert sorted(leaf.node for leaf in blocks.leaves) == wires[1:]
    assert blocks.totals(blocks.root, graph).bytes == sum(n.bytes for n in m.nodes)
    for block in blocks.root.walk():
        parts, flows = blocks.level(block, graph)
        assert all(parts.index(a) < parts.index(b) for a, b, _ in flows if a and b)
        for width in 37, 77:
            lines = draw_overview(blocks, block, graph, width, 17).lines
            assert all(length(line) <= width for line in lines)


def fan_out(m, x, rng):
    return m.add("Concat", *(m.chain(x, "Mul Tanh Neg") for _ in range(500)))


def fan_in(m, x, rng):
    ends = [m.weighted("MatMul", m.add("Input", kind="input"), "") for _ in range(500)]
    for end in ends:
        x = m.add("Add", x, end)
    return x


def nested_skips(m, x, rng):
    skips = [x := m.weighted("Conv", x, "") for _ in range(500)]
    for skip in reversed(skips):
        x = m.add("Add", x, skip)
    return x


def tangle(m, x, rng):
    wires = [x]
    for _ in range(1000):
        near = wires[-rng.choice([1, 2, 5, 40, 1000]) :]
        wires.append(m.add(rng.choice(["Add", "Mul", "Sub"]), wires[-1], rng.choice(near)))
    return wires[-1]


def braid(m, x, rng):
    wires = [x]
    for _ in range(1500):
        wires.append(m.add("Add", *rng.choices(wires[-20:], k=rng.randint(1, 3))))
    return wires[-1]


@pytest.mark.parametrize("shape", [fan_out, fan_in, nested_skips, tangle, braid])
def test_a_wide_graph_has_shallow_blocks(shape):
    m = Model(named=False)
    m.add("Output", shape(m, m.add("Input", kind="input"), random.Random(0)), kind="output")
    root = Blocks(history(m.nodes)).root

    def depth(block):
        return 1 + max(map(depth, block.parts), default=0)

    assert root.size == sum(each.kind == "op" for each in m.nodes)
    assert depth(root) < 30
