"""What the user asked for: a model, a source of steps, and samples.

A plan is plain data that crosses to the engine's process, so this module imports nothing heavy
until a plan is carried out.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..passes import Timeline


@dataclass(frozen=True)
class Plan:
    model: str  # a path, or a sample's name
    passes: tuple[str, ...] | None = None
    pass_files: tuple[Path, ...] = ()
    skip: tuple[str, ...] = ()  # names of passes or rules, and step numbers
    against: Path | None = None
    tool: str | None = None
    dims: tuple[tuple[str, int], ...] = ()
    inputs: tuple[Path, ...] = ()
    seed: int = 0
    check: bool = True
    stop_after: int | None = None

    def open(self) -> Timeline:
        """Load the model into a timeline with no steps yet. Raises InputError."""
        from ..graph import load
        from ..passes import Sampling, Timeline

        sampling = Sampling(dict(self.dims), (), self.seed)
        return Timeline(load(self.model), sampling if self.check else None, self.stop_after)

    def play(self, timeline: Timeline) -> None:
        """Add every step. Raises InputError."""
        from ..passes.pipeline import run_passes

        run_passes(timeline, self.passes)
