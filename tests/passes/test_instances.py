import onnx
import pytest

from patchstep import Declined, attribute, number, op, optimize, rule, wire, wires
from patchstep.passes.instances import survey
from support import pattern_rules
from support.instances import draw_fewer
from support.pattern_rules import RIGHT, WRONG

x, y = wires("x y")


@pytest.fixture(autouse=True)
def few_instances(monkeypatch):
    draw_fewer(monkeypatch)


@pytest.mark.parametrize("wrong", WRONG, ids=lambda each: each.name)
def test_a_wrong_rule_gets_a_small_valid_example(wrong, monkeypatch):
    if wrong is pattern_rules.wrong_scale_into_weights:
        monkeypatch.undo()  # few of its instances show the fault
    report = survey(wrong)
    assert report.verdict in ("refuted", "failed")
    model = onnx.parser.parse_model(report.example.text)
    onnx.checker.check_model(model, full_check=True)
    assert all(len(each.type.tensor_type.shape.dim) <= 3 for each in model.graph.input)
    assert optimize(model, passes=[wrong]).verdict != "preserved"


@pytest.mark.parametrize("right", RIGHT, ids=lambda each: each.name)
def test_a_right_rule_passes(right):
    report = survey(right)
    assert (report.verdict, report.example) == ("passed", None)
    assert report.proved + report.sampled >= 6


def test_a_seed_fixes_the_example():
    first, second = (survey(pattern_rules.wrong_transpose_pair, 3).example for _ in range(2))
    assert first.text == second.text


def test_a_number_that_only_the_guard_knows_is_tried():
    @rule(on=x * number("c"))
    def drop(x, c):
        return x if c == 0.8125 else Declined("another factor")

    assert "0.8125" in survey(drop).example.text


def test_two_variables_may_be_one_wire():
    @rule(on=x - y)
    def cancel(x, y):
        return x if x == y else Declined("they differ")

    assert "Sub (x, x)" in survey(cancel).example.text


def test_the_words_of_an_attribute_come_from_its_schema():
    @rule(on=op.Gelu(x, approximate=attribute("how")))
    def exact(new, x, how):
        return new.Gelu(x) if how != "none" else Declined("it is exact")

    assert '"tanh"' in survey(exact).example.text


def test_a_gemm_of_rank_3_is_invalid_in_an_opset_that_takes_only_matrices():
    @rule(on=x @ y + wire("bias"))
    def fuse(new, x, y, bias):
        return new.Gemm(x, y, bias, opset=18)

    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 18]>
        g (float[2,2,1] x) => (float[2,2,1] y) <float[1,1] w = {2}, float[1] b = {1}>
        { p = MatMul(x, w)  y = Add(p, b) }""")
    step = optimize(model, passes=[fuse]).first_broken
    assert "expected to have rank 2" in step.judgement.reason
