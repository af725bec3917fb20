"""Ops that move elements: reshapes, transposes, slices and joins."""

from typing import Any

from ....graph.patterns import ANY, op, wires

x, y = wires("x y")

MOTIFS: dict[str, Any] = {
    "two-transposes": op.Transpose(op.Transpose(x, perm=ANY), perm=ANY),
    "two-reshapes": op.Reshape(op.Reshape(x, shape=ANY), shape=ANY),
    "split-concat": op.Concat(*op.Split(x, axis=ANY, outputs=2), axis=ANY),
}
