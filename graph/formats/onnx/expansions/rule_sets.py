"""Inference rules that several ops share."""

from collections.abc import Sequence

from ....dtypes import BOOL, INT64
from ....expansion import Rules
from ....facts import positive_axis
from ....solver import Solver, Tensor
from ..op import OnnxOp

Tensors = Sequence[Tensor]


def all_of(*rule_sets: Rules) -> Rules:
    def rules(s: Solver, op: OnnxOp, inputs: Tensors, outputs: Tensors) -> None:
        for each in rule_sets:
            each(s, op, inputs, outputs)

    return rules


def same_dtype(s: Solver, op: OnnxOp, inputs: Tensors, outputs: Tensors) -> None:
    s.equals(outputs[0].dtype, inputs[0].dtype)


def one_dtype(s: Solver, op: OnnxOp, inputs: Tensors, outputs: Tensors) -> None:
    for tensor in filter(None, inputs):
        s.equals(outputs[0].dtype, tensor.dtype)


def gives_bool(s: Solver, op: OnnxOp, inputs: Tensors, outputs: Tensors) -> None:
    s.equals(outputs[0].dtype, BOOL)


def gives_indices(s: Solver, op: OnnxOp, inputs: Tensors, outputs: Tensors) -> None:
    s.equals(outputs[0].dtype, INT64)


def same_rank(s: Solver, op: OnnxOp, inputs: Tensors, outputs: Tensors) -> None:
    same_dtype(s, op, inputs, outputs)
    s.equals(outputs[0].rank, inputs[0].rank)


def same_shape(s: Solver, op: OnnxOp, inputs: Tensors, outputs: Tensors) -> None:
    s.same_shape(outputs[0], inputs[0])


same_fact = all_of(same_dtype, same_shape)


def broadcasts(s: Solver, op: OnnxOp, inputs: Tensors, outputs: Tensors) -> None:
    """The result has the largest rank. Beside scalars, one operand has the result's shape."""

    def largest(*ranks: int) -> None:
        s.equals(outputs[0].rank, max(ranks))

    s.given(*(x.rank for x in inputs), then=largest)
    shaped = [x for x in inputs if x.rank.value != 0]
    if len(shaped) == 1:
        s.same_shape(outputs[0], shaped[0])


def ranks_differ_by(s: Solver, larger: Tensor, smaller: Tensor, count: int) -> None:
    def up(rank: int) -> None:
        s.equals(larger.rank, rank + count)

    def down(rank: int) -> None:
        s.equals(smaller.rank, rank - count)

    s.given(smaller.rank, then=up)
    s.given(larger.rank, then=down)


def rank_is_length(s: Solver, tensor: Tensor, shape: Tensor) -> None:
    """`shape` is a vector with one element per axis of `tensor`."""

    def fixed(length: object) -> None:
        if isinstance(length, int):
            s.equals(tensor.rank, length)

    def known(rank: int) -> None:
        s.equals(shape.dim(0), rank)

    s.given(shape.dim(0), then=fixed)
    s.given(tensor.rank, then=known)


def same_but_for(s: Solver, left: Tensor, right: Tensor, axis: int) -> None:
    def dims(rank: int) -> None:
        for other in range(rank):
            if other != positive_axis(axis, rank):
                s.equals(left.dim(other), right.dim(other))

    s.equals(left.dtype, right.dtype)
    s.equals(left.rank, right.rank)
    s.given(left.rank, then=dims)
