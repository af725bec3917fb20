"""Pools over every spatial axis, for any rank and symbolic sizes."""

from ....builder import Builder
from ....dtypes import accumulator
from ....facts import Fact
from ....lowering.reductions import norm
from ....node import Wire
from ....ops import Reduce
from ....solver import Solver
from ....symbolic import product
from ..op import OnnxOp, expansion
from .rule_sets import Tensors, same_rank


def pool_rules(s: Solver, op: OnnxOp, inputs: Tensors, outputs: Tensors) -> None:
    """Batch and channels stay; every other axis shrinks to 1."""
    (x,), (y,) = inputs, outputs

    def dims(rank: int) -> None:
        for axis in range(rank):
            s.equals(y.dim(axis), x.dim(axis) if axis < 2 else 1)

    same_rank(s, op, inputs, outputs)
    s.given(x.rank, then=dims)


def _spatial(x: Wire) -> tuple[int, ...]:
    return tuple(range(2, x.fact.rank))


@expansion("GlobalAveragePool", rules=pool_rules)
def global_average_pool(b: Builder, op: OnnxOp, x: Wire) -> Wire:
    dtype = accumulator(x.fact.dtype)
    total = b.add(Reduce("sum", _spatial(x)), b.cast(x, dtype), name="sum")
    count = Fact.of_dims(product(x.fact.shape[2:]))
    if count.value is not None:
        count = Fact.of(count.value.astype(dtype))
    mean = b.binary("div", total, b.cast(b.literal(count, "count"), dtype), name="mean")
    return b.cast(mean, x.fact.dtype)


@expansion("GlobalLpPool", rules=pool_rules)
def global_lp_pool(b: Builder, op: OnnxOp, x: Wire) -> Wire:
    """A norm, not a mean: it takes absolute values and does not divide by the count."""
    return norm(b, x, _spatial(x), op["p"])


@expansion("GlobalMaxPool", rules=pool_rules)
def global_max_pool(b: Builder, op: OnnxOp, x: Wire) -> Wire:
    return b.add(Reduce("max", _spatial(x)), x, name="max")
