"""The forms of attention and of rotary embeddings, against onnxruntime itself."""

import numpy as np
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument

from patchstep.graph import evaluate, load
from patchstep.graph.errors import EvaluationError
from patchstep.passes import optimize
from support.contrib import as_float, assert_agrees, one_node
from support.oracle import session

rng = np.random.default_rng(0)


def reals(*shape):
    return rng.normal(size=shape).astype(np.float32)


def ints(values):
    return np.array(values, np.int32)


HEADS, CAUSAL = {"num_heads": 2}, {"num_heads": 2, "unidirectional": 1}
PROJECTION, PAST = (reals(2, 3, 8), reals(8, 24) / 2, reals(24)), reals(2, 2, 2, 2, 4)
FLAGS = ints([[1, 0, 1, 1, 1], [0, 1, 1, 1, 0]])
PROJECTING = {
    "counts": ([*PROJECTION, ints([3, 2])], HEADS, 1),
    "ends and starts": ([*PROJECTION, ints([3, 2, 1, 0])], HEADS, 1),
    "flags": ([*PROJECTION, FLAGS[:, :3], None, reals(1, 2, 3, 3)], {**HEADS, "scale": 0.3}, 1),
    "pairs": ([*PROJECTION, ints(reals(2, 3, 3) > 0)], {**HEADS, "mask_filter_value": -2.0}, 1),
    "present": (PROJECTION, CAUSAL, 2),
    "past": ([*PROJECTION, None, PAST], CAUSAL, 2),
    "past and flags": ([*PROJECTION, FLAGS, PAST], CAUSAL, 2),
    "a weak mask": ([*PROJECTION, FLAGS, PAST], {**CAUSAL, "mask_filter_value": -1.0}, 2),
    "past and counts": ([*PROJECTION, ints([5, 2]), PAST], HEADS, 2),
    "widths": (PROJECTION, {**HEADS, "qkv_hidden_sizes": [6, 6, 12]}, 1),
}
QUERY, CROSS = reals(2, 3, 8), reals(2, 2, 5, 8)
MULTI_HEAD = {
    "bias and flags": ([QUERY, *CROSS, reals(24), FLAGS], HEADS, 3),
    "more keys": ([QUERY, *CROSS], CAUSAL, 1),
    "fewer keys": ([QUERY, *reals(2, 2, 2, 8)], CAUSAL, 1),
    "one query": ([QUERY[:, :1], *CROSS], CAUSAL, 1),
    "past": ([*reals(3, 2, 3, 8), None, FLAGS, reals(1, 2, 3, 5), *PAST], CAUSAL, 3),
    "past and more keys": ([QUERY, *CROSS, None, None, None, *PAST], CAUSAL, 3),
    "ready-made": ([QUERY, *reals(2, 2, 2, 5, 4), reals(24)], HEADS, 1),
    "ready-made and causal": ([QUERY, *reals(2, 2, 2, 5, 4)], CAUSAL, 1),
    "wider values": ([QUERY, CROSS[0], reals(2, 5, 12), reals(28), ints([4, 2])], HEADS, 1),
    "scores": ([QUERY, *CROSS, None, FLAGS, reals(1, 2, 3, 5)], HEADS, 4),
}
GROUPS, TABLES = {"num_heads": 4, "kv_num_heads": 2}, reals(2, 9, 8)
ROTARY = {**GROUPS, "do_rotary": 1}
PROMPT = [reals(2, 3, 64), *reals(2, 2, 3, 32), None, None, ints([2, 2]), ints(3)]
PADDED = [*PROMPT[:5], ints([2, 1]), ints(3)]
STEP = [reals(2, 1, 64), *reals(2, 2, 1, 32), *reals(2, 2, 2, 4, 16), ints([4, 2]), ints(5)]
CHUNK = [reals(1, 2, 128), None, None, *reals(2, 1, 2, 7, 16), ints([4]), ints(5)]
PLACES = np.array([[2, 5, 1], [4, 0, 3]])
GROUPED = {
    "prompt": (PROMPT, GROUPS, 3),
    "padded prompt": (PADDED, GROUPS, 3),
    "window": (STEP, {**GROUPS, "local_window_size": 2, "softcap": 2.0}, 3),
    "rotary": ([*CHUNK, *TABLES], {**ROTARY, "rotary_interleaved": 1, "scale": 0.1}, 3),
    "positions of a prompt": ([*PROMPT, *TABLES, PLACES], ROTARY, 3),
    "positions of a step": ([*STEP, *TABLES, PLACES[:, :1]], ROTARY, 3),
    "positions of a chunk": ([*CHUNK, *TABLES, PLACES[:1, :2]], ROTARY, 3),
    "bias": ([*STEP, *[None] * 3, reals(2, 1, 1, 5)], {**GROUPS, "softcap": 1.0}, 3),
    "bias of a chunk": ([*CHUNK, *[None] * 3, reals(1, 4, 2, 5)], GROUPS, 3),
    "rotary in part": ([reals(1, 2, 256), *[None] * 4, ints([1]), ints(2), *TABLES], ROTARY, 3),
    "sink": ([*PROMPT, *[None] * 4, reals(4)], {**GROUPS, "local_window_size": 2}, 3),
    "smooth": (STEP, {**GROUPS, "smooth_softmax": 1}, 3),
    "both ways": (PADDED, {**GROUPS, "causal": 0}, 3),
    "scores": ([*CHUNK, *[None] * 3, reals(1, 4, 2, 5)], {**GROUPS, "qk_output": 1}, 4),
    "weights": (STEP, {**GROUPS, "qk_output": 2}, 4),
}
TOKENS, SPLIT = reals(2, 3, 32), reals(2, 2, 3, 16)
PARTIAL = {**HEADS, "rotary_embedding_dim": 8}
ROTATING = {
    "interleaved": ([TOKENS, PLACES, *TABLES], {"interleaved": 1}, 1),
    "one position": ([SPLIT, np.array([4]), *TABLES], {}, 1),
    "partial": ([TOKENS, PLACES, *TABLES[..., :4]], PARTIAL, 1),
    "partial with whole tables": ([SPLIT, PLACES, *TABLES], PARTIAL, 1),
    "scale": ([TOKENS, PLACES, *TABLES], {"scale": 2.0}, 1),
}
FORMS = {
    "Attention": PROJECTING,
    "MultiHeadAttention": MULTI_HEAD,
    "GroupQueryAttention": GROUPED,
    "RotaryEmbedding": ROTATING,
}


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(("op_type", "form"), [(op, form) for op in FORMS for form in FORMS[op]])
def test_it_agrees_with_onnxruntime(tmp_path, op_type, form, dtype):
    arrays, attributes, outputs = FORMS[op_type][form]
    model, inputs = one_node(op_type, as_float(arrays, dtype), attributes, outputs)
    for output in model.graph.output:  # onnxruntime cannot infer that of the scores
        output.type.tensor_type.elem_type = model.graph.input[0].type.tensor_type.elem_type
    assert_agrees(model, inputs, tmp_path)


def rotary(domain, positions, tables=TABLES, **attributes):
    arrays = [SPLIT, positions, *tables] if domain else [SPLIT, *tables, positions]
    return one_node("RotaryEmbedding", arrays, attributes, domain=domain, opset=23)


@pytest.mark.parametrize("interleaved", [0, 1])
def test_the_standard_rotation_of_part_of_a_head(tmp_path, interleaved):
    settings = {"rotary_embedding_dim": 8, "interleaved": interleaved}
    model, inputs = rotary("", PLACES, TABLES[..., :4], **settings)
    assert_agrees(model, inputs, tmp_path)
    timeline = optimize(load(model))
    assert timeline.verdict == "preserved"
    assert "RotaryEmbedding" not in [node.op.label for node in timeline.graph.nodes]


def assert_refused(model, inputs):
    with pytest.raises((Fail, InvalidArgument)):
        session(model).run(None, inputs)
    graph = load(model)
    with pytest.raises(EvaluationError):
        evaluate(graph, inputs)


@pytest.mark.parametrize("domain", ["", "com.microsoft"])
@pytest.mark.parametrize(
    "positions", [PLACES[:1], PLACES[:, :1], PLACES[:1, :1], PLACES[0], -PLACES, PLACES + 4]
)
def test_positions_that_onnxruntime_refuses_are_refused(domain, positions):
    assert_refused(*rotary(domain, positions))


@pytest.mark.parametrize("domain", ["", "com.microsoft"])
@pytest.mark.parametrize("width", [1, 4])
def test_narrow_tables_need_rotary_embedding_dim(domain, width):
    assert_refused(*rotary(domain, PLACES, TABLES[..., :width]))


def test_tables_for_each_token_are_not_broadcast():
    assert_refused(*rotary("", None, reals(2, 1, 3, 8)))
