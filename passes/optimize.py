"""Running passes from Python."""

from collections.abc import Iterable, Sequence

from ..graph import Graph
from .check import Sampling
from .pipeline import run_passes
from .selection import Wanted, check_skips, select
from .skips import Skips
from .timeline import Timeline


def optimize(
    graph: Graph,
    check: bool = True,
    *,
    passes: Sequence[Wanted] | None = None,
    skip: Iterable[str | int] = (),
    sampling: Sampling | None = None,
) -> Timeline:
    """Optimize a copy of the graph, and judge each step unless `check` is false.

    `passes` are names, passes or rules. `skip` names passes, rules or step numbers to leave out.
    """
    chosen = select(passes)
    timeline = Timeline(graph.copy(), (sampling or Sampling()) if check else None)
    timeline.skips = Skips(skip)
    check_skips(timeline.skips.names, chosen)
    run_passes(timeline, chosen)
    return timeline
