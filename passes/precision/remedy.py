"""A small set of groups to keep precise.

Those that overflow must be kept. Beyond them, groups are kept in the order of what each costs
alone, and bisection finds how many it takes. A group that a later one has made needless is then
given back. Each answer is a run of that mixed model, so the set is confirmed, though a smaller one
may exist.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence

from ..accuracy import Remedy
from ..check.deviation import largest_error
from .groups import Group
from .judging import Assessment, Groups

_MARGIN = 0.75  # of the tolerance: to convert again rounds anew, and has cost up to 20% more
_GIVING_BACK = 0.5  # estimated seconds
_LEAST_TRIES = 3  # to give a group back


def find_remedy(assessment: Assessment, tolerance: float | None, first_step: int) -> Remedy | None:
    """None if none is needed, or if the outputs cannot be measured."""
    measurements, skipped = assessment.measurements, assessment.skipped
    needed = skipped.union(each.group for each in assessment.applied if each.overflow)

    def closed(groups: Groups) -> Groups:
        found = set(groups)
        for each in assessment.applied:
            if not each.follows.isdisjoint(found):
                found.add(each.group)
        return frozenset(found)

    def within(bound: float | None) -> Callable[[Groups], bool]:
        def holds(groups: Groups) -> bool:
            error = largest_error(assessment.outputs_keeping(closed(groups)))
            return error is not None and (error < math.inf if bound is None else error <= bound)

        return holds

    error = largest_error(assessment.outputs_keeping(skipped))
    if error is None or (needed == skipped and (tolerance is None or error <= tolerance)):
        return None
    others = [x for x in assessment.applied if x.group not in closed(needed) and not x.only_moves]
    ranked = [x.group for x in sorted(others, key=lambda x: -(x.influence.error or 0))]
    tries = max(_LEAST_TRIES, int(_GIVING_BACK / (assessment.seconds or 1)))
    everything, kept = frozenset(measurements), None
    for bound in (tolerance and _MARGIN * tolerance, tolerance):
        if (found := _groups_to_keep(needed, ranked, within(bound), tries)) is not None:
            kept = closed(found)
        if kept not in (None, everything):
            break
    chosen = {
        first_step + k: x for k, x in enumerate(measurements.values()) if x.group in (kept or ())
    }
    options = ("nodes_to_exclude" if x.quantizes else "node_block_list" for x in chosen.values())
    return Remedy(
        kept is not None,
        tuple(chosen),
        tuple(dict.fromkeys(name for each in chosen.values() for name in each.group.names)),
        tuple(sorted(set(options))),
        assessment.outputs_keeping(everything if kept is None else kept),
        kept == everything,
    )


def _groups_to_keep(
    needed: Groups, ranked: Sequence[Group], holds: Callable[[Groups], bool], tries: int
) -> Groups | None:
    """`ranked` are the other groups, the costliest first. None if not even all of them will do."""
    if holds(needed):
        return needed
    if not holds(needed.union(ranked)):
        return None
    count = bisect_left(range(len(ranked)), True, 1, key=lambda n: holds(needed.union(ranked[:n])))
    kept = needed.union(ranked[:count])
    for group in ranked[: count - 1][::-1][:tries]:
        if holds(kept - {group}):
            kept -= {group}
    return kept
