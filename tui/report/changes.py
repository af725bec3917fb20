"""Net differences: of the run, of each pass, and between any two of a few steps."""

from itertools import combinations

from ..draw.changes import Changes, draw_changes
from ..draw.text import ClickTarget
from ..trace.difference import difference
from .markup import Data, at_widths
from .model import Model

_MOST_STOPS = 10  # steps of which each pair is drawn, which makes 45 drawings


def changes_of(model: Model, verdict: str) -> Data:
    whole = Changes(model.history, difference(model.history, 0, model.last))
    stops = _stops(whole)
    titles = {span: "From step {} to step {}".format(*span) for span in combinations(stops, 2)}
    titles |= {(net.start, net.end): f"Pass {name}" for name, net in whole.passes}
    titles[0, model.last] = "The whole run"
    return {
        f"{start}-{end}": _span(model, start, end, title, verdict * (end - start == model.last))
        for (start, end), title in titles.items()
    }


def _stops(whole: Changes) -> list[int]:
    """The ends of the run, of its first finding and of its passes; then steps at even distances."""
    last = whole.net.end
    wanted = [0, last, *(step - side for step in whole.findings[:1] for side in (0, 1))]
    wanted += [net.end for _, net in whole.passes]
    wanted += [last * at // (_MOST_STOPS - 1) for at in range(_MOST_STOPS)]
    return sorted(list(dict.fromkeys(wanted))[:_MOST_STOPS])


def _span(model: Model, start: int, end: int, title: str, verdict: str) -> Data:
    changes = Changes(model.history, difference(model.history, start, end))

    def address_of(target: ClickTarget) -> str:
        match changes.locate(target[1]):
            case "Findings", at:
                return str(changes.findings[at])
            case "Passes", at:
                net = changes.passes[at][1]
                is_part = net.end - net.start < end - start
                return f"changes&span={net.start}-{net.end}" if is_part else str(start + 1)
            case "Rewrites", at:
                return str(changes.net.rewrites[at].first)
            case _:
                return ""

    graph, marks = model.history.after(end), model.marks(start, end)
    return {
        "lists": at_widths(lambda width: draw_changes(changes, title, verdict, width), address_of),
        "overview": model.overview(model.blocks.root, graph, marks),
    }
