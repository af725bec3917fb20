"""With one row as the output, the nodes above compute one row."""

import operator
import random

import pytest

from patchstep.graph.ops import EinSum
from patchstep.graph.symbolic import bounds, dim_max, dim_min, symbol, value_of
from patchstep.passes import optimize
from patchstep.passes.slices.rules import share_slice, slice_merged_rows
from patchstep.tui.draw.step import step_title
from patchstep.tui.draw.text import plain
from patchstep.tui.trace.recorder import history_of
from support.cli import patchstep
from support.oracle import assert_computes, expectations
from support.rewriting import refusal
from support.text import model, proto

LAST = "y = Slice(z, minus, end, one)"


def text(body, outputs="float[] y", x="N, M, 2"):
    return f"""g (float[{x}] x, float[2, 2] w) => ({outputs})
        <int64 first = {{0}}, int64 last = {{-1}}, int64[1] zero = {{0}}, int64[1] one = {{1}},
         int64[1] two = {{2}}, int64[1] minus = {{-1}}, int64[1] end = {{{2**63 - 1}}},
         int64[2] flat = {{-1, 2}}> {{ {body} }}"""


def on_rows(work, pick=LAST, allowzero=1, **more):
    return text(
        f"""shape = Shape(x)  rows = Reshape(x, flat)  h = {work}
        back = Reshape <allowzero = {allowzero}> (h, shape)  z = Add(back, x)  {pick}""",
        **more,
    )


def optimized(source):
    timeline = optimize(model(source))
    assert timeline.verdict == "preserved"
    assert all(step.judgement.proof for step in timeline.steps if step.origin.pass_name != "expand")
    assert_computes(timeline.graph, expectations(proto(source)))
    return timeline


def products(timeline):
    return [node.output.fact.shape for node in timeline.graph.nodes if isinstance(node.op, EinSum)]


@pytest.mark.parametrize("allowzero", [0, 1])
@pytest.mark.parametrize(
    "pick", [LAST, "y = Gather <axis = 1> (z, last)", "y = Gather <axis = 1> (z, first)"]
)
def test_a_product_on_merged_rows_computes_one_row_of_each_batch(pick, allowzero):
    ((rows, _),) = products(optimized(on_rows("MatMul(rows, w)", pick, allowzero)))
    assert value_of(rows, {"N": 3, "M": 128}) == 3


def test_a_gather_right_below_the_split_passes_it():
    source = on_rows("MatMul(rows, w)", "y = Gather <axis = 1> (back, last)")
    assert products(optimized(source)) == [(symbol("N"), 2)]


def test_a_node_that_works_across_the_merged_rows_is_not_cut():
    source = on_rows("Softmax <axis = 0> (rows)", "y = Slice(back, minus, end, one)")
    assert "does not treat all positions of axis 0 alike" in refusal(source, slice_merged_rows, "y")


def test_merged_rows_that_are_an_output_are_not_cut():
    source = on_rows(
        "Relu(rows)", "y = Slice(back, minus, end, one)", outputs="float[] y, float[] h"
    )
    assert refusal(source, slice_merged_rows, "y") == "h is also needed elsewhere"


ROTARY = f"""q = MatMul(x, w)  a = Slice(q, zero, one, two)  b = Slice(q, one, two, two)
    n = Neg(b)  turned = Concat <axis = 2> (n, a)  z = Add(q, turned)  {LAST}"""


def test_the_last_row_passes_the_halves_of_a_rotary_embedding():
    timeline = optimized(text(ROTARY))
    assert "share-slice" in [step.origin.rule for step in timeline.steps]
    assert [value_of(shape[1], {"M": 128}) for shape in products(timeline)] == [1]


def test_a_cropped_residual_block_computes_the_crop_and_its_margins():
    timeline = optimized(
        """g (float[1, 1, 32, 32] x, float[1, 1, 3, 3] w) => (float[] y)
        <int64[2] s = {8, 8}, int64[2] e = {16, 16}, int64[2] axes = {2, 3}> {
        a = Conv <pads = [1, 1, 1, 1]> (x, w)  r = Relu(a)  b = Conv <pads = [1, 1, 1, 1]> (r, w)
        z = Add(b, r)  y = Slice(z, s, e, axes) }"""
    )
    nodes = (node for node in timeline.graph.nodes if node.op.label in ("Conv", "Relu", "Pad"))
    assert [node.output.fact.shape[2:] for node in nodes] == [(10, 10), (10, 10), (8, 8)]


def test_a_range_is_not_shared_with_a_reader_that_wants_more():
    body = "q = Relu(x)  a = Slice(q, zero, one, two)  y = Slice(a, minus, end, one)  v = Neg(q)"
    assert "do not all slice it" in refusal(text(body, "float[] y, float[] v"), share_slice, "q")


def test_a_size_stays_free_to_be_0_if_the_model_runs_with_that():
    body = "shape = Shape(x)  rows = Transpose <perm = [0, 2, 1]> (x)  y = Reshape(rows, shape)"
    assert [each.low for each in model(text(body)).symbols] == [0, 0]


def test_a_size_that_equals_a_part_of_itself_is_that_part():
    n = symbol("N")
    assert n + dim_min(1, n) - dim_min(1, n + dim_min(1, n)) == n


@pytest.mark.parametrize("seed", range(40))
def test_nested_sizes_keep_their_values_and_have_exact_bounds(seed):
    def size(rng, n, depth):
        if not depth:
            return rng.choice([0, 1, 1, -1, 2, -3]) * n + rng.randint(-9, 9)
        join = rng.choice([dim_min, dim_max, operator.add, operator.sub])
        return join(size(rng, n, depth - 1), size(rng, n, depth - 1))

    sizes = range(seed % 3, 41)
    dim = size(random.Random(seed), symbol("N", sizes[0], sizes[-1]), 3)
    values = [size(random.Random(seed), n, 3) for n in sizes]
    assert [value_of(dim, {"N": n}) for n in sizes] == values
    assert bounds(dim) == (min(values), max(values))


def test_a_step_says_how_many_operations_it_saves(tmp_path):
    source = on_rows("MatMul(rows, w)", "y = Gather <axis = 1> (back, last)").replace(
        "z = Add(back, x)", ""
    )
    timeline = optimize(model(source), check=False)
    titles = [
        plain(step_title(step)) for step in history_of(timeline, 1, len(timeline.steps)).steps
    ]
    assert [title for title in titles if "saves" in title] == [
        "push-slice-up › slice-merged-rows  saves 960 operations at M=N=16"
    ]
    (path := tmp_path / "m.onnx").write_bytes(proto(source).SerializeToString())
    sizes = "--dim", "N=1", "--dim", "M=128"
    assert "operations saved by  slice-merged-rows 508" in patchstep("run", path, *sizes).out
    steps = patchstep("run", path, "--json", *sizes).json["steps"]
    assert [step["operations_saved"] for step in steps if step["operations_saved"]] == [508]
