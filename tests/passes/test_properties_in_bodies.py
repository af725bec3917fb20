"""The whole pipeline on seeded random graphs that stand inside an If, a Loop or a Scan."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from patchstep.graph import load
from patchstep.passes import optimize
from patchstep.passes.write import write_model
from support.oracle import assert_computes, expectations
from support.random_graphs import random_model


def scalar(name, dtype):
    return helper.make_tensor_value_info(name, dtype, [])


def enclosed(nodes, outputs, kind, tag):
    """Nodes that give the same outputs, by running these in a body. Returns their names too."""
    names, inner = [name + tag for name in outputs], [f"{name}.{tag}" for name in outputs]
    nodes = [
        *nodes,
        *(helper.make_node("Identity", [a], [b]) for a, b in zip(outputs, inner, strict=True)),
    ]
    results = [onnx.ValueInfoProto(name=name) for name in inner]
    if kind == "If":
        body = helper.make_graph(nodes, tag, [], results)
        return [helper.make_node("If", ["flag"], names, then_branch=body, else_branch=body)], names
    stacks = [f"{name}.all" for name in names]
    if kind == "Loop":
        own = [scalar(f"i{tag}", TensorProto.INT64), scalar(f"go{tag}", TensorProto.BOOL)]
        body = helper.make_graph(nodes, tag, own, [own[1], *results])
        host = helper.make_node("Loop", ["two", ""], stacks, body=body)
    else:
        body = helper.make_graph(nodes, tag, [scalar(f"row{tag}", TensorProto.INT64)], results)
        host = helper.make_node("Scan", ["rows"], stacks, body=body, num_scan_inputs=1)
    lasts = (
        helper.make_node("Gather", [a, "one"], [b]) for a, b in zip(stacks, names, strict=True)
    )
    return [host, *lasts], names


def nested_model(seed):
    model = random_model(seed, moves=4 + seed % 12, symbolic=seed % 2 > 0)
    graph = model.graph
    nodes, names = list(graph.node), [value.name for value in graph.output]
    kinds = [["If"], ["Loop"], ["Scan"], ["Loop", "If"], ["If", "Loop"]][seed % 5]
    for depth, kind in enumerate(kinds):
        nodes, names = enclosed(nodes, names, kind, f"_{depth}")
    for value, name in zip(graph.output, names, strict=True):
        value.name = name
    constants = {"one": np.array(1), "two": np.array(2), "rows": np.arange(2)}
    weights = [*graph.initializer, *map(numpy_helper.from_array, constants.values(), constants)]
    inputs = [*graph.input, scalar("flag", TensorProto.BOOL)]
    model.graph.CopyFrom(helper.make_graph(nodes, "g", inputs, graph.output, weights))
    return model


@pytest.mark.parametrize("seed", range(10))
def test_the_pipeline_is_checked_undone_and_written(seed, tmp_path):
    original = nested_model(seed)
    expected = expectations(original)
    timeline = optimize(load(original))
    assert any(step.place for step in timeline.steps)
    assert [step for step in timeline.steps if not step.verdict.preserves] == []
    assert all(step.verdict.preserves for step in write_model(timeline, tmp_path / "m.onnx"))
    written = expectations(onnx.load(tmp_path / "m.onnx"))
    last = len(timeline.steps)
    for position in (last // 2, 0, last):
        timeline.seek(position)
        assert_computes(timeline.graph, expected)
    assert_computes(load(original), written)
