"""Corners in which `onnx.reference` is no guide, each evaluated and judged by onnxruntime."""

import numpy as np
import pytest

from patchstep.graph import evaluate, load
from support.oracle import session
from support.text import proto


@pytest.mark.parametrize(
    ("op", "opset", "scales"),
    [("Resize", 10, (0.3, 0.6, 0.7, 1.1, 1.3, 2.5)), ("Upsample", 9, (1.1, 1.3, 1.7, 3))],
)
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_before_opset_11(op, opset, scales, mode):
    text = f'g (float[1,N] x, float[2] s) => (float[1,?] y) {{ y = {op} <mode="{mode}"> (x, s) }}'
    original = proto(text, opset)
    graph, runner = load(original), session(original)
    for scale in scales:
        for length in (5, 10, 21):
            inputs = {"x": np.float32([range(length)]), "s": np.float32([1, scale])}
            (expected,) = runner.run(None, inputs)
            np.testing.assert_allclose(evaluate(graph, inputs)["y"], expected, 1e-5, strict=True)
