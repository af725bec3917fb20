"""What `run` says of proofs, doubts and faults."""

import re

import numpy as np
import onnxruntime
import pytest

from patchstep import Patch, assert_preserves, compare, optimize, rule
from patchstep.passes.against import replay
from patchstep.passes.api import new_timeline
from patchstep.sample_models import SAMPLES
from patchstep.tui.draw.code import MOST_DIFF_NODES
from patchstep.tui.draw.step import draw_witness
from patchstep.tui.draw.text import Drawing
from patchstep.tui.render import render_fault, render_step
from patchstep.tui.trace.findings import finding_of
from support.cli import patchstep, run_pair
from support.text import model, proto

HEAD = "g (float[N, 4] x) => (float[N, 4] y)"
DOUBTED = f"{HEAD} {{ a = Abs(x) s = Asinh(a) y = Abs(s) }}"


def layers(*slopes):
    nodes = (
        f"r{k} = LeakyRelu<alpha = {slope}>(h{k}) h{k + 1} = Sin(r{k})"
        for k, slope in enumerate(slopes)
    )
    return f"{HEAD} {{ h0 = Neg(x) {' '.join(nodes)} y = Neg(h{len(slopes)}) }}"


def test_proofs_are_counted_by_strength(tmp_path):
    before = f"{HEAD} {{ a = Identity(x) b = Sigmoid(a) y = Abs(b) }}"
    pair = tmp_path, before, f"{HEAD} {{ y = Sigmoid(x) }}"
    assert [step["proof"] for step in run_pair(*pair, "--json").json["steps"]] == ["bits", "reals"]
    assert run_pair(*pair).out.splitlines()[-2:] == [
        "2 steps: 2 proved (1 bit for bit, 1 over the reals)",
        "preserved: every step is proved to keep the outputs",
    ]


def test_a_lowering_is_only_sampled_and_the_writer_takes_one_row(tmp_path):
    steps = patchstep("run", "transformer-block", "--json").json["steps"]
    assert {step["proof"] for step in steps if step["pass"] == "expand"} == {None}
    out = patchstep("run", "transformer-block", "-o", tmp_path / "out.onnx").out
    assert "each step is proved, or changes no output on any sample" in out
    assert "read-back" not in out
    assert " rules " in next(line for line in out.splitlines() if line.startswith("write"))


def test_a_doubtful_step_is_drawn_and_does_not_pass(tmp_path):
    pair = tmp_path, DOUBTED, DOUBTED.replace("Abs(s)", "Identity(s)")
    result = run_pair(*pair, "-o", tmp_path / "out.onnx", "--report", tmp_path / "page.html")
    assert result.status == 3
    assert "! doubtful  run alone" in result.out
    assert "− Abs" in result.out
    assert "unchecked: nothing is broken, but 1 step is doubtful" in result.out
    assert "includes steps that are doubtful" in result.err
    assert '"faults":[1]' in (tmp_path / "page.html").read_text()
    report = run_pair(*pair, "--json").json
    assert (report["verdict"], report["steps"][0]["verdict"]) == ("unchecked", "doubtful")


def test_assert_preserves_fails_on_a_doubt():
    @rule(on="Abs")
    def drop(graph, node):
        return Patch().shunt(node.output, node.inputs[0]) if node.output.name == "y" else None

    with pytest.raises(AssertionError, match="step 1 is doubtful"):
        assert_preserves(model(DOUBTED), drop)


def test_one_fault_in_many_layers_is_one_finding(tmp_path):
    pair = tmp_path, layers(0.1, 0.1, 0.1, 0.1), layers(0.5, 0.5, 0.9, 0.5)
    assert run_pair(*pair, "--json").json["findings"] == [[1, 2, 4], [3]]
    out = run_pair(*pair).out
    assert "the same in 2 more steps: 2 and 4" in out
    assert "step 3 broken  change-attribute: In LeakyRelu_5, alpha changes from 0.1 to 0.9" in out
    assert "step 2 broken" not in out


def test_fail_fast_stops_at_the_first_broken_step(tmp_path):
    before, after = layers(0.1, 0.1), layers(0.5, 0.5)
    result = run_pair(tmp_path, before, after, "--fail-fast", "--json")
    assert (result.status, len(result.json["steps"])) == (1, 1)
    assert result.json["notes"] == [
        "--fail-fast cut the run after 1 step; the rest was not checked"
    ]
    assert len(compare(model(before), model(after), fail_fast=True).steps) == 1
    assert not optimize(SAMPLES["collapse"].path, fail_fast=True).halted
    assert len(patchstep("run", "bug-softmax-slice", "--fail-fast", "--json").json["steps"]) == 3


def test_a_fault_that_needs_an_empty_tensor_comes_last_and_is_not_reproduced(tmp_path):
    text = """g (float[N, 4] x) => (float[M, 2, 2] z, float[N, 4] y) <int64[2] tail = {2, 2}> {
        n = Shape<end = 1>(x) s = Concat<axis = 0>(n, tail)
        t = Transpose(x) z = Reshape<allowzero = 1>(t, s) e = Exp(x) y = Sin(e) }"""
    after = text.replace("allowzero = 1", "allowzero = 0").replace("Sin", "Cos")
    report = run_pair(tmp_path, text, after, "--json").json
    assert [step["witness"]["edge"] for step in report["steps"]] == [True, False]
    assert report["steps"][0]["witness"]["agreeing"] == ["ordinary inputs"]
    assert report["findings"] == [[2], [1]]
    result = run_pair(tmp_path, text, after, "--repro", tmp_path / "bug")
    assert "step 2 is cut down" in result.err
    assert "only seen with an empty tensor" in " ".join(result.out.split())
    assert "broken: step 2 (replace) changes the outputs; 1 other step is broken too" in result.out


def test_the_witness_is_told_in_the_models_terms_and_runs_anywhere(tmp_path):
    head = "g (int64[N] ids) => (int64[N] y) <int64 odd = {102}, int64 zero = {0}>"
    before = f"{head} {{ a = Neg(ids) y = Identity(a) }}"
    after = f"{head} {{ a = Neg(ids) hit = Equal(ids, odd) y = Where(hit, zero, a) }}"
    result = run_pair(tmp_path, before, after, "--repro", tmp_path / "bug")
    assert re.search(r"witness: .*\n +ids.* = .*102", result.out)
    witness = tmp_path / "bug" / "witness.npz"
    old, new = (
        onnxruntime.InferenceSession(tmp_path / name).run(None, dict(np.load(witness)))
        for name in ("before.onnx", "after.onnx")
    )
    assert not np.array_equal(old, new)
    given = tmp_path, before, after, "--inputs", witness, "--only-inputs"
    assert run_pair(*given).status == 1
    refused = run_pair(*given, "--repro", tmp_path / "bug")
    assert (refused.status, "would overwrite" in refused.err) == (2, True)


def test_an_invalid_result_is_called_so_and_reproduced_without_a_patch(tmp_path):
    text = f"{HEAD} {{ [one] a = Neg(x) [two] y = Exp(a) }}"
    result = run_pair(tmp_path, text, text.replace("two", "one"), "--repro", tmp_path / "bug")
    assert "witness: any, since the result does not load" in result.out
    assert result.out.rstrip().endswith("leaves an invalid model")
    assert (tmp_path / "bug" / "after.onnx").exists()


@pytest.mark.parametrize(
    ("after", "harm"),
    [
        (f"{HEAD} {{ y = Exp(x) }}", "changes the outputs"),
        (f"{HEAD} <int64 k = {{2}}> {{ y = Mul(x, k) }}", "leaves an invalid model"),
        (f"{HEAD} {{ y = Cast<to = 7>(x) }}", "leaves an invalid model"),
        ("g (float[2, 4] x) => (float[2, 4] y) { y = Neg(x) }", "changes the model's interface"),
        ("g (float[N, 4] x) => (float[N, 4] z) { z = Neg(x) }", "changes the model's interface"),
        (
            f"{HEAD} <int64[2] s = {{-1, 0}}> {{ a = Neg(x) "
            "b = Transpose(a) c = Reshape(b, s) y = Transpose(c) }",
            "makes the model reject an input with an empty tensor",
        ),
    ],
)
def test_the_last_line_says_what_kind_of_harm_is_done(tmp_path, after, harm):
    assert run_pair(tmp_path, f"{HEAD} {{ y = Neg(x) }}", after).out.rstrip().endswith(harm)


def test_a_fault_on_a_small_screen_lists_only_the_nodes_that_change():
    head = "g (float[N, 4] x) => (float[] y) <int64[1] k = {0}, int64[1] l = {1}, float c = {2}>"
    chain = " ".join(f"b{n + 1} = Sin(b{n})" for n in range(MOST_DIFF_NODES))
    below = f"b0 = Sin(a) {chain} y = Exp(b{MOST_DIFF_NODES})"
    before = model(f"{head} {{ a = Unsqueeze(x, k) {below} }}")
    after = model(f"{head} {{ m = Mul(x, c) a = Unsqueeze(m, l) {below} }}")
    timeline = compare(before, after)
    shown = str(render_fault(timeline, timeline.first_broken.index, 80, 10))
    diff = re.findall(r"^([−+]) \w+ = (\w+)", shown, re.MULTILINE)
    assert diff == [("−", "Unsqueeze"), ("+", "Mul"), ("+", "Unsqueeze")]
    assert "more node" not in shown


def test_no_name_starts_a_line_of_a_finding():
    head = "g (int64[length] ids) => (int64[length] y)"
    models = [proto(f"{head} {{ [node] y = {op}(ids) }}") for op in ("Neg", "Abs")]
    for graph in (each.graph for each in models):
        graph.node[0].name = "node\nforged"
        graph.node[0].input[0] = graph.input[0].name = "ids\nforged"
        graph.node[0].output[0] = graph.output[0].name = "y\nforged"
        for value in (*graph.input, *graph.output):
            value.type.tensor_type.shape.dim[0].dim_param = "length\nforged"
    timeline = compare(*models)
    finding = finding_of(timeline.steps[0])
    assert "with" in dict(finding.witness)
    shown = f"{render_step(timeline, 1, 200)}\n{Drawing(draw_witness(finding, 200))}"
    assert not re.search(r"^ *forged", shown, re.MULTILINE)


def test_a_witness_keeps_to_the_sizes_that_onnxruntime_takes():
    text = """g (float[B, S, 16] q, float[B, 1, P, 16] past, int64[B, T] mask)
        => (float[B, S, 16] y) <int64[1] one = {1}, int64 second = {1}> {
        kept = ReduceSum<keepdims = 0>(mask, one) last = Sub(kept, one) ends = Cast<to = 6>(last)
        shape = Shape(mask) length = Gather(shape, second) total = Cast<to = 6>(length)
        y, k, v = com.microsoft.GroupQueryAttention<num_heads = 1, kv_num_heads = 1, scale = 0.5>(
            q, q, q, past, past, ends, total) }"""
    models = [proto(text), proto(text.replace("0.5", "0.25"))]
    for each in models:
        each.opset_import.add(domain="com.microsoft", version=1)
    inputs = compare(*models).first_broken.judgement.witness.inputs
    old, new = (
        onnxruntime.InferenceSession(each.SerializeToString()).run(None, inputs) for each in models
    )
    assert not np.allclose(old, new)


NORM = "g (float[N, 4] x, float[4] w) => (float[N, 4] y) <float e = {1e-6}, int64[1] k = {1}> "


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        (
            "a = Add(x, x) y = LayerNormalization(a, w)",
            "y = com.microsoft.SkipLayerNormalization(x, x, w)",
            ", with epsilon 1e-05 → 1e-12 (the default).",
        ),
        (
            "m = ReduceMean(x, k) d = Sub(x, m) q = Mul(d, d) v = ReduceMean(q, k) s = Add(v, e) "
            "r = Sqrt(s) n = Div(d, r) y = Mul(n, w)",
            "y = LayerNormalization(x, w)",
            ", with epsilon 1e-06 → 1e-05 (the default).",
        ),
        (
            "a = Add(x, x) y = LayerNormalization(a, w)",
            "y = com.microsoft.SkipLayerNormalization<epsilon = 1e-5>(x, x, w)",
            "become SkipLayerNormalization.",
        ),
        (
            "a = Add(x, x) y = LayerNormalization<axis = 0, epsilon = 1e-12>(a, w)",
            "y = com.microsoft.SkipLayerNormalization(x, x, w)",
            ", with axis 0 → -1 (the default) and Reduce over [0,1] → [1].",
        ),
    ],
)
def test_a_fusion_names_the_setting_that_it_changes(before, after, said):
    models = [proto(f"{NORM}{{ {nodes} }}") for nodes in (before, after)]
    models[1].opset_import.add(domain="com.microsoft", version=1)
    assert compare(*models).steps[-1].explanation.endswith(said)


def test_progress_counts_the_nodes_that_differ():
    timeline, seen = new_timeline(model(layers(0.1, 0.1, 0.2))), []
    timeline.listeners.append(lambda step: seen.append(str(timeline.progress)))
    replay(timeline, model(layers(0.5, 0.5, 0.2)))
    assert seen == ["against  1 of 2 changed nodes", "against  2 of 2 changed nodes"]
