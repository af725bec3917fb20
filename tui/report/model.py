"""The model as loaded and as the run leaves it: its blocks, its listing, and every node by name."""

from functools import cache, partial
from itertools import chain, islice

from ..draw.block_names import block_name
from ..draw.labels import caption, title
from ..draw.lanes import draw_nested
from ..draw.minimap import HERE, cost_spots, draw_strip
from ..draw.overview import WIDEST, draw_overview, times
from ..draw.tally import FAULTS
from ..draw.text import ClickTarget, plain, printable
from ..trace.blocks import Blocks, Marks
from ..trace.costs import Costs
from ..trace.difference import difference
from ..trace.grouping import Block
from ..trace.history import History, Snapshot
from ..trace.records import NodeRecord
from .markup import WIDTHS, Data, at_widths

_MOST_LEVELS = 1_500  # of one graph, outermost first; a model of 2,000 nodes has about 500
_HEIGHT = 60  # rows of a level, if its boxes can be made to fit
_OVERVIEW_WIDTHS = WIDTHS[0], WIDEST


class Model:
    """Blocks and nodes are numbered, for the addresses of links."""

    def __init__(self, history: History) -> None:
        self.history, self.blocks = history, Blocks(history)
        self.blocks.follow()
        self.last = len(history.steps)
        self._graphs = {"loaded": history.after(0), "last": history.after(self.last)}
        self._numbers = {block: at for at, block in enumerate(self.blocks.root.walk())}
        self._faults = {
            verdict: [n for n, s in enumerate(history.steps, 1) if s.finding.verdict == verdict]
            for verdict in FAULTS
        }
        self._fault_spots = {mark: self._spots(steps) for mark, steps in self._faults.items()}
        self.costs = Costs(self.blocks)
        self._cost_spots = cost_spots(self.costs)
        # A node counts once, however often it is replaced by one of its name.
        namesakes: dict[tuple[object, ...], list[int]] = {}
        graph = self._graphs["loaded"]
        for node in map(graph.__getitem__, history.ids()):
            key = graph.path(node.body), node.name, node.kind == "output"
            namesakes.setdefault(key, []).append(node.id)
        self._namesakes = list(namesakes.values())
        self._entries = {id: at for at, ids in enumerate(self._namesakes) for id in ids}

    def address(self, target: ClickTarget) -> str:
        match target:
            case "node", id:
                return f"model&node={self._entries[id]}"
            case "step", number:
                return str(number)
            case "place", first:
                return f"model&block={self._numbers[self.blocks.leaves[first].path()[:2][-1]]}"
            case _:
                return ""

    def marks(self, start: int, end: int) -> Marks:
        """The net changes of a span, and its faults."""
        net = difference(self.history, start, end)
        changed, faulty = Marks(self.blocks.ops), Marks(self.blocks.homes)
        changed.put("added", net.added)
        changed.put("removed", net.removed)
        changed.put("changed", net.changed)
        for verdict, steps in self._faults.items():
            touched = (self.blocks.touched[number] for number in steps if start < number <= end)
            faulty.put(verdict, set(chain(*touched)))
        faulty.losses = self.costs.worst_in if end - start == self.last else {}
        return faulty | changed

    def _spots(self, steps: list[int]) -> list[tuple[int, int]]:
        return sorted((first, number) for number in steps for first in self.blocks.places[number])

    def strip(self, step: int) -> Data:
        spots = {**self._fault_spots, **self._cost_spots, HERE: self._spots([step])}
        return at_widths(
            lambda width: [draw_strip(self.blocks, spots, width)], self.address, WIDTHS[:2]
        )

    def overview(self, block: Block, graph: Snapshot, marks: Marks) -> Data:
        parts = self.blocks.level(block, graph).parts

        @cache
        def address_of(target: ClickTarget) -> str:
            part = parts[target[1]]
            if part.node is not None and not part.parts:
                return self.address(("node", part.node))
            return f"model&block={self._numbers[part]}"

        return at_widths(
            lambda width: draw_overview(self.blocks, block, graph, width, _HEIGHT, marks).lines,
            address_of,
            _OVERVIEW_WIDTHS,
        )

    def levels(self) -> Data:
        """Each block's parent and, in each graph that has it, its name and its drawing."""
        marks = self.marks(0, self.last)
        found: Data = {"parents": [b.parent and self._numbers[b.parent] for b in self._numbers]}
        for name, graph in self._graphs.items():
            blocks = [self.blocks.root]
            for block in blocks:
                blocks += (part for part in self.blocks.parts(block, graph) if part.parts)
            found[name] = {
                self._numbers[block]: {
                    "name": printable(block_name(self.blocks, block, graph) + times(block)),
                    "drawing": self.overview(block, graph, marks) if at < _MOST_LEVELS else None,
                }
                for at, block in enumerate(blocks)
            }
        return found

    def listings(self) -> Data:
        """Arithmetic on sizes is folded, but for the nodes that a step touches."""
        loaded = self._graphs["loaded"]
        touched = {id for step in self.history.steps for change in step.changes for id in change}
        keep = {id for id in touched if loaded[id].kind == "shape"}
        return {
            name: at_widths(partial(draw_nested, graph, keep=keep), self.address, WIDTHS[:2])
            for name, graph in self._graphs.items()
        }

    def nodes(self) -> list[Data]:
        """Each in those of the two graphs that have it, or else as it was made on the way."""
        steps: dict[int, dict[int, None]] = {}
        for number, step in enumerate(self.history.steps, 1):
            for id in chain(*step.changes):
                steps.setdefault(self._entries[id], {})[number] = None
        found: list[Data] = []
        for at, ids in enumerate(self._namesakes):
            first = self._graphs["loaded"][ids[0]]
            forms = {
                name: self._form(node, graph)
                for name, graph in self._graphs.items()
                for node in islice(filter(None, map(graph.get, ids)), 1)
            }
            if not forms:
                born, _ = self.history.versions(first.id)[0]
                forms["between"] = self._form(first, Snapshot(self.history, born))
            name, touching = printable(first.name), list(steps.get(at, ()))
            found.append({"name": name, "minor": first.minor, "steps": touching, "forms": forms})
        return found

    def _form(self, node: NodeRecord, graph: Snapshot) -> Data:
        home = self.blocks.homes.get(node.id, self.blocks.root)
        return {
            "op": printable(node.label),
            "title": plain(title(node)),
            "block": self._numbers.get(home, 0),
            "box": None if home.node is None else self._entries[home.node],
            "inputs": [self._entries[id] for id, _ in node.inputs],
            "outputs": [(printable(wire.name), plain(caption(wire))) for wire in node.outputs],
            "settings": [(printable(key), printable(text)) for key, text in node.attributes],
        }
