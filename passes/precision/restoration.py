"""Which constants the exact model gets, shared by a model and its bodies."""

from collections.abc import Callable, Container, Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np

from ...graph import Graph, Node, Op, Wire
from ...graph.op import content_key
from .constants import Original, Originals, Rounded, without_original
from .narrowing import Narrowing

Holder = Wire | Node[Op]
"""Of a narrow constant: its wire, or the node that has it as a setting."""


@dataclass
class Restoration:
    first: Graph
    narrowing: Narrowing
    originals: Originals
    left_clamped: Container[Holder] = ()  # their originals are not put back
    clamped: list[Holder] = field(default_factory=list[Holder])
    infinite: list[Holder] = field(default_factory=list[Holder])  # those of them that overflowed
    tuned: dict[Hashable, float] = field(default_factory=dict[Hashable, float])  # steps, by content
    lossy: bool = False  # some constant differs from its original
    unmatched: dict[Op, Wire] = field(default_factory=dict[Op, Wire])  # by their exact constants
    found: dict[Holder, tuple[Original, bool]] = field(
        default_factory=dict[Holder, tuple[Original, bool]]
    )

    def original(
        self, holder: Holder, read: Callable[[], Rounded], likely: Sequence[Wire] = ()
    ) -> tuple[Original, bool]:
        """The constant for the exact model, and whether any of the first model rounds to it."""
        if holder not in self.found:
            rounded = read()
            dtype = holder.fact.dtype if isinstance(holder, Wire) else rounded.dtype
            dtype = self.narrowing.precise(dtype)
            found = self.originals.find(rounded, dtype, likely)
            if found and rounded.clamps(found.value):
                self.clamped.append(holder)
                if (np.isinf(rounded.value) & np.isfinite(found.value)).any():
                    self.infinite.append(holder)
            if not found and (found := self.originals.before_tuning(rounded, dtype)):
                self.tuned[content_key(found.value)] = rounded.tuning(found.value)
            if found and not self.lossy:
                self.lossy = not np.array_equal(rounded.value, found.value)
            own = found or Original(without_original(rounded, dtype, likely))
            self.found[holder] = own, found is not None
        original, matched = self.found[holder]
        if holder in self.left_clamped:
            return Original(read().value.astype(original.value.dtype)), True
        return original, matched
