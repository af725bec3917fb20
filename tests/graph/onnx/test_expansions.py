"""Each op in each opset: our kernels, our oracle, the facts and the lowered graph all agree."""

import numpy as np
import pytest

from patchstep.graph import Context, EvaluationError, FileOp, evaluate, load
from patchstep.graph.dtypes import is_float, widened
from patchstep.graph.evaluator import compute
from patchstep.graph.feeds import bind_inputs
from patchstep.graph.symbolic import is_runtime, value_of
from patchstep.passes import optimize
from support.node_cases import assert_agrees
from support.op_cases import CASES, case_id, case_inputs, case_model
from support.oracle import session

SIZES = [{"N": 2, "M": 5}, {"N": 3, "M": 4}, {"N": 1, "M": 1}]
HALF_CASES = [case for case in CASES if not any(s in case for s in ("#", "f(", "Quant", "Roi"))]

each_case = pytest.mark.parametrize("case", CASES, ids=case_id)


def lowered(graph):
    return optimize(graph, check=False, passes=["expand"]).graph


def all_values(graph, inputs, wide=False):
    values, sizes = bind_inputs(graph, inputs)
    if wide:
        values = {wire: widened(value) for wire, value in values.items()}
    context = Context(sizes, wide=wide)
    compute(list(graph.outputs.values()), values, context, keep=True)
    return values, context


def assert_facts_hold(values, sizes):
    for wire, value in values.items():
        if isinstance(value, np.ndarray) and wire.fact.known:
            assert (wire.fact.dtype, wire.fact.rank) == (value.dtype, value.ndim), wire
            for dim, length in zip(wire.fact.shape, value.shape, strict=True):
                assert is_runtime(dim) or value_of(dim, sizes) == length, wire


def assert_oracle_agrees(graph, values, context, tolerance):
    for node in graph.nodes:
        if not isinstance(node.op, FileOp) or node.output not in values:
            continue
        inputs = [values[wire] for wire in node.inputs]
        if node.op.kernel and not node.op.expansion:
            continue  # it stays as it is, so no step is judged by its oracle
        expected = node.op.reference(inputs, context)
        if expected is None:
            assert node.op.label in ("RNN", "GRU", "LSTM")
        for wire, truth in zip(node.outputs, expected or (), strict=False):
            if not isinstance(truth, list):
                assert_agrees(values[wire], truth, tolerance, tolerance)


@each_case
def test_agrees_with_onnxruntime_as_loaded_and_lowered(case):
    model = case_model(case)
    graph, peer = load(model), session(model)
    graphs = [graph, lowered(graph)]
    for sizes in SIZES:
        inputs = case_inputs(model, sizes)
        expected = peer.run(None, inputs)
        for each in graphs:
            values, context = all_values(each, inputs)
            for wire, truth in zip(each.outputs.values(), expected, strict=True):
                assert_agrees(values[wire], truth, 1e-4, 1e-5)
            assert all(wire.fact.known for wire in each.outputs.values()) or "Sequence" in case
            assert_facts_hold(values, sizes)
            assert_oracle_agrees(each, values, context, 1e-5)


@each_case
def test_a_wide_run_has_the_precision_of_float64(case):
    model = case_model(case)
    graph = load(model)
    values, context = all_values(graph, case_inputs(model, SIZES[0]), wide=True)
    floats = {v.dtype for v in values.values() if not isinstance(v, list) and is_float(v.dtype)}
    assert floats <= {np.dtype(np.float64)}
    assert_oracle_agrees(graph, values, context, 1e-11)


@pytest.mark.parametrize("case", HALF_CASES, ids=case_id)
@pytest.mark.parametrize(("floats", "tolerance"), [("float16", 1e-2), ("bfloat16", 8e-2)])
def test_half_floats_keep_their_type(case, floats, tolerance):
    model = case_model(case, floats)
    graph = load(model)
    values, context = all_values(graph, case_inputs(model, SIZES[0]))
    assert_facts_hold(values, SIZES[0])
    assert_oracle_agrees(graph, values, context, tolerance)


@each_case
def test_an_empty_tensor_is_rejected_or_means_the_same_when_lowered(case):
    model = case_model(case)
    graph = load(model)
    low = lowered(graph)
    for sizes in ({"N": 0, "M": 3}, {"N": 2, "M": 0}):
        if any(sizes[symbol.name] < symbol.low for symbol in graph.symbols):
            continue
        inputs = case_inputs(model, sizes)
        try:
            values, _ = all_values(graph, inputs)
        except EvaluationError:
            continue
        assert_facts_hold(values, sizes)
        for name, value in evaluate(low, inputs).items():
            assert_agrees(value, values[graph.outputs[name]], 1e-5, 1e-6)
