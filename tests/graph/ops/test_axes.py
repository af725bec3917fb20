"""Every axes mapping against its kernel: slicing the linked inputs must slice the output."""

import dataclasses

import numpy as np
import pytest

from patchstep.graph import Builder, Context, Op, load, ops
from patchstep.graph.evaluator import compute
from patchstep.graph.feeds import bind_inputs
from patchstep.graph.formats.onnx.op import KERNELS
from patchstep.passes import optimize
from support.generated import NOMINAL_SIZES, random_model
from support.op_cases import CASES, case_inputs, case_model


def cut(array, axis, span):
    return array[(slice(None),) * axis + (span,)]


def check_node(node, values, context, rng):
    """Returns how many links it tried."""
    mapping = node.op.axes(node.input_facts, node.output.fact) if len(node.outputs) == 1 else None
    if mapping is None:
        return 0
    inputs, output = [values[wire] for wire in node.inputs], values[node.output]
    assert [len(labels) for labels in mapping.inputs] == [x.ndim for x in inputs], node
    assert len(mapping.output) == output.ndim, node
    linked = [axis for axis in range(output.ndim) if mapping.sources(axis) and output.shape[axis]]
    if isinstance(node.op, ops.Slice):  # it spells out the length, even if that is all of it
        linked = [axis for axis in linked if axis != node.op.axis]
    for axis in linked:
        start = rng.integers(output.shape[axis])
        span = slice(start, rng.integers(start, output.shape[axis]) + 1)
        parts = list(inputs)
        for slot, position in mapping.sources(axis):
            assert inputs[slot].shape[position] == output.shape[axis], node
            parts[slot] = cut(parts[slot], position, span)
        expected, op = cut(output, axis, span), node.op
        if isinstance(op, ops.Reshape | ops.Broadcast):  # these two spell out their output's shape
            op = dataclasses.replace(op, shape=expected.shape)
        with np.errstate(all="ignore"):
            actual = op.run(parts, context)[0]
        assert actual.shape == expected.shape, node
        np.testing.assert_allclose(actual, expected, 1e-4, 1e-5, err_msg=str(node))
    return len(linked)


def check_model(model, seed, all_sizes=({"N": 3, "M": 5}, {"N": 1, "M": 4})):
    """Returns the ops whose links it tried."""
    rng = np.random.default_rng(seed)
    loaded = load(model)
    graph = optimize(loaded, check=False, passes=["expand"]).graph
    tried = []
    for sizes in all_sizes:
        values, bound = bind_inputs(graph, case_inputs(model, sizes, seed))
        context = Context(bound)
        compute(list(graph.outputs.values()), values, context, keep=True)
        live = [node for node in graph.nodes if node.output in values]
        tried += [node.op for node in live if check_node(node, values, context, rng)]
    return tried


def test_every_mapping_holds_and_none_goes_untried():
    tried = [op for seed, case in enumerate(CASES) for op in check_model(case_model(case), seed)]
    core = {getattr(ops, name) for name in ops.__all__} - {ops.Elementwise, ops.Window}
    core -= {ops.Range, ops.Sizes}  # they read nothing
    mapped = {each for each in core if each.element is not Op.element}
    assert mapped - set(map(type, tried)) == set()
    kernels = {name for (domain, name), kernel in KERNELS.items() if kernel.axes and not domain}
    assert kernels - {op.label for op in tried} == {"LogCumSumExp"}  # not in onnxruntime


@pytest.mark.parametrize("op_type", ["CumProd(x, #1)", "LogCumSumExp <axis=1> (x)"])
def test_mappings_of_the_newest_ops(op_type):
    assert check_model(case_model(f"29 | x[N,M,2] | y = {op_type}"), 0)


def test_mappings_hold_in_random_graphs():
    tried = [check_model(random_model(seed), seed, [NOMINAL_SIZES]) for seed in range(30)]
    assert sum(map(bool, tried)) > 20


def test_a_wrong_mapping_is_caught():
    class Careless(ops.Softmax):
        def element(self, inputs, output):
            return ops.Identity().element(inputs, output)

    graph = load(case_model("13 | x[9] | y = Relu(x)"))
    x = graph.inputs[0]
    node = Builder().add_node(Careless((0,)), [x])
    values = {x: np.arange(9, dtype=np.float32)}
    compute([node.output], values, Context(), keep=True)
    with pytest.raises(AssertionError):
        check_node(node, values, Context(), np.random.default_rng(0))


def test_an_axis_that_may_be_stretched_at_run_time_is_not_linked():
    graph = load(case_model("13 | a[N] b[M] | y = Add(a, b)"))
    facts = [wire.fact for wire in graph.inputs]
    (output,) = ops.Binary("add").infer(facts)
    assert ops.Binary("add").axes(facts, output).sources(0) == []
