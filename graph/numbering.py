"""Value numbering: telling, without a run, which wires hold the same value.

Wires are visited producers first. Each node is looked up by its expression, which is its op and
the numbers of its inputs. If an earlier node has that expression, the wires share its numbers;
if not, they get new ones. Constants go by content. Inputs and impure nodes never share.

    x = input      0
    a = Exp(x)     1   (Exp, 0) is new
    b = Exp(x)     1   (Exp, 0) again, so a is the leader of b
    c = Add(a, x)  2   (Add, 1, 0) is new
    d = Add(x, b)  3   (Add, 0, 1) is new: the order of operands counts
"""

from collections.abc import Callable, Hashable, Iterable, Sequence

from .evaluator import schedule
from .node import Node, Wire
from .op import Op, content_key
from .ops import Source

Expression = tuple[Hashable, tuple[int, ...]]


def operation_of(node: Node[Op]) -> Hashable:
    """Equal for nodes that do the same to their inputs."""
    return content_key(node.output.fact.value) if node.is_literal else node.op


class Numbering:
    """`numbering[wire]` numbers the wire, and what it depends on, when first asked.

    Each `given` wire is a value of its own, whatever produces it. Wires may be of several graphs.
    """

    def __init__(
        self, given: Iterable[Wire] = (), operation: Callable[[Node[Op]], Hashable] = operation_of
    ) -> None:
        self.leaders = list(given)  # for each number, the first wire that got it
        self.expressions: list[Expression] = []  # of the nodes that got new numbers, in order
        self._numbers = {wire: number for number, wire in enumerate(self.leaders)}
        self._nodes: dict[Expression, list[Node[Op]]] = {}
        self._operation = operation

    def __getitem__(self, wire: Wire) -> int:
        if wire not in self._numbers:
            for node in schedule([wire], self._numbers):
                self._add(node)
        return self._numbers[wire]

    def alias(self, wire: Wire, other: Wire) -> None:
        """Take the wire to hold what the other one does."""
        self._numbers[wire] = self[other]

    def leader(self, wire: Wire) -> Wire:
        return self.leaders[self[wire]]

    def like(self, node: Node[Op], inputs: Sequence[Wire]) -> Sequence[Node[Op]]:
        """The leaders that do to these wires what `node` does. Only impure ones can be several."""
        return self._nodes.get(self._expression(node, inputs), ())

    def _expression(self, node: Node[Op], inputs: Sequence[Wire]) -> Expression:
        return self._operation(node), tuple(self[wire] for wire in inputs)

    def _add(self, node: Node[Op]) -> None:
        expression = self._expression(node, node.inputs)
        earlier = self._nodes.setdefault(expression, [])
        repeatable = node.is_literal or (node.op.pure and not isinstance(node.op, Source))
        if earlier and repeatable:
            numbers = [self._numbers[wire] for wire in earlier[0].outputs]
        else:
            numbers = range(len(self.leaders), len(self.leaders) + len(node.outputs))
            earlier.append(node)
            self.leaders += node.outputs
            self.expressions.append(expression)
        for wire, number in zip(node.outputs, numbers, strict=True):
            self._numbers.setdefault(wire, number)
