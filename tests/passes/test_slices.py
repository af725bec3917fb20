import math
import re

import pytest

from patchstep.passes.slices.rewiring import PieceReader
from patchstep.passes.slices.rules import fan_out_slices, push_slice
from support.rewriting import refusal, rewritten, rules_of
from support.text import listing


def graph_text(inputs, outputs, body):
    """Adds two shorthands: `x[axis, start:end]` for a Slice, and `w<2,3>` for weights."""
    constants = {}

    def number(value):
        name = f"at{value}".replace("-", "_")
        constants[name] = f"int64[1] {name} = {{{value or 2**63 - 1}}}"
        return name

    def weights(match):
        count = math.prod(map(int, match[2].split(",")))
        values = ", ".join(str((k * 7 % 11 - 5) / 4) for k in range(count))
        constants[match[1]] = f"float[{match[2]}] {match[1]} = {{{values}}}"
        return match[1]

    body = re.sub(r"(\w+)<([\d,]+)>", weights, body)
    body = re.sub(
        r"(\w+)\[(\d), (-?\d+):(-?\d*)\]",
        lambda m: f"Slice({m[1]}, {number(m[3])}, {number(m[4])}, {number(m[2])})",
        body,
    )
    declared = ", ".join(f"float[] {name}" for name in outputs.split())
    return f"g ({inputs}) => ({declared}) <{', '.join(constants.values())}> {{ {body} }}"


def pushed(inputs, outputs, body):
    return rewritten(graph_text(inputs, outputs, body), "fold-constants", "push-slice-up")


def ops(timeline):
    """The operations without the names of their wires."""
    return [line.split(" = ")[1].rsplit(" (", 1)[0] for line in listing(timeline.graph)]


def test_two_slices_on_one_axis_fuse():
    timeline = pushed("float[N, 9] x", "y", "a = x[1, 2:8]  y = a[1, 1:-2]")
    assert listing(timeline.graph) == ["y = Slice axis 1 [3:6] (x)"]
    assert timeline.steps[-1].explanation == "[1:4] of [2:8] on axis 1 is [3:6] of x."


def test_bounds_are_clamped_as_onnx_does():
    timeline = pushed("float[4] x", "y", "a = x[0, -9:3]  b = Neg(a)  y = b[0, 1:99]")
    assert ops(timeline) == ["Slice axis 0 [1:3]", "Neg"]


def test_symbolic_bounds_travel():
    timeline = pushed("float[N, 3] x", "y", "a = Tanh(x)  b = Add(a, w<3>)  y = b[0, 1:]")
    assert ops(timeline) == ["Slice axis 0 [Min(1, N):N]", "Tanh", "Add"]


def test_a_stretched_operand_stays_whole():
    timeline = pushed("float[N, 6] x, float[N, 1] s", "y", "a = Mul(x, s)  y = a[1, 2:4]")
    assert ops(timeline) == ["Slice axis 1 [2:4]", "Mul"]


def test_an_axis_of_length_one_is_not_taken_for_a_stretched_one():
    timeline = pushed("float[1, 3] x, float[N, 3] z", "y", "a = Neg(x)  y = a[0, 1:1]")
    assert timeline.graph.outputs["y"].fact.shape == (0, 3)
    assert ops(timeline) == []


def test_an_axis_that_may_stretch_at_run_time_is_not_sliced():
    text = graph_text("float[N] x, float[M] z", "y", "a = Add(x, z)  y = a[0, 1:3]")
    assert rules_of(rewritten(text, "push-slice-up")) == []
    assert "may stretch it at run time" in refusal(text, push_slice, "y")


def test_both_axes_of_a_diagonal_are_sliced():
    timeline = pushed("float[4, 4] x", "y", 'd = Einsum<equation = "ii->i">(x)  y = d[0, 1:3]')
    assert ops(timeline) == ["Slice axis 0 [1:3]", "Slice axis 1 [1:3]", "EinSum ii->i"]


@pytest.mark.parametrize(
    ("outputs", "body", "reason"),
    [
        ("a y", "a = Tanh(x)", "is an output of the model"),
        ("y z", "a = Tanh(x)  z = Neg(a)", "1 other reader"),
        ("y", "a = Softmax(x)", "works across axis 1"),
        ("y", "a = RandomNormalLike(x)", "same result on every run"),
    ],
)
def test_what_stops_a_slice(outputs, body, reason):
    text = graph_text("float[N, 6] x", outputs, f"{body}  y = a[1, 1:3]")
    assert rules_of(rewritten(text, "push-slice-up", judged=False)) == []
    assert reason in refusal(text, push_slice, "y")


def test_a_fan_out_rewires_overlaps_gaps_and_empty_ranges():
    timeline = pushed(
        "float[N, 10] x",
        "p q r s",
        """[t] a = Tanh(x)
        [p] p = a[1, 1:4]  [q] q = a[1, 3:6]  [r] r = a[1, 8:10]  [s] s = a[1, 7:7]""",
    )
    picture = timeline.steps[-1].detail
    assert picture.boundaries == ("0", "1", "3", "4", "6", "8", "10")
    assert picture.pieces == ("", "t.piece0", "t.piece1", "t.piece2", "", "t.piece3")
    assert picture.takers == (
        PieceReader("p", "1", "4", (1, 2)),
        PieceReader("q", "3", "6", (2, 3)),
        PieceReader("r", "8", "10", (5,)),
        PieceReader("s", "7", "7", ()),
    )


def test_a_fan_out_with_symbolic_bounds():
    timeline = pushed("float[N, 2] x", "p q", "a = Tanh(x)  p = a[0, 0:2]  q = a[0, 2:]")
    assert timeline.steps[-1].detail.boundaries == ("0", "Min(2, N)", "N")


@pytest.mark.parametrize(
    ("slices", "reason"),
    [
        ("p = a[0, 0:2]  q = a[0, -2:]", "depends on the sizes"),
        ("p = a[0, 0:2]  q = a[1, 0:2]", "different axes"),
        ("p = a[1, 0:2]  q = Neg(a)", "reads all of it"),
    ],
)
def test_what_stops_a_fan_out(slices, reason):
    text = graph_text("float[N, 4] x", "p q", f"a = Tanh(x)  {slices}")
    assert reason in refusal(text, fan_out_slices, "a")


def test_a_node_is_not_shredded():
    names = [f"s{k}" for k in range(20)]
    slices = " ".join(f"{name} = a[0, {k}:{k + 1}]" for k, name in enumerate(names))
    text = graph_text("float[20] x", " ".join(names), f"a = Tanh(x) {slices}")
    assert "more than 16 pieces" in refusal(text, fan_out_slices, "a")


def test_a_fused_projection_becomes_three_through_its_reshape_and_bias():
    timeline = pushed(
        "float[N, M, 2] x",
        "q k v",
        """rows = Flatten<axis = 2>(x)  all = Gemm(rows, w<2,6>, b<6>)
        front = Shape<end = 2>(x)  six = Constant<value_ints = [6]>()
        shape = Concat<axis = 0>(front, six)  qkv = Reshape<allowzero = 1>(all, shape)
        q = qkv[2, 0:2]  k = qkv[2, 2:4]  v = qkv[2, 4:6]""",
    )
    assert rules_of(timeline) == ["fan-out-slices"] * 3
    products = [node for node in timeline.graph.nodes if node.op.label == "EinSum"]
    assert [node.inputs[1].fact.value.shape for node in products] == [(2, 2)] * 3
    assert not any(op.startswith("Slice") for op in ops(timeline))


def test_a_constant_index_travels_through_a_reshape_that_split_its_axis():
    timeline = pushed(
        "float[N, 2] x",
        "y",
        """a = MatMul(x, w<2,6>)  shape = Constant<value_ints = [0, 3, 2]>()  b = Reshape(a, shape)
        last = Constant<value_int = -1>()  y = Gather<axis = 1>(b, last)""",
    )
    assert ops(timeline) == ["EinSum mk,kn->mn", "Reshape [N, 1, 2]", "RemoveAxes at [1]"]


@pytest.mark.parametrize(
    ("span", "result"), [("2:4", "Slice axis 0 [1:2]"), ("1:3", "Reshape [6]")]
)
def test_only_whole_rows_pass_a_reshape_that_merges(span, result):
    body = f"shape = Constant<value_ints = [6]>()  a = Reshape(x, shape)  y = a[0, {span}]"
    assert ops(pushed("float[3, 2] x", "y", body))[0] == result


@pytest.mark.parametrize(
    ("span", "result"),
    [
        ("3:7", []),
        ("4:6", ["Slice axis 0 [1:3]"]),
        ("2:5", ["Slice axis 0 [2:3]", "Slice axis 0 [0:2]", "Concat axis 0"]),
    ],
)
def test_through_a_concat(span, result):
    body = f"a = Concat<axis = 0>(x, z)  y = a[0, {span}]"
    assert ops(pushed("float[3] x, float[4] z", "y", body)) == result


@pytest.mark.parametrize(
    ("mode", "span", "result"),
    [
        ("constant", "0:2", ["Broadcast [2]"]),
        ("constant", "1:4", ["Slice axis 0 [0:2]", "Pad"]),
        ("constant", "2:6", []),
        ("reflect", "3:5", ["Slice axis 0 [1:3]"]),
        ("reflect", "1:4", ["Pad", "Slice axis 0 [1:4]"]),
    ],
)
def test_through_a_pad(mode, span, result):
    body = f"""pads = Constant<value_ints = [2, 1]>()  a = Pad<mode = "{mode}">(x, pads)
        y = a[0, {span}]"""
    assert [re.sub("^Pad.*", "Pad", op) for op in ops(pushed("float[4] x", "y", body))] == result


@pytest.mark.parametrize(
    ("length", "geometry", "span", "result"),
    [
        (9, "pads = [1, 1]", "0:3", ["Slice axis 2 [0:4]", "Conv size 3, pad [1,0]"]),
        (9, "strides = [2]", "1:3", ["Slice axis 2 [2:7]", "Conv size 3, stride 2"]),
        (9, "dilations = [2]", "4:5", ["Slice axis 2 [4:9]", "Conv size 3, dilation 2"]),
        ("N", "strides = [1]", "-1:", ["Slice", "Conv size 3"]),
        ("N", "pads = [1, 1]", "-1:", ["Slice", "Pad", "Conv size 3"]),
        ("N", "pads = [1, 1]", "1:", ["Conv", "Slice"]),  # it is empty for N = 1
    ],
)
def test_through_the_window_of_a_conv(length, geometry, span, result):
    body = f"a = Conv<{geometry}>(x, w<2,2,3>)  y = a[2, {span}]"
    found = ops(pushed(f"float[1, 2, {length}] x", "y", body))
    assert [op[: len(start)] for op, start in zip(found, result, strict=True)] == result


@pytest.mark.parametrize(
    ("span", "result"),
    [("2:6", ["Slice axis 1 [1:3]", "Conv size 1, group 2"]), ("1:4", ["Conv size 1, group 3"])],
)
def test_whole_groups_of_a_conv_can_go(span, result):
    body = f"a = Conv<group = 3>(x, w<6,1,1>, b<6>)  y = a[1, {span}]"
    assert ops(pushed("float[N, 3, 2] x", "y", body))[: len(result)] == result


def test_slices_on_different_axes_do_not_swap_for_nothing():
    body = """top = x[0, 0:1]  bottom = x[0, 1:2]
        a = top[1, 0:1]  b = top[1, 1:2]  c = bottom[1, 0:1]"""
    assert rules_of(pushed("float[2, 2] x", "a b c", body)) == []


def test_a_slice_overtakes_one_that_is_stuck():
    timeline = pushed("float[4, 4] x", "y", "a = Softmax(x)  b = a[1, 0:2]  y = b[0, 1:3]")
    assert ops(timeline) == ["Slice axis 0 [1:3]", "Softmax over [1]", "Slice axis 1 [0:2]"]
