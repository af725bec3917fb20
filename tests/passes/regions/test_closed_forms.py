import pytest

from patchstep.passes import optimize
from support.oracle import assert_computes, expectations
from support.text import listing, model, proto


def folded(body, dtype="int64"):
    """The last graph's operations, and how many steps `fold-formula` took, all of them proved."""
    text = f"""g (float[3, N] x, int64[N] given) => ({dtype}[N] y)
        <int64 zero = {{0}}, int64 one = {{1}}, int64 two = {{2}}>
        {{ shape = Shape(x)  n = Gather(shape, one)  j = Range(zero, n, one)  {body} }}"""
    timeline = optimize(model(text), passes=["fold-constants", "expand", "fold-masks"])
    assert_computes(timeline.graph, expectations(proto(text)))
    steps = [step for step in timeline.steps if step.origin.rule == "fold-formula"]
    assert all(step.judgement.proof == "bits" for step in steps)
    return [line.split(" = ")[1] for line in listing(timeline.graph)], len(steps)


def test_a_running_count_of_what_never_happens_is_zero():
    body = "never = Less(j, zero)  bits = Cast <to = 7> (never)  y = CumSum(bits, zero)"
    assert folded(body)[0] == ["Broadcast [N] (0)"]


def test_arithmetic_on_positions_is_a_range():
    (line,), _ = folded("twice = Mul(j, two)  y = Add(twice, n)")
    assert line.startswith("Range N:3*N:2")


@pytest.mark.parametrize(
    ("body", "dtype"),
    [
        ("y = Mul(j, j)", "int64"),
        ("y = Div(j, two)", "int64"),
        ("y = Add(j, given)", "int64"),
        ("y = Less(j, two)", "bool"),
        ("y = Cast <to = 3> (j)", "int8"),  # it wraps at 128
    ],
)
def test_what_is_neither_constant_nor_a_range_stays(body, dtype):
    assert folded(body, dtype)[1] == 0
