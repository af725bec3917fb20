"""Models of one of onnxruntime's ops, and onnxruntime as their oracle."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper

from patchstep.graph import Fact, evaluate, load


def one_node(op_type, arrays, attributes, outputs=1, domain="com.microsoft", opset=17):
    """The model and its inputs. `outputs` is a count, or names of which some may be blank."""
    names = ["" if x is None else f"x{k}" for k, x in enumerate(arrays)]
    inputs = {name: x for name, x in zip(names, arrays, strict=True) if name}
    if isinstance(outputs, int):
        outputs = [f"y{k}" for k in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op_type, names, outputs, domain=domain, **attributes)],
        "g",
        [
            helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for k, x in inputs.items()
        ],
        [*map(helper.make_empty_tensor_value_info, filter(None, outputs))],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), inputs


def run_and_save(model, inputs, path):
    """onnxruntime's results, and the model as it saves it, with every default filled in."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.optimized_model_filepath = str(path)
    options.log_severity_level = 4
    results = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)
    return results, onnx.load(path)


def assert_agrees(model, inputs, folder, slack=1e-4):
    results, saved = run_and_save(model, inputs, folder / "saved.onnx")
    for graph in map(load, (model, saved)):
        for (name, found), expected in zip(evaluate(graph, inputs).items(), results, strict=True):
            assert not graph.outputs[name].fact.contradicts(Fact.of(expected))
            assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
            limit = {"uint8": 1, "float16": 0.02}.get(found.dtype.name, slack)
            np.testing.assert_allclose(found * 1.0, expected * 1.0, 1e-6, limit, err_msg=name)


def as_float(arrays, dtype):
    return [x if x is None or x.dtype != np.float32 else x.astype(dtype) for x in arrays]
