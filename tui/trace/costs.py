"""Where in a model the cost of a conversion lies."""

from functools import cached_property

from .blocks import Blocks
from .grouping import Block
from .records import LossRecord, Measure

MEASURES = "error at the outputs", "own error", "largest value, of the type's range"


class Costs:
    """Of the steps that the blocks have followed so far. A measure is a place in `MEASURES`."""

    def __init__(self, blocks: Blocks) -> None:
        self.blocks = blocks
        steps = blocks.history.steps[: len(blocks.places) - 1]
        self.losses = {n: step.loss for n, step in enumerate(steps, 1) if step.loss}
        self.rounding = [n for n in self.losses if steps[n - 1].finding.verdict != "exact"]
        self._rankings: dict[int, list[int]] = {}

    @cached_property
    def measures(self) -> range:
        """Only floats have a range to outgrow."""
        floats = any(loss.of_range.share is not None for loss in self.losses.values())
        return range(len(MEASURES) - (not floats))

    def value(self, number: int, measure: int) -> Measure:
        loss = self.losses[number]
        return (loss.at_outputs, loss.own, loss.of_range)[measure]

    def ranked(self, measure: int = 0) -> list[int]:
        """The steps that overflow, in their order, and then the others, the worst first."""

        def rank(number: int) -> tuple[int, float, float]:
            loss, share = self.losses[number], self.value(number, measure).share
            return (0, number, 0) if loss.overflows else (1, -(share or 0), -(loss.own.share or 0))

        if measure not in self._rankings:
            self._rankings[measure] = sorted(self.rounding, key=rank)
        return self._rankings[measure]

    def place(self, number: int) -> int:
        return self.blocks.places[number][0] if self.blocks.places[number] else 0

    @cached_property
    def along(self) -> list[int]:
        """The steps in the order of the model's blocks."""
        return sorted(self.rounding, key=self.place)

    def section(self, number: int) -> Block:
        """The outermost block around a step, or the copy of it, if that repeats."""
        if not self.blocks.leaves:
            return self.blocks.root
        path = self.blocks.leaves[self.place(number)].path()
        return path[:3][-1] if path[:2][-1].repeats else path[:2][-1]

    @cached_property
    def worst_in(self) -> dict[Block, LossRecord]:
        """For each block, its step that moves the outputs most, if nothing in it overflows."""
        found: dict[Block, LossRecord] = {}
        for number in self.ranked() if self.blocks.leaves else ():
            for block in self.blocks.leaves[self.place(number)].path():
                found.setdefault(block, self.losses[number])
        return {block: x for block, x in found.items() if x.at_outputs.share and not x.overflows}
