"""Rules inside If, Loop and Scan: they apply there, and are checked there."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

from patchstep.graph import Patch, evaluate, load, open_host
from patchstep.graph.bodies import nodes_within
from patchstep.graph.formats.onnx.write import to_proto
from patchstep.graph.ops import Iff
from patchstep.passes import Sampling, optimize, rule
from patchstep.passes.repro import write_reproducer
from patchstep.passes.write import write_model
from patchstep.tui.render import render_step
from support.oracle import session
from support.replays import named

NEST = """g (float[N, 3] x, bool c) => (float[N, 3] y) <int64 n = {3}> {
    h = Tanh(x)
    y = If(c) <else_branch = e () => (float[] q) { q = Abs(x) },
               then_branch = t () => (float[] z) {
        z = Loop(n, "", x) <body = b (int64 i, bool go, float[] s) => (bool go, float[] next) {
            a = Neg(s)  b = Neg(a)  next = Add(b, h) }> }> }"""

# The mask covers the past only in the branch that reads the past. The weights are outside.
DECODER = """g (float[B, S, 4] x, float[B, P, 4] past, float[B, T, 1] mask, bool[1] use_cache)
        => (float[B, ?, 4] y) <float[4] w = {1, -2, 3, 4}> {
    y = If(use_cache) <
        then_branch = t () => (float[] a) {
            all = Concat<axis = 1>(past, x)  m = Mul(all, mask)
            cached = Relu(m)  a = Mul(cached, w) },
        else_branch = e () => (float[] b) {
            m = Mul(x, mask)  fresh = Relu(m)  b = Mul(fresh, w) }> }"""


def loop(limit, inputs="float[N] x"):
    return f"""g ({inputs}) => (float[N] y) <int64 fixed = {{100}}, int64 first = {{0}}> {{
    shape = Shape(x)  length = Gather(shape, first)
    y = Loop({limit}, "", x) <body = b (int64 i, bool go, float[] s) => (bool go, float[] next) {{
        next = Add(s, x) }}> }}"""


SCAN = """g (float[T, 2] x, float[2] start) => (float[2] last, float[T, 2] all) {
    last, all = Scan(start, x) <num_scan_inputs = 1,
        body = b (float[] s, float[] row) => (float[] next, float[] out) {
            next = Add(s, row)  out = Relu(next) }> }"""


def branch(condition):
    return f"""g (float[N] x, int64 k) => (float[N] y)
        <int64 rare = {{4321}}, int64 far = {{70}}> {{
    {condition}
    y = If(c) <else_branch = e () => (float[] q) {{ q = Abs(x) }},
               then_branch = t () => (float[] z) {{ a = Neg(x)  b = Neg(a)  z = Relu(b) }}> }}"""


NEVER = "s = Sin(x)  top = ReduceMax<keepdims = 0>(s)  f = Cast<to = 1>(far)  c = Greater(top, f)"


def labels(graph):
    return [node.op.label for node in nodes_within(graph.nodes) if node.is_operation]


def dropping(name):
    @rule(on="Relu", name="drop")
    def drop(graph, node):
        return Patch.bypass(node, node.inputs[0]) if node.output.name == name else None

    return drop


def stalling(kind, trip):
    """The state stays as it is wherever the trip number compares so."""

    @rule(on="Add", name="stall")
    def stall(graph, node):
        if isinstance(graph.outputs["next"].node.op, Iff):
            return None
        patch = Patch()
        total = patch.add(node.op, *node.inputs)
        late = patch.binary(kind, graph.inputs[0], trip)
        return patch.shunt(node.output, patch.add(Iff(), late, node.inputs[0], total))

    return stall


def assert_witness_shows(timeline, text):
    step = timeline.first_broken
    inputs = step.judgement.witness.inputs
    before = session(named(text)).run(None, inputs)
    after = session(to_proto(timeline.graph_at(step.index)[0])).run(None, inputs)
    assert not all(map(np.allclose, before, after))
    return step


def reproduced(timeline, folder):
    write_reproducer(timeline, timeline.first_broken, folder)
    done = subprocess.run(
        [sys.executable, "repro.py"], cwd=folder, capture_output=True, check=False
    )
    assert (done.returncode, done.stderr) == (1, b"")
    return [node.op_type for node in onnx.load(folder / "before.onnx").graph.node]


def test_a_double_negation_in_a_loop_in_an_if_is_removed_drawn_undone_and_written(tmp_path):
    timeline = optimize(named(NEST))
    (step,) = [each for each in timeline.steps if each.origin.rule == "cancel-pair"]
    assert (timeline.verdict, step.judgement.proof) == ("preserved", "bits")
    assert step.judgement.samples and "Neg" not in labels(timeline.graph)
    assert (timeline.nodes_before, timeline.graph.operation_count) == (7, 5)
    text = str(render_step(timeline, step.index, 140))
    assert "then_branch" in text and "body" in text and "Neg" in text and "f32[N,3]" in text
    assert all(each.verdict.preserves for each in write_model(timeline, tmp_path / "m.onnx"))
    written = onnx.load(tmp_path / "m.onnx")
    onnx.checker.check_model(written, full_check=True)
    inputs = {"x": np.arange(6, dtype=np.float32).reshape(2, 3) - 2, "c": np.array(True)}
    np.testing.assert_equal(
        session(written).run(None, inputs), session(named(NEST)).run(None, inputs)
    )
    timeline.seek(step.index - 1)
    assert labels(timeline.graph).count("Neg") == 2
    timeline.seek(step.index)
    assert "Neg" not in labels(timeline.graph)


@pytest.mark.parametrize(("name", "flag"), [("cached", True), ("fresh", False)])
def test_a_fault_in_either_branch_of_a_merged_decoder_is_found(name, flag):
    step = assert_witness_shows(optimize(named(DECODER), passes=[dropping(name)]), DECODER)
    assert step.judgement.witness.inputs["use_cache"].item() is flag
    assert step.judgement.reason.startswith(name)


def test_both_branches_run_at_sizes_of_their_own():
    timeline = optimize(named(DECODER), passes=["expand"])
    first = {step.place[0][1]: step.judgement.sizes[0] for step in timeline.steps}
    cached, fresh = first["then_branch"], first["else_branch"]
    assert cached["T"] == cached["P"] + cached["S"] and cached["P"] and fresh["T"] == fresh["S"] > 1
    assert {sample.inputs["use_cache"].item() for sample in timeline.checker.samples} == {0, 1}


@pytest.mark.parametrize(
    "condition", ["c = Equal(k, rare)", "n = Size(x)  c = Greater(n, far)"], ids=["value", "size"]
)
def test_a_sample_is_made_for_a_rare_branch(condition):
    text = branch(condition)
    assert_witness_shows(optimize(named(text), passes=[dropping("z")]), text)


def test_a_step_that_no_sample_reaches_rests_on_a_proof_or_is_unchecked():
    assert optimize(named(branch(NEVER)), passes=[dropping("z")]).steps[0].verdict == "unchecked"
    steps = optimize(named(branch(NEVER)), passes=["declutter"]).steps
    inside = [step for step in steps if ("then_branch" in step.explanation)]
    unproved = [step for step in inside if not step.judgement.proof]
    assert all(step.origin.rule == "one-to-one" and step.judgement.trials for step in unproved)
    assert [step.verdict for step in inside if step.origin.rule == "cancel-pair"] == ["exact"]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (loop("n", "float[N] x, int64 n"), "greater"),
        (loop("length"), "greater"),
        (loop("fixed"), "equal"),
    ],
    ids=["input", "size", "one trip in the middle"],
)
def test_a_fault_in_a_late_trip_is_found(text, kind):
    assert_witness_shows(optimize(named(text), passes=[stalling(kind, 57)]), text)


RARELY_READ = {
    "a rare branch": """c = Equal(k, rare)
        y = If(c) <then_branch = t () => (float[] a) { a = Neg(h) },
                   else_branch = e () => (float[] b) { b = Abs(x) }>""",
    "a late trip": """y = Loop(k, "", x)
        <body = b (int64 i, bool go, float[] s) => (bool go, float[] next) {
            c = Greater(i, late)  next = Where(c, h, s) }>""",
}


@pytest.mark.parametrize("reader", RARELY_READ)
def test_a_fault_outside_is_found_where_a_host_seldom_shows_it(reader):
    text = f"""g (float[N] x, int64 k) => (float[N] y) <int64 rare = {{4321}}, int64 late = {{60}}>
        {{ h = Relu(x)  {RARELY_READ[reader]} }}"""
    assert_witness_shows(optimize(named(text), passes=[dropping("h")]), text)


def test_a_loop_that_is_replaced_is_also_run_with_no_trip():
    @rule(on="Loop")
    def once(graph, node, new):
        return new.Relu(graph.inputs[0])

    text = """g (float[N] x, int64 k) => (float[N] y) <int64 n = {3}, int64 rare = {9876}> {
        e = Equal(k, rare)  c = Not(e)
        y = Loop(n, c, x) <body = b (int64 i, bool go, float[] s) => (bool go, float[] next) {
            next = Relu(s) }> }"""
    assert_witness_shows(optimize(named(text), passes=[once]), text)


def test_a_trip_that_never_comes_is_no_fault():
    timeline = optimize(named(loop("fixed")), passes=[stalling("greater", 99)])
    assert (timeline.verdict, len(timeline.steps)) == ("preserved", 1)


def test_a_fault_in_a_scan_output_is_found_and_reproduced(tmp_path):
    timeline = optimize(named(SCAN), passes=[dropping("out")])
    step = assert_witness_shows(timeline, SCAN)
    assert step.judgement.witness.outputs == ("all",) and "on trip" in step.judgement.reason
    assert reproduced(timeline, tmp_path) == ["Relu"]


def test_a_reproducer_is_cut_out_of_the_innermost_body(tmp_path):
    @rule(on="Neg", name="drop")
    def drop(graph, node):
        return Patch.bypass(node, node.inputs[0]) if node.name == "b" else None

    assert reproduced(optimize(named(NEST), passes=[drop]), tmp_path) == ["Neg", "Neg"]


def test_a_reproducer_of_a_whole_host_has_no_symbols_in_its_bodies(tmp_path):
    @rule(on="If", name="drop")
    def drop(graph, node):
        return Patch.bypass(node, graph.inputs[0])

    text = """g (float[N] x, bool c) => (float[N] y) { y = If(c) <
        then_branch = t () => (float[] a) { n = Shape(x)  a = ConstantOfShape(n) },
        else_branch = e () => (float[] b) { b = Neg(x) }> }"""
    assert reproduced(optimize(named(text), passes=["default", drop]), tmp_path) == ["If"]


def test_a_change_that_no_output_of_the_model_shows_is_not_broken():
    text = SCAN.replace(", float[T, 2] all)", ")")
    given = {"x": -np.ones((3, 2), np.float32), "start": np.zeros(2, np.float32)}
    sampling = Sampling(inputs=(given,), only_inputs=True)
    timeline = optimize(named(text), passes=[dropping("out")], sampling=sampling)
    assert timeline.steps[0].verdict == "masked"


def test_a_stated_range_is_not_lent_to_a_state_of_the_same_name():
    text = """g (float[2] x) => (float[2] y) <int64 n = {3}> {
        y = Loop(n, "", x) <body = b (int64 i, bool go, float[] x) => (bool go, float[] next) {
            r = Relu(x)  next = Neg(r) }> }"""
    sampling = Sampling(ranges={"x": (1, 2)})
    assert optimize(named(text), passes=[dropping("r")], sampling=sampling).verdict == "broken"


def test_a_body_knows_only_the_lengths_that_hold_on_every_trip():
    text = """g (float[N, 3] x) => (float[?, 3] y, int64[4, 2] shapes) <int64 n = {4}> {
        y, shapes = Loop(n, "", x)
          <body = b (int64 i, bool go, float[] s) => (bool go, float[] next, int64[] shape) {
            shape = Shape(s)  next = Concat<axis = 0>(s, x) }> }"""
    graph = load(named(text))
    rows, columns = graph.outputs["y"].node.op["body"].wire("s").fact.shape
    assert rows.runtime and columns == 3
    timeline = optimize(graph)
    shapes = evaluate(timeline.graph, {"x": np.ones((2, 3), np.float32)})["shapes"]
    assert timeline.verdict == "preserved" and shapes[:, 0].tolist() == [2, 4, 6, 8]


def test_a_weight_that_another_branch_reads_is_not_stored_twice():
    text = """g (bool c, float[2, 200] x) => (float[2, 200] y) {
        y = If(c) <then_branch = t () => (float[] a) { v = Neg(w)  a = MatMul(x, v) },
                   else_branch = e () => (float[] b) { b = MatMul(x, OTHER) }> }"""
    for other, folds in (("w", False), ("u", True)):
        model = named(text.replace("OTHER", other))
        weights = np.random.default_rng(0).random((2, 200, 200), np.float32)
        model.graph.initializer.extend(map(onnx.numpy_helper.from_array, weights, "wu"))
        graph = optimize(model, passes=["fold-constants"]).graph
        assert ("Neg" not in labels(graph), "w" not in graph.wire_names) == (folds, folds)


def test_a_skipped_step_leaves_its_namesake_in_the_other_branch():
    text = """g (bool c, float[2] x) => (float[2] y) {
        y = If(c) <then_branch = t () => (float[] a) { m = Abs(x)  r = Relu(m)  a = Sin(r) },
                   else_branch = e () => (float[] b) { m = Abs(x)  r = Relu(m)  b = Cos(r) }> }"""
    assert labels(optimize(named(text), passes=[dropping("r")], skip=[1]).graph).count("Relu") == 1


def test_steps_in_a_branch_do_not_each_copy_it(monkeypatch):
    chain = " ".join(f"a{k} = Neg(s{k}) b{k} = Neg(a{k}) s{k + 1} = Sin(b{k})" for k in range(40))
    text = f"""g (bool c, float[2] s0) => (float[2] y) {{
        y = If(c) <then_branch = t () => (float[] s40) {{ {chain} }},
                   else_branch = e () => (float[] b) {{ b = Cos(s0) }}> }}"""
    copies, rewound = [], open_host.rewound
    monkeypatch.setattr(open_host, "rewound", lambda *given: copies.append(1) or rewound(*given))
    timeline = optimize(named(text))
    assert timeline.verdict == "preserved" and len(timeline.steps) > 40 and len(copies) < 10
    assert labels(timeline.graph_at(len(timeline.steps) - 15)[0]).count("Neg") == 30


def test_a_body_reads_a_size_from_the_input_that_it_measured():
    """Callers fill axes of one name differently, as with the tokens and the mask of a decoder."""
    text = """g (float[N] x, float[N] mask, bool c) => (float[?] y, float[?] z) {
        y, z = If(c) <
            then_branch = t () => (float[] a, float[] b) {
                a = Neg(x)  n = Shape(mask)  b = ConstantOfShape(n) },
            else_branch = e () => (float[] p, float[] q) {
                m = Shape(x)  p = ConstantOfShape(m)  q = Neg(mask) }> }"""
    written = session(to_proto(optimize(named(text), False).graph))
    for flag in (True, False):
        given = {"x": np.ones(2, np.float32), "mask": np.ones(5, np.float32), "c": np.array(flag)}
        assert [len(each) for each in written.run(None, given)] == [2, 5]
