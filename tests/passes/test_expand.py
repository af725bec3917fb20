import pytest

from patchstep.graph import Expansion
from patchstep.graph.formats.onnx.op import EXPANSIONS
from patchstep.graph.ops import Reduce
from patchstep.passes import optimize
from support.text import listing, model

POOL = """
g (float[N, 2, H, W] x) => (float[N, 2, 1, 1] y) {
    [square] a = Mul(x, x)
    [negate] b = Neg(a)
    [pool] y = GlobalLpPool<p = 1>(b)
}"""


def test_renamings_share_a_step_and_a_composite_op_has_its_own():
    timeline = optimize(model(POOL), passes=["expand"])
    assert [[node.name for node in step.removed] for step in timeline.steps] == [
        ["square", "negate"],
        ["pool"],
    ]
    assert listing(timeline.graph)[2:] == [
        "pool.abs = Abs (b)",
        "y = Reduce sum over [2,3] (pool.abs)",
    ]
    assert timeline.verdict == "preserved"


@pytest.mark.parametrize(
    ("over", "verdict", "cause"), [((2, 3), "broken", ""), ((3,), "unchecked", "axis 2")]
)
def test_a_wrong_wiring_is_caught_by_the_reference_or_the_rules(over, verdict, cause, monkeypatch):
    text = POOL.replace("float[N, 2, 1, 1] y", "float[N, 2, A, 1] y").replace("H", "5")
    rules = EXPANSIONS["", "GlobalLpPool"].rules
    wrong = Expansion(
        lambda b, op, x: b.add(Reduce("sum", over), b.unary("neg", b.unary("neg", x))), rules
    )
    monkeypatch.setitem(EXPANSIONS, ("", "GlobalLpPool"), wrong)
    step = optimize(model(text), passes=["expand"]).steps[-1]
    assert step.verdict == verdict
    assert cause in step.explanation


def test_a_very_wide_node_is_cut_down_before_its_branches_are_touched():
    branches = " ".join(f"b{k} = Neg(x)" for k in range(300))
    joined = ", ".join(f"b{k}" for k in range(300))
    text = f"g (float[1] x) => (float[300] y) {{ {branches} y = Concat<axis = 0>({joined}) }}"
    timeline = optimize(model(text), passes=["expand"])
    later = [delta for step in timeline.steps[1:] for delta in step.deltas]
    assert max(len(node.inputs) for delta in later for node in delta.rewired) == 128
    assert timeline.verdict == "preserved"
