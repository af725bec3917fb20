"""Comparing a graph with onnxruntime on the original model, and with itself after an undo."""

import numpy as np
from onnx import helper
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, RuntimeException

from patchstep.graph import evaluate
from patchstep.passes.instances.admission import INDEX_INPUT

from . import judge

REFUSED = (Fail, InvalidArgument, RuntimeException)
SIZES = ({"N": 5, "M": 7}, {"N": 3, "M": 1}, {"N": 1, "M": 2}, {"N": 2, "M": 2}, {"N": 0, "M": 1})


def session(model):
    return judge.session(model.SerializeToString())


def random_inputs(model, sizes, seed=0):
    """Normal values for each input. A symbol that `sizes` lacks is as long as N."""
    rng, inputs = np.random.default_rng(seed), {}
    for value in model.graph.input:
        tensor = value.type.tensor_type
        shape = [
            d.dim_value if d.HasField("dim_value") else sizes.get(d.dim_param, sizes["N"])
            for d in tensor.shape.dim
        ]
        dtype, draw = helper.tensor_dtype_to_np_dtype(tensor.elem_type), rng.normal(size=shape)
        if dtype.kind == "b" or value.name.startswith(INDEX_INPUT):
            draw = -1 * (draw > 0)
        inputs[value.name] = np.asarray(draw).astype(dtype)
    return inputs


def expectations(model, sizes=SIZES):
    """(inputs, outputs by name) for each of the sizes that the model accepts."""
    runner, names = session(model), [value.name for value in model.graph.output]
    cases = []
    for each in sizes:
        inputs = random_inputs(model, each)
        try:
            cases.append((inputs, dict(zip(names, runner.run(names, inputs), strict=True))))
        except REFUSED:
            continue
    assert cases, "the model accepts none of the sizes"
    return cases


def assert_computes(graph, cases):
    for inputs, expected in cases:
        outputs = evaluate(graph, inputs)
        assert list(outputs) == list(expected)
        for name, value in expected.items():
            np.testing.assert_allclose(outputs[name], value, 1e-4, 1e-5, err_msg=name, strict=True)


def snapshot(graph):
    """Everything about a graph that an undo must restore. Nodes and wires count by identity."""
    return (
        graph.inputs,
        list(graph.outputs.items()),
        graph.operation_count,
        [(node, node.name, node.rank, node.inputs, graph.node(node.name)) for node in graph.nodes],
        [
            (wire.name, wire.fact, wire.region, wire.consumers, sorted(graph.output_names(wire)))
            for node in graph.nodes
            for wire in node.outputs
        ],
    )
