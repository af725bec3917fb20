"""Lowers three pools by hand. One rule is wrong on purpose."""

from patchstep import op, rule, wire

x = wire("x")


@rule(on=op.GlobalLpPool(x, p=1))
def lower_l1_pool(new, x):
    """An L1 pool adds up the magnitudes."""
    return new.ReduceSum(new.Abs(x), axes=list(range(2, x.rank)))


@rule(on=op.GlobalLpPool(x, p=2))
def lower_l2_pool(new, x):
    """An L2 pool squares, pools, and takes the root."""
    return new.Sqrt(new.GlobalAveragePool(x * x))


@rule(on=op.GlobalMaxPool(x))
def lower_max_pool(new, x):
    """A max pool takes the largest value."""
    return new.ReduceMax(x, axes=list(range(2, x.rank)))
