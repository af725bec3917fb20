"""Comparing a graph with onnxruntime on the original model, and with itself after an undo."""

import numpy as np
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, RuntimeException

from patchstep.graph import evaluate

from .random_graphs import random_inputs

SIZES = ({"N": 5, "M": 7}, {"N": 3, "M": 1}, {"N": 1, "M": 2}, {"N": 2, "M": 2}, {"N": 0, "M": 1})


def session(model):
    """onnxruntime with none of its own rewrites."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def expectations(model, sizes=SIZES):
    """(inputs, outputs by name) for each of the sizes that the model accepts."""
    runner, names = session(model), [value.name for value in model.graph.output]
    cases = []
    for each in sizes:
        inputs = random_inputs(model, each)
        try:
            cases.append((inputs, dict(zip(names, runner.run(names, inputs), strict=True))))
        except (Fail, InvalidArgument, RuntimeException):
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
