"""Two rules that pass every ordinary sample. The second is wrong on purpose."""

from patchstep import op, rule, wire

x = wire("x")


@rule(on=op.Neg(op.Neg(x)))
def drop_negations(x):
    """Two negations cancel."""
    return x


@rule(on=op.Slice(x, [0], [1000], [0]))
def drop_truncation(x):
    """No input is that long."""
    return x
