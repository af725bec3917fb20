"""Ops that read at positions given by a tensor."""

from collections.abc import Sequence

import numpy as np

from ..dtypes import Array
from ..element import Element, Lookup, Read, coordinates
from ..facts import Fact
from ..op import Context, Op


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
