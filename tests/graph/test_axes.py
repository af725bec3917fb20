"""Every axes mapping against its kernel."""

import pytest

from patchstep.graph import load
from patchstep.passes import optimize
from support.generated import random_model
from support.regions import Trial, assert_axes_hold, random_masked_graph
from support.text import model


def check_all(graph, sizes):
    trial = Trial(graph, sizes)
    return {
        node.op.label
        for node in graph.nodes
        if node.inputs
        and assert_axes_hold(node, [trial.values[wire] for wire in node.inputs], trial.context)
    }


def test_core_ops():
    checked = set()
    for seed in range(60):
        checked |= check_all(random_masked_graph(seed), {"N": 4})
    for seed, name in enumerate(("Conv", "ConvTranspose", "MaxPool", "Pad", "Expand") * 8):
        graph = load(random_model(seed, [name], least=1))
        checked |= check_all(optimize(graph, False, passes=["expand"]).graph, {"N": 4})
    rare = {"Broadcast", "Conv", "ConvTranspose", "EinSum", "Gather", "Pad", "Pool", "Reshape"}
    assert checked >= rare | {"Concat", "Iff", "Reduce", "Slice", "Softmax", "Stride", "Transpose"}


@pytest.mark.parametrize(
    "body",
    [
        "y = Hardmax<axis = 1>(x)",
        "y = ArgMax<axis = 1, keepdims = 0>(x)",
        "y = ArgMin<axis = 2>(x)",
        "k = Constant<value_int = 1>()  y = CumSum(x, k)",
        "y = Elu(x)",
        "y = IsInf(x)",
        "k = Constant<value_ints = [1, 2, 1]>()  y = Tile(x, k)",
        "k = Constant<value_floats = [1.0, 1.0, 2.0]>()  y = Resize(x, , k)",
        "k = ArgMax<axis = 1>(x)  y = GatherElements<axis = 1>(x, k)",
        "k = Constant<value = int64[2, 1] {1, 0}>()  y = GatherND(x, k)",
        "k = Constant<value_floats = [0.1, 0.2, 0.3]>()  y = QuantizeLinear(x, k)",
        'y = Einsum<equation = "abc,dbc->adb">(x, x)',
        "k = Constant<value_ints = [1]>()  y = ReduceSum<keepdims = 0>(x, k)",
    ],
)
def test_file_ops(body):
    graph = model(f"g (float[2, 3, 4] x) => (y) {{ {body} }}")
    graph = optimize(graph, check=False, passes=["expand"]).graph
    assert graph.outputs["y"].node.op.label in check_all(graph, {})
