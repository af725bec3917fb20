"""Random graphs, each of a few parts that are planted on one another's wires."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from ...graph import Graph, InputError, Node, Op
from ...graph.formats import op_catalog
from ...graph.patterns import Pattern
from ...graph.patterns.language import ANY, op
from ..rule import PatternRule, Rule
from .choices import Choices, Record, Unfit
from .drawing import GraphDrawer
from .motifs import MOTIFS
from .values import Literals

_OPS = {"Relu": 1, "Transpose": 1, "Softmax": 1, "Add": 2, "Mul": 2, "MatMul": 2, "Reshape": 2}


@dataclass(frozen=True, eq=False)
class Instance:
    graph: Graph
    record: Record


class Generator:
    def __init__(self, rules: Sequence[Rule] = ()) -> None:
        singles = [op(name, *[ANY] * count, others=ANY) for name, count in _OPS.items()]
        self._patterns = [Pattern.of(each) for each in singles] + list(MOTIFS.values())
        self._patterns += [
            x.pattern for x in rules if isinstance(x, PatternRule) and not x.pattern.names_core_ops
        ]

    def draw(self, seed: int, like: Record | None = None) -> Instance:
        random = Random(seed)
        while True:
            given = {key: k for key, k in (like or {}).items() if random.random() < 0.9}
            record: dict[tuple[object, ...], int] = {}
            nodes: list[Node[Op]] = []
            for place in range(1 + given.get(("parts",), random.randrange(4))):
                own = {key[1:]: k for key, k in given.items() if key[0] == place}
                choices = Choices(random, own)
                pattern = choices.pick(("pattern",), self._patterns)
                try:
                    nodes = GraphDrawer(pattern, [18], Literals(None), choices).plant(nodes)
                except Unfit:
                    continue
                record |= {(place, *key): k for key, k in choices.made.items()}
                record["parts",] = place
            read = {wire for node in nodes for wire in node.inputs}
            inputs = [x.output for x in nodes if not x.inputs and x.output.fact.value is None]
            graph = Graph(nodes, inputs, {}, "instance")
            results = [w for x in nodes if x.inputs for w in x.outputs if w not in read]
            graph.set_outputs({wire.name: wire for wire in results})
            try:
                if results:
                    return Instance(op_catalog().read(op_catalog().text(graph)), record)
            except InputError:
                continue
