"""What is known about a wire before the model runs."""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from .dtypes import (
    FLOAT64,
    INT64,
    Array,
    DType,
    is_float,
    read_only,
    same_bits,
    short_name,
    widened,
)
from .errors import FactError, Undetermined
from .symbolic import Dim, Expr, Shape, broadcast_dim, product, provably_differ, unknown_dim

SMALL = 512
"""Inference computes the values of tensors with up to this many elements."""

MAX_RANK = 64  # numpy has no more axes


class Fact:
    """A dtype, a shape, and perhaps the contents. Never changed once made.

    `value` is a constant. `symbolic` is an object array of dims, for a small tensor of sizes.
    `items` describes a sequence of known length. Reading `dtype` or `shape` when it is unknown
    raises Undetermined, which a rule may leave to its driver.
    """

    __slots__ = ("items", "known_dtype", "known_shape", "symbolic", "value")

    def __init__(
        self,
        dtype: DType | None = None,
        shape: Iterable[Dim] | None = None,
        *,
        value: Array | None = None,
        symbolic: Array | None = None,
        items: tuple[Fact, ...] | None = None,
    ) -> None:
        self.known_dtype = dtype
        self.known_shape: Shape | None = None if shape is None else tuple(shape)
        self.value = value
        self.symbolic = symbolic
        self.items = items

    @staticmethod
    def of(value: Array) -> Fact:
        return Fact(value.dtype, value.shape, value=read_only(value))

    @staticmethod
    def of_dims(dims: Array | Sequence[Dim] | Dim, dtype: DType = INT64) -> Fact:
        contents = np.array(dims, dtype=object)
        if any(isinstance(dim, Expr) for dim in contents.flat):
            return Fact(dtype, contents.shape, symbolic=contents)
        return Fact.of(contents.astype(dtype))

    @property
    def known(self) -> bool:
        """Whether this is a tensor of known dtype and rank."""
        return self.known_dtype is not None and self.known_shape is not None

    @property
    def dtype(self) -> DType:
        if self.known_dtype is None:
            raise Undetermined("a dtype is not known before the run")
        return self.known_dtype

    @property
    def shape(self) -> Shape:
        if self.known_shape is None:
            raise Undetermined("a rank is not known before the run")
        return self.known_shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        return product(self.shape)

    @property
    def small(self) -> bool:
        if self.known_shape is None or any(isinstance(dim, Expr) for dim in self.known_shape):
            return False
        return isinstance(size := self.size, int) and size <= SMALL

    @property
    def contents(self) -> Array | None:
        return self.symbolic if self.value is None else self.value

    def constant(self) -> Array:
        if self.value is None:
            raise Undetermined("an input that it needs as a constant is computed at run time")
        return self.value

    def ints(self) -> list[int]:
        return [int(number) for number in self.constant().flat]

    def dims(self) -> list[Dim]:
        """The elements of a tensor of sizes, symbolic or not."""
        return list(self.ints() if self.symbolic is None else self.symbolic.flat)

    def reshaped(self, shape: Iterable[Dim]) -> Fact:
        return Fact(self.known_dtype, shape)

    def widened(self) -> Fact:
        if self.known_dtype is None or not is_float(self.known_dtype):
            return self
        value = widened(self.value) if self.value is not None and self.small else None
        return Fact(FLOAT64, self.known_shape, value=value)

    def same_as(self, other: Fact) -> bool:
        """Whether inference would draw the same conclusions from both."""
        if (self.known_dtype, self.known_shape) != (other.known_dtype, other.known_shape):
            return False
        if self.items is not None and other.items is not None:
            return len(self.items) == len(other.items) and all(
                map(Fact.same_as, self.items, other.items)
            )
        if self.items is not None or other.items is not None:
            return False
        mine, theirs = self.contents, other.contents
        if mine is None or theirs is None:
            return mine is theirs
        return same_bits(mine, theirs)

    def contradicts(self, other: Fact) -> bool:
        """Whether no tensor can have both this dtype and shape and the other's."""
        mine, theirs = self.known_dtype, other.known_dtype
        if mine is not None and theirs is not None and mine != theirs:
            return True
        if self.known_shape is None or other.known_shape is None:
            return False
        return self.rank != other.rank or any(map(provably_differ, self.shape, other.shape))

    def __repr__(self) -> str:
        if self.items is not None:
            return f"sequence of {len(self.items)}"
        dtype = "?" if self.known_dtype is None else short_name(self.known_dtype)
        return dtype + ("[…]" if self.known_shape is None else show_dims(self.known_shape))


class Outline:
    """Facts as a key, so that the layers of a model share an answer. Weights are left out."""

    def __init__(self, facts: Iterable[Fact], kept: Container[int] = ()) -> None:
        self.facts = [
            fact
            if fact.value is None or slot in kept or _telling(fact)
            else fact.reshaped(fact.shape)
            for slot, fact in enumerate(facts)
        ]
        self._key = tuple(map(_key_of, self.facts))

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Outline) and self._key == other._key


def _telling(constant: Fact) -> bool:
    """Whether an op may read it as a setting: a shape, axes, or a few scales."""
    return constant.constant().size <= (MAX_RANK if is_float(constant.dtype) else SMALL)


def _key_of(fact: Fact) -> Hashable:
    contents = fact.contents
    if contents is not None:
        contents = tuple(contents.flat) if contents.dtype.kind == "O" else contents.tobytes()
    return (
        fact.known_dtype,
        fact.known_shape,
        contents,
        fact.items and tuple(map(_key_of, fact.items)),
    )


def show_dims(dims: Iterable[Any]) -> str:
    return f"[{', '.join(map(str, dims))}]"


def broadcast_shapes(*shapes: Shape) -> Shape:
    """numpy's rule: align on the right, and stretch axes of length 1."""
    result: list[Dim] = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, dim in enumerate(shape, len(result) - len(shape)):
            merged = broadcast_dim(result[axis], dim)
            if merged is None:
                raise FactError(f"{' and '.join(map(show_dims, shapes))} do not broadcast")
            result[axis] = merged
    return tuple(result)


def common_dtype(facts: Sequence[Fact]) -> DType:
    dtype = facts[0].dtype
    for fact in facts[1:]:
        if fact.dtype != dtype:
            raise FactError(f"its inputs mix {dtype} and {fact.dtype}")
    return dtype


def common_fact(facts: Sequence[Fact]) -> Fact:
    """What holds for a value that is described by any one of the facts."""
    first = facts[0]
    if all(first.same_as(fact) for fact in facts[1:]):
        return first
    dtype = first.known_dtype if len({fact.known_dtype for fact in facts}) == 1 else None
    if any(fact.known_shape is None or fact.rank != first.rank for fact in facts):
        return Fact(dtype)
    axes = zip(*(fact.shape for fact in facts), strict=True)
    return Fact(dtype, [dims[0] if len(set(dims)) == 1 else unknown_dim() for dims in axes])


def positive_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise FactError(f"there is no axis {axis} in a tensor of rank {rank}")
    return axis % rank
