import numpy as np
import pytest
import sympy

from patchstep.graph import Builder, Fact, Graph, Patch
from patchstep.graph.ops import Iff
from patchstep.passes import Origin, Timeline, optimize
from patchstep.passes.regions import PROPAGATE_ROI, report_region
from support.regions import F32, Trial, regions_of, with_regions
from support.text import model

POSITIONS = """
    zero = Constant<value_int = 0>()  one = Constant<value_int = 1>()
    three = Constant<value_int = 3>()  a0 = Constant<value_ints = [0]>()
    a1 = Constant<value_ints = [1]>()  f0 = Constant<value_float = 0.0>()
    inf = Constant<value = float {-inf}>()  lowest = Constant<value = float {-3.4028235e38}>()
    shape = Shape(q)  n = Gather(shape, zero)  at = Range(zero, n, one)
    i = Unsqueeze(at, a1)  j = Unsqueeze(at, a0)
    kt = Transpose(k)  scores = MatMul(q, kt)
"""
CAUSAL = "mask = LessOrEqual(j, i)"
CHUNKS = "ci = Div(i, three)  cj = Div(j, three)"
MASKS = {
    "i1 <= i0": CAUSAL,
    "i1 < i0": "later = GreaterOrEqual(j, i)  mask = Not(later)",
    "i1 <= i0 <= i1 + 2": """
        gap = Sub(i, j)  near = Less(gap, three)  past = GreaterOrEqual(gap, zero)
        mask = And(near, past)""",
    "floor(i0/3) == floor(i1/3)": f"{CHUNKS}  mask = Equal(ci, cj)",
    "floor(i1/3) <= floor(i0/3)": f"{CHUNKS}  mask = LessOrEqual(cj, ci)",
    "(i0 - i1) % 3 == 0": "gap = Sub(i, j)  rest = Mod(gap, three)  mask = Equal(rest, zero)",
    "i0 < i1": """
        square = Shape(scores)  ones = ConstantOfShape<value = bool[1] {1}>(square)
        mask = Trilu(ones, one)""",
    "floor(i0/2) == floor(i1/2)": """
        two = Constant<value_float = 2.0>()  real = Cast<to = 1>(at)  half = Div(real, two)
        chunk = Floor(half)  ci = Unsqueeze(chunk, a1)  cj = Unsqueeze(chunk, a0)
        mask = Equal(ci, cj)""",
}
USES = {
    "where": "y = Where(mask, scores, f0)",
    "else": "hidden = Not(mask)  y = Where(hidden, f0, scores)",
    "product": "weights = Cast<to = 1>(mask)  y = Mul(weights, scores)",
    "sum": "term = Where(mask, f0, inf)  sum = Add(scores, term)  y = Exp(sum)",
}


def attention(body, inputs=""):
    header = f"g (float[N, 4] q, float[N, 4] k{inputs}) => (float[?, ?] y)"
    return with_regions(model(f"{header} {{ {POSITIONS} {body} }}"))


def regions(signature, body):
    return regions_of(with_regions(model(f"g {signature} {{ {body} }}")))


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("formula", MASKS)
def test_a_mask_gives_exactly_the_positions_that_matter(formula, use):
    graph = attention(f"{MASKS[formula]}  {USES[use]}")
    scores = graph.wire("scores")
    assert str(scores.region) == formula
    trial = Trial(graph, {"N": 7})
    assert np.array_equal(trial.demanded(scores), trial.positions_that_matter(scores))


def test_each_branch_gets_its_side():
    found = regions_of(
        attention(f"{CAUSAL}  other = MatMul(k, kt)  y = Where(mask, scores, other)")
    )
    assert (found["scores"], found["other"]) == ("i1 <= i0", "i0 < i1")


def test_the_triangle_is_carried_up_to_the_product_despite_padding():
    graph = attention(
        f"""{CAUSAL}  both = And(mask, real)  term = Where(both, f0, lowest)
        root = Constant<value_float = 2.0>()  scaled = Div(scores, root)
        sum = Add(scaled, term)  y = Softmax(sum)""",
        ", bool[N] real",
    )
    assert regions_of(graph) == {
        **dict.fromkeys(("scaled", "scores"), "i1 <= i0 and real[i1] == 1"),
        "kt": "real[i1] == 1",
        "k": "real[i0] == 1",
    }
    assert "all along axis 1" in report_region(graph, graph.wire("q")).stop


def test_a_small_penalty_hides_nothing():
    body = "small = Constant<value_float = -10000.0>()  term = Where(mask, f0, small)"
    assert (
        regions_of(attention(f"{CAUSAL} {body}  sum = Add(scores, term)  y = Softmax(sum)")) == {}
    )


def test_a_product_with_zero_does_not_excuse_an_overflow_above_it():
    graph = attention(
        f"{CAUSAL}  e = Exp(scores)  weights = Cast<to = 1>(mask)  y = Mul(e, weights)"
    )
    assert regions_of(graph) == {"e": "i1 <= i0"}
    assert "NaN" in report_region(graph, graph.wire("scores")).stop
    assert "scores" in regions_of(attention(f"{CAUSAL}  e = Exp(scores)  y = Where(mask, e, f0)"))


def test_two_masks_do_not_excuse_each_other():
    found = regions_of(
        attention(
            f"{CAUSAL}  upper = Less(i, j)  both = Or(mask, upper)  y = Where(both, scores, f0)"
        )
    )
    assert len({"mask", "upper"} & set(found)) == 1


def test_positions_that_wrap_around_are_not_trusted():
    body = "si = Cast<to = 3>(i)  sj = Cast<to = 3>(j)  mask = LessOrEqual(sj, si)"
    assert regions_of(attention(f"{body}  {USES['where']}")) == {}


def test_a_consumer_that_says_nothing_demands_everything():
    body = (
        f"{CAUSAL}  kept = Where(mask, scores, f0)  run = CumSum(scores, one)  y = Add(kept, run)"
    )
    graph = attention(body)
    report = report_region(graph, graph.wire("scores"))
    assert (report.formula, sorted(each.formula for each in report.demands)) == (
        "",
        ["", "i1 <= i0"],
    )
    assert report.stop.startswith("CumSum")


def test_softmax_demands_its_axis_whole():
    graph = attention(f"{CAUSAL}  p = Softmax(scores)  y = Where(mask, p, f0)")
    assert regions_of(graph) == {"p": "i1 <= i0"}
    assert "across axis 1" in report_region(graph, graph.wire("scores")).stop


def test_an_output_demands_everything():
    body = "<int64[1] at = {1}> { e = Exp(x)  y = Gather(e, at) }"
    assert (
        regions_of(with_regions(model(f"g (float[4] x) => (float[1] y, float[4] e) {body}"))) == {}
    )


def test_indices_are_demanded_whole():
    signature = "(float[9] table, int64[4] rows) => (float[1] y)"
    body = "all = Gather(table, rows)  at = Constant<value_ints = [1]>()  y = Gather(all, at)"
    assert regions(signature, body) == {"all": "i0 == 1"}


def test_a_dozen_touching_ranges_merge_into_one():
    picks = " ".join(
        f"at{k} = Constant<value_ints = [{2 * k}, {2 * k + 1}]>()  p{k} = Gather(x, at{k})"
        for k in (5, 0, 9, 2, 7, 11, 1, 3, 10, 4, 8, 6)
    )
    body = f"{picks}  y = Sum({', '.join(f'p{k}' for k in range(12))})"
    assert regions("(float[N] x) => (float[2] y)", body) == {"x": "i0 < 24"}


@pytest.mark.parametrize(
    ("shape", "op", "axis", "rows", "formula"),
    [
        (
            "N, 3, 4",
            "s = Constant<value_ints = [0, 12]>()  m = Reshape(x, s)",
            1,
            "4, 5, 6, 7",
            "i1 == 1",
        ),
        (
            "N, 12",
            "s = Constant<value_ints = [0, 3, 4]>()  m = Reshape(x, s)",
            1,
            "1",
            "4 <= i1 < 8",
        ),
        (
            "N, 12",
            "s = Constant<value_ints = [0, 3, 4]>()  m = Reshape(x, s)",
            2,
            "1",
            "i1 % 4 == 1",
        ),
        ("N, 4", "m = Transpose(x)", 0, "1, 2", "1 <= i1 < 3"),
        ("N, 4", "p = Constant<value_ints = [0, 2, 0, 2]>()  m = Pad(x, p)", 1, "0, 2", "i1 == 0"),
        ("N, 4", "m = Concat<axis = 1>(x, x)", 1, "1, 7", "i1 == 1 or 3 <= i1"),
        ("N, 4", "m = MatMul(x, x)", 0, "0", None),
        ("1, 1, N", "m = MaxPool<kernel_shape = [3], strides = [2]>(x)", 2, "1, 2", "2 <= i2 < 7"),
        ("N, 4", "m = Relu(x)", 0, "-1", "N - 1 <= i0"),
    ],
)
def test_carrying(shape, op, axis, rows, formula):
    body = f"{op}  rows = Constant<value_ints = [{rows}]>()  y = Gather<axis = {axis}>(m, rows)"
    assert regions(f"(float[{shape}] x) => (float[] y)", body).get("x") == formula


i, j = np.indices((12, 12))


@pytest.mark.parametrize(
    ("mask", "formula"),
    [
        (j <= i, "i1 <= i0"),
        (j > i, "i0 < i1"),
        (abs(i - j) <= 2, "i1 <= i0 + 2 and i0 <= i1 + 2"),
        (i // 3 == j // 3, "floor(i0/3) == floor(i1/3)"),
        (i // 6 == j // 6, "floor(i0/6) == floor(i1/6)"),
        (i // 5 != j // 5, "floor(i0/5) != floor(i1/5)"),
        (j // 4 <= i // 4, "floor(i1/4) <= floor(i0/4)"),
        (
            (j // 2 <= i // 2) & (i // 2 <= j // 2 + 1),
            "floor(i1/2) <= floor(i0/2) <= floor(i1/2) + 1",
        ),
        ((j <= i) & (i // 4 == j // 4), None),
        (j % 3 == 1, "i1 % 3 == 1"),
        ((i < 5) == (j < 5), None),
        (np.digitize(i, [2, 7]) == np.digitize(j, [2, 7]), None),
        ((j <= i) & ((i - j < 3) | (j < 2)), None),
        ((j <= i) & ((i - j) % 2 == 0), None),
    ],
)
@pytest.mark.parametrize("additive", [False, True])
def test_a_constant_mask_is_recognised(mask, formula, additive):
    b = Builder()
    x = b.source("x", Fact(F32, (12, 12)))
    if additive:
        y = b.binary("add", x, b.const(np.where(mask, -0.3 * abs(i - j), -np.inf), F32))
    else:
        y = b.add(Iff(), b.const(mask), x, b.const(0, F32))
    region = with_regions(Graph(b.nodes, [x], {"y": y})).wire("x").region
    assert np.array_equal(np.broadcast_to(region.mask((12, 12), {}), (12, 12)), mask)
    assert formula in (None, str(region))


def test_each_change_is_a_step_and_a_second_run_finds_none():
    graph = model(
        """g (float[8] x) => (float[2] y) <int64[2] low = {0, 1}, int64[2] high = {2, 3}> {
            e = Exp(x)  a = Gather(e, low)  b = Gather(e, high)  y = Add(a, b) }"""
    )
    timeline = optimize(graph, passes=["expand", "propagate-roi", "propagate-roi"])
    details = [step.detail for step in timeline.steps if step.origin.pass_name == "propagate-roi"]
    assert [(d.wire, d.change, d.formula) for d in details] == [
        ("e", "merged", "i0 < 4"),
        ("x", "carried", "i0 < 4"),
    ]
    assert timeline.verdict == "preserved"


def test_a_collapse_leaves_no_stale_region():
    graph = model(
        """g (float[8] x) => (float[2] y) <int64[2] low = {0, 1}, int64[2] high = {2, 3}> {
            e = Exp(x)  f = Exp(x)  a = Gather(e, low)  b = Gather(f, high)  y = Add(a, b) }"""
    )
    passes = ["expand", "propagate-roi", "push-split-down"]
    assert regions_of(optimize(graph, check=False, passes=passes).graph) == {}
    found = regions_of(optimize(graph, check=False, passes=[*passes, "propagate-roi"]).graph)
    assert found == {"x": "i0 < 4", "e": "i0 < 4"}


def test_sympy_reads_the_text():
    region = (
        attention(f"{MASKS['floor(i0/3) == floor(i1/3)']} {USES['where']}").wire("scores").region
    )
    i0, i1 = sympy.symbols("i0 i1")
    assert sympy.sympify(region.sympy_text()) == sympy.Eq(sympy.floor(i0 / 3), sympy.floor(i1 / 3))


def test_a_corner_of_a_stored_triangle_is_a_triangle():
    graph = attention(
        """stored = Constant<value = bool[3, 3] {1, 0, 0, 1, 1, 0, 1, 1, 1}>()
        origin = Constant<value_ints = [0, 0]>()  square = Shape(scores)
        mask = Slice(stored, origin, square)  y = Where(mask, scores, f0)"""
    )
    assert regions_of(graph)["scores"] == "i1 <= i0"


def test_a_region_that_no_consumer_justifies_is_dropped():
    graph = attention(f"{CAUSAL}  {USES['where']}")
    timeline = Timeline(graph, None)
    patch = Patch()
    patch.regions[graph.wire("q")] = graph.wire("scores").region
    timeline.commit(Origin("test", "guess"), patch)
    PROPAGATE_ROI.run(timeline)
    assert [step.origin.rule for step in timeline.steps] == ["guess", "drop-region"]
    assert regions_of(graph) == {"scores": "i1 <= i0"}
