"""Which axes of an op's inputs run along which axes of its output."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from .symbolic import Shape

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
    def along(rank: int, *, without: Iterable[int] = (), inputs: int = 1) -> AxesMapping:
        """Every axis is linked to itself, except those that the op works across."""
        crossed = set(without)
        labels = tuple(None if axis in crossed else axis for axis in range(rank))
        return AxesMapping((labels,) * inputs, labels)

    @staticmethod
    def broadcasting(
        inputs: Sequence[tuple[Labels, Shape]], output: Labels, shape: Shape
    ) -> AxesMapping:
        """Link equal labels, except where an axis is stretched, or might be at run time."""
        lengths = dict(zip(output, shape, strict=True))
        axes = [pair for labels, dims in inputs for pair in zip(labels, dims, strict=True)]
        for label, dim in axes:
            if label not in output and lengths.get(label, 1) == 1:
                lengths[label] = dim
        unsure = {label for label, dim in axes if dim not in (1, lengths[label])}

        def linked(labels: Labels, dims: Shape) -> Labels:
            return tuple(
                label if label not in unsure and dim == lengths[label] else None
                for label, dim in zip(labels, dims, strict=True)
            )

        return AxesMapping(tuple(linked(*each) for each in inputs), linked(output, shape))

    @staticmethod
    def elementwise(inputs: Sequence[Shape], shape: Shape) -> AxesMapping:
        labels = tuple(range(len(shape)))
        aligned = [(labels[len(labels) - len(dims) :], dims) for dims in inputs]
        return AxesMapping.broadcasting(aligned, labels, shape)
