"""What a finished run saved and what it passed by, for both the screen and `--json`."""

from collections.abc import Sequence
from itertools import pairwise

from ...passes import Timeline
from ...passes.near_misses import idle_rules
from ...passes.pipeline import DEFAULT
from ...passes.regions import PROPAGATE_ROI, UnknownMask, unknown_mask
from ..near_misses import near_miss_records
from ..plan import Plan
from ..stated import fixed_sizes
from ..trace.difference import Ledger, NetChange
from ..trace.near_misses import NearMissRecord
from ..trace.recorder import Recorder
from .console import descriptor_to_stderr


def net_difference(plan: Plan, timeline: Timeline) -> NetChange:
    """Up to the graph that the timeline has, and so without the writer's steps."""
    sizes = fixed_sizes(plan.dims, [symbol.name for symbol in timeline.graph.symbols])
    recorder = Recorder(timeline.view_at(0), sizes, worded=False)
    ledger = Ledger(recorder.whole_graph())
    ledger.counted_at = recorder.counted_at
    for step in timeline.steps[: timeline.position]:
        ledger.append(step.origin.pass_name, step.origin.rule, map(recorder.cross, step.deltas))
    return NetChange(ledger, 0, timeline.position)


def savings(net: NetChange) -> list[int]:
    """The operations that each step saves, up to the writer's. Negative if it adds some."""
    return [before.operations - after.operations for before, after in pairwise(net.ledger.totals)]


def near_misses_of(plan: Plan, timeline: Timeline) -> Sequence[NearMissRecord]:
    with descriptor_to_stderr():  # the rules run again
        return near_miss_records(timeline, plan.passes_to_run())


def idle_rule_names(plan: Plan, timeline: Timeline) -> list[str]:
    return [rule.name for each in plan.passes_to_offer() for rule in idle_rules(timeline, each)]


def unknown_masks(plan: Plan, timeline: Timeline) -> list[UnknownMask]:
    """Those of the last graph, if the run looked for regions."""
    if plan.replays or timeline.halted or PROPAGATE_ROI.name in plan.skip:
        return []
    if not {DEFAULT.name, PROPAGATE_ROI.name} & {each.name for each in plan.passes_to_run()}:
        return []
    return list(filter(None, (unknown_mask(timeline.graph, node) for node in timeline.graph.nodes)))
