import pytest

from patchstep.graph import load
from patchstep.passes import Timeline
from patchstep.passes.against import replay
from patchstep.passes.check.inquiry import Inquiry
from support.generated import random_model
from support.replays import blamed, named, replayed
from support.rewrite_pairs import KEPT, RIGHT, WRONG, disguised, pair_of, random_blocks


def text(body, constants="", inputs="float[N, 4] x", outputs="float[] y"):
    return f"g ({inputs}) => ({outputs}) <{constants}> {{ {body.replace(';', ' ')} }}"


def assert_right_blame(pair, seed=0):
    timeline = replayed(pair.before, disguised(pair.after, seed))
    findings = blamed(timeline)
    assert timeline.verdict == ("broken" if pair.faults else "preserved")
    assert len(findings) == len(pair.faults)
    for finding, fault in zip(findings, pair.faults, strict=True):
        assert finding & fault
        assert not finding & pair.innocent


def test_a_renamed_and_shuffled_model_gives_no_steps():
    pair = pair_of([(KEPT, name) for name in KEPT] * 2)
    for seed in range(5):
        assert replayed(pair.before, disguised(pair.before, seed)).steps == []


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_rewrite_is_one_step_that_holds(name):
    pair = pair_of([(KEPT, "matmul"), (RIGHT, name), (KEPT, "residual")])
    timeline = replayed(pair.before, disguised(pair.after))
    assert timeline.verdict == "preserved"
    assert len(timeline.steps) == 1
    assert timeline.steps[0].origin.reconstructed


@pytest.mark.parametrize("name", WRONG)
def test_a_fault_between_two_right_rewrites_is_blamed_alone(name):
    assert_right_blame(pair_of([(RIGHT, "biases"), (WRONG, name), (RIGHT, "gemm"), (KEPT, "tanh")]))


@pytest.mark.parametrize("seed", range(15))
def test_random_chains_of_rewrites(seed):
    assert_right_blame(pair_of(random_blocks(seed, faults=seed % 3), seed), seed)


def test_a_fault_in_one_of_many_equal_layers():
    blocks = [(KEPT, "residual"), (KEPT, "sine")] * 8
    blocks.insert(9, (WRONG, "other-op"))
    assert_right_blame(pair_of(blocks))


def test_every_changed_weight_is_a_finding():
    assert_right_blame(pair_of([(WRONG, "weight"), (WRONG, "scale")] * 3))


def test_a_fault_that_a_late_threshold_hides_is_not_merged_with_all_between():
    pair = pair_of([(WRONG, "scale"), *[(KEPT, "matmul"), (RIGHT, "scales")] * 5])
    for model in (pair.before, pair.after):
        model.graph.node[-1].op_type = "Sign"
    timeline = replayed(pair.before, disguised(pair.after))
    assert "Mul_y_0" in timeline.steps[0].removed_names
    assert len(timeline.steps) == 6


def test_two_faults_in_branches_that_meet_at_once():
    before = text("a = Softmax<axis=0>(x); b = Elu(x); c = Mul(a, b); y = Tanh(c)")
    after = text("a = Softmax<axis=1>(x); b = Relu(x); c = Mul(a, b); y = Tanh(c)")
    assert sorted(map(sorted, blamed(replayed(before, disguised(named(after)))))) == [["a"], ["b"]]


def test_a_dropped_node_with_several_readers_is_one_finding():
    rest = "b = Tanh(a); c = Sin(a); y = Sub(b, c)"
    after = text(rest.replace("(a)", "(x)"))
    assert blamed(replayed(text(f"a = Relu(x); {rest}"), after)) == [{"a"}]


def test_an_inserted_node_is_blamed_on_the_node_above():
    before = text("a = Tanh(x); b = Sin(a); y = Exp(b)")
    after = text("a = Tanh(x); r = Relu(a); b = Sin(r); y = Exp(b)")
    assert blamed(replayed(before, after)) == [{"a"}]


def test_a_fusion_that_the_probe_takes_for_two_changes():
    """The bound is far away, so the Min looks like a node that does nothing and was dropped."""
    constants = "float zero = {0}, float far = {5000}"
    before = text("a = Relu(x); b = Min(a, far); y = Neg(b)", constants)
    timeline = replayed(before, text("b = Clip(x, zero, far); y = Neg(b)", constants))
    assert timeline.verdict == "preserved"


def test_a_partly_right_rewrite_is_one_finding():
    before = text(
        "a = Mul(x, u); b = Relu(a); c = Mul(b, v); y = Tanh(c)",
        "float[4] u = {1, 2, 3, 4}, float[4] v = {2, 0.5, -1, 3}",
    )
    after = text("a = Mul(x, w); c = Relu(a); y = Tanh(c)", "float[4] w = {2, 1, -3, 12}")
    assert blamed(replayed(before, after)) == [{"a", "b", "c"}]


def test_products_merged_into_one_and_split_again():
    before = text(
        "a = Mul(x, u); b = Mul(x, v); c = Tanh(a); y = Sub(c, b)",
        "float[1] u = {2}, float[1] v = {3}",
        "float[N, 1] x",
    )
    after = text(
        "m = Mul(x, w); a, b = Split<axis=1, num_outputs=2>(m); c = Tanh(a); y = Sub(c, b)",
        "float[2] w = {2, 3}",
        "float[N, 1] x",
    )
    (step,) = replayed(before, after).steps
    assert (step.verdict, step.explanation) == ("exact", "Mul a and Mul b become Mul and Split.")


def test_another_opset():
    body = text("a = Relu(x); b = Softmax(a); y = Tanh(b)", inputs="float[N, 3, 4] x")
    timeline = replayed(named(body, 11), named(body, 21))
    assert blamed(timeline) == [{"b"}]
    assert "the opset changes from 11 to 21" in timeline.first_broken.explanation


def test_constant_nodes_that_become_initializers_share_a_step():
    before = text(
        "k = Constant<value_float=2.0>(); l = Constant<value_float=2.0>();"
        "a = Mul(x, k); y = Add(a, l)"
    )
    (step,) = replayed(before, text("a = Mul(x, k); y = Add(a, k)", "float k = {2}")).steps
    assert (step.origin.rule, step.removed_names) == ("store-constants", ["k", "l"])


def test_unused_nodes_come_and_go():
    before = text("u = Sin(x); both = Abs(x); y = Tanh(x)")
    timeline = replayed(before, text("v = Cos(x); both = Abs(x); y = Tanh(x)"))
    assert timeline.verdict == "preserved"
    assert [(s.removed_names, s.added_names) for s in timeline.steps] == [(["u"], []), ([], ["v"])]


def test_a_second_model_that_cannot_run():
    before = text("a = Reshape(x, s); y = Add(a, x)", "int64[2] s = {-1, 4}")
    after = text("a = Reshape(x, s); y = Add(a, x)", "int64[2] s = {-1, 2}")
    assert blamed(replayed(before, after)) == [{"a"}]


def test_rewrites_below_an_unknown_op_are_still_cut_apart():
    def model(body):
        found = named(text(f"u = my.Op(x); {body}"))
        found.opset_import.add(domain="my", version=1)
        return found

    before = model("a = Identity(u); b = Tanh(a); c = Sin(b); d = Elu(c); y = Cos(d)")
    after = model("b = Tanh(u); c = Sin(b); d = Elu<alpha=2.0>(c); y = Cos(d)")
    assert [s.removed_names for s in replayed(before, disguised(after)).steps] == [["a"], ["d"]]


@pytest.mark.parametrize(
    ("before", "after", "explanation"),
    [
        ("y = Softmax<axis=0>(x)", "y = Softmax(x)", "In Softmax y, axis changes from 0 to -1."),
        ("y = Mul(x, k)", "y = Mul(x, l)", "In Mul y, the constant k changes from 2 to 2.5."),
        ("y = Sub(x, k)", "y = Sub(k, x)", "In Sub y, the operands are swapped."),
        (
            "a = Softmax(x); y = Log(a)",
            "y = LogSoftmax(x)",
            "Softmax a and Log y become LogSoftmax.",
        ),
        ("a = Neg(k); y = Mul(x, a)", "y = Mul(x, l)", "Neg a is replaced by the constant 2.5."),
        ("a = Abs(x); y = Sin(a)", "y = Sin(x)", "Abs a is removed, and x is read instead."),
        ("y = Mul(x, k)", "a = Abs(x); y = Mul(a, k)", "Abs is inserted above Mul y."),
        ("y = Add(x, k)", "y = Identity(x)", "Add y becomes Identity, without its constant 2."),
        (
            "a = Mul(x, k); y = Sin(a)",
            "y = Sin(x)",
            "Mul a is removed with its constant 2, and x is read instead.",
        ),
        ("y = Sin(x)", "a = Sin(x); y = Abs(a)", "Abs is inserted below Sin y."),
    ],
)
def test_explanations(before, after, explanation):
    constants = "float k = {2}, float l = {2.5}"
    (step,) = replayed(text(before, constants), text(after, constants)).steps
    assert step.explanation == explanation


def explained(head, before, after):
    (step,) = replayed(*(f"{head} {{ {body} }}" for body in (before, after))).steps
    return step.explanation


def test_an_op_that_is_split_or_joined_has_no_setting_that_changed():
    head = "g (float[2, 3, 4] x) => (float[2, 4, 3] y)"
    one = "y = Transpose<perm = [0, 2, 1]>(x)"
    two = "t = Transpose<perm = [1, 0, 2]>(x) y = Transpose<perm = [1, 2, 0]>(t)"
    assert explained(head, one, two) == "Transpose y becomes Transpose and Transpose."
    assert explained(head, two, one) == "Transpose t and Transpose y become Transpose."


@pytest.mark.parametrize(
    ("values", "change"),
    [
        ("0, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 1.75, 2", "by a factor of 0.25"),
        ("0, 3, 6, 1, 4, 7, 2, 5, 8", "to its transpose"),
        ("0, 1, 2, 3, 4, 5, 6, 7, 2", "in 1 of 9 elements, first at [2, 2] from 8.0 to 2.0"),
    ],
)
def test_a_weight_says_how_it_changed(values, change):
    weights = f"float[3, 3] w = {{0, 1, 2, 3, 4, 5, 6, 7, 8}}, float[3, 3] v = {{{values}}}"
    head = f"g (float[N, 3] x) => (float[N, 3] y) <{weights}>"
    said = explained(head, "y = MatMul(x, w)", "y = MatMul(x, v)")
    assert said == f"In MatMul y, the constant w changes {change}."


NOISE = "a = RandomNormalLike(x); b = RandomNormalLike(x); c = Tanh(a); y = Sub(c, b)"


def test_random_nodes_keep_their_draws_under_other_names():
    for seed in range(4):
        assert replayed(text(NOISE), disguised(named(text(NOISE)), seed)).steps == []


def test_a_random_node_keeps_its_draws_when_what_it_reads_is_rewritten():
    before = text("t = Tanh(x); a = RandomNormalLike(t); y = Add(a, x)")
    after = text("a = RandomNormalLike(x); y = Add(a, x)")
    assert replayed(before, disguised(named(after))).verdict == "preserved"


@pytest.mark.parametrize("swap", [False, True])
def test_merging_or_doubling_a_random_node_is_broken(swap):
    pair = [text(NOISE), text("a = RandomNormalLike(x); c = Tanh(a); y = Sub(c, a)")]
    assert replayed(*pair[:: -1 if swap else 1]).verdict == "broken"


TWO = "float[N, 4] x, float[N, 4] z"
BOTH = "a = Tanh(x); b = Add(a, z)"


@pytest.mark.parametrize(
    ("after", "explanation"),
    [
        (
            text(BOTH, "", TWO, "float[] b, float[] a"),
            "The order of the outputs changes to b and a.",
        ),
        (text(BOTH, "", TWO, "float[] b"), "The output a is removed."),
        (
            text("a = Tanh(x); c = Add(a, z)", "", TWO, "float[] a, float[] c"),
            "The output b is renamed c.",
        ),
        (
            text(BOTH, "", "float[N, 4] z, float[N, 4] x", "float[] a, float[] b"),
            "The order of the inputs changes to z and x.",
        ),
        (
            text(BOTH.replace("z", "w"), "", TWO.replace("z", "w"), "float[] a, float[] b"),
            "The input z is renamed w.",
        ),
        (
            text(BOTH, "", "float[N, 4] x, float[1, 4] z", "float[] a, float[] b"),
            "The input z changes from f32[N, 4] to f32[1, 4].",
        ),
        (
            text(BOTH, "float z = {1}", "float[N, 4] x", "float[] a, float[] b"),
            "The input z becomes a constant.",
        ),
    ],
)
def test_a_changed_interface_is_one_broken_step(after, explanation):
    (step,) = replayed(text(BOTH, "", TWO, "float[] a, float[] b"), after).steps
    assert (step.verdict, step.explanation) == ("broken", explanation)


def test_a_lost_input_that_nothing_read():
    (step,) = replayed(text("y = Tanh(x)", inputs=TWO), text("y = Tanh(x)")).steps
    assert (step.verdict, step.explanation) == ("broken", "The input z is removed.")


def test_a_size_under_another_name_is_no_change():
    assert replayed(text("y = Tanh(x)"), text("y = Tanh(x)", inputs="float[B, 4] x")).steps == []


def test_outputs_that_trade_values():
    outputs = "float[] a, float[] b"
    before = text("a = Tanh(x); b = Sin(x)", outputs=outputs)
    assert replayed(before, text("b = Tanh(x); a = Sin(x)", outputs=outputs)).verdict == "broken"


def test_an_output_of_another_dtype():
    after = text("t = Tanh(x); y = Cast<to=11>(t)", outputs="double[] y")
    assert blamed(replayed(text("y = Tanh(x)"), after)) == [{"y"}]


def test_an_output_that_stays_in_use_under_an_added_node():
    outputs = "float[] a, float[] b"
    before = text("a = Tanh(x); b = Sin(a)", outputs=outputs)
    after = text("t = Tanh(x); a = Neg(t); b = Sin(t)", outputs=outputs)
    assert replayed(before, after).verdict == "broken"


@pytest.mark.parametrize("seed", [0, 11, 25, 31])
def test_the_replay_ends_at_the_second_model_even_if_they_are_unrelated(seed):
    before, after = (random_model(each, least=10) for each in (seed, seed + 1000))
    assert replayed(before, disguised(after, seed)).verdict == "broken"


def test_a_dropped_node_that_a_right_rewrite_reads_twice():
    assert_right_blame(pair_of([(KEPT, "matmul"), (WRONG, "dropped"), (RIGHT, "decomposed")]))


def test_parts_in_the_wrong_order_are_blamed_on_the_fusion_and_not_on_their_readers():
    constants = "int64[1] i = {0}, int64[1] j = {2}, int64[1] k = {4}, int64[1] axis = {1}"
    below = "s = Sigmoid(p); y = Mul(s, q)"
    before = text(f"p = Slice(x, j, k, axis); q = Slice(x, i, j, axis); {below}", constants)
    after = text(f"p, q = Split<axis=1, num_outputs=2>(x); {below}")
    assert blamed(replayed(before, disguised(named(after)))) == [{"p", "q"}]


def test_a_node_that_does_nothing_on_the_probe_does_not_join_the_rewrite_above():
    constants = "float two = {2}, float four = {4}, int64[2] r = {3, 1}, int64[2] s = {3, 4}"
    before = text("a = Mul(x, two); h = Mul(a, two); t = Tile(h, r); y = Relu(t)", constants)
    after = text("h = Mul(x, four); t = Expand(h, s); y = Relu(t)", constants)
    assert blamed(replayed(before, disguised(named(after)))) == [{"t"}]


def test_a_fault_that_grows_into_more_nodes_is_one_finding():
    rest = "int64[1] axis = {0}, float half = {0.5}", "float[N, 4] x, float[M, 4] u"
    before = text("c = Concat<axis=0>(x, u); m = ReduceMean(c, axis); y = Tanh(m)", *rest)
    means = "a = ReduceMean(x, axis); b = ReduceMean(u, axis)"
    after = text(f"{means}; s = Add(a, b); m = Mul(s, half); y = Tanh(m)", *rest)
    assert blamed(replayed(before, disguised(named(after)))) == [{"c", "m"}]


def test_branches_that_swap_as_a_negation_goes_are_one_right_step():
    first, second = "a () => (float[] p) { p = Relu(x) }", "b () => (float[] q) { q = Neg(x) }"
    inputs = "float[N, 4] x, bool c"
    before = text(f"n = Not(c); y = If(n) <then_branch={first}, else_branch={second}>", "", inputs)
    after = text(f"y = If(c) <then_branch={second}, else_branch={first}>", "", inputs)
    assert [step.verdict for step in replayed(before, after).steps] == ["exact"]


def test_two_sizes_that_become_one_reject_inputs():
    before = text("y = Concat<axis=0>(x, u)", inputs="float[N] x, float[M] u")
    assert replayed(before, before.replace("[M]", "[N]")).verdict == "broken"


def test_a_dropped_cap_on_integers_is_cut_from_the_rewrite_below_it():
    constants = "int64 cap = {1000}, int64 two = {2}, int64 four = {4}"
    rest = constants, "int64[N, 4] x", "int64[] y"
    before = text("t = Neg(x); u = Min(t, cap); v = Mul(u, two); y = Mul(v, two)", *rest)
    after = text("t = Neg(x); y = Mul(t, four)", *rest)
    assert blamed(replayed(before, disguised(named(after)))) == [{"u"}]


def test_a_sequence_is_never_guessed_to_be_what_a_tensor_op_meant_to_read():
    constants = "int64 last = {-1}, int64[1] i = {0}, int64[1] j = {1}"
    before = text("s = SplitToSequence<axis=1>(x); a = SequenceAt(s, last); y = Tanh(a)", constants)
    after = text("a = Slice(x, i, j, j); y = Tanh(a)", constants)
    assert blamed(replayed(before, after)) == [{"s", "a"}]


def test_a_fold_of_another_length_above_a_sequence():
    """After the fold nothing is known of `item`, and so of the last tensor in `longer`."""
    text = """g (float[1] x) => (float[] y)
    <float[4] c = {1, 2, 3, 4}, float[1] short = {1}, int64[1] a = {0}, int64[1] b = {3},
     int64 i = {2}> {
        part = FOLDED
        pieces = SplitToSequence(part)
        item = SequenceAt(pieces, i)
        longer = SequenceInsert(pieces, item)
        joined = ConcatFromSequence <axis = 0> (longer)
        y = Add(joined, x)
    }"""
    after = text.replace("part = FOLDED", "").replace("(part)", "(short)")
    timeline = replayed(text.replace("FOLDED", "Slice(c, a, b)"), after)
    assert "part" in blamed(timeline)[0]


def test_a_sequence_is_not_taken_for_the_tensor_that_was_folded_above_it():
    text = """g (float[4] x) => (float[] y, float[] z)
    <float[4] c = {0, 1, 2, 3}, float[4] folded = {0, 1, 2, 3}, int64[1] a = {0}, int64 i = {0}> {
        SLICES
        pieces = SplitToSequence <keepdims = 0> (part)
        longer = SequenceInsert(pieces, x)
        joined = ConcatFromSequence <axis = 0> (longer)
        y = Mul(joined, c)
        longest = SequenceInsert(longer, x)
        z = SequenceAt(longest, i)
    }"""
    before = text.replace("SLICES", "none = Slice(c, a, a) part = Slice(none, a, a)")
    timeline = replayed(before, text.replace("SLICES", "").replace("(part)", "(folded)"))
    assert {"none", "part"} <= blamed(timeline)[0]
    assert "pieces" not in timeline.first_broken.added_names


def test_a_second_model_that_slices_a_sequence_is_broken():
    body = "a = Identity(x); y = Slice(a, k, k)"
    before = text(body, "int64[1] k = {0}")
    assert replayed(before, before.replace("Identity", "SplitToSequence")).verdict == "broken"


def test_halves_taken_in_the_wrong_order_are_blamed_on_the_split_and_not_on_the_fusion_below():
    inputs = "float[N, 1] x"
    before = "m = Mul(x, w); u, g = Split<axis=1, num_outputs=2>(m); s = Softmax<axis=0>(g);"
    before = text(f"{before} a = Log(s); y = Mul(a, u)", "float[2] w = {2, 3}", inputs)
    after = "g = Mul(x, v); u = Mul(x, w); a = LogSoftmax<axis=0>(g); y = Mul(a, u)"
    after = text(after, "float[1] v = {2}, float[1] w = {3}", inputs)
    assert blamed(replayed(before, disguised(named(after)))) == [{"m", "u"}]


def test_a_fault_is_not_taken_for_the_same_node_of_a_later_layer():
    def model(skipped):
        layers = [f"a{k} = Add(h{k}, x); h{k + 1} = Softmax(a{k})" for k in range(4)]
        if skipped:
            layers[1] = "l = LogSoftmax(h1); h2 = Exp(l)"
        return named(text(f"h0 = Sin(x); {'; '.join(layers)}; y = Tanh(h4)"))

    assert blamed(replayed(model(False), disguised(model(True)))) == [{"a1"}]


@pytest.mark.parametrize("bound", [0.5, 1000])  # the probe sees the first, and not the second
def test_an_insertion_is_cut_from_the_rewrite_below_it(bound):
    before = text("a = Neg(x); s = Softmax(a); y = Log(s)")
    after = text("a = Neg(x); m = Min(a, k); y = LogSoftmax(m)", f"float k = {{{bound}}}")
    assert blamed(replayed(before, disguised(named(after)))) == [{"a"}]


def test_a_hidden_insertion_is_cut_from_the_rewrite_above_it():
    constants = "float two = {2}, float four = {4}, float far = {1000}"
    before = text("a = Mul(x, two); b = Mul(a, two); y = Neg(b)", constants)
    after = text("b = Mul(x, four); m = Min(b, far); y = Neg(m)", constants)
    assert blamed(replayed(before, disguised(named(after)))) == [{"y"}]


def test_a_mask_that_is_wrong_only_on_the_witness_is_cut_from_the_rewrite_that_reads_it():
    constants = "float far = {1000}, float farther = {2000}, float zero = {0}"
    before = text("m = Less(x, far); n = Not(m); y = Where(n, zero, x)", constants)
    after = text("m = Greater(farther, x); y = Where(m, x, zero)", constants)
    assert blamed(replayed(before, disguised(named(after)))) == [{"m"}]


def test_a_broken_patch_is_judged_once(monkeypatch):
    judged, judge = [], Inquiry.judge
    monkeypatch.setattr(Inquiry, "judge", lambda *given: judged.append(1) or judge(*given))
    pair = pair_of([(WRONG, "other-op"), (RIGHT, "scales"), (RIGHT, "identity")])
    assert len(replayed(pair.before, pair.after).steps) == len(judged) == 3


def test_a_size_that_takes_the_name_of_a_later_one_is_explained():
    before = text("y = Concat<axis=0>(x, u)", inputs="float[N] x, float[M] u")
    timeline = Timeline(load(named(before)), None)
    replay(timeline, load(named(before.replace("[N]", "[M]"))))
    assert timeline.steps[0].explanation == "The input u now shares a size with another input."


def test_two_cuts_that_need_each_other_are_one_fault():
    """Either Slice alone would make the MatMul fail, which the second model never does."""
    head = """g (float[T,T] x, float[T,3] v) => (float[T,3] y)
        <int64[1] zero = {0}, int64[1] one = {1}, int64[1] end = {48}>"""
    cut = "q = Slice(p, zero, end, one) w = Slice(u, zero, end, zero) y = MatMul(q, w)"
    above = "p = Softmax(x) u = Tanh(v)"
    timeline = replayed(f"{head} {{ {above} y = MatMul(p, u) }}", f"{head} {{ {above} {cut} }}")
    assert ["y" in names for names in blamed(timeline)] == [True]
    assert not any("rejects" in step.judgement.reason for step in timeline.steps)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            "p = Softmax(t) y = Slice(p, zero, two, one)",
            "s = Slice(t, zero, two, one) y = Softmax(s)",
        ),
        ("a = Add(t, x) y = Relu(a)", "r = Relu(t) y = Add(r, x)"),
    ],
)
def test_an_op_that_moves_wrongly_is_one_fault(old, new):
    head = """g (float[2,6] x) => (float[2,?] y)
        <int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}>"""
    timeline = replayed(*(f"{head} {{ t = Sin(x) {nodes} }}" for nodes in (old, new)))
    assert [step.verdict for step in timeline.steps] == ["broken"]


def test_an_output_stays_where_only_its_readers_get_other_values():
    head = """g (float[N] x) => (float[N] kept, float[N] y)
        <int64 zero = {0}, int64 one = {1}, int64 ring = {90}>"""
    wrap = "n = Size(kept) at = Range(zero, n, one) slot = Mod(at, ring) w = Gather(kept, slot)"
    timeline = replayed(
        f"{head} {{ kept = Sin(x) y = Exp(kept) }}", f"{head} {{ kept = Sin(x) {wrap} y = Exp(w) }}"
    )
    assert [step.judgement.witness.outputs for step in timeline.steps] == [("y",)]
