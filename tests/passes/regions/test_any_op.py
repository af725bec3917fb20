"""The passes know an op by its element alone."""

import numpy as np
import pytest

from patchstep.graph import Builder, Fact, Graph, Op, Patch, apply
from patchstep.graph.element import Read
from patchstep.graph.ops import Binary, Iff, Pad, Slice
from patchstep.graph.symbolic import coordinate
from patchstep.passes import optimize
from patchstep.passes.regions.derive import formula_of
from support.regions import F32, Trial, with_regions
from support.text import model


class Flip(Op):
    def infer(self, inputs):
        return [Fact(inputs[0].dtype, inputs[0].shape)]

    def run(self, inputs, context):
        return [inputs[0][::-1]]

    def element(self, inputs, output):
        return Read(0, (output.shape[0] - 1 - coordinate(0),))


def test_a_new_op_carries_regions():
    b = Builder()
    x = b.source("x", Fact(F32, [9]))
    y = b.add(Slice(0, 0, 2), b.add(Flip(), x))
    assert str(with_regions(Graph(b.nodes, [x], {"y": y})).wire("x").region) == "7 <= i0"


@pytest.mark.parametrize("mode", ["flip", "edge", "wrap"])
def test_a_mask_is_understood_through_any_op_that_moves_elements(mode):
    b = Builder()
    mask = b.const(np.arange(600) < 3)  # too long for inference to compute what follows
    if mode == "flip":
        mask = b.add(Flip(), mask)
    else:
        mask = b.add(Pad(((2, 2),), mode), mask, b.const(False))
    x = b.source("x", Fact(F32, mask.fact.shape))
    y = b.add(Iff(), mask, x, b.const(0, F32))
    graph = with_regions(Graph(b.nodes, [x], {"y": y}))
    trial, x = Trial(graph, {}), graph.wire("x")
    assert np.array_equal(trial.demanded(x), trial.positions_that_matter(x))


def test_a_patch_and_its_undoing_refresh_the_formulas_below():
    b = Builder()
    upper = b.const(np.arange(600) < 3)
    lower = b.add(Flip(), b.add(Binary("and"), upper, upper))
    graph = Graph(b.nodes, [], {"y": lower})
    before = formula_of(graph, lower)
    patch = Patch()
    delta = apply(graph, patch.shunt(upper, patch.const(np.arange(600) < 5)))
    assert formula_of(graph, lower) != before
    graph.undo(delta)
    assert formula_of(graph, lower) == before


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(
    ("constant", "op"),
    [
        ("int64[2] {1, 2}", "Tile"),
        ("int64 {1}", "CumSum"),
        ("int64 {1}", "CumSum<reverse = 1, exclusive = 1>"),
        ("int64[3, 3] {0, 4, 4, 1, -2, 1, 2, 2, 0}", "GatherElements<axis = 1>"),
        ("int64[3, 1] {3, 0, -3}", "GatherND"),
        ("int64[3, 3, 2] {0, 0, 1, 1, 2, 2, 0, 1, 1, 2, 2, 3, 0, 4, 1, 4, 2, 4}", "GatherND"),
    ],
)
def test_regions_and_slices_are_right_for_ops_that_no_pass_names(constant, op, axis):
    text = f"""g (float[4, 5] x) => (float[?, ?] y)
        <int64[1] start = {{1}}, int64[1] end = {{2}}, int64[1] axis = {{{axis}}}> {{
        c = Constant<value = {constant}>()  m = {op}(x, c)  y = Slice(m, start, end, axis) }}"""
    graph = with_regions(model(text))
    trial, x = Trial(graph, {}), graph.wire("x")
    assert not (trial.positions_that_matter(x) & ~trial.demanded(x)).any()
    assert optimize(model(text)).verdict == "preserved"
