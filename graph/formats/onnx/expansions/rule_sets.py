"""Inference rules that several ops share."""

from collections.abc import Sequence

from ....solver import Solver, Tensor
from ..op import OnnxOp

Tensors = Sequence[Tensor]


def same_dtype(s: Solver, op: OnnxOp, inputs: Tensors, outputs: Tensors) -> None:
    s.equals(outputs[0].dtype, inputs[0].dtype)


def same_rank(s: Solver, op: OnnxOp, inputs: Tensors, outputs: Tensors) -> None:
    same_dtype(s, op, inputs, outputs)
    s.equals(outputs[0].rank, inputs[0].rank)


def same_shape(s: Solver, op: OnnxOp, inputs: Tensors, outputs: Tensors) -> None:
    s.same_shape(outputs[0], inputs[0])


def same_fact(s: Solver, op: OnnxOp, inputs: Tensors, outputs: Tensors) -> None:
    same_dtype(s, op, inputs, outputs)
    same_shape(s, op, inputs, outputs)
