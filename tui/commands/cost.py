"""What `run` says of a conversion as a whole, for the debugger and the report."""

from collections.abc import Callable
from functools import partial

from ...passes import Timeline
from ...passes.check.deviation import largest_error
from ...passes.wording import percent
from ..draw.text import Line, paragraph
from ..trace.records import CostRecord, Passage
from . import accuracy

_WIDTHS = 37, 46, 77, 100, 122, 150  # those of the usual terminals and of the report


def cost_record(timeline: Timeline) -> CostRecord | None:
    if not accuracy.narrows(timeline):
        return None

    def passage(draw: Callable[[int], list[Line]]) -> Passage:
        return {width: draw(width) for width in _WIDTHS}

    is_lossy, error = timeline.verdict == "lossy", largest_error(timeline.outputs)
    conclusion = accuracy.lossy_conclusion(timeline) if is_lossy else ""
    return CostRecord(
        passage(partial(accuracy.draw_outputs, timeline)),
        passage(partial(accuracy.draw_overflows, timeline)),
        passage(partial(accuracy.draw_remedy, timeline)),
        passage(partial(paragraph, conclusion, role="muted")),
        tuple(accuracy.remedy_lists(timeline)),
        "" if error is None else percent(error),
        timeline.tolerance,
        "" if timeline.tolerance is None else percent(timeline.tolerance),
        timeline.within_tolerance,
    )
