"""What the commands do, as functions. None of them changes the model that it is given."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias
from weakref import WeakKeyDictionary

from ..graph import Graph, InputError, evaluator, load
from ..graph.dtypes import Array
from .check import Sampling
from .driver import Pass
from .pipeline import run_passes
from .selection import Wanted, check_skips, select
from .skips import Skips
from .timeline import Halt, Timeline
from .write import refusal, write_model

if TYPE_CHECKING:
    from onnx import ModelProto

Model: TypeAlias = "Graph | ModelProto | str | os.PathLike[str]"

_PASSES: WeakKeyDictionary[Timeline, list[Pass]] = WeakKeyDictionary()


def passes_of(timeline: Timeline) -> list[Pass]:
    """Those that `optimize` ran to make it."""
    return _PASSES.get(timeline, [])


def own_graph(model: Model) -> Graph:
    return model.copy() if isinstance(model, Graph) else load(model)


def new_timeline(
    model: Model,
    check: bool = True,
    sampling: Sampling | None = None,
    fail_fast: bool = False,
    tolerance: float | None = None,
) -> Timeline:
    sampling = (sampling or Sampling()) if check else None
    return Timeline(own_graph(model), sampling, fail_fast=fail_fast, tolerance=tolerance)


def evaluate(graph: Model, inputs: Mapping[str, Any], seed: int = 0) -> dict[str, Array]:
    """The model's outputs by name. `seed` drives its random ops."""
    return evaluator.evaluate(graph if isinstance(graph, Graph) else load(graph), inputs, seed)


def optimize(
    graph: Model,
    check: bool = True,
    *,
    passes: Sequence[Wanted] | None = None,
    skip: Iterable[str | int] = (),
    sampling: Sampling | None = None,
    fail_fast: bool = False,
) -> Timeline:
    """Run passes, and judge each step unless `check` is false.

    `passes` are names, passes or rules. `skip` names passes, rules or step numbers to leave out.
    With `fail_fast`, the first broken step is the last.
    """
    if isinstance(passes, str) or isinstance(skip, str):
        raise InputError("passes and skip are lists of names")
    chosen, timeline = select(passes), new_timeline(graph, check, sampling, fail_fast)
    timeline.skips = Skips(skip)
    check_skips(timeline.skips.names, chosen)
    _PASSES[timeline] = chosen
    run_passes(timeline, chosen)
    return timeline


def compare(
    before: Model,
    after: Model,
    *,
    sampling: Sampling | None = None,
    check: bool = True,
    fail_fast: bool = False,
    tolerance: float | None = None,
    skip: Iterable[int] = (),
) -> Timeline:
    """The steps that lead from one model to another, or through a folder of snapshots.

    `tolerance` is the relative L2 error that lossy steps may cause; see `within_tolerance`.
    `skip` has the numbers of steps of a conversion, whose nodes then stay precise.
    """
    from .against import replay

    timeline = new_timeline(before, check, sampling, fail_fast, tolerance)
    timeline.skips = Skips(skip)
    with suppress(Halt):
        replay(timeline, Path(after) if isinstance(after, str | os.PathLike) else after)
        timeline.skips.require_used_in_replay()
    return timeline


def save(source: "Model | Timeline", path: str | os.PathLike[str]) -> None:
    """Write a model, or the graph at which a timeline stands, and check the file against it.

    Raises InputError if the file fails its check, and leaves the path as it was.
    """
    if isinstance(source, Timeline) and not source.checker:
        source = source.graph
    timeline = source if isinstance(source, Timeline) else new_timeline(source)
    if failure := refusal(write_model(timeline, path)):
        raise InputError(f"{path} was not written: {failure}")
