"""Random ops. A node's draws depend on the run's seed and on its own stream alone."""

import zlib

import numpy as np

from ....builder import Builder
from ....dtypes import BOOL, FLOAT64, Array, DType, is_float
from ....errors import EvaluationError, Undetermined
from ....facts import Fact
from ....node import Wire
from ....op import Context
from ....ops import Broadcast, Identity
from ..op import OnnxOp, expansion, kernel
from ..tensors import dtype_of
from .rule_sets import same_fact


def _generator(context: Context, op: OnnxOp) -> np.random.Generator:
    stream = zlib.crc32(op.stream.encode(errors="replace"))
    return np.random.default_rng([context.seed % 2**64, stream])


def _dtype(op: OnnxOp, like: Fact | Array | None) -> DType:
    return dtype_of(op["dtype"]) if like is None or op.get("dtype") else like.dtype


def _facts(op: OnnxOp, like: Fact | None = None) -> Fact:
    return Fact(_dtype(op, like), like.shape if like else op["shape"])


@kernel(
    *("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"),
    facts=_facts,
    pure=False,
)
def draw(context: Context, op: OnnxOp, like: Array | None = None) -> Array:
    generator, shape = _generator(context, op), op["shape"] if like is None else like.shape
    if "Normal" in op.op_type:
        values = op["mean"] + op["scale"] * generator.standard_normal(shape)
    else:
        values = op["low"] + (op["high"] - op["low"]) * generator.random(shape)
    dtype = _dtype(op, like)
    return np.asarray(values).astype(FLOAT64 if context.wide and is_float(dtype) else dtype)


@kernel("Bernoulli", facts=_facts, pure=False)
def bernoulli(context: Context, op: OnnxOp, chance: Array) -> Array:
    drawn = _generator(context, op).random(chance.shape) < chance.astype(FLOAT64)
    return np.asarray(drawn).astype(_dtype(op, chance))


def _multinomial_facts(op: OnnxOp, logits: Fact) -> Fact:
    return Fact(dtype_of(op["dtype"]), (logits.shape[0], op["sample_size"]))


@kernel("Multinomial", facts=_multinomial_facts, pure=False)
def multinomial(context: Context, op: OnnxOp, logits: Array) -> Array:
    """The largest of the logits plus Gumbel noise is a draw from their softmax."""
    batch, classes = logits.shape
    noise = _generator(context, op).gumbel(size=(batch, op["sample_size"], classes))
    return (logits[:, None].astype(FLOAT64) + noise).argmax(-1).astype(dtype_of(op["dtype"]))


@expansion("Dropout", rules=same_fact, reads=(2,))
def dropout(
    b: Builder, op: OnnxOp, x: Wire, ratio: Wire | None = None, training: Wire | None = None
) -> list[Wire]:
    if training and training.fact.constant().any():
        raise Undetermined("in training it draws at random")
    outputs = [b.add(Identity(), x)]
    if op.outputs > 1:
        kept = b.const(1, BOOL if op.opset >= 10 else x.fact.dtype)
        outputs.append(b.add(Broadcast(x.fact.shape), kept))
    return outputs


def _dropout_facts(op: OnnxOp, x: Fact, *others: Fact | None) -> tuple[Fact, Fact]:
    return Fact(x.dtype, x.shape), Fact(BOOL, x.shape)


@kernel("Dropout", facts=_dropout_facts)  # in training it has a stream, and so is impure
def dropout_in_training(
    context: Context, op: OnnxOp, x: Array, ratio: Array | None, training: Array
) -> tuple[Array, Array]:
    share = 0.5 if ratio is None else float(ratio.item())
    if not 0 <= share < 1:
        raise EvaluationError(f"it cannot drop a share of {share}")
    kept = np.asarray(_generator(context, op).random(x.shape) >= share)
    return np.asarray(x * kept / (1 - share)).astype(x.dtype), kept
