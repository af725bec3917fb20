"""A small set of groups to keep precise.

Errors add up roughly as squares, so the groups are kept in the order of what each costs alone, and
bisection finds how many it takes. A group that a later one has made needless is then given back.
Each answer is a run of that mixed model, so the set is confirmed, though a smaller one may exist.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence

MARGIN = 0.9  # of the tolerance: a converter's own scales and kernels round a little differently
_LEAST_TRIES = 3  # to give a group back

Groups = frozenset[int]


def groups_to_keep(
    needed: Groups, ranked: Sequence[int], holds: Callable[[Groups], bool], runs: int
) -> Groups | None:
    """`ranked` are the other groups, the costliest first. None if not even all of them will do."""
    if holds(needed):
        return needed
    if not holds(needed.union(ranked)):
        return None
    count = bisect_left(range(len(ranked)), True, 1, key=lambda n: holds(needed.union(ranked[:n])))
    kept = needed.union(ranked[:count])
    for group in ranked[: count - 1][::-1][: max(runs, _LEAST_TRIES)]:
        if holds(kept - {group}):
            kept -= {group}
    return kept
