"""The net difference of two steps."""

from collections import Counter

import pytest

from patchstep.tui.draw.rewrites import draw_fates, draw_rewrite
from patchstep.tui.draw.text import Drawing, plain
from patchstep.tui.trace.difference import difference
from support.cli import patchstep
from support.traces import change, history, node, step


def folded_batch_norm():
    loaded = [
        node(0, "Input", kind="input"),
        node(1, "MatMul", 0, name="m", operations=64),
        node(2, "Const", kind="const", name="w", bytes=32),
        node(3, "Conv", 1, 2, name="c", operations=100),
        node(4, "BatchNormalization", 3, name="b", operations=16),
        node(5, "Relu", 4, name="r"),
    ]
    lowered = change(
        node(6, "EinSum", 0, name="m", operations=64),
        node(3, "Conv", 6, 2, name="c", operations=100),
        removed=[1],
    )
    expanded = change(
        node(7, "Mul", 3, operations=8),
        node(8, "Add", 7, operations=8),
        node(5, "Relu", 8, name="r"),
        removed=[4],
    )
    folded = change(
        node(9, "Const", kind="const", name="w2", bytes=40),
        node(10, "Conv", 6, 9, name="c", operations=100),
        node(5, "Relu", 10, name="r"),
        removed=[2, 3, 7, 8],
    )
    return history(
        loaded,
        step(lowered, pass_name="expand"),
        step(expanded, pass_name="expand"),
        step(folded, rule="fold"),
    )


def test_what_is_made_and_removed_again_or_only_lowered_does_not_show():
    net = difference(folded_batch_norm(), 0, 3)
    assert (net.added, net.removed, net.changed) == ({9}, {2, 4}, {10})
    assert net.before[:3] == (4, 180, 32)
    assert net.after[:3] == (3, 164, 40)
    assert net.after.ops == {"MatMul": 1, "Conv": 1, "Relu": 1}
    assert [(each.rule, each.new) for each in net.rewrites] == [
        ("fold", Counter(["Conv"])),
        ("rule", Counter(["Add", "Mul"])),
    ]


def told(trace, start, end, width=80, height=None):
    return str(Drawing(draw_fates(difference(trace, start, end), width, height))).splitlines()


def test_a_node_is_followed_through_its_expansion():
    trace = folded_batch_norm()
    assert told(trace, 0, 1) == []
    assert told(trace, 0, 2) == ["1 BatchNormalization expanded into core ops"]
    assert told(trace, 0, 3) == told(trace, 2, 3) == ["1 BatchNormalization folded into Conv"]


@pytest.mark.parametrize(
    ("taken", "made", "expected"),
    [
        ("Erf Mul Mul Add", "Gelu", ["4 nodes fused into Gelu: 2 Mul, 1 Erf, 1 Add"]),
        ("Gemm", "MatMul Add", ["1 Gemm replaced by Add + MatMul"]),
        ("MatMul Add Mul", "MatMul Add", ["1 Mul folded into Add + MatMul"]),
        ("Reshape Reshape", "Reshape", ["1 Reshape merged into a like node"]),
        ("Conv Slice Slice", "Conv Conv", ["1 Conv split into parts", "2 Slice removed"]),
        ("Mul", "Abs Mul", ["1 Abs added"]),
        ("Sqrt Div", "Const", ["1 Sqrt and 1 Div folded into constants and sizes"]),
        ("Relu", "A B C D", ["1 Relu replaced by other ops"]),
        ("Gemm", "Gemm", []),
    ],
)
def test_fates_in_words(taken, made, expected):
    old = [node(id, op, operations=1) for id, op in enumerate(taken.split())]
    new = [
        node(id, op, operations=1, kind="const" if op == "Const" else "op")
        for id, op in enumerate(made.split(), 10)
    ]
    assert told(history(old, step(change(*new, removed=range(len(old))))), 0, 1) == expected


def test_a_node_that_comes_and_goes_has_no_fate():
    trace = history([node(0, "Neg")], step(change(node(1, "Abs"))), step(change(removed=[1])))
    assert (told(trace, 0, 1), told(trace, 0, 2)) == (["1 Abs added"], [])


def test_the_fate_of_most_nodes_is_told_however_few_the_lines():
    loaded = [node(id, op) for id, op in enumerate(["Erf", "Mul", "Relu", *["Cast"] * 9])]
    fused, replaced = change(node(20, "Gelu"), removed=[0, 1]), change(node(21, "Elu"), removed=[2])
    trace = history(loaded, step(fused), step(replaced), step(change(removed=range(3, 12))))
    assert told(trace, 0, 3, height=2) == [
        "1 Erf and 1 Mul fused into Gelu",
        "9 Cast removed; 1 more changed",
    ]


def test_a_rule_has_one_row_which_is_cut_between_ops():
    loaded = [node(id, op) for id, op in enumerate(["Shape", "Shape", "Concat", "Cast"])]
    first, second = change(removed=[0, 1]), change(node(9, "Sizes"), removed=[2, 3])
    trace = history(loaded, step(first), step(second, pass_name="other"))
    (rewrites,) = difference(trace, 0, 2).rewrites
    assert plain(draw_rewrite(rewrites, 60)) == "−2 Shape, −1 Cast, −1 Concat, +1 Sizes"
    assert plain(draw_rewrite(rewrites, 26)) == "−2 Shape, −1 Cast, …"


def test_any_two_steps_in_either_order():
    trace = folded_batch_norm()
    net = difference(trace, 3, 2)
    assert (net.added, net.removed, net.changed) == ({9}, {2, 7, 8}, {10})
    assert difference(trace, 0, 2).added == {7, 8}
    net = difference(trace, 0, 1)
    assert (net.added, net.removed, net.changed, net.rewrites) == (set(), set(), set(), [])


def test_another_op_under_the_same_name_is_no_lowering():
    trace = history(
        [node(1, "Relu", name="a")], step(change(node(2, "Elu", name="a"), removed=[1]))
    )
    net = difference(trace, 0, 1)
    assert (net.added, net.removed, net.after.ops) == ({2}, {1}, {"Elu": 1})


def test_a_node_that_is_moved_to_another_producer_is_changed():
    loaded = [node(1, "Abs"), node(2, "Neg"), node(3, "Sub", 1, 2)]
    assert difference(history(loaded, step(change(node(3, "Sub", 2, 1)))), 0, 1).changed == {3}


def test_rewrites_are_alike_only_if_each_takes_the_same_ops():
    loaded = [node(id, label) for id, label in enumerate(["Abs", "Neg"] * 4)]
    removals = [0, 1], [2, 3], [4, 6], [5, 7]
    trace = history(loaded, *(step(change(removed=ids)) for ids in removals))
    assert [each.alike for each in difference(trace, 0, 2).rewrites] == [True]
    assert [each.alike for each in difference(trace, 2, 4).rewrites] == [False]


def test_what_a_fusion_makes_ranks_with_what_it_takes():
    labels = ["Add"] * 9 + ["Mul"] * 3 + ["Relu"]
    fusion = change(node(20, "Attention"), removed=range(12))
    trace = history([node(id, label) for id, label in enumerate(labels)], step(fusion))
    ranked = [("Add", 9, 0), ("Attention", 0, 1), ("Mul", 3, 0), ("Relu", 1, 1)]
    assert difference(trace, 0, 1).ops == ranked


def test_a_changed_node_has_the_id_that_it_has_at_the_later_step():
    rebuilds = (step(change(node(id + 1, "Conv", name="c"), removed=[id])) for id in (1, 2, 3))
    trace = history([node(1, "Conv", name="c")], *rebuilds)
    assert [difference(trace, 0, end).changed for end in (3, 1, 2)] == [{4}, {2}, {3}]


def test_the_nodes_of_bodies_count(tmp_path):
    before, after = tmp_path / "before.onnxtxt", tmp_path / "after.onnxtxt"
    before.write_text("""
        <ir_version: 10, opset_import: ["" : 21]>
        branches (bool c, float[4] x) => (float[4] y) {
            y = If(c) <
                then_branch = a () => (float[4] t) { i = Identity(x)  t = Tanh(i) },
                else_branch = b () => (float[4] e) { e = Exp(x) }>
        }""")
    after.write_text(before.read_text().replace("i = Identity(x)  t = Tanh(i)", "t = Tanh(x)"))
    report = patchstep("run", before, "--against", after, "--no-check", "--json").json
    assert report["ops_before"] == {"Exp": 1, "Identity": 1, "If": 1, "Tanh": 1}
    assert report["ops_after"] == {"Exp": 1, "If": 1, "Tanh": 1}
    assert report["operations_before"] == report["operations_after"] == 4
