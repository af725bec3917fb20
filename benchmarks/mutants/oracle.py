"""onnxruntime's word on whether two models differ. It shares no code with the checker."""

import itertools
from collections.abc import Iterator

import numpy as np
import onnx
import onnxruntime
from onnx.reference import ReferenceEvaluator

Feeds = dict[str, np.ndarray]


def session(model: onnx.ModelProto) -> onnxruntime.InferenceSession | ReferenceEvaluator | None:
    """None for a model that onnxruntime refuses to load."""
    if model.graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT16:
        return ReferenceEvaluator(model)  # onnxruntime would compute it in float32
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    try:
        return onnxruntime.InferenceSession(model.SerializeToString(), options)
    except Exception:  # onnxruntime's errors have no common base
        return None


def differ(before, after, feeds: Feeds, tolerance: float) -> bool:
    """By more than `tolerance` of an output's scale; float16 outputs get ten of their own steps."""
    try:
        olds = before.run(None, feeds)
    except Exception:
        return False
    try:
        news = after.run(None, feeds)
    except Exception:
        return True
    for old, new in zip(olds, news, strict=True):
        if old.shape != new.shape or old.dtype != new.dtype:
            return True
        if old.dtype.kind != "f":
            if (old != new).any():
                return True
            continue
        finite = np.isfinite(old)
        allowed = max(tolerance, 100 * tolerance if old.dtype == np.float16 else 0)
        old, new = old[finite].astype(np.float64), new[finite].astype(np.float64)
        if not (np.abs(new - old) <= allowed * np.abs(old).max(initial=0)).all():
            return True
    return False


def search(model: onnx.ModelProto, thorough: bool) -> Iterator[Feeds]:
    """Inputs of many sizes and magnitudes."""
    rng = np.random.default_rng(0)
    inputs = {each.name: each.type.tensor_type for each in model.graph.input}
    dims = (dim.dim_param for each in inputs.values() for dim in each.shape.dim)
    symbols = list(dict.fromkeys(filter(None, dims)))
    plans = [(2, 9), (1, 1), (1, 150)] + [(150, 2), (4, 4), (3, 60), (0, 3)] * thorough
    scales = [1, 30, 1e-3, 0] + [4, 1e3, 0.1] * thorough
    for plan, scale, grid in itertools.product(plans, scales, (False, True)[: 1 + thorough]):
        sizes = dict(zip(symbols, plan, strict=False))
        feeds = {}
        for name, tensor in inputs.items():
            shape = [sizes.get(dim.dim_param, dim.dim_value) for dim in tensor.shape.dim]
            dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            values = rng.normal(size=shape) * scale
            if "mask" in name or "type" in name:
                values = rng.random(shape) < 0.7
            elif "ids" in name:
                values = rng.integers(-50 * grid, 50, shape)
            elif dtype.kind == "i":
                values = values * (1e7 if scale > 100 else 5)
            elif grid:
                values = np.rint(values * 8) / 8
            feeds[name] = values.astype(dtype)
        yield feeds
