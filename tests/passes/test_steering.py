"""The motifs, and how the rules under test steer the generator."""

from collections import Counter
from contextlib import suppress
from random import Random

import numpy as np
import pytest

from patchstep import Declined, op, optimize, rule, wire
from patchstep.graph.formats import op_catalog
from patchstep.graph.ops import EinSum, Reduce, Slice, Unary
from patchstep.passes.instances.choices import Choices
from patchstep.passes.instances.draft import REFUSALS, Draft, Style
from patchstep.passes.instances.drawing import PatternDrawer
from patchstep.passes.instances.generator import Generator
from patchstep.passes.instances.mentions import Literals, in_rule, in_text
from patchstep.passes.instances.motifs import MOTIFS
from patchstep.passes.instances.steering import hints_in, twins

LIMITS = {"Softsign": (37, [3, 1, 2])}


def planted(pattern, empties=False):
    for seed, dtype in enumerate(["f4"] * 12 + ["i8"] * 4):
        style = Style(21, np.dtype(dtype), free=True, symbolic=False, empties=empties)
        draft = Draft(Choices(Random(seed), {}), Literals(), style)
        with suppress(*REFUSALS), np.errstate(all="ignore"):
            graph = draft.graph(PatternDrawer(pattern, draft, ()).plant())
            op_catalog().validate(graph)
            yield graph


def pairs(generator, count=40):
    """In how many graphs one op reads another, as (above, below)."""
    found = Counter()
    for seed in range(count):
        nodes = generator.draw(seed).graph.nodes
        found.update({(x.node.op.label, node.op.label) for node in nodes for x in node.inputs})
    return found


def test_every_motif_can_be_drawn():
    missing = [x for x in MOTIFS if not next(planted(MOTIFS[x], "empty" in x), None)]
    assert missing == []


@pytest.mark.parametrize(
    ("motif", "name"),
    [
        ("same-shape", "drop-identity"),
        ("halves-rejoined", "rejoin-slices"),
        ("transpose-of-merged", "unwrap-transpose"),
        ("prefix-mask", "split-at-mask"),
        ("norm-after-conv", "fold-scale-and-shift"),
    ],
)
def test_what_a_motif_derives_passes_a_guard(motif, name):
    steps = (x for graph in planted(MOTIFS[motif]) for x in optimize(graph, check=False).steps)
    assert any(step.origin.rule == name for step in steps)


def test_twins_have_the_same_operands_and_attributes():
    graph = next(planted(twins("Softmax", 21)))
    first, second = (node for node in graph.nodes if node.op.label == "Softmax")
    assert (first.op, first.inputs) == (second.op, second.inputs)


def is_wanted(node):
    return node.op.label in LIMITS


@rule(on="Celu")
def celu_of_softsign(graph, node):
    return Declined("no") if is_wanted(node.inputs[0].node) and node.op["alpha"] > 0.75 else None


def test_a_function_mentions_what_its_helpers_and_tables_hold():
    found = in_rule(celu_of_softsign)
    assert {"Softsign", "alpha"} <= set(found.words)
    assert {37, 0.75} <= set(found.numbers)
    assert (3, 1, 2) in found.lists


def test_the_ops_of_a_function_are_chained_in_both_orders():
    found = pairs(Generator([celu_of_softsign]))
    assert min(found["Softsign", "Celu"], found["Celu", "Softsign"]) >= 2
    assert not pairs(Generator())["Softsign", "Celu"]


def test_a_pattern_is_planted():
    own = rule(on=op.Selu(op.Atan(wire("x"))))(lambda x: x)
    assert pairs(Generator([own]))["Atan", "Selu"] >= 15


def test_a_pattern_of_core_ops_is_planted_in_file_ops():
    own = rule(on=op(Reduce, op(Unary("atan"), wire("x")), kind="max"))(lambda x: x)
    assert pairs(Generator([own]))["Atan", "ReduceMax"] >= 5


def test_a_core_op_stands_for_the_file_ops_that_expand_to_it():
    own = rule(on=Slice)(lambda graph, node: isinstance(node.inputs[0].node.op, EinSum))
    assert pairs(Generator([own]))["MatMul", "Slice"] >= 2


SCRIPT = """
raise SystemExit("it must not be run")

def fold(model):
    return [n for n in model.graph.node if n.op_type == "Celu" and above(n) == 'Softsign']

PERM, EPSILON = [0, 2, 1], 1e-3
"""


def test_source_text_steers_without_being_run():
    found = in_text(SCRIPT)
    assert (found.words, found.lists) == (["Celu", "Softsign"], [(0, 2, 1)])
    assert 1e-3 in found.numbers
    assert pairs(Generator(hints=hints_in(SCRIPT)))["Softsign", "Celu"] >= 2


def test_text_that_names_no_op_gives_no_hint():
    assert hints_in('#!/bin/sh\ncp "$1" "$2"\n') == []


def test_a_motif_takes_the_alternative_that_the_rule_mentions():
    own = rule(on="LpPool")(lambda graph, node: node.inputs[0].node.op.label == "Pad")
    found = pairs(Generator([own]))
    assert found["Pad", "LpPool"] >= 5 * (1 + found["Pad", "MaxPool"])


def test_a_near_miss_never_leaves_out_the_first_input():
    own = rule(on=op.Resize(wire("x"), None, scales=[1.0, 2.0]))(lambda x: x)
    assert any(below == "Resize" for _, below in pairs(Generator([own]), 60))
