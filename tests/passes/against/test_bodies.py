import pytest

from patchstep.graph import load
from patchstep.graph.formats.onnx.write import to_proto
from support.replays import blamed, named, replayed
from support.rewrite_pairs import disguised


def loop(body, trips=3):
    return named(f"""
    g (float[2, 4] x) => (float[] y) <int64 n = {{{trips}}}, bool go = {{1}},
                                      float k = {{0.5}}, float l = {{3}}, float kl = {{1.5}}> {{
        h = Tanh(x)
        y = Loop<body = b (int64 i, bool more, float[2, 4] s) => (bool again, float[2, 4] out) {{
            again = Identity(more)
            {body}
        }}>(n, go, x)
    }}""")


def branches(then, otherwise):
    return named(f"""
    g (float[2, 4] x, bool c, bool d) => (float[] y) {{
        y = If<then_branch = t () => (float[] p) {{ {then} }},
               else_branch = e () => (float[] q) {{ {otherwise} }}>(c)
    }}""")


def scan(body):
    return named(f"""
    g (float[4] z, float[N, 4] x) => (float[] last, float[] y) {{
        last, y = Scan<num_scan_inputs = 1,
            body = b (float[4] s, float[4] row) => (float[4] next, float[4] out) {{ {body} }}>(z, x)
    }}""")


BODY = "a = Mul(s, k) b = Mul(a, l) c = Sin(b) d = Elu(c) out = Add(d, h)"


def test_a_renamed_body_gives_no_steps():
    assert replayed(loop(BODY), disguised(loop(BODY))).steps == []


def test_a_right_and_a_wrong_rewrite_in_one_body_are_two_steps():
    after = loop("b = Mul(s, kl) c = Sin(b) d = Relu(c) out = Add(d, h)")
    timeline = replayed(loop(BODY), disguised(after))
    assert len(timeline.steps) == 2
    assert blamed(timeline) == [{"y", "d"}]
    assert timeline.first_broken.explanation == "Elu d becomes Relu (in the body of y)."
    assert replayed(to_proto(timeline.graph), after).steps == []


def test_a_changed_trip_count_is_apart_from_a_rewrite_in_the_body():
    after = loop("b = Mul(s, kl) c = Sin(b) d = Elu(c) out = Add(d, h)", trips=2)
    timeline = replayed(loop(BODY), after)
    assert blamed(timeline) == [{"y"}]
    assert "from 3 to 2" in timeline.first_broken.explanation


def test_a_node_hoisted_out_of_a_body():
    before = loop("a = Sin(h) out = Add(a, s)")
    after = loop("out = Add(a, s)")
    after.graph.node.insert(1, named("g (float h) => (float a) { a = Sin(h) }").graph.node[0])
    assert replayed(before, after).verdict == "preserved"


def test_a_fault_two_bodies_deep():
    def model(op):
        inner = f"t2 () => (float[] u) {{ u = {op}(x) }}, else_branch = e2 () => (float[] v)"
        return branches("p = Abs(x)", f"q = If<then_branch = {inner} {{ v = Neg(x) }}>(d)")

    assert blamed(replayed(model("Sin"), model("Cos"))) == [{"y", "q", "u"}]


def test_a_fault_in_a_scan():
    before = scan("a = Identity(row) next = Add(s, a) out = Tanh(next)")
    after = scan("next = Add(s, row) out = Tanh(s)")
    assert blamed(replayed(before, after)) == [{"last", "out"}]


def test_branches_swapped_along_with_their_condition():
    before, after = branches("p = Abs(x)", "q = Sin(x)"), branches("p = Sin(x)", "q = Abs(x)")
    assert replayed(before, after).verdict == "broken"
    after.graph.node[0].input[0] = "nc"
    after.graph.node.insert(0, named("g (bool c) => (bool nc) { nc = Not(c) }").graph.node[0])
    assert replayed(before, after).verdict == "preserved"


@pytest.mark.parametrize("seed", range(2))
def test_a_random_node_in_a_renamed_body_keeps_its_draws(seed):
    before = loop("r = RandomNormalLike(s) a = Identity(r) out = Add(a, s)")
    after = disguised(loop("r = RandomNormalLike(s) out = Add(r, s)"), seed)
    assert replayed(before, after).verdict == "preserved"


def test_steps_in_a_body_can_be_taken_back():
    timeline = replayed(loop(BODY), loop("b = Mul(s, kl) out = Sin(b)"))
    timeline.seek(0)
    assert timeline.graph.node("y").op == load(loop(BODY)).node("y").op


def test_two_rewrites_in_a_body_that_nothing_reads():
    before, after = loop(BODY), loop("b = Mul(s, kl) c = Sin(b) d = Relu(c) out = Add(d, h)")
    for model in (before, after):
        model.graph.output[0].name = "h"
    assert replayed(before, after).verdict == "preserved"


def test_a_transpose_hoisted_out_of_a_scan_is_one_right_step():
    def model(inner, outer):
        return named(f"""
        g (float[2, 3] z, float[N, 2, 3] x) => (float[] last, float[] y) {{
            last, rows = Scan<num_scan_inputs = 1,
                body = b (float[2, 3] s, float[2, 3] row) => (float[2, 3] next, float[] out) {{
                    next = Add(s, row) a = Tanh(next) out = {inner}(a)
                }}>(z, x)
            moved = {outer}(rows)
            y = Sin(moved)
        }}""")

    before = model("Transpose", "Identity")
    timeline = replayed(before, model("Identity", "Transpose<perm = [0, 2, 1]>"))
    assert timeline.verdict == "preserved"
