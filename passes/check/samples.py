"""Inputs to check with."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ...graph.dtypes import Array


@dataclass(frozen=True)
class Sampling:
    """What the user asks of the samples."""

    dims: Mapping[str, int] = field(default_factory=dict[str, int])
    inputs: tuple[Mapping[str, Array], ...] = ()
    seed: int = 0
