import numpy as np
import pytest

from patchstep.graph import Fact, load
from patchstep.graph.builder import Builder
from patchstep.graph.formats.onnx import kernel
from patchstep.graph.ops import Concat, EinSum, Gather, Unary
from patchstep.graph.traits import Purpose, Trait, Traits, Use
from support.contrib import one_node
from support.nnef import document, write

X, I = np.zeros((5, 4), np.float32), np.zeros((5, 1), np.int64)  # noqa: E741
SCALE, BYTES = np.float32(1), np.zeros((4, 4), np.uint8)
SEQUENCE, WEIGHTS = np.zeros((20, 5, 4), np.float32), np.zeros((1, 4, 4), np.float32)
CARRIED = Use(0, Purpose.CARRIED)


def traits_of(graph):
    return next(iter(graph.outputs.values())).node.traits


def as_onnx(op_type, arrays, domain="", opset=23, outputs=1, **attributes):
    return traits_of(load(one_node(op_type, arrays, attributes, outputs, domain, opset)[0]))


@pytest.mark.parametrize(
    ("arrays", "op_type", "attributes", "invocation", "core"),
    [
        ([X], "Floor", {}, "floor(a)", Unary("floor")),
        ([X], "Log", {}, "log(a)", Unary("log")),
        ([X, X], "Concat", {"axis": 1}, "concat([a, b], axis = 1)", Concat(1)),
        ([X, I], "Gather", {"axis": 1}, "tract_core_gather(a, b, axis = 1)", Gather(1)),
        ([X, X.T], "MatMul", {}, "matmul(a, b)", EinSum(("mk", "kn"), "mn")),
        ([X, I], "GatherElements", {"axis": 1}, "tract_core_gather_elements(a, b, axis=1)", None),
        ([X, I], "GatherND", {}, "tract_core_gather_nd(a, b, batch_dims = 0)", None),
    ],
)
def test_traits_do_not_depend_on_the_format(
    arrays, op_type, attributes, invocation, core, tmp_path
):
    expected = as_onnx(op_type, arrays, **attributes)
    text = document(f"y = {invocation};", dict(zip("ab", arrays, strict=False)))
    found = [traits_of(load(write(tmp_path, text)))]
    if core:
        b = Builder()
        found.append(
            b.add(core, *(b.source("x", Fact(x.dtype, x.shape)) for x in arrays)).node.traits
        )
    for each in found:
        assert (each.flags, set(each.uses)) == (expected.flags, set(expected.uses))
        assert (each.terms, each.operations) == (expected.terms, expected.operations)


@pytest.mark.parametrize(
    ("op_type", "arrays", "attributes", "flags", "uses"),
    [
        ("Reshape", [X, I[:2, 0]], {}, Trait.MOVES, [CARRIED, Use(1, Purpose.COUNT)]),
        ("Tile", [X, I[:2, 0]], {}, Trait.MOVES, [CARRIED, Use(1, Purpose.COUNT)]),
        ("Resize", [X, None, None, I[:2, 0]], {}, Trait.MOVES, [Use(1, Purpose.COUNT)]),
        ("ScatterND", [X, I, X], {}, Trait.MOVES, [Use(1, Purpose.INDEX, 5)]),
        ("TopK", [X, I[0]], {"outputs": 2}, Trait.JUMPS, [Use(1, Purpose.COUNT)]),
        ("Shrink", [X], {}, Trait.JUMPS, []),
        ("Hardmax", [X], {}, Trait.JUMPS, []),
        ("QuantizeLinear", [X, SCALE], {}, Trait.JUMPS, []),
        ("Elu", [X], {}, Trait.NEAR_ONE, []),
        ("IsInf", [X], {}, Trait.FINDS_NAN, []),
        ("Range", [SCALE] * 3, {}, Trait.COUNTS_UP, [Use(1, Purpose.COUNT)]),
        ("MatMulInteger", [BYTES, BYTES], {}, Trait.CONTRACTS, []),
        ("OneHot", [I, I[0, 0], X[0, :2]], {}, Trait.NONE, [Use(1, Purpose.COUNT)]),
        ("ReverseSequence", [X, I[:4, 0]], {}, Trait.MOVES, [Use(1, Purpose.LENGTH, 5)]),
        (
            *("SoftmaxCrossEntropyLoss", [X, I[:, 0]], {"ignore_index": 1}),
            *(Trait.NEAR_ONE, [Use(1, Purpose.INDEX, 4)]),
        ),
        (
            *("RNN", [SEQUENCE, WEIGHTS, WEIGHTS, None, I[:, 0].astype(np.int32)]),
            *({"hidden_size": 4}, Trait.NEAR_ONE, [Use(3, Purpose.LENGTH, 20)]),
        ),
        (
            *("MultiHeadAttention", [SEQUENCE] * 3 + [None, np.zeros(20, np.int32)]),
            {"domain": "com.microsoft", "num_heads": 2},
            *(Trait.CONTRACTS, [Use(3, Purpose.LENGTH, 5)]),
        ),
        (
            *("EmbedLayerNormalization", [I, None, X, X, None, X[0], X[0], I]),
            {"domain": "com.microsoft"},
            *(Trait.POLE, [Use(0, Purpose.INDEX, 5), Use(5, Purpose.MASK)]),
        ),
    ],
)
def test_ops_that_stay_whole_have_traits(op_type, arrays, attributes, flags, uses):
    traits = as_onnx(op_type, arrays, **attributes)
    assert flags in traits
    assert set(uses) <= set(traits.uses)


def test_a_custom_kernel_declares_its_traits():
    lookup = Use(1, Purpose.INDEX, 256)
    kernel("Palette", domain="paint", traits=Traits(Trait.JUMPS, (lookup,)))(lambda *_: X)
    model, _ = one_node("Palette", [X, I], {}, domain="paint")
    model.opset_import.add(domain="paint", version=1)
    traits = traits_of(load(model))
    assert Trait.JUMPS in traits
    assert traits.uses == (lookup,)


def test_a_comparison_costs_one_operation_for_each_element():
    assert as_onnx("Equal", [I, I]).operations == I.size
