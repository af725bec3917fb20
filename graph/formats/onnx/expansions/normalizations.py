"""Normalizations."""

from functools import partial

from ....builder import Builder
from ....errors import FactError, Undetermined
from ....facts import positive_axis
from ....lowering.reductions import (
    affine,
    batch_normalize,
    over_root_mean_square,
    per_channel,
    standardize,
)
from ....node import Wire
from ....ops import Reshape
from ..op import OnnxOp, expansion
from ..tensors import dtype_of
from .rule_sets import same_fact, same_shape


def _trailing(op: OnnxOp, x: Wire) -> tuple[int, ...]:
    return tuple(range(positive_axis(op["axis"], x.fact.rank), x.fact.rank))


@expansion("LayerNormalization", rules=same_fact)
def layer_norm(
    b: Builder, op: OnnxOp, x: Wire, scale: Wire, bias: Wire | None = None
) -> list[Wire]:
    normal, mean, deviation = standardize(b, x, _trailing(op, x), op["epsilon"])
    outputs = [affine(b, normal, scale, bias)]
    if op.outputs > 1:
        outputs.append(b.cast(mean, dtype_of(op["stash_type"])))
    if op.outputs > 2:
        outputs.append(b.cast(b.unary("reciprocal", deviation), dtype_of(op["stash_type"])))
    return outputs


@expansion("RMSNormalization", rules=same_shape)
def rms_norm(b: Builder, op: OnnxOp, x: Wire, scale: Wire) -> Wire:
    normal, _ = over_root_mean_square(b, x, _trailing(op, x), op["epsilon"])
    return affine(b, b.cast(normal, scale.fact.dtype), scale, None)


@expansion("InstanceNormalization", rules=same_fact)
def instance_norm(b: Builder, op: OnnxOp, x: Wire, scale: Wire, bias: Wire) -> Wire:
    rank = x.fact.rank
    normal, _, _ = standardize(b, x, tuple(range(2, rank)), op["epsilon"])
    return affine(b, normal, per_channel(b, scale, rank), per_channel(b, bias, rank))


@expansion("GroupNormalization", rules=same_fact)
def group_norm(b: Builder, op: OnnxOp, x: Wire, scale: Wire, bias: Wire) -> Wire:
    """The scale and the bias are per group before opset 21, and per channel from then on."""
    (batch, channels, *space), groups, rank = x.fact.shape, op["num_groups"], x.fact.rank
    if groups < 1:
        raise FactError("it needs at least one group")
    grouped = b.add(Reshape((batch, groups, channels // groups, *space)), x)
    normal, _, _ = standardize(b, grouped, tuple(range(2, rank + 1)), op["epsilon"])
    if op.opset < 21:
        scaled = affine(b, normal, per_channel(b, scale, rank + 1), per_channel(b, bias, rank + 1))
        return b.add(Reshape(x.fact.shape), scaled)
    normal = b.add(Reshape(x.fact.shape), normal)
    return affine(b, normal, per_channel(b, scale, rank), per_channel(b, bias, rank))


@expansion("BatchNormalization", rules=same_fact)
def batch_norm(b: Builder, op: OnnxOp, x: Wire, *parameters: Wire) -> Wire:
    """Its operands fold to constants, and from there into a Conv."""
    if op.get("training_mode") or op.outputs > 1:
        raise Undetermined("in training it takes its statistics from the batch")
    place = partial(per_channel, b, rank=x.fact.rank)
    return batch_normalize(b, x, parameters, op["epsilon"], place)
