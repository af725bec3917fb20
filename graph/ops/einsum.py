"""Sums of products: every matrix multiplication is one of these."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from ..casting import converted, in_accumulator
from ..dtypes import Array
from ..element import Apply, Element, Fold, Read, bound, coordinates
from ..errors import FactError
from ..facts import Fact, common_dtype
from ..op import Context, Op
from ..places import stretched_position
from ..requirements import Requirement, stretching
from ..symbolic import Dim, broadcast_dim
from .scalars import BINARY


class EinSum(Op):
    """One letter per axis, with no ellipsis. Axes of length 1 broadcast."""

    operands: tuple[str, ...]
    result: str

    @property
    def equation(self) -> str:
        return f"{','.join(self.operands)}->{self.result}"

    def infer(self, inputs: Sequence[Fact]) -> list[Fact]:
        lengths = self._lengths(inputs)
        return [Fact(common_dtype(inputs), [lengths[letter] for letter in self.result])]

    def _lengths(self, inputs: Sequence[Fact]) -> dict[str, Dim]:
        lengths: dict[str, Dim] = {}
        for letters, fact in zip(self.operands, inputs, strict=True):
            if len(letters) != fact.rank:
                raise FactError(f"{fact} does not have the axes {letters!r}")
            for letter, dim in zip(letters, fact.shape, strict=True):
                length = broadcast_dim(lengths.get(letter, 1), dim)
                if length is None:
                    raise FactError(f"an axis of {lengths[letter]} meets an axis of {dim}")
                lengths[letter] = length
        return lengths

    def run(self, inputs: Sequence[Array], context: Context) -> list[Array]:
        arrays = [in_accumulator(x) for x in inputs]
        result = self._as_matmul(*arrays) if len(arrays) == 2 else None
        if result is None:
            result = np.einsum(self.equation, *arrays, optimize=len(arrays) > 1)
        return [converted(np.asarray(result), inputs[0].dtype)]

    def _as_matmul(self, a: Array, b: Array) -> Array | None:
        """One call to BLAS, with the axes that only one operand has merged into one."""
        left, right = self.operands
        batch = [c for c in self.result if c in left and c in right]
        rows = [c for c in left if c in self.result and c not in right]
        columns = [c for c in right if c in self.result and c not in left]
        summed = [c for c in left if c in right and c not in self.result]
        if sorted(batch + rows + summed) != sorted(left) or len(set(left)) != len(left):
            return None
        if sorted(batch + summed + columns) != sorted(right):
            return None
        a = a.transpose([left.index(c) for c in batch + rows + summed])
        b = b.transpose([right.index(c) for c in batch + summed + columns])
        lead = len(batch)
        row_shape, inner = a.shape[lead : lead + len(rows)], a.shape[lead + len(rows) :]
        if inner != b.shape[lead : lead + len(summed)]:
            return None
        column_shape = b.shape[lead + len(summed) :]
        a = a.reshape(*a.shape[:lead], math.prod(row_shape), math.prod(inner))
        b = b.reshape(*b.shape[:lead], math.prod(inner), math.prod(column_shape))
        result = a @ b
        result = result.reshape(result.shape[:lead] + row_shape + column_shape)
        return result.transpose([(batch + rows + columns).index(c) for c in self.result])

    def requires(self, inputs: Sequence[Fact], output: Fact) -> list[Requirement]:
        lengths = self._lengths(inputs)
        shapes = (tuple(lengths[c] for c in letters) for letters in self.operands)
        return [x for f, to in zip(inputs, shapes, strict=True) for x in stretching(f.shape, to)]

    def element(self, inputs: Sequence[Fact], output: Fact) -> Element:
        lengths = self._lengths(inputs)
        summed = {c: bound(k) for k, c in enumerate(lengths) if c not in self.result}
        places = summed | dict(zip(self.result, coordinates(output.rank), strict=True))
        factors: list[Element] = [
            Read(
                slot,
                tuple(
                    stretched_position(places[c], n, lengths[c])
                    for c, n in zip(letters, fact.shape, strict=True)
                ),
            )
            for slot, (letters, fact) in enumerate(zip(self.operands, inputs, strict=True))
        ]
        term = reduce(lambda a, b: Apply(BINARY["mul"], (a, b)), factors)
        return (
            Fold("sum", tuple((k, lengths[c]) for c, k in summed.items()), term) if summed else term
        )

    def describe(self) -> str:
        return self.equation
