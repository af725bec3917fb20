"""Fuses an activation that the exporter has spelled out."""

from patchstep import op, rule, wire

x = wire("x")


@rule(on=x * op.Tanh(op.Softplus(x)))
def fuse_mish(new, x):
    """x * Tanh(Softplus(x)) is Mish."""
    return new.Mish(x)
