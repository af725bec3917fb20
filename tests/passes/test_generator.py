"""The generator of random graphs, judged by ONNX's checker and by onnxruntime."""

import os
import subprocess
import sys
from collections import Counter
from functools import cache
from random import Random

import numpy as np
import onnx
import pytest

from patchstep import number, op, wire
from patchstep.graph.bodies import nodes_within
from patchstep.graph.dtypes import FLOAT32, INT64
from patchstep.graph.formats import op_catalog
from patchstep.graph.patterns import ANY, Pattern
from patchstep.passes.instances.choices import Choices, Unfit
from patchstep.passes.instances.draft import Draft, Style
from patchstep.passes.instances.drawing import PatternDrawer
from patchstep.passes.instances.generator import Generator
from patchstep.passes.instances.mentions import Literals
from patchstep.passes.instances.repertoire import single_op
from support.generated import runs

GENERATOR, CATALOG = Generator(), op_catalog()
x = wire("x")


@cache
def instances():
    return [GENERATOR.draw(seed) for seed in range(300)]


def labels(graph):
    return [n.op.label for n in nodes_within(graph.nodes) if n.is_operation and not n.is_literal]


def planted(pattern, count, opset=18, dtype=FLOAT32, near=False):
    """The last node of each try that succeeds."""
    for seed in range(count):
        draft = Draft(Choices(Random(seed), {}), Literals(), Style(opset, dtype, free=True))
        try:
            with np.errstate(all="ignore"):
                yield PatternDrawer(pattern, draft, (), near).plant()[0].node
        except Unfit:
            continue


def test_graphs_are_valid_as_text_and_most_run_on_onnxruntime():
    models = [onnx.parser.parse_model(CATALOG.text(each.graph)) for each in instances()]
    for model in models:
        onnx.checker.check_model(model, full_check=True)
    assert sum(map(runs, models)) > 0.85 * len(models)


def test_graphs_are_small_and_varied():
    graphs = [each.graph for each in instances()]
    assert 3 < np.median([len(labels(graph)) for graph in graphs]) < 12
    assert {"If", "Loop"} < {label for graph in graphs for label in labels(graph)}
    nodes = [node for graph in graphs for node in graph.nodes]
    assert len({node.op.opset for node in nodes if node.is_operation}) > 15
    assert any(node.op.label == "Constant" for node in nodes)
    assert any(len(set(node.inputs)) < len(node.inputs) for node in nodes)
    assert any(each.default is not None for graph in graphs for each in graph.inputs)
    assert any(set(graph.inputs) & set(graph.outputs.values()) for graph in graphs)
    assert any(0 in (node.output.fact.known_shape or ()) for node in nodes if node.inputs)
    assert sum(bool(graph.symbols) for graph in graphs) > 40


def test_every_op_in_the_catalog_can_be_drawn():
    newest = {name: opset for opset in sorted(CATALOG.opsets()) for name in CATALOG.op_types(opset)}
    assert len(newest) > 165
    assert [k for k, opset in newest.items() if not any(planted(single_op(k), 20, opset))] == []


def test_a_draw_is_the_same_in_any_process():
    program = """
from patchstep.graph.formats import op_catalog
from patchstep.passes.instances.generator import Generator
for seed in range(20):
    print(op_catalog().text(Generator().draw(seed, Generator().draw(seed).record).graph))
"""
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    varied = [GENERATOR.draw(seed, instances()[seed].record) for seed in range(20)]
    assert printed == "".join(CATALOG.text(each.graph) + "\n" for each in varied)


def test_a_variation_keeps_most_ops_and_changes_something():
    kept, changed = [], 0
    for seed, parent in enumerate(instances()[:80]):
        child = GENERATOR.draw(seed, parent.record).graph
        before, after = Counter(labels(parent.graph)), Counter(labels(child))
        kept.append((before & after).total() / before.total())
        changed += CATALOG.text(child) != CATALOG.text(parent.graph)
    assert np.mean(kept) > 0.65 and changed > 55


def test_near_misses_differ_in_each_thing_that_a_pattern_states():
    def outline(node):
        first, second = (each.fact for each in node.inputs)
        if node.op.label != "Sub":
            return "op"
        if node.inputs[1].default is not None:
            return "overridable"
        if first.value is not None and second.value is None:
            return "order"
        return "same" if second.value is not None and (second.value == 1).all() else "number"

    pattern = Pattern.of(x - 1)
    assert set(map(outline, planted(pattern, 60))) == {"same"}
    found = set(map(outline, planted(pattern, 100, near=True)))
    assert found == {"same", "op", "overridable", "order", "number"}


def test_no_integer_is_divided_by_what_may_be_zero():
    nodes = [n for n in planted(single_op("Div"), 80, dtype=INT64) if n.output.fact.dtype == INT64]
    assert len(nodes) > 20 and all(node.inputs[1].fact.constant().all() for node in nodes)


def test_a_scatter_repeats_a_place_only_with_a_reduction():
    repeats = Counter()
    for node in planted(single_op("ScatterND"), 150):
        rows = node.inputs[1].fact.constant()
        rows = rows.reshape(-1, rows.shape[-1])
        repeats[node.op["reduction"] != "none", len(np.unique(rows, axis=0)) < len(rows)] += 1
    assert repeats[True, True] and repeats[False, False] and not repeats[False, True]


@pytest.mark.parametrize("inner", [op.Log(x), number("k") / x])
def test_what_may_be_nan_or_infinite_is_not_cast_to_an_integer(inner):
    nodes = planted(Pattern.of(op.Cast(inner, to=ANY)), 60)
    results = {n.output.fact.dtype.kind for n in nodes if n.output.fact.value is None}
    assert results == {"f", "b"}
