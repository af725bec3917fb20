"""Rewrites that are wrong on some inputs only. Each is (head, old, new[, above[, below]])."""

import numpy as np
import pytest

from patchstep.graph import EvaluationError, evaluate
from support.checking import judge
from support.text import model

ROWS = "(float[N,4] x) => (float[] y)"
INTS = "(int64[N,4] x) => (int64[] y)"
MIX = "float[4,4] w = {0.3,-0.7,0.2,0.9,1.1,0.4,-0.6,0.1,-0.2,0.8,0.5,-0.3,0.6,-0.1,0.7,0.45}"


def table(name, entry):
    rows = [entry if row == 5777 else 2 for row in range(9000)]
    return f"float[9000] {name} = {{{','.join(map(str, rows))}}}"


FAULTS = {
    "a tie on an inner wire": (
        f"{ROWS} <{MIX}, float c = {{0.73}}>",
        "m = Greater(h, c)",
        "m = GreaterOrEqual(h, c)",
        "h = MatMul(x, w)",
        "y = Cast<to = 1>(m)",
    ),
    "a threshold on a maximum that moves a little": (
        f"{ROWS} <float a = {{30}}, float b = {{30.1}}>",
        "m = Greater(top, a)",
        "m = Greater(top, b)",
        "top = ReduceMax<keepdims = 0>(x) n = Neg(x)",
        "y = Where(m, x, n)",
    ),
    "a clip at a far bound": (f"{ROWS} <float c = {{1e9}}>", "y = Min(x, c)", "y = Identity(x)"),
    "a clip that only the new side has": (
        f"{ROWS} <float c = {{65504}}>",
        "y = Relu(x)",
        "r = Relu(x) y = Min(r, c)",
    ),
    "halves that round up": (
        f"{ROWS} <float c = {{0.5}}>",
        "y = Round(x)",
        "s = Add(x, c) y = Floor(s)",
    ),
    "a tanh Gelu": (ROWS, "y = Gelu(x)", 'y = Gelu<approximate = "tanh">(x)'),
    "another epsilon": (
        f"{ROWS} <float[4] g = {{1,1,1,1}}>",
        "y = LayerNormalization<epsilon = 1e-12>(x, g)",
        "y = LayerNormalization<epsilon = 1e-9>(x, g)",
    ),
    "a softmax without its maximum": (
        f"{ROWS} <int64[1] a = {{1}}>",
        "y = Softmax(x)",
        "e = Exp(x) s = ReduceSum(e, a) y = Div(e, s)",
    ),
    "a variance in one pass": (
        f"{ROWS} <int64[1] a = {{1}}>",
        "d = Sub(x, m) q = Mul(d, d) y = ReduceMean(q, a)",
        "q = Mul(x, x) p = ReduceMean(q, a) r = Mul(m, m) y = Sub(p, r)",
        "m = ReduceMean(x, a)",
    ),
    "a float16 product that overflows before its scale": (
        "(float16[N,4] x, float16[N,4] k) => (float16[] y) <float s = {0.001}>",
        "a = Mul(x, h) y = Mul(a, k)",
        "a = Mul(x, k) y = Mul(a, h)",
        "h = Cast<to = 10>(s)",
    ),
    "a scale off by a percent in float16": (
        "(float16[N,4] x) => (float16[] y) <float s = {1.3}, float t = {1.315}>",
        "h = Cast<to = 10>(s) a = Mul(x, h)",
        "h = Cast<to = 10>(t) a = Mul(x, h)",
        "",
        "y = Tanh(a)",
    ),
    "a round trip through float16 dropped": (
        ROWS,
        "h = Cast<to = 10>(x) y = Cast<to = 1>(h)",
        "y = Identity(x)",
    ),
    "float64 computed in float32": (
        "(double[N,4] x) => (double[] y)",
        "y = Exp(x)",
        "f = Cast<to = 1>(x) e = Exp(f) y = Cast<to = 11>(e)",
    ),
    "a small error beside a mask's huge values": (
        f"{ROWS} <float[4] m = {{0,-1e9,-1e9,-1e9}}, float s = {{1.001}}>",
        "y = Add(x, m)",
        "t = Mul(x, s) y = Add(t, m)",
    ),
    "a square root squared": (ROWS, "r = Sqrt(x) y = Mul(r, r)", "y = Identity(x)"),
    "a root of a square": (ROWS, "r = Mul(x, x) y = Sqrt(r)", "y = Identity(x)"),
    "a signed zero above a division": (
        f"{ROWS} <float p = {{0.0}}, float n = {{-0.0}}, float one = {{1}}>",
        "z = Mul(s, n)",
        "z = Mul(s, p)",
        "s = Sigmoid(x)",
        "d = Div(one, z) y = Tanh(d)",
    ),
    "integers through float32": (
        INTS,
        "f = Cast<to = 1>(x) y = Cast<to = 7>(f)",
        "y = Identity(x)",
    ),
    "integers through int32": (INTS, "f = Cast<to = 6>(x) y = Cast<to = 7>(f)", "y = Identity(x)"),
    "a remainder with the other sign": (
        f"{INTS} <int64 c = {{3}}>",
        "y = Mod(x, c)",
        "y = Mod<fmod = 1>(x, c)",
    ),
    "bytes that wrap": (
        "(uint8[N,4] x) => (int32[] y)",
        "w = Cast<to = 6>(x) y = Add(w, w)",
        "s = Add(x, x) y = Cast<to = 6>(s)",
    ),
    "one value of a scalar": (
        "(float[4] x, int64 mode) => (float[] y) <int64 c = {77}>",
        "n = Neg(x)",
        "n = Abs(x)",
        "m = Equal(mode, c)",
        "y = Where(m, n, x)",
    ),
    "negative indices": (
        "(float[5,2] x, int64[N] i) => (float[] y)",
        "y = Gather(x, i)",
        "j = Abs(i) y = Gather(x, j)",
    ),
    "the last of equal maxima": (
        "(float[N,4] x) => (int64[] y)",
        "y = ArgMax<axis = 1>(x)",
        "y = ArgMax<axis = 1, select_last_index = 1>(x)",
    ),
    "a squeeze of every unit axis": (
        "(float[N,1,4] x) => (float[] y) <int64[1] a = {1}>",
        "y = Squeeze(x, a)",
        "y = Squeeze(x)",
    ),
    "a broadcast that only one size needs": (
        "(float[N] x, float[M] k) => (float[] y)",
        "y = Add(x, k)",
        "s = Shape(x) r = Reshape(k, s) y = Add(x, r)",
    ),
    "a cap that only the new side has": (
        "(float[N] x) => (float[] y) <int64[1] a = {0}, int64[1] b = {4096}>",
        "y = Relu(x)",
        "r = Relu(x) y = Slice(r, a, b)",
    ),
    "an odd length halved and doubled": (
        "(float[N] x) => (int64[] y) <int64 two = {2}>",
        "h = Div(s, two) y = Mul(h, two)",
        "y = Identity(s)",
        "s = Shape(x)",
    ),
    "a padded mask ignored": (
        "(float[B,T] x, int64[B,T] attention_mask) => (float[] y)",
        "m = Cast<to = 1>(attention_mask) y = Mul(x, m)",
        "y = Identity(x)",
    ),
    "a constant cap that shrinks": (
        "(float[N] x) => (float[] y) <int64[1] a = {0}, int64[1] b = {999999}, int64[1] c = {700}>",
        "e = Abs(b)",
        "e = Add(c, c)",
        "",
        "y = Slice(x, a, e)",
    ),
    "a guard against NaN that is dropped": (
        f"{ROWS} <float z = {{0}}>",
        "n = IsNaN(x) y = Where(n, z, x)",
        "y = Identity(x)",
    ),
    "one row of a large table": (
        f"(int64[N] i) => (float[] y) <{table('a', 0)}, {table('b', 1)}>",
        "y = Gather(a, i)",
        "y = Gather(b, i)",
    ),
    "positions counted in float16": (
        "(float[N] x) => (float[] y) <int64 zero = {0}, int64 one = {1}>",
        "y = Cast<to = 1>(r)",
        "h = Cast<to = 10>(r) y = Cast<to = 1>(h)",
        "n = Size(x) r = Range(zero, n, one)",
    ),
    "two draws merged": (
        ROWS,
        "b = RandomUniformLike(x) y = Sub(a, b)",
        "y = Sub(a, a)",
        "a = RandomUniformLike(x)",
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_broken_and_its_witness_shows_it(name):
    head, old, new, above, below = (*FAULTS[name], "", "")[:5]
    judgement = judge(head, old, new, above, below)
    assert judgement.verdict == "broken", judgement
    witness = judgement.witness
    assert witness.outputs == ("y",)

    def outcome(nodes):
        try:
            y = evaluate(
                model(f"g {head} {{ {above} {nodes} {below} }}"), witness.inputs, witness.seed
            )
        except EvaluationError:
            return None
        return y["y"].shape, y["y"].tobytes()

    assert outcome(old) is not None
    assert outcome(old) != outcome(new)


def test_a_witness_names_the_first_wire_and_position():
    head = "(float[2,2] x) => (float[] y) <float[2,2] a = {1,1,1,1}, float[2,2] b = {1,1,3,1}>"
    x = np.full((2, 2), 2, np.float32)
    judgement = judge(head, "h = Mul(x, a)", "h = Mul(x, b)", "", "y = Neg(h)", inputs=({"x": x},))
    witness = judgement.witness
    assert (witness.wire, witness.position) == ("h", (1, 0))
    assert (witness.before, witness.after, witness.sample) == ("2.0", "6.0", "your inputs")


def test_a_hidden_nan_counts_only_when_the_user_gives_one():
    case = f"{ROWS} <float z = {{0}}>", "y = Mul(x, z)", "s = Shape(x) y = Expand(z, s)"
    assert judge(*case).verdict == "close"
    assert judge(*case, inputs=({"x": np.full((1, 4), np.nan, np.float32)},)).verdict == "broken"


def test_a_reciprocal_that_flips_a_floor_is_called_a_rounding_flip():
    head = f"{ROWS} <float c = {{41}}, float r = {{{np.float32(1) / np.float32(41)}}}>"
    judgement = judge(head, "q = Div(x, c)", "q = Mul(x, r)", "", "y = Floor(q)")
    assert (judgement.verdict, judgement.flip) == ("broken", True)
    assert "rounding flips" in judgement.reason
    assert judge(head, "q = Div(x, c)", "q = Mul(x, r)", "", "y = Tanh(q)").verdict == "close"


def test_a_new_side_that_outgrows_the_limits_is_unchecked():
    head = f"{ROWS} <int64 zero = {{0}}, int64 one = {{1}}, int64 many = {{30000000}}"
    judgement = judge(
        f"{head}, float c = {{50}}>",
        "n = Where(loud, one, one)",
        "n = Where(loud, many, one)",
        "top = ReduceMax<keepdims = 0>(x) loud = Greater(top, c)",
        "r = Range(zero, n, one) s = ReduceSum(r) y = Cast<to = 1>(s)",
    )
    assert judgement.verdict == "unchecked"
    assert "passes a limit" in judgement.reason


def test_sides_that_differ_alone_need_a_proof_from_what_lies_above():
    judgement = judge(ROWS, "y = Abs(s)", "y = Identity(s)", "s = Sigmoid(x)")
    assert (judgement.verdict, judgement.proof) == ("exact", "reals")
    judgement = judge(ROWS, "y = Abs(s)", "y = Identity(s)", "a = Abs(x) s = Asinh(a)")
    assert (judgement.verdict, judgement.proof, judgement.witness) == ("doubtful", None, None)
    assert "no input of the model was found" in judgement.reason


def test_a_mask_is_not_met_with_values_as_large_as_its_own():
    head = f"{ROWS} <bool[4] m = {{1,1,0,1}}, float[4] a = {{0,0,-1e9,0}}, float fill = {{-1e9}}>"
    judgement = judge(head, "w = Add(x, a)", "w = Where(m, x, fill)", "", "y = Softmax(w)")
    assert judgement.verdict in ("close", "masked")


def test_the_sign_of_zero_is_tried_in_a_small_tensor():
    head = "(float[2,2] x) => (float[] y) <float[2] zeros = {0, 0}, float top = {3}>"
    judgement = judge(head, "s = Add(zeros, x)", "s = Identity(x)", "", "y = Div(top, s)")
    assert judgement.verdict == "broken"
