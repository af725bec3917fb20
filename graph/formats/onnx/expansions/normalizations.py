"""Normalizations. Statistics are taken in float32 at least, in patterns that onnxruntime fuses."""

from ....builder import Builder
from ....dtypes import accumulator
from ....errors import FactError, Undetermined
from ....facts import positive_axis
from ....node import Wire
from ....ops import AddAxes, Reshape
from ..op import OnnxOp, expansion
from ..protos import dtype_of
from .reductions import reduced
from .rule_sets import same_fact, same_shape


def per_channel(b: Builder, values: Wire, rank: int) -> Wire:
    """`values` with its first axis on axis 1 of a tensor of this rank."""
    added = tuple(range(values.fact.rank, rank - 1))
    return b.add(AddAxes(added), values) if added else values


def _root_mean_square(b: Builder, x: Wire, over: tuple[int, ...], epsilon: float) -> Wire:
    mean_square = reduced(b, "mean", b.binary("pow", x, 2, name="square"), over)
    return b.unary("sqrt", b.binary("add", mean_square, epsilon))


def _standardize(
    b: Builder, x: Wire, over: tuple[int, ...], epsilon: float
) -> tuple[Wire, Wire, Wire]:
    """The result, the mean and the standard deviation."""
    wide = b.cast(x, accumulator(x.fact.dtype))
    mean = reduced(b, "mean", wide, over)
    centered = b.binary("sub", wide, mean, name="centered")
    deviation = _root_mean_square(b, centered, over, epsilon)
    return b.cast(b.binary("div", centered, deviation), x.fact.dtype), mean, deviation


def _affine(b: Builder, x: Wire, scale: Wire, bias: Wire | None) -> Wire:
    scaled = b.binary("mul", x, scale, name="scale")
    return b.binary("add", scaled, bias, name="shift") if bias else scaled


def _trailing(op: OnnxOp, x: Wire) -> tuple[int, ...]:
    return tuple(range(positive_axis(op["axis"], x.fact.rank), x.fact.rank))


@expansion("LayerNormalization", rules=same_fact)
def layer_norm(
    b: Builder, op: OnnxOp, x: Wire, scale: Wire, bias: Wire | None = None
) -> list[Wire]:
    normal, mean, deviation = _standardize(b, x, _trailing(op, x), op["epsilon"])
    outputs = [_affine(b, normal, scale, bias)]
    if op.outputs > 1:
        outputs.append(b.cast(mean, dtype_of(op["stash_type"])))
    if op.outputs > 2:
        outputs.append(b.cast(b.unary("reciprocal", deviation), dtype_of(op["stash_type"])))
    return outputs


@expansion("RMSNormalization", rules=same_shape)
def rms_norm(b: Builder, op: OnnxOp, x: Wire, scale: Wire) -> Wire:
    wide = b.cast(x, accumulator(x.fact.dtype))
    normal = b.binary("div", wide, _root_mean_square(b, wide, _trailing(op, x), op["epsilon"]))
    return _affine(b, b.cast(normal, scale.fact.dtype), scale, None)


@expansion("InstanceNormalization", rules=same_fact)
def instance_norm(b: Builder, op: OnnxOp, x: Wire, scale: Wire, bias: Wire) -> Wire:
    rank = x.fact.rank
    normal, _, _ = _standardize(b, x, tuple(range(2, rank)), op["epsilon"])
    return _affine(b, normal, per_channel(b, scale, rank), per_channel(b, bias, rank))


@expansion("GroupNormalization", rules=same_fact)
def group_norm(b: Builder, op: OnnxOp, x: Wire, scale: Wire, bias: Wire) -> Wire:
    """The scale and the bias are per group before opset 21, and per channel from then on."""
    (batch, channels, *space), groups, rank = x.fact.shape, op["num_groups"], x.fact.rank
    if groups < 1:
        raise FactError("it needs at least one group")
    grouped = b.add(Reshape((batch, groups, channels // groups, *space)), x)
    normal, _, _ = _standardize(b, grouped, tuple(range(2, rank + 1)), op["epsilon"])
    if op.opset < 21:
        scaled = _affine(b, normal, per_channel(b, scale, rank + 1), per_channel(b, bias, rank + 1))
        return b.add(Reshape(x.fact.shape), scaled)
    normal = b.add(Reshape(x.fact.shape), normal)
    return _affine(b, normal, per_channel(b, scale, rank), per_channel(b, bias, rank))


@expansion("BatchNormalization", rules=same_fact)
def batch_norm(b: Builder, op: OnnxOp, x: Wire, *parameters: Wire) -> Wire:
    """Its operands fold to constants, and from there into a Conv."""
    if op.get("training_mode") or op.outputs > 1:
        raise Undetermined("in training it takes its statistics from the batch")
    working, rank = accumulator(x.fact.dtype), x.fact.rank
    scale, bias, mean, variance = (b.cast(wire, working) for wire in parameters)
    deviation = b.unary("sqrt", b.binary("add", variance, op["epsilon"]))
    factor = b.binary("div", scale, deviation, name="factor")
    mean, factor, bias = (per_channel(b, wire, rank) for wire in (mean, factor, bias))
    centered = b.binary("sub", b.cast(x, working), mean, name="centered")
    return b.cast(_affine(b, centered, factor, bias), x.fact.dtype)
