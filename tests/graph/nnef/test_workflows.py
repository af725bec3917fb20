"""An NNEF model through the same commands as an ONNX one."""

import numpy as np
import pytest
import sympy

from patchstep.graph import evaluate, load
from support.cli import patchstep
from support.nnef import TRACT, assert_close, document, normal, run, tensor_file, write

X = {"x": normal(6, 4)}


def attention(folder, mask, scale=0.5):
    body = f"""scores = tract_core_einsum([x, x], expr = "id,jd->ij", acc = "f32");
        block = tract_core_range(0, tract_core_shape_of(x)[0], step = 1) / 2;
        lag = unsqueeze(block, axes = [1]) - unsqueeze(block, axes = [0]);
        weights = tract_transformers_scaled_masked_softmax(scores, {mask}, scale = {scale});
        y = matmul(weights, x);"""
    head = TRACT + "extension tract_symbol T;"
    return write(folder, document(body, X, head=head, shapes={"x": "[T, 4]"}))


@pytest.mark.parametrize(("mask", "lags"), [("lag == 0", {0}), ("lag >= 0 && lag <= 1", {0, 1})])
def test_a_masked_model_shows_its_exact_region(tmp_path, mask, lags):
    result = patchstep("run", attention(tmp_path, mask), "--json")
    assert result.status == 0
    region = sympy.sympify(result.json["regions"]["scores"])
    for row, column in np.ndindex(6, 6):
        assert bool(region.subs({"i0": row, "i1": column})) == (row // 2 - column // 2 in lags)


def test_a_bundle_as_inputs_and_onnx_as_output(tmp_path):
    folder = attention(tmp_path, "lag >= 0")
    (y,) = run(folder, X)
    np.savez(folder / "io.npz", y=y, **X)
    result = patchstep("run", folder, "--inputs", folder / "io.npz", "-o", tmp_path / "out.onnx")
    assert result.status == 0
    assert_close([evaluate(load(tmp_path / "out.onnx"), X)["y"]], [y])


@pytest.mark.parametrize(("scale", "status"), [(0.5, 0), (0.6, 1)])
def test_one_nnef_model_against_another(tmp_path, scale, status):
    before = attention(tmp_path / "before", "lag >= 0")
    after = attention(tmp_path / "after", "!(lag < 0)", scale)
    assert patchstep("run", before, "--against", after).status == status


def quantised(folder, scale):
    write(folder, document("y = relu(x);", X))
    (folder / "graph.quant").write_text(f'"y": own_quantize(max = {scale}, bits = 8);')


def in_a_vendors_encoding(folder, scale):
    write(folder, document("w = variable(shape = [6, 4], label = 'w'); y = x * w;", X))
    (folder / "w.dat").write_bytes(tensor_file(scale * X["x"], code=0x2050, vendor=0x5452))


def streaming_scan(folder, scale):
    head = f"""{TRACT} fragment cell(a: tensor<scalar>) -> (b: tensor<scalar>)
        {{ b = a * {scale}; }}"""
    body = """y = tract_core_scan(body = "cell", scan = [("a", x, 0, 1)], full = [], state = [],
        output = [("b", "full", 0, 1)], skip = 1);"""
    write(folder, document(body, X, head=head))


@pytest.mark.parametrize("make", [quantised, in_a_vendors_encoding, streaming_scan])
@pytest.mark.parametrize(("scale", "verdict"), [(2.0, "preserved"), (3.0, "unchecked")])
def test_a_change_behind_an_opaque_node_is_noticed(tmp_path, make, scale, verdict):
    make(tmp_path / "before", 2.0)
    make(tmp_path / "after", scale)
    result = patchstep("run", tmp_path / "before", "--against", tmp_path / "after", "--json")
    assert result.json["verdict"] == verdict
