"""What the user asked for: a model, a source of steps, and samples.

A plan is plain data that crosses to the engine's process, so this module imports nothing heavy
until a plan is carried out.
"""

from __future__ import annotations

import os
import shlex
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from ..sample_models import SAMPLES, SampleModel
from .sources import with_neighbours
from .with_option import NameInFile, Program, parse_with

if TYPE_CHECKING:
    from ..graph import Graph
    from ..passes import Pass, Sampling, Timeline


@dataclass(frozen=True)
class Plan:
    """Every method that does work raises InputError for what the user can mend."""

    model: str  # a path, or a sample's name
    passes: tuple[str, ...] | None = None
    pass_files: tuple[Path, ...] = ()
    skip: tuple[str, ...] = ()  # names of passes or rules, and step numbers
    against: Path | None = None
    tool: str | None = None  # as typed after --with
    dims: tuple[str, ...] = ()  # as typed, since only the model's names tell how to read them
    ranges: tuple[str, ...] = ()
    inputs: tuple[Path, ...] = ()
    only_inputs: bool = False
    seed: int = 0
    check: bool = True
    stop_after: int | None = None
    fail_fast: bool = False
    tolerance: float | None = None
    in_memory: ClassVar[bool] = False  # if so, only a fork can carry it out, and only once

    @property
    def sample(self) -> SampleModel | None:
        """A file of the same name wins, but not a folder that holds no model."""
        path = Path(self.model)
        if self.model not in SAMPLES or path.is_file() or (path / "graph.nnef").exists():
            return None
        return SAMPLES[self.model]

    @property
    def path(self) -> Path:
        return self.sample.path if self.sample else Path(self.model)

    @property
    def second_model(self) -> Path | None:
        """A sample may bring one, which stands back for any other source of steps."""
        chosen = self.against or self.tool or self.passes or self.pass_files
        return self.sample.second_model if self.sample and not chosen else self.against

    @property
    def replays(self) -> bool:
        """Whether the steps are another optimizer's, rather than those of passes."""
        return self.second_model is not None or self.tool is not None

    @property
    def optimizer(self) -> str | NameInFile | Program | None:
        try:
            return None if self.tool is None else parse_with(self.tool)
        except ValueError as error:
            from ..graph import InputError

            raise InputError(str(error)) from None

    @property
    def optimizer_if_valid(self) -> str | NameInFile | Program | None:
        with suppress(ValueError):
            return parse_with(self.tool) if self.tool else None

    def code_files(self, imported: bool = False) -> list[Path]:
        """Pass files and what --with names; if asked, with the modules that they import."""
        files = list(self.pass_files or (self.sample.pass_files if self.sample else ()))
        if isinstance(optimizer := self.optimizer_if_valid, NameInFile):
            files.append(optimizer.file)
        elif isinstance(optimizer, Program):
            files += optimizer.files()
        return with_neighbours(files) if imported else files

    def command_line(self, step: int | None) -> str:
        """The shell command that opens the debugger at this step, from the same folder.

        It leaves out `stop_after` and `fail_fast`, which only end a run early.
        """
        is_plain = self.sample or (Path(self.model).suffix and not self.model.startswith("-"))
        # A file may be called like a command or an option.
        words = ["patchstep", self.model if is_plain else os.path.join(os.curdir, self.model)]
        options = {
            "--passes": [",".join(self.passes)] if self.passes else [],
            "--pass-file": self.pass_files,
            "--skip": [",".join(self.skip)] if self.skip else [],
            "--against": [self.against] if self.against else [],
            "--with": [self.tool] if self.tool else [],
            "--dim": self.dims,
            "--range": self.ranges,
            "--inputs": self.inputs,
            "--tolerance": [] if self.tolerance is None else [self.tolerance],
            "--seed": [self.seed] if self.seed else [],
        }
        for option, values in options.items():
            words += [word for value in values for word in (option, str(value))]
        words += ["--only-inputs"] * self.only_inputs + ["--no-check"] * (not self.check)
        words += [] if step is None else ["--step", str(step)]
        return " ".join(map(_quoted, words))

    def load(self) -> Graph:
        from ..graph import load
        from ..graph.errors import unknown_name

        self.passes_to_run()  # a pass file may bring expansions that loading needs
        if not self.path.exists() and self.model == self.path.stem:
            raise unknown_name("file or sample", self.model, SAMPLES)
        return load(self.path)

    def read_inputs(self, graph: Graph) -> tuple[dict[str, Any], ...]:
        if not self.inputs:
            return ()
        from ..graph.formats.arrays import read_inputs

        return tuple(arrays for path in self.inputs for arrays in read_inputs(path, graph))

    def sampling(self, graph: Graph) -> Sampling:
        from ..passes import Sampling
        from .stated import stated_ranges, stated_sizes

        dims = stated_sizes(self.dims, {symbol.name for symbol in graph.symbols})
        ranges = stated_ranges(self.ranges, {wire.name for wire in graph.inputs})
        return Sampling(dims, self.read_inputs(graph), self.seed, ranges, self.only_inputs)

    def open(self) -> Timeline:
        """Load the model into a timeline with no steps yet."""
        from ..passes import Timeline
        from ..passes.check.domain import Domain
        from ..passes.selection import check_skips
        from ..passes.skips import Skips

        _ = self.optimizer  # a slip is refused before a large model is read
        skips = Skips(self.skip)
        check_skips(skips.names, self.passes_to_run())
        graph = self.load()
        sampling = self.sampling(graph)
        if not self.check and (self.dims or self.ranges or self.only_inputs):
            Domain(graph, sampling)  # a slip is refused even where nothing would use it
        timeline = Timeline(
            graph,
            sampling if self.check else None,
            self.stop_after,
            fail_fast=self.fail_fast,
            tolerance=self.tolerance,
        )
        timeline.skips = skips
        return timeline

    def play(self, timeline: Timeline) -> None:
        """Add every step."""
        from ..passes.pipeline import run_passes
        from ..passes.timeline import Halt

        with suppress(Halt):
            if second := self.second_model:
                from ..passes.against import replay

                replay(timeline, second)
            elif (optimizer := self.optimizer) is not None:
                from ..passes.external import replay_command, replay_file, replay_tool

                if isinstance(optimizer, NameInFile):
                    replay_file(timeline, optimizer.file, optimizer.name, self.path)
                elif isinstance(optimizer, Program):
                    replay_command(timeline, optimizer.name, optimizer.arguments, self.path)
                else:
                    replay_tool(timeline, optimizer, self.path)
            else:
                run_passes(timeline, self.passes_to_run())
            if self.replays:
                timeline.skips.require_used_in_replay()

    def own_passes(self) -> list[Pass]:
        return [each for path in self.pass_files for each in _read_once(path)]

    def passes_to_run(self) -> list[Pass]:
        from ..graph import InputError
        from ..passes.selection import select

        names, files = self.passes, self.pass_files
        if self.sample and not files and not self.replays:
            names, files = names or self.sample.passes, self.sample.pass_files
        own = [each for path in files for each in _read_once(path)]
        if self.replays and (own or names or not all(map(str.isdecimal, self.skip))):
            raise InputError(
                "--against and --with replay another optimizer's work, "
                "so they go with no --passes, rules of a pass file, or --skip of a rule"
            )
        return [] if self.replays else select(names, own)

    def passes_to_offer(self) -> list[Pass]:
        """The passes whose rules can be switched off, or asked why they declined."""
        from ..passes.selection import members

        return members(self.passes_to_run())


def _quoted(word: str) -> str:
    """One argument for the shell, with escapes for whatever a terminal would obey."""
    if word.isprintable():
        return shlex.quote(word)
    escaped = (
        each
        if each.isprintable() and each not in "\\'"
        else "".join(f"\\{byte:03o}" for byte in os.fsencode(each))
        for each in word
    )
    return f"$'{''.join(escaped)}'"


@cache
def _read_once(path: Path) -> list[Pass]:
    from ..passes.user_passes import read_pass_file

    return read_pass_file(path)
