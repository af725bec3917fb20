"""What must be proved, what must not be, and the counterexamples that must be found."""

import numpy as np
import pytest

from patchstep.graph import Patch, Region, apply
from patchstep.graph.ops import Gather, Slice, Transpose
from patchstep.graph.requirements import ascending, equal_dims
from patchstep.graph.rewrite import Site
from patchstep.graph.symbolic import NEVER, dim_min
from patchstep.passes import optimize
from patchstep.passes.prove import Assumptions, prove, refute
from patchstep.passes.prove.signature import signature
from patchstep.passes.prove.solver import impossible
from patchstep.passes.prove.terms import BOOL, INT, Terms
from support.proofs import rewrite_of
from support.text import model

CONSTANTS = """
    int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] k128 = {128},
    int64 i0 = {0}, int64 i1 = {1}, int64 i8 = {8}, int64 i64 = {64}, int64 i102 = {102},
    int64 huge = {2305843009213693952}, int64[1, 2] row = {0, 50}, bool yes = {1},
    int64[1] rest = {-1},
    float f0 = {0.0}, float minus0 = {-0.0}, float f1 = {1.0}, float f2 = {2.0}, float f4 = {4.0}
"""
X, SAME = "float[N, M] x", "y = Identity(x)"


def rewrite(inputs, old, new):
    return rewrite_of(inputs, old, new, CONSTANTS)


# Each is: inputs, old side, new side.
BITS = {
    "transposes": (X, "t = Transpose(x) y = Transpose(t)", SAME),
    "adding -0.0": (X, "y = Add(x, minus0)", SAME),
    "commuted": (X, "t = Sin(x) y = Add(t, x)", "t = Sin(x) y = Add(x, t)"),
    "wrapping twice": ("int8[N] x", "t = Add(x, x) y = Sub(t, x)", SAME),
    "transposed product": (
        "float[N, K] a, float[K, M] b",
        "t = MatMul(a, b) y = Transpose(t)",
        "c = Transpose(a) d = Transpose(b) y = MatMul(d, c)",
    ),
    "float16 sums in float32": (
        "float16[N] x",
        "t = Cast<to=1>(x) s = ReduceSum(t) y = Cast<to=10>(s)",
        "y = ReduceSum(x)",
    ),
    "opaque op on equal inputs": (X, "t = Mul(x, f1) y = Det(t)", "y = Det(x)"),
    "indices of two axes": (
        "float[2, 100] x, int64[N, 2] i",
        "t = GatherND(x, i) y = Neg(t)",
        "t = Neg(x) y = GatherND(t, i)",
    ),
}
REALS = {
    "adding 0.0": (X, "y = Add(x, f0)", SAME),
    "0.0 for -0.0": (X, "y = Mul(x, minus0)", "y = Mul(x, f0)"),
    "two scales": (X, "t = Mul(x, f2) y = Mul(t, f2)", "y = Mul(x, f4)"),
    "mean as a sum": (
        "float[N, 4] x",
        "y = ReduceMean(x, one)",
        "t = ReduceSum(x, one) y = Div(t, f4)",
    ),
    "products rounded to float16": (
        "float16[N] a, float16[N] b",
        "y = MatMul(a, b)",
        "t = Mul(a, b) y = ReduceSum<keepdims=0>(t)",
    ),
    "bias added in float16": (
        "float16[N, 2, 5] x, float16[1, 2, 3] w, float16[1] b",
        "y = Conv(x, w, b)",
        "t = Conv(x, w) y = Add(t, b)",
    ),
}
FALSE = {
    "sum that wraps": (
        "int32[N] x",
        "t = Cast<to=7>(x) y = ReduceSum(t)",
        "t = ReduceSum(x) y = Cast<to=7>(t)",
    ),
    "choice that overflows": (
        "bool[N] c",
        "t = Where(c, huge, i0) u = Mul(t, i8) y = Greater(u, i0)",
        "y = Identity(c)",
    ),
    "division by 0": (
        "int64[N] a, int64[N] b",
        "y = Mod<fmod=1>(a, b)",
        "q = Div(a, b) p = Mul(q, b) y = Sub(a, p)",
    ),
    "constant indices of two axes": (
        "float[2, 100] x",
        "y = GatherND(x, row)",
        "t = GatherND(x, row) y = Neg(t)",
    ),
    "index on the longer axis": (
        "float[2, 100] x, int64[N, 2] i",
        "t = GatherND(x, i) u = Unsqueeze(t, one) b = Equal(u, u) g = Greater(i, i8) y = And(g, b)",
        "y = Less(i, i)",
    ),
    "inner axis that stretched": (
        "float[2, K] a, float[L, 3] b",
        'y = Einsum<equation="mk,kn->mn">(a, b)',
        "y = MatMul(a, b)",
    ),
    "search in nothing": (
        X,
        SAME,
        "k = ArgMax(x) t = Cast<to=1>(k) u = ReduceSum(t) y = Where(yes, x, u)",
    ),
    "opaque op that may reject": (X, SAME, "t = Det(x) y = Where(yes, x, t)"),
    "indices wider than the table": (
        "float[3, M] x, int64[N, K] i",
        "t = Mul(i, i0) y = Cast<to=1>(t)",
        "t = Mul(i, i0) u = Cast<to=1>(t) g = GatherElements(x, t) y = Where(yes, u, g)",
    ),
    "text of a wider float": (
        "float[N] x",
        "t = Cast<to=11>(x) y = Cast<to=8>(t)",
        "y = Cast<to=8>(x)",
    ),
    "empty operand of another shape": (
        "float[0, 3, 3] x",
        "y = Det(x)",
        "s = Slice(x, zero, two, one) t = Slice(s, zero, two, two) y = Det(t)",
    ),
    "ambiguous size": (
        X,
        SAME,
        "n = Shape<end=1>(x) s = Concat<axis=0>(n, rest) y = Reshape(x, s)",
    ),
    "pole at a zero of either sign": (X, "y = Div(x, f0)", "y = Div(x, minus0)"),
    "another function": (X, "t = Neg(x) y = Max(x, t)", "t = Neg(x) y = Min(x, t)"),
}


@pytest.mark.parametrize("name", BITS)
def test_it_is_proved_bit_for_bit(name):
    assert prove(rewrite(*BITS[name])) == "bits"


@pytest.mark.parametrize("name", REALS)
def test_it_is_proved_only_among_reals(name):
    assert prove(rewrite(*REALS[name])) == "reals"


@pytest.mark.parametrize("name", FALSE)
def test_it_is_not_proved(name):
    assert prove(rewrite(*FALSE[name])) is None


def test_a_window_of_64_shows_at_length_65():
    places = "n = Size(x) j = Range(i0, n, i1) i = Unsqueeze(j, one) causal = LessOrEqual(j, i)"
    window = "d = Sub(i, j) near = Less(d, i64) y = And(causal, near)"
    changed = rewrite("float[N] x", f"{places} y = Identity(causal)", f"{places} {window}")
    assert refute(changed).sizes == {"N": 65}


def test_keys_cut_at_128_show_at_length_129():
    cut = "q = Slice(p, zero, k128, one) w = Slice(v, zero, k128, zero) y = MatMul(q, w)"
    assert refute(rewrite("float[3, N] p, float[N, 4] v", "y = MatMul(p, v)", cut)).sizes == {
        "N": 129
    }


def test_one_token_id_is_found():
    zeroed = "e = Equal(ids, i102) t = Where(e, i0, ids) y = Gather(table, t)"
    found = refute(rewrite("float[500, 4] table, int64[N] ids", "y = Gather(table, ids)", zeroed))
    assert 102 in next(v for wire, v in found.elements.items() if wire.name == "ids").values()


def site_with_constants(inputs, old, new):
    """Each side is a function of a patch and the inputs."""
    graph = model(f"g ({inputs}) => (y) {{ y = Identity(x) }}")
    first = Patch()
    first.forced = True
    apply(graph, first.shunt(graph.outputs["y"], old(first, *graph.inputs)))
    second = Patch()
    return Site(graph, second.shunt(graph.outputs["y"], new(second, *graph.inputs)))


def lookup_in(table, transposed=False):
    def side(patch, ids):
        found = patch.add(Gather(int(transposed)), patch.const(table), ids)
        return patch.add(Transpose((1, 0)), found) if transposed else found

    return side


TABLE = np.random.default_rng(0).normal(size=(300, 4)).astype(np.float32)


def test_a_changed_row_of_a_table_is_found():
    changed = TABLE.copy()
    changed[217] += 1
    found = site_with_constants("int64[N] x", lookup_in(TABLE), lookup_in(changed)).rewrite
    assert prove(found) is None
    (ids,) = refute(found).elements.values()
    assert {217, 217 - 300} & set(ids.values())


@pytest.mark.parametrize(("other", "proof"), [(TABLE.T, "bits"), (TABLE.reshape(4, 300), None)])
def test_a_transposed_weight_is_recognised(other, proof):
    site = site_with_constants("int64[N] x", lookup_in(TABLE), lookup_in(other.copy(), True))
    assert prove(site.rewrite) == proof


@pytest.mark.parametrize(("flaw", "proof"), [(False, "bits"), (True, None)])
def test_a_stored_triangle_is_its_formula(flaw, proof):
    stored = np.tri(40, dtype=bool)
    stored[31, 7] ^= flaw

    def computed(patch, x):
        rows, columns = patch.const(np.arange(40)[:, None]), patch.const(np.arange(40))
        return patch.binary("and", x, patch.binary("less_or_equal", columns, rows))

    site = site_with_constants(
        "bool[40, 40] x", lambda patch, x: patch.binary("and", x, patch.const(stored)), computed
    )
    assert prove(site.rewrite) == proof


def test_nodes_below_a_patch_do_not_keep_the_old_shape():
    graph = model("g (float[N] x) => (y) { t = Neg(x) u = Softmax(t) y = ReduceMax(u) }")
    graph = optimize(graph, False, passes=["expand"]).graph
    patch, t = Patch(), graph.wire("t")
    cut = patch.add(Slice(0, 0, dim_min(t.fact.shape[0], 128)), patch.unary("neg", graph.inputs[0]))
    site = Site(graph, patch.shunt(t, cut))
    assert prove(site.widened((), site.below(8))) is None


def test_nodes_below_a_patch_do_not_keep_the_old_value():
    graph = model(
        "g (float[4, 4] x) => (y) <int64[1] k = {1}, int64[1] end = {2}, int64[1] start = {0}>"
        "{ axes = Identity(k) y = Slice(x, start, end, axes) }"
    )
    patch = Patch()
    site = Site(graph, patch.shunt(graph.wire("k"), patch.const([0])))
    assert prove(site.widened((), site.below(8))) is None


def test_a_constant_made_from_an_input_with_a_default_is_not_that_input():
    graph = model("g (float[2] x) => (y) <float[2] x = {1, 2}> { y = Neg(x) }")
    patch = Patch()
    frozen = patch.precompute(patch.unary("neg", graph.inputs[0]))
    assert prove(Site(graph, patch.shunt(graph.outputs["y"], frozen)).rewrite) is None


def test_sizes_that_nothing_meets_prove_nothing():
    changed = rewrite(X, SAME, "y = Neg(x)")
    n, m = changed.taps[0].fact.shape
    assert prove(changed, Assumptions([*equal_dims([n], [m]), *ascending(n + 1, m)])) is None


def test_a_range_that_the_dtype_cannot_meet_proves_nothing():
    changed = rewrite("int8[N] x", SAME, "y = Neg(x)")
    x = changed.originals[changed.taps[0]]
    assert prove(changed, Assumptions(ranges={x: (300, 400)})) is None
    assert prove(changed, Assumptions(ranges={x: (0, 0)})) == "bits"


def test_rewrites_that_differ_only_in_names_share_a_proof():
    first = rewrite(X, "t = Mul(x, f2) y = Mul(t, f2)", "y = Mul(x, f4)")
    second = rewrite(X, "u = Mul(x, f2) y = Mul(u, f2)", "y = Mul(x, f4)")
    assert signature(first, Assumptions()) is not None
    assert signature(first, Assumptions()) == signature(second, Assumptions())


def test_no_proof_is_shared_across_constants_sizes_or_assumptions():
    assert prove(rewrite(X, "y = Add(x, minus0)", SAME)) == "bits"
    assert prove(rewrite(X, "y = Add(x, f0)", SAME)) == "reals"
    assert prove(rewrite(X, "y = Add(x, f1)", SAME)) is None
    cut = "y = Slice(x, zero, k128, zero)"
    assert prove(rewrite("float[128] x", cut, SAME)) == "bits"
    assert prove(rewrite("float[129] x", cut, SAME)) is None
    changed = rewrite("float[N] x", cut, SAME)
    (length,) = changed.taps[0].fact.shape
    assert prove(changed, Assumptions(ascending(length, 128))) == "bits"
    assert prove(changed, Assumptions(ascending(length, 129))) is None
    assert prove(changed) is None


def test_no_proof_is_shared_across_regions():
    changed = rewrite("float[N] x", "y = Neg(x)", SAME)
    old = changed.originals[changed.pairs[0][0]]
    assert prove(changed, Assumptions(regions={old: Region(NEVER)})) == "bits"
    assert prove(changed) is None


def test_a_question_that_the_solver_refuses_stays_open():
    terms = Terms()
    assert not impossible([terms.make("no-such-function", BOOL, [terms.call("x", INT)])])
    assert impossible([terms.false])


def test_two_calls_of_a_function_do_not_share_a_size_that_depends_on_the_data():
    graph = model(
        """g (float[N] a, float[N] b) => (y) <int64 none = {0}> {
            p = own.Marks(a) q = own.Marks(b) s = ReduceSum(q) t = Mul(s, none) y = Mul(p, t)
        }
        <domain: "own", opset_import: ["" : 21]>
        Marks (x) => (y) { y = NonZero(x) }""",
        opset='21, "own" : 1',
    )
    patch, (p, q) = Patch(), map(graph.wire, "pq")
    site = Site(graph, patch.shunt(graph.outputs["y"], patch.binary("mul", q, 0)))
    assert prove(site.widened([p.node, q.node], ())) is None
