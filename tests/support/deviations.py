"""Why onnxruntime may differ from us on some inputs, with no fault of ours.

It departs from ONNX's text (the table below), or the text is silent (the op is `unsettled` for
these values), or the outputs hang on how a step is rounded. The last shows in our own runs: they
disagree too, if made in float64 or with each rounded result moved by a few units in the last place.
"""

from contextlib import suppress
from unittest.mock import patch

import numpy as np

from patchstep.graph import Context, EvaluationError, Fact, evaluator
from patchstep.graph.dtypes import widened
from patchstep.graph.feeds import bind_inputs
from patchstep.graph.traits import Trait

NUDGED_RUNS = 8  # a lone value on a jump stays on its side in all of them once in 256 times
NUDGE = 2  # units in the last place


def _not_finite(op, *inputs):
    return any(x is not None and not np.isfinite(x).all() for x in inputs)


def _flat(op, x):
    return (x.astype(float).std(tuple(op["axes"])) < 1e-6).any()


def _swamped(op, x):
    """What is left of the largest square, after it is taken off again, counts beside the bias."""
    left = np.square(x, dtype=float).max(initial=0) * np.finfo(np.float32).eps
    return not left * op["alpha"] / op["size"] < 1e-4 * op["bias"]


def _beyond_float64(op, x, *axes):
    (product,) = op.reference([x.astype(float), *axes], Context())
    return x.dtype.kind in "iu" and (np.abs(product) > 2**53).any()


DEVIATIONS = [
    # The ops, a condition on the op and its arguments, and what onnxruntime does there.
    ("RNN GRU LSTM", _not_finite, "its activations turn NaN into a number"),
    (
        "BatchNormalization LayerNormalization DFT STFT Det",
        _not_finite,
        "it regroups the terms, so that other results are NaN",
    ),
    (
        "Resize Upsample GridSample RoiAlign DeformConv",
        lambda op, *inputs: op.get("mode") != "nearest" and _not_finite(op, *inputs),
        "it takes other neighbours with a weight of 0, so that other results are NaN",
    ),
    (
        "LogSoftmax",
        lambda op, x: x.dtype == np.float64 and not (x < np.inf).all(),
        "in float64 the logarithm of a sum that is NaN is a number",
    ),
    (
        "ReduceLogSumExp",
        lambda op, x, *_: np.isnan(x).any() and np.isinf(x).any(),
        "an infinity wins over NaN",
    ),
    (
        "GlobalMaxPool MaxPool",
        lambda op, x: np.isneginf(x).any(),
        "the greatest of negative infinities is the least finite number",
    ),
    ("MeanVarianceNormalization", _flat, "it adds no epsilon to the deviation"),
    ("Relu", lambda op, x: (np.signbit(x) & (x == 0)).any(), "it keeps the sign of -0.0"),
    ("ReduceProd", _beyond_float64, "it multiplies integers as float64"),
    ("LRN", _swamped, "it slides one sum along the channels, which cancels"),
]


def deviation(op, inputs):
    for op_types, condition, reason in DEVIATIONS:
        if op.label in op_types.split() and condition(op, *op.arguments(inputs)):
            return f"onnxruntime's {op.label}: {reason}"
    return ""


FRAGILE = ("RNN", "GRU", "LSTM", "Einsum")  # onnxruntime may crash on an empty operand


def crashes(node):
    """Whether onnxruntime may end the process on it, as on the lengths of an empty batch."""
    shapes = (fact.known_shape or () for fact in node.input_facts)
    return node.op.label in FRAGILE and any(0 in shape for shape in shapes)


def excuse(graph, inputs, differ, rewritten=False):
    """Why the graph's outputs for these inputs cannot be judged, or "".

    `differ` compares two sets of outputs. With `rewritten`, onnxruntime runs both sides, and a node
    that is known to be unsettled is no excuse: it must have been kept.
    """
    reasons = []

    def watch(node, given, results):
        if hasattr(node.op, "op_type") and not node.op.bodies:
            facts = [Fact.of(x) if isinstance(x, np.ndarray) else Fact() for x in given]
            kept = rewritten and node.op.unsettled(node.input_facts)
            reasons.append(deviation(node.op, given) or (not kept and node.op.unsettled(facts)))
        return results

    try:
        plain = _run(graph, inputs, watch)
    except EvaluationError:
        plain = None
    if reason := next(filter(None, reasons), None):
        return str(reason)
    rng = np.random.default_rng(0)
    for wide in [True] + [False] * NUDGED_RUNS if plain else ():
        with suppress(EvaluationError):
            other = _run(graph, inputs, None if wide else lambda *x: _nudged(rng, *x), wide)
            if differ(plain, {name: _like(plain[name], y) for name, y in other.items()}):
                return "the outputs hang on rounding"
    return ""


def _run(graph, inputs, after, wide=False):
    """`after` may replace the results of each node, also of those in bodies and expansions."""
    run_node = evaluator.run_node

    def run(node, given, context):
        results = run_node(node, given, context)
        return after(node, given, results) if after else results

    values, sizes = bind_inputs(graph, inputs)
    if wide:
        values = {wire: widened(x) if hasattr(x, "dtype") else x for wire, x in values.items()}
    with patch.object(evaluator, "run_node", run):
        results = evaluator.compute(list(graph.outputs.values()), values, Context(sizes, wide=wide))
    return dict(zip(graph.outputs, results, strict=True))


def _nudged(rng, node, given, results):
    """What every runtime computes exactly stays: copies, choices, and sums of short numbers."""
    exact = Trait.MOVES | Trait.COMPARES | Trait.JUMPS
    if not given or node.op.bodies or getattr(node.op, "expansion", None):
        return results  # its parts were nudged
    if node.traits.flags & exact:
        return results

    def nudged(y):
        if not isinstance(y, np.ndarray) or y.dtype.kind != "f":
            return y
        rounded = np.isfinite(y) & (y != 0)
        if node.traits.flags & (Trait.POLYNOMIAL | Trait.CONVERTS):
            rounded &= np.ldexp(np.frexp(y.astype(float))[0], np.finfo(y.dtype).nmant - 3) % 1 != 0
        size = np.maximum(np.abs(y), 1) if Trait.NEAR_ONE in node.traits else y
        moved = y + rng.choice([-NUDGE, NUDGE], y.shape) * np.spacing(size)
        return np.where(rounded, moved, y).astype(y.dtype)

    return list(map(nudged, results))


def _like(plain, wide):
    if isinstance(plain, list) and len(plain) == len(wide):
        return list(map(_like, plain, wide))
    with np.errstate(over="ignore"):
        return wide.astype(plain.dtype) if hasattr(plain, "dtype") else wide
