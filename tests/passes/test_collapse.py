import pytest

from patchstep.passes import optimize
from patchstep.passes.collapse import Collapsed, merge_constants, merge_equal
from support.rewriting import refusal, rewritten, rules_of
from support.text import listing, model


def collapsed(text, judged=True):
    return rewritten(text, "push-split-down", judged=judged)


def test_a_fork_moves_down_to_where_the_branches_differ():
    timeline = collapsed("""g (float[N] x) => (float[N] y) {
        [a1] a = Tanh(x)  [b1] b = Tanh(x)  [c1] c = Tanh(x)
        [a2] d = Exp(a)   [b2] e = Exp(b)   [c2] f = Neg(c)
        [sum] s = Add(d, e)  y = Mul(s, f)
    }""")
    assert listing(timeline.graph) == [
        "a = Tanh (x)",
        "d = Exp (a)",
        "f = Neg (a)",
        "s = Add (d, d)",
        "y = Mul (s, f)",
    ]
    assert [step.detail for step in timeline.steps[1:]] == [
        Collapsed("Tanh", "a1", ("b1", "c1"), ("b2", "c2")),
        Collapsed("Exp", "a2", ("b2",), ("sum",)),
    ]


def test_a_node_that_reads_a_wire_twice_is_not_its_own_twin():
    text = "g (float[N] x) => (float[N] y) { y = Mul(x, x) }"
    assert rules_of(collapsed(text)) == []
    assert "no other node" in refusal(text, merge_equal, "y")


def test_merged_outputs_keep_their_names():
    graph = collapsed("g (float[N] x) => (float[N] y, float[N] z) { y = Exp(x) z = Exp(x) }").graph
    assert list(graph.outputs) == ["y", "z"]
    assert listing(graph) == ["y = Exp (x)"]


def test_random_ops_never_merge():
    text = """g (float[N] x) => (float[N] y) {
        a = RandomNormalLike(x)  b = RandomNormalLike(x)  y = Sub(a, b)
    }"""
    assert rules_of(collapsed(text, judged=False)) == []
    assert "not known to give the same result" in refusal(text, merge_equal, "a")


@pytest.mark.parametrize(
    ("dtype", "first", "second", "merges"),
    [
        ("float", "Add(p, q)", "Add(q, p)", True),
        ("float", "Mul(p, q)", "Mul(q, p)", True),
        ("float", "Less(p, q)", "Greater(q, p)", True),
        ("float", "Less(p, q)", "Greater(p, q)", False),
        ("float", "Sub(p, q)", "Sub(q, p)", False),
        ("float", "Add(p, p)", "Add(p, q)", False),
        ("float", "Max(p, q)", "Max(q, p)", False),
        ("int32", "Max(p, q)", "Max(q, p)", True),
        ("float", "Softmax<axis = 0>(p)", "Softmax<axis = 1>(p)", False),
        ("float", "Softmax<axis = -1>(p)", "Softmax<axis = 1>(p)", True),
    ],
)
def test_what_counts_as_equal(dtype, first, second, merges):
    timeline = collapsed(f"""g ({dtype}[N, 3] p, {dtype}[N, 3] q) => (bool[N, 3] y) {{
        a = {first}  b = {second}  y = Equal(a, b)
    }}""")
    assert rules_of(timeline) == ["merge-equal"] * merges


def test_all_equal_constants_merge_in_one_step_and_so_do_their_readers():
    text = """g (float[N] x) => (float[N] y) <float a = {2}, float c = {3}, float d = {3}> {
        b = Constant<value_float = 2.0>()
        p = Mul(x, a)  q = Mul(x, b)  r = Add(p, c)  s = Sub(q, d)  y = Mul(r, s)
    }"""
    timeline = optimize(model(text), check=False, passes=["push-split-down"])
    assert rules_of(timeline) == ["merge-constants", "merge-equal"]
    assert timeline.steps[0].explanation == "2 sets of equal constants each become one constant."


def test_constants_merge_by_their_bits():
    text = """g (float[N] x) => (float[N] y, float[N] z, int32 n)
        <float plus = {0.0}, float minus = {-0.0}, int32 whole = {0}> {
        y = Div(x, plus)  z = Div(x, minus)  n = Neg(whole)
    }"""
    assert rules_of(collapsed(text)) == []
    assert "same dtype, shape and bits" in refusal(text, merge_constants, "plus")


def test_inputs_with_equal_defaults_stay_apart():
    text = "g (float a, float b) => (float y) <float a = {1}, float b = {1}> { y = Sub(a, b) }"
    assert rules_of(collapsed(text, judged=False)) == []


def test_the_rule_finds_twins_outside_a_run_of_the_pass():
    graph = model("g (float[N] x) => (float[N] y) { a = Exp(x)  b = Exp(x)  y = Add(a, b) }")
    patch = merge_equal(graph, graph.wire("b").node)
    assert patch.shunts == {graph.wire("b"): graph.wire("a")}
