import pytest

from patchstep.passes import optimize
from support.text import listing, model

COLUMNS = """
    zero = Constant<value_int = 0>()  one = Constant<value_int = 1>()
    two = Constant<value_int = 2>()  f0 = Constant<value_float = 0.0>()
    shape = Shape(x)  n = Gather(shape, one)  j = Range(zero, n, one)
"""


def after(pass_name, text):
    """The last graph, and the rules of that pass that made it."""
    passes = ["fold-constants", "expand", "propagate-roi", pass_name]
    timeline = optimize(model(text), passes=passes)
    assert timeline.verdict == "preserved"
    rules = [step.origin.rule for step in timeline.steps if step.origin.pass_name == pass_name]
    return listing(timeline.graph), rules


def folded(body):
    header = "g (float[3, N] x, float[3, N] z) => (float[3, N] y)"
    return after("fold-masks", f"{header} {{ {COLUMNS} {body} }}")


@pytest.mark.parametrize(("test", "branch"), [("Less(j, n)", "x"), ("Less(j, zero)", "z")])
def test_a_uniform_mask_chooses_a_branch(test, branch):
    lines, rules = folded(f"mask = {test}  w = Where(mask, x, z)  y = Exp(w)")
    assert (lines, rules) == ([f"y = Exp ({branch})"], ["fold-formula", "choose-branch"])


def test_the_chosen_branch_is_broadcast():
    lines, _ = folded("mask = Less(j, zero)  y = Where(mask, x, f0)")
    assert lines == ["y = Broadcast [3, N] (0)"]


def test_a_mask_of_ones_goes_but_one_of_zeros_stays():
    product = "weights = Cast<to = 1>(mask)  w = Mul(x, weights)  y = Exp(w)"
    assert folded(f"mask = Less(j, n)  {product}") == (
        ["y = Exp (x)"],
        ["fold-formula", "drop-neutral-mask"],
    )
    assert folded(f"mask = Less(j, zero)  {product}")[1] == ["fold-formula"]


def test_a_false_operand_decides_a_conjunction():
    body = (
        "never = Less(j, zero)  more = Less(x, z)  mask = And(more, never)  c = Cast<to = 1>(mask)"
    )
    lines, rules = folded(f"{body}  y = Add(c, x)")
    assert "fold-decisive-mask" in rules
    assert not any("Less" in line for line in lines)


def test_a_mask_that_flips_once_becomes_two_slices():
    lines, rules = folded("mask = GreaterOrEqual(j, two)  y = Where(mask, x, z)")
    assert rules == ["split-at-mask"]
    assert [line.partition(" = ")[2] for line in lines[:2]] == [
        "Slice axis 1 [0:Min(2, N)] (z)",
        "Slice axis 1 [Min(2, N):N] (x)",
    ]


def test_stripes_are_not_split():
    assert folded("rest = Mod(j, two)  mask = Equal(rest, one)  y = Where(mask, x, z)")[1] == []


def test_a_mask_under_the_same_mask_goes():
    mask = "rest = Mod(j, two)  mask = Equal(rest, one)"
    lines, rules = folded(f"{mask}  w = Where(mask, x, z)  e = Exp(w)  y = Where(mask, e, f0)")
    assert rules == ["choose-branch"]
    assert "e = Exp (x)" in lines


@pytest.mark.parametrize(("length", "rows"), [("16", "5, 3"), ("N", "5, 3"), ("N", "-1, -3")])
def test_gathered_rows_are_all_that_is_computed(length, rows):
    lines, rules = after(
        "narrow-to-roi",
        f"""g (float[{length}, 4] x) => (float[2, 4] y) <int64[2] rows = {{{rows}}}>
        {{ e = Exp(x)  y = Gather(e, rows) }}""",
    )
    assert rules == ["narrow-for-readers"]
    assert " = Slice axis 0 " in lines[0]
    assert not any("Pad" in line for line in lines)


CORNER = f"""g (float[8, N] x, float[8, 8] w) => (float[8, N] y) {{ {COLUMNS}
    eight = Constant<value_int = 8>()  a1 = Constant<value_ints = [1]>()
    rows = Range(zero, eight, one)  i = Unsqueeze(rows, a1)  mask = LessOrEqual(j, i)  BODY }}"""


def test_a_product_is_computed_only_where_the_mask_can_be_true():
    text = CORNER.replace("BODY", "p = MatMul(w, x)  y = Where(mask, p, f0)")
    lines, rules = after("narrow-to-roi", text)
    assert rules == ["narrow-and-pad"]
    assert any("Slice axis 1 [0:Min(8, N)] (x)" in line for line in lines)
    timeline = optimize(model(text))
    assert timeline.verdict == "preserved"
    assert [step.origin.rule for step in timeline.steps].count("narrow-and-pad") == 1


@pytest.mark.parametrize(
    "body",
    [
        "p = Relu(x)  y = Where(mask, p, f0)",  # cheaper than a pad
        "p = MatMul(w, x)  m = Cast<to = 1>(mask)  y = Mul(p, m)",  # a NaN would show
    ],
)
def test_not_narrowed(body):
    assert after("narrow-to-roi", CORNER.replace("BODY", body))[1] == []
