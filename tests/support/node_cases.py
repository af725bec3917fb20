"""ONNX's own node test cases, and how far we get on each."""

import warnings
from functools import cache

import numpy as np
import onnx
from onnx import numpy_helper

from patchstep.graph import evaluate, load
from patchstep.graph.dtypes import is_float
from patchstep.passes import optimize


@cache
def node_cases():
    """Those on plain tensors, without the copies in which an op is replaced by its function."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases()
    return [case for case in cases if "_expanded" not in case.name and _plain(case.model.graph)]


def _plain(graph):
    return all(value.type.HasField("tensor_type") for value in (*graph.input, *graph.output))


def _array(value):
    return (
        numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)
    )


def assert_agrees(actual, expected, rtol=1e-3, atol=1e-7):
    assert actual.shape == expected.shape, f"shape {actual.shape}, not {expected.shape}"
    if expected.dtype.kind in "OU":
        assert actual.tolist() == expected.tolist()
        return
    assert actual.dtype == expected.dtype, f"dtype {actual.dtype}, not {expected.dtype}"
    if not is_float(expected.dtype):
        np.testing.assert_array_equal(actual, expected)
        return
    if expected.dtype.name == "bfloat16":
        rtol = max(rtol, 2**-6)  # as ONNX's own runner has it
    np.testing.assert_allclose(actual.astype(float), expected.astype(float), rtol, atol)


def assert_gives_expected(case, graph):
    names = [value.name for value in case.model.graph.input]
    for inputs, outputs in case.data_sets:
        results = evaluate(graph, dict(zip(names, map(_array, inputs), strict=True)))
        for actual, expected in zip(results.values(), outputs, strict=True):
            assert_agrees(actual, _array(expected), case.rtol, case.atol)


def outcome(case):
    """The verdict on the passes, and the fault, if any, as loaded and after the passes."""
    graph = load(case.model)
    timeline = optimize(graph)
    faults = []
    for each in (graph, timeline.graph):
        try:
            assert_gives_expected(case, each)
        except Exception as error:
            faults.append(f"{type(error).__name__}: {' '.join(str(error).split())}")
        else:
            faults.append("")
    return timeline.verdict, *faults
