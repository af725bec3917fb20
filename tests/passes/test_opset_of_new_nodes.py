import pytest
from onnx.parser import parse_model

from patchstep import constant, optimize, rule, wire


@rule(on=wire("x") @ constant("w"))
def to_gemm(new, x, w):
    return new.Gemm(x, w)


@pytest.mark.parametrize(("shape", "verdict"), [("N, 2", "preserved"), ("N, 3, 2", "broken")])
def test_a_rank_that_does_not_fit_never_raises_the_opset(shape, verdict):
    model = parse_model(f"""
        <ir_version: 10, opset_import: ["" : 18]>
        g (float[{shape}] x) => (float[{shape}] y) <float[2, 2] w = {{1, 2, 3, 4}}> {{
            y = MatMul (x, w)
        }}
    """)
    assert optimize(model, passes=[to_gemm]).verdict == verdict
