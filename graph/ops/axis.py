"""Ops that add, remove, reorder, regroup or stretch axes."""

from collections.abc import Sequence

import numpy as np

from ..axes import Piece
from ..dtypes import Array
from ..element import Element, Read, Regrouped, broadcast_read, coordinates
from ..errors import FactError
from ..facts import Fact, broadcast_shapes, show_dims
from ..op import Context, Op, Rearrangement, show_setting
from ..requirements import Requirement, equal_dims, not_negative, stretching
from ..symbolic import Shape, coordinate, product, provably_differ


class AddAxes(Rearrangement):
    """New axes of length 1, at these ascending positions of the output."""

    at: tuple[int, ...]

    def infer(self, inputs: Sequence[Fact]) -> list[Fact]:
        shape = list(inputs[0].shape)
        for axis in self.at:
            shape.insert(axis, 1)
        return [inputs[0].reshaped(shape)]

    def run(self, inputs: Sequence[Array], context: Context) -> list[Array]:
        return [np.expand_dims(inputs[0], self.at)]

    def element(self, inputs: Sequence[Fact], output: Fact) -> Element:
        kept = (i for axis, i in enumerate(coordinates(output.rank)) if axis not in self.at)
        return Read(0, tuple(kept))


class RemoveAxes(Rearrangement):
    """Drops the axes of length 1 at these ascending positions of the input."""

    at: tuple[int, ...]

    def infer(self, inputs: Sequence[Fact]) -> list[Fact]:
        (x,) = inputs
        for axis in self.at:
            if provably_differ(x.shape[axis], 1):
                raise FactError(f"axis {axis} of {x} cannot be removed: its length is not 1")
        return [x.reshaped(dim for axis, dim in enumerate(x.shape) if axis not in self.at)]

    def run(self, inputs: Sequence[Array], context: Context) -> list[Array]:
        return [inputs[0].squeeze(self.at)]

    def requires(self, inputs: Sequence[Fact], output: Fact) -> list[Requirement]:
        return equal_dims((inputs[0].shape[axis] for axis in self.at), [1] * len(self.at))

    def element(self, inputs: Sequence[Fact], output: Fact) -> Element:
        kept = iter(coordinates(output.rank))
        return Read(0, tuple(0 if k in self.at else next(kept) for k in range(inputs[0].rank)))


class Transpose(Rearrangement):
    perm: tuple[int, ...]

    def infer(self, inputs: Sequence[Fact]) -> list[Fact]:
        (x,) = inputs
        if sorted(self.perm) != list(range(x.rank)):
            raise FactError(f"{show_dims(self.perm)} is no order of the axes of {x}")
        return [x.reshaped(x.shape[axis] for axis in self.perm)]

    def run(self, inputs: Sequence[Array], context: Context) -> list[Array]:
        return [inputs[0].transpose(self.perm)]

    def element(self, inputs: Sequence[Fact], output: Fact) -> Element:
        return Read(0, tuple(coordinate(self.perm.index(axis)) for axis in range(output.rank)))

    def describe(self) -> str:
        return show_setting(self.perm)


class Reshape(Rearrangement):
    """The shape is meant as written: 0 is zero, and there is no -1."""

    shape: Shape

    def infer(self, inputs: Sequence[Fact]) -> list[Fact]:
        (x,) = inputs
        if x.known_shape is not None and provably_differ(x.size, product(self.shape)):
            raise FactError(f"{x} cannot be reshaped to {show_dims(self.shape)}")
        return [x.reshaped(self.shape)]

    def run(self, inputs: Sequence[Array], context: Context) -> list[Array]:
        return [inputs[0].reshape(context.shape(self.shape))]

    def requires(self, inputs: Sequence[Fact], output: Fact) -> list[Requirement]:
        return [*equal_dims([inputs[0].size], [output.size]), *not_negative(self.shape)]

    def element(self, inputs: Sequence[Fact], output: Fact) -> Element:
        return Regrouped()

    def for_piece(self, piece: Piece, inputs: Sequence[Fact]) -> Op:
        return Reshape(piece.shape)

    def describe(self) -> str:
        return show_dims(self.shape)


class Broadcast(Rearrangement):
    """Stretches its input to exactly this shape."""

    shape: Shape

    def infer(self, inputs: Sequence[Fact]) -> list[Fact]:
        (x,) = inputs
        stretched = broadcast_shapes(x.shape, self.shape)
        if len(stretched) > len(self.shape) or any(map(provably_differ, stretched, self.shape)):
            raise FactError(f"{x} cannot be stretched to {show_dims(self.shape)}")
        return [x.reshaped(self.shape)]

    def run(self, inputs: Sequence[Array], context: Context) -> list[Array]:
        return [np.broadcast_to(inputs[0], context.shape(self.shape))]

    def requires(self, inputs: Sequence[Fact], output: Fact) -> list[Requirement]:
        return [*stretching(inputs[0].shape, self.shape), *not_negative(self.shape)]

    def element(self, inputs: Sequence[Fact], output: Fact) -> Element:
        return broadcast_read(0, inputs[0].shape, self.shape)

    def for_piece(self, piece: Piece, inputs: Sequence[Fact]) -> Op | None:
        return Broadcast(piece.shape) if piece.linked else None

    def describe(self) -> str:
        return show_dims(self.shape)
