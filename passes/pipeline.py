"""The built-in passes and their order."""

from collections.abc import Sequence
from contextlib import suppress

from ..graph import Graph
from ..graph.errors import unknown_name
from .check import Sampling
from .driver import Pass
from .expand import EXPAND
from .timeline import Halt, Timeline

BUILT_IN: dict[str, Pass] = {each.name: each for each in (EXPAND,)}


def run_passes(timeline: Timeline, passes: Sequence[str | Pass] | None = None) -> None:
    """Run these passes once each, in order, or else the built-in pipeline."""
    for each in passes or ():
        if isinstance(each, str) and each not in BUILT_IN:
            raise unknown_name("pass", each, BUILT_IN)
    with suppress(Halt):
        for each in BUILT_IN if passes is None else passes:
            (BUILT_IN[each] if isinstance(each, str) else each).run(timeline)
            timeline.end_pass()


def optimize(
    graph: Graph,
    check: bool = True,
    passes: Sequence[str | Pass] | None = None,
    sampling: Sampling | None = None,
) -> Timeline:
    """Optimize a copy of the graph, and judge each step unless `check` is false."""
    timeline = Timeline(graph.copy(), (sampling or Sampling()) if check else None)
    run_passes(timeline, passes)
    return timeline
