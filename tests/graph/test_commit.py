import numpy as np
import pytest

from patchstep.graph import Builder, Fact, Graph, Patch, PatchError, apply, evaluate
from patchstep.graph.dtypes import FLOAT32, INT64
from patchstep.graph.ops import Cast, Slice, Unary
from patchstep.graph.symbolic import symbol


def chain(*kinds):
    b = Builder()
    wire = x = b.source("x", Fact(FLOAT32, [4]))
    for k, kind in enumerate(kinds):
        wire = b.unary(kind, wire, name=f"n{k}")
    return Graph(b.nodes, [x], {"y": wire})


def state(graph):
    nodes = [
        (n, n.name, n.rank, n.inputs, [(w.name, w.fact, w.consumers) for w in n.outputs])
        for n in graph.nodes
    ]
    return nodes, dict(graph.outputs), graph.inputs, graph.operation_count


def assert_ordered(graph):
    assert all(wire.node.rank < node.rank for node in graph.nodes for wire in node.inputs)


def test_a_delta_includes_the_nodes_left_dead_and_can_be_undone():
    graph = chain("neg", "neg", "exp")
    before = state(graph)
    delta = apply(graph, Patch().shunt(graph.wire("n1"), graph.wire("x")))
    after = state(graph)
    assert [node.name for node in delta.removed] == ["n0", "n1"]
    graph.undo(delta)
    assert state(graph) == before
    graph.redo(delta)
    assert state(graph) == after


def test_a_cycle_is_refused_and_changes_nothing():
    graph = chain("exp", "neg", "neg", "abs")
    before = state(graph)
    with pytest.raises(PatchError, match="cycle"):
        apply(graph, Patch().shunt(graph.wire("n0"), graph.wire("n2")))
    assert state(graph) == before


def test_a_patch_may_read_the_wire_that_it_shunts():
    graph = chain("exp", "abs")
    patch = Patch("after")
    apply(graph, patch.shunt(graph.wire("n0"), patch.unary("neg", graph.wire("n0"))))
    assert [node.op.label for node in graph.nodes] == ["Input", "Exp", "Neg", "Abs"]


@pytest.mark.parametrize("op", [Slice(0, 0, 2), Cast(INT64)])
def test_other_facts_are_refused(op):
    graph = chain("exp", "abs")
    with pytest.raises(PatchError, match=r"f32\[4\]"):
        apply(graph, Patch.replace(graph.node("n0"), op, graph.inputs))


def test_a_forced_patch_updates_the_facts_below_it():
    graph = chain("exp", "abs")
    patch = Patch.replace(graph.node("n0"), Slice(0, 0, 2), graph.inputs)
    patch.forced = True
    delta = apply(graph, patch)
    assert graph.outputs["y"].fact.shape == (2,)
    graph.undo(delta)
    assert graph.outputs["y"].fact.shape == (4,)


def test_a_removed_wire_cannot_be_tapped():
    graph = chain("exp", "abs")
    gone = graph.wire("n0")
    apply(graph, Patch.bypass(gone.node, *graph.inputs))
    with pytest.raises(PatchError, match="not in the graph"):
        apply(graph, Patch.replace(graph.node("n1"), Unary("neg"), [gone]))


def test_a_replacement_keeps_the_names_and_an_output_keeps_its_own():
    graph = chain("exp")
    graph_wire = graph.outputs["y"]
    apply(graph, Patch.replace(graph_wire.node, Unary("abs"), graph.inputs))
    assert graph.wire("n0").node.op == Unary("abs")
    apply(graph, Patch.bypass(graph.node("n0"), *graph.inputs))
    assert evaluate(graph, {"x": -np.ones(4, np.float32)})["y"].tolist() == [-1] * 4


def test_a_consumer_moves_behind_a_later_producer():
    b = Builder()
    x = b.source("x", Fact(FLOAT32, [symbol("N")]))
    early = b.unary("exp", b.unary("neg", x, "first"))
    late = b.unary("neg", x, "twin")
    graph = Graph(b.nodes, [x], {"a": early, "b": late})
    apply(graph, Patch().shunt(graph.wire("first"), late))
    assert_ordered(graph)


def test_the_order_survives_many_insertions_at_one_place():
    graph = chain("exp", "abs")
    before, deltas = state(graph), []
    for _ in range(200):
        wire, patch = graph.node("n1").inputs[0], Patch("more")
        deltas.append(apply(graph, patch.shunt(wire, patch.unary("neg", wire))))
        assert_ordered(graph)
    for delta in reversed(deltas):
        graph.undo(delta)
    assert state(graph) == before


def test_a_precomputed_constant_keeps_its_derivation_out_of_the_graph():
    b = Builder()
    x, weights = b.source("x", Fact(FLOAT32, [600])), b.const(np.arange(600, dtype="f"))
    y = b.binary("mul", x, weights)
    graph = Graph(b.nodes, [x], {"y": y})
    patch = Patch("p")
    doubled = patch.binary("add", weights, weights, "doubled")
    constant = patch.precompute(doubled)
    apply(graph, patch.shunt(weights, constant))
    assert np.array_equal(y.node.inputs[1].fact.value, 2 * np.arange(600))
    assert patch.derivations == {constant: doubled}
    assert constant.node.name == "p.doubled" and doubled.node not in graph
