"""What a conversion costs: the debugger's Cost view, and the weights of its costliest steps."""

from functools import partial

from ...passes import Timeline
from ..draw.costs import CostChart, CostTable, fitting, linked_overflows, tolerance_badge
from ..draw.ranges import draw_ranges
from ..draw.text import ClickTarget, Line, printable, stack
from ..trace.costs import MEASURES
from ..trace.losses import weights_picture
from ..trace.records import CostRecord
from .markup import WIDTHS, Data, at_widths, runs_of
from .model import Model

_BAR_ROWS = 9
_MOST_WEIGHED = 12  # steps; each costs a pass over its weights


def cost_of(timeline: Timeline, model: Model, cost: CostRecord) -> Data:
    costs = model.costs

    def story(width: int) -> list[Line]:
        ending = (fitting(part, width) for part in (cost.remedy, cost.conclusion))
        return stack(fitting(cost.outputs, width), linked_overflows(cost, costs, width), *ending)

    def address_of(target: ClickTarget) -> str:
        return str(target[1]) if target[0] == "item" else model.address(target)

    def measured(measure: int) -> Data:
        charts = {x: CostChart(costs, measure, x, _BAR_ROWS, cost.tolerance) for x in WIDTHS}

        def table(width: int) -> list[Line]:
            drawn = CostTable(costs, measure, width)
            return [drawn.header(), *map(drawn.row, drawn.steps)]

        return {
            "name": MEASURES[measure],
            "chart": at_widths(lambda width: charts[width].lines, address_of),
            "columns": {x: {n: charts[x].column(n) for n in costs.along} for x in WIDTHS},
            "table": at_widths(table, address_of),
        }

    weights = ((n, weights_picture(timeline.steps[n - 1])) for n in costs.ranked()[:_MOST_WEIGHED])
    return {
        "badge": runs_of(tolerance_badge(cost)),
        "story": at_widths(story, address_of),
        "remedies": list(map(printable, cost.remedies)),
        "ranked": costs.ranked(),
        "measures": [measured(measure) for measure in costs.measures if costs.rounding],
        "weights": {
            number: at_widths(partial(draw_ranges, picture), widths=WIDTHS[:2])
            for number, picture in weights
            if picture.ranges
        },
    }
