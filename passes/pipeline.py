"""The built-in passes and their order."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from .body_timeline import bodies_in
from .collapse import PUSH_SPLIT_DOWN
from .declutter import DECLUTTER
from .driver import Pass
from .expand import EXPAND
from .fold import FOLD_CONSTANTS
from .regions import FOLD_MASKS, NARROW_TO_ROI, PROPAGATE_ROI
from .slices import PUSH_SLICE_UP
from .timeline import Halt, Timeline

BUILT_IN: dict[str, Pass] = {
    each.name: each
    for each in (
        FOLD_CONSTANTS,
        EXPAND,
        DECLUTTER,
        PUSH_SPLIT_DOWN,
        PUSH_SLICE_UP,
        PROPAGATE_ROI,
        FOLD_MASKS,
        NARROW_TO_ROI,
    )
}


_CLEAN_UP = ("fold-constants", "declutter", "push-split-down", "push-slice-up")
_REGIONS = ("propagate-roi", "fold-masks", "propagate-roi", "narrow-to-roi")


class _Pipeline(Pass):
    def run(self, timeline: Timeline) -> None:
        settled: dict[str, int] = {}  # the number of steps when each pass last came to rest

        def changed_by(names: Sequence[str]) -> bool:
            start = len(timeline.steps)
            for name in names:
                if settled.get(name) != len(timeline.steps):
                    run_pass(timeline, BUILT_IN[name])
                    settled[name] = len(timeline.steps)
            deltas = (delta for step in timeline.steps[start:] for delta in step.patches)
            return any(delta.shunts or delta.removed for delta in deltas)

        # Folding comes first, since lowering a Reshape would silently drop its shape arithmetic.
        while changed_by(("fold-constants", "expand", *_CLEAN_UP)) or changed_by(_REGIONS):
            pass


DEFAULT = _Pipeline("default", "All of the built-in passes, until none changes the graph.")


def run_pass(timeline: Timeline, each: Pass) -> None:
    if each.name not in timeline.skips.names:
        _run_at_every_depth(timeline, each)


def _run_at_every_depth(timeline: Timeline, each: Pass) -> None:
    """A pass with rules also runs on each body, and once more outside if that changed any."""
    each.run(timeline)
    while each.rules:
        start = len(timeline.steps)
        for body in bodies_in(timeline):
            _run_at_every_depth(body, each)
        middle = len(timeline.steps)
        if any(step.deltas for step in timeline.steps[start:]):
            each.run(timeline)
        if len(timeline.steps) == middle:
            break
    timeline.end_pass()


def run_passes(timeline: Timeline, passes: Iterable[Pass]) -> None:
    with suppress(Halt):
        for each in passes:
            run_pass(timeline, each)
