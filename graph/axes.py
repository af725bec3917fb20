"""Which axes of an op's inputs run along which axes of its output."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

from .symbolic import Dim, Shape, product

Labels = tuple[Hashable | None, ...]


@dataclass(frozen=True)
class AxesMapping:
    """One label per axis, as in einsum, for an op with one output.

    An output axis and the input axes with its label are *linked*: they have one length, position
    k of the output reads only position k of them, and slicing them all slices the output. An
    input axis with no link, labelled None or contracted, may be read whole for any output position.
    """

    inputs: tuple[Labels, ...]
    output: Labels

    def sources(self, axis: int) -> list[tuple[int, int]]:
        """The (input, axis) pairs that are linked to an axis of the output."""
        label = self.output[axis]
        return [
            (slot, position)
            for slot, labels in enumerate(self.inputs)
            for position, other in enumerate(labels)
            if label is not None and other == label
        ]

    @staticmethod
    def regrouping(shape: Shape, to: Shape) -> AxesMapping:
        """An axis passes a reshape if it keeps its length and what lies before it."""
        before, after = ([(product(s[:k]), dim) for k, dim in enumerate(s)] for s in (shape, to))
        shared = {place for place in before if before.count(place) == after.count(place) == 1}
        return AxesMapping(
            (tuple(place if place in shared else None for place in before),),
            tuple(place if place in shared else None for place in after),
        )


@dataclass(frozen=True)
class Piece:
    """The positions `start:end` along one axis of an op's output, to be computed alone."""

    axis: int
    start: Dim
    end: Dim
    shape: Shape
    linked: bool  # the axis is linked to those of inputs, or reads none
    before: Dim = 0  # how far it reads into the pads before its first input
    after: Dim = 0
    only_pads: bool = False
