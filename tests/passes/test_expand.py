import pytest

from patchstep.graph import load
from patchstep.graph.expansion import Expansion, Kernel
from patchstep.graph.formats.onnx.op import EXPANSIONS, KERNELS
from patchstep.graph.ops import Reduce
from patchstep.passes import optimize
from support.text import listing, model, proto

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


def custom_model():
    built = proto("g (float[N] x) => (float[N] y) { y = acme.Twice(x) }")
    built.opset_import.add(domain="acme", version=1)
    return load(built)


def test_an_op_with_no_definition_is_named_as_unchecked():
    (step,) = optimize(custom_model()).steps
    assert step.verdict == "unchecked"
    assert "Twice" in step.explanation


@pytest.mark.parametrize(("kind", "verdict"), [("add", "preserved"), ("mul", "broken")])
def test_a_custom_op_s_expansion_is_checked_against_its_kernel(kind, verdict, monkeypatch):
    monkeypatch.setitem(KERNELS, ("acme", "Twice"), Kernel(lambda context, op, x: 2 * x))
    wiring = Expansion(lambda b, op, x: b.binary(kind, x, x))
    monkeypatch.setitem(EXPANSIONS, ("acme", "Twice"), wiring)
    assert optimize(custom_model()).verdict == verdict


def test_an_op_between_quantizations_stays_whole():
    graph = model("""
    g (int8[N, 2, H] x) => (int8[N, 2, ?] y) <float scale = {0.017}, int8 zero = {3}> {
        real = DequantizeLinear(x, scale, zero)
        mean = AveragePool <kernel_shape = [2], strides = [2], ceil_mode = 1> (real)
        y = QuantizeLinear(mean, scale, zero)
    }""")
    assert listing(optimize(graph).graph) == listing(graph)
