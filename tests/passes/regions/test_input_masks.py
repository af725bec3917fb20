"""Regions that depend on an input, and masks that are not understood."""

from itertools import product

import numpy as np
import pytest
import sympy

from patchstep import optimize
from patchstep.graph import Context, Patch, Region
from patchstep.graph.evaluator import compute
from patchstep.graph.symbolic import at_most, below, coordinate, equal, exists
from patchstep.graph.symbolic.input_elements import InputElement, element_symbol
from patchstep.passes import Declined, rule
from patchstep.passes.regions import report_region, unknown_mask
from support.regions import regions_of, with_regions
from support.text import model

START = """
    zero = Constant<value_int = 0>()  one = Constant<value_int = 1>()
    a0 = Constant<value_ints = [0]>()  a1 = Constant<value_ints = [1]>()
    f0 = Constant<value_float = 0.0>()  f1 = Constant<value_float = 1.0>()
    lowest = Constant<value = float {-3.4028235e38}>()
    shape = Shape(m)  n = Gather(shape, zero)  at = Range(zero, n, one)
    i = Unsqueeze(at, a1)  j = Unsqueeze(at, a0)  causal = LessOrEqual(j, i)  s = Neg(x)
"""
FILL = "term = Where(keep, f0, lowest)"
SCALED = "real = Cast<to = 1>(m)  off = Sub(f1, real)  term = Mul(off, lowest)"
AS_BOOL = f"keep = Cast<to = 9>(m)  {FILL}"
TERMS = {
    SCALED: "m[i1] == 1",
    AS_BOOL: "m[i1] != 0",
    "off = Sub(one, m)  real = Cast<to = 1>(off)  term = Mul(real, lowest)": "m[i1] == 1",
    "real = Cast<to = 1>(m)  off = Sub(f1, real)  hide = Cast<to = 9>(off) "
    "term = Where(hide, lowest, off)": "m[i1] == 1",
    "short = Cast<to = 6>(m)  real = Cast<to = 1>(short)  off = Sub(f1, real) "
    "term = Mul(off, lowest)": "m[i1] != 0",
    f"on = Cast<to = 9>(m)  keep = And(causal, on)  {FILL}": "i1 <= i0 and m[i1] != 0",
    f"row = Unsqueeze(m, a1)  keep = LessOrEqual(j, row)  {FILL}": "i1 <= m[i0]",
    f"row = Unsqueeze(m, a1)  keep = Equal(row, m)  {FILL}": "m[i0] == m[i1]",
    "ones = ConstantOfShape<value = int64[1] {1}>(shape)  count = CumSum(ones, zero) "
    f"row = Unsqueeze(count, a1)  keep = Less(j, row)  {FILL}": "i1 <= i0",
}
CONTENTS = (0, 1, 2, -1, 2**32 + 1, -(2**63), 2**63 - 1)


def attention(term, scores="s", mask="int64"):
    header = f"g (float[N, N] x, {mask}[N] m) => (float[N, N] y)"
    return model(f"{header} {{ {START} {term}  sum = Add({scores}, term)  y = Softmax(sum) }}")


def assert_regions_hold(graph):
    """For any two integers in the mask, which includes rows that are masked whole."""
    rng, outputs = np.random.default_rng(0), list(graph.outputs.values())
    wires = [wire for node in graph.nodes for wire in node.outputs if wire.region]
    for pair in product(CONTENTS, repeat=2):
        inputs = {"x": rng.normal(size=(3, 3)).astype("f"), "m": np.array([*pair, pair[0]])}
        given = {wire: inputs[wire.name] for wire in graph.inputs}
        (y,) = compute(outputs, values := dict(given), Context({"N": 3}), keep=True)
        for wire in wires:
            inside = wire.region.mask(values[wire].shape, {"N": 3}, inputs)
            junk = np.where(inside, values[wire], 50).astype(wire.fact.dtype)
            (again,) = compute(outputs, {**given, wire: junk}, Context({"N": 3}))
            np.testing.assert_array_equal(again, y, f"{wire.name} for {pair}")


@pytest.mark.parametrize("term", TERMS, ids=range(len(TERMS)))
def test_a_region_holds_for_any_contents_of_the_input(term):
    graph = with_regions(attention(term))
    assert regions_of(graph)["s"] == TERMS[term]
    assert_regions_hold(graph)
    assert not any(unknown_mask(graph, node) for node in graph.nodes)


@pytest.mark.parametrize("term", [SCALED, AS_BOOL])
def test_it_is_proved(term):
    steps = optimize(attention(term), passes=["expand", "propagate-roi"]).steps
    claims = [step for step in steps if step.origin.pass_name == "propagate-roi"]
    assert claims
    assert all(step.verdict == "exact" and step.judgement.proof for step in claims)


@pytest.mark.parametrize(
    "scores",
    [
        "r = Mul(s, w)",
        "r = Mul(w, s)",
        "on = NonZero(x)  count = Size(on)  rows = Unsqueeze(count, a0)  size = Concat<axis = 0>("
        "rows, shape)  row = Gather(x, zero)  wide = Expand(row, size)  r = Neg(wide)",
    ],
    ids=["times a weight", "a weight times", "a size that depends on the data"],
)
def test_it_is_proved_above_a_product_with_the_mask(scores):
    header = "g (float[N, N] x, int64[N] m, float[N] w) => (float[?, N] y)"
    graph = model(f"{header} {{ {START} {scores}  real = Cast<to = 1>(m)  y = Mul(r, real) }}")
    claims = [step for step in optimize(graph).steps if step.origin.pass_name == "propagate-roi"]
    assert len(claims) > 1
    assert all(step.verdict == "exact" and step.judgement.proof for step in claims)


TWO_FILLS = f"{SCALED}  early = Where(causal, s, lowest)"


def test_one_fill_does_not_hide_another():
    graph = with_regions(attention(TWO_FILLS, "early"))
    assert regions_of(graph)["s"] == "i1 <= i0 and m[i1] == 1"
    assert_regions_hold(graph)
    assert optimize(attention(TWO_FILLS, "early")).verdict == "preserved"


def test_a_flattened_mask_is_read_by_row_and_column():
    text = """g (float[B, N] x, int64[B, N] m) => (float[B, N] y) {
        zero = Constant<value_int = 0>()  one = Constant<value_int = 1>()
        a1 = Constant<value_ints = [1]>()  all = Constant<value_ints = [-1]>()
        f0 = Constant<value_float = 0.0>()  shape = Shape(m)
        b = Gather(shape, zero)  n = Gather(shape, one)
        rows = Range(zero, b, one)  columns = Range(zero, n, one)  row = Unsqueeze(rows, a1)
        start = Mul(row, n)  at = Add(start, columns)  on = Cast<to = 9>(m)
        flat = Reshape(on, all)  keep = Gather(flat, at)  s = Neg(x)  y = Where(keep, s, f0) }"""
    timeline = optimize(model(text))
    assert regions_of(timeline.graph)["s"] == "m[i0, i1] != 0"
    assert all(step.judgement.proof for step in timeline.steps if "region" in step.origin.rule)


def test_a_sum_of_unknown_bits_is_no_multiple_of_one_bit():
    term = f"""wave = Sin(x)  bit = Greater(wave, f0)  whole = Cast<to = 7>(bit)
        count = CumSum(whole, one)  keep = Equal(count, one)  {FILL}"""
    assert "s" not in regions_of(with_regions(attention(term)))


def m(*at, name="m"):
    return element_symbol(InputElement(name, at, -(2**63), 2**63 - 1))


I0, I1 = coordinate(0), coordinate(1)
SEVEN = f"seven = Constant<value_int = 7>()  keep = LessOrEqual(m, seven)  {FILL}"


@pytest.mark.parametrize(
    ("term", "wire", "claim"),
    [
        (AS_BOOL, "s", equal(m(I1), 1)),
        (AS_BOOL, "s", below(0, m(I1))),
        (SCALED, "s", equal(m(I0), 1)),
        (SCALED, "s", equal(m(I1), 0)),
        (SCALED, "s", equal(m(I1), 1) & at_most(I1, I0)),
        (SEVEN, "s", at_most(m(I1), 6)),
        (SCALED.replace("lowest", "f1"), "s", equal(m(I1), 1)),
        (TWO_FILLS, "early", equal(m(I1), 1)),
        (SCALED, "s", equal(m(I1, name="other"), 1)),
    ],
    ids=range(9),
)
def test_a_false_region_is_not_preserved(term, wire, claim):
    @rule()
    def plant(graph, node):
        if node.output.name != wire or node.output.region:
            return Declined("it is another wire")
        patch = Patch()
        patch.regions[node.output] = Region(claim, if_finite=True)
        return patch

    timeline = optimize(attention(term, wire), passes=["expand", plant])
    assert timeline.verdict == ("broken" if Region(claim).inputs == ("m",) else "unchecked")


def test_without_the_input_a_mask_holds_all_that_any_contents_need():
    region = Region(at_most(I1, I0) & equal(m(I1), 1))
    assert region.mask((2, 2), {}).tolist() == [[True, False], [True, True]]
    given = region.mask((2, 2), {}, {"m": np.array([2, 1])})
    assert given.tolist() == [[False, False], [False, True]]
    assert exists(region.predicate, I1, 2) == exists(at_most(I1, I0), I1, 2)


@pytest.mark.parametrize("name", ["attention_mask", "N", "lambda", "mask:0", "it's", "i1"])
def test_sympy_reads_an_input_of_any_name_as_a_function(name):
    i0, i1 = sympy.symbols("i0 i1")
    text = Region(equal(m(I0, I1 + 1, name=name), 1)).sympy_text()
    assert sympy.sympify(text) == sympy.Eq(sympy.Function(name)(i0, i1 + 1), 1)


WAVE = "real = Cast<to = 1>(at)  wave = Sin(real)  odd = Greater(wave, f0)"


@pytest.mark.parametrize(
    ("term", "mask", "label", "why", "partly"),
    [
        (f"{WAVE}  keep = Not(odd)  {FILL}", "int64", "Sin", "no exact formula", False),
        (f"{WAVE}  keep = And(causal, odd)  {FILL}", "int64", "Sin", "no exact formula", True),
        (f"c = CumSum(m, zero)  keep = Less(c, one)  {FILL}", "int64", "CumSum", "vary", False),
        ("off = Sub(f1, m)  term = Mul(off, lowest)", "float", "Input", "any floats", False),
        (
            "mild = Constant<value_float = -10000.0>()  term = Where(causal, f0, mild)",
            *("int64", "Iff", "only -10000", False),
        ),
    ],
    ids=range(5),
)
def test_the_node_at_which_understanding_ends_is_named(term, mask, label, why, partly):
    graph = with_regions(attention(term, mask=mask))
    (found,) = filter(None, (unknown_mask(graph, node) for node in graph.nodes))
    assert (found.masked.name, found.end.op.label, found.partly) == ("s", label, partly)
    assert why in found.why
    for name in ("s", "sum"):
        assert found.clause in report_region(graph, graph.wire(name)).stop


def test_a_choice_by_the_data_is_no_mask():
    text = """g (float[4] x) => (float[4] y) {
        f0 = Constant<value_float = 0.0>()  up = Greater(x, f0)  s = Neg(x)
        y = Where(up, s, x) }"""
    graph = with_regions(model(text))
    assert not any(unknown_mask(graph, node) for node in graph.nodes)


def test_the_causal_flag_of_a_fused_attention_gives_a_triangle():
    text = """g (float[B, N, 4] x) => (float[B, N, 4] y) {
        y = Attention<is_causal = 1, q_num_heads = 2, kv_num_heads = 2>(x, x, x) }"""
    timeline = optimize(model(text, 23))
    assert timeline.verdict == "preserved"
    assert "i3 <= i2" in regions_of(timeline.graph).values()


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("Range(one, n, one)", "i0 == 0 or (1 <= i0 and m[i1] == 1)"),
        ("Range(minus, last, one)", None),  # the first of them counts from the end
        ("Range(last, zero, minus)", None),
    ],
)
def test_a_scatter_that_assigns_to_a_slice_is_followed(rows, expected):
    term = f"""real = Cast<to = 1>(m)  off = Sub(f1, real)  line = Mul(off, lowest)
        minus = Constant<value_int = -1>()  last = Sub(n, one)  rows = {rows}
        at2 = Unsqueeze(rows, a1)  count = Shape(rows)  size = Concat<axis = 0>(count, shape)
        new = Expand(line, size)  square = Shape(x)  old = Expand(f0, square)
        term = ScatterND(old, at2, new)"""
    graph = optimize(attention(term), check=False).graph
    assert regions_of(graph).get("s") == expected
    if expected:
        assert_regions_hold(graph)
    else:
        assert "ScatterND" in report_region(graph, graph.wire("s")).stop


@pytest.mark.parametrize(
    ("inner", "outer", "choices"),
    [
        ("Cast<to = 9>(m)", "Equal(m, one)", 1),
        ("Equal(m, one)", "Cast<to = 9>(m)", 2),  # they part where the input holds 2
    ],
)
def test_a_rewrite_uses_such_a_region_only_if_all_contents_allow(inner, outer, choices):
    text = f"""g (float[N] x, int64[N] m) => (float[N] y) {{
        one = Constant<value_int = 1>()  a = {inner}  b = {outer}
        s = Sin(x)  c = Cos(x)  t = Where(a, s, c)  y = Where(b, t, x) }}"""
    timeline = optimize(model(text))
    assert timeline.verdict == "preserved"
    assert sum(node.op.label == "Iff" for node in timeline.graph.nodes) == choices


def test_in_a_body_the_region_reads_the_captured_input():
    text = """g (float[N] x, int64[N] m, bool c) => (float[N] y) { y = If(c) <
        then_branch = a () => (float[N] u) { k = Cast<to = 9>(m)  s = Sin(x)  u = Where(k, s, x) },
        else_branch = b () => (float[N] v) { v = Cos(x) }> }"""
    timeline = optimize(model(text))
    (step,) = (each for each in timeline.steps if "s matters only where m[i0]" in each.explanation)
    assert (timeline.verdict, step.verdict) == ("preserved", "exact")
