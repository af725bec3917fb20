"""An invalid result is broken, at the step that made it so."""

import onnx
import pytest
from onnx import helper

from patchstep import Patch, compare, load, optimize, rule, save, step_through
from patchstep.graph import InputError, apply
from patchstep.graph.formats.onnx import onnx_op
from patchstep.passes import Sampling, Timeline
from patchstep.passes.external.playing import play
from patchstep.passes.external.recording import EventWriter
from patchstep.passes.repro import write_reproducer
from tests.support.cli import patchstep
from tests.support.invalid_models import (
    INVALID,
    INVALID_BUT_LOADED,
    NEG,
    VALID,
    branch,
    holding,
    is_loaded,
    text,
)

CASES = INVALID | INVALID_BUT_LOADED
PLAIN = "[a] t = Neg(x) [b] y = Neg(t)"
SAME_NAMES = "[a] t = Neg(x) [a] y = Neg(t)"


def broken(timeline):
    return [step for step in timeline.steps if step.verdict == "broken"]


@pytest.mark.parametrize("name", CASES)
def test_each_defect_is_broken_and_names_its_rule(name):
    rule_name, after = CASES[name]
    reasons = [step.judgement.reason for step in broken(compare(text(PLAIN), after))]
    assert any(f"invalid ({rule_name})" in reason for reason in reasons)


@pytest.mark.parametrize("name", VALID)
def test_no_oddity_is_called_invalid(name):
    steps = compare(text(PLAIN), VALID[name]).steps
    assert not any("invalid" in step.judgement.reason for step in steps)


@pytest.mark.parametrize("fused", ["HardSwish(t)", "HardSigmoid<gamma = 1.0>(t)"])
def test_the_step_that_brings_the_node_is_blamed(fused):
    swish = "[gate] s = HardSigmoid<alpha = 0.16666667>(t) [mul] y = Mul(t, s)"
    before = text(f"[copy] u = Identity(x) [abs] t = Abs(u) {swish}", opsets='"" : 13')
    after = text(f"[abs] t = Abs(x) [new] y = {fused}", opsets='"" : 13')
    (step,) = broken(compare(before, after))
    assert (sorted(step.removed_names), step.added_names) == (["gate", "mul"], ["new"])


def test_the_step_inside_a_body_is_blamed():
    before = branch("[copy] p = Identity(x)")
    after = text(
        "y = If(c) <then_branch = a () => (float[2] x) {}, "
        f"else_branch = {NEG.replace('q = Neg(x)', 'r = Neg(x) q = Identity(r)')}>"
    )
    (step,) = broken(compare(before, after))
    assert "copy" in step.removed_names
    assert "outer-output" in step.judgement.reason


@pytest.mark.parametrize(
    ("after", "rule_name"),
    [
        (text(SAME_NAMES), "unique-names"),
        (holding("int64[2] t", PLAIN), "declared-type"),
        (text("y = Neg(t)"), "undefined-wire"),
    ],
)
def test_a_defect_that_no_patch_carries_has_a_step_of_its_own(after, rule_name):
    (step,) = compare(text(PLAIN), after).steps
    assert (step.verdict, step.origin.rule) == ("broken", rule_name)


def test_a_defect_of_the_original_is_nobodys_fault():
    after = text("[z] u = Neg(x) [z] y = Neg(u)")
    assert compare(text(SAME_NAMES), after).verdict == "preserved"
    assert compare(text(SAME_NAMES), holding("int64[2] t", SAME_NAMES)).verdict == "broken"


def test_what_follows_from_a_wrong_shape_is_not_blamed_again():
    before = text("[a] t = Abs(x) [b] y = Neg(t)")
    after = text("[a] t = Concat<axis = 0>(x, x) [b] y = Neg(t)")
    assert [step.removed_names for step in broken(compare(before, after))] == [["a"]]


def test_a_snapshot_is_blamed_once(tmp_path):
    for name, body in ("1-fine", PLAIN), ("2-rename", SAME_NAMES), ("3-idle", SAME_NAMES):
        onnx.save(text(body), tmp_path / f"{name}.onnx")
    steps = broken(compare(text(PLAIN), tmp_path))
    assert [step.origin.pass_name for step in steps] == ["2-rename"]


@pytest.mark.parametrize("faulty", [SAME_NAMES, "y = Neg(t)"])
@pytest.mark.parametrize("mended", [False, True])
def test_a_tool_is_blamed_at_its_pass_unless_it_mends_the_defect(faulty, mended, tmp_path):
    events = []
    writer = EventWriter(tmp_path, events.append)
    writer.snapshot(text(PLAIN), "first")
    writer.snapshot(text(faulty), "second")
    writer.snapshot(text(PLAIN if mended else faulty), "tool", final=True)
    play(timeline := Timeline(load(text(PLAIN)), Sampling()), tmp_path, events)
    assert [step.origin.pass_name for step in timeline.steps] == ["second"] * (not mended)
    assert timeline.verdict == ("preserved" if mended else "broken")


def test_a_lost_function_is_broken_and_a_new_custom_op_is_unchecked():
    def lose_functions(model):
        del model.functions[:]
        return model

    step = step_through(VALID["function"], lose_functions).first_broken
    assert "calls a function that is gone" in step.judgement.reason
    custom = text("y = f.F(x)", opsets='"" : 17, "f" : 1')
    assert compare(text(PLAIN), custom).verdict == "unchecked"


def test_step_through_sees_a_cycle():
    assert step_through(text(PLAIN), lambda _: INVALID["cycle"][1]).verdict == "broken"


def test_an_unreadable_result_exits_with_1_and_a_damaged_one_with_2(tmp_path):
    before, after = tmp_path / "before.onnx", tmp_path / "after.onnx"
    onnx.save(text(PLAIN), before)
    onnx.save(INVALID["dangling"][1], after)
    assert patchstep("run", before, "--against", after).status == 1
    assert patchstep("run", after).status == 2
    after.write_bytes(after.read_bytes()[:-20])
    assert patchstep("run", before, "--against", after).status == 2


@pytest.mark.parametrize("name", ["node names", "op too new", "dangling", "stale dtype"])
def test_the_reproducer_has_the_defect(name, tmp_path):
    after = onnx.ModelProto()
    after.CopyFrom(INVALID[name][1])
    after.graph.initializer.append(helper.make_tensor("w", 1, [300], range(300)))
    timeline = compare(text(PLAIN), after)
    write_reproducer(timeline, timeline.first_broken, tmp_path)
    written = onnx.load(tmp_path / "after.onnx")
    assert is_loaded(onnx.load(tmp_path / "before.onnx"))
    assert written.graph.node == after.graph.node
    assert onnx.numpy_helper.to_array(written.graph.initializer[-1])[-1] == 299


@pytest.mark.parametrize(("opset", "verdict"), [(13, "broken"), (14, "preserved")])
def test_the_op_of_a_rule_is_judged_in_its_own_opset(opset, verdict, tmp_path):
    @rule(on="Max")
    def as_relu(graph, node):
        return Patch.replace(node, onnx_op("Relu", opset=opset), node.inputs[:1])

    head = "g (int32[2] x) => (int32[2] y) <int32 k = {0}>"
    timeline = optimize(text("y = Max(x, k)", head, '"" : 13'), passes=[as_relu])
    assert timeline.verdict == verdict
    if verdict == "preserved":
        save(timeline, tmp_path / "m.onnx")
        assert is_loaded(onnx.load(tmp_path / "m.onnx"))


def test_an_invalid_file_is_not_written(tmp_path):
    graph = load(holding("int64[1] s = {2}", "[r] y = Reshape(x, s)"))
    node, patch = graph.node_names["r"], Patch()
    narrow = patch.const(node.inputs[1].fact.value.astype("int32"))
    apply(graph, patch.shunt(node.output, patch.add(node.op, node.inputs[0], narrow)))
    with pytest.raises(InputError, match="type-constraint"):
        save(graph, tmp_path / "m.onnx")
    assert not [*tmp_path.iterdir()]
