"""Which pieces the writer puts together, and which it must leave."""

import numpy as np
import pytest

from patchstep.graph import load
from patchstep.graph.formats.onnx.write import to_proto
from patchstep.passes import optimize
from support.op_cases import case_model
from support.oracle import session

FUSED = {"Clip", "HardSigmoid", "LeakyRelu", "PRelu", "InstanceNormalization"}
LINE = "a = Mul(x, #0.25) b = Add(a, #0.5) c = Max(b, #0.0)"
NORMAL = "n = InstanceNormalization(x, f(0.5,2,3), f(1,0,-1))"


@pytest.mark.parametrize(
    ("nodes", "fused"),
    [
        ("a = Max(#0.0, x) y = Min(#6.0, a)", ["Clip"]),
        ("a = Max(x, #0.0) b = Min(a, #6.0) y = Add(a, b)", []),
        (f"{LINE} y = Min(c, #1.0)", ["HardSigmoid"]),
        (f"{LINE} y = Min(c, #2.0)", ["Clip"]),
        (f"{LINE} d = Min(c, #1.0) y = Add(b, d)", ["Clip"]),
        ("a = Mul(#0.5, x) y = Max(a, x)", ["LeakyRelu"]),
        ("a = Mul(x, #0.5) b = Neg(x) y = Max(a, b)", []),
        (f"{NORMAL} y = Mul(n, f(1,2,3))", ["InstanceNormalization"]),
        (f"{NORMAL} y = HardSigmoid(n)", ["InstanceNormalization", "HardSigmoid"]),
    ],
)
def test_pieces_are_fused_unless_something_else_reads_them(nodes, fused):
    source = case_model(f"17 | x[N,3,3] | {nodes}")
    result = to_proto(optimize(load(source), check=False, passes=["expand"]).graph)
    assert [node.op_type for node in result.graph.node if node.op_type in FUSED] == fused
    inputs = {"x": np.linspace(-8, 8, 18, dtype="f").reshape(2, 3, 3)}
    found, expected = (session(model).run(None, inputs)[0] for model in (result, source))
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)
