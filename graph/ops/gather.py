"""Ops that read at positions given by a tensor."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..dtypes import Array
from ..element import Element, Lookup, Read, coordinates
from ..errors import EvaluationError, FactError, Undetermined
from ..facts import Fact
from ..op import Context, Op
from ..requirements import Requirement, ascending, equal_dims


class Gather(Op):
    """Inputs: a table and indices into one of its axes. Negative indices count from the end."""

    axis: int

    def infer(self, inputs: Sequence[Fact]) -> list[Fact]:
        table, indices = inputs
        shape = table.shape[: self.axis] + indices.shape + table.shape[self.axis + 1 :]
        return [table.reshaped(shape)]

    def run(self, inputs: Sequence[Array], context: Context) -> list[Array]:
        table, indices = inputs
        return [np.asarray(table[(slice(None),) * self.axis + (indices,)], table.dtype)]

    def run_symbolic(self, inputs: Sequence[Array]) -> Array:
        return self.run([inputs[0], inputs[1].astype(np.int64)], Context())[0]

    def element(self, inputs: Sequence[Fact], output: Fact) -> Element:
        at, past = coordinates(output.rank), self.axis + inputs[1].rank
        return Read(0, (*at[: self.axis], Lookup(Read(1, at[self.axis : past])), *at[past:]))

    def describe(self) -> str:
        return f"axis {self.axis}"


def element_index(table: Array, indices: Array, axis: int) -> tuple[Array, ...]:
    """Each index's own position, but for its value on `axis`."""
    if indices.ndim != table.ndim:
        raise EvaluationError("the indices do not have the rank of the data")
    index: list[Array] = list(np.indices(indices.shape, sparse=True))
    index[axis] = indices
    return tuple(index)


class GatherElements(Op):
    """Each index gives the element at its own position, but for that index on `axis`."""

    axis: int

    def infer(self, inputs: Sequence[Fact]) -> list[Fact]:
        table, indices = inputs
        if table.rank != indices.rank:
            raise FactError(f"the indices {indices} do not have the rank of {table}")
        return [table.reshaped(indices.shape)]

    def run(self, inputs: Sequence[Array], context: Context) -> list[Array]:
        return [inputs[0][element_index(inputs[0], inputs[1], self.axis)]]

    def requires(self, inputs: Sequence[Fact], output: Fact) -> list[Requirement]:
        axes = enumerate(zip(inputs[1].shape, inputs[0].shape, strict=True))
        return [each for axis, pair in axes if axis != self.axis for each in ascending(*pair)]

    def element(self, inputs: Sequence[Fact], output: Fact) -> Element:
        at = coordinates(output.rank)
        return Read(0, (*at[: self.axis], Lookup(Read(1, at)), *at[self.axis + 1 :]))


def row_index(indices: Array, batch: int = 0) -> tuple[Any, ...]:
    return (*np.indices(indices.shape[:-1], sparse=True)[:batch], *np.moveaxis(indices, -1, 0), ...)


class GatherND(Op):
    """Each row of indices addresses the axes of the table that follow the shared `batch` ones."""

    batch: int = 0

    def infer(self, inputs: Sequence[Fact]) -> list[Fact]:
        table, indices = inputs
        *rows, depth = indices.shape
        if not isinstance(depth, int):
            raise Undetermined("the length of each index is not known before the run")
        if self.batch + depth > table.rank:
            raise FactError(f"{table} has too few axes for the indices {indices}")
        return [table.reshaped((*rows, *table.shape[self.batch + depth :]))]

    def run(self, inputs: Sequence[Array], context: Context) -> list[Array]:
        return [inputs[0][row_index(inputs[1], self.batch)]]

    def requires(self, inputs: Sequence[Fact], output: Fact) -> list[Requirement]:
        return equal_dims(*(fact.shape[: self.batch] for fact in inputs))

    def element(self, inputs: Sequence[Fact], output: Fact) -> Element:
        at, lead = coordinates(output.rank), inputs[1].rank - 1
        depth = inputs[0].rank - self.batch - len(at[lead:])
        lookups = (Lookup(Read(1, (*at[:lead], k))) for k in range(depth))
        return Read(0, (*at[: self.batch], *lookups, *at[lead:]))
